"""Which of the partitions' own nuisances have to be integrated, so that the cost follows the events.

An empty partition adds only its expected count to the likelihood. A nuisance of its shapes therefore integrates to one.
One in a count integrates to a constant, unless it shares a term with the parameter or with a shared nuisance. Where
such a term is linear in it, the nuisances of all the empty partitions act only through their weighted sum, and that
sum is one Gaussian nuisance.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.models.constraints import Constraint, Fixed, Free, Gamma, LogNormal, Normal
from bayeslimits.models.spectra.spectrum import count_terms
from bayeslimits.models.spectra.survey import FAR, Survey

_FEWEST_POOLED = 8
"""Fewer nuisances than this cost little by themselves."""
_NARROW, _LARGEST_SHARE = 0.2, 0.02
"""A lognormal or a gamma is pooled only up to this relative width and this share of the sum. The skew that is then
left out changes log L by less than 1e-3 where the empty partitions expect ten events of that term in all."""


@dataclass(frozen=True, eq=False)
class Activity:
    """One of a spectrum's own nuisances, in each partition.

    Where it is `explicit` it is a nuisance of the fit. Elsewhere it has its entry in `values`, and where it has a
    weight in the pool, one common offset is added, whose prior is `pool`.
    """

    explicit: Array
    values: Array
    weights: Array
    pool: Normal | None = None


def activity_of(survey: Survey, name: str, is_needed: Array) -> Activity:
    """The nuisance stays explicit in the partitions where it `is_needed`, which are those that have events."""
    constraints = survey.constraints[name]
    values, none = np.array([c.nominal for c in constraints], dtype=float), np.zeros(len(constraints))
    is_open = np.array([not isinstance(c, Fixed) for c in constraints]) & survey.is_live
    is_open &= name in survey.in_counts | survey.in_shapes
    explicit = is_open & is_needed
    if name not in survey.in_counts:
        return Activity(explicit, values, none)
    if not is_tied(survey, name):
        return Activity(explicit, _least_counts(survey, name, values, is_open & ~explicit), none)
    acts = is_open & np.any([numbers != 0 for numbers, rest in survey.terms if name in rest.names], axis=0)
    weights = _pooled(survey, name, acts & ~explicit)
    if not weights.any():
        return Activity(explicit | acts, values, none)
    spreads = np.array([getattr(c, "sd", 0.0) for c in constraints])
    return Activity(explicit | (acts & (weights == 0)), values, weights, Normal(0.0, math.hypot(*weights * spreads)))


def is_tied(survey: Survey, name: str) -> bool:
    """Whether a count links one of the own nuisances, at any remove, to the parameter or to a shared nuisance."""
    spectrum, links = survey.spectrum, [rest.names & survey.varying for _, rest in survey.terms]
    # The terms of a count that could fall below zero are linked by that wall.
    for sample, terms in count_terms(spectrum).items():
        if len(terms) > 1 and (sample, "the count") in survey.near_walls:
            links.append(spectrum.samples[sample].in_count & survey.varying)
    reached = {name}
    for _ in links:
        reached = reached.union(*(own for own in links if own & reached))
    return not reached.isdisjoint(spectrum.outer_names)


def _least_counts(survey: Survey, name: str, values: Array, is_dropped: Array) -> Array:
    """A free nuisance has no stated value. In an empty partition the best fit is the end with the fewest events."""
    is_free = is_dropped & [isinstance(c, Free) for c in survey.constraints[name]]
    if not is_free.any():
        return values
    moved = survey.moved(name, 1.0)
    counts = np.array(list(moved.counts.values()))
    totals = np.where((counts >= 0).all(axis=0), counts.sum(axis=0), np.inf)
    best = np.take_along_axis(moved.scope[name], totals.argmin(axis=1)[:, None], axis=1)[:, 0]
    return np.where(is_free & np.isfinite(totals.min(axis=1)), best, values)


def _pooled(survey: Survey, name: str, candidates: Array) -> Array:
    """Each partition's weight in the pool, which is zero for one that has to stay out."""
    none, terms = np.zeros(len(candidates)), [term for term in survey.terms if name in term[1].names]
    numbers, rest = terms[0]
    if len(terms) > 1 or not rest.is_proportional_to(name) or (rest.names - {name}) & survey.spectrum.own_names.keys():
        return none
    constraints = survey.constraints[name]
    is_far = np.all([(own >= 0).all(axis=1) for own in survey.moved(name, FAR).counts.values()], axis=0)
    spreads = np.abs(numbers) * [getattr(c, "sd", 0.0) for c in constraints] * candidates
    is_gaussian, is_narrow = (np.array(list(map(test, constraints))) for test in (_is_gaussian, _is_narrow))
    chosen = candidates & is_far & (is_gaussian | (is_narrow & (spreads < _LARGEST_SHARE * spreads.sum())))
    if chosen.sum() < _FEWEST_POOLED or np.ptp(np.sign(numbers[chosen])):
        return none
    return numbers * chosen / numbers[chosen].sum()


def _is_gaussian(constraint: Constraint) -> bool:
    return isinstance(constraint, Normal) and constraint.sd_below is None and _is_uncut(constraint)


def _is_narrow(constraint: Constraint) -> bool:
    is_skewed = isinstance(constraint, LogNormal | Gamma) and constraint.sd <= _NARROW * constraint.mean
    return is_skewed and _is_uncut(constraint)  # type: ignore[arg-type]


def _is_uncut(constraint: Normal | LogNormal | Gamma) -> bool:
    return min(constraint.mean - constraint.lower, constraint.upper - constraint.mean) >= FAR * constraint.sd
