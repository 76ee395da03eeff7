"""The integral over one nuisance x of a bin whose mean is `offset + slope * x`, for many bins and points at once.

The prior is normal or gamma, so the logarithm of the integrand is concave, and its mode is the root of a quadratic.
The integrand ends at the prior's bounds, and where the mean reaches zero (a wall) or its floor. If all those are far
from the mode, a short Gauss-Hermite rule is used. Otherwise a Gauss-Legendre rule spans the part that matters, and
ends exactly at the edge. Beyond a floor the mean is constant, and that part is a second integral of the same kind.

The integrand's values come from the terms of the PyMC model. The formulas here only place the nodes and give slopes.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from bayeslimits._core.checks import Array

_TINY = 1e-150
"""This stands for zero in a denominator. Its square is still a number."""
_WIDENINGS = 2
"""Newton's steps to the ends of the range. On a concave function they never end short."""
_CELLS, _DRAWN_DEPTH = 32, 10.0
"""Draws come from a histogram with so many cells, down to this depth. It widens them by less than 1%."""


class Rule(NamedTuple):
    """How finely a bin is integrated."""

    hermite: int
    """The nodes where every edge is far away."""
    clearance: float
    """How far that is, in standard deviations."""
    legendre: int
    """The nodes where an edge is near."""
    depth: float
    """The fall in the log-density at which those end, if they meet no edge."""
    others: int
    """The nodes for the sum of a bin's further nuisances."""


class Integral(NamedTuple):
    """The logarithm of an integral, and its derivatives in the offset and in the slope where they were asked for."""

    log: Array
    by_offset: Any = None
    by_slope: Any = None


@cache
def _hermite(order: int) -> tuple[Array, Array]:
    """Nodes, and their weights for an integrand without a weight function."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(order)
    return nodes, weights * np.exp(nodes**2 / 2)


@cache
def _legendre(order: int) -> tuple[Array, Array]:
    """Nodes and weights on [0, 1]. They crowd towards zero, where the integrand may vanish as a fractional power."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return ((nodes[:, None] + 1) / 2) ** 2, (weights * (nodes + 1) / 2)[:, None]


