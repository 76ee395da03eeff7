"""The bands of expected limits: by a sum over the outcomes, from toys, or from the Asimov counts.

The band at k standard deviations is the quantile Phi(k) of the limit, over data that are simulated at one true value
of the parameter with the nuisances drawn from their priors. Quick, approximate limits put the data sets in order, and
those on which the bands fall get a full fit.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from scipy.special import ndtr

from bayeslimits._core.checks import Array
from bayeslimits._core.progress import counted
from bayeslimits.errors import NoAnswerError
from bayeslimits.inference.fit import fit
from bayeslimits.inference.toys.generate import CountingSimulator, Simulator, Toys
from bayeslimits.inference.toys.interval_rules import IntervalRule
from bayeslimits.inference.toys.regions import read_toys
from bayeslimits.models.base import Model
from bayeslimits.parallel.tasks import completed
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.studies.expected.linear_estimates import fluctuation

SIGMAS = (-2, -1, 0, 1, 2)
PROBABILITIES = ndtr(np.array(SIGMAS, dtype=float))
DEFAULT_TOYS = 1000
TOY_ERROR = 2e-3
"""The relative error that the quick limits of all toys may share."""
_BAND_RTOL = 5e-3
"""Bands from toys, and the outer Asimov ones, have larger errors than this anyway, and are not worth long fits."""
_TOYS_PER_TASK = 1000
"""Enough toys to repay setting up a batch in another process."""
_NOTED_LOSS, _LARGEST_LOSS = 1e-4, 0.02
"""The shares of outcomes without a limit that get a note, and a refusal. The second would reach the outer band."""
DOUBT = 3e-4
"""The error allowed for in a summed probability that is averaged over nuisances: an empirical choice."""

type Bands = list[tuple[float, float]]
"""Five limits, each with its error."""


class Study[S: Simulator]:
    """One model at one true value. Each form gives the bands of every rule; `options` are those of `fit`."""

    def __init__(self, simulator: S, truth: float, rules: list[IntervalRule], options: dict[str, Any]) -> None:
        self.simulator, self.truth, self.rules = simulator, truth, rules
        self.seed, self.progress = options["seed"], options["progress"]
        self._lost: dict[IntervalRule, float] = {}
        self.band_rtol = max(options["rtol"], _BAND_RTOL)
        self.fit = cache(lambda counts, **own: fit(simulator.model.with_observed(counts), **(options | own)))

    @property
    def notes(self) -> list[str]:
        return [f"{x:.2%} of the outcomes give no limit, and count as the weakest." for x in self._lost.values()]

    def toys(self, number: int) -> Toys:
        return self.simulator.toys(self.truth, number, np.random.default_rng(self.seed), from_priors=True)

    def limit_of(self, likelihood: Likelihood) -> float:
        """The limit under the first rule, which is where an estimate of the parameter has to be sharp."""
        return likelihood.posterior(self.rules[0].prior).limit(self.rules[0].level)[0]

    def asymptotic(self: Study[CountingSimulator]) -> list[Bands]:
        """The limits of the Asimov counts, and of those moved by one and two standard deviations of the estimate."""
        counts = tuple(self.simulator.asimov(self.truth).tolist())
        central = self.fit(counts)
        limit = self.limit_of(central)
        step = np.sign(limit - self.truth) * fluctuation(self.simulator, self.truth, limit)
        moved = (tuple(np.maximum(counts + k * step, 0).tolist()) for k in SIGMAS)
        fits = [central if own == counts else self.fit(own, rtol=self.band_rtol) for own in moved]
        return [[own.posterior(rule.prior).limit(rule.level) for own in fits] for rule in self.rules]

    def limits(self, limits: Array, toys: Toys, weights: Array, rule: IntervalRule) -> Array:
        """The `limits`, with the weakest possible one for a data set that gives none. Refuses if many give none."""
        if (lost := weights[np.isnan(limits)].sum()) > _LARGEST_LOSS:
            counts = toys.observed[:, np.where(np.isnan(limits), weights, 0).argmax()].tolist()
            problem = f"{lost:.0%} of the possible outcomes give no limit, which leaves no band"
            try:
                self.fit(tuple(counts)).posterior(rule.prior).limit(rule.level)
            except NoAnswerError as error:
                raise type(error)(f"{problem}. For one of them, {error}") from None
            raise NoAnswerError(problem)
        if lost > _NOTED_LOSS:
            self._lost[rule] = lost
        return np.where(np.isnan(limits), np.inf if rule.kind == "upper" else -np.inf, limits)

    def exactly(self, toys: Toys, rule: IntervalRule, **options: float) -> Bands:
        """Each toy's limit and its error, from a full fit."""
        fits = (self.fit(tuple(counts), **options) for counts in toys.observed.T.tolist())
        return [likelihood.posterior(rule.prior).limit(rule.level) for likelihood in fits]

    def summed(self, outcomes: Toys, probabilities: Array) -> list[Bands]:
        """Quick limits rank the outcomes, and those on which the bands fall get a full fit."""
        quick = _read((self.simulator.model, outcomes, self.rules, [self.seed]))
        doubt = DOUBT if self.simulator.constraints else 0.0
        results = []
        for rule, own in zip(self.rules, quick, strict=True):
            limits = self.limits(own, outcomes, probabilities, rule)
            order = np.argsort(limits, kind="stable")
            below = np.cumsum(probabilities[order])[:-1]
            low, chosen, high = (order[np.searchsorted(below, PROBABILITIES + d)] for d in (-doubt, 0, doubt))
            exact = self.exactly(outcomes[chosen], rule)
            gaps = (limits[high] - limits[low]) / 2
            results.append([(value, error + float(gap)) for (value, error), gap in zip(exact, gaps, strict=True)])
        return results

    def sampled(self, number: int, workers: Any) -> list[Bands]:
        """The toy on which each band falls gets a full fit, and what that changes counts in the band's error."""
        model, toys = self.simulator.model, self.toys(number)
        starts = range(0, number, _TOYS_PER_TASK)
        tasks = [(model, toys[start : start + _TOYS_PER_TASK], self.rules, [self.seed, start]) for start in starts]
        quick = np.empty((len(self.rules), number))
        for index, own in counted(completed(_read, tasks, workers), len(tasks), "batches of toys", self.progress):
            quick[:, starts[index] : starts[index] + _TOYS_PER_TASK] = own
        spread = np.sqrt(PROBABILITIES * (1 - PROBABILITIES) / number)
        places = np.clip(PROBABILITIES + np.array([[-2], [0], [2]]) * spread, 0, 1)
        ranks = np.quantile(np.arange(number), places, method="inverted_cdf").astype(int)
        results = []
        for rule, own in zip(self.rules, quick, strict=True):
            limits = self.limits(own, toys, np.full(number, 1 / number), rule)
            low, chosen, high = np.argsort(limits, kind="stable")[ranks]
            values, of_fits = np.transpose(self.exactly(toys[chosen], rule, rtol=self.band_rtol))
            parts = (limits[high] - limits[low]) / 4, values - limits[chosen], of_fits, TOY_ERROR * values
            results.append(list(zip(values.tolist(), np.linalg.norm(parts, axis=0).tolist(), strict=True)))
        return results


def limits_in(regions: Array, rule: IntervalRule) -> Array:
    """The finite end of each one-sided region."""
    return regions[int(rule.kind == "upper"), 0]


def _read(task: tuple[Model, Toys, list[IntervalRule], list[int]]) -> Array:
    """The limits, shape (rules, toys)."""
    model, toys, rules, seed = task
    return np.array(list(map(limits_in, read_toys(model, toys, rules, np.random.default_rng(seed)), rules)))
