"""Expected limits, impacts, goodness of fit and prior sensitivity."""

from dataclasses import replace

import numpy as np
import pytest
from exact import flat_limit, grid
from random_models import random_experiment
from scipy import stats

import bayeslimits as bl
from bayeslimits.models.constraints import Fixed
from bayeslimits.studies import expected_limits, goodness_of_fit, impacts, prior_sensitivity

PROBABILITIES = stats.norm.cdf([-2, -1, 0, 1, 2])


@pytest.mark.parametrize(("background", "signal"), [(5.5, None), (bl.LogNormal(8, 2), None), (2.0, 4.0)])
def test_exact_bands_are_quantiles_of_the_counts(background, signal):
    (found,) = expected_limits(bl.Poisson(None, background), signal=signal)
    b, weights = grid(background)
    below = stats.poisson.cdf(np.arange(100)[:, None], b + (signal or 0)) @ weights / weights.sum()
    exact = [flat_limit(n, background, 1.0, 0.95) for n in np.searchsorted(below, PROBABILITIES)]
    assert found.form == "exact"
    assert found.expected == pytest.approx(exact, rel=1e-6)


def test_toy_bands_agree_with_exact_ones():
    channels = [bl.Channel("a", None, 1.0, {"b": bl.Gamma(9, 2)}), bl.Channel("b", None, 0.7, {"b": 4.0})]
    model = bl.Experiment(channels, [bl.Systematic("efficiency", {"*/signal": 0.1})])
    (exact,), (toys,) = expected_limits(model), expected_limits(model, toys=3000, workers=1)
    assert (exact.form, toys.form, toys.toys) == ("exact", "toys", 3000)
    assert np.all(np.abs(np.subtract(toys.expected, exact.expected)) < 4 * np.hypot(toys.errors, exact.errors))


def test_asimov_bands_are_right_for_many_events():
    (found,) = expected_limits(bl.Poisson(None, 1e6), asimov=True)
    k = np.arange(-2, 3)
    assert found.expected == pytest.approx(1e3 * (k + stats.norm.isf(0.05 * stats.norm.cdf(k))), rel=3e-3)
    (gaussian,) = expected_limits(bl.Gaussian(7, 1e3, parameter=bl.Parameter()))
    assert gaussian.expected == pytest.approx(found.expected, rel=3e-3)


def test_asimov_bands_do_not_widen_with_the_uncertainty_of_the_signal():
    def model(count):
        return bl.Poisson(count, bl.Normal(1e6, 1e3), bl.LogNormal(1, 0.3))

    exact = [bl.fit(model(round(1e6 + k * 2e6**0.5))).posterior().upper_limit(0.95) for k in range(-2, 3)]
    assert expected_limits(model(None), asimov=True)[0].expected == pytest.approx(exact, rel=1e-3)


def test_asimov_bands_follow_toys_through_a_control_region():
    channels = [
        bl.Channel("search", None, 3.0, {"fitted": 900.0, "known": bl.LogNormal(400, 30)}),
        bl.Channel("other", None, 1.0, {"fitted": 100.0}),
        bl.Channel("control", 2000, 0.0, {"fitted": 2000.0}),
    ]
    model = bl.Experiment(
        channels, [bl.Systematic("efficiency", {"*/signal": 0.25})], [bl.Normalisation("scale", ["*/fitted"])]
    )
    (quick,), (toys,) = expected_limits(model, asimov=True), expected_limits(model, toys=2000, workers=1)
    assert np.all(np.abs(np.subtract(quick.expected, toys.expected)) < 4 * np.array(toys.errors))


def test_free_normalisations_follow_the_control_region():
    def model(start):
        channels = [bl.Channel("search", None, 1.0, {"b": start}), bl.Channel("control", 200, 0.0, {"b": 20 * start})]
        return bl.Experiment(channels, normalisations=[bl.Normalisation("scale", ["*/b"])])

    (first,), (second,) = (expected_limits(model(start), asimov=True) for start in (10.0, 3.0))
    assert second.expected == pytest.approx(first.expected, rel=1e-5)
    assert "scale = 3.333" in second.notes[0]


def test_no_bands_where_the_posterior_is_improper():
    with pytest.raises(bl.ImproperPosteriorError):
        expected_limits(bl.Poisson(None, 3.0), priors=["log-flat"])


