"""The Fisher information of one count whose nuisances are integrated out, for the reference prior."""

import math
from collections.abc import Callable

import numpy as np
from scipy.interpolate import make_interp_spline

from bayeslimits._core.checks import Array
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
_PLACES = np.concatenate([np.arange(-14.0, -4.0, 1.25), np.arange(-4.0, 3.0, 0.5), np.arange(3.0, 8.0, 1.0)])


def marginal_information(laplace: LaplaceApproximation) -> Callable[[Array], Array]:
    """log I(mu), with I the mean square of d log p(n | mu) / d mu over the counts n."""
    model, coarse = laplace.density.model, laplace.coarse
    if not (len(model.bins) == 1 and model.is_linear and model.parameter.lower >= 0):
        raise NotApplicableError(
            "with nuisances, the reference prior is available for one count and a signal strength; use jeffreys"
        )
    if model.may_subtract:
        raise NotApplicableError("with nuisances, the reference prior needs yields that are not negative; use flat")
    if any(isinstance(nuisance.constraint, Free) for nuisance in model.floating):
        raise NotApplicableError("the reference prior needs a proper prior on every nuisance; use jeffreys")
    scale = abs(coarse.centre) + coarse.width
    with one_blas_thread():
        logs = _log_information(laplace, CountingSimulator(model), scale * np.exp(_PLACES))
    spline = make_interp_spline(_PLACES, logs, k=5)
    slopes = np.diff(logs)[[0, -1]] / np.diff(_PLACES)[[0, -1]]
    # With any background the information levels off at zero.
    slopes[0] *= abs(slopes[0]) > 0.01

    def log_information(values: Array) -> Array:
        places = np.log(np.maximum(values / scale, 1e-300))
        inside = np.clip(places, _PLACES[0], _PLACES[-1])
        return spline(inside) + (places - inside) * np.where(places < inside, *slopes)

    return log_information


def _log_information(laplace: LaplaceApproximation, simulator: CountingSimulator, values: Array) -> Array:
    from scipy.special import ndtr

    size, rng = laplace.density.size, np.random.default_rng(0)
    wide = simulator.at_quantiles(ndtr(np.clip(2 * normal_points(size, 256, rng), -6, 6)))
    typical = simulator.at_quantiles(ndtr(normal_points(size, 256, rng)))
    counts, widths, steps = np.empty((len(values), _COUNTS)), np.empty((len(values), _COUNTS)), np.empty(len(values))
    for i, value in enumerate(values):
        means, usual = simulator.expected(value, wide)[0], simulator.expected(value, typical)[0]
        counts[i], widths[i] = _count_grid(float(np.nanmin(means)), float(np.nanmax(means)))
        mean, slope = np.nanmean(usual), np.nanmean(simulator.expected(2 * value, typical)[0] - usual) / value
        steps[i] = 0.005 * min(math.sqrt(mean + np.nanvar(usual)), float(np.nanmedian(usual))) / abs(slope)

    shifted = values[:, None, None] + steps[:, None, None] * np.arange(3)[:, None] + 0 * counts[:, None]
    density, data = laplace.density.full.varying({"observed": (0 * shifted + counts[:, None]).reshape(1, -1)})
    rows = np.vstack([shifted.ravel(), data])
    modes = find_modes(density, rows, feasible_start(density, rows, np.zeros((size, rows.shape[1], 1))), None, 1e-9)
    if size <= MOST_NUISANCES:
        log_p = integrate(density, rows, modes, np.full(rows.shape[1], 1e-5))[0]
    else:
        log_p = about_modes(density, rows, modes, normal_points(size, 512, rng))[0]
    here, next_, last = np.maximum(log_p, -1e4).reshape(shifted.shape).swapaxes(0, 1)
    scores = (2 * next_ - 1.5 * here - 0.5 * last) / steps[:, None]
    chances = np.exp(here - here.max(axis=1, keepdims=True)) * widths
    return np.log((chances * scores**2).sum(axis=1) / chances.sum(axis=1))


def _count_grid(least: float, most: float) -> tuple[Array, Array]:
    """Counts that span these means, and how many whole counts each stands for."""
    from scipy.optimize import brentq

    first, last, j = least - 6 * math.sqrt(least), most + 6 * math.sqrt(most) + 10, np.arange(float(_COUNTS))
    if first > 20:
        counts = np.geomspace(first, last, _COUNTS)
        return counts, counts
    if last < _COUNTS:
        return j, np.ones(_COUNTS)
    # Whole counts at first, then ever further apart.
    bend = brentq(lambda a: a * math.sinh(j[-1] / a) - last, 0.5, 1e5)
    return bend * np.sinh(j / bend), np.cosh(j / bend)
