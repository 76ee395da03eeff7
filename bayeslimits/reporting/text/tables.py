"""A table, as LaTeX, Markdown, CSV and HTML."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from bayeslimits.reporting.text.latex import escaped, number_latex
from bayeslimits.reporting.text.latex_labels import symbol_latex
from bayeslimits.reporting.text.prose import MISSING, Number, Piece, Prose, Symbol, as_html, as_text, pieces

type Row = dict[str, Prose]
"""Every cell that a row can show, by its column's title. Each medium chooses its columns."""

LONG_TABLE = 30
"""A table of more rows may not fit on a page."""
NOT_MATHEMATICS = "tex2jax_ignore mathjax_ignore"
"""Classes that keep a notebook from typesetting what stands between a user's dollar signs."""
_PAGE_WIDTH, _COLUMN_GAP = 100, 3
"""About as many characters as fit across a page, and between two columns."""
_LONGEST_UNWRAPPED, _LEAST_SHARE = 20, 0.15
"""Wrapping gains little in a column of fewer characters, and is hard to read in a smaller share of the page."""


def as_latex(prose: Prose, *, macros: bool = False) -> str:
    """Write prose as LaTeX. With `macros`, a number that has a macro is quoted by it."""

    def source(piece: Piece) -> str:
        if isinstance(piece, Number):
            return f"\\{macro_name(piece)}{{}}" if macros and piece.macro else number_latex(piece)
        return symbol_latex(piece.quantity) if isinstance(piece, Symbol) else escaped(piece)

    return "".join(map(source, pieces(prose)))


def macro_name(number: Number) -> str:
    return f"bl{number.macro}"


