"""Changes of variable: the one place that knows their Jacobians."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bayeslimits._core.checks import Array, finite, parse_number
from bayeslimits.errors import InputError, unknown

_NAMED_POWERS = {"sqrt": 0.5, "square": 2.0, "inverse": -1.0, "inverse-square": -2.0, "inverse-sqrt": -0.5, "log": 0.0}


@dataclass(frozen=True)
class Variable:
    """A power of the parameter, or its natural logarithm (`power=0`).

    `Variable("m", 0.5, unit="eV")` is the mass when the parameter is its square. `label` is for plots,
    and may hold mathematics between dollar signs.
    """

    name: str
    power: float
    unit: str = ""
    label: str = ""

    def __post_init__(self) -> None:
        finite(self.power, f"the power of {self.name!r}")

    @property
    def rising(self) -> bool:
        return self.power >= 0

    def of(self, parameter: ArrayLike) -> Array:
        """This variable at the given values of the parameter."""
        values = np.asarray(parameter, dtype=float)
        with np.errstate(divide="ignore", over="ignore"):
            return values**self.power if self.power else np.log(values)

    def parameter(self, variable: ArrayLike) -> Array:
        """The parameter at the given values of this variable."""
        values = np.asarray(variable, dtype=float)
        with np.errstate(divide="ignore", over="ignore"):
            return np.maximum(values, 0.0) ** (1 / self.power) if self.power else np.exp(values)

    def log_slope(self, parameter: ArrayLike) -> Array:
        """log |d variable / d parameter|."""
        values = np.asarray(parameter, dtype=float)
        if self.power == 1:
            return np.zeros_like(values)
        with np.errstate(divide="ignore"):
            return math.log(abs(self.power) or 1.0) + (self.power - 1) * np.log(values)

    def require_one_to_one(self, lower: float) -> None:
        if lower < 0:
            raise InputError(
                f"{self.name!r} is a power or logarithm of the parameter, whose range starts at {lower:g}; "
                "bound the parameter at zero or above"
            )


def find_variable(text: str, defined: Iterable[Variable] = (), parameter: str = "mu") -> Variable:
    """One of the `defined` variables by name, or `sqrt`, `square`, `log`, `inverse`, ... or `power:K`."""
    by_name = {variable.name: variable for variable in defined}
    if text in by_name:
        return by_name[text]
    if text in _NAMED_POWERS:
        power = _NAMED_POWERS[text]
    elif text.startswith("power:"):
        power = parse_number(text.removeprefix("power:"), "the power")
    else:
        raise unknown("variable", text, [*by_name, *_NAMED_POWERS, "power:K"])
    return Variable({0: f"log({parameter})", 0.5: f"sqrt({parameter})"}.get(power, f"{parameter}^{power:g}"), power)
