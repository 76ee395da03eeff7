"""The PyMC model of a counting experiment."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeslimits.models.base import Model
from bayeslimits.models.counting.data import CountingData
from bayeslimits.models.counting.own_errors import own_errors
from bayeslimits.models.counting.positivity import bins_near_zero, bins_that_may_be_negative
from bayeslimits.models.counting.templates import FLOOR
from bayeslimits.models.pymc.statement import OwnErrors, Statement
from bayeslimits.models.pymc.variables import (
    REAL_POISSON,
    add_jeffreys,
    add_nuisances,
    add_parameter,
    held,
    log_constraint,
    pymc_name,
)
from bayeslimits.models.pymc.yields import Yields
from bayeslimits.priors.base import Prior


def state_counting(description: CountingData, prior: Prior) -> Statement:
    """Each count is Poisson about its mean, and the density is zero wherever a mean is negative."""
    counts = held(np.array(description.require_counts(), dtype=float))
    with pm.Model(coords={"channel": [bin.name for bin in description.bins]}, model=None) as model:
        parameter = add_parameter(description.parameter, prior, pymc_name(description.parameter.name))
        bin_of = own_errors(description)
        names, inputs, nominal = add_nuisances(description.effective_constraints(), bin_of)
        for variable, own in names.items():
            variable.tag.bayeslimits_source = description, own
        value = pt.cast(parameter, "float64")
        yields = Yields(description, value, names, bin_of)
        expected = yields.expected
        barrier, allowed = add_counts(description, yields, counts)
        fisher = [(1 / expected, expected), *add_parameter_constraint(description, value)]
        add_jeffreys(prior, parameter, value, fisher, nominal)
    inputs["observed"], last = counts, None
    if bin_of:
        floors = FLOOR * description.floored_bins
        last = OwnErrors(yields.own_vectors, yields.own_bins, yields.offsets, yields.slopes, floors, _log_poisson)
    return Statement(model, parameter, names, inputs, expected, tuple(fisher), barrier, allowed, own_errors=last)


def add_counts(description: CountingData, yields: Yields, counts: Any) -> tuple[Any, Any]:
    """Add the counts to the model that is being built. Returns `Statement.barrier` and `Statement.allowed`."""
    expected = yields.expected
    law = {"logp": _log_poisson, "random": _draw_poisson, "class_name": REAL_POISSON}
    pm.CustomDist("counts", expected, **law, observed=counts, dims="channel")
    barrier, allowed = None, (expected >= 0).all()
    if bins_that_may_be_negative(description).any():
        # A count of one or more already keeps its mean away from zero. The barrier acts as one more event, so in
        # many empty bins that have no need of it, it would pull the mode far from its place.
        exposed = (counts < 1) * bins_near_zero(description)
        barrier = pt.log(exposed * expected + (1 - exposed)).sum()
    if (backgrounds := yields.non_negative) is not None:
        pm.Potential("backgrounds_not_negative", pt.switch(backgrounds < 0, -np.inf, 0.0))
        allowed = allowed & (backgrounds >= 0).all()
        barrier = pt.log(backgrounds).sum() + (0 if barrier is None else barrier)
    return barrier, allowed


def add_parameter_constraint(description: Model, value: Any) -> list[tuple[Any, Any]]:
    """Add any auxiliary measurement of the parameter itself. Returns its terms of `Statement.fisher`."""
    if not (own := description.parameter_constraint):
        return []
    pm.Potential("parameter_constraint", log_constraint([own], value, *map(pt.constant, map(float, own.arguments()))))
    return [(pt.constant(getattr(own, "sd", np.inf) ** -2.0), value)]


def source_of(variable: Any) -> tuple[CountingData, tuple[str, ...]] | None:
    """For a vector of nuisances that `state_counting` made, the description and their names in it."""
    return getattr(variable.tag, "bayeslimits_source", None)


def _log_poisson(count: Any, mean: Any) -> Any:
    """Poisson's law for real counts. Both terms use one rounded ratio, so large counts keep their digits."""
    empty = pt.cast(pt.eq(count, 0), "float64")
    at_peak = count * pt.log(count + empty) - count - pt.gammaln(count + 1)
    ratio = (mean + empty) * (1 / (count + empty))
    return pt.switch(mean < 0, -np.inf, count * pt.log(ratio) - (count + empty) * (ratio - 1) + at_peak)


def _draw_poisson(mean: Any, rng: np.random.Generator, size: Any) -> Any:
    return rng.poisson(mean, size)
