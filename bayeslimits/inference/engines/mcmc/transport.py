"""The path along which Markov-chain draws of the nuisances are carried when the parameter changes.

A draw made at one value of the parameter, moved along the track, is a good importance point at every other.
Any track gives the right answer; a good one gives it sooner.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from bayeslimits._core.checks import Array

if TYPE_CHECKING:
    from bayeslimits.inference.laplace.approximation import LaplaceApproximation
    from bayeslimits.inference.modes.straightened import Straightened

# Chains cover the range over which log L is within this of its peak.
DEPTH = 10.0
STATIONS = np.linspace(-1, 1, 11)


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
    def through(cls, laplace: LaplaceApproximation, also: Sequence[float] = ()) -> NuisanceTransport:
        """A first guess from the modes, over the bulk of the likelihood and out to the values in `also`."""
        coarse = laplace.coarse
        ends = [coarse.fall(side, DEPTH, outermost=True) for side in (-1, 1)]
        lower, upper = (float(coarse.points[i]) if end is None else end for i, end in zip((0, -1), ends, strict=True))
        transport = cls(min([lower, *also]), max([upper, *also]), coarse.centre, 2 * coarse.width, np.empty(0))
        if not laplace.mode_paths:
            return replace(transport, coefficients=np.zeros((3, 0)))
        x = np.array([-0.8, -0.4, 0.0, 0.4, 0.8])
        modes = laplace.mode_paths[0].at(transport.values(x))
        return transport.fitted(x, modes.z, np.exp(np.maximum(modes.value - modes.value.max(), -40) / 4))

    def fitted(self, x: Array, z: Array, weights: Array | None = None) -> NuisanceTransport:
        return replace(self, coefficients=np.polynomial.polynomial.polyfit(x, z.T, 2, w=weights))

    def along(self, other: NuisanceTransport) -> NuisanceTransport:
        """This range, with the nuisances of a track over another."""
        return self.fitted(self.place(other.values(STATIONS)), other(STATIONS))

    @property
    def _arc(self) -> tuple[float, float]:
        first, last = np.arcsinh((np.array([self.lower, self.upper]) - self.centre) / self.scale)
        return (first + last) / 2, (last - first) / 2

    def place(self, values: Array) -> Array:
        middle, half = self._arc
        return (np.arcsinh((values - self.centre) / self.scale) - middle) / half

    def values(self, x: Array) -> Array:
        middle, half = self._arc
        values = np.clip(self.centre + self.scale * np.sinh(middle + half * x), self.lower, self.upper)
        return np.where(x <= -1, self.lower, np.where(x >= 1, self.upper, values))

    def stretch(self, x: Array) -> Array:
        """d value / dx."""
        middle, half = self._arc
        return self.scale * half * np.cosh(middle + half * x)

    def __call__(self, x: Array) -> Array:
        """The nuisances on the track, shape (size, places)."""
        return self.coefficients.T @ x ** np.arange(3)[:, None]

    def slope(self, x: Array, gradient: Array) -> Array:
        """The rate at which moving along the track changes a function with this gradient in the nuisances."""
        return self.coefficients[1] @ gradient + 2 * x * (self.coefficients[2] @ gradient)

    def heights(self, density: Straightened, offsets: Array) -> Array:
        """The log-density (stations, draws) of draws that lie `offsets` (size, draws) from the track."""
        return density.log(self.values(STATIONS)[None], self(STATIONS)[:, :, None] + offsets[:, None])

    def improved(self, density: Straightened, x: Array, z: Array) -> NuisanceTransport:
        """The track along which the density of these draws changes most alike, by least squares."""
        _, by_value, gradients = density.force(self.values(x), z)
        scores = by_value * self.stretch(x) + self.slope(x, gradients)
        middle, spread, size = x.mean(), x.std() + 1e-9, len(gradients)
        # Rare huge scores and gradients come from kinks and cliffs, which no smooth track removes.
        lengths = np.linalg.norm(gradients / (np.median(np.abs(gradients), axis=1, keepdims=True) + 1e-300), axis=0)
        weights = np.minimum(1, 1.5 * np.median(lengths) / (lengths + 1e-300))[:, None]
        trend = weights * ((x[:, None] - middle) / spread) ** np.arange(5)
        columns = weights * np.column_stack([gradients.T, (gradients * (x - middle) / spread).T, scores])
        columns -= trend @ np.linalg.lstsq(trend, columns)[0]
        gram = columns.T @ columns
        penalty = np.kron(np.diag([0.5, 4.0]) * size / len(x), gram[:size, :size])
        penalty += 1e-9 * np.diag(np.diagonal(gram)[:-1] + 1)
        constant, linear = -np.linalg.solve(gram[:-1, :-1] + penalty, gram[:-1, -1]).reshape(2, size)
        change = np.array([np.zeros(size), constant - linear * middle / spread, linear / spread / 2])
        return replace(self, coefficients=self.coefficients + change)
