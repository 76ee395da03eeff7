"""Every outcome of a small counting experiment, with its probability.

P(n) is the mean over the nuisances' priors of prod_i Poisson(n_i | mean_i), taken at quasi-random points.
"""

import math

import numpy as np
from scipy.special import gammaln, ndtr, xlogy

from bayeslimits._core.checks import Array
from bayeslimits.inference.proposals.quick_integrals import normal_points
from bayeslimits.inference.toys.generate import CountingSimulator, Toys

_MOST_BINS, _MOST_OUTCOMES = 4, 3000
"""With more than these, a thousand toys cost less than the sum."""
_POINTS = 4096
"""The quasi-random points for the mean over the nuisances."""
_RARE_MEANS, _SIGMAS, _SPARE_COUNTS = 2e-4, 5, 4
"""The counts reach this many standard deviations past all but the rarest means, and a few more for a small mean."""
_NEGLIGIBLE = 1e-9
"""An outcome less likely than this moves no band."""


def enumerated(simulator: CountingSimulator, value: float) -> tuple[Toys, Array] | None:
    """Every set of counts and its probability, with nuisances drawn from their priors; None if too many."""
    if len(simulator.model.bins) > _MOST_BINS:
        return None
    size = len(simulator.constraints)
    scores = normal_points(size, _POINTS, np.random.default_rng(0)) if size else np.empty((0, 1))
    means = simulator.expected(value, simulator.at_quantiles(ndtr(scores)))
    if not (means := means[:, ~np.isnan(means).any(axis=0)]).size:
        return None
    least, most = np.quantile(means, [_RARE_MEANS, 1 - _RARE_MEANS], axis=1)
    first = np.floor(np.maximum(least - _SIGMAS * least**0.5, 0))
    last = np.ceil(most + _SIGMAS * most**0.5 + _SPARE_COUNTS)
    if math.prod(last - first + 1) > _MOST_OUTCOMES:
        return None
    ranges = [np.arange(start, stop + 1) for start, stop in zip(first, last, strict=True)]
    chances = [
        np.exp(xlogy(n[:, None], own) - own - gammaln(n + 1)[:, None]) for n, own in zip(ranges, means, strict=True)
    ]
    operands = [part for axis, own in enumerate(chances) for part in (own, [axis, len(chances)])]
    probabilities = np.einsum(*operands, list(range(len(chances)))).ravel() / means.shape[1]
    counts = np.array(np.meshgrid(*ranges, indexing="ij")).reshape(len(ranges), -1)
    possible = probabilities > _NEGLIGIBLE
    return Toys(counts[:, possible]), probabilities[possible]
