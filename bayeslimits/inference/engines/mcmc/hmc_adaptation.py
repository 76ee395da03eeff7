"""The `ensemble` engine: how its Hamiltonian chains start, tune themselves and run.

It is for nuisances too far from Gaussian for importance sampling. Hundreds of chains share each gradient call, and
between them they learn a full covariance within a few dozen steps. Each window of the warm-up adapts the step size,
the metric, the nuisance transport and the parameter's range. All of these are fixed before any draw counts, so the
constants here, which are empirical choices, set the cost and not the distribution that is sampled.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.interpolate import make_interp_spline

from bayeslimits._core.checks import Array, ArrayFunction
from bayeslimits.inference.engines.mcmc.chain_samples import REPLICATES, ChainSamples, improved, widened
from bayeslimits.inference.engines.mcmc.hmc_kernel import HmcState, Tuning
from bayeslimits.inference.engines.mcmc.rao_blackwell import CELLS, scatter_along
from bayeslimits.inference.engines.mcmc.second_process import SecondProcess
from bayeslimits.inference.laplace.approximation import LaplaceApproximation
from bayeslimits.inference.modes.straightened import Straightened
from bayeslimits.inference.modes.transport import DEPTH, STATIONS, NuisanceTransport

_WINDOWS, _MOST_EXTRA_WINDOWS, _TRIAL_WINDOW = (8, 8, 12, 16), 8, 6
"""The draws in each window of the warm-up, the windows that widening the range may add, and a last window's draws."""
_ACCEPTANCE, _WALL_SHARE, _ADAPTATION_RATE = 0.7, 0.35, 1.5
"""The targets for acceptance and for trajectories that meet a wall, and the change in log size per unit missed."""
_FIRST_STEP, _FIRST_REACH, _MOST_REACH = 0.3, 0.15, 0.6
"""The first step, which shrinks as the fourth root of the dimension, and the first and largest scale of x."""
_TRAJECTORY, _FEWEST_STEPS, _MOST_STEPS = 1.8, 8, 64
"""A trajectory's usual length, a little over a quarter of a unit Gaussian's period, and the range of its steps."""
_PARAMETER_JUMP, _SLOWEST_JUMP = 0.4, 0.08
"""Trajectories lengthen until 1 - autocorrelation reaches these, for the parameter and for the slowest variable."""
_TEMPERING = 0.55
"""The chains sample this power of the likelihood, so that the tails get their share."""
_SPREAD_DEPTH, _START_DEPTH, _MODE_DEPTH = 1e3, 4, 8
"""Falls in log-density: that evened out by chains that must spread, and those within which values and modes get
starting points."""
_START_SCALES = (1.0, 0.5, 0.25, 0.1, 0.02, 0.0)
_START_FALL, _START_MARGIN = 0.7, 5
"""A start is the widest of the scales that lies within 0.7 per nuisance, plus 5, of its mode's log-density.
A Gaussian draw lies 0.5 per nuisance below."""
_LONGEST_FORCE = 3
"""Gradients are cut to this multiple of their median length, so that a few cliffs do not set the metric."""
_KEPT_DRAWS, _TRIAL_DRAWS = 48, 320
"""The most states kept from each chain in a round, and the draws on which transports are compared."""
_BATCH, _CHAIN_POWERS = 1.2e6, (6, 9)
"""There are 2^6 to 2^9 chains: enough for one gradient call to compute this many numbers, and hide its overhead."""
_BUDGET, _LONG_ROUND, _STINT = 3e10, 3e9, 1e9
"""In numbers computed: all that is allowed (about 20 s of one core), a round that repays starting a second process,
and the work between two chances for that process to join in."""
_LEAST_DRAWS = 96
"""Thousands of bins can spend the whole budget on the warm-up. Such a model still gets so many draws of each chain."""
_GRADIENT_COST, _EACH_EVALUATION, _EACH_DRAW = 2.5, 60, 8000
"""A gradient's cost in evaluations, and the work done around the density, which is most of it for a small model."""


