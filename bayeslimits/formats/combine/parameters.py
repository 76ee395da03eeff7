"""The lines of a datacard that define parameters by name: rateParam, extArg and param."""

import ast
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import filter as matching

from bayeslimits._core.checks import finite, ordered, parse_number
from bayeslimits._core.messages import some
from bayeslimits.errors import InputError, unknown
from bayeslimits.formats.combine.header import Header, Line
from bayeslimits.formats.text.quantities import parse_sigma
from bayeslimits.models.constraints import Constraint, Fixed, Free, Normal
from bayeslimits.models.counting.effects import Scale
from bayeslimits.models.counting.formula import Formula

type Definition = Free | Fixed | Formula

_PARAM_REACH = 4
"""A `param` line without a range is confined to this many standard deviations."""


@dataclass(frozen=True)
class _Use:
    name: str
    definition: Definition
    line: Line = field(compare=False)


class NamedParameters:
    """Collects the lines, which may come in any order, and then says what each name stands for."""

    def __init__(self, header: Header) -> None:
        self.channels = dict.fromkeys(header.channels)
        self.processes = dict.fromkeys(column.name for column in header.columns)
        self.positions = {(header.channels[c.bin], c.name): position for position, c in enumerate(header.columns)}
        self.uses: dict[tuple[str, str], dict[str, _Use]] = {}
        self.external: dict[str, Definition] = {}
        self.constraints: dict[str, Normal] = {}

    def add_rate(self, name: str, line: Line) -> None:
        if len(line.words) < 5:
            raise InputError("write 'name rateParam channel process value', and then perhaps a range such as [0,5]")
        channel, process, *rest = line.words[2:]
        use = _Use(name, _definition(rest), line)
        globbed = "*" in channel + process
        channels = _select("channel", channel, self.channels, globbed)
        for cell in ((c, p) for p in _select("process", process, self.processes, globbed) for c in channels):
            if self.uses.setdefault(cell, {}).setdefault(name, use) is not use:
                raise InputError(f"it already scales {cell[1]!r} in {cell[0]!r}; remove one of the lines")

    def add_external(self, name: str, words: Sequence[str]) -> None:
        if not words or isinstance(definition := _definition(words), Formula):
            raise InputError("write 'name extArg value', and then perhaps [const] or a range such as [0,5]")
        self.external[name] = definition

    def add_constraint(self, name: str, words: Sequence[str]) -> None:
        if len(words) < 2:
            raise InputError("write 'name param mean sigma', and then perhaps a range such as [0,5]")
        mean = finite(parse_number(words[0], "the mean"), "the mean")
        above, below = parse_sigma(words[1])
        usual = mean - _PARAM_REACH * (below or above), mean + _PARAM_REACH * above
        lower, upper = _range(words[2:]) if words[2:] else usual
        self.constraints[name] = Normal(mean, above, lower, upper, below)

    def effects(self) -> list[Scale]:
        samples: dict[str, list[int]] = {}
        for cell in self.uses.keys() & self.positions.keys():
            for name in self.uses[cell]:
                samples.setdefault(name, []).append(self.positions[cell])
        return [Scale(name, tuple(sorted(positions))) for name, positions in sorted(samples.items())]

    def resolve(self, notes: list[str]) -> dict[str, Constraint | Formula]:
        """What each name stands for. As in Combine, a repeated rateParam takes its range from the first one built."""
        first: dict[str, _Use] = {}
        disputed: dict[str, None] = {}
        for use in (use for uses in self.uses.values() for use in uses.values()):
            kept = first.setdefault(use.name, use)
            ours, theirs = use.definition, kept.definition
            if isinstance(ours, Formula) or isinstance(theirs, Formula):
                if ours != theirs:
                    raise InputError(f"{use.line}: {use.name!r} is defined otherwise on {kept.line}; make them agree")
                if use.name in self.constraints:
                    raise InputError(f"{use.line}: {use.name!r} is a formula, so a 'param' line cannot constrain it")
            elif (ours.lower, ours.upper) != (theirs.lower, theirs.upper) and use.name not in self.constraints:
                disputed[f"{use.name} ({kept.line})"] = None
        if disputed:
            notes.append(f"Lines disagree on the range of a rateParam; as in Combine, these hold: {some(disputed)}.")
        return {**self.external, **{name: use.definition for name, use in first.items()}, **self.constraints}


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
                f"formula {text!r} divides the whole numbers {ast.unparse(node)}, which ROOT rounds down; "
                "write them with decimal points, as in 1.0/2"
            )
    return formula


def _whole(node: ast.expr) -> bool:
    """Whether C++ gives this part of a formula an integer type."""
    match node:
        case ast.BinOp(left, op, right):
            return not isinstance(op, ast.Pow) and _whole(left) and _whole(right)
        case ast.UnaryOp(_, operand):
            return _whole(operand)
    return isinstance(node, ast.Constant) and isinstance(node.value, int)
