"""Everything that is learnt about a model before integrating it: where it lives, and the modes of its nuisances."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslimits.inference.density import Density
from bayeslimits.inference.modes import FLATTEST
from bayeslimits.inference.proposal import Proposal, unconstrained
from bayeslimits.inference.ridge import Ridge, feasible_start
from bayeslimits.inference.survey import Survey
from bayeslimits.models.counting import Counting
from bayeslimits.values import Array

# Stands for an infinite insensitive value; its square is still a number.
_AT_INFINITY = 1e140


@dataclass(frozen=True)
class Terrain:
    density: Density
    survey: Survey
    ridges: list[Ridge]

    @classmethod
    def of(cls, density: Density, depth: float, rng: np.random.Generator) -> Terrain:
        rough = nominal_survey(density)
        if not density.size:
            return cls(density, rough, [])
        ridges = [Ridge(density)]
        survey = ridge_survey(density, ridges, rough, depth)
        tried = [survey.centre, *(end for side in (-1, 1) if (end := survey.fall(side, 3.0)) is not None)]
        mode = ridges[0].at(np.array(tried[:1]))
        flatness, directions = np.linalg.eigh(mode.precision[0])
        if np.abs(mode.z).max() > 1e8 or not mode.converged[0]:
            raise unconstrained(density.names[np.abs(mode.z).argmax()])
        if flatness[0] < 2 * FLATTEST:
            raise unconstrained(density.names[np.abs(directions[:, 0]).argmax()])
        if rivals := ridges[0].rivals(np.array(tried), rng):
            ridges += rivals
            survey = ridge_survey(density, ridges, rough, depth)
        return cls(density, survey, ridges)

    @cached_property
    def reference(self) -> float:
        """A surveyed value in the thick of the posterior, which lies a little way from the peak."""
        survey = self.survey
        wanted = survey.fall(1 if survey.centre < survey.upper else -1, 1.0) or survey.centre
        usable = survey.points[survey.drops < 4]
        return float(usable[np.abs(usable - wanted).argmin()])

    @cached_property
    def proposals(self) -> list[Proposal]:
        return [Proposal(self.density, self.ridges, which, self.reference) for which in range(len(self.ridges))]

    def rough(self, values: Array) -> Array:
        """log L in Laplace's approximation, from the survey wherever that has been."""
        from scipy.interpolate import PchipInterpolator

        survey, finite = self.survey, np.isfinite(self.survey.heights)
        known, wanted = (np.arcsinh((x - survey.centre) / survey.width) for x in (survey.points[finite], values))
        places, first = np.unique(known, return_index=True)
        heights = PchipInterpolator(places, survey.heights[finite][first], extrapolate=False)(wanted)
        if (unseen := np.isnan(heights)).any():
            heights[unseen] = survey.function(values[unseen])
        return heights

    @cached_property
    def has_distant_modes(self) -> bool:
        """Whether a mode of some weight lies across a valley that a Markov chain would seldom cross."""
        survey = self.survey
        values = survey.points[survey.drops < 5]
        for rival in self.ridges[1:]:
            first, second = self.ridges[0].at(values), rival.at(values)
            line = first.z[..., None] + (second.z - first.z)[..., None] * np.linspace(0, 1, 33)
            valley = np.minimum(first.value, second.value) - self.density.log(values[None], line).min(axis=1)
            weighty = np.minimum(first.log_mass, second.log_mass) > survey.heights.max() - 9
            if np.any(weighty & (valley > 6)):
                return True
        return False

    @property
    def only_whole(self) -> bool:
        """Whether the parameter is a user's integer variable, which may have no likelihood in between."""
        return self.density.model.parameter.integer and self.density.graph.statement.foreign

    @property
    def insensitive(self) -> float:
        return float(np.clip(self.density.model.parameter.insensitive_value, -_AT_INFINITY, _AT_INFINITY))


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
    return Survey.everywhere(height, parameter.lower, parameter.upper, landmarks)


def ridge_survey(
    density: Density, ridges: list[Ridge], rough: Survey, depth: float, *, profile: bool = False
) -> Survey:
    """The likelihood in Laplace's approximation, or the profile likelihood, starting from what `rough` found."""

    def height(values: Array) -> Array:
        modes = [ridge.at(values) for ridge in ridges]
        return np.max([mode.value if profile else mode.log_mass for mode in modes], axis=0)

    model, lower, upper = density.model, rough.lower, rough.upper
    survey = Survey(height, lower, upper)
    survey.add([rough.centre])
    survey.add(np.clip(rough.centre + rough.width * np.array([-6, -2.5, -1, 1, 2.5, 6, 15]), lower, upper))
    if not (isinstance(model, Counting) and model.is_linear):
        across = np.linspace(lower, upper, 17) if math.isfinite(upper - lower) else []
        survey.add(rough.points[rough.summits], model.landmarks(), across)
    survey.sharpen(pieces=3)
    survey.extend(depth)
    survey.add([lower, upper])
    survey.sharpen(pieces=3)
    return survey
