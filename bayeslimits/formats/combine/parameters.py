"""The lines of a datacard that define parameters by name: rateParam, extArg and param."""

import ast
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import filter as matching

from bayeslimits._core.checks import finite, is_number, ordered, parse_number
from bayeslimits._core.messages import some
from bayeslimits.errors import InputError, located, unknown
from bayeslimits.formats.combine.header import Header, Line
from bayeslimits.formats.combine.rows import Row
from bayeslimits.formats.text.quantities import parse_sigma
from bayeslimits.models.constraints import Constraint, Fixed, Free, Normal
from bayeslimits.models.counting.card_merging import starting_value, uncut
from bayeslimits.models.counting.card_terms import CardTerms
from bayeslimits.models.counting.effects import Scale
from bayeslimits.models.counting.formula import Formula

type Definition = Free | Fixed | Formula

SIGNAL_STRENGTH = "r"
_PARAM_REACH = 4
"""A `param` line without a range is confined to this many standard deviations."""
_TAKEN = "the name r is taken by the signal strength; choose another"


@dataclass(frozen=True)
class _Use:
    name: str
    definition: Definition
    line: Line = field(compare=False)


class NamedParameters:
    """Collects the lines, which may come in any order, and then says what each name stands for."""

    def __init__(self, header: Header, is_part: bool = False) -> None:
        self.is_part = is_part
        self.channels = dict.fromkeys(header.channels)
        self.processes = dict.fromkeys(column.name for column in header.columns)
        self.positions = {(header.channels[c.bin], c.name): position for position, c in enumerate(header.columns)}
        self.uses: dict[tuple[str, str], dict[str, _Use]] = {}
        self.external: dict[str, Definition] = {}
        self.constraints: dict[str, Normal] = {}
        self.unconstrained: set[str] = set()
        self.frozen: set[str] = set()
        self.wide_edits: list[tuple[str, ...]] = []
        self.lines: dict[str, Line] = {}
        self.new_names: dict[str, str] = {}
        self._renamed_parameters: dict[str, str] = {}

    def add(self, name: str, kind: str, line: Line) -> None:
        """Read a rateParam, extArg, param or flatParam line."""
        if name == SIGNAL_STRENGTH and kind in ("extArg", "param"):
            raise InputError(_TAKEN)
        if kind == "rateParam":
            self._add_rate(name, line)
        elif kind == "extArg":
            self._add_external(name, line.words[2:])
        elif kind == "param":
            self._add_constraint(name, _gaussian(line.words[2:]))
        if kind != "param":
            self.unconstrained.add(name)
        if kind != "flatParam":
            self.lines.setdefault(name, line)

    def _add_rate(self, name: str, line: Line) -> None:
        if len(line.words) < 5:
            raise InputError("write 'name rateParam channel process value', and then perhaps a range such as [0,5]")
        channel, process, *rest = line.words[2:]
        use = _Use(name, _definition(rest), line)
        if name == SIGNAL_STRENGTH and isinstance(use.definition, Formula):
            raise InputError(_TAKEN)
        globbed = "*" in channel + process
        channels = _select("channel", channel, self.channels, globbed)
        for cell in ((c, p) for p in _select("process", process, self.processes, globbed) for c in channels):
            if self.uses.setdefault(cell, {}).setdefault(name, use) is not use:
                raise InputError(f"it already scales {cell[1]!r} in {cell[0]!r}; remove one of the lines")

    def _add_external(self, name: str, words: Sequence[str]) -> None:
        if not words or isinstance(definition := _definition(words), Formula):
            raise InputError("write 'name extArg value', and then perhaps [const] or a range such as [0,5]")
        self.external[name] = definition

    def _add_constraint(self, name: str, constraint: Normal) -> None:
        """As in Combine, the last of several lines sets the range."""
        if uncut(earlier := self.constraints.get(name, constraint)) != uncut(constraint):
            raise InputError(f"{name!r} would be both {earlier} and {constraint}; make its param lines agree")
        self.constraints[name] = constraint

    def rename(self, old: str, new: str) -> None:
        """Give a param line another name. The rateParams, formulas and groups that use a name follow it."""
        self.new_names = {name: new if now == old else now for name, now in self.new_names.items()}
        self.new_names.setdefault(old, new)
        if old in self.frozen:
            self.frozen = self.frozen - {old} | {new}
        if old in self.constraints:
            self._add_constraint(new, self.constraints.pop(old))
            self.lines.setdefault(new, self.lines.pop(old))
            self._renamed_parameters = {name: self.new_names[name] for name in (*self._renamed_parameters, old)}

    def _now(self, name: str) -> str:
        return name if name in self.constraints else self._renamed_parameters.get(name, name)

    @property
    def arguments(self) -> set[str]:
        """The names that formulas use."""
        definitions = (use.definition for uses in self.uses.values() for use in uses.values())
        return {name for d in definitions if isinstance(d, Formula) for name in d.arguments}

    def effects(self) -> list[Scale]:
        samples: dict[str, list[int]] = {}
        for cell in self.uses.keys() & self.positions.keys():
            for name in self.uses[cell]:
                samples.setdefault(name, []).append(self.positions[cell])
        return [Scale(self._now(name), tuple(sorted(positions))) for name, positions in sorted(samples.items())]

    def resolve(self, rows: Iterable[tuple[Row, Constraint]], notes: list[str]) -> dict[str, Constraint | Formula]:
        """What each name but r stands for, given the constraint that each row would have alone."""
        rates = self._rates(notes)
        if rates.pop(SIGNAL_STRENGTH, None):
            notes.append("The rateParam r is the signal strength; as in Combine, its value and range there are unused.")
        free = {**self.external, **rates, **self.external}
        stated = self._of_rows(rows)
        meanings = stated | {self._now(name): meaning for name, meaning in free.items()} | self.constraints | stated
        if SIGNAL_STRENGTH in meanings:
            raise InputError(f"a row or a param line is named r, but {_TAKEN}")
        if SIGNAL_STRENGTH in self.frozen:
            raise InputError("'nuisance edit freeze' matches r, which leaves no limit to set; narrow its pattern")
        for name, meaning in meanings.items():
            if isinstance(meaning, Formula):
                with located(f"{self.lines[name]}, {name!r}"):
                    meanings[name] = self._checked(name, meaning, meanings)
            elif name in self.frozen:
                meanings[name] = Fixed(starting_value(meaning))
        return meanings

    def terms(self, rows: Iterable[Row], meanings: dict[str, Constraint | Formula]) -> CardTerms:
        """What a combination needs to know besides the `meanings` that `resolve` gave."""
        kinds = dict.fromkeys(meanings, "rateParam") | {self._now(name): "extArg" for name in self.external}
        kinds |= {row.name: row.kind for row in sorted(rows, key=lambda row: row.kind == "trG")}
        kinds |= dict.fromkeys(self.constraints, "param")
        undefined = set(map(self._now, self.arguments)) - meanings.keys() - {SIGNAL_STRENGTH}
        frozen = tuple(name for name in meanings if name in self.frozen)
        named = tuple((name, kinds[name]) for name in meanings)
        return CardTerms(named, frozen, tuple(self.wide_edits), tuple(sorted(undefined)), self.is_part)

    def _checked(self, name: str, formula: Formula, meanings: dict[str, Constraint | Formula]) -> Formula:
        if name in self.frozen:
            raise InputError("this is a formula, which 'nuisance edit freeze' cannot fix; freeze its arguments")
        arguments = tuple(map(self._now, formula.arguments))
        for argument in arguments:
            if argument not in meanings and argument != SIGNAL_STRENGTH and not self.is_part:
                raise unknown("formula argument", argument, meanings)
        return formula if arguments == formula.arguments else formula.renamed(arguments)

    def _of_rows(self, rows: Iterable[tuple[Row, Constraint]]) -> dict[str, Constraint | Formula]:
        """One constraint for each name. As in Combine, the first row sets its range, unless a param line does."""
        found: dict[str, Constraint] = {}
        for row, own in rows:
            kept = found.setdefault(row.name, self.constraints.get(row.name, own))
            if row.name in self.lines and row.name not in self.constraints:
                raise InputError(f"{row.where}: the name is also used on {self.lines[row.name]}; rename one of them")
            if uncut(kept) != uncut(own):
                raise InputError(f"{row.where}: it is {own} here, but {kept} on another line; rename one of them")
            if row.kind == "trG" and isinstance(kept, Normal):
                # Past its own range, this row's factor would be negative.
                found[row.name] = replace(kept, lower=max(kept.lower, own.lower), upper=min(kept.upper, own.upper))
        return dict(found)

    def _rates(self, notes: list[str]) -> dict[str, Definition]:
        """As in Combine, a repeated rateParam takes its value and range from the first one built."""
        first: dict[str, _Use] = {}
        disputed: dict[str, None] = {}
        for use in (use for uses in self.uses.values() for use in uses.values()):
            kept = first.setdefault(use.name, use)
            ours, theirs = use.definition, kept.definition
            if isinstance(ours, Formula) or isinstance(theirs, Formula):
                if ours != theirs:
                    raise InputError(f"{use.line}: {use.name!r} is defined otherwise on {kept.line}; make them agree")
                if self._now(use.name) in self.constraints or use.name in self.external:
                    raise InputError(f"{use.line}: {use.name!r} is a formula, so it can have no param or extArg line")
            elif (ours.lower, ours.upper) != (theirs.lower, theirs.upper) and use.name not in self.constraints:
                disputed[f"{use.name} ({kept.line})"] = None
        if disputed:
            notes.append(f"Lines disagree on the range of a rateParam; as in Combine, these hold: {some(disputed)}.")
        return {name: use.definition for name, use in first.items()}


