"""The true posterior of the parameter on a grid, with its own error."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import polynomial
from scipy import optimize

from hard_models.grids import NEGLIGIBLE

# Errors are in probability. This one moves a Gaussian's 95% limit by 1e-4 of its standard deviation.
GOAL = 1e-5
# Where walls meet, the grids settle slowly, and the finest may stop here.
WORST = 1e-4
# Two resolutions share the windows and the cut tails, so they cannot vouch for less than this.
FLOOR = 1e-6
FINENESSES = 1.5 ** np.arange(6)

_PLACES = np.linspace(0, 1, 5)
_TO_INTEGRAL = polynomial.polyint(np.linalg.inv(polynomial.polyvander(_PLACES, 4)))
_PARABOLA_AT_QUARTERS = np.array([[3, 6, -1], [-1, 6, 3]]) / 8


class TruthError(Exception):
    """The grids did not settle. That is a fault of the generator, not of the library."""


@dataclass(frozen=True)
class Truth:
    """The density at five even places in each cell, and the largest error of the cdf."""

    starts: np.ndarray
    widths: np.ndarray
    densities: np.ndarray
    error: float = np.inf

    def cdf(self, x):
        integrals = _TO_INTEGRAL @ self.densities.T * self.widths
        before = np.append(0, np.cumsum(integrals.sum(axis=0)))
        cell = np.maximum(np.searchsorted(self.starts, x, side="right") - 1, 0)
        place = np.clip((x - self.starts[cell]) / self.widths[cell], 0, 1)
        return (before[cell] + polynomial.polyval(place, integrals[:, cell], tensor=False)) / before[-1]

    def quantile(self, probability):
        edges = np.append(self.starts, self.starts[-1] + self.widths[-1])
        above = np.argmax(self.cdf(edges) >= probability)
        low, high = edges[above - 1], edges[above]
        return optimize.brentq(lambda x: self.cdf(x) - probability, low, high, xtol=1e-12 * (high - low))


def settle(density_at, edges, bounds):
    """Refine all grids until two in a row agree. `density_at(fineness)` is the posterior density, up to a factor.

    `edges` must be so close that no peak can hide between two of them.
    """
    coarse = None
    for fineness in FINENESSES:
        fine = _tabulate(density_at(fineness), edges, bounds, fineness)
        if coarse:
            places = np.concatenate([fine.starts, coarse.starts])
            error = np.max(np.abs(fine.cdf(places) - coarse.cdf(places)))
            if error < (GOAL if fineness < FINENESSES[-1] else WORST):
                return Truth(fine.starts, fine.widths, fine.densities, max(float(error), FLOOR))
        coarse = fine
    raise TruthError(f"the two finest grids differ by {error:.1e} in probability")


def spread_out(marks, scale, bounds):
    """The marks within the bounds, with ever longer steps out to the bounds or to 1e9 times `scale`."""
    steps = scale * 4.0 ** np.arange(16)
    points = np.concatenate([marks, np.min(marks) - steps, np.max(marks) + steps, bounds])
    return np.unique(np.clip(points[np.isfinite(points)], *bounds))


def _tabulate(density, edges, bounds, fineness):
    values = np.abs(density(edges))
    masses = np.maximum(values[:-1], values[1:]) * np.diff(edges)
    if not masses.sum() > 0:
        raise TruthError("the density is zero or undefined")
    if np.any(np.isinf(bounds) & (masses[[0, -1]] > FLOOR / 100 * masses.sum())):
        raise TruthError("the posterior reaches the end of the grid")
    kept = np.convolve(masses > NEGLIGIBLE * masses.sum(), np.ones(3))[1:-1] > 0
    # Each fineness cuts the cells at another place, so that no two share their errors.
    starts, widths = edges[:-1][kept], np.diff(edges)[kept]
    cut = widths / (1 + fineness)
    starts, widths = np.append(starts, starts + cut), np.append(cut, widths - cut)
    values = _at(density, starts, widths, _PLACES)
    while True:
        misfit = np.abs(values[:, ::2] @ _PARABOLA_AT_QUARTERS.T - values[:, 1::2]).max(axis=1) * widths
        rough = misfit > GOAL / fineness**3 * (values.mean(axis=1) @ widths)
        if not rough.any():
            order = np.argsort(starts)
            return Truth(starts[order], widths[order], values[order] / values.max())
        half = np.tile(widths[rough] / 2, 2)
        new_starts = np.append(starts[rough], starts[rough] + widths[rough] / 2)
        new_values = np.empty((len(half), 5))
        new_values[:, ::2] = np.vstack([values[rough, :3], values[rough, 2:]])
        new_values[:, 1::2] = _at(density, new_starts, half, _PLACES[1::2])
        starts, widths = np.append(starts[~rough], new_starts), np.append(widths[~rough], half)
        values = np.vstack([values[~rough], new_values])


def _at(density, starts, widths, places):
    points, inverse = np.unique(starts[:, None] + widths[:, None] * places, return_inverse=True)
    return density(points)[inverse]
