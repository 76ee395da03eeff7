"""Named nuisances, several parameters and scaled variables in an analysis file."""

import pytest

import bayeslimits as bl
from bayeslimits.models.constraints import Free

TWO = """
parameters:
  a: {range: [-inf, inf]}
  b: {range: [-3, 3], unit: TeV, label: $b$}
channels:
  ring: {observed: 212, signal: {formula: '60*a + 15*b^2'}, backgrounds: {standard: 200}}
  band: {observed: 96, signal: {formula: '12*b + 2*a'}, backgrounds: {standard: 100}}
"""


@pytest.fixture
def read(tmp_path):
    def loaded(text, **options):
        (path := tmp_path / "analysis.yaml").write_text(text)
        return bl.load(path, **options)

    return loaded


def test_formulas_of_nuisances_equal_uncertain_yields(read):
    model = read("""
nuisances: {eff: {lognormal: [2, 0.3]}, b: {gamma: [1.5, 0.4]}, known: {normal: [1, 0]}}
channels: {one: {observed: 3, signal: {formula: mu * eff * known}, backgrounds: {all: {formula: b}}}}
""")
    plain = bl.Poisson(3, bl.Gamma(1.5, 0.4), bl.LogNormal(2, 0.3))
    found, wanted = (bl.fit(own).posterior().upper_limit(0.9) for own in (model, plain))
    assert found == pytest.approx(wanted, rel=1e-5)


def test_a_flat_background_is_left_to_the_data(read):
    model = read("""
nuisances: {eff: {flat: [0.4, 0.6]}, b: {flat: [0, 50]}}
channels: {one: {observed: 3, signal: {formula: mu * eff}, backgrounds: {all: {formula: b}}}}
""")
    assert model.constraints == {"eff": bl.Uniform(0.4, 0.6), "b": Free(25, 0, 50)}


def test_a_further_parameter_is_flat_until_it_is_chosen(read):
    assert read(TWO, poi="a").constraints == {"b": Free(1, -3, 3)}
    chosen = read(TWO, poi="b")
    assert (chosen.parameter.unit, [own.name for own in chosen.parameters]) == ("TeV", ["a", "b"])
    assert list(chosen.constraints) == ["a"]


def test_a_scaled_variable(read):
    model = read("parameter: {variables: {T: {power: -1, scale: 1e27}}}\nchannels: {a: {observed: 0, signal: 1}}")
    posterior = bl.fit(model).posterior()
    assert posterior.in_terms_of("T").lower_limit(0.9) == pytest.approx(1e27 / posterior.upper_limit(0.9), rel=1e-6)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("nuisances: {x: {normal: 3}}", "a list of two values"),
        ("nuisances: {x: {normal: [0, 1], flat: [0, 1]}}", "do not describe one thing"),
        ("nuisances: {x: {normal: [0, -1]}}", "nuisances.x"),
        ("nuisances: {mu: {normal: [0, 1]}}", "mu"),
        ("nuisances: {y: {normal: [0, 1]}}", "x is not among"),
        ("parameter: mu\nparameters: {x: {}}", "not both"),
    ],
)
def test_faults_are_named(read, text, words):
    with pytest.raises(bl.InputError, match=words):
        read(text + "\nchannels: {a: {observed: 0, signal: {formula: mu + x}}}")
