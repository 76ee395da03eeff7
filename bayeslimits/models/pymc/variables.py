"""The parameter and the nuisances as PyMC variables."""

from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import ancestors, graph_replace

from bayeslimits._core.checks import Array
from bayeslimits._core.messages import ADVICE
from bayeslimits._core.pymc_compat import distribution_of
from bayeslimits.errors import InputError, NotApplicableError
from bayeslimits.models.constraints import Constraint, Fixed
from bayeslimits.models.parameter import Parameter
from bayeslimits.models.pymc.statement import Statement
from bayeslimits.models.structure import Nuisance
from bayeslimits.priors.base import Prior
from bayeslimits.priors.objective import Jeffreys
from bayeslimits.priors.pymc_forms import flat_within, whole_within

type Fisher = Sequence[Sequence[Any]]

REAL_POISSON = "RealPoisson"


def state_observed(
    description: Parameter, prior: Prior, nuisances: Sequence[Nuisance], observe: Callable[[dict[str, Any]], Any]
) -> Statement:
    """The parameter and the named nuisances, with the observed variables that `observe` adds to them."""
    with pm.Model(model=None) as model:
        parameter = add_parameter(description, prior, pymc_name(description.name))
        floating = {n.name: n.constraint for n in nuisances if not isinstance(n.constraint, Fixed)}
        names, inputs, nominal = add_nuisances(floating)
        truth = {n.name: pt.constant(np.float64(n.constraint.nominal)) for n in nuisances}
        truth |= {name: variable[i] for variable, own in names.items() for i, name in enumerate(own)}
        value = truth[description.name] = pt.cast(parameter, "float64")
        fisher = observe(truth) or fisher_terms(model, parameter)
        for extra in set(model.free_RVs) - {parameter, *names}:
            raise InputError(f"observe() added {extra.name!r} without data; make it a field that holds a constraint")
        add_jeffreys(prior, parameter, value, fisher, nominal)
    return Statement(model, parameter, names, inputs, fisher=fisher)


def add_nuisances(
    constraints: Mapping[str, Constraint], last: Container[str] = ()
) -> tuple[dict[Any, Any], dict[str, Any], dict[Any, Any]]:
    """One vector for each family, and after those one for its members in `last`.

    Returns `Statement.names`, `Statement.inputs`, and each vector's nominal value.
    """
    families: dict[str, dict[str, Constraint]] = {}
    for name, constraint in sorted(constraints.items(), key=lambda item: item[0] in last):
        families.setdefault("per_bin_" * (name in last) + constraint.family, {})[name] = constraint
    names, inputs, nominal = {}, {}, {}
    for family, members in families.items():
        pm.modelcontext(None).add_coord(f"{family}_nuisance", list(members))
        variable, inputs[family] = add_family(f"{family}_nuisances", list(members.values()), dims=f"{family}_nuisance")
        names[variable] = tuple(members)
        nominal[variable] = pt.constant(np.array([constraint.nominal for constraint in members.values()], dtype=float))
    return names, inputs, nominal


def add_parameter(parameter: Parameter, prior: Prior, name: str) -> Any:
    """The parameter under its prior. Jeffreys's, which needs the finished model, is left to `add_jeffreys`."""
    prior.check_range(parameter.lower, parameter.upper, integer=parameter.integer)
    lower, upper = max(parameter.lower, prior.support[0]), min(parameter.upper, prior.support[1])
    if lower >= upper:
        raise InputError(f"the prior {prior.name} has no weight within [{parameter.lower:g}, {parameter.upper:g}]")
    if is_symbolic(prior):
        return whole_within(name, lower, upper, None) if parameter.integer else flat_within(name, lower, upper)
    if parameter.integer:
        variable = whole_within(name, lower, upper, prior.log_density)
    else:
        variable = prior.to_pymc(name, lower, upper)
    return _marked(variable, prior)


def _marked(variable: Any, prior: Prior) -> Any:
    """A fit of the finished model needs to tell the prior's potential from those of the likelihood."""
    variable.tag.bayeslimits_prior = prior
    return variable


def stated_prior(variable: Any) -> Prior | None:
    """The prior that `add_parameter` gave a variable. Any potential named `NAME_prior` is then a part of it."""
    return getattr(variable.tag, "bayeslimits_prior", None)


def is_symbolic(prior: Prior) -> bool:
    """Whether the prior is Jeffreys's, still to be worked out from the model's graph."""
    return isinstance(prior, Jeffreys) and not prior.marginal and prior.log_information is None


def add_jeffreys(prior: Prior, variable: Any, value: Any, fisher: Fisher | None, nominal: dict[Any, Any]) -> None:
    """If the prior is Jeffreys's, add the root of the Fisher information at the `nominal` nuisances.

    `value` is the `variable` as a real number, since an integer has no derivative.
    """
    if is_symbolic(prior):
        pm.Potential(f"{variable.name}_prior", pt.log(information(known_fisher(fisher), value, nominal)) / 2)
        _marked(variable, prior)


