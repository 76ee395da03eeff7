"""The two ordinary fits behind a surface: of each parameter, with the other as a nuisance under a flat prior.

Each searches the whole model for peaks in its own way. They show where the surface must reach, and their curves are
a check on its marginals that shares neither its modes nor its patches.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import (
    BayesLimitsError,
    ImproperPosteriorError,
    IntegrationError,
    NoAnswerError,
    NotApplicableError,
)
from bayeslimits.inference.engines.base import pilot_likelihood
from bayeslimits.inference.laplace.approximation import LaplaceApproximation
from bayeslimits.inference.laplace.coarse_scans import depth_for
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.inference.logdensity.per_bin import collapsed
from bayeslimits.inference.modes.mode_path import ModePath
from bayeslimits.inference.search.explore import explore
from bayeslimits.inference.surface.plane import Plane
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Fixed, Free, Uniform
from bayeslimits.models.curve_only import Described
from bayeslimits.models.pair import Pair
from bayeslimits.models.parameter import Parameter
from bayeslimits.priors import Flat, Prior
from bayeslimits.priors.joint import PairPrior
from bayeslimits.results.curve.from_table import CurveOnly
from bayeslimits.results.curve.piecewise import flat_curve
from bayeslimits.results.diagnostics import Diagnostics
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.posterior import numerics_of
from bayeslimits.results.univariate.errors import allowed_error

_TESTED = np.array([0.05, 0.95])
"""The quantiles that must not move with the cut-off. The median of an endless plateau does not."""
_PRIOR_TAIL, _MARGIN = 1e-7, 0.25
"""A proper prior reaches to this quantile at either end, and by this share of that range further."""
_FAR_WIDTHS, _NEAR_WIDTHS = np.array([30.0, 100.0]), np.array([0.0, 0.01])
"""The distances, in widths, between which a ridge is measured if the likelihood does not fall, and if it seems to."""
_LONGEST_RIDGE = 1e3
"""Rounding ends every ridge somewhere. One that is 1e5 times as long as it is thick is taken to be endless."""
_LEVEL = 0.01
"""A ridge is level if log L changes by less than this along it."""
_PROBABILITIES = np.array([0.002, 0.01, 0.05, 0.16, 0.3, 0.5, 0.7, 0.84, 0.95, 0.99, 0.998])
_ALLOWED_ERRORS, _SLACK = 4, 2e-4
"""Two marginals agree if these quantiles do, within so many of their errors and this much probability."""


@dataclass(frozen=True)
class Side:
    """The search of one parameter's model, its curve in Laplace's approximation, and the other's name in it."""

    laplace: LaplaceApproximation
    pilot: Likelihood
    other: str


def explored(pair: Pair, rng: np.random.Generator) -> tuple[Side, Side]:
    """Both sides over the whole ranges or, if the likelihood does not confine them, as far as the priors reach."""
    try:
        return _side(pair, 0, rng), _side(pair, 1, rng)
    except NoAnswerError:
        priors = [pair.pair_prior(prior) for prior in pair.priors]
        narrowed = [_within_priors(own, axis, priors) for axis, own in enumerate(pair.parameters)]
        if tuple(narrowed) == pair.parameters:
            raise
    pair = pair.with_parameters(narrowed)
    return _side(pair, 0, rng), _side(pair, 1, rng)


def _side(pair: Pair, axis: int, rng: np.random.Generator) -> Side:
    model, other = _with_other_flat(pair.models[axis], pair.models[1 - axis])
    density, names = Density(replace(model, priors=("flat",), levels=pair.levels)), pair.names[:: -1 if axis else 1]
    cure = "Give a range with --range, or a prior with a finite integral; the result then depends on that choice"
    try:
        laplace = explore(collapsed(density), depth_for(density.size), rng)
    except NoAnswerError as error:
        if repr(other) not in str(error):
            raise type(error)(f"in the search along {names[0]}, {error}") from None
        ridge = _along_ridge(names[1], _level_ridge(density, other), names[0])
        raise ImproperPosteriorError(
            f"the posterior is improper in the direction of {names[1]}{ridge}: the data do not confine it, alone or "
            f"together with other free parameters. {cure}"
        ) from None
    side = Side(laplace, pilot_likelihood(laplace), other)
    try:
        numerics_of(side.pilot.posterior(Flat())).accuracy(_TESTED)
        slope = _endless_ridge(side, _NEAR_WIDTHS, _LONGEST_RIDGE)
        if slope is None:
            return side
    except ImproperPosteriorError:
        slope = _endless_ridge(side, _FAR_WIDTHS, 1.0)
    ridge = _along_ridge(names[1], slope, "it")
    raise ImproperPosteriorError(
        f"the posterior is improper in the direction of {names[0]}{ridge}: with {names[1]} integrated out, the "
        f"likelihood falls too slowly that way, or not at all. {cure}"
    )


def _along_ridge(name: str, slope: float | None, per: str) -> str:
    return f", along the ridge on which {name} changes by {slope:.2g} per unit of {per}" if slope else ""


def _level_ridge(density: Density, other: str) -> float | None:
    """The slope of a ridge on which the other parameter undoes this one, if a fit near no signal shows one."""
    values = density.model.parameter.insensitive_value + np.arange(2.0)
    if not values[1] < density.model.parameter.upper:
        return None
    modes, index = ModePath(density).at(values), density.names.index(other)
    is_thin = abs(np.diff(modes.z[index])[0]) > np.sqrt(np.linalg.inv(modes.precision)[:, index, index].max())
    if not (is_thin and modes.converged.all() and np.ptp(modes.log_mass) < _LEVEL):
        return None
    return float(np.diff(Plane(density, other, 1.0).split(values, modes.z)[0][1])[0])


