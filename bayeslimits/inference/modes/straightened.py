"""A density in the coordinates that Markov chains and mode searches move in.

Large counts can confine the nuisances z to a thin curved sheet. A `Shear` z = S(y) makes that sheet flat in y. It
keeps volumes, so the density of y is p(S(y)) with no Jacobian, and gradients follow by the chain rule.
"""

from collections.abc import Iterator

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.per_bin import Integrand
from bayeslimits.inference.modes.shear import Shear

_AT_ONCE, _FEWEST_AT_ONCE, _MOST_AT_ONCE = 4e6, 8, 512
"""The numbers that one call may compute, which bounds the memory of the steps between, and the range of its points."""


class Straightened:
    """A density as a function of the straight coordinates `y`. Most models need no shear, and then `y` is `z`."""

    def __init__(self, density: Integrand, shear: Shear | None = None) -> None:
        self.density, self._shear, self.size, self.kinked = density, shear, density.size, density.kinked
        self.creased = density.creased

    @property
    def stages(self) -> int:
        return len(self._shear.stages) if self._shear else 0

    @property
    def cost(self) -> int:
        return self.density.cost + self.density.full.cost * self.stages

    def transformed(self, values: Array, y: Array) -> Array:
        """The nuisances, for one point (size, values) at each value."""
        if not (shear := self._shear):
            return y
        return np.hstack([shear.transformed(values[own], y[:, own])[0] for own in self._chunks(values)])

    def _chunks(self, values: Array) -> Iterator[slice]:
        step = int(np.clip(_AT_ONCE / self.density.full.cost, _FEWEST_AT_ONCE, _MOST_AT_ONCE))
        return (slice(start, start + step) for start in range(0, len(values), step))

    def origin(self, values: Array) -> Array:
        """A point (size, values) on the flattened sheet. It bends with the parameter by many times the thickness."""
        if not (shear := self._shear):
            return np.zeros((self.size, len(values)))
        return shear.along @ shear.anchor(shear.anchor.place(values))

    def straight(self, values: Array, z: Array) -> Array:
        """The inverse of `transformed`."""
        return self._shear.straight(values, z) if self._shear else z

    def all_transformed(self, rows: Array, y: Array) -> Array:
        """The nuisances, for points (size, rows, points) at each row's value."""
        if not self._shear:
            return y
        return self.transformed(np.repeat(rows[0], y.shape[2]), y.reshape(len(y), -1)).reshape(y.shape)

    def log(self, rows: Array, y: Array) -> Array:
        return self.density.log(rows, self.all_transformed(rows, y))

    def guide(self, rows: Array, y: Array) -> Array:
        return self.density.guide(rows, self.all_transformed(rows, y))

    def gradient(self, rows: Array, y: Array) -> tuple[Array, Array]:
        if not self._shear:
            return self.density.gradient(rows, y)
        values = np.repeat(rows[0], y.shape[2])
        z, pulled_back = self._shear.transformed(values, y.reshape(len(y), -1))
        heights, gradient = self.density.gradient(rows, z.reshape(y.shape))
        return heights, pulled_back(0 * values, gradient.reshape(z.shape))[1].reshape(y.shape)

    def force(self, values: Array, y: Array) -> tuple[Array, Array, Array]:
        """The log-density, and its slopes in the parameter and in `y`, for one point at each value."""
        if not self._shear:
            return self.density.force(values, y)
        found = np.empty((2 + self.size, len(values)))
        for own in self._chunks(values):
            z, pulled_back = self._shear.transformed(values[own], y[:, own])
            found[0, own], *slopes = self.density.force(values[own], z)
            found[1, own], found[2:, own] = (np.where(np.isfinite(x), x, 0.0) for x in pulled_back(*slopes))
        return found[0], found[1], found[2:]
