"""The thin curved sheet to which large counts confine the nuisances, and Gauss-Newton climbs along it.

Other methods take hundreds of steps there. These take the curvature as `I + J' J`. The first term is the priors', and
J holds the slopes of the expected counts in units of their errors. Unlike the Hessian, that is right off the sheet too.
A straight step leaves the sheet, so each trial is bent back until the counts have changed as J foretold.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity import binned
from bayeslimits.inference.logdensity.per_bin import Integrand
from bayeslimits.inference.modes.newton import Modes, gradient_at

_THIN = 6.0
"""On a sheet, some nuisance is so many times narrower with the others held than with them free."""
_DIFFERENCE = 0.3
"""The step of the differences that give the levels' slopes, in the nuisances' widths."""
_FELT = 0.1
"""A pattern in the counts that the nuisances move by less than this share of its error does not confine them."""
_LONGEST, _LENGTHS, _BENDS = 4.0, np.array([1.0, 0.35, 0.07]), 2
"""The longest step in any nuisance, the multiples of a step that are tried, and how often each is bent back."""
_MOST_STEPS, _LEAST_GAIN = 20, 0.05
"""A climb ends after so many steps or, by default, at one that gains less than this in the log-density."""
_AT_ONCE, _STEEPEST = 2e7, 1e6
"""The numbers that the slopes of one batch of starts may compute, and the slope past which a solve has no digits."""


@dataclass(frozen=True)
class Sheet:
    """How the counts respond to the nuisances at one mode, from a singular value decomposition.

    Attributes
    ----------
    patterns
        Sums (any, bins) of the counts' levels, in units of their errors.
    directions, stiffness
        The direction (any, size) that moves each sum, in units of the nuisances' `spreads`, and by how much.
    """

    density: Integrand
    spreads: Array
    patterns: Array
    directions: Array
    stiffness: Array

    @classmethod
    def at(cls, density: Integrand, value: float, mode: Modes, thin: float = _THIN) -> Sheet | None:
        """Give the sheet through this mode, or None if the nuisances lie on none."""
        if not density.model.bins or not np.isfinite(mode.value[0]):
            return None
        spreads = np.sqrt(np.diagonal(np.linalg.inv(mode.precision[0])))
        if not (spreads**2 * np.diagonal(mode.precision[0])).max() > thin**2:
            return None

        def levels(z: Array) -> Array:
            return binned.levels(density, np.full(z.shape[1], value), z)[0]

        weights = 1 / binned.level_noise(density, np.array([value]), mode.z)
        steps = _DIFFERENCE * np.diag(spreads)
        jacobian = weights * (levels(mode.z + steps) - levels(mode.z - steps)) / (2 * _DIFFERENCE)
        patterns, stiffness, directions = np.linalg.svd(
            np.nan_to_num(jacobian, posinf=0, neginf=0), full_matrices=False
        )
        felt = stiffness > _FELT
        return cls(density, spreads, (patterns * weights).T[felt], directions[felt], stiffness[felt])

    def climb(
        self,
        values: Array,
        z: Array,
        is_known: Callable[[Array, Any], Any] | None = None,
        least_gain: float = _LEAST_GAIN,
    ) -> Array:
        """Climb from the starts `z` (size, values), and give where each ends.

        `is_known` takes some points and the numbers of their starts, and says which may stop early.
        """
        z, active, gains = z.copy(), np.arange(len(values)), np.empty(len(values))
        most = max(1, int(_AT_ONCE / (max(len(self.patterns), 1) * self.density.full.cost)))
        for _ in range(_MOST_STEPS):
            for own in (active[start : start + most] for start in range(0, len(active), most)):
                z[:, own], gains[own] = self._step(values[own], z[:, own])
            active = active[gains[active] > least_gain]
            if is_known and active.size:
                active = active[~is_known(z[:, active], active)]
            if not active.size:
                break
        return z

    @np.errstate(all="ignore")
    def _step(self, values: Array, z: Array) -> tuple[Array, Array]:
        """Give the best trial of each start, and what it gains."""
        density, patterns = self.density, self.patterns
        heights, gradient = gradient_at(density, values[None], z)
        levels, slopes = binned.levels(density, values, z)
        jacobians = np.nan_to_num(slopes(patterns.T[:, None])[1]).clip(-_STEEPEST, _STEEPEST).transpose(1, 2, 0)
        back = np.linalg.solve(np.eye(len(patterns)) + jacobians @ jacobians.mT, jacobians).mT
        step = gradient.T[..., None] - back @ (jacobians @ gradient.T[..., None])
        moves = _LENGTHS * step / np.maximum(1, np.abs(step).max(axis=1, keepdims=True) / _LONGEST)
        trials, foretold = z.T[..., None] + moves, (patterns @ levels).T[..., None] + jacobians @ moves
        for _ in range(_BENDS):
            flat = trials.transpose(1, 0, 2).reshape(len(z), -1)
            found = patterns @ binned.levels(density, np.repeat(values, len(_LENGTHS)), flat)[0]
            bends = back @ (foretold - found.reshape(len(patterns), len(values), -1).transpose(1, 0, 2))
            lengths = [np.linalg.norm(x, axis=1, keepdims=True) for x in (bends, moves)]
            trials = trials + bends / np.maximum(1, lengths[0] / lengths[1])
        reached = density.guide(values[None], trials := np.nan_to_num(trials).transpose(1, 0, 2))
        best = np.arange(len(values)), reached.argmax(axis=1)
        is_better = reached[best] > heights
        return np.where(is_better, trials[:, *best], z), np.where(is_better, reached[best] - heights, 0.0)
