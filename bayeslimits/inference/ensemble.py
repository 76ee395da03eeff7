"""The `ensemble` engine: Hamiltonian Monte Carlo on hundreds of chains at once, tempered along the parameter.

It is for nuisances too far from Gaussian for importance sampling. Each chain sits at one of a few stations in the
parameter, moves its nuisances by a Hamiltonian trajectory, and then draws a new station given its offset from the
track. Every move is accepted or rejected exactly, so kinks and walls cost time and cause no bias.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from bayeslimits.inference.density import Density
from bayeslimits.inference.terrain import Terrain
from bayeslimits.inference.threads import in_parallel
from bayeslimits.inference.track import DEPTH, Track
from bayeslimits.inference.weights import REPLICATES
from bayeslimits.values import Array

_STATIONS = 9
_WINDOWS = (5, 6, 8, 12, 16)
_ACCEPTANCE = 0.75
_TRAJECTORY, _MOST_STEPS = 2.0, 48
# The chains always advance in this many independent crews, so that the result does not depend on the cores.
_CREWS = 2


@dataclass(frozen=True)
class Tuning:
    track: Track
    stations: Array
    log_weights: Array
    axes: Array
    step: float

    @property
    def steps(self) -> int:
        return min(math.ceil(_TRAJECTORY / self.step), _MOST_STEPS)


@dataclass
class Crew:
    """Some chains: their nuisances (size, chains) and their stations."""

    density: Density
    rng: np.random.Generator
    z: Array
    station: Array

    def leap(self, tuning: Tuning) -> tuple[Array, Array]:
        """One trajectory for each chain. Returns the chances of acceptance and the gradients where the chains end."""
        rows = tuning.stations[None, self.station]

        def force(z: Array) -> tuple[Array, Array]:
            value, gradient = self.density.force(rows, z[:, :, None])
            return value[:, 0], np.where(np.isfinite(gradient[:, :, 0]), gradient[:, :, 0], 0.0)

        # Steps of many sizes let a chain out of a tight corner, and keep trajectories from closing on themselves.
        step = tuning.step * 1.4 * self.rng.random(len(self.station)) ** 0.4
        step *= np.where(self.rng.random(len(step)) < 0.1, 0.15, 1.0)
        momentum = self.rng.standard_normal(self.z.shape)
        z, (value, first) = self.z, force(self.z)
        energy, gradient = (momentum**2).sum(axis=0) / 2 - value, first
        with np.errstate(all="ignore"):
            for taken in range(tuning.steps):
                momentum += (step if taken else step / 2) * (tuning.axes.T @ gradient)
                z = z + tuning.axes @ (step * momentum)
                value, gradient = force(z)
            momentum += step / 2 * (tuning.axes.T @ gradient)
            chance = np.nan_to_num(np.exp(np.minimum(energy + value - (momentum**2).sum(axis=0) / 2, 0)))
        accepted = self.rng.random(len(chance)) < chance
        self.z = np.where(accepted, z, self.z)
        return chance, np.where(accepted, gradient, first)

    def offsets(self, tuning: Tuning) -> Array:
        return self.z - tuning.track(tuning.stations)[:, self.station]

    def relocate(self, tuning: Tuning, offsets: Array, heights: Array) -> None:
        self.station = (heights + tuning.log_weights[:, None] + self.rng.gumbel(size=heights.shape)).argmax(axis=0)
        self.z = offsets + tuning.track(tuning.stations)[:, self.station]

    def sample(self, tuning: Tuning, draws: int) -> tuple[Array, Array, float]:
        """Offsets (size, chains, draws), the log of the density that they follow, and the mean acceptance."""
        offsets = np.empty((*self.z.shape, draws), dtype=np.float32)
        log_density, accepted = np.empty((len(self.station), draws)), 0.0
        for draw in range(draws):
            accepted += self.leap(tuning)[0].mean() / draws
            offsets[:, :, draw] = here = self.offsets(tuning)
            heights = tuning.track.heights(self.density, tuning.stations, here)
            log_density[:, draw] = np.logaddexp.reduce(heights + tuning.log_weights[:, None])
            self.relocate(tuning, here, heights)
        return offsets, log_density, accepted


class Ensemble:
    def __init__(self, terrain: Terrain, rng: np.random.Generator) -> None:
        self._terrain, density = terrain, terrain.density
        self.chains = 2 ** int(np.clip(math.log2(2.5e6 / density.cost), 6, 10))
        self.work, self.acceptance = 0.0, math.nan
        track = Track.through(terrain)
        stations = track.stations(_STATIONS)
        axes = terrain.proposals[0].frames(np.array([terrain.survey.centre]))[1][0]
        self.tuning = Tuning(track, stations, np.zeros(_STATIONS), axes, 0.5 * density.size**-0.25)
        self._crews = [self._crew(own) for own in rng.spawn(_CREWS)]
        self._moments = np.zeros((3, density.size, self.chains))

    def _crew(self, rng: np.random.Generator) -> Crew:
        """Chains spread over the stations and over every known mode."""
        terrain, count = self._terrain, self.chains // _CREWS
        survey = terrain.survey
        usable = survey.points[np.isfinite(survey.heights)]
        station = rng.permutation(np.arange(count) % _STATIONS)
        nearest = usable[np.abs(usable - self.tuning.stations[station, None]).argmin(axis=1)]
        starts = np.array([ridge.at(nearest).z for ridge in terrain.ridges])
        z = starts[np.arange(count) % len(starts), :, np.arange(count)].T
        z = z + self.tuning.track(self.tuning.stations[station]) - self.tuning.track(nearest)
        # Each start is spread as far as its density allows.
        scales = np.array([1.0, 0.5, 0.25, 0.1, 0.0])
        trials = z[:, :, None] + (self.tuning.axes @ rng.standard_normal(z.shape))[:, :, None] * scales
        heights = terrain.density.log(self.tuning.stations[None, station], trials)
        fitting = heights >= heights[:, -1:] - 0.7 * len(z) - 5
        return Crew(terrain.density, rng, trials[:, np.arange(count), fitting.argmax(axis=1)], station)

    def cost_of(self, draws: int) -> float:
        return draws * self.chains * self._terrain.density.cost * (3 * self.tuning.steps + 3 + _STATIONS)

    def warm_up(self) -> None:
        windows = list(_WINDOWS)
        for number in range(len(_WINDOWS) + 6):
            self._adapt(windows.pop(0), roaming=number > 0)
            if len(windows) > 1 and self._move_ends():
                windows.insert(0, _WINDOWS[1])
            if not windows:
                break
        self._window(4, roaming=True)

    def _window(self, length: int, *, roaming: bool) -> list[Array]:
        """Runs the chains while the step size adapts; returns their stations, nuisances and gradients."""
        records = []
        for _ in range(length):

            def advance(crew: Crew) -> tuple[Array, ...]:
                chance, gradient = crew.leap(self.tuning)
                record = chance, crew.station, crew.z, gradient
                if roaming:
                    offsets = crew.offsets(self.tuning)
                    heights = self.tuning.track.heights(crew.density, self.tuning.stations, offsets)
                    crew.relocate(self.tuning, offsets, heights)
                return record

            self.work += (work := self.cost_of(1))
            chance, *record = (np.concatenate(part, -1) for part in zip(*in_parallel(advance, self._crews, 10 * work), strict=True))
            step = self.tuning.step * math.exp(1.5 * (chance.mean() - _ACCEPTANCE))
            self.tuning = replace(self.tuning, step=min(step, 1.2))
            records.append(record)
        return [np.concatenate(part, axis=-1) for part in zip(*records[length // 3 :], strict=True)]

    def _adapt(self, length: int, *, roaming: bool) -> None:
        station, z, gradients = self._window(length, roaming=roaming)
        tuning, density = self.tuning, self._terrain.density
        track = tuning.track.improved(density, tuning.stations[station], z, gradients)
        offsets = z - track(tuning.stations)[:, station]
        self._log_l = _free_energies(track.heights(density, tuning.stations, offsets), station)
        log_weights = np.where(np.isfinite(self._log_l), -0.8 * (self._log_l - self._log_l.max()), 0.0)
        # However far the likelihood has fallen at an end, that end keeps some chains.
        log_weights = np.where(np.isfinite(self._log_l), np.maximum(log_weights, self._log_l.max() - self._log_l - 3), 0)
        self.tuning = replace(tuning, track=track, log_weights=log_weights, axes=_metric(tuning.axes, offsets, gradients))

    def _move_ends(self) -> bool:
        """Widens the range where the chains find the likelihood broader than Laplace's approximation had it."""
        track, survey = self.tuning.track, self._terrain.survey
        drops = self._log_l.max() - self._log_l
        peak = self.tuning.stations[drops.argmin()]
        ends = [track.lower, track.upper]
        for side, limit in ((0, survey.points[0]), (-1, survey.points[-1])):
            if drops[side] < DEPTH - 3 and ends[side] != limit:
                distance = (ends[side] - peak) or (1 if side else -1) * (track.upper - track.lower) / 2
                stretch = min(math.sqrt((DEPTH + 2) / max(drops[side], 0.1)), 2.0)
                ends[side] = float(np.clip(peak + stretch * distance, survey.points[0], survey.points[-1]))
        if ends == [track.lower, track.upper]:
            return False
        track = replace(track, lower=ends[0], upper=ends[1])
        stations = track.stations(_STATIONS)
        old = self.tuning
        self.tuning = replace(old, track=track, stations=stations, log_weights=np.interp(stations, old.stations, old.log_weights))
        for crew in self._crews:
            offsets = crew.offsets(old)
            crew.relocate(self.tuning, offsets, track.heights(crew.density, stations, offsets))
        return True

    def sample(self, draws: int) -> tuple[Array, Array]:
        """More draws of every chain, as `Pool.add` takes them."""
        self.work += (work := self.cost_of(draws))
        parts = in_parallel(lambda crew: crew.sample(self.tuning, draws), self._crews, work)
        offsets, log_density = np.concatenate([p[0] for p in parts], axis=1), np.concatenate([p[1] for p in parts])
        self.acceptance = float(np.mean([part[2] for part in parts]))
        self._moments += [np.full(offsets.shape[:2], draws), offsets.sum(2, float), np.square(offsets).sum(2, float)]
        return offsets.reshape(len(offsets), REPLICATES, -1), log_density

    @property
    def r_hat(self) -> float:
        """The worst nuisance's spread over all chains against its spread within them."""
        count, total, squares = self._moments
        means = total / count
        within = ((squares - count * means**2) / (count - 1)).mean(axis=1)
        return float(np.sqrt(1 - 1 / count.max() + means.var(axis=1, ddof=1) / (within + 1e-300)).max())


