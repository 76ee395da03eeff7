"""Makes the surface of a model with two parameters, and refines it until its results are as accurate as was asked."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array, check_seed, positive
from bayeslimits._core.defaults import DEFAULT_RTOL, DEFAULT_SEED
from bayeslimits._core.progress import Step
from bayeslimits.errors import IntegrationError, NoAnswerError, NotApplicableError, unknown
from bayeslimits.inference.accuracy import AccuracyTarget
from bayeslimits.inference.engines.base import Request
from bayeslimits.inference.engines.choice import ENGINES, run_engine
from bayeslimits.inference.engines.fitted_model import FittedModel
from bayeslimits.inference.engines.integration.engine import FULL_BUDGET
from bayeslimits.inference.engines.integration.weights import Health
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.inference.search.annealing import annealed
from bayeslimits.inference.surface.integrals import PlaneIntegrals, PlaneModes, exact_heights
from bayeslimits.inference.surface.plane import Plane
from bayeslimits.inference.surface.sides import Side, can_check, explored, require_agreement
from bayeslimits.inference.surface.source import FittedPair, separated
from bayeslimits.models.pair import Pair
from bayeslimits.parallel.threads import one_blas_thread
from bayeslimits.priors import Flat
from bayeslimits.priors.joint import PairPrior
from bayeslimits.results.curve.adaptive_fit import Panel, lay_out
from bayeslimits.results.diagnostics import Diagnostics, ImportanceDiagnostics
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.surface.adaptive_fit import PlaneIntegrator, Tiling
from bayeslimits.results.surface.patches import NODES, Patches, Sheet
from bayeslimits.results.surface.posterior import UnchartedError, aim_of, curve_along
from bayeslimits.results.surface.surface import Surface, axes_of

_DEPTHS, _EXACT_DEPTHS = (25.0, 100.0, 1000.0), (100.0, 1000.0)
"""How far down each side's log L the surface reaches. It goes on to the next while a posterior passes its edge."""
_EXACT_TOLERANCE, _PROFILE_TOLERANCE = 1e-5, 0.01
"""The interpolation error in log L where nodes are exact, and for a profile, which is only drawn."""
_CHECK_RTOL, _AREA_RTOL = 3, 5
"""The errors wanted of the sides' limits and of a region's area, in multiples of rtol."""
_FEWEST_PATCHES, _MOST_PATCHES = 40, 3000
"""Bounds on the patches that halving may add. Between them, the budget of work decides."""
_BUDGET, _MOST_PASSES, _LEAST_GAIN = FULL_BUDGET, 6, 0.75
"""The most work for one surface, the most passes of refinement, and the factor by which each must shrink the error."""
_SEEDS, _PROBES, _AIMS = 48, 64, 2000
"""The points from each search that seed the modes, the draws of each side that probe the patches, and the draws that
show which patches hold a posterior."""
_TESTED = 8
"""The weights are tested at about so many of the probes."""
_TOO_ROUGH = "its curve stays too uncertain. Hold the least Gaussian nuisance fixed, or narrow the ranges"


def fit_pair(
    pair: Pair,
    *,
    engine: str = "auto",
    rtol: float = DEFAULT_RTOL,
    seed: int = DEFAULT_SEED,
    progress: Callable[[str], None] | None = None,
) -> Surface:
    """As `fit`. The `engine` makes the curves of the sides, and the surface is always integrated point by point."""
    if engine not in ENGINES:
        raise unknown("engine", engine, ENGINES)
    accuracy = AccuracyTarget((), pair.levels, positive(rtol, "rtol"), progress or (lambda _: None))
    rng = np.random.default_rng(check_seed(seed))
    for prior in pair.priors:
        pair.pair_prior(prior)
    with one_blas_thread(), np.errstate(all="ignore"):
        charting = _Charting(pair, explored(pair, rng), accuracy, seed, rng)
        return charting.surface(engine)


