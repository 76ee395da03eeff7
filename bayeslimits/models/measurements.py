"""Gaussian measurements: one with physical bounds, or several that may disagree."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from bayeslimits._core.checks import finite, positive
from bayeslimits.errors import InputError
from bayeslimits.models.base import Model
from bayeslimits.models.parameter import Parameter
from bayeslimits.priors.base import Prior

if TYPE_CHECKING:
    from bayeslimits.models.pymc.statement import Statement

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

    def state(self, prior: Prior) -> Statement:
        from bayeslimits.models.pymc.measurements import state_gaussian

        return state_gaussian(self, prior)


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

    def state(self, prior: Prior) -> Statement:
        from bayeslimits.models.pymc.measurements import state_measurements

        return state_measurements(self, prior)


def _check_resolved(value: float, sigma: float) -> None:
    if not 1e-100 <= positive(sigma, "sigma") <= 1e100:
        raise InputError(f"sigma = {sigma:g} lies outside 1e-100 to 1e100; use another unit")
    if sigma < 1e-11 * abs(value):
        raise InputError(
            f"sigma = {sigma:g} is too small beside {value:g} for double precision; subtract a reference value first"
        )
