"""A posterior in another variable."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import ImproperPosteriorError, InputError, NoAnswerError
from bayeslimits.models.parameter import Parameter
from bayeslimits.priors import Prior
from bayeslimits.priors.change_of_variable import Variable
from bayeslimits.results.posterior import Posterior
from bayeslimits.results.univariate.continuous import Distribution
from bayeslimits.results.univariate.propriety import Shape, Unsettled

if TYPE_CHECKING:
    import xarray as xr


class Reexpressed(Posterior):
    """Made by `Posterior.in_terms_of`."""

    def __init__(self, original: Posterior, variable: Variable) -> None:
        if original.parameter.integer:
            raise InputError("an integer parameter cannot be quoted in another variable")
        variable.require_one_to_one(original._range[0])
        self._original, self._variable = original, variable
        self._likelihood, self._prior = original.likelihood, original.prior
        self._refusals = original._refusals
        self._mapped = cache(self._map)
        self._use(self._pairs)

    @property
    def parameter(self) -> Parameter:
        variable = self._variable
        insensitive = float(variable.of(max(self._original.parameter.insensitive_value, 0.0)))
        return Parameter(variable.name, *self._range, unit=variable.unit, label=variable.label, insensitive=insensitive)

    def in_terms_of(self, variable: Variable | str) -> Posterior:
        return self._original.in_terms_of(variable)

    def as_prior(self, label: str = "") -> Prior:
        return self._original.as_prior(label)

    def draws(self, **options: Any) -> xr.DataTree:
        from bayeslimits.results.draws import with_variable

        return with_variable(self._original.draws(**options), self._original.parameter, self._variable)

    def _log_density(self, values: Array) -> Array:
        original = self._in_parameter(values)
        with np.errstate(invalid="ignore"):
            return self._original._log_density(original) - self._variable.log_slope(original)

    def _in_parameter(self, values: Array) -> Array:
        return np.clip(self._variable.parameter(values), *self._original._range)

    @property
    def _range(self) -> tuple[float, float]:
        lower, upper = sorted(self._variable.of(self._original._range))
        return float(lower), float(upper)

    @property
    def _estimate(self) -> float:
        return float(self._variable.of(self._likelihood.estimate))

    @property
    def _shortfall(self) -> list[str]:
        return []

    @property
    def _stretches_zero(self) -> bool:
        """A logarithm or a negative power sends zero to infinity, which then needs two cut-offs of its own."""
        return self._variable.power <= 0 and self._original._range[0] == 0

    def _long_tail(self, found: Unsettled) -> NoAnswerError:
        if not self._stretches_zero:
            return self._original._long_tail(found)
        return ImproperPosteriorError(
            f"there is no {found.what}: {self._variable.name} has no bound as {self._original.parameter.name} goes "
            "to zero, and the posterior does not vanish there fast enough"
        )

    def _pairs(self) -> Iterator[tuple[Shape, Shape]]:
        floors = (1e-30, 1e-18) if self._stretches_zero else (0.0, 0.0)
        for main, competitor in self._original._cut_offs.pairs():
            yield self._mapped(main, floors[0]), self._mapped(competitor, floors[1])

    def _map(self, shape: Shape, floor: float) -> Shape:
        lower = max(shape.lower, floor * float(shape.quantile(np.array([0.5]))[0]))
        ends = sorted(self._variable.of([lower, shape.upper]))
        return Distribution(self._log_density, ends[0], ends[1], self._variable.of(shape.nodes[::20]))
