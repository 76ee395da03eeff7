"""The CSV tables of a spectrum's partitions and events."""

from collections.abc import Collection, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass

import numpy as np

from bayeslimits._core.checks import finite, parse_number
from bayeslimits._core.messages import refuse_repeats
from bayeslimits.errors import InputError, located
from bayeslimits.formats.text.csv_grid import Grid, Row, find_header, read_grid
from bayeslimits.formats.text.input_file import InputFile
from bayeslimits.models.spectra.spectrum import PARTITION

UNSHOWN = (
    "the value, which a blind analysis does not show, is not a plain number; write it without a unit or thousands "
    "separators, and with a fourth decimal if it has three"
)
_TOTALS = ("total", "totals", "sum")


@dataclass(frozen=True)
class Events:
    """Events as they were read. `file` and `lines` say where each is written, if they come from a table."""

    values: np.ndarray
    partitions: Sequence[str] = ()
    file: str = ""
    lines: Sequence[int] = ()


class _Table:
    """The columns of a table that has all the `required` ones, which may be in any letter case."""

    def __init__(self, file: InputFile, required: Sequence[str]) -> None:
        wanted = {name.casefold(): name for name in required}
        header = find_header(file, lambda cells: sum(cell.casefold() in wanted for cell in cells))
        if header is None:
            raise InputError(f"no header was found; the table needs one such as '{','.join(required)}'")
        self.grid: Grid = read_grid(file, header)
        self.grid.refuse_data_above(numbers=min(2, len(self.grid.rows[0].cells)))
        first, *self.rows = self.grid.rows
        self.names = [wanted.get(cell.casefold(), cell) for cell in first.cells]
        with located(f"line {first.line}"):
            if "" in self.names:
                raise InputError(f"column {self.names.index('') + 1} has values but no name; name it or remove it")
            refuse_repeats("column", self.names)
            for name in (name for name in required if name not in self.names):
                raise InputError(f"there is no column {name!r}, only {', '.join(self.names)}")

    def texts(self, name: str) -> list[str]:
        position = self.names.index(name)
        for row in (row for row in self.rows if not row.cells[position]):
            raise InputError(f"line {row.line}, column {name!r}: the cell is empty")
        return [" ".join(row.cells[position].split()) for row in self.rows]

    def numbers(self, name: str, *, blind: bool = False) -> np.ndarray:
        cells = zip(self.rows, self.texts(name), strict=True)
        return np.array([self._number(*own, name, blind) for own in cells], dtype=float)

    def _number(self, row: Row, text: str, name: str, blind: bool) -> float:
        try:
            return finite(parse_number(self.grid.with_points(text), "the value"), "the value")
        except InputError as error:
            raise InputError(f"line {row.line}, column {name!r}: {UNSHOWN if blind else error}") from None


def read_partitions(file: InputFile, wanted: Collection[str]) -> dict[str, Sequence[str] | np.ndarray]:
    """The table by columns: the partitions' names, and numbers. Other text is left unread, unless it is `wanted`.

    A heading that differs from a wanted name only in letter case stands for it.
    """
    with located(file.path):
        table = _Table(file, [PARTITION])
        if not table.rows:
            raise InputError("there are no rows below the header")
        lines: dict[str, int] = {}
        for row, name in zip(table.rows, table.texts(PARTITION), strict=True):
            if lines.setdefault(name, row.line) != row.line:
                raise InputError(f"line {row.line}: the partition {name!r} is also on line {lines[name]}; rename one")
            if len(table.rows) > 1 and name.casefold().rstrip(":") in _TOTALS:
                raise InputError(f"line {row.line}: a row called {name!r} would count the exposure twice; remove it")
        columns: dict[str, Sequence[str] | np.ndarray] = {PARTITION: list(lines)}
        missing = {name.casefold(): name for name in wanted if name not in table.names}
        for heading in (heading for heading in table.names if heading != PARTITION):
            name = heading if heading in wanted else missing.pop(heading.casefold(), heading)
            with nullcontext() if name in wanted else suppress(InputError):
                columns[name] = table.numbers(heading)
        return columns


def read_events(file: InputFile, observable: str, has_partitions: bool, *, blind: bool) -> Events:
    """The observable of each event, and its partition. Other columns are left unread."""
    with located(file.path):
        table = _Table(file, [observable, PARTITION][: 1 + has_partitions])
        for name in (name for name in table.names if name.casefold() in ("weight", "weights", "count", "counts")):
            raise InputError(f"each row is one event, so the column {name!r} would be ignored; remove or rename it")
        partitions = table.texts(PARTITION) if has_partitions else ()
        return Events(table.numbers(observable, blind=blind), partitions, file.path, [row.line for row in table.rows])
