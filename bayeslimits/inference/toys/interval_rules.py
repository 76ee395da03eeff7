"""The intervals that can be read off a likelihood: from a full fit, or for many toys from a grid.

On a grid, the posterior's mass in each cell is the integral of the prior times the parabola through L at the cell's
edges and middle. The quantiles follow from the running sum of those masses.
"""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

import numpy as np
from scipy.special import ndtri

from bayeslimits._core.checks import Array
from bayeslimits.errors import NoAnswerError
from bayeslimits.inference.fit import fit
from bayeslimits.inference.profile import profile
from bayeslimits.models.base import Model
from bayeslimits.models.parameter import Parameter
from bayeslimits.priors import Prior
from bayeslimits.results.likelihood import Likelihood

type Kind = Literal["upper", "lower", "central", "shortest", "bound"]

TOY_RTOL = 1e-2
"""The accuracy of a toy's full fit, whose errors average out over many toys."""
_STEEPEST, _MOST_BENT = 1.5, 0.1
"""The most that log L may rise across a cell, and depart from a straight line, for a limit to hold to 0.1%."""
_SHALLOWEST_VALLEY = 0.003
"""A dip of less than this share is the noise of the cells, and no gap in a region."""
_MOST_BEYOND = 1e-3
"""The most of the posterior that may lie outside the grid, as a share of the tail that an interval leaves."""
_FULLEST_CELL = 0.15
"""A posterior with more than this in one cell owes that to a narrow prior, for which the grid is too coarse."""
_TRIED_STARTS = 129
"""The intervals among which the shortest is sought."""
_AT_BOUND, _SLIVER = 1e-5, 1e-14
"""Shares of the grid's length: a grid that ends this near a bound reaches it, and the prior is probed this near."""
_CELL_NODES = 16
"""The Gauss-Legendre nodes that integrate the prior over each cell."""


