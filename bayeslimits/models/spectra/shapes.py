"""How the events of one sample are spread over the observable. Every shape is normalised over the window.

The same code makes numbers with NumPy and a graph with PyTensor: `xp` is one or the other. A shape holds its arguments
as formulas, and a function `value` gives the value of each.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from bayeslimits._core.checks import Array

type Window = tuple[tuple[float, float], ...]
type Value = Callable[[str], Any]

_ROOT_TWO, _ROOT_TAU = math.sqrt(2), math.sqrt(math.tau)
_LEVEL = 1e-6
"""An exponential that changes by less than this across the window is tilted a little, since its integral is 0 / 0."""
_PEAK_MARKS = np.array([-5.5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5.5])
_TAIL_MARKS = np.array([0.5, 1, 2, 3.5, 6, 10, 15])
"""Between these places, in widths of a peak and in lengths of a tail, a shape is close to a low polynomial."""
_MOST_TABLE_MARKS = 200
_MOST_STEPS, _TOLERANCE = 100, 1e-10
"""For inverting a distribution function: enough steps to bisect to the last digit, and the miss that ends them."""


def _special(xp: Any, name: str) -> Any:
    return getattr(scipy.special if xp is np else xp, name)


class _Curve:
    """A shape before it is normalised. By itself it is flat."""

    arguments: tuple[str, ...] = ()

    def __init__(self, shape: Shape, window: Window, xp: Any) -> None:
        self.shape, self.xp, self.low, self.high = shape, xp, window[0][0], window[-1][1]

    def height(self, x: Any, *arguments: Any) -> Any:
        return 1.0

    def area(self, start: Any, stop: Any, *arguments: Any) -> Any:
        return stop - start

    def conditions(self, *arguments: Any) -> dict[str, Any]:
        """What must not be negative, under the words for it."""
        return {}

    def marks(self, *arguments: Any) -> list[Any]:
        """Places that resolve the shape."""
        return []


class _Linear(_Curve):
    arguments = ("slope",)

    def height(self, x: Any, *arguments: Any) -> Any:
        return 1 + arguments[0] * (x - (self.low + self.high) / 2)

    def area(self, start: Any, stop: Any, *arguments: Any) -> Any:
        return (stop - start) * self.height((start + stop) / 2, *arguments)

    def conditions(self, *arguments: Any) -> dict[str, Any]:
        return {f"the linear shape at {end:g}": self.height(end, *arguments) for end in (self.low, self.high)}


class _Exponential(_Curve):
    """It is measured from the end at which it is highest, so that nothing overflows."""

    arguments = ("slope",)

    def _tilted(self, slope: Any) -> Any:
        least = _LEVEL / (self.high - self.low)
        return slope + 2 * least * (abs(slope) < least)

    def _top(self, slope: Any, start: Any, stop: Any) -> Any:
        return start + (stop - start) * (slope > 0).astype("float64")

    def height(self, x: Any, *arguments: Any) -> Any:
        slope = self._tilted(arguments[0])
        return self.xp.exp(slope * (x - self._top(slope, self.low, self.high)))

    def area(self, start: Any, stop: Any, *arguments: Any) -> Any:
        slope = self._tilted(arguments[0])
        fall = -self.xp.expm1(-abs(slope) * (stop - start))
        return self.height(self._top(slope, start, stop), *arguments) * fall / abs(slope)

    def marks(self, *arguments: Any) -> list[Any]:
        slope = self._tilted(arguments[0])
        return [self._top(slope, self.low, self.high) - lengths / slope for lengths in _TAIL_MARKS]


class _Gaussian(_Curve):
    arguments: tuple[str, ...] = ("mean", "sigma")

    def height(self, x: Any, *arguments: Any) -> Any:
        mean, sigma, *_ = arguments
        return self.xp.exp(self.xp.square(x - mean) * (-0.5 / self.xp.square(sigma)))

    def area(self, start: Any, stop: Any, *arguments: Any) -> Any:
        mean, sigma, *_ = arguments
        # Taken from the nearer tail, so that a stretch far from the peak keeps its digits.
        side, erfc = 2 * (start > mean).astype("float64") - 1, _special(self.xp, "erfc")
        rate = side / (_ROOT_TWO * sigma)
        return (erfc((start - mean) * rate) - erfc((stop - mean) * rate)) * (side * sigma * (_ROOT_TAU / 2))

    def conditions(self, *arguments: Any) -> dict[str, Any]:
        return {"sigma": arguments[1]}

    def marks(self, *arguments: Any) -> list[Any]:
        return [arguments[0] + widths * arguments[1] for widths in _PEAK_MARKS]


class _TailedGaussian(_Gaussian):
    """A `fraction` of the events lose an amount that is exponential with the mean `tau`."""

    arguments = ("mean", "sigma", "fraction", "tau")

    def _tail(self, x: Any, mean: Any, sigma: Any, tau: Any) -> Any:
        """The tail's density times tau, in the units of a peak of height one. Each branch is safe from overflow."""
        xp, z, ratio = self.xp, (x - mean) / sigma, sigma / tau
        u = (z + ratio) / _ROOT_TWO
        above = xp.exp(-xp.square(z) / 2) * _special(xp, "erfcx")(xp.where(u > 0, u, 0.0))
        below = xp.exp(xp.minimum(ratio * (z + ratio / 2), 0.0)) * _special(xp, "erfc")(u)
        return xp.where(u > 0, above, below) * (sigma * (_ROOT_TAU / 2))

    def height(self, x: Any, *arguments: Any) -> Any:
        mean, sigma, fraction, tau = arguments
        return (1 - fraction) * super().height(x, mean, sigma) + fraction / tau * self._tail(x, mean, sigma, tau)

    def area(self, start: Any, stop: Any, *arguments: Any) -> Any:
        mean, sigma, fraction, tau = arguments
        moved = self._tail(stop, mean, sigma, tau) - self._tail(start, mean, sigma, tau)
        return super().area(start, stop, mean, sigma) + fraction * moved

    def conditions(self, *arguments: Any) -> dict[str, Any]:
        _, sigma, fraction, tau = arguments
        return {"sigma": sigma, "the tail's fraction": fraction, "1 - fraction": 1 - fraction, "tau": tau}

    def marks(self, *arguments: Any) -> list[Any]:
        return super().marks(*arguments) + [arguments[0] - lengths * arguments[3] for lengths in _TAIL_MARKS]


