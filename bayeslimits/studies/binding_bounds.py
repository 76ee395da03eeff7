"""Finds the bounds of nuisances that move a limit. A file's bounds are often only a minimiser's box."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayeslimits._core.messages import some
from bayeslimits.errors import NoAnswerError
from bayeslimits.inference.engines.fitted_model import FittedModel
from bayeslimits.inference.fit import fit
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Constraint, Free, Gamma, Normal, Sideband
from bayeslimits.results.draws import NUISANCES
from bayeslimits.results.posterior import Posterior, numerics_of

if TYPE_CHECKING:
    import xarray as xr

_PRESSING = 0.03
"""A bound is tried if this share of the draws lie within half a standard deviation of it."""
_PILING_UP = 0.3
"""The range of a floating mass defines the search, and is tried only if this share of the draws pile up at its end."""
_MOST_TRIALS, _TRIAL_RTOL = 4, 3e-3
"""Each trial is a fit, so only the bounds that are pressed hardest get one, at a loose tolerance."""
_LARGE, _LARGE_RTOL = 20, 5e-3
"""With more nuisances than this a fit is long, so all the pressed bounds share one trial, at this tolerance."""
_NOTABLE, _SIGNIFICANT = 0.02, 3
"""A bound is named if it moves the limit by this share of the posterior's half-width, and by this many errors."""
_FACTOR_REACH, _FORMULA_REACH = 9.0, 0.25
"""A trial moves a bound out by this many times the range. A mass or a phase far outside its range means nothing."""


class _Pressed(NamedTuple):
    share: float
    name: str
    side: str
    bound: float
    wider: float


def binding_bounds(posterior: Posterior, draws: xr.DataTree, level: float) -> list[str]:
    """A sentence for each bound that moves the limit, with the limit that a wider bound gives."""
    model = posterior.likelihood.model
    is_fitted = isinstance(posterior.likelihood.joint_source, FittedModel)
    if not (is_fitted and model.floating and NUISANCES in draws["posterior"]):
        return []
    pressed = []
    for nuisance, values in zip(model.floating, np.asarray(draws["posterior"][NUISANCES]).T, strict=True):
        in_formula = nuisance.name in (model.folding.wild or ())
        for side, wider in _wider_bounds(nuisance.constraint, in_formula).items():
            bound = getattr(nuisance.constraint, side)
            share = float(np.mean(np.abs(values - bound) < values.std() / 2))
            if share > (_PILING_UP if in_formula else _PRESSING):
                pressed.append(_Pressed(share, nuisance.name, side, bound, wider))
    pressed.sort(key=lambda own: -own.share)
    is_large = len(model.floating) > _LARGE
    trials = [pressed] if is_large and pressed else [[own] for own in pressed[:_MOST_TRIALS]]
    notes = []
    for bounds in trials:
        widened = model
        for own in bounds:
            changed: dict[str, Any] = {own.side: own.wider}
            widened = widened.with_constraints({own.name: replace(widened.constraints[own.name], **changed)})
        if outcome := _outcome(posterior, widened, level, _LARGE_RTOL if is_large else _TRIAL_RTOL):
            notes.append(f"{_lead(bounds)}, {outcome}.")
    return notes


def _lead(bounds: list[_Pressed]) -> str:
    if len(bounds) > 1:
        listed = some((f"{own.name} at {own.bound:g}" for own in bounds), _MOST_TRIALS)
        return f"The bounds of {listed} move the limit. With all of them far wider"
    ((_, name, side, bound, wider),) = bounds
    change = f"With it at {wider:g}" if math.isfinite(wider) else "Without it"
    return f"The {side} bound of {name}, {bound:g}, moves the limit. {change}"


def _wider_bounds(constraint: Constraint, in_formula: bool) -> dict[str, float]:
    """Where a trial puts each finite bound. A bound at zero is physical, and is left alone."""
    if not isinstance(constraint, Free | Normal | Gamma | Sideband):
        return {}
    lower, upper = constraint.lower, constraint.upper
    ranges = _FORMULA_REACH if in_formula else _FACTOR_REACH
    reach = ranges * (upper - lower) if isinstance(constraint, Free) else math.inf
    wider = {"lower": max(lower - reach, 0.0) if lower > 0 else lower - reach, "upper": upper + reach}
    return {side: wider[side] for side, bound in (("lower", lower), ("upper", upper)) if 0 < abs(bound) < math.inf}


def _outcome(posterior: Posterior, widened: Model, level: float, rtol: float) -> str:
    """What becomes of the limit in the widened model; nothing if it hardly moves, or if there is none to move."""
    try:
        before, error = posterior.limit(level)
        width = float(np.ptp(numerics_of(posterior).rough_quantile(np.array([0.16, 0.84]))))
    except NoAnswerError:
        return ""
    try:
        likelihood = fit(widened, priors=[posterior.prior], levels=[level], rtol=rtol, seed=posterior.likelihood.seed)
        after, other_error = likelihood.posterior().limit(level)
    except NoAnswerError:
        return "no limit can be given"
    if abs(after - before) < max(_NOTABLE * width / 2, _SIGNIFICANT * math.hypot(error, other_error)):
        return ""
    return f"the {100 * level:.4g}% limit under the prior {posterior.prior.name} is {after:.3g} instead of {before:.3g}"
