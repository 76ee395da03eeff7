"""A user's own PyMC model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import pymc as pm
import pytensor.tensor as pt

from bayeslimits._core.pymc_compat import copy_of, set_starts
from bayeslimits.errors import NotApplicableError
from bayeslimits.models.base import Model
from bayeslimits.models.pymc.statement import Statement
from bayeslimits.models.pymc.variables import add_parameter, fisher_terms, is_symbolic
from bayeslimits.priors.base import Prior


@dataclass(frozen=True, repr=False, eq=False)
class Custom(Model):
    """A user's `model`, without the prior of its variable `poi` and the variables and potentials in `left_out`."""

    model: pm.Model
    poi: str
    left_out: tuple[str, ...] = ()

    def describe(self) -> tuple[str, ...]:
        return ("A PyMC model", f"nuisances: {', '.join(self.named_systematics()) or 'none'}")

    def named_systematics(self) -> tuple[str, ...]:
        names = (variable.name for variable in self.model.free_RVs)
        return tuple(name for name in names if name not in (self.poi, *self.left_out))

    def state(self, prior: Prior) -> Statement:
        if is_symbolic(prior):
            raise NotApplicableError(
                "the jeffreys prior of a PyMC model comes from its fit; pass fit(...).posterior('jeffreys').prior"
            )
        with self.with_data() as both:
            replacement = add_parameter(self.parameter, prior, f"{self.poi}_")
        starts, both.rvs_to_initial_values = both.rvs_to_initial_values, {}
        model = pm.do(both, {self.poi: pt.cast(replacement, both[self.poi].dtype) + 0})
        set_starts(model, starts)
        return Statement(model, model[f"{self.poi}_"], foreign=True)

    def with_data(self) -> pm.Model:
        """A copy of the PyMC model, without what is left out."""
        return copy_of(self.model, self.left_out)

    def likelihood_statement(self) -> Statement:
        model = copy_of(self.model, self.left_out) if self.left_out else self.model
        return Statement(model, model[self.poi], fisher=fisher_terms(model, model[self.poi]), foreign=True)

    def to_pymc(self, prior: Any = None) -> pm.Model:
        return copy_of(self.model) if prior is None else super().to_pymc(prior)
