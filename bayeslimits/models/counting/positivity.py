"""Where expected counts can turn negative, and what that implies for the free factors."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bayeslimits.models.constraints import Constraint, Free, Sideband
from bayeslimits.models.counting.data import CountingData
from bayeslimits.models.counting.effects import LogScale, Scale, Shift, Table
from bayeslimits.models.counting.formula_range import range_of
from bayeslimits.models.counting.templates import BinErrors

_ABSURD_PULL = 6.0
"""No fit moves a nuisance by this many standard deviations."""
_ROUNDING = 1e-12
"""A factor that falls below zero by less than this is zero, but for rounding."""


def _uncertain_signs(model: CountingData) -> dict[int, list[str | None]]:
    """For each sample, what can make it negative: a source that is a bare factor on it, or None for any other cause."""
    ranges = {n.name: (n.constraint.lower, n.constraint.upper) for n in model.nuisances}
    ranges[model.parameter.name] = (model.parameter.lower, model.parameter.upper)
    for value in model.derived_in_order:
        if isinstance(value.function, Table):
            ranges[value.name] = (min(0.0, *value.function.values), max(0.0, *value.function.values))
        else:
            ranges[value.name] = range_of(value.function, ranges)
    causes: dict[int, list[str | None]] = defaultdict(list)
    for position, sample in enumerate(model.samples):
        if sample.nominal < 0 or (sample.signal and model.parameter.lower < 0):
            causes[position].append(None)
    for effect in model.effects:
        if not (isinstance(effect, Shift | Scale | BinErrors) or getattr(effect, "interpolation", "") == "histfactory"):
            continue
        for i, position in enumerate(effect.samples):
            if isinstance(effect, Shift | BinErrors):
                causes[position].append(None)
            elif isinstance(effect, Scale) and effect.slopes is None:
                if ranges[effect.source][0] < 0:
                    causes[position].append(effect.source)
            elif isinstance(effect, Scale) and effect.slopes:
                if any(effect.slopes[i] * end < -1 - _ROUNDING for end in ranges[effect.source]):
                    causes[position].append(None)
            elif isinstance(effect, LogScale) and _may_dip(effect, i):
                causes[position].append(None)
    return causes


def _may_dip(effect: LogScale, i: int) -> bool:
    """Only pyhf's polynomial, and only that of an extreme variation, goes below zero."""
    return effect.interpolation == "histfactory" and max(abs(np.log(effect.down[i])), abs(np.log(effect.up[i]))) > 1


def bins_that_may_be_negative(model: CountingData) -> NDArray[np.bool_]:
    """For each bin, whether the nuisances' ranges allow some sample in it a negative yield, and it has no floor."""
    constraints = effective_constraints(model)
    risky = np.zeros(len(model.bins), dtype=bool)
    for position, causes in _uncertain_signs(model).items():
        if any(cause not in constraints or constraints[cause].lower < 0 for cause in causes):
            risky[model.samples[position].bin] = True
    return risky & ~model.floored_bins


def bins_near_zero(model: CountingData) -> NDArray[np.bool_]:
    """Of the bins that may be negative, those in which it takes no absurd pull on the shifts."""
    bins = np.array([sample.bin for sample in model.samples])
    squares, shifts = np.zeros(len(bins)), np.zeros(len(bins), dtype=int)
    for effect in model.effects:
        if isinstance(effect, Shift):
            squares[list(effect.samples)] += np.minimum(np.minimum(effect.down, effect.up), 0) ** 2
            shifts[list(effect.samples)] += 1
    is_near = _ABSURD_PULL**2 * squares > np.square([sample.nominal for sample in model.samples])
    for position, causes in _uncertain_signs(model).items():
        is_near[position] |= len(causes) > shifts[position]
    return bins_that_may_be_negative(model) & (np.bincount(bins, is_near, len(model.bins)) > 0)


def effective_constraints(model: CountingData) -> dict[str, Constraint]:
    """The floating nuisances, with a bound at zero for a free factor that alone decides a bin's sign."""
    constraints = model.constraints
    if any(isinstance(c, Free) and c.lower < 0 for c in constraints.values()):
        causes = _uncertain_signs(model)
        by_bin = defaultdict(set)
        for position, sample in enumerate(model.samples):
            if (sample.nominal or causes[position]) and not model.floored_bins[sample.bin]:
                by_bin[sample.bin].add(tuple(causes[position]))
        for first, *others in by_bin.values():
            name = first[0] if len(first) == 1 and not others else None
            if name and isinstance(free := constraints.get(name), Free):
                constraints[name] = replace(free, nominal=max(free.nominal, 0.0), lower=max(free.lower, 0.0))
    return constraints


def rough_shapes(model: CountingData) -> dict[str, Constraint]:
    """`effective_constraints`, with each positive free factor replaced by the sideband that the counts amount to.

    These only steer an integration, which is exact for any choice.
    """
    shapes = effective_constraints(model)
    factors = [e for e in model.effects if isinstance(e, Scale) and e.slopes is None]
    if not any(isinstance(c, Free) and c.lower >= 0 for c in shapes.values()):
        return shapes
    start = {nuisance.name: nuisance.constraint.nominal or 1.0 for nuisance in model.nuisances}
    yields = np.array([0.0 if sample.signal else abs(sample.nominal) for sample in model.samples])
    scaled: dict[str, list[int]] = defaultdict(list)
    for effect in factors:
        yields[list(effect.samples)] *= abs(start.get(effect.source, 1.0))
        scaled[effect.source] += effect.samples
    bins = np.array([sample.bin for sample in model.samples])
    totals = np.bincount(bins, yields, len(model.bins)) + 1e-300
    counts = np.array([bin.observed or 0.0 for bin in model.bins])
    for name, free in shapes.items():
        if isinstance(free, Free) and free.lower >= 0:
            positions = scaled[name]
            share = (np.bincount(bins[positions], yields[positions], len(model.bins)) / totals) ** 2
            if (rate := share @ totals / start[name]) > 1e-200:
                shapes[name] = Sideband(float(share @ counts), float(rate), free.lower, free.upper)
    return shapes
