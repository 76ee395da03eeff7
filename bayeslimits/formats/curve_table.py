"""Two-column tables: a published likelihood curve, or any function given point by point."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from bayeslimits._core.checks import finite, is_number, non_negative, parse_number
from bayeslimits.errors import InputError, located
from bayeslimits.formats.text.csv_grid import Grid, Row, count_numbers, find_header, read_grid
from bayeslimits.formats.text.input_file import FilePath, InputFile
from bayeslimits.models.base import Source

_LIKELIHOOD = re.compile(r"(?P<ratio>r)|(?P<log>ln\(?r\)?)|(?P<profiled>-2d?ln\(?l\)?|2d?nll|dchi2)")
_SPELLINGS = {"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "delta": "d", "δ": "d", "χ": "chi", "²": "2"}
_NAME_AND_UNIT = re.compile(r"(.+?) ?\[(.*)\]|(.+?) \((.*)\)")


@dataclass(frozen=True)
class CurveTable:
    """A likelihood curve as a file gives it. Get one from `read_curve_table`.

    Attributes
    ----------
    name, unit : str
        The parameter's name and unit, from the header.
    values : tuple of float
        Rising values of the parameter.
    log_likelihood : tuple of float
        log L at each value.
    profiled : bool
        Whether the file gave -2 ln L, whose nuisances were maximised over and not integrated out.
    comments : tuple of str
        The lines that start with #.
    source : Source
        The file's path and hash.
    """

    name: str
    unit: str
    values: tuple[float, ...]
    log_likelihood: tuple[float, ...]
    profiled: bool
    comments: tuple[str, ...]
    source: Source


def read_curve_table(path: FilePath) -> CurveTable:
    """Read the numbers of a published likelihood curve. `open_curve` makes a `Likelihood` of them.

    Parameters
    ----------
    path : str or Path
        A CSV file with two columns: the parameter, and `R`, `lnR` or `-2lnL`.

    Returns
    -------
    CurveTable
        The rows, in rising order of the parameter.
    """
    file = InputFile.read(path)
    with located(path):
        if (header := find_header(file, _is_curve_header)) is None:
            raise InputError("a likelihood curve needs a header of two columns: the parameter, then R, lnR or -2lnL")
        grid = read_grid(file, header)
        grid.refuse_data_above(numbers=2)
        parameter, likelihood = _two_cells(grid.rows[0])
        form = _form(likelihood)
        points: dict[float, tuple[float, int]] = {}
        for row in grid.rows[1:]:
            x, y = _numbers(grid, row)
            with located(f"line {row.line}"):
                if x in points:
                    raise InputError(f"{parameter} = {x:g} is also on line {points[x][1]}; keep one of the rows")
                points[x] = _log_likelihood(y, form, likelihood), row.line
        _require_two_rows(len(points))
        values = tuple(sorted(points))
        log_likelihood = tuple(points[x][0] for x in values)
        if max(log_likelihood) == -math.inf:
            raise InputError("the likelihood is zero in every row")
    match = _NAME_AND_UNIT.fullmatch(parameter)
    name, unit = (part.strip() for part in match.groups() if part is not None) if match else (parameter, "")
    return CurveTable(name, unit, values, log_likelihood, form == "profiled", grid.comments, file.source())


def read_columns(path: FilePath) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Read a table of two columns of finite numbers, such as a tabulated prior.

    Parameters
    ----------
    path : str or Path
        A CSV file, with or without a header.

    Returns
    -------
    first, second : tuple of float
        The columns, in the file's order.
    """
    file = InputFile.read(path)
    with located(path):
        if (first := find_header(file, lambda cells: len(cells) == 2 == count_numbers(cells))) is None:
            raise InputError("there is no row of two numbers; give two columns, separated by commas")
        grid = read_grid(file, first)
        grid.refuse_data_above(numbers=1)
        _require_two_rows(len(grid.rows))
        pairs = [_numbers(grid, row) for row in grid.rows]
        for row, (_, y) in zip(grid.rows, pairs, strict=True):
            finite(y, f"line {row.line}: the second column")
    return tuple(x for x, _ in pairs), tuple(y for _, y in pairs)


def is_curve_table(file: InputFile) -> bool:
    return find_header(file, _is_curve_header) is not None


def _is_curve_header(cells: Sequence[str]) -> bool:
    return len(cells) == 2 and not is_number(cells[0]) and bool(_form(cells[1]))


def _form(heading: str) -> str:
    text = re.sub(r"[\s*_^]", "", heading.casefold())
    for spelling, plain in _SPELLINGS.items():
        text = text.replace(spelling, plain)
    match = _LIKELIHOOD.fullmatch(text)
    return (match and match.lastgroup) or ""


def _log_likelihood(y: float, form: str, heading: str) -> float:
    if form == "ratio":
        return math.log(y) if non_negative(y, heading) else -math.inf
    if (log := y if form == "log" else -y / 2) == math.inf:
        raise InputError(f"{heading} = {y} would be an infinite likelihood")
    return log


def _two_cells(row: Row) -> tuple[str, str]:
    if len(row.cells) != 2:
        raise InputError(f"line {row.line}: the table has {len(row.cells)} filled columns, but must have two")
    return row.cells[0], row.cells[1]


def _numbers(grid: Grid, row: Row) -> tuple[float, float]:
    cells = _two_cells(row)
    with located(f"line {row.line}"):
        x, y = (parse_number(grid.with_points(cell), "each cell") for cell in cells)
        return finite(x, "the first column"), y


def _require_two_rows(number: int) -> None:
    if number < 2:
        raise InputError(f"the table needs two or more rows of numbers, but has {number}")
