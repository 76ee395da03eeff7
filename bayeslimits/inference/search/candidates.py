"""The search for the rest of the density, beyond the mode that is being followed.

Along each folded nuisance it maximises over everything else at every point of the fold's grid. Each local maximum
of that profile leads to a mode, from which the other folds are profiled in turn. Starts from wide prior draws look
for modes that no fold explains.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.density import LogDensity
from bayeslimits.inference.logdensity.per_bin import Integrand
from bayeslimits.inference.logdensity.unconstrain import Standardiser
from bayeslimits.inference.modes.folds import Folds
from bayeslimits.inference.modes.lbfgs import climb
from bayeslimits.inference.modes.mode_path import ModePath
from bayeslimits.inference.modes.newton import Modes, find_modes
from bayeslimits.inference.modes.sheet import Sheet
from bayeslimits.models.constraints import Normal
from bayeslimits.results.curve.coarse_scan import Extent

LOG_SHARE, SEPARATION = -16.0, 3.0
"""A second mode matters if it has this share of the first one's mass, and is this many standard deviations away."""
_LOG_SHARE_TO_EXPAND = -12.0
"""A mode with at least this share of the highest one's density is the start of further profiles."""
_PROFILE_STEPS = 20
"""A profile only has to show its maxima, so its climbs stop early."""
_SPREADS, _RETREATS = (1.0, 2.0, 3.0), (1.0, 0.6, 0.3, 0.0)
"""Starts are drawn at these multiples of the priors' widths. One past a wall is drawn in to these shares of the way."""
_SHOULDER_DEPTH, _SKEW_FACTOR, _SKEW_MARGIN = 10, 3, 8
"""A shoulder lies within this depth of its mode, yet the mode's Gaussian has fallen by more than this multiple of
its drop, plus a margin. No peak that is merely skewed does that."""


@dataclass(frozen=True)
class Points:
    """Values of the parameter, the nuisances (size, values) there, and the log-density."""

    values: Array
    z: Array
    heights: Array

    @classmethod
    def none(cls, size: int) -> Points:
        return cls(np.empty(0), np.empty((size, 0)), np.empty(0))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, chosen: Any) -> Points:
        return Points(self.values[chosen], self.z[:, chosen], self.heights[chosen])

    def __add__(self, other: Points) -> Points:
        return Points(*map(np.hstack, zip(vars(self).values(), vars(other).values(), strict=True)))

    def highest_first(self) -> Points:
        return self[np.argsort(-self.heights, kind="stable")]