@dataclass(frozen=True)
class IntervalRule:
    """An interval of one `kind` at one `level`. A one-sided one has an infinite end.

    With a `prior` it is credible. Without, it is the likelihood-ratio interval of the profile likelihood.
    The kind `bound` is the range that the sensitivity bounds leave, with `level` as the ratio R.
    """

    kind: Kind
    level: float
    prior: Prior | None = None

    @property
    def is_profile(self) -> bool:
        return self.prior is None and self.kind != "bound"

    @property
    def _is_one_sided(self) -> bool:
        return self.kind in ("upper", "lower")

    @property
    def _drop(self) -> float:
        """The fall of log L at the ends of a likelihood-ratio interval."""
        if self._is_one_sided and self.level <= 0.5:
            raise NoAnswerError("a one-sided likelihood-ratio limit needs a level above 50%")
        return float(ndtri(self.level if self._is_one_sided else (1 + self.level) / 2) ** 2 / 2)

    def _sided[T](self, lower: T, upper: T) -> tuple[T | float, T | float]:
        return -math.inf if self.kind == "upper" else lower, math.inf if self.kind == "lower" else upper

    def of(self, likelihood: Likelihood) -> tuple[float, float]:
        """The span of `pieces`."""
        pieces = self.pieces(likelihood)
        return pieces[0][0], pieces[-1][1]

    def pieces(self, likelihood: Likelihood) -> tuple[tuple[float, float], ...]:
        """The region's intervals. Only a shortest or a two-sided likelihood-ratio region may have several."""
        if self.kind == "bound":
            if math.isinf(likelihood.log_insensitive):
                raise NoAnswerError("there is no sensitivity bound: the data are impossible without a signal")
            below, above = likelihood.sensitivity_bounds(self.level)
            return ((-math.inf if below is None else below, math.inf if above is None else above),)
        if self.prior is None:
            if self._is_one_sided:
                return (self._sided(*likelihood.within(self._drop)),)
            return likelihood.pieces_within(self._drop)
        posterior = likelihood.posterior(self.prior)
        if self._is_one_sided:
            limit = getattr(posterior, f"{self.kind}_limit")(self.level)
            return (self._sided(limit, limit),)
        if self.kind == "shortest":
            return tuple(posterior.shortest_pieces(self.level))
        return (posterior.central(self.level),)

    def region(self, likelihood: Likelihood | None) -> Array:
        """The pieces as the regions (2, pieces, 1) of one outcome; NaN where there is no answer."""
        if likelihood is not None:
            with suppress(NoAnswerError):
                return np.array(self.pieces(likelihood)).T[..., None]
        return np.full((2, 1, 1), np.nan)

    def of_grid(self, grid: Grid, at_edges: Array, at_middles: Array) -> tuple[Array | float, Array | float, Array]:
        """The ends for each toy, from its log L (toys, places), and whether they can be trusted.

        They cannot where the grid is too short or too coarse, or where the region may be in several pieces.
        """
        bends = np.abs(at_edges[:, :-1] + at_edges[:, 1:] - 2 * at_middles)
        if self.prior is None:
            return self._by_height(grid, at_edges, bends)
        weights, rises = grid.weights(self.prior), np.diff(at_edges, axis=1)
        heights = np.exp(np.minimum(at_edges, 50)), np.exp(np.minimum(at_middles, 50))
        masses = heights[0][:, :-1] * weights[0] + heights[1] * weights[1] + heights[0][:, 1:] * weights[2]
        masses = np.maximum(masses, 0)
        tail = (1 - self.level) / (2 if self.kind == "central" else 1)
        with np.errstate(all="ignore"):
            total = masses.sum(axis=1)
            held = (heights[0][:, [0, -1]] @ grid.beyond(self.prior) < _MOST_BEYOND * min(tail, 0.5) * total) & (
                total > 0
            )
            masses /= total[:, None]
            held &= masses.max(axis=1) < _FULLEST_CELL
            held &= ~((masses > tail / 10) & ((np.abs(rises) > _STEEPEST) | (bends > _MOST_BENT))).any(axis=1)
        quantiles = partial(_quantiles, masses, rises + grid.rises(self.prior), grid.edges)
        if self.kind != "shortest":
            return *self._sided(*quantiles(np.array([tail, 1 - tail])).T), held
        starts = np.linspace(0, tail, _TRIED_STARTS)
        lower, upper = quantiles(starts), quantiles(np.minimum(starts + self.level, 1 - 1e-12))
        best, each = (upper - lower).argmin(axis=1), np.arange(len(masses))
        lower, upper = np.where(best == 0, grid.start(self.prior), lower[each, best]), upper[each, best]
        # The region's edge lies at a density above a tenth of this, for any tail that is not very long.
        edge = tail / (upper - lower)
        return lower, upper, held & ~_has_valley(masses / np.diff(grid.edges), edge / 10)

    def _by_height(self, grid: Grid, log_l: Array, bends: Array) -> tuple[Array | float, Array | float, Array]:
        """`of_grid` for the rules without a prior, whose ends are where log L crosses a threshold."""
        edges, parameter = grid.edges, grid.parameter
        if self.kind == "bound":
            threshold = log_l[:, 0] + math.log(self.level)
            held = np.full(len(log_l), edges[0] == parameter.insensitive_value)
        else:
            threshold, held = log_l.max(axis=1) - self._drop, np.ones(len(log_l), dtype=bool)
        inside = log_l >= threshold[:, None]
        if self.kind != "bound" and not self._is_one_sided:
            held &= np.diff(inside, axis=1, prepend=False, append=False).sum(axis=1) == 2
        # The ends and the peak are read from straight lines between the edges.
        held &= ~((inside[:, 1:] | inside[:, :-1]) & (bends > _MOST_BENT / 5)).any(axis=1)
        ends, each = [], np.arange(len(log_l))
        for order, bound in ((slice(None), parameter.lower), (slice(None, None, -1), parameter.upper)):
            excess, places = log_l[:, order] - threshold[:, None], edges[order]
            first = (excess >= 0).argmax(axis=1)
            with np.errstate(all="ignore"):
                share = excess[each, first] / (excess[each, first] - excess[each, first - 1])
            ends.append(np.where(first == 0, bound, places[first] + share * (places[first - 1] - places[first])))
            held &= (first > 0) | (abs(places[0] - bound) < _AT_BOUND * np.ptp(edges))
        return (-math.inf, ends[1], held) if self.kind == "bound" else (*self._sided(*ends), held)