def _gaussian(words: Sequence[str]) -> Normal:
    if len(words) < 2:
        raise InputError("write 'name param mean sigma', and then perhaps a range such as [0,5]")
    mean = finite(parse_number(words[0], "the mean"), "the mean")
    above, below = parse_sigma(words[1])
    lower, upper = mean - _PARAM_REACH * (below or above), mean + _PARAM_REACH * above
    rest = " ".join(words[2:])
    # Other words are a comment, unless they look like a range that has lost its brackets.
    if rest.startswith("[") or (rest and all(map(is_number, words[2].strip("()],").split(",")))):
        lower, upper = _range(["".join(rest.partition("]")[:2])])
    return Normal(mean, above, lower, upper, below)


def _select(what: str, pattern: str, names: dict[str, None], globbed: bool) -> list[str]:
    if pattern in names:
        return [pattern]
    if globbed and (found := matching(names, pattern)):
        return found
    raise unknown(what, pattern, names)


def _definition(words: Sequence[str]) -> Definition:
    value, *rest = words
    if re.search(r"\.root:", value):
        raise InputError(f"reading {value!r} from a ROOT workspace is not supported; write its value or formula")
    if rest and not rest[0].startswith("["):
        if len(rest) > 1:
            raise InputError(f"{' '.join(words)!r} is too many words; write a formula and its arguments without spaces")
        return _formula(value, tuple(rest[0].split(",")))
    start = finite(parse_number(value, "the value"), "the value")
    if rest == ["[const]"]:
        return Fixed(start)
    lower, upper = _range(rest) if rest else (-math.inf, math.inf)
    if lower == upper:
        return Fixed(lower)
    ordered(lower, upper, "the range")
    return Free(min(max(start, lower), upper), lower, upper)


