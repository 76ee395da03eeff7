"""Priors given by a formal rule: flat, powers of the parameter, and those from the Fisher information."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from bayeslimits._core.checks import Array, ArrayFunction, finite, non_negative, ordered
from bayeslimits._core.messages import ADVICE
from bayeslimits.errors import InputError
from bayeslimits.priors.base import Context, Prior, spelled


@dataclass(frozen=True, repr=False)
class Flat(Prior):
    """A constant density. It is the default, and the convention for limits.

    The text form is `"flat"` or `"flat:LOWER,UPPER"`.

    Parameters
    ----------
    lower, upper : float, optional
        The density is zero outside these.

    Examples
    --------
    >>> import bayeslimits as bl
    >>> prior = bl.priors.Flat()
    >>> round(bl.fit(bl.Poisson(observed=0)).posterior(prior).upper_limit(0.9), 3)
    2.303
    """

    lower: float = -math.inf
    upper: float = math.inf

    def __post_init__(self) -> None:
        ordered(self.lower, self.upper, "the prior's range")

    def log_density(self, values: Array) -> Array:
        return np.zeros_like(values)

    @property
    def support(self) -> tuple[float, float]:
        return self.lower, self.upper

    @property
    def name(self) -> str:
        return "flat" if self == Flat() else spelled("flat", self.lower, self.upper)

    @property
    def words(self) -> str:
        return "flat" if self == Flat() else f"flat between {self.lower:g} and {self.upper:g}"

    def to_pymc(self, name: str, lower: float, upper: float) -> Any:
        from bayeslimits.priors.pymc_forms import flat_within

        return flat_within(name, lower, upper)


@dataclass(frozen=True, repr=False)
class Power(Prior):
    """A density proportional to `mu^exponent`, for mu above zero.

    The text form is `"power:EXPONENT"` or `"power:EXPONENT,LOWER,UPPER"`.

    Parameters
    ----------
    exponent : float
        Zero is flat. At -1 or below, the weight near zero is infinite.
    lower, upper : float, optional
        The density is zero outside these. `lower` must not be negative.

    Examples
    --------
    >>> import bayeslimits as bl
    >>> prior = bl.priors.Power(1)
    >>> round(bl.fit(bl.Poisson(observed=0)).posterior(prior).upper_limit(0.9), 3)
    3.89
    """

    exponent: float
    lower: float = 0.0
    upper: float = math.inf

    def __post_init__(self) -> None:
        finite(self.exponent, "the exponent")
        ordered(non_negative(self.lower, "the prior's lower end"), self.upper, "the prior's range")

    def log_density(self, values: Array) -> Array:
        with np.errstate(divide="ignore"):
            return self.exponent * np.log(values) if self.exponent else np.zeros_like(values)

    @property
    def support(self) -> tuple[float, float]:
        return self.lower, self.upper

    @property
    def _cuts(self) -> tuple[float, ...]:
        return () if self.support == (0, math.inf) else self.support

    def check_range(self, lower: float, upper: float, *, integer: bool) -> None:
        if lower < 0 and not self._cuts:
            raise InputError(
                f"the prior {self.name} exists only above zero, but the parameter's range starts at {lower:g}. "
                f"{ADVICE}Bound the parameter at zero, or choose another prior"
            )

    @property
    def name(self) -> str:
        family = {-1.0: "log-flat", -0.5: "inverse-sqrt"}.get(self.exponent)
        return spelled(family, *self._cuts) if family else spelled("power", self.exponent, *self._cuts)

    @property
    def words(self) -> str:
        shape = "flat in the logarithm" if self.exponent == -1 else f"proportional to the power {self.exponent:g}"
        return shape + (f" between {self.lower:g} and {self.upper:g}" if self._cuts else "")

    def to_pymc(self, name: str, lower: float, upper: float) -> Any:
        from bayeslimits.priors.pymc_forms import with_density

        return with_density(name, lower, upper, lambda value: self.exponent * value.log())


class LogFlat(Power):
    """A density proportional to `1 / mu`, which is flat in log mu. Cousins calls it Jeffreys's prior.

    If the data allow mu = 0, the posterior is improper unless `lower` is above zero, and the limit then depends on
    that choice. The text form is `"log-flat"` or `"log-flat:LOWER,UPPER"`.

    Parameters
    ----------
    lower, upper : float, optional
        The density is zero outside these. `lower` must not be negative.
    """

    def __init__(self, lower: float = 0.0, upper: float = math.inf) -> None:
        super().__init__(-1.0, lower, upper)


class InverseSqrt(Power):
    """A density proportional to `1 / sqrt(mu)`. For one count without background, it equals `Jeffreys`.

    The text form is `"inverse-sqrt"` or `"inverse-sqrt:LOWER,UPPER"`.

    Parameters
    ----------
    lower, upper : float, optional
        The density is zero outside these. `lower` must not be negative.
    """

    def __init__(self, lower: float = 0.0, upper: float = math.inf) -> None:
        super().__init__(-0.5, lower, upper)


@dataclass(frozen=True, eq=False)
class Estimated:
    """The log of an information that comes from toys. `error` is that of the log-density of its prior."""

    function: ArrayFunction
    error: float

    def __call__(self, values: Array) -> Array:
        return self.function(values)


def error_of(log_information: ArrayFunction | None) -> float:
    """The error of an `Estimated` information, and zero for an exact one."""
    return log_information.error if isinstance(log_information, Estimated) else 0.0


@dataclass(frozen=True, repr=False)
class Jeffreys(Prior):
    """The square root of the Fisher information, with the nuisances at their nominal values.

    For one count with mean mu + b, the density is proportional to `1 / sqrt(mu + b)`. Limits under this prior do not
    depend on the variable in which the model is written. The text form is `"jeffreys"`.

    Parameters
    ----------
    log_information : callable, optional
        The log of the information. Leave it out: it is filled in when the prior is applied to a likelihood.

    Examples
    --------
    >>> import bayeslimits as bl
    >>> prior = bl.priors.Jeffreys()
    >>> round(bl.fit(bl.Poisson(observed=0)).posterior(prior).upper_limit(0.9), 3)
    1.353
    """

    marginal: ClassVar[bool] = False
    log_information: ArrayFunction | None = field(default=None, compare=False, kw_only=True)

    def bind(self, context: Context) -> Prior:
        return replace(self, log_information=context.log_information(marginal=self.marginal))

    def log_density(self, values: Array) -> Array:
        if self.log_information is None:
            raise InputError(
                f"the {self.name} prior depends on the model; take it from likelihood.posterior(...).prior"
            )
        return self.log_information(values) / 2

    @property
    def error(self) -> float:  # type: ignore[override]
        """The error of the log-density, where the information comes from toys."""
        return error_of(self.log_information)

    @property
    def name(self) -> str:
        return "reference" if self.marginal else "jeffreys"

    @property
    def words(self) -> str:
        treatment = "integrated out" if self.marginal else "at their nominal values"
        return f"the root of the Fisher information, with the nuisances {treatment}"


class Reference(Jeffreys):
    """The square root of the Fisher information of the model with its nuisances integrated out.

    Without nuisances it equals `Jeffreys`. With them, it is offered for one channel without negative yields. The text
    form is `"reference"`.
    """

    marginal, error = True, 2e-4
