"""Sums of importance weights in independent replicates: the estimate, its error, and the weights' health.

The effective share is `mean(w)^2 / mean(w^2)`. Pareto's k is the shape of the weights' upper tail, which has moments
only below the order `1 / k`.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.results.curve.adaptive_fit import Estimate

REPLICATES, _STUDENT_WIDENING = 16, 1.1
"""The replicates are few, so their scatter is widened as Student's t would."""
_FEWEST_EFFECTIVE, _COLLAPSED_ERROR = 10, 3
"""With fewer effective points the scatter means little, and the error is taken as so many of those points."""
_INFINITE_VARIANCE, _SOUND_K = 0.5, 0.7
"""Past the first k, weights have no variance. Past the second, their mean converges too slowly to be used."""
_INFINITE_SKEWNESS = 1 / 3
"""Past this k, a sample that lacks the rare large weights has both too low a mean and too small a scatter."""
_LEAST_SHARE, _EVEN_SHARE = 0.01, 0.5
"""Below the first effective share weights are refused. Above the second, Pareto's k describes only a trace of them."""
_DOUBTFUL_SHARES, _RECOVERABLE_SHARE = (0.05, 0.85), 0.1
"""The shares at which a proposal with longer tails may help, and above which more points may. These are empirical."""
_PARETO_SAMPLE, _LARGEST_WEIGHTS = 2**14, 3 * 2**7 + 1
"""Pareto's k is fitted to the largest weights at a node, as many as ArviZ takes from a sample of this size."""
_HEAVIEST_TAIL = 0.75
"""Weights whose tail looks heavier than this are either nearly equal, or refused."""


@dataclass(frozen=True)
class Sums:
    """The log of the sum of the weights in each replicate, that of all their squares, and their number."""

    weights: Array
    squares: float
    count: int

    @classmethod
    def of(cls, log_weights: Array) -> list[Sums]:
        """Sum each row, whose points are ordered by replicate."""
        top = np.maximum(log_weights.max(axis=1, keepdims=True), -1e300)
        weights = np.exp(log_weights - top)
        with np.errstate(divide="ignore"):
            sums = np.log(weights.reshape(len(weights), REPLICATES, -1).sum(axis=2)) + top
            squares = np.log((weights * weights).sum(axis=1)) + 2 * top[:, 0]
        return [cls(own, square, weights.shape[1]) for own, square in zip(sums, squares, strict=True)]

    def __add__(self, other: Sums) -> Sums:
        squares = np.logaddexp(self.squares, other.squares)
        return Sums(np.logaddexp(self.weights, other.weights), squares, self.count + other.count)

    @property
    def effective(self) -> float:
        """The number of equal weights that would do as well; infinite if all are zero, which leaves no doubt."""
        total = np.logaddexp.reduce(self.weights)
        return math.exp(2 * total - self.squares) if math.isfinite(total) else math.inf


@dataclass(frozen=True)
class Health:
    """The effective share of some weights, Pareto's k, and the factor by which their scatter understates the error."""

    effective_share: float = 1.0
    pareto_k: float = 0.0
    understatement: float = 1.0

    @classmethod
    def worst(cls, nodes: Iterable[tuple[Sums, Array]]) -> Health:
        """Give the worst figures of some nodes, from each one's sums and its `largest_of` the log-weights."""
        from arviz_stats.base import array_stats

        efficiency, shape, understatement = 1.0, -math.inf, 1.0
        for sums, largest in nodes:
            efficiency = min(efficiency, sums.effective / sums.count)
            weights = np.pad(np.exp(largest - largest.max()), (min(sums.count, _PARETO_SAMPLE) - len(largest), 0))
            shape = max(shape, own := float(array_stats.pareto_khat(weights[None], r_eff=1.0, tail="right")))
            if (own := min(own, _HEAVIEST_TAIL)) > _INFINITE_VARIANCE:
                # The part of such a tail beyond the largest weight seen is k / (1 - k) times that weight.
                unseen = own / (1 - own) * math.exp(largest.max() - np.logaddexp.reduce(sums.weights))
                scatter = float(np.linalg.norm(estimate_from([sums]).scatter))
                understatement = max(understatement, min(math.hypot(1, unseen / (scatter + 1e-300)), own / (1 - own)))
        return cls(efficiency, shape, understatement)

    @property
    def is_sound(self) -> bool:
        return self.effective_share >= (_LEAST_SHARE if self.pareto_k <= _SOUND_K else _EVEN_SHARE)

    @property
    def is_doubtful(self) -> bool:
        """Whether the weights are uneven and have a heavy tail, but are not hopeless."""
        return self.pareto_k > _INFINITE_SKEWNESS and _DOUBTFUL_SHARES[0] < self.effective_share < _DOUBTFUL_SHARES[1]

    @property
    def may_recover(self) -> bool:
        """A tail can look heavy until more points reach its end."""
        return not self.is_sound and self.effective_share > _RECOVERABLE_SHARE


def largest_of(log_weights: Array) -> Array:
    """Keep those along the last axis to which Pareto's k is fitted."""
    count = min(_LARGEST_WEIGHTS, log_weights.shape[-1])
    return np.partition(log_weights, -count, axis=-1)[..., -count:]


def estimate_from(sums: list[Sums]) -> Estimate:
    replicates = np.array([own.weights for own in sums])
    totals = np.logaddexp.reduce(replicates, axis=1)
    with np.errstate(invalid="ignore"):
        scatter = np.nan_to_num(REPLICATES * np.exp(replicates - totals[:, None]) - 1)
    scatter *= _STUDENT_WIDENING / math.sqrt(REPLICATES * (REPLICATES - 1))
    effective = np.array([own.effective for own in sums])
    errors = np.where(effective < _FEWEST_EFFECTIVE, _COLLAPSED_ERROR / effective, 0.0)
    return Estimate(totals - np.log([own.count for own in sums]), errors, scatter)
