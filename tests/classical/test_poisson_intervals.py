"""Root-n, Garwood, likelihood-ratio and Crow-Gardner intervals against their definitions and Cousins's tables."""

import numpy as np
import pytest
from scipy import special, stats

from bayeslimits._core.defaults import ONE_SIGMA
from bayeslimits.classical.poisson_intervals import (
    crow_gardner,
    garwood,
    garwood_limits,
    poisson_likelihood_ratio,
    root_n,
)
from bayeslimits.errors import InputError, NoAnswerError

pytestmark = pytest.mark.filterwarnings("error")
LEVELS = [0.5, ONE_SIGMA, 0.9, 0.99, 1 - 1e-7]


def test_classical_rows_of_cousins_table_one():
    assert root_n(3, ONE_SIGMA) == pytest.approx((1.27, 4.73), abs=0.005)
    assert garwood(3, ONE_SIGMA) == pytest.approx((1.37, 5.92), abs=0.005)
    assert crow_gardner(3, ONE_SIGMA) == pytest.approx((1.29, 5.25), abs=0.005)
    assert poisson_likelihood_ratio(3, 0, 1) == pytest.approx((1.58, 5.08), abs=0.005)


def test_classical_rows_of_cousins_tables_two_and_three():
    assert tuple(garwood_limits(3, 0.9)) == pytest.approx((1.1020653, 6.6807831), rel=1e-7)
    assert poisson_likelihood_ratio(3, 0, special.ndtri(0.9) ** 2) == pytest.approx((1.2905456, 5.7977709), rel=1e-7)


def test_root_n_scales_with_the_level_and_may_be_negative():
    assert root_n(4, stats.chi2.cdf(9, 1)) == pytest.approx((-2, 10))


@pytest.mark.parametrize("level", LEVELS)
def test_garwood_leaves_its_share_in_each_tail(level):
    n = np.array([1, 2, 30, 500, 10**5])
    lower, upper = garwood(n, level)
    assert special.pdtrc(n - 1, lower) == pytest.approx((1 - level) / 2, rel=1e-9, abs=0)
    assert special.pdtr(n, upper) == pytest.approx((1 - level) / 2, rel=1e-9, abs=0)
    assert garwood(0, level) == pytest.approx((0, -np.log((1 - level) / 2)), rel=1e-13)


def test_garwood_holds_where_scipy_does_not():
    # The Wilson-Hilferty approximation is good to 1e-7 sigma at this count; SciPy's inverse is 0.2 sigma off.
    n, z = 1e9, special.ndtri(1 - 1e-7)
    assert garwood_limits(n, 1 - 1e-7).lower == pytest.approx(n * (1 - 1 / (9 * n) - z / (3 * n**0.5)) ** 3, abs=0.01)


@pytest.mark.parametrize("b", [0, 0.4, 3.2, 1e4])
@pytest.mark.parametrize("threshold", [0.45, 1, 28])
def test_likelihood_ratio_ends_lie_at_the_threshold(b, threshold):
    n = np.array([0, 1, 3, 4, 50, 10**4, 10**6])

    def rise(signal):
        return 2 * (special.kl_div(n, signal + b) - special.kl_div(n, np.maximum(n, b)))

    lower, upper = poisson_likelihood_ratio(n, b, threshold)
    assert np.all((lower <= np.maximum(n - b, 0)) & (np.maximum(n - b, 0) < upper))
    assert rise(upper) == pytest.approx(threshold, rel=1e-8)
    assert rise(lower) == pytest.approx(np.minimum(rise(0), threshold), rel=1e-8)


def crow_gardner_run(mean, level):
    """The first and last accepted counts, by trying every run: the shortest that holds the level, then the highest."""
    below = stats.poisson.cdf(np.arange(-1, 200), mean)
    for length in range(1, 200):
        if (firsts := np.flatnonzero(below[length:] - below[:-length] >= level)).size:
            return firsts[-1], firsts[-1] + length - 1
    raise AssertionError("no run holds the level")


@pytest.mark.parametrize("level", [0.2, *LEVELS])
def test_crow_gardner_matches_the_literal_construction(level):
    lower, upper = crow_gardner(np.arange(200), level)
    ends = np.concatenate([lower[1:50], upper[:50]])
    for mean in np.concatenate([ends * (1 - 1e-6), ends * (1 + 1e-6), np.linspace(0.01, 60, 100)]):
        first, last = crow_gardner_run(mean, level)
        assert np.flatnonzero((lower <= mean) & (mean <= upper)).tolist() == list(range(first, last + 1))


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(("start", "stop"), [(0, 500), (9000, 11000)])
def test_crow_gardner_covers_every_mean(level, start, stop):
    n = np.arange(start, stop + 1)
    lower, upper = crow_gardner(n, level)
    # Coverage has one peak between neighbouring ends, so it is least just beside one of them.
    means = np.outer([1 - 1e-12, 1 + 1e-12], np.union1d(lower, upper)).ravel()
    means = means[(means > (upper[0] if start else 0)) & (means < lower[-1])][:, None]
    covered = (lower <= means) & (means <= upper)
    missed = np.sum(stats.poisson.pmf(n, means) * ~covered, axis=1)
    missed += (stats.poisson.cdf(start - 1, means) + stats.poisson.sf(stop, means)).ravel()
    assert missed.max() == pytest.approx(1 - level, rel=1e-8, abs=0)


@pytest.mark.parametrize("method", [root_n, garwood, crow_gardner])
@pytest.mark.parametrize("level", [0.5, 1 - 1e-7])
def test_a_million_counts_are_nearly_gaussian(method, level):
    z = stats.norm.isf((1 - level) / 2)
    assert (np.array(method(10**6, level)) - 1e6) / 1e3 == pytest.approx([-z, z], abs=0.05)


@pytest.mark.parametrize("method", [root_n, garwood, crow_gardner, lambda n, x: poisson_likelihood_ratio(n, 1, x)])
class TestInput:
    def test_the_shape_is_kept(self, method):
        lower, upper = method([[0, 7], [3, 3]], 0.9)
        assert (lower[0, 1], upper[0, 1]) == pytest.approx(method(7, 0.9), rel=1e-13)
        assert method([], 0.9).upper.shape == (0,)

    @pytest.mark.parametrize("n", [-1, [1, 2.9, 4], np.nan, "3", True])
    def test_a_bad_count_is_refused(self, method, n):
        with pytest.raises(InputError, match="observed count"):
            method(n, 0.9)


def test_a_bad_level_is_refused():
    with pytest.raises(InputError, match="between 0 and 1"):
        garwood(3, 90)


def test_crow_gardner_refuses_counts_that_it_cannot_resolve():
    with pytest.raises(NoAnswerError, match="Gaussian"):
        crow_gardner(10**11, 0.9)
