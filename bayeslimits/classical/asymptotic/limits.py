"""The CLs limits of many data sets, from the profiles of each and of its Asimov data.

The nuisances are first fitted without a signal, which gives the Asimov data. Both profiles are then computed on a
rising ladder of values, until the last is excluded, and between its rungs until each limit is pinned down. A search for
higher maxima at the values that decide the limits comes last, and the work is repeated while it finds any.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.classical.asymptotic.asimov import (
    Inputs,
    asimov_density,
    asimov_inputs,
    expected_counts,
    inputs_of,
    require_peak_at,
)
from bayeslimits.classical.asymptotic.crossings import Crossings, last_crossings
from bayeslimits.classical.asymptotic.formulas import band_roots, exclusion, exclusion_at
from bayeslimits.errors import IntegrationError, NoAnswerError
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.inference.modes.folds import parameter_fold
from bayeslimits.inference.profiling.peaks import at_peaks, subdivided
from bayeslimits.inference.profiling.profiles import Profiles
from bayeslimits.inference.toys.generate import Toys
from bayeslimits.models.constraints import Normal
from bayeslimits.results.curve.coarse_scan import CoarseScan

_DECADES, _WITHIN_DECADES = np.arange(-120.0, 121, 8), np.arange(-8.0, 0.1, 0.25)
"""The powers of ten at which the parameter's scale is sought, and then those below the first that is large enough."""
_SCALE_FALL = 2.0
"""The scale is where log L of the Asimov data falls by this with the nuisances held: a 95% limit without them."""
_FIRST_RUNGS, _RUNGS_PAST_THE_PEAK, _FURTHER_RUNGS = (0.5, 1.0, 2.0, 3.5), (0.5, 1.0, 2.0), (2.0, 4.0)
"""The ladder in units of the scale, that of the data beyond their best fit, and the factors by which either grows."""
_LONGEST_STRIDE = 100.0
"""The data's rungs are spaced by the limit that the Asimov rungs promise, but by no more than this many scales."""
_LARGE_SIGNALS, _MOST_SCALES = 2.0 ** np.arange(48), 1e3
"""The multiples of the scale at which the data are tried with nominal nuisances, and the most at which a climb can
still feel the parameter's curvature. If the data want more, they get a wider scale of their own."""
_TOO_NARROW, _WIDENED = 100.0, 10.0
"""A limit that lies more than the first number of the data's scales past the best fit is made to lie the second."""
_FARTHEST = 1e6
"""A value that is this many scales beyond the best fit, and is not excluded, shows that there is no limit."""
_HOPELESS = 1e4
"""Where log L falls by more than this with the nuisances held, only its local maxima need a closer look."""
_MISS, _MISS_IF_EXACT = 4e-3, 1e-9
"""How near a known value must come to each target, with nuisances and without. Interpolation does the rest."""
_STEPS, _BOLD_STEPS, _MOST_ROUNDS = 8, 3, 20
"""The steps towards the crossings between two searches, those after which every other step is cautious, and the most
searches. A slow crossing often lies between two modes, and a search removes it."""
_AT_NULL = 1e-3
"""A best fit within this share of the scale from no signal is a deficit, but for the tolerance of the fits."""
_CHEAP_SEARCH = 3000
"""If searches at all the values that are known would climb in fewer coordinates than this, all of them are made."""
_COSTLY_SEARCH = 10_000
"""A search in more coordinates gains nothing by sharing calls. The one without a signal then comes before the rest."""
_DECISIVE = 100.0
"""A fit that did not converge is harmless if it is this far below the top, at a value that is excluded anyway."""


@dataclass(frozen=True)
class Limits:
    """Each array has a first axis over the data sets. A limit is infinite if no value is excluded.

    Attributes
    ----------
    observed, expected
        Shapes (data sets, levels) and (data sets, levels, bands). There are no bands unless they were asked for.
    errors
        The largest numerical error of the limits at each level.
    significance
        The root of q0.
    is_sound
        Whether every fit that matters has converged.
    nuisances
        As fitted without a signal.
    ties
        For the first data set alone, any other nuisances that fit it as well.
    """

    observed: Array
    expected: Array
    errors: Array
    significance: Array
    is_sound: Array
    nuisances: Array
    ties: Array


