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

# D'Agostini's choice for s²/sigma², which gives sigma/s a mean and a standard deviation near 1.
SCEPTICAL_SHAPE, SCEPTICAL_RATE = 1.3, 0.6


def _unbounded() -> Parameter:
    return Parameter(lower=-math.inf)


@dataclass(frozen=True, repr=False)
class Gaussian(Model):
    """`value +- sigma`, with the physical bounds in `parameter` (none by default).

    With `sigma_below`, the likelihood is a split normal: of that width below `value`, and `sigma` above.
    """

    value: float
    sigma: float
    sigma_below: float | None = None
    parameter: Parameter = field(default_factory=_unbounded, kw_only=True)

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
    """Independent measurements of one quantity.

    If `sceptical`, each true error sigma is itself uncertain, with (stated / sigma)² ~ Gamma(1.3, rate 0.6).
    Otherwise the result is the weighted mean.
    """

    values: Sequence[float]
    sigmas: Sequence[float]
    sceptical: bool = False
    names: Sequence[str] = ()
    parameter: Parameter = field(default_factory=_unbounded, kw_only=True)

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
    if not 1e-100 <= positive(sigma, "sigma") <= 1e100:
        raise InputError(f"sigma = {sigma:g} lies outside 1e-100 to 1e100; use another unit")
    if sigma < 1e-11 * abs(value):
        raise InputError(
            f"sigma = {sigma:g} is too small beside {value:g} for double precision; subtract a reference value first"
        )
