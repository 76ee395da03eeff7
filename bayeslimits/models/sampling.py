"""Drawing a nuisance from its prior, and drawing anew the auxiliary measurement that the prior came from."""

from dataclasses import replace

import numpy as np
from scipy import special

from bayeslimits._core.checks import Array
from bayeslimits.models.constraints import Constraint, Fixed, Free, Gamma, LogNormal, Normal, Sideband, Uniform


def quantiles(constraint: Constraint, probabilities: Array) -> Array:
    """The prior's quantiles. A free or fixed nuisance stays at its nominal value."""
    if isinstance(constraint, Free | Fixed):
        return np.full(probabilities.shape, constraint.nominal)
    if isinstance(constraint, Uniform):
        return constraint.lower + (constraint.upper - constraint.lower) * probabilities
    if isinstance(constraint, LogNormal):
        return np.exp(constraint.log_mean + constraint.log_sd * special.ndtri(probabilities))
    ends = np.array([constraint.lower, constraint.upper])
    if isinstance(constraint, Normal):
        above, below = constraint.sd, constraint.sd_below or constraint.sd
        offsets = ends - constraint.mean
        first, last = np.where(
            offsets < 0,
            2 * below * special.ndtr(offsets / below),
            below + above * special.erf(offsets / above / 2**0.5),
        )
        area = first + (last - first) * probabilities
        with np.errstate(invalid="ignore"):
            lower, upper = special.ndtri(area / (2 * below)), special.ndtri((area - below + above) / (2 * above))
        values = constraint.mean + np.where(area < below, below * lower, above * upper)
    else:
        first, last = special.gammainc(constraint.shape, ends * constraint.rate)
        values = special.gammaincinv(constraint.shape, first + (last - first) * probabilities) / constraint.rate
    return np.clip(values, *ends)


def auxiliary_of(constraint: Constraint) -> float | None:
    """The measurement behind a constraint: a sideband's count, or the `x` of `x +- e`."""
    if isinstance(constraint, Sideband):
        return constraint.count
    return constraint.mean if isinstance(constraint, LogNormal | Gamma | Normal) else None


def redrawn(constraint: Constraint, truth: Array, rng: np.random.Generator) -> Array:
    """What `auxiliary_of` would be in repeats of the measurement, for each true value."""
    match constraint:
        case Sideband():
            return rng.poisson(truth * constraint.tau).astype(float)
        case Gamma():
            return np.maximum(rng.gamma(constraint.shape, truth / constraint.shape), 1e-100 * constraint.mean)
        case LogNormal():
            return truth * np.exp(constraint.log_sd * (rng.standard_normal(len(truth)) + constraint.log_sd / 2))
    assert isinstance(constraint, Normal)
    return truth - quantiles(Normal(0.0, constraint.sd, sd_below=constraint.sd_below), rng.random(len(truth)))


def with_auxiliary(constraint: Constraint, measured: float) -> Constraint:
    """The constraint that another measurement gives. A lognormal or gamma keeps its relative width."""
    match constraint:
        case Sideband():
            return replace(constraint, count=measured)
        case Gamma() | LogNormal():
            return replace(constraint, mean=measured, sd=constraint.sd * measured / constraint.mean)
        case Normal():
            return replace(constraint, mean=measured)
    return constraint


def arguments_with(constraint: Constraint, measured: Array) -> tuple[Array | float, Array | float]:
    """`arguments_of(with_auxiliary(...))` for many measurements at once."""
    match constraint:
        case Sideband():
            return measured + 1, constraint.tau
        case Gamma():
            return constraint.shape, constraint.shape / measured
        case LogNormal():
            return np.log(measured) - constraint.log_sd**2 / 2, constraint.log_sd
    assert isinstance(constraint, Normal)
    return measured, constraint.sd
