"""The intervals that can be read off a likelihood: from a full fit, or for many toys from a grid."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy.special import ndtri

from bayeslimits.errors import NoAnswerError
from bayeslimits.inference.fitting import fit
from bayeslimits.inference.likelihood import Likelihood
from bayeslimits.inference.profiling import profile
from bayeslimits.models.base import Model
from bayeslimits.models.parameter import Parameter
from bayeslimits.priors import Prior
from bayeslimits.values import Array

type Kind = Literal["upper", "lower", "central", "shortest", "bound"]

_TOY_RTOL = 1e-2


@dataclass(frozen=True)
class Reading:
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
    def _drop(self) -> float:
        """Of log L, at the ends of a likelihood-ratio interval."""
        one_sided = self.kind in ("upper", "lower")
        if one_sided and self.level <= 0.5:
            raise NoAnswerError("a one-sided likelihood-ratio limit needs a level above 50%")
        return float(ndtri(self.level if one_sided else (1 + self.level) / 2) ** 2 / 2)

    def _sided[T](self, lower: T, upper: T) -> tuple[T | float, T | float]:
        return -math.inf if self.kind == "upper" else lower, math.inf if self.kind == "lower" else upper

    def of(self, likelihood: Likelihood) -> tuple[float, float]:
        if self.kind == "bound":
            if math.isinf(likelihood.log_insensitive):
                raise NoAnswerError("there is no sensitivity bound: the data are impossible without a signal")
            below, above = likelihood.sensitivity_bounds(self.level)
            return -math.inf if below is None else below, math.inf if above is None else above
        if self.prior is None:
            return self._sided(*likelihood.within(self._drop))
        posterior = likelihood.posterior(self.prior)
        if self.kind in ("central", "shortest"):
            return getattr(posterior, self.kind)(self.level)
        limit = getattr(posterior, f"{self.kind}_limit")(self.level)
        return self._sided(limit, limit)

    @staticmethod
    def of_model(model: Model, readings: list[Reading], seed: int, rtol: float = _TOY_RTOL) -> Array:
        """Each reading from one full fit, shape (readings, 2); NaN where there is none."""
        ends = np.full((len(readings), 2), np.nan)
        priors = list(dict.fromkeys(reading.prior for reading in readings if reading.prior)) or None
        try:
            likelihood = profile(model) if readings[0].is_profile else fit(model, priors=priors, rtol=rtol, seed=seed)
        except NoAnswerError:
            return ends
        for i, reading in enumerate(readings):
            try:
                ends[i] = reading.of(likelihood)
            except NoAnswerError:
                continue
        return ends

    def of_grid(self, grid: Grid, at_edges: Array, at_middles: Array) -> tuple[Array | float, Array | float, Array]:
        """The ends for each toy, from its log L (toys, places), and whether the grid holds enough of it."""
        if self.prior is None:
            return self._by_height(grid, at_edges)
        weights = grid.weights(self.prior)
        heights = np.exp(np.minimum(at_edges, 50)), np.exp(np.minimum(at_middles, 50))
        masses = heights[0][:, :-1] * weights[0] + heights[1] * weights[1] + heights[0][:, 1:] * weights[2]
        masses = np.maximum(masses, 0)
        with np.errstate(all="ignore"):
            total = masses.sum(axis=1)
            held = (heights[0][:, [0, -1]] @ grid.beyond(self.prior) < 1e-3 * min(1 - self.level, 0.5) * total) & (
                total > 0
            )
            below = np.cumsum(np.pad(masses, ((0, 0), (1, 0))), axis=1) / total[:, None]
            # Where the posterior is narrower than a few cells, so is the prior, and the grid is too coarse for it.
            held &= masses.max(axis=1) < 0.15 * total
        tail = (1 - self.level) / (2 if self.kind == "central" else 1)
        if self.kind != "shortest":
            lower, upper = _inverse(below, grid.edges, np.broadcast_to([tail, 1 - tail], (len(below), 2))).T
            return *self._sided(lower, upper), held
        starts = np.broadcast_to(np.linspace(0, tail, 129), (len(below), 129))
        lower, upper = (_inverse(below, grid.edges, p) for p in (starts, np.minimum(starts + self.level, 1 - 1e-12)))
        best, each = (upper - lower).argmin(axis=1), np.arange(len(below))
        density = masses / np.diff(grid.edges)
        peaks = (density[:, 1:-1] > density[:, 2:]) & (density[:, 1:-1] > density[:, :-2] * (1 + 1e-3))
        peaks &= density[:, 1:-1] > 0.01 * density.max(axis=1, keepdims=True)
        single = peaks.sum(axis=1) + (density[:, 0] > density[:, 1] * 1.02) <= 1
        return np.where(best == 0, grid.start(self.prior), lower[each, best]), upper[each, best], held & single

    def _by_height(self, grid: Grid, log_l: Array) -> tuple[Array | float, Array | float, Array]:
        edges, parameter = grid.edges, grid.parameter
        if self.kind == "bound":
            threshold = log_l[:, 0] + math.log(self.level)
            held = np.full(len(log_l), edges[0] == parameter.insensitive_value)
        else:
            threshold, held = log_l.max(axis=1) - self._drop, np.ones(len(log_l), dtype=bool)
        ends, each = [], np.arange(len(log_l))
        for order, bound in ((slice(None), parameter.lower), (slice(None, None, -1), parameter.upper)):
            excess, places = log_l[:, order] - threshold[:, None], edges[order]
            first = (excess >= 0).argmax(axis=1)
            with np.errstate(all="ignore"):
                share = excess[each, first] / (excess[each, first] - excess[each, first - 1])
            ends.append(np.where(first == 0, bound, places[first] + share * (places[first - 1] - places[first])))
            held &= (first > 0) | (abs(places[0] - bound) < 1e-5 * np.ptp(edges))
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
        return lowest if self.edges[0] - lowest < 1e-5 * np.ptp(self.edges) else float(self.edges[0])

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
            t, w = np.polynomial.legendre.leggauss(16)
            # Points crowd towards the left edge, where a prior may be singular.
            t, w = ((t + 1) / 2) ** 4, 2 * w * ((t + 1) / 2) ** 3
            widths = np.diff(self.edges)[:, None]
            masses = self._density(prior, self.edges[:-1, None] + widths * t) * widths * w
            self._weights[prior] = np.array([(1 - t) * (1 - 2 * t), 4 * t * (1 - t), t * (2 * t - 1)]) @ masses.T
        return self._weights[prior]

    def beyond(self, prior: Prior) -> Array:
        """About how much of the prior lies just past each end, or at a singularity there that the cells miss."""
        length, amounts = np.ptp(self.edges), []
        for end, bound, sign in ((self.edges[0], self.parameter.lower, -1), (self.edges[-1], self.parameter.upper, 1)):
            room = min(abs(bound - end), length)
            near = np.array([end + sign * room / 2, bound - sign * 1e-14 * length if room < length else end])
            outside, at_bound = self._density(prior, near)
            amounts.append((room * outside if room else 0.0) + 1e-14 * length * at_bound)
        return np.array(amounts)


def _inverse(below: Array, edges: Array, probabilities: Array) -> Array:
    """Each row's quantiles (toys, any), linear within a cell."""
    offsets = 2.0 * np.arange(len(below))[:, None]
    flat = (np.nan_to_num(below) + offsets).ravel()
    return np.interp(probabilities + offsets, flat, np.tile(edges, len(below)))
