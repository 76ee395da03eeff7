"""Classical methods on whole models: units, refusals, and the hybrids' averages against independent integrals."""

import json
import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, optimize, special, stats

import bayeslimits as bl
from bayeslimits._core import defaults
from bayeslimits.classical.feldman_cousins import feldman_cousins_poisson
from bayeslimits.classical.methods import CLASSICAL_METHODS
from bayeslimits.classical.poisson_intervals import poisson_likelihood_ratio
from bayeslimits.validation import belt, classical

FOR_ONE_COUNT = ["root-n", "garwood", "crow-gardner", "feldman-cousins"]
HYBRIDS = ["cls", "cousins-highland"]
CARD = "imax 1\njmax 1\nkmax 0\nbin a\nobservation 7\nbin a a\nprocess s b\nprocess 0 1\nrate 4 2.5\n"


def one(model, method, level=0.9):
    (row,) = classical(model, method, level)
    return row


def solved(chance, target, top):
    return optimize.brentq(lambda mu: chance(mu) - target, 1e-9, top, rtol=1e-13)


def assert_within_error(row, expected, largest_error):
    assert abs(row.upper_limit - expected) <= row.error <= largest_error * expected


def test_importing_the_package_does_not_import_pymc():
    code = "import sys, bayeslimits.validation; sys.exit('pymc' in sys.modules or 'pytensor' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("method", [*FOR_ONE_COUNT, *HYBRIDS, "likelihood-ratio"])
def test_results_are_in_the_parameters_units_however_the_model_is_written(method, tmp_path):
    (tmp_path / "card.txt").write_text(CARD)
    in_events = np.array(one(bl.Poisson(7, 2.5), method).interval)
    for model, sensitivity in ((bl.load(tmp_path / "card.txt"), 4), (bl.Poisson(7, 2.5, 1e-40), 1e-40)):
        assert np.array(one(model, method).interval) * sensitivity == pytest.approx(in_events, rel=1e-8)


def test_a_known_background_is_subtracted():
    row = one(bl.Poisson(7, 2.5), "garwood")
    assert row.interval == pytest.approx((stats.gamma.ppf(0.05, 7) - 2.5, stats.gamma.ppf(0.95, 8) - 2.5))
    assert row.upper_limit == pytest.approx(stats.gamma.ppf(0.9, 8) - 2.5)
    assert not row.notes


def test_unphysical_results_are_kept_and_flagged():
    row = one(bl.Poisson(0, 2.5), "garwood")
    assert row.upper_limit == pytest.approx(math.log(10) - 2.5)
    assert "its upper limit excludes every value" in row.notes[0]
    assert "its interval excludes" in one(bl.Gaussian(-54, 30, parameter=bl.Parameter()), "neyman").notes[0]
    assert "reaches unphysical" in one(bl.Poisson(1), "root-n").notes[0]


def test_feldman_cousins_starts_at_the_parameters_bound():
    raised = one(bl.Poisson(4, 1, 2).with_range(1.5), "feldman-cousins")
    assert raised.interval == pytest.approx(1.5 + np.array(feldman_cousins_poisson(4, 4, 0.9)) / 2)
    signed = one(bl.Poisson(4, 1, 2).with_range(-math.inf), "feldman-cousins")
    assert signed.interval == pytest.approx((np.array(feldman_cousins_poisson(4, 0, 0.9)) - 1) / 2)


@pytest.mark.parametrize("sigmas", [1, 6])
@pytest.mark.parametrize(("n", "b"), [(0, 1), (3, 0), (90, 2.5), (10**8, 10)])
def test_the_profiled_likelihood_ratio_matches_its_closed_form(n, b, sigmas):
    row = one(bl.Poisson(n, b), "likelihood-ratio", f"{sigmas}sigma")
    assert row.interval == pytest.approx(tuple(poisson_likelihood_ratio(n, b, sigmas**2)), rel=1e-7)


def test_the_likelihood_ratio_refuses_a_level_that_the_profile_does_not_reach():
    with pytest.raises(bl.NotApplicableError, match="beyond 6 sigma"):
        classical(bl.Poisson(90, 2.5), "likelihood-ratio", "8sigma")


