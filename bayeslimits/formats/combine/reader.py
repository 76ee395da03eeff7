"""Combine's counting datacards."""

import math
import re
from collections import defaultdict
from dataclasses import replace

from bayeslimits._core.checks import total
from bayeslimits._core.messages import require_known, some
from bayeslimits.errors import InputError, located, unknown
from bayeslimits.formats.blinding import with_counts
from bayeslimits.formats.combine.effects import EffectRows
from bayeslimits.formats.combine.header import (
    DIRECTIVES,
    EFFECT_TYPES,
    KEYWORDS,
    UNSUPPORTED_TYPES,
    Header,
    Line,
    check_declared,
    meaningful_lines,
    read_header,
)
from bayeslimits.formats.combine.parameters import NamedParameters
from bayeslimits.formats.text.input_file import InputFile
from bayeslimits.formats.text.sizes import doubtful_factors
from bayeslimits.models.constraints import Constraint, Free
from bayeslimits.models.counting.builders import check_signs
from bayeslimits.models.counting.description import Counting
from bayeslimits.models.counting.effects import Derived
from bayeslimits.models.counting.formula import Formula
from bayeslimits.models.parameter import Parameter
from bayeslimits.models.structure import Bin, Nuisance

_SIGNAL_STRENGTH = "r"
_TYPES = {kind.casefold(): kind for kind in (*EFFECT_TYPES, *DIRECTIVES)}
_CURES = {"edit": "apply the edit to the rows themselves", "shape?": "without shapes it means lnN, so write that"}


def is_datacard(file: InputFile) -> bool:
    return bool(re.search(r"(?im)^[^\S\n]*([ijk]max|process)[^\S\n]", file.text()))


def read_datacard(
    file: InputFile,
    blind: bool,
    poi: str | None = None,
    mass: float | None = None,
    keywords: dict[str, str] | None = None,
) -> Counting:
    """The card's model, in which `poi` may take the place of the signal strength r."""
    lines = meaningful_lines(file.lines())
    card = _Card(header := read_header(lines))
    for line in lines:
        with located(f"{line}, {line.words[0]!r}"):
            card.add(line)
    model = replace(card.model(), source=file.source(repr((mass, keywords)) if mass is not None or keywords else ""))
    return with_counts(model.with_parameter(poi or _SIGNAL_STRENGTH), header.observed, blind, model.signal_bins)


