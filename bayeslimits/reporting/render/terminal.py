"""Results as tables for a terminal. Users' names are never read as markup."""

from __future__ import annotations

import io
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from bayeslimits.models.base import Model
from bayeslimits.reporting.text.phrases import (
    Digits,
    checks_line,
    likelihood_line,
    named,
    range_text,
)
from bayeslimits.reporting.text.rounding import level_text, significant
from bayeslimits.reporting.text.summary import SummaryText, error_text
from bayeslimits.reporting.views.as_json import probabilities
from bayeslimits.studies.outcome import Belief, Credible, Outcome

if TYPE_CHECKING:
    from bayeslimits.results.summary import Summary


def rendered(*parts: RenderableType) -> str:
    """The text for standard output. No number is cut short: a table that does not fit is as wide as it needs."""
    terminal, text = Console(), io.StringIO()
    console = Console(file=text, force_terminal=terminal.is_terminal, markup=False, highlight=False, emoji=False)
    for part in parts:
        console.width = terminal.width
        if isinstance(part, Table) and part.box:
            needed = console.measure(part, options=console.options.update_width(10_000)).maximum
            console.width = max(terminal.width, needed)
        console.print(part)
    return text.getvalue()


def table(
    header: Sequence[str], rows: Iterable[Sequence[str]], *, text_columns: int = 1, dim: Iterable[int] = ()
) -> Table:
    """The first `text_columns` are aligned left. `dim` lists the rows that are only there for comparison."""
    result, faint = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)), set(dim)
    for number, name in enumerate(header):
        result.add_column(Text(name), justify="left" if number < text_columns else "right", no_wrap=True)
    for number, row in enumerate(rows):
        result.add_row(*map(Text, row), style="dim" if number in faint else None)
    return result


def facts(pairs: Iterable[tuple[str, str]]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, text in pairs:
        grid.add_row(Text(label), Text(text, style="bold red" if text.startswith("THE MODEL") else ""))
    return grid


def heading(text: str) -> Text:
    return Text(f"\n{text}", style="bold")


def model_facts(model: Model) -> list[tuple[str, str]]:
    parameter = model.parameter
    return [
        *([("Title", model.title)] if model.title else []),
        ("Model", "\n".join(model.describe())),
        ("Parameter", f"{named(parameter)}{', an integer' * parameter.integer}, {range_text(parameter)}"),
    ]


def notes_block(notes: Iterable[str]) -> RenderableType:
    listed = [("Note", note) for note in notes]
    return Group(Text(), facts(listed)) if listed else Group()


def outcome_parts(outcome: Outcome) -> list[RenderableType]:
    likelihood = outcome.likelihood
    parts: list[RenderableType] = [facts(model_facts(likelihood.model))]
    for belief in outcome.beliefs:
        parts += _belief_parts(belief)
    if outcome.classical:
        parts += [heading("Confidence intervals"), _classical_table(outcome)]
    if outcome.goodness and outcome.goodness.is_poor and outcome.goodness.channels:
        parts += [heading("Counts that the fit does not predict"), _prediction_table(outcome)]
    first = outcome.beliefs[0].rows[0].summary if outcome.beliefs else None
    closing = [("Likelihood", likelihood_line(likelihood, first)), ("Checks", checks_line(outcome))]
    return [*parts, Text(), facts(closing), notes_block(outcome.notes)]


def _belief_parts(belief: Belief) -> list[RenderableType]:
    prior, parameter = belief.posterior.prior, belief.posterior.parameter
    words = "" if prior.words == prior.name else f" ({prior.words})"
    rows, header = [], ["Level", "Upper limit", "Error", "Lower limit", "Central", "Shortest"]
    symmetric = any(row.summary.symmetric for row in belief.rows)
    for row in belief.rows:
        rows.append(_credible_row(row.summary, parameter.integer, symmetric))
        rows.append(_sampled_row(row, parameter.integer))
    parts: list[RenderableType] = [
        heading(f"Credible intervals for {named(parameter)}, prior {prior.name}{words}"),
        table(header + ["Symmetric"] * symmetric, rows, dim=range(1, len(rows), 2)),
        Text(SummaryText(belief.rows[0].summary, parameter.integer, quoted=False).moments()),
    ]
    if parameter.integer:
        likeliest = sorted(sorted(probabilities(belief.posterior).items(), key=lambda pair: -pair[1])[:8])
        parts.append(Text("probabilities: " + ", ".join(f"{k}: {significant(p, 3)}" for k, p in likeliest)))
    if belief.bayes_factor is not None:
        against = f"{parameter.name} = {parameter.insensitive_value:g}"
        parts.append(Text(f"Bayes factor for a signal against {against}: {significant(belief.bayes_factor, 2)}"))
    for place, (variable, first) in enumerate(belief.rows[0].in_variables):
        others = [_credible_row(row.in_variables[place][1], False, False) for row in belief.rows]
        moments = Text(SummaryText(first, quoted=False).moments())
        parts += [heading(f"The same for {named(variable)}"), table(header, others), moments]
    return parts


def _credible_row(summary: Summary, integer: bool, symmetric: bool) -> list[str]:
    text = SummaryText(summary, integer, quoted=False)
    limits = text.limit("upper"), error_text(summary.upper_limit_error), text.limit("lower")
    return [level_text(summary.level), *limits, text.central(), text.shortest(), *[text.symmetric()] * symmetric]


def _sampled_row(row: Credible, integer: bool) -> list[str]:
    """Draws give a number even for a figure that has none, and ArviZ's shortest interval is always in one piece."""
    text, found, arviz = SummaryText(row.summary, integer, quoted=False), row.summary, row.arviz
    limit, error = (None, None) if found.upper_limit is None else (arviz.upper_limit, arviz.upper_limit_error)
    central = text.interval(found.central and arviz.central, arviz.central_error)
    shortest = text.interval(arviz.shortest if len(found.shortest_pieces or ()) < 2 else None, arviz.shortest_error)
    return [" ArviZ", text.number(limit, error), error_text(error), "", central, shortest]


def _classical_table(outcome: Outcome) -> Table:
    rows = []
    for row in outcome.classical:
        figures = [x for x in (*(row.interval or ()), row.lower_limit, row.upper_limit) if x is not None]
        digits = Digits.spanning([x for x in figures if math.isfinite(x)], outcome.likelihood.width, row.error)
        limits = digits.number(row.upper_limit), digits.number(row.lower_limit)
        rows.append([row.method, level_text(row.level), *limits, digits.pieces(row.interval_pieces)])
    return table(["Method", "Level", "Upper limit", "Lower limit", "Interval"], rows, text_columns=2)


def _prediction_table(outcome: Outcome) -> Table:
    assert outcome.goodness
    worst = sorted(outcome.goodness.channels, key=lambda c: -abs(c.observed - c.mean) / (c.upper - c.lower + 1))[:8]
    rows = ([c.channel, f"{c.observed:.10g}", significant(c.mean, 3), f"{c.lower:.0f} to {c.upper:.0f}"] for c in worst)
    return table(["Channel", "Observed", "Predicted", "95% of repeats"], rows)
