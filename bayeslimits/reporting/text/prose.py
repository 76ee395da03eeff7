"""Text that is written once and set in any medium. A plain string in it is never read as markup."""

import html
import re
from collections.abc import Iterable
from dataclasses import dataclass

from bayeslimits.models.labels import Label
from bayeslimits.models.parameter import Parameter
from bayeslimits.priors.change_of_variable import Variable

type Quantity = Parameter | Variable | Label

MISSING = "-"
EXPONENT_IN_UNIT = re.compile(r"(?<=[A-Za-z)])\^(-?\d+)(?![\d./])")
POWER_OF_TEN = re.compile(r"(?<=\d)e\+?(-?)0*(\d+)")
_LEADING_POWER = re.compile(r"1e\+?(-?\d+)(?![\d.])")
_FIGURE = re.compile(r"(?<![^\s(\[])([-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?%?)(?=[\s,;)\]]|\.?$|\.\s)")
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class Number:
    """Rounded figures, such as `1.2e-9` or `[0, 3.3]`. With a `macro`, a note can quote them by that name."""

    text: str
    macro: str = ""


@dataclass(frozen=True)
class Symbol:
    """A parameter or a variable: its label where mathematics can be set, and otherwise its name."""

    quantity: Quantity


type Piece = str | Number | Symbol
type Prose = Piece | tuple[Prose, ...]


def pieces(prose: Prose) -> list[Piece]:
    return [piece for part in prose for piece in pieces(part)] if isinstance(prose, tuple) else [prose]


def one_line(text: str) -> str:
    """With a space for each line break or other control character."""
    return "".join(character if character.isprintable() else " " for character in text)


def unit_of(quantity: Quantity, form: str = " {}") -> str:
    """The unit within `form`, with `eV^2` as eV² and `1e-27/yr` as 10⁻²⁷/yr, or nothing if there is none."""
    unit = EXPONENT_IN_UNIT.sub(lambda match: match[1].translate(_RAISED), quantity.unit)
    if power := _LEADING_POWER.match(unit):
        unit = "× " * (form == " {}") + f"10{power[1].translate(_RAISED)}{unit[power.end() :]}"
    return form.format(unit) if unit else ""


def titled(quantity: Quantity) -> Prose:
    """The symbol and the unit, for a caption."""
    return Symbol(quantity), unit_of(quantity, ", in {}")


def numbers(*texts: str) -> tuple[Prose, ...]:
    return tuple(map(Number, texts))


def stated(value: float, macro: str = "") -> Number:
    """A number from the input, with all the digits that it is likely to have been given with."""
    return Number(f"{value:.12g}", macro)


def with_numbers(text: str) -> Prose:
    """The library's own words, with each number in them marked, so that its sign and its power of ten are typeset."""
    return tuple(Number(part) if place % 2 else part for place, part in enumerate(_FIGURE.split(text)))


def spaced(parts: Iterable[Prose]) -> Prose:
    return tuple((" " * bool(place), part) for place, part in enumerate(parts))


def listing(items: list[Prose]) -> Prose:
    """`a, b and c`."""
    joints = ["", *[", "] * (len(items) - 2), " and "]
    return tuple(zip(joints, items, strict=False))


def counted(number: int, noun: str, macro: str = "") -> Prose:
    return Number(str(number), macro), f" {noun}{'s' * (number != 1)}"


def as_text(prose: Prose) -> str:
    def text(piece: Piece) -> str:
        return piece.text if isinstance(piece, Number) else piece.quantity.name if isinstance(piece, Symbol) else piece

    return one_line("".join(map(text, pieces(prose))))


def as_html(prose: Prose) -> str:
    def markup(piece: Piece) -> str:
        text = html.escape(as_text(piece))
        if isinstance(piece, Number):
            text = POWER_OF_TEN.sub(r"×10<sup>\1\2</sup>", text).replace("-", "−")
            return f'<span class="number">{text}</span>'
        return f"<var>{text}</var>" if isinstance(piece, Symbol) else text

    return "".join(map(markup, pieces(prose)))
