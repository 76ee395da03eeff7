"""Climbs from many starts at once to the nearest maximum, and says how sure each result is.

Every climb is BFGS from a given covariance C. A step that fails still teaches it the curvature, so it also settles on a
crease. What it has learnt may be wrong, so only C decides whether it has arrived: with the gradient g, the height that
is left is g' C g / 2. On a crease, g is the shortest mixture of the gradients that were seen on either side. A climb
that has not arrived starts again from its own Hessian, until it gains no more.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.modes.newton import bounded_step, positive_definite

type Surface = Callable[[Array, Array], tuple[Array, Array]]
"""From points (points, size) and the numbers of their climbs to the heights and the gradients."""

TOLERANCE = 2e-4
"""The most height that may be left at a maximum. It moves a 95% limit by 0.005%."""
AIM = 1e-5
"""By default a climb stops when it expects to gain half of this."""
HEIGHT_AIM = TOLERANCE / 4
"""This aim serves where only the height is wanted, and not as a small difference. On a crease each digit is slow."""
STEPS, _RESTARTS = 50, 40
"""The steps of one climb, and how often it may start again. A curved valley takes many restarts."""
_GROWTH, _SHRINKAGE, _SHORTEST = 3.0, 4.0, 1e-7
"""The factors by which a step changes after a success and after a failure, and the length at which a climb stops."""
_INSTRUCTIVE_FALL = 1.0
"""A failed step that falls further than this has gone too far to say anything of the curvature at its start."""
_SHARES, _POINTS_IN_A_CALL, _CLEAR_CHANGE = np.array([0.015, 0.06, 0.25, 1.0]), 32, 0.3
"""The shares of a step that are tried together, the most points for which that is done, and the share of the slope
that must be gone for a step to be learnt from."""
_LAST_STEPS = 5
"""A climb that has met a wall within so many steps of its end has ended there."""
_MIXED, _UNIT_SUM = 48, 1e3
"""The latest gradients that are mixed on a crease, and the weight of the condition that their shares add up to one."""
_DIFFERENCE = 1e-5
"""The step of the differences that give a Hessian, in standard deviations."""
_LARGEST_ARRAY = 2**22
"""Hessians are made for so few climbs at a time that they hold no more numbers than this."""


@dataclass(eq=False)
class Summits:
    """Where each climb stands, its height, and by how much that may fall short: infinity if it has not arrived.

    `is_walled` says whether one of its last steps ended where the likelihood is zero.
    """

    points: Array
    heights: Array
    errors: Array
    is_walled: Array

    @classmethod
    def at(cls, points: Array, heights: Array, errors: Array | float = np.inf) -> "Summits":
        return cls(points, heights, np.full(len(heights), errors), np.zeros(len(heights), dtype=bool))

    def __getitem__(self, chosen: Any) -> "Summits":
        return Summits(*(own[chosen] for own in vars(self).values()))

    def __setitem__(self, chosen: Any, other: "Summits") -> None:
        for own, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            own[chosen] = theirs


@dataclass(frozen=True, eq=False)
class Metric:
    """Some `matrices`, such as the covariances that climbs start from, and the number of each climb's own."""

    matrices: Array
    which: Array

    def times(self, vectors: Array, climbs: Array) -> Array:
        """The `vectors` (climbs, any, size), each times the matrix of its climb."""
        if len(self.matrices) == 1:
            return (vectors.reshape(-1, vectors.shape[2]) @ self.matrices[0]).reshape(vectors.shape)
        if len(self.matrices) >= len(self.which):
            return vectors @ self.matrices[self.which[climbs]]
        flat, which = vectors.reshape(-1, vectors.shape[2]), self.which[climbs].repeat(vectors.shape[1])
        products = np.empty(flat.shape)
        for number, matrix in enumerate(self.matrices):
            own = which == number
            products[own] = flat[own] @ matrix
        return products.reshape(vectors.shape)


