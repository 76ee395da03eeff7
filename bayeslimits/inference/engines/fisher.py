"""The Fisher information of one count whose nuisances are integrated out, for the reference prior.

I(mu) = sum over the counts n of p(n | mu) (d log p(n | mu) / d mu)². It is computed on a grid in log mu, with the
slope from a one-sided difference of second order, and joined by a spline. Beyond the grid it is a power law.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.special import ndtr

from bayeslimits._core.checks import Array
from bayeslimits._core.messages import ADVICE
from bayeslimits.errors import NotApplicableError
from bayeslimits.inference.engines.integration.quadrature import integrate
from bayeslimits.inference.laplace.approximation import LaplaceApproximation
from bayeslimits.inference.laplace.coarse_scans import MOST_NUISANCES
from bayeslimits.inference.modes.mode_path import feasible_start
from bayeslimits.inference.modes.newton import find_modes
from bayeslimits.inference.proposals.quick_integrals import about_modes, normal_points
from bayeslimits.inference.toys.generate import CountingSimulator
from bayeslimits.models.constraints import Free
from bayeslimits.parallel.threads import one_blas_thread

_COUNTS = 48
"""The counts in the sum at each value. Large counts are spaced out, since the sum is smooth there."""
_PLACES = np.concatenate([np.arange(-14.0, -4.0, 1.25), np.arange(-4.0, 3.0, 0.5), np.arange(3.0, 8.0, 1.0)])
"""The grid, in the logarithm of mu over the posterior's scale. It is densest where the posterior is."""
_LEVEL = 0.01
"""With any background the information levels off towards zero, so a slope below this is taken as none."""
_POINTS, _SIGMAS, _SPARE_COUNTS = 256, 6, 10
"""The points that sample the priors, and how far the nuisances and the counts are followed into their tails."""
_STEP = 0.005
"""The difference step moves the mean count by this share of its standard deviation."""
_MODE_TOLERANCE, _INTEGRAL_TOLERANCE = 1e-9, 1e-5
"""These are tight, because the differences magnify any error."""
_SMOOTH_COUNT = 20
"""If every likely count is above this, the sum may be taken as an integral."""


def marginal_information(laplace: LaplaceApproximation) -> Callable[[Array], Array]:
    """log I(mu), with I the mean square of d log p(n | mu) / d mu over the counts n."""
    model, coarse = laplace.density.model, laplace.coarse
    if not (len(model.bins) == 1 and model.is_linear and model.parameter.lower >= 0):
        raise NotApplicableError(
            "with nuisances, the reference prior is available only for one count and a signal strength. "
            f"{ADVICE}Use another prior"
        )
    if model.may_subtract:
        raise NotApplicableError(
            f"with nuisances, the reference prior needs yields that are not negative. {ADVICE}Use flat"
        )
    if any(isinstance(nuisance.constraint, Free) for nuisance in model.floating):
        raise NotApplicableError(
            f"the reference prior needs a proper prior on every nuisance. {ADVICE}Use another prior"
        )
    scale = abs(coarse.centre) + coarse.width
    with one_blas_thread():
        logs = _log_information(laplace, CountingSimulator(model), scale * np.exp(_PLACES))
    spline = make_interp_spline(_PLACES, logs, k=5)
    slopes = np.diff(logs)[[0, -1]] / np.diff(_PLACES)[[0, -1]]
    slopes[0] *= abs(slopes[0]) > _LEVEL

    def log_information(values: Array) -> Array:
        places = np.log(np.maximum(values / scale, 1e-300))
        inside = np.clip(places, _PLACES[0], _PLACES[-1])
        return spline(inside) + (places - inside) * np.where(places < inside, *slopes)

    return log_information


def _log_information(laplace: LaplaceApproximation, simulator: CountingSimulator, values: Array) -> Array:
    size, rng = laplace.density.size, np.random.default_rng(0)
    wide = simulator.at_quantiles(ndtr(np.clip(2 * normal_points(size, _POINTS, rng), -_SIGMAS, _SIGMAS)))
    typical = simulator.at_quantiles(ndtr(normal_points(size, _POINTS, rng)))
    counts, widths, steps = np.empty((len(values), _COUNTS)), np.empty((len(values), _COUNTS)), np.empty(len(values))
    for i, value in enumerate(values):
        means, usual = simulator.expected(value, wide)[0], simulator.expected(value, typical)[0]
        counts[i], widths[i] = _count_grid(float(np.nanmin(means)), float(np.nanmax(means)))
        mean, slope = np.nanmean(usual), np.nanmean(simulator.expected(2 * value, typical)[0] - usual) / value
        steps[i] = _STEP * min(math.sqrt(mean + np.nanvar(usual)), float(np.nanmedian(usual))) / abs(slope)

    shifted = values[:, None, None] + steps[:, None, None] * np.arange(3)[:, None] + 0 * counts[:, None]
    density, data = laplace.density.full.varying({"observed": (0 * shifted + counts[:, None]).reshape(1, -1)})
    rows = np.vstack([shifted.ravel(), data])
    starts = feasible_start(density, rows, np.zeros((size, rows.shape[1], 1)))
    modes = find_modes(density, rows, starts, None, _MODE_TOLERANCE)
    if size <= MOST_NUISANCES:
        log_p = integrate(density, rows, modes, np.full(rows.shape[1], _INTEGRAL_TOLERANCE))[0]
    else:
        log_p = about_modes(density, rows, modes, normal_points(size, 2 * _POINTS, rng))[0]
    here, next_, last = np.maximum(log_p, -1e4).reshape(shifted.shape).swapaxes(0, 1)
    scores = (2 * next_ - 1.5 * here - 0.5 * last) / steps[:, None]
    chances = np.exp(here - here.max(axis=1, keepdims=True)) * widths
    return np.log((chances * scores**2).sum(axis=1) / chances.sum(axis=1))


def _count_grid(least: float, most: float) -> tuple[Array, Array]:
    """Counts that span these means, and how many whole counts each stands for."""
    from scipy.optimize import brentq

    first, last = least - _SIGMAS * math.sqrt(least), most + _SIGMAS * math.sqrt(most) + _SPARE_COUNTS
    j = np.arange(float(_COUNTS))
    if first > _SMOOTH_COUNT:
        counts = np.geomspace(first, last, _COUNTS)
        return counts, counts
    if last < _COUNTS:
        return j, np.ones(_COUNTS)
    # Whole counts at first, then ever further apart.
    knee = brentq(lambda a: a * math.sinh(j[-1] / a) - last, 0.5, 1e5)
    return knee * np.sinh(j / knee), np.cosh(j / knee)
