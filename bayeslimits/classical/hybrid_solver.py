"""Solves the equation of the hybrid upper limits, given the averaged chance of so few counts."""

from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize.elementwise import bracket_root

from bayeslimits._core import checks
from bayeslimits._core.checks import Array
from bayeslimits.classical.inputs import counts, tail_chance
from bayeslimits.classical.root_finding import root
from bayeslimits.errors import NoAnswerError

_STRIDES = 6
"""The search doubles its stride in log(mu), so that six strides reach a factor of 1e55 on either side of the scale."""
_RELATIVE_TOLERANCE = 1e-11


class LogProbability(Protocol):
    """The log of the chance of `n` counts or fewer at `mu`, averaged over the nuisances.

    `n` and `mu` are one-dimensional float arrays of equal length. The chance must not rise with `mu`, and must
    be defined from zero to far beyond the limit; there, its log may be -inf.
    """

    def __call__(self, n: Array, mu: Array, /) -> Array: ...


def upper_limits(log_probability: LogProbability, n: ArrayLike, level: float, *, scale: float, relative: bool) -> Array:
    """For each count, the mu at which the averaged chance of so few counts is 1 - level.

    With `relative`, the chance is first divided by its value at mu = 0, which gives CLs. `scale` is a rough size for
    mu, in its own units. The limit is NaN where the chance starts below 1 - level, and where it never falls so low.
    """
    observed, scale = counts(n), checks.positive(scale, "the scale of the parameter")
    distinct, position = np.unique(observed, return_inverse=True)
    log_tail = np.log(tail_chance(level))
    without_signal = _checked(log_probability, distinct, np.zeros_like(distinct))
    if relative and np.isinf(without_signal).any():
        raise NoAnswerError("CLs is undefined, because the observed count has no chance at all without a signal")
    target = log_tail + (without_signal if relative else np.zeros_like(distinct))
    limits = np.where(without_signal == target, 0.0, np.nan)
    if (solvable := without_signal > target).any():
        limits[solvable] = _crossing(log_probability, distinct[solvable], target[solvable], scale)
    return limits[position].reshape(observed.shape)[()]


def _crossing(log_probability: LogProbability, n: Array, target: Array, scale: float) -> Array:
    """Where the log-chance, which starts above `target`, falls to it; NaN if it never does."""

    def excess(log_mu: Array, seen: Array, wanted: Array) -> Array:
        # The log-chance falls exponentially in log(mu); arcsinh straightens it, which saves calls.
        difference = _checked(log_probability, seen, scale * np.exp(log_mu)) - wanted
        return np.arcsinh(np.maximum(difference, -np.finfo(float).max))

    search = bracket_root(excess, -1.0, 1.0, args=(n, target), maxiter=_STRIDES)
    found = search.success
    if np.any(~found & (search.f_bracket[0] < 0)):
        raise NoAnswerError(f"the limit lies too far below the expected scale of {scale:g} to be found")
    low, high = (end[found] for end in search.bracket)
    limits = np.full_like(n, np.nan)
    limits[found] = scale * np.exp(root(excess, low, high, n[found], target[found], tolerance=_RELATIVE_TOLERANCE))
    return limits


def _checked(log_probability: LogProbability, n: Array, mu: Array) -> Array:
    result = np.asarray(log_probability(n, mu), dtype=float)
    if (undefined := np.isnan(result)).any():
        raise NoAnswerError(f"the chance of {n[undefined][0]:g} counts or fewer is undefined at {mu[undefined][0]:g}")
    return result
