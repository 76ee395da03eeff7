"""The log-likelihood of many data sets, as something to maximise over the nuisances and perhaps the parameter too."""

from collections.abc import Mapping

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.density import Density, defined
from bayeslimits.inference.logdensity.outputs import Output
from bayeslimits.inference.profiling.coordinates import Coordinates
from bayeslimits.inference.profiling.maximise import (
    AIM,
    CREASE_ERROR,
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
"""The coordinates of all the climbs that are made together. Each climb remembers up to sixty points."""
_BARRIER_WEIGHTS = (1e-1, 1e-2, 1e-3, 1e-4, 1e-5)
"""A maximum on a wall is approached behind ever weaker barriers. Each wall then costs the last of these in height."""
_ROUGH_AIM = 1e-2
"""A search for other maxima needs only to tell whether each is higher than the known one."""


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
        step = max(_YIELDS_AT_ONCE // self.density.graph.program(output, tuple(self.data)).widest, _FEWEST_AT_ONCE)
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

    def covariance(self, owners: Array, values: Array, points: Array) -> Array:
        """The covariance that all climbs start from. If there is none yet, it is taken at the middle point."""
        if self._covariance is None:
            self._measure(owners, values, points, len(owners) // 2)
        assert self._covariance is not None
        return self._covariance

    def _measure(self, owners: Array, values: Array, points: Array, number: int) -> None:
        surface = self._surface(owners, values)
        (precision,) = precisions_at(surface, np.array([number]), points[[number]], self.widths[None])
        self._covariance, self.widths = np.linalg.inv(precision), widths_of(precision)
        self.spreads = np.sqrt(np.diagonal(self._covariance).clip(max=1))

    def forget_curvature(self) -> None:
        """Have the next climbs measure it anew, as they are far from the earlier ones."""
        self._covariance = None

    def explore(self, owners: Array, values: Array, starts: Array) -> Summits:
        """Climb only until the height of each maximum is roughly known."""
        return self._climbed(owners, values, starts, _ROUGH_AIM)

    def maximise(self, owners: Array, values: Array, starts: Array) -> Summits:
        """Climb from each start to the nearest maximum."""
        found, numbers = self._climbed(owners, values, starts, AIM), np.arange(len(owners))
        if self.density.graph.statement.barrier is None:
            return finish(self._surface(owners, values), numbers, found, self.widths)
        found = finish(self._surface(owners, values), numbers, found, self.widths, restarts=2)
        if (stuck := np.flatnonzero(found.errors >= CREASE_ERROR)).size:
            walled = self._behind_barriers(owners[stuck], values[stuck], (found.points[stuck] + starts[stuck]) / 2)
            lost = walled.heights < found.heights[stuck] - CREASE_ERROR
            rest = finish(self._surface(owners, values), stuck[lost], found[stuck[lost]], self.widths)
            walled[lost] = rest
            found[stuck] = walled
        return found

    def _behind_barriers(self, owners: Array, values: Array, points: Array) -> Summits:
        numbers = np.arange(len(owners))
        for weight in _BARRIER_WEIGHTS:
            fresh = Summits(points, np.full(len(owners), -np.inf), np.full(len(owners), np.inf))
            found = finish(self._surface(owners, values, weight), numbers, fresh, self.widths)
            points = found.points
        return Summits(points, self.at(owners, values, points)[0], np.maximum(found.errors, CREASE_ERROR))

    def _climbed(self, owners: Array, values: Array, starts: Array, aim: float) -> Summits:
        found = Summits(starts.copy(), np.empty(len(owners)), np.zeros(len(owners)))
        if not starts.size:
            found.heights[:] = self.at(owners, values, starts)[0]
            return found
        surface, covariance = self._surface(owners, values), self.covariance(owners, values, starts)
        for own in np.array_split(np.arange(len(owners)), 1 + starts.size // _CLIMBING_NUMBERS):
            found[own] = climb(surface, own, starts[own], covariance, aim)
        return found
