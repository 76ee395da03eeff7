"""A free factor's starting value must decide nothing."""

from pathlib import Path

import numpy as np
import pytest

import bayeslimits as bl
from bayeslimits.studies import expected_limits
from bayeslimits.validation import coverage

CASES = Path(__file__).parent.parent / "cases"


def experiment(unit, *channels):
    """Each channel is (count, signal, background), and one free factor scales every background."""
    built = [bl.Channel(f"c{i}", n, s, {"b": b * unit}) for i, (n, s, b) in enumerate(channels)]
    return bl.Experiment(built, normalisations=[bl.Normalisation("scale", ["*/b"])])


def test_coverage_does_not_depend_on_the_units_of_a_free_background():
    first, second = (
        coverage(bl.load(CASES / name), 1e-26, interval="upper", prior="flat@sqrt", toys=2000, workers=1)
        for name in ("free-background.yaml", "free-background-rescaled.yaml")
    )
    assert (first.coverage[0], second.coverage[0]) == pytest.approx((0.861, 0.861), abs=0.03)
    assert first.free_factors[0].value == pytest.approx(13 / (23736.1 + 16 * 72.3938), rel=1e-4)
    assert any("BI = 0.0005222" in note for note in first.notes)


@pytest.mark.parametrize("unit", [1e-12, 1.0, 1e12])
def test_a_signal_in_the_data_is_not_taken_for_background(unit):
    # Two counts and two unknowns: the background is 20 in each bin.
    model = experiment(unit, (70, 1.0, 1.0), (20, 0.0, 1.0))
    found = coverage(model, 5, interval="upper", method=lambda toys: (0, toys.observed[1] / 4), toys=4000, workers=1)
    assert found.free_factors[0].value * unit == pytest.approx(20, rel=1e-4)
    assert found.mean_length[0] == pytest.approx(5, rel=0.02)


def test_without_a_control_region_the_signal_regions_fix_the_factor():
    first, second = (
        expected_limits(experiment(unit, (50, 2.0, 1.0), (40, 1.0, 1.0)), asimov=True)[0] for unit in (1.0, 1e3)
    )
    assert (first.free_factors[0].value, first.free_factors[0].origin) == (pytest.approx(30, rel=1e-4), "all counts")
    assert second.expected == pytest.approx(first.expected, rel=1e-4)


def test_an_empty_control_region_puts_the_factor_at_zero():
    (found,) = expected_limits(experiment(7.0, (None, 1.0, 1.0), (0, 0.0, 5.0)))
    assert found.free_factors[0].value == 0
    assert found.expected == pytest.approx([2.995732] * 5, rel=1e-5)


def test_two_factors_need_more_than_one_control_count():
    channels = [bl.Channel("search", None, 1.0, {"a": 1.0, "b": 3.0}), bl.Channel("control", 90, 0.0, {"a": 9, "b": 2})]
    model = bl.Experiment(channels, normalisations=[bl.Normalisation(f"k{x}", [f"*/{x}"], upper=50) for x in "ab"])
    with pytest.raises(bl.NotApplicableError, match="do not determine the free factor ka, kb"):
        expected_limits(model, asimov=True)
    (found,) = expected_limits(model, asimov=True, assume={"ka": 8})
    assert [factor.value for factor in found.free_factors] == pytest.approx([8, 9], rel=1e-5)


def test_a_blind_factor_is_refused_until_its_value_is_assumed():
    blind = experiment(1.0, (None, 2.0, 1.0), (None, 1.0, 1.0))
    with pytest.raises(bl.NotApplicableError, match="--assume 'scale=1'"):
        coverage(blind, 1, interval="upper")
    (assumed,) = expected_limits(blind, asimov=True, assume={"sc*": 30})
    (fitted,) = expected_limits(experiment(1.0, (50, 2.0, 1.0), (40, 1.0, 1.0)), asimov=True)
    assert assumed.expected == pytest.approx(fitted.expected, rel=1e-4)
    for assume, message in (({"scal": 1}, "did you mean 'scale'"), ({"scale": -1}, "cannot be assumed")):
        with pytest.raises(bl.InputError, match=message):
            expected_limits(blind, assume=assume)


def test_the_jeffreys_prior_takes_the_fitted_factor():
    for unit in (1.0, 1e3):
        posterior = bl.fit(experiment(unit, (4, 1.0, 1.0), (30, 0.0, 10.0))).posterior("jeffreys")
        at_one, at_nine = posterior.prior.log_density(np.array([1.0, 9.0]))
        assert at_one - at_nine == pytest.approx(0.5 * np.log((9 + 3) / (1 + 3)), rel=1e-5)
