"""Coordinates for a maximisation, in which a nuisance's bounds lie at finite places.

A coordinate is the nuisance (or, for a lognormal, its logarithm) in units of its prior's width. Near a bound the map
becomes a parabola, whose vertex is the bound, and beyond that it is mirrored. A maximum on a bound is then an ordinary
smooth one. The maps of `unconstrain` suit an integral, but they would put such a maximum at infinity.
"""

from collections.abc import Sequence

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.unconstrain import Standardiser
from bayeslimits.models.constraints import Constraint, LogNormal

_MARGIN = 0.2
"""The parabola begins this many prior widths from the bound, and spans twice that in the coordinate."""
_OFF_THE_VERTEX = 0.1
"""The slope vanishes at the vertex whichever way the likelihood rises, so no search starts within this share of it."""
_INSIDE = 1e-13
"""The `ends` lie this far within the bounds, on which a slope may be undefined."""


class Coordinates:
    """The map for some quantities with these rough priors. Points have the shape (points, quantities)."""

    def __init__(self, shapes: Sequence[Constraint]) -> None:
        self.size = len(shapes)
        self._is_log = np.array([isinstance(shape, LogNormal) for shape in shapes], dtype=bool)
        marks = np.tile([-1.0, 0.0, 1.0], (self.size, 1))
        marks = Standardiser(shapes)(marks[:, None]).values[:, 0] if shapes else marks
        below, self._centre, above = self._straight(marks.T)
        self._scale = (above - below) / 2
        self._ends = np.array([(shape.lower, shape.upper) for shape in shapes], dtype=float).reshape(-1, 2).T
        self._lower, self._upper = (self._straight(self._ends) - self._centre) / self._scale
        self._margin = np.minimum(_MARGIN, (self._upper - self._lower) / 4)
        self._bends = self._lower + self._margin, self._upper - self._margin
        inside = np.nan_to_num(_INSIDE * np.abs(self._ends / self._scale), posinf=0).max(axis=0) + _INSIDE
        self.ends = np.array([self._lower + inside, self._upper - inside])

    def _straight(self, natural: Array) -> Array:
        return np.where(self._is_log, np.log(natural), natural)

    def natural(self, points: Array, *, is_bent: bool = True) -> tuple[Array, Array]:
        """The quantities in their own units, and their slopes in the coordinates, which may be `unbent`."""
        values, slopes = self._centre + self._scale * points, np.ones(points.shape)
        if is_bent and (is_near := (points < self._bends[0]) | (points > self._bends[1])).any():
            rows, own = np.nonzero(is_near)
            values[rows, own], slopes[rows, own] = self._near_a_bound(points[rows, own], own)
        slopes *= self._scale
        if self._is_log.any():
            values[:, self._is_log] = np.exp(values[:, self._is_log])
            slopes[:, self._is_log] *= values[:, self._is_log]
        return values, slopes

    def _near_a_bound(self, places: Array, own: Array) -> tuple[Array, Array]:
        margin = self._margin[own]
        first, last = self._lower[own] - margin, self._upper[own] + margin
        is_low, span = places - first < last - places, last - first
        inwards = np.where(is_low, places - first, last - places)
        # Mirrors at both ends make the map periodic.
        inwards = np.where(np.isfinite(span) & (inwards < -span), np.mod(inwards + span, 2 * span) - span, inwards)
        depth = np.abs(inwards)
        turned = depth > span / 2
        depth, is_low = np.where(turned, span - depth, depth), is_low != turned
        offset = np.where(depth < 2 * margin, depth * depth / (4 * margin), depth - margin) * self._scale[own]
        values = np.where(is_low, self._ends[0, own] + offset, self._ends[1, own] - offset)
        return values, np.sign(inwards) * np.minimum(depth / (2 * margin), 1)

    def of(self, natural: Array) -> Array:
        """The coordinates at which to start from these values. One on a bound is moved a little way off it."""
        return self.bent(self.unbent(natural), _OFF_THE_VERTEX)

    def unbent(self, natural: Array) -> Array:
        """Coordinates without the parabolas, which have to stay within `ends`."""
        return (self._straight(natural) - self._centre) / self._scale

    def on_bounds(self, points: Array) -> Array:
        """These `unbent` coordinates, with those that `of` has moved off a bound put back on it."""
        is_near = np.abs(points - self.ends[:, None]) < 1.01 * self._margin * _OFF_THE_VERTEX**2
        return np.select(list(is_near), list(self.ends), points)

    def bent(self, points: Array, off_the_vertex: float = 0.0) -> Array:
        """The coordinates that go with `unbent` ones."""
        for bound, sign in ((self._lower, 1), (self._upper, -1)):
            inwards = sign * (points - bound) / self._margin
            depth = 2 * np.sqrt(np.maximum(inwards, off_the_vertex**2))
            points = np.where(inwards < 1, bound + sign * self._margin * (depth - 1), points)
        return points

    def bends_at(self, points: Array) -> Array:
        """The span of the parabola for each coordinate that lies on one, and otherwise zero."""
        return 2 * self._margin * ((points < self._bends[0]) | (points > self._bends[1]))

    def log_jacobian(self, points: Array) -> tuple[Array, Array]:
        """The term, with its slopes, that makes each lognormal a Gaussian measurement of its logarithm."""
        slopes = self._is_log * self._scale
        return points @ slopes, slopes
