"""An importance proposal for nuisances that large counts confine to a thin curved sheet.

A point is first drawn in the directions along the sheet. Newton's method then carries it across to the sheet, where
it is scattered by the local thickness. The second step depends only on the first, so the weights are exact. It costs
about a hundred evaluations a point, and works for any model.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.special import ndtr

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.per_bin import Integrand
from bayeslimits.inference.logdensity.restricted import Restricted
from bayeslimits.inference.modes.mode_path import ModePath
from bayeslimits.inference.modes.newton import Modes, find_modes, joined

_STIFF, _MOST_STIFF = 16.0, 8
"""A direction crosses the sheet if the data raise its precision, which is one for a prior, above this. Newton's
method in more directions than these would cost more than Markov chains do."""
_WIDENING = 0.25
"""Points are spread this much wider than the Gaussians, shared out over the directions."""
_LEAST_PRECISION = 0.25
"""Along the sheet its curvature can nearly cancel the prior's at the mode, but not further out."""
_EVALUATIONS = 40
"""Roughly what Newton's method costs for each direction, in evaluations of the density."""


def stiff_directions(mode_path: ModePath, value: float) -> int:
    """Count the directions that cross the sheet. Give zero if there are too many for this proposal."""
    count = int((np.linalg.eigvalsh(mode_path.at(np.array([value])).precision[0]) > _STIFF).sum())
    return count if count <= _MOST_STIFF else 0


def recentring_cost(stiff: int) -> int:
    """Give the cost of one point, in evaluations of the density."""
    return _EVALUATIONS * (1 + stiff)


class Recentred:
    """A `Sampler`. With several paths, each has an equal share of the points, and keeps those nearest to it."""

    def __init__(self, density: Integrand, mode_paths: list[ModePath], stiff: int) -> None:
        self.target, self.size, self._mode_paths, self._stiff = density, 1 + density.size, mode_paths, stiff
        self.cost = density.cost * recentring_cost(stiff)

    def prepare(self, values: Array) -> None:
        for mode_path in self._mode_paths:
            mode_path.at(values)

    def transformed(self, normal: Array) -> tuple[Array, Array]:
        """The first row of the offsets picks a path."""
        size, count = self.target.size, len(self._mode_paths)
        scale = 1 + _WIDENING / math.sqrt(size)
        log_density = -(normal[1:] ** 2).sum(axis=0) / 2 - size * math.log(scale * math.sqrt(2 * math.pi))
        which = np.minimum(np.floor(ndtr(normal[0]) * count), count - 1)
        return np.vstack([which, scale * normal[1:]]), log_density - math.log(count)

    def place(self, values: Array, offsets: Array) -> tuple[Array, Array]:
        count = offsets.shape[1]
        z, log_factors = self.place_each(np.repeat(values, count), np.tile(offsets, len(values)), values)
        return z.reshape(-1, len(values), count), log_factors.reshape(len(values), count)

    def place_each(self, values: Array, offsets: Array, knots: Array) -> tuple[Array, Array]:
        modes = joined([mode_path.at(knots) for mode_path in self._mode_paths])
        nearest, which = np.abs(values - knots[:, None]).argmin(axis=0), offsets[0].astype(int)
        z, log_factors = self._about(modes, which * len(knots) + nearest, values, offsets[1:])
        if len(self._mode_paths) > 1:
            variances = np.diagonal(np.linalg.inv(modes.precision), 0, 1, 2).T
            owners = np.arange(len(self._mode_paths))[:, None] * len(knots) + nearest
            distances = ((z[:, None] - modes.z[:, owners]) ** 2 / variances[:, owners]).sum(axis=0)
            log_factors[distances.argmin(axis=0) != which] = -np.inf
        return z, log_factors

    def _about(self, modes: Modes, owners: Array, values: Array, offsets: Array) -> tuple[Array, Array]:
        """Place each point about the mode that `owners` names."""
        stiff, (precisions, vectors) = self._stiff, np.linalg.eigh(modes.precision)
        widths = np.hstack([np.maximum(precisions[:, :-stiff], _LEAST_PRECISION), precisions[:, -stiff:]]) ** -0.5
        origins, across = np.empty(offsets.shape), np.empty((stiff, len(values)))
        for owner in np.unique(owners):
            # Turned back after scaling, so that the points do not depend on how the eigenvectors were chosen.
            own, along = owners == owner, vectors[owner, :, :-stiff]
            origins[:, own] = modes.z[:, [owner]] + (along * widths[owner, :-stiff]) @ (along.T @ offsets[:, own])
            across[:, own] = vectors[owner, :, -stiff:].T @ offsets[:, own]
        directions = (vectors * widths[:, None])[owners, :, -stiff:].T
        rows = Restricted.rows(values[None], origins, directions)
        found = find_modes(Restricted(self.target, stiff), rows, np.zeros(across.shape))
        axes = found.axes(np.arange(stiff))
        z = origins + np.einsum("jdk,jk->dk", directions, found.z + np.einsum("kij,jk->ik", axes, across))
        return z, np.log(widths).sum(axis=1)[owners] + np.log(np.diagonal(axes, 0, 1, 2)).sum(axis=1)
