"""The densest regions of a joint posterior, read from a grid whose lines crowd where the marginals lie.

The cells are sorted by density, and added up until they hold the probability. Swapping cells at the region's edge
changes its area only in the second order. The contours are traced separately, so that the area which they enclose is
a check. A change e of log L changes the area by minus the posterior mean of (1[inside] - level) e, over the density at
the edge.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.results.surface.patches import Sheet
from bayeslimits.results.univariate.propriety import Shape

_TAIL, _SNAP = 1e-9, 1e-3
"""The grid leaves out this much of each tail, unless a bound is within this share of its length."""
_END_CELLS, _MOST_CORRECTION = 8, 30
"""The cells at each end whose probability is corrected, and the largest factor that a singular prior gives."""
_STEEPEST = 3.0
"""For tracing, the log-density is clipped this far from the contour."""
_ERROR_CELLS, _WEIGHTLESS = 128, 1e-18
"""Errors are carried on about so many cells along each axis, and only on those with more probability than this."""


@dataclass(frozen=True, eq=False)
class Region:
    """The smallest region of two parameters that holds some probability.

    Attributes
    ----------
    prior : str
        The name of the prior.
    level : float
        The probability.
    area, area_error : float
        The area, in the product of the parameters' units, and its numerical error.
    pieces, holes : int
        The number of separate pieces, and of holes in them.
    contours : tuple of arrays (points, 2)
        Closed lines. Each piece's outline runs anticlockwise, and is followed by its holes, which run clockwise.
    """

    prior: str
    level: float
    area: float
    area_error: float
    pieces: int
    holes: int
    contours: tuple[Array, ...]


def enclosed(contour: Array) -> float:
    """The area inside a closed line, which is negative if it runs clockwise."""
    first, second = (contour - contour[0]).T
    return float(first[:-1] @ second[1:] - first[1:] @ second[:-1]) / 2


def _edges(shape: Shape, cells: int) -> Array:
    """Half of the lines are spaced evenly in probability. The rest follow the density's cube root, into the tails."""
    lower, upper = shape.quantile(np.array([_TAIL, 1 - _TAIL]))
    snap = _SNAP * (upper - lower)
    ends = [bound if abs(bound - end) < snap else end for end, bound in ((lower, shape.lower), (upper, shape.upper))]
    points = np.unique(np.append(shape.nodes, ends).clip(ends[0], ends[1]))
    below = shape.cdf(points)
    roots = np.append(0, np.cumsum(np.cbrt(np.diff(below).clip(0) * np.diff(points) ** 2)))
    places = below + roots / roots[-1]
    return np.unique(np.append(np.interp(np.linspace(places[0], places[-1], cells + 1)[1:-1], places, points), ends))


@np.errstate(all="ignore")
def _end_corrections(shape: Shape, edges: Array) -> Array:
    """A cell's mean density over that at its centre, as in the marginal. It matters where a prior is singular."""
    ratios = np.diff(shape.cdf(edges)) / np.diff(edges) / shape.pdf((edges[1:] + edges[:-1]) / 2)
    ratios[_END_CELLS:-_END_CELLS] = 1
    return np.where((ratios > 1) & (ratios < _MOST_CORRECTION), ratios, 1.0)


class Grid:
    """A posterior's log-density at the centres of so many `cells` along each axis."""

    def __init__(self, log_density: Callable[[Array], Array], shapes: Sequence[Shape], cells: int) -> None:
        self._log_density, self.edges = log_density, [_edges(shape, cells) for shape in shapes]
        self.centres = [(own[1:] + own[:-1]) / 2 for own in self.edges]
        self.points = np.array(np.meshgrid(*self.centres, indexing="ij"))
        heights = log_density(self.points.reshape(2, -1)).reshape(self.points.shape[1:])
        self._areas = np.outer(*map(np.diff, self.edges))
        corrections = np.outer(*map(_end_corrections, shapes, self.edges))
        masses = np.exp(heights - heights.max()) * self._areas * corrections
        self.log_total = float(heights.max() + np.log(masses.sum()))
        self.heights, self.masses = heights - self.log_total, masses / masses.sum()

    @cached_property
    def _sorted(self) -> tuple[Array, Array, Array]:
        """The falling log-densities of the cells, and the probability and the area up to each."""
        held = np.flatnonzero(self.masses > 0)
        order = held[np.argsort(-self.heights.ravel()[held])]
        heights, masses, areas = (own.ravel()[order] for own in (self.heights, self.masses, self._areas))
        return heights, np.cumsum(masses), np.cumsum(areas)

    def densest(self, level: float) -> tuple[float, float]:
        """The log-density at the region's edge, and its area."""
        heights, below, areas = self._sorted
        return float(np.interp(level, below, heights)), float(np.interp(level, below, areas))

    def level_at(self, heights: Array) -> Array:
        """The probability of the points that are denser than each of these log-densities."""
        return np.interp(-heights, -self._sorted[0], self._sorted[1], left=0.0, right=1.0)

    def contours(self, height: float) -> tuple[Array, ...]:
        from contourpy import contour_generator
        from scipy.ndimage import maximum_filter

        lines = [
            np.concatenate([own[:1], centres, own[-1:]]) for own, centres in zip(self.edges, self.centres, strict=True)
        ]
        excess = np.clip(self.heights - height, -_STEEPEST, _STEEPEST)
        # Where the density ends, the contour is to pass half-way between two cells.
        excess = np.where(np.isneginf(self.heights), -np.abs(maximum_filter(excess, 3)), excess)
        excess = np.pad(excess, 1, mode="edge").T
        filled: Any = contour_generator(lines[0], lines[1], excess, fill_type="OuterOffset").filled(0, 2 * _STEEPEST)
        contours = [line for piece, own in zip(*filled, strict=True) for line in np.split(piece, own[1:-1])]
        for line in contours:
            line.setflags(write=False)
        return tuple(contours)

    def response(self, sheet: Sheet, influence: Array) -> float:
        """The error of a figure that changes by the posterior mean of influence * (change in log L)."""
        step = max(1, len(self.masses) // _ERROR_CELLS)
        masses, influence = self.masses[::step, ::step], influence[::step, ::step]
        held = masses > _WEIGHTLESS
        points, weights = self.points[:, ::step, ::step][:, held], (masses * influence)[held] / masses.sum()
        return float(np.abs(weights) @ sheet.error_at(points) + np.linalg.norm(weights @ sheet.scatter_at(points)))

    def area_error(self, sheet: Sheet, level: float) -> float:
        """The error that a region's area inherits from the surface."""
        height = self.densest(level)[0]
        return self.response(sheet, (self.heights > height) - level) * float(np.exp(-height))

    def standardised(self) -> Array:
        """The cells' centres, in standard deviations from the mean."""
        offsets = self.points - (self.points * self.masses).sum(axis=(1, 2), keepdims=True)
        return offsets / np.sqrt((offsets**2 * self.masses).sum(axis=(1, 2), keepdims=True))

    def sample(self, number: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Points (2, number) spread evenly within cells that are picked by probability, and their log-weights."""
        cells = np.unravel_index(rng.choice(self.masses.size, number, p=self.masses.ravel()), self.masses.shape)
        points = np.array([rng.uniform(own[i], own[i + 1]) for own, i in zip(self.edges, cells, strict=True)])
        return points, self._log_density(points) - self.log_total - self.heights[cells]
