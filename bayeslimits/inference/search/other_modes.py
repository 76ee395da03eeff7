"""Searches for modes of the nuisances other than the one that is being followed.

`candidates.py` supplies the starting points. Each is polished by Newton's method, and kept if it is distinct from
the known mode and has some weight in Laplace's approximation.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.laplace.approximation import LaplaceApproximation
from bayeslimits.inference.laplace.coarse_scans import LIMIT_FALL, MOST_NUISANCES
from bayeslimits.inference.logdensity.collapsed import Collapsed
from bayeslimits.inference.modes.folds import Fold, Folds, nuisance_folds
from bayeslimits.inference.modes.mode_path import ModePath
from bayeslimits.inference.modes.newton import Modes, are_apart, find_modes, joined
from bayeslimits.inference.search.candidates import LOG_SHARE, SEPARATION, Joint, Points, along_folds, from_prior_draws
from bayeslimits.results.curve.coarse_scan import BULK

_DEEPEST = 200.0
"""A mode whose mass is this far below the likelihood's peak, in the log, matters under no prior."""
_TAIL_FALL, _FUNNEL_FALL, _FAR_FALLS = 7.0, 12.0, (20.0, 60.0)
_PROFILE_FALLS = (2.0, _TAIL_FALL, *_FAR_FALLS)
"""Another mode may take over only in a tail, so the search is repeated where log L has fallen by these amounts."""
_LEVEL = 0.5
"""Two modes lie on one level ridge if the log-density changes by less than this on the way between them."""
_CHEAP_PROFILES, _MOST_SUMMITS = 1e6, 4
"""Profiles that compute fewer numbers in one step are made at all those falls. They go through so many peaks of L."""
_EXPANSION_BUDGET, _FEWEST_EXPANDED, _MOST_EXPANDED, _MOST_EXPANDED_IF_WILD = 1e8, 8, 300, 1000
"""The numbers that one step of the profiles through all further modes may compute, and the range of those modes.
Chains cannot stand in where a formula gives one nuisance many modes, so those are followed further."""
_PER_BIN_CLIMBS, _FEW_CLIMBS, _CLIMBS, _FEW_VALUES = 4, 12, 18, 24
"""The climbs from prior draws at each value: bin by bin, with one or two nuisances (at so many values), and with
more. These are empirical choices."""
_FUNNEL_CLIMBS, _FUNNEL_BUDGET, _FUNNEL_SETS = 6, 1e5, (4, 32)
"""A yield that can turn negative may hide a signal in a mode with a small basin. Sets of climbs then fill a budget."""


@dataclass(frozen=True)
class Found:
    """Modes, each at its own value of the parameter, and points of high density that lie in none of them.

    Several folds can have more modes between them than can be listed, and then the list is not complete.
    """

    values: Array
    modes: Modes
    shoulders: Points
    is_complete: bool = True

    @classmethod
    def of(cls, values: Array, modes: Modes) -> Found:
        return cls(values, modes, Points.none(len(modes.z)))

    @property
    def points(self) -> Points:
        return Points(self.values, self.modes.z, self.modes.value)

    def __add__(self, other: Found) -> Found:
        values, modes = np.append(self.values, other.values), joined([self.modes, other.modes])
        return Found(values, modes, self.shoulders + other.shoulders, self.is_complete and other.is_complete)

    def mode_paths(self, main: ModePath, most: int) -> list[ModePath]:
        """Give `main`, and paths through the weightiest of the modes that differ from it and from each other."""
        mode_paths, left = [main], np.argsort(-self.modes.log_mass)
        while left.size:
            left = left[are_apart(self.modes[left], mode_paths[-1].at(self.values[left]), SEPARATION)]
            if len(mode_paths) == most or not left.size:
                break
            mode_paths.append(main.through(float(self.values[left[0]]), self.modes[left[:1]], is_further=True))
            left = left[1:]
        return mode_paths

    def single_flips(self, main: ModePath, folds: Folds) -> Found:
        """Keep the modes that differ from `main` along no more than one fold."""
        near = main.at(self.values).z
        flips = sum(fold.piece(self.modes.z[index]) != fold.piece(near[index]) for index, fold in folds.items())
        chosen = np.flatnonzero(flips + np.zeros(len(self.values)) <= 1)
        return Found.of(self.values[chosen], self.modes[chosen])