def climb(
    surface: Surface,
    numbers: Array,
    starts: Array,
    metric: Metric,
    aim: float = AIM,
    is_futile: Callable[[Array, Array, Array, Array], Array] | None = None,
    steps: int = STEPS,
) -> Summits:
    """One climb from each start.

    `is_futile` takes points, their heights, twice the gains that they expect, and their numbers. It says which climbs
    may stop, and with it the climbs are a mere search, whose errors are infinite only where it ran out of steps.
    """
    points, (heights, slopes) = starts.copy(), surface(starts, numbers)
    found = Summits.at(starts.copy(), heights.copy())
    active, length, since_wall = np.arange(len(starts)), np.ones(len(starts)), np.full(len(starts), np.inf)
    # The covariance gains moves' * lessons, and the transpose of that.
    moves, lessons = np.empty((2, len(starts), steps, starts.shape[1]))

    def spread(vectors: Array, known: int) -> tuple[Array, Array]:
        """Times the covariance as it is now, and as it was at first."""
        first, own, learnt = metric.times(vectors, active), moves[:, :known], lessons[:, :known]
        return first + vectors @ own.mT @ learnt + vectors @ learnt.mT @ own, first

    direction = spread(slopes[:, None], 0)[0][:, 0]
    left, seen = (
        np.vecdot(direction, slopes),
        [(active, *(x[:, None].copy() for x in (points, heights, slopes, direction)))],
    )
    for step in range(steps + 1):
        hope = np.vecdot(direction, slopes)
        going = (hope > aim) & (length > _SHORTEST) & np.isfinite(heights)
        if is_futile:
            going &= ~is_futile(points, heights, hope, numbers[active])
        cut_short = active[going]
        if not (going := going & (step < steps)).all():
            found[active] = Summits(points, heights, left / 2, since_wall < _LAST_STEPS)
            if not going.any():
                break
            active, points, heights, slopes, direction, length, left, since_wall = (
                part[going] for part in (active, points, heights, slopes, direction, length, left, since_wall)
            )
            moves, lessons = (_compacted(part, going, step) for part in (moves, lessons))
        # A call for few points costs no more than one for a single point, so several lengths are then tried at once.
        shares = _SHARES if len(active) * len(_SHARES) <= _POINTS_IN_A_CALL else np.ones(1)
        tried = bounded_step(length * direction.T, points.T).T[:, None] * shares[:, None]
        reached, new_slopes = surface(
            (points[:, None] + tried).reshape(-1, points.shape[1]), numbers[active].repeat(len(shares))
        )
        reached, new_slopes, every = (
            reached.reshape(tried.shape[:2]),
            new_slopes.reshape(tried.shape),
            np.arange(len(active)),
        )
        ahead, plain = spread(new_slopes, step)
        seen += [] if is_futile else [(active, points[:, None] + tried, reached, new_slopes, plain)]
        best = reached.argmax(axis=1)
        better = reached[every, best] > heights - rounding(heights)
        # The lesson comes from the shortest step over which the slope has clearly changed, which is just past a crease.
        agreements, promises = np.vecdot(tried, slopes[:, None] - new_slopes), np.vecdot(tried, slopes[:, None])
        teaches = (agreements > 1e-6 * promises) & (reached > heights[:, None] - _INSTRUCTIVE_FALL)
        is_clear = (
            teaches & (agreements > _CLEAR_CHANGE * promises) & (np.arange(len(shares)) >= (best * better)[:, None])
        )
        teacher = every, np.where(is_clear.any(axis=1), is_clear.argmax(axis=1), best)
        move, change, pulled, learns = (
            tried[teacher],
            slopes - new_slopes[teacher],
            direction - ahead[teacher],
            teaches[teacher],
        )
        weight = np.where(learns, 1 / agreements[teacher], 0.0)[:, None]
        lesson = weight * ((1 + weight * np.vecdot(change, pulled)[:, None]) / 2 * move - pulled)
        moves[:, step], lessons[:, step] = move, lesson
        since_wall = np.where(np.isfinite(reached).all(axis=1), since_wall + 1, 0)
        taken = every[better], best[better]
        points[better] += tried[taken]
        heights[better], slopes[better], direction[better] = reached[taken], new_slopes[taken], ahead[taken]
        left[better] = np.vecdot(plain[taken], new_slopes[taken])
        direction += move * np.vecdot(lesson, slopes)[:, None] + lesson * np.vecdot(move, slopes)[:, None]
        longer = _GROWTH * length * np.where(better, shares[best], 1)
        longer = np.where(learns, np.minimum(np.maximum(longer, length / shares[0]), 1), longer)
        length = np.where(better, longer, np.where(learns, np.minimum(length, 1), length * shares[0] / _SHRINKAGE))
    if is_futile:
        found.errors = np.where(np.isin(np.arange(len(starts)), cut_short), np.inf, aim)
        return found
    allowed = max(TOLERANCE, 2 * aim) + rounding(found.heights)
    if (doubtful := np.flatnonzero((found.errors > allowed) & ~found.is_walled)).size:
        climbs = np.concatenate([step[0].repeat(step[2].shape[1]) for step in seen])
        is_wanted = np.isin(climbs, doubtful)
        climbs, *parts = (own[is_wanted] for own in (climbs, *map(_joined, list(zip(*seen, strict=True))[1:])))
        for number in doubtful:
            found.errors[number] = _left_on_a_crease(found[number], *(part[climbs == number] for part in parts))
    found.errors[found.errors > allowed] = np.inf
    return found


