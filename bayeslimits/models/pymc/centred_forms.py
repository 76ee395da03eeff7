"""Partly centred forms for the variables of a hierarchy, whose location or scale is itself random.

A variable with a random scale makes a funnel, which no Gaussian approximation fits. Writing it as
location + scale * score removes the funnel where the data are poor, and makes a new one where they are good. So the
engines move a value that is standardised by the prior and the data together.

A variable's *level* is the function of it whose prior has a location m and a scale s: the logarithm of a lognormal,
for example. Its *score* is (level - m) / s. If the data alone measure the level at y with precision p, and both were
normal, the score would have the variance v = 1 / (1 + s^2 p) and the mean u = s p (y - m) v. The standard value is

    z = (score - u) / sqrt(v).

With p = 0 this is the non-centred form, and with a large p the centred one. The Jacobian is exact for any y and p.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import ZeroSumTransform

from bayeslimits._core.checks import Array
from bayeslimits._core.pymc_compat import distribution_of, random_parents
from bayeslimits.models.pymc.standard_forms import LOCATIONS, StandardForm, arguments_of, log_unit_normal

_NARROWEST = 1e-4
"""Below this relative width the plain formulas of a gamma and its relatives lose their digits."""


@dataclass(frozen=True, eq=False)
class PartlyCentred(StandardForm):
    """The form that this module describes, where y is `measured` and p is `precision`."""

    measured: Array | float = 0.0
    precision: Array | float = 0.0

    def level(self, natural: Any) -> Any:
        return natural

    def at_level(self, level: Any) -> Any:
        return level

    def _location_and_scale(self, inputs: Any) -> tuple[Any, Any]:
        """The m and s of the level's prior. Most distributions have them among their arguments."""
        location, scale, *_ = self._arguments(inputs)[LOCATIONS.get(self._family, 0) :]
        return location, scale

    def means(self, *inputs: Any) -> list[Any]:
        """What the parents decide: the location, in standard deviations of the measurement, and the log-scale."""
        location, scale = self._location_and_scale(inputs)
        return [location * np.sqrt(self.precision), pt.log(scale)]

    def _of_score(self, score: Any, inputs: Any) -> Any:
        """The prior's log-density of the score."""
        return log_unit_normal(score)

    def _adapted(self, value: Any, inputs: Any) -> tuple[Any, Any]:
        """The value, adapted to any wall or skew, and the log of that map's slope."""
        return value, 0.0

    def _unadapted(self, transformed: Any, inputs: Any) -> Any:
        return transformed

    def _mean_and_sd(self, inputs: Any) -> tuple[Any, Any]:
        """The mean and the standard deviation of the score, given the data."""
        location, scale = self._location_and_scale(inputs)
        variance = 1 / (1 + pt.sqr(scale) * self.precision)
        return scale * self.precision * (self.measured - location) * variance, pt.sqrt(variance)

    def _standardised(self, level: Any, inputs: Any) -> Any:
        (location, scale), (mean, sd) = self._location_and_scale(inputs), self._mean_and_sd(inputs)
        return ((level - location) / scale - mean) / sd

    def forward(self, value: Any, *inputs: Any) -> Any:
        return self._unadapted(self._standardised(self.level(value), inputs), inputs)

    def backward(self, value: Any, *inputs: Any) -> Any:
        (location, scale), (mean, sd) = self._location_and_scale(inputs), self._mean_and_sd(inputs)
        return self.at_level(location + scale * (mean + sd * self._adapted(value, inputs)[0]))

    def log_density(self, value: Any, *inputs: Any) -> Any:
        scale, (mean, sd) = self._location_and_scale(inputs)[1], self._mean_and_sd(inputs)
        transformed, log_slope = self._adapted(value, inputs)
        each = pt.switch(scale > 0, self._of_score(mean + sd * transformed, inputs) + pt.log(sd) + log_slope, -np.inf)
        return each.sum() if self.ndim_supp else each