def from_prior_draws(mode_path: ModePath, values: Array, rng: np.random.Generator, searches: int) -> Points:
    """Find where climbs from wide prior draws end at these values, unless that is on the known `mode_path`."""
    density, row = mode_path.target, np.repeat(np.arange(len(values)), searches)
    draws = rng.standard_normal((density.size, len(row) // 2)) * np.resize(_SPREADS, len(row) // 2)
    starts = np.stack([draws, -draws], axis=2).reshape(density.size, -1)
    if density.size <= 2:
        # Newton's method is cheap enough to make the whole climb.
        return Points(values[row], starts, np.full(len(row), np.inf))
    main = mode_path.at(values)
    rows, homes, precision = values[None, row], main.z[:, row], main.precision[main.value.argmax()]
    root = np.linalg.cholesky(precision).T

    def is_home(z: Array, which: Any) -> Any:
        return np.square(root @ (z - homes[:, which])).sum(axis=0) < SEPARATION**2

    line = homes[..., None] + (starts - homes)[..., None] * np.array(_RETREATS)
    starts = line[:, np.arange(len(row)), np.isfinite(density.guide(rows, line)).argmax(axis=1)]
    if mode_path.sheet:
        ends = mode_path.sheet.climb(rows[0], starts, is_home)
    else:
        ends = climb(density, rows, starts, np.linalg.inv(precision), is_known=is_home)[0]
    return Points(rows[0], ends, np.full(len(row), np.inf))[~is_home(ends, slice(None))]


def along_folds(
    mode_path: ModePath, joint: Joint | None, values: Array, folds: Folds, most: int
) -> tuple[Points, Points, bool]:
    """Find points near other modes, and shoulders: points of the profiles far above the known modes' Gaussians.

    The parameter is held at each of `values`. It then moves freely, since another mode may prefer another value.
    The last result says whether the modes are complete. They are not if profiles through over `most` were needed.
    """
    density, main = mode_path.target, mode_path.at(values)
    peaks, shoulders, along = _profiled(density, values, main, folds, np.full(len(values), -1), mode_path.sheet)
    start = Points(values, main.z, main.value).highest_first()[:1]
    waiting, skipped = start + peaks, np.append(-1, along)
    seen, best = set[tuple[int, ...]](), -np.inf
    while len(waiting):
        best, chosen = max(best, waiting.heights.max()), []
        for i in np.argsort(-waiting.heights) if seen else [0, *1 + np.argsort(-waiting.heights[1:])]:
            piece = tuple(int(fold.piece(waiting.z[index, i])) for index, fold in folds.items())
            if piece not in seen and (waiting.heights[i] > best + _LOG_SHARE_TO_EXPAND or not seen):
                seen.add(piece)
                if len(folds) > 1 or skipped[i] < 0:
                    chosen.append(i)
        if len(seen) > most and len(folds) > 1:
            return peaks, shoulders, False
        if not chosen:
            break
        waiting, more, skipped = _expanded(density, joint, waiting[chosen], folds, skipped[chosen])
        peaks, shoulders = peaks + waiting, shoulders + more
    return peaks, shoulders, True


def _expanded(
    density: LogDensity, joint: Joint | None, starts: Points, folds: Folds, skipped: Array
) -> tuple[Points, Points, Array]:
    """Profile through the modes near `starts`, with the parameter free if it can move."""
    if joint is None:
        return _profiled(density, starts.values, find_modes(density, starts.values[None], starts.z), folds, skipped)
    homes = find_modes(joint, starts.values[None], joint.points(starts.values, starts.z))
    shifted = {index + 1: fold for index, fold in folds.items()}
    *found, along = _profiled(joint, starts.values, homes, shifted, np.where(skipped < 0, -1, skipped + 1))
    found[0] += Points(starts.values, homes.z, homes.value)
    peaks, shoulders = (Points(joint.values(own.z), own.z[1:], own.heights) for own in found)
    peaks = Points(peaks.values, peaks.z, density.log(peaks.values[None], peaks.z[:, :, None])[:, 0])
    return peaks, shoulders, np.append(along - 1, skipped)


def _profiled(
    target: LogDensity, values: Array, homes: Modes, folds: Folds, skipped: Array, sheet: Sheet | None = None
) -> tuple[Points, Points, Array]:
    """Profile through each of `homes`, along every fold but the `skipped` one.

    Returns their further peaks, their shoulders, and the fold on which each peak lies.
    """
    allowed = np.flatnonzero(np.isfinite(homes.value))
    lines = [(home, index, fold.points) for home in allowed for index, fold in folds.items() if index != skipped[home]]
    if not lines:
        return Points.none(target.size), Points.none(target.size), np.empty(0, dtype=int)
    lengths = [len(line[2]) for line in lines]
    home, held = (np.repeat([line[i] for line in lines], lengths) for i in (0, 1))
    rows, each = values[None, home], np.arange(len(home))
    covariance = np.linalg.inv(homes.precision[homes.value.argmax()])
    # The others either stay, or follow the held one as they do near the mode.
    steps = np.concatenate([line[2] for line in lines]) - homes.z[held, home]
    moves = np.stack([np.eye(target.size)[:, held], covariance[:, held] / covariance[held, held]], axis=2)
    starts = homes.z[:, home, None] + moves * steps[:, None]
    starts = starts[:, each, target.guide(rows, starts).argmax(axis=1)]
    z, heights = climb(target, rows, starts, covariance, held=held, most_steps=_PROFILE_STEPS)

    def distances(points: Array, owners: Array) -> Array:
        offsets, squares = points - homes.z[:, owners], np.empty(len(owners))
        for owner in np.unique(owners):
            own = offsets[:, owners == owner]
            squares[owners == owner] = (own * (homes.precision[owner] @ own)).sum(axis=0)
        return squares

    drops = homes.value[home] - heights
    gaussian_drops = distances(z, home) / 2
    shoulders = (drops < _SHOULDER_DEPTH) & (gaussian_drops > _SKEW_FACTOR * np.maximum(drops, 0) + _SKEW_MARGIN)
    last = np.isin(each, np.cumsum(lengths) - 1)
    rises = np.where(np.roll(last, 1), True, heights > np.roll(heights, 1))
    summits = np.flatnonzero(rises & (last | (heights >= np.roll(heights, -1))) & np.isfinite(heights))

    def is_home(points: Array, which: Any) -> Any:
        return distances(points, home[summits[which]]) < SEPARATION**2

    starts = sheet.climb(rows[0, summits], z[:, summits], is_home) if sheet else z[:, summits]
    ends, tops = climb(target, rows[:, summits], starts, covariance, is_known=is_home)
    away = ~is_home(ends, slice(None))
    return Points(rows[0, summits], ends, tops)[away], Points(rows[0], z, heights)[shoulders], held[summits[away]]


class Joint:
    """A `LogDensity` of the parameter and the nuisances, under a flat prior, for searches that move them together.

    The first coordinate is (value - centre) / width, stretched near a bound so that it has no ends, and the density
    includes that Jacobian. The `rows` arguments are not used.
    """

    def __init__(self, density: Integrand, extent: Extent) -> None:
        self._density, self.size, self.kinked = density, 1 + density.size, density.kinked
        self.creased = density.creased
        self._map = Standardiser([Normal(extent.centre, extent.width, extent.lower, extent.upper)])
        self._centre, self._scale = extent.centre, min(extent.width, (extent.upper - extent.lower) / 2)

    def values(self, points: Array) -> Array:
        """The parameter at each of `points` (size, any)."""
        return self._map(points[None, :1]).values[0, 0]

    def points(self, values: Array, z: Array) -> Array:
        """The points for these values and nuisances. It inverts `values` only away from the bounds."""
        return np.vstack([(values - self._centre) / self._scale, z])

    def log(self, rows: Array, z: Array) -> Array:
        flat = z.reshape(self.size, -1)
        mapped = self._map(flat[None, :1])
        heights = self._density.log(mapped.values[0], flat[1:, :, None])[:, 0] + mapped.log_jacobian[0]
        return heights.reshape(z.shape[1:])

    guide = log

    def gradient(self, rows: Array, z: Array) -> tuple[Array, Array]:
        flat = z.reshape(self.size, -1)
        mapped = self._map(flat[None, :1], slopes=True)
        heights, by_value, gradient = self._density.force(mapped.values[0, 0], flat[1:])
        gradient = np.vstack([by_value * mapped.slope[0] + mapped.jacobian_slope[0], gradient])
        return (heights + mapped.log_jacobian[0]).reshape(z.shape[1:]), gradient.reshape(z.shape)
