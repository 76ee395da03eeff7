"""Changes of variable that give an awkward nuisance of a user's model a smooth density of about unit width.

Each is exact, so a poor choice costs time but never accuracy. They are PyMC transforms, which NUTS can use too.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pymc.distributions.transforms import Transform

from bayeslimits.priors.pymc_forms import default_transform, random_parents
from bayeslimits.values import Array

# The place of the location among a distribution's arguments. The scale follows it.
_LOCATIONS = {
    "normal": 0, "truncated_normal": 0, "lognormal": 0, "t": 1, "laplace": 0, "cauchy": 0, "logistic": 0,
    "gumbel": 0, "moyal": 0, "skewnormal": 0,
}  # fmt: skip
# Below this relative width a gamma or a beta is a normal, and its own formula has lost its digits.
_NARROWEST = 1e-4


def family_name(variable: Any) -> str | None:
    return getattr(variable.owner.op, "name", None)


def is_censored(variable: Any) -> bool:
    return isinstance(variable.owner.op, CensoredRV)


def has_known_support(variable: Any) -> bool:
    """Whether the distribution's default transform, or its having none, says where its density is above zero."""
    return family_name(variable) in (*_LOCATIONS, "flat") or default_transform(variable) is not None


def _log_normal(score: Any) -> Any:
    return -0.5 * (pt.sqr(score) + math.log(2 * math.pi))


@dataclass(frozen=True, eq=False)
class StandardForm(Transform):
    """`op` is the variable's distribution, and each method's `inputs` are those of its node."""

    op: Any
    name = "standard"
    ndim_supp = 0

    @abstractmethod
    def log_density(self, value: Any, *inputs: Any) -> Any:
        """The prior of the standard value, with the Jacobian, in a form that keeps its digits."""

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return self.log_density(value, *inputs) - self._own_density(self.backward(value, *inputs), inputs)

    def _own_density(self, natural: Any, inputs: Any) -> Any:
        return pm.logp(self.op.make_node(*inputs).default_output(), natural, warn_rvs=False)

    def _arguments(self, inputs: Any) -> list[Any]:
        return [pt.cast(argument, "float64") for argument in self.op.dist_params(self.op.make_node(*inputs))]


class Uncensored(StandardForm):
    """The value before it is censored, whose density has no lumps at the bounds."""

    def forward(self, value: Any, *inputs: Any) -> Any:
        return value

    def backward(self, value: Any, *inputs: Any) -> Any:
        return pt.clip(value, *inputs[1:])

    def log_density(self, value: Any, *inputs: Any) -> Any:
        return pm.logp(inputs[0], value, warn_rvs=False)


class Unwrapped(StandardForm):
    """One turn of a von Mises angle, cut opposite its peak, so that the peak is never split between two ends."""

    def _centre_and_rate(self, inputs: Any) -> tuple[Any, Any]:
        centre, concentration = self._arguments(inputs)
        return centre, (2 + 4 * math.pi * concentration) ** -0.5

    def forward(self, value: Any, *inputs: Any) -> Any:
        centre, rate = self._centre_and_rate(inputs)
        return pt.erfinv(_wrapped(value - centre) / math.pi) / rate

    def backward(self, value: Any, *inputs: Any) -> Any:
        centre, rate = self._centre_and_rate(inputs)
        return _wrapped(centre + math.pi * pt.erf(rate * value))

    def log_density(self, value: Any, *inputs: Any) -> Any:
        rate = self._centre_and_rate(inputs)[1]
        log_slope = pt.log(2 * math.sqrt(math.pi) * rate) - pt.sqr(rate * value)
        return self._own_density(self.backward(value, *inputs), inputs) + log_slope


def _wrapped(angle: Any) -> Any:
    return pt.arctan2(pt.sin(angle), pt.cos(angle))


class NormalScore(StandardForm):
    """The unit normal of the same quantile, for a density with a kink at its peak: a Laplace or a triangle."""

    def _flanks(self, inputs: Any) -> tuple[Any, Any, Any]:
        """The peak, and the lengths of the flanks below and above it. Their probabilities are in the same ratio."""
        match self.op.name, self._arguments(inputs):
            case "triangular", (lower, peak, upper):
                return peak, peak - lower, upper - peak
            case "laplace", (peak, scale):
                return peak, scale, scale
            case _, (rate, skew, peak):
                return peak, skew / rate, 1 / (skew * rate)
        raise AssertionError(self.op.name)

    def forward(self, value: Any, *inputs: Any) -> Any:
        peak, below, above = self._flanks(inputs)
        side, length = pt.switch(value < peak, -1.0, 1.0), pt.switch(value < peak, below, above)
        distance = pt.abs(value - peak) / length
        beyond = pt.sqr(1 - distance) if self.op.name == "triangular" else pt.exp(-distance)
        return side * math.sqrt(2) * pt.erfcinv(2 * beyond * length / (below + above))

    def backward(self, value: Any, *inputs: Any) -> Any:
        peak, below, above = self._flanks(inputs)
        is_below = (below + above) * pt.erfc(-value / math.sqrt(2)) / 2 <= below
        side, length = pt.switch(is_below, -1.0, 1.0), pt.switch(is_below, below, above)
        log_beyond = pm.distributions.dist_math.normal_lccdf(0.0, 1.0, side * value) + pt.log((below + above) / length)
        return peak - side * length * (pt.expm1(log_beyond / 2) if self.op.name == "triangular" else log_beyond)

    def log_density(self, value: Any, *inputs: Any) -> Any:
        return _log_normal(value)


