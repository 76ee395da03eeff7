"""A one-dimensional density on a finite range, normalised and inverted to near machine precision.

The density is interpolated by Chebyshev series on panels, which are halved until the last terms are negligible.
Integrating the series gives the cdf, and Newton's method on that gives quantiles. Where the density goes as
d^(a - 1) in the distance d to an end, the last sliver, called a cap, is integrated exactly: it holds d p(d) / a.
There is no integral if a is not positive.
"""

import math
from functools import cached_property

import numpy as np

from bayeslimits._core.checks import Array, ArrayFunction
from bayeslimits._core.messages import ADVICE
from bayeslimits.errors import ImproperPosteriorError, InputError, NoAnswerError
from bayeslimits.results.curve import chebyshev

type Pieces = tuple[tuple[float, float], ...]

_DEGREE = 19
_TOLERANCE, _LIGHTEST = 2e-12, 1e-3
"""The relative error allowed in a panel's probability. A panel with under 1e-3 of the total is judged against that."""
_MOST_PANELS, _MOST_ROUNDS, _NARROWEST = 20_000, 80, 1e14
"""Limits on halving. A panel 1e14 times narrower than its distance from zero has nodes that rounding merges."""
_STEEP, _STEEPEST, _NEGLIGIBLE = 10, 1e5, 30
"""A summit between nodes that differ by 10 in the log may hide a narrow peak. It is split unless one more such step,
of at most 1e5, would leave it 30 below the top."""
_CONTINUOUS, _LEAST_EXPONENT, _POWER_LIKE = 1e-3, 1e-6, 0.75
"""An end needs no cap if the log-density changes by under 1e-3 beside it. Exponents within 1e-6 count as equal. At
each halving of the distance a power rises by as much again and a finite density by half, so 0.75 tells them apart."""
_SHALLOW, _SLIGHT, _EMPTY = 1e-3, 1e-2, 1e-9
"""A gap in a densest region is a ripple, and is closed, if it dips by under 0.1% and holds under 1%, or holds 1e-9."""
_NODES = chebyshev.nodes(_DEGREE, ends=False)
_FITTING = chebyshev.fitting(_DEGREE, ends=False)
_WEIGHTS = _FITTING @ chebyshev.integration(_DEGREE).sum(axis=1)
_STEPS = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 11, 16, 23, 32, 45])
"""The distances from a peak, in widths, at which the first panels end."""


class Divergence(ImproperPosteriorError):
    """The density has no finite integral at `where`."""

    def __init__(self, where: float) -> None:
        super().__init__(f"the density cannot be normalised at {where:g}")
        self.where = where


def ladder(centre: float, width: float, lower: float, upper: float) -> Array:
    """Points about a peak: close together on it, and a factor of three apart far away."""
    reach = max(upper - centre, centre - lower) / width
    steps = np.append(_STEPS, 64 * 3.0 ** np.arange(max(0, math.log(max(reach, 1) / 64, 3))))
    return centre + width * np.concatenate([-steps, steps])


def checked(log_density: Array, values: Array) -> Array:
    """The log-density at these values, unless it is NaN at any of them."""
    if np.isnan(log_density).any():
        raise InputError(f"the prior's log-density is NaN at {values[np.isnan(log_density)][0]:g}; give it a range")
    return log_density


