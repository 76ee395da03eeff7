"""The values of the parameter and of the nuisances that stand for the model before the fit, and after it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import NotApplicableError
from bayeslimits.inference.toys.free_factors import free_factors
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Free

_LARGEST_VALUE = 1e140
"""This stands in for an infinite parameter, whose product with a zero would be undefined."""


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
    """The samples are averaged over `centre`, and the band is that of `spread`. `signal` is for a line on top."""

    centre: Points
    spread: Points
    signal: float | None


def from_priors(model: Model, held: Mapping[str, float], number: int, rng: np.random.Generator) -> list[Points]:
    """Without signal: the stated values, and draws from the priors. The nuisances in `held` do not vary."""
    stated = np.array([held.get(name, own.nominal) for name, own in model.constraints.items()], dtype=float)[:, None]
    drawn, even = np.repeat(stated, number, axis=1), (np.arange(number) + 0.5) / number
    for row, (name, constraint) in enumerate(model.constraints.items()):
        if name not in held:
            drawn[row] = rng.permutation(constraint.quantiles(even))
    null = model.parameter.insensitive_value
    return [Points(np.zeros(own.shape[1]), own).at(null) for own in (stated, drawn)]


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
