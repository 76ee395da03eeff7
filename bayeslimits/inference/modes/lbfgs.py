"""Limited-memory BFGS for many starts at once, at one gradient a step, for searches that Hessians would slow down."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.density import LogDensity
from bayeslimits.inference.modes.newton import bounded_step, gradient_at

_MEMORY, _MOST_STEPS = 16, 200
# The squared distance to a mode, in standard deviations, that is near enough for Newton's method to take over.
_NEAR = 1e-2


@np.errstate(all="ignore")
def climb(
    target: LogDensity,
    rows: Array,
    z: Array,
    covariance: Array,
    *,
    is_known: Callable[[Array, Any], Any] | None = None,
    held: Any = None,
    most_steps: int = _MOST_STEPS,
) -> tuple[Array, Array]:
    """Where each start ends, and its height there.

    A start stops early once `is_known`, which is given some points and their positions. `held` names one coordinate
    of each start that does not move.
    """
    active: Any = np.arange(z.shape[1])
    length: Array = np.ones(len(active))
    ends, (value, gradient) = z.copy(), gradient_at(target, rows, z)
    heights = value.copy()
    history: deque[tuple[Array, Array, Array]] = deque(maxlen=_MEMORY)

    def spread(vectors: Array) -> Array:
        """Times the covariance, which is conditional on any held coordinate."""
        product = covariance @ vectors
        if held is None:
            return product
        own = held[active]
        return product - covariance[:, own] * (product[own, np.arange(len(own))] / covariance[own, own])

    for taken in range(most_steps):
        direction = _direction(gradient, spread, history)
        going = ((direction * gradient).sum(axis=0) > _NEAR) & (length > 1e-6)
        if is_known:
            going &= ~is_known(z, active)
        # Hessians serve a few stragglers better.
        if not going.any() or taken > 30 + 8 * going.sum():
            break
        if not going.all():
            active, z, value, gradient, direction, length = (
                part[..., going] for part in (active, z, value, gradient, direction, length)
            )
            history = deque(((a[:, going], b[:, going], c[going]) for a, b, c in history), _MEMORY)
        move = length * bounded_step(direction, z)
        reached, slope = gradient_at(target, rows[:, active], z + move)
        better = reached > value
        move, change = np.where(better, move, 0.0), np.where(better, gradient - slope, 0.0)
        agreement = (move * change).sum(axis=0)
        history.append((move, change, (agreement > 1e-12) / np.maximum(agreement, 1e-12)))
        z, value, gradient = z + move, np.where(better, reached, value), gradient - change
        ends[:, active], heights[active] = z, value
        length = np.where(better, np.minimum(4 * length, 1), length / 5)
    return ends, heights


def _direction(gradient: Array, spread: Callable[[Array], Array], history: deque[tuple[Array, Array, Array]]) -> Array:
    direction, shares = gradient.copy(), []
    for move, change, weight in reversed(history):
        shares.append(weight * (move * direction).sum(axis=0))
        direction -= shares[-1] * change
    direction = spread(direction)
    for (move, change, weight), share in zip(history, reversed(shares), strict=True):
        direction += (share - weight * (change * direction).sum(axis=0)) * move
    return direction
