"""One nuisance, integrated over its whole range by adaptive Clenshaw-Curtis quadrature. It needs no modes.

Each piece is integrated as a Chebyshev series, and is halved while the last terms of that series are too large.
"""

from __future__ import annotations

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.engines.integration.quadrature import TOLERANCE
from bayeslimits.inference.logdensity.density import LogDensity
from bayeslimits.inference.modes.mode_path import ModePath
from bayeslimits.results.curve import chebyshev
from bayeslimits.results.curve.adaptive_fit import Estimate

_DEGREE = 12
_NODES = chebyshev.nodes(_DEGREE, ends=True)
_FITTING = chebyshev.fitting(_DEGREE, ends=True)
_WEIGHTS = _FITTING @ chebyshev.integration(_DEGREE).sum(axis=1)
_MOST_HALVINGS, _EACH_PIECE, _VALUES_AT_ONCE = 45, 1 / 16, 64
"""Halving stops near rounding. Each piece may use this share of the tolerance, and a batch bounds the memory."""
_STEEP, _DEPTH = 4.0, 25.0
"""A step in the log-density between neighbouring nodes that could hide a peak, and how far down that matters."""


class WholeRange:
    """An `Integrator`. The means must be nearly straight between the rising `edges`, which span the nuisance.

    Two walls can leave a sliver between the nodes. So where there are walls, `inside` gives an allowed point.
    """

    tolerance, noisy = TOLERANCE, True

    def __init__(self, target: LogDensity, edges: Array, inside: ModePath | None = None) -> None:
        self._target, self._edges, self._inside = target, edges, inside
        self._known: dict[float, tuple[float, float]] = {}

    def __call__(self, values: Array, efforts: Array) -> Estimate:
        new = np.array(sorted(set(values.tolist()) - self._known.keys()))
        for start in range(0, len(new), _VALUES_AT_ONCE):
            own = new[start : start + _VALUES_AT_ONCE]
            self._known |= dict(zip(own.tolist(), zip(*self._integrated(own), strict=True), strict=True))
        log_l, errors = np.array([self._known[value] for value in values.tolist()]).T
        return Estimate(log_l, errors, np.zeros((len(values), 0)))

    def _integrated(self, values: Array) -> tuple[Array, Array]:
        """Give the log of each value's integral, and a bound on its error."""
        count, first = len(values), _between(self._edges[:-1], self._edges[1:])
        heights = self._target.log(values[None], first.reshape(1, 1, -1)).reshape(-1, _DEGREE + 1)
        row = np.repeat(np.arange(count), len(first))
        left, right = np.tile(self._edges[:-1], count), np.tile(self._edges[1:], count)
        inside = self._inside.at(values).z[0] if self._inside else np.full(count, np.nan)
        for halvings in range(_MOST_HALVINGS + 1):
            tops = np.full(count, -1e300)
            np.maximum.at(tops, row, heights.max(axis=1))
            relative, half = heights - tops[row, None], (right - left) / 2
            density = np.exp(relative)
            misfits = half * np.abs(density @ _FITTING[:, -2:]).sum(axis=1)
            totals = np.bincount(row, half * (density @ _WEIGHTS), count)
            # The last digits of a large log-density are noise, which no splitting removes.
            allowed = (self.tolerance * _EACH_PIECE + 1e-15 * np.abs(tops)) * totals
            failing = ((misfits > allowed[row]) | _may_hide_peak(relative)) & (half > 1e-13 * np.abs(left))
            is_unseen = (left < inside[row]) & (inside[row] < right) & np.isneginf(heights).all(axis=1)
            failing |= is_unseen
            if not failing.any() or halvings == _MOST_HALVINGS:
                break
            middle = np.where(is_unseen, inside[row], (left + right) / 2)[failing]
            new = np.tile(row[failing], 2), np.append(left[failing], middle), np.append(middle, right[failing])
            more = self._target.log(values[None, new[0]], _between(*new[1:])[None])
            row, left, right, heights = (
                np.concatenate([old[~failing], added])
                for old, added in zip((row, left, right, heights), (*new, more), strict=True)
            )
        with np.errstate(divide="ignore", invalid="ignore"):
            return tops + np.log(totals), np.nan_to_num(np.bincount(row, misfits, count) / totals)


def _between(left: Array, right: Array) -> Array:
    return ((left + right)[:, None] + (right - left)[:, None] * _NODES) / 2


def _may_hide_peak(heights: Array) -> Array:
    """Say whether a narrow peak could lie between nodes: one is a local maximum, and its neighbour is far lower."""
    with np.errstate(invalid="ignore"):
        steps = np.nan_to_num(np.diff(heights, axis=1), nan=0, posinf=0, neginf=0)
    rises, falls = np.pad(steps, ((0, 0), (1, 0))), np.pad(-steps, ((0, 0), (0, 1)))
    steepest = np.maximum(rises, falls)
    return ((rises >= 0) & (falls >= 0) & (steepest > _STEEP) & (heights + steepest > -_DEPTH)).any(axis=1)
