"""Finds all of a model's density before it is integrated.

One mode of the nuisances is followed along the parameter. Other modes are then searched for along every fold. Where
the model's form allows a second peak, annealing from the priors checks the outcome, and what it finds is added.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from bayeslimits.errors import IntegrationError
from bayeslimits.inference.collapsed import Integrand
from bayeslimits.inference.confinement import first_ridge, require_confined
from bayeslimits.inference.folds import Fold, nuisance_folds, spanning_points
from bayeslimits.inference.joint import Joint
from bayeslimits.inference.lost_peaks import WORTH_ADDING, lost_peaks, require_no_lost_peak
from bayeslimits.inference.mixture import MOST_ANCHORS, Anchors, Mixture, packed
from bayeslimits.inference.modes import Modes, find_modes, joined
from bayeslimits.inference.other_modes import LOG_SHARE, SEPARATION, Points, along_folds, are_apart, from_prior_draws
from bayeslimits.inference.quadrature import MOST_NUISANCES
from bayeslimits.inference.ridge import Ridge
from bayeslimits.inference.survey import BULK, Survey
from bayeslimits.inference.surveying import marginal_survey, nominal_survey, survey_of
from bayeslimits.inference.terrain import DEEP_VALLEY, Terrain
from bayeslimits.values import Array

MOST_DIMENSIONS = 1000
# Markov chains jump between this many modes at most.
_MOST_RIDGES = 4
# A mode whose mass is this far below the likelihood's peak, in the log, matters under no prior.
_DEEPEST = 200.0
# Profiles that compute fewer numbers than this in one step are repeated far into the tails.
_CHEAP_PROFILES = 1e6
# A mode whose mass exceeds the first one's by this much in the log takes its place.
_BETTER = 3.0
# How often what the check finds is added before the model is refused.
_MOST_REPAIRS = 3
# A mixture's components differ in the nuisances that tell its modes apart. The narrowest others fill up this number.
_FEWEST_LEADING, _MOST_LEADING = 3, 12
# In cells of a fold's grid: the window about a mode, and the distance between the anchors on a plateau.
_MODE_WINDOW, _SHOULDER_SPACING = 3.0, 3.0


@dataclass(frozen=True)
class _Found:
    """Modes, each at its own value of the parameter, and points of high density that lie in none of them."""

    values: Array
    modes: Modes
    shoulders: Points

    @property
    def points(self) -> Points:
        return _points(self.values, self.modes)

    def __add__(self, other: _Found) -> _Found:
        modes = joined([self.modes, other.modes])
        return _Found(np.append(self.values, other.values), modes, self.shoulders + other.shoulders)


def _points(values: Array, modes: Modes) -> Points:
    return Points(values, modes.z, modes.value)


def explore(density: Integrand, depth: float, rng: np.random.Generator) -> Terrain:
    """`depth` is how far log L is followed down from its peak."""
    if density.size > MOST_DIMENSIONS:
        raise IntegrationError(
            f"{density.size} nuisances would have to be integrated together, past the limit of {MOST_DIMENSIONS}. "
            "Any number can be if nearly all act on one channel each, with at most three to a channel"
        )
    rough = nominal_survey(density.full)
    if not density.size:
        return Terrain(density, rough if density.full is density else marginal_survey(density, [], rough, depth), [])
    density, ridge = first_ridge(density, min(rough.centre + rough.width * (rough.centre == rough.lower), rough.upper))
    terrain = Terrain(density, marginal_survey(density, [ridge], rough, depth), [ridge])
    require_confined(density, ridge, terrain.survey.centre)
    found = _search(terrain, folds := _folds(terrain), rng)
    for _ in range(_MOST_REPAIRS):
        if not (len(found.values) and found.modes.log_mass.max() > terrain.survey.heights.max() + _BETTER):
            break
        # The first mode was a lesser one, or a saddle, and may have drawn the search to the wrong values.
        best = [found.modes.log_mass.argmax()]
        ridge, values = ridge.through(float(found.values[best][0]), found.modes[best]), found.values[best]
        earlier = found.points + _points(centre := np.array([terrain.survey.centre]), terrain.ridges[0].at(centre))
        terrain = Terrain(density, marginal_survey(density, [ridge], rough, depth, also=values), [ridge])
        found = _search(terrain, folds := _folds(terrain) | folds, rng, earlier)
    terrain = _checked(replace(terrain, is_folded=bool(folds)), found, folds, rough, depth, rng)
    if density.full.size == 1 and (terrain.mixture or density.kinked):
        return replace(terrain, edges=spanning_points(density.full, terrain.reference, folds.get(0)))
    return terrain


def _checked(
    first: Terrain, found: _Found, folds: Mapping[int, Fold], rough: Survey, depth: float, rng: np.random.Generator
) -> Terrain:
    """With the modes that were found, and with any that annealing shows to be missing."""
    density, terrain = first.density, _with_modes(first, found, folds, rough, depth)
    if not terrain.can_have_several_peaks:
        return terrain
    for _ in range(_MOST_REPAIRS):
        if not (lost := lost_peaks(terrain, rng, WORTH_ADDING)):
            return terrain
        found += _Found(lost.values, find_modes(density, lost.values[None], lost.z), Points.none(density.size))
        terrain = _with_modes(first, found, folds, rough, depth)
    require_no_lost_peak(terrain, rng)
    return terrain


def every_ridge(terrain: Terrain, rng: np.random.Generator) -> tuple[list[Ridge], Array]:
    """A ridge through each mode, and values of the parameter at which some of them peak."""
    found = _search(terrain, _folds(terrain), rng)
    return _ridges(terrain.ridges[0], found, MOST_ANCHORS), found.values


def _folds(terrain: Terrain) -> dict[int, Fold]:
    """By position among the nuisances that are not integrated bin by bin."""
    density, survey = terrain.density, terrain.survey
    values = np.unique([terrain.reference, survey.marks([BULK])[-1]])
    z = np.zeros(density.full.size)
    places = [density.full.names.index(name) for name in density.names] if terrain.is_collapsed else range(density.size)
    z[places] = terrain.ridges[0].at(np.array([terrain.reference])).z[:, 0]
    folds = nuisance_folds(density.full, values, z)
    return {i: folds[place] for i, place in enumerate(places) if place in folds}


def _search(
    terrain: Terrain, folds: Mapping[int, Fold], rng: np.random.Generator, earlier: Points | None = None
) -> _Found:
    """For modes other than the first ridge's, even those that only take over in a tail."""
    density, survey, ridge = terrain.density, terrain.survey, terrain.ridges[0]
    values, searches = _search_plan(terrain)
    starts = from_prior_draws(terrain.straightened, values, ridge.at(values), rng, searches)
    shoulders = Points.none(density.size)
    if folds:
        is_cheap = density.cost * sum(len(fold.points) for fold in folds.values()) < _CHEAP_PROFILES
        drops = [2.0, 7.0, 20.0, 60.0] if is_cheap else [7.0]
        values = np.unique([*survey.marks(drops), *survey.points[survey.summits[:4]]])
        joint = None if terrain.only_whole else Joint(density, survey)
        peaks, shoulders = along_folds(density, joint, values, ridge.at(values), folds)
        shares = peaks.heights - terrain.highest(peaks.values)
        # Each mode is kept where it is highest, and where it counts for most beside the first ridge.
        chosen = np.union1d(*(_best_in_each_cell(peaks.z, scores, folds) for scores in (peaks.heights, shares)))
        starts += peaks[chosen[shares[chosen] > 2 * LOG_SHARE]]
        shoulders = shoulders[shoulders.heights > terrain.highest(values).max() - 2 * BULK]
    if earlier:
        starts += earlier[_best_in_each_cell(earlier.z, earlier.heights, folds)] if folds else earlier
    if not len(starts):
        return _Found(starts.values, Modes.none(density.size), shoulders)
    main = ridge.at(starts.values)
    modes = find_modes(density, starts.values[None], starts.z, main.precision)
    least = np.maximum(main.log_mass + LOG_SHARE, survey.heights.max() - _DEEPEST)
    new = modes.converged & (modes.log_mass > least) & are_apart(modes, main)
    return _Found(starts.values[new], modes[new], shoulders)


