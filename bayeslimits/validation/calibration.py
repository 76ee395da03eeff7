"""Simulation-based calibration of the engines.

Draw the parameter mu from its prior, and counts n from the model. If the posterior is right, the rank
P(parameter < mu | n) is uniform between 0 and 1, whatever the model. Kolmogorov's test looks for a departure.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from bayeslimits._core.checks import MAX_COUNT, Array, check_seed, whole
from bayeslimits._core.defaults import DEFAULT_SEED, ENGINES
from bayeslimits._core.messages import require_known
from bayeslimits.errors import InputError, NoAnswerError, NotApplicableError
from bayeslimits.inference.fit import as_model, fit
from bayeslimits.inference.toys.generate import CountingSimulator, SpectrumSimulator, Toys
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Free
from bayeslimits.models.spectra.description import unbinned
from bayeslimits.parallel.tasks import completed
from bayeslimits.priors import Prior
from bayeslimits.validation.prior_draws import prior_draws

_FALSE_ALARM = 1e-3
"""The chance that a sound engine fails the test."""
_FEWEST, _MOST = 100, 10**6
_MOST_REFUSED = 0.01
"""An engine that gives no posterior for a larger share of the simulations fails."""
_RTOL = 5e-3
"""A limit's error of 0.5% moves a rank by about a thousandth, which takes a million simulations to see."""
_MOST_ROUNDS = 20
"""Draws with a negative expected count are replaced, in at most this many rounds."""


@dataclass(frozen=True, eq=False)
class Calibration:
    """The result of `calibrate`: whether the ranks of the true values are uniform, as they must be.

    Attributes
    ----------
    engine, prior : str
        The names of the engine that was tested and of the prior.
    ranks : ndarray
        The posterior probability below the true value, for each simulation that has a posterior.
    fits : int
        The number of fits. Simulations with equal counts share one.
    refused : int
        The number of simulations for which the engine gave no posterior.
    distance : float
        The largest gap between the distribution function of `ranks` and the uniform one.
    p_value : float
        The least p-value of Kolmogorov's test on all ranks and on those of low, middling and high counts,
        multiplied by the number of tests.
    passed : bool
        Whether the ranks are consistent with uniform, and hardly any simulation was refused.
    verdict : str
        The finding, as a sentence.
    """

    engine: str
    prior: str
    ranks: Array = field(repr=False)
    fits: int
    refused: int
    distance: float
    p_value: float
    passed: bool
    verdict: str


def calibrate(
    model: Any,
    prior: Any,
    *,
    poi: Any = None,
    engine: str = "integrate",
    simulations: int = 10_000,
    seed: int = DEFAULT_SEED,
    workers: Any = None,
) -> Calibration:
    """Test an engine on a model, by simulating experiments from a proper prior.

    The parameter and the nuisances are drawn from their priors, by code that shares no density with the engines.
    A sound engine fails once in a thousand seeds.

    Parameters
    ----------
    model : Model or pymc.Model
        A counting model, spectra or your own PyMC model, with a proper prior on each nuisance. Its data are not used.
    prior : str or Prior
        A prior with a finite integral.
    poi : str, PyMC variable or Parameter, optional
        The parameter of interest, as in `fit`.
    engine : str
        The engine to test.
    simulations : int
        The number of experiments, from 100 to a million. Those with equal counts share one fit.
    seed : int
        The seed of the simulations and of the fits.
    workers : int, str, distributed.Client or Executor, optional
        A number of processes, a Dask scheduler's address, or a pool. By default, long work takes all cores.

    Returns
    -------
    Calibration
        The ranks of the true values, and a verdict.

    Examples
    --------
    >>> import bayeslimits as bl
    >>> calibrate(bl.Poisson(None, 1.5), "gamma:2,1", simulations=500).passed
    True
    """
    model = as_model(model, poi)
    if spectra := unbinned(model):
        model = spectra.blank()
    elif not model.forward:
        model.require_bins("calibration")
    require_known("engine", engine, ENGINES)
    whole(simulations, "simulations", _FEWEST, _MOST)
    if model.parameter_constraint is not None:
        raise NotApplicableError(f"calibration would not redraw the measurement of {model.parameter.name} itself")
    for nuisance in (n for n in model.floating if isinstance(n.constraint, Free)):
        raise NotApplicableError(
            f"calibration draws each nuisance from its prior, and the free factor {nuisance.name} is left to the "
            "counts; give it an uncertainty instead"
        )
    chosen, rng = model.prior(prior), np.random.default_rng(check_seed(seed))
    truths, toys = _simulated(model, chosen, simulations, rng)
    outcomes, which = toys.distinct()
    members = [np.flatnonzero(which == i) for i in range(len(outcomes))]
    tasks = [(outcomes.model(model, i), int(rng.integers(2**31)), truths[own]) for i, own in enumerate(members)]
    ranks = np.empty(simulations)
    for i, found in completed(partial(_ranks, chosen, engine), tasks, workers):
        ranks[members[i]] = found
    counted = toys.observed[sorted(model.signal_bins)] if model.bins else toys.observed
    counted = SpectrumSimulator(spectra).features(counted) if spectra else counted
    return _judged(engine, chosen, ranks, counted.sum(axis=0), len(tasks))


