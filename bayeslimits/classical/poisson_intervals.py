"""Textbook confidence intervals for a Poisson mean, in events. Each takes one count or an array of them."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from bayeslimits._core.checks import Array, non_negative, positive
from bayeslimits.classical.inputs import counts, require_resolvable, tail_chance, two_sided_sigmas
from bayeslimits.classical.poisson_tails import chance_outside, log_poisson_cdf, log_poisson_sf
from bayeslimits.classical.root_finding import Intervals, first_integer, root, shaped_like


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
    return _equal_tails(counts(n), tail_chance(level) / 2)


def garwood_limits(n: ArrayLike, level: float) -> Intervals:
    """Both one-sided limits, each at the level."""
    return _equal_tails(counts(n), tail_chance(level))


def _equal_tails(n: Array, tail: float) -> Intervals:
    """The means at which `n` counts or more, and `n` counts or fewer, have the chance `tail`. For n = 0, from zero."""
    # SciPy's inverses only start the searches: they share the fault of its forward functions at large n.
    some = np.maximum(n, 1)
    low, high = special.gammaincinv(some, tail), special.gammainccinv(n + 1, tail)
    lower = root(lambda mean, k: log_poisson_sf(k - 1, mean) - np.log(tail), low / 2, low * 2, some)
    upper = root(lambda mean, k: log_poisson_cdf(k, mean) - np.log(tail), high / 2, high * 2, n)
    return Intervals(np.where(n > 0, lower, 0.0)[()], upper)


def poisson_likelihood_ratio(n: ArrayLike, b: float, threshold: float) -> Intervals:
    """The signals s >= 0 at which -2 ln L(s + b) lies within `threshold` of its least value over s >= 0.

    A threshold of 1 gives Cousins's Eq. 9; z**2 gives the approximate interval of z sigmas.
    """
    observed, b = counts(n), non_negative(b, "the background")
    drop = positive(threshold, "the rise in -2 ln L") / 2
    some = np.maximum(observed, 1)
    best = np.maximum(some, b)

    def excess(log_ratio: Array, k: Array, best_mean: Array) -> Array:
        """The fall of ln L at the mean best_mean * exp(log_ratio), less the fall allowed."""
        return best_mean * np.expm1(log_ratio) - k * log_ratio - drop

    above = root(excess, 0.0, np.log1p(2 * (drop / best + np.sqrt(2 * drop / best))), some, best)
    below = root(excess, -2 * (1 + drop / some), 0.0, some, some)
    lower = np.maximum(observed * np.exp(below) - b, 0)
    return shaped_like(observed, lower, np.where(observed > 0, best - b + best * np.expm1(above), drop))


def crow_gardner(n: ArrayLike, level: float) -> Intervals:
    """Crow and Gardner's shortest interval, which covers for every mean and is not central.

    At each mean the accepted counts are a run of as few as can hold the level, and of such runs the highest. As the
    mean grows, the runs only move up and lengthen. So a run comes into use once it holds the level and every shorter
    run has ceased to, and each end of an interval is the mean at which some run does.

    >>> [round(float(end), 2) for end in crow_gardner(3, 0.6827)]
    [1.29, 5.25]
    """
    observed, tail = counts(n), tail_chance(level)
    require_resolvable(observed, "Crow-Gardner")
    seen = observed.ravel()
    one = np.ones_like(seen)
    # A count is first accepted by the shortest usable run that ends on it, and dropped by the one that starts above it.
    ending = first_integer(lambda length: _usable(seen + 1 - length, length, tail), one, seen + 1)
    starting = first_integer(lambda length: _usable(seen + 1, length, tail), one)
    ends = _comes_into_use(np.concatenate([seen + 1 - ending, seen + 1]), np.concatenate([ending, starting]), tail)
    return shaped_like(observed, *np.split(ends, 2))


def _shortfall(mean: Array, first: Array, length: Array, tail: float) -> Array:
    """By how much the run of `length` counts from `first` falls short of the level."""
    return chance_outside(first, first + length - 1, mean) - tail


def _best_mean(first: Array, length: Array) -> Array:
    """The mean at which a run is likeliest: the geometric mean of its counts."""
    return np.exp((special.gammaln(first + length) - special.gammaln(first)) / length)


def _usable(first: Array, length: Array, tail: float) -> NDArray[np.bool_]:
    return _shortfall(_best_mean(first, length), first, length, tail) <= 0


def _comes_into_use(first: Array, length: Array, tail: float) -> Array:
    """The least mean at which the run holds the level and no shorter run does."""
    holds_from, shorter_fail_from = np.zeros_like(first), np.zeros_like(first)
    raised, long = first > 0, length > 1
    run = first[raised], length[raised]
    holds_from[raised] = root(_shortfall, 0.0, _best_mean(*run), *run, tail)
    shorter_fail_from[long] = _last_mean_for_length(length[long] - 1, tail)
    return np.maximum(holds_from, shorter_fail_from)


def _last_mean_for_length(length: Array, tail: float) -> Array:
    """The greatest mean at which some run of `length` counts holds the level."""
    highest = first_integer(lambda first: ~_usable(first, length, tail), np.ones_like(length)) - 1
    hopeless = 2 * special.gammainccinv(highest + length, 1 - tail)
    return root(_shortfall, _best_mean(highest, length), hopeless, highest, length, tail)
