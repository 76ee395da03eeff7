"""Climbs from many starts, only as far as it takes to tell which of them lead to another maximum than the known one."""

from dataclasses import replace
from functools import partial

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.profiling.landscape import Landscape, spreads_of
from bayeslimits.inference.profiling.maximise import HEIGHT_AIM, TOLERANCE, Metric, Summits, Surface

_ROUGH_AIM = 1e-2
"""A search for other maxima needs only to tell whether each is higher than the known one, its home."""
_APART = 0.25
"""It gives up on a climb that comes this near to its home, in standard deviations."""
_NEARLY_THERE, _UNFORESEEN = 0.3, 10.0
"""It also gives up on one that expects to gain less than the first, if even that times the second would not suffice."""
_OUT_OF_REACH = 0.01
"""Far below its home, it may expect this share of the difference besides."""
_ROUNDS, _ROUND_STEPS = 4, 35
"""A climb that runs out of steps goes on from there, in at most so many rounds of so many steps."""
_BESIDE_CREASES = 2
"""A crease can part two maxima that are nearer than `_APART`, so there this many climbs to each home are finished."""
_MOST_HOMES, _FEWEST_STARTS, _MOST_NUISANCES = 8, 4, 500
"""Up to so many homes have their own Hessians, if each has so many starts to repay that, and no more nuisances."""
_DAMPED_STEPS, _SETTLED, _REMEMBERED = 70, 20.0, 8
"""The most damped steps from a start, twice the expected gain at which they end, and how many are learnt from."""
_SURE_STEPS, _STRAGGLING = 12, 200
"""After so many of them, starts with no more than so many coordinates in all are not worth calls of their own."""
_INSTRUCTIVE_FALL, _EASING = 3.0, 3.0
"""A step teaches nothing if it falls by more than the first times its promise. Damping drops by at most the second."""
_WIDEST, _GROWTH, _SHRINKAGE = 2.0, 1.5, 4.0
"""The longest damped step in prior widths, and the factors by which that bound changes after a success or a failure.

A failure that teaches something shortens it only by the first factor.
"""


def rivals(
    landscape: Landscape, owners: Array, values: Array, starts: Array, homes: Summits, depth: float
) -> tuple[Array, Summits]:
    """The maxima from those starts that end apart from their `homes` and within `depth` below, with their numbers.

    All points are in their own units.
    """
    coordinates, everyone = landscape.coordinates, np.arange(len(owners))
    starts, centres = coordinates.of(starts), coordinates.of(homes.points)
    if not starts.size:
        return everyone[:0], homes[:0]
    _, first, which = np.unique(np.column_stack([owners, values]), axis=0, return_index=True, return_inverse=True)
    if 1 < len(first) <= min(_MOST_HOMES, len(owners) / _FEWEST_STARTS) and coordinates.size <= _MOST_NUISANCES:
        precisions, chosen = landscape.precisions(owners[first], values[first], centres[first]), which
    else:
        precisions, chosen = landscape.shared_precision(owners, values, centres)[None], np.zeros_like(which)
    metric = Metric(np.linalg.inv(precisions), chosen)
    # Beside a bound the curvature is that of the coordinate's parabola, and says nothing of where another mode may be.
    reach = np.maximum(_APART * spreads_of(metric.matrices, chosen, centres), coordinates.bends_at(centres))

    def distances(points: Array, numbers: Array) -> Array:
        return (np.abs(points - centres[numbers]) / reach[numbers]).max(axis=1)

    def is_futile(climbs: Array, points: Array, heights: Array, hopes: Array, places: Array) -> Array:
        numbers = climbs[places]
        lack = homes.heights[numbers] - depth - heights
        is_low = (hopes < _NEARLY_THERE + _OUT_OF_REACH * lack) & (_UNFORESEEN * hopes < lack)
        return is_low | (distances(points, numbers) < 1)

    rough = Summits.at(_settled(landscape.surface(owners, values), starts, precisions, chosen), np.empty(len(owners)))
    for _ in range(_ROUNDS):
        if (own := np.flatnonzero(np.isinf(rough.errors))).size:
            rough[own] = landscape.climbed(
                owners[own],
                values[own],
                rough.points[own],
                _ROUGH_AIM,
                is_futile=partial(is_futile, own),
                metric=replace(metric, which=chosen[own]),
                steps=_ROUND_STEPS,
            )
        if is_for_newton := landscape.newton_score > 0 and landscape.has_room_for_newton(np.isinf(rough.errors).sum()):
            break
    is_apart = distances(coordinates.of(coordinates.natural(rough.points)[0]), everyone) >= 1
    is_kept = rough.heights > homes.heights + np.where(is_apart, -depth, TOLERANCE)
    is_kept |= np.isinf(rough.errors) & is_for_newton
    if (creases := landscape.density.model.folding.creases) and len(first) * _FEWEST_STARTS <= len(owners):
        order = np.lexsort([-distances(starts, everyone), is_apart, which])
        ranks = everyone - np.searchsorted(which[order], which[order])
        is_kept[order[(ranks < _BESIDE_CREASES) & ~is_apart[order]]] = True
    kept = np.flatnonzero(is_kept)

    def is_home(points: Array, heights: Array, places: Array) -> Array:
        numbers = kept[places]
        return (distances(points, numbers) < 1) & (heights < homes.heights[numbers]) & (not creases)

    found = landscape.maximise(owners[kept], values[kept], rough.points[kept], HEIGHT_AIM, is_home)
    is_new = ~is_home(found.points, found.heights, np.arange(len(kept)))
    kept, found = kept[is_new], found[is_new]
    return kept, Summits.at(coordinates.natural(found.points)[0], found.heights, found.errors)


