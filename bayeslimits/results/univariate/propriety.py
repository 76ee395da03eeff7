"""The practical test of whether a posterior on an unbounded range is proper.

The posterior is cut off at a far and at a near distance, which are large multiples of its limit. A figure stands
only if the two agree on it, and their difference joins its error. Each figure is tested on its own, since a tail can
leave a limit sound and the mean undefined.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import IntegrationError, NoAnswerError
from bayeslimits.results.univariate.continuous import Distribution
from bayeslimits.results.univariate.integer import Lattice

type Shape = Distribution | Lattice
type Pairs = Callable[[], Iterator[tuple[Shape, Shape]]]

SHIFT, _ROUGH_SHIFT, _NO_SHIFT = 1e-3, 5e-3, 1e-9
"""The share by which the cut-off may move a figure; the same where the tail is itself known only roughly, as past the
range of Markov chains; and a share so small that further cut-offs need not be tried."""
_PRACTICAL, _DISTANT = (1e6, 1e3), (1e13, 1e9)
"""Two pairs of a far and a near cut-off, in multiples of the limit."""
_TAIL_START, _NO_TAIL = 100, 1e-13
"""One cut-off is enough if what lies beyond 100 widths adds less than this to the second moment."""
MOMENTS = ("mean", "standard deviation", "integral")


@dataclass(frozen=True)
class Unsettled:
    """A figure that the cut-off moves by this `share`, from `values` on `shape` to `others`."""

    what: str
    share: float
    shape: Shape
    values: Array
    others: Array


def pairs_of(build: Callable[[float, float], Shape], lower: float, upper: float, origin: float, unit: float) -> Pairs:
    """Shapes with a far and a nearer cut-off. `origin` and `unit` are first guesses of the bulk's place and size."""

    def cut(multiple: float) -> Shape:
        start, end = origin - multiple * unit, origin + multiple * unit
        return build(lower if math.isfinite(lower) else start, upper if math.isfinite(upper) else end)

    first = cut(_PRACTICAL[0])
    distances = np.abs(first.nodes - origin) / unit
    in_tail = distances > _TAIL_START
    is_cut = first.lower > lower, first.upper < upper
    is_open = math.isinf(lower) or math.isinf(upper)
    if not is_open or first.weights[in_tail] @ distances[in_tail] ** 2 < _NO_TAIL:
        return lambda: iter([(first, first)])
    if isinstance(first, Lattice):
        # Farther cut-offs would hold too many values.
        nearer = cut(_PRACTICAL[1])
        return lambda: iter([(first, nearer)])
    for _ in range(2):
        ends = cut(_PRACTICAL[1]).quantile(np.array([0.05, 0.95]))
        origin = lower if not is_cut[0] else upper if not is_cut[1] else float(ends.mean())
        unit = float(np.abs(ends - origin).max())
    kept = cache(cut)
    # A tail that is heavy but has an integral settles at the second pair.
    return lambda: ((kept(far), kept(near)) for far, near in (_PRACTICAL, _DISTANT))


@dataclass(frozen=True)
class CutOffs:
    """Reads figures from `pairs` of shapes with a far and a near cut-off, and refuses those that disagree.

    `is_rough` says whether the curve is known only roughly at some values. `refusal` words the error.
    """

    pairs: Pairs
    refusal: Callable[[Unsettled], NoAnswerError]
    is_rough: Callable[[Array], bool]

    @cached_property
    def shape(self) -> Shape:
        """The shape that gives a sound median. If that lies in a gap between peaks, a quantile beside it stands in."""
        try:
            return self.figure("median", lambda shape: shape.quantile(np.array([0.5])))[2]
        except IntegrationError:
            return self.figure("limit", lambda shape: shape.quantile(np.array([0.49])))[2]

    @cached_property
    def spread(self) -> float:
        """Half the central 68% interval."""
        return float(np.ptp(next(self.pairs())[1].quantile(np.array([0.16, 0.84])))) / 2

    @cached_property
    def breadth(self) -> float:
        """The spread that errors are held against. A spike with most of the probability does not make it tiny."""
        return max(self.spread, float(np.ptp(next(self.pairs())[1].quantile(np.array([0.05, 0.95])))) / 8)

    def figure(self, what: str, figure: Callable[[Shape], Any]) -> tuple[Array, float, Shape]:
        """The figure, how far the cut-off moves it, and the distribution that it was read from."""
        found = []
        for far, near in self.pairs():
            values = np.asarray(figure(far), dtype=float)
            if near is far:
                return values, 0.0, far
            others = np.asarray(figure(near), dtype=float)
            shifts = np.abs(values - others)
            share = float((shifts / np.maximum(np.abs(others), self.spread)).max())
            found.append(Unsettled(what, share, far, values, others))
            if share < _NO_SHIFT:
                break
        best = min(found, key=lambda own: own.share)
        if not best.share <= self._allowed_shift:
            raise self.refusal(best)
        return best.values, float(np.abs(best.values - best.others).max()), best.shape

    def total(self) -> tuple[Shape, float]:
        """The shape whose integral is best settled, and how far the cut-off moves the log of that."""
        far, near = min(self.pairs(), key=lambda pair: abs(pair[0].log_total - pair[1].log_total))
        if (shift := abs(far.log_total - near.log_total)) > SHIFT:
            totals = np.array([[far.log_total], [near.log_total]])
            raise self.refusal(Unsettled("integral", shift, far, *totals))
        return far, shift

    @cached_property
    def _allowed_shift(self) -> float:
        near = next(self.pairs())[1]
        return _ROUGH_SHIFT if self.is_rough(np.array([near.lower, near.upper])) else SHIFT
