"""Quick integrals over the nuisances for many rows at once, each with few points and without refinement."""

import math

import numpy as np
from scipy.special import ndtri

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.density import LogDensity
from bayeslimits.inference.modes.newton import Modes

_WIDENING, _LARGEST_ARRAY = 0.3, 2**18
"""Points are spread this much wider than the Gaussian, shared out over the directions, in cache-sized batches."""


def normal_points(size: int, pairs: int, rng: np.random.Generator) -> Array:
    """Make scrambled Sobol points and their mirror images, shape (size, 2 * pairs)."""
    from scipy.stats import qmc

    half = ndtri(qmc.Sobol(size, rng=rng).random(pairs).T + 2.0**-31)
    return np.hstack([half, -half])


def averaged(log_weights: Array) -> tuple[Array, Array]:
    """Give the log of the mean weight in each row, and the effective share `mean(w)^2 / mean(w^2)`."""
    top = np.maximum(log_weights.max(axis=-1), -1e300)
    weights = np.exp(log_weights - top[..., None])
    mean = weights.mean(axis=-1)
    with np.errstate(all="ignore"):
        return np.log(mean) + top, np.nan_to_num(mean * mean / (weights * weights).mean(axis=-1), nan=1.0)


def about_modes(target: LogDensity, rows: Array, modes: Modes, normal: Array) -> tuple[Array, Array]:
    """Integrate by importance sampling from each row's own Laplace approximation, a little widened."""
    size, scale = target.size, 1 + _WIDENING / math.sqrt(target.size)
    roots = np.linalg.cholesky(modes.precision)
    log_factor = size * math.log(scale * math.sqrt(2 * math.pi)) - np.log(np.diagonal(roots, 0, 1, 2)).sum(axis=1)
    axes, step, parts = np.linalg.inv(roots).mT * scale, max(1, _LARGEST_ARRAY // normal.size), []
    for own in (slice(start, start + step) for start in range(0, len(roots), step)):
        z = modes.z[:, own, None] + (axes[own] @ normal).transpose(1, 0, 2)
        parts.append(averaged(target.log(rows[:, own], z) + (normal * normal).sum(axis=0) / 2 + log_factor[own, None]))
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
