"""The places at which a graph needs a spectrum's rate: its events, or the nodes of an integral over its window."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.models.spectra.spectrum import within
from bayeslimits.models.spectra.survey import Survey

_NODES = 3
"""The Gauss-Legendre nodes in each panel, which give the Fisher information to about 1e-4."""
_NO_SIGNAL = 1e-7
"""A panel with less than this share of a sample holds no information on its size."""


@dataclass(frozen=True, eq=False)
class Layout:
    """Weighted places `x`. Each lies in the partition `rows[index]`.

    `held` gives, for own nuisances that a graph for toys holds still, what is added to their value in each row.
    """

    x: Array
    weights: Array
    index: Array
    rows: Array
    held: dict[str, Array] = field(default_factory=dict)

    @property
    def inputs(self) -> dict[str, Array]:
        """All its arrays, under names that no nuisance can have but those that are held."""
        return {"@x": self.x, "@weights": self.weights, "@index": self.index, "@rows": self.rows} | self.held

    @classmethod
    def of(cls, survey: Survey, x: Array, places: Array, weights: Array | None = None) -> Layout:
        """From each place's partition. With no places there is one without weight, since a graph cannot be empty."""
        if not len(x):
            x, places, weights = np.array(survey.spectrum.window[0][:1]), survey.is_live.argmax()[None], np.zeros(1)
        rows, index = np.unique(places, return_inverse=True)
        return cls(x, np.ones(len(x)) if weights is None else weights, index, rows)


def gathered(survey: Survey, x: Array, places: Array, width: float) -> Layout:
    """Events, with those of one partition that share a cell of this width as one weighted event at their mean."""
    start, stop = survey.spectrum.window[0][0], survey.spectrum.window[-1][1]
    cells = places * (int((stop - start) / width) + 1) + ((x - start) / width).astype(int)
    _, first, which, numbers = np.unique(cells, return_index=True, return_inverse=True, return_counts=True)
    return Layout.of(survey, np.bincount(which, x) / numbers, places[first], numbers.astype(float))


def quadrature(survey: Survey, name: str | None = None) -> Layout:
    """Nodes for an integral over all partitions: everywhere, or where the rate depends on `name` in the formulas."""
    spectrum, rates = survey.spectrum, survey.nominal
    edges = rates.panels()
    # Panels that follow a peak are no use once it has moved away.
    roams = any(survey.wild[own][survey.is_live].mean() > 0.5 for own in survey.in_shapes & survey.wild.keys())
    if name in survey.in_shapes or (roams and name is None):
        even = np.arange(edges.min(), edges.max(), survey.finest)[:, None, None] * np.ones(edges.shape[1:])
        edges = np.sort(np.concatenate([edges, even]), axis=0)
    halves = np.diff(edges, axis=0) / 2
    middles = edges[:-1] + halves
    is_used = np.full(halves.shape, name is None or name in survey.in_shapes)
    for own in (own for own, sample in spectrum.samples.items() if name in sample.in_count):
        is_used |= np.diff(rates.shapes[own].share_below(edges), axis=0) > _NO_SIGNAL
    is_used &= (halves > 0) & within(middles, spectrum.window) & survey.is_live[:, None]
    offsets, weights = np.polynomial.legendre.leggauss(_NODES)
    x = middles[is_used][:, None] + halves[is_used][:, None] * offsets
    places = np.repeat(np.nonzero(is_used)[1], _NODES)
    return Layout.of(survey, x.ravel(), places, np.outer(halves[is_used], weights).ravel())
