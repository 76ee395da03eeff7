"""What in a counting model's description can give its likelihood a second peak.

If every bin's mean is monotonic in a nuisance, a count is matched at no more than one value of it. A mean that turns
round, or folds, can match the count on either side of the turn. So this looks for variations that go the same way, for
effects that pull one bin both ways, for formulas of unknown shape, and for yields that can change sign.
"""

from __future__ import annotations

import math
from collections import defaultdict

from bayeslimits.models.constraints import Constraint, Normal
from bayeslimits.models.counting.data import CountingData
from bayeslimits.models.counting.effects import CorrelatedShift, LogScale, Scale, Shift
from bayeslimits.models.counting.formula import Formula
from bayeslimits.models.counting.positivity import effective_constraints
from bayeslimits.models.structure import Folding

_LOPSIDED = 3.0
"""The interpolation between two variations that differ by more than this factor can overshoot the smaller one."""
_REACH = 4.0
"""A Gaussian nuisance is taken to reach this many standard deviations."""


def folding_of(model: CountingData) -> Folding:
    floating = effective_constraints(model)
    lowest = {n.name: _lowest(floating.get(n.name, n.constraint)) for n in model.nuisances}
    lowest[model.parameter.name] = model.parameter.lower
    wild, pulls = _formulas(model, lowest)
    turning: set[str] = set()
    lopsided: set[str] = set()
    changes_sign = False
    directions: dict[tuple[str, int], set[bool]] = defaultdict(set)
    for effect in model.effects:
        if isinstance(effect, CorrelatedShift):
            turning.update(effect.sources if any(effect.quadratic) else ())
            continue
        behind = pulls.get(effect.source, {effect.source: True})
        for position, (down, up) in zip(effect.samples, _changes(effect), strict=True):
            sample = model.samples[position]
            rises = (up - down) * (1 if isinstance(effect, Shift) else sample.nominal) > 0
            for name, follows in behind.items() if up or down else ():
                (seen := directions[name, sample.bin]).add(rises == follows)
                if down * up > 0 or len(seen) > 1:
                    turning.add(name)
                elif max(abs(down), abs(up)) > _LOPSIDED * min(abs(down), abs(up)):
                    lopsided.add(name)
            if isinstance(effect, Shift):
                changes_sign |= _REACH * max(abs(down), abs(up)) > abs(sample.nominal)
            elif isinstance(effect, Scale) and effect.source not in pulls:
                changes_sign |= lowest.get(effect.source, 0) * abs(up) < (-1 if effect.slopes else 0)
    smooth, turns, any_shape = (frozenset(own & floating.keys()) for own in (turning | lopsided, turning, wild))
    return Folding(smooth, turns, any_shape, changes_sign)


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


def _changes(effect: Scale | LogScale | Shift) -> list[tuple[float, float]]:
    """For each sample, numbers with the signs and relative sizes of its changes at -1 and at +1."""
    if isinstance(effect, Scale):
        return [(-slope, slope) for slope in effect.slopes or [1.0] * len(effect.samples)]
    measure = math.log if isinstance(effect, LogScale) else float
    return [(measure(down), measure(up)) for down, up in zip(effect.down, effect.up, strict=True)]