def limits_of(density: Density, outcomes: Toys | None, levels: Array, *, with_bands: bool) -> Limits:
    """The limits for these counts, or with None for the own data of a model that has no bins."""
    test = _Test(density, inputs_of(density, outcomes) if outcomes else {})
    roots = band_roots(levels)[:, : None if with_bands else 0]
    for _ in range(_MOST_ROUNDS):
        bands = test.crossings(test.asimov, test.expected_exclusion, roots.ravel())
        limits = test.crossings(test.data, test.observed_exclusion, exclusion_at(levels))
        is_pinned = (np.hstack([limits.misses, bands.misses]) <= test.tolerance).all(axis=1)
        has_moved = test.widen(limits.places) or test.search(limits.nearest, bands.nearest)
        if not has_moved and is_pinned.all():
            break
    if has_moved:
        raise IntegrationError("the nuisances have too many modes to tell which is highest, so there is no profile")
    shape = len(limits.places), *roots.shape
    errors = [own.errors + test.exclusion_errors / own.slopes for own in (limits, bands)]
    return Limits(
        limits.places,
        bands.places.reshape(shape),
        np.maximum(errors[0], errors[1].reshape(shape).max(axis=2, initial=0)),
        test.significance,
        test.is_sound & is_pinned,
        test.fitted,
        test.background.ties,
    )


