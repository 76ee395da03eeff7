"""The distribution of a parameter that takes whole values."""

import math

import numpy as np

from bayeslimits._core.checks import Array, ArrayFunction
from bayeslimits.errors import NoAnswerError
from bayeslimits.results.univariate.continuous import Divergence, Pieces, checked

_ALL_LISTED, _DEPTH, _MOST_VALUES = 1000, 45, 2_000_000
"""A range of over 1000 values is cut to where the log-probability is within 45 of its peak, and must then fit."""
_ROUNDING = 1e-13
"""A sum of probabilities that misses a level by less than this has reached it."""


class TooManyValuesError(NoAnswerError):
    """The distribution is too wide to be listed."""


class Lattice:
    """A list of probabilities, with the methods of `Distribution`. An interval holds at least its level."""

    error = 1e-14

    def __init__(self, log_density: ArrayFunction, lower: float, upper: float, landmarks: Array) -> None:
        lower, upper = math.ceil(lower), math.floor(upper)
        if upper - lower > _ALL_LISTED:
            probes = np.unique(np.clip(np.rint(np.append(landmarks, [lower, upper])), lower, upper))
            weights = checked(log_density(probes), probes) + np.log(np.gradient(probes))
            held = np.flatnonzero(weights >= weights.max() - _DEPTH)
            ends = int(probes[max(held[0] - 1, 0)]), int(probes[min(held[-1] + 1, len(probes) - 1)])
            if ends[1] - ends[0] > _MOST_VALUES:
                raise TooManyValuesError(
                    f"the posterior spreads over more than {_MOST_VALUES:,} integers; treat the parameter as continuous"
                )
            lower, upper = ends
        self.lower, self.upper = float(lower), float(upper)
        self.nodes = np.arange(lower, upper + 1, dtype=float)
        heights = checked(log_density(self.nodes), self.nodes)
        if np.isposinf(heights).any():
            raise Divergence(float(self.nodes[heights.argmax()]))
        if not np.isfinite(heights).any():
            raise NoAnswerError("no whole value of the parameter has both a prior and a likelihood above zero")
        self.log_total = float(np.logaddexp.reduce(heights))
        self.weights = np.exp(heights - self.log_total)
        self._below = np.cumsum(self.weights)
        self.mode = float(self.nodes[heights.argmax()])

    def pdf(self, values: Array) -> Array:
        place = np.searchsorted(self.nodes[:-1], values)
        return np.where(self.nodes[place] == values, self.weights[place], 0.0)

    def cdf(self, values: Array) -> Array:
        return np.append(0, self._below)[np.searchsorted(self.nodes, values, side="right")]

    def quantile(self, probabilities: Array) -> Array:
        return self.nodes[np.searchsorted(self._below[:-1], np.maximum(probabilities - _ROUNDING, 1e-300))]

    def at_least(self, probability: float) -> float:
        return float(self.nodes[np.searchsorted(self._below[:-1], 1 - probability + _ROUNDING, side="right")])

    def densest(self, level: float) -> Pieces:
        order = np.argsort(-self.weights, kind="stable")
        chosen = np.sort(self.nodes[order[: np.searchsorted(np.cumsum(self.weights[order]), level - _ROUNDING) + 1]])
        runs = np.split(chosen, np.flatnonzero(np.diff(chosen) > 1) + 1)
        return tuple((float(run[0]), float(run[-1])) for run in runs)
