"""The figures of a `Summary` as text, each to the digits that its own error supports."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from bayeslimits.reporting.text.phrases import MISSING, Digits
from bayeslimits.reporting.text.quoting import WEAKER, Quoter, Side, limit_of
from bayeslimits.reporting.text.rounding import significant
from bayeslimits.results.summary import Summary


@dataclass(frozen=True)
class SummaryText:
    """Four digits of the posterior's width. If `quoted`, as in a note: three, and never rounded to look stronger."""

    summary: Summary
    integer: bool = False
    quoted: bool = True

    def limit(self, side: Side) -> str:
        return self.number(limit_of(self.summary, side), getattr(self.summary.errors, f"{side}_limit"), side)

    def central(self) -> str:
        return self.interval(self.summary.central, self.summary.errors.central)

    def symmetric(self) -> str:
        return self.interval(self.summary.symmetric, self.summary.errors.symmetric)

    def shortest(self) -> str:
        pieces = zip(self.summary.shortest_pieces or (), self.summary.errors.shortest_pieces or (), strict=True)
        return (" ∪ " if self.quoted else " + ").join(self.interval(*piece) for piece in pieces) or MISSING

    def moments(self) -> str:
        found, errors = self.summary, self.summary.errors
        real = Digits(found.sd or self._width)
        mode, median = self.number(found.mode, errors.mode), self.number(found.median, errors.median)
        mean, sd = real.number(found.mean, error=errors.mean), real.number(found.sd, error=errors.sd)
        return f"mode {mode}, median {median}, mean {mean}, sd {sd}"

    def interval(self, ends: Sequence[float] | None, errors: Sequence[float] | None) -> str:
        if ends is None or errors is None:
            return MISSING
        return f"[{self.number(ends[0], errors[0], 'lower')}, {self.number(ends[1], errors[1], 'upper')}]"

    def number(self, value: float | None, error: float | None, side: Side | None = None) -> str:
        if self.quoted:
            return Quoter(self._width, error or 0.0, self.integer).number(value, WEAKER[side] if side else "nearest")
        return Digits(self._width, integer=self.integer).number(value, error=error or 0.0)

    @property
    def _width(self) -> float:
        """That of the central interval or, if there are several peaks, of the region that they fill."""
        found = self.summary
        pieces = found.shortest_pieces or ()
        if found.central and len(pieces) < 2:
            return found.central[1] - found.central[0]
        return sum(end - start for start, end in pieces) or abs((found.upper_limit or 0.0) - (found.median or 0.0))


def error_text(error: float | None) -> str:
    return MISSING if error is None else significant(error, 1, "up")
