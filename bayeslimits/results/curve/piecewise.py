"""A smooth function of the parameter with its errors: the form in which log L is kept, combined and saved."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.results.curve import chebyshev

DEGREE = 16
"""The degree of every panel's series. It is part of the saved format."""
UNKNOWN = 50.0
"""The largest finite error of log L. It says that nothing is known, and its exponential does not overflow."""


def coordinate(values: Array, anchors: Array | float) -> Array:
    """A panel's coordinate: the log of the distance to its anchor, or the value itself if the anchor is NaN."""
    with np.errstate(invalid="ignore"):
        return np.where(np.isnan(anchors), values, np.log(np.maximum(np.abs(values - anchors), 1e-307)))


@dataclass(frozen=True, eq=False)
class Curve:
    """A function held as Chebyshev series on panels. It is minus infinity outside them.

    Attributes
    ----------
    edges : array (panels + 1)
        The panels' ends, in rising order.
    anchors, spans : arrays (panels) and (panels, 2)
        A series covers the `coordinate` from `spans[0]` to `spans[1]`, and goes on in a straight line beyond.
    coefficients : array (panels, 17)
        A first coefficient of minus infinity marks a panel where L is zero.
    errors : array (panels)
        Bounds on the error of interpolation and quadrature. Infinity marks a panel that was not computed, and only
        continues the slope of its neighbour.
    scatter : array (panels, replicates, 17)
        Series whose squares add up to the sampling variance.
    """

    edges: Array
    anchors: Array
    spans: Array
    coefficients: Array
    errors: Array
    scatter: Array

    def __post_init__(self) -> None:
        for part in fields(self):
            getattr(self, part.name).setflags(write=False)

    def __call__(self, values: Array) -> Array:
        panel, x = self._place(values)
        inside = np.clip(x, -1, 1)
        series = self.coefficients[panel]
        result = chebyshev.evaluate(series, inside) + series[..., 1] * (x - inside)
        return np.where((values < self.edges[0]) | (values > self.edges[-1]), -np.inf, result)

    def error_at(self, values: Array) -> Array:
        return self.errors[self.panel_of(values)]

    def scatter_of(self, weights: Array, values: Array) -> Array:
        """Replicates (rows, any) of the sampling error of each row of `weights` @ log L(values)."""
        panel, x = self._place(values)
        terms = chebyshev.basis(np.clip(x, -1, 1), DEGREE + 1)
        own_parts = [weights[:, panel == own] @ terms[panel == own] @ self.scatter[own].T for own in np.unique(panel)]
        return np.sum(own_parts, axis=0)

    def panel_of(self, values: Array) -> Array:
        return np.searchsorted(self.edges[1:-1], values, side="right")

    @property
    def reach(self) -> tuple[float, float]:
        """The ends of the part that was computed."""
        computed = np.flatnonzero(np.isfinite(self.errors))
        return float(self.edges[computed[0]]), float(self.edges[computed[-1] + 1])

    def grid(self, per_panel: int = 33) -> Array:
        """Rising points that resolve the computed part."""
        computed = np.isfinite(self.errors)
        left, right, anchors = (part[computed, None] for part in (self.edges[:-1], self.edges[1:], self.anchors))
        return np.unique(between(left, right, anchors, np.linspace(-1, 1, per_panel)))

    @property
    def is_sampled(self) -> bool:
        return bool(self.scatter.size)

    @property
    def factors(self) -> tuple[Curve, ...]:
        return (self,)

    def shifted(self, amount: float) -> Curve:
        return replace(self, coefficients=self.coefficients + amount * np.eye(DEGREE + 1)[0])

    def _place(self, values: Array) -> tuple[Array, Array]:
        panel = self.panel_of(values)
        first, last = self.spans[panel, 0], self.spans[panel, 1]
        place = coordinate(np.clip(values, -1e300, 1e300), self.anchors[panel])
        # A panel beside a pole can be too narrow for its coordinate to tell its ends apart.
        return panel, 2 * (place - first) / np.where(last == first, 1.0, last - first) - 1


@dataclass(frozen=True, eq=False)
class Product:
    """The product of independent likelihoods, which offers what a `Curve` does."""

    factors: tuple[Curve, ...]

    def __call__(self, values: Array) -> Array:
        return np.sum([factor(values) for factor in self.factors], axis=0)

    def error_at(self, values: Array) -> Array:
        return np.sum([factor.error_at(values) for factor in self.factors], axis=0)

    def scatter_of(self, weights: Array, values: Array) -> Array:
        # Fits made with one seed may err alike, so their errors are taken to add up.
        sampled = sum(factor.is_sampled for factor in self.factors)
        return np.hstack([factor.scatter_of(weights, values) for factor in self.factors]) * sampled**0.5

    @property
    def is_sampled(self) -> bool:
        return any(factor.is_sampled for factor in self.factors)

    @property
    def edges(self) -> Array:
        return np.unique(np.concatenate([factor.edges for factor in self.factors]))

    @property
    def reach(self) -> tuple[float, float]:
        return max(factor.reach[0] for factor in self.factors), min(factor.reach[1] for factor in self.factors)

    def grid(self, per_panel: int = 33) -> Array:
        return np.unique(np.concatenate([factor.grid(per_panel) for factor in self.factors]).clip(*self.reach))


def between(left: Array | float, right: Array | float, anchor: Array | float, x: Array) -> Array:
    """The points at x in [-1, 1] of a panel's coordinate, with the ends exact."""
    first, last = coordinate(np.asarray(left), anchor), coordinate(np.asarray(right), anchor)
    place = first + (last - first) * (x + 1) / 2
    with np.errstate(over="ignore", invalid="ignore"):
        inner = np.where(np.isnan(anchor), place, anchor + np.sign(left - anchor) * np.exp(place))
    return np.where(x == -1, left, np.where(x == 1, right, np.clip(inner, left, right)))


def stepped_curve(edges: Array, heights: Array, errors: Array, scatter: Array) -> Curve:
    """A curve that is constant on each panel."""
    first = np.eye(DEGREE + 1, dtype=bool)[0]
    anchors, spans = np.full(len(heights), np.nan), np.tile([-1e300, 1e300], (len(heights), 1))
    return Curve(edges, anchors, spans, np.where(first, heights[:, None], 0.0), errors, scatter[..., None] * first)


def flat_curve(lower: float, upper: float) -> Curve:
    """log L = 0 over a range, as for an experiment without data."""
    return stepped_curve(np.array([lower, upper]), np.zeros(1), np.zeros(1), np.zeros((1, 0)))
