"""From a model to its likelihood curve."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslimits.choices import DEFAULT_RTOL, DEFAULT_SEED, ENGINES
from bayeslimits.errors import InputError, IntegrationError, NoAnswerError, NotApplicableError, unknown
from bayeslimits.inference.collapsed import Collapsed
from bayeslimits.inference.density import Density
from bayeslimits.inference.exploration import explore, has_deep_valley
from bayeslimits.inference.goal import Goal
from bayeslimits.inference.integrate import Integration, depth_for, finished
from bayeslimits.inference.likelihood import Likelihood
from bayeslimits.inference.live import Live
from bayeslimits.inference.panels import Exactly, Panels, lay_out
from bayeslimits.inference.quadrature import MOST_NUISANCES
from bayeslimits.inference.terrain import Terrain
from bayeslimits.inference.threads import one_blas_thread
from bayeslimits.inference.track import DEPTH
from bayeslimits.models.base import Model
from bayeslimits.models.counting import Counting
from bayeslimits.models.parameter import Parameter
from bayeslimits.values import check_seed, level, listed, positive

# Work, in numbers computed: what `auto` gives importance sampling before it turns to chains, and the most it gets.
_TRIAL_BUDGET, _FULL_BUDGET = 6e9, 3e10


def as_model(model: Any, poi: str | Parameter | None = None) -> Model:
    """The canonical description of one of ours or of a `pm.Model`."""
    if not isinstance(model, Model):
        import pymc as pm

        from bayeslimits.inference.own_model import read_pymc

        if not isinstance(model, pm.Model):
            raise InputError(f"{model!r} is not a model; read a file with load(), or describe one with Poisson()")
        return read_pymc(model, poi)
    canonical = model.canonical()
    if poi is None or poi == canonical.parameter.name:
        return canonical
    if not isinstance(canonical, Counting) or not isinstance(poi, str):
        raise unknown("parameter", str(poi), [canonical.parameter.name])
    return canonical.with_parameter(poi)


def with_choices(model: Model, priors: Iterable[Any] | None, levels: Iterable[float | str] | None) -> Model:
    """With these priors and levels, where they are given, in place of the model's own."""
    chosen = tuple(
        p if isinstance(p, str) else model.prior(p) for p in (model.priors if priors is None else listed(priors))
    )
    wanted = tuple(map(level, model.levels if levels is None else listed(levels)))
    if not chosen or not wanted:
        raise InputError("at least one prior and one level are needed")
    return model if (chosen, wanted) == (model.priors, model.levels) else replace(model, priors=chosen, levels=wanted)


def fit(
    model: Any,
    poi: str | Parameter | None = None,
    *,
    priors: Iterable[Any] | None = None,
    levels: Iterable[float | str] | None = None,
    engine: str = "auto",
    rtol: float = DEFAULT_RTOL,
    seed: int = DEFAULT_SEED,
    progress: Callable[[str], None] | None = None,
) -> Likelihood:
    """Integrate the nuisances out of a model, or out of a `pm.Model` with the parameter `poi`.

    The curve serves any prior afterwards. It is refined until the upper limits under `priors` and at `levels`
    (by default the model's) have a relative error of `rtol`, or a fixed budget is spent.
    """
    model = with_choices(as_model(model, poi), priors, levels)
    if engine not in ENGINES:
        raise unknown("engine", engine, ENGINES)
    goal = Goal(model.default_priors(), model.levels, positive(rtol, "rtol"), progress or (lambda _: None))
    rng = np.random.default_rng(check_seed(seed))
    with one_blas_thread(), np.errstate(all="ignore"):
        return _by_engine(engine, model, goal, seed, rng).with_diagnostics({"rtol": goal.rtol})


def _by_engine(engine: str, model: Model, goal: Goal, seed: int, rng: np.random.Generator) -> Likelihood:
    density = Density(model)
    if density.size > 100:
        goal.progress(f"finding the modes of {density.size} nuisances")
    terrain = explore(density if engine == "nuts" else Collapsed.of(density), depth_for(density.size), rng)
    terrain = terrain.with_rule_for(goal.rtol)
    if engine in ("nuts", "ensemble"):
        return _by_chains(engine, terrain, goal, seed, rng)
    if engine == "integrate" or not _suits_chains(terrain):
        return _completed(Integration(_mixed(terrain), goal, seed, rng))
    return _by_cheapest(terrain, goal, seed, rng)


def _suits_chains(terrain: Terrain) -> bool:
    is_plain = not (terrain.only_whole or terrain.is_collapsed or terrain.survey.has_several_peaks)
    return terrain.density.size > MOST_NUISANCES and is_plain


def _mixed(terrain: Terrain) -> Terrain:
    return terrain.other_form() if terrain.other_form and not terrain.mixture else terrain


def _by_cheapest(terrain: Terrain, goal: Goal, seed: int, rng: np.random.Generator) -> Likelihood:
    """Importance sampling if that soon does the job, and otherwise whichever engine does it better."""
    # Modes that adjoin are the sign of a funnel, whose far end importance sampling misses without noticing.
    integration = None if terrain.other_form and not terrain.mixture else Integration(terrain, goal, seed, rng)
    is_usable = False
    if integration and integration.is_promising():
        integration.refine(_FULL_BUDGET if terrain.mixture else _TRIAL_BUDGET, hopeful=not terrain.mixture)
        if (is_usable := integration.is_healthy()) and (terrain.mixture or integration.shortfall.reducible <= 1):
            return integration.result()
    try:
        chained = _by_chains("ensemble", terrain, goal, seed, rng)
    except IntegrationError:
        integration = integration or Integration(_mixed(terrain), goal, seed, rng)
        integration.refine(_FULL_BUDGET)
        if not integration.is_healthy():
            raise
        return integration.result()
    if integration and is_usable and (shortfall := goal.shortfall(chained, chained=True)).reducible > 1:
        integration.refine(_FULL_BUDGET)
        if integration.is_healthy() and integration.shortfall.error < shortfall.error:
            return integration.result()
    return chained


def _completed(integration: Integration) -> Likelihood:
    integration.refine(_FULL_BUDGET)
    if not integration.is_healthy():
        efficiency, shape = integration.health.values()
        raise IntegrationError(
            f"importance sampling failed (effective share {efficiency:.2%}, Pareto k {shape:.2f}): "
            "the nuisances are too far from Gaussian. Use the engine 'auto'"
        )
    return integration.result()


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
    if terrain.mixture and terrain.other_form:
        terrain = terrain.other_form()
    if terrain.mixture or terrain.survey.has_several_peaks or (engine == "nuts" and has_deep_valley(terrain)):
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
