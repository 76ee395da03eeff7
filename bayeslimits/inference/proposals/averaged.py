"""The importance proposal for nuisances whose bulk lies away from their mode, as where several factors multiply.

It is the Gaussian over which the density's gradient averages to zero, and whose precision is the average curvature.
That is fitted at a few values of the parameter, and joined by a polynomial so that the weights change smoothly. The
directions in which the gradient is least linear get longer tails.
"""

import math

import numpy as np
from scipy.interpolate import BarycentricInterpolator

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.per_bin import Integrand
from bayeslimits.inference.modes.mode_path import ModePath
from bayeslimits.inference.modes.newton import positive_definite
from bayeslimits.inference.proposals.quick_integrals import normal_points
from bayeslimits.inference.proposals.single_mode import long_tailed
from bayeslimits.results.curve import chebyshev

_DEGREE, _DAMPING = 3, 0.7
"""The polynomial's degree, and the share of each round's change that is made."""
_FIRST_ROUNDS, _ROUNDS = 4, 3
"""The rounds of the fit at one value of the parameter, from which those at all the others start."""
_GRADIENT_COST = 2.3
"""What a gradient costs, in evaluations of the density."""
_POINTS_EACH = 4
"""The pairs of points in a round, for each nuisance. They are rounded up to a power of two."""
_TAILS, _MOST_BENT, _WIDENING = 0.45, 8, 0.3
"""The longest tails, as in `long_tailed`; the directions that get any; and the widening that all of them share."""


def fitting_cost(density: Integrand) -> float:
    """Give the work of fitting an `Averaged`, in numbers computed."""
    return _GRADIENT_COST * density.cost * 2 * _pairs(density) * (_FIRST_ROUNDS + _ROUNDS * (_DEGREE + 1))


def _pairs(density: Integrand) -> int:
    return 2 ** math.ceil(math.log2(_POINTS_EACH * density.size))


def _fitted(
    density: Integrand, values: Array, centres: Array, axes: Array, normal: Array, rounds: int
) -> tuple[Array, Array, Array]:
    """Improve the Gaussians at these values. The last result is the part of the gradients that is not linear."""
    identity, regression = np.eye(density.size), np.linalg.solve(normal @ normal.T, normal).T
    for _ in range(rounds):
        slopes = density.gradient(values[None], (centres + axes @ normal).transpose(1, 0, 2))[1]
        slopes = axes.mT @ np.where(np.isfinite(slopes), slopes, 0.0).transpose(1, 0, 2)
        linear, mean = slopes @ regression, slopes.mean(axis=2, keepdims=True)
        covariance = np.linalg.inv(identity + _DAMPING * (positive_definite(-(linear + linear.mT) / 2) - identity))
        centres, axes = centres + _DAMPING * axes @ covariance @ mean, axes @ np.linalg.cholesky(covariance)
    return centres, axes, np.hstack(slopes - mean - linear @ normal)


class Averaged:
    """A `Sampler`, fitted first at `reference` and then between two `ends`. Beyond those it moves with the mode."""

    def __init__(self, density: Integrand, mode_path: ModePath, reference: float, ends: tuple[float, float]) -> None:
        self.target, self.size, self.cost = density, density.size, density.cost
        self._mode_path, self._ends = mode_path, ends
        knots, first = np.mean(ends) + np.ptp(ends) / 2 * chebyshev.nodes(_DEGREE, ends=False), np.array([reference])
        self._basis = BarycentricInterpolator(knots, np.eye(len(knots)), rng=0)
        normal = normal_points(self.size, _pairs(density), np.random.default_rng(0))
        mode, modes = (mode_path.at(values).z.T[:, :, None] for values in (first, knots))
        axes = mode_path.at(first).axes(np.arange(self.size))
        centre, axes, _ = _fitted(density, first, mode, axes, normal, _FIRST_ROUNDS)
        self._centres, axes, residuals = _fitted(density, knots, centre + modes - mode, axes, normal, _ROUNDS)
        self._axes = axes * (1 + _WIDENING / math.sqrt(self.size))
        # Quasi-random points are most even in their first dimensions, which go to the most bent directions.
        bends, directions = np.linalg.eigh(residuals @ residuals.T / residuals.shape[1])
        self._rotation = directions[:, ::-1]
        self._tails = _TAILS * np.clip(bends[::-1][:_MOST_BENT, None], 1e-12, 1) ** 0.25

    def prepare(self, values: Array) -> None:
        self._beyond(values)

    def transformed(self, normal: Array) -> tuple[Array, Array]:
        bent, stretch = long_tailed(normal[: len(self._tails)], self._tails)
        log_normal = -((normal * normal).sum(axis=0) + len(normal) * math.log(2 * math.pi)) / 2
        return self._rotation @ np.concatenate([bent, normal[len(bent) :]]), log_normal - stretch

    def place(self, values: Array, offsets: Array) -> tuple[Array, Array]:
        shares, log_volumes = self._shares(values)
        z = np.tensordot(shares, self._centres, 1) + np.tensordot(shares, self._axes, 1) @ offsets
        return z.transpose(1, 0, 2) + self._beyond(values)[:, :, None], log_volumes[:, None]

    def place_each(self, values: Array, offsets: Array, knots: Array) -> tuple[Array, Array]:
        shares, log_volumes = self._shares(values)
        z = (shares.T[:, None] * (self._centres + self._axes @ offsets)).sum(axis=0)
        knots = np.union1d(knots, self._ends)
        return z + np.array([np.interp(values, knots, moves) for moves in self._beyond(knots)]), log_volumes

    def _shares(self, values: Array) -> tuple[Array, Array]:
        """Each fit's share (values, fits) in the Gaussian at each value, and the log of that one's volume."""
        shares = self._basis(np.clip(values, *self._ends))
        return shares, np.log(np.abs(shares @ np.diagonal(self._axes, axis1=1, axis2=2))).sum(axis=1)

    def _beyond(self, values: Array) -> Array:
        """How far the mode has moved (size, values) since the nearer end."""
        moves, inside = np.zeros((self.size, len(values))), np.clip(values, *self._ends)
        is_beyond = values != inside
        moves[:, is_beyond] = self._mode_path.at(values[is_beyond]).z - self._mode_path.at(inside[is_beyond]).z
        return moves