def _endless_ridge(side: Side, widths: Array, length: float) -> float | None:
    """The slope of a ridge that runs off to infinity, if it moves by `length` thicknesses between these `widths`."""
    laplace, coarse = side.laplace, side.laplace.coarse
    if side.other not in laplace.density.names or math.isfinite(coarse.upper - coarse.lower):
        return None
    is_up = math.isinf(coarse.upper) and (math.isfinite(coarse.lower) or coarse.drops[-1] <= coarse.drops[0])
    values = coarse.centre + (1 if is_up else -1) * coarse.width * widths
    modes, index = laplace.mode_paths[0].at(values), laplace.density.names.index(side.other)
    thickness = math.sqrt(np.linalg.inv(modes.precision)[:, index, index].max())
    points = Plane(laplace.density, side.other, 1.0).split(values, modes.z)[0]
    if not (abs(np.diff(modes.z[index])[0]) > length * thickness and abs(points[1, 1]) > 2 * abs(points[1, 0])):
        return None
    return float(np.diff(points[1])[0] / np.diff(values)[0])


def _with_other_flat(model: Model, other: Model) -> tuple[Model, str]:
    """The model in which the other parameter has its range and no prior, and that one's name there."""
    parameter = other.parameter
    if (stated := {own.name: own.constraint for own in model.nuisances}.get(parameter.name)) is None:
        from bayeslimits.inference.logdensity.user_model.reader import from_pymc

        statement = other.state(Flat())
        return from_pymc(statement.model, model.parameter), statement.parameter.name
    ends = {"lower": parameter.lower, "upper": parameter.upper}
    if isinstance(stated, Fixed):
        # A file may fix what it sets free once that is the parameter of interest.
        stated = other.parameter_constraint or Free.within(**ends)
    if (stated.lower, stated.upper) == (parameter.lower, parameter.upper):
        pass
    elif isinstance(stated, Free | Uniform):
        stated = Free(min(max(stated.nominal, parameter.lower), parameter.upper), **ends)
    elif "lower" in vars(stated):
        stated = replace(stated, **ends)  # type: ignore[arg-type]
    else:
        raise NotApplicableError(
            f"{parameter.name} is {stated}, which takes no range; confine it by a prior, flat:LO,HI"
        )
    return model.with_constraints({parameter.name: stated}), parameter.name


def _within_priors(parameter: Parameter, axis: int, priors: list[PairPrior]) -> Parameter:
    """The parameter, with an endless range cut to where these priors have weight."""
    ends = np.array([_reach_of(own.each[axis], parameter, np.array(own.landmarks(axis))) for own in priors])
    lower = parameter.lower if math.isfinite(parameter.lower) else float(ends.min())
    upper = parameter.upper if math.isfinite(parameter.upper) else float(ends.max())
    if (lower, upper) == (parameter.lower, parameter.upper):
        return parameter
    return replace(parameter, lower=lower, upper=upper, insensitive=parameter.insensitive_value)


def _reach_of(prior: Prior, parameter: Parameter, joint: Array) -> Array:
    whole = np.clip(prior.support, parameter.lower, parameter.upper)
    if np.isfinite(whole).all():
        return whole
    if joint.size:
        ends = np.array([joint.min(), joint.max()])
    else:
        marks = np.clip(prior.landmarks or [0.0], *whole)
        model, nothing_seen = Described((), parameter=parameter), flat_curve(parameter.lower, parameter.upper)
        place = float(np.median(marks)), float(np.ptp(marks)) or 1.0
        blank = Likelihood(model, nothing_seen, *place, 0.0, "", 0, Diagnostics(), CurveOnly())
        try:
            numerics = numerics_of(blank.posterior(prior))
            numerics.accuracy(_TESTED)
            ends = numerics.rough_quantile(np.array([_PRIOR_TAIL, 1 - _PRIOR_TAIL]))
        except BayesLimitsError:
            return whole
    return np.clip(ends + _MARGIN * np.ptp(ends) * np.array([-1, 1]), *whole)


def can_check(fitted: Likelihood) -> bool:
    """Whether a side's curve is precise enough to disagree with a wrong surface."""
    values, errors, _, spread, _ = numerics_of(fitted.posterior(Flat())).accuracy(_PROBABILITIES)
    return bool(np.median(errors / allowed_error(values, spread)) <= 1)


def require_agreement(fitted: Likelihood, marginal: Likelihood) -> None:
    """Refuse unless a side's curve and the surface's marginal give one posterior over the side's range."""
    prior = Flat(fitted.parameter.lower, fitted.parameter.upper)
    ours = marginal.posterior(prior)
    values, errors, *_ = numerics_of(fitted.posterior(prior)).accuracy(_PROBABILITIES)
    margins = _ALLOWED_ERRORS * (errors + numerics_of(ours).accuracy(_PROBABILITIES)[1])
    excess = np.maximum(ours.cdf(values - margins) - _PROBABILITIES, _PROBABILITIES - ours.cdf(values + margins))
    if excess.max() > _SLACK:
        name, worst = marginal.parameter.name, excess.argmax()
        raise IntegrationError(
            f"the surface puts {ours.cdf(values[worst]):.2%} of the probability below {name} = {values[worst]:.4g}, "
            f"and a fit of {name} alone {_PROBABILITIES[worst]:.2%}, so one of them lacks a part of the likelihood. "
            "Hold the nuisances that have several modes at a value, or narrow the ranges to the peaks that matter"
        )
