"""The values of the parameter and of the nuisances that stand for the model before the fit, and after it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import NotApplicableError
from bayeslimits.inference.toys.free_factors import free_factors
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Free
from bayeslimits.studies.stacking.result import BAND

_LARGEST_VALUE = 1e140
"""This stands in for an infinite parameter, whose product with a zero would be undefined."""
_ROUNDING = 1e-10
"""A total that moves by less than this share has not moved."""


@dataclass(frozen=True, eq=False)
class Points:
    """Values of the parameter (points,) and of the nuisances (nuisances, points), in the order of `floating`."""

    values: Array
    nuisances: Array

    def at(self, value: float) -> Points:
        return replace(self, values=np.full(len(self.values), np.clip(value, -_LARGEST_VALUE, _LARGEST_VALUE)))

    def thinned(self, most: int) -> Points:
        chosen = np.arange(number := min(most, len(self.values))) * len(self.values) // number
        return Points(self.values[chosen], self.nuisances[:, chosen])


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The samples are averaged over `centre`, and `signal` is for a line on top.

    The band is that of the same points. If there is only one, `variations` has pairs of points on either side of it.
    """

    centre: Points
    signal: float | None
    variations: Points | None = None

    def band(self, totals: Callable[[Points], Array], at_centre: Array) -> tuple[Array, Array]:
        """The lower and the upper end, from the totals (places, points) at `centre`, and at any other points."""
        if self.variations is None:
            lower, upper = np.quantile(at_centre, BAND, axis=1)
            return lower, upper
        shifts = np.nan_to_num(totals(self.variations) - at_centre).reshape(len(at_centre), -1, 2)
        shifts[np.abs(shifts) < _ROUNDING * np.abs(at_centre)[:, :, None]] = 0
        below, above = (np.linalg.norm(own.max(axis=2).clip(min=0), axis=1) for own in (-shifts, shifts))
        return (at_centre[:, 0] - below).clip(min=0), at_centre[:, 0] + above


def as_stated(model: Model, held: Mapping[str, float], signal: float | None) -> Ensemble:
    """The stated values, with each nuisance in turn at the ends of its prior's central 68%, unless it is `held`."""
    stated = np.array([held.get(name, own.nominal) for name, own in model.constraints.items()], dtype=float)[:, None]
    varied = [(row, name, own) for row, (name, own) in enumerate(model.constraints.items()) if name not in held]
    # Nuisances that act on one bin each can move together, as long as their bins differ.
    taken, pairs = Counter[frozenset[int]](), {}
    for _, name, _ in varied:
        if len(reach := model.reach_of(name)) == 1:
            pairs[name] = taken[reach]
            taken[reach] += 1
    others = (name for _, name, _ in varied if name not in pairs)
    pairs |= dict(zip(list(others), count(max(taken.values(), default=0)), strict=False))
    moved = np.repeat(stated, 2 * (1 + max(pairs.values(), default=0)), axis=1)
    for row, name, constraint in varied:
        moved[row, 2 * pairs[name] : 2 * pairs[name] + 2] = constraint.quantiles(np.array(BAND))
    centre, around = (Points(np.zeros(x.shape[1]), x).at(model.parameter.insensitive_value) for x in (stated, moved))
    return Ensemble(centre, signal, around)


def free_values(model: Model, posterior: Points | None) -> tuple[dict[str, float], str]:
    """Where the nuisances without a prior are before the fit, with a sentence that says so.

    A factor that starts from one scales a simulation, which is shown as it stands. Any other start means nothing.
    """
    free = {name: own for name, own in model.constraints.items() if isinstance(own, Free)}
    others = {name: own.insensitive_value for name in free if (own := model.declared(name))}
    unscaled = {name: 1.0 for name, own in free.items() if own.nominal == 1 and name not in others}
    unscaled = {} if model.spectra else unscaled
    left = [name for name in free if name not in unscaled | others]
    fitted, origin = dict[str, float](), "fitted"
    if left and posterior:
        fitted = dict(zip(model.constraints, np.median(posterior.nuisances, axis=1).tolist(), strict=True))
    elif left:
        try:
            factors = free_factors(model, [model.parameter.insensitive_value], controls_first=True)
            fitted = {factor.name: factor.value for factor in factors}
        except NotApplicableError:
            origin = "starting"
    held = unscaled | others | {name: fitted.get(name, free[name].nominal) for name in left}
    if unscaled and left:
        return held, f"Free factors are held at one, or at their {origin} values if they do not start from one."
    return (
        held,
        "Free factors are held at one."
        if unscaled
        else f"Free factors are held at their {origin} values." * bool(left),
    )
