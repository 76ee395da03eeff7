"""Checks that every nuisance is confined, by its prior or by the data, so that it can be integrated out.

A nuisance is loose if its mode runs away, or if the Hessian there has an eigenvalue near zero. Free factors are
redundant if their effects on the expected counts are linearly dependent. Either is refused unless the prior is proper.
"""

import math

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import ImproperPosteriorError, IntegrationError
from bayeslimits.inference.logdensity.outputs import Output
from bayeslimits.inference.logdensity.per_bin import Integrand
from bayeslimits.inference.modes.mode_path import ModePath
from bayeslimits.inference.modes.newton import FLATTEST, gradient_at
from bayeslimits.inference.modes.sheet import Sheet
from bayeslimits.models.constraints import Free
from bayeslimits.results.curve.coarse_scan import BULK, CoarseScan

_FAR, _FALL_OF_A_PROPER_PRIOR = 1e8, 20.0
"""A standardised nuisance this far out has run away. Even a Cauchy prior has fallen by 37 in the log there."""
_OFF_SADDLE = 0.3
"""A start this far from the nominal point, in standardised units, is clear of any saddle there."""
_COLLAPSED = 1e20
"""A precision that no data give to a nuisance in sensible units."""
_MOST_STRETCHES = 16
"""Widening one unit this often takes it past any sensible size. Each nuisance is allowed two more."""
_DIFFERENCE, _DEPENDENT, _UNDONE = 1e-4, 1e-13, 1e-6
"""The step of the slopes, and the eigenvalue and the residual below which unit vectors made from them are dependent."""


def first_mode_path(density: Integrand, value: float) -> tuple[Integrand, ModePath]:
    """The mode path through the mode near the nominal point, with wider units for free nuisances that need them."""
    # The nominal point of a folded model can be a saddle, from which each value would reach a mode of its own.
    is_folded = bool(density.model.folding.turning) or density.model.folding.has_wild
    for _ in range(_MOST_STRETCHES + 2 * density.size):
        mode_path = ModePath(density, np.full(density.size, _OFF_SADDLE * is_folded))
        _require_no_funnel(density, mode_path, value)
        if (loose := _loosest(mode_path, value)) is None:
            mode = mode_path.at(np.array([value]))
            mode_path.sheet = Sheet.at(density, value, mode)
            return density, mode_path.through(value, mode) if is_folded else mode_path
        if (stretched := density.stretched(loose)) is None:
            break
        density = stretched
    require_confined(density, mode_path, value)
    return density, mode_path


def _require_no_funnel(density: Integrand, mode_path: ModePath, value: float) -> None:
    """Where one nuisance is the width of others, the density grows without bound as they all shrink together."""
    rows, mode = np.array([[value]]), mode_path.at(np.array([value]))
    if (np.diagonal(mode.precision[0]) > _COLLAPSED).sum() < 2 or not density.full.graph.statement.model.potentials:
        return
    # A nuisance in tiny units is as narrow everywhere, so its slope away from the mode is huge.
    if np.abs(gradient_at(density, rows, np.full((density.size, 1), _OFF_SADDLE))[1]).max() < _COLLAPSED**0.5:
        name = density.names[np.diagonal(mode.precision[0]).argmin()]
        raise IntegrationError(
            f"the density grows without bound as {name!r} shrinks, which happens when it is the width of other "
            "nuisances inside a potential. Write that term as their distribution, as in pm.Normal('b', 0, width)"
        )


def require_confined(density: Integrand, mode_path: ModePath, value: float) -> None:
    """Refuses if some nuisance is loose or redundant at this value of the parameter, and has no proper prior."""
    for loose in (_loosest(mode_path, value), _redundant(density, mode_path, value)):
        if loose is not None:
            require_proper_prior(density, value, loose)


def require_proper_prior(density: Integrand, value: float, index: int) -> None:
    """Refuses a nuisance that the data do not seem to confine, unless its prior falls off at both ends."""
    full, name = density.full, density.names[index]
    points = np.zeros((full.size, 1, 3))
    points[full.names.index(name), 0, 1:] = -_FAR, _FAR
    middle, *ends = full.log_priors(np.array([[value]]), points)[0]
    if not max(ends) < middle - _FALL_OF_A_PROPER_PRIOR:
        raise IntegrationError(
            f"the nuisance {name!r} cannot be integrated out: its prior is flat without end, and the data do not "
            "confine it, alone or together with another. Give it a range or a constraint, or add a control region"
        )


def _loosest(mode_path: ModePath, value: float) -> int | None:
    """A nuisance that runs away, or along which the density is flat, if there is one."""
    mode = mode_path.at(np.array([value]))
    if np.abs(mode.z).max() > _FAR:
        return int(np.abs(mode.z).argmax())
    if np.linalg.eigvalsh(mode.precision[0])[0] < 2 * FLATTEST:
        return int(np.abs(np.linalg.eigh(mode.precision[0])[1][:, 0]).argmax())
    return None


def _redundant(density: Integrand, mode_path: ModePath, value: float) -> int | None:
    """An unbounded free factor whose effect on the counts the other such factors can undo, if there is one."""
    free = [name for name, own in _free_factors(density).items() if math.isinf(own.upper - own.lower)]
    if len(free) < 2:
        return None
    slopes = _slopes(density, mode_path, value, free)[0]
    strengths, directions = np.linalg.eigh(slopes.T @ slopes)
    return density.names.index(free[np.abs(directions[:, 0]).argmax()]) if strengths[0] < _DEPENDENT else None


def require_true_fall(density: Integrand, mode_path: ModePath, coarse: CoarseScan, start: float) -> None:
    """Where free factors undo any signal, L is constant. If it seems to change, their mode has only been lost."""
    free = [name for name, own in _free_factors(density).items() if (own.lower, own.upper) == (-math.inf, math.inf)]
    if not (free and density.model.is_strength and coarse.drops.max() > BULK):
        return
    slopes, signal = _slopes(density, mode_path, start, free)
    shares = np.linalg.lstsq(slopes, signal)[0]
    name = free[np.abs(shares).argmax()]
    if np.linalg.norm(slopes @ shares - signal) < _UNDONE and name not in (density.model.folding.wild or ()):
        raise ImproperPosteriorError(
            f"the counts set no limit on {density.model.parameter.name}: the free factor {name!r}, for want of bounds, "
            "can turn negative and undo any signal. Give it a range from zero up, such as [0,10], or a control region"
        )


def _free_factors(density: Integrand) -> dict[str, Free]:
    stated = density.model.effective_constraints() if density.model.bins else {}
    return {name: own for name, own in stated.items() if isinstance(own, Free)}


def _slopes(density: Integrand, mode_path: ModePath, value: float, names: list[str]) -> tuple[Array, Array]:
    """The directions (bins, names) in which these nuisances move the expected counts, and the parameter's."""
    full, values = density.full, np.array([value])
    z = density.expanded(values, mode_path.at(values).z, np.random.default_rng(0))[..., None]

    def expected(values: Array, z: Array) -> Array:
        return full.evaluate(Output.EXPECTED, values[None], full.natural(z))[0][:, 0]

    steps = _DIFFERENCE * np.eye(full.size)[:, None, [full.names.index(name) for name in names]]
    changes = [
        expected(values, z + steps) - expected(values, z - steps),
        expected(2 * values + 1, z) - expected(values, z),
    ]
    slopes = np.hstack(changes) / (np.abs(expected(values, z)) + 1e-300)
    slopes /= np.linalg.norm(slopes, axis=0) + 1e-300
    return slopes[:, :-1], slopes[:, -1]
