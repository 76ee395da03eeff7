"""The bands of expected limits: by a sum over the outcomes, from toys, or from the Asimov counts."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from scipy.special import ndtr

from bayeslimits._core.checks import Array
from bayeslimits.errors import NoAnswerError
from bayeslimits.inference.fit import fit
from bayeslimits.inference.toys.generate import CountingSimulator, Toys
from bayeslimits.inference.toys.interval_rules import IntervalRule
from bayeslimits.inference.toys.regions import read_toys
from bayeslimits.models.base import Model
from bayeslimits.parallel.tasks import completed
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.studies.expected.enumeration import linear_estimate

SIGMAS = (-2, -1, 0, 1, 2)
PROBABILITIES = ndtr(np.array(SIGMAS, dtype=float))
# The relative error that the quick limits of all toys may share.
TOY_ERROR = 2e-3
# Bands from toys, and the outer Asimov ones, have larger errors than this anyway, and are not worth long fits.
_BAND_RTOL = 5e-3
_TOYS_PER_TASK = 1000

type Bands = list[tuple[float, float]]
"""Five limits, each with its error."""


class Study:
    """One model at one true value. Each form gives the bands of every reading; `options` are those of `fit`."""

    def __init__(
        self, generator: CountingSimulator, truth: float, readings: list[IntervalRule], options: dict[str, Any]
    ) -> None:
        self.generator, self.truth, self.readings = generator, truth, readings
        self.seed, self.progress = options["seed"], options["progress"]
        self._lost: dict[IntervalRule, float] = {}
        self.band_rtol = max(options["rtol"], _BAND_RTOL)
        self.fit = cache(lambda counts, **own: fit(generator.model.with_observed(counts), **(options | own)))

    @property
    def notes(self) -> list[str]:
        return [f"{x:.2%} of the outcomes give no limit, and count as the weakest." for x in self._lost.values()]

    def toys(self, number: int) -> Toys:
        return self.generator.toys(self.truth, number, np.random.default_rng(self.seed), from_priors=True)

    def estimate(self, central: Likelihood) -> tuple[Array, Array]:
        """The linear estimate of the parameter, judged at the limit of the Asimov counts."""
        first = self.readings[0]
        limit = central.posterior(first.prior).limit(first.level)[0]
        weights, step = linear_estimate(self.generator, self.truth, limit)
        return weights, np.sign(limit - self.truth) * step

    def asymptotic(self) -> list[Bands]:
        """The limits of the Asimov counts, and of those moved by one and two standard deviations of the estimate."""
        counts = tuple(self.generator.asimov(self.truth).tolist())
        central = self.fit(counts)
        _, step = self.estimate(central)
        moved = (tuple(np.maximum(counts + k * step, 0).tolist()) for k in SIGMAS)
        fits = [central if own == counts else self.fit(own, rtol=self.band_rtol) for own in moved]
        return [[own.posterior(reading.prior).limit(reading.level) for own in fits] for reading in self.readings]

    def limits(self, limits: Array, toys: Toys, weights: Array, reading: IntervalRule) -> Array:
        """With the weakest possible limit for a data set that gives none."""
        if (lost := weights[np.isnan(limits)].sum()) > 0.02:
            counts = toys.observed[:, np.where(np.isnan(limits), weights, 0).argmax()].tolist()
            problem = f"{lost:.0%} of the possible outcomes give no limit, which leaves no band"
            try:
                self.fit(tuple(counts)).posterior(reading.prior).limit(reading.level)
            except NoAnswerError as error:
                raise type(error)(f"{problem}. For one of them, {error}") from None
            raise NoAnswerError(problem)
        if lost > 1e-4:
            self._lost[reading] = lost
        return np.where(np.isnan(limits), np.inf if reading.kind == "upper" else -np.inf, limits)

    def exactly(self, toys: Toys, reading: IntervalRule, **options: float) -> Bands:
        fits = (self.fit(tuple(counts), **options) for counts in toys.observed.T.tolist())
        return [likelihood.posterior(reading.prior).limit(reading.level) for likelihood in fits]

    def summed(self, outcomes: Toys, probabilities: Array) -> list[Bands]:
        """Quick limits rank the outcomes, and those on which the bands fall get a full fit."""
        quick = _read((self.generator.model, outcomes, self.readings, [self.seed]))
        doubt = 3e-4 if self.generator.constraints else 0.0
        results = []
        for reading, own in zip(self.readings, quick, strict=True):
            limits = self.limits(own, outcomes, probabilities, reading)
            order = np.argsort(limits, kind="stable")
            below = np.cumsum(probabilities[order])[:-1]
            low, chosen, high = (order[np.searchsorted(below, PROBABILITIES + d)] for d in (-doubt, 0, doubt))
            exact = self.exactly(outcomes[chosen], reading)
            gaps = (limits[high] - limits[low]) / 2
            results.append([(value, error + float(gap)) for (value, error), gap in zip(exact, gaps, strict=True)])
        return results

    def sampled(self, number: int, workers: Any) -> list[Bands]:
        """The toy on which each band falls gets a full fit, and what that changes counts in the band's error."""
        model, toys = self.generator.model, self.toys(number)
        starts = range(0, number, _TOYS_PER_TASK)
        tasks = [(model, toys[start : start + _TOYS_PER_TASK], self.readings, [self.seed, start]) for start in starts]
        quick = np.empty((len(self.readings), number))
        for done, (index, own) in enumerate(completed(_read, tasks, workers), 1):
            quick[:, starts[index] : starts[index] + _TOYS_PER_TASK] = own
            if done < len(tasks):
                self.progress(f"about {done * _TOYS_PER_TASK} of {number} toys are done")
        spread = np.sqrt(PROBABILITIES * (1 - PROBABILITIES) / number)
        places = np.clip(PROBABILITIES + np.array([[-2], [0], [2]]) * spread, 0, 1)
        ranks = np.quantile(np.arange(number), places, method="inverted_cdf").astype(int)
        results = []
        for reading, own in zip(self.readings, quick, strict=True):
            limits = self.limits(own, toys, np.full(number, 1 / number), reading)
            low, chosen, high = np.argsort(limits, kind="stable")[ranks]
            values, of_fits = np.transpose(self.exactly(toys[chosen], reading, rtol=self.band_rtol))
            parts = (limits[high] - limits[low]) / 4, values - limits[chosen], of_fits, TOY_ERROR * values
            results.append(list(zip(values.tolist(), np.linalg.norm(parts, axis=0).tolist(), strict=True)))
        return results


def limit_of(regions: Array, reading: IntervalRule) -> Array:
    return regions[int(reading.kind == "upper"), 0]


def _read(task: tuple[Model, Toys, list[IntervalRule], list[int]]) -> Array:
    """The limits, shape (readings, toys)."""
    model, toys, readings, seed = task
    return np.array(list(map(limit_of, read_toys(model, toys, readings, np.random.default_rng(seed)), readings)))