@dataclass(frozen=True, eq=False)
class PartlyCentred(StandardForm):
    """For a variable with random parents: its distance from its mean, in standard deviations, given parents and data.

    The data are taken to measure the variable's level at `measured`, with this `precision`. With none, this is the
    non-centred form. With much it is the centred one, so neither poor nor good data leave a funnel. The level is
    the variable itself, its logarithm or its log-odds. `lower` and `upper` are walls on the level, or None.
    """

    lower: Array | None = None
    upper: Array | None = None
    measured: Array | float = 0.0
    precision: Array | float = 0.0

    def level(self, natural: Any) -> Any:
        if self.op.name == "beta":
            return pm.math.logit(natural)
        return pt.log(natural) if self.op.name in ("lognormal", "gamma") else natural

    def at_level(self, level: Any) -> Any:
        if self.op.name == "beta":
            return pt.sigmoid(level)
        return pt.exp(level) if self.op.name in ("lognormal", "gamma") else level

    def _location_and_scale(self, inputs: Any) -> tuple[Any, Any]:
        match self.op.name, self._arguments(inputs):
            case "gamma", (shape, scale):
                return pt.log(shape * scale), shape**-0.5
            case "beta", (successes, failures):
                return pt.log(successes / failures), pt.sqrt(1 / successes + 1 / failures)
            case name, arguments:
                return arguments[_LOCATIONS[name]], arguments[_LOCATIONS[name] + 1]

    def _frame(self, inputs: Any) -> tuple[Any, Any, Any, Any]:
        """The prior's location and scale, and in those units the mean and the sd that the data leave."""
        location, scale = self._location_and_scale(inputs)
        variance = 1 / (1 + pt.sqr(scale) * self.precision)
        return location, scale, scale * self.precision * (self.measured - location) * variance, pt.sqrt(variance)

    def _walls(self, inputs: Any) -> list[tuple[int, Any]]:
        """For each wall, the direction that leads away from it and its place in standard values."""
        location, scale, mean, sd = self._frame(inputs)
        walls = ((1, self.lower), (-1, self.upper))
        return [(side, ((wall - location) / scale - mean) / sd) for side, wall in walls if wall is not None]

    def _score(self, value: Any, inputs: Any) -> tuple[Any, Any]:
        """The level in the prior's units, which nears a wall exponentially, and the log of its slope."""
        *_, mean, sd = self._frame(inputs)
        walls = self._walls(inputs)
        bent, log_slope = value, pt.log(sd)
        for side, wall in walls:
            push = pt.softplus(side * (wall - value))
            bent, log_slope = bent + side * push, log_slope - push
        if len(walls) == 2:
            log_slope = log_slope + pt.log(-pt.expm1(walls[0][1] - walls[1][1]))
        return mean + sd * bent, log_slope

    def forward(self, value: Any, *inputs: Any) -> Any:
        location, scale, mean, sd = self._frame(inputs)
        bent = ((self.level(value) - location) / scale - mean) / sd
        return bent + sum(side * pt.log1mexp(side * (wall - bent)) for side, wall in self._walls(inputs))

    def backward(self, value: Any, *inputs: Any) -> Any:
        location, scale = self._location_and_scale(inputs)
        return self.at_level(location + scale * self._score(value, inputs)[0])

    def log_density(self, value: Any, *inputs: Any) -> Any:
        location, scale = self._location_and_scale(inputs)
        score, log_slope = self._score(value, inputs)
        return pt.switch(scale > 0, self._of_score(score, location, scale, inputs) + log_slope, -np.inf)

    def _of_score(self, score: Any, location: Any, scale: Any, inputs: Any) -> Any:
        """The prior's log-density, in units of its own location and scale."""
        step = scale * score
        match self.op.name, self._arguments(inputs):
            case "gamma", (shape, _):
                exact = shape * (step - pt.expm1(step) + pt.log(shape) - 1) - pt.gammaln(shape)
            case "beta", (successes, failures):
                exact = -successes * pt.softplus(-location - step) - failures * pt.softplus(location + step)
                exact = exact - pm.distributions.dist_math.betaln(successes, failures)
            case "lognormal", _:
                return _log_normal(score)
            case "truncated_normal", (*_, lower, upper):
                walls = ((lower, self.lower), (upper, self.upper))
                low, high = (None if wall is None else (end - location) / scale for end, wall in walls)
                return pm.logp(pm.TruncatedNormal.dist(0.0, 1.0, lower=low, upper=high), score, warn_rvs=False)
            case name, arguments:
                arguments[_LOCATIONS[name] : _LOCATIONS[name] + 2] = pt.zeros(()), pt.ones(())
                return self._own_density(score, [*inputs[:2], *arguments])
        return pt.switch(scale < _NARROWEST, _log_normal(score), exact + pt.log(scale))


def standard_form(variable: Any, lower: Array, upper: Array, *, is_cut: bool) -> StandardForm | None:
    """The form for a nuisance with these bounds, if it needs one. `is_cut` if they are not its distribution's own."""
    op, name = variable.owner.op, family_name(variable)
    if random_parents(variable):
        if name in ("lognormal", "gamma", "beta"):
            return None if is_cut else PartlyCentred(op)
        if name in _LOCATIONS and not (is_cut and name == "truncated_normal"):
            if any(np.isfinite(end).any() and np.isinf(end).any() for end in (lower, upper)):
                return None
            return PartlyCentred(op, *(end if np.isfinite(end).all() else None for end in (lower, upper)))
    if is_cut:
        return None
    if name in ("laplace", "asymmetriclaplace", "triangular"):
        return NormalScore(op)
    return Unwrapped(op) if name == "vonmises" else None
