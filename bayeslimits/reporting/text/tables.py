"""A table, as LaTeX, Markdown, CSV and HTML."""

from __future__ import annotations

import csv
import io
import re
from dataclasses import dataclass

from bayeslimits.reporting.text.latex import escaped, number_latex
from bayeslimits.reporting.text.latex_labels import symbol_latex
from bayeslimits.reporting.text.phrases import MISSING
from bayeslimits.reporting.text.prose import Number, Piece, Prose, Symbol, as_html, as_text, pieces

LONG_TABLE = 30
# Classes that keep a notebook from typesetting what stands between a user's dollar signs.
NOT_MATHEMATICS = "tex2jax_ignore mathjax_ignore"
# About as many characters as fit across a page.
_PAGE_WIDTH = 100


def as_latex(prose: Prose, *, macros: bool = False) -> str:
    """With `macros`, a number that has one is quoted by it."""

    def source(piece: Piece) -> str:
        if isinstance(piece, Number):
            return f"\\{macro_name(piece)}{{}}" if macros and piece.macro else number_latex(piece)
        return symbol_latex(piece.quantity) if isinstance(piece, Symbol) else escaped(piece)

    return "".join(map(source, pieces(prose)))


def macro_name(number: Number) -> str:
    return f"bl{number.macro}"


@dataclass(frozen=True)
class Table:
    """Rounded results. `name` is the stem of its files. Columns of numbers are aligned right."""

    name: str
    caption: Prose
    header: tuple[Prose, ...]
    rows: tuple[tuple[Prose, ...], ...]

    @property
    def is_long(self) -> bool:
        return len(self.rows) > LONG_TABLE

    def to_latex(self) -> str:
        """A booktabs `tabular`, or a `longtable` if it may not fit on a page."""
        shares, numeric = self._wrapped_shares(), self._numeric()
        columns = (f"p{{{x:.2f}\\linewidth}}" if x else "lr"[right] for x, right in zip(shares, numeric, strict=True))

        def line(cells: tuple[Prose, ...]) -> str:
            texts = (r"\raggedright " * bool(x) + as_latex(cell) for x, cell in zip(shares, cells, strict=True))
            return " & ".join(texts) + r" \tabularnewline"

        kind = "longtable" if self.is_long else "tabular"
        head = [rf"\begin{{{kind}}}{{{''.join(columns)}}}", r"\toprule", line(self.header), r"\midrule"]
        lines = [*head, *[r"\endhead"] * self.is_long, *map(line, self.rows), r"\bottomrule", rf"\end{{{kind}}}"]
        return "\n".join(lines) + "\n"

    def to_markdown(self) -> str:
        rule = ["---:" if right else ":---" for right in self._numeric()]
        header, *rows = ([_markdown(cell) for cell in row] for row in (self.header, *self.rows))
        return "".join(f"| {' | '.join(cells)} |\n" for cells in (header, rule, *rows))

    def to_csv(self) -> str:
        file = io.StringIO()
        # Quoted throughout, since some spreadsheets also cut cells at semicolons.
        writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
        writer.writerows(map(_csv_cell, row) for row in (self.header, *self.rows))
        return file.getvalue()

    def to_html(self) -> str:
        styles = [f"text-align: {'right' if right else 'left'}" for right in self._numeric()]

        def line(tag: str, cells: tuple[Prose, ...]) -> str:
            inner = (f'<{tag} style="{x}">{as_html(cell)}</{tag}>' for x, cell in zip(styles, cells, strict=True))
            return f"<tr>{''.join(inner)}</tr>\n"

        body = "".join(line("td", row) for row in self.rows)
        return f"<table>\n<thead>{line('th', self.header)}</thead>\n<tbody>\n{body}</tbody>\n</table>"

    def _repr_html_(self) -> str:
        return f'<div class="{NOT_MATHEMATICS}"><p>{as_html(self.caption)}</p>\n{self.to_html()}</div>'

    def __repr__(self) -> str:
        return f"{as_text(self.caption)}\n\n{self.to_markdown()}"

    def _numeric(self) -> list[bool]:
        return [all(isinstance(row[place], Number) for row in self.rows) for place in range(len(self.header))]

    def _wrapped_shares(self) -> list[float]:
        """The share of the page for each column that must be wrapped to fit, and zero for the others."""
        widths = [max(_width(cell) for cell in column) + 3 for column in zip(self.header, *self.rows, strict=True)]
        wrapped = [not right and width > 20 for right, width in zip(self._numeric(), widths, strict=True)]
        if sum(widths) <= _PAGE_WIDTH or not any(wrapped):
            return [0.0] * len(widths)
        wanted = [width**0.5 * wraps for width, wraps in zip(widths, wrapped, strict=True)]
        room = _PAGE_WIDTH - sum(3 if wraps else width for width, wraps in zip(widths, wrapped, strict=True))
        return [max(room / _PAGE_WIDTH * x / sum(wanted), 0.15) if x else 0.0 for x in wanted]


def _width(cell: Prose) -> int:
    """A power of ten takes more room once it is typeset, and a label more than a short name."""
    text = as_text(cell)
    labels = sum(len(x.quantity.label) // 3 for x in pieces(cell) if isinstance(x, Symbol))
    return len(text) + 4 * len(re.findall(r"\de-?\d", text)) + labels


def _markdown(cell: Prose) -> str:
    return as_text(cell) if isinstance(cell, Number) else re.sub(r"([\\`*_\[\]<>|&$~#!@:])", r"\\\1", as_text(cell))


def _csv_cell(cell: Prose) -> str:
    text = as_text(cell)
    if isinstance(cell, Number):
        return "" if text == MISSING else text.removeprefix("+")
    # A spreadsheet would run this as a formula.
    return "'" * text.lstrip().startswith(("=", "+", "-", "@")) + text
