import math
import re

import pytest

from bayeslimits.formats import load, load_points
from bayeslimits.models.constraints import LogNormal, Normal, Sideband
from bayeslimits.models.counting.builders import Channel, Experiment, Normalisation, Systematic
from bayeslimits.models.measurements import Gaussian
from bayeslimits.models.parameter import Parameter
from bayeslimits.priors.change_of_variable import Variable

ONE = "channels:\n  a: {observed: 3, signal: 1, backgrounds: {b: 2}}\n"


def test_every_key_of_a_counting_experiment(write):
    text = """
    title: All keys
    parameter:
      {name: s, unit: fb, label: $s$, range: [0, .inf], insensitive: 0, variables: {g: {power: 0.5}, l: {log: yes}}}
    channels:
      sr:
        observed: 3
        signal: {value: 2 +- 10%, shape: normal, floor: 0.5}
        backgrounds: {top: 1 ± 0.25, fakes: {sideband: 7, tau: 20}}
      cr: {backgrounds: {top: 50}}
    systematics:
      lumi: {size: 5%, affects: ['*/signal'], group: detector}
      jes: {affects: {sr/top: -0.1, cr/top: {down: 0.9, up: 1.4}}, group: [detector, jets]}
    normalisations:
      k: {affects: '*/top', range: [0, 5]}
    levels: [90%, 0.95]
    """
    expected = Experiment(
        [
            Channel("sr", 3, Normal(2, 0.2, 0.5), {"top": LogNormal(1, 0.25), "fakes": Sideband(7, 20)}),
            Channel("cr", None, 0.0, {"top": 50.0}),
        ],
        [
            Systematic("lumi", {"*/signal": 0.05}, ("detector",)),
            Systematic("jes", {"sr/top": -0.1, "cr/top": (0.9, 1.4)}, ("detector", "jets")),
        ],
        [Normalisation("k", ["*/top"], 0, 5)],
        parameter=Parameter(
            "s", unit="fb", label="$s$", insensitive=0, variables=(Variable("g", 0.5), Variable("l", 0))
        ),
        title="All keys",
        levels=(0.9, 0.95),
    )
    assert load(write("a.yaml", text)) == expected.canonical()


def test_signals_as_tables_and_formulas(examples_dir, slow_likelihood):
    higgs = load(examples_dir / "higgs_mass.yaml")
    assert (higgs.parameter.lower, higgs.parameter.upper) == (80, 110)
    assert slow_likelihood(higgs).expected({"mH": 82.5}) == pytest.approx([30.5 + 5.8, 10.8 + 1.7])
    contact = slow_likelihood(load(examples_dir / "contact_interaction.yaml"))
    assert contact.expected({"eta": -0.1}) - contact.expected({"eta": 0}) == pytest.approx([10.9, 7.3, 3.0])


def test_gaussians_are_unbounded_unless_a_range_is_given(write, examples_dir):
    assert load(write("a.yaml", "gaussian: {value: -3e-21, sigma: +2e-21-1e-21}")) == Gaussian(-3e-21, 2e-21, 1e-21)
    parameter = load(examples_dir / "mark2.yaml").parameter
    assert (parameter.lower, parameter.upper, parameter.integer) == (3, math.inf, True)


def test_measurements(write):
    model = load(write("a.yaml", "measurements: {A: -10 +- 10%, B: -8 ± 2}\nsceptical: true"))
    assert (model.names, model.values, model.sigmas, model.sceptical) == (("A", "B"), (-10, -8), (1, 2), True)


def test_yaml_does_not_guess_types(write):
    model = load(write("a.yaml", "Channels:\n  no: {Observed: 010, signal: 1e-3}\n  1.10: {observed: 0, signal: 1}"))
    assert [(bin.name, bin.observed) for bin in model.bins] == [("no", 10), ("1.10", 0)]
    assert model.samples[0].nominal == 0.001


def test_aliases_and_merges(write):
    model = load(write("a.yaml", "channels:\n  a: &a {observed: 1, signal: 2}\n  b: {<<: *a, observed: 5}\n  c: *a"))
    assert [bin.observed for bin in model.bins] == [1, 5, 1]
    assert [sample.nominal for sample in model.samples] == [2, 2, 2]


@pytest.mark.parametrize(
    "written",
    [
        "[flat, gamma:2,0.5]",
        "[flat, gamma: 2, 0.5]",
        "[flat, 'gamma:2,0.5']",
        "\n- flat\n- gamma:2,0.5",
        "\n- flat\n- gamma: 2,0.5",
        "\n- flat\n- gamma: [2, 0.5]",
    ],
)
def test_priors_survive_yaml_commas_and_colons(write, written):
    assert load(write("a.yaml", f"{ONE}priors: {written}")).priors == ("flat", "gamma:2,0.5")


