"""The parameter of interest."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from bayeslimits._core.checks import ordered, real
from bayeslimits.errors import InputError
from bayeslimits.priors.change_of_variable import Variable


@dataclass(frozen=True)
class Parameter:
    """The parameter of interest: what the limit is set on.

    Parameters
    ----------
    name : str
        Its name in formulas, tables and draws.
    lower, upper : float
        Its physical range.
    unit : str
        Its unit, for tables and plots.
    label : str
        Its name in plots, which may hold mathematics between dollar signs.
    integer : bool
        Whether it takes only whole values.
    insensitive : float, optional
        The value at which the experiment sees nothing. By default that is zero, or the bound nearest to zero. Use
        `math.inf` for a mass or a scale.
    variables : tuple of Variable
        Functions of the parameter in which results are quoted too. A report leads with the first.

    Examples
    --------
    >>> Parameter("Lambda", lower=1, unit="TeV", insensitive=math.inf).limit_side
    'lower'
    """

    name: str = "mu"
    lower: float = 0.0
    upper: float = math.inf
    unit: str = ""
    label: str = ""
    integer: bool = False
    insensitive: float | None = None
    variables: tuple[Variable, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise InputError(f"the parameter needs a name, not {self.name!r}")
        lower, upper = ordered(self.lower, self.upper, f"the range of {self.name!r}")
        object.__setattr__(self, "lower", lower)
        object.__setattr__(self, "upper", upper)
        object.__setattr__(self, "variables", tuple(self.variables))
        if self.insensitive is not None:
            real(self.insensitive, f"the insensitive value of {self.name!r}")

    @property
    def insensitive_value(self) -> float:
        """The value at which the experiment sees nothing, whether stated or by default."""
        return min(max(0.0, self.lower), self.upper) if self.insensitive is None else self.insensitive

    @property
    def limit_side(self) -> Literal["upper", "lower"]:
        """A search bounds a rate from above, and a mass or a scale from below."""
        return "lower" if self.insensitive_value >= self.upper else "upper"

    @property
    def quoted(self) -> Variable | None:
        """The variable in which a report states its result, or None if that is the parameter itself."""
        return self.variables[0] if self.variables and self.lower >= 0 and not self.integer else None

    @property
    def as_quoted(self) -> Parameter:
        """The quantity in which a report states its result, with its own label, unit and `limit_side`."""
        return self.in_terms_of(self.quoted) if self.quoted else self

    def in_terms_of(self, variable: Variable) -> Parameter:
        """Describe another variable as a parameter, with the range and the insensitive value that follow.

        Parameters
        ----------
        variable : Variable
            A function of this parameter.

        Returns
        -------
        Parameter
        """
        variable.require_one_to_one(self.lower)
        lower, upper = sorted(variable.of([self.lower, self.upper]).tolist())
        insensitive = float(variable.of(max(self.insensitive_value, 0.0)))
        return Parameter(variable.name, lower, upper, variable.unit, variable.label, insensitive=insensitive)

    def require_same_unit(self, other: Parameter) -> None:
        """Refuse a parameter that has another unit.

        Parameters
        ----------
        other : Parameter
            That of another input.

        Returns
        -------
        None
            Otherwise it raises `InputError`.
        """
        if self.unit.strip() != other.unit.strip():
            first, second = (repr(p.unit) if p.unit else "no unit" for p in (self, other))
            raise InputError(f"{other.name} has {second}, but {self.name} has {first}; express both in one unit")
