"""A simplified likelihood from HEPData's tables of yields and of their covariance."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from bayeslimits._core.checks import count
from bayeslimits.errors import InputError, located
from bayeslimits.formats.blinding import with_counts
from bayeslimits.formats.hepdata.covariance import covariance_matrix, error_notes
from bayeslimits.formats.hepdata.csv_form import csv_columns
from bayeslimits.formats.hepdata.roles import listing, yield_columns
from bayeslimits.formats.hepdata.table import Cell, Column, name_of, positions
from bayeslimits.formats.simplified import simplified_model
from bayeslimits.formats.text.ceilings import MAX_CORRELATED_BINS, at_most
from bayeslimits.formats.text.input_file import InputFile
from bayeslimits.models.counting.description import Counting


def is_hepdata(file: InputFile) -> bool:
    return _is_yaml(file) or bool(re.search(r"(?m)^#: (table_doi|data_file):", file.text()))


def read_hepdata(
    file: InputFile,
    blind: bool,
    covariance: str | None = None,
    tables: Sequence[str] = (),
    columns: Mapping[str, str] | None = None,
) -> Counting:
    """The model whose yields are columns of `file` and of the further `tables`, as chosen by `columns`."""
    asked, offered = columns or {}, _columns(file)
    for number, path in enumerate(tables):
        other = file.include(f"table {number}", path)
        with located(path):
            offered += _columns(other)
    if covariance is None:
        raise InputError(
            "a HEPData table is read as the yields of a simplified likelihood, which also needs the table of the "
            f"background's covariance; add --covariance FILE. {listing(offered)}"
        )
    chosen = yield_columns(offered, asked, blind)
    for path in (path for path in (file.path, *tables) if all(column.path != path for column in chosen.values())):
        raise InputError(f"no column of {path} is used; choose one with --column, or leave it out. {listing(offered)}")
    background = chosen["background"]
    at_most(len(background.labels), MAX_CORRELATED_BINS, "correlated bins")
    cells = {role: _in_order(column, background) for role, column in chosen.items()}
    yields = {role: _numbers(chosen[role], cells[role]) for role in chosen if role != "observed"}
    other = file.include("covariance", covariance)
    with located(covariance):
        matrix = covariance_matrix(_columns(other), asked.get("covariance"), background)
    with located("with the bins counted from 0 in the background's table"):
        model = simplified_model(yields | {"covariance": matrix.tolist()}, _bin_names(background))
    places = zip(_bin_names(background), background.labels, strict=True)
    model = model.with_edges({name: label[0].edges for name, label in places if len(label) == 1 and label[0].edges})
    used = "; ".join(f"{role} is {str(column)!r}" for role, column in chosen.items())
    notes = [f"Of the tables' columns, {used}.", *error_notes(matrix, background), *model.notes]
    if any(cell.error() for cell in cells["signal"]):
        notes.append("The signal's errors are not used, since a simplified likelihood has no place for them.")
    model = replace(model, notes=tuple(notes), source=file.source(repr(sorted(asked.items()))))

    def observed(position: int) -> int:
        if "observed" not in chosen:
            raise InputError(
                f"the bins without signal need their counts; add --column observed=NAME. {listing(offered)}"
            )
        with located(f"the column {chosen['observed'].heading!r}"):
            cell = cells["observed"][position]
            return count(cell.number(), f"line {cell.line}: the count")

    return with_counts(model, observed, blind)


def _is_yaml(file: InputFile) -> bool:
    return bool(re.search(r"(?m)^[\"']?(in)?dependent_variables[\"']? *:", file.text()))


def _columns(file: InputFile) -> list[Column]:
    # PyYAML is imported late, since it would slow down every other format.
    from bayeslimits.formats.hepdata.yaml_form import yaml_columns

    is_yaml = _is_yaml(file) or Path(file.path).suffix.lower() in (".yaml", ".yml", ".json")
    columns = yaml_columns(file) if is_yaml else csv_columns(file)
    if not columns or not all(column.labels for column in columns):
        raise InputError("the table needs an independent variable that labels its bins, and a dependent one")
    return columns


def _bin_names(background: Column) -> list[str]:
    return [f"bin[{name_of(label)}]" for label in background.labels]


def _in_order(column: Column, background: Column) -> list[Cell]:
    with located(f"the column {column.heading!r}"):
        order = positions(background.labels, column.labels, f"the background {background.heading!r}")
    return [column.cells[position] for position in order]


def _numbers(column: Column, cells: Sequence[Cell]) -> list[float]:
    with located(f"the column {column.heading!r}"):
        return [cell.number() for cell in cells]
