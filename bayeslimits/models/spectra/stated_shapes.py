"""Shapes as people write them, in a file or in Python: `"flat"`, or a mapping such as `{"gaussian": {...}}`."""

from collections.abc import Mapping
from typing import Any

from bayeslimits._core.checks import finite, parse_number
from bayeslimits._core.messages import refuse_repeats, require_known, shown
from bayeslimits.errors import InputError, located
from bayeslimits.models.counting.formula_terms import parsed
from bayeslimits.models.spectra.shapes import CURVES, Shape

_MOST_PARTS = 50


def as_formula(value: Any, what: str) -> str:
    """The checked text of a number or a formula."""
    if isinstance(value, Mapping | list | tuple) or value is None:
        raise InputError(f"{what} must be a number or a formula, not {shown(value)}")
    return parsed(" ".join(value.split()) if isinstance(value, str) else repr(finite(value, what))).text


def as_shape(stated: Any) -> Shape:
    if isinstance(stated, Shape):
        return stated
    if isinstance(stated, str):
        stated = {stated: {}}
    if not isinstance(stated, Mapping) or len(stated) != 1:
        raise InputError("a shape is 'flat', or one name with its arguments, as in {gaussian: {mean: 0, sigma: 1}}")
    ((name, given),) = stated.items()
    require_known("shape", kind := str(name).casefold(), [*CURVES, "mixture"])
    with located(kind):
        if kind == "mixture":
            return _mixture(given)
        if kind == "table":
            return _table(given)
        if kind == "exponential" and isinstance(given, Mapping) and set(given) == {"scale"}:
            given = {"slope": f"-1 / ({as_formula(given['scale'], 'the scale')})"}
        names = CURVES[kind].arguments
        _require_keys(given, names)
        return Shape(kind, tuple(as_formula(given[name], name) for name in names))


def _require_keys(given: Any, names: tuple[str, ...]) -> None:
    if not isinstance(given, Mapping) or set(given) != set(names):
        found = f"{{{', '.join(map(str, given))}}}" if isinstance(given, Mapping) else shown(given)
        raise InputError(f"it takes the keys {{{', '.join(names)}}}, not {found}")


def _mixture(given: Any) -> Shape:
    if not isinstance(given, list | tuple) or not 0 < len(given) <= _MOST_PARTS:
        raise InputError(f"give a list of up to {_MOST_PARTS} parts, each of the form {{weight: 0.3, shape: flat}}")
    for part in given:
        _require_keys(part, ("weight", "shape"))
    weights = tuple(as_formula(part["weight"], "a weight") for part in given)
    return Shape("mixture", weights, tuple(as_shape(part["shape"]) for part in given))


def _table(given: Any) -> Shape:
    if not isinstance(given, Mapping) or len(given) < 2:
        raise InputError("give the height at two or more points, as in {0: 5, 10: 1}")
    rows = sorted((_number(x, "a point"), _number(y, f"the height at {x}")) for x, y in given.items())
    refuse_repeats("point", (x for x, _ in rows))
    for x, y in rows:
        if y < 0:
            raise InputError(f"the height at {x:g} is {y:g}, but a shape must not be negative")
    return Shape("table", points=tuple(x for x, _ in rows), values=tuple(y for _, y in rows))


def _number(value: Any, what: str) -> float:
    return finite(parse_number(value, what) if isinstance(value, str) else value, what)
