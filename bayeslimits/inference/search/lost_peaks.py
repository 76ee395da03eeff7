"""The cross-check of the search: peaks that annealing from the priors reaches, and that the fit does not hold.

Each particle climbs to its peak. One that no known mode explains is weighed by Laplace's approximation.
"""

from dataclasses import dataclass

import numpy as np

from bayeslimits._core.checks import Array, ArrayFunction
from bayeslimits.errors import IntegrationError
from bayeslimits.inference.laplace.approximation import DEEP_VALLEY, LaplaceApproximation
from bayeslimits.inference.modes.lbfgs import climb
from bayeslimits.inference.modes.newton import find_modes
from bayeslimits.inference.modes.widths import probed
from bayeslimits.inference.search.annealing import annealed
from bayeslimits.inference.search.candidates import SEPARATION, Joint, Points
from bayeslimits.results.curve.coarse_scan import Span

_SLACK = 3.5
"""Between its points, a coarse scan may be this much too low in the log without having missed anything."""
_HOPELESS = 25.0
"""A particle's density says little of its peak's mass, so it is weighed unless it is this far down."""
_REACH_OF_A_MIXTURE = 6.0
"""In standard deviations. The long tails of a mixture still put hundreds of points into a peak this far away."""
_MOST_WEIGHED, _CLIMBING_STEPS = 32, 40
"""These bound the cost of the check, which weighs the highest particles first."""
_SAME_VALUE, _SAME_NUISANCE = 0.3, 0.15
"""Particles are on one peak if they are this close, in widths of the likelihood and of the priors."""


@dataclass(frozen=True)
class Weight:
    """The least mass of a peak that counts, in the log: beside the greatest L, and beside L at its own value."""

    of_peak: float
    at_value: float


WORTH_ADDING = Weight(-12.0, -7.0)
_WORTH_REFUSING = Weight(-7.0, -5.0)
"""A lighter peak moves no limit by its stated error. The fit adds far lighter ones, so that it passes the check."""


def require_no_lost_peak(
    laplace: LaplaceApproximation,
    rng: np.random.Generator,
    within: Span | None = None,
    *,
    log_l: ArrayFunction | None = None,
    by_chains: bool = False,
) -> None:
    """Refuse if annealing finds a peak that the fit lacks.

    `log_l` is a finished curve, relative to its peak, which may know more than the coarse scan did.
    Markov chains reach a peak by themselves, unless it lies across a deep valley.
    """
    lost = lost_peaks(laplace, rng, _WORTH_REFUSING, within)
    if lost:
        known = log_l(lost.values) + laplace.coarse.heights.max() if log_l else laplace.coarse.function(lost.values)
        is_charted = lost.heights < known + _SLACK
        reach = _REACH_OF_A_MIXTURE if laplace.mixture else SEPARATION
        lost = lost[~(is_charted & (_distances(laplace, lost.values, lost.z) < reach**2))]
    if lost and by_chains:
        lost = lost[laplace.valleys(lost.values, lost.z) > DEEP_VALLEY]
    if lost:
        name = laplace.density.model.parameter.name
        raise IntegrationError(
            f"a search from the priors finds a peak at {name} = {lost.values[0]:.4g} that the fit has missed, so its "
            "likelihood is incomplete. Another seed may find it; if not, bound the model to the peaks that matter"
        )


def lost_peaks(
    laplace: LaplaceApproximation, rng: np.random.Generator, least: Weight, within: Span | None = None
) -> Points:
    """Find the missing peaks, weightiest first, with their log-masses as heights. `within` confines the parameter."""
    density, coarse = laplace.density, laplace.coarse
    particles = _climbed(laplace, annealed(density, within or coarse, rng), held=within is not None)
    if laplace.combines_flips:
        particles = _unflipped(laplace, particles)
    centre = np.array([(within or coarse).centre])
    particles = particles[particles.heights > laplace.highest(centre)[0] - _HOPELESS]
    suspects = _distinct(particles[~_is_explained(laplace, particles)].highest_first(), coarse.width)
    if suspects and density.size:
        suspects = _not_along_the_sheet(laplace, suspects)
    if not suspects:
        return suspects
    z, log_masses = suspects.z, suspects.heights
    if density.size:
        modes = find_modes(density, suspects.values[None], z)
        modes = probed(density, suspects.values[None], modes, np.arange(density.size), density.size)
        z, log_masses = modes.z, np.where(modes.converged, modes.log_mass, -np.inf)
    scanned = np.maximum(*(coarse.heights[side] for side in _neighbours(coarse.points, suspects.values)))
    lost = (log_masses > coarse.function(centre)[0] + least.of_peak) & (log_masses > scanned + least.at_value)
    doubtful = np.flatnonzero(lost & (log_masses < scanned + _SLACK))
    lost[doubtful] = _distances(laplace, suspects.values[doubtful], z[:, doubtful]) > SEPARATION**2
    return Points(suspects.values, z, log_masses)[lost].highest_first()


