"""A mixture of local Laplace approximations at one value of the parameter: how it is drawn from, and its density.

The first few coordinates are those in which the components differ most. In them each component is a Student t. The
others are Gaussian given those, about the component that was drawn.

The weights are exact however the components share out each point, but a component that is given a share of places
which it hardly ever draws would lose that mass. So the shares follow the components' densities in the leading
coordinates, and in the few further directions that best tell them apart. That keeps the cost small however many
nuisances there are.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import gammaincinv, gammaln, ndtr

from bayeslimits._core.checks import Array

_LARGEST_ARRAY = 2**19
"""Larger arrays fall out of the processor's cache."""
TELLING = 4
"""The further directions that count in the components' shares of a point."""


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
    freedom: float

    @classmethod
    def of(cls, normal: Array, leading: int, skews: Array, freedom: float) -> Offsets:
        """Transform unit normal points (size + 2, points). A larger skew gives a further coordinate longer tails."""
        squares = 2 * gammaincinv(freedom / 2, np.clip(ndtr(normal[1 + leading]), 1e-12, 1 - 1e-12))
        plain, skews = normal[2 + leading :], np.maximum(skews, 1e-6)[:, None]
        log_density = -(plain**2 + math.log(2 * math.pi)) / 2 - np.log(np.cosh(skews * plain))
        first = normal[1 : 1 + leading] * np.sqrt(freedom / squares)
        return cls(ndtr(normal[0]), first, np.sinh(skews * plain) / skews, log_density.sum(axis=0), freedom)

    def __getitem__(self, chosen: Array) -> Offsets:
        first, rest = self.first[:, chosen], self.rest[:, chosen]
        return replace(self, choice=self.choice[chosen], first=first, rest=rest, log_density=self.log_density[chosen])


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
        """Give the points (size, points), and the log of the density by which their weights are divided."""
        which = np.minimum(np.searchsorted(np.cumsum(self.weights), offsets.choice), len(self.weights) - 1)
        order = np.argsort(which, kind="stable")
        standard = np.concatenate([offsets.first, offsets.rest]).T[order]
        ends, points = np.searchsorted(which[order], np.arange(len(self.weights) + 1)), np.empty(standard.shape)
        for i in np.flatnonzero(np.diff(ends)):
            own = slice(ends[i], ends[i + 1])
            points[order[own]] = standard[own] @ self.axes[i].T + self.centres[i]
        log_volumes = np.log(np.diagonal(self.axes, 0, 1, 2)[:, self.leading :]).sum(axis=1)
        step = max(1, _LARGEST_ARRAY // (len(self.weights) * (self.leading + TELLING)))
        chunks = (slice(start, start + step) for start in range(0, len(which), step))
        shared = np.concatenate([self._log_shared(points[own].T, which[own], offsets.freedom) for own in chunks])
        return points.T, offsets.log_density - log_volumes[which] + shared

    @cached_property
    def _view(self) -> tuple[Array, Array, Array, Array]:
        """A projection on the leading and the telling directions, and each component there.

        A component is the inverse of its triangular root, its whitened centre, and its log-volume in the telling ones.
        """
        leading, main = self.leading, int(self.weights.argmax())
        whitening = np.linalg.inv(self.axes[main])[leading:]
        departures = whitening @ np.dstack([self.centres - self.centres[main], self.axes[:, :, :leading]])
        departures = np.hstack(departures * np.sqrt(self.weights)[:, None, None])
        directions = np.linalg.svd(departures, full_matrices=False)[0][:, : TELLING * (len(self.weights) > 1)]
        projection = np.vstack([np.eye(leading, self.axes.shape[1]), directions.T @ whitening])
        roots = np.linalg.qr((projection @ self.axes).mT, mode="r").mT
        inverses = np.linalg.inv(roots)
        log_volumes = np.log(np.abs(np.diagonal(roots, 0, 1, 2)[:, leading:])).sum(axis=1, keepdims=True)
        return projection, inverses, inverses @ (self.centres @ projection.T)[:, :, None], log_volumes

    def _log_shared(self, points: Array, which: Array, freedom: float) -> Array:
        """The log of the drawn component's weighted density in the leading coordinates, over its share of the point."""
        projection, inverses, centres, log_volumes = self._view
        whitened = (inverses.reshape(-1, len(projection)) @ (projection @ points)).reshape(*centres.shape[:2], -1)
        whitened -= centres
        first, further = (np.einsum("ckn,ckn->cn", own, own) for own in np.split(whitened, [self.leading], axis=1))
        telling = -further / 2 - log_volumes
        terms = np.log(self.weights)[:, None] + self._log_densities(first, freedom) + telling
        top = terms.max(axis=0)
        return top + np.log(np.exp(terms - top).sum(axis=0)) - telling[which, np.arange(len(which))]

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
        return np.exp(self._log_densities(distances, freedom))

    def _log_densities(self, distances: Array, freedom: float) -> Array:
        power = (freedom + self.leading) / 2
        log_peak = gammaln(power) - gammaln(freedom / 2) - self.leading / 2 * math.log(freedom * math.pi)
        return log_peak - self.log_volumes[:, None] - power * np.log(1 + distances / freedom)
