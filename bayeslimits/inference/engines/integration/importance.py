"""Many nuisances, integrated by importance sampling with the same quasi-random points at every node."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from bayeslimits._core.checks import Array
from bayeslimits.inference.engines.integration.weights import REPLICATES, Sums, estimate_from
from bayeslimits.inference.proposals.single_mode import Sampler
from bayeslimits.parallel.threads import in_parallel
from bayeslimits.results.curve.adaptive_fit import Estimate

_SOBOL_DIMENSIONS = 128
_BITS = 30
# Pareto's k is fitted to the largest weights at a node, as many as ArviZ takes from a sample of this size.
_PARETO_SAMPLE = 2**14
_LARGEST_WEIGHTS = 3 * 2**7 + 1
# Weights whose tail looks heavier than this are either nearly equal, or refused.
_HEAVIEST_TAIL = 0.75
_WARY_WORK, _WARY_DOUBLINGS = 2e5, 10
_LARGEST_ARRAY = 2**19


@dataclass(frozen=True)
class Health:
    """Of some weights: their effective share, Pareto's k, and by what factor the scatter understates the error."""

    effective_share: float = 1.0
    pareto_k: float = 0.0
    understatement: float = 1.0

    @property
    def is_sound(self) -> bool:
        """Where the weights are mostly even, Pareto's k describes only a trace of them."""
        return self.effective_share >= 0.5 or (self.effective_share >= 0.01 and self.pareto_k <= 0.7)

    @property
    def is_doubtful(self) -> bool:
        """Whether the weights are uneven and have no variance, as far as can be told, but are not hopeless."""
        return self.pareto_k > 0.5 and 0.05 < self.effective_share < 0.85

    @property
    def may_recover(self) -> bool:
        """A tail can look heavy until more points reach its end."""
        return not self.is_sound and self.effective_share > 0.1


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

    def __init__(self, proposal: Sampler, rtol: float, rng: np.random.Generator, *, is_wary: bool = False) -> None:
        """If the density may have thin arms, which few points would miss altogether, it `is_wary` and takes more."""
        self.proposal, self.target = proposal, proposal.target
        self.tolerance = min(rtol, 1e-3) / 5
        self.points = Points(proposal.size, rng)
        cost = proposal.cost
        self.work = 0
        # A cheap model starts with more points, since Python's overhead would dwarf fewer.
        self._first = 2 ** int(np.clip(math.log2(3e4 / cost), 4 if self.target.full is self.target else 2, 7))
        if is_wary:
            self._first = max(self._first, 2 ** int(min(math.log2(_WARY_WORK / cost), _WARY_DOUBLINGS)))
        self._sums: dict[tuple[float, int], Sums] = {}
        self._largest: dict[float, Array] = {}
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
        work = sum(len(own) * 2 * REPLICATES * (stop - start) for own, start, stop in blocks) * self.proposal.cost
        self.work += work
        for block, summary in zip(blocks, in_parallel(self._summarised, blocks, work), strict=True):
            self._accumulate(*block, *summary)
        return estimate_from([self._sums[key] for key in wanted])

    def log_weights(self, values: Array, start: int, stop: int) -> Array:
        """Shape (values, points)."""
        offsets, log_density = transformed = self._bent.get(start) or self.proposal.transformed(
            self.points.block(start, stop)
        )
        if stop <= 2 * self._first:
            self._bent[start] = transformed
        step = max(1, _LARGEST_ARRAY // 4 // (self.target.size * len(log_density)))

        def weigh(own: Array) -> Array:
            z, log_factor = self.proposal.place(own, offsets)
            return self.target.log(own[None], z) + log_factor - log_density

        return np.concatenate([weigh(values[i : i + step]) for i in range(0, len(values), step)])

    def health(self, values: Array) -> Health:
        """The worst at the nodes nearest to these values."""
        from arviz_stats.base import array_stats

        nodes = np.array([node for node, largest in self._largest.items() if np.ptp(largest) > 0])
        nodes = nodes[np.array([(node, self._first) in self._sums for node in nodes], dtype=bool)]
        efficiency, shape, understatement = 1.0, -math.inf, 1.0
        for node in {nodes[np.abs(nodes - value).argmin()] for value in values} if nodes.size else ():
            pairs = max(pairs for known, pairs in self._sums if known == node)
            sums, largest = self._sums[node, pairs], self._largest[node]
            efficiency = min(efficiency, sums.effective / sums.count)
            weights = np.pad(np.exp(largest - largest.max()), (min(sums.count, _PARETO_SAMPLE) - len(largest), 0))
            shape = max(shape, own := float(array_stats.pareto_khat(weights[None], r_eff=1.0, tail="right")))
            if (own := min(own, _HEAVIEST_TAIL)) > 0.5:
                # The part of such a tail beyond the largest weight seen is k / (1 - k) times that weight.
                unseen = own / (1 - own) * math.exp(largest.max() - np.logaddexp.reduce(sums.weights))
                scatter = float(np.linalg.norm(estimate_from([sums]).scatter))
                understatement = max(understatement, min(math.hypot(1, unseen / (scatter + 1e-300)), own / (1 - own)))
        return Health(efficiency, shape, understatement)

    def probe(self, value: float) -> float:
        """The effective share of a first batch of points at one node."""
        self(np.array([value]), np.ones(1, dtype=int))
        sums = self._sums[value, self._first]
        return sums.effective / sums.count

    def _block_end(self, start: int) -> int:
        longest = 2 ** max(1, int(math.log2(_LARGEST_ARRAY / (2 * REPLICATES * self.target.size))))
        return min(2 if not start else max(2 * start, self._first), (start // longest + 1) * longest)

    def _summarised(self, block: tuple[Array, int, int]) -> tuple[list[Sums], Array]:
        """A block's sums at each of its values, and its largest weights."""
        with np.errstate(all="ignore"):
            log_weights = self.log_weights(*block)
        return Sums.of(log_weights), _largest(log_weights)

    def _accumulate(self, values: Array, start: int, stop: int, all_sums: list[Sums], largest: Array) -> None:
        for value, sums, own in zip(values.tolist(), all_sums, largest, strict=True):
            if math.isfinite(sums.squares):
                self._largest[value] = _largest(np.append(self._largest.get(value, []), np.maximum(own, -1e300)))
            self._sums[value, stop] = self._sums[value, start] + sums if start else sums


def _largest(log_weights: Array) -> Array:
    count = min(_LARGEST_WEIGHTS, log_weights.shape[-1])
    return np.partition(log_weights, -count, axis=-1)[..., -count:]
