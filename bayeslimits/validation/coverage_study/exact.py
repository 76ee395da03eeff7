"""Coverage without toys: a sum over the possible counts, or an integral over the measured value.

    coverage(mu) = sum over outcomes x of P(x | mu) [mu lies in the region of x]

Each region is computed once and serves every true value. For a Gaussian measurement the ends of the region are
interpolated linearly between nodes in x, so that the integral is a sum of differences of the Gaussian's cdf.
"""

import math
from abc import ABC, abstractmethod
from itertools import product
from typing import Any

import numpy as np
from scipy import special

from bayeslimits._core.checks import Array
from bayeslimits.classical.poisson_tails import log_poisson_cdf, log_poisson_sf
from bayeslimits.classical.root_finding import first_integer
from bayeslimits.errors import InputError
from bayeslimits.inference.toys.generate import CountingSimulator, Toys
from bayeslimits.inference.toys.interval_rules import joined
from bayeslimits.parallel.tasks import completed
from bayeslimits.validation.coverage_study.rule import Rule, holds, lengths

MOST_OUTCOMES = 5000
"""Beyond this many outcomes, each of which may take a fit, toys are used."""
_MOST_NODES_WITHOUT_FITS = 50_000
"""A Gaussian's belt may have more nodes where they take no fit."""
_LOG_NEGLIGIBLE = math.log(1e-11)
"""The tails of a count that hold less than this are left out of the sum."""
_CURVE_POINTS = 801
"""The evenly spaced true values of the coverage curve, besides those at its jumps."""
_LARGEST_ARRAY = 2**20
"""True values are taken in blocks of about this many numbers, to bound the memory."""
_FITS_IN_A_TASK, _WORTH_SHARING = 64, 512
"""The fits that a worker gets at a time, and the fewest that are shared out; empirical choices."""
_SAME_END, _FEWEST_SPACINGS = 1e-9, 64
"""Ends are one if they agree to this share, or to this many floating-point steps. Crow and Gardner's intervals
start exactly where others stop, and rounding must not open a gap between them."""
_SUM_ERROR, _ERROR_PER_EVENT = 1e-8, 1e-14
"""A bound on the error of a sum. It grows with the count n, as a log-chance is a difference of terms like n log(n)."""
_REACH, _FIRST_NODES_PER_SIGMA = 6.5, 4
"""How many sigmas beyond the true values a measurement is followed, and how densely at first."""
_BELT_TOLERANCE = 2e-5
"""A cell is halved while its curvature could misplace more probability than this."""
_STILL_SIGMAS, _ENDLESS_SIGMAS = 1e-8, 1e6
"""An end that moves by less than the first is constant. An infinite end is put at the second, for interpolation."""