class Ensemble:
    """Chains for `run_chains`. Making one runs the warm-up."""

    name, first_draws = "ensemble", 24

    def __init__(self, laplace: LaplaceApproximation, rng: np.random.Generator, also: Sequence[float] = ()) -> None:
        """If the chains must `also` reach values far out, they spread evenly over the whole range."""
        self._is_spread = bool(also)
        self._laplace, self._density = laplace, laplace.straightened
        density, coarse = laplace.density, laplace.coarse
        self.chains = 2 ** int(np.clip(math.log2(max(_BATCH, density.full.overhead) / density.cost), *_CHAIN_POWERS))
        self._work, self._draws, self._acceptance = 0.0, 0, math.nan
        self._length = self._longest = _TRAJECTORY
        transport = NuisanceTransport.through(coarse, laplace.mode_paths, also)
        straight = self._density.straight(transport.values(STATIONS), transport(STATIONS))
        transport = self._of_modes = transport.fitted(STATIONS, straight)
        axes = laplace.proposal.axes(coarse.centre)
        step = _FIRST_STEP * density.size**-0.25
        tilt, mode_paths = self._tilt(transport), self._mode_paths(transport)
        self.tuning = Tuning(transport, transport, tilt, mode_paths, axes, _FIRST_REACH, step, _FEWEST_STEPS)
        self._states, self._second_process = [self._state(rng)], SecondProcess(self._density)
        self._warm_up()

    def _tilt(self, transport: NuisanceTransport) -> Array:
        """The working prior at the stations: flat in the parameter, times a power of 1 / L that lifts the tails."""
        heights = self._laplace.rough(transport.values(STATIONS))
        drops = np.minimum(heights.max() - heights, _SPREAD_DEPTH if self._is_spread else DEPTH)
        power = 1 if self._is_spread else 1 - _TEMPERING
        return power * drops + np.log(transport.stretch(STATIONS) / transport.scale)

    def _mode_paths(self, transport: NuisanceTransport) -> tuple[ArrayFunction, ...]:
        values, paths = transport.values(STATIONS), self._laplace.mode_paths
        places = (self._density.straight(values, path.at(values).z) for path in paths if len(paths) > 1)
        return tuple(make_interp_spline(STATIONS, own, k=1, axis=1) for own in places)

    def _state(self, rng: np.random.Generator) -> HmcState:
        """Chains spread over the bulk of the likelihood and over every known mode."""
        laplace, count, transport = self._laplace, self.chains, self.tuning.transport
        points = np.append(transport.values(STATIONS), laplace.coarse.centre)
        heights = laplace.rough(points)
        depth = _SPREAD_DEPTH if self._is_spread else _START_DEPTH
        values = rng.choice(points[heights > heights.max() - depth], count)
        modes = [mode_path.at(values) for mode_path in laplace.mode_paths]
        masses = np.array([mode.log_mass for mode in modes])
        which = ((masses > masses.max(axis=0) - _MODE_DEPTH) * rng.random(masses.shape)).argmax(axis=0)
        z = np.array([mode.z for mode in modes])[which, :, np.arange(count)].T
        if laplace.combines_flips:
            # Half of the chains start on either side of each flip, so that R-hat shows any flip that they cannot make.
            weighty = masses[1:] > masses[0] - _MODE_DEPTH
            chosen = weighty & (rng.random(weighty.shape) < 0.5)
            z = modes[0].z + sum(flip * own for flip, own in zip(laplace.flips(values), chosen, strict=True))
        z = self._density.straight(values, z)
        trials = z[:, :, None] + (self.tuning.axes @ rng.standard_normal(z.shape))[:, :, None] * _START_SCALES
        heights = self._density.log(values[None], trials)
        fitting = heights >= heights[:, -1:] - _START_FALL * len(z) - _START_MARGIN
        x = np.clip(transport.place(values), -1, 1)
        return HmcState(rng, x, trials[:, np.arange(count), fitting.argmax(axis=1)])

    @property
    def _transitions(self) -> int:
        """Where walls keep trajectories short, several make up a draw."""
        return max(1, _FEWEST_STEPS // self.tuning.steps) if self._length < _TRAJECTORY else 1

    def _cost_of(self, draws: int) -> float:
        gradients = self._transitions * (self.tuning.steps + 1)
        evaluations = _GRADIENT_COST * gradients + len(STATIONS) + 2 + self.tuning.crossing_cost
        overhead = self._laplace.density.full.overhead * evaluations
        each_chain = (self._density.cost + _EACH_EVALUATION) * evaluations + _EACH_DRAW
        return draws * overhead + draws * self.chains * each_chain

    def _warm_up(self) -> None:
        windows = list(_WINDOWS)
        for _ in range(len(_WINDOWS) + _MOST_EXTRA_WINDOWS):
            shares = self._adapt(windows.pop(0))
            if windows and len(windows) < len(_WINDOWS) - 1 and self._move_ends(shares):
                windows.insert(0, _WINDOWS[0])
            if not windows:
                break
        self._choose_transport(*self._window(_TRIAL_WINDOW)[:2])

    def _choose_transport(self, x: Array, z: Array) -> None:
        """The learnt transport is noisy in many dimensions and blind to walls, so it has to beat plainer ones."""
        learnt = self.tuning.transport
        modes = learnt.along(self._of_modes).coefficients
        options = (learnt.coefficients, (learnt.coefficients + modes) / 2, modes, modes / 2, 0 * modes)
        transports = [replace(learnt, coefficients=option) for option in options]
        x, z = x[-_TRIAL_DRAWS:], z[:, -_TRIAL_DRAWS:]
        scatters = [scatter_along(self._density, transport, self.tuning.log_prior, x, z) for transport in transports]
        self.tuning = replace(self.tuning, transport=transports[scatters.index(min(scatters))])

    def _window(self, length: int) -> tuple[Array, Array, Array, Array]:
        """Runs the chains while the step adapts. Returns their x, z and gradients, and their share of the cells."""
        (state,), records, shares = self._states, [], np.zeros(CELLS)
        for number in range(length):
            self._work += self._cost_of(1)
            state.cross(self._density, self.tuning)
            transition = [state.transition(self._density, self.tuning) for _ in range(self._transitions)][-1]
            records.append((state.x, state.z, transition.gradient))
            if number >= length - 3:
                shares += state.relocate(self._density, self.tuning).sum(axis=1)
            self._adapt_step(transition.chance, transition.hit_wall)
        all_x, all_z, gradients = (np.hstack(parts) for parts in zip(*records[length // 4 :], strict=True))
        return all_x, all_z, gradients, shares / shares.sum()

    def _adapt_step(self, chance: Array, hit_wall: Array) -> None:
        """The step follows the energy errors, and the trajectory's length the walls."""
        acceptance = chance[~hit_wall].mean() if not hit_wall.all() else _ACCEPTANCE
        self._length = min(self._length * math.exp(_ADAPTATION_RATE * (_WALL_SHARE - hit_wall.mean())), self._longest)
        step = min(self.tuning.step * math.exp(_ADAPTATION_RATE * (acceptance - _ACCEPTANCE)), 1.0, self._length)
        self.tuning = replace(self.tuning, step=step, steps=min(math.ceil(self._length / step), _MOST_STEPS))

    def _adapt(self, length: int) -> Array:
        """Runs one window, and retunes from its draws. Returns the chains' share of the cells."""
        x, z, gradients, shares = self._window(length)
        tuning = self.tuning
        transport = improved(tuning.transport, self._density, x, z)
        old = np.block([[np.array([[tuning.reach]]), np.zeros((1, len(z)))], [np.zeros((len(z), 1)), tuning.axes]])
        root = _metric(old, np.vstack([x, z - tuning.path(x)]), gradients)
        # Triangular with x first, so that x can still be reflected on its own.
        root = np.linalg.qr(root.T, mode="r").T
        lean = tuning.path.coefficients[1] - transport.coefficients[1] + root[1:, 0] / root[0, 0]
        lean += 2 * x.mean() * (tuning.transport.coefficients[2] - transport.coefficients[2])
        path = replace(transport, coefficients=transport.coefficients + np.outer([0, 1, 0], lean))
        reach = min(abs(root[0, 0]), _MOST_REACH)
        self.tuning = replace(tuning, transport=transport, path=path, axes=root[1:, 1:], reach=reach)
        states = np.vstack([x, z]).reshape(1 + len(z), -1, self.chains)
        jumps = np.square(np.diff(states, axis=1)).mean(axis=(1, 2)) / (2 * states.var(axis=(1, 2)) + 1e-300)
        wanted = math.sqrt(max(_PARAMETER_JUMP / (jumps[0] + 1e-6), _SLOWEST_JUMP / (jumps.min() + 1e-6)))
        ceiling = _MOST_STEPS * tuning.step + _TRAJECTORY
        self._longest = float(np.clip(self._length * min(wanted, 2.0), _TRAJECTORY, ceiling))
        return shares

    def _move_ends(self, shares: Array) -> bool:
        """Widens the parameter's range if the chains press against its ends, and says whether it did."""
        old = self.tuning.transport
        if not (transport := widened(old, self.tuning.log_prior, shares, self._laplace.coarse)):
            return False
        path, tilt, mode_paths = transport.along(self.tuning.path), self._tilt(transport), self._mode_paths(transport)
        self.tuning = replace(self.tuning, transport=transport, path=path, tilt=tilt, mode_paths=mode_paths)
        self._states[0].x = np.clip(transport.place(old.values(self._states[0].x)), -1, 1)
        return True

    def sample(self, draws: int) -> ChainSamples:
        every = math.ceil(draws / _KEPT_DRAWS)
        self._draws += draws
        # Each half would pay the whole overhead of a graph of many small steps.
        is_divisible = self._laplace.density.full.overhead < self.chains * self._density.cost / 2
        if len(self._states) == 1 and is_divisible and self._cost_of(draws) > _LONG_ROUND:
            # Even on one core, so that the result does not depend on the cores.
            self._states = self._states[0].halves()
            self._second_process.start()
        total, kept = np.zeros((CELLS, self.chains)), []
        length = max(1, int(_STINT / self._cost_of(1)))
        for start in range(0, draws, length):
            wanted = [number % every == 0 for number in range(start, min(start + length, draws))]
            self._work += self._cost_of(len(wanted))
            stint = partial(_stint, tuning=self.tuning, transitions=self._transitions, kept=wanted)
            halves, shares, states, accepted = zip(*self._second_process.map(stint, self._states), strict=True)
            self._states = list(halves)
            total += np.hstack(shares)
            kept += [np.hstack(own) for own in zip(*states, strict=True)]
        self._acceptance = float(np.mean(accepted))
        by_replicate = total.reshape(CELLS, REPLICATES, -1).sum(axis=2)
        return ChainSamples(self.tuning.transport, self.tuning.log_prior, by_replicate, np.stack(kept, axis=2))

    def close(self) -> None:
        self._second_process.close()

    def affordable(self, budgets: float = 1.0) -> int:
        by_budget = int((budgets * _BUDGET - self._work) / self._cost_of(1))
        return max(by_budget, _LEAST_DRAWS - self._draws) if self._laplace.is_collapsed else by_budget

    def diagnostics(self) -> dict[str, float]:
        return {"acceptance": self._acceptance}


def _stint(
    density: Straightened, state: HmcState, *, tuning: Tuning, transitions: int, kept: Sequence[bool]
) -> tuple[HmcState, Array, list[Array], float]:
    """A draw for each of `kept`. Returns the chains, their shares of the cells, the states kept and the acceptance."""
    shares, states, accepted = np.zeros((CELLS, len(state.x))), [], 0.0
    for is_kept in kept:
        state.cross(density, tuning)
        accepted += float(np.mean([state.transition(density, tuning).chance for _ in range(transitions)]))
        shares += state.relocate(density, tuning)
        if is_kept:
            z = density.transformed(tuning.transport.values(state.x), state.z)
            states.append(np.vstack([state.x, z]).astype(np.float32))
    return state, shares, states, accepted / len(kept)


def _metric(axes: Array, offsets: Array, gradients: Array) -> Array:
    """Axes in which draws and gradients have the same covariance, which is exact for a Gaussian."""
    size, count = offsets.shape
    positions = np.linalg.solve(axes, offsets - offsets.mean(axis=1, keepdims=True))
    forces = axes.T @ gradients
    lengths = np.linalg.norm(forces, axis=0)
    forces *= np.minimum(1, _LONGEST_FORCE * np.median(lengths) / (lengths + 1e-300))
    spread, stiffness = ((x @ x.T + 0.5 * size * np.eye(size)) / (count + 0.5 * size) for x in (positions, forces))
    root = _power(stiffness, 0.5)
    return axes @ _power(stiffness, -0.5) @ _power(root @ spread @ root, 0.25)


def _power(matrix: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, 1e-12) ** exponent) @ vectors.T
