"""Priors on two parameters: one on each, or a density of both."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits._core.messages import ADVICE
from bayeslimits.errors import InputError
from bayeslimits.priors.base import Prior
from bayeslimits.priors.objective import Flat

_DEVIATIONS = np.array([-8, -5, -3, -2, -1, 0, 1, 2, 3, 5, 8])
"""The landmarks of a distribution that has a mean and a covariance, in standard deviations."""


@dataclass(frozen=True)
class Joint:
    """A prior on two parameters together, given by its log-density up to a constant.

    The text form is `"joint:FORMULA"`, where the formula is the density itself, in the parameters' names.

    Parameters
    ----------
    function : callable
        Takes an array of each parameter, in their order, and returns the log-density at each pair of values.
    points : sequence of (float, float), optional
        Points across any peak or window that is far narrower than the likelihood, so that it cannot be stepped over.
    label : str, optional
        The prior's name in tables.

    Examples
    --------
    >>> Joint(lambda a, b: -0.5 * (a - b) ** 2, label="nearly equal").name
    'nearly equal'
    """

    function: Callable[[Array, Array], Any]
    points: Sequence[Sequence[float]] = ()
    label: str = ""

    def __post_init__(self) -> None:
        if not callable(self.function) or any(np.shape(point) != (2,) for point in self.points):
            raise InputError("a joint prior needs a function of two arrays, and any points as pairs of numbers")
        object.__setattr__(self, "points", tuple(tuple(map(float, point)) for point in self.points))

    @property
    def name(self) -> str:
        """The short form that tables show."""
        return self.label or f"joint function {getattr(self.function, '__name__', '')}".rstrip()


def from_distribution(distribution: Any) -> Joint:
    """The joint prior of a SciPy distribution of two numbers, such as `multivariate_normal`."""
    if distribution.dim != 2:
        raise InputError(f"a joint prior must be a distribution of two numbers, and this has {distribution.dim}")
    is_normal = hasattr(distribution, "cov")
    centre, spread = (distribution.mean, distribution.cov) if is_normal else (distribution.loc, distribution.shape)
    points = centre + _DEVIATIONS[:, None] * np.sqrt(np.diagonal(spread))
    name = f"scipy.{type(distribution).__name__.removesuffix('_frozen')}"
    return Joint(lambda *values: distribution.logpdf(np.stack(values, axis=-1)), points.tolist(), name)


@dataclass(frozen=True, repr=False)
class Beside(Flat):
    """The flat prior that is left for one parameter once a joint prior has gone into its marginal."""

    label: str = ""

    @property
    def name(self) -> str:
        return self.label

    @property
    def words(self) -> str:
        return self.label


@dataclass(frozen=True)
class PairPrior:
    """The product of a prior on each of two parameters and of a `joint` one. Users give one kind or the other."""

    each: tuple[Prior, Prior]
    joint: Joint | None = None

    @classmethod
    def of(cls, joint: Joint) -> "PairPrior":
        return cls((Beside(label=joint.name),) * 2, joint)

    @property
    def name(self) -> str:
        return " × ".join(dict.fromkeys(prior.name for prior in self.each))

    def with_prior(self, axis: int, prior: Prior) -> "PairPrior":
        return PairPrior((self.each[0], prior) if axis else (prior, self.each[1]), self.joint)

    def log_joint(self, first: Array, second: Array) -> Array | float:
        if self.joint is None:
            return 0.0
        with np.errstate(all="ignore"):
            heights = np.asarray(self.joint.function(first, second), dtype=float)
        if heights.size not in (1, first.size):
            raise InputError(f"the prior {self.name} must return one log-density for each pair of values")
        if (undefined := np.isnan(heights := np.broadcast_to(heights.ravel(), first.shape))).any():
            place = f"({first[undefined][0]:g}, {second[undefined][0]:g})"
            raise InputError(f"the prior {self.name} is negative or undefined at {place}. {ADVICE}Make it zero there")
        return heights

    def landmarks(self, axis: int) -> tuple[float, ...]:
        """Those of the joint prior along one axis."""
        return tuple(float(point[axis]) for point in self.joint.points) if self.joint else ()
