"""Hamiltonian Monte Carlo on many chains at once, in the parameter's place x and the nuisances' offsets from a path.

A transition draws unit Gaussian momenta p, takes leapfrog steps under H = p.p / 2 - log density, and accepts the end
with probability min(1, exp(-change in H)). A wall is a place where the density drops to zero.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.interpolate import PchipInterpolator

from bayeslimits._core.checks import Array, ArrayFunction
from bayeslimits.inference.engines.mcmc.rao_blackwell import resample
from bayeslimits.inference.modes.straightened import Straightened
from bayeslimits.inference.modes.transport import STATIONS, NuisanceTransport

_SLIDES, _MOST_SLID = 6, 3
"""The places along a mode path that a chain may slide to, and how many of the further paths get that move."""
_LONGEST_STEP, _STEP_SKEW = 1.4, 0.4
"""Each chain's step is the tuned one times 1.4 u^0.4, with u uniform. That has mean 1, and keeps trajectories from
closing on themselves."""
_SHORT_SHARE, _SHORT_STEP, _SHORT_RANGE = 0.15, 0.4, 0.05
"""This share of the steps is shortened further, by 0.4 x 0.05^u, which lets a chain out of a tight corner."""
_CALM_ENERGY, _CALM_MARGIN = 3, 20
"""A trajectory that ends at zero density met a wall if its kinetic energy is below 3 per dimension plus 20.
Otherwise the integrator blew up."""


@dataclass(frozen=True)
class Tuning:
    """The settings that all chains share, which the warm-up adapts.

    Attributes
    ----------
    transport : NuisanceTransport
        What the nuisances follow when x is drawn afresh.
    path : NuisanceTransport
        What they follow when a trajectory moves x.
    tilt : array
        The log of the working prior in x, at the stations.
    mode_paths : tuple of callables
        Where there are several modes, each one's nuisances as a function of x.
    axes, reach : array, float
        The scales of a trajectory's movement, for the offsets from the `path` and for x.
    step, steps : float, int
        The mean size and the number of the leapfrog steps.
    """

    transport: NuisanceTransport
    path: NuisanceTransport
    tilt: Array
    mode_paths: tuple[ArrayFunction, ...]
    axes: Array
    reach: float
    step: float
    steps: int

    @property
    def crossing_cost(self) -> int:
        """The evaluations that `HmcState.cross` makes for each chain."""
        further = len(self.mode_paths[1:])
        return 2 * further + _SLIDES * min(further, _MOST_SLID)

    @cached_property
    def log_prior(self) -> PchipInterpolator:
        return PchipInterpolator(STATIONS, self.tilt)


@dataclass(frozen=True)
class TransitionInfo:
    """Each chain's chance of acceptance, whether it met a wall, and its present gradient (in x, then the offsets)."""

    chance: Array
    hit_wall: Array
    gradient: Array


@dataclass
class HmcState:
    """Where some chains are: `x` (chains) and the nuisances `z` (size, chains).

    Every move is accepted or rejected exactly, so kinks and walls cost time and cause no bias.
    """

    rng: np.random.Generator
    x: Array
    z: Array

    def halves(self) -> list[HmcState]:
        parts = zip(self.rng.spawn(2), np.hsplit(self.x, 2), np.hsplit(self.z, 2), strict=True)
        return [HmcState(rng, x.copy(), z.copy()) for rng, x, z in parts]

    def transition(self, density: Straightened, tuning: Tuning) -> TransitionInfo:
        """Moves every chain by one trajectory."""
        transport, count = tuning.path, len(self.x)

        def force(unfolded: Array, offsets: Array) -> tuple[Array, Array, Array, Array]:
            # The range's ends reflect: x is a triangle wave in the coordinate that moves.
            phase = np.nan_to_num((unfolded + 1) % 4)
            x, sign = np.where(phase < 2, phase - 1, 3 - phase), np.where(phase < 2, 1.0, -1.0)
            value, by_value, gradient = density.force(transport.values(x), transport(x) + offsets)
            slope = by_value * transport.stretch(x) + transport.slope(x, gradient) + tuning.log_prior(x, 1)
            return x, value + tuning.log_prior(x), sign * slope, gradient

        step = tuning.step * _LONGEST_STEP * self.rng.random(count) ** _STEP_SKEW
        is_short = self.rng.random(count) < _SHORT_SHARE
        step *= np.where(is_short, _SHORT_STEP * _SHORT_RANGE ** self.rng.random(count), 1.0)
        momentum = self.rng.standard_normal((1 + len(self.z), count))
        unfolded, offsets = self.x, self.z - transport(self.x)
        x, value, slope, gradient = force(unfolded, offsets)
        energy, first = (momentum**2).sum(axis=0) / 2 - value, np.vstack([slope, gradient])
        with np.errstate(all="ignore"):
            for taken in range(tuning.steps + 1):
                kick = step if 0 < taken < tuning.steps else step / 2
                momentum[0] += kick * tuning.reach * slope
                momentum[1:] += kick * (tuning.axes.T @ gradient)
                if taken < tuning.steps:
                    unfolded = unfolded + step * tuning.reach * momentum[0]
                    offsets = offsets + tuning.axes @ (step * momentum[1:])
                    x, value, slope, gradient = force(unfolded, offsets)
            kinetic = (momentum**2).sum(axis=0) / 2
            chance = np.nan_to_num(np.exp(np.minimum(energy + value - kinetic, 0)))
            hit_wall = np.isinf(value) & (kinetic < _CALM_ENERGY * len(momentum) + _CALM_MARGIN)
        accepted = self.rng.random(count) < chance
        self.x, self.z = np.where(accepted, x, self.x), np.where(accepted, transport(x) + offsets, self.z)
        return TransitionInfo(chance, hit_wall, np.where(accepted, np.vstack([slope, gradient]), first))

    def cross(self, density: Straightened, tuning: Tuning) -> None:
        """Slides chains along each further mode path, and jumps between it and the first, as trajectories seldom do."""
        count = len(self.x)
        for number, mode_path in enumerate(tuning.mode_paths[1:]):
            if number < _MOST_SLID:
                x = (self.x + 1 + np.arange(_SLIDES)[:, None] * 2 / _SLIDES) % 2 - 1
                self._choose(density, tuning, x, (self.z - mode_path(self.x))[:, None] + mode_path(x))
            jump = self.rng.choice([-1.0, 1.0], count) * (mode_path(self.x) - tuning.mode_paths[0](self.x))
            self._choose(density, tuning, np.stack([self.x, self.x]), np.stack([self.z, self.z + jump], axis=1))

    def _choose(self, density: Straightened, tuning: Tuning, x: Array, z: Array) -> None:
        """Takes one of each chain's candidates (options, chains), in proportion to their density."""
        heights = density.log(tuning.transport.values(x.ravel())[None], z.reshape(len(z), -1, 1)).reshape(x.shape)
        chosen = (heights + tuning.log_prior(x) + self.rng.gumbel(size=x.shape)).argmax(axis=0), np.arange(x.shape[1])
        self.x, self.z = x[chosen], z[:, *chosen]

    def relocate(self, density: Straightened, tuning: Tuning) -> Array:
        """Draws a new x given the offsets. Returns each chain's share of the cells in x."""
        offsets = self.z - tuning.transport(self.x)
        self.x, shares = resample(density, tuning.transport, tuning.log_prior, self.x, offsets, self.rng)
        self.z = tuning.transport(self.x) + offsets
        return shares
