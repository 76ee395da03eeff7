"""The bands of thousands of toys, from full fits of a few.

A cheap score ranks all the toys, and those at evenly spaced ranks are fitted. The limits of the others follow from a
`Correction`. For a counting model the score is an estimate of the limit itself, and ten fits are often enough. For any
other it is a linear estimate of the signal. A poor score leaves more scatter, and so more fits and larger errors.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from bayeslimits._core.checks import Array
from bayeslimits._core.columns import side_by_side
from bayeslimits.errors import NoAnswerError
from bayeslimits.inference.fit import fit
from bayeslimits.inference.toys.correction import Correction, fitted_ends
from bayeslimits.inference.toys.estimates import Estimator
from bayeslimits.inference.toys.generate import Toys
from bayeslimits.inference.toys.interval_rules import TOY_RTOL
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.studies.expected.bands import DEFAULT_TOYS, DOUBT, PROBABILITIES, TOY_ERROR, Bands, Study
from bayeslimits.studies.expected.linear_estimates import from_toys

_RANKED_TOYS, _FEWEST_RANKED, _RANKED_COUNTS = 4000, 400, 10**7
"""So many that their own scatter adds little to the errors, or fewer if they would hold more counts than the last."""
_MOST_LONG_FITS, MOST_FITS = 64, 200
"""Bounds on the number of full fits, chosen for the time that they take. Long fits are those by chains."""


@dataclass(frozen=True)
class _Plan:
    """How a kind of score is corrected.

    Attributes
    ----------
    fewest, reach
        So many toys are fitted at first, out to this many standard deviations of the score.
    degree
        That of the trend.
    matched
        Enough toys are fitted to match the precision of this share of all of them.
    """

    fewest: int
    reach: float
    degree: int
    matched: float


_FOR_ESTIMATES, _FOR_LINEAR_SCORES = _Plan(10, 2.2, 2, 0.5), _Plan(32, 2.6, 3, 0.1)
"""The fits reach a little past the outer bands. The trend of a linear score has to give the limits' skew too."""


