"""Checks that every nuisance is confined, by its prior or by the data, so that it can be integrated out."""

import math

import numpy as np

from bayeslimits.errors import IntegrationError
from bayeslimits.inference.collapsed import Integrand
from bayeslimits.inference.modes import FLATTEST
from bayeslimits.inference.ridge import Ridge
from bayeslimits.models.constraints import Free
from bayeslimits.models.counting import Counting

# A standardised nuisance this far out has run away. Even a Cauchy prior has fallen by 37 in the log there.
_FAR, _FALL_OF_A_PROPER_PRIOR = 1e8, 20.0


def first_ridge(density: Integrand, value: float) -> tuple[Integrand, Ridge]:
    """The ridge through the mode near the nominal point, with wider units for free nuisances that need them."""
    for _ in range(16 + 2 * density.size):
        ridge = Ridge(density)
        if (loose := _loosest(ridge, value)) is None:
            return density, ridge
        if (stretched := density.stretched(loose)) is None:
            break
        density = stretched
    require_confined(density, ridge, value)
    return density, ridge


def require_confined(density: Integrand, ridge: Ridge, value: float) -> None:
    for loose in (_loosest(ridge, value), _redundant(density, ridge, value)):
        if loose is not None:
            require_proper_prior(density, value, loose)


def require_proper_prior(density: Integrand, value: float, index: int) -> None:
    """For a nuisance that the data do not seem to confine."""
    full, name = density.full, density.names[index]
    points = np.zeros((full.size, 1, 3))
    points[full.names.index(name), 0, 1:] = -_FAR, _FAR
    middle, *ends = full.log_priors(np.array([[value]]), points)[0]
    if not max(ends) < middle - _FALL_OF_A_PROPER_PRIOR:
        raise IntegrationError(
            f"the nuisance {name!r} cannot be integrated out: its prior is flat without end, and the data do not "
            "confine it, alone or together with another. Give it a range or a constraint, or add a control region"
        )


def _loosest(ridge: Ridge, value: float) -> int | None:
    """A nuisance that runs away, or along which the density is flat, if there is one."""
    mode = ridge.at(np.array([value]))
    if np.abs(mode.z).max() > _FAR:
        return int(np.abs(mode.z).argmax())
    if np.linalg.eigvalsh(mode.precision[0])[0] < 2 * FLATTEST:
        return int(np.abs(np.linalg.eigh(mode.precision[0])[1][:, 0]).argmax())
    return None


def _redundant(density: Integrand, ridge: Ridge, value: float) -> int | None:
    """An unbounded free factor whose effect on the counts the other such factors can undo, if there is one."""
    model, full = density.model, density.full
    stated = {nuisance.name: nuisance.constraint for nuisance in model.floating} if isinstance(model, Counting) else {}
    free = [name for name, own in stated.items() if isinstance(own, Free) and math.isinf(own.upper - own.lower)]
    if len(free) < 2:
        return None
    values = np.array([value])
    z = density.expanded(values, ridge.at(values).z, np.random.default_rng(0))
    steps = 1e-4 * np.eye(full.size)[:, None, [full.names.index(name) for name in free]]
    high, low = (
        full.evaluate("expected", values[None], full.natural(z[..., None] + s))[0][:, 0] for s in (steps, -steps)
    )
    slopes = (high - low) / (np.abs(high + low) + 1e-300)
    slopes /= np.linalg.norm(slopes, axis=0) + 1e-300
    strengths, directions = np.linalg.eigh(slopes.T @ slopes)
    return density.names.index(free[np.abs(directions[:, 0]).argmax()]) if strengths[0] < 1e-13 else None
