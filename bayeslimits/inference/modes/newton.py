"""Newton's method to the mode of the nuisances, for a whole batch of rows (values of the parameter) at once.

With g the gradient of the log-density and P minus its Hessian, each step searches along P^-1 g. It stops when
g' P^-1 g, the squared distance to the mode in standard deviations, is below a tolerance. P comes from differences of
the gradient, and is made positive definite. Laplace's approximation to the log of the integral is then
log p(mode) - log det(P / 2 pi) / 2. A kink is a jump in the gradient, and a wall a place where the density ends.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array, ArrayFunction
from bayeslimits.inference.logdensity.density import LogDensity

_STEP_LENGTHS = np.array([1.0, 3.0, 0.5, 0.15, 0.03, 3e-3, 1e-4])
"""The multiples of Newton's step that a line search tries, all in one evaluation."""
_LONGEST_STEP = 10
"""No step is longer, in any standardised coordinate, than this plus the distance from the origin."""
_FEW, _UPDATES = 8, 8
"""A Hessian costs a gradient for each nuisance. With more than a few, so many BFGS steps are taken between two."""
_MOST_HESSIANS, _MOST_LARGE_HESSIANS = 80, 20
"""The Hessians after which a search gives up, with few nuisances and with many."""
_DIFFERENCE, _DIFFERENCE_WIDTHS = 1e-5, 30
"""The step for differences of the gradient. It shrinks in proportion for a nuisance narrower than 1/30."""
_SMOOTH_STEPS, _SECANT, _KINK = 3, 0.5, 0.05
"""Where there may be kinks, a search that has not ended after 3 steps takes differences over half a width. A jump in
the slope that changes the log-density by 0.05 over that distance counts as a kink."""
_FAR_OFF, _THIN = 10.0, 1e3
"""Steps are damped this many widths away from a valley floor whose curvature is this many times a prior's."""
_SLACK_START, _SLACK_RATE, _MOST_SLACK = 20, 10, 200.0
"""From 20 below the best log-density, the tolerance grows by ten times its size for each unit. It stops growing 200
further down, where a plateau would otherwise pass for a mode."""
_CREASED_TOLERANCE = 0.02
"""A search zigzags along a crease, where the curvature is only an average and nothing needs the exact mode."""
_NO_GAIN = 1e-3
"""A line search that gains less than this share of the tolerance has stalled."""
FLATTEST, _LEAST_FLIPPED, _STIFFEST = 1e-6, 0.1, 1e8
"""Curvatures, where a prior's is near 1. Below the first a direction is flat. A negative one becomes positive, and
at least the second. A coordinate above the third is rescaled, or it would leave the other eigenvalues no digits."""


@dataclass(frozen=True)
class Modes:
    """One mode for each row: its place `z` (size, rows), its log-density, and its `precision` (rows, size, size)."""

    z: Array
    value: Array
    precision: Array
    converged: Any

    @classmethod
    def none(cls, size: int) -> "Modes":
        return cls(np.empty((size, 0)), np.empty(0), np.empty((0, size, size)), np.empty(0, dtype=bool))

    @property
    def log_mass(self) -> Array:
        """Laplace's approximation to the log of the integral."""
        return self.value - np.linalg.slogdet(self.precision / (2 * np.pi))[1] / 2

    def __getitem__(self, chosen: Any) -> "Modes":
        return Modes(self.z[:, chosen], self.value[chosen], self.precision[chosen], self.converged[chosen])

    def axes(self, order: Array) -> Array:
        """Lower triangular roots (rows, size, size) of the covariances, with the coordinates in this order."""
        backwards = self.precision[:, order[::-1]][:, :, order[::-1]]
        return np.linalg.inv(np.linalg.cholesky(backwards)).mT[:, ::-1, ::-1].copy()


def joined(parts: list[Modes]) -> Modes:
    """The rows of all the parts, in order."""
    z, *by_row = zip(*(vars(part).values() for part in parts), strict=True)
    return Modes(np.concatenate(z, axis=1), *map(np.concatenate, by_row))


def are_apart(first: Modes, second: Modes, separation: float) -> Array:
    """Say for each row whether either mode lies so many of the other's standard deviations away."""
    offsets = (first.z - second.z).T[:, :, None]
    squares = [(offsets * (own.precision @ offsets)).sum(axis=(1, 2)) for own in (first, second)]
    return np.maximum(*squares) > separation**2


