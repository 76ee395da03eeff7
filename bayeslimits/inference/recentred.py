"""An importance proposal for nuisances that large counts confine to a thin curved sheet.

A point is first drawn in the directions along the sheet. Newton's method then carries it across to the sheet, where
it is scattered by the local thickness. The second step depends only on the first, so the weights are exact. It costs
about a hundred evaluations a point, and works for any model.
"""

from __future__ import annotations

import math

import numpy as np

from bayeslimits.inference.collapsed import Integrand
from bayeslimits.inference.density import Restricted
from bayeslimits.inference.modes import find_modes
from bayeslimits.inference.ridge import Ridge
from bayeslimits.values import Array

# A direction crosses the sheet if the data raise its precision above this, which is one for a prior.
_STIFF = 16.0
_MOST_STIFF = 8
# Points are spread this much wider than the Gaussians, shared out over the directions.
_WIDENING = 0.25
_EVALUATIONS = 40


def stiff_directions(ridge: Ridge, value: float) -> int:
    """How many cross the sheet; zero if there is none, or if there are too many for this proposal."""
    count = int((np.linalg.eigvalsh(ridge.at(np.array([value])).precision[0]) > _STIFF).sum())
    return count if count <= _MOST_STIFF else 0


def recentring_cost(stiff: int) -> int:
    """In evaluations of the density for each point."""
    return _EVALUATIONS * (1 + stiff)


class Recentred:
    """A `Sampler`."""

    def __init__(self, density: Integrand, ridge: Ridge, stiff: int) -> None:
        self.target, self.size, self._ridge, self._stiff = density, density.size, ridge, stiff
        self.cost = density.cost * recentring_cost(stiff)

    def prepare(self, values: Array) -> None:
        self._ridge.at(values)

    def bent(self, normal: Array) -> tuple[Array, Array]:
        scale = 1 + _WIDENING / math.sqrt(self.size)
        return scale * normal, -(normal**2).sum(axis=0) / 2 - self.size * math.log(scale * math.sqrt(2 * math.pi))

    def place(self, values: Array, offsets: Array) -> tuple[Array, Array]:
        count = offsets.shape[1]
        z, log_factors = self.place_each(np.repeat(values, count), np.tile(offsets, len(values)), values)
        return z.reshape(self.size, len(values), count), log_factors.reshape(len(values), count)

    def place_each(self, values: Array, offsets: Array, knots: Array) -> tuple[Array, Array]:
        modes, stiff = self._ridge.at(knots), self._stiff
        nearest = np.abs(values - knots[:, None]).argmin(axis=0)
        precisions, vectors = np.linalg.eigh(modes.precision)
        # Along the sheet its curvature can nearly cancel the prior's at the mode, but not further out.
        widths = np.concatenate([np.maximum(precisions[:, :-stiff], 0.25), precisions[:, -stiff:]], axis=1) ** -0.5
        origins, across = np.empty(offsets.shape), np.empty((stiff, len(values)))
        for knot in np.unique(nearest):
            # Turned back after scaling, so that the points do not depend on how the eigenvectors were chosen.
            own, along = nearest == knot, vectors[knot, :, :-stiff]
            origins[:, own] = modes.z[:, [knot]] + (along * widths[knot, :-stiff]) @ (along.T @ offsets[:, own])
            across[:, own] = vectors[knot, :, -stiff:].T @ offsets[:, own]
        directions = (vectors * widths[:, None])[nearest, :, -stiff:].T
        rows = Restricted.rows(values[None], origins, directions)
        found = find_modes(Restricted(self.target, stiff), rows, np.zeros(across.shape))
        axes = found.axes(np.arange(stiff))
        z = origins + np.einsum("jdk,jk->dk", directions, found.z + np.einsum("kij,jk->ik", axes, across))
        return z, np.log(widths).sum(axis=1)[nearest] + np.log(np.diagonal(axes, 0, 1, 2)).sum(axis=1)
