"""The regions of many toys: from batches wherever full fits bear those out, and from full fits elsewhere.

A batch follows one mode, and could miss a second. So the toys with the lowest and the highest region, and some at
random, also get a full fit, and the batch is kept only if they agree. A model without `bins` has full fits throughout.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import NoAnswerError
from bayeslimits.inference.fit import fit
from bayeslimits.inference.laplace.coarse_scans import MOST_NUISANCES
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.inference.profile import profile
from bayeslimits.inference.toys.batch_fit import Batch, Unsuitable, with_one_mode
from bayeslimits.inference.toys.free_factors import with_factors
from bayeslimits.inference.toys.generate import Toys, simulator_of
from bayeslimits.inference.toys.interval_rules import IntervalRule, fitted_for, joined
from bayeslimits.inference.toys.spectrum_batch import SpectrumBatch
from bayeslimits.inference.toys.true_values import true_factors
from bayeslimits.models.base import Model
from bayeslimits.parallel.threads import one_blas_thread
from bayeslimits.results.likelihood import Likelihood

TRIAL_TOYS = 32
"""The toys on which a batch is tried, to decide whether a study can use batches."""
_FEWEST_IN_A_BATCH, _FEWEST_HELD = 9, 4
"""Setting up a batch and checking it take about as long as this many full fits."""
_FRINGE = 0.02
"""If the lowest or the highest toy misses, this share of the toys at that end is left for another batch."""
_CHECKS, _CHECKS_OF_FOLDS = 1, 6
"""The toys drawn at random for the check, beside those with the lowest and the highest region. There are more where
the model's form allows a second peak, which some toys may have though the typical one does not.
"""
_MOST_MISSED = 0.03
"""A checked end may miss by this share of its distance from the peak: three times the error of a toy's full fit."""
_CARES = 1, 4
"""A batch that misses is tried once more with this many times the points, before all its toys get full fits."""
_LEAST_SHARE = 0.3
"""With few nuisances a batch need hold only this share of the toys, since the rest make another at little cost."""
_CHEAP, _SHARE_IF_CHEAP, _SHARE_IF_COSTLY = 2500, 0.9, 0.99
"""Up to this cost of one evaluation, a tenth of the toys can afford full fits. Beyond it, hardly any can."""

type Fits = Callable[[int], Likelihood | None]


def read_toys(model: Model, toys: Toys, rules: list[IntervalRule], rng: np.random.Generator) -> list[Array]:
    """Each rule's regions, of shape (2, pieces, toys), with NaN for a missing piece.

    The rules must all be of the profile likelihood, or none.
    """
    toys, which = toys.distinct()
    seeds = rng.integers(2**31, size=len(toys))

    def fitted(index: int) -> Likelihood | None:
        return fitted_for(toys.model(model, index), rules, int(seeds[index]))

    with one_blas_thread(), np.errstate(all="ignore"):
        ends, sound = _in_batches(model, toys, rules, cache(fitted), rng)
        regions = [[own[:, None, sound]] for own in ends]
        for likelihood in map(fitted, np.flatnonzero(~sound).tolist()):
            for own, rule in zip(regions, rules, strict=True):
                own.append(rule.region(likelihood))
    places = np.argsort(np.argsort(~sound, kind="stable"))
    return [joined(own)[..., places[which]] for own in regions]


def batch_obstacle(model: Model, toys: Toys, is_profile: bool = False) -> str | None:
    """Why toys like these few would take a full fit each, or None if batches read them in milliseconds."""
    with one_blas_thread(), np.errstate(all="ignore"):
        try:
            rng = np.random.default_rng(0)
            share = _kind(model)(model, toys, is_profile, rng).integrated().mean()
            for index in range(_CHECKS_OF_FOLDS if _may_fold(model) and share > _LEAST_SHARE else 0):
                with_one_mode(toys.model(model, index), rng)
        except Unsuitable as error:
            return str(error)
        except NoAnswerError:
            # If the model itself is at fault, a full fit says how, and no number of toys would help.
            (profile if is_profile else fit)(toys.model(model, 0))
            return "the mode of its nuisances is too hard to follow"
        density = Density(toys.model(model, 0) if model.spectra else model)
        with_many = _SHARE_IF_CHEAP if density.cost < _CHEAP else _SHARE_IF_COSTLY
        needed = _LEAST_SHARE if density.size <= MOST_NUISANCES else with_many
    return None if share > needed else "its likelihood differs too much from one toy to the next"


