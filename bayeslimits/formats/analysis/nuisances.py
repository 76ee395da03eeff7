"""The named nuisances of an analysis file, which formulas use."""

import math
from collections.abc import Callable

from bayeslimits._core.checks import ordered
from bayeslimits.errors import InputError
from bayeslimits.formats.analysis import schema
from bayeslimits.models.constraints import Constraint, Fixed, Free, Gamma, LogNormal, Normal, Uniform

_FAMILIES = ("normal", "lognormal", "gamma", "flat")


def constraint_of(entry: schema.NuisanceEntry, number: Callable[[str], float] = schema.number) -> Constraint:
    """The nuisance's prior. `number` gives the value of each argument that is written."""
    entry.require_form(*(f"{family} range? group?" for family in _FAMILIES))
    family = next(family for family in _FAMILIES if family in entry.model_fields_set)
    first, second = map(number, getattr(entry, family))
    lower, upper = map(number, entry.range) if entry.range else (-math.inf, math.inf)
    ordered(lower, upper, "the range")
    if family == "flat":
        lower, upper = ordered(max(first, lower), min(second, upper), "the range")
        return Uniform(lower, upper) if math.isfinite(upper - lower) else Free.within(lower, upper)
    if second == 0:
        if not lower <= first <= upper:
            raise InputError(f"the value {first:g} has no uncertainty, and lies outside [{lower:g}, {upper:g}]")
        return Fixed(first)
    if family == "normal":
        return Normal(first, second, lower, upper)
    if family == "gamma":
        return Gamma(first, second, max(lower, 0.0), upper)
    if lower > 0 or upper < math.inf:
        raise InputError("a lognormal cannot be cut to a range; remove the range, or use gamma or normal")
    return LogNormal(first, second)
