"""The profile likelihood of many data sets, at whichever values of the parameter are asked for.

Each new value starts from the maxima at its neighbours. `search` then looks for higher maxima where the result
matters, and whatever it finds is tried at every other value too.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.inference.modes.mode_path import wide_draws
from bayeslimits.inference.profiling.landscape import Landscape
from bayeslimits.inference.profiling.maximise import HEIGHT_AIM, TOLERANCE, Summits
from bayeslimits.inference.profiling.peaks import about_peaks, is_peak
from bayeslimits.inference.profiling.rivals import rivals
from bayeslimits.inference.profiling.starts import Starts
from bayeslimits.models.constraints import Normal

_FURTHEST_GUESS = 3.0
"""The nuisances are extrapolated by no more than this many times the distance between two values."""
_PROMISING = 0.3
"""A rough climb to another maximum is finished if it ends within this of the known height."""
WORTH_MOVING = 2e-3
"""A maximum that is higher than the known one by less than this is passed over. It would move a limit by 0.05%."""
_DEEP, _DEEP_SHARE = 50.0, 0.05
"""So is one that makes up less than this share of a drop past 10 standard deviations, where no limit lies."""
_SAME_PLACE = 0.25
"""A maximum that has moved by less than so many standard deviations would have the same starts for a further search."""
_FIRST_AIM = 1e-7
"""The nuisances at the first value are a result in themselves, and are known only to the root of the aim."""
_RIVAL = 10.0
"""A peak at another value of the parameter may keep that from being excluded, unless it is lower by more than this."""
_MOST_ROUNDS = 40
"""Each round of a search moves one more nuisance across its turn."""
_CLOSE = 0.04
"""A search also serves the values within this share of its distance from the first."""
_MOST_PEAKS = 12
"""The highest so many peaks of a profile are climbed with the parameter free."""
_SAME_VALUE = 0.05
"""A peak within so many of the parameter's standard deviations from a known value adds nothing, unless it is higher."""
_MOST_ZOOMS = 40
"""The rounds of values about a peak. Each at least halves the distance between them."""


