"""Tail probabilities of the Poisson distribution, accurate for any count and however far out.

SciPy's incomplete gamma function serves near the mean. Further out it underflows, and from a million counts
on its lower tail is wrong (by 4% at 1e7 counts and 4.6 sigma), so there the tail is integrated here.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from bayeslimits._core.checks import Array

_FAR_SIGMAS = 4.0
"""Beyond this many standard deviations from the mean, the tail is integrated here and not taken from SciPy."""
_STIRLING_FROM = 100.0
"""From this count on, three terms of Stirling's series are exact to rounding."""
_NODES, _WEIGHTS = special.roots_laguerre(24)


def log_poisson_cdf(n: ArrayLike, mean: ArrayLike) -> Array:
    """The log of the chance of `n` counts or fewer. The arguments broadcast; a negative mean gives NaN.

    >>> float(log_poisson_cdf(0, 800).round(9))
    -800.0
    """
    return _log_tail(n, mean, above=False)


def log_poisson_sf(n: ArrayLike, mean: ArrayLike) -> Array:
    """The log of the chance of more than `n` counts."""
    return _log_tail(n, mean, above=True)


def chance_outside(first: ArrayLike, last: ArrayLike, mean: ArrayLike) -> Array:
    """The chance of a count below `first` or above `last`."""
    return np.exp(log_poisson_cdf(np.asarray(first) - 1, mean)) + np.exp(log_poisson_sf(last, mean))


def _log_tail(n: ArrayLike, mean: ArrayLike, above: bool) -> Array:
    shape, x = np.broadcast_arrays(np.floor(np.asarray(n, dtype=float)) + 1, np.asarray(mean, dtype=float))
    result = np.full(shape.shape, np.nan)
    result[(shape <= 0) & (x >= 0)] = 0.0 if above else -np.inf
    regular = (shape > 0) & (x >= 0)
    far = regular & (x > 0) & np.isfinite(x) & (np.abs(x - shape) > _FAR_SIGMAS * np.sqrt(np.maximum(shape, abs(x))))
    near = regular & ~far
    with np.errstate(divide="ignore"):
        result[near] = np.log((special.gammainc if above else special.gammaincc)(shape[near], x[near]))
    if far.any():
        smaller = _log_smaller_tail(shape[far], x[far])
        result[far] = np.where((x[far] < shape[far]) == above, smaller, np.log1p(-np.exp(smaller)))
    return result[()]


def _log_smaller_tail(shape: Array, x: Array) -> Array:
    """The log of the area under the Gamma(shape) density on the side of `x` away from the peak.

    With t = x exp(w) and w = v / (x - shape), the integrand is exp(-v) times a slowly varying factor.
    """
    w = _NODES / (x - shape)[:, None]
    slow_part = np.exp(-x[:, None] * (np.expm1(w) - w)) @ _WEIGHTS
    return _log_kernel(shape, x) + np.log(slow_part / np.abs(x - shape))


def _log_kernel(shape: Array, x: Array) -> Array:
    """log(x**shape exp(-x) / Gamma(shape)), without subtracting terms of the size of shape * log(shape)."""
    stirling = np.log(shape / (2 * np.pi)) / 2 - 1 / (12 * shape) + 1 / (360 * shape**3) - 1 / (1260 * shape**5)
    at_peak = np.where(shape < _STIRLING_FROM, shape * np.log(shape) - shape - special.gammaln(shape), stirling)
    log_ratio = np.where(x > shape / 2, special.log1p((x - shape) / shape), np.log(x) - np.log(shape))
    return at_peak + (shape * log_ratio - (x - shape))
