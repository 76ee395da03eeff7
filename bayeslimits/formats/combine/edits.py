"""The `nuisance edit` lines of a datacard, each of which changes the rows and parameters above it."""

import math
import re
from collections.abc import Callable, Iterable, Sequence

from bayeslimits._core.messages import require_known, some
from bayeslimits.errors import InputError
from bayeslimits.formats.combine.header import EFFECT_TYPES, SHAPE_TYPES, Line
from bayeslimits.formats.combine.parameters import NamedParameters
from bayeslimits.formats.combine.rows import ARGUMENTS, Entry, Row, RowTable, down_and_up, parse_entry

_USAGE = {
    "add": ("PROCESS CHANNEL NAME TYPE VALUE", ("addq", "overwrite")),
    "drop": ("PROCESS CHANNEL NAME", ()),
    "rename": ("PROCESS CHANNEL OLD NEW", ()),
    "merge": ("PROCESS CHANNEL NAME1 NAME2", ()),
    "split": ("PROCESS CHANNEL OLD NEW1 NEW2 VALUE1 VALUE2", ()),
    "freeze": ("NAME", ()),
    "changepdf": ("NAME TYPE", ()),
    "flip": ("PROCESS CHANNEL NAME", ("p2n", "n2p")),
}
"""The words that each edit needs, and the options that may follow them besides `ifexists`."""
_LOGARITHMIC, _LINEAR = ("lnN", "lnU"), ("trG", "unif")
"""The types whose factor is exponential in the nuisance, and those whose factor is linear in it."""
_NO_EFFECT = (0, 1)
"""Combine's edits take both of these entries for an empty cell, whatever the row's type."""


