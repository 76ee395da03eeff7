"""Arithmetic formulas in ROOT's syntax. They are parsed into a tree and walked, never executed."""

import ast
import keyword
import math
import operator
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from bayeslimits.errors import InputError, unknown
from bayeslimits.models.counting.formula_functions import FUNCTIONS

MAX_LENGTH = 4000
MAX_DEPTH = 150
"""These keep a formula within what Python can parse and walk without running out of stack."""

NAME = r"(?<![\w.@])[A-Za-z_]\w*(?!\w|\s*\(|::)"
"""The pattern of an argument's name in a formula's text."""

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: lambda value: value,
}
_TESTS: dict[type, str] = {
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
}
"""For each comparison, its name in NumPy and PyTensor."""
_ZERO = ast.Constant(0)
_IN_PYTHON = {"^": "**", "&&": " and ", "||": " or ", "!=": "!=", "!": "~", "?": " if ", ":": " else "}
"""Operators that bind as tightly in Python as ROOT's do. A choice `c ? a : b` keeps its order, as `c if a else b`."""


@dataclass(frozen=True)
class Formula:
    """An arithmetic formula in ROOT's syntax.

    Parameters
    ----------
    text : str
        Numbers, arguments, `+ - * / ^`, common functions, comparisons, `&& || !` and `c ? a : b`. A true condition
        counts as 1, and a false one as 0. It may refer to an argument by name or by position (`@0`).
    arguments : tuple of str
        The names of the parameter, the nuisances and the other formulas that it uses.

    Examples
    --------
    >>> import numpy as np
    >>> float(Formula("2 * g^2", ("g",)).evaluate({"g": 3.0}, np))
    18.0
    """

    text: str
    arguments: tuple[str, ...]

    def __post_init__(self) -> None:
        self._check(self.tree, depth=0)

    def evaluate(self, values: Mapping[str, Any], xp: Any, numbers: Sequence[Any] | None = None) -> Any:
        """Compute the formula's value.

        Parameters
        ----------
        values : mapping
            The value of each argument, by name.
        xp : module
            NumPy or `pytensor.tensor`, whose functions are used.
        numbers : sequence, optional
            Stand-ins for the formula's own `numbers`. As arrays, they evaluate many formulas of one `form` at once.

        Returns
        -------
        array or tensor
        """
        return self._value(self.tree, values, xp, self.numbers if numbers is None else numbers)

    def part(self, node: ast.expr, values: Mapping[str, Any], xp: Any) -> Any:
        """Compute the value of a part of the formula.

        Parameters
        ----------
        node : ast.expr
            A node of `tree`.
        values, xp
            As in `evaluate`.

        Returns
        -------
        array or tensor
        """
        return self._value(node, values, xp, self.numbers)

    def conditions(self, values: Mapping[str, Any]) -> list[Any]:
        """Find out which of the formula's conditions hold. Its value can jump only where one of them changes.

        Parameters
        ----------
        values : mapping
            The value of each argument, by name.

        Returns
        -------
        list of array
        """
        return [self._value(node, values, np, self.numbers) != 0 for node in self._conditions]

    @cached_property
    def _conditions(self) -> list[ast.expr]:
        found: list[ast.expr] = []
        for node in ast.walk(self.tree):
            match node:
                case ast.Compare():
                    found.append(node)
                case ast.IfExp(_, condition, _) | ast.UnaryOp(ast.Invert(), condition):
                    found.append(condition)
                case ast.BoolOp(_, parts):
                    found += parts
                case ast.Call(ast.Name(name), [_, second]) if name.lower() == "sign":
                    found.append(ast.Compare(second, [ast.Lt()], [_ZERO]))
                case ast.Call(ast.Name(name), [first, _]) if name.lower() == "atan2":
                    found.append(ast.Compare(first, [ast.Lt()], [_ZERO]))
        return found

    def _value(self, root: ast.expr, values: Mapping[str, Any], xp: Any, numbers: Sequence[Any]) -> Any:
        stand_ins = dict(zip(self._constants, numbers, strict=True)) | {_ZERO: 0.0}

        one = xp.ones((), dtype="float64")

        def holds(node: ast.expr) -> Any:
            return xp.not_equal(walk(node), 0)

        def walk(node: ast.expr) -> Any:
            match node:
                case ast.Compare(left, [test], [right]):
                    return one * getattr(xp, _TESTS[type(test)])(walk(left), walk(right))
                case ast.BoolOp(joint, parts):
                    return one * reduce(
                        operator.and_ if isinstance(joint, ast.And) else operator.or_, map(holds, parts)
                    )
                case ast.UnaryOp(ast.Invert(), operand):
                    return one - holds(operand)
                case ast.IfExp(chosen, condition, otherwise):
                    return xp.where(holds(condition), walk(chosen), walk(otherwise))
                case ast.BinOp(left, op, right):
                    return _OPERATORS[type(op)](walk(left), walk(right))
                case ast.UnaryOp(op, operand):
                    return _OPERATORS[type(op)](walk(operand))
                case ast.Call(ast.Name(name), arguments):
                    return FUNCTIONS[name.lower()].compute(xp, *map(walk, arguments))
                case ast.Name(name):
                    return values[self._names[name]]
            return one * stand_ins[node]

        return walk(root)

    @cached_property
    def _constants(self) -> list[ast.expr]:
        return [node for node in ast.walk(self.tree) if isinstance(node, ast.Constant)]

    @property
    def numbers(self) -> list[float]:
        """The constants that are written in the formula."""
        return [float(ast.literal_eval(node)) for node in self._constants]

    @property
    def form(self) -> tuple[tuple[str, ...], str]:
        """What formulas share if they differ only in their numbers."""
        return self.arguments, re.sub(r"Constant\([^)]*\)", "", ast.dump(self.tree))

    def renamed(self, arguments: tuple[str, ...]) -> "Formula":
        """Give the arguments other names.

        Parameters
        ----------
        arguments : tuple of str
            The new names, in the order of the old.

        Returns
        -------
        Formula
        """
        places = {name: f"@{i}" for i, name in enumerate(self.arguments)}
        return Formula(
            re.sub(NAME, lambda word: places.get(word[0], word[0]), self.text),
            arguments,
        )

    @classmethod
    def among(cls, text: str, names: Sequence[str]) -> "Formula":
        """Make a formula whose arguments are only those names that it uses.

        Parameters
        ----------
        text : str
            The formula.
        names : sequence of str
            All the names that it may use.

        Returns
        -------
        Formula
        """
        whole = cls(" ".join(text.split()), tuple(names))
        return whole if "@" in text else cls(whole.text, tuple(name for name in names if name in whole.used))

    def __str__(self) -> str:
        return re.sub(r"@(\d+)", lambda place: self.arguments[int(place[1])], self.text)

    @cached_property
    def used(self) -> frozenset[str]:
        """The arguments that the formula really refers to."""
        return self.used_in([self.tree])

    @property
    def used_in_conditions(self) -> frozenset[str]:
        """The arguments that its conditions refer to."""
        return self.used_in(self._conditions)

    def used_in(self, parts: list[ast.expr]) -> frozenset[str]:
        """Find the arguments that some parts of the formula refer to.

        Parameters
        ----------
        parts : list of ast.expr
            Nodes of `tree`.

        Returns
        -------
        frozenset of str
        """
        names = (node.id for part in parts for node in ast.walk(part) if isinstance(node, ast.Name))
        return frozenset(self._names[name] for name in names if name in self._names)

    @cached_property
    def rises_with(self) -> dict[str, bool] | None:
        """For positive arguments, whether the value rises or falls with each; None if its form does not tell.

        It does for sums, products and ratios in which no argument pulls both ways. Such a value is positive.
        """

        def walk(node: ast.expr) -> set[tuple[str, bool]] | None:
            match node:
                case ast.Name(name):
                    return {(self._names[name], True)}
                case ast.Constant():
                    return set()
                case ast.BinOp(left, ast.Add() | ast.Mult() | ast.Div() as op, right):
                    first, second = walk(left), walk(right)
                    if first is not None and second is not None:
                        return first | {(name, rises != isinstance(op, ast.Div)) for name, rises in second}
            return None

        pairs = walk(self.tree)
        return dict(pairs) if pairs is not None and len(dict(pairs)) == len(pairs) else None

    def argument_named(self, name: str) -> str:
        """Find the argument that a name in `tree` stands for.

        Parameters
        ----------
        name : str
            The name in the tree, which differs for a position such as `@0` or for a word that Python reserves.

        Returns
        -------
        str
        """
        return self._names[name]

    @cached_property
    def _names(self) -> dict[str, str]:
        named = {name + "_" * keyword.iskeyword(name): name for name in self.arguments}
        return named | {f"_at{i}": name for i, name in enumerate(self.arguments)}

    @cached_property
    def tree(self) -> ast.expr:
        """The parsed formula. In a choice, `body` is the condition, and `test` is the value where it holds."""
        if len(self.text) > MAX_LENGTH:
            raise InputError(f"a formula of {len(self.text)} characters is past the limit of {MAX_LENGTH}")
        if stray := re.search(r"[^A-Za-z0-9_@.,:()*/^+\-<>=!&|? ]", self.text):
            raise InputError(f"formula {self.text!r}: {stray[0]!r} is not supported")
        if re.search(r"(?<![\w.])[\d.]+(_|TMath|std|[xXoObB])", self.text):
            raise InputError(f"formula {self.text!r} has a malformed number")
        source = re.sub(r"@(\d+)", r" _at\1", self.text).replace("TMath::", "").replace("std::", "")
        # A parameter may be called what Python keeps for itself, such as lambda.
        source = re.sub(r"\w+", lambda word: word[0] + "_" * keyword.iskeyword(word[0]), source)
        source = re.sub("|".join(map(re.escape, _IN_PYTHON)), lambda sign: _IN_PYTHON[sign[0]], source).strip()
        try:
            with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
                return ast.parse(source, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise InputError(f"formula {self.text!r} is not valid arithmetic") from None

    def _check(self, node: ast.expr, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise InputError(f"a formula is nested past the limit of {MAX_DEPTH} levels")
        children: list[ast.expr] = []
        match node:
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                children = [left, right]
            case ast.UnaryOp(op, operand) if type(op) in (*_OPERATORS, ast.Invert):
                children = [operand]
            case ast.Compare(left, [test], [right]) if type(test) in _TESTS:
                children = [left, right]
            case ast.Compare():
                raise InputError(f"formula {self.text!r} has a chain of comparisons; write a<b<c as a<b&&b<c")
            case ast.BoolOp(_, children):
                pass
            case ast.IfExp(chosen, condition, otherwise):
                children = [chosen, condition, otherwise]
            case ast.Call(ast.Name(name), children, []):
                if name.lower() not in FUNCTIONS:
                    raise InputError(f"formula {self.text!r}: {unknown('function', name, FUNCTIONS)}")
                if len(children) not in (accepted := FUNCTIONS[name.lower()].arguments):
                    wanted = " or ".join(map(str, accepted))
                    raise InputError(f"formula {self.text!r}: {name} takes {wanted} argument(s), not {len(children)}")
            case ast.Name(name):
                if name not in self._names:
                    listed = ", ".join(self.arguments)
                    raise InputError(
                        f"formula {self.text!r}: {name.replace('_at', '@')} is not among its arguments ({listed})"
                    )
            case ast.Constant(value) if type(value) in (int, float) and math.isfinite(float(str(value))):
                pass
            case _:
                raise InputError(
                    f"formula {self.text!r}: only numbers, arguments, + - * / ^, comparisons and functions may appear"
                )
        for child in children:
            self._check(child, depth + 1)
