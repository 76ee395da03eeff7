"""Turns whatever a user gives as a prior into a `Prior`."""

import re
from collections.abc import Iterable
from typing import Any

from bayeslimits._core.checks import parse_number
from bayeslimits.errors import InputError, located
from bayeslimits.priors.base import Prior
from bayeslimits.priors.change_of_variable import Variable
from bayeslimits.priors.mixture import Mixture
from bayeslimits.priors.single_forms import parse_single, single_prior

_BEFORE_WEIGHT = re.compile(r"(?<![\d.][eE])\+(?=[^+*]*\*)")
"""The plus sign between two parts of a mixture, as opposed to that in a number such as 1e+3."""


def as_prior(prior: Any, variables: Iterable[Variable] = (), parameter: str = "mu") -> Prior:
    """A `Prior` from text, a posterior, a SciPy or PyMC distribution, or a log-density function."""
    if not (isinstance(prior, str) and "*" in prior):
        return single_prior(prior, variables, parameter)
    parts, known = [part.split("*") for part in _BEFORE_WEIGHT.split(prior.strip())], tuple(variables)
    with located(f"prior {prior!r}"):
        if any(len(part) != 2 for part in parts):
            raise InputError("a mixture is written WEIGHT*PRIOR+WEIGHT*PRIOR")
        return Mixture([(parse_number(w, "a weight"), parse_single(p.strip(), known, parameter)) for w, p in parts])
