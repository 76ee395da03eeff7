"""A user's own PyMC model, as a description that can be simulated."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pymc as pm

from bayeslimits._core.checks import Array
from bayeslimits._core.messages import require_known
from bayeslimits._core.pymc_compat import copy_of
from bayeslimits.errors import InputError, NotApplicableError
from bayeslimits.inference.logdensity.user_model import statistics
from bayeslimits.inference.logdensity.user_model.forward import Forward
from bayeslimits.inference.logdensity.user_model.holding import hold
from bayeslimits.inference.logdensity.user_model.stacking import stacked
from bayeslimits.inference.logdensity.user_model.words import prior_words
from bayeslimits.models.base import Truth
from bayeslimits.models.constraints import Constraint, Fixed
from bayeslimits.models.pymc.statement import Statement
from bayeslimits.models.pymc.user_model import Custom
from bayeslimits.models.pymc.variables import poisson_mean
from bayeslimits.priors import Prior


@dataclass(frozen=True, repr=False, eq=False)
class Stacked(Custom):
    """The engines see the model with its like variables stacked. The user sees it as it was written."""

    def likelihood_statement(self) -> Statement:
        return stacked(super().likelihood_statement())

    def state(self, prior: Prior) -> Statement:
        return Custom(self._for_engines(), self.poi, **self.settings()).state(prior)

    def _for_engines(self) -> pm.Model:
        return self.likelihood_statement().model

    def to_pymc(self, prior: Any = None) -> pm.Model:
        return super().to_pymc() if prior is None else super().state(self.prior(prior)).model


@dataclass(frozen=True, repr=False, eq=False)
class OwnModel(Stacked):
    """`forward` draws its toys. In a toy, `column` takes the place of the data that `model` holds.

    `true_values` are those that toys give to some nuisances, by the names of single numbers.
    """

    forward: Forward = field(kw_only=True)
    column: tuple[float, ...] = ()
    true_values: tuple[tuple[str, float], ...] = ()

    def describe(self) -> tuple[str, ...]:
        priors = self.stated_priors()
        return ("A PyMC model", *([f"{name}: {words}" for name, words in priors.items()] or ["no nuisances"]))

    def stated_priors(self) -> dict[str, str]:
        forward, found = self.forward, {}
        for name, prior in forward.priors.items():
            size = f" ({prior.start.size} numbers)" * (prior.start.size > 1)
            found[name + size] = prior_words(forward.model[name], prior)
        return found

    @property
    def may_have_few_events(self) -> bool:
        plain = all(poisson_mean(own) is None and own.dtype.startswith("float") for own in self.model.observed_RVs)
        return not (plain and Custom.likelihood_statement(self).fisher)

    def likelihood_statement(self) -> Statement:
        return self.forward.toy_model.stacked if self.column else super().likelihood_statement()

    def graph_inputs(self) -> dict[str, Array]:
        inputs = self.forward.toy_model.inputs(np.array(self.column)[:, None]) if self.column else {}
        return {name: values[..., 0] for name, values in inputs.items()}

    def _for_engines(self) -> pm.Model:
        if self.column:
            return stacked(self.forward.toy_model.statement_of(np.array(self.column))).model
        return super()._for_engines()

    def with_data(self) -> pm.Model:
        if self.column:
            return self.forward.toy_model.statement_of(np.array(self.column)).model
        return super().with_data()

    def to_pymc(self, prior: Any = None) -> pm.Model:
        return self.with_data() if prior is None and self.column else super().to_pymc(prior)

    def with_observed(self, observed: Sequence[Any]) -> Self:
        return replace(self, column=tuple(observed))

    def with_constraints(self, constraints: Mapping[str, Constraint]) -> Any:
        """The model given that some numbers among its nuisances are `Fixed`. It can be fitted, but not simulated."""
        if not constraints:
            return self
        known = [name for names in self.forward.names.values() for name in names.flat]
        for name, constraint in constraints.items():
            require_known("nuisance", name, known)
            if not isinstance(constraint, Fixed):
                raise NotApplicableError(f"the prior of {name} is part of the PyMC model; change it there")
        model, held = self.with_data(), {name: constraint.nominal for name, constraint in constraints.items()}
        for name, names in self.forward.names.items():
            if not held.keys().isdisjoint(names.flat):
                hold(model[name], self.forward.held(name, held))
        return Stacked(model, self.poi, **self.settings())

    def without_bins(self, dropped: Collection[int]) -> Any:
        """The model without its observed variables at these positions. It can be fitted, but not simulated."""
        names = [self.forward.model.observed_RVs[position].name for position in dropped]
        return Stacked(copy_of(self.with_data(), names), self.poi, **self.settings())

    def simulate(self, truth: Truth, rng: np.random.Generator) -> Array:
        values = np.atleast_1d(np.asarray(truth[self.parameter.name], dtype=float))
        nuisances = {
            name: np.broadcast_to(self._true(truth, name), (*names.shape, len(values)))
            for name, names in self.forward.names.items()
        }
        return self.forward.repeats({self.poi: values} | nuisances, rng)

    def discrepancies(self, truth: Truth, rng: np.random.Generator) -> tuple[Array, Array]:
        return statistics.discrepancies(self.forward, {**truth, self.poi: truth[self.parameter.name]}, rng)

    def asimov(self, truth: Mapping[str, Any]) -> Self:
        """The model with the data and the auxiliary measurements that are expected at one true point.

        `truth` gives the parameter and each nuisance variable by name.
        """
        nuisances = {name: self._true(truth, name) for name in self.forward.names}
        point = self.forward.at(np.array([truth[self.parameter.name]], dtype=float), nuisances)
        return self.with_observed(self.forward.asimov(point).tolist())

    @staticmethod
    def _true(truth: Truth, name: str) -> Array:
        if name not in truth:
            raise InputError(f"the true values lack the nuisance {name!r}")
        return np.asarray(truth[name], dtype=float)
