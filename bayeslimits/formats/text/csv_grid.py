"""Rows and cells of a CSV file as spreadsheets save it: any delimiter, a title, blank rows, decimal commas."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from bayeslimits._core.checks import is_number
from bayeslimits.errors import InputError, located
from bayeslimits.formats.text.ceilings import MAX_TITLE_LINES
from bayeslimits.formats.text.input_file import InputFile

_DELIMITERS = ",;\t|"
_NUMERIC_CELL = re.compile(r"[\d\s.,eE%±+/\N{MINUS SIGN}\N{EN DASH}-]+")
_DIGITS = re.compile(r"[\d.,]+(?:[eE][+-]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Row:
    line: int
    cells: tuple[str, ...]


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str


@dataclass(frozen=True)
class Grid:
    """`rows` are the header and the rows below it, all of one width; `above` are the rows before them."""

    above: tuple[Row, ...]
    rows: tuple[Row, ...]
    comments: tuple[str, ...]
    delimiter: str

    def refuse_data_above(self, numbers: int) -> None:
        """A title is skipped, but a row with this many numbers was meant as data."""
        for row in self.above:
            if count_numbers(row.cells) >= numbers:
                raise InputError(
                    f"line {row.line} holds numbers, but the table starts on line {self.rows[0].line}; "
                    "mend or move the row, or start it with #"
                )

    def with_points(self, cell: str) -> str:
        """The cell with a point as the decimal mark of each number in it."""
        return _DIGITS.sub(lambda match: self._with_point(match[0]), cell)

    def _with_point(self, number: str) -> str:
        if number.count(",") + number.count(".") > 1:
            raise InputError(f"{number!r} is not a plain number; remove any thousands separators")
        if _MAYBE_THOUSANDS.fullmatch(number):
            usual = set() if self.delimiter == ";" else {"."}
            if (self._decimal_marks or usual) != {number[-4]}:
                raise InputError(
                    f"{number!r} is ambiguous, since {number[-4]!r} may mark decimals or thousands; "
                    f"write {number}0 or {number[:-4]}{number[-3:]}"
                )
        return number.replace(",", ".")

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The marks seen in numbers where they cannot separate thousands."""
        cells = (cell for row in self.rows for cell in row.cells if _NUMERIC_CELL.fullmatch(cell))
        numbers = (number for cell in cells for number in _DIGITS.findall(cell))
        marks = (re.sub(r"[^.,]", "", number) for number in numbers if not _MAYBE_THOUSANDS.fullmatch(number))
        return {mark for mark in marks if len(mark) == 1}


def count_numbers(cells: Sequence[str]) -> int:
    return sum(is_number(cell.replace(",", ".")) for cell in cells)


def find_header(file: InputFile, score: Callable[[Sequence[str]], int]) -> Header | None:
    """The first line and delimiter whose filled cells score highest, if any scores above zero."""
    lines = ((number, line) for number, line in enumerate(file.lines(), 1) if line.strip() and not _is_comment(line))
    best, found = 0, None
    for number, line in islice(lines, MAX_TITLE_LINES):
        for delimiter in _DELIMITERS:
            if (points := score([cell for cell in _split(line, delimiter) if cell])) > best:
                best, found = points, Header(number, delimiter)
    return found


def read_grid(file: InputFile, header: Header) -> Grid:
    lines = file.lines()
    numbered = list(enumerate(lines, 1))
    above = [Row(n, _split(line, header.delimiter)) for n, line in numbered[: header.line - 1] if not _is_comment(line)]
    rows = list(_rows(lines, header))
    _check_widths(rows, header.delimiter)
    for number, line in numbered[header.line :]:
        # A channel may well be called #mu#mu or #1, and must not vanish as a comment.
        if re.match(r"\s*#[^\s#]", line) and len(_split(line, header.delimiter)) == len(rows[0].cells):
            raise InputError(
                f"line {number} may be a row or a comment; put a space after the # of a comment, "
                "or double quotes around a name"
            )
    used = sorted({position for row in rows for position, cell in enumerate(row.cells) if cell})
    return Grid(
        above=tuple(row for row in above if any(row.cells)),
        rows=tuple(Row(row.line, tuple(row.cells[position] for position in used)) for row in rows),
        comments=tuple(line.strip().lstrip("#").strip(" " + header.delimiter) for line in lines if _is_comment(line)),
        delimiter=header.delimiter,
    )


def _rows(lines: Sequence[str], header: Header) -> Iterator[Row]:
    body = ("\n" if _is_comment(line) else line.rstrip(" ") + "\n" for line in lines[header.line - 1 :])
    reader = csv.reader(body, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    line = header.line
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield Row(line, tuple(cell.strip() for cell in cells))
            line = header.line + reader.line_num
    except csv.Error as error:
        raise InputError(f"line {line}: this is not valid CSV ({error}); check its double quotes") from None


def _check_widths(rows: list[Row], delimiter: str) -> None:
    width = len(rows[0].cells)
    for row in rows:
        if len(row.cells) != width:
            cure = "give every row one cell for each column, even if it is empty"
            if delimiter == "," and len(row.cells) > width:
                cure = "if it has decimal commas, write points, or separate the cells with semicolons"
            with located(f"line {row.line}"):
                raise InputError(f"the row has {len(row.cells)} cells, but line {rows[0].line} has {width}; {cure}")


def _split(line: str, delimiter: str) -> tuple[str, ...]:
    try:
        return tuple(cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), ()))
    except csv.Error:
        return ()


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")
