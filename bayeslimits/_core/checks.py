"""Checks on the numbers that users hand in, and the text forms of numbers and levels."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeslimits.errors import InputError

type Array = NDArray[Any]
type ArrayFunction = Callable[[Array], Array]

MAX_COUNT = 1e12
"""The largest count that is accepted."""
_CANCELLED = 1e-12
"""A sum below this share of its largest term is rounding error."""

_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)", re.IGNORECASE | re.ASCII)


def real(value: object, what: str) -> float:
    """`value` as a float that may be infinite, but not NaN."""
    if isinstance(value, bool) or not isinstance(value, Real) or value != value:
        raise InputError(f"{what} must be a number, not {value!r}")
    try:
        return float(value)
    except OverflowError:
        raise InputError(f"{what} is too large for a floating-point number") from None


def finite(value: object, what: str) -> float:
    if math.isinf(number := real(value, what)):
        raise InputError(f"{what} must be finite, not {number}")
    return number


def non_negative(value: object, what: str) -> float:
    if (number := finite(value, what)) < 0:
        raise InputError(f"{what} must not be negative, but is {number:.15g}")
    return number


def positive(value: object, what: str) -> float:
    if (number := finite(value, what)) <= 0:
        raise InputError(f"{what} must be above zero, but is {number:.15g}")
    return number


def count(value: object, what: str) -> int:
    number = non_negative(value, what)
    if not number.is_integer():
        raise InputError(f"{what} must be a whole number of events, not {number:.15g}")
    if number > MAX_COUNT:
        raise InputError(f"{what} is {number:.15g}, past the limit of {MAX_COUNT:g} events")
    return int(number)


def ordered(lower: object, upper: object, what: str) -> tuple[float, float]:
    low, high = real(lower, f"the lower end of {what}"), real(upper, f"the upper end of {what}")
    if low >= high:
        raise InputError(f"{what} is empty: its lower end {low:.15g} is not below its upper end {high:.15g}")
    return low, high


def total(terms: Sequence[float]) -> float:
    """The sum, which is exactly zero where the terms cancel but for rounding."""
    result = sum(terms)
    return 0.0 if abs(result) < _CANCELLED * max(map(abs, terms), default=0.0) else result


def whole(value: object, what: str, least: int, most: int) -> int:
    """`value` as an int within these bounds. A float is refused, even if it is whole."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{what} must be a whole number from {least} to {most}, not {value!r}")
    return int(value)


def check_seed(seed: int) -> int:
    return whole(seed, "the seed", 0, 2**63 - 1)


def listed(given: Any) -> list[Any]:
    """The items of a collection; anything else is one item."""
    return list(given) if isinstance(given, list | tuple | set | frozenset | np.ndarray | Iterator) else [given]


def plain_minus(text: str) -> str:
    """The text with ASCII minus signs, where a copy from a paper has typographic ones."""
    return text.replace("\N{MINUS SIGN}", "-").replace("\N{EN DASH}", "-")


def is_number(text: str) -> bool:
    """Whether `parse_number` accepts the text."""
    return bool(_NUMBER.fullmatch(plain_minus(text).strip()))


def parse_number(text: str, what: str) -> float:
    """A decimal number or `inf`, with an ASCII or a typographic minus."""
    if not is_number(text):
        raise InputError(f"{what} must be a number such as 1.5 or 2e-3, not {text!r}")
    return float(plain_minus(text).strip())


def level(value: float | str) -> float:
    """A probability from `0.9`, `"90%"` or `"1sigma"` (two-sided)."""
    if isinstance(value, str):
        text = value.strip().lower().replace("σ", "sigma")
        what = "a level (0.9, 90% or 1sigma)"
        if text.endswith("sigma"):
            probability = math.erf(parse_number(text.removesuffix("sigma"), what) / math.sqrt(2))
        elif text.endswith("%"):
            probability = parse_number(text.removesuffix("%"), what) / 100
        else:
            probability = parse_number(text, what)
    else:
        probability = finite(value, "a level")
    if not 0 < probability < 1:
        raise InputError(f"a level must lie between 0 and 1, as in 0.9, 90% or 1sigma; {value!r} does not")
    return probability
