"""The proper families, by name."""

from __future__ import annotations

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
    def __init__(self, shape: float, rate: float) -> None:
        super().__init__("gamma", (shape, rate))


class Exponential(Family):
    def __init__(self, rate: float) -> None:
        super().__init__("exponential", (rate,))


class Normal(Family):
    def __init__(self, mean: float, sd: float) -> None:
        super().__init__("normal", (mean, sd))


class HalfNormal(Family):
    def __init__(self, sd: float) -> None:
        super().__init__("half-normal", (sd,))


class LogNormal(Family):
    """The natural logarithm of the parameter is normal, with this mean and standard deviation."""

    def __init__(self, log_mean: float, log_sd: float) -> None:
        super().__init__("lognormal", (log_mean, log_sd))


class Triangular(Family):
    def __init__(self, lower: float, peak: float, upper: float) -> None:
        super().__init__("triangular", (lower, peak, upper))
