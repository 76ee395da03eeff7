"""Quasi-random normal points in independent replicates, whose scatter measures an integral's error."""

import numpy as np
from scipy.special import ndtri

from bayeslimits._core.checks import Array
from bayeslimits.inference.engines.integration.weights import REPLICATES

_SOBOL_DIMENSIONS, _BITS, _FIRST_PAIRS = 128, 30, 64
"""Past a hundred or so dimensions Sobol points gain nothing, and pseudo-random ones take over."""


class SobolBlocks:
    """Blocks of unit normal points: one Sobol sequence under independent digital shifts, and its mirror image.

    Each shift gives an unbiased estimate, so their scatter measures the error.
    """

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        from scipy.stats import qmc

        self._size, self._seed = size, int(rng.integers(2**62))
        self._sobol = qmc.Sobol(min(size, _SOBOL_DIMENSIONS), bits=_BITS, rng=rng)
        self._shifts = rng.integers(2**_BITS, size=(self._sobol.d, REPLICATES, 1))
        self._sequence = np.empty((self._sobol.d, 0), dtype=int)

    def extend(self, pairs: int) -> None:
        """Make room for blocks up to this pair, which threads can then read."""
        while (held := self._sequence.shape[1]) < pairs:
            more = self._sobol.random(held or _FIRST_PAIRS).T * 2**_BITS
            self._sequence = np.concatenate([self._sequence, more.astype(int)], axis=1)

    def block(self, start: int, stop: int) -> Array:
        """Give pairs `start` to `stop` of each replicate, with shape (size, replicates * 2 * pairs)."""
        even = ndtri(((self._sequence[:, None, start:stop] ^ self._shifts) + 0.5) / 2**_BITS)
        rest = np.random.default_rng([self._seed, start]).standard_normal((self._size - len(even), *even.shape[1:]))
        half = np.concatenate([even, rest])
        return np.concatenate([half, -half], axis=2).reshape(self._size, -1)
