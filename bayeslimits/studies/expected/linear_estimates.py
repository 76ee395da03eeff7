"""The weighted sum of the data that best tells two values of the parameter apart.

This is Fisher's linear discriminant: the weights are C^-1 d, where d is the change in the data's means between the
two values and C is the data's covariance. It ranks toys cheaply, and says in which direction Asimov counts fluctuate.
"""

import math

import numpy as np
from scipy.special import ndtr

from bayeslimits._core.checks import Array
from bayeslimits.inference.toys.generate import CountingSimulator
from bayeslimits.inference.toys.linearised import Sets

_FREE_STEP, _FREE_WEIGHT = 0.01, 1e-4
"""A free factor has no standard deviation. It is moved by this share, under a prior so weak as not to matter."""


def fluctuation(simulator: CountingSimulator, value: float, towards: float) -> Array:
    """The mean change in the counts at `value` when their weighted sum is one standard deviation high.

    The weights are those that best tell `value` from `towards`, if the nuisances act linearly.
    """
    counts, size = simulator.asimov(value), len(simulator.constraints)
    signal = np.nan_to_num(simulator.expected(towards, simulator.nominal)[:, 0] - counts)
    sets = Sets(simulator.model, simulator.constraints)
    ends = simulator.at_quantiles(np.tile(ndtr([-1.0, 1.0]), (size, 1)))
    ends[sets.is_free] *= [1 - _FREE_STEP, 1 + _FREE_STEP]
    effects = np.zeros((len(counts), len(sets.members.T)))
    for sign, end in zip((-1, 1), ends.T, strict=True) if size else ():
        moved = simulator.expected(value, np.where(sets.members, end[:, None], simulator.nominal))
        effects += sign * np.nan_to_num(moved - counts[:, None]) / 2
    is_free = sets.is_free[sets.shared]
    effects, own = np.hsplit(effects, [len(is_free)])
    variances = counts + (own**2).sum(axis=1)
    # The fit treats a free factor as unknown, though the toys hold it still.
    noise = np.sqrt(variances + np.abs(signal) / 2 + 1e-300)
    design = np.vstack([effects / noise[:, None], np.diag(np.where(is_free, _FREE_WEIGHT, 1.0))])
    wanted = np.append(signal / noise, np.zeros(len(is_free)))
    weights = (wanted - design @ np.linalg.lstsq(design, wanted)[0])[: len(counts)] / noise
    covariance = variances * weights + effects[:, ~is_free] @ (weights @ effects[:, ~is_free])
    return covariance / math.sqrt(max(weights @ covariance, 1e-300))


def from_toys(here: Array, there: Array) -> Array:
    """The weights of the data that best tell two sets of toys (data, toys) apart, by regression."""
    data = np.hstack([here, there])
    # The data may be in different units, and least squares would drop the small ones.
    spreads = np.where(np.ptp(data, axis=1) > 0, data.std(axis=1), np.inf)
    labels = np.repeat([-1.0, 1.0], [here.shape[1], there.shape[1]])
    return np.linalg.lstsq((data.T - data.mean(axis=1)) / spreads, labels)[0] / spreads
