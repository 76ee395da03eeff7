"""Textbook confidence intervals for a Poisson mean, in events. Each takes one count or an array of them."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayeslimits._core import checks
from bayeslimits._core.checks import Array
from bayeslimits.classical.poisson_tails import log_poisson_cdf, log_poisson_sf
from bayeslimits.classical.root_finding import Intervals, counts, root, shaped_like, tail_chance, two_sided_sigmas


def root_n(n: ArrayLike, level: float) -> Intervals:
    """n +- z sqrt(n), with z the two-sided Gaussian quantile.

    It undercovers, has no width at n = 0, and its lower end is left negative where n < z**2.
    """
    observed = counts(n)
    half_width = two_sided_sigmas(level) * np.sqrt(observed)
    return shaped_like(observed, observed - half_width, observed + half_width)


def garwood(n: ArrayLike, level: float) -> Intervals:
    """The central interval, which leaves at most (1 - level) / 2 on each side (Cousins's Eqs. 6 and 7).

    >>> [round(float(end), 2) for end in garwood(3, 0.6827)]
    [1.37, 5.92]
    """
    observed, tail = counts(n), tail_chance(level) / 2
    return Intervals(_lower_limit(observed, tail), _upper_limit(observed, tail))


def garwood_lower(n: ArrayLike, level: float) -> Array:
    """The mean at which `n` counts or more have the chance 1 - level; zero for n = 0."""
    return _lower_limit(counts(n), tail_chance(level))


def garwood_upper(n: ArrayLike, level: float) -> Array:
    """The mean at which `n` counts or fewer have the chance 1 - level."""
    return _upper_limit(counts(n), tail_chance(level))


def garwood_limits(n: ArrayLike, level: float) -> Intervals:
    """Both one-sided limits, each at the level."""
    return Intervals(garwood_lower(n, level), garwood_upper(n, level))


def _lower_limit(n: Array, tail: float) -> Array:
    # SciPy's inverse only starts the search: it shares the fault of its forward function at large n.
    some = np.maximum(n, 1)
    guess = special.gammaincinv(some, tail)
    limit = root(lambda mean, k: log_poisson_sf(k - 1, mean) - np.log(tail), guess / 2, guess * 2, some)
    return np.where(n > 0, limit, 0.0)[()]


def _upper_limit(n: Array, tail: float) -> Array:
    guess = special.gammainccinv(n + 1, tail)
    return root(lambda mean, k: log_poisson_cdf(k, mean) - np.log(tail), guess / 2, guess * 2, n)


def poisson_likelihood_ratio(n: ArrayLike, b: float, threshold: float) -> Intervals:
    """The signals s >= 0 at which -2 ln L(s + b) lies within `threshold` of its least value over s >= 0.

    A threshold of 1 gives Cousins's Eq. 9; z**2 gives the approximate interval of z sigmas.
    """
    observed, b = counts(n), checks.non_negative(b, "the background")
    drop = checks.positive(threshold, "the rise in -2 ln L") / 2
    some = np.maximum(observed, 1)
    best = np.maximum(some, b)

    def excess(log_ratio: Array, k: Array, best_mean: Array) -> Array:
        """The fall of ln L at the mean best_mean * exp(log_ratio), less the fall allowed."""
        return best_mean * np.expm1(log_ratio) - k * log_ratio - drop

    above = root(excess, 0.0, np.log1p(2 * (drop / best + np.sqrt(2 * drop / best))), some, best)
    below = root(excess, -2 * (1 + drop / some), 0.0, some, some)
    lower = np.maximum(observed * np.exp(below) - b, 0)
    return shaped_like(observed, lower, np.where(observed > 0, best - b + best * np.expm1(above), drop))
