"""Runs the engine that was asked for or, for `auto`, the cheapest one that does the job."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from functools import cache

import numpy as np

from bayeslimits.errors import IntegrationError, NoAnswerError, NotApplicableError
from bayeslimits.inference.accuracy import AccuracyTarget
from bayeslimits.inference.engines.fitted_model import FittedModel
from bayeslimits.inference.engines.integration.engine import Integration, depth_for, finished
from bayeslimits.inference.engines.integration.quadrature import MOST_NUISANCES
from bayeslimits.inference.laplace.approximation import LaplaceApproximation
from bayeslimits.inference.modes.transport import DEPTH
from bayeslimits.results.curve.adaptive_fit import Exactly, Panels, lay_out
from bayeslimits.results.curve.coarse_scan import BULK
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.posterior import numerics_of

# Work, in numbers computed: what `auto` gives importance sampling before it turns to chains, and the most it gets.
_TRIAL_BUDGET, _FULL_BUDGET = 6e9, 3e10
# Points in the first pass over all the nodes of a curve.
_FIRST_PASS = 2e4
# Chains cross a dip of this much in log L, and their spline follows it.
_DEEPEST_CROSSED = 4.0


def run_engine(
    engine: str, laplace: LaplaceApproximation, accuracy: AccuracyTarget, seed: int, rng: np.random.Generator
) -> Likelihood:
    try:
        return _run(engine, laplace, accuracy, seed, rng)
    except IntegrationError:
        # No engine follows a likelihood that never falls, and then that is the cause to name.
        coarse = laplace.coarse
        if np.any(np.isinf([coarse.lower, coarse.upper]) & (coarse.drops[[0, -1]] < BULK)):
            with suppress(IntegrationError):
                _pilot(laplace).posterior(accuracy.priors[0])
        raise


def _run(
    engine: str, laplace: LaplaceApproximation, accuracy: AccuracyTarget, seed: int, rng: np.random.Generator
) -> Likelihood:
    if engine in ("nuts", "ensemble"):
        return _by_chains(engine, laplace, accuracy, seed, rng)
    if laplace.combines_flips:
        if engine == "integrate":
            raise IntegrationError("the nuisances have too many modes to integrate one by one. Use the engine 'auto'")
        return _by_chains("ensemble", laplace, accuracy, seed, rng)
    if engine == "auto" and _suits_chains(laplace):
        return _by_cheapest(laplace, accuracy, seed, rng)
    integrations = _Integrations(laplace, accuracy, seed, rng)
    if integration := _completed(integrations):
        return integration.result()
    health = next(iter(integrations)).health
    raise IntegrationError(
        f"the nuisances are too far from Gaussian for importance sampling (effective share "
        f"{health.effective_share:.2%}, Pareto k {health.pareto_k:.2f}). "
        + ("Use the engine 'auto'" if _suits_chains(laplace) and laplace.for_chains() else _no_chains(laplace))
    )


def _has_distant_peaks(laplace: LaplaceApproximation) -> bool:
    return laplace.coarse.deepest_valley > _DEEPEST_CROSSED


def _suits_chains(laplace: LaplaceApproximation) -> bool:
    is_plain = not (laplace.only_whole or laplace.is_collapsed or _has_distant_peaks(laplace))
    return laplace.density.size > MOST_NUISANCES and is_plain


def _no_chains(laplace: LaplaceApproximation) -> str:
    if _has_distant_peaks(laplace):
        name = laplace.density.model.parameter.name
        return f"Markov chains cannot stand in, since the likelihood has several peaks in {name}; bound it to one"
    return "Markov chains cannot stand in for this model. Hold the least Gaussian nuisance fixed, or bound it"


class _Integrations:
    """The ways to integrate, the likeliest first. Each is set up when it is first needed, and then kept."""

    def __init__(
        self, laplace: LaplaceApproximation, accuracy: AccuracyTarget, seed: int, rng: np.random.Generator
    ) -> None:
        self._forms = [laplace.mixed, laplace.recentred] if laplace.density.size > 1 else [laplace.mixed]
        if laplace.other_form and not laplace.mixture and laplace.straightened.stages:
            self._forms.reverse()
        self._built = cache(lambda form: (own := form()) and Integration(own, accuracy, seed, rng))

    def __iter__(self) -> Iterator[Integration]:
        return filter(None, map(self._built, self._forms))


def _completed(integrations: Iterable[Integration]) -> Integration | None:
    """The first whose weights are sound after the full budget. Those that look poor come last."""
    for is_promising in (True, False):
        for integration in integrations:
            if integration.is_promising == is_promising:
                integration.refine(_FULL_BUDGET)
                if integration.health.is_sound:
                    return integration
    return None


def _by_cheapest(
    laplace: LaplaceApproximation, accuracy: AccuracyTarget, seed: int, rng: np.random.Generator
) -> Likelihood:
    """Importance sampling if that soon does the job, and otherwise whichever engine does it better."""
    integrations, sound = _Integrations(laplace, accuracy, seed, rng), []
    # Chains are slow to weigh distant modes. Modes that adjoin are the sign of a funnel, which they follow well.
    are_distant = bool(laplace.mixture) or laplace.has_deep_valley
    for integration in integrations if are_distant or not laplace.other_form else ():
        if (are_distant or integration.cost * _FIRST_PASS < _TRIAL_BUDGET) and integration.is_promising:
            integration.refine(_TRIAL_BUDGET, hopeful=not are_distant)
            if are_distant and (integration.health.is_sound or integration.health.may_recover):
                integration.refine(_FULL_BUDGET)
            if integration.health.is_sound:
                if are_distant or integration.shortfall.reducible <= 1:
                    return integration.result()
                sound.append(integration)
    if not laplace.for_chains():
        return _run("integrate", laplace, accuracy, seed, rng)
    try:
        chained = _by_chains("ensemble", laplace, accuracy, seed, rng)
    except IntegrationError:
        if not (last := _completed(integrations)):
            raise
        return last.result()
    shortfall = accuracy.shortfall(chained, chained=True)
    if shortfall.error > accuracy.rtol and (last := _completed(sound)) and last.shortfall.error < shortfall.error:
        return last.result()
    return chained


def _pilot(laplace: LaplaceApproximation) -> Likelihood:
    """The likelihood as the survey has it."""
    coarse, rough = laplace.coarse, Exactly(laplace.rough, 1e-2)
    curve = Panels(rough, lay_out(coarse, depth_for(laplace.density.size)), coarse, most_splits=2).resolve()
    return finished(laplace, curve, rough, "", 0, FittedModel(laplace))


def _beyond_bulk(laplace: LaplaceApproximation, accuracy: AccuracyTarget) -> list[float]:
    """Values that the goal's priors need the chains to reach, where that is past the likelihood's own bulk."""
    pilot, values = _pilot(laplace), []
    for prior in accuracy.priors:
        with suppress(NoAnswerError):
            inner, outer = (
                numerics_of(pilot.posterior(prior))
                .rough_quantile(np.array([0.005, 0.995, 1e-4, 1 - 1e-4]))
                .reshape(2, 2)
            )
            if prior.name != "flat":
                values += outer[pilot.log(inner) < 2 - DEPTH].tolist()
    return values


def _by_chains(
    engine: str, laplace: LaplaceApproximation, accuracy: AccuracyTarget, seed: int, rng: np.random.Generator
) -> Likelihood:
    from bayeslimits.inference.engines.mcmc.run import Chains, run_chains

    if laplace.only_whole:
        raise NotApplicableError(f"the {engine} engine cannot move a discrete variable; use 'auto' or 'integrate'")
    laplace = laplace.for_chains() or laplace
    are_distant = engine == "nuts" and (laplace.combines_flips or laplace.has_deep_valley)
    if laplace.mixture or _has_distant_peaks(laplace) or are_distant:
        raise IntegrationError(
            f"the likelihood has peaks that are far apart, between which the {engine} engine's chains cannot move. "
            "Use the engine 'auto'"
        )
    accuracy.progress(f"{engine}: tuning the chains")
    chains: Chains
    if engine == "nuts":
        from bayeslimits.inference.engines.mcmc.nuts import Nuts

        chains = Nuts(laplace, rng)
    elif laplace.density.size:
        from bayeslimits.inference.engines.mcmc.hmc_adaptation import Ensemble

        chains = Ensemble(laplace, rng, _beyond_bulk(laplace, accuracy))
    else:
        raise NotApplicableError("the ensemble engine needs nuisances; this model has none, so 'auto' is exact")
    with closing(chains):
        return run_chains(chains, laplace, accuracy, seed)
