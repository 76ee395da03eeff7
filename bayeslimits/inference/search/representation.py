"""Chooses how to hold several modes: as a mixture for importance sampling, or as paths for Markov chains.

A mixture weighs distant modes well, but no mixture of Gaussians follows a thin curved sheet. Chains follow sheets and
cross shallow valleys, and can jump between a few known modes or combine flips of single nuisances.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import IntegrationError
from bayeslimits.inference.laplace.approximation import DEEP_VALLEY, LaplaceApproximation
from bayeslimits.inference.laplace.coarse_scans import MOST_NUISANCES, coarse_scan_of, marginal_scan
from bayeslimits.inference.modes.folds import Folds
from bayeslimits.inference.modes.mode_path import ModePath
from bayeslimits.inference.proposals.mixture import MOST_LEADING, Anchors, Mixture, packed
from bayeslimits.inference.search.candidates import Points
from bayeslimits.inference.search.other_modes import Found
from bayeslimits.results.curve.coarse_scan import CoarseScan

_MOST_PATHS, _MOST_FLIPS, _MOST_FLIPS_OF_A_FOLD = 4, 100, 2
"""Markov chains jump between this many modes at most, or combine this many flips, in all and for each fold."""
_CHEAP_MIXTURE, _POOR_SHARE = 1e4, 0.1
"""A mixture is always tried if a Hessian computes fewer numbers than this, and dropped below this effective share."""
_ONE_SIDED_FALL = 2.0
"""A mixture is also scanned two standard deviations from the peak, so that it grows where the limits lie."""
_SHOULDERS_TRIED = 16
"""Valleys are measured only on the way to so many of the highest points."""
_FEWEST_LEADING, _TELLING = 3, 2.0
"""A mixture's components differ in the folded nuisances along which its modes lie so many widths apart. The
narrowest others fill up the least number."""
_MODE_WINDOW, _SHOULDER_SPACING = 3.0, 3.0
"""In cells of a fold's grid: the window about a mode, and the distance between the anchors on a plateau."""
_MODE_EXTENT = 1.5
"""A mode this few standard deviations from a weightier one is the same mode."""
_MOST_ANCHORS = 2000
"""Every point is weighed against every component, so more would take minutes."""


@dataclass(frozen=True)
class Forms:
    """`first` follows one mode, and `found` holds the rest. Each form is scanned anew, from `rough` down to `depth`."""

    first: LaplaceApproximation
    found: Found
    folds: Folds
    rough: CoarseScan
    depth: float

    def likeliest(self) -> LaplaceApproximation:
        found, density = self.found, self.first.density
        if not len(found.values) and not found.shoulders:
            return self.first
        if not found.is_complete:
            return self._combined or self._refuse()
        if self._is_single:
            return self._with_paths
        if density.size <= MOST_NUISANCES:
            return self._mixed
        if self.first.has_many_folds and not self.first.coarse.has_several_peaks and (chained := self._for_chains()):
            return chained
        is_sheet = bool(self.first.straightened.stages)
        is_cheap = density.cost * density.size < _CHEAP_MIXTURE and not is_sheet
        if is_cheap or density.model.folding.has_wild or not self._are_few:
            return (self._mixed.for_chains() if self._is_mixture_poor else None) or self._mixed
        # Chains cross a shallow valley by themselves.
        return self._mixed if not is_sheet and (self._is_ring or self._with_paths.has_deep_valley) else self._with_paths

    @cached_property
    def _mixed(self) -> LaplaceApproximation:
        """The form with a mixture, for importance sampling."""
        mixture = _mixture_over(self.first, self.found, self.folds)
        also = np.append(self._peak_values, self.first.coarse.marks([_ONE_SIDED_FALL]))
        coarse = coarse_scan_of(mixture.log_mass, self.first.density, self.rough, self.depth, also)
        laplace = replace(self.first, coarse=coarse, mode_paths=self._mode_paths, mixture=mixture)
        return replace(laplace, other_form=self._for_chains)

    @cached_property
    def _with_paths(self) -> LaplaceApproximation:
        """The form with a path through each mode, for Markov chains."""
        laplace = self._along(self._mode_paths) if len(self.found.values) else self.first
        shoulders = self.found.shoulders
        is_listed = self.found.is_complete and (
            len(self._mode_paths) == 1 if self.first.has_many_folds else self._are_few
        )
        laplace = replace(
            laplace, shoulders=(shoulders.values, shoulders.z) if shoulders else None, is_listed=is_listed
        )
        return replace(laplace, other_form=None if self._is_single else lambda: self._mixed)

    @cached_property
    def _combined(self) -> LaplaceApproximation | None:
        """The form with a path through each flip of a single nuisance, for Markov chains that combine them."""
        main, most = self.first.mode_paths[0], min(_MOST_FLIPS, _MOST_FLIPS_OF_A_FOLD * len(self.folds))
        mode_paths = self.found.single_flips(main, self.folds).mode_paths(main, most + 2)
        return replace(self._along(mode_paths), combines_flips=True) if most and len(mode_paths) <= most + 1 else None

    def _for_chains(self) -> LaplaceApproximation | None:
        if self._are_few:
            return self._with_paths
        # Modes with no deep valley between them need no paths of their own.
        found = self.found.points.highest_first()[:_SHOULDERS_TRIED]
        are_shallow = self.first.valleys(found.values, found.z).max() < DEEP_VALLEY
        return self._combined or (self._with_paths if are_shallow and not self.first.straightened.stages else None)

    def _refuse(self) -> LaplaceApproximation:
        names = [self.first.density.names[index] for index in self.folds]
        raise IntegrationError(
            f"the nuisances {', '.join(names[:3])}{' and others' * (len(names) > 3)} have more modes between them "
            "than can be weighed. Narrow their ranges, or hold enough of them fixed"
        )

    def _along(self, mode_paths: list[ModePath]) -> LaplaceApproximation:
        coarse = marginal_scan(self.first.density, mode_paths, self.rough, self.depth, also=self._peak_values)
        return replace(self.first, coarse=coarse, mode_paths=mode_paths)

    @cached_property
    def _mode_paths(self) -> list[ModePath]:
        return self.found.mode_paths(self.first.mode_paths[0], _MOST_PATHS + 1)

    @property
    def _are_few(self) -> bool:
        return len(self._mode_paths) <= _MOST_PATHS

    @property
    def _is_single(self) -> bool:
        """Whether all that was found is the first mode, at values where the coarse scan had not seen it."""
        return len(self._mode_paths) == 1 and not self.found.shoulders

    @property
    def _is_mixture_poor(self) -> bool:
        laplace = self._mixed
        share = laplace.mixture.pilot_share(laplace.reference) if laplace.mixture else 1.0
        # A poor mixture's own scan is too noisy to tell whether the parameter has several peaks.
        return share < _POOR_SHARE and self.first.coarse.deepest_valley < DEEP_VALLEY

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
        coarse, values = self.first.coarse, self.found.values[np.argsort(-self.found.modes.log_mass)]
        return values[np.unique(np.rint(2 * (values - coarse.centre) / coarse.width), return_index=True)[1]]


