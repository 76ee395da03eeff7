"""Changes of variable, and priors stated in another variable. Only this module knows the Jacobians."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from bayeslimits._core.checks import Array, finite, parse_number, positive
from bayeslimits._core.messages import ADVICE
from bayeslimits.errors import InputError, unknown
from bayeslimits.priors.base import Context, Prior

_NAMED_POWERS = {"sqrt": 0.5, "square": 2.0, "inverse": -1.0, "inverse-square": -2.0, "inverse-sqrt": -0.5, "log": 0.0}


@dataclass(frozen=True)
class Variable:
    """A power of the parameter, or its natural logarithm, in which to state a prior or to quote a result.

    Parameters
    ----------
    name : str
        The variable's name in tables.
    power : float
        The variable is the parameter to this power. Zero stands for the natural logarithm.
    unit : str, optional
        The variable's unit.
    label : str, optional
        The name in plots. It may hold mathematics between dollar signs.
    scale : float, optional
        A positive factor on the power or the logarithm, as when a rate in 1e-27/yr is quoted as a half-life in years.

    Examples
    --------
    The mass, where the fitted parameter is its square:

    >>> float(Variable("m", 0.5, unit="eV").of(4.0))
    2.0
    """

    name: str
    power: float
    unit: str = ""
    label: str = ""
    scale: float = 1.0

    def __post_init__(self) -> None:
        finite(self.power, f"the power of {self.name!r}")
        positive(self.scale, f"the scale of {self.name!r}")

    @property
    def rising(self) -> bool:
        """Whether the variable grows with the parameter."""
        return self.power >= 0

    def of(self, parameter: ArrayLike) -> Array:
        """Convert values of the parameter to this variable.

        Parameters
        ----------
        parameter : float or array
            Values of the parameter.

        Returns
        -------
        array
            The variable's values.
        """
        values = np.asarray(parameter, dtype=float)
        with np.errstate(divide="ignore", over="ignore"):
            return self.scale * (values**self.power if self.power else np.log(values))

    def parameter(self, variable: ArrayLike) -> Array:
        """Convert values of this variable to the parameter.

        Parameters
        ----------
        variable : float or array
            Values of this variable.

        Returns
        -------
        array
            The parameter's values.
        """
        values = np.asarray(variable, dtype=float) / self.scale
        with np.errstate(divide="ignore", over="ignore"):
            return np.maximum(values, 0.0) ** (1 / self.power) if self.power else np.exp(values)

    def log_slope(self, parameter: ArrayLike) -> Array:
        """Give the log of the Jacobian, `log |d variable / d parameter|`.

        Parameters
        ----------
        parameter : float or array
            Values of the parameter.

        Returns
        -------
        array
            Add it to a log-density in this variable to get the log-density in the parameter.
        """
        values = np.asarray(parameter, dtype=float)
        if self.power == 1:
            return np.full_like(values, math.log(self.scale))
        with np.errstate(divide="ignore"):
            return math.log(self.scale * (abs(self.power) or 1.0)) + (self.power - 1) * np.log(values)

    def require_one_to_one(self, lower: float) -> None:
        """Raise an `InputError` if the parameter can be negative.

        Parameters
        ----------
        lower : float
            The lower end of the parameter's range.
        """
        if lower < 0:
            raise InputError(
                f"{self.name!r} is a power or logarithm of the parameter, whose range starts at {lower:g}. "
                f"{ADVICE}Bound the parameter at zero or above"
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


@dataclass(frozen=True, repr=False)
class InVariable(Prior):
    """A prior that is stated as a density in another variable v.

    The density in the parameter is `p(v(mu)) |dv / dmu|`. The text form is `"flat@sqrt"`.

    Parameters
    ----------
    prior : Prior
        The density p in the other variable.
    variable : Variable
        The variable v.
    spelling : str, optional
        What follows the `@` in the prior's name. The default is the variable's name.

    Examples
    --------
    >>> import bayeslimits as bl
    >>> prior = bl.priors.InVariable(bl.priors.Flat(), bl.Variable("m", 0.5))  # flat in the square root
    >>> round(bl.fit(bl.Poisson(observed=0)).posterior(prior).upper_limit(0.9), 3)
    1.353
    """

    prior: Prior
    variable: Variable
    spelling: str = field(default="", compare=False)

    def check_range(self, lower: float, upper: float, *, integer: bool) -> None:
        if integer:
            raise InputError("an integer parameter has probabilities, not a density in another variable")
        self.variable.require_one_to_one(lower)
        low, high = sorted(self.variable.of([lower, upper]))
        self.prior.check_range(low, high, integer=False)

    def bind(self, context: Context) -> Prior:
        if self.prior.bind(context) is not self.prior:
            raise InputError(
                f"{self.prior.name} cannot be put in another variable: the jeffreys and reference priors are the "
                "same in every variable, and a mixture takes the variable in each of its parts"
            )
        return self

    def log_density(self, values: Array) -> Array:
        with np.errstate(invalid="ignore"):
            return self.prior.log_density(self.variable.of(values)) + self.variable.log_slope(values)

    @property
    def support(self) -> tuple[float, float]:
        lower, upper = sorted(self.variable.parameter(self.prior.support))
        return float(lower), float(upper)

    @property
    def landmarks(self) -> tuple[float, ...]:
        return tuple(self.variable.parameter(self.prior.landmarks))

    @property
    def is_opaque(self) -> bool:
        return self.prior.is_opaque

    @property
    def name(self) -> str:
        return f"{self.prior.name}@{self.spelling or self.variable.name}"

    @property
    def words(self) -> str:
        return f"{self.prior.words}, in {self.variable.name}"
