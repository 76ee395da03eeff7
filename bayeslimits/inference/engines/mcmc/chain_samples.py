"""What Markov chains have collected, whether they have converged, and what their draws teach about the transport."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from bayeslimits._core.checks import Array, ArrayFunction
from bayeslimits.inference.engines.mcmc.rao_blackwell import EDGES
from bayeslimits.inference.modes.straightened import Straightened
from bayeslimits.inference.modes.transport import DEPTH, NuisanceTransport
from bayeslimits.results.curve.coarse_scan import CoarseScan

REPLICATES = 32
"""The draws are split into this many nearly independent groups, whose scatter gives the sampling error."""
_TRIMMED = 0.05
"""R-hat clips this share of each tail. Otherwise one long excursion would decide a heavy-tailed variable's value."""
_QUANTILE_DRAWS = 16
"""About this many draws of each chain are enough to place those clips, and are quick to sort."""
_STRETCHES = 20
"""The range is judged in this many stretches, each wide enough to collect draws during the warm-up."""
_LEAST_FALL, _NO_FALL = DEPTH - 2, 1
"""An end of the range moves out if log L has fallen by less than the first, and far out if by less than the second."""
_WIDENING = 0.4
"""The share of its distance from the peak by which an end moves out: an empirical choice."""
_LONGEST_GRADIENT = 1.5
"""Gradients above this multiple of the median get less weight. They come from kinks, which no smooth curve removes."""
_TREND_TERMS = 5
"""The terms of the polynomial in x that stands for the mean score."""
_SHRINKAGE = (0.5, 4.0)
"""The ridge penalties on a and b, in units of nuisances per draw: empirical choices."""


@dataclass(frozen=True)
class ChainSamples:
    """The record of some draws. The parameter appears as its place x in [-1, 1] on the `transport`.

    Attributes
    ----------
    log_prior : callable
        The log of the working prior in x, under which the chains ran.
    shares : array (cells, replicates)
        The time that the chains spent in each cell of x.
    states : array (1 + size, chains, draws)
        Some of the draws themselves: x, then the nuisances.
    """

    transport: NuisanceTransport
    log_prior: ArrayFunction
    shares: Array
    states: Array

    def __add__(self, later: ChainSamples) -> ChainSamples:
        return replace(self, shares=self.shares + later.shares, states=np.dstack([self.states, later.states]))

    @property
    def r_hat(self) -> float:
        """The largest split R-hat of any variable, from ArviZ, after clipping the tails.

        Clipping does the job of ArviZ's rank normalisation, without sorting every draw of every variable.
        """
        from arviz_stats.base import array_stats

        thinned = self.states[:, :, :: max(1, self.states.shape[2] // _QUANTILE_DRAWS)]
        lower, upper = np.quantile(thinned, [_TRIMMED, 1 - _TRIMMED], axis=(1, 2), keepdims=True)
        # A constant has no R-hat. Chains that are stuck apart get infinity, and so do draws that are not numbers.
        varying = np.clip(self.states, lower, upper)[(lower != upper).ravel()]
        with np.errstate(divide="ignore", invalid="ignore"):
            values = array_stats.rhat(varying, method="split") if len(varying) else np.nan
        return float(np.where(np.isnan(values), np.inf, values).max())

    @property
    def drift(self) -> float:
        """The largest change of a variable's mean from the first third of the draws to the last, in standard errors.

        R-hat hardly notices when hundreds of chains all move the same way, but their mean does.
        """
        chains, third = self.states.shape[1], self.states.shape[2] // 3
        if chains < REPLICATES or not third:
            return 0.0
        changes = self.states[:, :, -third:].mean(axis=2) - self.states[:, :, :third].mean(axis=2)
        return float((np.abs(changes.mean(axis=1)) / (changes.std(axis=1) + 1e-30)).max() * math.sqrt(chains))


def widened(
    transport: NuisanceTransport, log_prior: ArrayFunction, shares: Array, coarse: CoarseScan
) -> NuisanceTransport | None:
    """A transport over a longer range, or None if the chains find that log L has fallen far enough at both ends."""
    middles = ((EDGES[1:] + EDGES[:-1]) / 2).reshape(_STRETCHES, -1).mean(axis=1)
    log_l = np.log(np.maximum(shares.reshape(_STRETCHES, -1).sum(axis=1), 1e-300)) - log_prior(middles)
    ends, peak = [transport.lower, transport.upper], transport.values(middles)[log_l.argmax()]
    length = transport.upper - transport.lower
    for side in (0, -1):
        if log_l.max() - log_l[side] < _LEAST_FALL:
            step = (_WIDENING if side else -_WIDENING) * max(abs(ends[side] - peak), length / 4)
            if log_l.max() - log_l[side] < _NO_FALL:
                step = math.copysign(length, step)
            ends[side] = float(np.clip(ends[side] + step, coarse.points[0], coarse.points[-1]))
    if ends == [transport.lower, transport.upper]:
        return None
    return replace(transport, lower=ends[0], upper=ends[1]).along(transport)


def improved(transport: NuisanceTransport, density: Straightened, x: Array, z: Array) -> NuisanceTransport:
    """The transport along which the density of the draws `x`, `z` (size, draws) changes most alike.

    A draw's score is d log p / dx along the transport t(x). If all draws at one x had the same score, a single draw
    would give the whole curve. Adding a + b x to the slope of t adds (a + b x) . gradient to each score, so the a and b
    that leave the least scatter, about a polynomial trend in x, follow from ridge regression.
    """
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
