"""Monotone maps that turn unit normal numbers into those of densities known along one slice each."""

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import ndtr, ndtri

from bayeslimits._core.checks import Array

SLICE = 2 * np.sinh(np.linspace(-4.5, 4.5, 41))
_FINE = 2 * np.sinh(np.linspace(-4.5, 4.5, 321))
_KNOTS = np.linspace(-4, 4, 11)
_STEP = _KNOTS[1] - _KNOTS[0]
# Beyond this the unit normal holds two millionths, which a wall that moves away may uncover.
_FARTHEST_WALL = 4.7


class QuantileMap:
    """Cubics between normal quantiles, and straight lines beyond the outermost."""

    def __init__(self, heights: Array) -> None:
        """`heights` holds a log-density at `SLICE` in each row."""
        has_wall = np.isneginf(heights[:, np.abs(SLICE) < _FARTHEST_WALL]).any(axis=1, keepdims=True)
        heights = np.maximum(heights - heights.max(axis=1, keepdims=True), -300)
        density = np.exp(PchipInterpolator(SLICE, heights, axis=1)(_FINE)) * np.gradient(_FINE)
        # A wall or a cliff on one slice lies elsewhere on the next, so a share of the unit normal reaches past it.
        has_cliff = heights[:, np.abs(SLICE) < 3.5].min(axis=1, keepdims=True) < -60
        share = np.where(has_wall | has_cliff, 0.5, 0.02)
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
        """The images of points (slices, points), and the log of the volume that each gains."""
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
