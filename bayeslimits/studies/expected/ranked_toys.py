"""The bands of thousands of toys, from full fits of a few dozen.

A cheap score ranks all the toys, and those at evenly spaced ranks are fitted. The limits of the others are the trend
of those fits plus the scatter about it. A poor score leaves more scatter, and so larger errors.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from bayeslimits._core.checks import Array
from bayeslimits._core.defaults import DEFAULT_RTOL
from bayeslimits.inference.toys.generate import Toys
from bayeslimits.inference.toys.interval_rules import TOY_RTOL, IntervalRule, fitted_for
from bayeslimits.models.base import Model
from bayeslimits.parallel.tasks import completed
from bayeslimits.studies.expected.bands import PROBABILITIES, TOY_ERROR, Bands, Study, limit_of

# Enough toys are fitted to match `_AS_GOOD_AS` plain ones, within these bounds. Long fits are those by chains.
RANKED_TOYS, _AS_GOOD_AS = 4000, 400
_FEWEST_FITS, _MOST_LONG_FITS, MOST_FITS = 32, 64, 200
# In standard deviations of the score: how far out toys are fitted, and over what range the scatter is taken as alike.
_REACH, _ALIKE = 2.6, 1.0
_DEGREE = 3
_PLACES, _RESAMPLES = 400, 200


class Ranking:
    """The toys in the order of their scores, each with its rank as a number of standard deviations."""

    def __init__(self, scores: Array) -> None:
        from scipy.stats import rankdata

        self._order = np.argsort(scores, kind="stable")
        self._sigmas = ndtri((rankdata(scores) - 0.5) / len(scores))

    def spread_over(self, number: int) -> Array:
        """That many different toys, evenly spaced in standard deviations as far as there are toys to choose."""
        ranks = (ndtr(np.linspace(-_REACH, _REACH, number)) * len(self._order)).astype(int)
        return self._order[np.unique(ranks)]

    def shares(self, chosen: Array) -> Array:
        """The share of all toys that each of the chosen stands for."""
        ranks = np.argsort(self._order)[chosen]
        order = np.argsort(ranks)
        borders = np.concatenate([[0], (ranks[order][1:] + ranks[order][:-1]) / 2, [len(self._order)]])
        return (np.diff(borders) / len(self._order))[np.argsort(order)]

    def unexplained(self, chosen: Array, limits: Array) -> float:
        """The share of the limits' variance that the scores do not account for."""
        values = _straightened(limits)
        trend, residuals = self._trend(chosen, values, np.ones(len(chosen)))
        scatter = float(np.mean(residuals**2))
        return scatter / (scatter + trend.var()) if np.ptp(values) else 0.0

    def quantiles(
        self, chosen: Array, limits: Array, probabilities: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Of the limits of all toys, given those of the chosen. The errors come from resampling the fits."""
        values = _straightened(limits)
        distances = (self._places[:, None] - self._sigmas[chosen]) / _ALIKE
        nearness = np.exp(-(distances**2) / 2)

        def estimate(weights: Array, wanted: Array) -> Array:
            trend, residuals = self._trend(chosen, values, weights)
            shares = nearness * weights / (nearness @ weights)[:, None]
            found = np.quantile(trend[:, None] + residuals, wanted, weights=shares, method="inverted_cdf")
            return np.exp(found) if (limits > 0).all() else found

        # The ranked toys are a sample too. So is the scatter, whose tails resampling cannot reach beyond the fits.
        variance = 1 / len(self._order) + self.unexplained(chosen, limits) ** 2 / len(chosen)
        shifts = np.sqrt(probabilities * (1 - probabilities) * variance) * rng.standard_normal((_RESAMPLES, 1))
        repeats = [estimate(rng.exponential(size=len(chosen)), np.clip(probabilities + x, 0, 1)) for x in shifts]
        return estimate(np.ones(len(chosen)), probabilities), np.std(repeats, axis=0)

    @property
    def _places(self) -> Array:
        """Ranks, in standard deviations, that each stand for as many toys."""
        evenly = ((np.arange(_PLACES) + 0.5) / _PLACES * len(self._order)).astype(int)
        return self._sigmas[self._order[evenly]]

    def _trend(self, chosen: Array, values: Array, weights: Array) -> tuple[Array, Array]:
        """A polynomial through the values, at `_places`, and the residuals, enlarged by what it took from them."""
        design, root = np.vander(self._sigmas[chosen], _DEGREE + 1), np.sqrt(weights)
        inverse = np.linalg.pinv(design * root[:, None]) * root
        coefficients, leverage = inverse @ values, np.einsum("ij,ji->i", design, inverse)
        residuals = (values - design @ coefficients) / np.sqrt(np.maximum(1 - leverage, 0.1))
        return np.polyval(coefficients, self._places), residuals


def _straightened(limits: Array) -> Array:
    """Positive limits scatter by a factor, and so evenly in their logarithm."""
    return np.log(limits) if (limits > 0).all() else limits


def ranked_bands(study: Study, workers: Any) -> tuple[int, list[Bands]]:
    """The number of toys that were fitted, and the bands. More are fitted where the ranking explains little."""
    central = study.fit(tuple(study.generator.asimov(study.truth).tolist()), rtol=TOY_RTOL)
    toys = study.toys(RANKED_TOYS)
    ranking = Ranking(study.estimate(central)[0] @ toys.observed)
    chosen = ranking.spread_over(_FEWEST_FITS)
    limits = _fitted_limits(study, toys[chosen], workers)

    def found() -> Iterator[tuple[Array, Array]]:
        """For each reading, the chosen toys that have a limit, and those limits."""
        for reading, own in zip(study.readings, limits, strict=True):
            kept = np.isfinite(study.limits(own, toys[chosen], ranking.shares(chosen), reading))
            yield chosen[kept], own[kept]

    unexplained = max(ranking.unexplained(*own) for own in found())
    wanted = min(round(_AS_GOOD_AS * unexplained), _MOST_LONG_FITS if central.diagnostics.uses_chains else MOST_FITS)
    if (more := np.setdiff1d(ranking.spread_over(max(wanted - len(chosen), 0)), chosen)).size:
        chosen, limits = np.append(chosen, more), np.hstack([limits, _fitted_limits(study, toys[more], workers)])
    results = []
    for reading, (kept, own) in zip(study.readings, found(), strict=True):
        # The toys without a limit lie at the weak end.
        lost = ranking.shares(chosen)[~np.isin(chosen, kept)].sum()
        probabilities = (PROBABILITIES - lost * (reading.kind == "lower")) / (1 - lost)
        values, errors = ranking.quantiles(kept, own, probabilities, np.random.default_rng(study.seed))
        results.append(list(zip(values.tolist(), np.hypot(errors, TOY_ERROR * values).tolist(), strict=True)))
    return len(chosen), results


def _fitted_limits(study: Study, toys: Toys, workers: Any) -> Array:
    """Shape (readings, toys)."""
    distinct, which = toys.distinct()
    models = (distinct.model(study.generator.model, i) for i in range(len(distinct)))
    tasks = [(model, study.readings, study.seed + i) for i, model in enumerate(models)]
    limits = np.empty((len(study.readings), len(tasks)))
    for done, (index, own) in enumerate(completed(_fit_one, tasks, workers), 1):
        limits[:, index] = own
        if done % 8 == 0:
            study.progress(f"{done} of {len(tasks)} toys are fitted")
    return limits[:, which]


def _fit_one(task: tuple[Model, list[IntervalRule], int]) -> Array:
    """One toy's limits. It stands for many, so a loose fit that gives none is followed by a tight one."""
    model, readings, seed = task
    for rtol in (TOY_RTOL, DEFAULT_RTOL):
        likelihood = fitted_for(model, readings, seed, rtol)
        limits = np.concatenate([limit_of(reading.region(likelihood), reading) for reading in readings])
        if not np.isnan(limits).any():
            break
    return limits
