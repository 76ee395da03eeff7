"""Many nuisances, integrated by importance sampling with the same quasi-random points at every node."""

import math
from typing import Any

import numpy as np
from scipy.special import ndtri

from bayeslimits.inference.panels import Estimate
from bayeslimits.inference.proposal import Sampler
from bayeslimits.inference.threads import in_parallel
from bayeslimits.inference.weights import REPLICATES, Sums, estimate_from
from bayeslimits.values import Array

_SOBOL_DIMENSIONS = 128
_BITS = 30
_KEPT_PAIRS = 512
_LARGEST_ARRAY = 2**19


class Points:
    """Blocks of unit normal points: one Sobol sequence under independent digital shifts, and its mirror image.

    Each shift gives an unbiased estimate, so their scatter measures the error. Past a hundred or so dimensions
    Sobol points gain nothing, and pseudo-random ones take over.
    """

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        from scipy.stats import qmc

        self._size, self._seed = size, int(rng.integers(2**62))
        self._sobol = qmc.Sobol(min(size, _SOBOL_DIMENSIONS), bits=_BITS, rng=rng)
        self._shifts = rng.integers(2**_BITS, size=(self._sobol.d, REPLICATES, 1))
        self._sequence = np.empty((self._sobol.d, 0), dtype=int)

    def extend(self, pairs: int) -> None:
        """Makes room for blocks up to this pair, which threads can then read."""
        while (held := self._sequence.shape[1]) < pairs:
            more = self._sobol.random(held or 64).T * 2**_BITS
            self._sequence = np.concatenate([self._sequence, more.astype(int)], axis=1)

    def block(self, start: int, stop: int) -> Array:
        """Pairs `start` to `stop` of each replicate, with shape (size, replicates * 2 * pairs)."""
        even = ndtri(((self._sequence[:, None, start:stop] ^ self._shifts) + 0.5) / 2**_BITS)
        rest = np.random.default_rng([self._seed, start]).standard_normal((self._size - len(even), *even.shape[1:]))
        half = np.concatenate([even, rest])
        return np.concatenate([half, -half], axis=2).reshape(self._size, -1)


class Importance:
    noisy = True

    def __init__(self, proposal: Sampler, rtol: float, rng: np.random.Generator) -> None:
        self.proposal, self.target = proposal, proposal.target
        self.tolerance = min(rtol, 1e-3) / 5
        self.points = Points(proposal.size, rng)
        self._cost = cost = proposal.cost
        self.work = 0
        # A cheap model starts with more points, since Python's overhead would dwarf fewer.
        self._first = 2 ** int(np.clip(math.log2(3e4 / cost), 4 if self.target.full is self.target else 2, 7))
        self._sums: dict[tuple[float, int], Sums] = {}
        self._kept: dict[float, list[Array]] = {}
        self._bent: dict[int, tuple[Any, Array]] = {}

    def pairs(self, effort: int) -> int:
        return self._first * 2 ** (effort - 1) if effort else 2

    def __call__(self, values: Array, efforts: Array) -> Estimate:
        wanted = [(value, self.pairs(effort)) for value, effort in zip(values.tolist(), efforts.tolist(), strict=True)]
        start, most, blocks = 0, max(pairs for _, pairs in wanted), []
        while start < most:
            stop = self._block_end(start)
            if new := sorted({value for value, pairs in wanted if pairs >= stop and (value, stop) not in self._sums}):
                blocks.append((np.array(new), start, stop))
            start = stop
        self.points.extend(most)
        self.proposal.prepare(np.unique(values))
        work = sum(len(own) * 2 * REPLICATES * (stop - start) for own, start, stop in blocks) * self._cost
        self.work += work
        for block, summary in zip(blocks, in_parallel(self._summarised, blocks, work), strict=True):
            self._accumulate(*block, *summary)
        return estimate_from([self._sums[key] for key in wanted])

    def log_weights(self, values: Array, start: int, stop: int) -> Array:
        """Shape (values, points)."""
        offsets, log_density = bent = self._bent.get(start) or self.proposal.bent(self.points.block(start, stop))
        if stop <= 2 * self._first:
            self._bent[start] = bent
        step = max(1, _LARGEST_ARRAY // 4 // (self.target.size * len(log_density)))

        def weigh(own: Array) -> Array:
            z, log_factor = self.proposal.place(own, offsets)
            return self.target.log(own[None], z) + log_factor - log_density

        return np.concatenate([weigh(values[i : i + step]) for i in range(0, len(values), step)])

    def health(self, values: Array) -> tuple[float, float]:
        """The lowest effective share of the points and the highest Pareto k, at the nodes nearest to these values."""
        from arviz_stats.base import array_stats

        nodes = np.array([node for node, parts in self._kept.items() if len(parts) > 1 and np.ptp(parts[0]) > 0])
        efficiency, shape = 1.0, -math.inf
        for node in {nodes[np.abs(nodes - value).argmin()] for value in values} if nodes.size else ():
            pairs = max(pairs for known, pairs in self._sums if known == node)
            sums = self._sums[node, pairs]
            efficiency = min(efficiency, sums.effective / sums.count)
            log_weights = np.concatenate(self._kept[node])
            weights = np.exp(log_weights - log_weights.max())[None]
            shape = max(shape, float(array_stats.pareto_khat(weights, r_eff=1.0, tail="right")))
        return efficiency, shape

    def probe(self, value: float) -> float:
        """The effective share of a first batch of points at one node."""
        self(np.array([value]), np.ones(1, dtype=int))
        sums = self._sums[value, self._first]
        return sums.effective / sums.count

    def _block_end(self, start: int) -> int:
        longest = 2 ** max(1, int(math.log2(_LARGEST_ARRAY / (2 * REPLICATES * self.target.size))))
        return min(2 if not start else max(2 * start, self._first), (start // longest + 1) * longest)

    def _summarised(self, block: tuple[Array, int, int]) -> tuple[list[Sums], Array | None]:
        """A block's sums at each of its values, and the weights of the first blocks."""
        with np.errstate(all="ignore"):
            log_weights = self.log_weights(*block)
        return Sums.of(log_weights), log_weights if block[1] < _KEPT_PAIRS else None

    def _accumulate(self, values: Array, start: int, stop: int, all_sums: list[Sums], kept: Array | None) -> None:
        for i, (value, sums) in enumerate(zip(values.tolist(), all_sums, strict=True)):
            if kept is not None and math.isfinite(sums.squares):
                self._kept.setdefault(value, []).append(np.maximum(kept[i], -1e300))
            self._sums[value, stop] = self._sums[value, start] + sums if start else sums
