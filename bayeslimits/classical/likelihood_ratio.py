"""Intervals from the profile likelihood: the values at which -2 ln L lies within z**2 of its minimum.

The nuisances are maximised over, and z is the Gaussian quantile of the level. The coverage is exact only where the
likelihood is Gaussian.
"""

import math
from itertools import chain

import numpy as np

from bayeslimits.classical.base import ROUNDING, Classical, Method, Side
from bayeslimits.classical.inputs import two_sided_sigmas
from bayeslimits.errors import NotApplicableError
from bayeslimits.inference.profile import profile
from bayeslimits.inference.toys.interval_rules import IntervalRule
from bayeslimits.models.base import Model
from bayeslimits.results.likelihood import Likelihood

_MOST_SIGMAS = 6.001
"""A profile is followed until log L has fallen by 25. An end near that depth would be mistaken for a bound."""
_SLOPE_STEP = 1e-4
"""The step of the difference that gives the curve's slope, as a share of the peak's width."""


class LikelihoodRatio(Method):
    """The one method that applies to any model."""

    uses_profile = True

    def require(self, model: Model, side: Side, level: float) -> None:
        if side != "both" and level <= 0.5:
            raise NotApplicableError("has one-sided limits only at levels above 50%")
        if two_sided_sigmas(level) > _MOST_SIGMAS:
            raise NotApplicableError("has no intervals at levels beyond 6 sigma, where the profile is not computed")

    def results(self, model: Model, levels: list[float]) -> list[Classical]:
        likelihood = profile(model)
        return [_result(self.name, likelihood, level) for level in levels]


def _result(name: str, likelihood: Likelihood, level: float) -> Classical:
    pieces = IntervalRule("central", level).pieces(likelihood)
    lower, upper = pieces[0][0], pieces[-1][1]
    limits: tuple[float | None, float | None] = None, None
    notes = [f"{name} intervals are approximate, and undercover at small counts"] * likelihood.model.may_have_few_events
    if level > 0.5:
        limits = IntervalRule("lower", level).of(likelihood)[0], IntervalRule("upper", level).of(likelihood)[1]
    if math.isinf(lower) or math.isinf(upper):
        notes.append(f"{name} finds no end on one side, because the likelihood does not fall far enough")
    error = max(_crossing_error(likelihood, end) for end in (*chain(*pieces), *limits) if end is not None)
    return Classical(name, level, (lower, upper), *limits, error, tuple(notes), pieces)


def _crossing_error(likelihood: Likelihood, end: float) -> float:
    """The error of an end: the curve's errors there and at its peak, divided by its slope."""
    if not likelihood.parameter.lower < end < likelihood.parameter.upper:
        return 0.0
    # The slope is that of the nearest peak, which may be far narrower than the distance to the highest.
    step = _SLOPE_STEP * float(np.clip(likelihood.estimate - end, -likelihood.width, likelihood.width))
    at_end, further_in = likelihood.curve(np.array([end, end + step]))
    misfit = likelihood.curve.error_at(np.array([end, likelihood.estimate])).sum()
    return float(misfit * abs(step / (further_in - at_end))) + ROUNDING * abs(end)