class _Table(_Curve):
    """Straight lines between the points."""

    def _pieces(self, x: Any) -> list[Any]:
        """For the piece that holds each place: the distance from its start, and there the height, slope and area."""
        points, values = np.array(self.shape.points), np.array(self.shape.values)
        areas = np.cumsum(np.append(0, np.diff(points) * (values[1:] + values[:-1]) / 2))
        columns = points, values, np.diff(values) / np.diff(points), areas
        constant = np.asarray if self.xp is np else self.xp.as_tensor
        piece = self.xp.clip(self.xp.searchsorted(constant(points), x) - 1, 0, len(points) - 2)
        start, *others = (constant(column)[piece] for column in columns)
        return [x - start, *others]

    def height(self, x: Any, *arguments: Any) -> Any:
        distance, value, slope, _ = self._pieces(x)
        return self.xp.maximum(value + slope * distance, 0.0)

    def area(self, start: Any, stop: Any, *arguments: Any) -> Any:
        first, last = (
            below + d * (value + slope * d / 2) for d, value, slope, below in map(self._pieces, (start, stop))
        )
        return last - first

    def marks(self, *arguments: Any) -> list[Any]:
        points = [x for x in self.shape.points if self.low < x < self.high]
        return points[:: 1 + len(points) // _MOST_TABLE_MARKS]


CURVES: dict[str, type[_Curve]] = {
    "flat": _Curve,
    "linear": _Linear,
    "exponential": _Exponential,
    "gaussian": _Gaussian,
    "gaussian_tail": _TailedGaussian,
    "table": _Table,
}


@dataclass(frozen=True)
class Shape:
    """One of `CURVES`, or a "mixture" of `parts` whose `arguments` are their weights. Only a table has `points`."""

    kind: str = "flat"
    arguments: tuple[str, ...] = ()
    parts: tuple[Shape, ...] = ()
    points: tuple[float, ...] = ()
    values: tuple[float, ...] = ()

    @property
    def formulas(self) -> tuple[str, ...]:
        return (*self.arguments, *(text for part in self.parts for text in part.formulas))

    def __str__(self) -> str:
        if self.parts:
            return " + ".join(f"({weight}) × {part}" for weight, part in zip(self.arguments, self.parts, strict=True))
        if self.points:
            return f"table of {len(self.points)} points"
        pairs = zip(CURVES[self.kind].arguments, self.arguments, strict=True)
        return self.kind + f"({', '.join(f'{name} = {text}' for name, text in pairs)})" * bool(self.arguments)


class Distribution:
    """A shape with values for its arguments, which may be arrays or tensors."""

    def __init__(self, shape: Shape, window: Window, value: Value, xp: Any = np) -> None:
        self._window, self._xp, self._weights = window, xp, list[Any]()
        self._curves = list(self._flattened(shape, 1.0, value))

    def _flattened(self, shape: Shape, weight: Any, value: Value) -> Iterator[tuple[_Curve, list[Any], Any]]:
        """Each plain curve, its arguments, and the factor that gives it its share of the window."""
        arguments = [value(text) for text in shape.arguments]
        if shape.parts:
            self._weights += arguments
            for part, own in zip(shape.parts, arguments, strict=True):
                yield from self._flattened(part, weight * own / sum(arguments), value)
        else:
            curve = CURVES[shape.kind](shape, self._window, self._xp)
            yield curve, arguments, weight / self._area(curve, arguments)

    def _area(self, curve: _Curve, arguments: list[Any], below: Any = None) -> Any:
        starts, stops = map(np.asarray if self._xp is np else self._xp.as_tensor, np.array(self._window).T)
        if below is not None:
            stops = self._xp.clip(below[..., None], starts, stops)
        return curve.area(starts, stops, *(own[..., None] for own in arguments)).sum(axis=-1)

    def density(self, x: Any, count: Any = 1.0, spread: Callable[[Any], Any] = lambda own: own) -> Any:
        """The density times `count`. `spread` takes what is known for each partition to the places `x`."""
        first, *others = (spread(count * f) * curve.height(x, *map(spread, own)) for curve, own, f in self._curves)
        return sum(others, first)

    def share_below(self, x: Any) -> Any:
        return sum(factor * self._area(curve, arguments, x) for curve, arguments, factor in self._curves)

    def conditions(self) -> list[tuple[str, Any]]:
        """What must not be negative, with the words for it."""
        found = [pair for curve, arguments, _ in self._curves for pair in curve.conditions(*arguments).items()]
        return found + [("a weight of the mixture", weight) for weight in self._weights]

    def marks(self) -> list[Any]:
        """Places that resolve the shape."""
        return [mark for curve, arguments, _ in self._curves for mark in curve.marks(*arguments)]

    def quantiles(self, shares: Array) -> Array:
        """The inverse of `share_below`, by Newton's method within a bracket, along the window without its gaps."""
        starts, stops = np.array(self._window).T
        before = np.append(0, np.cumsum(stops - starts))
        lower, upper, along = np.zeros(shares.shape), np.full(shares.shape, before[-1]), shares * before[-1]
        with np.errstate(all="ignore"):
            for _ in range(_MOST_STEPS):
                piece = np.searchsorted(before[1:-1], along)
                x = np.clip(starts[piece] + along - before[piece], starts[piece], stops[piece])
                excess = self.share_below(x) - shares
                if (is_done := ~(np.abs(excess) > _TOLERANCE)).all():
                    break
                lower, upper = np.where(excess < 0, along, lower), np.where(excess > 0, along, upper)
                newton = along - excess / self.density(x)
                moved = np.where((newton > lower) & (newton < upper), newton, (lower + upper) / 2)
                along = np.where(is_done, along, moved)
        return x
