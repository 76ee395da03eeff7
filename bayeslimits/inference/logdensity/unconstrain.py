"""Maps from the whole real line onto each nuisance's range, under which its prior is close to a unit normal.

With a centre c and a scale s taken from the prior, z becomes

- c + s z for a normal or a free factor,
- exp(c + s z) for a lognormal,
- exp(c + g(s z)) for a gamma, where g approximates the skew of its log-quantile,
- lower + (upper - lower) Phi(z) for a uniform.

Before any exponential, x is kept within its bounds a and b by x + w softplus((a - x) / w) - w softplus((x - b) / w),
where w is the bounds' *softness*. The Jacobians are exact, so a poor fit to the prior costs time but never accuracy.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr

from bayeslimits._core.checks import Array
from bayeslimits.models.constraints import Constraint, Free, Gamma, LogNormal, Normal, Sideband, Uniform

_SOFT_REACH = 23.0
"""A soft bound changes nothing (to 1e-10) farther away than this many times its softness."""
_FAR = 4
"""A normal's bounds are far from this many standard deviations out, where its prior has almost no mass."""
_FEW, _FAR_SOFTNESS_OF_FEW, _FAR_SOFTNESS = 8, 0.15, 0.06
"""The softness of far bounds, in standard deviations. Quadrature in few nuisances needs gentle bounds. Sharp ones leave
most points alone, which is faster. The numbers are empirical."""
_NEAR_SOFTNESS, _GAMMA_SOFTNESS, _FREE_SOFTNESS = 1 / 2, 1 / 4, 1 / 8
"""The softness of other bounds, relative to the scale; empirical choices."""


@dataclass
class Mapped:
    """Values, their log-Jacobian summed over the nuisances, and on request the derivatives of both."""

    values: Array
    log_jacobian: Any
    slope: Any = None
    jacobian_slope: Any = None

    def chain(self, where: Any, slope: Array, jacobian_slope: Any) -> None:
        """Apply the chain rule for a further map, with this slope and this derivative of its log-Jacobian."""
        self.jacobian_slope[where] += jacobian_slope * self.slope[where]
        self.slope[where] *= slope


def _recipe(shape: Constraint, far_softness: float) -> tuple[str, float, float, float, float, float]:
    """Kind, centre, scale, bounds and the bounds' softness; all of the logarithm for the positive kinds."""
    match shape:
        case LogNormal():
            return "log", shape.log_mean, shape.log_sd, -math.inf, math.inf, 1.0
        case Gamma() | Sideband():
            scale = shape.shape**-0.5
            lower, upper = math.log(shape.lower) if shape.lower else -math.inf, math.log(shape.upper)
            centre = min(max(math.log(shape.shape / shape.rate), lower), upper)
            return "gamma", centre, scale, lower, upper, min(scale, upper - lower, 1) * _GAMMA_SOFTNESS
        case Uniform():
            return "uniform", shape.lower, shape.upper - shape.lower, -math.inf, math.inf, 1.0
        case Normal():
            scale = min((shape.sd + (shape.sd_below or shape.sd)) / 2, (shape.upper - shape.lower) / 2)
            far = min(shape.mean - shape.lower, shape.upper - shape.mean) >= _FAR * scale
            softness = far_softness if far else _NEAR_SOFTNESS
        case Free():
            scale, softness = min(abs(shape.nominal) or 1.0, (shape.upper - shape.lower) / 2), _FREE_SOFTNESS
        case _:
            raise AssertionError(shape)
    return "linear", shape.nominal, scale, shape.lower, shape.upper, scale * softness


