"""Searches for the ends of many intervals at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize.elementwise import find_root

from bayeslimits._core.checks import Array
from bayeslimits.errors import NoAnswerError


class Intervals(NamedTuple):
    """The ends of one interval for each observation, in the shape of the observations."""

    lower: Array
    upper: Array


def shaped_like(observations: Array, lower: Array, upper: Array) -> Intervals:
    return Intervals(lower.reshape(observations.shape)[()], upper.reshape(observations.shape)[()])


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
