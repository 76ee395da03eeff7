"""Expected limits: the median and the bands of the limit over the data that the experiment might see."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import Any, Literal

import numpy as np
from scipy.special import ndtr

from bayeslimits import notebook
from bayeslimits.choices import DEFAULT_RTOL, DEFAULT_SEED
from bayeslimits.errors import InputError, NoAnswerError, NotApplicableError
from bayeslimits.inference.fitting import as_model, fit, with_choices
from bayeslimits.inference.free_factors import FreeFactor, factor_notes, free_factors, with_factors
from bayeslimits.inference.likelihood import Likelihood
from bayeslimits.inference.quadrature import MOST_NUISANCES
from bayeslimits.inference.readings import TOY_RTOL, Reading, fitted_for
from bayeslimits.inference.toy_regions import TRIAL_TOYS, batch_obstacle, read_toys
from bayeslimits.inference.toys import Generator, Toys, as_counting
from bayeslimits.models.base import Model
from bayeslimits.models.counting import Counting
from bayeslimits.models.gaussian import Gaussian
from bayeslimits.models.parameter import Parameter
from bayeslimits.studies.outcomes import enumerated, linear_estimate
from bayeslimits.studies.ranked_toys import Ranking
from bayeslimits.values import Array, check_seed, finite
from bayeslimits.workers import completed

SIGMAS = (-2, -1, 0, 1, 2)
DEFAULT_TOYS = 1000
_PROBABILITIES = ndtr(np.array(SIGMAS, dtype=float))
_FEWEST_TOYS, _TOYS_PER_TASK = 50, 1000
# Bands from toys, and the outer Asimov ones, have larger errors than this anyway, and are not worth long fits.
_BAND_RTOL = 5e-3
# The relative error that the quick limits of all toys may share.
_TOY_ERROR = 2e-3
# Where each toy takes a full fit, enough are fitted to match `_AS_GOOD_AS` plain toys, within these bounds.
_RANKED_TOYS, _AS_GOOD_AS = 4000, 400
_FEWEST_FITS, _MOST_LONG_FITS, _MOST_FITS = 32, 64, 200
_ASIMOV_NOTE = (
    "The Asimov bands are an approximation: they take the nuisances at their stated values, and the estimate as "
    "Gaussian. Their errors are those of the fits alone. With few events or lopsided nuisances they can lie 10% or "
    "more from the bands of toys, so quote those."
)

type Bands = list[tuple[float, float]]


@dataclass(frozen=True)
class Expected:
    """Five limits from -2 to +2 sigma, with their numerical errors, for data generated at `signal`.

    They are upper limits, or lower ones where `parameter.limit_side` says so.
    """

    _repr_html_ = notebook.html_of

    parameter: Parameter
    prior: str
    level: float
    signal: float
    form: Literal["exact", "toys", "ranked", "asimov"]
    toys: int
    expected: tuple[float, ...]
    errors: tuple[float, ...]
    notes: tuple[str, ...]
    free_factors: tuple[FreeFactor, ...] = ()
    """The true values that the free factors were given."""

    @property
    def median(self) -> float:
        return self.expected[2]


def expected_limits(
    model: Model,
    *,
    priors: Iterable[Any] | None = None,
    levels: Iterable[float | str] | None = None,
    signal: float | None = None,
    toys: int | None = None,
    asimov: bool = False,
    assume: Mapping[str, float] | None = None,
    engine: str = "auto",
    rtol: float = DEFAULT_RTOL,
    seed: int = DEFAULT_SEED,
    workers: Any = None,
    progress: Callable[[str], None] | None = None,
) -> tuple[Expected, ...]:
    """One result for each prior and level.

    Free factors are fitted to the control regions, and only if those are not enough to the signal regions too.
    `assume` states their true values instead, by name or by pattern.
    The nuisances are drawn from their priors. By default the outcomes are summed exactly where they are few enough,
    and otherwise sampled by toys; where each takes a full fit, many are ranked and a few dozen fitted.
    `engine` and `rtol` apply to the fits that give the bands; those of toys and outer Asimov bands stop at 0.5%.
    """
    model = with_choices(as_model(model), priors, levels)
    model, parameter = replace(model, levels=model.study_levels), model.parameter
    truth = parameter.insensitive_value if signal is None else finite(signal, "the injected signal")
    if signal is not None and not parameter.lower <= truth <= parameter.upper:
        raise InputError(f"the injected signal {truth:g} lies outside [{parameter.lower:g}, {parameter.upper:g}]")
    if toys is not None and asimov:
        raise InputError("ask either for toys or for the Asimov form, not for both")
    if toys is not None and toys < _FEWEST_TOYS:
        raise InputError(f"the outer bands need {_FEWEST_TOYS} or more toys, not {toys}")
    cases = list(product(model.default_priors(), model.levels))
    readings = [Reading(parameter.limit_side, cl, prior) for prior, cl in cases]
    form: Any
    factors: tuple[FreeFactor, ...] = ()
    if isinstance(model, Gaussian) and not assume:
        form, number, notes, bands = "exact", 0, [], _of_gaussian(model, truth, readings)
    else:
        counting = as_counting(model, "assuming a free factor" if assume else "an expected limit")
        factors = free_factors(counting, [truth], controls_first=True, assume=assume)
        options = {"engine": engine, "rtol": rtol, "seed": check_seed(seed), "progress": progress or (lambda _: None)}
        study = _Study(Generator(with_factors(counting, factors)), truth, readings, options)
        form, number, bands = study.run(toys, asimov, workers)
        notes = [*factor_notes(factors), *study.notes]
    results = []
    for (prior, cl), own in zip(cases, bands, strict=True):
        limits, errors = zip(*own, strict=True)
        results.append(Expected(parameter, prior.name, cl, truth, form, number, limits, errors, tuple(notes), factors))
    return tuple(results)


def _of_gaussian(model: Gaussian, truth: float, readings: list[Reading]) -> list[Bands]:
    if model.sigma_below not in (None, model.sigma):
        raise NotApplicableError(
            "expected limits need a symmetric error: unequal ones do not say how repeated measurements scatter"
        )
    if not np.isfinite(truth):
        raise NotApplicableError("the measurement is insensitive only at infinity; give a true value with --signal")
    fits = [fit(replace(model, value=truth + k * model.sigma)) for k in SIGMAS]
    return [[likelihood.posterior(r.prior).limit(r.level) for likelihood in fits] for r in readings]


class _Study:
    def __init__(self, generator: Generator, truth: float, readings: list[Reading], options: dict[str, Any]) -> None:
        self._generator, self._truth, self._readings = generator, truth, readings
        self._seed, self._progress = options["seed"], options["progress"]
        self._notes: list[str] = []
        self._lost: dict[Reading, float] = {}
        self._band_rtol = max(options["rtol"], _BAND_RTOL)
        self._fit = cache(lambda counts, **own: fit(generator.model.with_observed(counts), **(options | own)))

    @property
    def notes(self) -> list[str]:
        lost = (
            f"{share:.2%} of the outcomes give no limit, and count as the weakest." for share in self._lost.values()
        )
        return [*self._notes, *lost]

    def run(self, toys: int | None, asimov: bool, workers: Any) -> tuple[str, int, list[Bands]]:
        if asimov:
            self._notes.append(_ASIMOV_NOTE)
            return "asimov", 0, self._asymptotic()
        if toys is not None:
            return "toys", toys, self._sampled(toys, workers)
        outcomes = enumerated(self._generator, self._truth)
        is_cheap = len(self._generator.constraints) <= MOST_NUISANCES
        if not (outcomes and is_cheap and len(outcomes[0]) <= _MOST_FITS):
            trial = self._toys(TRIAL_TOYS)
            if obstacle := batch_obstacle(self._generator.model.continuous(), trial):
                return "ranked", *self._ranked(obstacle, workers)
        if outcomes:
            return "exact", 0, self._summed(*outcomes)
        return "toys", DEFAULT_TOYS, self._sampled(DEFAULT_TOYS, workers)

    def _toys(self, number: int) -> Toys:
        return self._generator.toys(self._truth, number, np.random.default_rng(self._seed), from_priors=True)

    def _estimate(self, central: Likelihood) -> tuple[Array, Array]:
        """The linear estimate of the parameter, judged at the limit of the Asimov counts."""
        first = self._readings[0]
        limit = central.posterior(first.prior).limit(first.level)[0]
        weights, step = linear_estimate(self._generator, self._truth, limit)
        return weights, np.sign(limit - self._truth) * step

    def _asymptotic(self) -> list[Bands]:
        """The limits of the Asimov counts, and of those moved by one and two standard deviations of the estimate."""
        counts = tuple(self._generator.asimov(self._truth).tolist())
        central = self._fit(counts)
        _, step = self._estimate(central)
        moved = (tuple(np.maximum(counts + k * step, 0).tolist()) for k in SIGMAS)
        fits = [central if own == counts else self._fit(own, rtol=self._band_rtol) for own in moved]
        return [[own.posterior(reading.prior).limit(reading.level) for own in fits] for reading in self._readings]

    def _ranked(self, obstacle: str, workers: Any) -> tuple[int, list[Bands]]:
        """Full fits of a few toys, and of more where the ranking explains little of their limits."""
        central = self._fit(tuple(self._generator.asimov(self._truth).tolist()), rtol=TOY_RTOL)
        toys = self._toys(_RANKED_TOYS)
        ranking = Ranking(self._estimate(central)[0] @ toys.observed)
        chosen = ranking.spread_over(_FEWEST_FITS)
        limits = self._fitted_limits(toys[chosen], workers)
        unexplained = max(
            ranking.unexplained(chosen[kept], own[kept]) for own, kept in self._kept(ranking, toys, chosen, limits)
        )
        wanted = min(round(_AS_GOOD_AS * unexplained), _MOST_FITS if central.engine == "integrate" else _MOST_LONG_FITS)
        if wanted > len(chosen) + 4 and (more := np.setdiff1d(ranking.spread_over(wanted - len(chosen)), chosen)).size:
            chosen, limits = np.append(chosen, more), np.hstack([limits, self._fitted_limits(toys[more], workers)])
        results = []
        for reading, (own, kept) in zip(self._readings, self._kept(ranking, toys, chosen, limits), strict=True):
            lost = ranking.shares(chosen)[~kept].sum()
            probabilities = (_PROBABILITIES - lost * (reading.kind == "lower")) / (1 - lost)
            rng = np.random.default_rng(self._seed)
            values, errors = ranking.quantiles(chosen[kept], own[kept], probabilities, rng)
            results.append(list(zip(values.tolist(), np.hypot(errors, _TOY_ERROR * values).tolist(), strict=True)))
        self._notes.append(
            f"Each toy of this model takes a full fit, because {obstacle}. So {_RANKED_TOYS} toys were ranked by a "
            f"linear estimate of the signal, and {len(chosen)} of them were fitted; the errors allow for that."
        )
        return len(chosen), results

    def _kept(self, ranking: Ranking, toys: Toys, chosen: Array, limits: Array) -> Iterator[tuple[Array, Array]]:
        """For each reading, the chosen toys' limits and which of them exist."""
        for reading, own in zip(self._readings, limits, strict=True):
            yield own, np.isfinite(self._limits(own, toys[chosen], ranking.shares(chosen), reading))

    def _fitted_limits(self, toys: Toys, workers: Any) -> Array:
        """Shape (readings, toys)."""
        distinct, which = toys.distinct()
        models = (distinct.model(self._generator.model, i) for i in range(len(distinct)))
        tasks = [(model, self._readings, self._seed + i) for i, model in enumerate(models)]
        limits = np.empty((len(self._readings), len(tasks)))
        for done, (index, own) in enumerate(completed(_fit_one, tasks, workers), 1):
            limits[:, index] = own
            if done % 8 == 0:
                self._progress(f"{done} of {len(tasks)} toys are fitted")
        return limits[:, which]

    def _limits(self, limits: Array, toys: Toys, weights: Array, reading: Reading) -> Array:
        """With the weakest possible limit for a data set that gives none."""
        if (lost := weights[np.isnan(limits)].sum()) > 0.02:
            counts = toys.observed[:, np.where(np.isnan(limits), weights, 0).argmax()].tolist()
            problem = f"{lost:.0%} of the possible outcomes give no limit, which leaves no band"
            try:
                self._fit(tuple(counts)).posterior(reading.prior).limit(reading.level)
            except NoAnswerError as error:
                raise type(error)(f"{problem}. For one of them, {error}") from None
            raise NoAnswerError(problem)
        if lost > 1e-4:
            self._lost[reading] = lost
        return np.where(np.isnan(limits), np.inf if reading.kind == "upper" else -np.inf, limits)

    def _exactly(self, toys: Toys, reading: Reading, **options: float) -> Bands:
        fits = (self._fit(tuple(counts), **options) for counts in toys.observed.T.tolist())
        return [likelihood.posterior(reading.prior).limit(reading.level) for likelihood in fits]

    def _summed(self, outcomes: Toys, probabilities: Array) -> list[Bands]:
        """Quick limits rank the outcomes, and those on which the bands fall get a full fit."""
        quick = _read((self._generator.model, outcomes, self._readings, [self._seed]))
        doubt = 3e-4 if self._generator.constraints else 0.0
        results = []
        for reading, own in zip(self._readings, quick, strict=True):
            limits = self._limits(own, outcomes, probabilities, reading)
            order = np.argsort(limits, kind="stable")
            below = np.cumsum(probabilities[order])[:-1]
            low, chosen, high = (order[np.searchsorted(below, _PROBABILITIES + d)] for d in (-doubt, 0, doubt))
            exact = self._exactly(outcomes[chosen], reading)
            gaps = (limits[high] - limits[low]) / 2
            results.append([(value, error + float(gap)) for (value, error), gap in zip(exact, gaps, strict=True)])
        return results

    def _sampled(self, number: int, workers: Any) -> list[Bands]:
        """The toy on which each band falls gets a full fit, and what that changes counts in the band's error."""
        model, toys = self._generator.model, self._toys(number)
        starts = range(0, number, _TOYS_PER_TASK)
        tasks = [(model, toys[start : start + _TOYS_PER_TASK], self._readings, [self._seed, start]) for start in starts]
        quick = np.empty((len(self._readings), number))
        for done, (index, own) in enumerate(completed(_read, tasks, workers), 1):
            quick[:, starts[index] : starts[index] + _TOYS_PER_TASK] = own
            if done < len(tasks):
                self._progress(f"about {done * _TOYS_PER_TASK} of {number} toys are done")
        spread = np.sqrt(_PROBABILITIES * (1 - _PROBABILITIES) / number)
        places = np.clip(_PROBABILITIES + np.array([[-2], [0], [2]]) * spread, 0, 1)
        ranks = np.quantile(np.arange(number), places, method="inverted_cdf").astype(int)
        results = []
        for reading, own in zip(self._readings, quick, strict=True):
            limits = self._limits(own, toys, np.full(number, 1 / number), reading)
            low, chosen, high = np.argsort(limits, kind="stable")[ranks]
            values, of_fits = np.transpose(self._exactly(toys[chosen], reading, rtol=self._band_rtol))
            parts = (limits[high] - limits[low]) / 4, values - limits[chosen], of_fits, _TOY_ERROR * values
            results.append(list(zip(values.tolist(), np.linalg.norm(parts, axis=0).tolist(), strict=True)))
        return results


def _limit_of(regions: Array, reading: Reading) -> Array:
    return regions[int(reading.kind == "upper"), 0]


def _read(task: tuple[Counting, Toys, list[Reading], list[int]]) -> Array:
    """The limits, shape (readings, toys)."""
    model, toys, readings, seed = task
    return np.array(list(map(_limit_of, read_toys(model, toys, readings, np.random.default_rng(seed)), readings)))


def _fit_one(task: tuple[Counting, list[Reading], int]) -> Array:
    """One toy's limits. It stands for many, so a loose fit that gives none is followed by a tight one."""
    model, readings, seed = task
    for rtol in (TOY_RTOL, DEFAULT_RTOL):
        likelihood = fitted_for(model, readings, seed, rtol)
        limits = np.concatenate([_limit_of(reading.region(likelihood), reading) for reading in readings])
        if not np.isnan(limits).any():
            break
    return limits
