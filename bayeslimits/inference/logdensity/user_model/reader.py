"""Reads a user's PyMC model: what can be fitted, and the range and the prior of its parameter."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import Variable, ancestors

from bayeslimits._core.messages import some
from bayeslimits._core.pymc_compat import INTERPRETED, copy_of, distribution_of, is_random, random_parents
from bayeslimits.errors import InputError, unknown
from bayeslimits.inference.logdensity.user_model.description import OwnModel
from bayeslimits.inference.logdensity.user_model.forward import Forward, Simulate
from bayeslimits.inference.logdensity.user_model.priors import OwnPrior, Terms, support_points
from bayeslimits.models.base import Model
from bayeslimits.models.parameter import Parameter
from bayeslimits.models.pymc.user_model import Custom
from bayeslimits.models.pymc.variables import is_symbolic, stated_prior
from bayeslimits.priors import Flat, LogDensity, Prior
from bayeslimits.priors.wrapped import FromPyMC

_LARGEST_INTEGER = 100_000
"""How far from zero, and from its prior's bulk, the bounds of an integer parameter are looked for."""
_MOST_NAMES = 20
"""A message that lists more variables than this is no longer read."""


def from_pymc(model: pm.Model, poi: Any, *, simulate: Simulate | None = None, title: str = "") -> Model:
    """Describe your own PyMC model, so that every study takes it.

    Parameters
    ----------
    model : pymc.Model
        It is copied, and left as it is.
    poi : str, PyMC variable or Parameter
        The parameter of interest. A `Parameter` adds a unit, a label, other variables or a narrower range.
    simulate : callable, optional
        Draws one repeat of the data, where PyMC cannot: for a potential, or for a list of events whose length varies.
        It gets a dict of the true values of the free variables, and a NumPy generator. It returns a dict of new
        values for the observed variables and for any `pm.Data`, by name.
    title : str
        A heading for reports and plots.

    Returns
    -------
    Model

    Examples
    --------
    >>> import pymc as pm
    >>> with pm.Model() as search:
    ...     counts = pm.Poisson("counts", pm.HalfFlat("s") + pm.Gamma("b", 4, 2), observed=3)
    >>> from_pymc(search, "s")
    A PyMC model
      b: Gamma with shape 4, scale 0.5
    """
    if not isinstance(model, pm.Model):
        raise InputError(f"{model!r} is not a model; read a file with load(), or describe one with Poisson()")
    if simulate is not None and not callable(simulate):
        raise InputError(f"simulate must be a function of the true values and a generator, not {simulate!r}")
    names = [variable.name for variable in model.free_RVs]
    if poi is None:
        raise InputError(
            "name the parameter of interest with poi=, or with from_pymc(model, poi); the free variables are "
            f"{some(names, _MOST_NAMES)}"
        )
    if isinstance(poi, Variable):
        if poi not in model.free_RVs:
            raise InputError(f"{poi} is not a free variable of this model; those are {some(names, _MOST_NAMES)}")
        poi = poi.name
    stated = poi if isinstance(poi, Parameter) else Parameter(poi, -math.inf)
    # A named model puts its name in front of each variable's.
    name = stated.name if stated.name in names else model.name_for(stated.name)
    if name not in names:
        raise unknown("free variable", stated.name, names)
    _check_variables(model, model[name])
    # A copy, so that data that the user sets later cannot change a finished result.
    model = copy_of(model)
    variable = model[name]
    prior, prior_potentials = _prior_of(model, variable)
    integer = not variable.dtype.startswith("float")
    if integer:
        lower, upper = _integer_support(FromPyMC(variable))
    else:
        bare = copy_of(model, prior_potentials) if prior_potentials else model
        lower, upper = map(float, OwnPrior(bare, bare[name], support_points(bare)[bare[name]]).range)
    if max(lower, stated.lower) >= min(upper, stated.upper):
        raise InputError(f"the model confines {name!r} to [{lower:g}, {upper:g}], which leaves none of its range")
    parameter = replace(stated, lower=max(lower, stated.lower), upper=min(upper, stated.upper), integer=integer)
    notes = tuple(
        f"The potential {potential.name!r} counts as likelihood, and stays under any prior."
        for potential in model.potentials
        if potential.name not in prior_potentials and variable in ancestors([potential])
    )
    left_out = (*prior_potentials, *(unseen.name for unseen in _unseen_counts(model)))
    forward = Forward(model, name, left_out, simulate)
    return OwnModel(
        model, name, left_out, forward=forward, parameter=parameter, title=title, priors=(prior,), notes=notes
    )


