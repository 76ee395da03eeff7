"""The mode of the nuisances as a function of the parameter, followed by continuation.

Newton's method at a new value starts from the modes at its neighbours, so that it stays on one branch.
"""

from __future__ import annotations

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.density import LogDensity
from bayeslimits.inference.modes.newton import Modes, are_apart, find_modes, joined
from bayeslimits.inference.modes.sheet import Sheet
from bayeslimits.inference.modes.widths import probed

SAME_MODE = 1.0
"""Two modes within so many standard deviations of each other count as one."""
_SHEET_GAIN = 1.0
"""A guess climbs along a sheet while it gains this much in each step. Newton's method does the rest."""
_DRAWS, _SPREADS = 64, (0.5, 1.0, 2.0, 4.0)
"""Where every start lies past a wall, so many prior draws are tried, at these multiples of the priors' widths."""
_PUSHES = (1.3, 1.7, 2.5, 4.0)
"""A moving wall pushes the mode away from the priors' centre, so these multiples of the starts are tried too."""
_STEP_FALL, _STEP_RATIO, _STEP_DEPTH = 10.0, 4.0, 40.0
"""The log-density has a step where it falls by more than 10 between two values, and 4 times as steeply as it does
next. A step matters if its top is within 40 of the best."""
_STEEPENING = 25.0
"""Nothing comes next after the last value. A smooth slope there is at most so many times the one before."""
_WALK, _WALK_GAIN, _MOST_VAIN_WALKS = 8, 1.0, 2
"""A step is crossed again in 8 strides, which must gain 1. After 2 walks in vain, the steps are taken to be real."""


