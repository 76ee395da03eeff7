"""The nuisances that can take a counting model's signal to zero, and so keep its likelihood from falling."""

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from scipy import special

from bayeslimits.models.constraints import Constraint, Gamma, LogNormal, Normal, Sideband
from bayeslimits.models.counting.data import CountingData
from bayeslimits.models.counting.effects import Effect, Scale, Shift, Table
from bayeslimits.models.counting.formula import Formula
from bayeslimits.models.counting.positivity import rough_shapes
from bayeslimits.models.counting.templates import BinErrors, Morph

_VANISHED = 1e-4
"""A signal has vanished when this share is left, which hides a strength well past the nearer cut-off."""
_NEGLIGIBLE = 1e-13
"""A chance below this moves no figure. It is that of a Gaussian 6.5 standard deviations from zero."""
_COMPARABLE = 1e-3
"""Nuisances are named if their chance is at least this share of the largest."""
_FAR_OUT, _GROWTH = (1e40, 1e60), 1.1
"""A formula grows if it gains this factor between these values, which lie beyond any physical scale."""


def vanishing_factors(model: CountingData) -> dict[str, Constraint]:
    """The nuisances that are likeliest to take the signal to zero, the likeliest first."""
    formulas = {value.name for value in model.derived if _grows(model, value.function)}
    signals = {position for position, sample in enumerate(model.samples) if sample.signal and sample.nominal}
    signals.update(p for e in model.effects if isinstance(e, Scale) and e.source in formulas for p in e.samples)
    # A free factor that a control region measures counts as that measurement.
    shapes, found = rough_shapes(model), defaultdict(list)
    for effect in model.effects:
        for source, zero in _zeros(model, effect, signals):
            if source in shapes:
                found[source].append(_chance(shapes[source], zero))
    chances = {name: min(own) for name, own in found.items()}
    least = max(_NEGLIGIBLE, _COMPARABLE * max(chances.values(), default=0.0))
    stated = model.constraints
    return {name: stated[name] for name in sorted(chances, key=lambda name: -chances[name]) if chances[name] >= least}


def _grows(model: CountingData, function: Formula | Table) -> bool:
    """Whether it may grow with the parameter. A signal that fades or levels off is itself the cause of a long tail."""
    name, stated = model.parameter.name, {own.name: own.constraint.nominal for own in model.nuisances}
    if name not in function.used or isinstance(function, Table) or not set(function.arguments) <= {name, *stated}:
        return name in function.used
    with np.errstate(all="ignore"):
        near, far = (np.abs(function.evaluate(stated | {name: np.array([-x, x])}, np)) for x in _FAR_OUT)
    is_allowed = np.isinf([model.parameter.lower, model.parameter.upper])
    return not is_allowed.any() or bool((is_allowed & ~(np.isfinite(far) & (far <= _GROWTH * near))).any())


def _zeros(model: CountingData, effect: Effect, signals: set[int]) -> Iterator[tuple[str, float]]:
    """Each source of the effect, with the values at which a signal sample has no yield."""
    rows = (row for row, position in enumerate(effect.samples) if position in signals)
    if isinstance(effect, Scale | Shift):
        yield from ((effect.source, _zero_of(model, effect, row)) for row in rows)
    elif isinstance(effect, BinErrors):
        yield from ((effect.sources[row], -1 / effect.errors[row]) for row in rows if effect.errors[row])
    elif isinstance(effect, Morph) and not effect.normalised and signals.intersection(effect.samples):
        # The whole template must reach its floor, and the last bin to do so decides.
        is_filled = effect.template.array > 0
        for side, changes in ((-1, effect.down.array), (1, effect.up.array)):
            losses = np.min(-changes[:, is_filled] / effect.template.array[is_filled], axis=1, initial=math.inf)
            for source, loss in zip(effect.sources, losses * effect.scales, strict=True):
                if 0 < loss < math.inf:
                    yield source, side / loss


def _zero_of(model: CountingData, effect: Scale | Shift, row: int) -> float:
    """The value of the effect's source at which one of its samples has no yield; infinite if there is none."""
    if isinstance(effect, Shift):
        loss, side = max((-effect.down[row], -1), (-effect.up[row], 1))
        return side * model.samples[effect.samples[row]].nominal / loss if loss > 0 else math.inf
    if isinstance(effect, Scale) and effect.slopes:
        return -1 / effect.slopes[row] if effect.slopes[row] else math.inf
    return 0.0


def _chance(constraint: Constraint, zero: float) -> float:
    """Roughly, the prior probability of a value so near to `zero` that the signal has vanished."""
    margin = _VANISHED * abs(constraint.nominal - zero)
    if math.isinf(zero) or not constraint.lower - margin <= zero <= constraint.upper + margin:
        return 0.0
    match constraint:
        case Normal(mean, sd):
            return margin / sd * math.exp(-(((zero - mean) / sd) ** 2) / 2)
        case Gamma() | Sideband():
            return float(special.gammainc(constraint.shape, constraint.shape * _VANISHED))
        case LogNormal():
            return float(special.ndtr(math.log(_VANISHED) / constraint.log_sd + constraint.log_sd / 2))
    return _VANISHED
