"""Newton's method within bounds, for a few climbs that BFGS finds slow.

A call of the graph costs little more for a whole Hessian than for one point. Each step goes to the highest point of
the quadratic model within the bounds, so that many nuisances reach or leave their bounds at once. On a crease the model
is no good, and the climb is given up.
"""

from collections.abc import Callable

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.modes.newton import bounded_step, positive_definite
from bayeslimits.inference.profiling.maximise import Summits, Surface, curvature_at, rounding, widths_of

type IsKnown = Callable[[Array, Array, Array], Array]
"""From points, their heights and the numbers of their climbs to whether each is as good as at a known maximum."""

_STEPS, _EXCHANGES = 100, 12
"""The most steps of a climb, and the most changes to the set of coordinates that one step holds on their bounds."""
_SHARES = np.array([0.01, 0.03, 0.1, 0.2, 0.35, 0.6, 1.0, 1.6])
"""The shares of a step that are tried together."""
_POOR_SHARE, _FAR, _MOST_POOR = 0.2, 0.3, 2
"""A step is poor if it gains less than this share of its promise, and less than `_FAR`. So many of them end a climb."""
_FAITHFUL = 0.1
"""A Hessian serves for another step if the last one gained its promise to within this share, and less than `_FAR`."""
_PRESSED = 0.1
"""A bound holds a coordinate firmly if its maximum would lie this many of its widths beyond."""
_WORTH_A_CALL = 40
"""If more coordinates than this start on bounds, a first call finds those that need no place in the Hessians."""
_SETTLED = 0.1
"""A Hessian is trusted unless it shrinks a width by this factor, as it does if its differences straddle a crease."""


def newton(
    surface: Surface,
    numbers: Array,
    starts: Array,
    ends: Array,
    widths: Array,
    aim: float,
    is_known: IsKnown | None = None,
) -> Summits:
    """One climb from each start, between the `ends` (2, size). `widths` are rough standard deviations.

    A climb that reaches a point which `is_known` stops there, with an error of zero.
    """
    count, size = starts.shape
    found, own = Summits.at(starts.clip(*ends), np.empty(count)), np.arange(count)
    slopes, precisions, scales = np.zeros((count, size)), np.empty((count, size, size)), np.tile(widths, (count, 1))
    is_stale, is_trusted, poor = np.ones(count, dtype=bool), np.ones(count, dtype=bool), np.zeros(count)
    is_free, is_released = np.ones((count, size), dtype=bool), np.zeros((count, size), dtype=bool)
    if (found.points == ends[:, None]).sum() > _WORTH_A_CALL:
        slopes = surface(found.points, numbers)[1]
    for _ in range(_STEPS):
        # A coordinate that a bound holds firmly needs no curvature, until the bound lets go of it.
        is_loose = is_released | (_sides(slopes, ends[:, None] - found.points) * slopes * scales <= _PRESSED)
        is_stale |= (is_loose & ~is_free).any(axis=1)
        if (new := own[is_stale[own]]).size:
            points, before, is_free[new] = found.points[new], scales[new], is_loose[new]
            inwards = np.where(ends[1] - points < points - ends[0], -before, before)
            found.heights[new], slopes[new], precisions[new] = curvature_at(
                surface, numbers[new], points, inwards, is_free[new]
            )
            scales[new] = widths_of(np.abs(precisions[new]))
            is_trusted[new] = (scales[new] > _SETTLED * before).all(axis=1)
        steps, promises = _steps(precisions[own], slopes[own], ends[:, None] - found.points[own], is_free[own])
        is_alive = np.isfinite(found.heights[own])
        is_there = (promises <= aim / 2) & is_trusted[own] & is_alive
        # In a narrow valley even the last small step may turn the slope of a coordinate that was left out.
        pulls = slopes[own] - np.matvec(precisions[own], steps)
        is_released[own] |= is_there[:, None] & ~is_free[own] & (pulls * slopes[own] <= 0)
        is_there &= ~(is_released & ~is_free)[own].any(axis=1)
        found.errors[own[is_there]] = promises[is_there]
        own, steps, promises = (part[is_alive & ~is_there] for part in (own, steps, promises))
        if not own.size:
            break
        points, heights, ahead = _best_along(surface, numbers[own], found.points[own], steps, ends)
        gains = heights - found.heights[own] + rounding(heights)
        moved = gains > 0
        found.points[own[moved]], found.heights[own[moved]], slopes[own[moved]] = (
            points[moved],
            heights[moved],
            ahead[moved],
        )
        poor[own] += is_stale[own] * np.where(moved, gains < np.minimum(_POOR_SHARE * promises, _FAR), _MOST_POOR)
        is_stale[own] = ~(np.abs(gains / promises - 1) < _FAITHFUL) | ~is_trusted[own] | (gains > _FAR)
        own = own[poor[own] < _MOST_POOR]
        if is_known:
            found.errors[own[is_known(found.points[own], found.heights[own], numbers[own])]] = 0.0
        if not (own := own[np.isinf(found.errors[own])]).size:
            break
    return found