class Standardiser:
    """The map for one vector of nuisances, on arrays of shape (nuisances, rows, points)."""

    def __init__(self, shapes: Sequence[Constraint]) -> None:
        far_softness = _FAR_SOFTNESS_OF_FEW if len(shapes) <= _FEW else _FAR_SOFTNESS
        kinds, *columns = zip(*(_recipe(shape, far_softness) for shape in shapes), strict=True)
        self._centre, self._scale, self._lower, self._upper, self._softness = (
            np.array(column, dtype=float)[:, None, None] for column in columns
        )
        self._gamma, self._uniform, self._log = (
            _selection(np.isin(kinds, wanted)) for wanted in (["gamma"], ["uniform"], ["gamma", "log"])
        )
        self._bounded = bool(np.isfinite([self._lower, self._upper]).any())
        self._range = np.array([(shape.lower, shape.upper) for shape in shapes], dtype=float).T[..., None, None]
        self._log_scale = float(np.log(self._scale).sum())

    def __call__(self, z: Array, *, slopes: bool = False) -> Mapped:
        mapped = Mapped(np.multiply(z, self._scale, order="C"), np.full(z.shape[1:], self._log_scale))
        if slopes:
            mapped.slope, mapped.jacobian_slope = np.full(z.shape, self._scale), np.zeros(z.shape)
        if self._gamma is not None:
            self._skew(mapped, self._gamma)
        if (rows := self._uniform) is not None:
            mapped.values[rows] = self._scale[rows] * ndtr(z[rows])
            log_slope = -0.5 * (z[rows] ** 2 + math.log(2 * math.pi))
            mapped.log_jacobian += log_slope.sum(axis=0)
            if slopes:
                mapped.chain(rows, np.exp(log_slope), -z[rows] / self._scale[rows])
        mapped.values += self._centre
        if self._bounded:
            self._confine(mapped)
        if (rows := self._log) is not None:
            mapped.log_jacobian += mapped.values[rows].sum(axis=0)
            mapped.values[rows] = np.exp(mapped.values[rows])
            if self._bounded:
                # Rounding must not take a value past its bound.
                np.clip(mapped.values, *self._range, out=mapped.values)
            if slopes:
                mapped.chain(rows, mapped.values[rows], 1.0)
        return mapped

    @staticmethod
    def _skew(mapped: Mapped, rows: Any) -> None:
        """Approximates a gamma's log-quantile: quadratic far below the centre, logarithmic far above."""
        s = mapped.values[rows]
        root = np.sqrt(9 + s * s)
        arc = np.arcsinh(s / 3)
        fall = np.exp(-2 * arc)
        slope = 1.5 * (1 + fall) / root
        mapped.log_jacobian += np.log(slope).sum(axis=0)
        if mapped.slope is not None:
            mapped.chain(rows, slope, -(2 * fall / (1 + fall) + s / root) / root)
        mapped.values[rows] = 1.5 * arc + 0.75 * (1 - fall)

    def _confine(self, mapped: Mapped) -> None:
        """Move values that come near a bound, so that they approach it exponentially."""
        reach = _SOFT_REACH * self._softness
        near = np.flatnonzero((mapped.values < self._lower + reach) | (mapped.values > self._upper - reach))
        if not near.size:
            return
        row, column = np.divmod(near, mapped.log_jacobian.size)
        lower, upper, softness = (numbers.ravel()[row] for numbers in (self._lower, self._upper, self._softness))
        values = mapped.values.ravel()[near]
        past_lower, past_upper = (lower - values) / softness, (values - upper) / softness
        (push_up, above_lower), (push_down, below_upper) = _softplus(past_lower), _softplus(past_upper)
        # Measured from the nearer bound, so that the distance to it keeps its digits.
        from_lower = lower + softness * (above_lower - push_down)
        from_upper = upper - softness * (below_upper - push_up)
        mapped.values.ravel()[near] = np.where(past_lower > past_upper, from_lower, from_upper)
        log_slope = np.log1p(-np.exp((lower - upper) / softness)) - push_up - push_down
        mapped.log_jacobian += np.bincount(column, log_slope, mapped.log_jacobian.size).reshape(mapped.values.shape[1:])
        if mapped.slope is not None:
            flat = Mapped(values, None, mapped.slope.ravel(), mapped.jacobian_slope.ravel())
            flat.chain(near, np.exp(log_slope), (np.exp(-above_lower) - np.exp(-below_upper)) / softness)


def _softplus(x: Array) -> tuple[Array, Array]:
    """Give log(1 + exp(x)) and log(1 + exp(-x)), which share their costly part."""
    rounding = np.log1p(np.exp(-np.abs(x)))
    return np.maximum(x, 0) + rounding, rounding - np.minimum(x, 0)


def _selection(chosen: Any) -> Any:
    return None if not chosen.any() else slice(None) if chosen.all() else np.flatnonzero(chosen)