class _Charting:
    def __init__(
        self, pair: Pair, sides: tuple[Side, Side], accuracy: AccuracyTarget, seed: int, rng: np.random.Generator
    ) -> None:
        self._pair, self._sides, self._accuracy, self._seed, self._rng = pair, sides, accuracy, seed, rng
        self._scales = np.array([(side.pilot.centre, side.laplace.coarse.width) for side in sides])
        self._ranges = np.array([(side.laplace.coarse.lower, side.laplace.coarse.upper) for side in sides])
        self._laplace = laplace = sides[0].laplace.with_rule_for(accuracy.rtol)
        self._plane = Plane(laplace.density, sides[0].other, self._scales[1, 1])
        self._integrals: PlaneIntegrals | None = None
        self._health, self._tested = Health(), np.empty((2, 0))
        self._integrator: PlaneIntegrator = partial(exact_heights, self._plane)
        if self._plane.size:
            self._seeds = self._found_seeds()
            modes = PlaneModes(self._plane, self._scales, *self._seeds)
            is_wary = laplace.is_tangled or laplace.density.full.graph.statement.barrier is not None
            self._integrator = self._integrals = PlaneIntegrals(modes, rng, is_wary=is_wary)

    def surface(self, engine: str) -> Surface:
        fits = self._fitted_sides(engine)
        source = FittedPair(self._pair.names, self._sides, fits, cache(self._profile))
        probes = np.hstack([self._probes(axis, fit) for axis, fit in enumerate(fits) if fit])
        self._tested = probes[:, :: max(1, probes.shape[1] // _TESTED)]
        self._accuracy.progress(Step("charting the surface"))
        self._test_weights(1)
        for depth in (depths := _DEPTHS if self._plane.size else _EXACT_DEPTHS):
            self._layouts = [self._layout(side, depth) for side in self._sides]
            # A side that has lost a thin ridge falls too early, and the other side's draws then lie beyond it.
            ends = np.array([(own[0].left, own[-1].right) for own in self._layouts])
            if depth < depths[-1] and ((probes < ends[:, :1]) | (probes > ends[:, 1:])).any():
                continue
            tolerance = self._accuracy.rtol if self._integrals else min(_EXACT_TOLERANCE, self._accuracy.rtol / 10)
            tiling = self._tiling(self._integrator, tolerance)
            surface = self._finished(tiling.resolve(probes), source)
            if not self._passes_its_edge(surface) or np.array_equal(surface.sheet.reach, self._ranges):
                break
        surface = self._refined(surface, tiling, source)
        if not (health := self._health).is_sound:
            raise IntegrationError(
                f"the nuisances are too far from Gaussian for importance sampling (effective share "
                f"{health.effective_share:.2%}, Pareto k {health.pareto_k:.2f}), which a surface needs. Hold the least "
                "Gaussian nuisance fixed, or fit one parameter at a time"
            )
        within = PairPrior((self._flat(0), self._flat(1)))
        for axis, fit in enumerate(fits):
            if fit:
                require_agreement(fit, curve_along(surface, axis, within))
        return surface

    def _flat(self, axis: int) -> Flat:
        """The prior that a parameter has in the sides."""
        own = self._pair.parameters[axis]
        return Flat() if (own.lower, own.upper) == tuple(self._ranges[axis]) else Flat(*self._ranges[axis])

    def _fitted_sides(self, engine: str) -> list[Likelihood | None]:
        """The sides' curves. Either one is a check of the whole surface, so one may fail."""
        accuracy = replace(
            self._accuracy, priors=(Flat(),), rtol=_CHECK_RTOL * self._accuracy.rtol, is_only_a_check=True
        )
        fits: list[Likelihood | None] = []
        causes = []
        for side in self._sides:
            try:
                laplace = side.laplace.with_rule_for(accuracy.rtol)
                fit = run_engine(engine, laplace, Request(accuracy, self._seed, self._rng))
                fit.joint_source.require_every_peak(fit.posterior(Flat()), self._rng)
            except IntegrationError as error:
                fits.append(None)
                causes.append(str(error))
            else:
                fits.append(fit)
                causes += [] if can_check(fit) else [_TOO_ROUGH]
        if len(causes) == len(fits):
            raise IntegrationError(f"no fit of either parameter could check the surface: {causes[-1]}")
        return fits

    def _found_seeds(self) -> tuple[Array, Array]:
        """Points in every peak of the first side, and in any that annealing from the priors reaches."""
        laplace, density = self._laplace, self._plane.density
        values, z, log_weights = FittedModel(laplace).joint_points(
            self._sides[0].pilot.posterior(Flat()), 8 * _SEEDS, self._rng
        )
        count = _SEEDS if laplace.is_tangled else 2
        chosen = np.argsort(-log_weights - self._rng.gumbel(size=len(values)))[:count]
        values, z = values[chosen], z[:, chosen]
        if density is not laplace.density:
            z = laplace.density.expanded(values, z, self._rng)
        if laplace.is_tangled:
            particles = annealed(density, laplace.coarse, self._rng).highest_first()
            particles = particles[:: max(1, len(particles) // _SEEDS)]
            values, z = np.append(values, particles.values), np.hstack([z, particles.z])
        return self._plane.split(values, z)

    def _probes(self, axis: int, fit: Likelihood) -> Array:
        found = fit.joint_source.candidates(fit.posterior(Flat()), _PROBES, self._rng)
        if found is None:
            return np.empty((2, 0))
        points = np.array([found.values, separated(found, fit, self._sides[axis].other)[0]][:: -1 if axis else 1])
        return points[:, found.log_weights >= np.median(found.log_weights) - 3]

    def _test_weights(self, effort: int) -> None:
        if self._integrals:
            self._health = self._integrals.health(self._tested, effort)

    def _layout(self, side: Side, depth: float) -> list[Panel]:
        side.laplace.coarse.extend(depth)
        return lay_out(side.laplace.coarse, depth, side.laplace.density.model.landmarks())

    def _tiling(self, integrator: PlaneIntegrator, tolerance: float) -> Tiling:
        each = NODES.size**2 * (self._integrals.work_of(1) if self._integrals else self._plane.density.cost)
        most = int(np.clip(_BUDGET / 3 / each, _FEWEST_PATCHES, _MOST_PATCHES))
        return Tiling(integrator, self._layouts, self._ranges, tolerance, self._accuracy.rtol, most)

    def _finished(self, patches: Patches, source: FittedPair) -> Surface:
        top, pair = float(patches.heights.max()), self._pair
        errors = patches.errors + getattr(self._plane.density, "error", 0.0)
        patches = replace(patches.shifted(-top), errors=errors, scatter=patches.scatter * self._health.understatement)
        insensitive = np.array([[side.laplace.insensitive] for side in self._sides])
        if all(lower <= x <= upper for (x,), (lower, upper) in zip(insensitive, patches.reach, strict=True)):
            log_insensitive = float(patches(insensitive)[0])
        else:
            log_insensitive = float(self._integrator(insensitive, np.ones(1, dtype=int)).values[0]) - top
        nuisances = self._plane.density.full.size - 1
        diagnostics, health = Diagnostics(nuisances=nuisances, rtol=self._accuracy.rtol), self._health
        if self._integrals:
            shared = dict[str, Any](diagnostics, effective_share=health.effective_share, pareto_k=health.pareto_k)
            diagnostics = ImportanceDiagnostics(**shared)
        engine = "importance sampling at each point" if self._integrals else "quadrature" if nuisances else "exact"
        places = [(side.pilot.centre, side.pilot.width) for side in self._sides]
        axes = axes_of(pair, places, [side.pilot.joint_source for side in self._sides], engine, self._seed, diagnostics)
        return Surface(pair, Sheet((patches,)), axes, source, log_insensitive)

    def _passes_its_edge(self, surface: Surface) -> bool:
        for prior in self._pair.priors:
            try:
                surface.posterior(prior)
            except UnchartedError:
                return True
            except (NoAnswerError, NotApplicableError):
                continue
        return False

    def _refined(self, surface: Surface, tiling: Tiling, source: FittedPair) -> Surface:
        """Work on until the accuracy is reached, exact nodes gain little, or the budget is spent."""
        before, integrals = np.inf, self._integrals
        for _ in range(_MOST_PASSES):
            tiling.aims, factor, is_sampling = self._shortfall(surface)
            is_stalled = factor > _LEAST_GAIN * before
            if (factor <= 1 and self._health.is_sound) or (is_stalled and not integrals):
                break
            # Noise at the nodes can pass for an error of interpolation.
            is_sampling |= is_stalled or not self._health.is_sound
            if integrals and is_sampling:
                growth = integrals.work_of(tiling.effort + 1) / integrals.work_of(tiling.effort)
                if integrals.work * growth > _BUDGET:
                    break
            tiling.tighten(more_effort=is_sampling)
            if is_sampling:
                self._test_weights(tiling.effort)
            surface, before = self._finished(tiling.resolve(), source), factor
        return surface

    def _shortfall(self, surface: Surface) -> tuple[list[Array], float, bool]:
        """Samples of the posteriors that miss the accuracy, the worst factor, and whether sampling is to blame."""
        aims, worst, is_sampling = [], 0.0, False
        for prior in self._pair.priors:
            try:
                posterior = surface.posterior(prior)
            except (NoAnswerError, NotApplicableError):
                # No accuracy mends an improper posterior; whoever asks for it is told.
                continue
            marginals = [posterior.marginal(axis) for axis in (0, 1)]
            gaps = [replace(self._accuracy, priors=(own.prior,)).shortfall(own.likelihood) for own in marginals]
            gap = max(gaps, key=lambda own: own.reducible)
            points, area_errors = aim_of(posterior, self._pair.levels, _AIMS, self._rng)
            if (factor := max(gap.reducible, area_errors.max() / (_AREA_RTOL * self._accuracy.rtol))) > 1:
                aims.append(points)
            if factor > worst:
                worst, is_sampling = factor, self._integrals is not None and not gap.is_coarse
        return aims, worst, is_sampling

    def _profile(self) -> Sheet:
        """Each constraint counts as an auxiliary measurement, as in the profile of one parameter."""
        with one_blas_thread(), np.errstate(all="ignore"):
            full, name = self._plane.density.full, self._sides[0].other
            density = Density(full.model, jacobian=False)
            plane = Plane(density, name, self._scales[1, 1], jacobian=False)
            integrator: PlaneIntegrator = partial(exact_heights, plane)
            if plane.size and density.has_barrier:
                raise NotApplicableError(
                    "there are no profile contours for this model, since its maximum over the nuisances may lie where "
                    "an expected count reaches zero; leave them out, or hold one parameter and use likelihood-ratio"
                )
            if plane.size:
                points, z = self._seeds if self._plane.size else (self._scales[:, :1], np.empty((0, 1)))
                whole = self._plane.joined(self._plane.rows(points)[0], z[:, :, None])[:, :, 0]
                natural = self._plane.density.all_natural(points[0], whole, self._rng)
                seeds = plane.split(points[0], density.standardised(natural[:, :, None])[:, :, 0])
                integrator = PlaneModes(plane, self._scales, *seeds, tolerance=_PROFILE_TOLERANCE**2).highest
            return Sheet((self._tiling(integrator, _PROFILE_TOLERANCE).resolve(),))
