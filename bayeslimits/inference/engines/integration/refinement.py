"""Refines a curve of log L until its limits are as accurate as was asked.

The integral over the nuisances is computed at the nodes of Chebyshev panels. After each pass the limits' errors are
worked out, and the panels that hold the posteriors which fall short get more points.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bayeslimits._core.progress import Step
from bayeslimits.errors import NoAnswerError
from bayeslimits.inference.accuracy import Shortfall
from bayeslimits.inference.engines.base import Request, finished
from bayeslimits.inference.engines.integration.importance import Health, Importance
from bayeslimits.inference.engines.integration.quadrature import Quadrature
from bayeslimits.inference.engines.integration.whole_range import WholeRange
from bayeslimits.inference.laplace.approximation import LaplaceApproximation
from bayeslimits.inference.laplace.coarse_scans import MOST_NUISANCES, depth_for
from bayeslimits.inference.proposals.recentred import recentring_cost
from bayeslimits.results.curve.adaptive_fit import Exactly, Integrator, Panels, lay_out
from bayeslimits.results.curve.piecewise import Curve, stepped_curve
from bayeslimits.results.diagnostics import ImportanceDiagnostics, QuadratureDiagnostics
from bayeslimits.results.likelihood import Likelihood

_EXACT_SHARE, _QUADRATURE_SHARE = 1e-8, 1e-6
"""The promised errors without nuisances and with one or two, as shares of the posterior's width."""
_EXACT_TOLERANCE, _PER_BIN_TOLERANCE = 1e-11, 1e-5
"""The interpolation error in log L that is worth reaching, where its nodes are exact and where they are bin by bin."""
_MOST_SPLITS, _MOST_SAMPLED_SPLITS = 60, 12
"""A precise curve is split down to rounding at a kink. A sampled one would only chase its noise."""
_PROMISING_SHARE = 0.1
"""A proposal with a smaller effective share at the peak is tried only after the others."""
_DOUBLINGS_TO_HALVE, _SPARE_DOUBLINGS, _MOST_DOUBLINGS = 1.7, 0.2, 3
"""Random points must be doubled twice to halve an error, and Sobol points a little less. An early estimate of the
error is rough, so one pass makes only a few doublings."""
_LONG_PASS = 1e9
"""A pass of this much work takes about a second, and is reported as progress."""
_UNCHARTED, _DEEPENING, _DEEPEST = 1e-9, 8, 1e5
"""While a posterior has more than this share beyond the curve's ends, log L is followed so many times deeper."""
_MOST_RESCANS = 3
"""Where Laplace's approximation is itself too low in a tail, scanning the ends again would never stop."""
_MOST_WHOLE_VALUES = 5000
_WHOLE_DEPTHS, _WHOLE_EFFORT = (700.0, 30.0), 3
"""An integer parameter is followed to where L underflows or, if that takes too many values, past all weight. Nothing
averages the noise of neighbouring values, so each gets more effort."""


