"""What each nuisance, each group of them and each channel does to the limit."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from bayeslimits._core import notebook
from bayeslimits._core.checks import Array, level
from bayeslimits._core.defaults import DEFAULT_RTOL
from bayeslimits._core.messages import require_known
from bayeslimits._core.progress import counted
from bayeslimits.errors import BayesLimitsError, NotApplicableError
from bayeslimits.inference.engines.fitted_model import FittedModel
from bayeslimits.inference.fit import fit
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Constraint, Fixed, Free
from bayeslimits.models.parameter import Parameter
from bayeslimits.models.spectra.description import unbinned
from bayeslimits.parallel.tasks import completed
from bayeslimits.parallel.threads import one_blas_thread
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.studies.impact.at_nodes import Found
from bayeslimits.studies.impact.own_model import OwnNuisances
from bayeslimits.studies.impact.reweighting import Conditioner
from bayeslimits.studies.nuisance_ranking import pull_of

_SLOW_RTOL = 0.01
"""The accuracy of a refit where it needs Markov chains, which are slow."""
_LARGE, _LARGE_RTOL = 20, 4e-3
"""With more nuisances than this, only large changes need a refit, and this accuracy serves those."""
_FIXED_AT = {
    "nominal": "their stated values, and any free factors at their posterior medians",
    "posterior": "their posterior medians",
}


@dataclass(frozen=True)
class Change:
    """How far the limit moves. Both figures are None, with a `reason`, where that cannot be said."""

    name: str
    change: float | None
    error: float | None
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class NuisanceImpact(Change):
    """What fixing one nuisance does to the limit, with its posterior `mean` and `sd`.

    `pull` is (posterior mean - prior mean) / prior sd, and `constraint` is the posterior sd over the prior sd. A free
    factor has neither.
    """

    prior: str
    mean: float
    sd: float
    pull: float | None
    constraint: float | None
    fixed_at: float


@dataclass(frozen=True)
class Impacts:
    """The result of `impacts`. Each table has the largest change first.

    Attributes
    ----------
    parameter : Parameter
        The parameter of interest.
    prior : str
        The name of its prior.
    level : float
        The credibility of the limit.
    limit, limit_error : float
        The limit of the whole model, and its numerical error.
    nuisances : tuple of NuisanceImpact
        The `change` of the limit when each nuisance is fixed, with its `pull` and `constraint`.
    groups : tuple of Change
        The change when each named group of nuisances is fixed.
    statistics_only : Change
        The change when all nuisances but the free factors are fixed.
    channels : tuple of Change
        The change when each channel is left out.
    notes : tuple of str
        The conventions that were applied.
    """

    _repr_html_ = notebook.html_of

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
    """Find how the limit changes when each nuisance or group is fixed, and when each channel is left out.

    Most changes come from reweighting one set of points, and take no further fit.

    Parameters
    ----------
    likelihood : Likelihood
        The fit of a model with counts or with named nuisances, or of a PyMC model. A saved result is fitted again.
    prior : str or Prior, optional
        The default is the model's first.
    cl : float or str
        The credibility level of the limit.
    fix_at : {"nominal", "posterior"}
        Fix the nuisances at their stated values, or at their posterior medians. Free factors always take the latter.
    refit : bool
        Whether to fit the cases that reweighting cannot give. Otherwise their change is None.
    workers : int, str, distributed.Client or Executor, optional
        A number of processes, a Dask scheduler's address, or a pool. By default, long work takes all cores.
    progress : callable, optional
        Called with a line of text as the work advances.

    Returns
    -------
    Impacts
        The changes, with their errors.

    Examples
    --------
    >>> import bayeslimits as bl
    >>> study = impacts(bl.fit(bl.Poisson(3, 1.2, bl.LogNormal(1, 0.2))))
    >>> study.nuisances[0].name, study.nuisances[0].change < 0
    ('sensitivity', True)
    """
    require_known("place to fix at", fix_at, _FIXED_AT)
    model = likelihood.model.canonical()
    if not (model.floating or model.forward):
        model.require_bins("a study of impacts")
    model = replace(model, levels=(level(cl),), priors=(model.prior(prior),))
    if model.parameter.integer:
        raise NotApplicableError(
            "the limit on an integer has no small changes; study the parameter as continuous, with integer: false"
        )
    if not isinstance(likelihood.joint_source, FittedModel):
        likelihood = fit(model, seed=likelihood.seed, progress=progress)
    assert isinstance(likelihood.joint_source, FittedModel)
    density = likelihood.joint_source.laplace.density
    posterior, (cl,) = likelihood.posterior(model.priors[0]), model.levels
    stated, channels = model.constraints, _channels(model)
    if model.forward:
        # The fit's own prior, since that of Jeffreys cannot be worked out with a variable held.
        model = replace(model, priors=(posterior.prior,))
    with one_blas_thread(), np.errstate(all="ignore"):
        points = Conditioner(posterior, cl, np.random.default_rng(likelihood.seed), progress)
        graph = OwnNuisances(likelihood, density, points.values, points.natural) if model.forward else None
        draws = graph.draws if graph else dict(zip(density.full.names, points.natural, strict=True))
        held = {name: _median(values, points.weights) for name, values in draws.items()}
        stated = graph.stated(held) if graph else stated
        if fix_at == "nominal":
            held |= {name: own.nominal for name, own in stated.items() if not isinstance(own, Free)}
        holding = graph.holding(points, held) if graph else points.holding(np.array(list(held.values())))
        dropping = points.dropping(list(channels.values()))

    # A value on a bound lies at infinity for the points that have to move there.
    unreached = {
        name for name in (held if graph else density.names) if not stated[name].lower < held[name] < stated[name].upper
    }

    alone = dict(zip(held, holding, strict=True))

    def fixing(name: str, members: Iterable[str]) -> _Case:
        values, found = {own: held[own] for own in members}, None
        if unreached.isdisjoint(values) and list(values) == [name]:
            found = alone[next(iter(values))]
        elif unreached.isdisjoint(values) and not graph:
            with one_blas_thread(), np.errstate(all="ignore"):
                found = points.holding_together(values)
        return _Case(name, found, partial(model.with_constraints, {own: Fixed(x) for own, x in values.items()}))

    singles = [fixing(name, [name]) for name in held]
    labels = sorted({group for nuisance in model.floating for group in nuisance.groups})
    groups = [fixing(label, (n.name for n in model.floating if label in n.groups)) for label in labels]
    groups += [fixing(label, members) for label, members in graph.groups.items()] if graph else []
    statistics = fixing("statistics only", (name for name in held if not isinstance(stated[name], Free)))
    left_out = [
        _Case(name, found, partial(model.without_bins, bins))
        for (name, bins), found in zip(channels.items(), dropping, strict=True)
    ]
    for position, name in enumerate(graph.channels if graph else ()):
        left_out.append(_Case(name, None, partial(model.without_bins, [position])))
    if (spectra := unbinned(model)) and len(
        parts := [*(s.name for s in spectra.spectra), *["channels"] * bool(spectra.counts)]
    ) > 1:
        left_out += [_Case(name, None, partial(spectra.without_part, i)) for i, name in enumerate(parts)]
    limit = posterior.limit(cl)
    changes = {case: case.change() for case in (*singles, *groups, statistics, *left_out)}
    if refit:
        changes |= _refitted([case for case in changes if not case.found], likelihood, limit, workers, progress)
    rows = [_impact(changes[c], stated[c.name], draws[c.name], points.weights, held[c.name]) for c in singles]
    free = ("Free factors stay free in statistics only.",) * any(isinstance(own, Free) for own in stated.values())
    return Impacts(
        model.parameter,
        posterior.prior.name,
        cl,
        *limit,
        _ranked(rows),
        _ranked([changes[case] for case in groups]),
        changes[statistics],
        _ranked([changes[case] for case in left_out]),
        (f"Nuisances are fixed at {_FIXED_AT[fix_at]}.", *free),
    )


@dataclass(frozen=True, eq=False)
class _Case:
    """One change to the model: what reweighting `found`, if anything, and how to `build` it for a fit."""

    name: str
    found: Found
    build: Callable[[], Model]

    def change(self) -> Change:
        return Change(self.name, *self.found) if self.found else Change(self.name, None, None, "needs a fit of its own")


def _channels(model: Model) -> dict[str, list[int]]:
    """The bins of each channel, if there is more than one; a workspace's are called `channel[i]`."""
    channels: dict[str, list[int]] = {}
    for position, bin in enumerate(model.bins):
        channels.setdefault(re.sub(r"\[\d+\]$", "", bin.name), []).append(position)
    return channels if len(channels) > 1 else {}


