"""A mixture of local Laplace approximations at one value of the parameter: how it is drawn from, and its density.

The first few coordinates are those in which the components differ. In them each component is a Student t, and
the density is that of the whole mixture. The others are Gaussian given those, about the component that was drawn.
That keeps the cost of the density small however many nuisances there are, and the weights are still exact.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincinv, gammaln, ndtr

from bayeslimits._core.checks import Array

_LARGEST_ARRAY = 2**19
"""Larger arrays fall out of the processor's cache."""


def freedom_for(leading: int) -> float:
    """Choose degrees of freedom whose tails reach the gaps between components, at a small loss on a true Gaussian."""
    return max(3.0, float(leading))


@dataclass(frozen=True)
class Offsets:
    """Standard points. `choice` is uniform and picks a component, and `log_density` is that of `rest`."""

    choice: Array
    first: Array
    rest: Array
    log_density: Array

    @classmethod
    def of(cls, normal: Array, leading: int, skews: Array, freedom: float) -> Offsets:
        """Transform unit normal points (size + 2, points). A larger skew gives a further coordinate longer tails."""
        squares = 2 * gammaincinv(freedom / 2, np.clip(ndtr(normal[1 + leading]), 1e-12, 1 - 1e-12))
        plain, skews = normal[2 + leading :], np.maximum(skews, 1e-6)[:, None]
        log_density = -(plain**2 + math.log(2 * math.pi)) / 2 - np.log(np.cosh(skews * plain))
        first = normal[1 : 1 + leading] * np.sqrt(freedom / squares)
        return cls(ndtr(normal[0]), first, np.sinh(skews * plain) / skews, log_density.sum(axis=0))

    def __getitem__(self, chosen: Array) -> Offsets:
        return Offsets(self.choice[chosen], self.first[:, chosen], self.rest[:, chosen], self.log_density[chosen])


@dataclass(frozen=True)
class Components:
    """`centres` has shape (components, size), and `axes` (components, size, size) is lower triangular."""

    centres: Array
    axes: Array
    weights: Array
    leading: int

    def __getitem__(self, chosen: Array) -> Components:
        weights = self.weights[chosen]
        return Components(self.centres[chosen], self.axes[chosen], weights / weights.sum(), self.leading)

    def drawn(self, offsets: Offsets) -> tuple[Array, Array]:
        """Give the points (size, points), and the log-density of their further coordinates given the leading ones."""
        which = np.minimum(np.searchsorted(np.cumsum(self.weights), offsets.choice), len(self.weights) - 1)
        order = np.argsort(which, kind="stable")
        standard = np.concatenate([offsets.first, offsets.rest]).T[order]
        ends, points = np.searchsorted(which[order], np.arange(len(self.weights) + 1)), np.empty(standard.shape)
        for i in np.flatnonzero(np.diff(ends)):
            own = slice(ends[i], ends[i + 1])
            points[order[own]] = standard[own] @ self.axes[i].T + self.centres[i]
        log_volumes = np.log(np.diagonal(self.axes, 0, 1, 2)[:, self.leading :]).sum(axis=1)
        return points.T, offsets.log_density - log_volumes[which]

    def distances(self, points: Array) -> Array:
        """Give the squared distance (components, points) in the leading coordinates, in each component's own widths."""
        inverse = np.linalg.inv(self.axes[:, : self.leading, : self.leading])
        whitened = inverse.reshape(-1, self.leading) @ points[: self.leading]
        whitened = whitened.reshape(len(inverse), self.leading, -1) - inverse @ self.centres[:, : self.leading, None]
        return np.einsum("ckn,ckn->cn", whitened, whitened)

    @property
    def log_volumes(self) -> Array:
        """The log of each component's volume in the leading coordinates."""
        return np.log(np.diagonal(self.axes, 0, 1, 2)[:, : self.leading]).sum(axis=1)

    def densities(self, distances: Array, freedom: float) -> Array:
        """Give each component's density (components, points) in the leading coordinates, at these `distances`."""
        power = (freedom + self.leading) / 2
        log_peak = gammaln(power) - gammaln(freedom / 2) - self.leading / 2 * math.log(freedom * math.pi)
        return np.exp(log_peak - self.log_volumes[:, None] - power * np.log(1 + distances / freedom))

    def log_density(self, points: Array) -> Array:
        """Give the log-density of the whole mixture in the leading coordinates."""
        step = max(1, _LARGEST_ARRAY // (len(self.weights) * self.leading))
        chunks = (points[:, i : i + step] for i in range(0, points.shape[1], step))
        parts = [self.weights @ self.densities(self.distances(chunk), freedom_for(self.leading)) for chunk in chunks]
        return np.log(np.concatenate(parts))
