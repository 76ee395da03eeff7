"""Asymptotic CLs from plain grids, with NumPy and SciPy alone."""

import numpy as np
from scipy import optimize, special, stats

ALPHA = 0.05


def log_poisson(counts, means):
    """Summed over the bins, which are the first axis. It is minus infinity where a mean is negative."""
    with np.errstate(all="ignore"):
        terms = [np.where(m < 0, -np.inf, special.xlogy(n, np.abs(m)) - m) for n, m in zip(counts, means, strict=True)]
    return sum(terms)


def grid_cls(counts, means, log_constraint, grids, values):
    """The observed 95% limit, the five expected ones and the significance.

    `means(mu, *nuisances)` lists the bins' means, and `log_constraint(nuisances, centres)` is the constraints' term
    when they peak at `centres`, or as stated if that is None. `values` must reach past every limit.
    """
    nuisances = np.meshgrid(*grids, indexing="ij")

    def profile(data, centres):
        term = log_constraint(nuisances, centres)
        return lambda mu: log_poisson(data, means(mu, *nuisances)) + term

    real = profile(counts, None)
    fitted = [own.flat[np.argmax(real(0.0))] for own in nuisances]
    asimov = profile([max(float(mean), 0) for mean in means(0.0, *fitted)], fitted)
    heights = np.array([np.max(real(mu)) for mu in values])
    peak = heights.argmax()
    ends = values[max(peak - 1, 0)], values[peak + 1]
    found = optimize.minimize_scalar(lambda mu: -np.max(real(mu)), bounds=ends, options={"xatol": 1e-8})
    best, top = (found.x, -found.fun) if -found.fun > heights[peak] else (values[peak], heights[peak])

    def root_q_asimov(mu):
        return np.sqrt(max(2 * (np.max(asimov(0.0)) - np.max(asimov(mu))), 1e-9))

    def cls(mu):
        if mu <= best:
            return 1.0
        q, a = max(2 * (top - np.max(real(mu))), 0), root_q_asimov(mu)
        if q <= a**2:
            return stats.norm.sf(q**0.5) / stats.norm.cdf(a - q**0.5)
        return np.exp(stats.norm.logsf((q + a**2) / (2 * a)) - stats.norm.logsf((q - a**2) / (2 * a)))

    def last_root(function):
        last = next(i for i in reversed(range(len(values))) if function(values[i]) > 0)
        return optimize.brentq(function, values[last], values[last + 1], rtol=1e-6)

    targets = [n + stats.norm.isf(ALPHA * stats.norm.cdf(n)) for n in range(-2, 3)]
    expected = [last_root(lambda mu, target=target: target - root_q_asimov(mu)) for target in targets]
    return last_root(lambda mu: cls(mu) - ALPHA), expected, np.sqrt(2 * (top - heights[0]))


def unit_normals(nuisances, centres):
    return sum(-0.5 * (x - centre) ** 2 for x, centre in zip(nuisances, centres or [0] * len(nuisances), strict=True))


def unconstrained(nuisances, centres):
    return 0.0


def lnn(x, down, up):
    """Combine's asymmetric lognormal factor."""
    u = np.clip(2 * x, -1, 1)
    return np.exp(x * (np.log(up / down) + (3 * u**5 - 10 * u**3 + 15 * u) / 8 * np.log(up * down)) / 2)
