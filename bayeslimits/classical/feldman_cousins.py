"""Feldman and Cousins's unified confidence intervals (Phys. Rev. D 57, 3873), without a grid.

Outcomes are ranked by their likelihood relative to the best physical fit. A parameter value is accepted when the
outcomes that rank strictly above the observed one hold less than the level.

For a Poisson count those outcomes are a run of counts next to the observed one. The run changes only at the means
where another count ties with it, so a search over whole numbers finds the last stretch between ties that holds
an accepted mean, and the interval ends on a tie or at a root within that stretch.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayeslimits._core.checks import Array, non_negative, ordered, positive
from bayeslimits.classical.inputs import counts, numbers, require_resolvable, tail_chance, two_sided_sigmas
from bayeslimits.classical.poisson_tails import chance_outside
from bayeslimits.classical.root_finding import Intervals, first_integer, root, shaped_like
from bayeslimits.errors import NoAnswerError


def feldman_cousins_poisson(n: ArrayLike, b: float, level: float) -> Intervals:
    """The interval on the signal, in events, for each count `n` over the known background `b`.

    As in the paper, the interval spans any gaps in the accepted signals, and its upper end is the greatest that
    this or any larger background gives, so that it never rises with `b`.

    >>> [round(float(end), 2) for end in feldman_cousins_poisson(6, 3, 0.9)]
    [0.15, 8.47]
    """
    observed, b, tail = counts(n), non_negative(b, "the background"), _unified_tail(level)
    require_resolvable(np.maximum(observed, b), "Feldman-Cousins")
    seen = observed.ravel()
    lower = np.zeros_like(seen)
    lower[seen > b] = _least_mean(seen[seen > b], b, tail) - b
    upper = np.maximum(_greatest_mean(seen, b, tail) - b, _next_jump(seen, b, tail))
    return shaped_like(observed, lower, upper)


def feldman_cousins_gaussian(x: ArrayLike, sigma: float, lower: float, upper: float, level: float) -> Intervals:
    """The interval on a mean within [lower, upper] for each measurement `x` +- `sigma`. A bound may be infinite.

    >>> [round(float(end), 2) for end in feldman_cousins_gaussian(2.6, 1, 0, math.inf, 0.9)]
    [1.02, 4.24]
    """
    measured, sigma, tail = numbers(x, "the measured value"), positive(sigma, "sigma"), _unified_tail(level)
    lower, upper = ordered(lower, upper, "the physical range")
    best = np.clip(measured.ravel(), lower, upper)
    overshoot = np.abs(measured.ravel() - best) / sigma
    ample = two_sided_sigmas(level) + 1

    def end_towards(bound: float, direction: int) -> Array:
        room = np.abs(bound - best) / sigma
        furthest = np.minimum(room, ample)
        short = (room > 0) & (_gaussian_margin(furthest, overshoot, room, tail) < 0)
        step = root(_gaussian_margin, 0.0, furthest[short], overshoot[short], room[short], tail)
        end = np.full_like(best, bound)
        end[short] = best[short] + direction * sigma * step
        return end

    return shaped_like(measured, end_towards(lower, -1), end_towards(upper, 1))


def _unified_tail(level: float) -> float:
    if (tail := tail_chance(level)) > 0.5:
        raise NoAnswerError(f"Feldman-Cousins intervals can be empty below a level of 50%; ask for more than {level}")
    return tail


def _gaussian_margin(step: Array, overshoot: Array, room: Array, tail: float) -> Array:
    """The p-value less `tail`, for a mean `step` sigmas from the best fit towards a bound `room` sigmas from it.

    The measurement lies `overshoot` sigmas behind the best fit. Ahead, the outcome of equal rank is as many sigmas
    away as the root of -2 ln(ratio), or further if that is past the bound.
    """
    deviance, gap = step * (step + 2 * overshoot), room - step
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        ahead = np.where(np.sqrt(deviance) <= gap, np.sqrt(deviance), (deviance / gap + gap) / 2)
    return special.ndtr(-step - overshoot) + special.ndtr(-ahead) - tail


def _margin(mean: Array, first: Array, last: Array, tail: float) -> Array:
    """Above zero where the observed count is accepted, given that the counts `first` to `last` outrank it."""
    return chance_outside(first, last, mean) - tail


def _tie(smaller: Array, larger: Array, b: Array | float) -> Array:
    """The mean, background included, at which two counts rank equally; above it the larger ranks first."""
    low_fit, high_fit = np.maximum(smaller, b), np.maximum(larger, b)
    log_fits = smaller * np.log1p((high_fit - low_fit) / np.maximum(low_fit, 1))
    return high_fit * np.exp((log_fits - (high_fit - low_fit)) / (larger - smaller))


def _least_mean(n: Array, b: float, tail: float) -> Array:
    """The least accepted mean, for counts above the background."""

    def stretch(first: Array) -> tuple[Array, Array]:
        """The means between which the counts from `first` to n - 1, and no others, outrank n."""
        start = np.where(first > 0, _tie(np.maximum(first - 1, 0), n, b), b)
        return start, np.where(first < n, _tie(np.minimum(first, n - 1), n, b), n)

    # A run's chance has a single peak, so if a stretch holds an accepted mean, one of its ends is accepted.
    first = first_integer(lambda k: _margin(np.array(stretch(k)), k, n - 1, tail).max(axis=0) > 0, np.zeros_like(n), n)
    return _outermost(*stretch(first), first, n - 1, tail)


def _greatest_mean(n: Array, b: float, tail: float) -> Array:
    """The greatest accepted mean, or `b` if there is none."""

    def stretch(last: Array) -> tuple[Array, Array]:
        """The means between which the counts from n + 1 to `last`, and no others, outrank n."""
        start = np.where(last > n, _tie(n, np.maximum(last, n + 1), b), np.maximum(n, b))
        return start, _tie(n, last + 1, b)

    least = np.maximum(n, math.floor(b))
    last = first_integer(lambda k: _margin(np.array(stretch(k)), n + 1, k, tail).max(axis=0) <= 0, least) - 1
    start, stop = stretch(np.maximum(last, least))
    some = last >= least
    start[some] = _outermost(stop[some], start[some], n[some] + 1, last[some], tail)
    return start


def _outermost(outer: Array, inner: Array, first: Array, last: Array, tail: float) -> Array:
    """The accepted mean nearest to `outer`, in a stretch that holds one."""
    rejected = _margin(outer, first, last, tail) <= 0
    mean = outer.copy()
    ends = np.sort([outer[rejected], inner[rejected]], axis=0)
    mean[rejected] = root(_margin, ends[0], ends[1], first[rejected], last[rejected], tail)
    return mean


def _next_jump(n: Array, b: float, tail: float) -> Array:
    """The signal to which the upper end next jumps up as the background grows beyond `b`.

    Between jumps the upper end falls. But a growing background raises every tie, and a new island of accepted
    means appears when the tie that closes a stretch reaches the mean at which that stretch's run drops below the
    level. Each jump lands lower than the one before, so only the next one matters.
    """
    least = np.maximum(n + 1, math.floor(b))
    last = first_integer(lambda k: _margin(_tie(n, k + 1, b), n + 1, k, tail) <= 0, least)
    # At a mean of last + 1 the run holds under a half, and the tie gets there when the background does.
    background = root(
        lambda trial, seen, k: _margin(_tie(seen, k + 1, trial), seen + 1, k, tail), np.maximum(n, b), last + 1, n, last
    )
    return _tie(n, last + 1, background) - background
