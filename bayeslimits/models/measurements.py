"""Gaussian measurements: one with physical bounds, or several that may disagree."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array, finite, positive
from bayeslimits.errors import InputError, NotApplicableError
from bayeslimits.models.base import Measurement, Model, Truth
from bayeslimits.models.parameter import Parameter

SCEPTICAL_SHAPE, SCEPTICAL_RATE = 1.3, 0.6
"""D'Agostini's choice for (stated / true)², which gives true / stated a mean and a standard deviation near 1."""
_UNBOUNDED = Parameter(lower=-math.inf)
_LARGEST_SIGMA, _FINEST = 1e100, 1e-11
"""An error must be safe to square, and must span many rounding steps of its value."""


@dataclass(frozen=True, repr=False)
class Gaussian(Model):
    """One Gaussian measurement of the parameter.

    The physical bounds, such as zero for a squared mass, belong in `parameter`. By default there are none.

    Parameters
    ----------
    value, sigma : float
        The measured value, which may lie outside the bounds, and its error.
    sigma_below : float, optional
        Another error below `value`. The likelihood is then a split normal that is continuous at its peak.

    Examples
    --------
    >>> import bayeslimits as bl
    >>> measured = bl.Gaussian(0.0, 1.0, parameter=bl.Parameter("m2", lower=0))
    >>> round(bl.fit(measured).posterior().upper_limit(0.95), 2)
    1.96
    """

    value: float
    sigma: float
    sigma_below: float | None = None
    parameter: Parameter = field(default=_UNBOUNDED, kw_only=True)

    def __post_init__(self) -> None:
        finite(self.value, "the measured value")
        for sigma in (self.sigma, self.sigma if self.sigma_below is None else self.sigma_below):
            _check_resolved(self.value, sigma)

    def landmarks(self) -> tuple[float, ...]:
        return (self.value,)

    @property
    def is_linear(self) -> bool:
        return True

    def describe(self) -> tuple[str, ...]:
        error = f"± {self.sigma:g}" if self.sigma_below is None else f"+{self.sigma:g} -{self.sigma_below:g}"
        return (f"Gaussian measurement {self.value:.12g} {error} {self.parameter.unit}".rstrip(),)

    def observe(self, truth: Truth) -> Sequence[tuple[Any, Any]]:
        import pymc as pm

        above, below = np.float64(self.sigma), np.float64(self.sigma_below or self.sigma)

        def split_normal(value: Any, mean: Any) -> Any:
            return -0.5 * pm.math.sqr((value - mean) / pm.math.switch(mean < value, below, above))

        mean, value = truth[self.parameter.name], np.array([self.value], dtype=float)
        if below == above:
            pm.Normal("measured_value", mean, above, observed=value)
        else:
            pm.CustomDist("measured_value", mean, logp=split_normal, observed=value)
        return ((1 / (above * below), mean),)

    def as_measurement(self) -> Measurement:
        if self.sigma_below not in (None, self.sigma):
            raise NotApplicableError(
                "needs a symmetric error: unequal ones describe the likelihood, but not how repeated measurements "
                "scatter"
            )
        return Measurement(self.value, self.sigma)

    def simulate(self, truth: Truth, rng: np.random.Generator) -> Array:
        return np.atleast_2d(rng.normal(truth[self.parameter.name], self.as_measurement().sigma))

    def with_observed(self, observed: Sequence[float]) -> Gaussian:
        (value,) = observed
        return replace(self, value=value)

    def discrepancies(self, truth: Truth, rng: np.random.Generator) -> tuple[Array, Array]:
        means = truth[self.parameter.name]
        sigma = np.where(means < self.value, self.sigma_below or self.sigma, self.sigma)
        return ((self.value - means) / sigma) ** 2, rng.chisquare(1, len(means))


@dataclass(frozen=True, repr=False)
class Measurements(Model):
    """Several independent Gaussian measurements of one quantity.

    Parameters
    ----------
    values, sigmas : sequence of float
        The measured values and their stated errors.
    sceptical : bool
        If true, each true error is itself uncertain, with (stated / true)² ~ Gamma(1.3, rate 0.6), so that an outlier
        pulls less. Otherwise the result is the weighted mean.
    names : sequence of str
        Names for the measurements in a report.

    Examples
    --------
    >>> Measurements([1.0, 2.0], [0.5, 0.5]).weighted_mean[0]
    1.5
    """

    values: Sequence[float]
    sigmas: Sequence[float]
    sceptical: bool = False
    names: Sequence[str] = ()
    parameter: Parameter = field(default=_UNBOUNDED, kw_only=True)

    def __post_init__(self) -> None:
        for name in ("values", "sigmas", "names"):
            object.__setattr__(self, name, tuple(getattr(self, name)))
        if not self.values or len(self.values) != len(self.sigmas):
            raise InputError(f"{len(self.values)} values were given with {len(self.sigmas)} errors")
        for value, sigma in zip(self.values, self.sigmas, strict=True):
            _check_resolved(finite(value, "a measured value"), sigma)

    @property
    def weighted_mean(self) -> tuple[float, float]:
        """The plain weighted mean and its error."""
        smallest = min(self.sigmas)
        weights = [(smallest / sigma) ** 2 for sigma in self.sigmas]
        total = math.fsum(weights)
        mean = math.fsum(weight * value for weight, value in zip(weights, self.values, strict=True)) / total
        return mean, smallest / math.sqrt(total)

    def landmarks(self) -> tuple[float, ...]:
        return tuple(sorted(set(self.values))) if self.sceptical else ()

    @property
    def is_linear(self) -> bool:
        return True

    def describe(self) -> tuple[str, ...]:
        mean, error = self.weighted_mean
        digits = max(0, 1 - math.floor(math.log10(error)))
        return (
            f"{'Sceptical' if self.sceptical else 'Plain'} combination of {len(self.values)} measurements",
            f"plain weighted mean: {round(mean, digits):.15g} ± {error:.2g} {self.parameter.unit}".rstrip(),
        )

    def observe(self, truth: Truth) -> Sequence[tuple[Any, Any]]:
        import pymc as pm

        mean, (values, sigmas) = truth[self.parameter.name], np.array([self.values, self.sigmas], dtype=float)
        if self.sceptical:
            # A normal whose precision is gamma-distributed is a Student t, so the true errors integrate out exactly.
            scales = sigmas * np.sqrt(SCEPTICAL_RATE / SCEPTICAL_SHAPE)
            pm.StudentT("measured_values", nu=2 * SCEPTICAL_SHAPE, mu=mean, sigma=scales, observed=values)
        else:
            pm.Normal("measured_values", mean, sigmas, observed=values)
        # Only constancy matters: a location parameter's information does not depend on it.
        return ((np.sum(sigmas**-2.0), mean),)

    def as_measurement(self) -> Measurement:
        if self.sceptical:
            raise NotApplicableError("needs known Gaussian errors, and a sceptical combination doubts them")
        return Measurement(*self.weighted_mean)

    def discrepancies(self, truth: Truth, rng: np.random.Generator) -> tuple[Array, Array]:
        squares = ((np.array(self.values) - truth[self.parameter.name][:, None]) / self.sigmas) ** 2
        if not self.sceptical:
            return squares.sum(axis=1), rng.chisquare(len(self.values), len(squares))
        shape = squares.shape
        repeated = rng.standard_normal(shape) ** 2 / rng.gamma(SCEPTICAL_SHAPE, 1 / SCEPTICAL_RATE, shape)
        real, repeats = (np.log1p(own / (2 * SCEPTICAL_RATE)).sum(axis=1) for own in (squares, repeated))
        return real, repeats


def _check_resolved(value: float, sigma: float) -> None:
    if not 1 / _LARGEST_SIGMA <= positive(sigma, "sigma") <= _LARGEST_SIGMA:
        raise InputError(f"sigma = {sigma:g} lies outside 1e-100 to 1e100; use another unit")
    if sigma < _FINEST * abs(value):
        raise InputError(
            f"sigma = {sigma:g} is too small beside {value:g} for double precision; subtract a reference value first"
        )