def _search_plan(terrain: Terrain) -> tuple[Array, int]:
    """The values at which to climb from prior draws, and from how many at each."""
    survey, statement = terrain.survey, terrain.density.full.graph.statement
    if terrain.is_collapsed:
        return np.unique(survey.marks([3.0])), 4
    if terrain.density.size <= MOST_NUISANCES:
        return np.union1d(survey.marks([3.0, 7.0]), survey.points[:: 1 + len(survey.points) // 24]), 12
    if statement.barrier is None and not statement.foreign:
        return np.unique(survey.marks([3.0, 7.0])), 18
    # A yield that can turn negative may hide a signal, in a mode with a small basin.
    return np.unique(survey.marks([3.0, 7.0, 12.0])), 6 * int(np.clip(1e5 / terrain.straightened.cost, 4, 32))


def _best_in_each_cell(z: Array, scores: Array, folds: Mapping[int, Fold]) -> Array:
    """The position of the point with the highest score in each cell of the folds' grids."""
    order = np.argsort(-np.nan_to_num(scores, nan=-np.inf))
    cells = [np.searchsorted(fold.points, z[index, order]) for index, fold in folds.items()]
    return order[np.unique(cells, axis=1, return_index=True)[1]]


def _ridges(main: Ridge, found: _Found, most: int) -> list[Ridge]:
    """`main`, and ridges through the weightiest of the modes that differ from it and from each other."""
    ridges, left = [main], np.argsort(-found.modes.log_mass)
    while left.size:
        left = left[are_apart(found.modes[left], ridges[-1].at(found.values[left]))]
        if len(ridges) == most or not left.size:
            break
        ridges.append(main.through(float(found.values[left[0]]), found.modes[left[:1]]))
        left = left[1:]
    return ridges


def _with_modes(terrain: Terrain, found: _Found, folds: Mapping[int, Fold], rough: Survey, depth: float) -> Terrain:
    if not len(found.values) and not len(found.shoulders):
        return terrain
    density, main = terrain.density, terrain.ridges[0]
    ridges = _ridges(main, found, _MOST_RIDGES + 1)
    are_few, is_single = len(ridges) <= _MOST_RIDGES, len(ridges) == 1 and not found.shoulders

    @cache
    def mixed() -> Terrain:
        built = _with_mixture(replace(terrain, ridges=ridges), found, folds, rough, depth)
        return replace(built, other_form=ridged if are_few else None)

    @cache
    def ridged() -> Terrain:
        if not len(found.values):
            return replace(terrain, other_form=mixed)
        survey = marginal_survey(density, ridges, rough, depth, also=_peak_values(found, terrain.survey))
        return replace(terrain, survey=survey, ridges=ridges, other_form=None if is_single else mixed)

    if is_single:
        return ridged()
    if density.size <= MOST_NUISANCES or density.model.folding.has_wild or not are_few:
        return mixed()
    # No mixture of Gaussians follows a thin curved sheet, and chains cross a shallow valley by themselves.
    if terrain.straightened.stages:
        return ridged()
    far = found.shoulders[found.shoulders.heights > terrain.highest(np.array([terrain.reference]))[0] - DEEP_VALLEY]
    is_ring = bool(far := far.highest_first()[:16]) and terrain.valleys(far.values, far.z).max() > DEEP_VALLEY
    return mixed() if is_ring or ridged().has_deep_valley else ridged()


def _peak_values(found: _Found, survey: Survey) -> Array:
    """The values at which the modes were found, but for those that lie within half a width of a weightier one."""
    values = found.values[np.argsort(-found.modes.log_mass)]
    return values[np.unique(np.rint(2 * (values - survey.centre) / survey.width), return_index=True)[1]]


def _with_mixture(terrain: Terrain, found: _Found, folds: Mapping[int, Fold], rough: Survey, depth: float) -> Terrain:
    density, main, values = terrain.density, terrain.ridges[0], np.array([terrain.reference])
    found = _Found(values, main.at(values), Points.none(density.size)) + found
    leading, order = _leading(found.points + found.shoulders, main, folds), np.argsort(-found.modes.log_mass)

    def cells(z: Array) -> Array:
        """Of a fold's grid, over which the means are straight. Elsewhere a cell is as wide as the prior."""
        return np.array([folds[i].spacing(z[i]) if i in folds else np.ones(z.shape[1]) for i in leading])

    z, covariances = found.modes.z[:, order], np.linalg.inv(found.modes.precision[order])
    extents = np.minimum(SEPARATION * np.sqrt(np.diagonal(covariances, 0, 1, 2)).T[leading], 2 * cells(z))
    shoulders = found.shoulders.highest_first().z
    candidates = Anchors(z, extents) + Anchors(shoulders, _SHOULDER_SPACING * cells(shoulders))
    kept = packed(candidates, leading)[:MOST_ANCHORS]
    # A mode needs its window only when it fades.
    anchors = (Anchors(z, _MODE_WINDOW * cells(z)) + Anchors(shoulders, _SHOULDER_SPACING / 2 * cells(shoulders)))[kept]
    mixture = Mixture(density, main, terrain.reference, leading, anchors)
    also = np.append(_peak_values(found, terrain.survey), terrain.survey.marks([2.0]))
    return Terrain(density, survey_of(mixture.log_mass, density, rough, depth, also), terrain.ridges, mixture)


def _leading(points: Points, main: Ridge, folds: Mapping[int, Fold]) -> Array:
    """The nuisances in which these points differ most from the first ridge, the folded ones before the others."""
    near = main.at(np.unique(points.values))
    own = np.searchsorted(np.unique(points.values), points.values)
    widths = np.sqrt(np.diagonal(np.linalg.inv(near.precision), axis1=1, axis2=2)).T
    distances = (np.abs(points.z - near.z[:, own]) / np.minimum(widths[:, own], 1)).max(axis=1)
    is_folded = np.isin(np.arange(len(distances)), list(folds))
    telling = is_folded & (distances > 2)
    order = np.lexsort((-distances / np.minimum(widths.min(axis=1), 1), ~telling))
    return order[: np.clip(telling.sum(), _FEWEST_LEADING, _MOST_LEADING)]