class Edit:
    """One `nuisance edit` line. `apply` carries it out, and adds to `notes` whatever may surprise the card's author."""

    def __init__(self, line: Line, table: RowTable, parameters: NamedParameters, notes: list[str]) -> None:
        self.line, self.table, self.parameters, self.notes = line, table, parameters, notes
        self.options: Sequence[str] = ()

    def apply(self) -> None:
        command, *words = self.line.words[2:] or ("",)
        require_known("edit", command, _USAGE)
        if command == "rename" and (len(words) == 2 or words[2:] == ["ifexists"]):
            self.options = words[2:]
            self.parameters.wide_edits.append((command, *words[:2]))
            self._rename_everywhere(*words[:2])
            return
        usage, options = _USAGE[command]
        if len(words) < (needed := len(usage.split())):
            raise InputError(f"write 'nuisance edit {command} {usage}'")
        self.options = words[needed:]
        for option in self.options:
            require_known("option", option, (*options, "ifexists"))
        if "CHANNEL" not in usage:
            self.parameters.wide_edits.append((command, *words[:needed]))
        try:
            getattr(self, f"_{command}")(*words[:needed])
        except OverflowError:
            raise InputError("this edit makes a factor too large to compute; check the row's entries") from None

    def _add(self, process: str, channel: str, name: str, kind: str, value: str) -> None:
        require_known("row type", kind, (*EFFECT_TYPES, *SHAPE_TYPES))
        entry = parse_entry(value, "the value")
        if not (cells := self._cells(process, channel)):
            self._found_nothing(f"no column is of the process {process!r} in the channel {channel!r}")
        row = self._row_to_fill(name, kind)
        for position in cells:
            self._fill(row, position, entry, self.options)

    def _drop(self, process: str, channel: str, pattern: str) -> None:
        for row, position in self._selection(process, channel, pattern):
            self.table.put(row, position, 0)

    def _merge(self, process: str, channel: str, name: str, pattern: str) -> None:
        _refuse_own_target(pattern, [name])
        for row, position in self._selection(process, channel, pattern):
            self._fill(self._row_to_fill(name, row.kind), position, row.entries.pop(position, 0), ["addq"])

    def _split(self, process: str, channel: str, pattern: str, *words: str) -> None:
        parts = [(name, parse_entry(value, "a value")) for name, value in zip(words[:2], words[2:], strict=True)]
        _refuse_own_target(pattern, words[:2])
        for row, position in self._selection(process, channel, pattern):
            if (old := row.entries.pop(position, 0)) not in _NO_EFFECT:
                for name, entry in parts:
                    self._fill(self._row_to_fill(name, row.kind), position, entry, ["overwrite"])
            else:
                self._note_if_lost(row, old)

    def _flip(self, process: str, channel: str, pattern: str) -> None:
        if not {"p2n", "n2p"} & set(self.options):
            raise InputError("say which entries to flip: p2n for those that raise a yield, n2p for the others")
        for row, position in self._selection(process, channel, pattern):
            if row.kind != "lnN":
                raise InputError(f"only lnN rows can be flipped, and {row.name!r} is of type {row.kind}")
            entry = row.entries.get(position, 1)
            down, up = down_and_up(entry)
            if down != 1 and ("p2n" if down < 1 else "n2p") in self.options:
                self.table.put(row, position, (1 / down, 1 / up) if isinstance(entry, tuple) else down)

    def _rename_everywhere(self, old: str, new: str) -> None:
        for row in self._rows_to_rename(old):
            row.former_names |= {position: row.template(position) for position in row.entries}
            row.name = new
        self.parameters.rename(old, new)

    def _rename(self, process: str, channel: str, old: str, new: str) -> None:
        rows, cells = self._rows_to_rename(old), self._cells(process, channel)
        if rows and not cells:
            self._found_nothing(f"no column is of the process {process!r} in the channel {channel!r}")
        if old in self.parameters.constraints:
            self._note(f"leaves the param line of {old} as it is; 'nuisance edit rename OLD NEW' would rename it")
        for row in rows:
            alike = [other for other in self.table.rows if (other.name, other.kind) == (new, row.kind)]
            target = alike[-1] if alike else self._new_row(new, row.kind, row.arguments)
            for position in cells:
                entry = row.entries.pop(position, 0)
                if position in target.entries:
                    self._note(f"overwrites entries that {new} already had")
                self.table.put(target, position, entry)
                target.former_names[position] = row.template(position)

    def _rows_to_rename(self, name: str) -> list[Row]:
        rows = [row for row in self.table.rows if row.name == name]
        if fixed := [row.kind for row in rows if row.kind in ("gmN", "trG")]:
            raise InputError(f"a {fixed[0]} row cannot be renamed by an edit; change the name {name!r} in the row")
        if not rows and name not in self.parameters.constraints:
            if name in self.parameters.unconstrained:
                raise InputError(f"{name!r} has no row or param line, so an edit cannot rename it; change its lines")
            self._found_nothing(f"no row or param line above is named {name!r}")
        return rows

    def _freeze(self, pattern: str) -> None:
        free = _matching(pattern, self.parameters.unconstrained)
        others = _matching(pattern, [*(row.name for row in self.table.rows), *self.parameters.constraints])
        if not free and not others:
            self._found_nothing(f"no nuisance above matches {pattern!r}")
        if free and others - free:
            self._note(f"freezes {some(sorted(free))}, and therefore not {some(sorted(others - free))}")
        self.parameters.frozen |= free or others

    def _changepdf(self, pattern: str, kind: str) -> None:
        require_known("row type", kind, (*EFFECT_TYPES, *SHAPE_TYPES))
        if not (rows := self._rows(pattern)):
            self._note(f"does nothing, since no row above matches {pattern!r}")
        for row in (row for row in rows if row.kind != kind):
            convert = _conversion(row, kind)
            row.kind = kind
            for position, entry in list(row.entries.items()):
                if convert is None or isinstance(entry, tuple):
                    self.table.put(row, position, entry)
                else:
                    self.table.put(row, position, 0 if entry == 1 else convert(entry))
                    if entry == 1 and kind in _LOGARITHMIC:
                        self._note(f"takes an entry of 1 in {row.name} for no effect")

    def _rows(self, pattern: str) -> list[Row]:
        names = _matching(pattern, (row.name for row in self.table.rows))
        return [row for row in self.table.rows if row.name in names]

    def _cells(self, process: str, channel: str) -> list[int]:
        header = self.table.header
        processes = _matching(".*" if process == "*" else process, (column.name for column in header.columns))
        channels = _matching(".*" if channel == "*" else re.sub(r"\\?\+", r"\\+", channel), header.channels)
        return [i for i, c in enumerate(header.columns) if c.name in processes and header.channels[c.bin] in channels]

    def _selection(self, process: str, channel: str, pattern: str) -> list[tuple[Row, int]]:
        rows, cells = self._rows(pattern), self._cells(process, channel)
        if not rows:
            self._found_nothing(f"no row above matches {pattern!r}", channel == "*")
        elif not cells:
            self._found_nothing(f"no column is of the process {process!r} in the channel {channel!r}", channel == "*")
        return [(row, position) for row in rows for position in cells]

    def _row_to_fill(self, name: str, kind: str) -> Row:
        rows = [row for row in self.table.rows if row.name == name]
        if other := next((row for row in rows if row.kind != kind), None):
            raise InputError(f"{name!r} is of type {other.kind} ({other.line}), so it cannot take entries of {kind}")
        if not rows and kind in ARGUMENTS:
            raise InputError(f"an edit cannot give the numbers that follow {kind}; write the row {name!r} itself")
        return rows[-1] if rows else self._new_row(name, kind)

    def _new_row(self, name: str, kind: str, arguments: tuple[float, ...] = ()) -> Row:
        self.table.rows.append(row := Row(name, kind, self.line, arguments))
        return row

    def _fill(self, row: Row, position: int, entry: Entry, options: Sequence[str]) -> None:
        if entry in _NO_EFFECT:
            self._note_if_lost(row, entry)
            return
        old, what = row.entries.get(position, 0), self.table.what(position)
        self.table.put(row, position, entry)
        if old in _NO_EFFECT:
            return
        if "addq" in options:
            if row.kind not in _LOGARITHMIC:
                raise InputError(f"only lnN and lnU entries add in quadrature, and {row.name!r} is of type {row.kind}")
            self.table.put(row, position, _in_quadrature(old, entry, what))
        elif "overwrite" not in options:
            raise InputError(f"{row.name!r} already has {what}; end the line with addq or overwrite")

    def _found_nothing(self, finding: str, is_allowed: bool = False) -> None:
        if "ifexists" in self.options:
            return
        if not is_allowed:
            raise InputError(f"{finding}; mend the name, or end the line with ifexists")
        self._note(f"does nothing, since {finding}")

    def _note_if_lost(self, row: Row, entry: Entry) -> None:
        if entry == 1 and row.kind not in _LOGARITHMIC:
            self._note(f"takes an entry of 1 in {row.name} for no effect")

    def _note(self, deed: str) -> None:
        if (note := f"As in Combine, the edit on {self.line} {deed}.") not in self.notes:
            self.notes.append(note)