def find_modes(
    target: LogDensity,
    rows: Array,
    start: Array,
    precision: Array | None = None,
    tolerance: float = 1e-3,
    best: float = -np.inf,
) -> Modes:
    """Climb from `start` (size, rows) to the nearest mode of each row.

    `tolerance` bounds the squared distance to the mode in standard deviations, and `precision` is a first guess.
    Rows whose log-density is far below `best` matter little, and get a wider tolerance.
    """
    size, count = start.shape
    least = max(tolerance, _CREASED_TOLERANCE) if target.creased and size > _FEW else tolerance
    z, value = start.copy(), np.full(count, -np.inf)
    found = np.broadcast_to(np.eye(size) if precision is None else precision, (count, size, size)).copy()
    converged = np.zeros(count, dtype=bool)

    @np.errstate(invalid="ignore")
    def allowed_at(heights: Array) -> Array:
        return least + tolerance * _SLACK_RATE * np.clip(best - heights - _SLACK_START, 0, _MOST_SLACK)

    if precision is not None and size > _FEW:
        height, gradient = gradient_at(target, rows, z)
        inverse = _damped(precision, np.linalg.inv(precision), gradient)
        z = _descend(target, rows, z, height, gradient, inverse, allowed_at)[0]
    if precision is None and target.creased:
        found = _secant_curvature(target, rows, z, found)[2]
    active = np.arange(count)
    for number in range(_MOST_HESSIANS if size <= _FEW else _MOST_LARGE_HESSIANS):
        is_averaged = target.creased or (target.kinked and number >= _SMOOTH_STEPS)
        curvature = _secant_curvature if is_averaged else _curvature
        value[active], gradient, found[active] = curvature(target, rows[:, active], z[:, active], found[active])
        inverse = np.linalg.inv(found[active])
        decrement = np.einsum("ik,kij,jk->k", gradient, inverse, gradient)
        allowed = allowed_at(value[active]) + 1e-13 * np.abs(value[active])
        converged[active] = (decrement < allowed) & np.isfinite(value[active])
        going = ~converged[active] & np.isfinite(value[active])
        active = active[going]
        if active.size:
            inverse = _damped(found[active], inverse[going], gradient[:, going])
            state = z[:, active], value[active], gradient[:, going], inverse
            z[:, active], reached = _descend(target, rows[:, active], *state, allowed_at)
            # No step gains anything at a kink, which is then as good a centre as there is.
            stuck = reached - value[active] <= tolerance * _NO_GAIN
            if target.kinked:
                stuck = (reached - value[active] <= tolerance) & (number > _SMOOTH_STEPS + 1)
            elif target.creased:
                stuck = reached - value[active] <= least
            value[active], converged[active] = reached, stuck
            active = active[~stuck]
        if not active.size:
            break
    return Modes(z, value, found, converged)


def _damped(precision: Array, inverse: Array, gradient: Array) -> Array:
    """The inverse with Levenberg's damping, for rows that are far from the floor of a very narrow valley.

    There the gradient is huge, and the least error in the Hessian would turn it into a long step along the valley.
    """
    with np.errstate(all="ignore"):
        squares = (gradient * gradient).sum(axis=0)
        curvature = np.einsum("ik,kij,jk->k", gradient, precision, gradient) / squares
        damping = np.minimum(np.sqrt(squares / curvature) - _FAR_OFF, curvature / _THIN)
    if (rows := np.flatnonzero(damping > 1)).size:
        inverse[rows] = np.linalg.inv(precision[rows] + damping[rows, None, None] * np.eye(len(gradient)))
    return inverse


def gradient_at(target: LogDensity, rows: Array, z: Array) -> tuple[Array, Array]:
    """The log-density and its gradient at one point for each row. A slope that is not finite counts as zero."""
    value, gradient = target.gradient(rows, z[:, :, None])
    return value[:, 0], np.where(np.isfinite(gradient[:, :, 0]), gradient[:, :, 0], 0.0)


def bounded_step(direction: Array, z: Array) -> Array:
    """The step from `z`, shortened if a nearly flat direction has made it absurdly long."""
    return direction / np.maximum(1, np.abs(direction).max(axis=0) / (_LONGEST_STEP + np.abs(z).max(axis=0)))


def _descend(
    target: LogDensity, rows: Array, z: Array, value: Array, gradient: Array, inverse: Array, allowed_at: ArrayFunction
) -> tuple[Array, Array]:
    """Line searches along Newton's direction, with BFGS updates of `inverse` between them."""
    every, steps = np.arange(z.shape[1]), 1 if len(z) <= _FEW else _UPDATES
    with np.errstate(all="ignore"):
        for remaining in reversed(range(steps)):
            direction = (inverse @ gradient.T[:, :, None])[:, :, 0].T
            if remaining < steps - 1 and np.all((direction * gradient).sum(axis=0) < allowed_at(value) / 10):
                break
            direction = bounded_step(direction, z)
            trials = target.guide(rows, z[:, :, None] + direction[:, :, None] * _STEP_LENGTHS)
            best = trials.argmax(axis=1)
            better = trials[every, best] > value
            move = np.where(better, direction * _STEP_LENGTHS[best], 0.0)
            z, value = z + move, np.where(better, trials[every, best], value)
            if not remaining or not better.any():
                break
            change = gradient - (gradient := gradient_at(target, rows, z)[1])
            inverse = _updated(inverse, move.T, change.T)
    return z, value


