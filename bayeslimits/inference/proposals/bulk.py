"""The Gaussian that fits the bulk of the nuisances, which lies away from their mode where several factors multiply.

It is the Gaussian over which the density's gradient averages to zero, and whose precision is the average curvature.
That is fitted at a few values of the parameter, and joined by a polynomial so that the weights change smoothly. The
directions in which the gradient is least linear get longer tails. Where large counts confine the nuisances to a curved
sheet, all this is done in the coordinates that make it flat.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.interpolate import BarycentricInterpolator
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dtrtri

from bayeslimits._core.checks import Array
from bayeslimits.inference.modes.mode_path import ModePath
from bayeslimits.inference.modes.newton import positive_definite
from bayeslimits.inference.modes.straightened import Straightened
from bayeslimits.inference.proposals.quick_integrals import averaged
from bayeslimits.inference.proposals.single_mode import long_tailed
from bayeslimits.results.curve import chebyshev

_DEGREE, _DAMPING = 3, 0.7
"""The polynomial's degree, and the share of each round's change that is made."""
_FIRST_ROUNDS, _ROUNDS = 4, 2
"""The rounds of the fit at one value of the parameter, from which those at all the others start."""
_LONGEST_EXCESS = 2.0
"""Gradients are cut to this multiple of their median length. A few cliffs would make the Gaussian far too narrow."""
_GRADIENT_COST = 2.3
"""What a gradient costs, in evaluations of the density."""
_POINTS_EACH, _FEWEST_PAIRS = 2, 64
"""The pairs of points in a round, for each nuisance and in all."""
_TAILS, _MOST_BENT, _WIDENING = 0.45, 8, 0.3
"""The longest tails, as in `long_tailed`; the directions that get any; and the widening that all of them share."""


def fitting_cost(space: Straightened) -> float:
    """Give the work of fitting a `Bulk`, in numbers computed."""
    return _GRADIENT_COST * space.cost * 2 * _pairs(space) * (_FIRST_ROUNDS + _ROUNDS * (_DEGREE + 1))


def knots_between(ends: tuple[float, float]) -> Array:
    """Give the values of the parameter at which the Gaussian is fitted."""
    return np.mean(ends) + np.ptp(ends) / 2 * chebyshev.nodes(_DEGREE, ends=False)


def _pairs(space: Straightened) -> int:
    return max(_POINTS_EACH * space.size, _FEWEST_PAIRS)


def _whitened_points(size: int, pairs: int, rng: np.random.Generator) -> Array:
    """Make pairs of normal points whose covariance is exactly one, so that a few measure a Gaussian without error."""
    half = rng.standard_normal((size, pairs))
    half = solve_triangular(np.linalg.cholesky(half @ half.T / pairs), half, lower=True)
    return np.hstack([half, -half])


@dataclass(frozen=True)
class _Gaussians:
    """One for each value, with what its last round left: the gradients' part that is not linear, and the weights."""

    centres: Array
    axes: Array
    residuals: Array
    log_weights: Array


def _fitted(
    space: Straightened, values: Array, centres: Array, axes: Array, rounds: int, rng: np.random.Generator
) -> _Gaussians:
    identity = np.eye(space.size)
    for _ in range(rounds):
        normal = _whitened_points(space.size, _pairs(space), rng)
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
    residuals = np.hstack(excess - mean - (linear + linear.mT) / 2 @ normal)
    return _Gaussians(centres, axes, residuals, heights.reshape(len(values), -1) - _log_normal(normal))


