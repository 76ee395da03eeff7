"""The proper families, by name."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from bayeslimits._core.checks import finite, positive
from bayeslimits.errors import InputError
from bayeslimits.priors.base import spelled
from bayeslimits.priors.wrapped import SciPyPrior


@dataclass(frozen=True)
class _Family:
    """`scipy_arguments` turns ours into SciPy's shapes, location and scale."""

    arguments: tuple[str, ...]
    scipy: str
    scipy_arguments: Callable[..., tuple[float, ...]]
    pymc: str
    pymc_arguments: tuple[str, ...]


_ANY_SIGN = {"mean", "log-mean", "lower", "peak", "upper"}
FAMILIES = {
    "gamma": _Family(("shape", "rate"), "gamma", lambda a, b: (a, 0, 1 / b), "Gamma", ("alpha", "beta")),
    "exponential": _Family(("rate",), "expon", lambda b: (0, 1 / b), "Exponential", ("lam",)),
    "normal": _Family(("mean", "sd"), "norm", lambda m, sd: (m, sd), "Normal", ("mu", "sigma")),
    "half-normal": _Family(("sd",), "halfnorm", lambda sd: (0, sd), "HalfNormal", ("sigma",)),
    "half-cauchy": _Family(("scale",), "halfcauchy", lambda b: (0, b), "HalfCauchy", ("beta",)),
    "lognormal": _Family(
        ("log-mean", "log-sd"), "lognorm", lambda m, sd: (sd, 0, math.exp(m)), "LogNormal", ("mu", "sigma")
    ),
    "beta": _Family(("alpha", "beta"), "beta", lambda a, b: (a, b), "Beta", ("alpha", "beta")),
    "triangular": _Family(
        ("lower", "peak", "upper"),
        "triang",
        lambda a, c, b: ((c - a) / (b - a), a, b - a),
        "Triangular",
        ("lower", "c", "upper"),
    ),
    "binomial": _Family(("trials", "chance"), "binom", lambda n, p: (n, p), "Binomial", ("n", "p")),
    "poisson": _Family(("expectation",), "poisson", lambda m: (m,), "Poisson", ("mu",)),
}


@dataclass(frozen=True)
class _Frozen:
    """Like a frozen SciPy distribution, which takes longer to make than a whole posterior does."""

    law: str
    arguments: tuple[float, ...]

    def __getattr__(self, name: str) -> Any:
        from scipy import stats

        if name.startswith("_"):
            raise AttributeError(name)
        method = getattr(getattr(stats, self.law), name)
        return lambda *values, **options: method(*values, *self.arguments, **options)


@dataclass(frozen=True, repr=False)
class Family(SciPyPrior):
    """A member of one of `FAMILIES`, such as `Family("gamma", (2, 0.5))`."""

    family: str
    arguments: tuple[float, ...]

    def __post_init__(self) -> None:
        wanted = FAMILIES[self.family].arguments
        if len(self.arguments) != len(wanted):
            raise InputError(f"the prior is written {self.family}:{','.join(wanted).upper()}, not {self.name}")
        for what, value in zip(wanted, self.arguments, strict=True):
            (finite if what in _ANY_SIGN else positive)(value, f"the {what} of the {self.family} prior")
        try:
            valid = not math.isnan(self.support[0])
        except (ZeroDivisionError, OverflowError):
            valid = False
        if not valid:
            raise InputError(f"there is no distribution {self.words}")

    @cached_property
    def distribution(self) -> Any:
        """An object with the methods of the matching frozen SciPy distribution."""
        family = FAMILIES[self.family]
        return _Frozen(family.scipy, family.scipy_arguments(*self.arguments))

    @property
    def name(self) -> str:
        return spelled(self.family, *self.arguments)

    @property
    def words(self) -> str:
        pairs = zip(FAMILIES[self.family].arguments, self.arguments, strict=True)
        return f"{self.family} with " + ", ".join(f"{what} {value:g}" for what, value in pairs)

    def to_pymc(self, name: str, lower: float, upper: float) -> Any:
        import pymc as pm

        family = FAMILIES[self.family]
        if (lower, upper) != self.support:
            return super().to_pymc(name, lower, upper)
        return getattr(pm, family.pymc)(name, **dict(zip(family.pymc_arguments, self.arguments, strict=True)))


class Gamma(Family):
    """A gamma distribution, with the mean `shape / rate`.

    The density is proportional to `mu^(shape - 1) exp(-rate mu)`. The text form is `"gamma:SHAPE,RATE"`.

    Parameters
    ----------
    shape, rate : float
        Both are positive. `rate` is in the inverse of the parameter's unit.

    Examples
    --------
    >>> import bayeslimits as bl
    >>> prior = bl.priors.Gamma(2, 1)
    >>> round(bl.fit(bl.Poisson(observed=0)).posterior(prior).upper_limit(0.9), 3)
    1.945
    """

    def __init__(self, shape: float, rate: float) -> None:
        super().__init__("gamma", (shape, rate))


class Exponential(Family):
    """An exponential distribution, with the mean `1 / rate`.

    The density is `rate exp(-rate mu)`, for mu from zero up. The text form is `"exponential:RATE"`.

    Parameters
    ----------
    rate : float
        A positive number, in the inverse of the parameter's unit.
    """

    def __init__(self, rate: float) -> None:
        super().__init__("exponential", (rate,))


class Normal(Family):
    """A Gaussian, cut to the parameter's range.

    The density is proportional to `exp(-(mu - mean)^2 / (2 sd^2))`. The text form is `"normal:MEAN,SD"`.

    Parameters
    ----------
    mean, sd : float
        The mean and the standard deviation before the cut.
    """

    def __init__(self, mean: float, sd: float) -> None:
        super().__init__("normal", (mean, sd))


class HalfNormal(Family):
    """The half of a Gaussian that lies above its peak at zero.

    The density is proportional to `exp(-mu^2 / (2 sd^2))`. The text form is `"half-normal:SD"`.

    Parameters
    ----------
    sd : float
        The standard deviation of the whole Gaussian.
    """

    def __init__(self, sd: float) -> None:
        super().__init__("half-normal", (sd,))


class LogNormal(Family):
    """A distribution under which log mu is Gaussian.

    The density is proportional to `exp(-(log mu - log_mean)^2 / (2 log_sd^2)) / mu`. The text form is
    `"lognormal:LOGMEAN,LOGSD"`. The constraint `bayeslimits.LogNormal` is different: it takes the mean and the standard
    deviation of the quantity itself.

    Parameters
    ----------
    log_mean, log_sd : float
        The mean and the standard deviation of the natural logarithm of the parameter.
    """

    def __init__(self, log_mean: float, log_sd: float) -> None:
        super().__init__("lognormal", (log_mean, log_sd))


class Triangular(Family):
    """A density that rises in a straight line from zero at `lower` to its `peak`, and falls to zero at `upper`.

    The text form is `"triangular:LOWER,PEAK,UPPER"`, or `"triangular:UPPER"` for a peak at zero.

    Parameters
    ----------
    lower, peak, upper : float
        Values of the parameter, in rising order. The peak may lie on either end.
    """

    def __init__(self, lower: float, peak: float, upper: float) -> None:
        super().__init__("triangular", (lower, peak, upper))