class Ensemble(ABC):
    """All the outcomes that matter for a range of true values, with the region that the rule gives for each."""

    rule: Rule
    regions: Array
    error: float

    @abstractmethod
    def _chances(self, true: Array) -> Array:
        """The chance of each outcome at each true value, with shape (values, outcomes)."""

    @abstractmethod
    def _covered(self, true: Array) -> Array: ...

    def _lengths(self) -> Array:
        return lengths(self.regions, self.rule.model.parameter.lower, self.rule.model.parameter.upper)

    def _blocks(self, true: Array) -> list[Array]:
        return np.array_split(true, 1 + len(true) * self.regions[0].size // _LARGEST_ARRAY)

    def coverage(self, true: Array) -> Array:
        return np.concatenate([self._covered(block) for block in self._blocks(true)]).clip(0, 1)

    def length_and_missing(self, true: Array) -> tuple[Array, Array]:
        """The mean length of the regions that exist, and the chance that there is none."""
        each = self._lengths()
        columns = np.column_stack([np.isnan(each), ~np.isnan(each), np.isinf(each), np.nan_to_num(each, posinf=0)])
        missing, present, endless, total = np.vstack([self._chances(x) @ columns for x in self._blocks(true)]).T
        with np.errstate(invalid="ignore"):
            return np.where(endless > 0, np.inf, total / present), missing.clip(0, 1)

    def curve(self, true: Array) -> tuple[Array, Array]:
        """The coverage between the true values, and on both sides of every end, where it jumps or has a kink."""
        first, last = true.min(), true.max()
        ends = np.unique(self.regions[np.isfinite(self.regions)])
        values = np.concatenate([true, _between(true, self.rule.model.parameter.integer)])
        if self.rule.model.parameter.integer:
            values = np.concatenate([values, np.floor(ends), np.ceil(ends), np.ceil(ends) - 1, np.floor(ends) + 1])
        else:
            sizes = np.abs(ends)
            step = np.maximum(_SAME_END * np.minimum(sizes, last - first), _FEWEST_SPACINGS * np.spacing(sizes))
            step[ends == 0] = _SAME_END * (last - first)
            values = np.concatenate([values, ends - step, ends + step])
        values = np.unique(values[(values >= first) & (values <= last)])
        return values, self.coverage(values)


def exact_ensemble(rule: Rule, true: Array, workers: Any) -> Ensemble | None:
    """The ensemble for these true values, or None if the model has nuisances or too many outcomes."""
    if measurement := rule.model.as_measurement():
        return _Measured(rule, measurement.sigma, true, workers)
    if rule.model.floating or not rule.model.bins:
        return None
    simulator = CountingSimulator(rule.model)
    counts = _possible_counts(simulator, np.union1d(true, _between(true, False)))
    return None if counts is None else _Counted(rule, simulator, counts, workers)


def _between(true: Array, integer: bool) -> Array:
    values = np.linspace(true.min(), true.max(), _CURVE_POINTS)
    return np.rint(values) if integer else values


def _regions(rule: Rule, data: Toys, workers: Any) -> Array:
    if not rule.needs_fits or len(data) < _WORTH_SHARING:
        return rule.regions(data)
    tasks = [data[start : start + _FITS_IN_A_TASK] for start in range(0, len(data), _FITS_IN_A_TASK)]
    found = dict(completed(rule.regions, tasks, workers))
    return joined([found[index] for index in range(len(tasks))])


def _means(simulator: CountingSimulator, true: Array) -> Array:
    """The expected counts, with shape (values, channels)."""
    model = simulator.model
    if model.is_linear and len(true) > 2 and (span := np.ptp(true)) > 0:
        first, last = simulator.asimov(true.min()), simulator.asimov(true.max())
        return first + (true - true.min())[:, None] / span * (last - first)
    return np.array([simulator.asimov(value) for value in true]).reshape(len(true), len(model.bins))


def _possible_counts(simulator: CountingSimulator, true: Array) -> Array | None:
    """Every combination of counts (channels, outcomes) that is not negligible at some true value."""
    means = _means(simulator, true)
    least, most, zero = means.min(axis=0), means.max(axis=0), np.zeros(means.shape[1])
    firsts = first_integer(lambda n: log_poisson_cdf(n, least) > _LOG_NEGLIGIBLE, zero)
    lasts = first_integer(lambda n: log_poisson_sf(n, most) < _LOG_NEGLIGIBLE, zero)
    if np.log(lasts - firsts + 1).sum() > math.log(MOST_OUTCOMES):
        return None
    return np.array(list(product(*map(np.arange, firsts, lasts + 1)))).T


class _Counted(Ensemble):
    def __init__(self, rule: Rule, simulator: CountingSimulator, counts: Array, workers: Any) -> None:
        self.rule, self._simulator, self._counts = rule, simulator, counts
        self.regions = _regions(rule, Toys(counts), workers)
        self.error = _SUM_ERROR + _ERROR_PER_EVENT * float(counts.sum(axis=0).max())

    def _chances(self, true: Array) -> Array:
        log_chances = np.zeros((len(true), self._counts.shape[1]))
        for counts, means in zip(self._counts, _means(self._simulator, true).T[:, :, None], strict=True):
            log_chances += special.xlogy(counts, means) - means - special.gammaln(counts + 1)
        return np.exp(log_chances)

    def _covered(self, true: Array) -> Array:
        return (self._chances(true) * holds(self.regions, true)).sum(axis=1)


class _Measured(Ensemble):
    """The belt is known at nodes in the measured value, which are added until it is straight between them."""

    error = _BELT_TOLERANCE

    def __init__(self, rule: Rule, sigma: float, true: Array, workers: Any) -> None:
        self.rule, self._sigma, self._range = rule, sigma, (true.min(), true.max())
        number = math.ceil(_FIRST_NODES_PER_SIGMA * (np.ptp(true) / sigma + 2 * _REACH)) + 1
        self._require_few(2 * number)
        self._nodes = np.linspace(true.min() - _REACH * sigma, true.max() + _REACH * sigma, number)
        self.regions = _regions(rule, Toys(self._nodes[None]), workers)
        cells = np.arange(number - 1)
        while cells.size:
            self._require_few(len(self._nodes) + len(cells))
            cells = self._split(cells, workers)

    def _require_few(self, nodes: int) -> None:
        if nodes > (MOST_OUTCOMES if self.rule.needs_fits else _MOST_NODES_WITHOUT_FITS):
            raise InputError(
                "the intervals change too much over these true values to be followed exactly; "
                "take a narrower range of them, or give a number of toys"
            )

    def _split(self, cells: Array, workers: Any) -> Array:
        """Halves these cells, and returns the halves of those that were not straight."""
        middles = (self._nodes[cells] + self._nodes[cells + 1]) / 2
        places = cells + np.arange(1, len(cells) + 1)
        order = np.argsort(np.concatenate([self._nodes, middles]), kind="stable")
        self._nodes = np.concatenate([self._nodes, middles])[order]
        self.regions = joined([self.regions, _regions(self.rule, Toys(middles[None]), workers)])[..., order]
        left, middle, right = (self._finite_ends()[..., places + shift] for shift in (-1, 0, 1))
        change = np.abs(middle - left) + np.abs(right - middle)
        # As a share of the cell: how far the measured value at which an end passes a true value may be misplaced.
        with np.errstate(invalid="ignore"):
            misfit = 1.0 if self.rule.model.parameter.integer else np.abs(middle - (left + right) / 2) / change
        misfit = np.where(change > _STILL_SIGMAS * self._sigma, misfit, 0.0)
        misfit[(np.isnan(left) != np.isnan(middle)) | (np.isnan(middle) != np.isnan(right))] = 1.0
        sigmas_away = np.abs(middles - middles.clip(*self._range)) / self._sigma
        chance = (middles - self._nodes[places - 1]) / self._sigma * np.exp(-(sigmas_away**2) / 2)
        curved = places[misfit.max(axis=(0, 1)) * chance > _BELT_TOLERANCE]
        return np.union1d(curved - 1, curved)

    def _finite_ends(self) -> Array:
        far = _ENDLESS_SIGMAS * self._sigma
        return self.regions.clip(self._range[0] - far, self._range[1] + far)

    def _lengths(self) -> Array:
        at_nodes = super()._lengths()
        return (at_nodes[1:] + at_nodes[:-1]) / 2

    def _chances(self, true: Array) -> Array:
        return np.diff(special.ndtr((self._nodes - true[:, None]) / self._sigma), axis=1)

    def _covered(self, true: Array) -> Array:
        (lower, upper), value = self._finite_ends(), true[:, None, None]
        starts, stops = np.stack([_not_negative(value - lower), _not_negative(upper - value)], axis=1)
        shares = np.array([starts.max(axis=0), stops.min(axis=0)])
        start, stop = special.ndtr((self._nodes[:-1] + shares * np.diff(self._nodes) - value) / self._sigma)
        return np.nansum(np.maximum(stop - start, 0), axis=(1, 2))


def _not_negative(margin: Array) -> Array:
    """Where a margin, which is linear between the nodes, starts and stops being non-negative in each cell.

    Both are shares of the cell, from 0 to 1, and NaN if the margin is negative throughout.
    """
    left, right = margin[..., :-1], margin[..., 1:]
    with np.errstate(all="ignore"):
        crossing = np.where((left < 0) & (right < 0), np.nan, left / (left - right))
    return np.array([np.where(left >= 0, 0.0, crossing), np.where(right >= 0, 1.0, crossing)])
