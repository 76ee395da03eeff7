"""What each nuisance, each group of them and each channel does to the limit."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from bayeslimits.errors import BayesLimitsError, NotApplicableError, unknown
from bayeslimits.inference.fitting import fit
from bayeslimits.inference.likelihood import Likelihood
from bayeslimits.inference.live import Live
from bayeslimits.inference.threads import one_blas_thread
from bayeslimits.inference.toys import as_counting
from bayeslimits.models.constraints import Constraint, Fixed, Free
from bayeslimits.models.counting import Counting
from bayeslimits.models.parameter import Parameter
from bayeslimits.models.sampling import quantiles
from bayeslimits.studies.conditioning import Conditioner
from bayeslimits.values import Array, level

_SLOW_RTOL = 0.01


@dataclass(frozen=True)
class Change:
    """How far the limit moves. Both figures are None, with a `reason`, where that cannot be said."""

    name: str
    change: float | None
    error: float | None
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class NuisanceImpact(Change):
    """`pull` is (posterior mean - prior mean) / prior sd, and `constraint` the ratio of the two sds.

    A free factor has neither.
    """

    prior: str
    mean: float
    sd: float
    pull: float | None
    constraint: float | None
    fixed_at: float


@dataclass(frozen=True)
class Impacts:
    """`nuisances` and `groups` are fixed and `channels` left out; each comes with the largest change first."""

    parameter: Parameter
    prior: str
    level: float
    limit: float
    limit_error: float
    nuisances: tuple[NuisanceImpact, ...]
    groups: tuple[Change, ...]
    statistics_only: Change
    channels: tuple[Change, ...]
    notes: tuple[str, ...]


def impacts(
    likelihood: Likelihood,
    prior: Any = None,
    cl: float | str = 0.95,
    *,
    fix_at: Literal["nominal", "posterior"] = "nominal",
    refit: bool = True,
    workers: Any = None,
    progress: Callable[[str], None] | None = None,
) -> Impacts:
    """Changes come from reweighting one set of points. Those that need a fit of their own get one if `refit`.

    Nuisances are fixed at their stated values or at their posterior medians; free factors always at the latter.
    """
    from bayeslimits.workers import completed

    if fix_at not in ("nominal", "posterior"):
        raise unknown("place to fix at", fix_at, ("nominal", "posterior"))
    model, cl = as_counting(likelihood.model, "a study of impacts"), level(cl)
    if model.parameter.integer:
        raise NotApplicableError("the limit on an integer has no small changes; study it as continuous")
    chosen = model.prior(prior)
    if not isinstance(likelihood.backing, Live):
        likelihood = fit(model, priors=[chosen], levels=[cl], seed=likelihood.seed, progress=progress)
    assert isinstance(likelihood.backing, Live)
    posterior, names = likelihood.posterior(chosen), likelihood.backing.terrain.density.names
    limit, limit_error = posterior.limit(cl)
    stated = {nuisance.name: nuisance.constraint for nuisance in model.floating}
    channels: dict[str, list[int]] = {}
    for position, bin in enumerate(model.bins):
        channels.setdefault(re.sub(r"\[\d+\]$", "", bin.name), []).append(position)
    channels = channels if len(channels) > 1 else {}

    with one_blas_thread():
        probability = cl if model.parameter.limit_side == "upper" else 1 - cl
        points = Conditioner(posterior, probability, np.random.default_rng(likelihood.seed))
        held = {
            name: _median(own, points.weights)
            if fix_at == "posterior" or isinstance(stated[name], Free)
            else stated[name].nominal
            for name, own in zip(names, points.natural, strict=True)
        }
        quick = points.holding(np.array(list(held.values()))) if names else []
        dropped = points.dropping(list(channels.values())) if channels else []
    # A value on a bound lies at infinity for the reweighting.
    quick = [own if stated[n].lower < held[n] < stated[n].upper else None for n, own in zip(names, quick, strict=True)]

    def fixing(members: list[str]) -> Callable[[], Counting]:
        return lambda: model.with_constraints({name: Fixed(held[name]) for name in members})

    groups = {
        g: [n.name for n in model.floating if g in n.groups] for g in {g for n in model.floating for g in n.groups}
    }
    cases: list[tuple[str, tuple[float, float] | None, Callable[[], Counting]]] = [
        *((name, own, fixing([name])) for name, own in zip(names, quick, strict=True)),
        *((name, None, fixing(members)) for name, members in sorted(groups.items())),
        ("statistics only", None, fixing([name for name in names if not isinstance(stated[name], Free)])),
        *(
            (name, own, lambda bins=bins: model.without_bins(bins))
            for (name, bins), own in zip(channels.items(), dropped, strict=True)
        ),  # type: ignore[misc]
    ]
    changes = [Change(name, *(own or (None, None)), "" if own else "needs a fit of its own") for name, own, _ in cases]
    rtol = 1e-3 if likelihood.engine == "integrate" else _SLOW_RTOL
    tasks = {}
    for place, (name, own, build) in enumerate(cases):
        try:
            if own is None and refit:
                tasks[place] = replace(build(), priors=(chosen,), levels=(cl,)), rtol, likelihood.seed
        except BayesLimitsError as error:
            changes[place] = Change(name, None, None, str(error))
    places = list(tasks)
    for done, (index, result) in enumerate(completed(_refit, list(tasks.values()), workers), 1):
        name = cases[places[index]][0]
        changes[places[index]] = (
            Change(name, None, None, result)
            if isinstance(result, str)
            else Change(name, result[0] - limit, float(np.hypot(result[1], limit_error)))
        )
        if progress and rtol == _SLOW_RTOL:
            progress(f"{done} of {len(tasks)} further fits are done")

    rows = [
        _impact(change, stated[change.name], own, points.weights, held[change.name])
        for change, own in zip(changes, points.natural, strict=False)
    ]
    after = len(names) + len(groups)
    where = "their stated values, and free factors at" if fix_at == "nominal" else ""
    return Impacts(
        model.parameter,
        posterior.prior.name,
        cl,
        limit,
        limit_error,
        _ranked(rows),
        _ranked(changes[len(names) : after]),
        changes[after],
        _ranked(changes[after + 1 :]),
        (
            " ".join(f"Nuisances are fixed at {where} their posterior medians.".split()),
            "Free factors stay free in statistics only.",
        ),
    )


def _refit(task: tuple[Counting, float, int]) -> tuple[float, float] | str:
    model, rtol, seed = task
    try:
        return fit(model, rtol=rtol, seed=seed).posterior().limit(model.levels[0])
    except BayesLimitsError as error:
        return str(error)


def _ranked[C: Change](changes: list[C]) -> tuple[C, ...]:
    return tuple(sorted(changes, key=lambda own: -abs(own.change or 0.0)))


def _median(values: Array, weights: Array) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def _impact(change: Change, constraint: Constraint, values: Array, weights: Array, held: float) -> NuisanceImpact:
    from scipy.special import ndtr

    mean = float(weights @ values)
    sd, pull, ratio = float(np.sqrt(weights @ (values - mean) ** 2)), None, None
    if not isinstance(constraint, Free):
        scores = np.linspace(-7, 7, 281)
        prior, density = quantiles(constraint, ndtr(scores)), np.exp(-(scores**2) / 2)
        prior_mean = np.average(prior, weights=density)
        prior_sd = np.sqrt(np.average((prior - prior_mean) ** 2, weights=density))
        pull, ratio = float((mean - prior_mean) / prior_sd), float(sd / prior_sd)
    figures = {"mean": mean, "sd": sd, "pull": pull, "constraint": ratio, "fixed_at": held}
    return NuisanceImpact(**vars(change), prior=str(constraint), **figures)  # type: ignore[arg-type]
