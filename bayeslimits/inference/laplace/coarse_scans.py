"""Surveys of a model's likelihood: first with the nuisances held still, then with them integrated roughly."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import IntegrationError
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.inference.logdensity.per_bin import Integrand
from bayeslimits.inference.modes.folds import parameter_fold
from bayeslimits.inference.modes.mode_path import ModePath, feasible_start
from bayeslimits.results.curve.coarse_scan import CoarseScan

MOST_NUISANCES = 2
"""The most nuisances that are integrated by quadrature."""
# The points that a survey may add to those it is given, in all and for each of those.
_MOST_POINTS, _MOST_FOR_EACH = 200, 12
_QUADRATURE_DEPTH, _SAMPLED_DEPTH = 150.0, 70.0
"""How far log L is followed down with one or two nuisances, and with more, whose nodes cost more."""


def depth_for(size: float) -> float:
    """Say how far log L is followed down at first. A prior with weight further out has it followed further."""
    return math.inf if not size else _QUADRATURE_DEPTH if size <= MOST_NUISANCES else _SAMPLED_DEPTH


def nominal_scan(density: Density) -> CoarseScan:
    """The likelihood with the nuisances held still, which is cheap and gives the scale of the parameter."""
    parameter, landmarks = density.model.parameter, density.model.landmarks()
    still = np.zeros((density.size, 1, 1))

    def height(values: Array) -> Array:
        return density.log(values[None], still)[:, 0]

    probes = np.clip(np.append(10.0 ** np.arange(-60, 61, 4), landmarks), parameter.lower, parameter.upper)
    if density.size and not np.isfinite(height(probes)).any():
        middle = probes[None, [len(probes) // 2]]
        still = feasible_start(density, middle, still)[:, :, None]
    coarse = CoarseScan.by_magnitude(height, parameter.lower, parameter.upper, landmarks)
    if not density.model.is_linear:
        # A nuisance at exactly zero could switch the parameter's effect off.
        fold = parameter_fold(density, coarse, still.ravel() + 0.1)
        coarse.add(fold.points)
        coarse.landmarks = fold.turns
    coarse.close_in()
    return coarse


def marginal_scan(
    density: Integrand,
    mode_paths: list[ModePath],
    rough: CoarseScan,
    depth: float,
    *,
    profile: bool = False,
    also: Sequence[float] | Array = (),
) -> CoarseScan:
    """The likelihood in Laplace's approximation about the highest of `mode_paths`, or the profile likelihood."""

    def height(values: Array) -> Array:
        if not mode_paths:
            return density.log(values[None], np.empty((0, 1, 1)))[:, 0]
        modes = [mode_path.at(values) for mode_path in mode_paths]
        return np.max([mode.value if profile else mode.log_mass for mode in modes], axis=0)

    return coarse_scan_of(height, density, rough, depth, also)


def coarse_scan_of(
    function: Callable[[Array], Array],
    density: Integrand,
    rough: CoarseScan,
    depth: float,
    also: Sequence[float] | Array,
) -> CoarseScan:
    """Of a costly function, starting from what `rough` found and from the values in `also`."""
    model, lower, upper = density.model, rough.lower, rough.upper
    given = [np.asarray(also, dtype=float)]
    if not model.is_linear:
        across = np.linspace(lower, upper, 17) if math.isfinite(upper - lower) else np.empty(0)
        given += [rough.points[rough.summits], across, _around(rough)]
    given.append(np.array(model.landmarks()))
    most = _MOST_POINTS + _MOST_FOR_EACH * sum(map(len, given))

    def height(values: Array) -> Array:
        if len(coarse.points) > most:
            raise IntegrationError(
                f"the mode of the nuisances jumps about as {model.parameter.name} changes, so it cannot be followed"
            )
        return function(values)

    coarse = CoarseScan(height, lower, upper, is_exact=not density.size)
    coarse.landmarks = rough.landmarks
    coarse.add([rough.centre])
    # Where the nuisances gain much, the likelihood with them held still is that much too steep.
    coarse.unit = rough.width * math.sqrt(np.clip(coarse.heights[0] - rough.heights.max(), 1, 1e12))
    coarse.add(np.clip(rough.centre + rough.width * np.array([-6, -2.5, -1, 1, 2.5, 6, 15]), lower, upper))
    coarse.add(*given)
    coarse.sharpen(pieces=3)
    coarse.extend(depth)
    coarse.add([lower, upper])
    coarse.approach_cliffs()
    coarse.sharpen(pieces=3)
    coarse.function = function
    return coarse


def _around(rough: CoarseScan) -> Array:
    """The turns of the means, points that divide each stretch between them, and the maxima among them, however low."""
    turns = np.searchsorted(rough.points, rough.landmarks)
    if not turns.size:
        return np.empty(0)
    edges = np.concatenate([[max(turns[0] - 4, 0)], turns, [min(turns[-1] + 4, len(rough.points) - 1)]])
    places = np.rint(np.interp(np.arange(0, len(edges) - 0.9, 0.25), np.arange(len(edges)), edges)).astype(int)
    inner, heights = np.arange(edges[0] + 1, edges[-1]), rough.heights
    maxima = inner[heights[inner] > np.maximum(heights[inner - 1], heights[inner + 1]) + 1e-3]
    return rough.points[np.append(places, maxima)]
