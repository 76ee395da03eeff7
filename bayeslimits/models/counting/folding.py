"""What in a counting model's description can give its likelihood a second peak.

If every bin's mean is monotonic in a nuisance, a count is matched at no more than one value of it. A mean that turns
round, or folds, can match the count on either side of the turn. So this looks for variations that go the same way, for
effects that pull one bin both ways, for formulas of unknown shape, and for yields that can change sign.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.models.constraints import Constraint, Normal
from bayeslimits.models.counting.data import CountingData
from bayeslimits.models.counting.effects import CorrelatedShift, Effect, LogScale, Scale, Shift
from bayeslimits.models.counting.formula import Formula
from bayeslimits.models.counting.positivity import effective_constraints
from bayeslimits.models.counting.switches import switching_names
from bayeslimits.models.counting.templates import BinErrors, Morph
from bayeslimits.models.structure import Folding

_LOPSIDED = 3.0
"""The interpolation between two variations that differ by more than this factor can overshoot the smaller one."""
_REACH = 4.0
"""A Gaussian nuisance is taken to reach this many standard deviations."""
_ROUNDING = 1e-6
"""Templates have single precision, so a change below this share of the fullest bin has no direction."""


def folding_of(model: CountingData) -> Folding:
    floating = effective_constraints(model)
    lowest = {n.name: _lowest(floating.get(n.name, n.constraint)) for n in model.nuisances}
    lowest[model.parameter.name] = model.parameter.lower
    wild, pulls = _formulas(model, lowest)
    turning: set[str] = set()
    lopsided: set[str] = set()
    signing = [effect for effect in model.effects if _may_change_sign(model, effect, lowest, pulls)]
    # For each nuisance, the bins in which it lowers a yield and those in which it raises one.
    directions: dict[str, tuple[list[Array], list[Array]]] = defaultdict(lambda: ([], []))
    for effect in model.effects:
        if isinstance(effect, CorrelatedShift):
            turning.update(effect.sources if any(effect.quadratic) else ())
            continue
        positions = np.array(effect.samples, dtype=int)
        nominal, bins = model.nominal_yields[positions], model.sample_bins[positions].astype(np.int32)
        for source, down, up in _changes(effect, nominal):
            acts = (down != 0) | (up != 0)
            rises = (up - down) * (1 if isinstance(effect, Shift) else nominal) > 0
            sizes = np.abs([down, up])
            for name, follows in pulls.get(source, {source: True}).items():
                for way in (False, True):
                    if (chosen := acts & ((rises == follows) == way)).any():
                        directions[name][way].append(bins[chosen])
                if (down * up > 0).any():
                    turning.add(name)
                elif (sizes.max(axis=0) > _LOPSIDED * sizes.min(axis=0)).any():
                    lopsided.add(name)
    for name, (falling, rising) in directions.items():
        if falling and rising and np.isin(np.concatenate(falling), np.concatenate(rising)).any():
            turning.add(name)
    smooth, turns, any_shape = (frozenset(own & floating.keys()) for own in (turning | lopsided, turning, wild))
    jumps = bool(switching_names(model) & floating.keys())
    signed = frozenset(floating.keys() & {effect.source for effect in signing if isinstance(effect, Shift | Scale)})
    return Folding(smooth, turns, any_shape, bool(signing), jumps, _may_meet_a_floor(model), signed)


def _may_meet_a_floor(model: CountingData) -> bool:
    """Whether a template's bin, or a mean with its own errors, reaches its floor without an absurd pull."""
    variances = np.zeros(len(model.bins))
    for effect in model.effects:
        if isinstance(effect, Morph) and not effect.logarithmic:
            changes = np.array(effect.scales)[:, None] * np.abs([effect.down.array, effect.up.array]).max(axis=0)
            if (_REACH * np.linalg.norm(changes, axis=0) > np.abs(effect.template.array - effect.floor)).any():
                return True
        elif isinstance(effect, BinErrors):
            samples = list(effect.samples)
            np.add.at(variances, model.sample_bins[samples], (model.nominal_yields[samples] * effect.errors) ** 2)
    backgrounds = model.nominal_yields * [not sample.signal for sample in model.samples]
    return bool(
        (_REACH * np.sqrt(variances) > np.bincount(model.sample_bins, backgrounds, len(model.bins)).clip(0)).any()
    )


def _lowest(constraint: Constraint) -> float:
    lower = constraint.lower
    return max(lower, constraint.mean - _REACH * constraint.sd) if isinstance(constraint, Normal) else lower


def _formulas(model: CountingData, lowest: dict[str, float]) -> tuple[set[str], dict[str, dict[str, bool]]]:
    """The nuisances in formulas of unknown shape, and for each other formula whether it rises with its nuisances."""
    wild: set[str] = set()
    pulls: dict[str, dict[str, bool]] = {}
    derived = {value.name for value in model.derived}
    for value in model.derived:
        rises = value.function.rises_with if isinstance(value.function, Formula) else None
        if rises is None or any(name in derived or lowest[name] < 0 for name in rises):
            wild |= value.function.used
        else:
            pulls[value.name] = rises
    # A formula of known shape is no help inside one of unknown shape.
    return wild.union(*(pulls[name] for name in wild & pulls.keys())), pulls


def _changes(effect: Effect, nominal: Array) -> Iterator[tuple[str, Array, Array]]:
    """Sources, each with numbers that have the signs and relative sizes of its changes to the samples at -1 and +1.

    A bin's own error is left out, since the mean only rises with it. So is a floor, which only levels a mean.
    """
    match effect:
        case Scale(source, samples, slopes):
            up = np.array(slopes) if slopes else np.ones(len(samples))
            yield source, -up, up
        case LogScale():
            yield effect.source, np.log(effect.down), np.log(effect.up)
        case Shift():
            yield effect.source, np.array(effect.down), np.array(effect.up)
        case Morph():
            # Keeping the sum fixed can turn a bin round further out, so the far ends are looked at too.
            least = _ROUNDING * np.abs(nominal).max()
            inner = (np.ones(1), np.ones(1))
            for value in (1.0, _REACH) if effect.normalised else (1.0,):
                outer = effect.factors_at(-value), effect.factors_at(value)
                steps = (
                    np.where(np.abs((a - b) * nominal) > least, a - b, 0) for a, b in zip(outer, inner, strict=True)
                )
                yield from zip(effect.sources, *steps, strict=True)
                inner = outer


def _may_change_sign(
    model: CountingData, effect: Effect, lowest: dict[str, float], pulls: dict[str, dict[str, bool]]
) -> bool:
    match effect:
        case Shift(_, samples, down, up):
            return bool((_REACH * np.abs([down, up]) > np.abs(model.nominal_yields[list(samples)])).any())
        case Scale(source, samples, slopes) if samples and source not in pulls:
            return lowest.get(source, 0) * max(map(abs, slopes or [1.0])) < (-1 if slopes else 0)
        case BinErrors(sources, samples, errors):
            # An error that a bin's samples share belongs to their total, which a floor keeps positive.
            members, has_floor = Counter(sources), model.floored_bins[model.sample_bins[list(samples)]]
            entries = zip(sources, errors, has_floor, strict=True)
            return any(_REACH * error > 1 and (members[name] == 1 or not held) for name, error, held in entries)
    return False