def suits_batches(model: Model, value: float) -> bool:
    """Whether batches read the toys that lie about the model's own counts, or else about this value."""
    if model.forward or model.spectra:
        toys = simulator_of(with_factors(model, true_factors(model, [value], controls_first=False))).toys
        return not batch_obstacle(model, toys(value, TRIAL_TOYS, np.random.default_rng(0), from_priors=False))
    if not model.bins:
        return False
    counts = np.random.default_rng(0).poisson(model.require_counts(), (TRIAL_TOYS, len(model.bins)))
    return not batch_obstacle(model, Toys(counts.T.astype(float)))


def checking_fits(model: Model) -> int:
    """The fewest full fits that bear out one batch: of its lowest toy, of its highest, and of some at random."""
    return 2 + _random_checks(model)


def _random_checks(model: Model) -> int:
    return _CHECKS_OF_FOLDS if _may_fold(model) or not model.is_linear else _CHECKS


def _kind(model: Model) -> type[Batch]:
    return SpectrumBatch if model.spectra else Batch


def _may_fold(model: Model) -> bool:
    """Whether the model's form allows its nuisances a second mode."""
    folding = model.folding
    return bool(folding.smooth or folding.has_wild or folding.changes_sign)


def _in_batches(
    model: Model, toys: Toys, rules: list[IntervalRule], fitted: Fits, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The ends (rules, 2, toys), and which toys have them."""
    ends, sound = np.full((len(rules), 2, len(toys)), np.nan), np.zeros(len(toys), dtype=bool)
    missed: set[int] = set()
    number = _random_checks(model)

    def agrees(index: int) -> bool:
        if not (outcome := _agrees(fitted(index), rules, ends[:, :, index])):
            missed.add(index)
        return outcome

    with suppress(NoAnswerError):
        for care in _CARES:
            # Toys that one batch cannot hold tend to be alike, and make up the next.
            while len(left := np.flatnonzero(~sound)) >= _FEWEST_IN_A_BATCH:
                ends[:, :, left], held = _kind(model)(model, toys[left], rules[0].is_profile, rng, care).read(rules)
                if len(found := left[held]) < _FEWEST_HELD:
                    return ends, sound
                places = np.nan_to_num(ends[0][:, found], posinf=0, neginf=0).sum(axis=0)
                found = _within_agreement(found[np.argsort(places)], agrees)
                # A toy that has shown one batch wrong is put to the next too.
                checks = [*missed.intersection(found.tolist()), *rng.permutation(found)[:number].tolist()]
                if not checks or not all(map(agrees, checks)):
                    break
                sound[found] = True
    return ends, sound


def _within_agreement(rising: Array, agrees: Callable[[int], bool]) -> Array:
    """The toys between the lowest and the highest that full fits bear out; none, unless both lie near the ends.

    The ends lie furthest from the typical toy, for which the batch was laid out, so that they are the first to miss.
    """
    for _ in range(2):
        start = next((i for i in (0, math.ceil(_FRINGE * len(rising))) if agrees(int(rising[i]))), None)
        if start is None:
            return rising[:0]
        rising = rising[start:][::-1]
    return rising


def _agrees(likelihood: Likelihood | None, rules: list[IntervalRule], ends: Array) -> bool:
    """Whether a full fit, which searches for every peak anew, gives these ends."""
    if likelihood is None:
        return False
    for rule, own in zip(rules, ends, strict=True):
        region = rule.region(likelihood)[..., 0]
        allowed = _MOST_MISSED * (np.nan_to_num(np.abs(own - likelihood.centre), posinf=0) + likelihood.width)
        if region.shape[1] > 1 or not np.isclose(region[:, 0], own, rtol=0, atol=allowed).all():
            return False
    return True
