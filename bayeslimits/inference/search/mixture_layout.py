"""Lays out a mixture over the modes and shoulders that a search has found."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import IntegrationError
from bayeslimits.inference.laplace.approximation import LaplaceApproximation
from bayeslimits.inference.modes.folds import Fold
from bayeslimits.inference.modes.mode_path import ModePath
from bayeslimits.inference.proposals.mixture import MOST_LEADING, Anchors, Mixture, packed
from bayeslimits.inference.search.candidates import Points
from bayeslimits.inference.search.other_modes import Found

_FEWEST_LEADING, _TELLING = 3, 2.0
"""A mixture's components differ in the folded nuisances along which its modes lie so many widths apart. The
narrowest others fill up the least number."""
_MODE_WINDOW, _SHOULDER_SPACING = 3.0, 3.0
"""In cells of a fold's grid: the window about a mode, and the distance between the anchors on a plateau."""
_MODE_EXTENT = 1.5
"""A mode this few standard deviations from a weightier one is the same mode."""
_MOST_ANCHORS = 2000
"""Every point is weighed against every component, so more would take minutes."""


def mixture_over(laplace: LaplaceApproximation, found: Found, folds: Mapping[int, Fold]) -> Mixture:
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


def _leading(points: Points, main: ModePath, folds: Mapping[int, Fold]) -> Array:
    """Choose the nuisances in which these points differ most from the first mode, the folded ones first."""
    near = main.at(np.unique(points.values))
    own = np.searchsorted(np.unique(points.values), points.values)
    widths = np.sqrt(np.diagonal(np.linalg.inv(near.precision), axis1=1, axis2=2)).T
    distances = (np.abs(points.z - near.z[:, own]) / np.minimum(widths[:, own], 1)).max(axis=1)
    is_folded = np.isin(np.arange(len(distances)), list(folds))
    telling = is_folded & (distances > _TELLING)
    order = np.lexsort((-distances / np.minimum(widths.min(axis=1), 1), ~telling))
    return order[: np.clip(telling.sum(), _FEWEST_LEADING, MOST_LEADING)]
