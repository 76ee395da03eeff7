import math

import numpy as np
import pytest
from exact import flat_limit
from scipy import stats

import bayeslimits as bl
from bayeslimits import Gamma, LogNormal, Normal, Poisson, Sideband


def posterior(model, prior=None):
    return bl.fit(model, priors=None if prior is None else [prior]).posterior()


@pytest.mark.parametrize("n", [0, 1, 3, 200, 10**9])
@pytest.mark.parametrize("power", [0, -0.5, -0.99, 3])
def test_no_background_is_a_gamma(n, power):
    found, exact = posterior(Poisson(n), f"power:{power}"), stats.gamma(n + power + 1)
    # SciPy's own quantiles are good to about 1e-6 of the width at a billion events.
    tolerance = exact.std() * (1e-8 if n < 10**6 else 1e-5)
    assert found.upper_limit(0.9) == pytest.approx(exact.ppf(0.9), abs=tolerance)
    assert found.central(0.95) == pytest.approx(exact.interval(0.95), abs=tolerance)
    assert (found.mean(), found.sd()) == pytest.approx((exact.mean(), exact.std()), abs=tolerance)
    assert found.mode() == pytest.approx(max(n + power, 0), abs=100 * tolerance)
    assert found.error(0.9) < 1e-8 * exact.std()


@pytest.mark.parametrize(
    ("n", "background", "sensitivity"),
    [
        (3, LogNormal(1.22, 0.26), LogNormal(1.389e9, 1.28e8)),
        (5, Gamma(3, 0.9), Gamma(1, 0.2)),
        (3, Gamma(1, 2.5), 1e-30),
        (2, Sideband(0, 4), 1.0),
        (3, Normal(0, 1), 1.0),
        (0, 0.0, Normal(1, 0.3, lower=0.2)),
        (3, 0.0, Normal(4e18, 2e17, lower=8e17)),
        (19, 0.0, LogNormal(2.6e-9, 4.8e-10)),
        (106, 0.0, Gamma(1.1e-15, 3e-16)),
        (40000, LogNormal(40000, 1000), 1.0),
        (500, LogNormal(1, 0.3), LogNormal(1, 0.3)),
        (900, LogNormal(700, 70), LogNormal(1, 0.2)),
    ],
)
def test_quadrature_is_within_its_error_and_that_error_is_small(n, background, sensitivity):
    found = posterior(Poisson(n, background, sensitivity))
    limit, error = found.limit(0.9)
    assert limit == pytest.approx(flat_limit(n, background, sensitivity, 0.9), abs=3 * error + 1e-10 * limit)
    assert error < 1e-6 * found.sd()


@pytest.mark.parametrize("background", [800.0, LogNormal(800, 8), Sideband(100_000, 0.01), 1e-30])
def test_nothing_seen_ignores_the_background(background):
    found = posterior(Poisson(0, background))
    assert found.upper_limit(0.9) == pytest.approx(math.log(10), rel=1e-7)
    assert found.shortest(0.9)[0] == 0
    assert found.mode() == 0


@pytest.mark.parametrize(
    "background", [Gamma(3.2, 1e-8), LogNormal(3.2, 1e-8), Normal(3.2, 1e-8), Sideband(32e10, 1e11)]
)
def test_a_negligible_uncertainty_changes_nothing(background):
    assert posterior(Poisson(3, background)).upper_limit(0.9) == pytest.approx(flat_limit(3, 3.2, 1, 0.9), rel=1e-6)


def test_huge_counts_keep_their_digits():
    assert posterior(Poisson(10**12, 1e12)).upper_limit(0.9) == pytest.approx(1e6 * stats.norm.ppf(0.95), rel=2e-6)
    assert posterior(Poisson(10**12, 1e12)).mode() == 0


@pytest.mark.parametrize(("value", "sigma"), [(-54, 30), (-40, 1), (-3e-21, 1e-21), (5, 1), (-1e4, 1)])
def test_bounded_gaussian(value, sigma):
    found = posterior(bl.Gaussian(value, sigma, parameter=bl.Parameter()))
    tail = stats.norm.logsf(found.upper_limit(0.9), value, sigma) - stats.norm.logsf(0, value, sigma)
    assert tail == pytest.approx(math.log(0.1), abs=1e-6)


def test_unequal_errors_are_a_split_normal():
    found = posterior(bl.Gaussian(1.0, 2.0, 0.5))
    assert found.cdf(1.0) == pytest.approx(0.5 / 2.5)
    assert found.shortest("1sigma") == pytest.approx((0.5, 3.0))


