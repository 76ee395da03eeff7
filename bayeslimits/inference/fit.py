"""From a model to its likelihood curve, L(mu) = the integral of p(data | mu, nuisances) p(nuisances).

A fit takes the log-density from the model's PyMC graph, finds every mode of the nuisances, and hands Laplace's
approximation about those modes to an engine, which computes the integral to a stated error.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, overload

import numpy as np

from bayeslimits._core.checks import check_seed, level, listed, positive
from bayeslimits._core.defaults import DEFAULT_RTOL, DEFAULT_SEED
from bayeslimits._core.progress import Step
from bayeslimits.errors import InputError, unknown
from bayeslimits.inference.accuracy import AccuracyTarget
from bayeslimits.inference.engines.base import Request
from bayeslimits.inference.engines.choice import ENGINES, run_engine
from bayeslimits.inference.laplace.coarse_scans import depth_for
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.inference.logdensity.per_bin import collapsed
from bayeslimits.inference.search.explore import explore
from bayeslimits.inference.surface.charting import fit_pair
from bayeslimits.models.base import Model
from bayeslimits.models.pair import Pair, two_names
from bayeslimits.parallel.threads import one_blas_thread
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.surface.surface import Surface

_SLOW_SEARCH = 100
"""With more nuisances than this, the search for modes takes long enough to be announced."""


def as_model(model: Any, poi: Any = None) -> Model:
    """Give the canonical description of one of the library's models, or of a `pm.Model`."""
    if not isinstance(model, Model):
        from bayeslimits.inference.logdensity.user_model.reader import from_pymc

        return from_pymc(model, poi)
    canonical = (model.with_parameter(poi) if poi and isinstance(model, Pair) else model).canonical()
    return canonical if poi in (None, canonical.parameter.name) else canonical.with_parameter(str(poi))


def as_pair(model: Any, poi: Any = None) -> Pair | None:
    """Give the description with two parameters of interest, if `poi` or the model itself has two."""
    if not (names := two_names(poi)):
        return model if isinstance(model, Pair) and poi is None else None
    if isinstance(model, Pair):
        return model if tuple(names) == model.names else Pair.of(*map(model.with_parameter, names))
    whole = model.to_pymc() if isinstance(model, Model) and model.forward else model
    return Pair.of(*(as_model(whole, name) for name in names))


def with_choices(model: Model, priors: Iterable[Any] | None, levels: Iterable[float | str] | None) -> Model:
    """Put these priors and levels, where they are given, in place of the model's own."""
    chosen = tuple(
        p if isinstance(p, str) else model.prior(p) for p in (model.priors if priors is None else listed(priors))
    )
    wanted = tuple(map(level, model.levels if levels is None else listed(levels)))
    if not chosen or not wanted:
        raise InputError("at least one prior and one level are needed")
    return model if (chosen, wanted) == (model.priors, model.levels) else replace(model, priors=chosen, levels=wanted)


@overload
def fit(model: Any, poi: list[Any] | tuple[Any, Any], **options: Any) -> Surface: ...
@overload
def fit(model: Any, poi: Any = None, **options: Any) -> Likelihood: ...
def fit(  # type: ignore[misc]
    model: Any,
    poi: Any = None,
    *,
    priors: Iterable[Any] | None = None,
    levels: Iterable[float | str] | None = None,
    engine: str = "auto",
    rtol: float = DEFAULT_RTOL,
    seed: int = DEFAULT_SEED,
    progress: Callable[[str], None] | None = None,
) -> Likelihood | Surface:
    """Integrate the nuisances out of a model, which leaves a likelihood curve that holds no prior.

    The curve serves any prior afterwards. It is refined until the limits under `priors` and at `levels` have a
    relative error of `rtol`, or until a fixed budget is spent, which a note on the results then says.

    Parameters
    ----------
    model : Model or pymc.Model
        A description such as `Poisson`, what `load` returned, or your own PyMC model.
    poi : str, PyMC variable or Parameter, or two of them, optional
        The parameter of interest. A PyMC model needs it. For a description it picks one of the nuisances or free
        factors in place of the signal strength. Two give a `Surface`, as does a file that declares several.
    priors : iterable of priors, optional
        The priors for which the curve must be accurate. By default they are the model's own.
    levels : iterable of float or str, optional
        The levels at which it must be accurate, such as `0.9`, `"95%"` or `"1sigma"`. By default the model's own.
    engine : {"auto", "integrate", "ensemble", "nuts"}
        The method of integration. `"auto"` picks the cheapest that does the job.
    rtol : float
        The relative numerical error wanted for each limit.
    seed : int
        Fixes the random numbers, so that a fit repeats to the last digit.
    progress : callable, optional
        Is called with a line of text at each stage of a long fit.

    Returns
    -------
    Likelihood or Surface
        The curve, or the surface of two parameters, with its numerical errors. Its `posterior` applies a prior.

    Raises
    ------
    InputError
        If the model or an option is wrong.
    NoAnswerError
        If no trustworthy curve can be made. The message gives the cause and the cure.

    Examples
    --------
    >>> import bayeslimits as bl
    >>> likelihood = bl.fit(bl.Poisson(observed=3, background=bl.LogNormal(1.22, 0.26)))
    >>> round(likelihood.posterior("flat").upper_limit(0.9), 2)
    5.54
    """
    if pair := as_pair(model, poi):
        pair = pair.with_choices(priors, levels)
        return fit_pair(pair, engine=engine, rtol=rtol, seed=seed, progress=progress)
    model = with_choices(as_model(model, poi), priors, levels)
    if engine not in ENGINES:
        raise unknown("engine", engine, ENGINES)
    accuracy = AccuracyTarget(
        model.default_priors(), model.levels, positive(rtol, "rtol"), progress or (lambda _: None)
    )
    rng = np.random.default_rng(check_seed(seed))
    with one_blas_thread(), np.errstate(all="ignore"):
        density = Density(model)
        if density.size > _SLOW_SEARCH:
            accuracy.progress(Step(f"finding the modes of {density.size} nuisances"))
        integrand = collapsed(density) if ENGINES[engine].integrates_per_bin else density
        laplace = explore(integrand, depth_for(density.size), rng)
        likelihood = run_engine(engine, laplace.with_rule_for(accuracy.rtol), Request(accuracy, seed, rng))
    return likelihood.with_diagnostics(rtol=accuracy.rtol)