def folds_of(laplace: LaplaceApproximation) -> dict[int, Fold]:
    """Find the folds, by position among the nuisances that are not integrated bin by bin."""
    density, coarse = laplace.density, laplace.coarse
    values = np.unique([laplace.reference, coarse.marks([BULK])[-1]])
    z = np.zeros(density.full.size)
    places = density.shared.tolist() if isinstance(density, Collapsed) else range(density.size)
    z[places] = laplace.mode_paths[0].at(np.array([laplace.reference])).z[:, 0]
    folds = nuisance_folds(density.full, values, z)
    return {i: folds[place] for i, place in enumerate(places) if place in folds}


def search(
    laplace: LaplaceApproximation, folds: Folds, rng: np.random.Generator, earlier: Points | None = None
) -> Found:
    """Find modes other than the first, even those that only take over in a tail. `earlier` adds starting points."""
    density, coarse, mode_path = laplace.density, laplace.coarse, laplace.mode_paths[0]
    values, searches = _search_plan(laplace)
    starts = from_prior_draws(mode_path, values, rng, searches)
    shoulders, is_complete = Points.none(density.size), True
    if folds:
        cost = density.cost * sum(len(fold.points) for fold in folds.values())
        drops = _PROFILE_FALLS if cost < _CHEAP_PROFILES else (_TAIL_FALL,)
        most = int(np.clip(_EXPANSION_BUDGET / cost, _FEWEST_EXPANDED, _MOST_EXPANDED))
        most = _MOST_EXPANDED_IF_WILD if density.model.folding.has_wild else most
        values = np.unique([*coarse.marks(drops), *coarse.points[coarse.summits[:_MOST_SUMMITS]]])
        joint = None if laplace.only_whole else Joint(density, coarse)
        peaks, shoulders, is_complete = along_folds(mode_path, joint, values, folds, most)
        shares = peaks.heights - laplace.highest(peaks.values)
        # Each mode is kept where it is highest, and where it counts for most beside the first one.
        chosen = np.union1d(*(_best_in_each_cell(peaks.z, scores, folds) for scores in (peaks.heights, shares)))
        starts += peaks[chosen[shares[chosen] > 2 * LOG_SHARE]]
        shoulders = shoulders[shoulders.heights > laplace.highest(values).max() - 2 * BULK]
    if earlier:
        starts += earlier[_best_in_each_cell(earlier.z, earlier.heights, folds)] if folds else earlier
    if not len(starts):
        return Found(starts.values, Modes.none(density.size), shoulders)
    main = mode_path.at(starts.values)
    modes = find_modes(density, starts.values[None], starts.z, main.precision)
    least = np.maximum(main.log_mass + LOG_SHARE, coarse.heights.max() - _DEEPEST)
    new = modes.converged & (modes.log_mass > least) & are_apart(modes, main, SEPARATION)
    if density.creased and (level := np.flatnonzero(new & (np.abs(modes.value - main.value) < _LEVEL))).size:
        # A climb stops anywhere along a level crease. Such a place needs points, but no path of its own.
        level = level[laplace.valleys(starts.values[level], modes.z[:, level]) < _LEVEL]
        new[level], shoulders = False, shoulders + Points(starts.values, modes.z, modes.value)[level]
    return Found(starts.values[new], modes[new], shoulders, is_complete)


def _search_plan(laplace: LaplaceApproximation) -> tuple[Array, int]:
    """Choose the values at which to climb from prior draws, and from how many at each."""
    coarse, statement = laplace.coarse, laplace.density.full.graph.statement
    # A turn too slight to be a fold in the bulk makes a second mode in a far tail, where a prior can go.
    far = _FAR_FALLS if laplace.density.model.folding.turning else ()
    if laplace.is_collapsed:
        return np.unique(coarse.marks([LIMIT_FALL, *far[:1]])), _PER_BIN_CLIMBS
    values = np.unique(coarse.marks([LIMIT_FALL, _TAIL_FALL, *far]))
    if laplace.density.size <= MOST_NUISANCES:
        return np.union1d(values, coarse.points[:: 1 + len(coarse.points) // _FEW_VALUES]), _FEW_CLIMBS
    if statement.barrier is None and not statement.foreign:
        return values, _CLIMBS
    sets = int(np.clip(_FUNNEL_BUDGET / laplace.density.cost, *_FUNNEL_SETS))
    return np.union1d(values, coarse.marks([_FUNNEL_FALL])), _FUNNEL_CLIMBS * sets


def _best_in_each_cell(z: Array, scores: Array, folds: Folds) -> Array:
    """Give the position of the point with the highest score in each cell of the folds' grids."""
    order = np.argsort(-np.nan_to_num(scores, nan=-np.inf))
    cells = [np.searchsorted(fold.points, z[index, order]) for index, fold in folds.items()]
    return order[np.unique(cells, axis=1, return_index=True)[1]]