class Distribution:
    """A normalised density. The first panels end at the `landmarks`, which must mark any narrow peak.

    `weights @ f(nodes)` is the mean of f. `log_total` is the log of the integral before normalising, and `error` is
    its relative error.
    """

    def __init__(self, log_density: ArrayFunction, lower: float, upper: float, landmarks: Array) -> None:
        self._log_density, self.lower, self.upper = log_density, lower, upper
        edges = np.unique(np.concatenate([[lower, upper], landmarks[(landmarks > lower) & (landmarks < upper)]]))
        (first, *low_cap), (last, *high_cap) = self._cap(lower, edges[1]), self._cap(upper, edges[-2])
        rungs = [
            end + (inner - end) * 3.0 ** np.arange(math.log((upper - lower) / 2 / abs(inner - end), 3))
            for end, inner in ((lower, first), (upper, last))
            if inner != end
        ]
        left, right, heights, self.error = self._resolve(np.unique(np.concatenate([edges, *rungs]).clip(first, last)))
        self._edges = np.append(left, right[-1])
        self._middle, self._half = (left + right) / 2, (right - left) / 2
        self._exponents = low_cap[0], high_cap[0]

        top = max(heights.max(), -1e300)
        density = np.exp(heights - top)
        caps = np.exp(np.array([low_cap[1], high_cap[1]]) - top)
        masses = self._half * (density @ _WEIGHTS)
        if not (total := masses.sum() + caps.sum()) > 0:
            raise NoAnswerError(f"the prior is zero wherever the likelihood is not. {ADVICE}Widen the prior")
        self.log_total = top + math.log(total)
        self._density, self._caps = density / total, caps / total
        self._series = np.pad(self._density @ _FITTING, ((0, 0), (0, 1)))
        self._integral = self._half[:, None] * (self._series[:, :-1] @ chebyshev.integration(_DEGREE))
        self._below = self._caps[0] + np.append(0, np.cumsum(masses / total))
        self.nodes = np.concatenate([[lower], (self._middle[:, None] + self._half[:, None] * _NODES).ravel(), [upper]])
        inner = (self._half[:, None] * self._density * _WEIGHTS).ravel()
        self.weights = np.concatenate([self._caps[:1], inner, self._caps[1:]])

    def _cap(self, end: float, neighbour: float) -> tuple[float, float, float]:
        """The cap at one end: where the panels stop, the exponent a, and the log of the cap's integral."""
        gap = neighbour - end
        tiny = math.copysign(max(1e-14 * abs(gap), 4 * math.ulp(end)), gap)
        depth = math.copysign(min(max(abs(tiny), 1e-9 * abs(end)), abs(gap) / 4), gap)
        with np.errstate(all="ignore"):
            steps = np.array([0, tiny, depth / 4, depth / 2, depth])
            at_end, beside, quarter, half_way, inner = self._log_density(end + steps)
            if abs(at_end - beside) < _CONTINUOUS or not math.isfinite(half_way + inner):
                return end, 1.0, -math.inf
        exponent = 1 + (inner - half_way) / math.log(2)
        if exponent < _LEAST_EXPONENT:
            if math.isfinite(at_end) and quarter - half_way < _POWER_LIKE * (half_way - inner):
                return end, 1.0, -math.inf
            raise Divergence(end)
        return end + depth, exponent, inner + math.log(abs(depth) / exponent)

    def _resolve(self, edges: Array) -> tuple[Array, Array, Array, float]:
        """The final panels' left and right ends, the log-density at their nodes, and the relative error."""
        left, right = _by_magnitude(edges)
        heights = self._heights(left, right)
        for _ in range(_MOST_ROUNDS):
            top, half = max(heights.max(), -1e300), (right - left) / 2
            density = np.exp(heights - top)
            masses = half * (density @ _WEIGHTS)
            misfit = half * np.abs(density @ _FITTING[:, -2:]).sum(axis=1)
            bounded = np.maximum(heights, top - 1e6)
            spacing = np.maximum(np.abs(left), np.abs(right)) / half
            rounding = 1e-15 * (min(abs(top), 1e9) + np.minimum(np.ptp(bounded, axis=1), 50) * spacing)
            failing = misfit > _TOLERANCE * (masses + _LIGHTEST * masses.sum()) + rounding * masses
            summit = bounded.argmax(axis=1)
            steepest = np.abs(np.diff(bounded, axis=1)).max(axis=1)
            inside = (summit > 0) & (summit < _DEGREE) & (steepest > _STEEP)
            failing |= inside & (bounded.max(axis=1) + np.minimum(steepest, _STEEPEST) > top - _NEGLIGIBLE)
            failing &= spacing < _NARROWEST
            if not failing.any() or len(left) > _MOST_PANELS:
                break
            middle = (left + right)[failing] / 2
            new = np.append(left[failing], middle), np.append(middle, right[failing])
            left, right = np.append(left[~failing], new[0]), np.append(right[~failing], new[1])
            heights = np.concatenate([heights[~failing], self._heights(*new)])
        order = np.argsort(left)
        return left[order], right[order], heights[order], float(misfit.sum() / max(masses.sum(), 1e-300)) + 1e-14

    def _heights(self, left: Array, right: Array) -> Array:
        values = ((left + right)[:, None] + (right - left)[:, None] * _NODES).ravel() / 2
        heights = checked(self._log_density(values), values)
        if np.isposinf(heights).any():
            raise Divergence(float(values[heights.argmax()]))
        return heights.reshape(len(left), -1)

    def pdf(self, values: Array) -> Array:
        inside = (values >= self.lower) & (values <= self.upper)
        density = np.zeros(len(values))
        density[inside] = np.exp(self._log_density(values[inside]) - self.log_total)
        return density

    def cdf(self, values: Array) -> Array:
        panel = np.searchsorted(self._edges[1:-1], values, side="right")
        x = np.clip((values - self._middle[panel]) / self._half[panel], -1, 1)
        below = self._below[panel] + chebyshev.evaluate(self._integral[panel], x)
        for side, end, edge in ((0, self.lower, self._edges[0]), (1, self.upper, self._edges[-1])):
            if edge != end:
                share = np.clip((values - end) / (edge - end), 0, 1) ** self._exponents[side]
                below += (2 * side - 1) * self._caps[side] * (1 - share)
        return np.where(values <= self.lower, 0.0, np.where(values >= self.upper, 1.0, np.clip(below, 0, 1)))

    def quantile(self, probabilities: Array) -> Array:
        panel = np.searchsorted(self._below[1:-1], probabilities, side="left")
        masses = self._below[panel + 1] - self._below[panel]
        excess = np.clip(probabilities - self._below[panel], 0, masses)
        ends = np.ones(len(panel))
        x = chebyshev.solve(self._integral[panel], excess, -ends, ends, 2 * excess / (masses + 1e-300) - 1)
        values = self._middle[panel] + self._half[panel] * x
        for side, end, edge in ((0, self.lower, self._edges[0]), (1, self.upper, self._edges[-1])):
            tail = np.abs(side - probabilities)
            if (capped := tail <= self._caps[side]).any():
                share = tail[capped] / (self._caps[side] or 1.0)
                values[capped] = end + (edge - end) * share ** (1 / self._exponents[side])
        return values

    def at_least(self, probability: float) -> float:
        """The highest value that the parameter reaches or exceeds with this probability."""
        return float(self.quantile(np.array([1 - probability]))[0])

    @cached_property
    def _profile(self) -> tuple[Array, Array]:
        """The density at each panel's ends and nodes, as places in [-1, 1] and heights (panels, places)."""
        ends = self._series @ chebyshev.basis(np.array([-1.0, 1.0]), _DEGREE + 2).T
        return np.concatenate([[-1], _NODES, [1]]), np.column_stack([ends[:, 0], self._density, ends[:, 1]])

    @cached_property
    def mode(self) -> float:
        for end, exponent in zip((self.lower, self.upper), self._exponents, strict=True):
            if exponent < 1 - _LEAST_EXPONENT:
                return end
        places, heights = self._profile
        for end, height in ((self.lower, heights[0, 0]), (self.upper, heights[-1, -1])):
            if height >= heights.max() * (1 - 1e-9):
                return end
        panel, node = np.unravel_index(heights.argmax(), heights.shape)
        # The peak may lie just across an edge, so the neighbouring panels are tried too.
        panels = np.clip(panel + np.array([0, -1, 1]), 0, len(heights) - 1)
        nodes = np.array([node, len(places) - 1, 0])
        lower, upper = places[np.maximum(nodes - 1, 0)], places[np.minimum(nodes + 1, len(places) - 1)]
        slopes = -self._series[panels] @ chebyshev.differentiation(_DEGREE + 1)
        x = chebyshev.solve(slopes, np.zeros(3), lower, upper, places[nodes])
        best = chebyshev.evaluate(self._series[panels], x).argmax()
        return float(self._middle[panels[best]] + self._half[panels[best]] * x[best])

    def densest(self, level: float) -> Pieces:
        """The region of highest density that holds `level`."""
        from scipy.optimize import brentq

        def excess(height: float) -> float:
            return float(np.diff(self.cdf(self._crossings(height)))[::2].sum()) - level

        density = self._density.ravel()
        order = np.argsort(-density)
        rank = np.searchsorted(np.cumsum(self.weights[1:-1][order]) + self._caps.sum(), level)
        high, low = density[order[np.clip(rank + np.array([-6, 6]), 0, len(order) - 1)]] * [1 + 1e-6, 1 - 1e-6]
        if not excess(low) >= 0 >= excess(high):
            low, high = 0.0, 2 * self._profile[1].max()
        height = brentq(lambda share: excess(share * high), low / high, 1, xtol=1e-14, rtol=1e-13) * high
        ends = self._crossings(height)
        in_gaps = np.diff(self.cdf(ends))[1::2]
        shallow = self.pdf((ends[1:-1:2] + ends[2::2]) / 2) > height * (1 - _SHALLOW)
        gaps = np.flatnonzero(shallow & (in_gaps < _SLIGHT) | (in_gaps < _EMPTY))
        ends = np.delete(ends, np.append(2 * gaps + 1, 2 * gaps + 2))
        if not ends.size or abs(np.diff(self.cdf(ends))[::2].sum() - level) > _SLIGHT:
            # The density is level at this height, so any part of the plateau will do: take the lowest.
            ends = self._crossings(height * (1 - 1e-8))
        probabilities = self.cdf(ends)
        if abs(surplus := np.diff(probabilities)[::2].sum() - level) > 1e-11:
            moved = 0 if ends[-1] == self.upper and ends[0] != self.lower else -1
            wanted = probabilities[[moved]] + (surplus if moved == 0 else -surplus)
            ends[moved] = self.quantile(np.clip(wanted, 0, 1))[0]
        return tuple((float(start), float(end)) for start, end in ends.reshape(-1, 2) if end > start)

    def _crossings(self, height: float) -> Array:
        """The ends of the stretches where the density is above `height`, in pairs."""
        places, heights = self._profile
        above = (heights > height).ravel()
        before = np.flatnonzero(above[1:] != above[:-1])
        panel, node = np.divmod(before, len(places))
        sign = np.where(above[before], -1.0, 1.0)
        lower, upper = places[node], places[np.minimum(node + 1, len(places) - 1)]
        x = chebyshev.solve(self._series[panel] * sign[:, None], sign * height, lower, upper, (lower + upper) / 2)
        inner = self._middle[panel] + self._half[panel] * x
        return np.concatenate([[self.lower][: int(above[0])], inner, [self.upper][: int(above[-1])]])


def _by_magnitude(edges: Array) -> tuple[Array, Array]:
    """The panels between edges, with those that span orders of magnitude cut up."""
    left, right = edges[:-1], edges[1:]
    wide = np.flatnonzero((left > 0) & (right > 8 * left))
    extra = [np.geomspace(left[i], right[i], 2 + int(math.log(right[i], 3) - math.log(left[i], 3)))[1:-1] for i in wide]
    edges = np.unique(np.concatenate([edges, *extra])) if extra else edges
    return edges[:-1], edges[1:]