@dataclass(frozen=True)
class Table:
    """Rounded results, which show themselves in a notebook. Get one from `tables_of`.

    Attributes
    ----------
    name : str
        The stem of its files in a report.
    caption, header, rows
        Text, in which numbers are marked so that each medium can typeset them and align them right.
    paired : bool
        Whether every second row only comments on the one above it. A terminal shows those faintly.
    """

    name: str
    caption: Prose
    header: tuple[Prose, ...]
    rows: Sequence[tuple[Prose, ...]]
    paired: bool = False

    @classmethod
    def of(
        cls,
        rows: Iterable[Row],
        columns: Sequence[str],
        name: str = "",
        caption: Prose = "",
        asides: Sequence[Row] = (),
    ) -> Self:
        """Make a table of some columns of rows that are dictionaries.

        Parameters
        ----------
        rows : iterable of dict
            Each row's cells, by their columns' titles. A cell that is left out stays blank.
        columns : sequence of str
            The titles of the columns to show.
        name, caption : str
            The attributes of those names.
        asides : sequence of dict, optional
            A comment to go under each row, such as its errors.

        Returns
        -------
        Table
        """
        every = [row for pair in zip(rows, asides, strict=True) for row in pair] if asides else rows
        cells = tuple(tuple(row.get(title, Number("")) for title in columns) for row in every)
        return cls(name, caption, tuple(columns), cells, bool(asides))

    def retitled(self, titles: Mapping[Any, str]) -> Self:
        """Give some columns other titles.

        Parameters
        ----------
        titles : mapping
            The new titles, by the old ones.

        Returns
        -------
        Table
        """
        return replace(self, header=tuple(titles.get(title, title) for title in self.header))

    @property
    def is_long(self) -> bool:
        """Whether the table may not fit on a page."""
        return len(self.rows) > LONG_TABLE

    @property
    def numeric_columns(self) -> list[bool]:
        """For each column, whether it holds only numbers."""
        return [all(isinstance(row[place], Number) for row in self.rows) for place in range(len(self.header))]

    def to_latex(self) -> str:
        """Write the table for LaTeX, without its caption.

        Returns
        -------
        str
            A booktabs `tabular`, or a `longtable` if it may not fit on a page.
        """
        shares, numeric = self._wrapped_shares(), self.numeric_columns
        columns = (f"p{{{x:.2f}\\linewidth}}" if x else "lr"[right] for x, right in zip(shares, numeric, strict=True))

        def line(cells: tuple[Prose, ...]) -> str:
            texts = (r"\raggedright " * bool(x) + as_latex(cell) for x, cell in zip(shares, cells, strict=True))
            return " & ".join(texts) + r" \tabularnewline"

        kind = "longtable" if self.is_long else "tabular"
        head = [rf"\begin{{{kind}}}{{{''.join(columns)}}}", r"\toprule", line(self.header), r"\midrule"]
        lines = [*head, *[r"\endhead"] * self.is_long, *map(line, self.rows), r"\bottomrule", rf"\end{{{kind}}}"]
        return "\n".join(lines) + "\n"

    def to_markdown(self) -> str:
        """Write the table as Markdown, without its caption.

        Returns
        -------
        str
            A pipe table, in which the characters of names are escaped.
        """
        rule = ["---:" if right else ":---" for right in self.numeric_columns]
        header, *rows = ([_markdown(cell) for cell in row] for row in (self.header, *self.rows))
        return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, rule, *rows))

    def to_csv(self) -> str:
        """Write the table as CSV.

        Returns
        -------
        str
            The header and the rows. A missing figure is an empty cell.
        """
        file = io.StringIO()
        # Quoted throughout, since some spreadsheets also cut cells at semicolons.
        writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
        writer.writerows(map(_csv_cell, row) for row in (self.header, *self.rows))
        return file.getvalue()

    def to_html(self) -> str:
        """Write the table as HTML, without its caption.

        Returns
        -------
        str
            A `table` element.
        """
        styles = [f"text-align: {'right' if right else 'left'}" for right in self.numeric_columns]

        def line(tag: str, cells: tuple[Prose, ...]) -> str:
            inner = (f'<{tag} style="{x}">{as_html(cell)}</{tag}>' for x, cell in zip(styles, cells, strict=True))
            return f"<tr>{''.join(inner)}</tr>\n"

        body = "".join(line("td", row) for row in self.rows)
        return f"<table>\n<thead>{line('th', self.header)}</thead>\n<tbody>\n{body}</tbody>\n</table>"

    def _repr_html_(self) -> str:
        return f'<div class="{NOT_MATHEMATICS}"><p>{as_html(self.caption)}</p>\n{self.to_html()}</div>'

    def __repr__(self) -> str:
        return f"{as_text(self.caption)}\n\n{self.to_markdown()}"

    def _wrapped_shares(self) -> list[float]:
        """The share of the page for each column that must be wrapped to fit, and zero for the others."""
        widths = [max(map(_width, column)) + _COLUMN_GAP for column in zip(self.header, *self.rows, strict=True)]
        wrapped = [not right and x > _LONGEST_UNWRAPPED for right, x in zip(self.numeric_columns, widths, strict=True)]
        if sum(widths) <= _PAGE_WIDTH or not any(wrapped):
            return [0.0] * len(widths)
        wanted = [width**0.5 * wraps for width, wraps in zip(widths, wrapped, strict=True)]
        room = _PAGE_WIDTH - sum(_COLUMN_GAP if wraps else width for width, wraps in zip(widths, wrapped, strict=True))
        least = (max(_LEAST_SHARE, *map(_longest_word, column)) for column in zip(self.header, *self.rows, strict=True))
        return [x and max(room / _PAGE_WIDTH * x / sum(wanted), own) for x, own in zip(wanted, least, strict=True)]


def _width(cell: Prose) -> int:
    """A cell's width in characters, allowing for the room that typeset powers of ten, per cents and labels take."""
    text = as_text(cell)
    labels = sum(len(x.quantity.label) // 3 for x in pieces(cell) if isinstance(x, Symbol))
    return len(text) + 4 * len(re.findall(r"\de-?\d", text)) + text.count("%") + labels


def _longest_word(cell: Prose) -> float:
    """As a share of the page, up to a third. A line can also break after an underscore or a slash."""
    return min((max(map(len, re.split(r"[\s_/]", as_text(cell)))) + _COLUMN_GAP) / _PAGE_WIDTH, 1 / 3)


def _markdown(cell: Prose) -> str:
    return as_text(cell) if isinstance(cell, Number) else re.sub(r"([\\`*_\[\]<>|&$~#!@:])", r"\\\1", as_text(cell))


def _csv_cell(cell: Prose) -> str:
    text = as_text(cell)
    if isinstance(cell, Number):
        return "" if text == MISSING else text.removeprefix("+")
    # A spreadsheet would run this as a formula.
    return "'" * text.lstrip().startswith(("=", "+", "-", "@")) + text
