"""Reading any prior but a mixture from its text form, or from an object that can serve as one."""

from collections.abc import Iterable
from typing import Any

from bayeslimits._core.checks import parse_number
from bayeslimits.errors import InputError, located, unknown
from bayeslimits.priors.base import Prior
from bayeslimits.priors.change_of_variable import InVariable, Variable, find_variable
from bayeslimits.priors.families import FAMILIES, Family
from bayeslimits.priors.objective import Flat, Jeffreys, Power, Reference
from bayeslimits.priors.wrapped import FromPyMC, FromSciPy, LogDensity, Tabulated

_FORMS = {
    "flat": "flat or flat:LOWER,UPPER",
    "uniform": "uniform:LOWER,UPPER",
    "log-flat": "log-flat or log-flat:LOWER,UPPER",
    "inverse-sqrt": "inverse-sqrt or inverse-sqrt:LOWER,UPPER",
    "power": "power:K or power:K,LOWER,UPPER",
    "jeffreys": "jeffreys",
    "reference": "reference",
    "points": "points:X1,DENSITY1,X2,DENSITY2,...",
}
_OTHER_NAMES_OF_LOG_FLAT = ("loguniform", "uniformlog", "uniforminlog", "flatinlog", "reciprocal", "log")
"""What other programs call it. The nearest spelling would be `uniform` or `lognormal`, which are other priors."""


def single_prior(prior: Any, variables: Iterable[Variable] = (), parameter: str = "mu") -> Prior:
    """A `Prior` from text, a posterior, a SciPy or PyMC distribution, or a log-density function."""
    if isinstance(prior, Prior):
        return prior
    if isinstance(prior, str):
        with located(f"prior {prior!r}"):
            return parse_single(prior.strip(), tuple(variables), parameter)
    if hasattr(prior, "as_prior"):
        return prior.as_prior()
    if hasattr(prior, "support") and hasattr(prior, "median") and not callable(prior):
        return FromSciPy(prior)
    if hasattr(prior, "owner") and hasattr(prior, "dtype"):
        return FromPyMC(prior)
    if callable(prior) and not isinstance(prior, type) and not hasattr(prior, "freeze"):
        return LogDensity(prior)
    raise InputError(
        f"{prior!r} cannot serve as a prior; give text such as 'flat', an instance such as priors.Flat(), "
        "a SciPy or PyMC distribution with its arguments, or a log-density function"
    )


def parse_single(text: str, variables: tuple[Variable, ...], parameter: str) -> Prior:
    """The prior that text such as `gamma:2,0.5` or `flat@sqrt` names."""
    text, _, variable = (part.strip() for part in text.partition("@"))
    if variable and variable != parameter:
        return InVariable(parse_single(text, (), parameter), find_variable(variable, variables, parameter), variable)
    family, colon, listed = text.partition(":")
    family = family.strip().lower().replace("_", "-")
    numbers = tuple(parse_number(part, "an argument") for part in listed.split(",")) if colon else ()
    match family, len(numbers):
        case ("flat", 0 | 2) | ("uniform", 2):
            return Flat(*numbers)
        case "log-flat", 0 | 2:
            return Power(-1.0, *numbers)
        case "inverse-sqrt", 0 | 2:
            return Power(-0.5, *numbers)
        case "power", 1 | 3:
            return Power(*numbers)
        case "jeffreys", 0:
            return Jeffreys()
        case "reference", 0:
            return Reference()
        case "points", _:
            return Tabulated(numbers[::2], numbers[1::2])
        case "triangular", 1:
            return Family(family, (0.0, 0.0, *numbers))
    if family in FAMILIES:
        return Family(family, numbers)
    if family in _FORMS:
        raise InputError(f"it is written {_FORMS[family]}")
    if family.replace("-", "") in _OTHER_NAMES_OF_LOG_FLAT:
        raise InputError(f"unknown prior {family!r}; did you mean 'log-flat'? It is written {_FORMS['log-flat']}")
    raise unknown("prior", family, [*_FORMS, *FAMILIES])