@dataclass(frozen=True, eq=False)
class Shifted(PartlyCentred):
    """A normal, a Student t and the like. It nears any wall, `lower` or `upper`, exponentially."""

    lower: Array | None = None
    upper: Array | None = None

    def _walls(self, inputs: Any) -> list[tuple[int, Any]]:
        """For each wall, the direction that leads away from it, and its place."""
        walls = ((1, self.lower), (-1, self.upper))
        return [(side, self._standardised(wall, inputs)) for side, wall in walls if wall is not None]

    def _adapted(self, value: Any, inputs: Any) -> tuple[Any, Any]:
        walls, transformed, log_slope = self._walls(inputs), value, 0.0
        for side, wall in walls:
            push = pt.softplus(side * (wall - value))
            transformed, log_slope = transformed + side * push, log_slope - push
        return transformed, log_slope + pt.log1mexp(walls[0][1] - walls[1][1]) if len(walls) == 2 else log_slope

    def _unadapted(self, transformed: Any, inputs: Any) -> Any:
        return transformed + sum(side * pt.log1mexp(side * (wall - transformed)) for side, wall in self._walls(inputs))

    def _of_score(self, score: Any, inputs: Any) -> Any:
        arguments, first = self._arguments(inputs), LOCATIONS[self._family]
        if self._family is not pm.TruncatedNormal:
            arguments[first : first + 2] = pt.zeros(()), pt.ones(())
            return self._own_density(score, [*inputs[:2], *arguments])
        location, scale, *ends = arguments
        walls = zip(ends, (self.lower, self.upper), strict=True)
        lower, upper = (None if wall is None else (end - location) / scale for end, wall in walls)
        return pm.logp(pm.TruncatedNormal.dist(0.0, 1.0, lower=lower, upper=upper), score, warn_rvs=False)


class OfLogNormal(PartlyCentred):
    """The level is the logarithm."""

    level = staticmethod(pt.log)
    at_level = staticmethod(pt.exp)


class OfGamma(OfLogNormal):
    """The level is the logarithm, whose peak is at the log of the mean and whose width is 1 / sqrt(shape)."""

    def _location_and_scale(self, inputs: Any) -> tuple[Any, Any]:
        shape, scale = self._arguments(inputs)
        return pt.log(shape * scale), 1 / pt.sqrt(shape)

    def _width(self, inputs: Any) -> Any:
        return self._location_and_scale(inputs)[1] * self._mean_and_sd(inputs)[1]

    def _adapted(self, value: Any, inputs: Any) -> tuple[Any, Any]:
        step, log_slope = _skewed(self._width(inputs) * value)
        return step / self._width(inputs), log_slope

    def _unadapted(self, transformed: Any, inputs: Any) -> Any:
        return -self._adapted(-transformed, inputs)[0]

    def _of_score(self, score: Any, inputs: Any) -> Any:
        shape, scale = self._arguments(inputs)[0], self._location_and_scale(inputs)[1]
        return _log_gamma_peak(shape) - shape * _above_tangent(scale * score) + pt.log(scale)


def _skewed(step: Any) -> tuple[Any, Any]:
    """A map that is quadratic below zero, as a gamma's log-quantile is, and a root above; and the log of its slope.

    Its inverse is its own mirror image.
    """
    below, above = step * (step < 0), step * (step >= 0)
    skewed = below - pt.sqr(below) / 4 + 2 * above / (1 + pt.sqrt(1 + above))
    return skewed, pt.log1p(-below / 2) - pt.log1p(above) / 2


class OfBeta(PartlyCentred):
    """The level is the log-odds."""

    level = staticmethod(pm.math.logit)
    at_level = staticmethod(pt.sigmoid)

    def _location_and_scale(self, inputs: Any) -> tuple[Any, Any]:
        successes, failures = self._arguments(inputs)
        return pt.log(successes / failures), pt.sqrt(1 / successes + 1 / failures)

    def _of_score(self, score: Any, inputs: Any) -> Any:
        (successes, failures), scale = self._arguments(inputs), self._location_and_scale(inputs)[1]
        counts = pt.stack(pt.broadcast_arrays(successes, failures, score)[:2])
        return _log_dirichlet(counts, pt.stack([scale * score, pt.zeros_like(score)])) + pt.log(scale)


class OfMvNormal(PartlyCentred):
    """Each element is scaled by its own sd. The correlations remain, since they make no funnel."""

    ndim_supp = 1

    def _location_and_scale(self, inputs: Any) -> tuple[Any, Any]:
        mean, covariance = self._arguments(inputs)
        return mean, pt.sqrt(pt.diagonal(covariance))

    def _of_score(self, score: Any, inputs: Any) -> Any:
        scale = self._location_and_scale(inputs)[1]
        root = pt.linalg.cholesky(self._arguments(inputs)[1] / pt.outer(scale, scale))
        return log_unit_normal(pt.linalg.solve_triangular(root, score, lower=True)) - pt.log(pt.diagonal(root))