class _Test:
    """The profiles of the data and of their Asimov data."""

    def __init__(self, density: Density, inputs: Inputs) -> None:
        model = density.model
        self._density, self._null = density, model.parameter.insensitive_value
        # The range of a mere factor on the signal is no reason to leave a limit unstated.
        self._ceiling = math.inf if model.is_strength else model.parameter.upper
        start = density.natural(np.zeros((density.size, 1, 1)))[:, 0].T
        start = np.repeat(start, len(inputs["observed"].T) if inputs else 1, axis=0)
        self.tolerance = _MISS if density.size else _MISS_IF_EXACT
        self.data = Profiles(density, inputs, self._null, start)
        self.background = self._without_signal(inputs, start)
        self._fit_asimov()
        self._scale = self._find_scale()
        self._large = self._large_signals()
        width = max(self._scale, float(np.median(np.nan_to_num(self._large - self._null))) / _MOST_SCALES)
        self._parameter = Normal(self._null, width, self._null, self._ceiling)
        self._turns = np.empty(0) if model.is_strength else self._across_turns()
        self.data.landscape.forget_curvature()
        self._lay_ladders()

    def _without_signal(self, inputs: Inputs, start: Array) -> Profiles:
        """Events in a bin that has no background say nothing of the nuisances of the background, and are left out."""
        profiles = self.data
        is_costly = len(start) == 1 and profiles.starts.count * self._density.size > _COSTLY_SEARCH
        profiles.search(np.where(np.isneginf(profiles.heights) | is_costly, self._null, np.nan))
        if inputs and np.isneginf(profiles.heights).any():
            means = expected_counts(self._density, np.full(len(start), self._null), start)
            profiles = Profiles(
                self._density, inputs | {"observed": inputs["observed"] * (means > 0)}, self._null, start
            )
            profiles.search(profiles.values[:, :1])
        return profiles

    def _fit_asimov(self) -> None:
        density, inputs, self.fitted = self._density, self.data.landscape.data, self.background.nuisances[:, 0].copy()
        self._fitted_heights = self.background.heights[:, 0].copy()
        if inputs:
            inputs = asimov_inputs(density, inputs, self._null, self.fitted)
        elif np.isneginf(self._fitted_heights).any():
            raise NoAnswerError("needs a fit without a signal, and these data are impossible without one")
        else:
            density, start = asimov_density(density, self._null, self.fitted[0])
        starts = self.fitted if inputs else start[None]
        self.asimov = Profiles(density, inputs, self._null, starts, self.data.landscape.newton_score)
        if not inputs:
            require_peak_at(self.asimov, start)
        self.asimov.landscape.forget_curvature()

    def _held_fall(self, values: Array) -> Array:
        """The fall of log L for the first Asimov data, with the nuisances held."""
        landscape, owners = self.asimov.landscape, np.zeros(len(values) + 1, dtype=int)
        points = landscape.coordinates.of(self.asimov.nuisances[owners, 0])
        heights = landscape.at(owners, np.append(self._null, values), points)[0]
        return heights[0] - heights[1:]

    def _find_scale(self) -> float:
        distances = 10.0**_DECADES
        for finer in (10.0**_WITHIN_DECADES, np.ones(1)):
            distances = np.minimum(distances, self._ceiling - self._null)
            falls = self._held_fall(self._null + distances)
            distances = distances[np.argmax(falls >= min(_SCALE_FALL, falls.max() / 2))] * finer
        return float(distances[0])

    def _large_signals(self) -> Array:
        """For each data set, the value that suits the nominal nuisances, or NaN if that is not beyond the scale.

        Without so large a signal the nuisances are pulled far to mimic it. A climb from there may end on a lower peak.
        """
        values = self._within(self._null + self._scale * _LARGE_SIGNALS)
        best = values[self.data.held_at_start(values).argmax(axis=1)]
        return np.where((best > values[0]) & (self._density.size > 0), best, np.nan)

    def _across_turns(self) -> Array:
        """Values between which the means are nearly straight."""
        density, landmarks = self._density, self._density.model.landmarks()
        coarse = CoarseScan.by_magnitude(lambda x: -self._held_fall(x), self._null, self._ceiling, landmarks)
        z = density.standardised(self.fitted[:1].T[..., None]).ravel() if density.size else np.empty(0)
        fold = parameter_fold(density, coarse, z + 0.1)
        values = np.union1d(fold.points, [x for x in landmarks if self._null < x <= self._ceiling])
        return values[values > self._null]

    def _within(self, values: Array) -> Array:
        return np.minimum(values, self._ceiling)

    def _lay_ladders(self) -> None:
        turns = self._turns[self._held_fall(self._turns) < _HOPELESS] if self._turns.size else self._turns
        rungs = np.union1d(self._within(self._null + self._scale * np.array(_FIRST_RUNGS)), turns)
        rungs = np.tile(rungs, (len(self.fitted), 1))
        self.asimov.at(rungs)
        # Where the nuisances can make up for a signal, the limits lie far beyond the scale that holds without them.
        reached = np.median(np.nanmax(self.expected_exclusion(), axis=1))
        stride = self._scale * (
            1
            if self._turns.size
            else np.clip(np.sqrt(2 * _SCALE_FALL) * _FIRST_RUNGS[-1] / reached, 1, _LONGEST_STRIDE)
        )
        self.data.at(rungs if self._turns.size else rungs[:, 1:2])
        for profiles in (self.asimov, self.data) if self._turns.size else ():
            fine = subdivided(np.append(self._null, self._turns))
            profiles.at(at_peaks(fine, profiles.held_at_start(fine)))
        self._resolve_peaks()
        self.data.climb_peaks(self._parameter, self._large)
        stride = stride if self._turns.size else max(stride, 2 * self._parameter.sd * self.data.spread)
        beyond = self.data.top[0][:, None] + stride * np.array(_RUNGS_PAST_THE_PEAK)
        self.data.at(self._within(beyond))

    def _resolve_peaks(self) -> bool:
        """Where the means turn, a value far beyond the first crossing may be allowed again. Say if any was added."""
        return bool(self._turns.size) and (self.asimov.resolve_peaks() | self.data.resolve_peaks())

    def expected_exclusion(self) -> Array:
        """The root of q_A at each value of the Asimov profiles."""
        return np.sqrt(2 * (self.asimov.top[1][:, None] - self.asimov.heights))

    def observed_exclusion(self) -> Array:
        """The z of CLs at each value of the data's profiles."""
        values, (best, top) = self.data.values, self.data.top
        is_above = values > best[:, None]
        expected = self.asimov.at(np.where(is_above, values, np.nan))
        found = exclusion(2 * (top[:, None] - self.data.heights), 2 * (self.asimov.top[1][:, None] - expected))
        # Up to the best fit CLs is at least a half, which is all that a limit needs to know.
        return np.where(
            is_above, found, np.where(np.isnan(values), np.nan, exclusion_at(np.array(0.5)) * (values > self._null))
        )

    def crossings(self, profiles: Profiles, function: Callable[[], Array], targets: Array) -> Crossings:
        """Add values to the profiles until each crossing is pinned down, or is seen not to exist."""
        for step in itertools.count():
            exclusions = function()
            found = last_crossings(profiles.values, exclusions, targets)
            tried = found.cautious if step > _BOLD_STEPS and step % 2 else found.places
            last, best = np.nanmax(profiles.values, axis=1, keepdims=True), profiles.top[0][:, None]
            goes_on = np.isinf(found.places).any(axis=1, keepdims=True) & (
                last < self._within(best + _FARTHEST * self._parameter.sd)
            )
            # The least stride grows, since a profile that still rises takes its top along.
            further = self._within(best + np.maximum(last - best, self._scale * 2.0**step) * np.array(_FURTHER_RUNGS))
            is_wide = found.misses > self.tolerance
            wanted = np.hstack([np.where(is_wide, tried, np.nan), np.where(goes_on, further, np.nan)])
            if not goes_on.any() and (step >= _STEPS or not is_wide.any()):
                break
            profiles.at(wanted)
        return found

    def widen(self, limits: Array) -> bool:
        """Climb the peaks again if these limits show the data's scale to be far too narrow, and say whether they do.

        On such a scale the profile seems level, and a climb stops short of its peak.
        """
        reaches = (limits - self.data.top[0][:, None])[np.isfinite(limits)]
        if not reaches.size or (reach := float(np.median(reaches))) <= _TOO_NARROW * self._parameter.sd:
            return False
        self._parameter = Normal(self._null, reach / _WIDENED, self._null, self._ceiling)
        self.data.forget_scale()
        self.data.climb_peaks(self._parameter)
        return True

    def search(self, limits: Array, bands: Array) -> bool:
        """Look for higher maxima at the values that decide these limits, and say whether anything has changed."""
        top = self.data.top[1]
        changed = self.data.mend_jumps()
        changed |= self.data.search(self._searched(self.data, np.hstack([self.data.values[:, :1], limits])))
        if (changed := self._resolve_peaks() or changed) or (self.data.top[1] > top).any():
            self.data.climb_peaks(self._parameter)
        if (self.background.heights[:, 0] > self._fitted_heights).any():
            self.background.search(self.background.values[:, :1])
            self._fit_asimov()
            self._lay_ladders()
            return True
        spread = np.sort(bands, axis=1)[:, [0, bands.shape[1] // 2, -1]] if bands.size else bands
        known = np.where(limits > self.data.top[0][:, None], limits, np.nan)
        if self.asimov.mend_jumps() | self.asimov.search(self._searched(self.asimov, np.hstack([known, spread]))):
            self.asimov.search(self._searched(self.asimov, bands))
            return True
        return changed

    def _searched(self, profiles: Profiles, decisive: Array) -> Array:
        """These values, and all others that are known if that is cheap."""
        cost = profiles.values.shape[1] * profiles.starts.count * self._density.size
        if len(decisive) == 1 and cost < _CHEAP_SEARCH:
            return profiles.values
        # Where every start lay past a wall, a value would count as excluded for no reason.
        return np.hstack(
            [profiles.unsearched(decisive), np.where(np.isneginf(profiles.heights), profiles.values, np.nan)]
        )

    @property
    def significance(self) -> Array:
        (best, top), without = self.data.top, self.data.heights[:, 0]
        return np.where(best - self._null > _AT_NULL * self._scale, np.sqrt(2 * (top - without)), 0.0)

    @property
    def exclusion_errors(self) -> Array:
        """A bound on the error of an exclusion near 1 or above, from those of the heights."""
        errors = np.hstack([self.data.errors, self.asimov.errors])
        return 2 * np.where(np.isfinite(errors), errors, 0).max(axis=1, keepdims=True)

    @property
    def is_sound(self) -> Array:
        lost = (
            np.isinf(own.errors) & (own.heights > own.top[1][:, None] - _DECISIVE) for own in (self.data, self.asimov)
        )
        has_fit = np.isfinite(self._fitted_heights) & np.isfinite(self.background.errors[:, 0])
        return has_fit & ~np.hstack(list(lost)).any(axis=1)
