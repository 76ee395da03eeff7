"""Priors that users bring from elsewhere: a SciPy or PyMC distribution, a function, or a table."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array, ArrayFunction, finite, non_negative, ordered
from bayeslimits.errors import InputError
from bayeslimits.priors.base import Prior, spelled

_LANDMARK_PROBABILITIES = np.array([1e-15, 1e-9, 1e-5, 1e-2, 0.2, 0.5, 0.8, 1 - 1e-2, 1 - 1e-5, 1 - 1e-9, 1 - 1e-15])
"""A distribution's quantiles at these probabilities mark out its peak and both of its tails."""
_MOST_SPELLED = 6
"""A table with more points is named by its length, since its text form would not fit in a column."""


def _require_integer(prior: Prior, integer: bool) -> None:
    if not integer:
        raise InputError(f"the prior {prior.name} is discrete, but the parameter is not an integer")


class _Opaque(Prior):
    """A prior of which we can only ask for values."""

    is_opaque = True

    @property
    def words(self) -> str:
        return f"the distribution {self.name}"


class SciPyPrior(Prior):
    """A prior whose density is that of `distribution`, in either of SciPy's two interfaces."""

    distribution: Any

    @cached_property
    def is_discrete(self) -> bool:
        """Whether the distribution gives probabilities of whole numbers, and not a density."""
        # In the newer interface every distribution has both methods, and a continuous one has no mass anywhere.
        return hasattr(self.distribution, "pmf") and bool(self.distribution.pmf(self.distribution.median()) > 0)

    def log_density(self, values: Array) -> Array:
        with np.errstate(all="ignore"):
            return (self.distribution.logpmf if self.is_discrete else self.distribution.logpdf)(values)

    @cached_property
    def support(self) -> tuple[float, float]:
        lower, upper = self.distribution.support()
        return float(lower), float(upper)

    @cached_property
    def landmarks(self) -> tuple[float, ...]:
        quantile = self.distribution.ppf if hasattr(self.distribution, "ppf") else self.distribution.icdf
        return tuple(quantile(_LANDMARK_PROBABILITIES))

    def check_range(self, lower: float, upper: float, *, integer: bool) -> None:
        if self.is_discrete:
            _require_integer(self, integer)


@dataclass(frozen=True, repr=False, eq=False)
class FromSciPy(SciPyPrior, _Opaque):
    """A user's own SciPy distribution."""

    distribution: Any

    def __post_init__(self) -> None:
        if np.shape(self.distribution.median()) or math.isnan(self.support[0]):
            raise InputError("a SciPy prior must be one distribution of one number, with valid arguments")

    @property
    def name(self) -> str:
        if not hasattr(self.distribution, "dist"):
            return f"scipy.{self.distribution}"
        frozen = self.distribution
        arguments = [*map(str, frozen.args), *(f"{key}={value}" for key, value in frozen.kwds.items())]
        return f"scipy.{frozen.dist.name}({', '.join(arguments)})"


@dataclass(frozen=True, repr=False, eq=False)
class FromPyMC(_Opaque):
    """An unnamed PyMC distribution, as in `pm.Gamma.dist(2, 0.5)`, or a variable without random parents."""

    distribution: Any

    @cached_property
    def _read(self) -> tuple[ArrayFunction, tuple[float, float], tuple[float, ...]]:
        from bayeslimits.priors.pymc_forms import read_distribution

        return read_distribution(self.distribution, _LANDMARK_PROBABILITIES)

    def log_density(self, values: Array) -> Array:
        return self._read[0](values)

    @property
    def support(self) -> tuple[float, float]:
        return self._read[1]

    @property
    def landmarks(self) -> tuple[float, ...]:
        return self._read[2]

    def check_range(self, lower: float, upper: float, *, integer: bool) -> None:
        if not self.distribution.dtype.startswith("float"):
            _require_integer(self, integer)

    @cached_property
    def name(self) -> str:
        from pymc.printing import str_for_dist

        return "pm." + str_for_dist(self.distribution).split(" ~ ")[-1]


@dataclass(frozen=True, repr=False)
class LogDensity(_Opaque):
    """A prior given by a function that returns its log-density, up to a constant.

    A dense scan finds the function's jumps and peaks. It can miss a peak that is narrower than 1e-3 of the likelihood's
    width, or of its distance from the likelihood's centre, unless `points` mark it.

    Parameters
    ----------
    function : callable
        Takes one value of the parameter, or an array of them.
    lower, upper : float, optional
        The density is zero outside these.
    points : sequence of float, optional
        Values across any narrow peak.
    label : str, optional
        The prior's name in tables.

    Examples
    --------
    >>> import bayeslimits as bl
    >>> prior = bl.priors.LogDensity(lambda mu: -mu)
    >>> round(bl.fit(bl.Poisson(observed=0)).posterior(prior).upper_limit(0.9), 3)
    1.151
    """

    function: Callable[[Any], Any]
    lower: float = -math.inf
    upper: float = math.inf
    points: Sequence[float] = ()
    label: str = ""

    def __post_init__(self) -> None:
        ordered(self.lower, self.upper, "the prior's range")
        object.__setattr__(self, "points", tuple(self.points))

    def log_density(self, values: Array) -> Array:
        with np.errstate(all="ignore"):
            try:
                result = np.asarray(self.function(values), dtype=float)
            except (TypeError, ValueError):
                result = np.empty(())
            if result.shape != values.shape:
                result = np.array([self.function(value) for value in values], dtype=float)
        return result

    @property
    def support(self) -> tuple[float, float]:
        return self.lower, self.upper

    @property
    def landmarks(self) -> tuple[float, ...]:
        return tuple(self.points)

    @property
    def name(self) -> str:
        return self.label or f"function {getattr(self.function, '__name__', '')}".rstrip()

    @property
    def words(self) -> str:
        return f"given by a log-density ({self.name})"


@dataclass(frozen=True, repr=False)
class Tabulated(Prior):
    """A density given at some points, joined by straight lines, and zero outside them.

    The text form is `"points:X1,DENSITY1,X2,DENSITY2,..."`.

    Parameters
    ----------
    points : sequence of float
        Two or more rising values of the parameter.
    densities : sequence of float
        The density at each point, in any normalisation.
    """

    points: Sequence[float]
    densities: Sequence[float]

    def __post_init__(self) -> None:
        object.__setattr__(self, "points", tuple(finite(x, "a point of the prior") for x in self.points))
        object.__setattr__(self, "densities", tuple(non_negative(y, "a prior density") for y in self.densities))
        if len(self.points) != len(self.densities) or len(self.points) < 2 or not any(self.densities):
            raise InputError("a tabulated prior needs two or more points, each with a density, and not all zero")
        if np.any(np.diff(self.points) <= 0):
            raise InputError("the points of a tabulated prior must rise")

    def log_density(self, values: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(np.interp(values, self.points, self.densities))

    @property
    def support(self) -> tuple[float, float]:
        return self.points[0], self.points[-1]

    @property
    def landmarks(self) -> tuple[float, ...]:
        return tuple(self.points)

    @property
    def name(self) -> str:
        if len(self.points) > _MOST_SPELLED:
            return f"table of {len(self.points)} points"
        return spelled("points", *np.column_stack([self.points, self.densities]).ravel())

    @property
    def words(self) -> str:
        return f"tabulated at {len(self.points)} points from {self.points[0]:g} to {self.points[-1]:g}"
