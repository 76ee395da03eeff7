"""From a model to its likelihood curve."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslimits._core.checks import check_seed, level, listed, positive
from bayeslimits._core.defaults import DEFAULT_RTOL, DEFAULT_SEED, ENGINES
from bayeslimits.errors import InputError, unknown
from bayeslimits.inference.accuracy import AccuracyTarget
from bayeslimits.inference.engines.choice import run_engine
from bayeslimits.inference.engines.integration.engine import depth_for
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.inference.logdensity.per_bin import Collapsed
from bayeslimits.inference.search.explore import explore
from bayeslimits.models.base import Model
from bayeslimits.models.counting.description import Counting
from bayeslimits.models.parameter import Parameter
from bayeslimits.parallel.threads import one_blas_thread
from bayeslimits.results.likelihood import Likelihood


def as_model(model: Any, poi: str | Parameter | None = None) -> Model:
    """The canonical description of one of ours or of a `pm.Model`."""
    if not isinstance(model, Model):
        import pymc as pm

        from bayeslimits.inference.logdensity.user_model.reader import read_pymc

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
    accuracy = AccuracyTarget(
        model.default_priors(), model.levels, positive(rtol, "rtol"), progress or (lambda _: None)
    )
    rng = np.random.default_rng(check_seed(seed))
    with one_blas_thread(), np.errstate(all="ignore"):
        density = Density(model)
        if density.size > 100:
            accuracy.progress(f"finding the modes of {density.size} nuisances")
        laplace = explore(density if engine == "nuts" else Collapsed.of(density), depth_for(density.size), rng)
        likelihood = run_engine(engine, laplace.with_rule_for(accuracy.rtol), accuracy, seed, rng)
    return likelihood.with_diagnostics(rtol=accuracy.rtol)
