"""Where a likelihood is worth drawing or tabulating."""

import math

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import NotApplicableError
from bayeslimits.results.likelihood import Likelihood

LEAST_RATIO, _GREATEST_RATIO = 1e-4, 1e12
"""R is drawn down to the first. Above the second, its fall through 0.05 would be lost among the decades."""
_DROP = 7.0
"""A fall of ln L by this much is 3.7 sigma, just past the top of the plot of -2 ln L."""
_VISIBLE_CHANGE = 0.02
"""A logarithmic axis starts where R differs from 1 by this much, which is about the least that the eye sees."""
_LEAST_SPAN = 300
"""The least ratio of the ends of a logarithmic axis, so that the plateau at R = 1 is seen."""
_TAIL_WIDTHS = 8
"""A slowly falling tail is cut this many widths of the peak away, so that the peak keeps a fair part of the axis."""


def is_logarithmic(likelihood: Likelihood) -> bool:
    """Whether the parameter is a rate, whose R-function spans orders of magnitude."""
    parameter = likelihood.parameter
    return parameter.lower == parameter.insensitive_value == 0 and not parameter.integer


def ratio_points(likelihood: Likelihood, number: int) -> Array:
    """Values from where R is still 1 to where it has fallen below `LEAST_RATIO`."""
    parameter, peak = likelihood.parameter, likelihood.r(likelihood.estimate)
    if not peak < _GREATEST_RATIO:
        raise NotApplicableError(
            f"the data rule out {parameter.name} = {parameter.insensitive_value:g} so firmly that R exceeds "
            f"{_GREATEST_RATIO:g}; -2 ln L says the same more plainly"
        )
    first, last = _span(likelihood, math.log(peak / LEAST_RATIO) + 0.5)
    if not is_logarithmic(likelihood):
        return _between(likelihood, first, last, number)
    trial = last * np.logspace(-12, 0, 241)
    moved = trial[np.abs(likelihood.r(trial) - 1) > _VISIBLE_CHANGE]
    first = max(min(moved[0] if moved.size else last, last / _LEAST_SPAN), likelihood.reach[0])
    return np.geomspace(first, last, number).clip(first, last)


def log_likelihood_points(likelihood: Likelihood, number: int) -> Array:
    """Values around the maximum, out to more than three and a half sigma."""
    return _between(likelihood, *_span(likelihood, _DROP), number)


def _span(likelihood: Likelihood, drop: float) -> tuple[float, float]:
    """Where log L is within `drop` of its maximum, but not all of a tail that hardly falls."""
    first, last = np.clip(likelihood.within(drop), *likelihood.reach)
    low, high = likelihood.within(2.0)
    if math.isinf(high - low):
        low, high = np.nan_to_num([low, high], posinf=likelihood.centre, neginf=likelihood.centre)
    room = _TAIL_WIDTHS * max(high - low, likelihood.width)
    return float(max(first, low - room)), float(min(last, high + room))


def _between(likelihood: Likelihood, first: float, last: float, number: int) -> Array:
    if not likelihood.parameter.integer:
        return np.linspace(first, last, number)
    whole = np.unique(np.rint(np.linspace(math.floor(first) - 1, math.ceil(last), number)))
    return whole[(whole >= likelihood.reach[0]) & (whole <= likelihood.reach[1])]
