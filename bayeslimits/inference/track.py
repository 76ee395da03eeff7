"""The path along which Markov-chain draws of the nuisances are carried when the parameter changes.

A draw made at one value of the parameter, moved along the track, is a good importance point at every other.
Any track gives the right answer; a good one gives it sooner.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial import chebyshev

from bayeslimits.inference.density import Density
from bayeslimits.inference.terrain import Terrain
from bayeslimits.values import Array

# Chains cover the range over which log L is within this of its peak.
DEPTH = 12.0


@dataclass(frozen=True)
class Track:
    """Over [lower, upper], a cubic in x = asinh((value - centre) / scale) for each nuisance."""

    lower: float
    upper: float
    centre: float
    scale: float
    coefficients: Array

    @classmethod
    def through(cls, terrain: Terrain) -> Track:
        """A first guess, from the modes."""
        survey = terrain.survey
        ends = [survey.fall(side, DEPTH, outermost=True) for side in (-1, 1)]
        lower, upper = (float(survey.points[i]) if end is None else end for i, end in zip((0, -1), ends, strict=True))
        track = cls(lower, upper, survey.centre, 3 * survey.width, np.zeros((4, terrain.density.size)))
        chosen = (survey.points >= lower) & (survey.points <= upper) & np.isfinite(survey.heights)
        points = survey.points[chosen]
        modes = terrain.ridges[0].at(points).z
        fitted = chebyshev.chebfit(track.coordinate(points), modes.T, min(2, len(points) - 1))
        return replace(track, coefficients=np.pad(fitted, ((0, 4 - len(fitted)), (0, 0))))

    def coordinate(self, values: Array) -> Array:
        return np.arcsinh((values - self.centre) / self.scale)

    def values(self, x: Array) -> Array:
        return np.clip(self.centre + self.scale * np.sinh(x), self.lower, self.upper)

    def stations(self, number: int) -> Array:
        """Evenly spread values, from end to end."""
        stations = self.values(np.linspace(*self.coordinate(np.array([self.lower, self.upper])), number))
        stations[[0, -1]] = self.lower, self.upper
        return stations

    def __call__(self, values: Array) -> Array:
        """Shape (size, values)."""
        return self.coefficients.T @ chebyshev.chebvander(self.coordinate(values), 3).T

    def heights(self, density: Density, values: Array, offsets: Array) -> Array:
        """The log-density (values, draws) of draws that lie `offsets` (size, draws) from the track."""
        centres = self(values)
        step = max(1, 2**18 // offsets.size)
        parts = (slice(start, start + step) for start in range(0, len(values), step))
        return np.concatenate([density.log(values[None, own], centres[:, own, None] + offsets[:, None]) for own in parts])

    def improved(self, density: Density, values: Array, z: Array, gradients: Array) -> Track:
        """The track along which the density of these draws changes most alike, by least squares."""
        x = self.coordinate(values)
        step = 1e-5 * np.where(x < np.median(x), 1.0, -1.0)
        moved = self.centre + self.scale * np.sinh(x + step)
        before = density.log(values[None], z[:, :, None])
        after = density.log(moved[None], (z + self(moved) - self(values))[:, :, None])
        with np.errstate(invalid="ignore"):
            scores = (after - before)[:, 0] / step
        sound = np.isfinite(scores) & np.isfinite(gradients).all(axis=0)
        x, scores, gradients = x[sound], scores[sound], gradients[:, sound]
        middle, spread = x.mean(), x.std() + 1e-9
        trend = chebyshev.chebvander((x - middle) / (3 * spread), 4)
        columns = np.concatenate([gradients, gradients * (x - middle) / spread]).T
        columns, scores = (y - trend @ np.linalg.lstsq(trend, y)[0] for y in (columns, scores))
        # Rare huge scores come from kinks and walls, which no smooth track removes.
        weights = 1 / np.sqrt(1 + (scores / (3 * np.quantile(np.abs(scores), 0.7) + 1e-300)) ** 2)
        columns, scores = columns * weights[:, None], scores * weights
        size = len(gradients)
        gram = columns.T @ columns
        whitening = gram[:size, :size] / len(x)
        penalty = np.kron(np.diag([0.5, 4.0]) * size, whitening) + 1e-9 * np.diag(np.diagonal(gram) + 1)
        constant, linear = -np.linalg.solve(gram + penalty, columns.T @ scores).reshape(2, size)
        change = np.zeros_like(self.coefficients)
        change[1], change[2] = constant - linear * middle / spread, linear / spread / 4
        return replace(self, coefficients=self.coefficients + change)
