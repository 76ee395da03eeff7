"""The importance proposal for nuisances whose bulk lies away from their mode, as where several factors multiply.

It is the Gaussian over which the density's gradient averages to zero, and whose precision is the average curvature.
That is fitted at a few values of the parameter, and joined by a polynomial so that the weights change smoothly. The
directions in which the gradient is least linear get longer tails. Where large counts confine the nuisances to a curved
sheet, all this is done in the coordinates that make it flat.
"""

import math

import numpy as np
from scipy.interpolate import BarycentricInterpolator

from bayeslimits._core.checks import Array
from bayeslimits.inference.modes.mode_path import ModePath
from bayeslimits.inference.modes.newton import positive_definite
from bayeslimits.inference.modes.straightened import Straightened
from bayeslimits.inference.proposals.quick_integrals import normal_points
from bayeslimits.inference.proposals.single_mode import long_tailed
from bayeslimits.results.curve import chebyshev

_DEGREE, _DAMPING = 3, 0.7
"""The polynomial's degree, and the share of each round's change that is made."""
_FIRST_ROUNDS, _ROUNDS = 4, 3
"""The rounds of the fit at one value of the parameter, from which those at all the others start."""
_LONGEST_EXCESS = 2.0
"""Gradients are cut to this multiple of their median length. A few cliffs would make the Gaussian far too narrow."""
_GRADIENT_COST = 2.3
"""What a gradient costs, in evaluations of the density."""
_POINTS_EACH, _FEWEST_PAIRS = 3, 64
"""The pairs of points in a round, for each nuisance and in all. They are rounded up to a power of two."""
_TAILS, _MOST_BENT, _WIDENING = 0.45, 8, 0.3
"""The longest tails, as in `long_tailed`; the directions that get any; and the widening that all of them share."""


def fitting_cost(space: Straightened) -> float:
    """Give the work of fitting an `Averaged`, in numbers computed."""
    return _GRADIENT_COST * space.cost * 2 * _pairs(space) * (_FIRST_ROUNDS + _ROUNDS * (_DEGREE + 1))


def _pairs(space: Straightened) -> int:
    return 2 ** math.ceil(math.log2(max(_POINTS_EACH * space.size, _FEWEST_PAIRS)))


def _fitted(
    space: Straightened, values: Array, centres: Array, axes: Array, rounds: int, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Improve the Gaussians at these values. The last result is the part of the gradients that is not linear."""
    identity = np.eye(space.size)
    for _ in range(rounds):
        normal = normal_points(space.size, _pairs(space), rng)
        y = (centres + axes @ normal).transpose(1, 0, 2) + space.origin(values)[:, :, None]
        heights, _, slopes = space.force(np.repeat(values, y.shape[2]), y.reshape(space.size, -1))
        # What the present Gaussian does not explain. A point past a wall tells nothing.
        excess = axes.mT @ slopes.reshape(y.shape).transpose(1, 0, 2) + normal
        excess *= np.isfinite(heights).reshape(len(values), 1, -1)
        lengths = np.linalg.norm(excess, axis=1, keepdims=True)
        excess *= np.minimum(1, _LONGEST_EXCESS * np.median(lengths, axis=2, keepdims=True) / (lengths + 1e-300))
        linear, mean = excess @ normal.T / normal.shape[1], excess.mean(axis=2, keepdims=True)
        precision = positive_definite(identity - (linear + linear.mT) / 2)
        covariance = np.linalg.inv(identity + _DAMPING * (precision - identity))
        centres, axes = centres + _DAMPING * axes @ covariance @ mean, axes @ np.linalg.cholesky(covariance)
    return centres, axes, np.hstack(excess - mean - (linear + linear.mT) / 2 @ normal)


class Averaged:
    """A `Sampler`, fitted first at `reference` and then between two `ends`. Beyond those it moves with the mode."""

    def __init__(self, space: Straightened, mode_path: ModePath, reference: float, ends: tuple[float, float]) -> None:
        self.target, self.size, self.cost = space.density, space.size, space.cost
        self._space, self._mode_path, self._ends = space, mode_path, ends
        knots, first = np.mean(ends) + np.ptp(ends) / 2 * chebyshev.nodes(_DEGREE, ends=False), np.array([reference])
        self._basis = BarycentricInterpolator(knots, np.eye(len(knots)), rng=0)
        mode, modes = (self._modes(values).T[:, :, None] for values in (first, knots))
        axes, rng = mode_path.at(first).axes(np.arange(self.size)), np.random.default_rng(0)
        centre, axes, _ = _fitted(space, first, mode, axes, _FIRST_ROUNDS, rng)
        self._centres, axes, residuals = _fitted(space, knots, centre + modes - mode, axes, _ROUNDS, rng)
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
        y = np.tensordot(shares, self._centres, 1) + np.tensordot(shares, self._axes, 1) @ offsets
        y = y.transpose(1, 0, 2) + (self._beyond(values) + self._space.origin(values))[:, :, None]
        return self._space.all_transformed(values[None], y), log_volumes[:, None]

    def place_each(self, values: Array, offsets: Array, knots: Array) -> tuple[Array, Array]:
        shares, log_volumes = self._shares(values)
        y = (shares.T[:, None] * (self._centres + self._axes @ offsets)).sum(axis=0)
        knots = np.union1d(knots, self._ends)
        y += np.array([np.interp(values, knots, moves) for moves in self._beyond(knots)]) + self._space.origin(values)
        return self._space.transformed(values, y), log_volumes

    def _modes(self, values: Array) -> Array:
        return self._space.straight(values, self._mode_path.at(values).z) - self._space.origin(values)

    def _shares(self, values: Array) -> tuple[Array, Array]:
        """Each fit's share (values, fits) in the Gaussian at each value, and the log of that one's volume."""
        shares = self._basis(np.clip(values, *self._ends))
        return shares, np.log(np.abs(shares @ np.diagonal(self._axes, axis1=1, axis2=2))).sum(axis=1)

    def _beyond(self, values: Array) -> Array:
        """How far the mode has moved (size, values) since the nearer end."""
        moves, inside = np.zeros((self.size, len(values))), np.clip(values, *self._ends)
        if (is_beyond := values != inside).any():
            moves[:, is_beyond] = self._modes(values[is_beyond]) - self._modes(inside[is_beyond])
        return moves
