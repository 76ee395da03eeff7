"""Goodness of fit: would the fitted model produce data like these?

For each posterior draw of the parameter and the nuisances, one repeat of the data is simulated. The posterior
predictive p-value is the share of draws with D(repeated data, draw) >= D(real data, draw). For Poisson counts n with
means m, the discrepancy D is the deviance, 2 sum(m - n + n log(n / m)). A spectrum is counted in cells
for this. Any other model states its own.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import xlogy

from bayeslimits._core import notebook
from bayeslimits._core.checks import MAX_COUNT, Array
from bayeslimits.errors import NotApplicableError
from bayeslimits.inference.toys.generate import CountingSimulator, SpectrumSimulator
from bayeslimits.models.base import Model
from bayeslimits.models.pair import Pair
from bayeslimits.models.spectra.cells import cells_of
from bayeslimits.models.spectra.description import unbinned
from bayeslimits.models.structure import Bin
from bayeslimits.parallel.threads import one_blas_thread
from bayeslimits.results.draws import EXPECTED, MOST_EXPECTED, NUISANCES, variable_name
from bayeslimits.results.likelihood import Likelihood

if TYPE_CHECKING:
    import xarray as xr

POOR_FIT = 0.01
"""A fit is called poor below this p-value, by convention."""
_TIE = 1e-5
"""Discrepancies this close are equal. Imported files write an empty bin as 1e-8, which must tie with a zero."""
_LARGEST_MEAN = 10 * MAX_COUNT
"""NumPy cannot draw from every mean, and one this large is already far above any count."""
_CENTRAL = 0.025, 0.975
"""The quantiles of the repeated counts that are reported."""
_MOST_REPEATED, _FEWEST_DRAWS, _CHUNK = 10**7, 200, 10**6
"""With many channels, the draws are thinned until so many counts are repeated in all, though not to fewer than would
show a poor fit. So many counts are worked on at once. These bound the memory."""
_MOST_SIMULATED = 2000
"""A user's model may be simulated one repeat at a time. So many give a p-value of 0.01 to a fifth of itself."""


@dataclass(frozen=True)
class Prediction:
    """What the fit predicts for one channel.

    Attributes
    ----------
    channel : str
        The channel's name.
    observed : float
        Its count.
    mean, sd : float
        The posterior mean and standard deviation of its expected count.
    lower, upper : float
        The central 95% of the counts in repeats of the experiment.
    """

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

    Attributes
    ----------
    p_value, error : float
        The p-value and its Monte Carlo error.
    draws : int
        The number of posterior draws behind it.
    channels : tuple of Prediction
        One for each count, or for each cell of a spectrum; empty for data that are not counts.
    """

    _repr_html_ = notebook.html_of

    p_value: float
    error: float
    draws: int
    channels: tuple[Prediction, ...]

    @property
    def is_poor(self) -> bool:
        """Whether the p-value is below 0.01."""
        return self.p_value < POOR_FIT


def goodness_of_fit(likelihood: Likelihood, draws: xr.DataTree | None = None) -> GoodnessOfFit:
    """Compute the posterior predictive p-value of a fit.

    Parameters
    ----------
    likelihood : Likelihood
        The result of `fit` or `open_result`.
    draws : xarray.DataTree, optional
        Joint draws from `Posterior.draws`; by default those under the model's first prior.

    Returns
    -------
    GoodnessOfFit

    Raises
    ------
    NotApplicableError
        If the model cannot repeat its data, as when only its curve is known.

    Examples
    --------
    >>> import bayeslimits as bl
    >>> goodness_of_fit(bl.fit(bl.Poisson(0, background=12))).is_poor
    True
    """
    if isinstance(likelihood.model, Pair):
        raise NotApplicableError("for two parameters, the goodness of fit is part of summarise_surface")
    model, rng = likelihood.model, np.random.default_rng(likelihood.seed)
    posterior = (likelihood.posterior().draws(seed=likelihood.seed) if draws is None else draws)["posterior"]
    values = np.ravel(posterior[variable_name(model.parameter.name)])

    def drawn(name: str, size: int) -> Array:
        if size and name not in posterior:
            raise NotApplicableError("goodness of fit needs joint draws; fit the original input with this prior")
        return np.asarray(posterior[name]).reshape(-1, size) if size else np.empty((len(values), 0))

    channels: tuple[Prediction, ...] = ()
    if model.bins:
        if len(model.bins) <= MOST_EXPECTED:
            means = drawn(EXPECTED, len(model.bins))
        else:
            means = _means_at_some(model, values, drawn(NUISANCES, len(model.floating)))
        real, repeats, channels = _repeated_counts(model.bins, means, rng)
    elif spectra := unbinned(model):
        kept = slice(None, None, -(-len(values) // _MOST_SIMULATED))
        truth = dict(model.truth(values[kept], drawn(NUISANCES, len(model.floating))[kept].T))
        real, repeats, channels = _repeated_counts(*cells_of(spectra, *SpectrumSimulator(spectra).rates(truth)), rng)
    elif model.forward:
        model.forward.require_toys()
        kept = slice(None, None, -(-len(values) // _MOST_SIMULATED))
        truth = {
            name: drawn(variable_name(name), own.size)[kept].T.reshape(*own.shape, -1)
            for name, own in model.forward.names.items()
        }
        real, repeats = model.discrepancies(truth | {model.parameter.name: values[kept]}, rng)
    else:
        real, repeats = model.discrepancies(model.truth(values, drawn(NUISANCES, len(model.floating)).T), rng)
    p_value = float(np.mean(repeats >= real - _TIE))
    return GoodnessOfFit(p_value, (p_value * (1 - p_value) / len(real)) ** 0.5, len(real), channels)


def _means_at_some(model: Model, values: Array, nuisances: Array) -> Array:
    """The expected counts (draws, channels) at as many of the draws as the memory allows, evenly spread."""
    simulator, columns = CountingSimulator(model), {name: i for i, name in enumerate(model.constraints)}
    order = [columns[name] for name in simulator.constraints]
    number = min(max(_MOST_REPEATED // len(model.bins), _FEWEST_DRAWS), len(values))
    chosen = np.arange(number) * len(values) // number
    with one_blas_thread():
        return simulator.expected(values[chosen], nuisances[chosen][:, order].T).T


def _repeated_counts(
    bins: Sequence[Bin], means: Array, rng: np.random.Generator
) -> tuple[Array, Array, tuple[Prediction, ...]]:
    """For each draw, the deviance of the real counts and of a repeat of them; and each channel's prediction."""
    observed, step = np.array([bin.observed for bin in bins], dtype=float), max(MOST_EXPECTED, _CHUNK // len(means))
    real, repeats, rows = np.zeros(len(means)), np.zeros(len(means)), []
    for start in range(0, len(observed), step):
        counts, own = observed[start : start + step], np.clip(means[:, start : start + step], 0, _LARGEST_MEAN)
        repeated = rng.poisson(own)
        real, repeats = real + _deviance(counts, own), repeats + _deviance(repeated, own)
        columns = counts, own.mean(axis=0), own.std(axis=0), *np.quantile(repeated, _CENTRAL, axis=0)
        rows += np.column_stack(columns).tolist()
    return real, repeats, tuple(Prediction(bin.name, *row) for bin, row in zip(bins, rows, strict=True))


def _deviance(counts: Array, means: Array) -> Array:
    return 2 * (means - counts + xlogy(counts, counts) - xlogy(counts, means)).sum(axis=1)
