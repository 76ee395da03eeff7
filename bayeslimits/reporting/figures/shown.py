"""The quantity along a figure's axis: the parameter, or a variable in which it is quoted."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from bayeslimits._core.checks import Array
from bayeslimits.models.parameter import Parameter
from bayeslimits.priors.change_of_variable import Variable, find_variable
from bayeslimits.reporting.text.digits import WEAKER, Side
from bayeslimits.reporting.text.rounding import significant


@dataclass(frozen=True)
class Shown:
    """Calling it converts values of the parameter."""

    variable: Variable | None
    quantity: Parameter

    @classmethod
    def of(cls, parameter: Parameter, asked: Variable | str | None) -> Self:
        if isinstance(asked, str):
            variable = None if asked == parameter.name else find_variable(asked, parameter.variables, parameter.name)
        else:
            variable = asked or parameter.quoted
        return cls(variable, parameter.in_terms_of(variable) if variable else parameter)

    def __call__(self, values: ArrayLike) -> Array:
        return self.variable.of(np.maximum(values, 0.0)) if self.variable else np.asarray(values, dtype=float)

    def holds(self, value: float) -> bool:
        """Whether a value of the parameter has a counterpart. A classical limit may be negative."""
        return self.variable is None or value > 0

    @property
    def is_reversed(self) -> bool:
        """Whether the quantity falls as the parameter rises, as a half-life does."""
        return self.variable is not None and not self.variable.rising

    @property
    def is_positive(self) -> bool:
        return self.quantity.lower >= 0

    def bound(self, side: Side, value: float, text: str) -> str:
        """A sensitivity bound, whose `text` is that of the parameter."""
        if self.variable is None:
            return text
        other: Side = "lower" if side == "upper" else "upper"
        return significant(float(self(value)), 2, WEAKER[other if self.is_reversed else side])