def _ranks(prior: Prior, engine: str, task: tuple[Model, int, Array]) -> Array:
    """The ranks of the true values that gave one outcome. `task` is that outcome's model, a seed and those values."""
    model, seed, truths = task
    try:
        posterior = fit(model, priors=[prior], engine=engine, rtol=_RTOL, seed=seed).posterior(prior)
        posterior.upper_limit()  # Raises if the library would give no result for these counts.
    except NoAnswerError:
        return np.full(len(truths), np.nan)
    ranks = posterior.cdf(truths)
    if model.parameter.integer:
        # A whole value owns a stretch of the distribution function; its rank is anywhere within that.
        ranks = ranks - np.random.default_rng(seed).random(len(ranks)) * posterior.pdf(truths)
    return ranks


def _simulated(model: Model, prior: Prior, number: int, rng: np.random.Generator) -> tuple[Array, Toys]:
    """True values and their counts. A point with a negative expected count has no density, and is dropped whole."""
    if model.forward:
        truths, columns = model.forward.from_priors(
            partial(prior_draws, prior, model.parameter, rng=rng), number, {}, rng
        )
        return truths, Toys(columns)
    if spectra := unbinned(model):
        draw = partial(prior_draws, prior, model.parameter, rng=rng)
        truths, columns = SpectrumSimulator(spectra).from_priors(draw, number, rng)
        return truths, Toys(columns)
    simulator, truths, means = CountingSimulator(model), np.empty(0), np.empty((len(model.bins), 0))
    for _ in range(_MOST_ROUNDS):
        values = prior_draws(prior, model.parameter, number, rng)
        nuisances = simulator.at_quantiles(rng.random((len(simulator.constraints), number)))
        drawn = np.hstack([simulator.expected(value, nuisances[:, [i]]) for i, value in enumerate(values)])
        allowed = ~np.isnan(drawn).any(axis=0)
        truths, means = np.append(truths, values[allowed]), np.hstack([means, drawn[:, allowed]])
        if means.max(initial=0) > MAX_COUNT / 2:
            raise InputError(f"the prior {prior.name} reaches values with {means.max():.2g} events; narrow it")
        if len(truths) >= number:
            return truths[:number], Toys(rng.poisson(means[:, :number]).astype(float))
    raise NoAnswerError("nearly every draw from the priors makes some expected count negative")


def _judged(engine: str, prior: Prior, ranks: Array, totals: Array, fits: int) -> Calibration:
    from scipy import stats

    # Ranks are uniform for any choice of outcomes, so leaving out those without a posterior biases nothing.
    refused, known = int(np.isnan(ranks).sum()), ~np.isnan(ranks)
    if not known.any():
        raise NoAnswerError(f"the {engine} engine gave no posterior for any simulation")
    ranks, totals = ranks[known], totals[known]
    # An engine that ignored the counts would return the prior, and pass on all ranks together.
    thirds = np.searchsorted(np.quantile(totals, [1 / 3, 2 / 3]), totals)
    groups = [ranks, *(ranks[thirds == third] for third in np.unique(thirds))]
    tests = [stats.kstest(group, "uniform") for group in groups]
    p_value = min(1.0, len(tests) * min(float(test.pvalue) for test in tests))
    is_uniform, is_complete = p_value >= _FALSE_ALARM, refused <= _MOST_REFUSED * len(known)
    finding = "consistent with uniform" if is_uniform else "NOT uniform"
    verdict = f"{'Passed' if is_uniform and is_complete else 'FAILED'}: {len(ranks)} ranks are {finding}"
    verdict += f" (p = {p_value:.2g})" + f", and {refused} simulations have no posterior" * bool(refused) + "."
    ranks.setflags(write=False)
    distance = float(tests[0].statistic)
    return Calibration(engine, prior.name, ranks, fits, refused, distance, p_value, is_uniform and is_complete, verdict)
