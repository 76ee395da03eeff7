"""How many digits a figure gets, and which way it is rounded.

There are two precisions. A terminal shows up to four digits of a distribution's width, rounded to the nearest. A
figure that is `quoted`, in a report or a notebook, has up to three, and a limit is rounded so that it never looks
stronger than it is. Neither shows a digit that the numerical error puts in doubt.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal, Self

from bayeslimits.models.parameter import Parameter
from bayeslimits.reporting.text.prose import MISSING
from bayeslimits.reporting.text.rounding import Direction, last_place, rounded, significant
from bayeslimits.results.summary import Summary

type Side = Literal["upper", "lower"]
type Ends = Sequence[float]

WEAKER: dict[Side, Direction] = {"upper": "up", "lower": "down"}
BRIEF = 3
"""The digits of a quoted figure, and of one in a table whose rows are only compared with each other."""
_NOISE = 1e-8
"""A value below this share of the width is rounding noise about zero, and gets no digits of its own."""


@dataclass(frozen=True)
class Digits:
    """Formats the figures of a distribution of about this `width`, whose numerical error is `error`.

    A half-life or a mass scale is bounded from below, and its width is that of a tail that the data do not see. So
    its figures are `relative`: none has fewer digits than its own size calls for.
    """

    width: float
    error: float = 0.0
    integer: bool = False
    quoted: bool = False
    most: int = 4
    relative: bool = False

    def number(self, value: float | None, side: Side | None = None, error: float | None = None) -> str:
        """Format one figure. A limit has a `side`, and `error` is the figure's own, if that is known."""
        if value is None:
            return MISSING
        own = self.error if error is None else error
        width = min(self.width, abs(value) or self.width) if self.relative else self.width
        place = last_place(width, own, BRIEF if self.quoted else self.most)
        # A small value, or an error of a few per cent, must still leave two digits.
        if (self.quoted or error is not None) and _NOISE * width < abs(value) < math.inf:
            place = min(place, last_place(max(abs(value), 10 * own), digits=2))
        return rounded(value, 0 if self.integer else place, WEAKER[side] if side and self.quoted else "nearest")

    def interval(self, ends: Ends | None, errors: Sequence[float | None] | None = (None, None)) -> str:
        if ends is None or errors is None:
            return MISSING
        return f"[{self.number(ends[0], 'lower', errors[0])}, {self.number(ends[1], 'upper', errors[1])}]"

    def region(self, pieces: Sequence[Ends] | None, errors: Sequence[Ends] | None = None) -> str:
        """Format a union of intervals."""
        texts = map(self.interval, pieces or (), errors) if errors else map(self.interval, pieces or ())
        return (" ∪ " if self.quoted else " + ").join(texts) or MISSING


class SummaryText:
    """The figures of a `Summary`, each to the digits that its own error supports."""

    def __init__(self, summary: Summary, integer: bool = False, quoted: bool = True, relative: bool = False) -> None:
        self._summary, self._errors = summary, summary.errors
        self.digits = Digits(_width(summary), integer=integer, quoted=quoted, relative=relative)

    @classmethod
    def of(cls, summary: Summary, parameter: Parameter, quoted: bool = True) -> Self:
        """With the digits that suit this parameter."""
        return cls(summary, parameter.integer, quoted, is_relative(parameter))

    def limit(self, side: Side) -> str:
        return self.digits.number(limit_of(self._summary, side), side, limit_of(self._errors, side) or 0.0)

    def central(self) -> str:
        return self.digits.interval(self._summary.central, self._errors.central)

    def symmetric(self) -> str:
        return self.digits.interval(self._summary.symmetric, self._errors.symmetric)

    def shortest(self) -> str:
        return self.digits.region(self._summary.shortest_pieces, self._errors.shortest_pieces)

    def moments(self) -> str:
        found, errors, real = self._summary, self._errors, Digits(self._summary.sd or self.digits.width)
        mode = self.digits.number(found.mode, error=errors.mode or 0.0)
        median = self.digits.number(found.median, error=errors.median or 0.0)
        mean, sd = real.number(found.mean, error=errors.mean), real.number(found.sd, error=errors.sd)
        return f"mode {mode}, median {median}, mean {mean}, sd {sd}"


def is_relative(parameter: Parameter) -> bool:
    """Whether the parameter is positive and bounded from below, so that its figures may span decades."""
    return parameter.limit_side == "lower" and parameter.lower >= 0


def _width(summary: Summary) -> float:
    """The width of the central interval or, if there are several peaks, of the region that they fill."""
    pieces = summary.shortest_pieces or ()
    if summary.central and len(pieces) < 2:
        return summary.central[1] - summary.central[0]
    return sum(end - start for start, end in pieces) or abs((summary.upper_limit or 0.0) - (summary.median or 0.0))


def limit_of(figures: object, side: Side) -> float | None:
    """The `upper_limit` or the `lower_limit` of anything that has both."""
    return getattr(figures, f"{side}_limit")


def spread(figures: Iterable[float | None]) -> float:
    """The distance between the least and the greatest of the finite figures."""
    finite = [x for x in figures if x is not None and math.isfinite(x)]
    return max(finite, default=0.0) - min(finite, default=0.0)


def error_text(error: float | None, beside: str = MISSING) -> str:
    """An error to one digit. One below a tenth of the last digit of the figure `beside` it is only bounded."""
    if error is None:
        return MISSING
    return negligible(error, beside) or significant(error, 1, "up")


def negligible(error: float, figure: str) -> str:
    """A bound such as `<0.0001`, if the error is under a tenth of the figure's last digit; and otherwise nothing."""
    if figure in (MISSING, "0") or not error or not isinstance(place := Decimal(figure).as_tuple().exponent, int):
        return ""
    return f"<{significant(10.0 ** (place - 1), 1)}" if error < 10.0 ** (place - 1) else ""