def test_the_likelihood_ratio_profiles_a_sideband():
    def deviance(mu):
        terms = lambda b: -2 * (stats.poisson.logpmf(9, mu + b) + stats.poisson.logpmf(6, 2 * b))  # noqa: E731
        return optimize.minimize_scalar(terms, bounds=(0.01, 20), options={"xatol": 1e-10}).fun

    row = one(bl.Poisson(9, bl.Sideband(6, 2)), "likelihood-ratio", "1sigma")
    assert [deviance(end) - deviance(6) for end in row.interval] == pytest.approx([1, 1], abs=1e-5)


def test_the_likelihood_ratio_takes_a_maximum_that_lies_on_a_wall(tmp_path):
    """The empty bin pulls its background to zero."""
    n, b, s = np.array([[0, 3, 1], [0.8, 1.5, 0.6], [1, 1.5, 0.4]])
    covariance = np.array([[0.9, 0.2, 0], [0.2, 0.8, 0.1], [0, 0.1, 0.3]])
    numbers = {"observed": n, "background": b, "signal": s, "covariance": covariance}
    (path := tmp_path / "model.json").write_text(json.dumps({key: own.tolist() for key, own in numbers.items()}))

    def deviance(mu):
        def terms(x):
            return 2 * (x + mu * s - special.xlogy(n, x + mu * s)).sum() + (x - b) @ np.linalg.solve(covariance, x - b)

        return optimize.minimize(terms, b, bounds=[(1e-12, None)] * 3, tol=1e-14).fun

    least = optimize.minimize_scalar(deviance, bounds=(0, 5), options={"xatol": 1e-8}).fun
    exact = optimize.brentq(lambda mu: deviance(mu) - least - stats.chi2.ppf(0.95, 1), 1, 20)
    assert one(bl.load(path), "likelihood-ratio", 0.95).interval[1] == pytest.approx(exact, rel=1e-3)


def test_the_likelihood_ratio_of_an_own_model_whose_empty_bin_can_turn_negative():
    with pm.Model() as model:
        mu = pm.HalfFlat("mu")
        pm.Poisson("empty", mu + pm.Normal("b", 0.5, 1), observed=0)
        pm.Poisson("other", mu + 1, observed=3)

    def fall(mu):
        b = max(-0.5, -mu)
        return mu + b + (b - 0.5) ** 2 / 2 + mu + 1 - 3 * math.log(mu + 1)

    least = optimize.minimize_scalar(fall, bounds=(0, 5), options={"xatol": 1e-8}).fun
    exact = optimize.brentq(lambda mu: 2 * (fall(mu) - least) - stats.chi2.ppf(0.95, 1), 1, 20)
    assert one(bl.from_pymc(model, "mu"), "likelihood-ratio", 0.95).interval[1] == pytest.approx(exact, rel=1e-3)


def test_plain_measurements_are_their_weighted_mean():
    assert one(bl.Measurements([1, 3], [1, 1]), "neyman", "1sigma").interval == pytest.approx(
        2 + np.array([-1, 1]) / 2**0.5
    )


def _experiment(**more):
    return bl.Experiment([bl.Channel("a", 3, 1.0, {"top": 1.0})], **more)


@pytest.mark.parametrize(
    ("model", "methods", "reason"),
    [
        (bl.Poisson(3, bl.LogNormal(1, 0.2)), FOR_ONE_COUNT, "would drop the uncertainty on background"),
        (bl.Experiment([bl.Channel(x, 1, 1.0) for x in "ab"]), FOR_ONE_COUNT + HYBRIDS, "2 channels"),
        (bl.Poisson(3).canonical().with_observed([2.5]), FOR_ONE_COUNT + HYBRIDS, "whole number"),
        (bl.Experiment([bl.Channel("a", 1, bl.Table("mu", (0, 9), (0, 5)))]), FOR_ONE_COUNT + HYBRIDS, "proportional"),
        (_experiment(normalisations=[bl.Normalisation("k", "a/top")]), HYBRIDS, "free normalisation k"),
        (bl.Gaussian(1, 1, 2), ["neyman", "feldman-cousins"], "symmetric error"),
        (bl.Measurements([1, 2], [1, 1], sceptical=True), ["neyman"], "sceptical"),
        (bl.Gaussian(1, 1), ["root-n", "cls"], "counting experiment"),
        (bl.Poisson(3), ["neyman"], "Gaussian measurement"),
    ],
)
def test_a_method_that_does_not_apply_says_why(model, methods, reason):
    for method in methods:
        with pytest.raises(bl.NotApplicableError, match=f"^{method} .*{reason}"):
            classical(model, method, 0.9)


