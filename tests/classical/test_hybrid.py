"""Cousins-Highland and CLs limits against the cases that have an answer of their own."""

import math
from functools import partial

import numpy as np
import pytest
from scipy import special

from bayeslimits.classical.hybrid import upper_limits
from bayeslimits.classical.poisson_intervals import garwood_limits
from bayeslimits.classical.poisson_tails import log_poisson_cdf
from bayeslimits.errors import NoAnswerError
from bayeslimits.validation.closed_forms import known_background

cls, cousins_highland = (partial(upper_limits, relative=relative) for relative in (True, False))

pytestmark = pytest.mark.filterwarnings("error")


def known(b, sensitivity=1.0):
    return lambda n, mu: log_poisson_cdf(n, mu * sensitivity + b)


def gaussian_sensitivity(mean, relative_error):
    """A Gauss-Hermite average, whose nodes all lie above zero for an error of up to 10%."""
    nodes, weights = special.roots_hermitenorm(24)
    sensitivities = mean * (1 + relative_error * nodes)
    return lambda n, mu: special.logsumexp(
        log_poisson_cdf(n[:, None], mu[:, None] * sensitivities), b=weights / weights.sum(), axis=1
    )


@pytest.mark.parametrize("error", [0.01, 0.03, 0.1])
def test_cousins_equation_20_holds_to_its_order(error):
    limit = cousins_highland(gaussian_sensitivity(1, error), 0, 0.9, scale=1)
    plain = math.log(10)
    # The next term of the series is plain**3 * error**4 / 2.
    assert limit - plain * (1 + plain * error**2 / 2) == pytest.approx(plain**3 * error**4 / 2, rel=0.04)
    assert limit == pytest.approx((1 - math.sqrt(1 - 2 * plain * error**2)) / error**2, rel=1e-10)


def test_reference_limits():
    koto = cousins_highland(gaussian_sensitivity(1.389e9, 0.092), 3, 0.9, scale=1e-9)
    assert koto == pytest.approx(4.886319254e-09, rel=1e-8, abs=0)
    assert cls(known(3.2), 3, 0.9, scale=1) == pytest.approx(4.2717867, rel=1e-7)


@pytest.mark.parametrize("level", [0.5, 0.9, 1 - 1e-7])
@pytest.mark.parametrize("b", [0, 3.2, 800, 1e4])
def test_cls_with_a_known_background_is_the_flat_prior_limit(b, level):
    n = [5, 0, 790, 5]
    expected = [known_background(count, b).quantile(level) for count in n]
    assert cls(known(b), n, level, scale=1) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("b", [0, 7.5, 800])
def test_cousins_highland_with_a_known_background_is_garwood_or_nothing(b):
    n = np.array([[0, 3, 4], [20, 500, 10**6]])
    classical = garwood_limits(n, 0.9).upper - b
    limits = cousins_highland(known(b), n, 0.9, scale=1)
    np.testing.assert_allclose(limits, np.where(classical > 0, classical, np.nan), rtol=1e-10)


@pytest.mark.parametrize("scale", [1e-60, 1e-45, 1e-30])
def test_any_units_and_a_poor_scale_take_few_calls(scale):
    sizes = []

    def counted(n, mu):
        sizes.append((n.shape, mu.shape))
        return known(0, 1e45)(n, mu)

    limits = cls(counted, np.arange(501), 0.95, scale=scale)
    assert limits * 1e45 == pytest.approx(garwood_limits(np.arange(501), 0.95).upper, rel=1e-10)
    assert len(sizes) < 45
    assert all(n == mu and len(n) == 1 for n, mu in sizes)


@pytest.mark.parametrize("method", [cls, cousins_highland])
def test_a_chance_that_never_falls_far_enough_gives_nan(method):
    def often_blind(n, mu):
        return np.logaddexp(math.log(0.2), math.log(0.8) + log_poisson_cdf(n, mu))

    assert np.isnan(method(often_blind, [0, 3], 0.9, scale=1)).all()
    assert method(often_blind, 0, 0.6, scale=1) == pytest.approx(math.log(4))


def test_a_log_chance_that_underflows_beyond_the_limit_does_no_harm():
    def underflowing(n, mu):
        with np.errstate(divide="ignore"):
            return np.log(special.pdtr(n, mu))

    assert cls(underflowing, 3, 0.9, scale=1e-9) == pytest.approx(garwood_limits(3, 0.9).upper, rel=1e-10)
    with pytest.raises(NoAnswerError, match="no chance at all"):
        cls(lambda n, mu: underflowing(n, mu + 800), 0, 0.9, scale=1)


def test_a_failed_search_is_not_passed_off_as_no_limit():
    with pytest.raises(NoAnswerError, match="undefined"):
        cls(known(0, -1), 3, 0.9, scale=1)
    with pytest.raises(NoAnswerError, match="too far below"):
        cls(known(0), 3, 0.9, scale=1e80)
