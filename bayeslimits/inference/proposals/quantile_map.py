"""Monotone maps that turn unit normal numbers into draws from densities that are known along one slice each.

Each map is `F^-1(Phi(n))`, with `F` the slice's distribution function, held as a piecewise cubic. Its slope is exact,
so the density of the result is too.
"""

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import ndtr, ndtri

from bayeslimits._core.checks import Array

SLICE, _FINE = (2 * np.sinh(np.linspace(-4.5, 4.5, count)) for count in (41, 321))
"""The places, in standard deviations, at which a slice is computed and at which it is summed. They reach 90."""
_KNOTS = np.linspace(-4, 4, 11)
_STEP = _KNOTS[1] - _KNOTS[0]
_FARTHEST_WALL = 4.7
"""Beyond this the unit normal holds two millionths, which a wall that moves away may uncover."""
_FARTHEST_CLIFF, _CLIFF_DEPTH, _FLOOR = 3.5, -60, -300
"""A slice has a cliff if it falls this deep so near to its mode. Heights are cut off before they underflow."""
_NORMAL_SHARE, _NORMAL_SHARE_AT_A_WALL = 0.02, 0.5
"""The unit normal is mixed in at this weight. A wall or a cliff on one slice lies elsewhere on the next."""


class QuantileMap:
    """Cubics between normal quantiles, and straight lines beyond the outermost."""

    def __init__(self, heights: Array) -> None:
        """`heights` holds a log-density at `SLICE` in each row."""
        has_wall = np.isneginf(heights[:, np.abs(SLICE) < _FARTHEST_WALL]).any(axis=1, keepdims=True)
        heights = np.maximum(heights - heights.max(axis=1, keepdims=True), _FLOOR)
        density = np.exp(PchipInterpolator(SLICE, heights, axis=1)(_FINE)) * np.gradient(_FINE)
        has_cliff = heights[:, np.abs(SLICE) < _FARTHEST_CLIFF].min(axis=1, keepdims=True) < _CLIFF_DEPTH
        share = np.where(has_wall | has_cliff, _NORMAL_SHARE_AT_A_WALL, _NORMAL_SHARE)
        density = density / density.sum(axis=1, keepdims=True) + share * np.diff(ndtr(_FINE), prepend=0)
        below = (np.cumsum(density, axis=1) - density / 2) / density.sum(axis=1, keepdims=True)
        quantiles = np.array([np.interp(_KNOTS, row, _FINE) for row in ndtri(np.clip(below, 1e-15, 1 - 1e-15))])
        secants = np.diff(quantiles, axis=1) / _STEP
        slopes = np.column_stack([secants[:, 0], 2 / (1 / secants[:, 1:] + 1 / secants[:, :-1]), secants[:, -1]])
        left, right = slopes[:, :-1], slopes[:, 1:]
        cubic, quadratic = (left + right - 2 * secants) / _STEP**2, (3 * secants - 2 * left - right) / _STEP
        self._terms = [term.ravel() for term in (cubic, quadratic, left, quantiles[:, :-1])]

    @np.errstate(divide="ignore")
    def __call__(self, normal: Array) -> tuple[Array, Array]:
        """Give the images of points (slices, points), and the log of the volume that each gains."""
        inside = np.clip(normal, _KNOTS[0], _KNOTS[-1] - 1e-9)
        piece = ((inside - _KNOTS[0]) / _STEP).astype(int)
        t = inside - _KNOTS.take(piece)
        piece += np.arange(len(normal))[:, None] * (len(_KNOTS) - 1)
        cubic, quadratic, linear, constant = (term.take(piece) for term in self._terms)
        slope = (3 * cubic * t + 2 * quadratic) * t + linear
        # Tails lighter than the unit normal's would hide whatever lies out there from every diagnostic.
        slope = np.where(normal == inside, slope, np.maximum(slope, 1.0))
        images = ((cubic * t + quadratic) * t + linear) * t + constant + slope * (normal - inside)
        return images, np.log(slope).sum(axis=0)
