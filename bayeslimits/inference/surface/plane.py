"""The log-density of the nuisances at points in the plane of two parameters.

It is the density of a fit of the first parameter, with the second, which is a nuisance there, held at a value.
"""

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.per_bin import Integrand

_HALVINGS, _WIDEST = 75, 100.0
"""The bisection for a standardised value, which runs over its inverse hyperbolic sine up to this size."""
_INSIDE, _MATCHED = 1e-16, 1e-9
"""A value on a bound is moved this many widths inside, and counts as reached to this share of its size or width."""


class Plane:
    """A `LogDensity` of all but the nuisance `name`. Its rows are the first parameter and that one, standardised."""

    def __init__(self, density: Integrand, name: str, width: float, *, jacobian: bool = True) -> None:
        """`width` is the second parameter's. `jacobian` says whether the density holds the Jacobian of its map."""
        self.density = density if name in density.names else density.full
        self._index, self._in_full = self.density.names.index(name), density.full.names.index(name)
        self.size, self.kinked, self.creased = self.density.size - 1, density.kinked, density.creased
        self.names = tuple(own for own in self.density.names if own != name)
        self._width, self._jacobian = width, jacobian

    def rows(self, points: Array) -> tuple[Array, Array]:
        """The rows of these points (2, any), and what turns a log-density there into one per unit of the second."""
        values, places = np.unique(points[1], return_inverse=True)
        lower, upper = np.full(len(values), -_WIDEST), np.full(len(values), _WIDEST)
        ends = self._mapped(np.sinh([-_WIDEST, _WIDEST]))[0]
        margins = np.nan_to_num(_INSIDE * self._width + 8 * np.spacing(np.abs(ends)))
        wanted = np.clip(values, ends[0] + margins[0], ends[1] - margins[1])
        for _ in range(_HALVINGS):
            is_below = self._mapped(np.sinh(middle := (lower + upper) / 2))[0] < wanted
            lower, upper = np.where(is_below, middle, lower), np.where(is_below, upper, middle)
        reached, slopes = self._mapped(z := np.sinh(upper))
        # The likelihood may imply bounds within the stated ones, and is zero past them.
        is_reached = np.abs(reached - values) < _MATCHED * (np.abs(values) + self._width)
        return np.array([points[0], z[places]]), np.where(is_reached, -np.log(slopes) * self._jacobian, -np.inf)[places]

    def split(self, values: Array, z: Array) -> tuple[Array, Array]:
        """Points of the first parameter's fit as points (2, any) of the plane, and the other nuisances there."""
        return np.array([values, self._mapped(z[self._index])[0]]), np.delete(z, self._index, axis=0)

    def log(self, rows: Array, z: Array) -> Array:
        return self.density.log(rows[:1], self.joined(rows, z))

    def guide(self, rows: Array, z: Array) -> Array:
        return self.density.guide(rows[:1], self.joined(rows, z))

    def gradient(self, rows: Array, z: Array) -> tuple[Array, Array]:
        values, gradient = self.density.gradient(rows[:1], self.joined(rows, z))
        return values, np.delete(gradient, self._index, axis=0)

    def joined(self, rows: Array, z: Array) -> Array:
        """The points (size + 1, rows, points) of the whole density."""
        whole = np.empty((self.size + 1, rows.shape[1], z.shape[2]))
        whole[: self._index], whole[self._index], whole[self._index + 1 :] = (
            z[: self._index],
            rows[1, :, None],
            z[self._index :],
        )
        return whole

    def _mapped(self, z: Array) -> tuple[Array, Array]:
        """The second parameter at these standardised values, and its slope."""
        whole = np.zeros((self.density.full.size, len(z), 1))
        whole[self._in_full, :, 0] = z
        blocks = self.density.full.mapped(whole, slopes=True)
        values, slopes = (np.concatenate([getattr(own, name) for own in blocks]) for name in ("values", "slope"))
        return values[self._in_full, :, 0], slopes[self._in_full, :, 0]
