"""Finds the narrow peaks, jumps and kinks of a prior that is known only by its values.

An adaptive integration sees only what falls near its nodes. So such a prior is first evaluated on a dense grid
that owes nothing to them, and every place where a polynomial fails to follow it becomes a landmark.
"""

import math
from functools import cache, lru_cache

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.priors import Prior
from bayeslimits.results.curve.coarse_scan import Span

_STEPS, _FARTHEST = 2**17, 1e6
"""Steps of the grid: even within a width of the likelihood's centre, and in proportion to the distance beyond."""
_STEPS_AT_END, _NEAREST = 2**14, 1e-14
"""Steps, even in the logarithm, of a second grid that closes in on an end of the range from one width away."""
_LONGEST, _SHORTEST = 1024, 16
"""Stretches of the grid are halved, from the first of these numbers of steps down to the second."""
_DEGREE = 8
_MISFIT, _ROUNDING = 1e-7, 1e-11
"""A stretch is smooth if the polynomial misses the log-density by no more than this, and its rounding."""
_MOST_STRETCHES = 1024
"""A density that is rough in more stretches than this is noisy, and halving them would never end."""
_FLOOR = -1e9
"""Stands in for the logarithm of zero."""


def landmarks_of(prior: Prior, span: Span) -> tuple[float, ...]:
    """The prior's own landmarks, and those that a scan of the span finds."""
    lower, upper = max(span.lower, prior.support[0]), min(span.upper, prior.support[1])
    if not prior.is_opaque or lower >= upper:
        return prior.landmarks
    # Rounded, so that the likelihoods of many toys share one scan.
    width = 2.0 ** round(math.log2(min(span.width, upper - lower)))
    centre = min(max(width * round(span.centre / width), lower), upper)
    return prior.landmarks + _scanned(prior, lower, upper, centre, width)


@lru_cache(maxsize=64)
def _scanned(prior: Prior, lower: float, upper: float, centre: float, width: float) -> tuple[float, ...]:
    first, last = np.arcsinh(np.clip((np.array([lower, upper]) - centre) / width, -_FARTHEST, _FARTHEST))
    # The ends themselves are left out, since a density need not exist there.
    grids = [centre + width * np.sinh(np.linspace(first, last, _STEPS + 3)[1:-1])]
    for end, inwards in ((lower, 1), (upper, -1)):
        if math.isfinite(end) and (nearest := max(_NEAREST * width, 1e-6 * abs(end))) < width / 2:
            grids.append(end + inwards * np.geomspace(nearest, width / 2, _STEPS_AT_END + 1))
    return tuple(np.concatenate([grid[_rough_places(prior.log_density(grid))] for grid in grids]).tolist())


def _rough_places(heights: Array) -> Array:
    """Positions that cut the heights into smooth stretches, and that enclose whatever is not smooth at any length."""
    heights = np.where(np.isfinite(heights), heights, _FLOOR)
    starts, steps, places = np.arange(0, len(heights) - 1, _LONGEST), _LONGEST, []
    while True:
        stretches, basis = heights[starts[:, None] + np.arange(steps + 1)], _basis(steps)
        misfits = np.abs(stretches - stretches @ basis @ basis.T)
        is_rough = misfits.max(axis=1) > _MISFIT + _ROUNDING * np.abs(stretches).max(axis=1)
        starts = starts[is_rough]
        places += [starts, starts + steps]
        if not 0 < len(starts) <= _MOST_STRETCHES:
            break
        if steps == _SHORTEST:
            places.append((starts[:, None] + np.arange(steps)).ravel())
            break
        steps //= 2
        starts = np.concatenate([starts, starts + steps])
    return np.unique(np.concatenate(places))


@cache
def _basis(steps: int) -> Array:
    """Orthonormal polynomials on evenly spaced points."""
    return np.linalg.qr(np.polynomial.chebyshev.chebvander(np.linspace(-1, 1, steps + 1), _DEGREE))[0]
