"""The log-likelihood of many data sets, as something to maximise over the nuisances and perhaps the parameter too."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.density import Density, defined
from bayeslimits.inference.logdensity.outputs import Output
from bayeslimits.inference.profiling.coordinates import Coordinates
from bayeslimits.inference.profiling.maximise import (
    AIM,
    TOLERANCE,
    Summits,
    Surface,
    climb,
    finish,
    precisions_at,
    widths_of,
)
from bayeslimits.models.constraints import Constraint

_YIELDS_AT_ONCE, _FEWEST_AT_ONCE = 60_000, 32
"""The numbers in the widest array of one call of the graph, which then stays in the cache, and its fewest points."""
_CLIMBING_NUMBERS = 100_000
"""The coordinates of all the climbs that are made together. Each climb remembers up to a hundred vectors."""
_BARRIER_WEIGHTS = (1e-1, 3e-3, 1e-4, 1e-5)
"""A maximum on a wall is approached behind ever weaker barriers. Each wall then costs the last of these in height."""
_ROUGH_AIM = 1e-2
"""A search for other maxima needs only to tell whether each is higher than the known one."""
_APART = 0.25
"""It gives up on a climb that comes this near to the known maximum, in standard deviations."""
_NEARLY_THERE, _UNFORESEEN = 0.3, 10.0
"""It also gives up on one that expects to gain less than the first, if even that times the second would not suffice."""
_STEP_BACK = 0.01
"""A climb that has run into a wall goes back by this share of its way, before it starts again behind a barrier."""


class Landscape:
    """Points have the shape (points, coordinates), and each belongs to one data set, its `owner`.

    With `parameter`, a rough prior that gives its range and its scale, the parameter is the first coordinate.
    Otherwise each point comes with the `value` at which the parameter is held. `data` holds the graph's inputs, with a
    last axis over the data sets; it is empty for the model's own data.
    """

    def __init__(self, density: Density, data: Mapping[str, Array], parameter: Constraint | None = None) -> None:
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
        self._covariance: Array | None = None
        self.widths = self.spreads = np.ones(len(shapes))
        """The standard deviation of each coordinate with the others held, and with them free; at most its prior's."""

    def at(self, owners: Array, values: Array, points: Array, barrier: float = 0.0) -> tuple[Array, Array]:
        """The heights and the gradients. Where the likelihood is zero, so is the gradient."""
        natural, stretch = self.coordinates.natural(points)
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

    def _surface(self, owners: Array, values: Array, barrier: float = 0.0) -> Surface:
        return lambda points, numbers: self.at(owners[numbers], values[numbers], points, barrier)

    def _shared_covariance(self, owners: Array, values: Array, points: Array) -> Array:
        """The covariance that all climbs start from. If there is none, it is taken at the middle point."""
        if self._covariance is None:
            self.measure(owners, values, points)
        assert self._covariance is not None
        return self._covariance

    def measure(self, owners: Array, values: Array, points: Array) -> None:
        """Have the next climbs start from the curvature at the middle one of these points."""
        middle = np.array([len(owners) // 2])
        (precision,) = precisions_at(self._surface(owners, values), middle, points[middle], self.widths[None])
        self._covariance, self.widths = np.linalg.inv(precision), widths_of(precision)
        self.spreads = np.sqrt(np.diagonal(self._covariance).clip(max=1))

    def forget_curvature(self) -> None:
        """Have the next climbs measure it anew, as they are far from the earlier ones."""
        self._covariance = None

    def rivals(
        self, owners: Array, values: Array, starts: Array, homes: Summits, depth: float
    ) -> tuple[Array, Summits]:
        """The maxima from those starts that end apart from their `homes` and within `depth` below, with numbers."""

        def is_home(points: Array, numbers: Array) -> Array:
            return (np.abs(points - homes.points[numbers]) < _APART * self.spreads).all(axis=1)

        def is_futile(points: Array, heights: Array, hopes: Array, numbers: Array) -> Array:
            is_low = (hopes < _NEARLY_THERE) & (heights + _UNFORESEEN * hopes < homes.heights[numbers] - depth)
            return is_low | is_home(points, numbers)

        rough = self._climbed(owners, values, starts, _ROUGH_AIM, is_futile)
        is_apart = ~is_home(self.coordinates.of(self.coordinates.natural(rough.points)[0]), np.arange(len(owners)))
        kept = np.flatnonzero(rough.heights > homes.heights + np.where(is_apart, -depth, TOLERANCE))
        return kept, self.maximise(owners[kept], values[kept], rough.points[kept])

    def maximise(self, owners: Array, values: Array, starts: Array, aim: float = AIM) -> Summits:
        """Climb from each start to the nearest maximum."""
        surface, numbers = self._surface(owners, values), np.arange(len(owners))
        has_barrier = self.density.graph.statement.barrier is not None
        found = self._climbed(owners, values, starts, aim)
        found = finish(surface, numbers, found, self.widths, aim, past_walls=not has_barrier)
        if has_barrier and (stuck := np.flatnonzero(np.isinf(found.errors))).size:
            # A start on the wall itself would take many steps to get clear of it.
            inside = found.points[stuck] + _STEP_BACK * (starts[stuck] - found.points[stuck])
            is_lost = np.isneginf(surface(inside, stuck)[0])[:, None]
            found[stuck] = self._behind_barriers(owners[stuck], values[stuck], np.where(is_lost, starts[stuck], inside))
        return found

    def _behind_barriers(self, owners: Array, values: Array, points: Array) -> Summits:
        for weight in _BARRIER_WEIGHTS:
            found, surface = Summits.at(points, np.full(len(owners), -np.inf)), self._surface(owners, values, weight)
            aim = weight / 10
            points = (found := finish(surface, np.arange(len(owners)), found, self.widths, aim)).points
        return Summits.at(points, self.at(owners, values, points)[0], np.maximum(found.errors, TOLERANCE))

    def _climbed(self, owners: Array, values: Array, starts: Array, aim: float, is_futile: Any = None) -> Summits:
        if not starts.size:
            return Summits.at(starts, self.at(owners, values, starts)[0], 0.0)
        found = Summits.at(starts.copy(), np.empty(len(owners)))
        surface, covariance = self._surface(owners, values), self._shared_covariance(owners, values, starts)
        for own in np.array_split(np.arange(len(owners)), 1 + starts.size // _CLIMBING_NUMBERS):
            found[own] = climb(surface, own, starts[own], covariance, aim, is_futile)
        return found
