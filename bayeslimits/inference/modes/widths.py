"""Corrects a mode's widths where its curvature misleads.

On a kink the curvature is huge, on a straight flank it is zero, and along a thin curved ridge it promises a length
that a straight line does not have. A finite step shows all three.
"""

from dataclasses import replace

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.density import LogDensity
from bayeslimits.inference.modes.newton import Modes, positive_definite

# The step in standard deviations, and how far a Gaussian falls over it.
_STEP = 1.5
_EXPECTED = _STEP**2 / 2
# Falls between these are left alone, since any skewed peak has them.
_LEAST, _MOST = _EXPECTED / 12, 4 * _EXPECTED
_ROUNDS = 10


def probed(target: LogDensity, rows: Array, modes: Modes, order: Array, count: int) -> Modes:
    """With the first `count` axes, in this order of the coordinates, scaled until the density falls as it should."""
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
        factors = np.where(np.abs(falls) < _LEAST, 3.0, 1.0)
        factors[falls > _MOST] = np.maximum(_EXPECTED / falls[falls > _MOST], 1e-4) ** (1 / 3)
        scales[active] *= factors
        active = active[(factors != 1).any(axis=1)]
    if not (changed := np.flatnonzero((scales != 1).any(axis=1))).size:
        return modes
    axes[:, :, :count] *= scales[:, None]
    roots, precision = np.linalg.inv(axes[changed])[:, :, np.argsort(order)], modes.precision.copy()
    precision[changed] = positive_definite(roots.mT @ roots)
    return replace(modes, precision=precision)
