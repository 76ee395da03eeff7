"""A posterior on an unbounded range is cut off at two distances. A figure stands only if they agree on it."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from bayeslimits.errors import ImproperPosteriorError
from bayeslimits.inference.distribution import Distribution
from bayeslimits.inference.lattice import Lattice
from bayeslimits.values import Array

type Shape = Distribution | Lattice
type Pairs = Callable[[], Iterator[tuple[Shape, Shape]]]

# The share by which the cut-off may move a figure.
SHIFT = 1e-3
# The same where the tail is itself known only roughly, as past the range of Markov chains.
_ROUGH_SHIFT = 5e-3
# In multiples of the limit.
_PRACTICAL, _DISTANT = (1e6, 1e3), (1e13, 1e9)


def pairs_of(build: Callable[[float, float], Shape], lower: float, upper: float, origin: float, unit: float) -> Pairs:
    """Shapes with a far and a nearer cut-off. `origin` and `unit` are first guesses of the bulk's place and size."""

    def cut(multiple: float) -> Shape:
        reach = multiple * unit
        return build(
            lower if math.isfinite(lower) else origin - reach, upper if math.isfinite(upper) else origin + reach
        )

    first = cut(_PRACTICAL[0])
    far = np.abs(first.nodes - origin) / unit
    is_cut = first.lower > lower, first.upper < upper
    if isinstance(first, Lattice) or not any(is_cut) or first.weights[far > 100] @ far[far > 100] ** 2 < 1e-13:
        return lambda: iter([(first, first)])
    for _ in range(2):
        ends = cut(_PRACTICAL[1]).quantile(np.array([0.05, 0.95]))
        origin = lower if not is_cut[0] else upper if not is_cut[1] else float(ends.mean())
        unit = float(np.abs(ends - origin).max())
    kept = cache(cut)
    # A tail that is heavy but has an integral settles at the second pair.
    return lambda: ((kept(main), kept(rival)) for main, rival in (_PRACTICAL, _DISTANT))


@dataclass(frozen=True)
class CutOffs:
    """`is_rough` says whether the curve is known only roughly at some values."""

    pairs: Pairs
    prior_name: str
    is_rough: Callable[[Array], bool]

    @cached_property
    def shape(self) -> Shape:
        """The one that gives a sound median."""
        return self.figure("median", lambda shape: shape.quantile(np.array([0.5])))[2]

    @cached_property
    def spread(self) -> float:
        """Half the central 68% interval."""
        return float(np.ptp(next(self.pairs())[1].quantile(np.array([0.16, 0.84])))) / 2

    def figure(self, what: str, figure: Callable[[Shape], Any]) -> tuple[Array, float, Shape]:
        """The figure, how far the cut-off moves it, and the distribution that it was read from."""
        found = []
        for main, rival in self.pairs():
            values = np.asarray(figure(main), dtype=float)
            if rival is main:
                return values, 0.0, main
            others = np.asarray(figure(rival), dtype=float)
            shifts = np.abs(values - others)
            share = float((shifts / np.maximum(np.abs(others), self.spread)).max())
            found.append((share, (values, float(shifts.max()), main)))
            if share < 1e-9:
                break
        share, best = min(found, key=lambda own: own[0])
        if not share <= self._allowed_shift:
            raise self._improper(what, share)
        return best

    def total(self) -> tuple[Shape, float]:
        """The shape whose integral is best settled, and how far the cut-off moves the log of that."""
        main, rival = min(self.pairs(), key=lambda pair: abs(pair[0].log_total - pair[1].log_total))
        if (shift := abs(main.log_total - rival.log_total)) > SHIFT:
            raise self._improper("integral", shift)
        return main, shift

    @cached_property
    def _allowed_shift(self) -> float:
        rival = next(self.pairs())[1]
        return _ROUGH_SHIFT if self.is_rough(np.array([rival.lower, rival.upper])) else SHIFT

    def _improper(self, what: str, share: float) -> ImproperPosteriorError:
        amount = f"{share:.2%}" if share < 1 else f"a factor of {1 + share:.2g}"
        subject = f"there is no {what}"
        if what not in ("mean", "standard deviation"):
            subject = f"the posterior is improper, or nearly so, and has no {'limit' if what == 'median' else what}"
        return ImproperPosteriorError(
            f"{subject}: under the prior {self.prior_name} its tail is so long that moving the cut-off from 1e3 to "
            f"1e6 times the limit moves the {what} by {amount}. The likelihood does not fall fast enough, as when "
            "the sensitivity can reach zero. Give the sensitivity a floor or a lognormal shape, bound the parameter's "
            "range, or use a proper prior"
        )
