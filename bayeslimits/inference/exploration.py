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
from bayeslimits.inference.folds import Fold, nuisance_folds
from bayeslimits.inference.joint import Joint
from bayeslimits.inference.lost_peaks import can_have_several_peaks, lost_peaks
from bayeslimits.inference.mixture import MOST_ANCHORS, Anchors, Mixture, packed
from bayeslimits.inference.modes import Modes, find_modes, joined
from bayeslimits.inference.other_modes import LOG_SHARE, Points, along_folds, are_apart, from_prior_draws
from bayeslimits.inference.quadrature import MOST_NUISANCES
from bayeslimits.inference.ridge import Ridge
from bayeslimits.inference.survey import BULK, Survey
from bayeslimits.inference.surveying import marginal_survey, nominal_survey, survey_of
from bayeslimits.inference.terrain import Terrain
from bayeslimits.values import Array

MOST_DIMENSIONS = 1000
# Markov chains jump between this many modes at most.
_MOST_RIDGES = 4
# A valley this deep in the log-density is one that a Markov chain seldom crosses.
_DEEP = 6.0
# A mode whose mass is this far below the likelihood's peak, in the log, matters under no prior.
_DEEPEST = 200.0
# Profiles that compute fewer numbers than this in one step are repeated far into the tails.
_CHEAP_PROFILES = 1e6
# How often what the check finds is added before the model is refused.
_MOST_REPAIRS = 3
# A mixture's components differ in the nuisances that tell its modes apart. The narrowest others fill up this number.
_FEWEST_LEADING, _MOST_LEADING = 3, 12


@dataclass(frozen=True)
class _Found:
    """Modes, each at its own value of the parameter, and points of high density that lie in none of them."""

    values: Array
    modes: Modes
    shoulders: Points

    def __add__(self, other: _Found) -> _Found:
        modes = joined([self.modes, other.modes])
        return _Found(np.append(self.values, other.values), modes, self.shoulders + other.shoulders)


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
    first = Terrain(density, marginal_survey(density, [ridge], rough, depth), [ridge])
    require_confined(density, ridge, first.survey.centre)
    folds = _folds(first)
    found = _search(first, folds, rng)
    terrain = _with_modes(first, found, folds, rough, depth)
    if _has_moved(first.survey, terrain.survey):
        found += _search(terrain, folds := _folds(terrain) | folds, rng)
        terrain = _with_modes(terrain, found, folds, rough, depth)
    if not (folds or len(found.values) or can_have_several_peaks(density)):
        return terrain
    for _ in range(_MOST_REPAIRS):
        if not (lost := lost_peaks(terrain, rng)):
            return terrain
        found += _Found(lost.values, find_modes(density, lost.values[None], lost.z), Points.none(density.size))
        terrain = _with_modes(terrain, found, folds, rough, depth)
    require_no_lost_peak(terrain, rng)
    return terrain


def require_no_lost_peak(terrain: Terrain, rng: np.random.Generator) -> None:
    if lost := lost_peaks(terrain, rng):
        raise IntegrationError(
            f"a search from the priors finds a peak at {terrain.density.model.parameter.name} = {lost.values[0]:.4g} "
            "that the fit has missed, so its likelihood is incomplete. Bound the parameter or the nuisances to the "
            "region that matters"
        )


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


def _search(terrain: Terrain, folds: Mapping[int, Fold], rng: np.random.Generator) -> _Found:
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
        starts += _one_in_each_cell(peaks[peaks.heights > terrain.highest(peaks.values) + 2 * LOG_SHARE], folds)
        shoulders = shoulders[shoulders.heights > terrain.highest(values).max() - 2 * BULK]
    if not len(starts):
        return _Found(starts.values, ridge.at(values)[:0], shoulders)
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


def _one_in_each_cell(peaks: Points, folds: Mapping[int, Fold]) -> Points:
    peaks = peaks.highest_first()
    cells = [np.searchsorted(fold.points, peaks.z[index]) for index, fold in folds.items()]
    return peaks[np.unique(cells, axis=1, return_index=True)[1]]


def _has_moved(before: Survey, after: Survey) -> bool:
    """Whether much of the likelihood lies where the first survey had next to none."""
    weighty = after.points[after.drops < 4]
    return bool(np.any(np.interp(weighty, before.points, np.minimum(before.drops, 1e3)) > 2 * BULK))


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
    are_few = len(ridges) <= _MOST_RIDGES

    @cache
    def mixed() -> Terrain:
        built = _with_mixture(replace(terrain, ridges=ridges), found, folds, rough, depth)
        return replace(built, other_form=ridged if are_few else None)

    @cache
    def ridged() -> Terrain:
        if len(ridges) == 1:
            return replace(terrain, other_form=mixed)
        survey = marginal_survey(density, ridges, rough, depth, also=_peak_values(found, terrain.survey))
        return Terrain(density, survey, ridges, other_form=mixed)

    if density.size <= MOST_NUISANCES or density.model.folding.has_wild or not are_few:
        return mixed()
    # No mixture of Gaussians follows a thin curved sheet, and chains cross a shallow valley by themselves.
    return ridged() if terrain.straightened.stages or not has_deep_valley(ridged(), found.shoulders) else mixed()


def has_deep_valley(terrain: Terrain, shoulders: Points | None = None) -> bool:
    """Whether density of some weight lies across a valley from the first ridge, which has some weight there too."""
    if not terrain.ridges:
        return False
    survey, (main, *others) = terrain.survey, terrain.ridges
    values = survey.points[survey.drops < 5]
    far = shoulders or Points.none(terrain.density.size)
    far = far[far.heights > terrain.highest(np.array([terrain.reference]))[0] - _DEEP].highest_first()[:16]
    for modes in (ridge.at(values) for ridge in others):
        weighty = np.minimum(modes.log_mass, main.at(values).log_mass) > survey.heights.max() - BULK
        far += Points(values, modes.z, modes.value)[weighty]
    if not len(far):
        return False
    space, near = terrain.straightened, main.at(far.values)
    start, end = space.straight(far.values, near.z), space.straight(far.values, far.z)
    line = space.log(far.values[None], start[..., None] + (end - start)[..., None] * np.linspace(0, 1, 33))
    return bool(np.any(np.minimum(near.value, far.heights) - line.min(axis=1) > _DEEP))


def _peak_values(found: _Found, survey: Survey) -> Array:
    """The values at which the modes were found, but for those that lie within half a width of a weightier one."""
    values = found.values[np.argsort(-found.modes.log_mass)]
    return values[np.unique(np.rint(2 * (values - survey.centre) / survey.width), return_index=True)[1]]


def _with_mixture(terrain: Terrain, found: _Found, folds: Mapping[int, Fold], rough: Survey, depth: float) -> Terrain:
    density, main = terrain.density, terrain.ridges[0]
    values, home = np.array([terrain.reference]), main.at(np.array([terrain.reference]))
    modes = Points(np.append(values, found.values), *((m := joined([home, found.modes])).z, m.value)).highest_first()
    points = modes + found.shoulders.highest_first()
    leading = _leading(points, main, folds)
    # A window spans a cell of a fold's grid, over which the means are straight. Elsewhere it is as wide as the prior.
    widths = np.array([folds[i].spacing(points.z[i]) if i in folds else np.ones(len(points)) for i in leading])
    anchors = Anchors(points.z, widths)
    kept = packed(anchors, leading)[:MOST_ANCHORS]
    # A mode needs its window only when it fades.
    anchors = Anchors(points.z, widths * np.where(np.arange(len(points)) < len(modes), 3, 1))[kept]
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
