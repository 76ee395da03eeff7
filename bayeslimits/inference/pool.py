"""A likelihood curve from Markov-chain draws of the nuisances, each carried along a track to every node."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from bayeslimits.inference.goal import Goal, Shortfall
from bayeslimits.inference.weights import Sums, estimate_from
from bayeslimits.inference.integrate import depth_for, finished
from bayeslimits.inference.likelihood import Likelihood
from bayeslimits.inference.live import Live
from bayeslimits.inference.panels import Estimate, Panels, lay_out
from bayeslimits.inference.survey import Survey
from bayeslimits.inference.terrain import Terrain
from bayeslimits.inference.threads import in_parallel
from bayeslimits.inference.track import Track
from bayeslimits.values import Array


class Pool:
    """An `Integrator`. Past the track's ends it goes on with Laplace's approximation, and says that this is rough."""

    def __init__(self, terrain: Terrain, track: Track, rtol: float) -> None:
        self._terrain, self._track = terrain, track
        self.tolerance = min(rtol, 1e-3) / 2
        self._batches: list[tuple[Array, Array]] = []
        self._sums: dict[float, tuple[int, Sums]] = {}
        self._survey: Survey | None = None
        self.work = 0

    def add(self, offsets: Array, log_density: Array) -> None:
        """Offsets (size, replicates, draws) from the track, and the log of the density that they were drawn from."""
        self._batches.append((offsets.reshape(len(offsets), -1).astype(np.float32), log_density.ravel()))

    @property
    def count(self) -> int:
        return sum(len(log_density) for _, log_density in self._batches)

    def __call__(self, values: Array, efforts: Array) -> Estimate:
        track = self._track
        nearest = np.clip(values, track.lower, track.upper)
        estimate = self._within(nearest)
        if not (outside := values != nearest).any():
            return estimate
        change = np.zeros(len(values))
        with np.errstate(invalid="ignore"):
            change[outside] = np.nan_to_num(self._rough(values[outside]) - self._rough(nearest[outside]), neginf=-np.inf)
        return Estimate(estimate.values + change, np.where(outside, 1.0, estimate.errors), estimate.scatter)

    def _rough(self, values: Array) -> Array:
        from scipy.interpolate import PchipInterpolator

        survey, track = self._terrain.survey, self._track
        finite = np.isfinite(survey.heights)
        x, first = np.unique(track.coordinate(survey.points[finite]), return_index=True)
        heights = PchipInterpolator(x, survey.heights[finite][first], extrapolate=False)(track.coordinate(values))
        if (unseen := np.isnan(heights)).any():
            heights[unseen] = self._terrain.ridges[0].at(values[unseen]).log_mass
        return heights

    def _within(self, values: Array) -> Estimate:
        density = self._terrain.density
        for number, (offsets, log_density) in enumerate(self._batches):
            new = sorted({x for x in values.tolist() if self._sums.get(x, (0,))[0] == number})

            def weigh(value: float, offsets: Array = offsets, log_density: Array = log_density) -> Sums:
                return Sums.of(self._track.heights(density, np.array([value]), offsets) - log_density)[0]

            self.work += (work := len(new) * len(log_density) * density.cost)
            for value, sums in zip(new, in_parallel(weigh, new, work), strict=True):
                self._sums[value] = number + 1, self._sums[value][1] + sums if number else sums
        return estimate_from([self._sums[value][1] for value in values.tolist()])

    def likelihood(self, goal: Goal, engine: str, seed: int) -> tuple[Likelihood, Shortfall]:
        terrain, track = self._terrain, self._track
        if self._survey is None:
            self._survey = Survey(lambda x: self(x, np.ones(len(x))).values, terrain.survey.lower, terrain.survey.upper)
            beyond = (terrain.survey.points < track.lower) | (terrain.survey.points > track.upper)
            self._survey.add(track.stations(9), terrain.survey.points[beyond])
            self._survey.sharpen(pieces=2)
        cuts = (*terrain.density.model.landmarks(), track.lower, track.upper)
        layout = lay_out(self._survey, depth_for(math.inf), cuts, bulk=(track.lower, track.upper))
        curve = Panels(self, layout, self._survey).resolve()
        likelihood = finished(replace(terrain, survey=self._survey), curve, self, engine, seed, Live(terrain, self._draw))
        return likelihood, goal.shortfall(likelihood)

    def _draw(self, values: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        z, log_factor = self._track(values), np.empty(len(values))
        batch = rng.choice(len(self._batches), len(values), p=[len(own) / self.count for _, own in self._batches])
        for number, (offsets, log_density) in enumerate(self._batches):
            chosen = rng.integers(len(log_density), size=(batch == number).sum())
            z[:, batch == number] += offsets[:, chosen]
            log_factor[batch == number] = -log_density[chosen]
        return z, log_factor


def further_draws(have: int, shortfall: Shortfall) -> int:
    """How many more draws of each replicate should meet the goal, without a leap on a noisy error."""
    return math.ceil(have * float(np.clip(1.15 * shortfall.ratio**2 - 1, 0.3, 3)))
