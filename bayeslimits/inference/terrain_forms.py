"""The forms that a terrain with several modes can take, and which of them is likeliest to suit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayeslimits.errors import IntegrationError
from bayeslimits.inference.folds import Fold
from bayeslimits.inference.mixture_layout import mixture_over
from bayeslimits.inference.mode_search import Found
from bayeslimits.inference.quadrature import MOST_NUISANCES
from bayeslimits.inference.ridge import Ridge
from bayeslimits.inference.survey import Survey
from bayeslimits.inference.surveying import marginal_survey, survey_of
from bayeslimits.inference.terrain import DEEP_VALLEY, Terrain
from bayeslimits.values import Array

# Markov chains jump between this many modes at most, or combine this many flips, in all and for each fold.
_MOST_RIDGES, _MOST_FLIPS, _MOST_FLIPS_OF_A_FOLD = 4, 100, 2
# A mixture is always tried if a Hessian computes fewer numbers than this, and dropped below this effective share.
_CHEAP_MIXTURE, _POOR_SHARE = 1e4, 0.1
_SHOULDERS_TRIED = 16


@dataclass(frozen=True)
class Forms:
    """`first` follows one mode, and `found` holds the rest. Each form surveys anew, from `rough` down to `depth`."""

    first: Terrain
    found: Found
    folds: Mapping[int, Fold]
    rough: Survey
    depth: float

    def likeliest(self) -> Terrain:
        found, density = self.found, self.first.density
        if not len(found.values) and not found.shoulders:
            return self.first
        if not found.is_complete:
            return self._combined or self._refuse()
        if self._is_single:
            return self._ridged
        if density.size <= MOST_NUISANCES:
            return self._mixed
        if self.first.has_many_folds and not self.first.survey.has_several_peaks and (chained := self._for_chains()):
            return chained
        # No mixture of Gaussians follows a thin curved sheet.
        is_sheet = bool(self.first.straightened.stages)
        is_cheap = density.cost * density.size < _CHEAP_MIXTURE and not is_sheet
        if is_cheap or density.model.folding.has_wild or not self._are_few:
            return (self._mixed.ridged() if self._is_mixture_poor else None) or self._mixed
        # Chains cross a shallow valley by themselves.
        return self._mixed if not is_sheet and (self._is_ring or self._ridged.has_deep_valley) else self._ridged

    @cached_property
    def _mixed(self) -> Terrain:
        """With a mixture, for importance sampling."""
        mixture = mixture_over(self.first, self.found, self.folds)
        also = np.append(self._peak_values, self.first.survey.marks([2.0]))
        survey = survey_of(mixture.log_mass, self.first.density, self.rough, self.depth, also)
        terrain = replace(self.first, survey=survey, ridges=self._ridges, mixture=mixture)
        return replace(terrain, other_form=self._for_chains)

    @cached_property
    def _ridged(self) -> Terrain:
        """With a ridge through each mode, for Markov chains."""
        terrain = self._along(self._ridges) if len(self.found.values) else self.first
        return replace(terrain, other_form=None if self._is_single else lambda: self._mixed)

    @cached_property
    def _combined(self) -> Terrain | None:
        """With a ridge through each flip of a single nuisance, for Markov chains that combine them."""
        main, most = self.first.ridges[0], min(_MOST_FLIPS, _MOST_FLIPS_OF_A_FOLD * len(self.folds))
        ridges = self.found.single_flips(main, self.folds).ridges(main, most + 2)
        return replace(self._along(ridges), combines_flips=True) if most and len(ridges) <= most + 1 else None

    def _for_chains(self) -> Terrain | None:
        if self._are_few:
            return self._ridged
        # Modes with no deep valley between them need no ridges of their own.
        found = self.found.points.highest_first()[:_SHOULDERS_TRIED]
        are_shallow = self.first.valleys(found.values, found.z).max() < DEEP_VALLEY
        return self._combined or (self._ridged if are_shallow and not self.first.straightened.stages else None)

    def _refuse(self) -> Terrain:
        names = [self.first.density.names[index] for index in self.folds]
        raise IntegrationError(
            f"the nuisances {', '.join(names[:3])}{' and others' * (len(names) > 3)} have more modes between them "
            "than can be weighed. Narrow their ranges, or hold enough of them fixed"
        )

    def _along(self, ridges: list[Ridge]) -> Terrain:
        survey = marginal_survey(self.first.density, ridges, self.rough, self.depth, also=self._peak_values)
        return replace(self.first, survey=survey, ridges=ridges)

    @cached_property
    def _ridges(self) -> list[Ridge]:
        return self.found.ridges(self.first.ridges[0], _MOST_RIDGES + 1)

    @property
    def _are_few(self) -> bool:
        return len(self._ridges) <= _MOST_RIDGES

    @property
    def _is_single(self) -> bool:
        """Whether all that was found is the first mode, at values where the survey had not seen it."""
        return len(self._ridges) == 1 and not self.found.shoulders

    @property
    def _is_mixture_poor(self) -> bool:
        terrain = self._mixed
        share = terrain.mixture.pilot_share(terrain.reference) if terrain.mixture else 1.0
        # A poor mixture's own survey is too noisy to tell whether the parameter has several peaks.
        return share < _POOR_SHARE and self.first.survey.deepest_valley < DEEP_VALLEY

    @property
    def _is_ring(self) -> bool:
        """Whether high density lies across a deep valley without being a mode."""
        first, shoulders = self.first, self.found.shoulders
        high = shoulders[shoulders.heights > first.highest(np.array([first.reference]))[0] - DEEP_VALLEY]
        far = high.highest_first()[:_SHOULDERS_TRIED]
        return bool(far) and bool(first.valleys(far.values, far.z).max() > DEEP_VALLEY)

    @property
    def _peak_values(self) -> Array:
        """The values at which the modes were found, but for those within half a width of a weightier one."""
        survey, values = self.first.survey, self.found.values[np.argsort(-self.found.modes.log_mass)]
        return values[np.unique(np.rint(2 * (values - survey.centre) / survey.width), return_index=True)[1]]
