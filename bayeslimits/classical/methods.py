"""Classical confidence intervals for a model's own data."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, cast

import numpy as np

from bayeslimits._core import checks
from bayeslimits.classical.averaging import FOR_A_RESULT, SOLVERS, averaged_limits
from bayeslimits.classical.recipes import SIDES, constructed, require_setup, require_within_profile, speaking_of
from bayeslimits.classical.result import Classical
from bayeslimits.classical.setups import observed_data
from bayeslimits.errors import InputError, NoAnswerError, unknown
from bayeslimits.inference.fit import as_model
from bayeslimits.inference.profile import profile
from bayeslimits.inference.toys.generate import Toys
from bayeslimits.inference.toys.interval_rules import IntervalRule
from bayeslimits.models.base import Model
from bayeslimits.models.counting.description import Counting
from bayeslimits.models.parameter import Parameter
from bayeslimits.results.likelihood import Likelihood

__all__ = ["Classical", "classical"]

# Of a construction that is solved to rounding, relative to its largest figure.
_ROUNDING = 1e-12
_NOTICEABLE_SHARE = 1e-6


def classical(
    model: Any, method: str, levels: Iterable[float | str] | float | str | None = None, *, poi: str | None = None
) -> tuple[Classical, ...]:
    """One result for each level, by default the model's. A method that does not apply raises `NotApplicableError`.

    >>> import bayeslimits as bl
    >>> round(classical(bl.Poisson(3), "garwood", 0.9)[0].upper_limit, 2)
    6.68
    """
    if method not in SIDES:
        raise unknown("classical method", method, SIDES)
    stated = as_model(model, poi)
    chosen = [checks.level(level) for level in checks.listed(stated.levels if levels is None else levels)]
    if not chosen:
        raise InputError("a classical interval needs at least one level")
    model = stated.continuous()
    with speaking_of(method):
        if method == "likelihood-ratio":
            require_within_profile(max(chosen))
            likelihood = profile(model)
            rows = [_likelihood_ratio(likelihood, level) for level in chosen]
        else:
            require_setup(model, method)
            rows = [(_hybrid if method in SOLVERS else _construction)(model, method, level) for level in chosen]
        if all(row.interval is None and row.upper_limit is None for row in rows):
            raise NoAnswerError(rows[0].notes[0])
    return tuple(replace(row, notes=(*row.notes, *_range_notes(row, stated.parameter))) for row in rows)


def _construction(model: Model, method: str, level: float) -> Classical:
    data = observed_data(model)
    ends = {side: np.ravel(constructed(model, method, side, level, data)).tolist() for side in SIDES[method]}
    (lower, upper), notes = ends["both"], []
    if method == "root-n" and lower == upper:
        notes.append("root-n gives an interval of no width when nothing is observed; do not quote it")
    if method == "feldman-cousins" and isinstance(model, Counting) and math.isfinite(model.parameter.upper):
        notes.append(f"feldman-cousins ranks the counts as if {model.parameter.name} had no upper bound")
    limits = ends.get("lower", [None, None])[0], ends.get("upper", [None, None])[1]
    return Classical(method, level, (lower, upper), *limits, _ROUNDING * max(abs(lower), abs(upper)), tuple(notes))


def _hybrid(model: Model, method: str, level: float) -> Classical:
    data = cast(Toys, observed_data(model))
    found = averaged_limits(model, method, level, data, FOR_A_RESULT)
    limit, bound, notes = float(found.limits[0]), model.parameter.lower, []
    if found.too_far_out[0]:
        raise NoAnswerError(
            "has no trustworthy limit: its average depends on nuisances more than 7 sigma from their stated values, "
            "as when the count lies far below a well-known background. The method bayes follows them there"
        )
    if not found.converged[0]:
        raise NoAnswerError("has no trustworthy limit: its average over the nuisances does not settle to within 1%")
    if math.isnan(limit):
        # CLs is blind to a deficit, so only a vanishing sensitivity leaves it without a limit too.
        relative = found if method == "cls" else averaged_limits(model, "cls", level, data, FOR_A_RESULT)
        cause = "so few events are too unlikely even without a signal"
        if relative.converged[0] and np.isnan(relative.limits[0]):
            cause = "the sensitivity is too often zero"
        return Classical(method, level, None, None, None, 0.0, (f"{method} has no {100 * level:.6g}% limit: {cause}",))
    if found.left_out > _NOTICEABLE_SHARE:
        notes.append(f"{method} leaves out the part of the nuisances' priors where signal or background is negative")
    interval = (bound, limit) if limit >= bound else None
    return Classical(method, level, interval, None, limit, float(found.errors[0]), tuple(notes))


def _likelihood_ratio(likelihood: Likelihood, level: float) -> Classical:
    pieces = IntervalRule("central", level).pieces(likelihood)
    lower, upper = pieces[0][0], pieces[-1][1]
    limits: tuple[float | None, float | None] = None, None
    notes = ["likelihood-ratio intervals are approximate, and undercover at small counts"]
    if not isinstance(likelihood.model, Counting):
        notes.clear()
    if level > 0.5:
        limits = IntervalRule("lower", level).of(likelihood)[0], IntervalRule("upper", level).of(likelihood)[1]
    if math.isinf(lower) or math.isinf(upper):
        notes.append("likelihood-ratio finds no end on one side, because the likelihood does not fall far enough")
    error = max(_crossing_error(likelihood, end) for end in (*chain(*pieces), *limits) if end is not None)
    return Classical("likelihood-ratio", level, (lower, upper), *limits, error, tuple(notes), pieces)


def _crossing_error(likelihood: Likelihood, end: float) -> float:
    """The errors of the curve at the crossing and at its peak, over its slope."""
    if not likelihood.parameter.lower < end < likelihood.parameter.upper:
        return 0.0
    # The slope is that of the nearest peak, which may be far narrower than the distance to the highest.
    step = 1e-4 * math.copysign(min(abs(likelihood.estimate - end), likelihood.width), likelihood.estimate - end)
    at_end, further_in = likelihood.curve(np.array([end, end + step]))
    misfit = likelihood.curve.error_at(np.array([end, likelihood.estimate])).sum()
    return float(misfit * abs(step / (further_in - at_end))) + _ROUNDING * abs(end)


def _range_notes(row: Classical, parameter: Parameter) -> Iterator[str]:
    name, (lower, upper) = parameter.name, row.interval or (parameter.lower, parameter.upper)
    is_empty = {
        "interval": upper < parameter.lower or lower > parameter.upper,
        "upper limit": row.upper_limit is not None and row.upper_limit < parameter.lower,
        "lower limit": row.lower_limit is not None and row.lower_limit > parameter.upper,
    }
    if empty := next((what for what, found in is_empty.items() if found), None):
        yield (
            f"{row.method} is unphysical at {100 * row.level:.4g}%: its {empty} excludes every value that {name} "
            "can take, so it is known to be one of the statements that miss"
        )
    elif lower < parameter.lower or upper > parameter.upper:
        yield f"{row.method} reaches unphysical values outside the range of {name}, and is not cut to it"
    if parameter.integer:
        yield f"the classical methods treat {name} as continuous; their intervals hold for the whole values within them"
