"""Learns a nuisance transport from draws.

A draw's score is d log p / dx along the transport t(x). If all draws at one x had the same score, a single draw would
give the whole curve. Adding a + b x to the slope of t adds (a + b x) . gradient to each score, so the a and b that
leave the least scatter, about a polynomial trend in x, follow from ridge regression.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.modes.straightened import Straightened
from bayeslimits.inference.modes.transport import NuisanceTransport

_LONGEST_GRADIENT = 1.5
"""Gradients above this multiple of the median get less weight. They come from kinks, which no smooth curve removes."""
_TREND_TERMS = 5
"""The terms of the polynomial in x that stands for the mean score."""
_SHRINKAGE = (0.5, 4.0)
"""The ridge penalties on a and b, in units of nuisances per draw: empirical choices."""


def improved(transport: NuisanceTransport, density: Straightened, x: Array, z: Array) -> NuisanceTransport:
    """The transport along which the density of the draws `x`, `z` (size, draws) changes most alike."""
    _, by_value, gradients = density.force(transport.values(x), z)
    scores = by_value * transport.stretch(x) + transport.slope(x, gradients)
    middle, spread, size = x.mean(), x.std() + 1e-9, len(gradients)
    lengths = np.linalg.norm(gradients / (np.median(np.abs(gradients), axis=1, keepdims=True) + 1e-300), axis=0)
    weights = np.minimum(1, _LONGEST_GRADIENT * np.median(lengths) / (lengths + 1e-300))[:, None]
    trend = weights * ((x[:, None] - middle) / spread) ** np.arange(_TREND_TERMS)
    columns = weights * np.column_stack([gradients.T, (gradients * (x - middle) / spread).T, scores])
    columns -= trend @ np.linalg.lstsq(trend, columns)[0]
    gram = columns.T @ columns
    penalty = np.kron(np.diag(_SHRINKAGE) * size / len(x), gram[:size, :size])
    penalty += 1e-9 * np.diag(np.diagonal(gram)[:-1] + 1)
    constant, linear = -np.linalg.solve(gram[:-1, :-1] + penalty, gram[:-1, -1]).reshape(2, size)
    change = np.array([np.zeros(size), constant - linear * middle / spread, linear / spread / 2])
    return replace(transport, coefficients=transport.coefficients + change)