def _distances(laplace: LaplaceApproximation, values: Array, z: Array) -> Array:
    """Give the squared distance of each point (size, values) from the nearest known mode at its own value."""
    if values.size and not laplace.mixture:
        # The modes are far quicker to find all at once.
        laplace.highest(values)
    return np.array([laplace.distances(value, z[:, [i]])[0] for i, value in enumerate(values.tolist())])


def _climbed(laplace: LaplaceApproximation, particles: Points, *, held: bool) -> Points:
    """Carry each particle to the nearest peak, in the parameter too unless that is `held`."""
    density, values = laplace.density, np.rint(particles.values) if laplace.only_whole else particles.values
    covariance = np.eye(1 + density.size)
    if laplace.mode_paths:
        covariance[1:, 1:] = np.linalg.inv(laplace.mode_paths[0].at(np.array([laplace.reference])).precision[0])
    if held or laplace.only_whole:
        z = climb(density, values[None], particles.z, covariance[1:, 1:])[0] if density.size else particles.z
    else:
        joint = Joint(density, laplace.coarse)
        ends = climb(joint, values[None], joint.points(values, particles.z), covariance, most_steps=_CLIMBING_STEPS)[0]
        values, z = joint.values(ends), ends[1:]
    return Points(values, z, density.log(values[None], z[:, :, None])[:, 0])


def _unflipped(laplace: LaplaceApproximation, particles: Points) -> Points:
    """Undo every known flip, since the chains reach each combination of those."""
    value, z = np.array([laplace.reference]), particles.z
    for flip in laplace.flips(value):
        z = z - flip * (((z - laplace.mode_paths[0].at(value).z) * flip).sum(axis=0) > np.square(flip).sum() / 2)
    return _climbed(laplace, Points(particles.values, z, particles.heights), held=True)


def _neighbours(points: Array, values: Array) -> tuple[Array, Array]:
    above = np.searchsorted(points, values)
    return np.maximum(above - 1, 0), np.minimum(above, len(points) - 1)


def _is_explained(laplace: LaplaceApproximation, particles: Points) -> Array:
    """Say whether each lies in a known mode at a neighbouring scanned value, and is not much higher than that."""
    points, explained = laplace.coarse.points, np.zeros(len(particles), dtype=bool)
    for side in _neighbours(points, particles.values):
        for place in np.unique(side):
            own = np.flatnonzero(side == place)
            is_near = laplace.distances(float(points[place]), particles.z[:, own]) < SEPARATION**2
            explained[own] |= is_near & (particles.heights[own] < laplace.highest(points[[place]]) + _SLACK)
    return explained


def _not_along_the_sheet(laplace: LaplaceApproximation, particles: Points) -> Points:
    """Climb along any thin sheet, and drop those that reach the first mode and are not much higher than was scanned.

    There the mode moves by many widths between two scanned values, so `_is_explained` does not know it again.
    """
    mode_path, values, points = laplace.mode_paths[0], particles.values, laplace.coarse.points
    if not mode_path.sheet:
        return particles
    z = mode_path.sheet.climb(values, particles.z)
    heights = laplace.density.log(values[None], z[:, :, None])[:, 0]
    scanned = np.maximum(*(laplace.highest(points[side]) for side in _neighbours(points, values)))
    is_known = (mode_path.rough_distances(values, z) < SEPARATION**2) & (heights < scanned + _SLACK)
    return Points(values, z, heights)[~is_known]


def _distinct(particles: Points, width: float) -> Points:
    """Keep the first few that are not at about the place of an earlier one."""
    places, chosen = np.vstack([particles.values / (_SAME_VALUE * width), particles.z / _SAME_NUISANCE]), list[int]()
    left = np.ones(len(particles), dtype=bool)
    while left.any() and len(chosen) < _MOST_WEIGHED:
        chosen.append(int(left.argmax()))
        left &= np.abs(places - places[:, chosen[-1:]]).max(axis=0) > 1
    return particles[np.array(chosen, dtype=int)]
