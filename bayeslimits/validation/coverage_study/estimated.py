"""Coverage of a large counting model, from an estimate of every toy's interval and full fits of a dozen.

Half of those fits go to the toys whose intervals end nearest to their true values, since they decide the coverage.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from bayeslimits._core.checks import Array
from bayeslimits._core.progress import Progress, counted
from bayeslimits.errors import NoAnswerError
from bayeslimits.inference.fit import fit
from bayeslimits.inference.toys.correction import Correction, fitted_ends
from bayeslimits.inference.toys.estimates import Estimator, is_large
from bayeslimits.inference.toys.generate import CountingSimulator, Toys
from bayeslimits.inference.toys.interval_rules import TOY_RTOL, IntervalRule
from bayeslimits.validation.coverage_study.rule import Rule, lengths

_FITS_OF_EACH_KIND = 6
"""The full fits of toys that barely cover or barely miss, and of toys from all over the range."""
_MOST_NUMBERS = 3 * 10**7
"""All toys are held at once, and may have so many counts and auxiliary measurements between them."""
_FITTED_SIDES = {"lower": [0], "upper": [1], "central": [0, 1]}


class Estimated(NamedTuple):
    """For each true value: the share that covers, its doubt beyond that of the toys' number, and the mean length."""

    shares: Array
    doubts: Array
    lengths: Array
    fits: int


def can_estimate(rule: Rule, toys: int) -> bool:
    """Whether this many toys in all are better estimated than read in batches or fitted one by one."""
    model, is_credible = rule.model, rule.prior is not None and not rule.collapses_at_zero
    is_held = toys * (len(model.bins) + len(model.floating)) <= _MOST_NUMBERS
    return is_credible and rule.kind in _FITTED_SIDES and is_large(model) and is_held


def estimated(
    rule: Rule, true: Array, number: int, average: bool, seed: int, workers: Any, progress: Progress
) -> Estimated:
    """The coverage from `number` toys at each true value. The other arguments are those of `coverage`."""
    simulator, rules = CountingSimulator(rule.model), [IntervalRule(rule.kind, rule.level, rule.prior)]
    typical = rule.model.with_observed(simulator.asimov(float(np.median(true))).tolist())
    estimator = Estimator(fit(typical, priors=[rule.prior], levels=[rule.level], rtol=TOY_RTOL, seed=seed))
    rng, sides = np.random.default_rng(seed), _FITTED_SIDES[rule.kind]
    parts = [simulator.toys(value, number, rng, from_priors=average) for value in true.tolist()]
    each = counted(zip(parts, true.tolist(), strict=True), len(true), "true values", progress)
    ends = np.hstack([estimator.ends(own, rules, value)[0] for own, value in each])
    auxiliary = {name: np.concatenate([own.auxiliary[name] for own in parts]) for name in parts[0].auxiliary}
    known = np.isfinite(ends[sides]).all(axis=0)
    toys, ends = Toys(np.hstack([own.observed for own in parts]), auxiliary)[known], ends[:, known]
    point = np.repeat(np.arange(len(true)), number)[known]
    if not (numbers := np.bincount(point, minlength=len(true))).all():
        raise NoAnswerError(f"no toy at the true value {true[numbers.argmin()]:g} has an interval")
    chosen = _chosen(ends[sides], true, point)
    (fitted,), (errors,) = fitted_ends(rule.model, toys[chosen], rules, seed, workers, progress)
    if (kept := ~np.isnan(fitted).any(axis=0)).sum() < len(chosen) / 2:
        raise NoAnswerError(f"full fits of {(~kept).sum()} of {len(chosen)} toys give no interval")
    corrections = (
        Correction(ends[i], _normal_scores(ends[i]), 1, chosen[kept], fitted[i, kept], errors[i, kept]) for i in sides
    )
    totals, parameter = [], rule.model.parameter
    for plausible in zip(*(own.plausible(rng) for own in corrections), strict=True):
        (regions := ends.copy())[sides] = plausible
        covers = (regions[0] <= true[point]) & (true[point] <= regions[1])
        length = lengths(regions[:, None], parameter.lower, parameter.upper)
        totals.append([np.bincount(point, own) / numbers for own in (covers, length)])
    shares, mean_lengths = np.array(totals).swapaxes(0, 1)
    # A toy without an estimate may cover or not. So may those for which a failed fit stands.
    doubts = np.hypot(shares.std(axis=0), 1 - numbers / number + (~kept).mean() / 2)
    return Estimated(shares.mean(axis=0), doubts, mean_lengths.mean(axis=0), int(kept.sum()))


def _chosen(ends: Array, true: Array, point: Array) -> Array:
    """The toys that get a full fit. `point` has each one's position among the true values."""
    margins = np.abs(ends - true[point]).min(axis=0)
    nearest = np.argsort(margins)[: max(len(margins) // 20, _FITS_OF_EACH_KIND)]
    spread = (np.arange(_FITS_OF_EACH_KIND) + 0.5) / _FITS_OF_EACH_KIND
    by_size = (own[np.argsort(ends[-1, own])] for own in (nearest, np.arange(len(margins))))
    return np.unique([own[(spread * len(own)).astype(int)] for own in by_size])


def _normal_scores(values: Array) -> Array:
    return ndtri((np.argsort(np.argsort(values)) + 0.5) / len(values))
