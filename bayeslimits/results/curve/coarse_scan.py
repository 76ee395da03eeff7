"""Finds where a log-likelihood peaks, how wide it is and where it ends, in any units.

A scan first tries every power of ten, and then subdivides the gaps in which log L changes. A height is a value of
log L, and a drop is its distance below the highest one. Crossings are interpolated in sqrt(drop), which is linear in
the parameter for a Gaussian. The counts of points and rounds here are empirical choices.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayeslimits._core.checks import Array, ArrayFunction
from bayeslimits.errors import NoAnswerError

FARTHEST = 1e9
"""A tail is followed this many widths out, which is past the cut-offs that test for an improper posterior."""
BULK = 9.0
"""The bulk of the likelihood is where log L is within this of its peak: 4.2 sigma of a Gaussian."""
_DECADES, _EVEN_POINTS, _WIDEST = 140, 129, 1e120
"""The powers of ten tried either way, the points across a finite range, and the largest width that leaves room for
tails and squares within floating point."""
_NO_CHANGE, _HOPELESS, _MOST_GAPS, _PIECES = 1e-3, 1e4, 16, 12
"""A closer look cuts the 16 highest gaps into 12, of those over which log L changes and is not hopelessly low."""
_MOST_SUMMITS, _SUMMIT_DEPTH = 2000, 50
"""The local maxima that are followed. One counts if its steeper side, continued, would come within 50 of the top."""
_RESOLVED, _MOST_SHARPENINGS, _WALL_ROUNDS = 3, 40, 60
"""A peak is resolved once log L falls by less than 3 to its neighbours. The rest are rounds allowed for that."""
_VALLEY = 1.0
"""A dip in log L that is deeper than this separates two peaks."""
_SHEER, _CLIFF_ROUNDS = 1e3, 4
"""A point this many times deeper than the fall that is sought says nothing of where that lies."""
_ROUNDING, _NOISE, _SAME_JUMP = 1e-9, 0.01, 1.5
"""What an exact log L and Laplace's approximation may wander by where L is constant, and the factor within which a
step that was split counts as undiminished."""
_AT_TOP, _PLATEAU = 1e-6, 0.05
"""If an end of the scan is within 1e-6 of the top, the peak is a plateau, which reaches down to 0.05."""
_MOST_STRIDES, _NEAR, _NEAR_STRIDES, _FAR_STRIDES = 40, 100, (2.0, 4.0), (5.0, 25.0, 125.0, 625.0)
"""A walk outwards multiplies its distance by these factors, within 100 widths of the centre and beyond."""
_APPROACH = (0.3, 3e-2, 1e-3, 1e-5)
"""The shares of the remaining room at which a bound is approached, if log L plunges towards it."""


@dataclass(frozen=True)
class Span:
    """A range, and roughly where in it the likelihood lies."""

    lower: float
    upper: float
    centre: float
    width: float


class CoarseScan:
    """Heights of `function` at rising points within [lower, upper].

    `landmarks` are values at which the function may have a kink or a narrow feature. A function that is not exact may
    jump, and its jumps are not refined. `unit` stands in for the width if the function never changes.
    """

    def __init__(self, function: ArrayFunction, lower: float, upper: float, *, is_exact: bool = True) -> None:
        self.function, self.lower, self.upper, self.is_exact = function, lower, upper, is_exact
        self._split, self.unit = np.empty((3, 0)), 0.0
        self.landmarks = np.empty(0)
        self.points, self.heights = np.empty(0), np.empty(0)

    @classmethod
    def everywhere(cls, function: ArrayFunction, lower: float, upper: float, landmarks: Sequence[float] = ()) -> Self:
        """A finished scan of a cheap function, whose narrow features lie at the landmarks."""
        coarse = cls.by_magnitude(function, lower, upper, landmarks)
        coarse.close_in()
        return coarse

    @classmethod
    def by_magnitude(cls, function: ArrayFunction, lower: float, upper: float, landmarks: Sequence[float] = ()) -> Self:
        """A first scan of a cheap function, at every power of ten away from zero and from each bound."""
        coarse = cls(function, lower, upper)
        distances = 10.0 ** np.arange(-_DECADES, _DECADES + 1)
        origins = [end for end in {lower, upper, 0.0} if math.isfinite(end)]
        coarse.add(origins, landmarks, *(origin + sign * distances for origin in origins for sign in (-1, 1)))
        if math.isfinite(upper - lower):
            coarse.add(np.linspace(lower, upper, _EVEN_POINTS))
        return coarse

    def close_in(self) -> None:
        """Adds points where log L changes, until the peak and its flanks are resolved."""
        drops = self.drops
        least = np.minimum(drops[1:], drops[:-1])
        with np.errstate(invalid="ignore"):
            changing = np.flatnonzero((np.abs(np.diff(drops)) > _NO_CHANGE) & (least < _HOPELESS))
        self._subdivide(changing[np.argsort(least[changing])[:_MOST_GAPS]], _PIECES)
        self.sharpen(pieces=_PIECES, rounds=_WALL_ROUNDS)
        steps = self.width * 1.5 ** np.arange(-2, 16)
        self.add(self.centre - steps, self.centre + steps)
        if not 1 / _WIDEST < self.width < _WIDEST:
            raise NoAnswerError("the likelihood changes on a scale outside 1e-120 to 1e120; use another unit")

    def add(self, *groups: Sequence[float] | Array) -> bool:
        """Evaluates those values that are new and in range, and says whether there were any."""
        wanted = np.concatenate([np.ravel(group) for group in groups])
        new = np.setdiff1d(wanted[(wanted >= self.lower) & (wanted <= self.upper) & np.isfinite(wanted)], self.points)
        if new.size:
            points, heights = np.append(self.points, new), np.append(self.heights, self.function(new))
            order = np.argsort(points)
            self.points, self.heights = points[order], heights[order]
        return bool(new.size)

    @property
    def drops(self) -> Array:
        """How far each height lies below the highest."""
        if not np.isfinite(self.heights).any():
            raise NoAnswerError(
                "the likelihood is zero for every value of the parameter that was tried; "
                "check that no expected count is negative and that every observed count is possible"
            )
        return self.heights.max() - self.heights

    @property
    def summits(self) -> Array:
        """Positions of the local maxima that may hide a peak of some weight, highest first."""
        padded = np.concatenate([[np.inf], self.drops, [np.inf]])
        here, higher = padded[1:-1], np.minimum(padded[:-2], padded[2:])
        with np.errstate(invalid="ignore"):
            lower = np.maximum(*(np.where(np.isfinite(side), side, higher) for side in (padded[:-2], padded[2:])))
            found = np.flatnonzero((here <= higher) & (lower - here > _NO_CHANGE) & (2 * here - lower < _SUMMIT_DEPTH))
        return found[np.argsort(here[found])][:_MOST_SUMMITS]

    @property
    def deepest_valley(self) -> float:
        """How far log L dips between two peaks within the bulk, below the lower of them."""
        drops = self.drops
        sides = np.maximum(np.minimum.accumulate(drops), np.minimum.accumulate(drops[::-1])[::-1])
        return float((drops[sides < BULK] - sides[sides < BULK]).max())

    @property
    def has_several_peaks(self) -> bool:
        return self.deepest_valley > _VALLEY

    def marks(self, drops: Sequence[float]) -> list[float]:
        """The peak, and where the height has fallen by each of `drops`."""
        ends = (self.fall(side, drop) for side in (-1, 1) for drop in drops)
        return [self.centre, *(end for end in ends if end is not None)]

    def crossings(self, drop: float) -> Array:
        """Every place where the height passes `drop` below its peak."""
        roots = np.sqrt(self.drops) - math.sqrt(drop)
        before = np.flatnonzero((roots[:-1] > 0) != (roots[1:] > 0))
        with np.errstate(invalid="ignore"):
            shares = np.nan_to_num(roots[before] / (roots[before] - roots[before + 1]), nan=1.0)
        return self.points[before] + shares * np.diff(self.points)[before]

    def sharpen(self, pieces: int, rounds: int = 8) -> None:
        """Adds points until each peak is resolved. A peak at a wall never is, and gets only so many `rounds`."""
        for number in range(max(rounds, _MOST_SHARPENINGS)):
            drops, summits = self.drops, self.summits
            gaps = np.unique(np.clip(np.concatenate([summits - 1, summits]), 0, max(len(drops) - 2, 0)))
            with np.errstate(invalid="ignore"):
                steps = np.abs(drops[gaps + 1] - drops[gaps])
            chosen = (steps > _RESOLVED) & np.where(np.isfinite(steps), ~self._are_jumps(gaps, steps), number < rounds)
            chosen &= np.diff(self.points)[gaps] > 1e-13 * np.abs(self.points[gaps]) + 1e-200
            gaps = gaps[chosen]
            self._split = np.hstack([self._split, [self.points[gaps], self.points[gaps + 1], steps[chosen]]])
            if not gaps.size or not self._subdivide(gaps, pieces):
                return

    def approach_cliffs(self) -> None:
        """Adds points where L plunges from the bulk to nothing, as where large counts push a nuisance to its bound."""
        for _ in range(_CLIFF_ROUNDS):
            higher, lower = np.sort([self.drops[:-1], self.drops[1:]], axis=0)
            if not self._subdivide(np.flatnonzero((higher < BULK) & (lower > _SHEER * BULK) & np.isfinite(lower)), 3):
                return

    def _are_jumps(self, gaps: Array, steps: Array) -> Array:
        """Whether these steps have stayed as high through two splittings, as where one mode gives way to another."""
        if self.is_exact:
            return np.zeros(len(gaps), dtype=bool)
        left, right, before = self._split[:, :, None]
        with np.errstate(invalid="ignore"):
            alike = (left <= self.points[gaps]) & (right > self.points[gaps]) & (before < _SAME_JUMP * steps)
        return alike.sum(axis=0) >= 2

    def _subdivide(self, gaps: Array, pieces: int) -> bool:
        left, right = self.points[gaps, None], self.points[gaps + 1, None]
        return self.add(left + (right - left) * np.arange(1, pieces) / pieces)

    @property
    def centre(self) -> float:
        """The peak; on a plateau, the end of it that is nearest to zero."""
        drops = self.drops
        if drops[-1] < _AT_TOP or drops[0] < _AT_TOP:
            top = self.points[drops < _PLATEAU]
            return float(top[np.abs(top).argmin()])
        return float(self.points[drops.argmin()])

    def fall(self, side: int, drop: float, *, outermost: bool = False) -> float | None:
        """Where the height has fallen by `drop` below (-1) or above (+1) the centre; None if it never does."""
        centre = self.centre
        chosen = np.flatnonzero((self.points - centre) * side >= 0)[::side]
        points, drops = self.points[chosen], self.drops[chosen]
        past = drops > drop
        if not (past[-1] if outermost else past.any()):
            return None
        i = np.flatnonzero(~past)[-1] + 1 if outermost else int(past.argmax())
        if math.isinf(drops[i]):
            return float(points[i] if points[i] not in (self.lower, self.upper) else (points[i - 1] + points[i]) / 2)
        if outermost and drops[i] > _SHEER * drop:
            # The cliff could be anywhere before this point.
            return float(points[i])
        share = (math.sqrt(drop) - math.sqrt(drops[i - 1])) / (math.sqrt(drops[i]) - math.sqrt(drops[i - 1]))
        return float(points[i - 1] + share * (points[i] - points[i - 1]))

    @property
    def width(self) -> float:
        """The longer distance from the centre over which the likelihood falls by a factor e."""
        centre = self.centre
        if distances := [abs(end - centre) for side in (-1, 1) if (end := self.fall(side, 1.0)) is not None]:
            return max(*distances, 1e-14 * abs(centre), 1e-200)
        if math.isfinite(self.upper - self.lower):
            return self.upper - self.lower
        changes = np.abs(self.heights - self.heights[np.abs(self.points).argmin()])
        felt = np.abs(self.points[changes > changes.max() / 2])
        if changes.max() > (_ROUNDING if self.is_exact else _NOISE):
            return float(felt.min())
        return self.unit or max(abs(centre), 1.0)

    def extend(self, depth: float) -> None:
        """Walks outwards until the height has fallen by `depth`, or the tail is a long power law."""
        for _ in range(_MOST_STRIDES):
            centre, width, drops = self.centre, self.width, self.drops
            wanted = []
            for side, end in ((-1, self.lower), (1, self.upper)):
                # The bound itself says nothing about the way there.
                inner = np.flatnonzero(self.points != end)
                last = inner[0 if side < 0 else -1] if inner.size else 0
                reached, room = self.points[last], abs(end - self.points[last])
                distance = max(abs(reached - centre), np.ptp(self.points[inner]) / 16 if inner.size else 0)
                # A height that still rises outwards may be on its way to another peak.
                rising = inner.size > 1 and drops[last] < drops[inner[1 if side < 0 else -2]] - 1
                if (drops[last] > depth and not rising) or distance > FARTHEST * width:
                    continue
                if end not in self.points:
                    ratios = _NEAR_STRIDES if distance < _NEAR * width else _FAR_STRIDES
                    wanted.append(np.clip(centre + side * distance * np.array(ratios), self.lower, self.upper))
                elif drops[0 if side < 0 else -1] > drops[last] + BULK and room > max(1e-15 * width, 1e-10 * abs(end)):
                    wanted.append(end - side * room * np.array(_APPROACH))
            if not wanted or not self.add(*wanted):
                return
            self.sharpen(pieces=3)


type Extent = Span | CoarseScan
"""Anything that gives a range, and the `centre` and `width` of what lies in it."""
