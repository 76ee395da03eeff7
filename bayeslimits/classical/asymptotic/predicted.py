"""Asimov data for a kind of model that a user has defined, from the variables that its `observe` adds.

Their log-likelihood is the mean of the true one over repeats of the experiment. For Poisson, binomial and normal data
that needs only each distribution's arguments at the true point.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayeslimits.errors import NotApplicableError
from bayeslimits.models.base import Model, Truth
from bayeslimits.models.structure import Nuisance


@dataclass(frozen=True, repr=False, eq=False)
class Predicted(Model):
    """The experiment `original`, with the data that the values in `point` predict."""

    original: Model = field()
    point: Truth = field()

    @classmethod
    def of(cls, model: Model, point: Truth) -> "Predicted":
        peaking = {name: own.peaking_at(point[name]) for name, own in model.constraints.items()}
        fixed = {nuisance.name: nuisance.constraint.nominal for nuisance in model.nuisances}
        return cls(model.with_constraints(peaking), fixed | dict(point), **model.settings())

    @property
    def nuisances(self) -> tuple[Nuisance, ...]:
        return self.original.nuisances

    def describe(self) -> tuple[str, ...]:
        return self.original.describe()

    def observe(self, truth: Truth) -> None:
        import pymc as pm

        point = {name: pm.math.as_tensor(np.float64(value)) for name, value in self.point.items()}
        with pm.Model(model=None) as true:
            self.original.observe(point)
        with pm.Model(model=None) as tried:
            self.original.observe(truth)
        if tried.potentials:
            raise NotApplicableError(
                f"needs data that can be predicted, and {tried.potentials[0].name!r} is a potential"
            )
        for expected, variable in zip(true.observed_RVs, tried.observed_RVs, strict=True):
            each = pm.math.ones_like(tried.rvs_to_values[variable], dtype="float64")
            pm.Potential(variable.name, each * _mean_log_density(variable, expected))


def _mean_log_density(variable: Any, expected: Any) -> Any:
    """That of `variable`, up to a constant, for data that are distributed as `expected`."""
    import pymc as pm
    import pytensor.tensor as pt

    from bayeslimits._core.pymc_compat import distribution_of

    def times_log(weight: Any, x: Any) -> Any:
        return weight * pt.log(x + pt.eq(weight, 0))

    tried, true = (own.owner.op.dist_params(own.owner) for own in (variable, expected))
    match distribution_of(variable.owner.op):
        case pm.Poisson:
            return times_log(true[0], tried[0]) - tried[0]
        case pm.Normal:
            return -pt.log(tried[1]) - ((tried[0] - true[0]) ** 2 + true[1] ** 2) / (2 * tried[1] ** 2)
        case pm.Binomial | pm.Bernoulli:
            trials = true[0] if true[1:] else 1
            return trials * (times_log(true[-1], tried[-1]) + times_log(1 - true[-1], 1 - tried[-1]))
    raise NotApplicableError(f"needs Poisson, binomial or normal data, and {variable.name!r} is none of these")