def _range(words: Sequence[str]) -> tuple[float, float]:
    if not (match := re.fullmatch(r"\[([^,]*),([^,]*)\]", text := " ".join(words))):
        raise InputError(f"expected a range such as [0,5], not {text!r}; start a comment with #")
    return parse_number(match[1], "the lower end"), parse_number(match[2], "the upper end")


def _formula(text: str, arguments: tuple[str, ...]) -> Formula:
    formula = Formula(text, arguments)
    if not any(argument in text for argument in ("@", *arguments)):
        raise InputError(f"{arguments[0]!r} follows the value {text!r}; give a range as [0,5], and a comment after #")
    # ROOT hands formulas to C++, where 1/2 is 0. Neither that nor 0.5 is safe to assume.
    for node in ast.walk(formula.tree):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div) and _whole(node.left) and _whole(node.right):
            raise InputError(
                f"formula {text!r} divides two whole numbers, which ROOT rounds down; "
                "write one with a decimal point, as in 1/2.0"
            )
    return formula


def _whole(node: ast.expr) -> bool:
    """Whether C++ gives this part of a formula an integer type."""
    match node:
        case ast.BinOp(left, op, right):
            return not isinstance(op, ast.Pow) and _whole(left) and _whole(right)
        case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Invert()):
            return True
        case ast.UnaryOp(_, operand):
            return _whole(operand)
        case ast.IfExp(chosen, _, otherwise):
            return _whole(chosen) and _whole(otherwise)
        case ast.Call(ast.Name(name), [first, *others]) if name.lower() in ("abs", "min", "max", "sign"):
            return _whole(first) and (name.lower() == "sign" or all(map(_whole, others)))
    return isinstance(node, ast.Constant) and isinstance(node.value, int)
