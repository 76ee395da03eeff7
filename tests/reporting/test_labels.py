import json
import math
from pathlib import Path

import numpy as np
import pytest

import bayeslimits as bl
from bayeslimits.cli import main
from bayeslimits.models.labels import ChannelLabel
from bayeslimits.reporting import figures, labelled, summarise
from bayeslimits.reporting.figures.root_titles import with_title
from bayeslimits.studies import stacks

EXAMPLES = Path(__file__).parents[2] / "examples"
BACKGROUNDS = {"ww": 1.0, "wz": 2.0, "top": 8.0, "fakes": 0.5}
HALF_LIFE = bl.Parameter("S", variables=(bl.Variable("T", -1, "yr", scale=1e27),))


def search():
    return bl.Experiment([bl.Channel("sr", observed=11, signal=1.0, backgrounds=BACKGROUNDS)]).canonical()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.fixture(scope="module")
def scan():
    # Without events, the 95% limit is ln 20 over the signal.
    models = {mass: bl.Poisson(0, sensitivity=events) for mass, events in ((100, 3.0), (200, 3.0), (300, 1.5))}
    return bl.studies.scan(models, expected=False, workers=1)


def test_samples_are_grouped_ordered_and_coloured_also_after_saving(tmp_path):
    samples = {"fakes": "Misidentified", "Diboson": {"members": "w?", "colour": "gold"}}
    model = labelled(search(), title="A search", samples=samples, channels={"sr": "$e\\mu$"})
    bl.fit(model).save(tmp_path / "result.nc")
    opened = bl.open_result(tmp_path / "result.nc")
    (stack,) = stacks(opened)
    assert opened.model.title == "A search"
    assert {name: own[0] for name, own in stack.after.samples.items()} == {"fakes": 0.5, "Diboson": 3, "top": 8}
    ratio = figures.plot_stack(stack)[1, 0]
    assert legend(ratio)[:4] == ["Data", "Misidentified", "Diboson", "top"]
    assert ratio.get_legend().legend_handles[2].get_facecolor()[:3] == pytest.approx((1, 215 / 255, 0))
    assert ratio.get_xticklabels()[0].get_text() == "$e\\mu$"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("samples: {tpo: Top}", "samples: unknown sample 'tpo'"),
        ("samples: {top: {colour: blu}}", "'blu' is no colour"),
        ("samples: {top: '$t'}", "a dollar sign has no partner"),
        ("samples: {top: {members: [ww]}}", "has the name of a sample"),
        ("channels: {sr: {edges: [0, 1, 2]}}", "it needs 2 edges"),
        ("title: x\nchannels: {sr: {edges: [1, 0]}}", "line 2, channels.sr.edges"),
        ("parameters: {nu: x}", "unknown parameter 'nu'"),
        ("titel: x", "unknown key 'titel'"),
        ("cross_section: {theory: {1: 2 +- 3}}", "must be positive"),
    ],
)
def test_a_faulty_file_is_refused_with_its_name(text, message, tmp_path):
    (tmp_path / "labels.yaml").write_text(text)
    with pytest.raises(bl.InputError, match=f"labels.yaml.*{message}"):
        labelled(search(), tmp_path / "labels.yaml")


def test_options_label_a_datacard_and_change_no_number(tmp_path, capsys):
    card, saved = str(EXAMPLES / "shape_card.txt"), tmp_path / "result.nc"
    options = ["--labels", str(EXAMPLES / "shape_card_labels.yaml"), "--title", "Mine", "--unit", "pb"]
    assert main(["run", card, *options, "--save", str(saved), "--json"]) == 0
    model = bl.open_result(saved).model
    assert (model.title, model.parameter.label, model.parameter.unit) == ("Mine", "$\\mu$", "pb")
    assert model.labels.channel("peak").edges[-1] == 150
    limit = json.loads(capsys.readouterr().out)["results"][-1]["upper_limit"]
    assert limit == bl.fit(bl.load(card)).posterior().upper_limit(0.95)


def test_both_parameters_of_a_pair_are_labelled(tmp_path):
    text = "parameters: {a: {}, b: {}}\nchannels: {x: {observed: 3, signal: {formula: a + b}, backgrounds: {c: 1}}}"
    (tmp_path / "pair.yaml").write_text(text)
    pair = labelled(bl.load(tmp_path / "pair.yaml"), parameters={"b": {"label": "$c_b$", "unit": "TeV^-2"}})
    assert pair.parameters[1].label == pair.models[1].parameter.label == "$c_b$"
    assert not pair.parameter.label


