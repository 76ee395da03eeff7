"""The view of `validate`: the published figures beside those that each route recomputes."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from bayeslimits.reporting.text.prose import MISSING, Prose, as_text, numbers
from bayeslimits.reporting.text.rounding import last_place, rounded
from bayeslimits.reporting.text.tables import Table
from bayeslimits.reporting.views.as_json import plain
from bayeslimits.reporting.views.base import Block, Heading, View, note_facts, view_of
from bayeslimits.validation import Check, Figure, Validation

_HEADER = "", "Published", "Closed form", "integrate", "nuts", "Verdict"
_LARGE = 100
"""A figure above this gets seven digits and not five, so that a particle's mass keeps its decimals."""


@view_of.register(Validation)
class ValidationView(View[Validation]):
    def tables(self) -> list[Table]:
        sources = enumerate(groupby(self.result.checks, key=lambda check: check.source), 1)
        return [Table(f"checks-{k}", source, _HEADER, [*map(_row, checks)]) for k, (source, checks) in sources]

    def details(self) -> Iterator[Block]:
        checks, failed = self.result.checks, len(self.result.mismatches)
        for table in self.tables():
            yield from (Heading(as_text(table.caption)), table)
        if notes := note_facts(check.note for check in checks if check.note):
            yield from ("", notes)
        verdict = f"MISMATCH in {failed} of {len(checks)} checks." if failed else f"All {len(checks)} checks hold."
        yield Heading(verdict, alarm=bool(failed))

    def json(self) -> dict[str, Any]:
        rows = [plain(check) | {"passed": check.passed} for check in self.result.checks]
        return {"passed": self.result.passed, "mismatches": len(self.result.mismatches), "results": rows}


def _row(check: Check) -> tuple[Prose, ...]:
    return check.quantity, *numbers(*map(_figure_text, check.figures), "ok" if check.passed else "MISMATCH")


def _figure_text(figure: Figure | None) -> str:
    if figure is None or figure.value is None:
        return MISSING if figure is None else "refused"
    if isinstance(figure.value, bool):
        return "yes" if figure.value else "no"
    if figure.printed or figure.value % 1 == 0:
        return figure.printed or f"{figure.value:.0f}"
    # A tolerance is a few errors, so the digit below its first still shows how two routes differ.
    finest = last_place(abs(figure.value), digits=7 if figure.value > _LARGE else 5)
    return rounded(figure.value, max(finest, last_place(figure.tolerance, digits=2)) if figure.tolerance else finest)
