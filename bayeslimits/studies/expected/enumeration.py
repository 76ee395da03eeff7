"""What a counting experiment may see: how its counts fluctuate, and every outcome with its probability."""

import math

import numpy as np
from scipy.special import gammaln, ndtr, xlogy

from bayeslimits._core.checks import Array
from bayeslimits.inference.proposals.quick_integrals import normal_points
from bayeslimits.inference.toys.generate import CountingSimulator, Toys
from bayeslimits.models.constraints import Free

_MOST_OUTCOMES = 3000


def linear_estimate(generator: CountingSimulator, value: float, towards: float) -> tuple[Array, Array]:
    """The weights of the counts that best tell `value` from `towards`, if the nuisances act linearly.

    With them comes the mean change in the counts at `value` when their weighted sum is one standard deviation high.
    """
    counts, size = generator.asimov(value), len(generator.constraints)
    signal = np.nan_to_num(generator.expected(towards, generator.nominal)[:, 0] - counts)
    is_free = np.array([isinstance(constraint, Free) for constraint in generator.constraints.values()], dtype=bool)
    ends = generator.at_quantiles(np.tile(ndtr([-1.0, 1.0]), (size, 1)))
    ends[is_free] *= [0.99, 1.01]
    effects = np.zeros((len(counts), size))
    for sign, end in zip((-1, 1), ends.T, strict=True) if size else ():
        moved = generator.expected(value, np.where(np.eye(size, dtype=bool), end[:, None], generator.nominal))
        effects += sign * np.nan_to_num(moved - counts[:, None]) / 2
    # The fit treats a free factor as unknown, though the toys hold it still.
    noise = np.sqrt(counts + np.abs(signal) / 2 + 1e-300)
    design = np.vstack([effects / noise[:, None], np.diag(np.where(is_free, 1e-4, 1.0))])
    wanted = np.append(signal / noise, np.zeros(size))
    weights = (wanted - design @ np.linalg.lstsq(design, wanted)[0])[: len(counts)] / noise
    covariance = counts * weights + effects[:, ~is_free] @ (weights @ effects[:, ~is_free])
    return weights, covariance / math.sqrt(max(weights @ covariance, 1e-300))


def enumerated(generator: CountingSimulator, value: float) -> tuple[Toys, Array] | None:
    """Every set of counts and its probability, with nuisances drawn from their priors; None if too many."""
    if len(generator.model.bins) > 4:
        return None
    size = len(generator.constraints)
    scores = normal_points(size, 4096, np.random.default_rng(0)) if size else np.empty((0, 1))
    means = generator.expected(value, generator.at_quantiles(ndtr(scores)))
    if not (means := means[:, ~np.isnan(means).any(axis=0)]).size:
        return None
    least, most = np.quantile(means, [2e-4, 1 - 2e-4], axis=1)
    first, last = np.floor(np.maximum(least - 5 * least**0.5, 0)), np.ceil(most + 5 * most**0.5 + 4)
    if math.prod(last - first + 1) > _MOST_OUTCOMES:
        return None
    ranges = [np.arange(start, stop + 1) for start, stop in zip(first, last, strict=True)]
    chances = [
        np.exp(xlogy(n[:, None], own) - own - gammaln(n + 1)[:, None]) for n, own in zip(ranges, means, strict=True)
    ]
    operands = [part for axis, own in enumerate(chances) for part in (own, [axis, len(chances)])]
    probabilities = np.einsum(*operands, list(range(len(chances)))).ravel() / means.shape[1]
    counts = np.array(np.meshgrid(*ranges, indexing="ij")).reshape(len(ranges), -1)
    possible = probabilities > 1e-9
    return Toys(counts[:, possible]), probabilities[possible]
