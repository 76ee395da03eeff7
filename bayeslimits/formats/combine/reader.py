"""Combine's datacards, with counting channels and channels of binned templates."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache

from bayeslimits._core.checks import total
from bayeslimits._core.messages import require_known
from bayeslimits.errors import InputError, located, unknown
from bayeslimits.formats.blinding import with_counts
from bayeslimits.formats.combine.binning import binned, bins_by_channel
from bayeslimits.formats.combine.edits import Edit
from bayeslimits.formats.combine.effects import EffectRows
from bayeslimits.formats.combine.header import (
    DIRECTIVES,
    EFFECT_TYPES,
    KEYWORDS,
    SHAPE_TYPES,
    UNSUPPORTED_TYPES,
    Header,
    Line,
    check_declared,
    meaningful_lines,
    read_header,
)
from bayeslimits.formats.combine.mc_statistics import Settings
from bayeslimits.formats.combine.parameters import SIGNAL_STRENGTH, NamedParameters
from bayeslimits.formats.combine.rows import RowTable
from bayeslimits.formats.combine.shape_channels import ShapeChannels
from bayeslimits.formats.combine.shape_lines import ShapeLines
from bayeslimits.formats.text.input_file import InputFile
from bayeslimits.formats.text.sizes import doubtful_factors
from bayeslimits.models.counting.builders import check_signs
from bayeslimits.models.counting.card_merging import parameter_notes
from bayeslimits.models.counting.data import Sample
from bayeslimits.models.counting.description import Counting
from bayeslimits.models.counting.effects import Derived
from bayeslimits.models.counting.formula import Formula
from bayeslimits.models.parameter import Parameter
from bayeslimits.models.structure import Bin, Nuisance

_TYPES = {kind.casefold(): kind for kind in (*EFFECT_TYPES, *SHAPE_TYPES, *DIRECTIVES)}


def is_datacard(file: InputFile) -> bool:
    return bool(re.search(r"(?im)^[^\S\n]*([ijk]max|process)[^\S\n]", file.text()))


def read_datacard(
    file: InputFile,
    blind: bool,
    poi: str | None = None,
    mass: float | None = None,
    keywords: dict[str, str] | None = None,
    partial: bool = False,
) -> Counting:
    """The card's model, in which `poi` may take the place of the signal strength r. `load` explains `partial`."""
    lines = meaningful_lines(file.lines())
    header = read_header(lines, needs_signal=not partial and poi is None)
    # A card without a signal is incomplete until `poi` has taken the place of r.
    card = _Card(header, partial or not any(column.signal for column in header.columns))
    for line in lines:
        with located(f"{line}, {line.words[0]!r}"):
            card.add(line)
    card.check_number_of_rows()
    templates = ShapeLines(header, file, mass, keywords or {})
    shapes = ShapeChannels(header, templates, card.table.rows, card.statistics)
    whole = binned(card.model(shapes), shapes)
    model = _with_data(whole, shapes, blind, poi or SIGNAL_STRENGTH)
    # Only now is it known which files were needed.
    source = file.source(repr((mass, keywords)) if mass is not None or keywords else "")
    notes = *model.notes, *parameter_notes([whole]), *templates.notes(is_whole=not partial), *shapes.notes()
    if poi not in (None, SIGNAL_STRENGTH) and not whole.signal_bins:
        notes = tuple(note for note in notes if not note.startswith(f"{SIGNAL_STRENGTH} "))
    return replace(model if partial else model.canonical(), source=source, notes=notes)


def _with_data(model: Counting, shapes: ShapeChannels, blind: bool, poi: str) -> Counting:
    """A channel's counts are read together, so a blind run leaves all of them unread if any bin has signal."""
    chosen, bins, counts = model.with_parameter(poi), bins_by_channel(shapes), cache(shapes.counts)
    signal = model.signal_bins | chosen.signal_bins
    hidden = [position for own in bins if not signal.isdisjoint(own) for position in own]
    cells = [(channel, j) for channel, own in enumerate(bins) for j in range(len(own))]
    return with_counts(chosen, lambda position: float(counts(cells[position][0])[cells[position][1]]), blind, hidden)


