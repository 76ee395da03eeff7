"""Coarse scans of log L: first with the nuisances held still, and then in Laplace's approximation.

The first scan is cheap enough to try every order of magnitude, so it finds the parameter's scale in any units. The
second costs a mode search at each point, and starts from what the first has found.
"""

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
LIMIT_FALL = 3.0
"""A 95% upper limit lies about where log L has fallen by this much."""
_QUADRATURE_DEPTH, _SAMPLED_DEPTH = 150.0, 70.0
"""How far log L is followed down with one or two nuisances, and with more, whose nodes cost more."""
_MOST_POINTS, _MOST_FOR_EACH = 200, 12
"""The points that a scan may add to those it is given, in all and for each of those. More mean that it chases noise."""
_MOST_SCANS = 4
"""A scan is made again, up to this often, if a mode path has corrected heights that the scan may still hold."""
_PROBES = range(-60, 61, 4)
"""The powers of ten at which the nominal nuisances are tested for a density above zero."""
_OFF_CENTRE = 0.1
"""Folds in the parameter are traced this far from the nominal nuisances, since a zero could switch its effect off."""
_FIRST_POINTS, _ACROSS_RANGE = (-6, -2.5, -1, 1, 2.5, 6, 15), 17
"""A costly scan starts at these widths from the peak and, if the means can turn, at so many points over the range."""
_BEYOND_TURNS, _RIPPLE = 4, 1e-3
"""The points kept outside the outermost turns of the means, and the least height of a maximum above its neighbours."""


def depth_for(size: float) -> float:
    """Say how far log L is followed down at first. A prior with weight further out has it followed further."""
    return math.inf if not size else _QUADRATURE_DEPTH if size <= MOST_NUISANCES else _SAMPLED_DEPTH


def nominal_scan(density: Density) -> CoarseScan:
    """Scan the likelihood with the nuisances held at their nominal values."""
    parameter, landmarks = density.model.parameter, density.model.landmarks()
    still = np.zeros((density.size, 1, 1))

    def height(values: Array) -> Array:
        return density.log(values[None], still)[:, 0]

    probes = np.clip(np.append(10.0 ** np.array(_PROBES), landmarks), parameter.lower, parameter.upper)
    if density.size and not np.isfinite(height(probes)).any():
        middle = probes[None, [len(probes) // 2]]
        still = feasible_start(density, middle, still)[:, :, None]
    coarse = CoarseScan.by_magnitude(height, parameter.lower, parameter.upper, landmarks)
    if not density.model.is_strength:
        fold = parameter_fold(density, coarse, still.ravel() + _OFF_CENTRE)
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
    """Scan Laplace's approximation about the highest of `mode_paths`, or the profile likelihood."""

    def height(values: Array) -> Array:
        if not mode_paths:
            return density.log(values[None], np.empty((0, 1, 1)))[:, 0]
        modes = [mode_path.at(values) for mode_path in mode_paths]
        return np.max([mode.value if profile else mode.log_mass for mode in modes], axis=0)

    for _ in range(_MOST_SCANS):
        before = sum(mode_path.corrections for mode_path in mode_paths)
        coarse = coarse_scan_of(height, density, rough, depth, also)
        if before == sum(mode_path.corrections for mode_path in mode_paths):
            break
    return coarse


def coarse_scan_of(
    function: Callable[[Array], Array],
    density: Integrand,
    rough: CoarseScan,
    depth: float,
    also: Sequence[float] | Array,
) -> CoarseScan:
    """Scan a costly function, starting from what `rough` found and from the values in `also`."""
    model, lower, upper = density.model, rough.lower, rough.upper
    given = [np.asarray(also, dtype=float)]
    if not model.is_strength:
        across = np.linspace(lower, upper, _ACROSS_RANGE) if math.isfinite(upper - lower) else np.empty(0)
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
    coarse.add(np.clip(rough.centre + rough.width * np.array(_FIRST_POINTS), lower, upper))
    coarse.add(*given)
    coarse.sharpen(pieces=3)
    coarse.extend(depth)
    coarse.add([lower, upper])
    coarse.approach_cliffs()
    coarse.sharpen(pieces=3)
    coarse.function = function
    return coarse


def _around(rough: CoarseScan) -> Array:
    """Give the turns of the means, points that quarter each stretch between them, and every maximum however low."""
    turns = np.searchsorted(rough.points, rough.landmarks)
    if not turns.size:
        return np.empty(0)
    edges = np.concatenate(
        [[max(turns[0] - _BEYOND_TURNS, 0)], turns, [min(turns[-1] + _BEYOND_TURNS, len(rough.points) - 1)]]
    )
    places = np.rint(np.interp(np.arange(0, len(edges) - 0.9, 0.25), np.arange(len(edges)), edges)).astype(int)
    inner, heights = np.arange(edges[0] + 1, edges[-1]), rough.heights
    maxima = inner[heights[inner] > np.maximum(heights[inner - 1], heights[inner + 1]) + _RIPPLE]
    return rough.points[np.append(places, maxima)]


def interpolated_heights(coarse: CoarseScan, values: Array) -> Array:
    """Interpolate a scan monotonically, and compute its function afresh beyond its points."""
    from scipy.interpolate import PchipInterpolator

    finite = np.isfinite(coarse.heights)

    def place(x: Array) -> Array:
        """Where L vanishes at a bound, its logarithm is straight in that of the distance."""
        ends = ((1, coarse.lower, 0), (-1, coarse.upper, -1))
        vanishing = [(side, bound) for side, bound, i in ends if coarse.points[i] == bound and not finite[i]]
        with np.errstate(divide="ignore"):
            logs = sum(side * np.log(np.abs(x - bound)) for side, bound in vanishing)
        return np.arcsinh((x - coarse.centre) / coarse.width) + logs

    places, first = np.unique(place(coarse.points[finite]), return_index=True)
    heights = PchipInterpolator(places, coarse.heights[finite][first], extrapolate=False)(place(values))
    if (unseen := np.isnan(heights)).any():
        heights[unseen] = coarse.function(values[unseen])
    return heights
