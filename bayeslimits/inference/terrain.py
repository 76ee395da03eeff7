"""Everything that is learnt about a model before integrating it: where it lives, and the modes of its nuisances."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayeslimits.errors import IntegrationError
from bayeslimits.inference.collapsed import Collapsed, Integrand
from bayeslimits.inference.density import Density
from bayeslimits.inference.modes import FLATTEST
from bayeslimits.inference.proposal import Proposal, unconstrained
from bayeslimits.inference.ridge import Ridge, feasible_start
from bayeslimits.inference.rivals import rivals_of
from bayeslimits.inference.shear import shear_for
from bayeslimits.inference.straightened import Straightened
from bayeslimits.inference.survey import Survey
from bayeslimits.models.constraints import Free
from bayeslimits.models.counting import Counting
from bayeslimits.values import Array

# Stands for an infinite insensitive value; its square is still a number.
_AT_INFINITY = 1e140
MOST_DIMENSIONS = 1000
_MOST_POINTS, _MOST_MODES = 200, 8


@dataclass(frozen=True)
class Terrain:
    density: Integrand
    survey: Survey
    ridges: list[Ridge]

    @classmethod
    def of(cls, density: Integrand, depth: float, rng: np.random.Generator) -> Terrain:
        if density.size > MOST_DIMENSIONS:
            raise IntegrationError(
                f"{density.size} nuisances would have to be integrated together, past the limit of {MOST_DIMENSIONS}. "
                "Any number can be if nearly all act on one channel each, with at most three to a channel"
            )
        rough = nominal_survey(density.full)
        if not density.size:
            return cls(density, rough if density.full is density else ridge_survey(density, [], rough, depth), [])
        for _ in range(16 + 2 * density.size):
            ridges = [Ridge(density)]
            if (
                loose := _loosest(
                    ridges[0], min(rough.centre + rough.width * (rough.centre == rough.lower), rough.upper)
                )
            ) is None:
                break
            if (stretched := density.stretched(loose)) is None:
                break
            density = stretched
        if loose is not None:
            raise unconstrained(density.names[loose])
        survey = ridge_survey(density, ridges, rough, depth)
        for loose in (_loosest(ridges[0], survey.centre), _redundant(density, ridges[0], survey.centre)):
            if loose is not None:
                raise unconstrained(density.names[loose])
        return cls(density, survey, ridges)._with_rivals(rough, depth, rng)

    def _with_rivals(self, rough: Survey, depth: float, rng: np.random.Generator) -> Terrain:
        """With any other mode, even one that only takes over in a tail."""
        tried, searches = self._search_plan(depth)
        rivals = rivals_of(self.ridges[0], self.straightened, np.unique(tried), rng, searches)
        if len(rivals) >= _MOST_MODES:
            raise IntegrationError(f"the nuisances have more than {_MOST_MODES} modes; bound them to the relevant ones")
        if not rivals:
            return self
        ridges = [self.ridges[0], *rivals]
        return Terrain(self.density, ridge_survey(self.density, ridges, rough, depth), ridges)

    def _search_plan(self, depth: float) -> tuple[list[float], int]:
        """The values at which to look for other modes, and from how many starts at each."""
        survey, statement = self.survey, self.density.full.graph.statement
        if self.is_collapsed:
            return _marks(survey, [3.0]), 4
        if self.density.size <= 2:
            others = survey.points[survey.drops < depth][:: 1 + len(survey.points) // 24]
            return _marks(survey, [3.0, 7.0]) + others.tolist(), 12
        if statement.barrier is None and not statement.foreign:
            return _marks(survey, [3.0, 7.0]), 18
        # A yield that can turn negative may hide a signal, in a mode with a small basin.
        return _marks(survey, [3.0, 7.0, 12.0]), 6 * int(np.clip(1e5 / self.straightened.cost, 4, 32))

    def with_rule_for(self, rtol: float) -> Terrain:
        """With the bins of a collapsed density integrated finely enough, judged across the bulk."""
        if not isinstance(self.density, Collapsed):
            return self
        values = np.unique(
            [self.survey.centre, self.reference, *filter(None, (self.survey.fall(s, 3.0) for s in (-1, 1)))]
        )
        z = self.ridges[0].at(values).z[:, :, None] if self.ridges else np.empty((0, 1, 1))
        density = self.density.refined(values[None], z, rtol / 5)
        if not self.ridges:
            return Terrain(density, ridge_survey(density, [], self.survey, 70.0), [])
        return replace(self, density=density)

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

    @cached_property
    def straightened(self) -> Straightened:
        with np.errstate(all="ignore"):
            return Straightened(self.density, shear_for(self))

    def rough(self, values: Array) -> Array:
        """log L in Laplace's approximation, from the survey wherever that has been."""
        from scipy.interpolate import PchipInterpolator

        survey, finite = self.survey, np.isfinite(self.survey.heights)

        def place(x: Array) -> Array:
            """Where L vanishes at a bound, its logarithm is straight in that of the distance."""
            ends = ((1, survey.lower, 0), (-1, survey.upper, -1))
            vanishing = [(side, bound) for side, bound, i in ends if survey.points[i] == bound and not finite[i]]
            with np.errstate(divide="ignore"):
                logs = sum(side * np.log(np.abs(x - bound)) for side, bound in vanishing)
            return np.arcsinh((x - survey.centre) / survey.width) + logs

        places, first = np.unique(place(survey.points[finite]), return_index=True)
        heights = PchipInterpolator(places, survey.heights[finite][first], extrapolate=False)(place(values))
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
    def is_collapsed(self) -> bool:
        return isinstance(self.density, Collapsed)

    @property
    def only_whole(self) -> bool:
        """Whether the parameter is a user's integer variable, which may have no likelihood in between."""
        return self.density.model.parameter.integer and self.density.full.graph.statement.foreign

    @property
    def insensitive(self) -> float:
        return float(np.clip(self.density.model.parameter.insensitive_value, -_AT_INFINITY, _AT_INFINITY))


