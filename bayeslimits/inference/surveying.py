"""Surveys of a model's likelihood: first with the nuisances held still, then with them integrated roughly."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from bayeslimits.errors import IntegrationError
from bayeslimits.inference.collapsed import Integrand
from bayeslimits.inference.density import Density
from bayeslimits.inference.folds import parameter_fold
from bayeslimits.inference.ridge import Ridge, feasible_start
from bayeslimits.inference.survey import Survey
from bayeslimits.values import Array

# The points that a survey may add to those it is given, in all and for each of those.
_MOST_POINTS, _MOST_FOR_EACH = 200, 12


def nominal_survey(density: Density) -> Survey:
    """The likelihood with the nuisances held still, which is cheap and gives the scale of the parameter."""
    parameter, landmarks = density.model.parameter, density.model.landmarks()
    still = np.zeros((density.size, 1, 1))

    def height(values: Array) -> Array:
        return density.log(values[None], still)[:, 0]

    probes = np.clip(np.append(10.0 ** np.arange(-60, 61, 4), landmarks), parameter.lower, parameter.upper)
    if density.size and not np.isfinite(height(probes)).any():
        middle = probes[None, [len(probes) // 2]]
        still = feasible_start(density, middle, still)[:, :, None]
    survey = Survey.by_magnitude(height, parameter.lower, parameter.upper, landmarks)
    if not density.model.is_linear:
        # A nuisance at exactly zero could switch the parameter's effect off.
        fold = parameter_fold(density, survey, still.ravel() + 0.1)
        survey.add(fold.points)
        survey.landmarks = fold.turns
    survey.close_in()
    return survey


def marginal_survey(
    density: Integrand,
    ridges: list[Ridge],
    rough: Survey,
    depth: float,
    *,
    profile: bool = False,
    also: Sequence[float] | Array = (),
) -> Survey:
    """The likelihood in Laplace's approximation about the highest of `ridges`, or the profile likelihood."""

    def height(values: Array) -> Array:
        if not ridges:
            return density.log(values[None], np.empty((0, 1, 1)))[:, 0]
        modes = [ridge.at(values) for ridge in ridges]
        return np.max([mode.value if profile else mode.log_mass for mode in modes], axis=0)

    return survey_of(height, density, rough, depth, also)


def survey_of(
    function: Callable[[Array], Array], density: Integrand, rough: Survey, depth: float, also: Sequence[float] | Array
) -> Survey:
    """Of a costly function, starting from what `rough` found and from the values in `also`."""
    model, lower, upper = density.model, rough.lower, rough.upper
    given = [np.asarray(also, dtype=float)]
    if not model.is_linear:
        across = np.linspace(lower, upper, 17) if math.isfinite(upper - lower) else np.empty(0)
        given += [rough.points[rough.summits], across, _around(rough)]
    given.append(np.array(model.landmarks()))
    most = _MOST_POINTS + _MOST_FOR_EACH * sum(map(len, given))

    def height(values: Array) -> Array:
        if len(survey.points) > most:
            raise IntegrationError(
                f"the mode of the nuisances jumps about as {model.parameter.name} changes, so it cannot be followed"
            )
        return function(values)

    survey = Survey(height, lower, upper, is_exact=not density.size)
    survey.landmarks = rough.landmarks
    survey.add([rough.centre])
    # Where the nuisances gain much, the likelihood with them held still is that much too steep.
    survey.unit = rough.width * math.sqrt(np.clip(survey.heights[0] - rough.heights.max(), 1, 1e12))
    survey.add(np.clip(rough.centre + rough.width * np.array([-6, -2.5, -1, 1, 2.5, 6, 15]), lower, upper))
    survey.add(*given)
    survey.sharpen(pieces=3)
    survey.extend(depth)
    survey.add([lower, upper])
    survey.approach_cliffs()
    survey.sharpen(pieces=3)
    survey.function = function
    return survey


def _around(rough: Survey) -> Array:
    """The turns of the means, points that divide each stretch between them, and the maxima among them, however low."""
    turns = np.searchsorted(rough.points, rough.landmarks)
    if not turns.size:
        return np.empty(0)
    edges = np.concatenate([[max(turns[0] - 4, 0)], turns, [min(turns[-1] + 4, len(rough.points) - 1)]])
    places = np.rint(np.interp(np.arange(0, len(edges) - 0.9, 0.25), np.arange(len(edges)), edges)).astype(int)
    inner, heights = np.arange(edges[0] + 1, edges[-1]), rough.heights
    maxima = inner[heights[inner] > np.maximum(heights[inner - 1], heights[inner + 1]) + 1e-3]
    return rough.points[np.append(places, maxima)]