def _matching(pattern: str, names: Iterable[str]) -> set[str]:
    """The names that a regular expression matches from end to end."""
    try:
        expression = re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise InputError(f"{pattern!r} is not a regular expression ({error}); write .* for any text") from None
    found = set(filter(expression.fullmatch, set(names)))
    # Combine takes the first match at a name's start and then compares lengths, so that a|ab misses ab.
    for name in sorted(found):
        if (start := expression.match(name)) and start[0] != name:
            raise InputError(f"{pattern!r} matches {name!r}, but Combine would miss that; write ({pattern})$")
    return found


def _refuse_own_target(pattern: str, targets: Iterable[str]) -> None:
    if both := sorted(_matching(pattern, targets)):
        raise InputError(f"{both[0]!r} matches {pattern!r}, so it would be emptied too; give the result another name")


def _conversion(row: Row, kind: str) -> Callable[[float], float] | None:
    """What `changepdf` does to each entry of a row, or None if it keeps them."""
    if kind == "unif" and not row.arguments:
        raise InputError(f"an edit cannot give the range that unif needs; write the row {row.name!r} as unif itself")
    if any(row.kind in family and kind in family for family in (_LOGARITHMIC, _LINEAR, SHAPE_TYPES)):
        return None
    if {row.kind, kind} <= {*_LOGARITHMIC, *_LINEAR}:
        return math.log if kind in _LINEAR else math.exp
    raise InputError(f"{row.name!r} cannot be changed from {row.kind} to {kind}; write the row anew")


def _in_quadrature(first: Entry, second: Entry, what: str) -> Entry:
    def added(one: float, other: float) -> float:
        logs = math.log(one), math.log(other)
        if logs[0] * logs[1] < 0:
            raise InputError(f"{what}: {one:g} and {other:g} pull opposite ways, so they cannot add in quadrature")
        return math.exp(math.copysign(math.hypot(*logs), sum(logs)))

    if isinstance(first, tuple) or isinstance(second, tuple):
        down, up = map(added, down_and_up(first), down_and_up(second))
        return down, up
    return added(first, second)
