"""What one draw of the nuisances says about the parameter: its whole conditional density, not just one value."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.interpolate import CubicSpline

from bayeslimits._core.checks import Array
from bayeslimits.inference.engines.mcmc.transport import STATIONS, NuisanceTransport
from bayeslimits.inference.modes.straightened import Straightened

CELLS = 160
EDGES = np.linspace(-1, 1, CELLS + 1)
_WIDTH = 2 / CELLS


@cache
def _spline_matrix() -> Array:
    return CubicSpline(STATIONS, np.eye(len(STATIONS)))(EDGES)


def resample(
    density: Straightened,
    transport: NuisanceTransport,
    log_prior: Callable[[Array], Array],
    x: Array,
    offsets: Array,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """A Metropolis step in x at fixed offsets: the new x, and each draw's share of the cells (cells, draws).

    The step proposes from a spline through the density at the stations. That spline, less the proposal and plus
    the old value in the measure that the step is rejected, has exactly the posterior as its mean, and it scatters
    far less than the draws themselves.
    """
    heights = transport.heights(density, offsets)
    heights = heights - np.maximum(heights.max(axis=0), -1e300)
    # Past a wall the spline falls gently, since a cliff would make it ring.
    floor = np.where(np.isfinite(heights), heights, 0.0).min(axis=0) - 3
    logs = _spline_matrix() @ np.maximum(heights, np.maximum(floor, -1e4)) + log_prior(EDGES)[:, None]
    logs = np.maximum(logs - logs.max(axis=0), -300)
    rise = np.diff(logs, axis=0) + 1e-12
    shares = np.exp(logs[:-1]) * np.expm1(rise) / rise
    shares /= shares.sum(axis=0)

    each = np.arange(len(x))
    cell = np.minimum((np.cumsum(shares, axis=0) < rng.random(len(x))).sum(axis=0), CELLS - 1)
    slope = rise[cell, each]
    proposed = EDGES[cell] + _WIDTH * np.log1p(rng.random(len(x)) * np.expm1(slope)) / slope
    home = np.minimum((x + 1) // _WIDTH, CELLS - 1).astype(int)

    def log_weight(place: Array, own: Array) -> Array:
        joint = density.log(transport.values(place)[None], (transport(place) + offsets)[:, :, None])[:, 0] + log_prior(
            place
        )
        return joint - logs[own, each] - rise[own, each] * (place - EDGES[own]) / _WIDTH

    with np.errstate(invalid="ignore"):
        chance = np.nan_to_num(np.exp(np.minimum(log_weight(proposed, cell) - log_weight(x, home), 0)))
    shares[cell, each] -= 1 - chance
    shares[home, each] += 1 - chance
    return np.where(rng.random(len(x)) < chance, proposed, x), shares


def scatter_along(
    density: Straightened, transport: NuisanceTransport, log_prior: Callable[[Array], Array], x: Array, z: Array
) -> float:
    """How much the draws differ in their cumulative shares, with Anderson and Darling's weight on the tails."""
    below = np.cumsum(resample(density, transport, log_prior, x, z - transport(x), np.random.default_rng(0))[1], axis=0)
    mean = np.clip(below.mean(axis=1), 0.01, 0.99)
    return float(np.diff(mean, prepend=0.01) @ (below.var(axis=1) / (mean * (1 - mean))))