def test_an_integer_parameter_is_treated_as_continuous_and_says_so():
    model = bl.Gaussian(2.8, 0.6, parameter=bl.Parameter("N", 3))
    whole = one(replace(model, parameter=bl.Parameter("N", 3, integer=True)), "likelihood-ratio")
    assert whole.interval == one(model, "likelihood-ratio").interval
    assert "continuous" in whole.notes[-1]


@pytest.mark.parametrize(("n", "sd"), [(0, 0.1), (3, 0.5), (3, 1.5), (10**4, 0.1), (10**6, 0.3)])
def test_a_gamma_sensitivity_makes_the_count_negative_binomial(n, sd):
    expected = solved(lambda mu: stats.nbinom.cdf(n, sd**-2, 1 / (1 + mu * sd**2)), 0.1, 1e9)
    assert_within_error(one(bl.Poisson(n, 0, bl.Gamma(1, sd)), "cousins-highland"), expected, 1e-6)


@pytest.mark.parametrize("method", HYBRIDS)
@pytest.mark.parametrize(("n", "b"), [(4, 3.0), (400, 380.0)])
def test_two_gamma_nuisances_convolve_two_negative_binomials(method, n, b):
    def chance(mu):
        k = np.arange(n + 1)
        return stats.nbinom.pmf(k, 25, 1 / (1 + b / 25)) @ stats.nbinom.cdf(n - k, 16, 1 / (1 + mu / 16))

    row = one(bl.Poisson(n, bl.Gamma(b, b / 5), bl.Gamma(1, 0.25)), method)
    assert_within_error(row, solved(chance, 0.1 * (chance(1e-12) if method == "cls" else 1), 1e4), 1e-6)


def test_a_gaussian_sensitivity_that_reaches_zero():
    law = stats.truncnorm(-2, np.inf, 1, 0.5)
    expected = solved(lambda mu: integrate.quad(lambda s: law.pdf(s) * math.exp(-mu * s), 0, 6)[0], 0.01, 100)
    assert_within_error(one(bl.Poisson(0, 0, bl.Normal(1, 0.5)), "cls", 0.99), expected, 1e-6)


def test_sobol_points_agree_with_the_one_lognormal_that_four_make():
    four = _experiment(systematics=[bl.Systematic(name, {"a/signal": 0.15}) for name in "wxyz"])
    merged = bl.Poisson(3, 1.0, bl.LogNormal(1, math.sqrt(1.0225**4 - 1)))
    assert_within_error(one(four, "cls"), one(merged, "cls").upper_limit, 1e-3)


def test_an_average_that_lives_in_the_priors_far_tail_is_refused():
    with pytest.raises(bl.NoAnswerError, match=r"^cls .*more than 7 sigma"):
        classical(bl.Poisson(0, bl.LogNormal(1000, 50)), "cls", 0.9)


def test_cousins_highland_has_no_limit_where_the_background_is_already_excluded():
    with pytest.raises(bl.NoAnswerError, match=r"^cousins-highland has no 90% limit: so few events"):
        classical(bl.Poisson(0, 5), "cousins-highland", 0.9)
    none, some = classical(bl.Poisson(0, 5), "cousins-highland", [0.9, 0.999])
    assert none.upper_limit is None
    assert some.upper_limit == pytest.approx(math.log(1000) - 5)


@pytest.mark.parametrize("method", ["crow-gardner", "likelihood-ratio", "feldman-cousins"])
def test_a_belt_holds_each_counts_own_interval(method):
    ends = belt(bl.Poisson(None, 1.5, 2), [6, 0, 6], method=method)
    expected = [one(bl.Poisson(n, 1.5, 2), method).interval for n in (6, 0, 6)]
    assert np.transpose(ends) == pytest.approx(np.array(expected))


def test_the_names_that_the_help_offers_are_those_of_the_table():
    assert ("bayes", *CLASSICAL_METHODS) == defaults.METHODS
