"""Expected limits: the median and the bands of the limit over the data that the experiment might see."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import Any, Literal

import numpy as np
from scipy.special import ndtr

from bayeslimits import notebook
from bayeslimits.choices import DEFAULT_RTOL, DEFAULT_SEED
from bayeslimits.errors import InputError, NoAnswerError, NotApplicableError
from bayeslimits.inference.batch import read_toys, suits_batches
from bayeslimits.inference.fitting import as_model, fit, with_choices
from bayeslimits.inference.free_factors import FreeFactor, factor_notes, free_factors, with_factors
from bayeslimits.inference.readings import Reading
from bayeslimits.inference.toys import Generator, Toys, as_counting
from bayeslimits.models.base import Model
from bayeslimits.models.counting import Counting
from bayeslimits.models.gaussian import Gaussian
from bayeslimits.models.parameter import Parameter
from bayeslimits.studies.outcomes import enumerated, fluctuation
from bayeslimits.values import Array, check_seed, finite
from bayeslimits.workers import completed

SIGMAS = (-2, -1, 0, 1, 2)
DEFAULT_TOYS = 1000
_PROBABILITIES = ndtr(np.array(SIGMAS, dtype=float))
_FEWEST_TOYS, _TOYS_PER_TASK = 50, 1000
# The outer Asimov bands are approximate anyway, and not worth long fits.
_BAND_RTOL = 5e-3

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
    form: Literal["exact", "toys", "asimov"]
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
    and otherwise sampled by toys; a model whose every toy would take a long fit gets the Asimov form.
    `engine` and `rtol` apply to the full fits of the exact and Asimov forms; outer Asimov bands stop at 0.5%.
    """
    model = with_choices(as_model(model), priors, levels)
    model, parameter = replace(model, levels=model.study_levels), model.parameter
    truth = parameter.insensitive_value if signal is None else finite(signal, "the injected signal")
    if signal is not None and not parameter.lower <= truth <= parameter.upper:
        raise InputError(f"the injected signal {truth:g} lies outside [{parameter.lower:g}, {parameter.upper:g}]")
    if toys is not None and (asimov or toys < _FEWEST_TOYS):
        raise InputError(f"ask either for the Asimov form or for {_FEWEST_TOYS} or more toys, not {toys}")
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
    if model.sigma_below not in (None, model.sigma) or not np.isfinite(truth):
        raise NotApplicableError("expected limits for a Gaussian need equal errors and a finite true value")
    fits = [fit(replace(model, value=truth + k * model.sigma)) for k in SIGMAS]
    return [[likelihood.posterior(r.prior).limit(r.level) for likelihood in fits] for r in readings]


