"""A check on the search for modes that shares none of its assumptions: simulated annealing from the priors.

Particles start all over the range of the parameter and the priors of the nuisances. They make Metropolis-adjusted
Langevin steps on `density^t * start^(1 - t)` while `t` rises to one, and know nothing of folds or of the modes found
so far. They are not resampled, so a lesser peak keeps the particles that fall into it, and is weighed afterwards.
"""

import math

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.per_bin import Integrand
from bayeslimits.inference.search.candidates import Points
from bayeslimits.results.curve.coarse_scan import Extent

_STEP_BUDGET, _FEWEST, _MOST = 3e5, 64, 768
"""The numbers that one step of all particles may compute, and the fewest and most particles."""
_STAGES, _FIRST_POWER = 40, 1e-6
"""The first stage barely feels the data, even where a million events are far from their mean."""
_FARTHEST, _PRIOR_WIDTH = 1e4, 1.5
"""Particles start out to so many widths of the known peak on an unbounded range, and a little wider than the priors."""
_PARAMETER_STEP = 0.2
"""The first step in the parameter, as a share of its range."""
_GROWTH, _SHRINKAGE, _LONGEST = 1.3, 0.5, 1.5
"""A particle's step changes by these factors when it is accepted and rejected, so that about 70% are accepted."""


@np.errstate(all="ignore")
def annealed(density: Integrand, extent: Extent, rng: np.random.Generator) -> Points:
    """Let particles settle into the peaks of the density. `extent` only sets the parameter's range and unit."""
    count = int(np.clip(_STEP_BUDGET / density.cost, _FEWEST, _MOST))
    ends = np.clip((np.array([extent.lower, extent.upper]) - extent.centre) / extent.width, -_FARTHEST, _FARTHEST)
    # Half of the particles move evenly in the parameter, if that is bounded, and the rest in its logarithm.
    even = (np.arange(count) % 2 == 0) & math.isfinite(extent.upper - extent.lower)
    first, last = np.where(even, np.array([[extent.lower], [extent.upper]]), np.arcsinh(ends)[:, None])

    def state(x: Array) -> tuple[Array, Array, Array]:
        """The first coordinate runs over the parameter's range in one unit, and is reflected at its ends."""
        phase = x[0] % 2
        place = first + (last - first) * np.where(phase < 1, phase, 2 - phase)
        arc = np.where(even, 0.0, place)
        values = np.where(even, place, extent.centre + extent.width * np.sinh(arc)).clip(extent.lower, extent.upper)
        heights, by_value, gradient = density.force(values, x[1:])
        stretch = np.where(phase < 1, 1, -1) * (last - first) * np.where(even, 1.0, extent.width * np.cosh(arc))
        return values, heights, np.vstack([by_value * stretch, gradient])

    softness = np.append(0, np.full(density.size, _PRIOR_WIDTH**-2))[:, None]

    def tempered(x: Array, heights: Array, gradient: Array, power: float) -> tuple[Array, Array]:
        pull = (1 - power) * softness * x
        return power * heights - (pull * x).sum(axis=0) / 2, power * gradient - pull

    x = np.vstack([rng.random(count), _PRIOR_WIDTH * rng.standard_normal((density.size, count))])
    (values, heights, gradient), steps = state(x), np.ones(count)
    units = np.append(_PARAMETER_STEP, np.full(density.size, (1 + density.size) ** (-1 / 6)))[:, None]
    for power in np.geomspace(_FIRST_POWER, 1, _STAGES):
        # Each particle keeps its own step, since the peaks differ in width.
        step, noise = units * steps, rng.standard_normal(x.shape)
        before, force = tempered(x, heights, gradient, power)
        trial = x + step * (noise + _capped(step * force / 2))
        found = state(trial)
        after, force = tempered(trial, *found[1:], power)
        back = (x - trial) / step - _capped(step * force / 2)
        gain = after - before + ((noise**2).sum(axis=0) - (back**2).sum(axis=0)) / 2
        accepted = (gain > -rng.exponential(size=count)) | np.isneginf(heights)
        x, values, heights, gradient = (
            np.where(accepted, new, old)
            for new, old in zip((trial, *found), (x, values, heights, gradient), strict=True)
        )
        steps = np.minimum(steps * np.where(accepted, _GROWTH, _SHRINKAGE), _LONGEST)
    return Points(values, x[1:], heights)[np.isfinite(heights)]


def _capped(drift: Array) -> Array:
    """Limit the drift to twice the length of the noise. Far from a peak, the whole gradient would only overshoot."""
    return drift / np.maximum(1, np.linalg.norm(drift, axis=0) / (2 * math.sqrt(len(drift))))
