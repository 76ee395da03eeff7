"""The density with the parameter as one more coordinate, for searches that move it together with the nuisances."""

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.per_bin import Integrand
from bayeslimits.inference.logdensity.unconstrain import Standardiser
from bayeslimits.models.constraints import Normal
from bayeslimits.results.curve.coarse_scan import Extent


class Joint:
    """A `LogDensity` of the parameter and the nuisances, under a flat prior on the parameter.

    The first coordinate is (value - centre) / width, stretched near a bound so that it has no ends, and the density
    includes that Jacobian. The `rows` arguments are not used.
    """

    def __init__(self, density: Integrand, extent: Extent) -> None:
        self._density, self.size, self.kinked = density, 1 + density.size, density.kinked
        self._map = Standardiser([Normal(extent.centre, extent.width, extent.lower, extent.upper)])
        self._centre, self._scale = extent.centre, min(extent.width, (extent.upper - extent.lower) / 2)

    def values(self, points: Array) -> Array:
        """The parameter at each of `points` (size, any)."""
        return self._map(points[None, :1]).values[0, 0]

    def points(self, values: Array, z: Array) -> Array:
        """The points for these values and nuisances. It inverts `values` only away from the bounds."""
        return np.vstack([(values - self._centre) / self._scale, z])

    def log(self, rows: Array, z: Array) -> Array:
        flat = z.reshape(self.size, -1)
        mapped = self._map(flat[None, :1])
        heights = self._density.log(mapped.values[0], flat[1:, :, None])[:, 0] + mapped.log_jacobian[0]
        return heights.reshape(z.shape[1:])

    guide = log

    def gradient(self, rows: Array, z: Array) -> tuple[Array, Array]:
        flat = z.reshape(self.size, -1)
        mapped = self._map(flat[None, :1], slopes=True)
        heights, by_value, gradient = self._density.force(mapped.values[0, 0], flat[1:])
        gradient = np.vstack([by_value * mapped.slope[0] + mapped.jacobian_slope[0], gradient])
        return (heights + mapped.log_jacobian[0]).reshape(z.shape[1:]), gradient.reshape(z.shape)
