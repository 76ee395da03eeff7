"""The conditional mode of the nuisances as the parameter moves, and the search for other modes."""

from __future__ import annotations

import numpy as np

from bayeslimits.inference.density import Target
from bayeslimits.inference.modes import Modes, descend_from, find_modes
from bayeslimits.values import Array

# A second mode matters if it has this share of the first one's mass, and is this many standard deviations away.
_LOG_SHARE, _SEPARATION = -16.0, 3.0


class Ridge:
    """Follows one mode, starting each new value of the parameter from those already solved."""

    def __init__(self, target: Target, start: Array | None = None, tolerance: float = 1e-3) -> None:
        self.target, self._tolerance = target, tolerance
        self._start = np.zeros(target.size) if start is None else start
        self._solved: dict[float, Modes] = {}
        self._best = -np.inf

    def at(self, values: Array) -> Modes:
        if (new := np.array(sorted(set(values.tolist()) - self._solved.keys()))).size:
            modes = find_modes(self.target, new[None], *self._guess(new), self._tolerance, self._best)
            self._best = max(self._best, modes.value.max())
            self._solved |= {value: modes[i : i + 1] for i, value in enumerate(new.tolist())}
        return _joined([self._solved[value] for value in values.tolist()])

    def _guess(self, values: Array) -> tuple[Array, Array | None]:
        starts = [np.broadcast_to(self._start[:, None], (self.target.size, len(values)))]
        precision = None
        if known := sorted(value for value, mode in self._solved.items() if np.isfinite(mode.value[0])):
            places = np.interp(values, known, np.arange(len(known)))
            below, above, nearest = (
                _joined([self._solved[known[i]] for i in rounded(places).astype(int)])
                for rounded in (np.floor, np.ceil, np.rint)
            )
            starts += [below.z + (places % 1) * (above.z - below.z), nearest.z]
            precision = nearest.precision
        return feasible_start(self.target, values[None], np.stack(starts, axis=2)), precision

    def rivals(self, values: Array, rng: np.random.Generator, searches: int = 12) -> list[Ridge]:
        """Ridges through any other modes that searches from wide prior draws reach at these values."""
        main = self.at(values)
        row = np.repeat(np.arange(len(values)), searches)
        draws = rng.standard_normal((self.target.size, len(row) // 2)) * np.resize([1.0, 2.0, 3.0], len(row) // 2)
        starts = np.stack([draws, -draws], axis=2).reshape(self.target.size, -1)
        if self.target.size > 8:
            starts, row = self._astray(values, main, starts, row)
        if not row.size:
            return []
        found = find_modes(self.target, values[None, row], starts, main.precision[row])
        ridges = [self]
        for i in np.argsort(-found.value):
            if found.converged[i] and found[i : i + 1].log_mass[0] > main.log_mass[row[i]] + _LOG_SHARE:
                known = [ridge.at(values[row[i], None]) for ridge in ridges]
                if all(_apart(found[i : i + 1], mode) for mode in known):
                    ridges.append(Ridge(self.target, found.z[:, i]))
                    ridges[-1]._solved[float(values[row[i]])] = found[i : i + 1]
        return ridges[1:]

    def _astray(self, values: Array, main: Modes, starts: Array, row: Array) -> tuple[Array, Array]:
        """The starts that a search without Hessians does not bring back to the known mode."""
        ends = descend_from(self.target, values[None, row], starts, np.linalg.inv(main.precision)[row], 12, 1.0)
        offsets = (ends - main.z[:, row]).T
        astray = np.einsum("ki,kij,kj->k", offsets, main.precision[row], offsets) > _SEPARATION**2
        return ends[:, astray], row[astray]


def feasible_start(target: Target, rows: Array, candidates: Array) -> Array:
    """For each row the best of its candidates, or of some prior draws if none has a density."""
    heights = target.guide(rows, candidates)
    best = candidates[:, np.arange(rows.shape[1]), heights.argmax(axis=1)]
    if (lost := np.flatnonzero(np.isneginf(heights.max(axis=1)))).size:
        draws = np.random.default_rng(0).standard_normal((target.size, 1, 64)) * np.resize([0.5, 1.0, 2.0, 4.0], 64)
        spread = np.broadcast_to(draws, (target.size, len(lost), 64))
        best[:, lost] = draws[:, 0, target.guide(rows[:, lost], spread).argmax(axis=1)]
    return best


def _apart(first: Modes, second: Modes) -> bool:
    offset = (first.z - second.z)[:, 0]
    return max(offset @ mode.precision[0] @ offset for mode in (first, second)) > _SEPARATION**2


def _joined(parts: list[Modes]) -> Modes:
    return Modes(
        np.concatenate([part.z for part in parts], axis=1),
        np.concatenate([part.value for part in parts]),
        np.concatenate([part.precision for part in parts]),
        np.concatenate([part.converged for part in parts]),
    )


def log_share(modes: list[Modes], which: int, z: Array) -> Array | float:
    """log of the share of the integrand at `z` that falls to one mode. The shares of all modes add up to one."""
    if len(modes) == 1:
        return 0.0
    heights = []
    for mode in modes:
        offset = (z - mode.z[:, :, None]).transpose(1, 0, 2)
        heights.append(np.maximum(mode.value, -1e300)[:, None] - (offset * (mode.precision @ offset)).sum(axis=1) / 2)
    return heights[which] - np.logaddexp.reduce(heights)
