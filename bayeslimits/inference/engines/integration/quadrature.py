"""One or two nuisances, integrated by the trapezoid rule about their mode until it has converged.

Along each axis of the mode's covariance the points lie at `3 sinh(t / 3)` standard deviations, with even steps in
`t`, so they spread out exponentially and hold any tail. The rule is compared with those of twice and four times the
step, and with its own rim, and is refined or widened accordingly.
"""

from functools import cache

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.density import LogDensity
from bayeslimits.inference.logdensity.restricted import Restricted
from bayeslimits.inference.modes.mode_path import ModePath
from bayeslimits.inference.modes.newton import Modes, find_modes
from bayeslimits.results.curve.adaptive_fit import Estimate

TOLERANCE = 2e-7
"""This error in log L keeps a limit within 1e-6 of the posterior's width."""
_FIRST_STEP, _FIRST_HALF, _WIDEST = 0.45, 16, 100
"""The first rule suffices for a Gaussian. No rule reaches past this `t`, which is 4e14 standard deviations."""
_MOST_HALF, _MOST_POINTS = {1: 2**15, 2: 256}, 2**21
"""The most points on half an axis, for one and for two nuisances, and the most in memory at once."""
_MOST_SLACK, _WORST_ERROR = 11, 50
"""In the log: how far the tolerance widens down a tail, and the error past which a value is simply unknown."""
_LINE_TOLERANCE, _WIDEST_LINE = 1e-6, 100
"""Each line of a curved grid is centred this precisely, so that the grid stays smooth, and widened at most so much."""


@cache
def _rule(step: float, half: int) -> tuple[Array, Array]:
    """Give the points, in standard deviations, and their log-weights."""
    t = step * np.arange(-half, half + 1) / 3
    return 3 * np.sinh(t), np.log(step * np.cosh(t))


class Quadrature:
    """An `Integrator` about one mode. `top` is the peak of log L."""

    tolerance, noisy = TOLERANCE, True

    def __init__(self, mode_path: ModePath, top: float) -> None:
        self._mode_path, self._top = mode_path, top
        self._known: dict[float, tuple[float, float, float]] = {}

    def __call__(self, values: Array, efforts: Array) -> Estimate:
        drops = self._top - self._mode_path.at(values).value
        wanted = self.tolerance / 4 * np.where(efforts > 0, 1, np.exp(np.clip(drops / 2, 0, _MOST_SLACK)))
        pairs = zip(values.tolist(), wanted.tolist(), strict=True)
        if new := dict(sorted(((x, aim) for x, aim in pairs if aim < self._known.get(x, [1])[0]), reverse=True)):
            points, aims = np.array(list(new)), np.array(list(new.values()))
            results = integrate(self._mode_path.target, points[None], self._mode_path.at(points), aims)
            self._known |= dict(zip(new, zip(aims, *results, strict=True), strict=True))
        _, log_l, errors = np.array([self._known[value] for value in values.tolist()]).T
        return Estimate(log_l, errors, np.zeros((len(values), 0)))


def integrate(target: LogDensity, rows: Array, modes: Modes, wanted: Array) -> tuple[Array, Array]:
    """Give the log of each row's integral and a bound on its error, which is below `wanted` if the rule allows."""
    log_l, errors = np.full(rows.shape[1], -np.inf), np.zeros(rows.shape[1])
    feasible = np.flatnonzero(np.isfinite(modes.value))
    pending = [(feasible, _FIRST_STEP, _FIRST_HALF)]
    while pending:
        chosen, step, half = pending.pop()
        if len(chosen) > (most := max(1, _MOST_POINTS // (2 * half + 1) ** target.size)):
            pending += [(chosen[start : start + most], step, half) for start in range(0, len(chosen), most)]
        elif len(chosen):
            sums = _sums(target, rows[:, chosen], modes[chosen], step, half)
            with np.errstate(invalid="ignore", over="ignore"):
                fine, coarse, coarser, rim = sums
                change, before = (np.nan_to_num(np.abs(other - fine), nan=0.0) for other in (coarse, coarser))
                # Halving the step gains at least as much as it did last time; a kink limits the gain to eight.
                stepping = change * np.clip(2 * change / (before + 1e-300), 1 / 8, 1)
                cut = np.nan_to_num(np.exp(rim - fine))
            log_l[chosen], errors[chosen] = fine, np.minimum(stepping + cut, _WORST_ERROR)
            failing = errors[chosen] > wanted[chosen] + 1e-14 * np.abs(fine)
            wider = failing & (cut > stepping) & (step * half < _WIDEST)
            if (grown := half + 4 * (half // 8)) <= _MOST_HALF[target.size]:
                pending.append((chosen[wider], step, grown))
            if 2 * half <= _MOST_HALF[target.size]:
                pending.append((chosen[failing & ~wider & (stepping > wanted[chosen] / 2)], step / 2, 2 * half))
    return log_l, errors


def _sums(target: LogDensity, rows: Array, mode: Modes, step: float, half: int) -> Array:
    """Give the log of the sum over the full rule, over every second and every fourth point, and over its rim."""
    size = target.size
    u, log_weights = _rule(step, half)
    curvatures, vectors = np.linalg.eigh(mode.precision)
    # Shape (axis, size, rows), with the best-constrained axis last.
    axes = (vectors / np.sqrt(curvatures)[:, None]).transpose(2, 1, 0)
    z = mode.z[:, :, None] + axes[0][:, :, None] * u
    terms = log_weights - np.log(curvatures).sum(axis=1)[:, None] / 2
    if size == 2:
        across = np.broadcast_to(axes[1][:, :, None], z.shape)
        if step < _FIRST_STEP / 3:
            z, across, log_scale = _straightened(target, rows, z, across)
            terms = terms + log_scale
        z = (z[..., None] + across[..., None] * u).reshape(2, rows.shape[1], -1)
        terms = (terms[..., None] + log_weights).reshape(rows.shape[1], -1)
    terms = terms + target.log(rows, z)
    top = np.maximum(terms.max(axis=1), -1e300)
    weights = np.exp(terms - top[:, None]).reshape(-1, *[len(u)] * size)
    over = tuple(range(1, size + 1))
    sums = [weights[:, *[slice(None, None, k)] * size].sum(axis=over) * k**size for k in (1, 2, 4)]
    rim = sum(np.take(weights, [0, -1], axis=axis).sum(axis=over) for axis in over) / min(step, 1)
    with np.errstate(divide="ignore"):
        return np.log(np.array([*sums, rim])) + top


def _straightened(target: LogDensity, rows: Array, centres: Array, across: Array) -> tuple[Array, Array, Array]:
    """Recentre and rescale each line of the grid on its own mode, which follows a thin, curved valley."""
    lines = Restricted.rows(np.repeat(rows, centres.shape[2], axis=1), centres.reshape(2, -1), across.reshape(1, 2, -1))
    found = find_modes(Restricted(target, 1), lines, np.zeros((1, lines.shape[1])), tolerance=_LINE_TOLERANCE)
    scale = np.minimum(found.precision[:, 0, 0] ** -0.5, _WIDEST_LINE).reshape(centres.shape[1:])
    return centres + across * found.z.reshape(scale.shape), across * scale, np.log(scale)