class Integration:
    """A curve in the making. `shortfall` says how far it is from the accuracy, once `refine` has run."""

    def __init__(self, laplace: LaplaceApproximation, request: Request) -> None:
        self._laplace, self._request, self._depth = laplace, request, depth_for(laplace.density.full.size)
        self._panels: Panels | None = None
        self.cost = laplace.density.cost * (recentring_cost(laplace.stiff) if laplace.stiff else 1)

    @cached_property
    def _integrator(self) -> Integrator:
        laplace, density = self._laplace, self._laplace.density
        if not density.size:
            return Exactly(laplace.coarse.function, _PER_BIN_TOLERANCE if laplace.is_collapsed else _EXACT_TOLERANCE)
        if laplace.edges is not None:
            has_walls = laplace.mode_paths and density.full.graph.statement.barrier is not None
            return WholeRange(density, laplace.edges, laplace.mode_paths[0] if has_walls else None)
        # A narrow window, a dip or a crease can lie between the nodes of a fixed rule, whose error would not show it.
        folding = density.model.folding
        may_hide = folding.jumps or folding.creases or (folding.has_wild and laplace.folds)
        most = 1 if self._request.accuracy.is_only_a_check else MOST_NUISANCES
        if density.full.size <= most and not (laplace.mixture or laplace.stiff or may_hide):
            return Quadrature(laplace.mode_paths[0], laplace.coarse.heights.max())
        return Importance(laplace.sampler, self._request.accuracy.rtol, self._request.rng, is_wary=laplace.is_wary)

    @property
    def _sampler(self) -> Importance | None:
        return self._integrator if isinstance(self._integrator, Importance) else None

    @property
    def _of_width(self) -> float | None:
        """The error that a rule without sampling aims at, as a share of the posterior's width."""
        if self._sampler or self._laplace.is_collapsed:
            return None
        return _QUADRATURE_SHARE if self._laplace.density.size else _EXACT_SHARE

    @cached_property
    def first_share(self) -> float:
        """The effective share of a first batch of points, in the thick of the posterior."""
        return self._sampler.probe(self._laplace.reference) if self._sampler else 1.0

    @property
    def is_promising(self) -> bool:
        return self.first_share > _PROMISING_SHARE

    @property
    def _is_thinned(self) -> bool:
        """Whether the noise is smooth in the parameter, as it is about one mode whose weights are fairly even."""
        laplace = self._laplace
        is_plain = not (laplace.mixture or laplace.stiff or laplace.density.model.folding.has_wild)
        return bool(self._sampler) and is_plain and self.is_promising

    @cached_property
    def health(self) -> Health:
        return self._sampler.health(self.shortfall.core) if self._sampler else Health()

    @property
    def has_short_tails(self) -> bool:
        """Whether the weights call for longer tails, which this proposal could still be given.

        It is fitted at one value of the parameter, and its tails may be too short at others.
        """
        laplace = self._laplace
        return self.health.is_doubtful and not (laplace.is_wary or laplace.stiff or laplace.is_averaged)

    def refine(self, budget: float, *, hopeful: bool = False) -> None:
        """Work on until the accuracy is reached, nothing more can be gained, or the next step would pass the budget.

        If `hopeful`, give up as soon as the accuracy looks out of the budget's reach, or a better proposal is needed.
        """
        self._strengthen(self._panels or self._lay_out(), budget, hopeful)
        if self.has_short_tails and not (hopeful and self._laplace.averaged()):
            self._laplace = replace(self._laplace, is_skewed=True)
            del self._integrator
            self._strengthen(self._lay_out(), budget, hopeful)

    def _strengthen(self, panels: Panels, budget: float, hopeful: bool) -> None:
        """Add points, but stop at any pass whose weights show short tails."""
        if self.has_short_tails:
            return
        if self._sampler and self.shortfall.reducible > 1 and not panels.is_pressed:
            panels.is_pressed = True
            self._update(panels)
        while not self.has_short_tails and (self.shortfall.reducible > 1 or (not hopeful and self.health.may_recover)):
            doublings = 0
            if sampler := self._sampler:
                halvings = math.log2(np.clip(self.shortfall.reducible, 1, 1e6))
                needed = math.ceil(_DOUBLINGS_TO_HALVE * halvings + _SPARE_DOUBLINGS)
                affordable = math.floor(math.log2(budget / sampler.work))
                if affordable < (needed if hopeful else 1):
                    return
                doublings = min(needed, affordable, _MOST_DOUBLINGS)
                if self.shortfall.is_coarse:
                    sampler.tolerance /= 4
                if sampler.work * 2**doublings > _LONG_PASS:
                    self._request.accuracy.progress(
                        Step(f"integrate: the limit's error is {self.shortfall.error:.2%} so far")
                    )
            places = np.append(self.shortfall.places, self.shortfall.core if self.health.may_recover else [])
            if not panels.strengthen(places, doublings):
                return
            self._update(panels)

    def result(self) -> Likelihood:
        if not self._sampler:
            return self._likelihood
        health, shared = self.health, dict[str, Any](self._likelihood.diagnostics)
        diagnostics = ImportanceDiagnostics(effective_share=health.effective_share, pareto_k=health.pareto_k, **shared)
        return replace(self._likelihood, diagnostics=diagnostics)

    def _lay_out(self) -> Panels:
        coarse, splits = self._laplace.coarse, _MOST_SPLITS if self._of_width else _MOST_SAMPLED_SPLITS
        rescans = 0 if self._laplace.only_whole else _MOST_RESCANS
        while True:
            layout = lay_out(coarse, self._depth, self._laplace.density.model.landmarks())
            self._panels = Panels(self._integrator, layout, coarse, splits, is_thinned=self._is_thinned)
            if rescans and self._rescans_ends(self._panels.resolve()):
                rescans -= 1
                continue
            self._update(self._panels)
            if self.shortfall.uncharted < _UNCHARTED or self._depth > _DEEPEST:
                return self._panels
            self._depth *= _DEEPENING
            coarse.extend(self._depth)

    def _rescans_ends(self, curve: Curve) -> bool:
        """Look closer at any end where log L is far higher than the coarse scan foretold, and say if there was one.

        The ends are interpolated between the scan's points, and a further peak can lie in such a gap.
        """
        coarse, ends, half = self._laplace.coarse, np.array(curve.reach), self._depth / 2
        is_early = (coarse.heights.max() - curve(ends) < half) & (np.interp(ends, coarse.points, coarse.drops) > half)
        if is_new := coarse.add(ends[is_early]):
            coarse.sharpen(pieces=3)
        return is_new

    def _update(self, panels: Panels) -> None:
        curve = self._at_whole_values(panels) if self._laplace.only_whole else panels.resolve()
        self._assess(curve)
        if (factor := self.health.understatement) > 1:
            self._assess(replace(curve, scatter=curve.scatter * factor))

    def _assess(self, curve: Curve) -> None:
        self._likelihood = finished(
            self._laplace, curve, self._integrator, "integrate", self._request.seed, None, QuadratureDiagnostics()
        )
        self.shortfall: Shortfall = self._request.accuracy.shortfall(self._likelihood, of_width=self._of_width)
        self.__dict__.pop("health", None)

    def _at_whole_values(self, panels: Panels) -> Curve:
        """Make a curve of steps, for an integer parameter whose likelihood may not exist in between."""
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
        values, effort = np.arange(lower, upper + 1.0), max(_WHOLE_EFFORT, *(panel.effort for panel in panels.panels))
        estimate = self._integrator(values, np.full(len(values), effort))
        errors = estimate.errors + 1e-15
        errors[[0, -1]] += np.where([lower > coarse.lower, upper < coarse.upper], np.inf, 0)
        return stepped_curve(np.append(values - 0.5, upper + 0.5), estimate.values, errors, estimate.scatter)