class Bulk:
    """The Gaussian about one mode path, fitted first at `reference` and then, when it is needed, between two `ends`.

    Its points are in the straight coordinates, measured from the sheet's origin.
    """

    def __init__(self, space: Straightened, mode_path: ModePath, reference: float, ends: tuple[float, float]) -> None:
        self._space, self.mode_path, self._ends, self._knots = space, mode_path, ends, knots_between(ends)
        self._basis = BarycentricInterpolator(self._knots, np.eye(len(self._knots)), rng=0)
        self._rng, first = np.random.default_rng(0), np.array([reference])
        self._mode, axes = self._modes(mode_path, first).T[:, :, None], mode_path.at(first).axes(np.arange(space.size))
        self._first = _fitted(space, first, self._mode, axes, _FIRST_ROUNDS, self._rng)

    @property
    def first_share(self) -> float:
        """A rough effective share of its weights at the reference."""
        return float(averaged(self._first.log_weights)[1][0])

    @cached_property
    def _fit(self) -> _Gaussians:
        centres = self._first.centres + self._modes(self.mode_path, self._knots).T[:, :, None] - self._mode
        return _fitted(self._space, self._knots, centres, self._first.axes, _ROUNDS, self._rng)

    @cached_property
    def _bending(self) -> tuple[Array, Array]:
        """Directions, the most bent first since quasi-random points are most even there, and the first ones' tails."""
        residuals = self._fit.residuals
        bends, directions = np.linalg.eigh(residuals @ residuals.T / residuals.shape[1])
        return directions[:, ::-1], _TAILS * np.clip(bends[::-1][:_MOST_BENT, None], 1e-12, 1) ** 0.25

    def offsets(self, normal: Array) -> tuple[Array, Array]:
        """Turn unit normal points into offsets with longer tails, and give their log-density."""
        rotation, tails = self._bending
        bent, stretch = long_tailed(normal[: len(tails)], tails)
        return rotation @ np.concatenate([bent, normal[len(bent) :]]), _log_normal(normal) - stretch

    def log_density(self, axes: Array, steps: Array) -> Array:
        """Give the log-density of these steps (values, size, points) from the centres."""
        (rotation, tails), inverses = self._bending, np.array([dtrtri(own, lower=True)[0] for own in axes])
        normal = (rotation.T @ inverses @ steps).transpose(1, 0, 2)
        bent = tails[:, None] * normal[: len(tails)]
        normal[: len(bent)] = np.arcsinh(bent) / tails[:, None]
        return _log_normal(normal) - np.log1p(bent * bent).sum(axis=0) / 2 - log_volumes(axes)

    def axes(self, values: Array) -> Array:
        """Give a triangular root (values, size, size) of the covariance."""
        shares = self._basis(np.clip(values, *self._ends)) * (1 + _WIDENING / math.sqrt(self._space.size))
        return np.tensordot(shares, self._fit.axes, 1)

    def centres(self, values: Array, followed: ModePath, knots: Array | None = None) -> Array:
        """Give the centres (values, size, 1). Beyond the ends they keep their distance from the `followed` mode.

        With `knots`, that mode is solved only there, and interpolated.
        """
        if knots is None:
            moves = self._beyond(values, followed)
        else:
            knots = np.union1d(knots, self._ends)
            moves = np.array([np.interp(values, knots, own) for own in self._beyond(knots, followed)])
        return np.tensordot(self._basis(np.clip(values, *self._ends)), self._fit.centres, 1) + moves.T[:, :, None]

    def _modes(self, mode_path: ModePath, values: Array) -> Array:
        return self._space.straight(values, mode_path.at(values).z) - self._space.origin(values)

    def _beyond(self, values: Array, followed: ModePath) -> Array:
        """The step (size, values) from its own mode at the nearer end to the followed one."""
        moves, inside = np.zeros((self._space.size, len(values))), np.clip(values, *self._ends)
        if (outside := values != inside).any():
            moves[:, outside] = self._modes(followed, values[outside]) - self._modes(self.mode_path, inside[outside])
        return moves


def log_volumes(axes: Array) -> Array:
    """Give the log of the volume (values, 1) that each triangular root spans."""
    return np.log(np.abs(np.diagonal(axes, axis1=1, axis2=2))).sum(axis=1, keepdims=True)


def _log_normal(normal: Array) -> Array:
    return -((normal * normal).sum(axis=0) + len(normal) * math.log(2 * math.pi)) / 2
