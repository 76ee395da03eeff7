"""Sums of importance weights in independent replicates, and the estimate and error that follow from them."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.results.curve.adaptive_fit import Estimate

REPLICATES = 16


@dataclass(frozen=True)
class Sums:
    """log of the sum of the weights in each replicate and of all their squares, and how many there are."""

    weights: Array
    squares: float
    count: int

    @classmethod
    def of(cls, log_weights: Array) -> list[Sums]:
        """One for each row, whose points are ordered by replicate."""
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


def estimate_from(sums: list[Sums]) -> Estimate:
    replicates = np.array([own.weights for own in sums])
    totals = np.logaddexp.reduce(replicates, axis=1)
    with np.errstate(invalid="ignore"):
        scatter = np.nan_to_num(REPLICATES * np.exp(replicates - totals[:, None]) - 1)
    # The replicates are few, so their scatter is widened as Student's t would; collapsed weights hide more.
    scatter *= 1.1 / math.sqrt(REPLICATES * (REPLICATES - 1))
    effective = np.array([own.effective for own in sums])
    return Estimate(totals - np.log([own.count for own in sums]), np.where(effective < 10, 3 / effective, 0.0), scatter)
