"""Templates in a CSV table, as Combine reads them: columns of keys, then the bin, its content and its variance."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from bayeslimits._core.checks import Array, finite, is_number, parse_number
from bayeslimits._core.messages import refuse_repeats
from bayeslimits.errors import InputError, located, unknown
from bayeslimits.formats.root_file import Histogram
from bayeslimits.formats.text.csv_grid import Row, count_numbers, find_header, read_grid
from bayeslimits.formats.text.input_file import InputFile

type _Key = tuple[str | float, ...]

_USUAL_COLUMNS = "sum_w:sum_ww"
_USUAL_KEYS = 3
"""A name with fewer keys than the usual channel, process and systematic gets `nominal` as one more."""
_FEWEST_COLUMNS = 4
"""One key, the bin, and the two values."""


class TemplateTable:
    """The histograms of one table, by names of the form `key:key[,content:variance]`."""

    def __init__(self, file: InputFile) -> None:
        if not (header := find_header(file, _count_names)):
            raise InputError("the table needs a header such as channel,process,systematic,bin,sum_w,sum_ww")
        self._grid = read_grid(file, header)
        self._grid.refuse_data_above(numbers=2)
        self._names, rows = self._grid.rows[0].cells, self._grid.rows[1:]
        refuse_repeats("column", self._names)
        as_written: dict[tuple[str, ...], list[Row]] = defaultdict(list)
        for row in rows:
            as_written[row.cells[:-3]].append(row)
        # In a column of numbers, 125 is the same key as 125.0.
        self._is_numeric = [all(is_number(cells[i]) for cells in as_written) for i in range(len(self._names) - 3)]
        self._rows: dict[_Key, list[Row]] = {}
        for cells, own in as_written.items():
            self._rows.setdefault(self._key(cells), []).extend(own)
        # Without quotes, no cell of a table that is separated by commas can have a decimal comma.
        self._has_only_points = header.delimiter == "," and b'"' not in file.content
        self._orders: dict[frozenset[str], tuple[list[str], int]] = {}

    def histogram(self, name: str) -> Histogram:
        keys, _, columns = name.partition(",")
        values = (columns or _USUAL_COLUMNS).split(":")
        if len(values) != 2:
            raise InputError(f"name two columns after the comma, as in {keys},{_USUAL_COLUMNS}")
        content, variance = map(self._column_of_values, values)
        rows = self._selected(keys.split(":"))
        self._check_bins(rows)
        with np.errstate(invalid="ignore"):
            return Histogram(self._numbers(rows, content), np.sqrt(self._numbers(rows, variance, may_be_empty=True)))

    def _column_of_values(self, name: str) -> int:
        """Its position. A heading that differs only in letter case stands for the name."""
        last = range(len(self._names) - 2, len(self._names))
        alike = [k for k in last if self._names[k].casefold() == name.casefold()]
        if not alike:
            raise InputError(
                f"as in Combine, the values must be in the table's last two columns, and those are "
                f"{' and '.join(self._names[-2:])}, not {name}. Put the keys first, then the bin and the two values, "
                "and no other column; or name the values after a comma in the shapes line, as in KEYS,content:variance"
            )
        return next((k for k in alike if self._names[k] == name), alike[0])

    def _key(self, cells: Sequence[str]) -> _Key:
        pairs = zip(cells, self._is_numeric, strict=False)
        return tuple(parse_number(cell, "a key") if numeric and is_number(cell) else cell for cell, numeric in pairs)

    def _selected(self, keys: list[str]) -> list[Row]:
        keys += ["nominal"] * (len(keys) < _USUAL_KEYS)
        if len(keys) != len(self._is_numeric):
            raise InputError(
                f"the keys {':'.join(keys)} must give one value for each column before the bin's, "
                f"and those are {':'.join(self._names[:-3])}"
            )
        if (key := self._key(keys)) not in self._rows:
            # The message is about the first key that no row has, among the rows that have those before it.
            depth = next(n for n in range(len(key)) if all(own[: n + 1] != key[: n + 1] for own in self._rows))
            others = {rows[0].cells[depth]: 0 for own, rows in self._rows.items() if own[:depth] == key[:depth]}
            raise InputError(f"the table has no such rows: {unknown(self._names[depth], keys[depth], others)}")
        return sorted(self._rows[key], key=lambda row: row.line)

    def _check_bins(self, rows: Sequence[Row]) -> None:
        """Bins are matched by their order in the file, which sorting a spreadsheet would silently upset."""
        labels, first = [row.cells[-3] for row in rows], rows[0].line
        with located(f"the rows from line {first}"):
            refuse_repeats("bin", labels)
            order, line = self._orders.setdefault(frozenset(labels), (labels, first))
            if order != labels:
                raise InputError(f"their bins are in another order than those from line {line}; sort the table by bin")

    def _numbers(self, rows: Sequence[Row], column: int, may_be_empty: bool = False) -> Array:
        """A column's numbers: all at once if they are plain, and otherwise one by one, which finds a faulty cell."""
        with suppress(ValueError):
            if self._has_only_points and np.isfinite(plain := np.array([float(r.cells[column]) for r in rows])).all():
                return plain
        return np.array([self._number(r, column) if r.cells[column] or not may_be_empty else np.nan for r in rows])

    def _number(self, row: Row, column: int) -> float:
        with located(f"line {row.line}"):
            return finite(parse_number(self._grid.with_points(row.cells[column]), name := self._names[column]), name)


def _count_names(cells: Sequence[str]) -> int:
    return len(cells) if len(cells) >= _FEWEST_COLUMNS and not count_numbers(cells) else 0
