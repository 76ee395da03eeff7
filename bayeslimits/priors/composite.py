"""Priors made from other priors: mixtures, and a prior on another variable."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from bayeslimits._core.checks import Array, positive
from bayeslimits.errors import InputError
from bayeslimits.priors.base import Context, Prior
from bayeslimits.priors.change_of_variable import Variable


@dataclass(frozen=True, repr=False)
class Mixture(Prior):
    """Pairs of a weight and a proper prior. A weight is that prior's share within the parameter's range."""

    parts: Sequence[tuple[float, Prior]]
    log_masses: tuple[float, ...] | None = field(default=None, compare=False, kw_only=True)

    def __post_init__(self) -> None:
        from bayeslimits.priors.parsing import as_prior

        parts = tuple((positive(weight, "a mixture's weight"), as_prior(prior)) for weight, prior in self.parts)
        object.__setattr__(self, "parts", parts)
        if not parts:
            raise InputError("a mixture needs at least one prior")

    def check_range(self, lower: float, upper: float, *, integer: bool) -> None:
        for _, prior in self.parts:
            prior.check_range(lower, upper, integer=integer)

    def bind(self, context: Context) -> Prior:
        parts = [(weight, prior.bind(context)) for weight, prior in self.parts]
        return Mixture(parts, log_masses=tuple(context.log_mass(prior) for _, prior in parts))

    def log_density(self, values: Array) -> Array:
        if self.log_masses is None:
            raise InputError("a mixture depends on the parameter's range; take it from likelihood.posterior(...).prior")
        total = np.full(values.shape, -np.inf)
        for (weight, prior), log_mass in zip(self.parts, self.log_masses, strict=True):
            inside = (values >= prior.support[0]) & (values <= prior.support[1])
            term = prior.log_density(values[inside]) + math.log(weight) - log_mass
            total[inside] = np.logaddexp(total[inside], term)
        return total

    @property
    def support(self) -> tuple[float, float]:
        return min(prior.support[0] for _, prior in self.parts), max(prior.support[1] for _, prior in self.parts)

    @property
    def landmarks(self) -> tuple[float, ...]:
        return tuple(x for _, prior in self.parts for x in (*prior.landmarks, *prior.support))

    @property
    def is_opaque(self) -> bool:
        return any(prior.is_opaque for _, prior in self.parts)

    @property
    def name(self) -> str:
        return "+".join(f"{weight:.15g}*{prior.name}" for weight, prior in self.parts)

    @property
    def words(self) -> str:
        return "a mixture of " + " and ".join(f"({prior.words}; weight {weight:g})" for weight, prior in self.parts)


@dataclass(frozen=True, repr=False)
class InVariable(Prior):
    """`prior` as a density in another variable: `InVariable(Flat(), Variable("m", 0.5))` is flat in the root."""

    prior: Prior
    variable: Variable
    spelling: str = field(default="", compare=False)

    def check_range(self, lower: float, upper: float, *, integer: bool) -> None:
        if integer:
            raise InputError("an integer parameter has probabilities, not a density in another variable")
        self.variable.require_one_to_one(lower)
        low, high = sorted(self.variable.of([lower, upper]))
        self.prior.check_range(low, high, integer=False)

    def bind(self, context: Context) -> Prior:
        if self.prior.bind(context) is not self.prior:
            raise InputError(
                f"{self.prior.name} cannot be put in another variable: the jeffreys and reference priors are the "
                "same in every variable, and a mixture takes the variable in each of its parts"
            )
        return self

    def log_density(self, values: Array) -> Array:
        with np.errstate(invalid="ignore"):
            return self.prior.log_density(self.variable.of(values)) + self.variable.log_slope(values)

    @property
    def support(self) -> tuple[float, float]:
        lower, upper = sorted(self.variable.parameter(self.prior.support))
        return float(lower), float(upper)

    @property
    def landmarks(self) -> tuple[float, ...]:
        return tuple(self.variable.parameter(self.prior.landmarks))

    @property
    def is_opaque(self) -> bool:
        return self.prior.is_opaque

    @property
    def name(self) -> str:
        return f"{self.prior.name}@{self.spelling or self.variable.name}"

    @property
    def words(self) -> str:
        return f"{self.prior.words}, in {self.variable.name}"