def _free_energies(heights: Array, station: Array) -> Array:
    """log L at the stations, from draws made at each of them (the multistate Bennett estimator)."""
    with np.errstate(divide="ignore", invalid="ignore"):
        sound = np.isfinite(heights[station, np.arange(len(station))])
        heights, station = heights[:, sound], station[sound]
        log_counts = np.log(np.bincount(station, minlength=len(heights)))[:, None]
        log_l = np.zeros((len(heights), 1))
        scaled = np.exp(heights - heights.max(axis=0))
        for _ in range(300):
            mixture = np.nan_to_num(np.exp(log_counts - log_l))[:, 0] @ scaled
            log_l, before = np.log(scaled @ (1 / mixture))[:, None], log_l
            log_l = np.maximum(log_l - log_l.max(), -600)
            if np.abs(log_l - before).max() < 1e-3:
                break
    return np.where(log_l > -600, log_l, -np.inf)[:, 0]


def _metric(axes: Array, offsets: Array, gradients: Array) -> Array:
    """Axes in which draws and gradients have the same covariance, which is exact for a Gaussian."""
    size, count = offsets.shape
    positions = np.linalg.solve(axes, offsets - offsets.mean(axis=1, keepdims=True))
    forces = axes.T @ gradients
    lengths = np.linalg.norm(forces, axis=0)
    forces *= np.minimum(1, 3 * np.median(lengths) / (lengths + 1e-300))
    spread, stiffness = ((x @ x.T + 0.5 * size * np.eye(size)) / (count + 0.5 * size) for x in (positions, forces))
    root = _power(stiffness, 0.5)
    return axes @ _power(stiffness, -0.5) @ _power(root @ spread @ root, 0.25)


def _power(matrix: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, 1e-12) ** exponent) @ vectors.T
