"""A HEPData table, whichever form it came in, and the labels by which the rows of several tables are matched."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from bayeslimits._core.checks import finite, is_number, parse_number
from bayeslimits.errors import InputError

_LABEL_DIGITS = 12
"""The digits to which numbers in labels must agree. A bin's centre may differ in the last ones by rounding."""


@dataclass(frozen=True)
class Place:
    """One row's value of an independent variable: a name or a number, and the edges if it is a bin of an axis."""

    value: str | float
    edges: tuple[float, float] | None = None

    @classmethod
    def of(cls, value: str | None, low: str | None = None, high: str | None = None) -> "Place":
        if low is not None and high is not None and low != high:
            edges = parse_number(low, "a bin's lower edge"), parse_number(high, "a bin's upper edge")
            centre = sum(edges) / 2 if value is None else parse_number(value, "a bin's centre")
            return cls(_rounded(centre), (_rounded(edges[0]), _rounded(edges[1])))
        if not (text := " ".join((value or low or "").split())):
            raise InputError("the row has no label; give it a value, or the edges low and high")
        # The columns of a square matrix are headed "Bin 7" where its rows say 7.
        number = re.sub(r"(?i)^bin[ _]?", "", text)
        return cls(_rounded(parse_number(number, "a label")) if is_number(number) else text)

    def __str__(self) -> str:
        if self.edges:
            return f"{self.edges[0]:.{_LABEL_DIGITS}g} to {self.edges[1]:.{_LABEL_DIGITS}g}"
        return self.value if isinstance(self.value, str) else f"{self.value:.{_LABEL_DIGITS}g}"


type Label = tuple[Place, ...]


def _rounded(number: float) -> float:
    return float(f"{number:.{_LABEL_DIGITS}g}")


def name_of(label: Label) -> str:
    return ", ".join(map(str, label))


@dataclass(frozen=True)
class Cell:
    """A value as it was written, with the two sides of each of its errors. It is checked only when it is used."""

    line: int
    text: str
    errors: tuple[tuple[str, str], ...] = ()

    def number(self) -> float:
        return finite(parse_number(self.text, f"line {self.line}: the value"), f"line {self.line}: the value")

    def error(self) -> float:
        """The errors in quadrature, each as the mean of its two sides."""
        return math.hypot(*((self._size(plus) + self._size(minus)) / 2 for plus, minus in self.errors))

    def _size(self, text: str) -> float:
        size = abs(parse_number(number, "an error")) if is_number(number := text.removesuffix("%")) else 0.0
        return size * abs(self.number()) / 100 if text.endswith("%") else size


@dataclass(frozen=True)
class Column:
    """A dependent variable, with the label of each of its rows."""

    path: str
    name: str
    units: str
    qualifiers: tuple[str, ...]
    labels: tuple[Label, ...]
    cells: tuple[Cell, ...]

    @property
    def heading(self) -> str:
        return f"{self.name} [{self.units}]" if self.units else self.name

    def __str__(self) -> str:
        return f"{self.heading} ({'; '.join(self.qualifiers)})" if self.qualifiers else self.heading


def positions(wanted: Sequence[Label], found: Sequence[Label], reference: str) -> list[int]:
    """Where each of the `wanted` labels, which are those of `reference`, stands among `found`.

    Both must list the same bins, once each. Numbers that start at 0 in one table and at 1 in another are thus refused.
    """
    # A covariance often gives only the centres of bins whose edges are in the table of yields.
    binned = [
        all(len(label) > axis and label[axis].edges for label in (*wanted, *found))
        for axis in range(max(map(len, (*wanted, *found))))
    ]

    def key(label: Label) -> tuple[object, ...]:
        return tuple(place.edges if binned[axis] else place.value for axis, place in enumerate(label))

    index: dict[object, int] = {}
    for position, label in enumerate(found):
        if index.setdefault(key(label), position) != position:
            raise InputError(f"two rows have the label {name_of(label)!r}; give each bin a label of its own")
    known = set(map(key, wanted))
    if len(known) < len(wanted):
        raise InputError(f"two bins of {reference} have the same centre; give their edges here too")
    faults = [
        *[f"it lacks the bin {name_of(label)!r}" for label in wanted if key(label) not in index][:1],
        *[f"it has the further bin {name_of(label)!r}" for label in found if key(label) not in known][:1],
    ]
    if faults:
        raise InputError(
            f"its bins are not those of {reference}: {' and '.join(faults)}; bins are matched by their labels and "
            "never by their order, so give the tables the same labels"
        )
    return [index[key(label)] for label in wanted]
