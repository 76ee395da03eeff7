"""The `integrate` engine: exact, by quadrature or by importance sampling, as the number of nuisances allows."""

from __future__ import annotations

import math

import numpy as np

from bayeslimits.errors import NoAnswerError
from bayeslimits.inference.curve import Curve, stepped_curve
from bayeslimits.inference.goal import Goal, Shortfall
from bayeslimits.inference.importance import Importance
from bayeslimits.inference.likelihood import Likelihood
from bayeslimits.inference.live import Live
from bayeslimits.inference.panels import Exactly, Integrator, Panels, lay_out
from bayeslimits.inference.quadrature import MOST_NUISANCES, Quadrature
from bayeslimits.inference.terrain import Terrain
from bayeslimits.values import Array

_MOST_WHOLE_VALUES = 5000


def depth_for(size: float) -> float:
    """How far log L is followed down at first. A prior with weight further out has it followed further."""
    return math.inf if not size else 150.0 if size <= MOST_NUISANCES else 70.0


def finished(terrain: Terrain, curve: Curve, integrator: Integrator, engine: str, seed: int, live: Live) -> Likelihood:
    insensitive, survey = np.array([terrain.insensitive]), terrain.survey
    top = survey.heights.max()
    # The curve only approaches a zero of L, so only a value well above zero is read from it.
    if curve.reach[0] <= terrain.insensitive <= curve.reach[1] and curve(insensitive)[0] > top - 20:
        log_insensitive = curve(insensitive)[0]
    else:
        log_insensitive = integrator(insensitive, np.ones(1, dtype=int)).values[0]
    diagnostics = {"nuisances": terrain.density.size, "modes": max(len(terrain.ridges), 1)}
    place = survey.centre, survey.width, float(log_insensitive - top)
    return Likelihood(terrain.density.model, curve.shifted(-top), *place, engine, seed, diagnostics, live)


class Integration:
    """A curve in the making."""

    def __init__(self, terrain: Terrain, goal: Goal, seed: int, rng: np.random.Generator) -> None:
        self.terrain, self._goal, self._seed = terrain, goal, seed
        density = terrain.density
        self._depth, self._of_width = depth_for(density.size), None
        self.integrator: Integrator
        if not density.size:
            self.integrator = Exactly(lambda values: density.log(values[None], np.empty((0, 1, 1)))[:, 0])
            self._of_width = 1e-8
        elif density.size <= MOST_NUISANCES:
            self.integrator = Quadrature(terrain.ridges, terrain.survey.heights.max())
            self._of_width = 1e-6
        else:
            self.integrator = Importance(terrain.proposals, density.cost, goal.rtol, rng)
        self._lay_out()

    def _lay_out(self) -> None:
        survey, model = self.terrain.survey, self.terrain.density.model
        self._panels = Panels(self.integrator, lay_out(survey, self._depth, model.landmarks()), survey)
        self._update()
        while self.shortfall.uncharted > 1e-9 and self._depth < 1e5:
            self._depth *= 8
            survey.extend(self._depth)
            self._lay_out()

    def _update(self) -> None:
        terrain = self.terrain
        curve = self._at_whole_values() if terrain.only_whole else self._panels.resolve()
        self.likelihood = finished(terrain, curve, self.integrator, "integrate", self._seed, Live(terrain))
        self.shortfall: Shortfall = self._goal.shortfall(self.likelihood, of_width=self._of_width)

    def _at_whole_values(self) -> Curve:
        survey = self.terrain.survey
        ends = [survey.fall(side, 700.0, outermost=True) for side in (-1, 1)]
        short = survey.upper - survey.lower < _MOST_WHOLE_VALUES
        lower = survey.lower if short or ends[0] is None else max(math.floor(ends[0]), survey.lower)
        upper = survey.upper if short or ends[1] is None else min(math.ceil(ends[1]), survey.upper)
        if upper - lower >= _MOST_WHOLE_VALUES:
            raise NoAnswerError(f"the likelihood spreads over more than {_MOST_WHOLE_VALUES} integers; bound it")
        values: Array = np.arange(lower, upper + 1.0)
        effort = max(panel.effort for panel in self._panels.panels)
        estimate = self.integrator(values, np.full(len(values), effort))
        edges = np.append(values - 0.5, upper + 0.5)
        return stepped_curve(edges, estimate.values, estimate.errors + 1e-15, estimate.scatter)

    def refine(self, budget: float) -> None:
        """Works on until the goal is met, nothing more can be gained, or the next step would pass the budget."""
        while self.shortfall.ratio > 1:
            steps, before = 0, self._panels.panels
            if isinstance(self.integrator, Importance):
                affordable = math.floor(math.log2(budget / self.integrator.work))
                steps = min(math.ceil(1.6 * math.log2(self.shortfall.ratio) + 0.2), 3, affordable)
                if steps < 1:
                    return
                self._goal.progress(f"integrating: the limit's error is {self.shortfall.error:.2%} so far")
            self._panels.strengthen(self.shortfall.places, steps)
            if self._panels.panels == before:
                return
            self._update()

    def health(self) -> tuple[float, float]:
        """The importance weights' effective share and Pareto k; perfect where nothing was sampled."""
        if isinstance(self.integrator, Importance):
            return self.integrator.health(self.shortfall.core)
        return 1.0, -math.inf