def test_a_limit_crosses_the_theory_where_their_logarithms_do(scan):
    theory = {100: "8 +- 50%", 200: "2 +- 50%", 300: "0.5 +- 50%"}
    found = labelled(scan, axes={"x": {"label": "$m$", "unit": "GeV"}}, cross_section={"signal": 4, "theory": theory})
    limit = 4 * math.log(20) / 3
    for band, factor in ((0, 1), (-1, 0.5), (1, 1.5)):
        (excluded,) = found.theory_excluded(band=band).ranges
        assert excluded.upper == pytest.approx(100 + 100 * math.log(8 * factor / limit) / math.log(4))
    ax = figures.plot_scan(found)
    assert ax.lines[0].get_ydata() == pytest.approx([limit, limit, 2 * limit])
    assert (ax.get_xlabel(), ax.get_yscale(), legend(ax)[-1]) == ("$m$ [GeV]", "log", "Observed crossing: 150 GeV")
    assert figures.plot_scan(scan).get_xlabel() == "Scan coordinate"


def test_every_point_needs_a_cross_section(scan):
    with pytest.raises(bl.InputError, match="theory has no value for x=300"):
        labelled(scan, cross_section={"theory": {100: 1, 200: 1, 250: 1}})


def test_contours_follow_the_theory():
    models = {(m, n): bl.Poisson(0, sensitivity=math.log(20)) for m in (1, 2) for n in (1, 2)}
    plane = bl.studies.scan(models, axes=["m", "n"], expected=False, workers=1)
    theory = {(m, n): 2.0 if m == 1 else 0.125 for m, n in models}
    ax = figures.plot_exclusion(labelled(plane, cross_section={"signal": 1, "theory": theory}))
    assert ax.lines[0].get_xdata() == pytest.approx(1.25)


def test_the_r_map_colours_what_is_ruled_out_beyond_a_curves_end():
    models = {mass: bl.Poisson(0, sensitivity=events) for mass, events in ((1, 1000.0), (2, 1.0))}
    ax = figures.plot_r_map(bl.studies.scan(models, expected=False, workers=1))
    lowest = ax.collections[0].get_paths()[0]
    assert lowest.contains_point((1.01, 0.9 * ax.get_ylim()[1]))
    assert "Not computed" not in legend(ax)


def test_figures_come_in_the_quoted_variable():
    likelihood = bl.fit(bl.Poisson(0, parameter=HALF_LIFE))
    curve = figures.plot_r_function(likelihood)
    x, r = curve.lines[1].get_data()
    assert (curve.get_xlabel(), legend(curve)[-1]) == ("T [yr]", "Sensitivity bound: 3.3$\\times 10^{26}$ yr")
    assert r[r > 1e-4] == pytest.approx(np.exp(-1e27 / x[r > 1e-4]))
    assert figures.plot_r_function(likelihood, variable="S").get_xlabel() == "S"
    x, height = figures.plot_log_likelihood(likelihood).lines[0].get_data()
    assert height == pytest.approx(2e27 / x)

    density = figures.plot_posterior(likelihood.posterior().in_terms_of("T"), 0.9)
    x, height = density.lines[0].get_data()
    assert height == pytest.approx(math.log(10) * 1e27 / x * np.exp(-1e27 / x), rel=1e-6)
    assert legend(density) == ["Posterior, prior flat in S", "T > 4.34$\\times 10^{26}$ yr (90% credible)"]

    bars = figures.plot_intervals(summarise(likelihood, ["bayes", "cls"]), 0.9)
    assert [line.get_xdata()[0] for line in bars.lines] == pytest.approx([1e27 / math.log(10)] * 2, rel=1e-4)


@pytest.mark.parametrize(
    ("title", "axis", "unit"),
    [
        ("m_{#tau#tau} (GeV)", r"$\mathrm{m_{\tau\tau}}$", "GeV"),
        ("$H_T$ [GeV]", "$H_T$", "GeV"),
        ("m (jj)", "m (jj)", ""),
        ("#splitline{a}{b} [GeV/c^{2}]", "#splitline{a}{b}", "GeV/c^2"),
        ("costs in $", r"costs in \$", ""),
    ],
)
def test_a_root_title_names_the_observable_unless_the_labels_do(title, axis, unit):
    assert with_title(ChannelLabel("c"), title) == ChannelLabel("c", unit=unit, axis=axis)
    assert with_title(ChannelLabel("c", axis="mine"), title) == ChannelLabel("c", axis="mine")


def test_the_figure_of_a_shape_card_has_the_title_of_its_templates(data_dir):
    stack = bl.studies.stacks(bl.load(data_dir / "shapes/ttbar/templ_datacard_largeYields.txt"))[0]
    assert bl.reporting.figures.plot_stack(stack)[1, 0].get_xlabel() == "$H_T$ [GeV]"
