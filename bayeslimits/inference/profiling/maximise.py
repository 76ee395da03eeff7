"""Climbs from many starts at once to the nearest maximum, and says how sure each result is.

Every climb is BFGS from a given covariance. A step that fails still teaches it the curvature, so it also settles on a
crease. A climb has arrived when the gradient g is small by that first covariance C, which no lesson has changed:
g' C g is twice the height that is left. Any other climb starts again from its own Hessian, until it gains no more.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.modes.newton import bounded_step, positive_definite

type Surface = Callable[[Array, Array], tuple[Array, Array]]
"""From points (points, size) and the numbers of their climbs to the heights and the gradients."""

SMOOTH_ERROR, CREASE_ERROR = 1e-6, 3e-4
"""The height that may be left at a smooth maximum, and at one on a crease or a wall."""
AIM = 1e-7
"""A climb stops when it expects to gain half of this."""
_STEPS, _RESTARTS = 30, 40
"""The steps of one climb, and how often it may start again. A curved valley takes many restarts."""
_GROWTH, _SHRINKAGE, _SHORTEST = 3.0, 4.0, 1e-7
"""The factors by which a step changes after a success and after a failure, and the length at which a climb stops."""
_INSTRUCTIVE_FALL = 1.0
"""A failed step that falls further than this has gone too far to say anything of the curvature at its start."""
_DIFFERENCE = 1e-5
"""The step of the differences that give a Hessian, in standard deviations."""
_LARGEST_ARRAY = 2**22
"""Hessians are made for so few climbs at a time that they hold no more numbers than this."""


@dataclass(eq=False)
class Summits:
    """Where each climb stands, its height, and by how much that may fall short: infinity if it has not arrived."""

    points: Array
    heights: Array
    errors: Array

    def __getitem__(self, chosen: Any) -> "Summits":
        return Summits(self.points[chosen], self.heights[chosen], self.errors[chosen])

    def __setitem__(self, chosen: Any, other: "Summits") -> None:
        self.points[chosen], self.heights[chosen], self.errors[chosen] = other.points, other.heights, other.errors


def climb(surface: Surface, numbers: Array, starts: Array, covariance: Array, aim: float = AIM) -> Summits:
    """One climb from each start. The covariance is shared, or has a first axis over the climbs."""
    points, (heights, slopes) = starts.copy(), surface(starts, numbers)
    found = Summits(starts.copy(), heights.copy(), np.where(np.isfinite(heights), np.inf, 0.0))
    active, length = np.arange(len(starts)), np.ones(len(starts))
    # The covariance gains moves' * lessons, and the transpose of that.
    moves = lessons = np.empty((len(starts), 0, starts.shape[1]))

    def spread(vectors: Array) -> tuple[Array, Array]:
        """Times the covariance as it is now, and as it was at first."""
        first = vectors @ covariance if covariance.ndim == 2 else (vectors[:, None] @ covariance[active])[:, 0]
        rows = vectors[:, None]
        return first + (rows @ moves.mT @ lessons + rows @ lessons.mT @ moves)[:, 0], first

    direction, plain = spread(slopes)
    left = np.vecdot(plain, slopes)
    for step in range(_STEPS + 1):
        going = (np.vecdot(direction, slopes) > aim) & (length > _SHORTEST) & np.isfinite(heights) & (step < _STEPS)
        if not going.all():
            arrived = (left < 2 * SMOOTH_ERROR + _rounding(heights)) | np.isneginf(heights)
            found[active] = Summits(points, heights, np.where(arrived, SMOOTH_ERROR, np.inf))
            if not going.any():
                break
            active, points, heights, slopes, direction, length, left, moves, lessons = (
                part[going] for part in (active, points, heights, slopes, direction, length, left, moves, lessons)
            )
        move = bounded_step(length * direction.T, points.T).T
        reached, new_slopes = surface(points + move, numbers[active])
        better, (ahead, plain) = reached > heights - _rounding(heights), spread(new_slopes)
        change, pulled = slopes - new_slopes, direction - ahead
        agreement = np.vecdot(move, change)
        learns = (agreement > 1e-6 * np.vecdot(move, slopes)) & (reached > heights - _INSTRUCTIVE_FALL)
        weight = np.where(learns, 1 / agreement, 0.0)[:, None]
        lesson = weight * ((1 + weight * np.vecdot(change, pulled)[:, None]) / 2 * move - pulled)
        moves, lessons = np.hstack([moves, move[:, None]]), np.hstack([lessons, lesson[:, None]])
        points, heights = points + move * better[:, None], np.where(better, reached, heights)
        slopes, left = (
            np.where(better[:, None], new_slopes, slopes),
            np.where(better, np.vecdot(plain, new_slopes), left),
        )
        direction = np.where(better[:, None], ahead, direction)
        direction += move * np.vecdot(lesson, slopes)[:, None] + lesson * np.vecdot(move, slopes)[:, None]
        longer = np.where(learns, np.minimum(_GROWTH * length, 1), _GROWTH * length)
        length = np.where(better, longer, np.where(learns, np.minimum(length, 1), length / _SHRINKAGE))
    return found


def finish(surface: Surface, numbers: Array, found: Summits, widths: Array, restarts: int = _RESTARTS) -> Summits:
    """Take up each climb that has not arrived. `widths` are rough standard deviations of the coordinates."""
    waiting, at_once = np.flatnonzero(np.isinf(found.errors)), 1 + _LARGEST_ARRAY // max(len(widths), 1) ** 2
    for start in range(0, len(waiting), at_once):
        own = waiting[start : start + at_once]
        steps = np.tile(widths, (len(own), 1))
        for _ in range(restarts):
            precisions = precisions_at(surface, numbers[own], found.points[own], steps)
            further = climb(surface, numbers[own], found.points[own], np.linalg.inv(precisions))
            further.errors[np.isinf(further.errors) & (further.heights - found.heights[own] < CREASE_ERROR / 3)] = (
                CREASE_ERROR
            )
            found[own], going = further, np.isinf(further.errors)
            own, steps = own[going], widths_of(precisions)[going]
            if not own.size:
                break
    return found


def precisions_at(surface: Surface, numbers: Array, points: Array, widths: Array) -> Array:
    """Minus the Hessian at each point, made positive definite."""
    count, size = points.shape
    steps = _DIFFERENCE * widths
    stencil = points[:, None] + steps[:, None] * np.eye(size + 1, size, -1)
    heights, slopes = surface(stencil.reshape(-1, size), np.repeat(numbers, size + 1))
    slopes, is_inside = slopes.reshape(stencil.shape), np.isfinite(heights).reshape(count, -1)[:, 1:, None]
    halves = (slopes[:, :1] - slopes[:, 1:]) / (2 * steps[..., None])
    halves = np.where(is_inside & is_inside.mT, halves, np.eye(size) / (2 * widths[:, None] ** 2))
    return positive_definite(halves + halves.mT)


def widths_of(precisions: Array) -> Array:
    """The standard deviation of each coordinate with the others held, or its prior's if that is less."""
    return np.maximum(np.diagonal(precisions, axis1=-2, axis2=-1), 1) ** -0.5


def _rounding(heights: Array) -> Array:
    return 1e-14 * np.abs(heights)