def _compacted(history: Array, going: Array, known: int) -> Array:
    """The rows that go on, moved to the front in place, since most of each row is still unused."""
    history[: going.sum(), :known] = history[going, :known]
    return history[: going.sum()]


def _joined(steps: tuple[Array, ...]) -> Array:
    """One row for each point of these arrays (climbs, points, ...)."""
    return np.concatenate([step.reshape(-1, *step.shape[2:]) for step in steps])


def _left_on_a_crease(end: Summits, points: Array, heights: Array, slopes: Array, plain: Array) -> float:
    """A bound on the height that is left. Each point seen gives a plane above the surface, and so does any mixture."""
    from scipy.optimize import nnls

    gaps = np.abs(heights + np.vecdot(slopes, end.points - points) - end.heights)
    near = np.flatnonzero(gaps < 100 * TOLERANCE)[-_MIXED:]
    if len(near) < 2 or not np.isfinite(products := slopes[near] @ plain[near].T).all():
        return np.inf
    sizes, axes = np.linalg.eigh(products)
    terms = np.vstack([(axes * np.sqrt(sizes.clip(0))).T, gaps[near] / TOLERANCE**0.5, np.full(len(near), _UNIT_SUM)])
    shares = nnls(terms, np.append(np.zeros(len(near) + 1), _UNIT_SUM), maxiter=100 * _MIXED)[0]
    shares /= shares.sum()
    return float(abs(shares @ products @ shares) / 2 + shares @ gaps[near])


def finish(
    surface: Surface, numbers: Array, found: Summits, widths: Array, aim: float, *, past_walls: bool = True
) -> Summits:
    """Take up each climb that has not arrived. `widths` are rough standard deviations of the coordinates.

    Without `past_walls`, a climb that ends at a wall is left there.
    """
    waiting, at_once = np.flatnonzero(np.isinf(found.errors)), 1 + _LARGEST_ARRAY // max(len(widths), 1) ** 2
    for start in range(0, len(waiting), at_once):
        own = waiting[start : start + at_once]
        steps = np.tile(widths, (len(own), 1))
        for _ in range(_RESTARTS):
            going = np.isinf(found.errors[own]) & (past_walls | ~found.is_walled[own])
            if not (own := own[going]).size:
                break
            precisions = precisions_at(surface, numbers[own], found.points[own], steps[going])
            further = climb(
                surface, numbers[own], found.points[own], Metric(np.linalg.inv(precisions), np.arange(len(own))), aim
            )
            is_stalled = np.isinf(further.errors) & (further.heights - found.heights[own] < TOLERANCE / 5)
            further.errors[is_stalled & ~further.is_walled] = TOLERANCE
            found[own], steps = further, widths_of(precisions)
            own, steps = own[~is_stalled], steps[~is_stalled]
    return found


def precisions_at(surface: Surface, numbers: Array, points: Array, widths: Array) -> Array:
    """Minus the Hessian at each point, made positive definite."""
    return positive_definite(curvature_at(surface, numbers, points, widths)[2])


def curvature_at(
    surface: Surface, numbers: Array, points: Array, widths: Array, is_free: Array | bool = True
) -> tuple[Array, Array, Array]:
    """The heights, the gradients and minus the Hessians. The differences are taken the way that `widths` point.

    A coordinate that is not free costs no point. Its curvature is that of its width, and ties it only to the free ones.
    """
    count, size = points.shape
    is_free = np.broadcast_to(is_free, points.shape)
    steps, (rows, columns) = _DIFFERENCE * widths, np.nonzero(is_free)
    moved = points[rows]
    moved[np.arange(len(rows)), columns] += steps[rows, columns]
    heights, slopes = surface(np.vstack([points, moved]), np.append(numbers, numbers[rows]))
    halves, is_known = np.zeros((count, size, size)), np.zeros((count, size, 1), dtype=bool)
    halves[rows, columns] = (slopes[rows] - slopes[count:]) / (2 * steps[rows, columns, None])
    is_known[rows, columns, 0] = np.isfinite(heights[count:])
    if not is_known.all():
        # A tie to a coordinate that is not free is seen from one side only.
        halves *= np.where(is_free, 1, 2)[:, None]
        is_seen = is_known & (is_known.mT | ~is_free[:, None])
        halves = np.where(is_seen, halves, np.eye(size) / (2 * widths[:, None] ** 2))
    return heights[:count], slopes[:count], halves + halves.mT


def widths_of(precisions: Array) -> Array:
    """The standard deviation of each coordinate with the others held, or its prior's if that is less."""
    return np.maximum(np.diagonal(precisions, axis1=-2, axis2=-1), 1) ** -0.5


def rounding(heights: Array) -> Array:
    return 1e-14 * np.abs(heights)
