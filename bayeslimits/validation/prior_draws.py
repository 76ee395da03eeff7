"""Draws from a proper prior that never touch its `log_density`, so that calibration can find a fault in that."""

import math

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import InputError, NotApplicableError
from bayeslimits.models.parameter import Parameter
from bayeslimits.priors import Flat, InVariable, Mixture, Power, Prior
from bayeslimits.priors.wrapped import SciPyPrior


def prior_draws(prior: Prior, parameter: Parameter, number: int, rng: np.random.Generator) -> Array:
    """Independent draws from a proper prior, cut to the parameter's range.

    They never touch its `log_density`, so that calibration can find a fault in that.
    """
    prior.check_range(parameter.lower, parameter.upper, integer=parameter.integer)
    return _within(prior, parameter.lower, parameter.upper, parameter.integer, number, rng)


def _within(prior: Prior, lower: float, upper: float, integer: bool, number: int, rng: np.random.Generator) -> Array:
    lower, upper = max(lower, prior.support[0]), min(upper, prior.support[1])
    if lower >= upper:
        raise InputError(f"the prior {prior.name} has no weight within the parameter's range")
    match prior:
        case Mixture():
            weights = np.array([weight for weight, _ in prior.parts])
            parts = zip(prior.parts, rng.multinomial(number, weights / weights.sum()), strict=True)
            draws = [_within(part, lower, upper, integer, size, rng) for (_, part), size in parts]
            return rng.permutation(np.concatenate(draws))
        case InVariable():
            low, high = sorted(prior.variable.of([lower, upper]))
            return prior.variable.parameter(_within(prior.prior, low, high, False, number, rng))
        case Flat() if math.isfinite(upper - lower):
            if integer:
                return rng.integers(math.ceil(lower), math.floor(upper), number, endpoint=True).astype(float)
            return rng.uniform(lower, upper, number)
        case Power() if not integer:
            return _power_law(prior, lower, upper, rng.random(number))
        case SciPyPrior() if integer == prior.is_discrete:
            law = prior.distribution
            first, last = law.cdf(math.ceil(lower) - 1 if integer and math.isfinite(lower) else lower), law.cdf(upper)
            return (law.ppf if hasattr(law, "ppf") else law.icdf)(rng.uniform(first, last, number))
        case Flat():
            raise _improper(prior)
    cure = "a named family, a SciPy distribution, or a bounded flat or power prior"
    if integer:
        cure = "a bounded flat prior or a discrete SciPy distribution, as the parameter is an integer"
    raise NotApplicableError(
        f"calibration cannot draw from the prior {prior.name} without trusting its density; use {cure}"
    )


def _power_law(prior: Power, lower: float, upper: float, shares: Array) -> Array:
    power = prior.exponent + 1
    with np.errstate(divide="ignore"):
        first, last = np.array([lower, upper]) ** power if power else np.log([lower, upper])
    if not np.isfinite([first, last]).all():
        raise _improper(prior)
    places = first + (last - first) * shares
    return places ** (1 / power) if power else np.exp(places)


def _improper(prior: Prior) -> NotApplicableError:
    return NotApplicableError(
        f"calibration draws from the prior, and {prior.name} has no finite integral over the range; "
        "use a proper one, such as flat:LO,HI"
    )
