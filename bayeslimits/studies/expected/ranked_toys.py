"""The bands of thousands of toys, from full fits of a few dozen.

A cheap score ranks all the toys, and those at evenly spaced ranks are fitted. The limits of the others are the trend
of those fits plus the scatter about it. A poor score leaves more scatter, and so larger errors.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from bayeslimits._core.checks import Array
from bayeslimits._core.columns import side_by_side
from bayeslimits._core.defaults import DEFAULT_RTOL
from bayeslimits._core.progress import counted
from bayeslimits.inference.toys.generate import CountingSimulator, Toys
from bayeslimits.inference.toys.interval_rules import TOY_RTOL, IntervalRule, fitted_for
from bayeslimits.models.base import Model
from bayeslimits.parallel.tasks import completed
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.studies.expected.bands import PROBABILITIES, TOY_ERROR, Bands, Study, limits_in
from bayeslimits.studies.expected.linear_estimates import from_means, from_toys

_RANKED_TOYS, _FEWEST_RANKED, _RANKED_COUNTS = 4000, 400, 10**7
"""So many that their own scatter adds little to the errors, or fewer if they would hold more counts than the last."""
_AS_GOOD_AS = 400
"""Enough toys are fitted to match the precision of this many plain ones."""
_FEWEST_FITS, _MOST_LONG_FITS, MOST_FITS = 32, 64, 200
"""Bounds on the number of full fits, chosen for the time that they take. Long fits are those by chains."""
_REACH = 2.6
"""How far out toys are fitted, in standard deviations of the score: a little past the outer bands."""
_ALIKE = 1.0
"""The range, in standard deviations of the score, over which the scatter about the trend is taken as alike."""
_DEGREE = 3
"""The trend's degree, which allows for skew and is still well fixed by the fewest fits."""
_LEAST_FREEDOM = 0.1
"""The least value used for 1 - leverage, so that a point which the trend must pass through gets no huge residual."""
_LEAST_RISE = 0.1
"""The least rise of the score from one band to the next, in its deviations. It is flat where many toys are equal."""
_PLACES, _RESAMPLES = 400, 200
"""The ranks at which the trend is evaluated, and the bootstrap repeats that give the errors."""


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
        """The quantiles of all toys' limits, given those of the chosen, and their errors from resampling the fits."""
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
        residuals = (values - design @ coefficients) / np.sqrt(np.maximum(1 - leverage, _LEAST_FREEDOM))
        return np.polyval(coefficients, self._places), residuals


def _straightened(limits: Array) -> Array:
    """Positive limits scatter by a factor, and so evenly in their logarithm."""
    return np.log(limits) if (limits > 0).all() else limits


def _weights(study: Study, toys: Toys) -> tuple[Array, Array, Likelihood]:
    """The toys' features, their weights in a linear estimate, and the typical fit at whose limit that is sharpest."""
    simulator, data = study.simulator, toys.observed
    if isinstance(simulator, CountingSimulator):
        central = study.fit(tuple(simulator.asimov(study.truth).tolist()), rtol=TOY_RTOL)
        return data, from_means(simulator, study.truth, study.limit_of(central))[0], central
    features = simulator.features(data)
    offsets = (features.T - np.median(features, axis=1)) / (features.std(axis=1) + 1e-300)
    central = study.fit(tuple(data[:, (offsets**2).sum(axis=1).argmin()].tolist()), rtol=TOY_RTOL)
    rng = np.random.default_rng([study.seed, 1])
    others = simulator.toys(limit := study.limit_of(central), len(toys), rng, from_priors=True).observed
    here, there = np.hsplit(simulator.features(side_by_side([data, others]), (study.truth, limit)), 2)
    return here, from_toys(here, there), central


def ranked_number(study: Study) -> int:
    """The number of toys that are ranked."""
    return int(np.clip(_RANKED_COUNTS // max(study.simulator.length(study.truth), 1), _FEWEST_RANKED, _RANKED_TOYS))


def ranked_bands(study: Study, workers: Any) -> tuple[int, list[Bands]]:
    """The number of toys that were fitted, and the bands. More are fitted where the ranking explains little."""
    toys = study.toys(ranked_number(study))
    features, weights, central = _weights(study, toys)
    ranking = Ranking(scores := weights @ features)
    # Weights that were estimated from toys blur the steps of whole-numbered data, so one whole step is allowed for.
    is_blurred = not study.simulator.model.bins and not (features % 1).any()
    step = np.abs(weights).max() / scores.std() / 12**0.5 if is_blurred else 0.0
    chosen = ranking.spread_over(_FEWEST_FITS)
    limits = _fitted_limits(study, toys[chosen], workers)

    def found() -> Iterator[tuple[Array, Array]]:
        """For each rule, the chosen toys that have a limit, and those limits."""
        for rule, own in zip(study.rules, limits, strict=True):
            kept = np.isfinite(study.limits(own, toys[chosen], ranking.shares(chosen), rule))
            yield chosen[kept], own[kept]

    unexplained = max(ranking.unexplained(*own) for own in found())
    wanted = min(round(_AS_GOOD_AS * unexplained), _MOST_LONG_FITS if central.diagnostics.uses_chains else MOST_FITS)
    if (more := np.setdiff1d(ranking.spread_over(max(wanted - len(chosen), 0)), chosen)).size:
        chosen, limits = np.append(chosen, more), np.hstack([limits, _fitted_limits(study, toys[more], workers)])
    results = []
    for rule, (kept, own) in zip(study.rules, found(), strict=True):
        # The toys without a limit lie at the weak end.
        lost = ranking.shares(chosen)[~np.isin(chosen, kept)].sum()
        probabilities = (PROBABILITIES - lost * (rule.kind == "lower")) / (1 - lost)
        values, errors = ranking.quantiles(kept, own, probabilities, np.random.default_rng(study.seed))
        # Few counts move the limit in steps, which the trend smooths. The score has the same steps, and all are known.
        smoothed = ranking.quantiles(kept, scores[kept], probabilities, np.random.default_rng(study.seed))[0]
        slopes = np.gradient(values) / np.maximum(np.gradient(smoothed), _LEAST_RISE * scores.std() + 1e-300)
        misfits = slopes * (smoothed - np.quantile(scores, probabilities))
        parts = errors, TOY_ERROR * values, misfits, np.gradient(values) * step
        results.append(list(zip(values.tolist(), np.linalg.norm(parts, axis=0).tolist(), strict=True)))
    return len(chosen), results


def _fitted_limits(study: Study, toys: Toys, workers: Any) -> Array:
    """The limits from a full fit of each toy, shape (rules, toys)."""
    distinct, which = toys.distinct()
    models = (distinct.model(study.simulator.model, i) for i in range(len(distinct)))
    tasks = [(model, study.rules, study.seed + i) for i, model in enumerate(models)]
    limits = np.empty((len(study.rules), len(tasks)))
    for index, own in counted(completed(_fit_one, tasks, workers), len(tasks), "fits of toys", study.progress):
        limits[:, index] = own
    return limits[:, which]


def _fit_one(task: tuple[Model, list[IntervalRule], int]) -> Array:
    """One toy's limits. It stands for many, so a loose fit that gives none is followed by a tight one."""
    model, rules, seed = task
    for rtol in (TOY_RTOL, DEFAULT_RTOL):
        likelihood = fitted_for(model, rules, seed, rtol)
        limits = np.concatenate([limits_in(rule.region(likelihood), rule) for rule in rules])
        if not np.isnan(limits).any():
            break
    return limits
