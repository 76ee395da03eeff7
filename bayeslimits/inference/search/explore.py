"""Finds all of a model's density before it is integrated.

One mode of the nuisances is followed along the parameter. Other modes are then searched for along every fold. Where
the model's form allows a second peak, annealing from the priors checks the outcome, and what it finds is added.
"""

from dataclasses import replace

import numpy as np

from bayeslimits.errors import IntegrationError
from bayeslimits.inference.laplace.approximation import DEEP_VALLEY, LaplaceApproximation
from bayeslimits.inference.laplace.coarse_scans import marginal_scan, nominal_scan
from bayeslimits.inference.logdensity.per_bin import MOST_DIMENSIONS, Integrand
from bayeslimits.inference.modes.folds import spanning_points
from bayeslimits.inference.modes.identifiability import first_mode_path, require_confined, require_true_fall
from bayeslimits.inference.modes.newton import find_modes
from bayeslimits.inference.proposals.mixture import MOST_LEADING
from bayeslimits.inference.search.lost_peaks import WORTH_ADDING, lost_peaks, require_no_lost_peak
from bayeslimits.inference.search.other_modes import Found, folds_of, search
from bayeslimits.inference.search.representation import Forms

_BETTER = 3.0
"""A mode whose mass exceeds the first one's by this much in the log takes its place."""
_MOST_REPAIRS = 3
"""How often the search starts again from a better mode, and how often what the check finds is added."""


def explore(density: Integrand, depth: float, rng: np.random.Generator) -> LaplaceApproximation:
    """Approximate the likelihood about every mode that matters, down to `depth` below the peak of log L."""
    if density.size > MOST_DIMENSIONS:
        raise IntegrationError(
            f"{density.size} nuisances would have to be integrated together, past the limit of {MOST_DIMENSIONS}. "
            + _too_many(density)
        )
    rough = nominal_scan(density.full)
    if not density.size:
        coarse = rough if density.full is density else marginal_scan(density, [], rough, depth)
        return LaplaceApproximation(density, coarse, [])
    start = min(rough.centre + rough.width * (rough.centre == rough.lower), rough.upper)
    density, mode_path = first_mode_path(density, start)
    laplace = LaplaceApproximation(density, marginal_scan(density, [mode_path], rough, depth), [mode_path])
    require_true_fall(density, mode_path, laplace.coarse, start)
    require_confined(density, mode_path, laplace.coarse.centre)
    found = search(laplace, folds := folds_of(laplace), rng)
    # Among very many folds there is always a better mode, and the chains find it.
    for _ in range(_MOST_REPAIRS if len(folds) <= MOST_LEADING else 0):
        # The first mode may be a lesser one, or a saddle, and may have drawn the search to the wrong values.
        is_higher = found.modes.value > laplace.highest(np.array([laplace.coarse.centre]))[0]
        log_masses = np.where(is_higher, found.modes.log_mass, -np.inf)
        if not log_masses.max(initial=-np.inf) > laplace.coarse.heights.max() + _BETTER:
            break
        best = [log_masses.argmax()]
        mode_path, values = mode_path.through(float(found.values[best][0]), found.modes[best]), found.values[best]
        earlier = found + Found.of(centre := np.array([laplace.coarse.centre]), laplace.mode_paths[0].at(centre))
        coarse = marginal_scan(density, [mode_path], rough, depth, also=values)
        laplace = LaplaceApproximation(density, coarse, [mode_path])
        found = search(laplace, folds := folds_of(laplace) | folds, rng, earlier.points)
    laplace = _checked(Forms(replace(laplace, folds=len(folds)), found, folds, rough, depth), rng)
    if density.full.size == 1 and (laplace.mixture or density.kinked or density.creased):
        return replace(laplace, edges=spanning_points(density.full, laplace.reference, folds.get(0)))
    return laplace


def _too_many(density: Integrand) -> str:
    """Why these nuisances cannot be integrated bin by bin."""
    model = density.model
    alone = [name for name in density.names if model.bins and len(model.reach_of(name)) == 1]
    if density.size - len(alone) > MOST_DIMENSIONS:
        return f"Of those, {density.size - len(alone)} belong to no single channel. Fix or merge the least important"
    # Those that could be integrated in their bins, but for the others, are not the cause.
    statement = density.full.graph.statement
    linear = {name for vector in getattr(statement.own_errors, "variables", ()) for name in statement.names[vector]}
    alone = [name for name in alone if name not in linear] or alone
    return (
        f"{len(alone)} of them, such as {alone[0]!r}, act on one channel each, but cannot be integrated there. That "
        "takes a normal or gamma prior on a factor that is its sample's only one of that kind. Merge the errors on "
        "each sample into one such factor, or fix the least important ones"
    )


def _checked(forms: Forms, rng: np.random.Generator) -> LaplaceApproximation:
    """Approximate about the modes that were found, and about any that annealing shows to be missing."""
    laplace = forms.likeliest()
    if not laplace.can_have_several_peaks:
        return laplace
    for repairs in range(_MOST_REPAIRS):
        lost = lost_peaks(laplace, rng, WORTH_ADDING)
        if lost and repairs and laplace.is_for_chains:
            lost = lost[laplace.valleys(lost.values, lost.z) > DEEP_VALLEY]
            laplace = replace(laplace, is_listed=False)
        if not lost:
            return laplace
        more = Found.of(lost.values, find_modes(laplace.density, lost.values[None], lost.z))
        laplace = (forms := replace(forms, found=forms.found + more)).likeliest()
    require_no_lost_peak(laplace, rng, by_chains=laplace.is_for_chains)
    return replace(laplace, is_listed=not laplace.is_for_chains)
