"""A view as text for a terminal. Users' names are never read as markup."""

import io
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from bayeslimits.reporting.text.prose import as_text
from bayeslimits.reporting.text.tables import Table
from bayeslimits.reporting.views.base import Facts, Heading, View, note_facts

_UNLIMITED_WIDTH = 10_000


def terminal_text(view: View[Any]) -> str:
    """The text for standard output. No number is cut short: a table that does not fit is as wide as it needs."""
    terminal, text, notes = Console(), io.StringIO(), note_facts(view.notes())
    console = Console(file=text, force_terminal=terminal.is_terminal, markup=False, highlight=False, emoji=False)
    for block in (view.subject(), *view.details(), *(("", notes) if notes else ())):
        console.width = terminal.width
        match block:
            case Table():
                table, unlimited = _table(block), console.options.update_width(_UNLIMITED_WIDTH)
                console.width = max(terminal.width, console.measure(table, options=unlimited).maximum)
                console.print(table)
            case Heading():
                console.print(Text(f"\n{block.text}", style="bold red" if block.alarm else "bold"))
            case str():
                console.print(Text(block))
            case [_, *_]:
                console.print(_facts(block))
    return text.getvalue()


def _table(table: Table) -> RichTable:
    result = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for title, is_numeric in zip(table.header, table.numeric_columns, strict=True):
        # A level names its row, and is aligned as a name is.
        right = is_numeric and title != "Level"
        result.add_column(Text(as_text(title)), justify="right" if right else "left", no_wrap=True)
    for number, row in enumerate(table.rows):
        result.add_row(*(Text(as_text(cell)) for cell in row), style="dim" if table.paired and number % 2 else None)
    return result


def _facts(facts: Facts) -> RichTable:
    grid = RichTable.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, text in facts:
        grid.add_row(Text(label), Text(text, style="bold red" if text.startswith("THE MODEL") else ""))
    return grid