def _sides(slopes: Array, room: Array) -> Array:
    """The sign of the slope for each coordinate that it pushes against a bound, and otherwise zero."""
    return np.where((room[0] == 0) & (slopes < 0), -1, (room[1] == 0) & (slopes > 0))


def _best_along(surface: Surface, numbers: Array, points: Array, steps: Array, ends: Array) -> tuple[Array, ...]:
    """The highest of some points along each step, with its height and its gradient."""
    tried = (points[:, None] + bounded_step(steps.T, points.T).T[:, None] * _SHARES[:, None]).clip(*ends)
    tried = tried.reshape(-1, points.shape[1])
    heights, slopes = surface(tried, numbers.repeat(len(_SHARES)))
    best = heights.reshape(len(points), -1).argmax(axis=1) + len(_SHARES) * np.arange(len(points))
    return tried[best], heights[best], slopes[best]


def _steps(precisions: Array, slopes: Array, room: Array, is_free: Array) -> tuple[Array, Array]:
    """The steps to the tops of the quadratic models within `room` (2, climbs, size), and the gains that they promise.

    The promise is infinite where no top was found.
    """
    whole, sides = np.zeros(slopes.shape), _sides(slopes, room)
    # The curvature across a bound that holds a coordinate may be of any sign, and must not bend the others' model.
    is_pressed = ~is_free | (sides != 0) & (slopes**2 > _PRESSED**2 * np.abs(np.diagonal(precisions, axis1=1, axis2=2)))
    # The algebra needs only the others, which come first in each row.
    order = np.argsort(is_pressed, axis=1, kind="stable")[:, : (~is_pressed).sum(axis=1).max(initial=1)]
    rows, unit = np.arange(len(slopes))[:, None], np.eye(order.shape[1])
    slopes, sides, is_pressed, room = (own[..., rows, order] for own in (slopes, sides, is_pressed, room))
    precisions = precisions[rows[..., None], order[..., None], order[:, None]]
    precisions = positive_definite(np.where(is_pressed[:, None] | is_pressed[:, :, None], unit, precisions))
    steps, own = np.empty(slopes.shape), np.arange(len(slopes))
    for _ in range(_EXCHANGES):
        is_held, (low, high), matrices = sides[own] != 0, room[:, own], precisions[own]
        wanted = np.where(is_held, np.where(sides[own] < 0, low, high), slopes[own])
        steps[own] = step = np.linalg.solve(np.where(is_held[:, :, None], unit, matrices), wanted[..., None])[..., 0]
        pulls = slopes[own] - np.matvec(matrices, step)
        new = np.where(is_held, sides[own] * (sides[own] * pulls > 0), (step > high) * 1 - (step < low))
        has_changed, sides[own] = (new != sides[own]).any(axis=1), new
        if not (own := own[has_changed]).size:
            break
    whole[rows, order] = steps = steps.clip(*room)
    promises = np.abs(np.vecdot(steps, slopes - np.matvec(precisions, steps) / 2))
    promises[own] = np.inf
    return whole, promises