def _loosest(ridge: Ridge, value: float) -> int | None:
    """A nuisance that runs away, or along which the density is flat, if there is one."""
    mode = ridge.at(np.array([value]))
    if np.abs(mode.z).max() > 1e8:
        return int(np.abs(mode.z).argmax())
    if np.linalg.eigvalsh(mode.precision[0])[0] < 2 * FLATTEST:
        return int(np.abs(np.linalg.eigh(mode.precision[0])[1][:, 0]).argmax())
    return None


def _redundant(density: Integrand, ridge: Ridge, value: float) -> int | None:
    """An unbounded free factor whose effect on the counts the other such factors can undo, if there is one."""
    model, full = density.model, density.full
    stated = {nuisance.name: nuisance.constraint for nuisance in model.floating} if isinstance(model, Counting) else {}
    free = [name for name, own in stated.items() if isinstance(own, Free) and math.isinf(own.upper - own.lower)]
    if len(free) < 2:
        return None
    values = np.array([value])
    z = density.expanded(values, ridge.at(values).z, np.random.default_rng(0))
    steps = 1e-4 * np.eye(full.size)[:, None, [full.names.index(name) for name in free]]
    high, low = (
        full.evaluate("expected", values[None], full.natural(z[..., None] + s))[0][:, 0] for s in (steps, -steps)
    )
    slopes = (high - low) / (np.abs(high + low) + 1e-300)
    slopes /= np.linalg.norm(slopes, axis=0) + 1e-300
    strengths, directions = np.linalg.eigh(slopes.T @ slopes)
    return density.names.index(free[np.abs(directions[:, 0]).argmax()]) if strengths[0] < 1e-13 else None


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


def _marks(survey: Survey, drops: list[float]) -> list[float]:
    """The peak, and where log L has fallen by each of `drops`."""
    ends = (survey.fall(side, drop) for side in (-1, 1) for drop in drops)
    return [survey.centre, *(end for end in ends if end is not None)]


def ridge_survey(
    density: Integrand, ridges: list[Ridge], rough: Survey, depth: float, *, profile: bool = False
) -> Survey:
    """The likelihood in Laplace's approximation, or the profile likelihood, starting from what `rough` found."""

    def height(values: Array) -> Array:
        if surveying and len(survey.points) > _MOST_POINTS + len(model.landmarks()):
            raise IntegrationError(
                "the nuisances have no stable mode, so they cannot be integrated out. This happens where one sets "
                "the scale of others, as in a centred hierarchical model; write it in the non-centred form"
            )
        if not ridges:
            return density.log(values[None], np.empty((0, 1, 1)))[:, 0]
        modes = [ridge.at(values) for ridge in ridges]
        return np.max([mode.value if profile else mode.log_mass for mode in modes], axis=0)

    model, lower, upper = density.model, rough.lower, rough.upper
    survey, surveying = Survey(height, lower, upper), True
    survey.add([rough.centre])
    survey.add(np.clip(rough.centre + rough.width * np.array([-6, -2.5, -1, 1, 2.5, 6, 15]), lower, upper))
    if not (isinstance(model, Counting) and model.is_linear):
        across = np.linspace(lower, upper, 17) if math.isfinite(upper - lower) else np.empty(0)
        survey.add(rough.points[rough.summits], model.landmarks(), across)
    survey.sharpen(pieces=3)
    survey.extend(depth)
    survey.add([lower, upper])
    survey.sharpen(pieces=3)
    surveying = False
    return survey
