"""The columns of a HEPData table in its CSV download.

Lines that start with `#:` describe the table. Then comes one block for each dependent variable, and an empty line ends
it. A block has its qualifiers on further `#:` lines, a header, and the rows. The header names the independent
variables, each followed by `NAME LOW` and `NAME HIGH` if it is binned, then the dependent one, and then `LABEL +` and
`LABEL -` for each of its errors.
"""

import csv
import re
from collections.abc import Iterator

from bayeslimits.errors import InputError, located
from bayeslimits.formats.hepdata.table import Cell, Column, Label, Place
from bayeslimits.formats.text.csv_grid import Row
from bayeslimits.formats.text.input_file import InputFile

_ABOUT_THE_TABLE = re.compile(r"#: (table_doi|name|description|data_file|data_license|keyword [^:]*):")


def csv_columns(file: InputFile) -> list[Column]:
    return [_column(file.path, qualifiers, rows) for qualifiers, rows in _blocks(file.lines())]


def _blocks(lines: list[str]) -> Iterator[tuple[tuple[str, ...], list[Row]]]:
    # A description may run over several lines, which have no mark. The line that names the data file ends it.
    start = next((number for number, line in enumerate(lines, 1) if line.startswith("#: data_file:")), 0)
    qualifiers: list[str] = []
    rows: list[Row] = []
    for number, line in enumerate([*lines[start:], ""], start + 1):
        is_remark = line.startswith("#:")
        if not is_remark and (cells := _cells(number, line)):
            rows.append(Row(number, cells))
            continue
        if rows:
            yield tuple(qualifiers), rows
            qualifiers, rows = [], []
        if is_remark and not _ABOUT_THE_TABLE.match(line):
            qualifiers.append(re.sub(",+", " = ", line.removeprefix("#:").strip(" ,"), count=1))


def _cells(number: int, line: str) -> tuple[str, ...]:
    """The cells, without the empty ones at the end that a spreadsheet adds."""
    try:
        cells = [cell.strip() for cell in next(csv.reader([line], skipinitialspace=True, strict=True), ())]
    except csv.Error as error:
        raise InputError(f"line {number}: this is not valid CSV ({error}); use the table's YAML form") from None
    while cells and not cells[-1]:
        cells.pop()
    return tuple(cells)


def _column(path: str, qualifiers: tuple[str, ...], rows: list[Row]) -> Column:
    header, *body = rows
    names = header.cells
    own = len(names) - 1
    while own > 1 and names[own].endswith(" -") and names[own - 1] == f"{names[own][:-1]}+":
        own -= 2
    if not body or not own:
        raise InputError(
            f"line {header.line}: expected a header with a label and a value, separated by commas, and rows below it; "
            "give the file as HEPData serves it"
        )
    labels, cells = [], []
    for row in body:
        with located(f"line {row.line}"):
            if len(row.cells) > len(names):
                raise InputError(f"the row has {len(row.cells)} cells, but line {header.line} has {len(names)}")
            texts = row.cells + ("",) * (len(names) - len(row.cells))
            labels.append(_label(names[:own], texts))
        cells.append(Cell(row.line, texts[own], tuple(zip(texts[own + 1 :: 2], texts[own + 2 :: 2], strict=True))))
    with_units = re.fullmatch(r"(.+) \[([^\[\]]*)\]", names[own])
    name, units = with_units.groups() if with_units else (names[own], "")
    return Column(path, name, units, qualifiers, tuple(labels), tuple(cells))


def _label(names: tuple[str, ...], texts: tuple[str, ...]) -> Label:
    places, position = [], 0
    while position < len(names):
        is_binned = names[position + 1 : position + 3] == (f"{names[position]} LOW", f"{names[position]} HIGH")
        end = position + (3 if is_binned else 1)
        places.append(Place.of(*texts[position:end]))
        position = end
    return tuple(places)
