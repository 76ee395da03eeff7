"""The rows of a datacard that have an entry for each column, as a plain table that `nuisance edit` can change."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from bayeslimits._core.checks import finite, is_number, non_negative, parse_number, positive
from bayeslimits.errors import InputError
from bayeslimits.formats.combine.header import Header, Line

type Entry = float | tuple[float, float]
"""One number, or the factors down and up of an entry such as 0.9/1.2."""

ARGUMENTS = {"gmN": 1, "unif": 2}
"""How many numbers stand between a row's type and its entries."""
_TAKE_PAIRS = ("lnN", "lnU", "shape?", "shapeN?")
"""The types whose entries are factors, or may turn out to be."""


@dataclass
class Row:
    """One row. `entries` holds the cells that are not empty, by column; an edit may have made the row on `line`."""

    name: str
    kind: str
    line: Line
    arguments: tuple[float, ...] = ()
    entries: dict[int, Entry] = field(default_factory=dict)
    former_names: dict[int, str] = field(default_factory=dict)

    @property
    def where(self) -> str:
        return f"{self.line}, {self.name!r}"

    def template(self, position: int) -> str:
        """The name under which a cell's templates are found, which a renaming does not change."""
        return self.former_names.get(position, self.name)


class RowTable:
    """The rows in the card's order. Several may have one name, and then they share one nuisance."""

    def __init__(self, header: Header) -> None:
        self.header = header
        self.rows: list[Row] = []
        self._written: dict[tuple[str, str], Line] = {}

    def add(self, name: str, kind: str, line: Line) -> None:
        """Read a row of the card."""
        self._written[name, kind] = line
        if (name, "shape") in self._written and (name, "lnN") in self._written:
            other = self._written[name, "lnN" if kind == "shape" else "shape"]
            raise InputError(f"with {other}, this name has a shape row and an lnN row; write one row of type shape?")
        split, width = 2 + ARGUMENTS.get(kind, 0), len(self.header.columns)
        words = line.words[split:]
        if len(words) < width:
            raise InputError(f"there are {len(words)} entries for {width} columns; write - where it has no effect")
        # Combine ignores whatever follows the last column, but one more entry means that the row is misaligned.
        if len(words) > width and (not words[width].strip("-") or all(map(is_number, words[width].split("/")))):
            raise InputError(
                f"{words[width]!r} follows the last of the {width} columns; remove an entry, or start a comment with #"
            )
        row = Row(name, kind, line, tuple(parse_number(w, f"an argument of {kind}") for w in line.words[2:split]))
        for position, word in enumerate(words[:width]):
            if word != "-":
                self.put(row, position, parse_entry(word, self.what(position)))
        self.rows.append(row)

    def put(self, row: Row, position: int, entry: Entry) -> None:
        """Set a cell, if the row's type allows the entry. Zero empties it."""
        what = self.what(position)
        if entry == 0:
            row.entries.pop(position, None)
        elif isinstance(entry, tuple):
            if row.kind not in _TAKE_PAIRS:
                raise InputError(f"{what} is the pair {entry[0]:g}/{entry[1]:g}, but {row.kind} takes one number")
            row.entries[position] = positive(entry[0], what), positive(entry[1], what)
        # The entry of gmN is a weight, which has the sign of its rate.
        elif row.kind == "trG" or (row.kind == "gmN" and self.header.columns[position].nominal < 0):
            row.entries[position] = finite(entry, what)
        else:
            row.entries[position] = (positive if row.kind in _TAKE_PAIRS else non_negative)(entry, what)

    def in_effect(self, also: Collection[str] = ()) -> list[Row]:
        """The rows that change some rate, which are those that Combine keeps, and any that are named in `also`."""
        # A gmN row gives a yield even to a rate of zero.
        live = {position for row in self.rows if row.kind == "gmN" for position in row.entries}
        live.update(position for position, column in enumerate(self.header.columns) if column.nominal)

        def has_effect(row: Row) -> bool:
            return any(position in live and (row.kind, entry) != ("lnN", 1) for position, entry in row.entries.items())

        return [row for row in self.rows if row.name in also or has_effect(row)]

    def what(self, position: int) -> str:
        """How a message names a cell."""
        column = self.header.columns[position]
        return f"the entry for {column.name!r} in {self.header.channels[column.bin]!r}"


def parse_entry(word: str, what: str) -> Entry:
    if re.fullmatch("-+", word):
        return 0.0
    first, *second = (parse_number(part, what) for part in word.split("/", 1))
    return (first, second[0]) if second else first


def down_and_up(entry: Entry) -> tuple[float, float]:
    """The factors of an lnN entry at -1 and at +1."""
    return entry if isinstance(entry, tuple) else (1 / entry, entry)
