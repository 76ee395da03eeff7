"""Corrects a mode's widths where its curvature misleads.

The curvature is huge on a kink and zero on a straight flank. Along a thin curved valley it promises more room than a
straight line has. So each axis is tested by a step of k standard deviations, over which a Gaussian's log-density
falls by k^2 / 2, and is rescaled until the true fall is of that order.
"""

from dataclasses import replace

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.density import LogDensity
from bayeslimits.inference.modes.newton import Modes, positive_definite

_STEP = 1.5
_EXPECTED = _STEP**2 / 2
_LEAST, _MOST = _EXPECTED / 12, 4 * _EXPECTED
"""Falls between these are left alone, since any skewed peak has them."""
_ROUNDS, _WIDENING, _SMALLEST_RATIO = 10, 3.0, 1e-4
"""Each round widens an axis by 3, or narrows it by the cube root of the expected over the true fall. That ratio has
a floor, since the fall past a wall is infinite."""


def probed(target: LogDensity, rows: Array, modes: Modes, order: Array, count: int) -> Modes:
    """The modes with their first `count` axes corrected. The axes are triangular in this `order` of coordinates."""
    axes = modes.axes(order)
    steps = _STEP * axes[:, np.argsort(order), :count].transpose(1, 0, 2)
    scales, active = np.ones(steps.shape[1:]), np.flatnonzero(np.isfinite(modes.value))
    for _ in range(_ROUNDS):
        if not active.size:
            break
        own = steps[:, active] * scales[active]
        heights = target.guide(rows[:, active], modes.z[:, active, None] + np.concatenate([own, -own], axis=2))
        falls = modes.value[active, None] - heights.reshape(len(active), 2, count).max(axis=1)
        # A density that rises is on its way to another mode, or has not reached its own.
        factors = np.where(np.abs(falls) < _LEAST, _WIDENING, 1.0)
        factors[falls > _MOST] = np.maximum(_EXPECTED / falls[falls > _MOST], _SMALLEST_RATIO) ** (1 / 3)
        scales[active] *= factors
        active = active[(factors != 1).any(axis=1)]
    if not (changed := np.flatnonzero((scales != 1).any(axis=1))).size:
        return modes
    axes[:, :, :count] *= scales[:, None]
    roots, precision = np.linalg.inv(axes[changed])[:, :, np.argsort(order)], modes.precision.copy()
    precision[changed] = positive_definite(roots.mT @ roots)
    return replace(modes, precision=precision)
