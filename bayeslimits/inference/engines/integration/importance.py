"""Many nuisances, integrated by importance sampling with the same quasi-random points at every node.

`L(mu)` is the mean of the weights `p(mu, z) / q(z | mu)` over points from a proposal `q`. Sharing the points makes
the errors at neighbouring nodes nearly equal, so most of them cancel in a quantile.
"""

import math
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits._core.defaults import DEFAULT_RTOL
from bayeslimits.inference.engines.integration.sobol import SobolBlocks
from bayeslimits.inference.engines.integration.weights import REPLICATES, Health, Sums, estimate_from, largest_of
from bayeslimits.inference.proposals.single_mode import Sampler
from bayeslimits.parallel.threads import in_parallel
from bayeslimits.results.curve.adaptive_fit import Estimate

_INTERPOLATION_SHARE = 0.2
"""The share of the wanted error that interpolation between the nodes may use up."""
_FIRST_WORK, _FEWEST_DOUBLINGS, _FEWEST_PER_BIN, _MOST_DOUBLINGS = 3e4, 4, 2, 7
"""A cheap model starts with more points, since Python's overhead would dwarf fewer. Each replicate's first pairs
compute about so many numbers, and their count lies between these powers of two."""
_WARY_WORK, _WARY_DOUBLINGS = 2e5, 10
"""The same where the density may have thin arms, which few points would miss altogether."""
_LARGEST_ARRAY = 2**19
"""Larger arrays fall out of the processor's cache."""


class Importance:
    """An `Integrator`. `work` counts the numbers that it has computed."""

    noisy = True

    def __init__(self, proposal: Sampler, rtol: float, rng: np.random.Generator, *, is_wary: bool = False) -> None:
        self.proposal, self.target = proposal, proposal.target
        self.tolerance = min(rtol, DEFAULT_RTOL) * _INTERPOLATION_SHARE
        self.points = SobolBlocks(proposal.size, rng)
        self.work, cost = 0, proposal.cost
        fewest = _FEWEST_DOUBLINGS if self.target.full is self.target else _FEWEST_PER_BIN
        self._first = 2 ** int(np.clip(math.log2(_FIRST_WORK / cost), fewest, _MOST_DOUBLINGS))
        if is_wary:
            self._first = max(self._first, 2 ** int(min(math.log2(_WARY_WORK / cost), _WARY_DOUBLINGS)))
        self._sums: dict[tuple[float, int], Sums] = {}
        self._largest: dict[float, Array] = {}
        self._offsets: dict[int, tuple[Any, Array]] = {}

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
        work = sum(len(own) * 2 * REPLICATES * (stop - start) for own, start, stop in blocks) * self.proposal.cost
        self.work += work
        for block, summary in zip(blocks, in_parallel(self._summarised, blocks, work), strict=True):
            self._accumulate(*block, *summary)
        return estimate_from([self._sums[key] for key in wanted])

    def log_weights(self, values: Array, start: int, stop: int) -> Array:
        """Weigh one block of points at each value, with shape (values, points)."""
        offsets, log_density = self._offsets.get(start) or self.proposal.transformed(self.points.block(start, stop))
        if stop <= 2 * self._first:
            self._offsets[start] = offsets, log_density
        step = max(1, _LARGEST_ARRAY // 4 // (self.target.size * len(log_density)))

        def weigh(own: Array) -> Array:
            z, log_factor = self.proposal.place(own, offsets)
            return self.target.log(own[None], z) + log_factor - log_density

        return np.concatenate([weigh(values[i : i + step]) for i in range(0, len(values), step)])

    def health(self, values: Array) -> Health:
        """Give the worst health at the nodes nearest to these values."""
        nodes = np.array([node for node, largest in self._largest.items() if np.ptp(largest) > 0])
        nodes = nodes[np.array([(node, self._first) in self._sums for node in nodes], dtype=bool)]
        nearest = {nodes[np.abs(nodes - value).argmin()] for value in values} if nodes.size else set()
        pairs = {node: max(pairs for known, pairs in self._sums if known == node) for node in nearest}
        return Health.worst((self._sums[node, pairs[node]], self._largest[node]) for node in nearest)

    def probe(self, value: float) -> float:
        """Give the effective share of a first batch of points at one node."""
        self(np.array([value]), np.ones(1, dtype=int))
        sums = self._sums[value, self._first]
        return sums.effective / sums.count

    def _block_end(self, start: int) -> int:
        longest = 2 ** max(1, int(math.log2(_LARGEST_ARRAY / (2 * REPLICATES * self.target.size))))
        return min(2 if not start else max(2 * start, self._first), (start // longest + 1) * longest)

    def _summarised(self, block: tuple[Array, int, int]) -> tuple[list[Sums], Array]:
        """Give a block's sums at each of its values, and its largest weights."""
        with np.errstate(all="ignore"):
            log_weights = self.log_weights(*block)
        return Sums.of(log_weights), largest_of(log_weights)

    def _accumulate(self, values: Array, start: int, stop: int, all_sums: list[Sums], largest: Array) -> None:
        for value, sums, own in zip(values.tolist(), all_sums, largest, strict=True):
            if math.isfinite(sums.squares):
                self._largest[value] = largest_of(np.append(self._largest.get(value, []), np.maximum(own, -1e300)))
            self._sums[value, stop] = self._sums[value, start] + sums if start else sums
