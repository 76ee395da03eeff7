"""The search for other modes of the nuisances."""

from typing import Any

import numpy as np

from bayeslimits.inference.climb import climb
from bayeslimits.inference.modes import Modes, find_modes
from bayeslimits.inference.ridge import Ridge
from bayeslimits.inference.straightened import Straightened
from bayeslimits.values import Array

# A second mode matters if it has this share of the first one's mass, and is this many standard deviations away.
_LOG_SHARE, _SEPARATION = -16.0, 3.0
# After a few, a further one must have some weight in the whole likelihood, not only at its own value.
_FEW, _LOG_SHARE_OF_PEAK = 3, -12.0


def rivals_of(ridge: Ridge, space: Straightened, values: Array, rng: np.random.Generator, searches: int) -> list[Ridge]:
    """Ridges through any other modes that searches from wide prior draws reach at these values."""
    main, size = ridge.at(values), space.size
    row = np.repeat(np.arange(len(values)), searches)
    draws = rng.standard_normal((size, len(row) // 2)) * np.resize([1.0, 2.0, 3.0], len(row) // 2)
    starts = np.stack([draws, -draws], axis=2).reshape(size, -1)
    if size > 2:
        starts, row = _astray(space, values, main, starts, row)
    if not row.size:
        return []
    found = find_modes(ridge.target, values[None, row], starts, main.precision[row])
    ridges, masses, own_masses = [ridge], found.log_mass, main.log_mass
    for i in np.argsort(-masses):
        mode, value = found[i : i + 1], values[row[i]]
        least = own_masses[row[i]] + _LOG_SHARE if len(ridges) <= _FEW else own_masses.max() + _LOG_SHARE_OF_PEAK
        if found.converged[i] and masses[i] > least and all(_apart(mode, known.at(value[None])) for known in ridges):
            ridges.append(Ridge.through(ridge.target, float(value), mode))
    return ridges[1:]


def _astray(space: Straightened, values: Array, main: Modes, starts: Array, row: Array) -> tuple[Array, Array]:
    """Where the searches end that a climb without Hessians does not bring back to the known mode, and their rows."""
    rows, homes = values[None, row], space.straight(values, main.z)[:, row]
    precision = main.precision[main.value.argmax()]
    root = np.linalg.cholesky(precision).T

    def is_home(y: Array, which: Any) -> Any:
        return np.square(root @ (y - homes[:, which])).sum(axis=0) < _SEPARATION**2

    starts = space.settled(rows[0], starts)
    # A start past a wall is drawn in towards the mode.
    line = homes[..., None] + (starts - homes)[..., None] * np.array([1.0, 0.6, 0.3, 0.0])
    starts = line[:, np.arange(len(row)), np.isfinite(space.guide(rows, line)).argmax(axis=1)]
    ends = climb(space, rows, starts, np.linalg.inv(precision), is_home)
    astray = ~is_home(ends, slice(None))
    return space.bent(rows[0], ends)[:, astray], row[astray]


def _apart(first: Modes, second: Modes) -> bool:
    offset = (first.z - second.z)[:, 0]
    return max(offset @ mode.precision[0] @ offset for mode in (first, second)) > _SEPARATION**2
