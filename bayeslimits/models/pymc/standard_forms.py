"""Changes of variable that give an awkward nuisance of a user's model a smooth density of about unit width.

Each is exact, so a poor choice costs time but never accuracy. They are PyMC transforms, which NUTS can use too.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Transform

from bayeslimits._core.pymc_compat import default_transform, distribution_of, normal_lccdf

LOCATIONS = {
    pm.Normal: 0, pm.TruncatedNormal: 0, pm.StudentT: 1, pm.Laplace: 0, pm.Cauchy: 0, pm.Logistic: 0,
    pm.Gumbel: 0, pm.Moyal: 0, pm.SkewNormal: 0,
}  # fmt: skip
"""For each distribution with a location and a scale, the location's place among its arguments. The scale follows."""


def has_known_support(variable: Any) -> bool:
    """Whether the distribution's default transform, or its having none, says where its density is above zero."""
    return distribution_of(variable.owner.op) in (*LOCATIONS, pm.Flat) or default_transform(variable) is not None


def arguments_of(node: Any) -> list[Any]:
    """A distribution's arguments, in 64 bits."""
    return [pt.cast(argument, "float64") for argument in node.op.dist_params(node)]


def log_unit_normal(score: Any) -> Any:
    """The log-density of a normal with mean 0 and standard deviation 1."""
    return -0.5 * (pt.sqr(score) + math.log(2 * math.pi))


@dataclass(frozen=True, eq=False)
class StandardForm(Transform):
    """A PyMC transform: `backward` maps the standard value to the user's variable, and `forward` maps it back.

    `op` draws the variable, and each method's `inputs` are those of its node.
    """

    op: Any
    name = "standard"
    ndim_supp = 0

    @property
    def _family(self) -> Any:
        return distribution_of(self.op)

    @abstractmethod
    def log_density(self, value: Any, *inputs: Any) -> Any:
        """The prior of the standard value, with the Jacobian, in a form that keeps its digits."""

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return self.log_density(value, *inputs) - self._own_density(self.backward(value, *inputs), inputs)

    def _own_density(self, natural: Any, inputs: Any) -> Any:
        return pm.logp(self.op.make_node(*inputs).default_output(), natural, warn_rvs=False)

    def _arguments(self, inputs: Any) -> list[Any]:
        return arguments_of(self.op.make_node(*inputs))


class Uncensored(StandardForm):
    """The value before it is censored, whose density has no lumps at the bounds."""

    def forward(self, value: Any, *inputs: Any) -> Any:
        return value

    def backward(self, value: Any, *inputs: Any) -> Any:
        return pt.clip(value, *inputs[1:])

    def log_density(self, value: Any, *inputs: Any) -> Any:
        return pm.logp(inputs[0], value, warn_rvs=False)


class Unwrapped(StandardForm):
    """One turn of a von Mises angle, cut opposite its peak, so that the peak is never split between two ends.

    The angle is mu + pi erf(r z), where r = 1 / sqrt(2 + 4 pi kappa) gives z about unit width for any concentration.
    """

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
    """For a density with a kink at its peak (a Laplace or a triangle): the z at which Phi(z) equals the cdf."""

    def _flanks(self, inputs: Any) -> tuple[Any, Any, Any]:
        """The peak, and the lengths of the flanks below and above it. Their probabilities are in the same ratio."""
        match self._family, self._arguments(inputs):
            case pm.Triangular, (lower, peak, upper):
                return peak, peak - lower, upper - peak
            case pm.Laplace, (peak, scale):
                return peak, scale, scale
        rate, skew, peak = self._arguments(inputs)
        return peak, skew / rate, 1 / (skew * rate)

    def forward(self, value: Any, *inputs: Any) -> Any:
        peak, below, above = self._flanks(inputs)
        side, length = pt.switch(value < peak, -1.0, 1.0), pt.switch(value < peak, below, above)
        distance = pt.abs(value - peak) / length
        beyond = pt.sqr(1 - distance) if self._family is pm.Triangular else pt.exp(-distance)
        return side * math.sqrt(2) * pt.erfcinv(2 * beyond * length / (below + above))

    def backward(self, value: Any, *inputs: Any) -> Any:
        peak, below, above = self._flanks(inputs)
        is_below = (below + above) * pt.erfc(-value / math.sqrt(2)) / 2 <= below
        side, length = pt.switch(is_below, -1.0, 1.0), pt.switch(is_below, below, above)
        log_beyond = normal_lccdf(0.0, 1.0, side * value) + pt.log((below + above) / length)
        return peak - side * length * (pt.expm1(log_beyond / 2) if self._family is pm.Triangular else log_beyond)

    def log_density(self, value: Any, *inputs: Any) -> Any:
        return log_unit_normal(value)


def standard_form(variable: Any) -> StandardForm | None:
    """The form for a variable whose density has a kink or wraps round; None for any other."""
    if distribution_of(op := variable.owner.op) in (pm.Laplace, pm.AsymmetricLaplace, pm.Triangular):
        return NormalScore(op)
    return Unwrapped(op) if distribution_of(op) is pm.VonMises else None
