"""Where the data alone put some of a user's nuisances, and how sharply, while everything else is held.

Each element in turn moves to the peak of the log-likelihood along its own axis. Its standard deviation is d / k, where
d is the distance at which the log-likelihood has fallen by k^2 / 2, as a normal's does k standard deviations out.
"""

from typing import Any

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.backend.program import Program
from bayeslimits.inference.logdensity.user_model import line_scans

_DEVIATIONS = 3.0
"""The k above. So far out, a likelihood that levels off, as a low count's does where its background vanishes, counts
as no measurement."""
_SWEEPS = 2
"""Passes over all the elements. The second lets the early elements follow the moves of the later ones."""


def measure(
    log_likelihood: Any, starts: dict[Any, Array], ranges: dict[Any, tuple[Any, Any]]
) -> dict[Any, tuple[Array, Array]]:
    """For each input in `ranges`, its elements' best values and standard deviations, which may be infinite.

    The inputs move in that order, from their `starts`. Any other stays there.
    """
    program = Program(starts, [log_likelihood])
    point = {value: np.array(start, dtype=float) for value, start in starts.items()}

    def move(value: Any, places: Any) -> float:
        """Gives these elements their best common value, if there is one, and returns its standard deviation."""

        def heights(points: Array) -> Array:
            inputs = {other: at[..., None, None] for other, at in point.items()}
            inputs[value] = np.repeat(inputs[value], points.size, axis=-1)
            inputs[value][places] = points
            found = np.broadcast_to(program(*inputs.values())[0], points.shape)
            return np.where((found < np.inf) & (points >= lower) & (points <= upper), found, -np.inf)

        lows, highs = (np.broadcast_to(end, point[value].shape)[places] for end in ranges[value])
        lower, upper = np.max(lows).reshape(1), np.min(highs).reshape(1)
        peak = line_scans.peak(heights, np.ravel(point[value][places])[:1], lower, upper)
        if np.isfinite(reach := line_scans.reach(heights, peak, _DEVIATIONS**2 / 2)[0]):
            point[value][places] = peak[0]
        return reach / _DEVIATIONS

    widths = {value: np.empty(point[value].shape) for value in ranges}
    with np.errstate(all="ignore"):
        for sweep in range(_SWEEPS):
            for value, own in widths.items():
                if own.size > 1 and not sweep:
                    # Where the start has no density, no single element could mend that.
                    move(value, ...)
                for place in np.ndindex(own.shape):
                    own[place] = move(value, place)
    return {value: (point[value], widths[value]) for value in ranges}
