"""The priors of a user's nuisances, in words."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
import pymc as pm

from bayeslimits._core.pymc_compat import distribution_of, random_parents
from bayeslimits.errors import InputError
from bayeslimits.inference.logdensity.user_model.priors import OwnPrior
from bayeslimits.inference.logdensity.user_model.sampling import Function

_LOCATION_AND_SCALE = "location", "scale"
_ARGUMENTS = {
    pm.Normal: ("mean", "sd"),
    pm.TruncatedNormal: ("centre", "width"),
    pm.LogNormal: ("mean of the log", "sd of the log"),
    pm.Gamma: ("shape", "scale"),
    pm.InverseGamma: ("shape", "scale"),
    pm.Exponential: ("mean",),
    pm.HalfNormal: ("", "scale"),
    pm.HalfCauchy: ("scale",),
    pm.Beta: ("alpha", "beta"),
    pm.StudentT: ("degrees of freedom", *_LOCATION_AND_SCALE),
    pm.Laplace: _LOCATION_AND_SCALE,
    pm.Cauchy: _LOCATION_AND_SCALE,
    pm.Logistic: _LOCATION_AND_SCALE,
    pm.Triangular: ("", "peak"),
    pm.VonMises: ("centre", "concentration"),
    pm.MvNormal: ("mean",),
    pm.Dirichlet: ("concentration",),
}
"""The arguments as PyMC stores them, which for a gamma is not as it is usually written. Bounds come with the range."""
_SAYS_ITS_RANGE = pm.LogNormal, pm.Gamma, pm.InverseGamma, pm.Exponential, pm.HalfNormal, pm.HalfCauchy, pm.HalfFlat
"""The distributions of which every reader knows that they start at zero."""
_MOST_SHOWN = 4
"""Of more numbers than this, only the least and the greatest are given."""


def prior_words(variable: Any, prior: OwnPrior) -> str:
    """The distribution, its arguments and its range, as in `Normal with mean 0, sd 1`."""
    op = variable.owner.op
    family = distribution_of(op)
    words = family.__name__ if family else str(getattr(op, "_print_name", [type(op).__name__])[0])
    if labels := _ARGUMENTS.get(family):
        pairs = zip(labels, op.dist_params(variable.owner), strict=False)
        words += " with " + ", ".join(f"{label} {_argument(value)}" for label, value in pairs if label)
    elif parents := random_parents(variable):
        words += f" that depends on {' and '.join(own.name for own in parents)}"
    with suppress(InputError):
        lower, upper = prior.range
        if np.isfinite(upper).any():
            words += f", between {_numbers(lower)} and {_numbers(upper)}"
        elif (lower > (0 if family in _SAYS_ITS_RANGE else -math.inf)).any():
            words += f", above {_numbers(lower)}"
    return words


def _argument(value: Any) -> str:
    if parents := random_parents(value + 0):
        return f"set by {' and '.join(own.name for own in parents)}"
    return _numbers(Function([value], {})({})[0])


def _numbers(values: Any) -> str:
    flat = np.ravel(values)
    if flat.min() == flat.max():
        return f"{flat[0]:.6g}"
    if flat.size > _MOST_SHOWN:
        return f"({flat.min():.6g} to {flat.max():.6g})"
    return f"({', '.join(f'{value:.6g}' for value in flat)})"
