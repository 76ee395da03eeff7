"""The log-likelihood of many data sets, as something to maximise over the nuisances and perhaps the parameter too."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.density import Density, defined
from bayeslimits.inference.logdensity.outputs import Output
from bayeslimits.inference.profiling.bounded_newton import IsKnown, newton
from bayeslimits.inference.profiling.coordinates import Coordinates
from bayeslimits.inference.profiling.maximise import (
    AIM,
    STEPS,
    TOLERANCE,
    Metric,
    Summits,
    Surface,
    climb,
    finish,
    precisions_at,
    widths_of,
)
from bayeslimits.models.constraints import Constraint

_YIELDS_AT_ONCE, _FEWEST_AT_ONCE = 180_000, 32
"""The numbers in the widest array of one call of the graph, which then stays in the cache, and its fewest points."""
_CLIMBING_NUMBERS = 100_000
"""The coordinates of all the climbs that are made together. Each climb remembers up to a hundred vectors."""
_QUICK_STEPS, _NEWTON_COORDINATES, _NEWTON_SIZE = 12, 1000, 200
"""Climbs that BFGS does not end in so many steps are taken up by Newton's method, if they have no more coordinates than
this in all, and than this each. Beyond that the Hessians cost more than the calls that they save."""
_BARRIER_WEIGHTS = (1e-1, 3e-3, 1e-4, 1e-5)
"""A maximum on a wall is approached behind ever weaker barriers. Each wall then costs the last of these in height."""
_FAR_OUT = 0.1
"""A standard deviation counts as at most a prior's width or, far from that prior, as this share of the coordinate."""
_STEP_BACK = 0.01
"""A climb that has run into a wall goes back by this share of its way, before it starts again behind a barrier."""


