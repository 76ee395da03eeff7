"""Runs the engine that was asked for or, for `auto`, the cheapest one that does the job."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from functools import cache

import numpy as np

from bayeslimits.errors import IntegrationError, NoAnswerError, NotApplicableError
from bayeslimits.inference.goal import Goal
from bayeslimits.inference.integrate import Integration, depth_for, finished
from bayeslimits.inference.likelihood import Likelihood
from bayeslimits.inference.live import Live
from bayeslimits.inference.panels import Exactly, Panels, lay_out
from bayeslimits.inference.quadrature import MOST_NUISANCES
from bayeslimits.inference.survey import BULK
from bayeslimits.inference.terrain import Terrain
from bayeslimits.inference.track import DEPTH

# Work, in numbers computed: what `auto` gives importance sampling before it turns to chains, and the most it gets.
_TRIAL_BUDGET, _FULL_BUDGET = 6e9, 3e10
# Points in the first pass over all the nodes of a curve.
_FIRST_PASS = 2e4
# Chains cross a dip of this much in log L, and their spline follows it.
_DEEPEST_CROSSED = 4.0


def run_engine(engine: str, terrain: Terrain, goal: Goal, seed: int, rng: np.random.Generator) -> Likelihood:
    try:
        return _run(engine, terrain, goal, seed, rng)
    except IntegrationError:
        # No engine follows a likelihood that never falls, and then that is the cause to name.
        survey = terrain.survey
        if np.any(np.isinf([survey.lower, survey.upper]) & (survey.drops[[0, -1]] < BULK)):
            with suppress(IntegrationError):
                _pilot(terrain).posterior(goal.priors[0])
        raise


def _run(engine: str, terrain: Terrain, goal: Goal, seed: int, rng: np.random.Generator) -> Likelihood:
    if engine in ("nuts", "ensemble"):
        return _by_chains(engine, terrain, goal, seed, rng)
    if terrain.combines_flips:
        if engine == "integrate":
            raise IntegrationError("the nuisances have too many modes to integrate one by one. Use the engine 'auto'")
        return _by_chains("ensemble", terrain, goal, seed, rng)
    if engine == "auto" and _suits_chains(terrain):
        return _by_cheapest(terrain, goal, seed, rng)
    integrations = _Integrations(terrain, goal, seed, rng)
    if integration := _completed(integrations):
        return integration.result()
    health = next(iter(integrations)).health
    raise IntegrationError(
        f"the nuisances are too far from Gaussian for importance sampling (effective share "
        f"{health.effective_share:.2%}, Pareto k {health.pareto_k:.2f}). "
        + ("Use the engine 'auto'" if _suits_chains(terrain) and terrain.ridged() else _no_chains(terrain))
    )


def _has_distant_peaks(terrain: Terrain) -> bool:
    return terrain.survey.deepest_valley > _DEEPEST_CROSSED


def _suits_chains(terrain: Terrain) -> bool:
    is_plain = not (terrain.only_whole or terrain.is_collapsed or _has_distant_peaks(terrain))
    return terrain.density.size > MOST_NUISANCES and is_plain


def _no_chains(terrain: Terrain) -> str:
    if _has_distant_peaks(terrain):
        name = terrain.density.model.parameter.name
        return f"Markov chains cannot stand in, since the likelihood has several peaks in {name}; bound it to one"
    return "Markov chains cannot stand in for this model. Hold the least Gaussian nuisance fixed, or bound it"


class _Integrations:
    """The ways to integrate, the likeliest first. Each is set up when it is first needed, and then kept."""

    def __init__(self, terrain: Terrain, goal: Goal, seed: int, rng: np.random.Generator) -> None:
        self._forms = [terrain.mixed, terrain.recentred] if terrain.density.size > 1 else [terrain.mixed]
        if terrain.other_form and not terrain.mixture and terrain.straightened.stages:
            self._forms.reverse()
        self._built = cache(lambda form: (own := form()) and Integration(own, goal, seed, rng))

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


def _by_cheapest(terrain: Terrain, goal: Goal, seed: int, rng: np.random.Generator) -> Likelihood:
    """Importance sampling if that soon does the job, and otherwise whichever engine does it better."""
    integrations, sound = _Integrations(terrain, goal, seed, rng), []
    # Chains are slow to weigh distant modes. Modes that adjoin are the sign of a funnel, which they follow well.
    are_distant = bool(terrain.mixture) or terrain.has_deep_valley
    for integration in integrations if are_distant or not terrain.other_form else ():
        if (are_distant or integration.cost * _FIRST_PASS < _TRIAL_BUDGET) and integration.is_promising:
            integration.refine(_TRIAL_BUDGET, hopeful=not are_distant)
            if are_distant and (integration.health.is_sound or integration.health.may_recover):
                integration.refine(_FULL_BUDGET)
            if integration.health.is_sound:
                if are_distant or integration.shortfall.reducible <= 1:
                    return integration.result()
                sound.append(integration)
    if not terrain.ridged():
        return _run("integrate", terrain, goal, seed, rng)
    try:
        chained = _by_chains("ensemble", terrain, goal, seed, rng)
    except IntegrationError:
        if not (last := _completed(integrations)):
            raise
        return last.result()
    shortfall = goal.shortfall(chained, chained=True)
    if shortfall.error > goal.rtol and (last := _completed(sound)) and last.shortfall.error < shortfall.error:
        return last.result()
    return chained


def _pilot(terrain: Terrain) -> Likelihood:
    """The likelihood as the survey has it."""
    survey, rough = terrain.survey, Exactly(terrain.rough, 1e-2)
    curve = Panels(rough, lay_out(survey, depth_for(terrain.density.size)), survey, most_splits=2).resolve()
    return finished(terrain, curve, rough, "", 0, Live(terrain))


def _beyond_bulk(terrain: Terrain, goal: Goal) -> list[float]:
    """Values that the goal's priors need the chains to reach, where that is past the likelihood's own bulk."""
    pilot, values = _pilot(terrain), []
    for prior in goal.priors:
        with suppress(NoAnswerError):
            inner, outer = pilot.posterior(prior).rough_quantile(np.array([0.005, 0.995, 1e-4, 1 - 1e-4])).reshape(2, 2)
            if prior.name != "flat":
                values += outer[pilot.log(inner) < 2 - DEPTH].tolist()
    return values


def _by_chains(engine: str, terrain: Terrain, goal: Goal, seed: int, rng: np.random.Generator) -> Likelihood:
    from bayeslimits.inference.chains import Chains, run_chains

    if terrain.only_whole:
        raise NotApplicableError(f"the {engine} engine cannot move a discrete variable; use 'auto' or 'integrate'")
    terrain = terrain.ridged() or terrain
    are_distant = engine == "nuts" and (terrain.combines_flips or terrain.has_deep_valley)
    if terrain.mixture or _has_distant_peaks(terrain) or are_distant:
        raise IntegrationError(
            f"the likelihood has peaks that are far apart, between which the {engine} engine's chains cannot move. "
            "Use the engine 'auto'"
        )
    goal.progress(f"{engine}: tuning the chains")
    chains: Chains
    if engine == "nuts":
        from bayeslimits.inference.nuts import Nuts

        chains = Nuts(terrain, rng)
    elif terrain.density.size:
        from bayeslimits.inference.ensemble import Ensemble

        chains = Ensemble(terrain, rng, _beyond_bulk(terrain, goal))
    else:
        raise NotApplicableError("the ensemble engine needs nuisances; this model has none, so 'auto' is exact")
    with closing(chains):
        return run_chains(chains, terrain, goal, seed)
