"""The covariance of a counting model's nuisances at many points at once, from the slopes of its means there.

With J the slopes and V the variances of the counts, the precision is 1 + J' V^-1 J in the priors' units. A nuisance
that acts on one count only adds to that count's variance, so the cost grows only linearly with the bins.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.inference.logdensity.outputs import Output
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Free

_STEP = 1e-5
"""The step of the differences, in the priors' widths."""
_FREE_WIDTH = 3.0
"""A free factor has no prior. It counts as having one that is this many times as wide as its value."""
_LEAST_VARIANCE = 1e-12
"""This keeps a mean of zero from being divided by."""
_AT_ONCE = 2**18
"""The most numbers in one array of means or of nuisances. It bounds the memory."""


class Sets:
    """The nuisances in sets that can be moved at once, since no two of a set act on the same count.

    Each of the `shared` nuisances is a set by itself, and those come first. Each of the `own` acts on one of `bins`.
    `members` has the shape (nuisances, sets).
    """

    def __init__(self, model: Model, names: Iterable[str]) -> None:
        stated, names = model.constraints, list(names)
        reaches = [model.reach_of(name) for name in names]
        self.is_free = np.array([isinstance(stated[name], Free) for name in names], dtype=bool)
        is_own = np.array([len(reach) == 1 for reach in reaches], dtype=bool) & ~self.is_free
        self.shared, self.own = np.flatnonzero(~is_own), np.flatnonzero(is_own)
        self.bins = np.array([min(reaches[i]) for i in self.own], dtype=int)
        self.numbers, seen = np.cumsum(~is_own) - 1, Counter[int]()
        for index, bin in zip(self.own, self.bins.tolist(), strict=True):
            self.numbers[index] = len(self.shared) + seen[bin]
            seen[bin] += 1
        self.members = self.numbers[:, None] == np.arange(self.numbers.max(initial=-1) + 1)


class Linearised:
    """The covariances at the points `z` (size, points), each with its value of the parameter and its `counts`."""

    def __init__(self, density: Density, sets: Sets, values: Array, z: Array, counts: Array) -> None:
        self._sets, self._widths = sets, np.where(sets.is_free, _FREE_WIDTH, 1.0)[:, None]
        means, slopes = _slopes(density, sets, values, z)
        places = sets.bins, np.arange(len(sets.own))
        self._by_bin = sparse.csr_matrix((np.ones(len(sets.own)), places), (len(counts), len(sets.own)))
        self._own = slopes[:, sets.bins, sets.numbers[sets.own]].T
        shared = slopes[..., : len(sets.shared)] * self._widths[sets.shared, 0]
        # Between the expected curvature and the observed one, which vanishes without a count.
        self._noise = np.sqrt(2 * means**2 / (means + counts + 1e-300) + self._by_bin @ self._own**2 + _LEAST_VARIANCE)
        scaled = self._scaled = shared / self._noise.T[..., None]
        self._is_by_bins = len(counts) < len(sets.shared)
        gram = scaled @ scaled.mT if self._is_by_bins else scaled.mT @ scaled
        # Rounding must not make the matrix singular.
        self._inverse = np.linalg.inv(gram + np.eye(gram.shape[-1]) * (1 + 1e-13 * gram))

    def __call__(self, vectors: Array, chosen: Any) -> Array:
        """Multiply each vector (size, vectors) by the covariance at its `chosen` point; a single point serves all."""
        chosen = chosen if len(chosen) < len(self._scaled) else slice(None)
        sets, vectors = self._sets, vectors * self._widths
        scaled, own, noise = self._scaled[chosen], self._own[:, chosen], self._noise[:, chosen]
        pulls = self._by_bin @ (own * vectors[sets.own]) / noise
        shared = vectors[sets.shared] - _times(scaled.mT, pulls)
        if self._is_by_bins:
            shared -= _times(scaled.mT, _times(self._inverse[chosen], _times(scaled, shared)))
        else:
            shared = _times(self._inverse[chosen], shared)
        vectors[sets.shared] = shared
        vectors[sets.own] -= own * ((_times(scaled, shared) + pulls) / noise)[sets.bins]
        return vectors * self._widths


def _times(matrices: Array, vectors: Array) -> Array:
    return matrices[0] @ vectors if len(matrices) == 1 else (matrices @ vectors.T[..., None])[..., 0].T


def _slopes(density: Density, sets: Sets, values: Array, z: Array) -> tuple[Array, Array]:
    """The means (bins, points), and their slopes (points, bins, sets)."""
    steps, bins = np.pad(sets.members, ((0, 0), (1, 0))), len(density.model.bins)
    natural = density.natural(np.stack([z, z + _STEP], axis=2))
    width = max(1, _AT_ONCE // density.widest(Output.EXPECTED))
    means, number = np.empty((len(values), bins, len(steps.T))), max(1, width // len(steps.T))
    for own in (slice(start, start + number) for start in range(0, len(values), number)):
        for some in (slice(start, start + width) for start in range(0, len(steps.T), width)):
            moved = np.where(steps[:, None, some], natural[:, own, 1:], natural[:, own, :1])
            means[own, :, some] = density.evaluate(Output.EXPECTED, values[None, own], moved)[0].transpose(1, 0, 2)
    means = np.nan_to_num(means).clip(-1e30, 1e30)
    return np.maximum(means[..., 0].T, 0), (means[..., 1:] - means[..., :1]) / _STEP