class ModePath:
    """Follows one mode, starting each new value of the parameter from those already solved."""

    def __init__(self, target: LogDensity, start: Array | None = None, tolerance: float = 1e-3) -> None:
        self.target, self._tolerance = target, tolerance
        self._start = np.zeros(target.size) if start is None else start
        self._solved: dict[float, Modes] = {}
        self._best = -np.inf
        self._beside: ModePath | None = None
        self._vain_walks: list[tuple[float, float]] = []
        self.corrections = 0
        """How often a mode that had been given was replaced by a higher one."""
        self.sheet: Sheet | None = None
        """If the modes lie on a thin curved sheet, each guess first climbs along that."""

    def through(self, value: float, mode: Modes, *, is_further: bool = False) -> ModePath:
        """Start a path of the same density through another mode. One that `is_further` may merge with this one."""
        mode_path = ModePath(self.target, mode.z[:, 0], self._tolerance)
        mode_path._solved[value], mode_path.sheet = mode, self.sheet
        if is_further:
            mode_path._beside, mode_path._best = self, self._best
        return mode_path

    def at(self, values: Array) -> Modes:
        """Give the mode at each value. Its density is zero where no allowed point was found."""
        new = np.array(sorted(set(values.tolist()) - self._solved.keys()))
        if self._beside and new.size:
            new = self._unmerged(self._beside, new)
        if new.size:
            self._solve(new)
            while len(self._vain_walks) < _MOST_VAIN_WALKS and (step := self._step()):
                self._walk(*step)
        return joined([Modes.none(self.target.size), *(self._solved[value] for value in values.tolist())])

    def _solve(self, new: Array) -> None:
        while new.size:
            modes = find_modes(self.target, new[None], *self._guess(new), self._tolerance, self._best)
            if self.target.kinked:
                modes = probed(self.target, new[None], modes, np.arange(self.target.size), self.target.size)
            self._best = max(self._best, modes.value.max())
            self._solved |= {value: modes[i : i + 1] for i, value in enumerate(new.tolist())}
            # The modes just found are better starts for the values whose starts all lay past a wall.
            is_lost = np.isneginf(modes.value)
            new = new[is_lost & ~is_lost.all()]

    def _step(self) -> tuple[float, float] | None:
        """Find the top and the foot of a step in the log-density, where a long stride may have left a curved ridge."""
        known = np.array(sorted(value for value, mode in self._solved.items() if np.isfinite(mode.value[0])))
        for values in (known, known[::-1]) if len(known) > 2 else ():
            heights = np.array([self._solved[value].value[0] for value in values.tolist()])
            falls = -np.diff(heights)
            slopes = falls / np.abs(np.diff(values))
            beyond = np.append(slopes[1:], _STEEPENING * np.abs(slopes[-2]))
            is_step = (falls > _STEP_FALL) & (slopes > _STEP_RATIO * beyond)
            for i in np.flatnonzero(is_step & (heights[:-1] > self._best - _STEP_DEPTH)):
                if (step := (float(values[i]), float(values[i + 1]))) not in self._vain_walks:
                    return step
        return None

    def _walk(self, top: float, foot: float) -> None:
        """Follow the mode from the top of a step in short strides, and keep those if they end higher."""
        walker = self.through(top, self._solved[top])
        for value in np.linspace(top, foot, _WALK + 1)[1:]:
            walker._solve(np.array([value]))
        if walker._solved[foot].value[0] > self._solved[foot].value[0] + _WALK_GAIN:
            self._solved |= walker._solved
            self._best, self.corrections = max(self._best, walker._best), self.corrections + 1
        else:
            self._vain_walks.append((top, foot))

    def rough_distances(self, values: Array, z: Array) -> Array:
        """Give the squared distance of each point from the mode at its own value, without the Hessian there."""
        modes, precision = self._guess(values)
        assert precision is not None
        return np.einsum("ik,kij,jk->k", z - modes, precision, z - modes)

    def _unmerged(self, first: ModePath, values: Array) -> Array:
        """Take the first path's modes wherever this one has merged with it on both sides, and give the other values."""
        known = np.array(sorted(self._solved))
        is_apart = are_apart(self.at(known), first.at(known), SAME_MODE)
        merged = values[np.interp(values, known, is_apart) == 0]
        modes = first.at(merged)
        self._solved |= {value: modes[i : i + 1] for i, value in enumerate(merged.tolist())}
        return np.setdiff1d(values, merged)

    def _guess(self, values: Array) -> tuple[Array, Array | None]:
        starts = [np.broadcast_to(self._start[:, None], (self.target.size, len(values)))]
        precision = None
        if known := sorted(value for value, mode in self._solved.items() if np.isfinite(mode.value[0])):
            places = np.interp(values, known, np.arange(len(known)))
            below, above, nearest = (
                joined([self._solved[known[i]] for i in rounded(places).astype(int)])
                for rounded in (np.floor, np.ceil, np.rint)
            )
            starts += [below.z + (places % 1) * (above.z - below.z), nearest.z]
            precision = nearest.precision
            if len(known) > 1:
                starts.append(self._continued(np.array(known), values))
            if len(positive := [value for value in known if value > 0]) > 1:
                # Where a signal can vanish, the mode nears that point as 1/mu.
                first = np.clip(np.searchsorted(positive, values) - 1, 0, len(positive) - 2)
                near, far = (np.array(positive)[first + i] for i in (0, 1))
                z_near, z_far = (joined([self._solved[value] for value in own.tolist()]).z for own in (near, far))
                starts.append(z_near + (z_far - z_near) * (1 - near / np.maximum(values, near)) / (1 - near / far))
        start = feasible_start(self.target, values[None], np.stack(starts, axis=2))
        return self.sheet.climb(values, start, least_gain=_SHEET_GAIN) if self.sheet else start, precision

    def _continued(self, known: Array, values: Array) -> Array:
        """Continue the line through the two known modes that are nearest to each value."""
        first = np.clip(np.searchsorted(known, values) - 1, 0, len(known) - 2)
        left, right = (self.at(known[first + i]).z for i in (0, 1))
        return left + (right - left) * (values - known[first]) / (known[first + 1] - known[first])


def wide_draws(size: int) -> Array:
    """Give standardised points (size, 1, any), some of which lie on the right side of any wall within reach."""
    return np.random.default_rng(0).standard_normal((size, 1, _DRAWS)) * np.resize(_SPREADS, _DRAWS)


def feasible_start(target: LogDensity, rows: Array, candidates: Array) -> Array:
    """Pick each row's best candidate (size, rows, candidates). If none has a density, look further afield."""
    heights = target.guide(rows, candidates)
    best = candidates[:, np.arange(rows.shape[1]), heights.argmax(axis=1)]
    if (lost := np.flatnonzero(np.isneginf(heights.max(axis=1)))).size:
        pushed = (candidates[:, lost, :, None] * _PUSHES).reshape(target.size, len(lost), -1)
        trials = np.dstack([np.repeat(wide_draws(target.size), len(lost), axis=1), pushed])
        best[:, lost] = trials[:, np.arange(len(lost)), target.guide(rows[:, lost], trials).argmax(axis=1)]
    return best