class _Card:
    """Collects the lines below `rate`."""

    def __init__(self, header: Header, is_part: bool) -> None:
        self.header = header
        self.table = RowTable(header)
        self.parameters = NamedParameters(header, is_part)
        self.names: set[str] = set()
        self.groups: dict[str, dict[str, Line]] = {}
        self.statistics: list[Settings] = []
        self.kinds: Counter[str] = Counter()
        self.notes = ["r may take any value from 0 up; Combine's default upper end of 20 is not used."]

    def add(self, line: Line) -> None:
        name, kind = _name(line.words[0]), _kind(line)
        self.kinds[kind] += 1
        if kind not in ("edit", "group", "autoMCStats"):
            self.names.add(name)
        if kind in (*EFFECT_TYPES, *SHAPE_TYPES):
            self.table.add(name, kind, line)
        elif kind in ("rateParam", "extArg", "param", "flatParam"):
            self.parameters.add(name, kind, line)
        elif kind == "edit":
            Edit(line, self.table, self.parameters, self.notes).apply()
        elif kind == "group":
            self._add_group(line)
        elif kind == "autoMCStats" and self.header.shapes:
            self.statistics.append(Settings.read(line, self.header.channels))

    def _add_group(self, line: Line) -> None:
        name, sign = line.words[0], "".join(line.words[2:3])
        if sign != (wanted := "+=" if name in self.groups else "="):
            raise InputError(f"write '{name} group {wanted} a b': = starts a group, and += adds to it")
        self.groups.setdefault(name, {}).update({_name(member): line for member in line.words[3:]})

    def check_number_of_rows(self) -> None:
        if self.header.kmax and "edit" not in self.kinds:
            counted = sum(self.kinds[kind] for kind in (*EFFECT_TYPES, *SHAPE_TYPES, "param"))
            check_declared(self.header.kmax, counted, "nuisance rows and param lines")

    def model(self, shapes: ShapeChannels) -> Counting:
        """The model with one count for each channel, and without what the templates add."""
        notes = self.notes
        if "lnN" in self.kinds:
            notes.append("An lnN factor has median 1, as in Combine.")
        if "autoMCStats" in self.kinds and not self.header.shapes:
            notes.append("autoMCStats does nothing in a card without shapes, as in Combine.")
        built, stated = EffectRows(self.table, shapes.columns), []
        for row in self.table.in_effect(also=self.parameters.arguments):
            with located(row.where):
                factors = replace(row, entries=shapes.take(row)) if row.kind in SHAPE_TYPES else row
                if constraint := built.add(factors):
                    stated.append((row, constraint))
        meanings = self.parameters.resolve(stated, notes)
        groups = self._groups_by_member()
        model = Counting(
            bins=tuple(Bin(name, None) for name in self.header.channels),
            samples=tuple(built.columns),
            nuisances=tuple(
                Nuisance(name, meaning, tuple(groups.get(name, ())))
                for name, meaning in meanings.items()
                if not isinstance(meaning, Formula)
            ),
            effects=(*built.effects, *self.parameters.effects()),
            derived=tuple(Derived(name, meaning) for name, meaning in meanings.items() if isinstance(meaning, Formula)),
            card_terms=self.parameters.terms((row for row, _ in stated), meanings),
            parameter=Parameter(SIGNAL_STRENGTH),
        )
        self._check_signs(model, shapes.columns)
        return replace(model, notes=(*notes, *self._remarks(model, shapes)))

    def _check_signs(self, model: Counting, columns: list[Sample]) -> None:
        """Check negative rates, but only in channels without a rateParam, which can give a yield any size and sign."""
        scaled = {model.samples[position].bin for effect in self.parameters.effects() for position in effect.samples}
        rates: dict[tuple[int, bool], list[float]] = defaultdict(list)
        for column in columns:
            rates[column.bin, column.signal].append(column.nominal)
        for position in sorted({column.bin for column in columns if column.nominal < 0} - scaled):
            with located(f"{self.header.rate}, channel {self.header.channels[position]!r}"):
                check_signs(total(rates[position, True]), total(rates[position, False]))

    def _groups_by_member(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        present = {*(row.name for row in self.table.rows), *self.parameters.lines}
        known = self.names | present
        for group, members in self.groups.items():
            for member, line in members.items():
                with located(f"{line}, {group!r}"):
                    require_known("nuisance", member, known)
                name = member if member in present else self.parameters.new_names.get(member, member)
                if group not in groups.setdefault(name, []):
                    groups[name].append(group)
        return groups

    def _remarks(self, model: Counting, shapes: ShapeChannels) -> list[str]:
        remarks = doubtful_factors(model.effects)
        if any(column.nominal == -1 for column in shapes.columns):
            remarks.append("A rate of -1 is minus one event here; the channel has no shapes to take a rate from.")
        return remarks


def _name(word: str) -> str:
    """As in Combine, a name that starts with a digit gets the prefix theta. The tag [nofloat] concerns only toys."""
    word = word.removesuffix("[nofloat]") or word
    return f"theta{word}" if word[0] in "0123456789" else word


def _kind(line: Line) -> str:
    if len(line.words) < 2:
        raise InputError("a row needs a type such as lnN after its name; start a comment with #")
    written = line.words[1]
    if written.casefold() in _TYPES:
        return _TYPES[written.casefold()]
    if written in UNSUPPORTED_TYPES:
        raise InputError(f"{written!r} is not supported; the rows that can be read are {', '.join(_TYPES.values())}")
    # The word is not quoted here, since on an observation line it is a count that may be blind.
    if line.keyword in KEYWORDS:
        raise InputError("this line belongs in the header, which ends at the first 'rate' line")
    raise unknown("row type", written, _TYPES.values())