def _prior_of(model: pm.Model, variable: Any) -> tuple[str | Prior, tuple[str, ...]]:
    """The parameter's prior, and the name of any potential that `to_pymc` wrote for it."""
    prior, name = stated_prior(variable), f"{variable.name}_prior"
    if prior is None:
        is_flat = distribution_of(variable.owner.op) in (pm.Flat, pm.HalfFlat, pm.Uniform, pm.DiscreteUniform)
        return "flat" if is_flat else FromPyMC(variable), ()
    if is_symbolic(prior) and Custom(model, variable.name, (name,)).likelihood_statement().fisher is None:
        # Only the potential knows the information of such data.
        prior = LogDensity(Terms(variable, [model[name]], np.ones(())), label=prior.name)
    return "flat" if prior == Flat() else prior, (name,) if name in model.named_vars else ()


def _check_variables(model: pm.Model, parameter: Any) -> None:
    """Refuse a model that the engines cannot fit, and say how to mend it."""
    for variable in model.basic_RVs:
        if not isinstance(variable, pt.TensorVariable):
            raise InputError(f"{variable.name!r} is from pymc.dims, which cannot be run; use pymc's own, with dims=")
    if parameter.ndim:
        raise InputError(f"the parameter of interest must be one number, but {parameter.name!r} is an array")
    if parents := random_parents(parameter):
        raise InputError(
            f"{parameter.name!r} has the random parent {parents[0].name!r}, so its prior cannot be taken out; "
            "give it a prior with fixed arguments"
        )
    if distribution_of(parameter.owner.op) is pm.Censored:
        raise InputError(
            f"{parameter.name!r} is censored, so its prior has a lump of probability at a bound, which no density "
            "can hold; bound it with pm.Truncated"
        )
    if parameter not in _behind_data(model):
        raise InputError(f"no observed variable or potential depends on {parameter.name!r}")
    for found in ancestors([*model.basic_RVs, *model.potentials]):
        if is_random(found) and found.name and found not in model.basic_RVs and found in model.root.basic_RVs:
            raise InputError(f"the model uses {found.name!r} of the model around it; fit that outer model")
    unseen = _unseen_counts(model)
    for other in model.free_RVs:
        if other is not parameter and other not in unseen and not other.dtype.startswith("float"):
            raise InputError(f"the nuisance {other.name!r} is discrete; sum it out, for example with pm.Mixture")
    for observed in model.observed_RVs:
        _refuse_truncation(observed.name, model.rvs_to_values[observed])


def _behind_data(model: pm.Model) -> set[Any]:
    return set(ancestors([*model.observed_RVs, *model.potentials]))


def _unseen_counts(model: pm.Model) -> list[Any]:
    """Discrete variables on which nothing else depends, such as masked counts. Their chances add up to one."""
    continuous = [variable for variable in model.free_RVs if variable.dtype.startswith("float")]
    needed = _behind_data(model) | set(ancestors(continuous))
    return [variable for variable in model.free_RVs if variable not in needed]


def _refuse_truncation(name: str, data: Any) -> None:
    """PyMC casts fractional `pm.Data` to a discrete variable's type without a word."""
    if data.owner and data.dtype.startswith("int") and data.owner.inputs[0].dtype.startswith("float"):
        values = np.ravel(data.owner.inputs[0].eval(mode=INTERPRETED))
        if (fractional := values[values % 1 != 0]).size:
            raise InputError(f"{name!r} is discrete, but its data hold {fractional[0]:g}, which PyMC would cut off")


def _integer_support(prior: Prior) -> tuple[float, float]:
    """The least and the greatest integer that a prior allows. One that is not found nearby is taken as infinite."""
    centre = round(float(np.median(prior.landmarks or [0])))
    steps = np.arange(-_LARGEST_INTEGER, _LARGEST_INTEGER + 1)
    values = np.union1d(steps, centre + steps)
    allowed = values[np.isfinite(prior.log_density(values))]
    lower = -math.inf if allowed[0] == values[0] else float(allowed[0])
    return lower, math.inf if allowed[-1] == values[-1] else float(allowed[-1])