def _mixture_over(laplace: LaplaceApproximation, found: Found, folds: Folds) -> Mixture:
    """Lay out a mixture over the modes and shoulders that a search has found."""
    density, main, values = laplace.density, laplace.mode_paths[0], np.array([laplace.reference])
    found = Found.of(values, main.at(values)) + found
    leading, order = _leading(found.points + found.shoulders, main, folds), np.argsort(-found.modes.log_mass)

    def cells(z: Array) -> Array:
        """Give the widths of the folds' cells, over which the means are straight, or else those of the priors."""
        return np.array([folds[i].spacing(z[i]) if i in folds else np.ones(z.shape[1]) for i in leading])

    z, covariances = found.modes.z[:, order], np.linalg.inv(found.modes.precision[order])
    extents = np.minimum(_MODE_EXTENT * np.sqrt(np.diagonal(covariances, 0, 1, 2)).T[leading], 2 * cells(z))
    shoulders = found.shoulders.highest_first().z
    candidates = Anchors(z, extents) + Anchors(shoulders, _SHOULDER_SPACING * cells(shoulders))
    kept = packed(candidates, leading)
    if len(kept) > _MOST_ANCHORS:
        name = density.names[leading[0]]
        raise IntegrationError(
            f"the likelihood has thousands of peaks along {name}, which is too many to weigh. Give {name} a narrower "
            "range, or scan it"
        )
    # A mode needs its window only when it fades.
    anchors = (Anchors(z, _MODE_WINDOW * cells(z)) + Anchors(shoulders, _SHOULDER_SPACING / 2 * cells(shoulders)))[kept]
    return Mixture(density, main, laplace.reference, leading, anchors)


def _leading(points: Points, main: ModePath, folds: Folds) -> Array:
    """Choose the nuisances in which these points differ most from the first mode, the folded ones first."""
    near = main.at(np.unique(points.values))
    own = np.searchsorted(np.unique(points.values), points.values)
    widths = np.sqrt(np.diagonal(np.linalg.inv(near.precision), axis1=1, axis2=2)).T
    distances = (np.abs(points.z - near.z[:, own]) / np.minimum(widths[:, own], 1)).max(axis=1)
    is_folded = np.isin(np.arange(len(distances)), list(folds))
    telling = is_folded & (distances > _TELLING)
    order = np.lexsort((-distances / np.minimum(widths.min(axis=1), 1), ~telling))
    return order[: np.clip(telling.sum(), _FEWEST_LEADING, MOST_LEADING)]