def known_fisher(fisher: Fisher | None) -> Fisher:
    if fisher is None:
        raise NotApplicableError(
            "the Fisher information is known only for Poisson, normal and binomial data, and without potentials "
            f"on the parameter. {ADVICE}Give the prior as a log-density instead"
        )
    return fisher


def information(fisher: Fisher, variable: Any, nominal: dict[Any, Any]) -> Any:
    """The Fisher information on `variable`, with the other variables replaced as in `nominal`."""
    total = pt.zeros(())
    for pair in fisher:
        weight, mean = graph_replace(list(map(pt.as_tensor, pair)), nominal, strict=False) if nominal else pair
        slope = pytensor.gradient.pushforward(mean, variable, pt.ones_like(variable), disconnected_outputs="ignore")
        total = total + pt.switch(pt.eq(slope, 0), 0.0, weight * slope * slope).sum()
    return total


def fisher_terms(model: pm.Model, parameter: Any) -> tuple[tuple[Any, Any], ...] | None:
    """`Statement.fisher` for Poisson, normal and binomial data; None for any other, or if a potential adds to it."""
    terms = []
    for variable in model.observed_RVs:
        kind = distribution_of(variable.owner.op) if poisson_mean(variable) is None else pm.Poisson
        if kind not in (pm.Poisson, pm.Normal, pm.Binomial, pm.Bernoulli):
            return None
        *other, last = variable.owner.op.dist_params(variable.owner)
        each = pt.ones(model.rvs_to_values[variable].shape)
        if kind is pm.Poisson:
            terms.append((each / last, last))
        elif kind is pm.Normal:
            terms += [(each / last**2, other[0]), (2 * each / last**2, last)]
        else:
            terms.append((each * (other[0] if other else 1) / (last * (1 - last)), last))
    return None if parameter in ancestors(model.potentials) else tuple(terms)


def poisson_mean(variable: Any) -> Any:
    """The mean of a Poisson variable, PyMC's own or ours for real counts; None for any other."""
    op = variable.owner.op
    is_poisson = distribution_of(op) is pm.Poisson or getattr(op, "name", None) == REAL_POISSON
    return op.dist_params(variable.owner)[0] if is_poisson else None


def pymc_name(name: str) -> str:
    """PyMC refuses slashes, since netCDF does."""
    return name.replace("/", "_")


def held(values: Array) -> Any:
    """Numbers that a toy may replace."""
    return pytensor.shared(values, shape=values.shape)


def add_family(name: str, constraints: Sequence[Constraint], **dims: Any) -> tuple[Any, Any]:
    """One vector of nuisances of one family, and the shared array of its two arguments."""
    family = constraints[0].family
    arguments = held(np.array([constraint.arguments() for constraint in constraints], dtype=float).T.copy())
    first, second = arguments[0], arguments[1]
    lower, upper = np.array([(constraint.lower, constraint.upper) for constraint in constraints]).T
    dims["shape"] = len(constraints)
    match family:
        case "normal":
            variable = pm.Normal(name, first, second, **dims)
        case "lognormal":
            variable = pm.LogNormal(name, first, second, **dims)
        case "gamma":
            variable = pm.Gamma(name, first, second, **dims)
        case _:
            variable = flat_within(name, lower, upper, _inside(constraints), **dims)
            if family != "flat":
                pm.Potential(f"{name}_constraint", log_constraint(constraints, variable, first, second))
    return variable, arguments


def log_constraint(constraints: Sequence[Constraint], value: Any, first: Any, second: Any) -> Any:
    """The log-density of constraints of one family, up to a constant and without their bounds."""
    match constraints[0].family.removeprefix("cut_"):
        case "normal":
            below = np.array([(c.sd_below or c.sd) / c.sd for c in constraints])  # type: ignore[union-attr]
            width = second if (below == 1).all() else pt.switch(value < first, second * below, second)
            return -0.5 * pt.sqr((value - first) * (1 / width))
        case "gamma":
            ratio = value * (second / first)
            return pt.switch(pt.eq(first, 1), 0.0, (first - 1) * pt.log(ratio)) - first * (ratio - 1)
        case "lognormal":
            return pm.logp(pm.LogNormal.dist(first, second), value)
    return pt.zeros_like(value)


def _inside(constraints: Sequence[Constraint]) -> Array:
    """Starting values, moved off any bound that they sit on."""
    lower, start, upper = np.array([(c.lower, c.nominal, c.upper) for c in constraints]).T
    steps = np.array([getattr(c, "sd", 1 / getattr(c, "rate", 1.0)) for c in constraints])
    step = np.minimum(steps, (upper - lower) / 2)
    return np.where(start <= lower, start + step, np.where(start >= upper, start - step, start))
