"""A user's own PyMC model."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import ancestors

from bayeslimits.errors import InputError, unknown
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Constraint, Gamma, LogNormal, Normal
from bayeslimits.models.parameter import Parameter
from bayeslimits.models.pymc_copy import copy_of, set_starts
from bayeslimits.models.statement import Statement
from bayeslimits.models.variables import add_parameter
from bayeslimits.priors.base import Prior
from bayeslimits.priors.pymc_forms import INTERPRETED, bounds_of, random_parents, sample_of
from bayeslimits.priors.wrapped import FromPyMC
from bayeslimits.values import Array

_LARGEST_INTEGER = 100_000


@dataclass(frozen=True, repr=False, eq=False)
class Custom(Model):
    """`model` with the prior of its variable `poi` taken out. Make one with `Custom.of`."""

    model: pm.Model
    poi: str

    @classmethod
    def of(cls, model: pm.Model, poi: str | Parameter | None) -> Custom:
        """A `Parameter` as `poi` adds a unit, a label, other variables or a narrower range."""
        names = [variable.name for variable in model.free_RVs]
        if poi is None:
            raise InputError(f"name the parameter of interest with poi=; the free variables are {', '.join(names)}")
        stated = poi if isinstance(poi, Parameter) else Parameter(poi, -math.inf)
        if stated.name not in names:
            raise unknown("free variable", stated.name, names)
        # A copy, so that data that the user sets later cannot change a finished result.
        model = copy_of(model)
        variable = model[stated.name]
        if variable.ndim:
            raise InputError(f"the parameter of interest must be one number, but {stated.name!r} is an array")
        if parents := random_parents(variable):
            raise InputError(
                f"{stated.name!r} has the random parent {parents[0].name!r}, so its prior cannot be taken out; "
                "give it a prior with fixed arguments"
            )
        if variable not in ancestors([*model.observed_RVs, *model.potentials]):
            raise InputError(f"no observed variable or potential depends on {stated.name!r}")
        for other in model.free_RVs:
            if other is not variable and not other.dtype.startswith("float"):
                raise InputError(f"the nuisance {other.name!r} is discrete; sum it out, for example with pm.Mixture")
        for observed in model.observed_RVs:
            _refuse_truncation(observed.name, model.rvs_to_values[observed])
        own = FromPyMC(variable)
        integer = not variable.dtype.startswith("float")
        lower, upper = _integer_support(own) if integer else own.support
        parameter = replace(stated, lower=max(lower, stated.lower), upper=min(upper, stated.upper), integer=integer)
        notes = tuple(
            f"The potential {potential.name!r} counts as likelihood, and stays under any prior."
            for potential in model.potentials
        )
        is_flat = variable.owner.op.name in ("flat", "half_flat", "uniform", "discrete_uniform")
        return cls(model, stated.name, parameter=parameter, priors=("flat",) if is_flat else (own,), notes=notes)

    def describe(self) -> tuple[str, ...]:
        others = ", ".join(variable.name for variable in self.model.free_RVs if variable.name != self.poi)
        return ("A PyMC model", f"nuisances: {others or 'none'}")

    def named_systematics(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.model.free_RVs if variable.name != self.poi)

    def state(self, prior: Prior) -> Statement:
        with copy_of(self.model) as both:
            replacement = add_parameter(self.parameter, prior, f"{self.poi}_")
        starts, both.rvs_to_initial_values = both.rvs_to_initial_values, {}
        model = pm.do(both, {self.poi: pt.cast(replacement, both[self.poi].dtype) + 0})
        set_starts(model, starts)
        return Statement(model, model[f"{self.poi}_"], foreign=True)

    def likelihood_statement(self) -> Statement:
        return Statement(self.model, self.model[self.poi], fisher=_fisher_terms(self.model), foreign=True)

    def to_pymc(self, prior: Any = None) -> pm.Model:
        return copy_of(self.model) if prior is None else super().to_pymc(prior)


def _refuse_truncation(name: str, data: Any) -> None:
    """PyMC casts fractional `pm.Data` to a discrete variable's type without a word."""
    if data.owner and data.dtype.startswith("int") and data.owner.inputs[0].dtype.startswith("float"):
        values = np.ravel(data.owner.inputs[0].eval(mode=INTERPRETED))
        if (fractional := values[values % 1 != 0]).size:
            raise InputError(f"{name!r} is discrete, but its data hold {fractional[0]:g}, which PyMC would cut off")


def _integer_support(prior: Prior) -> tuple[float, float]:
    centre = round(float(np.median(prior.landmarks or [0])))
    values = centre + np.arange(-_LARGEST_INTEGER, _LARGEST_INTEGER + 1)
    allowed = values[np.isfinite(prior.log_density(values))]
    lower = -math.inf if allowed[0] == values[0] else float(allowed[0])
    return lower, math.inf if allowed[-1] == values[-1] else float(allowed[-1])


def _fisher_terms(model: pm.Model) -> tuple[tuple[Any, Any], ...] | None:
    terms = []
    for variable in model.observed_RVs:
        kind = getattr(variable.owner.op, "name", None)
        if kind not in ("poisson", "normal", "binomial", "bernoulli"):
            return None
        *other, last = variable.owner.op.dist_params(variable.owner)
        each = pt.ones(model.rvs_to_values[variable].shape)
        if kind == "poisson":
            terms.append((each / last, last))
        elif kind == "normal":
            terms += [(each / last**2, other[0]), (2 * each / last**2, last)]
        else:
            terms.append((each * (other[0] if other else 1) / (last * (1 - last)), last))
    return None if model.potentials else tuple(terms)


def rough_shapes(variable: Any, transform: Any, start: Array) -> list[Constraint]:
    """For each element of a user's nuisance, a constraint with its bounds and about its place and width."""
    lower, upper = (np.broadcast_to(end, start.shape).ravel() for end in bounds_of(variable, transform))
    sample = sample_of(variable, 64)
    if sample is None or not np.isfinite(sample).all():
        centres, widths = start.ravel(), np.maximum(np.abs(start.ravel()), 1.0)
    else:
        low, centres, high = np.quantile(sample.reshape(len(sample), -1), [0.16, 0.5, 0.84], axis=0)
        widths = np.maximum((high - low) / 2, 1e-11 * np.abs(centres)) + 1e-300
    kind = getattr(variable.owner.op, "name", None)
    shapes: list[Constraint] = []
    for low, centre, width, high in zip(lower, centres, widths, upper, strict=True):
        if (low, high) == (0, math.inf) and centre > 0 and kind != "truncated_normal":
            shapes.append((LogNormal if kind == "lognormal" else Gamma)(centre, min(width, 3 * centre)))
        else:
            shapes.append(Normal(centre, width, low, high))
    return shapes


def starting_values(model: pm.Model) -> dict[Any, Array]:
    """Each free variable's starting value, untransformed."""
    from pymc.initial_point import make_initial_point_expression

    expressions = make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies=model.rvs_to_initial_values,
        return_transformed=False,
    )
    values = pm.pytensorf.compile([], expressions, mode=INTERPRETED, random_seed=0)()
    return {variable: np.asarray(value, dtype=float) for variable, value in zip(model.free_RVs, values, strict=True)}
