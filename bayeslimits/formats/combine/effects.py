"""The effects and constraints of a datacard's rows, once all edits have been made."""

from collections.abc import Sequence
from dataclasses import replace

from bayeslimits._core.checks import count
from bayeslimits.errors import InputError
from bayeslimits.formats.combine.header import SHAPE_TYPES
from bayeslimits.formats.combine.rows import Entry, Row, RowTable, down_and_up
from bayeslimits.models.constraints import Constraint, Gamma, Normal, Sideband, Uniform
from bayeslimits.models.counting.data import Sample
from bayeslimits.models.counting.effects import Effect, LogScale, Scale

_REACH = 7.0
"""Combine confines a Gaussian nuisance to this many standard deviations."""
UNIT_GAUSSIAN = Normal(0.0, 1.0, -_REACH, _REACH)
_OTHER_CONSTRAINTS: dict[str, Constraint] = {
    "shape": Normal(0.0, 1.0, -4.0, 4.0),
    "shapeU": Uniform(-1.0, 1.0),
    "lnU": Uniform(-1.0, 1.0),
}
"""The rows of factors or shapes to which Combine does not give `UNIT_GAUSSIAN`."""
_GAMMA_REACH, _LEAST_GAMMA = 5, 0.01
"""A gmM factor is confined to this many standard deviations from one, and to at least this value."""
_RATE_MISMATCH = 0.05
"""The share by which a gmN row's count times its weight may differ from the rate, since cards round both."""


class EffectRows:
    """Collects the effects of the rows. It keeps the columns too, because a gmN row replaces their rates."""

    def __init__(self, table: RowTable, columns: Sequence[Sample]) -> None:
        self.columns = list(columns)
        self.effects: list[Effect] = []
        self._what = table.what
        self._sidebands: dict[int, str] = {}

    def add(self, row: Row) -> Constraint | None:
        """Build the row's effects, and return its nuisance's constraint unless the row is empty.

        A shape row must hold only the entries that fall back to lnN.
        """
        name, kind, arguments = row.name, row.kind, row.arguments
        entries = dict(sorted(row.entries.items()))
        if kind in ("lnN", "lnU", *SHAPE_TYPES):
            self._add_factors(name, entries)
            return _OTHER_CONSTRAINTS.get(kind, UNIT_GAUSSIAN)
        sizes = {position: down_and_up(entry)[1] for position, entry in entries.items()}
        if not sizes:
            return None
        self.effects.append(Scale(name, tuple(sizes), tuple(sizes.values()) if kind in ("trG", "unif") else None))
        if kind == "gmN":
            return self._sideband(name, count(arguments[0], "the N of gmN"), sizes)
        if kind == "gmM":
            size, *others = dict.fromkeys(sizes.values())
            if others:
                raise InputError(f"gmM takes one size in a row, not {size:g} and {others[0]:g}")
            return Gamma(1.0, size, max(_LEAST_GAMMA, 1 - _GAMMA_REACH * size), 1 + _GAMMA_REACH * size)
        if kind == "unif":
            return Uniform(arguments[0], arguments[1])
        lower = max([-_REACH, *(-1 / size for size in sizes.values() if size > 0)])
        upper = min([_REACH, *(-1 / size for size in sizes.values() if size < 0)])
        return Normal(0.0, 1.0, lower, upper)

    def _add_factors(self, name: str, entries: dict[int, Entry]) -> None:
        factors = {position: down_and_up(entry) for position, entry in entries.items() if entry not in (1, (1, 1))}
        if factors:
            down, up = zip(*factors.values(), strict=True)
            self.effects.append(LogScale(name, tuple(factors), down, up))

    def _sideband(self, name: str, events: int, alphas: dict[int, float]) -> Sideband:
        for position, alpha in alphas.items():
            if (other := self._sidebands.setdefault(position, name)) != name:
                raise InputError(f"{self._what(position)} is its second gmN, after {other!r}; keep one")
            rate = self.columns[position].nominal
            if abs(alpha * events - rate) > max(_RATE_MISMATCH * max(abs(rate), 1), abs(alpha)):
                raise InputError(
                    f"{self._what(position)} gives {events} x {alpha:g} = {alpha * events:g} events, "
                    f"but the rate is {rate:g}; make them agree"
                )
            self.columns[position] = replace(self.columns[position], nominal=alpha)
        return Sideband(events, 1.0)
