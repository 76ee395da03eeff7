"""The checked inputs of the classical constructions: counts, measured values and levels."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayeslimits._core import checks
from bayeslimits._core.checks import Array
from bayeslimits.errors import InputError, NoAnswerError

RESOLVABLE_COUNT = 1e9
"""A construction that adds counts one at a time has to tell their chances apart in double precision."""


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