class OfRandomWalk(PartlyCentred):
    """The levels are the first value and the steps, which are independent normals."""

    ndim_supp = 1
    at_level = staticmethod(pt.cumsum)

    def level(self, natural: Any) -> Any:
        return pt.concatenate([natural[:1], pt.diff(natural)])

    def _location_and_scale(self, inputs: Any) -> tuple[Any, Any]:
        first, step, count = inputs
        pairs = zip(arguments_of(first.owner), arguments_of(step.owner), strict=True)
        location, scale = (pt.concatenate([own.ravel(), rest.ravel() * pt.ones((count,))]) for own, rest in pairs)
        return location, scale


class OfZeroSum(PartlyCentred):
    """The levels are the coordinates within the plane where the elements add up to zero."""

    ndim_supp = 1
    level = staticmethod(ZeroSumTransform([-1]).forward)
    at_level = staticmethod(ZeroSumTransform([-1]).backward)

    def _location_and_scale(self, inputs: Any) -> tuple[Any, Any]:
        return pt.zeros(()), self._arguments(inputs)[0].ravel()[0]


class OfDirichlet(PartlyCentred):
    """The levels are the logarithms of the shares, relative to the last one."""

    ndim_supp = 1

    def level(self, natural: Any) -> Any:
        return pt.log(natural[:-1] / natural[-1])

    def at_level(self, level: Any) -> Any:
        return pt.special.softmax(pt.concatenate([level, pt.zeros(1)]), axis=0)

    def _location_and_scale(self, inputs: Any) -> tuple[Any, Any]:
        (counts,) = self._arguments(inputs)
        return self.level(counts), pt.sqrt(1 / counts[:-1] + 1 / counts[-1])

    def _of_score(self, score: Any, inputs: Any) -> Any:
        (counts,), scale = self._arguments(inputs), self._location_and_scale(inputs)[1]
        # The caller sums over the levels.
        return _log_dirichlet(counts, pt.concatenate([scale * score, pt.zeros(1)])) / score.shape[0] + pt.log(scale)


def _log_dirichlet(counts: Any, steps: Any) -> Any:
    """The log-density of the log-ratios of shares, along the first axis, which lie `steps` from those of the mean."""
    total = counts.sum(axis=0)
    centred = steps - (counts * steps).sum(axis=0) / total
    fall = total * pt.log1p((counts * _above_tangent(centred)).sum(axis=0) / total)
    return _log_gamma_peak(counts).sum(axis=0) - _log_gamma_peak(total) - fall


def _above_tangent(step: Any) -> Any:
    """exp(step) - 1 - step, with its digits also for a small step."""
    return pt.switch(abs(step) < _NARROWEST, pt.sqr(step) * (1 + step / 3) / 2, pt.expm1(step) - step)


def _log_gamma_peak(shape: Any) -> Any:
    """The greatest log-density of the logarithm of a gamma variable; by Stirling's series for a large shape."""
    stirling = pt.log(shape / (2 * np.pi)) / 2 - 1 / (12 * shape)
    small = pt.minimum(shape, 1 / _NARROWEST)
    return pt.switch(shape > small, stirling, small * (pt.log(small) - 1) - pt.gammaln(small))


_WHOLE_VECTORS: dict[Any, type[PartlyCentred]] = {pm.ZeroSumNormal: OfZeroSum, pm.Dirichlet: OfDirichlet}
_BOUNDED: dict[Any, type[PartlyCentred]] = {pm.LogNormal: OfLogNormal, pm.Gamma: OfGamma, pm.Beta: OfBeta}


def whole_vector_form(variable: Any) -> PartlyCentred | None:
    """The form for a vector with random parents, in place of the transform that ties its elements together."""
    form = _WHOLE_VECTORS.get(distribution_of(variable.owner.op))
    return form(variable.owner.op) if form and variable.ndim == 1 else None


def centred_form(variable: Any, lower: Array, upper: Array, *, is_cut: bool) -> PartlyCentred | None:
    """The form for a variable with random parents and these bounds. `is_cut` if they are not its distribution's own."""
    op, family = variable.owner.op, distribution_of(variable.owner.op)
    if family in LOCATIONS and not (is_cut and family is pm.TruncatedNormal):
        if any(np.isfinite(end).any() and np.isinf(end).any() for end in (lower, upper)):
            return None
        return Shifted(op, 0.0, 0.0, *(end if np.isfinite(end).all() else None for end in (lower, upper)))
    if is_cut:
        return None
    match family, variable.ndim:
        case pm.MvNormal, 1 if random_parents(arguments_of(variable.owner)[1] + 0):
            return OfMvNormal(op)
        case pm.RandomWalk, 1 if all(distribution_of(part.owner.op) is pm.Normal for part in variable.owner.inputs[:2]):
            return OfRandomWalk(op)
    return _BOUNDED[family](op) if family in _BOUNDED else None