def test_a_mixture_is_not_taken_for_an_argument(write):
    priors = ("gamma:2,0.5", "0.5*flat:0,1+0.5*gamma:2,1", "flat:0,4@sqrt")
    assert load(write("a.yaml", f"{ONE}priors: [{', '.join(priors)}]")).priors == priors


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (ONE.replace("observed", "obsreved"), "line 2, channels.a.obsreved: unknown key 'obsreved'; did you mean"),
        (ONE.replace("3", "-3"), "line 2, channels.a.observed: the observed count must not be negative, but is -3"),
        (ONE.replace("3", "2.5"), "not 2.5"),
        (ONE.replace("3", "1:30"), "'1:30'"),
        (ONE.replace("3", "[3, 4]"), "must be one number"),
        (ONE.replace("b: 2", "b: .nan"), "channels.a.backgrounds.b: the value must be a number"),
        (ONE.replace("b: 2", "b: 2,5"), "backgrounds.5: expected a value or a mapping, not an empty value"),
        (ONE.replace("b: 2", "b: {sideband: 2}"), "{sideband, tau}"),
        (ONE.replace("b: 2", "b: {value: 1, sideband: 2, tau: 1}"), "do not describe one thing"),
        (ONE.replace("{b: 2}", "2"), "backgrounds: expected a mapping"),
        (ONE.replace("signal: 1", "signal: "), "signal: the value is empty"),
        (ONE.replace("signal: 1", "signal: {formula: x}"), "x is not among its arguments"),
        (ONE.replace("signal: 1", "signal: {table: {1: 2, 1.0: 3}}"), "point 1.0 appears 2 times"),
        (ONE.replace("b: 2", "b: -2"), "line 2, channels.a: the backgrounds add up to -2"),
        (ONE + "  a: {observed: 1}", "line 3: the key 'a' is also on line 2"),
        (ONE + "Channels: {}", "different letter case"),
        (ONE + "systematics:\n  s: {size: 5%, affects: a/c}", "line 4, systematics.s: unknown channel/sample 'a/c'"),
        (ONE + "systematics:\n  s: {size: 5%}", "line 4, systematics.s: the key 'affects' is missing"),
        (ONE + "systematics:\n  s: {affects: a/b}", "has no size"),
        (ONE + "systematics:\n  s: {size: 5, affects: a/b}", "would mean 500%"),
        (ONE + "systematics:\n  s: {size: 5%, affects: {a/b: 3%}}", "in one place"),
        (ONE + "systematics:\n  s: {size: {up: 1.1}, affects: a/b}", "{down, up}"),
        (ONE + "systematics:\n  s: {size: 5%, affects: [*/b]}", "put quotes around a pattern"),
        (ONE + "normalisations:\n  k: {affects: a/b, range: [5, 0]}", "line 4, normalisations.k: the range is empty"),
        (ONE + "parameter: {range: [0]}", "line 3, parameter.range: a range is a list of two"),
        (ONE + "levels: [90]", "line 3, levels[0]: a level must lie between 0 and 1"),
        (ONE + "priors: [falt]", "line 3, priors: prior 'falt'"),
        (ONE + "sceptical: true", "goes with 'measurements'"),
        (ONE + "gaussian: {value: 1, sigma: 1}", "has channels and gaussian"),
        (ONE + "---\n" + ONE, "second YAML document"),
        (ONE.replace("  a", "\ta"), "not tabs"),
        ("title:\xa0x\n" + ONE, "no-break spaces"),
        (ONE + "title: \x07", "not valid YAML"),
        (ONE + "title: !!python/object/apply:print [1]", "line 3: the tag"),
        (ONE + "title: &loop [*loop]", "no finished anchor"),
        (ONE + "title: " + "[" * 40 + "]" * 40, "nested levels"),
        (ONE + "title: " + "[" * 50_000, "nest"),
        ("a0: &a0 x\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(30)), "aliases expanded"),
        ("gaussian: {value: 1, sigma: 0}", "gaussian.sigma: sigma must be above zero"),
        ("measurements: {A: 1}", "measurements.A: '1' needs an error"),
        ("- a list", "expected a mapping"),
        ("# nothing", "expected a mapping"),
    ],
    ids=lambda value: value[-30:],
)
def test_bad_files(refusal, text, words):
    assert words in refusal("a.yaml", text)


def test_the_manual_s_examples_load(examples_dir, write):
    blocks = re.findall(r"```yaml\n(.*?)```", (examples_dir.parent / "docs/analysis-file.md").read_text("utf-8"), re.S)
    assert len(blocks) >= 8
    for block in blocks:
        for point in load_points(write("a.yaml", block)):
            assert point.model().describe()