def _updated(inverse: Array, move: Array, change: Array) -> Array:
    """The BFGS update of an inverse precision, from a `move` and the fall in the gradient over it."""
    agreement = (move * change).sum(axis=1, keepdims=True)
    weight = np.where(agreement > 1e-12, 1 / agreement, 0.0)
    pulled = (inverse @ change[:, :, None])[:, :, 0]
    other = weight * ((1 + weight * (change * pulled).sum(axis=1, keepdims=True)) / 2 * move - pulled)
    return inverse + np.stack([move, other], axis=2) @ np.stack([other, move], axis=1)


def _curvature(target: LogDensity, rows: Array, z: Array, guess: Array) -> tuple[Array, Array, Array]:
    """The log-density, gradient and precision, by steps that are small beside the widths that `guess` implies."""
    size = len(z)
    steps = _DIFFERENCE * np.clip(_DIFFERENCE_WIDTHS / np.sqrt(np.diagonal(guess, axis1=1, axis2=2)), 1e-7, 1)
    values, gradients = target.gradient(rows, z[:, :, None] + steps.T[:, :, None] * np.eye(size, size + 1, 1)[:, None])
    gradients = np.where(np.isfinite(gradients), gradients, 0.0)
    hessian = (gradients[:, :, :1] - gradients[:, :, 1:]).transpose(1, 0, 2) / (2 * steps[:, None])
    return values[:, 0], gradients[:, :, 0], positive_definite(hessian + hessian.mT)


def _secant_curvature(target: LogDensity, rows: Array, z: Array, guess: Array) -> tuple[Array, Array, Array]:
    """Like `_curvature`, by steps of a good part of a width. A kink then counts as its average curvature."""
    size = len(z)
    steps = _SECANT / np.sqrt(np.maximum(np.diagonal(guess, axis1=1, axis2=2), 1)).T
    stencil = np.hstack([np.zeros((size, 1)), np.eye(size), -np.eye(size)])[:, None]
    values, gradients = target.gradient(rows, z[:, :, None] + steps[:, :, None] * stencil)
    here = np.where(np.isfinite(gradients[:, :, :1]), gradients[:, :, :1], 0.0)
    # Past a wall the gradient is taken to turn the search back.
    turned = here - stencil / steps[:, :, None]
    ahead, behind = np.split(np.where(np.isfinite(gradients + values), gradients, turned)[:, :, 1:], 2, axis=2)
    hessian = (behind - ahead).transpose(1, 0, 2) / (4 * steps.T[:, None])
    # On a kink the slope on either side is no reason to move.
    jumps = np.abs(np.einsum("iki->ik", ahead + behind - 2 * here))
    slopes = here[:, :, 0]
    slopes = np.where(jumps * steps > _KINK, np.sign(slopes) * np.maximum(np.abs(slopes) - jumps, 0), slopes)
    return values[:, 0], slopes, positive_definite(hessian + hessian.mT)


def positive_definite(matrices: Array) -> Array:
    """Each matrix, with its eigenvalues made positive where it needs that."""
    matrices = np.clip(np.nan_to_num(matrices), -1e100, 1e100)
    try:
        roots = np.diagonal(np.linalg.cholesky(matrices), axis1=1, axis2=2) ** 2
        if np.all(roots > FLATTEST + 1e-13 * np.diagonal(matrices, axis1=1, axis2=2)):
            return matrices
    except np.linalg.LinAlgError:
        pass
    if len(matrices) > 1 and matrices.shape[1] > _FEW:
        return np.concatenate([positive_definite(matrix[None]) for matrix in matrices])
    scales = np.sqrt(np.maximum(np.abs(np.diagonal(matrices, axis1=1, axis2=2)) / _STIFFEST, 1))[:, :, None]
    values, vectors = np.linalg.eigh(matrices / scales / scales.mT)
    vectors = scales * vectors
    values = np.where(values < 0, np.maximum(-values, _LEAST_FLIPPED), values)
    values = np.maximum(values, FLATTEST + 1e-13 * values.max(axis=1, keepdims=True))
    return (vectors * values[:, None]) @ vectors.mT
