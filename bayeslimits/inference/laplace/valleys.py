"""How far the log-density dips between two points, which decides whether Markov chains can pass between them."""

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.modes.straightened import Straightened

_POINTS_ON_A_LINE, _POINTS_ON_A_STEP = 33, 4
"""The points at which a straight path is tried, and each step of a path that moves one nuisance at a time."""


def valley_depths(space: Straightened, values: Array, start: Array, end: Array, *, one_by_one: bool) -> Array:
    """Give the dip below the lower end, on the straight path between two points (size, values) at each value.

    Many shallow flips add up to a deep valley only if they are made at once, so they may also be tried `one_by_one`.
    """
    start, end, size = space.straight(values, start), space.straight(values, end), len(end)
    paths = [np.linspace(0, 1, _POINTS_ON_A_LINE)]
    if one_by_one:
        paths.append(np.clip(np.linspace(0, size, _POINTS_ON_A_STEP * size + 1) - np.arange(size)[:, None, None], 0, 1))
    lines = [space.log(values[None], start[..., None] + (end - start)[..., None] * path) for path in paths]
    return np.min([np.minimum(line[:, 0], line[:, -1]) - line.min(axis=1) for line in lines], axis=0)
