"""What the classical constructions share: their result, their input checks and their vectorised searches."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special
from scipy.optimize.elementwise import find_root

from bayeslimits._core import checks
from bayeslimits._core.checks import Array
from bayeslimits.errors import InputError, NoAnswerError

RESOLVABLE_COUNT = 1e9
"""A construction that adds counts one at a time has to tell their chances apart in double precision."""


class Intervals(NamedTuple):
    """The ends of one interval for each observation, in the shape of the observations."""

    lower: Array
    upper: Array


def shaped_like(observations: Array, lower: Array, upper: Array) -> Intervals:
    return Intervals(lower.reshape(observations.shape)[()], upper.reshape(observations.shape)[()])


def numbers(given: ArrayLike, what: str) -> Array:
    """`given` as an array of finite floats."""
    array = np.asarray(given)
    if array.dtype.kind not in "iuf" or not np.isfinite(array).all():
        raise InputError(f"{what} must be a finite number or an array of them, not {given!r}")
    return array.astype(float)


def counts(n: ArrayLike) -> Array:
    """`n` as an array of floats that are whole numbers of events."""
    array = numbers(n, "the observed count")
    if array.size:
        for suspect in (array.min(), array.max(), array.flat[np.argmax(array % 1)]):
            checks.count(suspect, "the observed count")
    return array


def tail_chance(level: float) -> float:
    """1 - level, for a level that has been checked."""
    return 1 - checks.level(level)


def two_sided_sigmas(level: float) -> float:
    return float(-special.ndtri(tail_chance(level) / 2))


def require_resolvable(events: Array, method: str) -> None:
    if (largest := events.max(initial=0)) > RESOLVABLE_COUNT:
        raise NoAnswerError(
            f"{method} ranks single counts, which rounding blurs beyond {RESOLVABLE_COUNT:g} events, and here there "
            f"are {largest:g}; so many events are Gaussian, so treat them as a Gaussian measurement"
        )


def root(
    function: Callable[..., Array], low: ArrayLike, high: ArrayLike, *args: ArrayLike, tolerance: float | None = None
) -> Array:
    """Where `function(x, *args)` changes sign between `low` and `high`: to rounding, or to an absolute tolerance."""
    if (shape := np.broadcast(low, high, *args).shape) == (0,):
        return np.empty(shape)
    found = find_root(function, (low, high), args=args, tolerances={"xatol": tolerance})
    if not found.success.all():
        failed = tuple(np.argwhere(~found.success)[0])
        start, stop = (end[failed] for end in found.bracket)
        raise NoAnswerError(f"the search for the end of an interval failed between {start:.15g} and {stop:.15g}")
    return found.x


def first_integer(holds: Callable[[Array], NDArray[np.bool_]], start: Array, stop: Array | float = np.inf) -> Array:
    """The least whole number from `start` to `stop` at which `holds`, which must hold from there on.

    The condition is taken to hold at `stop`, and is never asked about a number outside the range.
    """
    low, high = start, np.broadcast_to(stop, start.shape)
    while (open_ := low < high).any():
        trial = np.where(np.isinf(high), 2 * low - start, np.floor((low + high) / 2))
        held = holds(trial)
        low, high = np.where(open_ & ~held, trial + 1, low), np.where(open_ & held, trial, high)
    return low
