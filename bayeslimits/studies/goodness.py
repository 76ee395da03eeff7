"""Goodness of fit: would the fitted model produce data like these?"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import xlogy

from bayeslimits._core import notebook
from bayeslimits._core.checks import MAX_COUNT, Array
from bayeslimits.errors import NotApplicableError
from bayeslimits.models.counting.description import Counting
from bayeslimits.models.measurements import SCEPTICAL_RATE, SCEPTICAL_SHAPE, Gaussian, Measurements
from bayeslimits.results.draws import EXPECTED, variable_name
from bayeslimits.results.likelihood import Likelihood

if TYPE_CHECKING:
    import xarray as xr

POOR_FIT = 0.01


@dataclass(frozen=True)
class Prediction:
    """One channel: the posterior mean and sd of its expected count, and the central 95% of repeated counts."""

    channel: str
    observed: float
    mean: float
    sd: float
    lower: float
    upper: float


@dataclass(frozen=True)
class GoodnessOfFit:
    """The chance that repeated data deviate from the fit at least as much as the real data do.

    The data are used twice, so this posterior predictive p-value is conservative: a small one is a firm sign.
    """

    _repr_html_ = notebook.html_of

    p_value: float
    error: float
    draws: int
    channels: tuple[Prediction, ...]

    @property
    def is_poor(self) -> bool:
        return self.p_value < POOR_FIT


def goodness_of_fit(likelihood: Likelihood, draws: xr.DataTree | None = None) -> GoodnessOfFit:
    """The discrepancy is the deviance. `draws` default to those under the model's first prior."""
    model, rng = likelihood.model, np.random.default_rng(likelihood.seed)
    if not isinstance(model, Counting | Gaussian | Measurements):
        raise NotApplicableError("goodness of fit needs counts or measurements, and only the curve is known here")
    posterior = (likelihood.posterior().draws(seed=likelihood.seed) if draws is None else draws)["posterior"]
    channels: tuple[Prediction, ...] = ()
    if isinstance(model, Counting):
        if EXPECTED not in posterior:
            raise NotApplicableError("goodness of fit needs joint draws; fit the original input with this prior")
        means = np.clip(np.asarray(posterior[EXPECTED]).reshape(-1, len(model.bins)), 0, 10 * MAX_COUNT)
        observed, repeated = np.array(model.require_counts()), rng.poisson(means)
        real, repeats = _deviance(observed, means), _deviance(repeated, means)
        columns = observed, means.mean(axis=0), means.std(axis=0), *np.quantile(repeated, [0.025, 0.975], axis=0)
        channels = tuple(Prediction(b.name, *map(float, row)) for b, *row in zip(model.bins, *columns, strict=True))
    else:
        real, repeats = _measured(model, np.ravel(posterior[variable_name(model.parameter.name)]), rng)
    # Imported files write an empty bin as 1e-8, which must tie with a repeated zero.
    p_value = float(np.mean(repeats >= real - 1e-5))
    return GoodnessOfFit(p_value, (p_value * (1 - p_value) / len(real)) ** 0.5, len(real), channels)


def _deviance(counts: Array, means: Array) -> Array:
    return 2 * (means - counts + xlogy(counts, counts) - xlogy(counts, means)).sum(axis=1)


def _measured(model: Gaussian | Measurements, truths: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    if isinstance(model, Gaussian):
        sigma = np.where(truths < model.value, model.sigma_below or model.sigma, model.sigma)
        return ((model.value - truths) / sigma) ** 2, rng.chisquare(1, len(truths))
    pulls = (np.array(model.values) - truths[:, None]) / model.sigmas
    if not model.sceptical:
        return (pulls**2).sum(axis=1), rng.chisquare(len(model.values), len(truths))
    repeated = rng.standard_normal(pulls.shape) ** 2 / rng.gamma(SCEPTICAL_SHAPE, 1 / SCEPTICAL_RATE, pulls.shape)
    real, repeats = (np.log1p(squares / (2 * SCEPTICAL_RATE)).sum(axis=1) for squares in (pulls**2, repeated))
    return real, repeats
