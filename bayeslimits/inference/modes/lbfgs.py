"""Limited-memory BFGS for many starts at once, for searches that Hessians would slow down.

Each step costs one gradient g, and moves along C g. C is a given covariance, corrected by the two-loop recursion so
that it maps the latest changes of the gradient to the moves that caused them. There is no line search: a step that
fails is undone, and the next one is shorter.
"""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array, ArrayFunction
from bayeslimits.inference.logdensity.density import LogDensity
from bayeslimits.inference.modes.newton import bounded_step, gradient_at

_MEMORY, _MOST_STEPS = 16, 200
"""The moves that are remembered, and the steps allowed by default. Both are empirical choices."""
_NEAR = 1e-2
"""The squared distance to a mode, in standard deviations, that is near enough for Newton's method to take over."""
_GROWTH, _SHRINKAGE, _SHORTEST = 4, 5, 1e-6
"""The factors by which a step changes after a success and after a failure, and the length at which a start stops."""
_PATIENCE, _PATIENCE_EACH = 30, 8
"""The climb ends after 30 steps plus 8 for each start still moving, since Newton's method serves a few better."""


@np.errstate(all="ignore")
def climb(
    target: LogDensity,
    rows: Array,
    z: Array,
    covariance: Array | Callable[[Array, Any], Array],
    *,
    is_known: Callable[[Array, Any], Any] | None = None,
    held: Any = None,
    most_steps: int = _MOST_STEPS,
) -> tuple[Array, Array]:
    """Climb from the starts `z` (size, starts). Returns where each ends, and its log-density there.

    `is_known` takes some points and the numbers of their starts, and says which may stop early. `held` gives, for each
    start, one coordinate that does not move. Where each start has its own `covariance`, that is a function which
    multiplies some vectors by those of the numbered starts.
    """
    active: Any = np.arange(z.shape[1])
    length: Array = np.ones(len(active))
    ends, (value, gradient) = z.copy(), gradient_at(target, rows, z)
    heights = value.copy()
    history: deque[tuple[Array, Array, Array]] = deque(maxlen=_MEMORY)

    def spread(vectors: Array) -> Array:
        """Times the covariance, which is conditional on any held coordinate."""
        if callable(covariance):
            return covariance(vectors, active)
        product = covariance @ vectors
        if held is None:
            return product
        own = held[active]
        return product - covariance[:, own] * (product[own, np.arange(len(own))] / covariance[own, own])

    for taken in range(most_steps):
        direction = _direction(gradient, spread, history)
        going = ((direction * gradient).sum(axis=0) > _NEAR) & (length > _SHORTEST)
        if is_known:
            going &= ~is_known(z, active)
        if not going.any() or taken > _PATIENCE + _PATIENCE_EACH * going.sum():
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
        length = np.where(better, np.minimum(_GROWTH * length, 1), length / _SHRINKAGE)
    return ends, heights


def _direction(gradient: Array, spread: ArrayFunction, history: deque[tuple[Array, Array, Array]]) -> Array:
    direction, shares = gradient.copy(), []
    for move, change, weight in reversed(history):
        shares.append(weight * (move * direction).sum(axis=0))
        direction -= shares[-1] * change
    direction = spread(direction)
    for (move, change, weight), share in zip(history, reversed(shares), strict=True):
        direction += (share - weight * (change * direction).sum(axis=0)) * move
    return direction