@pytest.mark.parametrize(("seed", "engine"), [(0, "integrate"), (1, "integrate"), (2, "ensemble")])
def test_impacts_agree_with_refits(seed, engine):
    model = random_experiment(seed).canonical()
    likelihood = bl.fit(model, engine=engine, levels=[0.95])
    study, baseline = impacts(likelihood, workers=1), bl.fit(model, rtol=1e-4).posterior().limit()

    def assert_change(change, changed):
        limit, error = bl.fit(changed, rtol=1e-4, levels=[0.95]).posterior().limit()
        assert change.change == pytest.approx(
            limit - baseline[0], abs=4 * np.linalg.norm([change.error, error, baseline[1]])
        )

    assert len(study.nuisances) == len(model.floating)
    for row in study.nuisances:
        assert_change(row, model.with_constraints({row.name: Fixed(row.fixed_at)}))
    assert_change(
        study.statistics_only, model.with_constraints({n.name: Fixed(n.constraint.nominal) for n in model.floating})
    )
    typed = random_experiment(seed)
    for row in study.channels:
        assert_change(row, replace(typed, channels=[channel for channel in typed.channels if channel.name != row.name]))


def test_pulls_constraints_and_small_impacts():
    channels = [bl.Channel("search", 3, 1.0, {"b": 2.0}), bl.Channel("control", 10_500, 0.0, {"c": 10_000.0})]
    systematics = [bl.Systematic("pulled", {"control/c": 0.05}), bl.Systematic("slight", {"*/signal": 0.001})]
    study = impacts(bl.fit(bl.Experiment(channels, systematics)), fix_at="posterior", workers=1)
    rows = {row.name: row for row in study.nuisances}
    assert (rows["pulled"].pull, rows["pulled"].constraint) == pytest.approx((0.96, 0.2), abs=0.02)
    assert max(abs(rows["slight"].change), rows["slight"].error) < 1e-3 * study.limit
    assert "zero everywhere" in next(row for row in study.channels if row.name == "search").reason


def test_goodness_of_fit_against_a_direct_sum():
    channels = [bl.Channel("search", 0, 1e-9, {"b": 1e-12}), bl.Channel("control", 16, 0.0, {"b": 10.0})]
    found = goodness_of_fit(bl.fit(bl.Experiment(channels).canonical().with_range(0, 1)))
    n = np.arange(60)
    deviance = stats.poisson.logpmf(n, n) - stats.poisson.logpmf(n, 10)
    assert found.p_value == pytest.approx(stats.poisson.pmf(n, 10)[deviance >= deviance[16]].sum(), abs=4 * found.error)
    assert (found.channels[1].mean, found.channels[1].lower, found.channels[1].upper) == pytest.approx(
        (10, 4, 17), abs=1
    )


def test_discrepant_measurements_do_not_fit_unless_doubted(examples_dir):
    sceptical = bl.load(examples_dir / "kaon_mass.yaml")
    assert not goodness_of_fit(bl.fit(sceptical)).is_poor
    assert goodness_of_fit(bl.fit(replace(sceptical, sceptical=False))).is_poor


def test_prior_sensitivity_scans_exponents_and_nuisance_priors():
    study = prior_sensitivity(bl.fit(bl.Poisson(0, bl.LogNormal(2, 1))), cl=0.9, power_scaling=True)
    exponents = [row.limit for row in study.rows if row.group == "exponents"]
    assert exponents == pytest.approx(stats.gamma.ppf(0.9, np.array([0.1, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 2])), rel=1e-6)
    assert "strongly" in study.verdict
    scaling = {row.prior: row.power_scaling for row in study.rows if row.group == "priors"}
    assert scaling["flat"] == 0 < 0.05 < scaling["inverse-sqrt"]

    varied = prior_sensitivity(bl.fit(bl.Poisson(6, bl.LogNormal(4, 1))), nuisances=True)
    limits = {row.prior: row.limit for row in varied.rows if row.group == "nuisances"}
    backgrounds = bl.Gamma(4, 1), bl.Normal(4, 1), bl.LogNormal(4, 0.5), bl.LogNormal(4, 2)
    assert list(limits) == ["all gamma", "all normal", "widths halved", "widths doubled"]
    assert list(limits.values()) == pytest.approx([flat_limit(6, b, 1.0, 0.95) for b in backgrounds], rel=1e-6)


def test_a_precise_measurement_depends_little_on_the_prior():
    assert "little" in prior_sensitivity(bl.fit(bl.Poisson(10_000))).verdict


def test_a_bayes_factor_in_the_far_tail_is_refused_with_a_cure_that_works():
    likelihood = bl.fit(random_experiment(2))
    with pytest.raises(bl.IntegrationError, match="far tail"):
        likelihood.bayes_factor("flat:300,400")
    assert likelihood.bayes_factor("flat:0,400") == pytest.approx(likelihood.bayes_factor("flat:0,200") / 2, rel=1e-3)
