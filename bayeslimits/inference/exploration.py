"""Finds all of a model's density before it is integrated.

One mode of the nuisances is followed along the parameter. Other modes are then searched for along every fold. Where
the model's form allows a second peak, annealing from the priors checks the outcome, and what it finds is added.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from bayeslimits.errors import IntegrationError
from bayeslimits.inference.collapsed import Integrand
from bayeslimits.inference.confinement import first_ridge, require_confined, require_true_fall
from bayeslimits.inference.folds import Fold, spanning_points
from bayeslimits.inference.lost_peaks import WORTH_ADDING, lost_peaks, require_no_lost_peak
from bayeslimits.inference.mixture_layout import mixture_over
from bayeslimits.inference.mode_search import Found, folds_of, search
from bayeslimits.inference.modes import find_modes
from bayeslimits.inference.quadrature import MOST_NUISANCES
from bayeslimits.inference.survey import Survey
from bayeslimits.inference.surveying import marginal_survey, nominal_survey, survey_of
from bayeslimits.inference.terrain import DEEP_VALLEY, Terrain
from bayeslimits.values import Array

MOST_DIMENSIONS = 1000
# Markov chains jump between this many modes at most, or combine this many flips of single nuisances.
_MOST_RIDGES, _MOST_FLIPS = 4, 100
# A mode whose mass exceeds the first one's by this much in the log takes its place.
_BETTER = 3.0
# How often the search starts again from a better mode, and how often what the check finds is added.
_MOST_REPAIRS = 3
# A mixture is always tried if a Hessian computes fewer numbers than this, and dropped below this effective share.
_CHEAP_MIXTURE, _POOR_SHARE = 1e4, 0.1


def explore(density: Integrand, depth: float, rng: np.random.Generator) -> Terrain:
    """`depth` is how far log L is followed down from its peak."""
    if density.size > MOST_DIMENSIONS:
        raise IntegrationError(
            f"{density.size} nuisances would have to be integrated together, past the limit of {MOST_DIMENSIONS}. "
            "Any number can be if nearly all act on one channel each, in one direction, with at most three to a channel"
        )
    rough = nominal_survey(density.full)
    if not density.size:
        return Terrain(density, rough if density.full is density else marginal_survey(density, [], rough, depth), [])
    density, ridge = first_ridge(density, min(rough.centre + rough.width * (rough.centre == rough.lower), rough.upper))
    terrain = Terrain(density, marginal_survey(density, [ridge], rough, depth), [ridge])
    require_confined(density, ridge, terrain.survey.centre)
    require_true_fall(density, ridge, terrain.survey)
    found = search(terrain, folds := folds_of(terrain), rng)
    for _ in range(_MOST_REPAIRS):
        if not (len(found.values) and found.modes.log_mass.max() > terrain.survey.heights.max() + _BETTER):
            break
        # The first mode was a lesser one, or a saddle, and may have drawn the search to the wrong values.
        best = [found.modes.log_mass.argmax()]
        ridge, values = ridge.through(float(found.values[best][0]), found.modes[best]), found.values[best]
        earlier = found + Found.of(centre := np.array([terrain.survey.centre]), terrain.ridges[0].at(centre))
        terrain = Terrain(density, marginal_survey(density, [ridge], rough, depth, also=values), [ridge])
        found = search(terrain, folds := folds_of(terrain) | folds, rng, earlier.points)
    terrain = _checked(replace(terrain, is_folded=bool(folds)), found, folds, rough, depth, rng)
    if density.full.size == 1 and (terrain.mixture or density.kinked):
        return replace(terrain, edges=spanning_points(density.full, terrain.reference, folds.get(0)))
    return terrain


def _checked(
    first: Terrain, found: Found, folds: Mapping[int, Fold], rough: Survey, depth: float, rng: np.random.Generator
) -> Terrain:
    """With the modes that were found, and with any that annealing shows to be missing."""
    density, terrain = first.density, _with_modes(first, found, folds, rough, depth)
    if not terrain.can_have_several_peaks:
        return terrain
    for _ in range(_MOST_REPAIRS):
        if not (lost := lost_peaks(terrain, rng, WORTH_ADDING)):
            return terrain
        found += Found.of(lost.values, find_modes(density, lost.values[None], lost.z))
        terrain = _with_modes(first, found, folds, rough, depth)
    require_no_lost_peak(
        terrain, rng, by_chains=terrain.combines_flips or bool(terrain.other_form and not terrain.mixture)
    )
    return terrain


def _with_modes(terrain: Terrain, found: Found, folds: Mapping[int, Fold], rough: Survey, depth: float) -> Terrain:
    """In the form that is likelier to suit: with a mixture, or with ridges alone."""
    if not len(found.values) and not len(found.shoulders):
        return terrain
    density, main, also = terrain.density, terrain.ridges[0], _peak_values(found, terrain.survey)
    ridges = found.ridges(main, _MOST_RIDGES + 1)
    are_few, is_single = found.is_complete and len(ridges) <= _MOST_RIDGES, len(ridges) == 1 and not found.shoulders

    @cache
    def mixed() -> Terrain:
        mixture = mixture_over(terrain, found, folds)
        survey = survey_of(mixture.log_mass, density, rough, depth, np.append(also, terrain.survey.marks([2.0])))
        return replace(
            terrain, survey=survey, ridges=ridges, mixture=mixture, other_form=ridged if are_few else combined
        )

    @cache
    def ridged() -> Terrain:
        survey = marginal_survey(density, ridges, rough, depth, also=also) if also.size else terrain.survey
        return replace(terrain, survey=survey, ridges=ridges, other_form=None if is_single else mixed)

    @cache
    def combined() -> Terrain | None:
        flips = found.single_flips(main, folds).ridges(main, _MOST_FLIPS + 2)
        if len(flips) > _MOST_FLIPS + 1 or not folds:
            return None
        survey = marginal_survey(density, flips, rough, depth, also=also)
        return replace(terrain, survey=survey, ridges=flips, combines_flips=True)

    if not found.is_complete:
        if not (flipping := combined()):
            names = ", ".join(density.names[index] for index in list(folds)[:3]) + " and others" * (len(folds) > 3)
            raise IntegrationError(
                f"the nuisances {names} have more modes between them than can be weighed. Narrow their ranges, or "
                "hold enough of them fixed"
            )
        return flipping
    if is_single:
        return ridged()
    if density.size <= MOST_NUISANCES:
        return mixed()
    is_cheap = density.cost * density.size < _CHEAP_MIXTURE and not terrain.straightened.stages
    if is_cheap or density.model.folding.has_wild or not are_few:
        mixture, has_one_peak = mixed().mixture, not mixed().survey.has_several_peaks
        is_poor = mixture is not None and mixture.pilot_share(mixed().reference) < _POOR_SHARE
        return (
            mixed().ridged() if is_poor and has_one_peak and not density.model.folding.has_wild else None
        ) or mixed()
    # No mixture of Gaussians follows a thin curved sheet, and chains cross a shallow valley by themselves.
    if terrain.straightened.stages:
        return ridged()
    far = found.shoulders[found.shoulders.heights > terrain.highest(np.array([terrain.reference]))[0] - DEEP_VALLEY]
    is_ring = bool(far := far.highest_first()[:16]) and terrain.valleys(far.values, far.z).max() > DEEP_VALLEY
    return mixed() if is_ring or ridged().has_deep_valley else ridged()


def _peak_values(found: Found, survey: Survey) -> Array:
    """The values at which the modes were found, but for those that lie within half a width of a weightier one."""
    values = found.values[np.argsort(-found.modes.log_mass)]
    return values[np.unique(np.rint(2 * (values - survey.centre) / survey.width), return_index=True)[1]]