@dataclass(frozen=True)
class OneError:
    """Integrands, whose arrays broadcast together. A `floor` of zero is a wall.

    `first` and `second` are the prior's mean and standard deviation, or its shape and rate.
    """

    log_count: Callable[[Array, Array], Array]
    log_prior: Callable[[Array, Array, Array], Array]
    is_gamma: bool
    first: Array
    second: Array
    lower: Array
    upper: Array
    count: Array
    floor: Array
    offset: Array
    slope: Array

    def integral(self, rule: Rule, *, slopes: bool = False) -> Integral:
        mode = self._mode()
        width = self._curvature(mode) ** -0.5
        reach = rule.clearance * width
        is_clear = (mode - reach > self.lower) & (mode + reach < self.upper)
        is_clear &= self.offset + self.slope * mode - np.abs(self.slope) * reach > self.floor
        if not is_clear.any():
            return Integral(*(x.reshape(mode.shape) for x in self._at(~is_clear)._to_the_edges(rule, slopes)))
        nodes, weights = (part.reshape(-1, *[1] * mode.ndim) for part in _hermite(rule.hermite))
        x = mode + width * nodes
        log, shares = summed(self._log(x), weights)
        found = [log + np.log(width), *(self._slopes(x, shares) if slopes else ())]
        if not is_clear.all():
            for part, near in zip(found, self._at(~is_clear)._to_the_edges(rule, slopes), strict=True):
                part[~is_clear] = near
        return Integral(*found)

    def tilted_prior(self, tilt: Array) -> OneError:
        """The prior times exp(tilt * x), as an integrand without a count and without edges but its bounds."""
        own = replace(self, log_count=lambda _, mean: -mean, count=np.zeros(1), offset=np.zeros(1), slope=-tilt)
        return replace(own, floor=np.full(1, -np.inf))

    def atoms(self, rule: Rule) -> tuple[Array, Array, Array]:
        """The log of the integral above the floor, its nodes along a leading axis, and each one's share of it."""
        shape = self._shape
        log, x, shares = (
            self._at(np.ones(shape, dtype=bool))._above_floor()._spanned(*_legendre(rule.legendre), rule.depth)
        )
        return log.reshape(shape), x.reshape(-1, *shape), shares.reshape(-1, *shape)

    def draw(self, rng: np.random.Generator) -> Array:
        """One random x from each integrand."""
        flat = self._at(np.ones(self._shape, dtype=bool))
        log, x = flat._above_floor()._drawn(rng)
        is_floored, below = flat._below_floor()
        log_below, x_below = below._drawn(rng)
        is_chosen = rng.random(len(x_below)) < expit(log_below - log[is_floored])
        x[is_floored] = np.where(is_chosen, x_below, x[is_floored])
        return x.reshape(self._shape)

    @property
    def _shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(self.offset.shape, self.slope.shape)

    def _at(self, chosen: Array) -> OneError:
        """The chosen integrands, in flat arrays."""
        arrays = ((name, x) for name, x in vars(self).items() if isinstance(x, np.ndarray))
        flat: dict[str, Any] = {name: np.broadcast_to(x, chosen.shape)[chosen] for name, x in arrays}
        return replace(self, **flat)

    def _log(self, x: Array) -> Array:
        """The logarithm of the integrand. Rounding must not take a mean below its floor."""
        mean = np.maximum(self.offset + self.slope * x, self.floor)
        return self.log_count(self.count, mean) + self.log_prior(x, self.first, self.second)

    def _prior_slope(self, x: Array) -> Array:
        return (self.first - 1) / (x + _TINY) - self.second if self.is_gamma else (self.first - x) / self.second**2

    def _count_slope(self, x: Array) -> Array:
        return self.count / np.maximum(self.offset + self.slope * x, _TINY) - 1

    def _derivative(self, x: Array) -> Array:
        return self.slope * self._count_slope(x) + self._prior_slope(x)

    def _curvature(self, x: Array) -> Array:
        of_prior = (self.first - 1) / (x + _TINY) ** 2 if self.is_gamma else self.second**-2
        return of_prior + self.count * (self.slope / np.maximum(self.offset + self.slope * x, _TINY)) ** 2

    def _mode(self) -> Array:
        """The mode, whatever the bounds."""
        if not self.is_gamma:
            spread = self.slope * self.second
            mean = pulled_mean(self.count, self.offset + self.slope * self.first, spread**2)
            return self.first + spread * self.second * (self.count / np.maximum(mean, _TINY) - 1)
        power, rate = self.first - 1, self.slope + self.second
        linear = rate * self.offset - (self.count + power) * self.slope
        root = np.sqrt(np.maximum(linear**2 + 4 * rate * self.slope * power * self.offset, 0))
        mode = np.where(
            linear < 0, (root - linear) / (2 * rate * self.slope), 2 * power * self.offset / (root + linear)
        )
        # Without a count the integrand is a gamma law itself.
        return np.where((self.count > 0) & ~np.isnan(mode), mode, np.where(rate > 0, power / rate, np.inf))

    def _crossing(self) -> Array:
        """Where the mean meets its floor. A constant mean counts as rising, from infinitely far away."""
        gap = self.floor - self.offset
        return np.where(self.slope == 0, np.where(gap > 0, np.inf, -np.inf), gap / self.slope)

    def _side(self, is_upper: Array) -> OneError:
        """With the bounds drawn in to one side of the crossing."""
        edge = np.clip(self._crossing(), self.lower, self.upper)
        return replace(self, lower=np.where(is_upper, edge, self.lower), upper=np.where(is_upper, self.upper, edge))

    def _above_floor(self) -> OneError:
        return self._side(self.slope >= 0)

    def _below_floor(self) -> tuple[Array, OneError]:
        """Which integrands reach a floor, and those integrands beyond it."""
        side = self._side(self.slope < 0)
        is_floored = (self.floor > 0) & (side.lower < side.upper)
        below = side._at(is_floored)
        return is_floored, replace(below, offset=below.floor, slope=np.zeros(len(below.floor)))

    def _range(self, depth: float) -> tuple[Array, Array]:
        """One end of the range within this depth of the top, and the way to the other.

        The first is the one at which the integrand may vanish.
        """
        mode = np.clip(self._mode(), self.lower, self.upper)
        sides, least, rise = np.array([[-1.0], [1.0]]), self._log(mode) - depth, self._derivative(mode)
        distance = 2 * depth / (np.sqrt(rise**2 + 2 * depth * self._curvature(mode)) - sides * rise)
        ends = np.clip(mode + sides * distance, self.lower, self.upper)
        for _ in range(_WIDENINGS):
            step = (least - self._log(ends)) / (rise := self._derivative(ends))
            ends = np.clip(np.where((sides * rise < 0) & np.isfinite(step), ends + step, ends), self.lower, self.upper)
        start, stop = np.where((self.slope < 0) & (self.count > 0) & (not self.is_gamma), ends[::-1], ends)
        return start, stop - start

    def _spanned(self, nodes: Array, weights: Array, depth: float) -> tuple[Array, Array, Array]:
        """The log of the integral between the bounds, the nodes, and each one's share."""
        start, length = self._range(depth)
        x = start + length * nodes
        log, shares = summed(self._log(x), weights)
        log += np.log(np.abs(length))
        return np.where(log < np.inf, log, -np.inf), x, shares

    def _drawn(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """A rough log of the integral between the bounds, and a draw."""
        middles = (np.arange(_CELLS)[:, None] + 0.5) / _CELLS
        log, x, shares = self._spanned(middles**2, 2 * middles / _CELLS, _DRAWN_DEPTH)
        cells = (np.cumsum(shares[:-1], axis=0) < rng.random(len(log))).sum(axis=0)
        places = ((cells + rng.random(len(log))) / _CELLS) ** 2
        drawn = x[0] + (x[-1] - x[0]) * (places - middles[0] ** 2) / (middles[-1] ** 2 - middles[0] ** 2)
        return log, np.clip(drawn, self.lower, self.upper)

    def _slopes(self, x: Array, shares: Array) -> tuple[Array, Array]:
        pulls = shares * self._count_slope(x)
        return pulls.sum(axis=0), (pulls * x).sum(axis=0)

    def _to_the_edges(self, rule: Rule, slopes: bool) -> list[Array]:
        """The parts of an `Integral`, for flat arrays."""
        above, nodes = self._above_floor(), _legendre(rule.legendre)
        log_above, x, shares = above._spanned(*nodes, rule.depth)
        log, (is_floored, below) = log_above.copy(), self._below_floor()
        # A count of a few all but rules the floor out.
        most = below._log(np.clip(below._mode(), below.lower, below.upper))
        most += np.log(below.first / below.second if self.is_gamma else below.second)
        counts = most > log[is_floored] - rule.depth
        is_floored[is_floored] = counts
        if counts.any():
            log[is_floored] = np.logaddexp(log[is_floored], below._at(counts)._spanned(*nodes, rule.depth)[0])
        if not slopes:
            return [log]
        found = np.nan_to_num(np.array(self._slopes(x, shares)) * np.exp(log_above - log))
        crossing = self._crossing()
        # Where the range ends at the crossing, that end moves too.
        is_cut = (crossing > self.lower) & (crossing < self.upper)
        is_cut &= np.abs(x[[0, -1]] - crossing).min(axis=0) < np.abs(x[-1] - x[-2])
        if is_cut.any():
            masses = (shares * np.exp(log_above - log))[:, is_cut]
            found[:, is_cut] = self._at(is_cut)._slopes_by_parts(x[:, is_cut], masses, log[is_cut])
        return [log, *found]

    def _slopes_by_parts(self, x: Array, masses: Array, log: Array) -> Array:
        """The derivatives as those of the prior, with the mean as the variable, so that the crossing stays put."""
        pulls = masses * self._prior_slope(x)
        bound, crossing = np.where(self.slope > 0, self.upper, self.lower), self._crossing()
        at_bound = np.where(np.isfinite(bound), np.exp(self._log(bound) - log), 0.0)
        at_floor = np.where(self.floor > 0, np.exp(self._log(crossing) - log), 0.0)
        ends = np.array([at_bound - at_floor, np.nan_to_num(at_bound * bound) - at_floor * crossing])
        inner = np.array([pulls.sum(axis=0), (masses + pulls * x).sum(axis=0)])
        return ends / np.abs(self.slope) - inner / self.slope


def pulled_mean(count: Array, mean: Array, variance: Array) -> Array:
    """The likeliest Poisson mean, given its count and a normal prior with this mean and variance."""
    half = (mean - variance) / 2
    root = np.sqrt(half**2 + variance * count)
    return np.where(half < 0, variance * count / (root - half), half + root)


def summed(logs: Array, weights: Array) -> tuple[Array, Array]:
    """The log of a weighted sum along the first axis, and each term's share."""
    top = np.maximum(logs.max(axis=0), -1e300)
    shares = np.exp(logs - top)
    shares *= weights
    total = shares.sum(axis=0)
    shares /= total + _TINY
    return top + np.log(total), shares
