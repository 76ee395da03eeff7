"""The nuisances in the order of their effect on the fitted parameter, and their correlations, from the joint draws.

Each nuisance's draws are turned into normal scores z. The covariance of the parameter with z is half the difference
between the parameter's posterior means at z = +1 and z = -1. That is exact if this mean is a parabola in z, and for a
Gaussian posterior it is the impact that a refit with the nuisance held at one sigma gives.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtr, ndtri

from bayeslimits._core.checks import Array
from bayeslimits.errors import NotApplicableError
from bayeslimits.models.constraints import Constraint, Free
from bayeslimits.models.labels import Label
from bayeslimits.models.parameter import Parameter
from bayeslimits.parallel.threads import one_blas_thread
from bayeslimits.studies.joint_sample import Fit, joint_sample, single

if TYPE_CHECKING:
    import xarray as xr

_BATCHES = 20
"""The draws are cut into so many stretches, whose scatter gives the Monte Carlo errors."""
_MANY_DRAWS = 8000
"""Where draws are cheap, each chain has so many. They give a shift to under 1% of the parameter's width."""
_OUTERMOST = 1e-3
"""The parameter's draws are clipped at this probability from each end, since a long tail may have no mean."""
_MOST_CORRELATED = 200
"""The correlations are kept for so many nuisances, from the top of the ranking."""
_PRIOR_SCORES = -7, 7, 281
"""The first, the last and the number of the normal scores over which a prior's mean and sd are summed."""


@dataclass(frozen=True)
class Ranked(Label):
    """One nuisance. `shift` is the change of the parameter's posterior mean when it is one posterior sd higher.

    `pull` and `constraint` are its posterior mean and sd in units of its prior. They are None without such a prior.
    """

    shift: float = 0.0
    error: float = 0.0
    mean: float = 0.0
    sd: float = 0.0
    pull: float | None = None
    constraint: float | None = None


@dataclass(frozen=True, eq=False)
class Ranking:
    """The result of `ranking`.

    Attributes
    ----------
    parameter : Parameter
        The parameter of interest.
    nuisances : tuple of Ranked
        Each nuisance's `shift` of the parameter with its Monte Carlo `error`, the largest first.
    correlations : numpy.ndarray
        The posterior correlations of the parameter, which comes first, and of the first 200 nuisances.
    """

    parameter: Parameter
    nuisances: tuple[Ranked, ...]
    correlations: Array


def ranking(fitted: Fit, draws: xr.DataTree | None = None) -> Ranking:
    """Rank the nuisances by how far each moves the parameter's posterior mean, and find their correlations.

    This takes only the draws, and no further fit. `impacts` gives the effect on the limit, more exactly.

    Parameters
    ----------
    fitted : Likelihood or Surface
        The result of `fit` or `open_result`. Of two parameters, the second is ranked among the nuisances.
    draws : xarray.DataTree, optional
        Joint draws from `Posterior.draws`; by default many under the model's first prior.

    Returns
    -------
    Ranking

    Raises
    ------
    NotApplicableError
        If there are no draws of any nuisance.

    Examples
    --------
    >>> import bayeslimits as bl
    >>> first = ranking(bl.fit(bl.Poisson(30, bl.LogNormal(10, 4), bl.LogNormal(1, 0.02)))).nuisances[0]
    >>> first.name, first.shift < 0
    ('background', True)
    """
    model = single(fitted.model)
    if draws is None:
        is_cheap = not fitted.diagnostics.uses_chains and len(model.floating) <= _MOST_CORRELATED
        draws = fitted.posterior().draws(draws=_MANY_DRAWS if is_cheap else None, seed=fitted.seed)
    # Draws that were picked from a stored pool share its error, however many they are.
    (values, named), pool = joint_sample(draws, model.parameter), draws["posterior"].attrs.get("effective_pool", np.inf)
    if not (named := {name: own for name, own in named.items() if np.ptp(own) > 0}):
        raise NotApplicableError("there are no draws of any nuisance to rank")
    clipped = values.clip(*np.quantile(values, [_OUTERMOST, 1 - _OUTERMOST]))
    centred, rows, stated = clipped - clipped.mean(), [], model.constraints
    scores = np.append(0, np.cumsum(ndtri((np.arange(len(values)) + 0.5) / len(values))))
    for name, own in named.items():
        # Equal draws, which every chain has, share the mean of their scores.
        _, which, numbers = np.unique(own, return_inverse=True, return_counts=True)
        z = (np.diff(scores[np.append(0, np.cumsum(numbers))]) / numbers)[which]
        products = centred * z / z.std()
        batches = [part.mean() for part in np.array_split(products, min(_BATCHES, len(values)))]
        error = np.hypot(np.std(batches, ddof=1) / len(batches) ** 0.5, products.std() / pool**0.5)
        mean, sd = float(own.mean()), float(own.std())
        label = model.declared(name) or model.labels.nuisance(name)
        figures = float(products.mean()), float(error), mean, sd, *pull_of(stated.get(name), mean, sd)
        rows.append(Ranked(name, label.label, label.unit, *figures))
    rows.sort(key=lambda row: -abs(row.shift))
    columns = np.array([clipped, *(named[row.name] for row in rows[:_MOST_CORRELATED])])
    with one_blas_thread():
        correlations = np.corrcoef(columns / np.ptp(columns, axis=1, keepdims=True))
    correlations.flags.writeable = False
    return Ranking(model.parameter, tuple(rows), correlations)


def pull_of(constraint: Constraint | None, mean: float, sd: float) -> tuple[float | None, float | None]:
    """A posterior's distance from the prior's mean, and its width, both in the prior's standard deviations."""
    if constraint is None or isinstance(constraint, Free):
        return None, None
    scores = np.linspace(*_PRIOR_SCORES)
    prior, density = constraint.quantiles(ndtr(scores)), np.exp(-(scores**2) / 2)
    prior_mean = np.average(prior, weights=density)
    prior_sd = np.sqrt(np.average((prior - prior_mean) ** 2, weights=density))
    return float((mean - prior_mean) / prior_sd), float(sd / prior_sd)
