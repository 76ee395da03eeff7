"""The PyMC models of Gaussian measurements."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeslimits.models.measurements import SCEPTICAL_RATE, SCEPTICAL_SHAPE, Gaussian, Measurements
from bayeslimits.models.pymc.statement import Statement
from bayeslimits.models.pymc.variables import add_jeffreys, add_parameter, held, pymc_name
from bayeslimits.priors.base import Prior


def state_gaussian(description: Gaussian, prior: Prior) -> Statement:
    above = np.float64(description.sigma)
    below = np.float64(description.sigma_below or above)

    def split_normal(value: Any, truth: Any) -> Any:
        return -0.5 * pt.sqr((value - truth) / pt.switch(truth < value, below, above))

    with pm.Model(model=None) as model:
        parameter = add_parameter(description.parameter, prior, pymc_name(description.parameter.name))
        truth, value = pt.cast(parameter, "float64"), held(np.array([description.value], dtype=float))
        if below == above:
            pm.Normal("measured_value", truth, above, observed=value)
        else:
            pm.CustomDist("measured_value", truth, logp=split_normal, observed=value)
        fisher = ((1 / (above * below), parameter),)
        add_jeffreys(prior, parameter, fisher, {})
    return Statement(model, parameter, inputs={"observed": value}, fisher=fisher)


def state_measurements(description: Measurements, prior: Prior) -> Statement:
    values, sigmas = held(np.array(description.values, dtype=float)), np.array(description.sigmas, dtype=float)
    with pm.Model(model=None) as model:
        parameter = add_parameter(description.parameter, prior, pymc_name(description.parameter.name))
        if description.sceptical:
            # A normal whose precision is gamma-distributed is a Student t, so the true errors integrate out exactly.
            scales = sigmas * np.sqrt(SCEPTICAL_RATE / SCEPTICAL_SHAPE)
            pm.StudentT("measured_values", nu=2 * SCEPTICAL_SHAPE, mu=parameter, sigma=scales, observed=values)
        else:
            pm.Normal("measured_values", parameter, sigmas, observed=values)
        # Only constancy matters: a location parameter's information does not depend on it.
        fisher = ((np.sum(sigmas**-2.0), parameter),)
        add_jeffreys(prior, parameter, fisher, {})
    return Statement(model, parameter, inputs={"observed": values}, fisher=fisher)
