"""Coverage studies and `validate` as terminal tables and as JSON."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

from rich.console import RenderableType
from rich.text import Text

from bayeslimits.models.base import Model
from bayeslimits.reporting.render.terminal import facts, heading, model_facts, notes_block, table
from bayeslimits.reporting.text.phrases import MISSING, named
from bayeslimits.reporting.text.rounding import last_place, level_text, rounded, significant
from bayeslimits.reporting.views.as_json import model_json, plain

if TYPE_CHECKING:
    from bayeslimits.validation import Check, Coverage, Figure, Validation

_KINDS = {
    "upper": "upper limit",
    "lower": "lower limit",
    "central": "central interval",
    "shortest": "shortest interval",
}
_SHOWN_SHARE = 5e-5


def coverage_json(model: Model, results: Sequence[Coverage], seed: int) -> dict[str, Any]:
    rows = [{key: value for key, value in plain(row).items() if key not in ("parameter", "curve")} for row in results]
    return model_json(model) | {"notes": _coverage_notes(model, results), "seed": seed, "results": rows}


def coverage_parts(model: Model, results: Sequence[Coverage]) -> list[RenderableType]:
    parts: list[RenderableType] = [facts(model_facts(model))]
    for result in results:
        how = "exact" if result.toys is None else f"{result.toys} toys for each true value"
        parts += [heading(f"Coverage of {_subject(result)} ({how})"), _coverage_table(result), Text(result.verdict)]
    return [*parts, notes_block(_coverage_notes(model, results))]


def _subject(result: Coverage) -> str:
    if result.interval == "bound":
        return "the sensitivity bound"
    # Most classical methods have one two-sided interval, which is neither central nor shortest.
    is_named = result.method in ("bayes", "garwood", "neyman") or result.interval in ("upper", "lower")
    return f"the {level_text(result.level)} {_KINDS[result.interval] if is_named else 'interval'}: {result.label}"


def _coverage_notes(model: Model, results: Sequence[Coverage]) -> list[str]:
    return list(dict.fromkeys([*model.notes, *(note for result in results for note in result.notes)]))


def _coverage_table(result: Coverage) -> RenderableType:
    columns = {
        f"True {named(result.parameter)}": [f"{value:.8g}" for value in result.true],
        "Coverage": [_percent(share, error) for share, error in zip(result.coverage, result.error, strict=True)],
    }
    if result.toys is not None:
        columns["Error"] = [f"{significant(100 * error, 2)}%" for error in result.error]
    if any(map(math.isfinite, result.mean_length)):
        columns["Mean length"] = [MISSING if math.isnan(x) else significant(x, 3) for x in result.mean_length]
    if result.without_interval.max() > _SHOWN_SHARE:
        columns["No interval"] = [_percent(share, 0.0) for share in result.without_interval]
    return table(list(columns), zip(*columns.values(), strict=True), text_columns=0)


def _percent(share: float, error: float) -> str:
    return f"{rounded(100 * share, max(-2, min(0, last_place(100 * error, digits=1))))}%"


def validation_json(result: Validation) -> dict[str, Any]:
    rows = [plain(check) | {"passed": check.passed} for check in result.checks]
    return {"passed": result.passed, "mismatches": len(result.mismatches), "results": rows}


def validation_parts(result: Validation) -> list[RenderableType]:
    parts: list[RenderableType] = []
    for source, checks in groupby(result.checks, key=lambda check: check.source):
        header = ["", "Published", "Closed form", "integrate", "nuts", "Verdict"]
        parts += [heading(source), table(header, map(_check_row, checks))]
    parts.append(notes_block(dict.fromkeys(check.note for check in result.checks if check.note)))
    if result.passed:
        return [*parts, heading(f"All {len(result.checks)} checks hold.")]
    return [*parts, Text(f"\nMISMATCH in {len(result.mismatches)} of {len(result.checks)} checks.", style="bold red")]


def _check_row(check: Check) -> list[str]:
    return [check.quantity, *map(_figure_text, check.figures), "ok" if check.passed else "MISMATCH"]


def _figure_text(figure: Figure | None) -> str:
    if figure is None or figure.value is None:
        return MISSING if figure is None else "refused"
    if isinstance(figure.value, bool):
        return "yes" if figure.value else "no"
    if figure.printed or figure.value % 1 == 0:
        return figure.printed or f"{figure.value:.0f}"
    # A tolerance is a few errors, so the digit below its first still shows how two routes differ.
    finest = last_place(abs(figure.value), digits=7 if figure.value > 100 else 5)
    return rounded(figure.value, max(finest, last_place(figure.tolerance, digits=2)) if figure.tolerance else finest)