def _settled(surface: Surface, starts: Array, precisions: Array, which: Array) -> Array:
    """The starts, brought down into the valley that precise data leave, by limited-memory BFGS.

    High on its side, a step by the home's Hessian points wildly along the valley. So that Hessian is damped, which
    leaves the stiff directions their whole step. The work is done along its axes, where any damping costs nothing.
    """
    stiffness, axes = np.linalg.eigh(precisions)
    into, back = Metric(axes, which), Metric(axes.mT, which)
    points, own, radius = starts.copy(), np.arange(len(starts)), np.ones(len(starts))
    heights, slopes = surface(points, own)
    along, stiffness = into.times(slopes[:, None], own)[:, 0], stiffness[which]
    damping = np.linalg.norm(along, axis=1)
    lessons: list[tuple[Array, ...]] = []
    for step in range(_DAMPED_STEPS):
        if not (going := np.vecdot(along, along / stiffness) > _SETTLED).all():
            own, along, heights, stiffness, radius, damping = (
                part[going] for part in (own, along, heights, stiffness, radius, damping)
            )
            lessons = [tuple(part[going] for part in lesson) for lesson in lessons]
        if along.size <= (_STRAGGLING if step >= _SURE_STEPS else 0):
            break
        move = _recalled(lessons, stiffness + damping[:, None], along)
        move *= np.minimum(1, radius / (length := np.linalg.norm(move, axis=1)))[:, None]
        reached, ahead = surface(tried := points[own] + back.times(move[:, None], own)[:, 0], own)
        ahead, better = into.times(ahead[:, None], own)[:, 0], reached > heights
        agreement, promise = np.vecdot(move, change := along - ahead), np.vecdot(move, along)
        learns = (agreement > 1e-6 * promise) & (reached > heights - _INSTRUCTIVE_FALL * promise)
        lessons = [*lessons[1 - _REMEMBERED :], (move, change, np.where(learns, 1 / agreement, 0.0))]
        damping = np.where(learns, _fitted_damping(damping, stiffness, change, agreement), damping)
        points[own[better]], heights[better], along[better] = tried[better], reached[better], ahead[better]
        shorter = np.minimum(radius, length) / np.where(learns, _GROWTH, _SHRINKAGE)
        radius = np.where(better, np.minimum(_GROWTH * radius, _WIDEST), shorter)
    return points


def _fitted_damping(damping: Array, stiffness: Array, change: Array, agreement: Array) -> Array:
    """The damping that fits the last step, by two of Newton's steps from the present one.

    With it, the Hessian H gives y' H^-1 y = s' y, the `agreement` of that step s with the `change` y of the slopes.
    """
    for _ in range(2):
        eased = change / (stiffness + damping[:, None])
        size = np.vecdot(eased, change)
        damping = np.maximum(damping + (size / agreement - 1) * size / np.vecdot(eased, eased), damping / _EASING)
    return damping


def _recalled(lessons: list[tuple[Array, ...]], diagonal: Array, slopes: Array) -> Array:
    """The step of limited-memory BFGS that starts from a diagonal Hessian."""
    step, shares = slopes.copy(), []
    for move, change, weight in reversed(lessons):
        shares.append(weight * np.vecdot(move, step))
        step -= shares[-1][:, None] * change
    step /= diagonal
    for move, change, weight in lessons:
        step += (shares.pop() - weight * np.vecdot(change, step))[:, None] * move
    return step
