"""Prior sensitivity, expected limits and impacts as terminal tables and as JSON."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rich.console import RenderableType
from rich.text import Text

from bayeslimits.reporting.render.terminal import facts, heading, table
from bayeslimits.reporting.text.phrases import MISSING, Digits, named
from bayeslimits.reporting.text.rounding import level_text, significant, with_uncertainty
from bayeslimits.reporting.views.as_json import plain
from bayeslimits.studies import Expected, Impacts, PriorSensitivity
from bayeslimits.studies.impact.study import Change

GROUP_TITLES = {
    "priors": "Priors",
    "exponents": "Powers of the parameter",
    "cut-offs": "Cut-offs of log-flat",
    "nuisances": "Priors of the nuisances",
}
FORM_WORDS = {
    "exact": "an exact sum over the outcomes",
    "toys": "{toys} toys",
    "ranked": "full fits of {toys} ranked toys",
    "asimov": "the Asimov approximation",
}


def sensitivity_rows(study: PriorSensitivity) -> list[dict[str, Any]]:
    side = f"{study.parameter.limit_side}_limit"
    names = {"limit": side, "error": f"{side}_error"}
    rows = ({names.get(key, key): value for key, value in plain(row).items()} for row in study.rows)
    return [{"method": "bayes", "cl": study.level, **row} for row in rows]


def sensitivity_parts(study: PriorSensitivity) -> list[RenderableType]:
    first, scaled = study.rows[0], any(row.power_scaling is not None for row in study.rows)
    width = first.width or abs(first.limit or 1.0)
    header = [
        f"{study.parameter.limit_side.title()} limit",
        "Shift",
        "Central",
        "Shortest",
        *["Power-scaling"] * scaled,
    ]
    parts: list[RenderableType] = [
        heading(f"{level_text(study.level)} credible intervals for {named(study.parameter)}")
    ]
    reasons: dict[str, int] = {}
    for group, title in GROUP_TITLES.items():
        lines = []
        for row in (row for row in study.rows if row.group == group):
            digits = Digits(width / 0.1, row.error or 0.0, study.parameter.integer)
            mark = f" ({reasons.setdefault(row.reason, len(reasons) + 1)})" if row.reason else ""
            shift = "baseline" if row is first else MISSING if row.shift is None else f"{row.shift:+.1%}"
            scaling = [] if row.power_scaling is None else [f"{row.power_scaling:.2f}"]
            intervals = digits.interval(row.central), digits.pieces(row.shortest_pieces)
            lines.append([row.prior + mark, digits.number(row.limit), shift, *intervals, *scaling])
        if lines:
            parts += [table([title, *header], lines), Text()]
    return [
        *parts,
        facts([*((f"({number})", reason) for reason, number in reasons.items()), ("Verdict", study.verdict)]),
    ]


def expected_rows(results: Sequence[Expected], observed: Sequence[tuple[float, float] | None]) -> list[dict[str, Any]]:
    return [
        {"method": "bayes", "side": result.parameter.limit_side, "observed": seen and seen[0]}
        | {key: value for key, value in plain(result).items() if key not in ("parameter", "notes")}
        for result, seen in zip(results, observed, strict=True)
    ]


def expected_parts(results: Sequence[Expected], observed: Sequence[tuple[float, float] | None]) -> list[RenderableType]:
    first, rows = results[0], []
    parameter = first.parameter
    for result, seen in zip(results, observed, strict=True):
        digits = Digits(10 * (result.expected[-1] - result.expected[0]) or abs(result.median), 0.0, parameter.integer)
        bands = (digits.number(x, error=error) for x, error in zip(result.expected, result.errors, strict=True))
        rows.append(
            [result.prior, level_text(result.level), *bands, digits.number(seen[0], error=seen[1]) if seen else MISSING]
        )
        rows.append(
            [
                " fit error" if result.form == "asimov" else " error",
                "",
                *(significant(error, 1, "up") for error in result.errors),
            ]
        )
    truth = "background only" if first.signal == parameter.insensitive_value else f"{parameter.name} = {first.signal:g}"
    return [
        heading(f"Expected {parameter.limit_side} limits on {named(parameter)}, {truth}"),
        table(
            ["Prior", "Level", "-2σ", "-1σ", "Median", "+1σ", "+2σ", "Observed"],
            rows,
            text_columns=2,
            dim=range(1, len(rows), 2),
        ),
        Text(f"from {FORM_WORDS[first.form].format(toys=first.toys)}"),
    ]


def impacts_row(study: Impacts) -> dict[str, Any]:
    side = f"{study.parameter.limit_side}_limit"
    names = {"limit": side, "limit_error": f"{side}_error"}
    kept = {names.get(key, key): value for key, value in plain(study).items() if key not in ("parameter", "notes")}
    return {"method": "bayes", **kept}


def change_cells(change: Change, limit: float) -> list[str]:
    """The change with its error, and as a share of the limit."""
    if change.change is None or change.error is None:
        return [MISSING, MISSING]
    value, error = with_uncertainty(change.change, max(change.error, 1e-5 * abs(limit)))
    return [f"{value} ± {error}", f"{change.change / abs(limit):+.2%}"]


def impacts_parts(study: Impacts) -> list[RenderableType]:
    limit = Digits(abs(study.limit)).number(study.limit, error=study.limit_error)
    title = f"{level_text(study.level)} {study.parameter.limit_side} limit on {named(study.parameter)}"
    rows = []
    for row in study.nuisances:
        pulled = [MISSING if x is None else f"{x:{sign}.2f}" for x, sign in ((row.pull, "+"), (row.constraint, ""))]
        rows.append(
            [row.name, " ± ".join(with_uncertainty(row.mean, row.sd)), *pulled, *change_cells(row, study.limit)]
        )
    parts: list[RenderableType] = [heading(f"{title}, prior {study.prior}: {limit}")]
    if rows:
        parts.append(table(["Nuisance fixed", "Posterior", "Pull", "Constraint", "Limit changes by", ""], rows))
    for name, changes in (
        ("Group fixed", (*study.groups, study.statistics_only)),
        ("Channel left out", study.channels),
    ):
        if changes:
            parts += [
                Text(),
                table([name, "Limit changes by", ""], ([c.name, *change_cells(c, study.limit)] for c in changes)),
            ]
    everything = (*study.nuisances, *study.groups, study.statistics_only, *study.channels)
    return [*parts, facts(("No figure", f"{change.name}: {change.reason}") for change in everything if change.reason)]
