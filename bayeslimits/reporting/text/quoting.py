"""The figures that go into a note: three digits at most, and never rounded to look stronger."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from bayeslimits._core.defaults import ONE_SIGMA
from bayeslimits.reporting.text.phrases import MISSING, Digits, bound_text
from bayeslimits.reporting.text.rounding import Direction

if TYPE_CHECKING:
    from bayeslimits.models.parameter import Parameter
    from bayeslimits.results.likelihood import Likelihood
    from bayeslimits.results.summary import Summary

type Side = Literal["upper", "lower"]

WEAKER: dict[Side, Direction] = {"upper": "up", "lower": "down"}
INTERVAL_WORDS = {
    "upper": "upper limit",
    "lower": "lower limit",
    "central": "central interval",
    "shortest": "shortest interval",
    "bound": "sensitivity bound",
}
_UNITS = ("Zero", "One", "Two", "Three", "Four", "Five", "Six", "Seven", "Eight", "Nine")
_TENS = ("", "Ten", "Twenty", "Thirty", "Forty", "Fifty", "Sixty", "Seventy", "Eighty", "Ninety")


@dataclass(frozen=True)
class Quoter:
    """Rounds figures of a distribution of about this `width`, whose numerical error is `error`."""

    width: float
    error: float = 0.0
    integer: bool = False

    def number(self, value: float | None, direction: Direction = "nearest") -> str:
        # `Digits` keeps four digits of its width.
        return Digits(10 * self.width, self.error, self.integer).number(value, direction, error=self.error)

    def limit(self, value: float | None, side: Side) -> str:
        return self.number(value, WEAKER[side])

    def interval(self, ends: Sequence[float] | None) -> str:
        return MISSING if ends is None else f"[{self.limit(ends[0], 'lower')}, {self.limit(ends[1], 'upper')}]"

    def region(self, pieces: Sequence[Sequence[float]] | None) -> str:
        return " ∪ ".join(map(self.interval, pieces or ())) or MISSING


def relation(side: Side, integer: bool) -> str:
    """The sign between the parameter and its limit. An integer's limit is itself allowed."""
    return ("≤≥" if integer else "<>")[side == "lower"]


def limit_of(summary: Summary, side: Side) -> float | None:
    return summary.upper_limit if side == "upper" else summary.lower_limit


def is_one_sided(parameter: Parameter) -> bool:
    """Whether all of the range lies on one side of the insensitive value, as for a rate or a mass."""
    return not parameter.lower < parameter.insensitive_value < parameter.upper


def is_search(likelihood: Likelihood) -> bool:
    """Whether a limit says more than an interval, since the data allow the insensitive end of the range."""
    return likelihood.kind == "open" and is_one_sided(likelihood.parameter)


def quoted_bounds(likelihood: Likelihood) -> list[tuple[Side, float, str]]:
    """The sensitivity bounds that exist, each with its side and its rounded form."""
    sides: tuple[Side, Side] = "lower", "upper"
    found = zip(sides, likelihood.sensitivity_bounds(), strict=True)
    return [(side, x, bound_text(likelihood, x, WEAKER[side])) for side, x in found if x is not None]


def level_name(level: float) -> str:
    """`NinetyFive` for 95%, since a macro's name can hold no digits."""
    if math.isclose(level, ONE_SIGMA):
        return "OneSigma"
    whole, _, decimals = f"{100 * level:.10f}".rstrip("0").partition(".")
    tens, units = divmod(int(whole), 10)
    fraction = "".join(_UNITS[int(digit)] for digit in decimals)
    return _TENS[tens] + _UNITS[units] * bool(units) + f"Point{fraction}" * bool(fraction)


def ordinal_name(position: int) -> str:
    """`One` for the first of a list, `Two` for the second."""
    return "".join(_UNITS[int(digit)] for digit in str(position + 1))
