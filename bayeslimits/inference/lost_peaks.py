"""The cross-check of the search: peaks that annealing from the priors reaches, and that a terrain does not hold."""

from __future__ import annotations

import numpy as np

from bayeslimits.inference.annealing import annealed
from bayeslimits.inference.climb import climb
from bayeslimits.inference.collapsed import Integrand
from bayeslimits.inference.joint import Joint
from bayeslimits.inference.modes import find_modes
from bayeslimits.inference.other_modes import SEPARATION, Points
from bayeslimits.inference.terrain import Terrain
from bayeslimits.values import Array

# A peak is lost if its mass is within this of the whole likelihood's peak in the log, and of L at its own value.
_LOG_SHARE_OF_PEAK, _LOG_SHARE_AT_VALUE = -12.0, -7.0
# Between its points, a survey may be this much too low in the log without having missed anything.
_SLACK = 3.5
# A particle's density says little of its peak's mass, so it is weighed unless it is this far down.
_HOPELESS = 25.0
_MOST_WEIGHED, _CLIMBING_STEPS = 32, 40


def can_have_several_peaks(density: Integrand) -> bool:
    """Whether the model's form allows that, though no fold of its nuisances has been seen."""
    model = density.model
    return not model.is_linear or model.folding.has_wild or (model.folding.changes_sign and density.size > 1)


def lost_peaks(terrain: Terrain, rng: np.random.Generator) -> Points:
    """The weightiest first."""
    density, survey = terrain.density, terrain.survey
    particles = _climbed(terrain, annealed(density, survey, rng))
    particles = particles[particles.heights > terrain.highest(np.array([survey.centre]))[0] - _HOPELESS]
    suspects = _distinct(particles[~_is_explained(terrain, particles)].highest_first(), survey.width)
    if not len(suspects):
        return suspects
    modes = find_modes(density, suspects.values[None], suspects.z)
    surveyed = np.maximum(*(survey.heights[side] for side in _neighbours(survey.points, suspects.values)))
    lost = (modes.log_mass > survey.heights.max() + _LOG_SHARE_OF_PEAK) & (
        modes.log_mass > surveyed + _LOG_SHARE_AT_VALUE
    )
    for i in np.flatnonzero(lost & (modes.log_mass < surveyed + _SLACK)):
        lost[i] = terrain.distances(float(suspects.values[i]), modes.z[:, [i]])[0] > SEPARATION**2
    return Points(suspects.values, modes.z, modes.log_mass)[lost].highest_first()


def _climbed(terrain: Terrain, particles: Points) -> Points:
    """Carried to the nearest peak, in the parameter too if that can move."""
    density, survey = terrain.density, terrain.survey
    covariance = np.linalg.inv(terrain.ridges[0].at(np.array([terrain.reference])).precision[0])
    rows = particles.values[None]
    if terrain.only_whole:
        return Points(np.rint(rows[0]), *climb(density, np.rint(rows), particles.z, covariance))
    joint, covariance = Joint(density, survey), np.pad(covariance, (1, 0))
    covariance[0, 0] = 1.0
    ends = climb(joint, rows, joint.points(rows[0], particles.z), covariance, most_steps=_CLIMBING_STEPS)[0]
    values = joint.values(ends)
    return Points(values, ends[1:], density.log(values[None], ends[1:, :, None])[:, 0])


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