class Profiles:
    """`values`, `heights` and `errors` have a row for each data set, in which NaN marks an unused place.

    The profiles begin at the value `first`, from the nuisances `start` (data sets, nuisances) in their own units.
    `newton_score` is that of a like landscape, and `aim` that of the climb at each new value.
    """

    def __init__(
        self,
        density: Density,
        data: Mapping[str, Array],
        first: float,
        start: Array,
        newton_score: int = 0,
        *,
        aim: float = HEIGHT_AIM,
    ) -> None:
        self.landscape, self._start, self._aim = Landscape(density, data, None, newton_score), start, aim
        self.values, self.heights, self.errors = (np.empty((len(start), 0)) for _ in range(3))
        self.nuisances = np.empty((len(start), 0, density.size))
        self._is_searched = np.empty((len(start), 0), dtype=bool)
        self._joint: Landscape | None = None
        self._searched_tops = np.full(len(start), -np.inf)
        self._first_rivals: list[Summits] = []
        self.at(np.full((len(start), 1), first))

    @property
    def top(self) -> tuple[Array, Array]:
        """For each data set, the value at which the profile is highest, and the height there."""
        rows, best = np.arange(len(self.values)), np.nanargmax(self.heights, axis=1)
        return self.values[rows, best], self.heights[rows, best]

    def peaks(self, depth: float) -> Array:
        """The values at which the first data set's profile has a local maximum within `depth` of its top."""
        order = np.argsort(self.values[0])
        heights = self.heights[:1, order]
        return self.values[0, order][(is_peak(heights) & (heights > self.top[1][0] - depth))[0]]

    @property
    def ties(self) -> Array:
        """Other maxima (any, nuisances) of the first data set at the first value, which are as high as its own."""
        tied = (own.points[np.abs(own.heights - self.heights[0, 0]) <= TOLERANCE] for own in self._first_rivals)
        return np.vstack([self.nuisances[:0, 0], *tied])

    def places_of(self, values: Array) -> Array:
        """The column of each of these values (data sets, any), which must be known or NaN."""
        return (values[:, :, None] == self.values[:, None]).argmax(axis=2)

    def at(self, values: Array) -> Array:
        """The heights at these values (data sets, any). NaN stands for no value."""
        is_new = ~np.isnan(values) & ~(values[:, :, None] == self.values[:, None]).any(axis=2)
        is_new &= ~np.tril(values[:, :, None] == values[:, None], -1).any(axis=2)
        owners, new = np.nonzero(is_new)[0], values[is_new]
        if owners.size:
            aim = self._aim if self.values.size else min(self._aim, _FIRST_AIM)
            self._add(owners, new, self._maximised(owners, new, self._guess(owners, new), aim))
        return np.where(np.isnan(values), np.nan, np.take_along_axis(self.heights, self.places_of(values), axis=1))

    def _maximised(self, owners: Array, values: Array, starts: Array, aim: float) -> Summits:
        """From and to the nuisances' own units."""
        coordinates = self.landscape.coordinates
        found = self.landscape.maximise(owners, values, coordinates.of(starts), aim)
        return Summits.at(coordinates.natural(found.points)[0], found.heights, found.errors)

    def _guess(self, owners: Array, values: Array) -> Array:
        """The best of the maxima at the two nearest values, the line through those, and the first start."""
        if not self.values.size or not self.nuisances.size:
            return self._start[owners]
        gaps = np.where(np.isfinite(self.heights[owners]), self.values[owners] - values[:, None], np.inf)
        near = np.argsort(np.abs(gaps), axis=1)[:, [0, min(1, gaps.shape[1] - 1)]]
        (first, second), (one, other) = np.take_along_axis(gaps, near, axis=1).T, self.nuisances[owners, near.T]
        share = np.nan_to_num(first / (first - second), posinf=0, neginf=0).clip(-_FURTHEST_GUESS, 1)
        other = np.where(np.isfinite(second)[:, None], other, one)
        guesses = np.stack([one + share[:, None] * (other - one), one, other, self._start[owners]], axis=1)
        best, heights = self._best_of(owners, values, guesses)
        if (lost := np.flatnonzero(np.isneginf(heights))).size:
            # The parameter has moved a wall past all of those, but the nuisances may be able to move it back.
            draws = self.landscape.density.natural(wide_draws(one.shape[1]))[:, 0].T
            found, heights = self._best_of(owners[lost], values[lost], np.tile(draws, (len(lost), 1, 1)))
            best[lost] = np.where(np.isfinite(heights)[:, None], found, best[lost])
        return best

    def _best_of(self, owners: Array, values: Array, guesses: Array) -> tuple[Array, Array]:
        """The highest of each value's guesses (values, any, nuisances), with its height."""
        points, count = self.landscape.coordinates.of(guesses.reshape(-1, guesses.shape[2])), guesses.shape[1]
        heights = self.landscape.at(np.repeat(owners, count), np.repeat(values, count), points)[0].reshape(-1, count)
        return guesses[np.arange(len(owners)), heights.argmax(axis=1)], heights.max(axis=1)

    def _add(self, owners: Array, values: Array, found: Summits) -> None:
        """Each data set's new values follow its earlier ones. `owners` must be in rising order."""
        used = (~np.isnan(self.values)).sum(axis=1)
        places = used[owners] + np.arange(len(owners)) - np.searchsorted(owners, owners)
        if (more := places.max(initial=-1) + 1 - self.values.shape[1]) > 0:
            self.values, self.heights, self.errors, self.nuisances, self._is_searched = (
                np.hstack([own, np.full((len(own), more, *own.shape[2:]), own.dtype != bool and np.nan)])
                for own in (self.values, self.heights, self.errors, self.nuisances, self._is_searched)
            )
        self.values[owners, places] = values
        self._put(owners, places, found)

    def _put(self, owners: Array, places: Array, found: Summits) -> None:
        where = owners, places
        self.nuisances[where], self.heights[where], self.errors[where] = found.points, found.heights, found.errors
        self._is_searched[where] = False

    def _homes(self, owners: Array, places: Array) -> Summits:
        """The known maxima. Deep ones count as higher than they are, since a small gain there changes nothing."""
        heights = self.heights[owners, places]
        excess = np.nan_to_num(self.top[1][owners] - heights - _DEEP, posinf=0).clip(0) * (places > 0)
        return Summits.at(self.nuisances[owners, places], heights + _DEEP_SHARE * excess)

    def _raise(self, owners: Array, places: Array, found: Summits) -> tuple[Array, Array]:
        """Keep the maxima that are clearly higher than those known, and say where they are.

        One at the first value is climbed further, to the aim that holds there.
        """
        order = np.argsort(found.heights)
        margins = np.where(places, WORTH_MOVING, TOLERANCE)
        order = order[(found.heights > self._homes(owners, places).heights + margins)[order]]
        # Of several for one place, the highest is written last.
        self._put(owners[order], places[order], found[order])
        if (own := np.unique(owners[order][places[order] == 0])).size:
            exact = self._maximised(own, self.values[own, 0], self.nuisances[own, 0], _FIRST_AIM)
            is_better = np.isfinite(exact.errors) & (exact.heights >= self.heights[own, 0])
            self._put(own[is_better], np.zeros_like(own[is_better]), exact[is_better])
        return tuple(np.unique([owners[order], places[order]], axis=1))

    @cached_property
    def starts(self) -> Starts:
        values = (
            self.values[0, np.isfinite(self.heights[0])] if np.isfinite(self.heights[0]).any() else self.values[0, :1]
        )
        return Starts(self.landscape, np.unique([values.min(), np.median(values)]), self.nuisances[0, 0])

    def unsearched(self, values: Array) -> Array:
        """Those of the values (data sets, any) that are not close to one at which a search was made; otherwise NaN."""
        searched = np.where(self._is_searched, self.values, np.nan)[:, None]
        is_close = np.abs(values[..., None] - searched) <= _CLOSE * np.abs(searched - self.values[:, :1, None])
        return np.where(is_close.any(axis=2), np.nan, values)

    def search(self, values: Array) -> bool:
        """Look for higher maxima at these known values (data sets, any), and say whether there were any."""
        wanted = np.zeros(self.values.shape, dtype=bool)
        wanted[np.nonzero(~np.isnan(values))[0], self.places_of(values)[~np.isnan(values)]] = True
        for rounds in range(_MOST_ROUNDS):
            owners, places = np.nonzero(wanted & ~self._is_searched)
            if not owners.size or not self.starts.count:
                return rounds > 0
            self._is_searched[owners, places], own = True, self.values[owners, places]
            homes = self._homes(owners, places)
            numbers, starts = self.starts.around(owners, own, homes.points)
            if not rounds:
                self.landscape.measure(owners, own, self.landscape.coordinates.of(homes.points))
            kept, found = rivals(self.landscape, owners[numbers], own[numbers], starts, homes[numbers], _PROMISING)
            before = self.nuisances.copy()
            self._first_rivals.append(found[(places == 0)[numbers[kept]] & (owners == 0)[numbers[kept]]])
            owners, places = self._raise(owners[numbers[kept]], places[numbers[kept]], found)
            if not owners.size:
                return rounds > 0
            old, new = (self.landscape.coordinates.of(own[owners, places]) for own in (before, self.nuisances))
            self._is_searched[owners, places] = (np.abs(new - old) < _SAME_PLACE * self.landscape.spreads).all(axis=1)
            self._spread(owners, self.nuisances[owners, places])
        self.errors[wanted & ~self._is_searched] = np.inf
        return True

    def mend_jumps(self) -> bool:
        """Try each value with the nuisances of its neighbours, follow any that are better, and say if there were any.

        A climb at a new value may reach a higher mode than the searches did. The profile would jump where that ends.
        """
        if not self.nuisances.size:
            return False
        order = np.argsort(self.values, axis=1)
        owners, ranks = np.nonzero(~np.isnan(np.take_along_axis(self.values, order, axis=1)[:, 1:]))
        pairs = np.array([order[owners, ranks], order[owners, ranks + 1]])
        owners, places = np.tile(owners, 2), pairs.ravel()
        starts, values = self.nuisances[owners, pairs[::-1].ravel()], self.values[owners, places]
        heights = self.landscape.at(owners, values, self.landscape.coordinates.of(starts))[0]
        if not (better := heights > self._homes(owners, places).heights + WORTH_MOVING).any():
            return False
        owners, places, values, starts = (own[better] for own in (owners, places, values, starts))
        owners, places = self._raise(owners, places, self._maximised(owners, values, starts, self._aim))
        self._spread(owners, self.nuisances[owners, places])
        return bool(owners.size)

    def _spread(self, owners: Array, starts: Array) -> None:
        """Climb from each start at every value of its data set."""
        numbers, places = np.nonzero(~np.isnan(self.values[owners]))
        owners = owners[numbers]
        homes = self._homes(owners, places)
        kept, found = rivals(self.landscape, owners, self.values[owners, places], starts[numbers], homes, _PROMISING)
        self._raise(owners[kept], places[kept], found)

    def forget_scale(self) -> None:
        """Have the next `climb_peaks` take the parameter's scale anew."""
        self._joint = None

    def climb_peaks(self, parameter: Normal, trials: Array | None = None) -> None:
        """Add the value of each peak of the profiles. `parameter` gives the range, and the scale as its width.

        `trials` has a value or NaN for each data set, from which a further climb sets out with the first nuisances.
        """
        held, trials = self.landscape, np.full(len(self.values), np.nan) if trials is None else trials
        self._joint = joint = self._joint or Landscape(held.density, held.data, parameter, held.newton_score)
        order = np.argsort(self.values, axis=1)
        heights = np.nan_to_num(np.take_along_axis(self.heights, order, axis=1), nan=-np.inf, neginf=-np.inf)
        scores = np.where(is_peak(heights), heights, -np.inf)
        best = np.argsort(-scores, axis=1)[:, :_MOST_PEAKS]
        owners, ranks = np.nonzero(np.isfinite(np.take_along_axis(scores, best, axis=1)))
        places = order[owners, best[owners, ranks]]
        starts = np.column_stack([self.values[owners, places], self.nuisances[owners, places]])
        others = np.flatnonzero(~np.isnan(trials))
        afresh = np.column_stack([trials[others], self._start[others]])
        owners, starts = np.append(others, owners), np.vstack([afresh, starts])
        found = joint.maximise(owners, starts[:, 0], joint.coordinates.of(starts))
        # A trial is dropped if it ends far below what is known.
        is_kept = (np.arange(len(owners)) >= len(others)) | (found.heights > self.top[1][owners] - _RIVAL)
        owners, found = owners[is_kept], found[is_kept]
        self._add_peaks(
            owners,
            Summits.at(joint.coordinates.natural(found.points)[0], found.heights, found.errors),
            parameter.sd * joint.spreads[0],
        )
        for _ in range(_MOST_ROUNDS if self.starts.count else 0):
            values, heights = self.top
            if not (owners := np.flatnonzero(heights > self._searched_tops + WORTH_MOVING)).size:
                return
            self._searched_tops[owners] = heights[owners]
            nuisances = self.nuisances[owners, self.places_of(values[:, None])[owners, 0]]
            values, heights = values[owners], heights[owners]
            homes = Summits.at(np.column_stack([values, nuisances]), heights, heights)
            numbers, starts = self.starts.around(owners, values, nuisances)
            joint.measure(owners, values, joint.coordinates.of(homes.points))
            starts = np.column_stack([values[numbers], starts])
            kept, found = rivals(joint, owners[numbers], values[numbers], starts, homes[numbers], _RIVAL)
            self._add_peaks(owners[numbers[kept]], found, parameter.sd * joint.spreads[0])
            if not (higher := owners[self.top[1][owners] > heights + WORTH_MOVING]).size:
                return
            self._spread(higher, self.nuisances[higher, np.nanargmax(self.heights[higher], axis=1)])

    def resolve_peaks(self) -> bool:
        """Add values about every peak that the known ones step over, and say whether there was any."""
        for rounds in range(_MOST_ZOOMS):
            if not (wanted := about_peaks(self.values, self.heights)).size:
                return rounds > 0
            self.at(wanted)
        return True

    def held_at_start(self, values: Array) -> Array:
        """The heights (data sets, values) if the nuisances stay at their start."""
        owners, landscape = np.arange(len(self._start)).repeat(len(values)), self.landscape
        points = landscape.coordinates.of(self._start)[owners]
        return landscape.at(owners, np.tile(values, len(self._start)), points)[0].reshape(-1, len(values))

    @property
    def spread(self) -> float:
        """The parameter's rough standard deviation at a peak, in units of its scale."""
        return float(self._joint.spreads[0]) if self._joint else 1.0

    def _add_peaks(self, owners: Array, found: Summits, spread: float) -> None:
        """The highest peaks of each data set come first, so that a repeat of one is seen to add nothing."""
        while owners.size:
            gaps = np.abs(self.values[owners] - found.points[:, :1])
            known = np.where(gaps < _SAME_VALUE * spread, self.heights[owners], -np.inf).max(axis=1)
            order = np.lexsort([-found.heights, owners])
            order = order[(found.heights > known + found.errors.clip(max=TOLERANCE))[order]]
            owners, found = owners[order], found[order]
            is_first = np.diff(owners, prepend=-1) > 0
            first = found[is_first]
            # A value may appear only once, and a peak on the parameter's bound is known there already.
            same = first.points[:, :1] == self.values[owners[is_first]]
            held, is_new = Summits.at(first.points[:, 1:], first.heights, first.errors), ~same.any(axis=1)
            self._put(owners[is_first][~is_new], same.argmax(axis=1)[~is_new], held[~is_new])
            self._add(owners[is_first][is_new], first.points[is_new, 0], held[is_new])
            owners, found = owners[~is_first], found[~is_first]


def maximum_near(density: Density, value: float, natural: Array) -> Array:
    """Polish the nuisances (size) of a mode into the maximum, which may lie on a wall. All are in their own units."""
    return Profiles(density, {}, value, natural[None]).nuisances[0, 0] if density.has_barrier else natural
