"""A covariance matrix from its table, in the order of the bins of the yields."""

import re
from collections.abc import Sequence

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits._core.messages import ADVICE, some
from bayeslimits.errors import InputError
from bayeslimits.formats.hepdata.roles import listing, named
from bayeslimits.formats.hepdata.table import Cell, Column, Label, Place, name_of, positions

_SAME_ERROR = 0.25
"""Errors that agree to this share are taken as the same, since tables round them and average their two sides."""
_LEAST_SHARE = 0.5
"""A matrix whose errors are below this share of the stated ones in every bin cannot be their covariance."""
_UNIT_DIAGONAL = 1e-3
"""How near to 1, or to 100 for per cent, rounding leaves the diagonal of a correlation matrix."""

_NOT_A_COVARIANCE = re.compile(r"^(?!.*cov).*correlation|relative|%", re.IGNORECASE)
"""Marks the heading of a matrix that was divided by the errors or by the yields."""

type _Entry = tuple[Label, Label, Cell]


def covariance_matrix(columns: Sequence[Column], asked: str | None, background: Column) -> Array:
    """The matrix. One half of it may be left out, but no pair of bins may be missing from both."""
    entries = _entries(columns, asked, len(background.labels[0]))
    labels = list(dict.fromkeys(label for first, second, _ in entries for label in (first, second)))
    order = positions(background.labels, labels, f"the background in {background.path}")
    index = {labels[position]: own for own, position in enumerate(order)}
    matrix = np.full((len(order), len(order)), np.nan)
    for first, second, cell in entries:
        if not np.isnan(matrix[index[first], index[second]]):
            raise InputError(f"line {cell.line}: the pair {name_of(first)!r} and {name_of(second)!r} appears twice")
        if cell.text not in ("", "-"):
            matrix[index[first], index[second]] = cell.number()
    matrix = np.where(np.isnan(matrix), matrix.T, matrix)
    for pair in np.argwhere(np.isnan(matrix)):
        one, other = (name_of(background.labels[position]) for position in pair)
        raise InputError(f"there is no entry for the bins {one!r} and {other!r}; add it, even if it is 0")
    _refuse_correlations(matrix, background)
    _refuse_other_scale(matrix, background)
    return matrix


def error_notes(matrix: Array, background: Column) -> list[str]:
    """A warning if the table of yields states other errors than the matrix, as one from another fit would."""
    stated, agrees = _stated_errors(matrix, background)
    if names := [name_of(background.labels[position]) for position in np.flatnonzero((stated > 0) & ~agrees)]:
        return [
            f"The background's errors in its table differ by over {_SAME_ERROR:.0%} from those of the covariance, "
            f"which are the ones used, in these bins: {some(names)}. {ADVICE}Check that both come from the same fit."
        ]
    return []


def _entries(columns: Sequence[Column], asked: str | None, axes: int) -> list[_Entry]:
    """A table has either one row for each pair of bins, or one row and one column for each bin."""
    if len(columns[0].labels[0]) == axes and asked is None:
        entries: list[_Entry] = []
        for column in columns:
            heading = (Place.of(column.name),)
            entries += [(label, heading, cell) for label, cell in zip(column.labels, column.cells, strict=True)]
        return entries
    if len(columns[0].labels[0]) != 2 * axes:
        raise InputError(
            f"its rows have {len(columns[0].labels[0])} labels, but a pair of bins of the yields needs {2 * axes}; "
            "give the tables the same labels"
        )
    if asked is None and len(columns) > 1:
        raise InputError(f"it has several matrices; add --column covariance=NAME. {listing(columns)}")
    column = columns[0] if asked is None else named("covariance", asked, columns)
    if _NOT_A_COVARIANCE.search(column.heading):
        raise InputError(f"{column.heading!r} is not a covariance in events squared; give the table that is")
    return [(label[:axes], label[axes:], cell) for label, cell in zip(column.labels, column.cells, strict=True)]


def _refuse_correlations(matrix: Array, background: Column) -> None:
    """Go by the numbers too, since the heading of a correlation matrix may say anything."""
    diagonal = matrix.diagonal()[matrix.diagonal() != 0]
    for unit in (1, 100):
        is_unit = diagonal.size and np.allclose(diagonal, unit, rtol=_UNIT_DIAGONAL)
        if is_unit and not _stated_errors(matrix, background)[1].all():
            raise InputError(
                f"its diagonal is {unit} throughout, so it holds correlations and not covariances; give the table of "
                "covariances, or multiply each entry by the errors of its two bins"
            )


def _refuse_other_scale(matrix: Array, background: Column) -> None:
    stated = _stated_errors(matrix, background)[0]
    ratios = np.sqrt(np.abs(matrix.diagonal()))[stated > 0] / stated[stated > 0]
    if ratios.size and ratios.max() < _LEAST_SHARE:
        raise InputError(
            f"in every bin its error is at most {ratios.max():.2g} of the one beside the background's yield, so it is "
            "relative, partial or from another fit; give the full covariance of that background, in events squared"
        )


def _stated_errors(matrix: Array, background: Column) -> tuple[Array, Array]:
    """The errors beside the background's yields, or 0, and whether each agrees with the matrix."""
    stated = np.array([cell.error() for cell in background.cells])
    return stated, np.isclose(stated, np.sqrt(np.abs(matrix.diagonal())), rtol=_SAME_ERROR)
