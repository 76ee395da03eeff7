"""The columns of a HEPData table in YAML, which is the form in which it was submitted."""

from typing import Any

from bayeslimits.errors import InputError, located
from bayeslimits.formats.hepdata.table import Cell, Column, Place
from bayeslimits.formats.text.input_file import InputFile
from bayeslimits.formats.text.yaml_tree import Keyed, Listed, parse_yaml


def yaml_columns(file: InputFile) -> list[Column]:
    tree = parse_yaml(file.text())
    if not isinstance(tree, Keyed) or "dependent_variables" not in tree:
        raise InputError("this is not a HEPData table, since it has no dependent_variables")
    axes = [
        [_place(*entry) for entry in _entries(axis, "values")] for _, axis in _entries(tree, "independent_variables")
    ]
    if len(set(map(len, axes))) > 1:
        raise InputError("the independent variables differ in their number of values; give each one for every row")
    labels = tuple(zip(*axes, strict=True))
    columns = []
    for line, variable in _entries(tree, "dependent_variables"):
        if not isinstance(header := variable.get("header"), Keyed) or not (name := _text(header, "name")):
            raise InputError(f"line {line}: the variable needs a header with a name")
        cells = tuple(_cell(*entry) for entry in _entries(variable, "values"))
        if axes and len(cells) != len(labels):
            raise InputError(f"line {line}: {name!r} has {len(cells)} values, but the table has {len(labels)} rows")
        qualifiers = tuple(f"{_text(q, 'name')} = {_text(q, 'value')}" for _, q in _entries(variable, "qualifiers"))
        columns.append(Column(file.path, name, _text(header, "units") or "", qualifiers, labels, cells))
    return columns


def _entries(parent: Keyed, key: str) -> list[tuple[int, Keyed]]:
    """The mappings in the list under `key`, with their lines."""
    if (items := parent.get(key)) is None:
        return []
    if not isinstance(items, Listed) or not all(isinstance(item, Keyed) for item in items):
        raise InputError(f"line {parent.lines[key]}: {key} must be a list of mappings, as HEPData writes it")
    return list(zip(items.lines, items, strict=True))


def _text(parent: Keyed, key: str) -> str | None:
    value: Any = parent.get(key)
    if isinstance(value, Keyed | Listed):
        raise InputError(f"line {parent.lines[key]}: {key} must be a single number or text")
    return value


def _place(line: int, entry: Keyed) -> Place:
    # YAML spells infinity .inf, as in the upper edge of a last bin.
    value, low, high = (_text(entry, key) for key in ("value", "low", "high"))
    with located(f"line {line}"):
        return Place.of(value, *(edge and edge.lower().replace(".inf", "inf") for edge in (low, high)))


def _cell(line: int, entry: Keyed) -> Cell:
    errors = []
    for _, error in _entries(entry, "errors"):
        if isinstance(sides := error.get("asymerror"), Keyed):
            errors.append((_text(sides, "plus") or "", _text(sides, "minus") or ""))
        else:
            errors.append((size := _text(error, "symerror") or "", size))
    return Cell(line, _text(entry, "value") or "", tuple(errors))
