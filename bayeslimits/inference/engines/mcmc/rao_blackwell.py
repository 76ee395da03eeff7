"""Rao-Blackwellisation: each draw contributes the parameter's whole conditional density, and not just one value.

With the offsets u = z - t(x) from the nuisance transport held fixed, p(x | u) is proportional to p(x, t(x) + u).
Its mean over the draws is the marginal density of x, with far less scatter than a histogram of x has.
"""

from functools import cache

import numpy as np
from scipy.interpolate import CubicSpline

from bayeslimits._core.checks import Array, ArrayFunction
from bayeslimits.inference.modes.straightened import Straightened
from bayeslimits.inference.modes.transport import STATIONS, NuisanceTransport

CELLS = 160
"""The range of x is cut into this many equal cells, in each of which the log-density is taken to be linear."""
EDGES = np.linspace(-1, 1, CELLS + 1)
_WIDTH = 2 / CELLS
_FALL_PAST_WALL, _DEEPEST = 3, 1e4
"""Where the density is zero the spline lies this far below its lowest finite station, and never below -1e4, since a
cliff would make it ring."""
_LOWEST_LOG = -300
"""Keeps every cell's share above zero, so that any x can be proposed."""
_TAIL = 0.01
"""The tails beyond this probability are left out when transports are compared."""


@cache
def _spline_matrix() -> Array:
    return CubicSpline(STATIONS, np.eye(len(STATIONS)))(EDGES)


def resample(
    density: Straightened,
    transport: NuisanceTransport,
    log_prior: ArrayFunction,
    x: Array,
    offsets: Array,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """A Metropolis step in x at fixed offsets: the new x, and each draw's share of the cells (cells, draws).

    The proposal is a spline through the conditional density at the stations, and the shares start as that spline's.
    The probability of rejection is then moved from the proposed cell to the current one. This makes the mean of the
    shares exactly the posterior, however poor the spline is.
    """
    heights = density.log(transport.values(STATIONS)[None], transport(STATIONS)[:, :, None] + offsets[:, None])
    heights = heights - np.maximum(heights.max(axis=0), -1e300)
    floor = np.where(np.isfinite(heights), heights, 0.0).min(axis=0) - _FALL_PAST_WALL
    logs = _spline_matrix() @ np.maximum(heights, np.maximum(floor, -_DEEPEST)) + log_prior(EDGES)[:, None]
    logs = np.maximum(logs - logs.max(axis=0), _LOWEST_LOG)
    rise = np.diff(logs, axis=0) + 1e-12
    shares = np.exp(logs[:-1]) * np.expm1(rise) / rise
    shares /= shares.sum(axis=0)

    each = np.arange(len(x))
    cell = np.minimum((np.cumsum(shares, axis=0) < rng.random(len(x))).sum(axis=0), CELLS - 1)
    slope = rise[cell, each]
    proposed = EDGES[cell] + _WIDTH * np.log1p(rng.random(len(x)) * np.expm1(slope)) / slope
    home = np.minimum((x + 1) // _WIDTH, CELLS - 1).astype(int)

    def log_weight(place: Array, own: Array) -> Array:
        joint = density.log(transport.values(place)[None], (transport(place) + offsets)[:, :, None])[:, 0]
        return joint + log_prior(place) - logs[own, each] - rise[own, each] * (place - EDGES[own]) / _WIDTH

    with np.errstate(invalid="ignore"):
        chance = np.nan_to_num(np.exp(np.minimum(log_weight(proposed, cell) - log_weight(x, home), 0)))
    shares[cell, each] -= 1 - chance
    shares[home, each] += 1 - chance
    return np.where(rng.random(len(x)) < chance, proposed, x), shares


def scatter_along(
    density: Straightened, transport: NuisanceTransport, log_prior: ArrayFunction, x: Array, z: Array
) -> float:
    """How much the draws differ in their cumulative shares, with Anderson and Darling's weight on the tails."""
    below = np.cumsum(resample(density, transport, log_prior, x, z - transport(x), np.random.default_rng(0))[1], axis=0)
    mean = np.clip(below.mean(axis=1), _TAIL, 1 - _TAIL)
    return float(np.diff(mean, prepend=_TAIL) @ (below.var(axis=1) / (mean * (1 - mean))))
