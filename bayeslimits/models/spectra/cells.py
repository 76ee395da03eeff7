"""A model with spectra as counts in cells, for the goodness of fit. An unbinned likelihood says nothing about that."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.models.spectra.data import SpectraData
from bayeslimits.models.spectra.rates import Rates
from bayeslimits.models.spectra.survey import Survey
from bayeslimits.models.structure import Bin

_FEWEST_CELLS, _MOST_CELLS = 4, 100
"""Bounds on the cells of one spectrum. Between them, n events get Mann and Wald's 2 n^0.4."""


def cells_of(model: SpectraData, means: Array, rates: Sequence[Rates]) -> tuple[list[Bin], Array]:
    """The channels and the cells with their counts, and the means (points, cells), given those of the channels."""
    bins, rows, points = list(model.counts.bins if model.counts else ()), [means], means.shape[1]
    for survey, own in zip(model.surveys, rates, strict=True):
        edges, spectrum = _edges(survey), survey.spectrum
        names = (f"{spectrum.name} [{start:.6g}, {stop:.6g}]" for start, stop in pairwise(edges))
        bins += map(Bin, names, np.histogram(spectrum.events, edges)[0].astype(float).tolist())
        rows.append(np.broadcast_to(own.between(edges), (len(edges) - 1, points)))
    return bins, np.vstack(rows).T


def number_of_cells(events: int) -> int:
    return int(np.clip(2 * events**0.4, _FEWEST_CELLS, _MOST_CELLS))


def _edges(survey: Survey) -> Array:
    """Cells of one length, gaps left out. The signal's region starts and ends on an edge."""
    starts, stops = np.array(survey.spectrum.window).T
    number = number_of_cells(len(survey.spectrum.events))
    before = np.append(0, np.cumsum(stops - starts))
    along = np.linspace(0, before[-1], number + 1)[1:-1]
    piece = np.searchsorted(before[1:-1], along)
    even, region = starts[piece] + along - before[piece], np.ravel(survey.signal_region)
    is_apart = np.abs(even[:, None] - region).min(axis=1, initial=np.inf) > before[-1] / number / 4
    return np.unique([starts[0], *even[is_apart], *region, stops[-1]])