@dataclass(frozen=True)
class Grid:
    """Cells in the parameter. `likelihood` is a typical one, for priors that depend on the model."""

    edges: Array
    parameter: Parameter
    likelihood: Likelihood
    _bound: dict[Prior, Prior] = field(default_factory=dict)
    _weights: dict[Prior, Array] = field(default_factory=dict)

    def start(self, prior: Prior) -> float:
        lowest = max(self.parameter.lower, prior.support[0])
        return lowest if self.edges[0] - lowest < _AT_BOUND * np.ptp(self.edges) else float(self.edges[0])

    def _density(self, prior: Prior, values: Array) -> Array:
        if prior not in self._bound:
            prior.check_range(self.parameter.lower, self.parameter.upper, integer=False)
            self._bound[prior] = prior.bind(self.likelihood)
        inside = (values >= prior.support[0]) & (values <= prior.support[1])
        density = np.zeros(values.shape)
        density[inside] = np.exp(self._bound[prior].log_density(values[inside]))
        return density

    def weights(self, prior: Prior) -> Array:
        """What a likelihood at each cell's left edge, middle and right edge is multiplied by, to integrate it."""
        if prior not in self._weights:
            t, w = np.polynomial.legendre.leggauss(_CELL_NODES)
            # Points crowd towards the left edge, where a prior may be singular.
            t, w = ((t + 1) / 2) ** 4, 2 * w * ((t + 1) / 2) ** 3
            widths = np.diff(self.edges)[:, None]
            masses = self._density(prior, self.edges[:-1, None] + widths * t) * widths * w
            self._weights[prior] = np.array([(1 - t) * (1 - 2 * t), 4 * t * (1 - t), t * (2 * t - 1)]) @ masses.T
        return self._weights[prior]

    def rises(self, prior: Prior) -> Array:
        """How much the prior's logarithm grows across each cell; zero where it is singular or ends."""
        with np.errstate(all="ignore"):
            return np.nan_to_num(np.diff(np.log(self._density(prior, self.edges))), posinf=0, neginf=0)

    def beyond(self, prior: Prior) -> Array:
        """About how much of the prior lies just past each end, or at a singularity there that the cells miss."""
        length, amounts = np.ptp(self.edges), []
        for end, bound, sign in ((self.edges[0], self.parameter.lower, -1), (self.edges[-1], self.parameter.upper, 1)):
            room = min(abs(bound - end), length)
            near = np.array([end + sign * room / 2, bound - sign * _SLIVER * length if room < length else end])
            outside, at_bound = self._density(prior, near)
            amounts.append((room * outside if room else 0.0) + _SLIVER * length * at_bound)
        return np.array(amounts)


def fitted_for(model: Model, rules: list[IntervalRule], seed: int, rtol: float = TOY_RTOL) -> Likelihood | None:
    """The full fit that these rules need, or None if there is none."""
    priors = list(dict.fromkeys(rule.prior for rule in rules if rule.prior)) or None
    levels = list(dict.fromkeys(rule.level for rule in rules if rule.prior)) or None
    try:
        if rules[0].is_profile:
            return profile(model)
        return fit(model, priors=priors, levels=levels, rtol=rtol, seed=seed)
    except NoAnswerError:
        return None


def joined(regions: list[Array]) -> Array:
    """The regions (2, pieces, outcomes) of several sets of outcomes, one after another. A missing piece is NaN."""
    pieces = max((part.shape[1] for part in regions), default=1)
    padded = (np.pad(x, ((0, 0), (0, pieces - x.shape[1]), (0, 0)), constant_values=np.nan) for x in regions)
    return np.concatenate([np.empty((2, pieces, 0)), *padded], axis=2)


def _quantiles(masses: Array, rises: Array, edges: Array, probabilities: Array) -> Array:
    """Each row's quantiles, shape (toys, probabilities).

    Within a cell the density is taken as exponential. A level one would put every limit in a falling tail too high.
    """
    below = np.cumsum(np.pad(np.nan_to_num(masses), ((0, 0), (1, 0))), axis=1)
    offsets, cells = 2.0 * np.arange(len(below))[:, None], np.arange(float(len(edges)))
    places = np.interp(probabilities + offsets, (below + offsets).ravel(), np.tile(cells, len(below)))
    cell = np.minimum(places.astype(int), len(edges) - 2)
    rise = np.take_along_axis(rises, cell, axis=1).clip(-30, 30)
    rise[rise == 0] = 1e-100
    return edges[cell] + np.diff(edges)[cell] * np.log1p((places - cell) * np.expm1(rise)) / rise


def _has_valley(density: Array, lowest: Array) -> Array:
    """Whether each row dips between two peaks that both reach its entry in `lowest`."""
    rims = np.minimum(np.maximum.accumulate(density, axis=1), np.maximum.accumulate(density[:, ::-1], axis=1)[:, ::-1])
    return ((density < (1 - _SHALLOWEST_VALLEY) * rims) & (rims > lowest[:, None])).any(axis=1)
