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
from bayeslimits.inference.terrain import Terrain
from bayeslimits.inference.track import DEPTH

# Work, in numbers computed: what `auto` gives importance sampling before it turns to chains, and the most it gets.
_TRIAL_BUDGET, _FULL_BUDGET = 6e9, 3e10
# Points in the first pass over all the nodes of a curve.
_FIRST_PASS = 2e4


def run_engine(engine: str, terrain: Terrain, goal: Goal, seed: int, rng: np.random.Generator) -> Likelihood:
    if engine in ("nuts", "ensemble"):
        return _by_chains(engine, terrain, goal, seed, rng)
    if engine == "auto" and _suits_chains(terrain):
        return _by_cheapest(terrain, goal, seed, rng)
    integrations = _Integrations(terrain, goal, seed, rng)
    if integration := _completed(integrations):
        return integration.result()
    share, shape = next(iter(integrations)).health.values()
    raise IntegrationError(
        f"the nuisances are too far from Gaussian for importance sampling (effective share {share:.2%}, Pareto k "
        f"{shape:.2f}). " + ("Use the engine 'auto'" if _suits_chains(terrain) else _no_chains(terrain))
    )


def _suits_chains(terrain: Terrain) -> bool:
    is_plain = not (terrain.only_whole or terrain.is_collapsed or terrain.survey.has_several_peaks)
    return terrain.density.size > MOST_NUISANCES and is_plain and bool(terrain.other_form or not terrain.mixture)


def _no_chains(terrain: Terrain) -> str:
    if terrain.survey.has_several_peaks:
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
                if integration.is_healthy():
                    return integration
    return None


def _by_cheapest(terrain: Terrain, goal: Goal, seed: int, rng: np.random.Generator) -> Likelihood:
    """Importance sampling if that soon does the job, and otherwise whichever engine does it better."""
    integrations, sound = _Integrations(terrain, goal, seed, rng), []
    # Chains are slow to weigh distant modes. Modes that adjoin are the sign of a funnel, which they follow well.
    are_distant = bool(terrain.mixture) or terrain.has_deep_valley
    for integration in integrations if are_distant or not terrain.other_form else ():
        if (are_distant or integration.cost * _FIRST_PASS < _TRIAL_BUDGET) and integration.is_promising:
            integration.refine(_FULL_BUDGET if are_distant else _TRIAL_BUDGET, hopeful=not are_distant)
            if integration.is_healthy():
                if are_distant or integration.shortfall.reducible <= 1:
                    return integration.result()
                sound.append(integration)
    try:
        chained = _by_chains("ensemble", terrain, goal, seed, rng)
    except IntegrationError:
        if not (last := _completed(integrations)):
            raise
        return last.result()
    shortfall = goal.shortfall(chained, chained=True)
    if shortfall.reducible > 1 and (last := _completed(sound)) and last.shortfall.error < shortfall.error:
        return last.result()
    return chained


def _beyond_bulk(terrain: Terrain, goal: Goal) -> list[float]:
    """Values that the goal's priors need the chains to reach, where that is past the likelihood's own bulk."""
    survey = terrain.survey
    rough = Exactly(terrain.rough, 1e-2)
    curve = Panels(rough, lay_out(survey, depth_for(terrain.density.size)), survey, most_splits=2).resolve()
    pilot, values = finished(terrain, curve, rough, "", 0, Live(terrain)), []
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
    if terrain.mixture or terrain.survey.has_several_peaks or (engine == "nuts" and terrain.has_deep_valley):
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
