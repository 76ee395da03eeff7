"""What is known about a model before integrating it: where it lives, and the modes of its nuisances."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayeslimits.inference.collapsed import Collapsed, Integrand
from bayeslimits.inference.mixture import MOST_LEADING, Mixture
from bayeslimits.inference.proposal import Proposal, Sampler
from bayeslimits.inference.recentred import Recentred, stiff_directions
from bayeslimits.inference.ridge import Ridge
from bayeslimits.inference.shear import shear_for
from bayeslimits.inference.straightened import Straightened
from bayeslimits.inference.survey import BULK, Survey
from bayeslimits.inference.surveying import marginal_survey
from bayeslimits.values import Array

# Stands for an infinite insensitive value; its square is still a number.
_AT_INFINITY = 1e140
# A valley this deep in the log-density is one that a Markov chain seldom crosses.
DEEP_VALLEY = 6.0


@dataclass(frozen=True)
class Terrain:
    """`ridges` follow the weightiest modes. Where one mode is not enough, a `mixture` holds them all.

    Importance sampling then needs the mixture, and Markov chains need ridges alone. `other_form` makes the terrain
    of the other kind. It is missing if there is one mode, or if there are too many for ridges.
    """

    density: Integrand
    survey: Survey
    ridges: list[Ridge]
    mixture: Mixture | None = None
    other_form: Callable[[], Terrain | None] | None = None
    combines_flips: bool = False
    """Whether each further ridge differs from the first in one nuisance, and any combination of those is a mode."""
    folds: int = 0
    """The number of nuisances along which some mean turns round."""
    is_skewed: bool = False
    """Whether a first importance sample has shown a heavy tail of weights."""
    stiff: int = 0
    """The directions in which the sampler moves each point onto a thin sheet."""
    edges: Array | None = None
    """For one nuisance of any shape: points that span it, between which the means are nearly straight."""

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
            return Terrain(density, marginal_survey(density, [], self.survey, 70.0), [])
        return replace(self, density=density)

    @cached_property
    def reference(self) -> float:
        """A surveyed value in the thick of the posterior, which lies a little way from the peak."""
        survey = self.survey
        wanted = survey.fall(1 if survey.centre < survey.upper else -1, 1.0) or survey.centre
        usable = survey.points[survey.drops < 4]
        return float(usable[np.abs(usable - wanted).argmin()])

    @cached_property
    def proposal(self) -> Proposal:
        """About the first ridge alone."""
        return Proposal(self.density, self.ridges[0], self.reference, is_wary=self.is_tangled or self.is_skewed)

    @property
    def sampler(self) -> Sampler:
        if self.stiff:
            return Recentred(self.density, self.ridges, self.stiff)
        return self.mixture or self.proposal

    def mixed(self) -> Terrain:
        """The form for importance sampling."""
        return (self.other_form() if self.other_form and not self.mixture else None) or self

    def ridged(self) -> Terrain | None:
        """The form for Markov chains, if ridges can hold every mode."""
        return self if not self.mixture else self.other_form() if self.other_form else None

    def recentred(self) -> Terrain | None:
        """With a sampler that follows thin curved sheets, if the nuisances lie on one, or on a few far apart."""
        # A formula can put a plateau between the modes, and a shallow valley is no place to divide them.
        if (self.mixture or self.other_form) and self.density.model.folding.has_wild:
            return None
        terrain = self.ridged()
        if not terrain or not terrain.ridges or terrain.is_collapsed or terrain.combines_flips:
            return None
        if terrain.other_form and not terrain.has_deep_valley and not terrain.straightened.stages:
            return None
        stiff = max(stiff_directions(terrain.ridges[0], value) for value in terrain.survey.marks([3.0]))
        return replace(terrain, stiff=stiff) if stiff else None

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

    def highest(self, values: Array) -> Array:
        """The greatest density over the nuisances."""
        if self.mixture:
            return self.mixture.highest(values)
        if not self.ridges:
            return self.survey.function(values)
        return np.max([ridge.at(values).value for ridge in self.ridges], axis=0)

    def distances(self, value: float, z: Array) -> Array:
        """The squared distance of each point (size, points) from the nearest known mode, in standard deviations."""
        if self.mixture:
            return self.mixture.distances(value, z)
        modes = [ridge.at(np.array([value])) for ridge in self.ridges]
        squares = [((z - mode.z) * (mode.precision[0] @ (z - mode.z))).sum(axis=0) for mode in modes]
        return np.min(squares, axis=0) if modes else np.zeros(z.shape[1])

    def flips(self, values: Array) -> list[Array]:
        """The steps (size, values) from the first ridge to each further one."""
        return [ridge.at(values).z - self.ridges[0].at(values).z for ridge in self.ridges[1:]]

    def valleys(self, values: Array, z: Array) -> Array:
        """How far the log-density dips on the way from the first ridge to each point (size, values)."""
        space = self.straightened
        start, end = space.straight(values, self.ridges[0].at(values).z), space.straight(values, z)
        paths = [np.linspace(0, 1, 33)]
        if self.has_many_folds:
            # Many shallow flips add up to a deep valley only if they are all made at once.
            paths.append(np.clip(np.linspace(0, len(z), 4 * len(z) + 1) - np.arange(len(z))[:, None, None], 0, 1))
        lines = [space.log(values[None], start[..., None] + (end - start)[..., None] * path) for path in paths]
        return np.min([np.minimum(line[:, 0], line[:, -1]) - line.min(axis=1) for line in lines], axis=0)

    @property
    def has_many_folds(self) -> bool:
        return self.folds > MOST_LEADING

    @cached_property
    def has_deep_valley(self) -> bool:
        """Whether one lies between the first ridge and another, at a value where both have some weight."""
        survey = self.survey
        values = survey.points[survey.drops < 5]
        for modes in (ridge.at(values) for ridge in self.ridges[1:]):
            weighty = np.minimum(modes.log_mass, self.ridges[0].at(values).log_mass) > survey.heights.max() - BULK
            if weighty.any() and self.valleys(values[weighty], modes.z[:, weighty]).max() > DEEP_VALLEY:
                return True
        return False

    @property
    def is_for_chains(self) -> bool:
        """Whether it has several modes, and is in the form for Markov chains."""
        return self.combines_flips or bool(self.other_form and not self.mixture)

    @property
    def is_tangled(self) -> bool:
        """Whether the nuisances may have a shape that no single skewed peak describes."""
        folding, size = self.density.model.folding, self.density.size
        is_wild = (folding.has_wild and size > 0) or (folding.changes_sign and size > 1)
        return is_wild or self.folds > 0 or bool(self.mixture or self.other_form)

    @property
    def can_have_several_peaks(self) -> bool:
        return self.is_tangled or not self.density.model.is_linear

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