class Ranking:
    """Distinct toys in the order of their scores. `weights` are their shares of all the toys."""

    def __init__(self, scores: Array, weights: Array) -> None:
        self.weights, self._order = weights, np.argsort(scores, kind="stable")
        self._below = np.cumsum(weights[self._order])
        _, level = np.unique(scores, return_inverse=True)
        masses = np.bincount(level, weights)
        self.sigmas = ndtri(np.cumsum(masses) - masses / 2)[level]

    def spread_over(self, number: int, reach: float) -> Array:
        """Up to that many toys, evenly spaced in standard deviations. Where some coincide, the likeliest fill up."""
        chosen = np.unique(self._order[np.searchsorted(self._below[:-1], ndtr(np.linspace(-reach, reach, number)))])
        others = np.argsort(-self.weights, kind="stable")
        return np.append(chosen, others[~np.isin(others, chosen)][: number - len(chosen)])

    def shares(self, chosen: Array) -> Array:
        """The share of all toys that each of the chosen stands for."""
        ranks = (self._below - self.weights[self._order] / 2)[np.argsort(self._order)[chosen]]
        order = np.argsort(ranks)
        return np.diff([0, *(ranks[order][1:] + ranks[order][:-1]) / 2, 1])[np.argsort(order)]

    def quantiles(
        self, correction: Correction, probabilities: Array, doubts: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """The quantiles of all toys' limits, and their errors if the probabilities are in doubt by so much."""
        found = []
        for limits in correction.plausible(rng):
            wanted = np.clip([probabilities, probabilities + doubts * rng.standard_normal()], 0, 1)
            found.append(np.quantile(limits, wanted, weights=self.weights, method="inverted_cdf"))
        values = np.median(np.array(found)[:, 0], axis=0)
        return values, np.sqrt(np.mean((np.array(found)[:, 1] - values) ** 2, axis=0))


def estimated_bands(
    study: Study, toys: Toys, weights: Array, number: int | None, workers: Any
) -> tuple[int, list[Bands]]:
    """For a counting model: how many toys were fitted, and the bands.

    The `toys` are the distinct ones among `number`, or else all the outcomes that are possible.
    """
    model = study.simulator.model.continuous().with_observed(study.simulator.asimov(study.truth).tolist())
    typical = fit(model, rtol=TOY_RTOL, seed=study.seed, progress=study.progress)
    study.limit_of(typical)
    estimates = _limits(Estimator(typical).ends(toys, study.rules, study.truth, study.progress), study)
    if not (known := np.isfinite(estimates).all(axis=0)).any():
        raise NoAnswerError("no toy has a likelihood near that of the expected counts; try the Asimov form")
    weights, estimates = weights[known], estimates[:, known]
    ranking = Ranking(estimates[0], weights / weights.sum())
    # A toy without an estimate may lie on either side of a band.
    doubts = (_doubts(number) if number else np.full(len(PROBABILITIES), DOUBT)) + max(1 - weights.sum(), 0)
    number = number or DEFAULT_TOYS
    return _corrected(study, toys[known], ranking, estimates, _FOR_ESTIMATES, number, doubts, typical, workers)


def ranked_number(study: Study) -> int:
    """The number of toys that a linear score ranks."""
    return int(np.clip(_RANKED_COUNTS // max(study.simulator.length(study.truth), 1), _FEWEST_RANKED, _RANKED_TOYS))


def ranked_bands(study: Study, workers: Any) -> tuple[int, list[Bands]]:
    """For any model: how many toys were fitted, and the bands."""
    toys = study.toys(number := ranked_number(study))
    features, weights, typical = _weights(study, toys)
    scores, (toys, which) = weights @ features, toys.distinct()
    ranking = Ranking(scores[np.unique(which, return_index=True)[1]], np.bincount(which) / number)
    # Weights that were estimated from toys blur the steps of whole-numbered data, so one whole step is allowed for.
    step = 0.0 if (features % 1).any() else np.abs(weights).max() / scores.std() / 12**0.5
    doubts = np.hypot(_doubts(number), step * np.exp(-(ndtri(PROBABILITIES) ** 2) / 2) / (2 * np.pi) ** 0.5)
    return _corrected(study, toys, ranking, None, _FOR_LINEAR_SCORES, number, doubts, typical, workers)


def _doubts(number: int) -> Array:
    """The standard deviation of the share of so many toys that lie below each band."""
    return np.sqrt(PROBABILITIES * (1 - PROBABILITIES) / number)


def _weights(study: Study, toys: Toys) -> tuple[Array, Array, Likelihood]:
    """The toys' features, their weights in a linear estimate, and the typical fit at whose limit that is sharpest."""
    simulator, data = study.simulator, toys.observed
    features = simulator.features(data)
    offsets = (features.T - np.median(features, axis=1)) / (features.std(axis=1) + 1e-300)
    central = study.fit(tuple(data[:, (offsets**2).sum(axis=1).argmin()].tolist()), rtol=TOY_RTOL)
    rng = np.random.default_rng([study.seed, 1])
    others = simulator.toys(limit := study.limit_of(central), len(toys), rng, from_priors=True).observed
    here, there = np.hsplit(simulator.features(side_by_side([data, others]), (study.truth, limit)), 2)
    return here, from_toys(here, there), central


def _limits(ends: Array, study: Study) -> Array:
    """The finite end of each one-sided interval, shape (rules, toys)."""
    return ends[:, int(study.rules[0].kind == "upper")]


def _corrected(
    study: Study,
    toys: Toys,
    ranking: Ranking,
    estimates: Array | None,
    plan: _Plan,
    number: int,
    doubts: Array,
    typical: Likelihood,
    workers: Any,
) -> tuple[int, list[Bands]]:
    """More toys are fitted where the first show that the scores explain little."""
    chosen, found, wanted = np.empty(0, dtype=int), np.empty((2, len(study.rules), 0)), plan.fewest
    most = _MOST_LONG_FITS if typical.diagnostics.uses_chains else MOST_FITS
    while (more := np.setdiff1d(ranking.spread_over(max(wanted - len(chosen), 0), plan.reach), chosen)).size:
        fitted = fitted_ends(study.simulator.model, toys[more], study.rules, study.seed, workers, study.progress)
        chosen, found = np.append(chosen, more), np.dstack([found, [_limits(own, study) for own in fitted]])
        shares, corrections = ranking.shares(chosen), []
        for i, (rule, limits, errors) in enumerate(zip(study.rules, *found, strict=True)):
            kept = np.isfinite(study.limits(limits, toys[chosen], shares, rule))
            start = None if estimates is None else estimates[i]
            own = Correction(start, ranking.sigmas, plan.degree, chosen[kept], limits[kept], errors[kept])
            corrections.append((own, shares[~kept].sum()))
        unexplained = max(own.unexplained(ranking.weights) for own, _ in corrections)
        wanted = min(round(plan.matched * number * unexplained), most) if len(chosen) == len(more) else 0
    results = []
    for correction, lost in corrections:
        # The toys without a limit lie at the weak end, where the trend gives them one.
        rng, doubt = np.random.default_rng(study.seed), np.hypot(doubts, lost)
        values, errors = ranking.quantiles(correction, PROBABILITIES, doubt, rng)
        results.append(list(zip(values.tolist(), np.hypot(errors, TOY_ERROR * values).tolist(), strict=True)))
    return len(chosen), results
