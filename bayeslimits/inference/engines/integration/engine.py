"""The `integrate` engine: exact, by quadrature or by importance sampling, as the number of nuisances allows."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bayeslimits.errors import NoAnswerError
from bayeslimits.inference.accuracy import AccuracyTarget, Shortfall
from bayeslimits.inference.engines.fitted_model import FittedModel
from bayeslimits.inference.engines.integration.importance import Health, Importance
from bayeslimits.inference.engines.integration.quadrature import MOST_NUISANCES, Quadrature
from bayeslimits.inference.engines.integration.whole_range import WholeRange
from bayeslimits.inference.laplace.approximation import LaplaceApproximation
from bayeslimits.inference.logdensity.per_bin import Collapsed
from bayeslimits.inference.proposals.recentred import recentring_cost
from bayeslimits.results.curve.adaptive_fit import Exactly, Integrator, Panels, lay_out
from bayeslimits.results.curve.coarse_scan import BULK
from bayeslimits.results.curve.piecewise import Curve, stepped_curve
from bayeslimits.results.diagnostics import Diagnostics, ImportanceDiagnostics, QuadratureDiagnostics
from bayeslimits.results.likelihood import Likelihood

_MOST_WHOLE_VALUES = 5000
# How far log L is followed over the integers: to where it underflows or, if that takes too many, past all weight.
_WHOLE_DEPTHS = (700.0, 30.0)


def depth_for(size: float) -> float:
    """How far log L is followed down at first. A prior with weight further out has it followed further."""
    return math.inf if not size else 150.0 if size <= MOST_NUISANCES else 70.0


def finished(
    laplace: LaplaceApproximation,
    curve: Curve,
    integrator: Integrator,
    engine: str,
    seed: int,
    source: FittedModel,
    diagnostics: Diagnostics | None = None,
) -> Likelihood:
    insensitive, coarse = np.array([laplace.insensitive]), laplace.coarse
    top = coarse.heights.max()
    # The curve only approaches a zero of L, so only a value well above zero is read from it.
    if curve.reach[0] <= laplace.insensitive <= curve.reach[1] and curve(insensitive)[0] > top - 20:
        log_insensitive = curve(insensitive)[0]
    else:
        log_insensitive = integrator(insensitive, np.ones(1, dtype=int)).values[0]
    if isinstance(laplace.density, Collapsed):
        curve = replace(curve, errors=curve.errors + laplace.density.error)
    diagnostics = replace(
        Diagnostics() if diagnostics is None else diagnostics,
        nuisances=laplace.density.full.size,
        modes=max(len(laplace.mode_paths), 1),
    )
    # The cut-offs that test for an improper posterior are multiples of the width, and must not cut off a peak.
    farthest = np.abs(coarse.points[coarse.summits][coarse.drops[coarse.summits] < 4 * BULK] - coarse.centre)
    place = coarse.centre, max(coarse.width, farthest.max(initial=0) / 30), float(log_insensitive - top)
    return Likelihood(laplace.density.model, curve.shifted(-top), *place, engine, seed, diagnostics, source)


class Integration:
    """A curve in the making."""

    def __init__(
        self, laplace: LaplaceApproximation, accuracy: AccuracyTarget, seed: int, rng: np.random.Generator
    ) -> None:
        self._laplace, self._accuracy, self._seed = laplace, accuracy, seed
        self._rng, self._depth = rng, depth_for(laplace.density.full.size)
        self._panels: Panels | None = None
        self.cost = laplace.density.cost * (recentring_cost(laplace.stiff) if laplace.stiff else 1)

    @cached_property
    def _integrator(self) -> Integrator:
        laplace, density = self._laplace, self._laplace.density
        if not density.size:
            return Exactly(laplace.coarse.function, 1e-11 if density.full is density else 1e-5)
        if laplace.edges is not None:
            return WholeRange(density, laplace.edges)
        if density.full.size <= MOST_NUISANCES and not (laplace.mixture or laplace.stiff):
            return Quadrature(laplace.mode_paths[0], laplace.coarse.heights.max())
        return Importance(
            laplace.sampler, self._accuracy.rtol, self._rng, is_wary=laplace.is_tangled or laplace.is_skewed
        )

    @property
    def _of_width(self) -> float | None:
        """The error that a rule without sampling aims at, as a share of the posterior's width."""
        if isinstance(self._integrator, Importance) or self._laplace.is_collapsed:
            return None
        return 1e-6 if self._laplace.density.size else 1e-8

    @cached_property
    def is_promising(self) -> bool:
        return not isinstance(self._integrator, Importance) or self._integrator.probe(self._laplace.reference) > 0.1

    def refine(self, budget: float, *, hopeful: bool = False) -> None:
        """Works on until the goal is met, nothing more can be gained, or the next step would pass the budget.

        If `hopeful`, it gives up as soon as the goal looks out of the budget's reach.
        """
        panels = self._panels or self._lay_out()
        laplace = self._laplace
        if self.health.is_doubtful and not (laplace.is_tangled or laplace.is_skewed or laplace.stiff):
            # The proposal is fitted at one value of the parameter, and its tails may be too short at others.
            self._laplace = replace(laplace, is_skewed=True)
            del self._integrator
            panels = self._lay_out()
        while self.shortfall.reducible > 1 or (not hopeful and self.health.may_recover):
            steps = 0
            if isinstance(self._integrator, Importance):
                needed = math.ceil(1.7 * math.log2(np.clip(self.shortfall.reducible, 1, 1e6)) + 0.2)
                affordable = math.floor(math.log2(budget / self._integrator.work))
                if affordable < (needed if hopeful else 1):
                    return
                steps = min(needed, affordable, 3)
                if self.shortfall.is_coarse:
                    self._integrator.tolerance /= 4
                if self._integrator.work * 2**steps > 1e9:
                    self._accuracy.progress(f"integrate: the limit's error is {self.shortfall.error:.2%} so far")
            places = np.append(self.shortfall.places, self.shortfall.core if self.health.may_recover else [])
            if not panels.strengthen(places, steps):
                return
            self._update(panels)

    def _lay_out(self) -> Panels:
        coarse, model = self._laplace.coarse, self._laplace.density.model
        while True:
            layout = lay_out(coarse, self._depth, model.landmarks())
            self._panels = Panels(self._integrator, layout, coarse, most_splits=60 if self._of_width else 12)
            self._update(self._panels)
            if self.shortfall.uncharted < 1e-9 or self._depth > 1e5:
                return self._panels
            self._depth *= 8
            coarse.extend(self._depth)

    def _update(self, panels: Panels) -> None:
        laplace = self._laplace
        curve = self._at_whole_values(panels) if laplace.only_whole else panels.resolve()
        self._assess(curve)
        if (factor := self.health.understatement) > 1:
            self._assess(replace(curve, scatter=curve.scatter * factor))

    def _assess(self, curve: Curve) -> None:
        laplace = self._laplace
        self._likelihood = finished(
            laplace, curve, self._integrator, "integrate", self._seed, FittedModel(laplace), QuadratureDiagnostics()
        )
        self.shortfall: Shortfall = self._accuracy.shortfall(self._likelihood, of_width=self._of_width)
        self.__dict__.pop("health", None)

    def _at_whole_values(self, panels: Panels) -> Curve:
        coarse = self._laplace.coarse
        short = coarse.upper - coarse.lower < _MOST_WHOLE_VALUES
        for depth in _WHOLE_DEPTHS:
            coarse.extend(depth)
            ends = [coarse.fall(side, depth, outermost=True) for side in (-1, 1)]
            lower = coarse.lower if short or ends[0] is None else max(math.floor(ends[0]), coarse.lower)
            upper = coarse.upper if short or ends[1] is None else min(math.ceil(ends[1]), coarse.upper)
            if upper - lower < _MOST_WHOLE_VALUES:
                break
        else:
            raise NoAnswerError(
                f"the likelihood spreads over more than {_MOST_WHOLE_VALUES} integers. Bound the parameter, or make "
                "it continuous, which at that width changes next to nothing"
            )
        values = np.arange(lower, upper + 1.0)
        estimate = self._integrator(values, np.full(len(values), max(3, *(panel.effort for panel in panels.panels))))
        edges = np.append(values - 0.5, upper + 0.5)
        errors = estimate.errors + 1e-15
        errors[[0, -1]] += np.where([lower > coarse.lower, upper < coarse.upper], np.inf, 0)
        return stepped_curve(edges, estimate.values, errors, estimate.scatter)

    @cached_property
    def health(self) -> Health:
        return self._integrator.health(self.shortfall.core) if isinstance(self._integrator, Importance) else Health()

    def result(self) -> Likelihood:
        if not isinstance(self._integrator, Importance):
            return self._likelihood
        health = self.health
        figures: dict[str, Any] = dict(self._likelihood.diagnostics)
        diagnostics = ImportanceDiagnostics(effective_share=health.effective_share, pareto_k=health.pareto_k, **figures)
        return replace(self._likelihood, diagnostics=diagnostics)
