"""The Poisson tails against sums of their terms."""

import math

import numpy as np
import pytest
from scipy import special

from bayeslimits.classical.poisson_tails import log_poisson_cdf, log_poisson_sf


def summed_tails(n, mean):
    """The logs of both tails, from the ratios of neighbouring terms and the fact that all terms sum to one."""
    margin = 100 + 12 * math.sqrt(max(n, mean))
    k = np.arange(max(0, int(min(n, mean) - margin)), int(max(n, mean) + margin))
    log_terms = np.cumsum(np.log(mean / np.maximum(k, 1)))
    log_terms -= special.logsumexp(log_terms)
    return special.logsumexp(log_terms[k <= n]), special.logsumexp(log_terms[k > n])


@pytest.mark.parametrize("n", [0, 1, 5, 16, 98, 99, 1000, 40000, 10**7])
def test_both_tails_match_direct_sums(n):
    sigmas = np.array([-45, -9, -4.6, -4.01, -3.99, 0, 3.99, 4.01, 4.6, 6, 9, 17, 45])
    means = n + 1 + sigmas * math.sqrt(n + 1)
    means = np.append(means[means > 0], [1e-9, 0.3, 800, 1e5] if n <= 1000 else [])
    at_most, more = np.transpose([summed_tails(n, mean) for mean in means])
    assert log_poisson_cdf(n, means) == pytest.approx(at_most, rel=1e-11, abs=1e-10)
    assert log_poisson_sf(n, means) == pytest.approx(more, rel=1e-11, abs=1e-10)


@pytest.mark.filterwarnings("error")
def test_edges():
    n, mean = [3, 3, -1, 0, 0, 3, 3], [0, np.inf, 2, 800, 1e300, -1, np.nan]
    expected = [0, -np.inf, -np.inf, -800, -1e300, np.nan, np.nan]
    np.testing.assert_allclose(log_poisson_cdf(n, mean), expected, rtol=1e-14)


def test_arguments_broadcast():
    n, mean = np.arange(4)[:, None], np.array([0.5, 3, 90])
    np.testing.assert_allclose(log_poisson_cdf(n, mean), np.log(special.pdtr(n, mean)), rtol=1e-11)