class Landscape:
    """Points have the shape (points, coordinates), and each belongs to one data set, its `owner`.

    With `parameter`, a rough prior that gives its range and its scale, the parameter is the first coordinate.
    Otherwise each point comes with the `value` at which the parameter is held. `data` holds the graph's inputs, with a
    last axis over the data sets; it is empty for the model's own data.
    """

    def __init__(
        self, density: Density, data: Mapping[str, Array], parameter: Constraint | None = None, newton_score: int = 0
    ) -> None:
        self.density, self.data, self._first = density, data, int(parameter is not None)
        self.sets = next((own.shape[-1] for own in data.values()), 1)
        if self.sets > 1:
            self._density, self._rows = density.varying(data)
        else:
            self._density = density.with_data({name: own[..., 0] for name, own in data.items()})
            self._rows = np.empty((0, 1))
        blocks = density.graph.shapes(density.model)
        self._cuts = np.cumsum([self._first, *map(len, blocks)])
        shapes = [*([parameter] if parameter else []), *(shape for block in blocks for shape in block)]
        self.coordinates = Coordinates(shapes)
        self._precision: Array | None = None
        self._covariance = np.empty((0, 0))
        self.newton_score = newton_score
        """The climbs that Newton's method has finished here or in a like landscape, less those that it has not."""
        self.widths = self.spreads = np.ones(len(shapes))
        """The standard deviation of each coordinate with the others held, and with them free."""

    def at(
        self, owners: Array, values: Array, points: Array, barrier: float = 0.0, *, is_bent: bool = True
    ) -> tuple[Array, Array]:
        """The heights and the gradients. Where the likelihood is zero, so is the gradient."""
        natural, stretch = self.coordinates.natural(points, is_bent=is_bent)
        values = natural[:, 0] if self._first else values
        heights, slopes = self._run(Output.FORCE, owners, values, natural)
        if barrier:
            wall, wall_slopes = self._run(Output.BARRIER, owners, values, natural)
            heights, slopes = heights + barrier * wall, slopes + barrier * wall_slopes
        jacobian, jacobian_slopes = self.coordinates.log_jacobian(points)
        heights, slopes = defined(heights + jacobian), slopes * stretch + jacobian_slopes
        return heights, np.where(np.isfinite(slopes) & np.isfinite(heights)[:, None], slopes, 0.0)

    def _run(self, output: Output, owners: Array, values: Array, natural: Array) -> tuple[Array, Array]:
        heights, slopes = np.empty(len(owners)), np.empty((self._cuts[-1] + 1 - self._first, len(owners)))
        step = max(_YIELDS_AT_ONCE // self._density.widest(output), _FEWEST_AT_ONCE)
        spans = list(map(slice, self._cuts, self._cuts[1:]))
        for own in (slice(start, start + step) for start in range(0, len(owners), step)):
            rows, columns = np.vstack([values[own], self._rows[:, owners[own]]]), natural[own].T.copy()[..., None]
            height, *parts, by_value = self._density.run(output, rows, [columns[span] for span in spans])
            heights[own], slopes[0, own], others = height[:, 0], by_value[:, 0], slopes[1 - self._first :]
            for span, part in zip(spans, parts, strict=True):
                others[span, own] = part.reshape(span.stop - span.start, -1)
        return heights, slopes[1 - self._first :].T

    def surface(self, owners: Array, values: Array, barrier: float = 0.0) -> Surface:
        return lambda points, numbers: self.at(owners[numbers], values[numbers], points, barrier)

    def precisions(self, owners: Array, values: Array, points: Array) -> Array:
        """Minus the Hessian at each point, made positive definite."""
        widths = np.broadcast_to(self.widths, points.shape)
        return precisions_at(self.surface(owners, values), np.arange(len(owners)), points, widths)

    def shared_precision(self, owners: Array, values: Array, points: Array) -> Array:
        """The curvature that all climbs start from. If there is none, it is taken at the middle point."""
        if self._precision is None:
            self.measure(owners, values, points)
        assert self._precision is not None
        return self._precision

    def measure(self, owners: Array, values: Array, points: Array) -> None:
        """Have the next climbs start from the curvature at the middle one of these points."""
        middle = [len(owners) // 2]
        (precision,) = self.precisions(owners[middle], values[middle], points[middle])
        self._precision, self._covariance, self.widths = precision, np.linalg.inv(precision), widths_of(precision)
        self.spreads = spreads_of(self._covariance[None], np.zeros(1, dtype=int), points[middle])[0]

    def forget_curvature(self) -> None:
        """Have the next climbs measure it anew, as they are far from the earlier ones."""
        self._precision = None

    def maximise(
        self, owners: Array, values: Array, starts: Array, aim: float = AIM, is_known: IsKnown | None = None
    ) -> Summits:
        """Climb from each start to the nearest maximum. Newton's method leaves a climb where `is_known` allows it."""
        surface, numbers = self.surface(owners, values), np.arange(len(owners))
        has_barrier = self.density.graph.statement.barrier is not None
        found = self._approached(owners, values, starts, aim, is_known)
        found = finish(surface, numbers, found, self.widths, aim, past_walls=not has_barrier)
        if has_barrier and (stuck := np.flatnonzero(np.isinf(found.errors))).size:
            # A start on the wall itself would take many steps to get clear of it.
            inside = found.points[stuck] + _STEP_BACK * (starts[stuck] - found.points[stuck])
            is_lost = np.isneginf(surface(inside, stuck)[0])[:, None]
            found[stuck] = self._behind_barriers(owners[stuck], values[stuck], np.where(is_lost, starts[stuck], inside))
        return found

    def has_room_for_newton(self, climbs: int) -> bool:
        """Whether the Hessians of so many climbs cost less than the calls that they save."""
        return climbs * len(self.widths) <= _NEWTON_COORDINATES and len(self.widths) <= _NEWTON_SIZE

    def _approached(self, owners: Array, values: Array, starts: Array, aim: float, is_known: IsKnown | None) -> Summits:
        """By BFGS, or by Newton's method where that has done better so far."""
        is_proven = self.newton_score > 0 and self.sets == 1
        if not starts.size or self.newton_score < 0 or not (is_proven or self.has_room_for_newton(len(owners))):
            return self.climbed(owners, values, starts, aim)
        found = Summits.at(starts.copy(), np.empty(len(owners)))
        if not self.newton_score:
            found = self.climbed(owners, values, starts, aim, steps=_QUICK_STEPS)
        if (slow := np.flatnonzero(np.isinf(found.errors))).size:
            for own in np.array_split(slow, -(-len(slow) * len(self.widths) // _NEWTON_COORDINATES)):
                found[own] = self._by_newton(owners, values, own, found.points[own], aim, is_known)
            failed = np.flatnonzero(np.isinf(found.errors))
            self.newton_score += len(slow) - 2 * len(failed)
            restarts = self.coordinates.of(self.coordinates.natural(found.points[failed])[0])
            found[failed] = self.climbed(owners[failed], values[failed], restarts, aim)
        return found

    def _by_newton(
        self, owners: Array, values: Array, climbs: Array, starts: Array, aim: float, is_known: IsKnown | None
    ) -> Summits:
        def surface(points: Array, numbers: Array) -> tuple[Array, Array]:
            return self.at(owners[numbers], values[numbers], points, is_bent=False)

        def may_stop(points: Array, heights: Array, numbers: Array) -> Array:
            return is_known(coordinates.bent(points), heights, numbers) if is_known else np.zeros(len(numbers), bool)

        coordinates = self.coordinates
        starts = coordinates.on_bounds(coordinates.unbent(coordinates.natural(starts)[0]))
        found = newton(surface, climbs, starts, coordinates.ends, self.widths, aim, may_stop)
        return replace(found, points=coordinates.bent(found.points))

    def _behind_barriers(self, owners: Array, values: Array, points: Array) -> Summits:
        for weight in _BARRIER_WEIGHTS:
            found, surface = Summits.at(points, np.full(len(owners), -np.inf)), self.surface(owners, values, weight)
            aim = weight / 10
            points = (found := finish(surface, np.arange(len(owners)), found, self.widths, aim)).points
        return Summits.at(points, self.at(owners, values, points)[0], np.maximum(found.errors, TOLERANCE))

    def climbed(
        self,
        owners: Array,
        values: Array,
        starts: Array,
        aim: float,
        *,
        is_futile: Any = None,
        steps: int = STEPS,
        metric: Metric | None = None,
    ) -> Summits:
        """One `climb` from each start, by default with the shared curvature."""
        if not starts.size:
            return Summits.at(starts, self.at(owners, values, starts)[0] if len(owners) else np.empty(0), 0.0)
        if metric is None:
            self.shared_precision(owners, values, starts)
            metric = Metric(self._covariance[None], np.zeros(len(owners), dtype=int))
        found, surface = Summits.at(starts.copy(), np.empty(len(owners))), self.surface(owners, values)
        for own in np.array_split(np.arange(len(owners)), 1 + starts.size // _CLIMBING_NUMBERS):
            found[own] = climb(
                surface, own, starts[own], replace(metric, which=metric.which[own]), aim, is_futile, steps
            )
        return found


def spreads_of(covariances: Array, which: Array, points: Array) -> Array:
    """The standard deviations at these points, each of which has one of the covariances."""
    deviations = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))[which]
    return np.minimum(deviations, np.maximum(1, _FAR_OUT * np.abs(points)))