def _refitted(
    cases: list[_Case],
    likelihood: Likelihood,
    limit: tuple[float, float],
    workers: Any,
    progress: Callable[[str], None] | None,
) -> dict[_Case, Change]:
    is_large, changes = len(likelihood.model.floating) > _LARGE, {}
    rtol = _SLOW_RTOL if likelihood.diagnostics.uses_chains else _LARGE_RTOL if is_large else DEFAULT_RTOL
    tasks = [(case.build, rtol, likelihood.seed) for case in cases]
    for index, result in counted(completed(_refit, tasks, workers), len(tasks), "further fits", progress):
        case = cases[index]
        if isinstance(result, str):
            changes[case] = Change(case.name, None, None, result)
        else:
            changes[case] = Change(case.name, result[0] - limit[0], float(np.hypot(result[1], limit[1])))
    return changes


def _refit(task: tuple[Callable[[], Model], float, int]) -> tuple[float, float] | str:
    build, rtol, seed = task
    try:
        model = build()
        return fit(model, rtol=rtol, seed=seed).posterior().limit(model.levels[0])
    except BayesLimitsError as error:
        return str(error)


def _ranked[C: Change](changes: list[C]) -> tuple[C, ...]:
    return tuple(sorted(changes, key=lambda own: -abs(own.change or 0.0)))


def _median(values: Array, weights: Array) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))


def _impact(change: Change, constraint: Constraint, values: Array, weights: Array, held: float) -> NuisanceImpact:
    mean = float(weights @ values)
    sd = float(np.sqrt(weights @ (values - mean) ** 2))
    pull, ratio = pull_of(constraint, mean, sd)
    return NuisanceImpact(
        **vars(change), prior=str(constraint), mean=mean, sd=sd, pull=pull, constraint=ratio, fixed_at=held
    )
