"""Finds all of a model's density before it is integrated.

One mode of the nuisances is followed along the parameter. Other modes are then searched for along every fold. Where
the model's form allows a second peak, annealing from the priors checks the outcome, and what it finds is added.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from bayeslimits.errors import IntegrationError
from bayeslimits.inference.collapsed import Integrand
from bayeslimits.inference.confinement import first_ridge, require_confined, require_true_fall
from bayeslimits.inference.folds import spanning_points
from bayeslimits.inference.lost_peaks import WORTH_ADDING, lost_peaks, require_no_lost_peak
from bayeslimits.inference.mixture import MOST_LEADING
from bayeslimits.inference.mode_search import Found, folds_of, search
from bayeslimits.inference.modes import find_modes
from bayeslimits.inference.surveying import marginal_survey, nominal_survey
from bayeslimits.inference.terrain import DEEP_VALLEY, Terrain
from bayeslimits.inference.terrain_forms import Forms

MOST_DIMENSIONS = 1000
# A mode whose mass exceeds the first one's by this much in the log takes its place.
_BETTER = 3.0
# How often the search starts again from a better mode, and how often what the check finds is added.
_MOST_REPAIRS = 3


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
    # Among very many folds there is always a better mode, and the chains find it.
    for _ in range(_MOST_REPAIRS if len(folds) <= MOST_LEADING else 0):
        # The first mode may be a lesser one, or a saddle, and may have drawn the search to the wrong values.
        is_higher = found.modes.value > terrain.highest(np.array([terrain.survey.centre]))[0]
        log_masses = np.where(is_higher, found.modes.log_mass, -np.inf)
        if not log_masses.max(initial=-np.inf) > terrain.survey.heights.max() + _BETTER:
            break
        best = [log_masses.argmax()]
        ridge, values = ridge.through(float(found.values[best][0]), found.modes[best]), found.values[best]
        earlier = found + Found.of(centre := np.array([terrain.survey.centre]), terrain.ridges[0].at(centre))
        terrain = Terrain(density, marginal_survey(density, [ridge], rough, depth, also=values), [ridge])
        found = search(terrain, folds := folds_of(terrain) | folds, rng, earlier.points)
    terrain = _checked(Forms(replace(terrain, folds=len(folds)), found, folds, rough, depth), rng)
    if density.full.size == 1 and (terrain.mixture or density.kinked):
        return replace(terrain, edges=spanning_points(density.full, terrain.reference, folds.get(0)))
    return terrain


def _checked(forms: Forms, rng: np.random.Generator) -> Terrain:
    """With the modes that were found, and with any that annealing shows to be missing."""
    terrain = forms.likeliest()
    if not terrain.can_have_several_peaks:
        return terrain
    for repairs in range(_MOST_REPAIRS):
        lost = lost_peaks(terrain, rng, WORTH_ADDING)
        if lost and repairs and terrain.is_for_chains:
            lost = lost[terrain.valleys(lost.values, lost.z) > DEEP_VALLEY]
        if not lost:
            return terrain
        more = Found.of(lost.values, find_modes(terrain.density, lost.values[None], lost.z))
        terrain = (forms := replace(forms, found=forms.found + more)).likeliest()
    require_no_lost_peak(terrain, rng, by_chains=terrain.is_for_chains)
    return terrain
