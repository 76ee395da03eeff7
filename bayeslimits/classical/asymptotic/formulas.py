"""The asymptotic formulas of Cowan, Cranmer, Gross and Vitells (2011), for a parameter that is held at zero or above.

q is twice the fall of the profile log-likelihood from its maximum, and counts as zero below the best fit. q_A is the
same for the Asimov data. CLs is expressed as the z for which CLs = 2 (1 - Phi(z)). That is zero without a signal, grows
almost linearly with it, and equals the root of q_A for the Asimov data themselves.
"""

import numpy as np
from scipy import special

from bayeslimits._core.checks import Array

SIGMAS = np.arange(-2.0, 3.0)
"""The bands of the expected limit."""
_LEAST = 1e-8
"""CLs tends to exp(-q / 2) as q_A vanishes. It is that near its limit at this q_A, and the formula keeps its digits."""


def exclusion(q: Array, q_asimov: Array) -> Array:
    """The z of CLs."""
    q = np.maximum(q, 0)
    root, expected = np.sqrt(q), np.sqrt(np.maximum(q_asimov, _LEAST))
    with_signal = np.where(root <= expected, root, (q + expected**2) / (2 * expected))
    log_cls = special.log_ndtr(-with_signal) - special.log_ndtr(expected - with_signal)
    # Data that are impossible at this value exclude it, and so does a signal that cannot be mistaken.
    return np.where(np.isinf(q), np.inf, -special.ndtri_exp(np.minimum(log_cls, 0) - np.log(2)))


def exclusion_at(levels: Array) -> Array:
    """The z at the limit of each level."""
    return -special.ndtri((1 - levels) / 2)


def band_roots(levels: Array) -> Array:
    """The root of q_A at each expected limit, shape (levels, bands)."""
    return SIGMAS - special.ndtri(np.outer(1 - levels, special.ndtr(SIGMAS)))


def gaussian_limits(pulls: Array, levels: Array) -> Array:
    """The limits (measurements, levels) in standard deviations. For a Gaussian the formulas are exact."""
    return pulls[:, None] - special.ndtri_exp(np.log1p(-levels) + special.log_ndtr(pulls)[:, None])
