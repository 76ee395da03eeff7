"""What a note quotes of a result, and the names of the LaTeX macros that hold those figures."""

import math

from bayeslimits._core.defaults import ONE_SIGMA
from bayeslimits.models.parameter import Parameter
from bayeslimits.reporting.text.digits import WEAKER, Digits, Side
from bayeslimits.reporting.text.phrases import bound_text
from bayeslimits.reporting.text.prose import MISSING
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.studies.expected.limits import in_variable

INTERVAL_WORDS = {
    "upper": "upper limit",
    "lower": "lower limit",
    "central": "central interval",
    "shortest": "shortest interval",
    "bound": "sensitivity bound",
}
_UNITS = ("Zero", "One", "Two", "Three", "Four", "Five", "Six", "Seven", "Eight", "Nine")
_TENS = ("", "Ten", "Twenty", "Thirty", "Forty", "Fifty", "Sixty", "Seventy", "Eighty", "Ninety")


def relation(side: Side, integer: bool) -> str:
    """The sign between the parameter and its limit. An integer's limit is itself allowed."""
    return ("≤≥" if integer else "<>")[side == "lower"]


def is_one_sided(parameter: Parameter) -> bool:
    """Whether all of the range lies on one side of the insensitive value, as for a rate or a mass."""
    return not parameter.lower < parameter.insensitive_value < parameter.upper


def is_search(likelihood: Likelihood) -> bool:
    """Whether a limit says more than an interval, since the data allow the insensitive end of the range."""
    return likelihood.kind == "open" and is_one_sided(likelihood.parameter)


def quoted_bounds(likelihood: Likelihood) -> list[tuple[Side, float, str]]:
    """The sensitivity bounds that exist, each with its side and its rounded form."""
    sides: tuple[Side, Side] = "lower", "upper"
    found = zip(sides, likelihood.sensitivity_bounds(), strict=True)
    return [(side, x, bound_text(likelihood, x, WEAKER[side])) for side, x in found if x is not None]


def quoted_limit(parameter: Parameter, limit: float | None, error: float = 0.0, quoted: bool = True) -> str:
    """A limit on the parameter, as one on its quoted variable. A limit that is not positive has no such form."""
    if parameter.quoted is None or limit is None or not 0 < limit < math.inf:
        return MISSING
    value, error = in_variable(parameter.quoted, limit, error)
    return Digits(abs(value), quoted=quoted).number(value, parameter.as_quoted.limit_side, error)


def level_name(level: float) -> str:
    """`NinetyFive` for 95%, since a macro's name can hold no digits."""
    if math.isclose(level, ONE_SIGMA):
        return "OneSigma"
    whole, _, decimals = f"{100 * level:.10f}".rstrip("0").partition(".")
    tens, units = divmod(int(whole), 10)
    fraction = "".join(_UNITS[int(digit)] for digit in decimals)
    return _TENS[tens] + _UNITS[units] * bool(units) + f"Point{fraction}" * bool(fraction)


def case_name(level: float, prior: int) -> str:
    """`Ninety` for the first prior at 90%, and `NinetyPriorTwo` for the second."""
    return level_name(level) + f"Prior{ordinal_name(prior)}" * bool(prior)


def variable_suffix(position: int) -> str:
    return f"Variable{ordinal_name(position)}"


def ordinal_name(position: int) -> str:
    """`One` for the first of a list, `Two` for the second."""
    return "".join(_UNITS[int(digit)] for digit in str(position + 1))
