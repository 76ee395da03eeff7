"""The cross-check of the search: peaks that annealing from the priors reaches, and that a terrain does not hold."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayeslimits.errors import IntegrationError
from bayeslimits.inference.annealing import annealed
from bayeslimits.inference.climb import climb
from bayeslimits.inference.joint import Joint
from bayeslimits.inference.modes import find_modes
from bayeslimits.inference.other_modes import SEPARATION, Points
from bayeslimits.inference.probing import probed
from bayeslimits.inference.survey import Span
from bayeslimits.inference.terrain import DEEP_VALLEY, Terrain
from bayeslimits.values import Array

# Between its points, a survey may be this much too low in the log without having missed anything.
_SLACK = 3.5
# A particle's density says little of its peak's mass, so it is weighed unless it is this far down.
_HOPELESS = 25.0
# In standard deviations. The long tails of a mixture still put hundreds of points into a peak this far away.
_REACH_OF_A_MIXTURE = 6.0
_MOST_WEIGHED, _CLIMBING_STEPS = 32, 40


@dataclass(frozen=True)
class Weight:
    """The least mass of a peak that counts, in the log: beside the greatest L, and beside L at its own value."""

    of_peak: float
    at_value: float


WORTH_ADDING = Weight(-12.0, -7.0)
# A peak of less than this moves no limit by its stated error.
_WORTH_REFUSING = Weight(-7.0, -5.0)


def require_no_lost_peak(
    terrain: Terrain,
    rng: np.random.Generator,
    within: Span | None = None,
    *,
    log_l: Callable[[Array], Array] | None = None,
    by_chains: bool = False,
) -> None:
    """`log_l` is a finished curve, relative to its peak, which may know more than the survey did.

    Markov chains reach a peak by themselves, unless it lies across a deep valley.
    """
    lost = lost_peaks(terrain, rng, _WORTH_REFUSING, within)
    if lost:
        known = log_l(lost.values) + terrain.survey.heights.max() if log_l else terrain.survey.function(lost.values)
        is_charted = lost.heights < known + _SLACK
        pairs = zip(lost.values.tolist(), lost.z.T[:, :, None], strict=True)
        reach = _REACH_OF_A_MIXTURE if terrain.mixture else SEPARATION
        lost = lost[~(is_charted & [terrain.distances(value, z)[0] < reach**2 for value, z in pairs])]
    if lost and by_chains:
        lost = lost[terrain.valleys(lost.values, lost.z) > DEEP_VALLEY]
    if lost:
        name = terrain.density.model.parameter.name
        raise IntegrationError(
            f"a search from the priors finds a peak at {name} = {lost.values[0]:.4g} that the fit has missed, so its "
            "likelihood is incomplete. Another seed may find it; if not, bound the model to the peaks that matter"
        )


def lost_peaks(terrain: Terrain, rng: np.random.Generator, least: Weight, within: Span | None = None) -> Points:
    """The weightiest first, with the logs of their masses as heights. `within` confines the parameter."""
    density, survey = terrain.density, terrain.survey
    particles = _climbed(terrain, annealed(density, within or survey, rng), held=within is not None)
    if terrain.combines_flips:
        particles = _unflipped(terrain, particles)
    centre = np.array([(within or survey).centre])
    particles = particles[particles.heights > terrain.highest(centre)[0] - _HOPELESS]
    suspects = _distinct(particles[~_is_explained(terrain, particles)].highest_first(), survey.width)
    if not suspects:
        return suspects
    z, log_masses = suspects.z, suspects.heights
    if density.size:
        modes = find_modes(density, suspects.values[None], suspects.z)
        modes = probed(density, suspects.values[None], modes, np.arange(density.size), density.size)
        z, log_masses = modes.z, np.where(modes.converged, modes.log_mass, -np.inf)
    surveyed = np.maximum(*(survey.heights[side] for side in _neighbours(survey.points, suspects.values)))
    lost = (log_masses > survey.function(centre)[0] + least.of_peak) & (log_masses > surveyed + least.at_value)
    for i in np.flatnonzero(lost & (log_masses < surveyed + _SLACK)):
        lost[i] = terrain.distances(float(suspects.values[i]), z[:, [i]])[0] > SEPARATION**2
    return Points(suspects.values, z, log_masses)[lost].highest_first()


def _climbed(terrain: Terrain, particles: Points, *, held: bool) -> Points:
    """Carried to the nearest peak, in the parameter too unless that is `held`."""
    density, values = terrain.density, np.rint(particles.values) if terrain.only_whole else particles.values
    covariance = np.eye(1 + density.size)
    if terrain.ridges:
        covariance[1:, 1:] = np.linalg.inv(terrain.ridges[0].at(np.array([terrain.reference])).precision[0])
    if held or terrain.only_whole:
        z = climb(density, values[None], particles.z, covariance[1:, 1:])[0] if density.size else particles.z
    else:
        joint = Joint(density, terrain.survey)
        ends = climb(joint, values[None], joint.points(values, particles.z), covariance, most_steps=_CLIMBING_STEPS)[0]
        values, z = joint.values(ends), ends[1:]
    return Points(values, z, density.log(values[None], z[:, :, None])[:, 0])


def _unflipped(terrain: Terrain, particles: Points) -> Points:
    """With every known flip undone, since the chains reach each combination of those."""
    value, z = np.array([terrain.reference]), particles.z
    for flip in terrain.flips(value):
        z = z - flip * (((z - terrain.ridges[0].at(value).z) * flip).sum(axis=0) > np.square(flip).sum() / 2)
    return _climbed(terrain, Points(particles.values, z, particles.heights), held=True)


def _neighbours(points: Array, values: Array) -> tuple[Array, Array]:
    above = np.searchsorted(points, values)
    return np.maximum(above - 1, 0), np.minimum(above, len(points) - 1)


def _is_explained(terrain: Terrain, particles: Points) -> Array:
    """Whether each lies in a known mode at a neighbouring point of the survey, and is not much higher than that."""
    points, explained = terrain.survey.points, np.zeros(len(particles), dtype=bool)
    for side in _neighbours(points, particles.values):
        for place in np.unique(side):
            own = np.flatnonzero(side == place)
            is_near = terrain.distances(float(points[place]), particles.z[:, own]) < SEPARATION**2
            explained[own] |= is_near & (particles.heights[own] < terrain.highest(points[[place]]) + _SLACK)
    return explained


def _distinct(particles: Points, width: float) -> Points:
    """The first few that are not at about the place of an earlier one."""
    places, chosen = np.vstack([particles.values / width, 2 * particles.z]), list[int]()
    left = np.ones(len(particles), dtype=bool)
    while left.any() and len(chosen) < _MOST_WEIGHED:
        chosen.append(int(left.argmax()))
        left &= np.abs(places - places[:, chosen[-1:]]).max(axis=0) > 0.3
    return particles[np.array(chosen, dtype=int)]
