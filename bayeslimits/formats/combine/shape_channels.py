"""The templates of a card's channels, checked against each other and against the card's rates and counts."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from bayeslimits._core.checks import Array, finite, parse_number
from bayeslimits._core.messages import some
from bayeslimits.errors import InputError, located
from bayeslimits.formats.combine.header import Header
from bayeslimits.formats.combine.mc_statistics import Settings
from bayeslimits.formats.combine.morphs import AS_THEY_ARE, Variation, rate_factors
from bayeslimits.formats.combine.rows import Entry, Row
from bayeslimits.formats.combine.shape_lines import DATA, ShapeLines, Template
from bayeslimits.formats.text.ceilings import MAX_BINS, at_most
from bayeslimits.models.counting.effects import LogScale

_FROM_TEMPLATE = -1
"""A rate or an observation that stands for the sum of its template."""
_RATE_MISMATCH, _COUNT_MISMATCH, _NO_COUNT = 0.01, 0.005, 0.01
"""How far Combine lets a template's sum lie from the rate, from the observation, and from an observation of zero."""
_SAME_EDGE = 1e-6
"""Edges agree if they differ by less than this share of the axis, since some were stored in single precision."""


class ShapeChannels:
    """Reads the nominal templates at once, the variations row by row, and the data only when they are asked for.

    Attributes
    ----------
    columns : list of Sample
        The card's columns, with each rate of -1 replaced by its template's sum.
    nominal : dict
        The template of each column that has one.
    members : dict
        For each channel that has templates, by its position, the columns that have them.
    variations : dict
        The entries of the shape rows, for each column.
    rate_effects : list of LogScale
        What the variations do to the rates of the columns.
    sideband_counts : dict
        The N of each column that has a gmN row.
    """

    def __init__(self, header: Header, lines: ShapeLines, rows: Sequence[Row], statistics: Iterable[Settings]) -> None:
        self.header, self._lines = header, lines
        self.columns = list(header.columns)
        self.nominal: dict[int, Template] = {}
        self.members: dict[int, list[int]] = {}
        self.variations: dict[int, list[Variation]] = defaultdict(list)
        self.rate_effects: list[LogScale] = []
        self.sideband_counts = {p: row.arguments[0] for row in rows if row.kind == "gmN" for p in row.entries}
        self._first_rows: dict[int, Row] = {}
        self._remarks: dict[str, list[str]] = defaultdict(list)
        # A rate of zero removes a process, unless it comes from an empty sideband.
        present = defaultdict(list)
        for position, column in enumerate(header.columns):
            if column.nominal or position in self.sideband_counts:
                present[column.bin].append(position)
        for channel in range(len(header.channels)):
            if self._has_templates(channel, present[channel]):
                self.members[channel] = present[channel]
                for position in present[channel]:
                    self._read_nominal(position)
        at_most(sum(map(self.size, range(len(header.channels)))), MAX_BINS, "bins")
        self._settings = self._by_channel(statistics)

    def size(self, channel: int) -> int:
        """The number of bins in a channel."""
        return len(self._first(channel).histogram.contents) if channel in self.members else 1

    def edges(self, channel: int) -> Array | None:
        """The edges of a channel's bins, if its first template has them."""
        return self._first(channel).histogram.edges if channel in self.members else None

    def axis(self, channel: int) -> str:
        """The first title that any of a channel's templates gives its axis."""
        titles = (self.nominal[position].histogram.axis for position in self.members.get(channel, ()))
        return next(filter(None, titles), "")

    def settings(self, channel: int) -> Settings | None:
        """The autoMCStats line that holds for a channel with templates."""
        return self._settings.get(self.header.channels[channel])

    def is_logarithmic(self, position: int) -> bool:
        return position in self._first_rows and _is_logarithmic(self._first_rows[position])

    def take(self, row: Row) -> dict[int, Entry]:
        """Read the variations of a shape row, and return the entries of a `?` row that fall back to lnN."""
        if not self.header.shapes and not row.kind.endswith("?"):
            raise InputError(f"a {row.kind} row needs templates; name them on a 'shapes' line, or make the row lnN")
        left, factors = {}, {}
        for position, entry in sorted(row.entries.items()):
            if not self._morphs(row, position):
                left[position] = entry
                continue
            if isinstance(entry, tuple):
                raise InputError(f"{self._cell(position)} has templates, so its entry is one scale and not a pair")
            down, up = (self._read(position, row.template(position) + way) for way in ("Down", "Up"))
            self.variations[position].append(variation := Variation(row.name, entry, down, up))
            settings = self.settings(self.columns[position].bin)
            if not settings or settings.hist_mode != AS_THEY_ARE:
                factors[position] = rate_factors(self.nominal[position], variation)
        if factors := {position: pair for position, pair in factors.items() if pair != (1, 1)}:
            downs, ups = zip(*factors.values(), strict=True)
            self.rate_effects.append(LogScale(row.name, tuple(factors), downs, ups))
        if row.kind.endswith("?"):
            return left
        if any(self.columns[position].nominal for position in left):
            self._remarks["As in Combine, these shape rows do nothing in a FAKE channel"].append(row.name)
        return {}

    def counts(self, channel: int) -> Array:
        """The observed counts in the bins of a channel."""
        if channel not in self.members or (line := self.header.observation) is None:
            return np.array([self.header.observed(channel)])
        name = self.header.channels[channel]
        data = self._matching(channel, self._lines.template(name, DATA))
        with located(line):
            what = f"the observation in {name!r}"
            stated = finite(parse_number(line.entries[channel], what), what)
        if (data.contents < 0).any():
            raise InputError(f"{data.where}: observed counts cannot be negative, but one is {data.contents.min():g}")
        if stated != _FROM_TEMPLATE and abs(data.total - stated) > (_COUNT_MISMATCH * stated or _NO_COUNT):
            if data.total or stated < 0:
                raise InputError(
                    f"{data.where}: its bins add up to {data.total:g}, but {what} on {line} is {stated:g}; "
                    "make them agree, or write -1"
                )
            self._remarks["As in Combine, empty data histograms overrule the observation in"].append(name)
        is_empty = np.all([self.nominal[position].contents <= 0 for position in self.members[channel]], axis=0)
        for j in np.flatnonzero(is_empty & (data.contents > 0)):
            words = "These bins have events, but no process has any content there, so Combine's floor explains them"
            self._remarks[words].append(f"{name}[{j}]")
        return data.contents

    def notes(self) -> list[str]:
        return [f"{words}: {some(dict.fromkeys(names))}." for words, names in self._remarks.items()]

    def _has_templates(self, channel: int, positions: Sequence[int]) -> bool:
        name = self.header.channels[channel]
        processes = [self.columns[position].name for position in positions]
        # A blind card may well have no line for its data.
        processes += [DATA] * (not processes or self._lines.covers(name, DATA))
        by_kind = {self._lines.is_fake(name, process): process for process in processes}
        if len(by_kind) > 1:
            raise InputError(
                f"{self._lines.line_for(name, by_kind[True])}: {by_kind[True]!r} is FAKE in {name!r}, but "
                f"{by_kind[False]!r} has a template; give templates to all of the channel, or to none of it"
            )
        if False in by_kind and not positions:
            raise InputError(f"{self.header.rate}: every rate in {name!r} is zero; remove the channel")
        return False in by_kind

    def _read_nominal(self, position: int) -> None:
        column = self.columns[position]
        template = self.nominal[position] = self._read(position)
        if template.total <= 0 or template.contents.sum() <= 0:
            raise InputError(
                f"{template.where}: its bins add up to {template.total:g}, but a template's sum must be above zero; "
                f"to leave the process out, give it the rate 0 on {self.header.rate}"
            )
        if column.nominal == _FROM_TEMPLATE:
            self.columns[position] = replace(column, nominal=template.total)
        elif column.nominal < 0 or abs(template.total - column.nominal) > _RATE_MISMATCH * max(1, column.nominal):
            raise InputError(
                f"{template.where}: its bins add up to {template.total:g}, but the rate of {self._cell(position)} "
                f"on {self.header.rate} is {column.nominal:g}; make them agree, or write -1"
            )
        if (template.contents < 0).any():
            words = "As in Combine, the negative bins of these templates count as empty"
            self._remarks[words].append(f"{self.header.channels[column.bin]}/{column.name}")

    def _read(self, position: int, variation: str = "") -> Template:
        column = self.columns[position]
        template = self._lines.template(self.header.channels[column.bin], column.name, variation)
        return self._matching(column.bin, template) if self.members[column.bin][0] in self.nominal else template

    def _first(self, channel: int) -> Template:
        return self.nominal[self.members[channel][0]]

    def _matching(self, channel: int, template: Template) -> Template:
        """The template, once it is known to have the bins of its channel."""
        first, edges = self._first(channel), template.histogram.edges
        if (size := len(template.histogram.contents)) != self.size(channel):
            raise InputError(
                f"{template.where}: its number of bins is {size}, but the channel's first template ({first.where}) has "
                f"{self.size(channel)}; give all templates of a channel the same bins"
            )
        usual = first.histogram.edges
        if edges is not None and usual is not None and np.abs(edges - usual).max() > _SAME_EDGE * np.ptp(usual):
            words = "As in Combine, bins are matched by their order, although the templates' edges differ in"
            self._remarks[words].append(self.header.channels[channel])
        return template

    def _morphs(self, row: Row, position: int) -> bool:
        """Whether an entry of a shape row has templates."""
        if position not in self.nominal:
            return False
        if _is_logarithmic(first := self._first_rows.setdefault(position, row)) != _is_logarithmic(row):
            raise InputError(
                f"{self._cell(position)} is morphed as {row.kind} here and as {first.kind} on {first.line}; "
                "one process cannot mix the two, so give both rows one type"
            )
        column, variation = self.columns[position], f"{row.template(position)}Up"
        return not row.kind.endswith("?") or self._lines.has(self.header.channels[column.bin], column.name, variation)

    def _by_channel(self, statistics: Iterable[Settings]) -> dict[str, Settings]:
        """A later line replaces an earlier one."""
        binned = {self.header.channels[channel] for channel in self.members}
        found: dict[str, Settings] = {}
        for settings in statistics:
            if not settings.channels:
                self._remarks["These autoMCStats lines match no channel"].append(str(settings.line))
            elif binned.isdisjoint(settings.channels):
                raise InputError(f"{settings.line}: autoMCStats needs templates, not FAKE shapes; use gmN or lnN rows")
            found |= dict.fromkeys(settings.channels, settings)
        for name in (name for name in found if name not in binned):
            self._remarks["autoMCStats does nothing in these FAKE channels"].append(name)
        return found

    def _cell(self, position: int) -> str:
        column = self.columns[position]
        return f"{column.name!r} in {self.header.channels[column.bin]!r}"


def _is_logarithmic(row: Row) -> bool:
    return row.kind.startswith("shapeN")
