"""The nuisance transport: a curve t(x) along which nuisances are carried when the parameter changes.

The parameter's range is mapped to places x in [-1, 1] by value = centre + scale sinh(a + b x). A draw z of the
nuisances made at x becomes z + t(x') - t(x) at x'. That shift keeps volumes, so any transport gives the right
answer. One that follows the posterior gives it with fewer draws.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.modes.mode_path import ModePath
from bayeslimits.results.curve.coarse_scan import CoarseScan

DEPTH = 10.0
"""A transport covers the range over which log L is within this of its peak: 4.5 sigma of a Gaussian."""
STATIONS = np.linspace(-1, 1, 11)
"""The places at which smooth functions of x are computed, to be interpolated between."""
_LOWEST_WEIGHED = -40
"""Modes further than this below the highest, in log-density, all get the same small weight in the first guess."""


@dataclass(frozen=True)
class NuisanceTransport:
    """Places x in [-1, 1] stand for values from `lower` to `upper`, closest together near `centre`.

    Each nuisance follows a parabola in x, with `coefficients` of shape (3, size).
    """

    lower: float
    upper: float
    centre: float
    scale: float
    coefficients: Array

    @classmethod
    def through(cls, coarse: CoarseScan, mode_paths: Sequence[ModePath], also: Sequence[float] = ()) -> Self:
        """A first guess from the modes, over the bulk of the likelihood and out to the values in `also`."""
        ends = [coarse.fall(side, DEPTH, outermost=True) for side in (-1, 1)]
        lower, upper = (float(coarse.points[i]) if end is None else end for i, end in zip((0, -1), ends, strict=True))
        transport = cls(min([lower, *also]), max([upper, *also]), coarse.centre, 2 * coarse.width, np.empty(0))
        if not mode_paths:
            return replace(transport, coefficients=np.zeros((3, 0)))
        x = np.array([-0.8, -0.4, 0.0, 0.4, 0.8])
        modes = mode_paths[0].at(transport.values(x))
        return transport.fitted(x, modes.z, np.exp(np.maximum(modes.value - modes.value.max(), _LOWEST_WEIGHED) / 4))

    def fitted(self, x: Array, z: Array, weights: Array | None = None) -> Self:
        """This range, with the least-squares parabolas through the nuisances `z` (size, places) at `x`."""
        return replace(self, coefficients=np.polynomial.polynomial.polyfit(x, z.T, 2, w=weights))

    def along(self, other: Self) -> Self:
        """This range, with the nuisances of a transport that covers another range."""
        return self.fitted(self.place(other.values(STATIONS)), other(STATIONS))

    @property
    def _arc(self) -> tuple[float, float]:
        first, last = np.arcsinh((np.array([self.lower, self.upper]) - self.centre) / self.scale)
        return (first + last) / 2, (last - first) / 2

    def place(self, values: Array) -> Array:
        """The places x of these values of the parameter."""
        middle, half = self._arc
        return (np.arcsinh((values - self.centre) / self.scale) - middle) / half

    def values(self, x: Array) -> Array:
        """The values of the parameter at the places `x`."""
        middle, half = self._arc
        values = np.clip(self.centre + self.scale * np.sinh(middle + half * x), self.lower, self.upper)
        return np.where(x <= -1, self.lower, np.where(x >= 1, self.upper, values))

    def stretch(self, x: Array) -> Array:
        """d value / dx."""
        middle, half = self._arc
        return self.scale * half * np.cosh(middle + half * x)

    def __call__(self, x: Array) -> Array:
        """The nuisances t(x), with shape (size, places)."""
        return self.coefficients.T @ x ** np.arange(3)[:, None]

    def slope(self, x: Array, gradient: Array) -> Array:
        """The rate at which moving along t(x) changes a function with this gradient in the nuisances."""
        return self.coefficients[1] @ gradient + 2 * x * (self.coefficients[2] @ gradient)
