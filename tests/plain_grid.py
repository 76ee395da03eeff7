"""Upper limits by summing over a plain grid, with NumPy and SciPy alone."""

import numpy as np
from scipy import special, stats


def cells(lower, upper, count=600):
    """The midpoints of equal cells."""
    return lower + (upper - lower) * (np.arange(count) + 0.5) / count


def poisson(counts, means):
    """The chance of these counts, each with its own array of means. It is zero where a mean is negative."""
    chance = 1.0
    for count, mean in zip(np.atleast_1d(counts), means if np.ndim(counts) else [means], strict=True):
        size = np.abs(mean)
        chance = chance * np.exp(special.xlogy(count, size) - size - special.gammaln(count + 1)) * (mean >= 0)
    return chance


def normal(x, mean=0.0, sd=1.0):
    return stats.norm.pdf(x, mean, sd)


def grid_limit(density, signal, *nuisances):
    """The 95% upper limit on the first argument of `density`, given the `cells` of each argument."""
    others = np.meshgrid(*nuisances, indexing="ij", sparse=True)
    return limit_of(signal, np.array([np.sum(density(value, *others)) for value in signal]))


def limit_of(signal, masses):
    edges = signal + (signal[1] - signal[0]) / 2
    return float(np.interp(0.95, np.cumsum(masses) / masses.sum(), edges))