class _Study:
    def __init__(self, generator: Generator, truth: float, readings: list[Reading], options: dict[str, Any]) -> None:
        self._generator, self._truth, self._readings = generator, truth, readings
        self._seed, self._progress = options["seed"], options["progress"]
        self.notes: list[str] = []
        self._band_rtol = max(options["rtol"], _BAND_RTOL)
        self._fit = cache(lambda counts, **own: fit(generator.model.with_observed(counts), **(options | own)))

    def run(self, toys: int | None, asimov: bool, workers: Any) -> tuple[str, int, list[Bands]]:
        counts = tuple(self._generator.asimov(self._truth).tolist())
        if not asimov and toys is None and not suits_batches(self._generator.model.with_observed(counts)):
            asimov = True
            self.notes.append(
                "Each toy of this model would take a full fit, so toys are made only if a number is given."
            )
        if asimov:
            self.notes.append("The Asimov bands assume a Gaussian estimate, and are rough for few events.")
            return "asimov", 0, self._asymptotic(counts)
        if toys is None and (outcomes := enumerated(self._generator, self._truth)):
            return "exact", 0, self._summed(*outcomes)
        return "toys", toys or DEFAULT_TOYS, self._sampled(toys or DEFAULT_TOYS, workers)

    def _asymptotic(self, counts: tuple[float, ...]) -> list[Bands]:
        """The limits of the Asimov counts, and of those moved by one and two standard deviations of the estimate."""
        central, first = self._fit(counts), self._readings[0]
        limit = central.posterior(first.prior).limit(first.level)[0]
        step = np.sign(limit - self._truth) * fluctuation(self._generator, self._truth, limit)
        moved = (tuple(np.maximum(counts + k * step, 0).tolist()) for k in SIGMAS)
        fits = [central if own == counts else self._fit(own, rtol=self._band_rtol) for own in moved]
        return [[own.posterior(reading.prior).limit(reading.level) for own in fits] for reading in self._readings]

    def _limits(self, ends: Array, toys: Toys, weights: Array, reading: Reading) -> Array:
        """With the weakest possible limit for a data set that gives none."""
        limits = ends[int(reading.kind == "upper")]
        if (lost := weights[np.isnan(limits)].sum()) > 0.02:
            # The fit of such a data set raises the reason.
            likeliest = int(np.where(np.isnan(limits), weights, 0).argmax())
            self._fit(tuple(toys.observed[:, likeliest].tolist())).posterior(reading.prior).limit(reading.level)
            raise NoAnswerError(f"{lost:.0%} of the possible outcomes give no trustworthy limit")
        if lost > 1e-4:
            self.notes.append(f"{lost:.2%} of the outcomes give no limit, and count as the weakest.")
        return np.where(np.isnan(limits), np.inf if reading.kind == "upper" else -np.inf, limits)

    def _summed(self, outcomes: Toys, probabilities: Array) -> list[Bands]:
        """Quick limits rank the outcomes, and those on which the bands fall get a full fit."""
        ends = read_toys(self._generator.model, outcomes, self._readings, np.random.default_rng(self._seed))
        doubt = 3e-4 if self._generator.constraints else 0.0
        results = []
        for reading, own in zip(self._readings, ends, strict=True):
            limits = self._limits(own, outcomes, probabilities, reading)
            order = np.argsort(limits, kind="stable")
            below = np.cumsum(probabilities[order])[:-1]
            low, chosen, high = (order[np.searchsorted(below, _PROBABILITIES + d)] for d in (-doubt, 0, doubt))
            fits = (self._fit(tuple(outcomes.observed[:, index].tolist())) for index in chosen)
            exact = [likelihood.posterior(reading.prior).limit(reading.level) for likelihood in fits]
            gaps = (limits[high] - limits[low]) / 2
            results.append([(value, error + float(gap)) for (value, error), gap in zip(exact, gaps, strict=True)])
        return results

    def _sampled(self, number: int, workers: Any) -> list[Bands]:
        model, rng = self._generator.model, np.random.default_rng(self._seed)
        toys = self._generator.toys(self._truth, number, rng, from_priors=True)
        starts = range(0, number, _TOYS_PER_TASK)
        tasks = [(model, toys[start : start + _TOYS_PER_TASK], self._readings, [self._seed, start]) for start in starts]
        ends = np.empty((len(self._readings), 2, number))
        for done, (index, own) in enumerate(completed(_read, tasks, workers), 1):
            ends[:, :, starts[index] : starts[index] + _TOYS_PER_TASK] = own
            if done < len(tasks):
                self._progress(f"about {done * _TOYS_PER_TASK} of {number} toys are done")
        spread = np.sqrt(_PROBABILITIES * (1 - _PROBABILITIES) / number)
        results = []
        for reading, own in zip(self._readings, ends, strict=True):
            limits = self._limits(own, toys, np.full(number, 1 / number), reading)
            places = np.clip(_PROBABILITIES + np.array([[-2], [0], [2]]) * spread, 0, 1)
            low, values, high = np.quantile(limits, places, method="inverted_cdf")
            errors = np.hypot((high - low) / 4, 2e-3 * np.abs(values))
            results.append(list(zip(values.tolist(), errors.tolist(), strict=True)))
        return results


def _read(task: tuple[Counting, Toys, list[Reading], list[int]]) -> Array:
    model, toys, readings, seed = task
    return read_toys(model, toys, readings, np.random.default_rng(seed))
