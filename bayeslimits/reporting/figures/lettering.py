"""Names, units and numbers as text for matplotlib. A user's words are never read as mathematics."""

import re

from bayeslimits.reporting.text.labels import label_parts
from bayeslimits.reporting.text.prose import EXPONENT_IN_UNIT, Quantity, one_line

_POWER_IN_UNIT = re.compile(r"^1e([-+]?\d+)(?![\d.])")


def literal(text: str) -> str:
    return one_line(text).replace("$", r"\$")


def shortened(name: str, longest: int = 38) -> str:
    """Cut a long name in the middle, since generated names differ at their ends."""
    half = longest // 2
    return literal(name if len(name) <= longest else f"{name[: half - 1]}…{name[-half:]}")


def symbol(quantity: Quantity) -> str:
    if not quantity.label:
        return literal(quantity.name)
    return "".join(f"${part}$" if place % 2 else literal(part) for place, part in enumerate(label_parts(quantity)))


def labelled_name(quantity: Quantity, longest: int = 38) -> str:
    """The label, or else the name, which may be cut."""
    return symbol(quantity) if quantity.label else shortened(quantity.name, longest)


def unit_text(unit: str) -> str:
    return _POWER_IN_UNIT.sub(
        lambda found: f"$10^{{{int(found[1])}}}$", EXPONENT_IN_UNIT.sub(r"$^{\1}$", literal(unit))
    )


def number_text(number: str) -> str:
    """A rounded number, with its power of ten typeset."""
    return re.sub(r"e(-?\d+)", r"$\\times 10^{\1}$", number).replace("-", "−").replace("^{−", "^{-")


def amount(number: str, quantity: Quantity) -> str:
    times = "× " * bool(_POWER_IN_UNIT.match(quantity.unit))
    return f"{number_text(number)} {times}{unit_text(quantity.unit)}".rstrip()
