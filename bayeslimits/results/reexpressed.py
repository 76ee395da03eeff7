"""A posterior in another variable v, with the density p(mu) |d mu / dv|."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import ImproperPosteriorError, InputError, NoAnswerError
from bayeslimits.priors.change_of_variable import Variable
from bayeslimits.results.numerics import Numerics
from bayeslimits.results.univariate.continuous import Distribution
from bayeslimits.results.univariate.propriety import Shape, Unsettled

_FLOORS = (1e-30, 1e-18)
"""Where zero goes to infinity, the parameter is cut off at these multiples of its median: a far and a near cut-off."""
_LANDMARK_STRIDE = 20
"""Every so many of the original's quadrature nodes mark out the new variable's range."""


class Reexpressed(Numerics):
    """The figures of the `original` posterior in another variable. `Posterior.in_terms_of` makes one."""

    def __init__(self, original: Numerics, variable: Variable) -> None:
        if original.parameter.integer:
            raise InputError("an integer parameter cannot be quoted in another variable")
        self.parameter = replace(
            original.parameter,
            lower=original.lower,
            upper=original.upper,
            insensitive=original.parameter.insensitive_value,
        ).in_terms_of(variable)
        self.original, self.variable = original, variable
        self.likelihood, self.prior = original.likelihood, original.prior
        self.refusals = original.refusals
        self.lower, self.upper = self.parameter.lower, self.parameter.upper
        self._mapped = cache(self._map)
        self._use(self._pairs)

    def log_density(self, values: Array) -> Array:
        original = self._in_parameter(values)
        with np.errstate(invalid="ignore"):
            return self.original.log_density(original) - self.variable.log_slope(original)

    def log_prior(self, values: Array) -> Array:
        original = self.variable.parameter(values)
        with np.errstate(invalid="ignore"):
            return self.original.log_prior(original) - self.variable.log_slope(original)

    def _in_parameter(self, values: Array) -> Array:
        return np.clip(self.variable.parameter(values), self.original.lower, self.original.upper)

    @property
    def _estimate(self) -> float:
        return float(self.variable.of(self.likelihood.estimate))

    @property
    def _shortfall(self) -> list[str]:
        return []

    @property
    def _stretches_zero(self) -> bool:
        """A logarithm or a negative power sends zero to infinity, which then needs two cut-offs of its own."""
        return self.variable.power <= 0 and self.original.lower == 0

    def long_tail(self, found: Unsettled) -> NoAnswerError:
        if not self._stretches_zero:
            return self.original.long_tail(found)
        return ImproperPosteriorError(
            f"there is no {found.what}: {self.variable.name} has no bound as {self.original.parameter.name} goes "
            "to zero, and the posterior does not vanish there fast enough"
        )

    def _pairs(self) -> Iterator[tuple[Shape, Shape]]:
        floors = _FLOORS if self._stretches_zero else (0.0, 0.0)
        for far, near in self.original.cut_offs.pairs():
            yield self._mapped(far, floors[0]), self._mapped(near, floors[1])

    def _map(self, shape: Shape, floor: float) -> Shape:
        lower = max(shape.lower, floor * float(shape.quantile(np.array([0.5]))[0]))
        ends = sorted(self.variable.of([lower, shape.upper]))
        return Distribution(self.log_density, ends[0], ends[1], self.variable.of(shape.nodes[::_LANDMARK_STRIDE]))
