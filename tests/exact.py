"""Slow, obvious answers that share no code with the engines."""

import numpy as np
from scipy import optimize, stats


def frozen(value):
    """A yield's prior as a SciPy distribution, from its documented meaning."""
    match type(value).__name__:
        case "LogNormal":
            s = np.sqrt(np.log1p((value.sd / value.mean) ** 2))
            return stats.lognorm(s, scale=value.mean * np.exp(-s * s / 2))
        case "Gamma":
            return stats.gamma((value.mean / value.sd) ** 2, scale=value.sd**2 / value.mean)
        case "Sideband":
            return stats.gamma(value.count + 1, scale=1 / value.tau)
    return stats.truncnorm((max(value.lower, 0) - value.mean) / value.sd, np.inf, value.mean, value.sd)


def grid(value, step=0.04):
    if isinstance(value, int | float):
        return np.array([float(value)]), np.ones(1)
    scores = np.arange(-8, 8, step)
    return frozen(value).ppf(stats.norm.cdf(scores)), stats.norm.pdf(scores)


def flat_limit(n, background, sensitivity, level):
    """Under a flat prior the tail beyond u is the mean of P(n or fewer | b + u S) / S."""
    (b, b_weights), (s, s_weights) = grid(background), grid(sensitivity)

    def tail(u):
        return b_weights @ stats.poisson.cdf(n, b[:, None] + u * s) @ (s_weights / s)

    unit = 1 / np.median(s)
    return unit * optimize.brentq(lambda u: tail(u * unit) / tail(0) - (1 - level), 0, 100 * (n + 10), xtol=1e-12)