@pytest.mark.parametrize(
    ("model", "prior", "cause"),
    [
        (Poisson(0), "log-flat", "infinite weight at mu = 0"),
        (Poisson(100, 1.0), "log-flat", "infinite weight at mu = 0"),
        (Poisson(6, 1e-30), "log-flat", "infinite weight at mu = 0"),
        (Poisson(1), "power:-2", "infinite weight at mu = 0"),
        (Poisson(0, 0, Normal(1, 0.3)), "flat", "sensitivity can reach zero"),
        (Poisson(0, 0, Normal(1, 0.25)), "flat", "sensitivity can reach zero"),
        (Poisson(0, 0, Gamma(1, 1)), "flat", "sensitivity can reach zero"),
    ],
)
def test_improper_posteriors_are_refused(model, prior, cause):
    with pytest.raises(bl.ImproperPosteriorError, match=cause):
        posterior(model, prior).upper_limit(0.9)


def test_a_sound_limit_may_have_no_mean():
    found = posterior(Poisson(3, 0, Normal(1, 0.2)))
    summary = found.summary(0.9)
    assert summary.upper_limit == pytest.approx(7.661, rel=1e-3)
    assert (summary.mean, summary.sd) == (None, None)
    assert any("no mean" in note for note in summary.notes)
    with pytest.raises(bl.ImproperPosteriorError, match="no mean"):
        found.mean()


def test_a_heavy_tail_with_an_integral_is_followed_to_its_end():
    shape = 1 / 0.6**2
    found = posterior(Poisson(0, 0, Gamma(1, 0.6)))
    assert found.upper_limit(0.9) == pytest.approx(shape * (10 ** (1 / (shape - 1)) - 1), rel=1e-6)
    assert found.mean() == pytest.approx(shape / (shape - 2), rel=1e-5)


def test_a_likelihood_may_end_inside_the_range():
    found = posterior(Poisson(3, 1.0).with_range(-5, math.inf))
    assert found.central(0.9) == pytest.approx(np.array(stats.gamma(4).interval(0.9)) - 1, abs=1e-8)


def test_symmetric_interval_is_centred_on_the_estimate_or_absent():
    lower, upper = posterior(Poisson(3)).symmetric("1sigma")
    assert (lower + upper) / 2 == pytest.approx(3)
    assert stats.gamma(4).cdf(upper) - stats.gamma(4).cdf(lower) == pytest.approx(math.erf(2**-0.5))
    assert posterior(Poisson(3)).symmetric(0.95) is None


def test_pdf_cdf_and_quantile_take_arrays():
    found, exact, x = posterior(Poisson(3)), stats.gamma(4), np.array([[-1.0, 0.5], [3.0, 12.0]])
    assert found.pdf(x) == pytest.approx(exact.pdf(x))
    assert found.cdf(x) == pytest.approx(exact.cdf(x))
    assert found.quantile([0, 0.3, 1]) == pytest.approx(exact.ppf([0, 0.3, 1]))
    with pytest.raises(bl.InputError, match="between 0 and 1"):
        found.quantile(1.5)


def test_an_integer_parameter_has_probabilities():
    found = posterior(bl.Gaussian(2.8, 0.6, parameter=bl.Parameter("N", 3, integer=True)))
    weights = stats.norm.pdf(np.arange(3, 12), 2.8, 0.6)
    assert found.pdf([3, 4, 5, 3.5]) == pytest.approx([*weights[:3] / weights.sum(), 0])
    assert (found.upper_limit(0.95), found.lower_limit(0.95), found.shortest(0.8)) == (4, 3, (3, 3))


def test_the_sceptical_kaon_mass_has_a_region_in_pieces(examples_dir):
    found = posterior(bl.load(examples_dir / "kaon_mass.yaml"))
    assert (found.mean(), found.sd()) == pytest.approx((493.6678, 0.0161), abs=5e-5)
    pieces = np.array(found.shortest_pieces("1sigma"))
    assert pieces.shape == (2, 2)
    assert np.diff(found.cdf(pieces)).sum() == pytest.approx(math.erf(2**-0.5))
    assert found.pdf(pieces) == pytest.approx(found.pdf(pieces[0, 0]), rel=1e-6)
    assert found.shortest("1sigma") == (pieces[0, 0], pieces[1, 1])


@pytest.mark.parametrize(
    "build",
    [
        lambda: Poisson(-1),
        lambda: Poisson(2.9),
        lambda: Poisson(3, math.nan),
        lambda: Poisson(3, -1.0),
        lambda: Poisson(3, 1.0, 0.0),
        lambda: Poisson(3, LogNormal(0, 1)),
        lambda: Poisson(3, Sideband(1.5, 2)),
        lambda: Poisson(True),
        lambda: bl.Gaussian(1, 0),
        lambda: bl.Parameter(lower=2, upper=1),
        lambda: bl.fit(Poisson(None)),
        lambda: bl.fit(Poisson(3), engine="nust"),
        lambda: bl.fit(Poisson(3), seed=-1),
        lambda: bl.fit(Poisson(3)).posterior().upper_limit(90),
        lambda: bl.fit("card.txt"),
    ],
)
def test_bad_input_is_refused(build):
    with pytest.raises(bl.InputError):
        build()
