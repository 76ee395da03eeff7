"""The one place where numbers are rounded for people."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from typing import Literal

type Direction = Literal["nearest", "up", "down"]

_MODES = {"nearest": ROUND_HALF_EVEN, "up": ROUND_CEILING, "down": ROUND_FLOOR}
_CONTEXT = Context(prec=400)


def last_place(width: float, error: float = 0.0, digits: int = 4) -> int:
    """The power of ten of the last digit: `digits` of the `width` at most, and none below the numerical `error`."""
    place = math.floor(math.log10(width)) - digits + 1 if 0 < width < math.inf else 0
    return max(place, math.ceil(math.log10(error))) if error > 0 else place


def pdg_place(uncertainty: float) -> int:
    """The Particle Data Group's rule: two digits of an uncertainty that starts 100 to 354 or 950 to 999, else one."""
    exponent = math.floor(math.log10(uncertainty))
    return exponent - 1 if round(uncertainty / 10.0**exponent, 2) < 3.545 else exponent


def rounded(value: float, place: int, direction: Direction = "nearest") -> str:
    """`value` to the digit at 10**place. An upper limit goes `up` and a lower one `down`, so neither looks stronger."""
    if value == 0 or not math.isfinite(value):
        return "0" if value == 0 else str(value)
    # Thirteen digits, so that 3.0000000000000004 is not rounded up to 3.001.
    exact = Decimal(f"{value:.12e}") if math.log10(abs(value)) - place < 11 else Decimal(repr(float(value)))
    result = exact.quantize(Decimal(1).scaleb(place), _MODES[direction], _CONTEXT)
    if not result:
        return f"{abs(result):f}" if -6 <= place < 0 else "0"
    if -4 <= result.adjusted() < 6 and place < 3:
        return f"{result:f}"
    return f"{result:e}".replace("e+", "e")


def significant(value: float, digits: int, direction: Direction = "nearest") -> str:
    return rounded(value, last_place(abs(value), digits=digits), direction)


def with_uncertainty(value: float, uncertainty: float, error: float = 0.0) -> tuple[str, str]:
    """A value and its uncertainty by the Particle Data Group's rule."""
    place = max(pdg_place(uncertainty), last_place(uncertainty, error)) if uncertainty > 0 else last_place(abs(value))
    return rounded(value, place), rounded(uncertainty, place)


def level_text(level: float) -> str:
    """`90%`, or `68.27%` for one sigma."""
    digits = 4 if level < 0.999 else 2 + math.floor(-math.log10(1 - level))
    return f"{100 * level:.{max(digits, 4)}g}%"
