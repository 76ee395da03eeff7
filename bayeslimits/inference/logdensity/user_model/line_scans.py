"""Scans of functions of one number, in any units and for many functions at once.

A function takes and returns arrays of shape (functions, points), and is minus infinity where it is undefined.
"""

import numpy as np

from bayeslimits._core.checks import Array, ArrayFunction

_DECADES = 50
"""In the units of physics, nothing lies farther away than ten to this power, or nearer than its inverse."""
_FARTHEST_BULK = 10.0 ** (_DECADES - 10)
"""An improper density has its bulk wherever the scan ends, so quantiles beyond this distance are a sign of one."""
_FOR_PEAKS, _FOR_QUANTILES, _FOR_WALLS = 1, 4, 8
"""Points in each decade of a first scan; empirical choices."""
_ACROSS = np.linspace(0, 1, 33)
"""Where a bracket is tried, as shares of its length."""
_ROUNDS = 14
"""Each round narrows a bracket at least sixteen times, so that these exhaust a number's digits."""
_FADED, _JUST_INSIDE = 300.0, 1e-3
"""A log-density has faded to nothing, and meets no wall, if it is this far below its top at this share of the way from
its last finite value to its peak."""
_PENALTY = -9e5
"""People write a number below this for minus infinity. Data would need 1,300 standard deviations to overcome it."""
_ORDINARY = _PENALTY / 10
"""Unless a log-density rises above this somewhere, its low values are not penalties but its own."""


def _offsets(per_decade: int) -> Array:
    distances = np.logspace(-_DECADES, _DECADES, 2 * _DECADES * per_decade + 1)
    return np.concatenate([-distances[::-1], [0.0], distances])


def _around(origins: list[Array], lower: Array, upper: Array, per_decade: int) -> Array:
    """Rising points within the bounds, which crowd towards each origin."""
    points = np.concatenate([origin[:, None] + _offsets(per_decade) for origin in origins], axis=1)
    return np.sort(np.clip(points, lower[:, None], upper[:, None]), axis=1)


def _at(array: Array, places: Array) -> Array:
    return array[np.arange(len(array)), np.clip(places, 0, array.shape[1] - 1)]


def _between(first: Array, last: Array) -> Array:
    return first[:, None] * (1 - _ACROSS) + last[:, None] * _ACROSS


def peak(heights: ArrayFunction, start: Array, lower: Array, upper: Array) -> Array:
    """The highest point that a scan about `start` leads to."""
    points = _around([start], lower, upper, _FOR_PEAKS)
    for _ in range(_ROUNDS // 2):
        values = heights(points)
        best = _at(points, values.argmax(axis=1))[:, None]
        below = np.where(points < best, points, points[:, :1]).max(axis=1)
        above = np.where(points > best, points, points[:, -1:]).min(axis=1)
        points = _between(below, above)
    return best[:, 0]


def reach(heights: ArrayFunction, centre: Array, drop: float) -> Array:
    """How far from `centre` the function stays within `drop` of its height there, on the side where that is longer."""
    offsets = _offsets(_FOR_PEAKS)
    values = heights(centre[:, None] + offsets)
    floor = values[:, [len(offsets) // 2]] - drop
    rough = np.where(values > floor, np.abs(offsets), 0).max(axis=1)
    offsets = rough[:, None] * np.outer([-1, 1], 10**_ACROSS).ravel()
    farthest = np.where(heights(centre[:, None] + offsets) > floor, np.abs(offsets), 0).max(axis=1)
    return np.where((farthest >= 10.0**_DECADES) | (farthest == 0), np.inf, farthest)


def support(heights: ArrayFunction, start: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """The bounds, moved in to any walls beyond which a log-density is minus infinity, or a huge penalty."""
    points = _around([start, np.zeros(len(start))], lower, upper, _FOR_WALLS)
    values = heights(points)
    return _wall(heights, points, values, lower), _wall(heights, points[:, ::-1], values[:, ::-1], upper)


def _wall(heights: ArrayFunction, points: Array, values: Array, bound: Array) -> Array:
    """The first place with density along `points`, which run inwards from `bound`; `bound` if there is no wall."""
    top, summit = values.max(axis=1), _at(points, values.argmax(axis=1))
    floor = np.where(top > _ORDINARY, _PENALTY, -np.inf)[:, None]
    first = (values > floor).argmax(axis=1)
    if not first.any():
        return bound
    outside, inside = _at(points, first - 1), _at(points, first)
    for _ in range(_ROUNDS):
        points = _between(outside, inside)
        step = (heights(points[:, 1:]) > floor).argmax(axis=1)
        outside, inside = _at(points, step), _at(points, step + 1)
    beyond, just_inside = heights(np.column_stack([outside, inside + _JUST_INSIDE * (summit - inside)])).T
    # Of two neighbouring numbers, the one with fewer digits is the one that the user wrote. A density may vanish at
    # its bound, but a finite penalty there would look like a part of it.
    shorter = np.array([len(repr(a)) < len(repr(b)) for a, b in zip(outside.tolist(), inside.tolist(), strict=True)])
    wall = np.where(shorter & np.isneginf(beyond), outside, inside)
    return np.where((first > 0) & (just_inside > top - _FADED), wall + 0.0, bound)


def quantiles(heights: ArrayFunction, start: Array, lower: Array, upper: Array, shares: Array) -> Array:
    """Rough quantiles (shares, functions) of log-densities; NaN for one that has no finite integral."""
    ends = (np.where(np.isfinite(end), end, start) for end in (lower, upper))
    points = _around([peak(heights, start, lower, upper), *ends], lower, upper, _FOR_QUANTILES)
    values = heights((points[:, 1:] + points[:, :-1]) / 2)
    log_masses = values + np.log(np.diff(points))
    masses = np.exp(log_masses - log_masses.max(axis=1, keepdims=True))
    totals = np.cumsum(np.pad(masses, ((0, 0), (1, 0))), axis=1)
    found = np.array([np.interp(shares * total[-1], total, own) for total, own in zip(totals, points, strict=True)]).T
    return np.where(np.abs(found - start).max(axis=0) < _FARTHEST_BULK, found, np.nan)