class _Card:
    """Collects the lines below `rate`."""

    def __init__(self, header: Header) -> None:
        self.header = header
        self.rows = EffectRows(header)
        self.parameters = NamedParameters(header)
        self.constraints: dict[str, Constraint] = {}
        self.defined: dict[str, dict[str, Line]] = {}
        self.groups: dict[str, dict[str, Line]] = {}
        self.kinds: set[str] = set()

    def add(self, line: Line) -> None:
        name, kind, words = _name(line.words[0]), _kind(line), line.words[2:]
        self.kinds.add(kind)
        if kind not in ("group", "flatParam", "autoMCStats"):
            self._define(name, kind, line)
        if kind in EFFECT_TYPES:
            if constraint := self.rows.add(name, kind, words):
                self.constraints[name] = constraint
        elif kind == "rateParam":
            self.parameters.add_rate(name, line)
        elif kind == "extArg":
            self.parameters.add_external(name, words)
        elif kind == "param":
            self.parameters.add_constraint(name, words)
        elif kind == "group":
            self._add_group(line)
        elif kind == "autoMCStats" and self.header.has_fake_shapes:
            raise InputError("autoMCStats is not supported in a card with 'shapes' lines; use gmN or lnN rows")

    def _define(self, name: str, kind: str, line: Line) -> None:
        if name == _SIGNAL_STRENGTH:
            raise InputError("this name is taken by the signal strength; choose another")
        if name.endswith("[nofloat]"):
            raise InputError("[nofloat] is not supported; remove the tag, or the row")
        for earlier, where in self.defined.setdefault(name, {}).items():
            if {kind, earlier} not in ({"rateParam"}, {"param", "rateParam"}, {"param", "extArg"}):
                raise InputError(f"the name is already used for the {earlier} on {where}; merge them or rename one")
        self.defined[name].setdefault(kind, line)

    def _add_group(self, line: Line) -> None:
        name, sign = line.words[0], "".join(line.words[2:3])
        if sign != (wanted := "+=" if name in self.groups else "="):
            raise InputError(f"write '{name} group {wanted} a b': = starts a group, and += adds to it")
        self.groups.setdefault(name, {}).update({_name(member): line for member in line.words[3:]})

    def model(self) -> Counting:
        if self.header.kmax:
            counted = sum(kind in (*EFFECT_TYPES, "param") for kinds in self.defined.values() for kind in kinds)
            check_declared(self.header.kmax, counted, "nuisance rows and param lines")
        notes = ["r may take any value from 0 up; Combine's default upper end of 20 is not used."]
        if "lnN" in self.kinds:
            notes.append("An lnN factor has median 1, as in Combine.")
        if "autoMCStats" in self.kinds:
            notes.append("autoMCStats does nothing in a card without shapes, as in Combine.")
        meanings = {**self.constraints, **self.parameters.resolve(notes)}
        groups = self._groups_by_member()
        model = Counting(
            bins=tuple(Bin(name, None) for name in self.header.channels),
            samples=tuple(self.rows.columns),
            nuisances=tuple(
                Nuisance(name, meaning, tuple(groups.get(name, ())))
                for name, meaning in meanings.items()
                if not isinstance(meaning, Formula)
            ),
            effects=(*self.rows.effects, *self.parameters.effects()),
            derived=self._formulas(meanings),
            parameter=Parameter(_SIGNAL_STRENGTH),
        )
        self._check_signs(model)
        return replace(model, notes=(*notes, *self._remarks(model)))

    def _check_signs(self, model: Counting) -> None:
        """Check negative rates, but only in channels without a rateParam, which can give a yield any size and sign."""
        scaled = {model.samples[position].bin for effect in self.parameters.effects() for position in effect.samples}
        rates: dict[tuple[int, bool], list[float]] = defaultdict(list)
        for column in self.header.columns:
            rates[column.bin, column.signal].append(column.nominal)
        for position in sorted({column.bin for column in self.header.columns if column.nominal < 0} - scaled):
            with located(f"{self.header.rate}, channel {self.header.channels[position]!r}"):
                check_signs(total(rates[position, True]), total(rates[position, False]))

    def _formulas(self, meanings: dict[str, Constraint | Formula]) -> tuple[Derived, ...]:
        formulas = {name: meaning for name, meaning in meanings.items() if isinstance(meaning, Formula)}
        for name, formula in formulas.items():
            for argument in formula.arguments:
                if argument not in meanings and argument != _SIGNAL_STRENGTH:
                    with located(f"{self.defined[name]['rateParam']}, {name!r}"):
                        raise unknown("formula argument", argument, meanings)
        return tuple(Derived(name, formula) for name, formula in formulas.items())

    def _groups_by_member(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for group, members in self.groups.items():
            for member, line in members.items():
                with located(f"{line}, {group!r}"):
                    require_known("nuisance", member, self.defined)
                groups.setdefault(member, []).append(group)
        return groups

    def _remarks(self, model: Counting) -> list[str]:
        remarks = doubtful_factors(model.effects)
        if any(column.nominal == -1 for column in self.header.columns):
            remarks.append("A rate of -1 is minus one event here; the card has no shapes to take a rate from.")
        free = [(n.name, n.constraint) for n in model.floating if isinstance(n.constraint, Free)]
        if unbounded := [name for name, constraint in free if constraint.lower == -math.inf]:
            remarks.append(f"As in Combine, these have no range and may be negative: {some(unbounded)}.")
        named = [name for name, kinds in self.defined.items() if kinds.keys() & {"param", "rateParam"}]
        if idle := [name for name in named if not model.reach_of(name)]:
            remarks.append(f"These param or rateParam lines change no yield; check their names: {some(idle)}.")
        return remarks


def _name(word: str) -> str:
    """As in Combine, a name that starts with a digit gets the prefix theta."""
    return f"theta{word}" if word[0] in "0123456789" else word


def _kind(line: Line) -> str:
    if len(line.words) < 2:
        raise InputError("a row needs a type such as lnN after its name; start a comment with #")
    written = line.words[1]
    if written.casefold() in _TYPES:
        return _TYPES[written.casefold()]
    if written in UNSUPPORTED_TYPES:
        cure = _CURES.get(written, "only counting cards can be read")
        raise InputError(f"{'nuisance edit' if written == 'edit' else written!r} is not supported; {cure}")
    # The word is not quoted here, since on an observation line it is a count that may be blind.
    if line.keyword in KEYWORDS:
        raise InputError("this line belongs in the header, which ends at the first 'rate' line")
    raise unknown("row type", written, _TYPES.values())
