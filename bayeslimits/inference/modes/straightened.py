"""A density in the coordinates that Markov chains and mode searches move in.

Large counts can confine the nuisances z to a thin curved sheet. A `Shear` z = S(y) makes that sheet flat in y. It
keeps volumes, so the density of y is p(S(y)) with no Jacobian, and gradients follow by the chain rule.
"""

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.per_bin import Integrand
from bayeslimits.inference.modes.shear import Shear

_CHUNK = 192
"""Points are sheared this many at a time, which bounds the memory of the intermediate arrays."""


class Straightened:
    """A density as a function of the straight coordinates `y`. Most models need no shear, and then `y` is `z`."""

    def __init__(self, density: Integrand, shear: Shear | None = None) -> None:
        self._density, self._shear, self.size, self.kinked = density, shear, density.size, density.kinked
        self.creased = density.creased

    @property
    def stages(self) -> int:
        return len(self._shear.stages) if self._shear else 0

    @property
    def cost(self) -> int:
        return self._density.cost * (1 + self.stages)

    def transformed(self, values: Array, y: Array) -> Array:
        """The nuisances, for one point (size, values) at each value."""
        if not (shear := self._shear):
            return y
        chunks = (slice(start, start + _CHUNK) for start in range(0, len(values), _CHUNK))
        return np.hstack([shear.transformed(values[own], y[:, own])[0] for own in chunks])

    def straight(self, values: Array, z: Array) -> Array:
        """The inverse of `transformed`."""
        return self._shear.straight(values, z) if self._shear else z

    def settled(self, values: Array, z: Array) -> Array:
        """The straight coordinates of points near these, which are on the sheet if there is one."""
        return self._shear.straight(values, self._shear.settled(values, z)) if self._shear else z

    def _all_transformed(self, rows: Array, y: Array) -> Array:
        if not self._shear:
            return y
        return self.transformed(np.repeat(rows[0], y.shape[2]), y.reshape(len(y), -1)).reshape(y.shape)

    def log(self, rows: Array, y: Array) -> Array:
        return self._density.log(rows, self._all_transformed(rows, y))

    def guide(self, rows: Array, y: Array) -> Array:
        return self._density.guide(rows, self._all_transformed(rows, y))

    def gradient(self, rows: Array, y: Array) -> tuple[Array, Array]:
        if not self._shear:
            return self._density.gradient(rows, y)
        values = np.repeat(rows[0], y.shape[2])
        z, pulled_back = self._shear.transformed(values, y.reshape(len(y), -1))
        heights, gradient = self._density.gradient(rows, z.reshape(y.shape))
        return heights, pulled_back(0 * values, gradient.reshape(z.shape))[1].reshape(y.shape)

    def force(self, values: Array, y: Array) -> tuple[Array, Array, Array]:
        """The log-density, and its slopes in the parameter and in `y`, for one point at each value."""
        if not self._shear:
            return self._density.force(values, y)
        z, pulled_back = self._shear.transformed(values, y)
        heights, *slopes = self._density.force(values, z)
        by_value, gradient = (np.where(np.isfinite(slope), slope, 0.0) for slope in pulled_back(*slopes))
        return heights, by_value, gradient
