"""Crow and Gardner's shortest confidence intervals for a Poisson mean.

At each mean the accepted counts are a run of as few as can hold the level, and of such runs the highest. As the
mean grows, the runs only move up and lengthen. So a run comes into use once it holds the level and every shorter
run has ceased to, and each end of an interval is the mean at which some run does.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from bayeslimits._core.checks import Array
from bayeslimits.classical.inputs import counts, require_resolvable, tail_chance
from bayeslimits.classical.poisson_tails import chance_outside
from bayeslimits.classical.root_finding import Intervals, first_integer, root, shaped_like


def crow_gardner(n: ArrayLike, level: float) -> Intervals:
    """The interval on the mean for each count. It covers for every mean, and is not central.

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
