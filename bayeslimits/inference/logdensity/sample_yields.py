"""The yield of each sample of a counting model, from the same graph that gives the likelihood its means."""

from dataclasses import replace

import numpy as np
import pytensor.tensor as pt

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.backend.program import Program
from bayeslimits.models.counting.data import CountingData
from bayeslimits.models.counting.templates import BinErrors, Floor
from bayeslimits.models.pymc.yields import Yields
from bayeslimits.models.structure import Bin

_AT_ONCE = 2**20
"""The most yields that are evaluated at once, which bounds the memory."""


class SampleYields:
    """Takes values of the parameter (points,), and the nuisances (nuisances, points) in the order of `floating`."""

    def __init__(self, model: CountingData) -> None:
        self._model = model
        # With a bin of its own for each sample, the means are the samples' yields.
        apart = replace(
            model,
            bins=tuple(Bin(str(position), None) for position in range(len(model.samples))),
            samples=tuple(replace(sample, bin=position) for position, sample in enumerate(model.samples)),
            effects=tuple(effect for effect in model.effects if not isinstance(effect, BinErrors | Floor)),
        )
        self._whole, self._apart = self._program(model), self._program(apart)

    def means(self, values: Array, nuisances: Array) -> Array:
        """The expected counts, shape (bins, points)."""
        return self._run(self._whole, len(self._model.bins), values, nuisances)

    def average(self, values: Array, nuisances: Array) -> Array:
        """Each sample's mean yield over the points.

        What belongs to a whole bin, as its error from simulation does, is shared among the samples by their size.
        """
        model, size = self._model, len(self._model.bins)
        yields = self._run(self._apart, len(model.samples), values, nuisances).mean(axis=1)
        rest = self.means(values, nuisances).mean(axis=1) - np.bincount(model.sample_bins, yields, size)
        sizes = np.bincount(model.sample_bins, np.abs(yields), size)
        return yields + np.abs(yields) * np.divide(rest, sizes, out=np.zeros(size), where=sizes > 0)[model.sample_bins]

    def _program(self, model: CountingData) -> Program:
        names = tuple(self._model.constraints)
        parameter, vector = pt.dscalar(), pt.tensor(dtype="float64", shape=(len(names),))
        expected = Yields(model, parameter, {vector: names} if names else {}, {}).expected
        return Program({parameter: np.ones(()), vector: np.ones(len(names))}, [expected])

    @np.errstate(all="ignore")
    def _run(self, program: Program, size: int, values: Array, nuisances: Array) -> Array:
        found, step = np.empty((size, len(values))), 1 + _AT_ONCE // len(self._model.samples)
        for own in (slice(start, start + step) for start in range(0, len(values), step)):
            found[:, own] = program(values[own, None], nuisances[:, own, None])[0][..., 0]
        return found
