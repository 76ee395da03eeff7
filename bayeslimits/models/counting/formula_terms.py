"""A formula as a sum of products, and the arguments along which it cannot turn round."""

import ast
import re
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from bayeslimits.errors import InputError
from bayeslimits.models.counting.formula import NAME, Formula
from bayeslimits.models.counting.formula_functions import FUNCTIONS

_MOST_TERMS = 16
"""A product of sums is not multiplied out if that would give more terms than this."""

type Factor = tuple[ast.expr, bool]
"""A part of a formula, and whether it divides."""


@lru_cache(maxsize=1024)
def parsed(text: str) -> Formula:
    """The formula whose arguments are all the names in its text."""
    if "@" in text:
        raise InputError(f"formula {text!r}: refer to each argument by its name, and not by its position")
    return Formula(text, tuple(dict.fromkeys(re.findall(NAME, text))))


@dataclass(frozen=True)
class Product:
    """Some factors of one term of a formula."""

    formula: Formula
    factors: tuple[Factor, ...]
    sign: float = 1.0

    @property
    def names(self) -> frozenset[str]:
        return self.formula.used_in([node for node, _ in self.factors])

    def value(self, values: Mapping[str, Any], xp: Any) -> Any:
        result: Any = self.sign
        for node, divides in self.factors:
            own = self.formula.part(node, values, xp)
            result = result / own if divides else result * own
        return result

    def split(self, known: frozenset[str]) -> tuple["Product", "Product"]:
        """The factors that use only the `known` names, with the sign, and the others."""
        first = tuple(own for own in self.factors if self.formula.used_in([own[0]]) <= known)
        rest = tuple(own for own in self.factors if own not in first)
        return Product(self.formula, first, self.sign), Product(self.formula, rest)

    def is_proportional_to(self, name: str) -> bool:
        own = [(node, divides) for node, divides in self.factors if name in self.formula.used_in([node])]
        return len(own) == 1 and isinstance(own[0][0], ast.Name) and not own[0][1]


def terms_of(formula: Formula) -> list[Product]:
    """Products that add up to the formula."""

    def walk(node: ast.expr) -> list[tuple[float, tuple[Factor, ...]]]:
        match node:
            case ast.BinOp(left, ast.Add() | ast.Sub() as op, right):
                turn = -1 if isinstance(op, ast.Sub) else 1
                return walk(left) + [(turn * sign, factors) for sign, factors in walk(right)]
            case ast.UnaryOp(ast.USub(), operand):
                return [(-sign, factors) for sign, factors in walk(operand)]
            case ast.BinOp(left, ast.Div(), right):
                return [(sign, (*factors, (right, True))) for sign, factors in walk(left)]
            case ast.BinOp(left, ast.Mult(), right):
                first, second = walk(left), walk(right)
                if len(first) * len(second) <= _MOST_TERMS:
                    return [(a * b, one + other) for a, one in first for b, other in second]
        return [(1.0, ((node, False),))]

    return [Product(formula, factors, sign) for sign, factors in walk(formula.tree)]


def turning_arguments(formula: Formula, positive: Container[str]) -> set[str]:
    """The arguments in which the formula may not be monotonic. Those in `positive` are never negative."""

    def is_positive(node: ast.expr) -> bool:
        is_name = isinstance(node, ast.Name) and formula.argument_named(node.id) in positive
        return is_name or isinstance(node, ast.Constant)

    def uses(node: ast.expr, is_monotonic: bool) -> Iterator[tuple[str, bool]]:
        children = [(child, False) for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        match node:
            case ast.Name(name):
                yield formula.argument_named(name), is_monotonic
            case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult(), right):
                children = [(left, True), (right, True)]
            case ast.BinOp(left, ast.Div(), right):
                children = [(left, True), (right, is_positive(right))]
            case ast.BinOp(left, ast.Pow(), right):
                children = [(left, is_positive(left)), (right, is_positive(left))]
            case ast.UnaryOp(ast.USub() | ast.UAdd(), operand):
                children = [(operand, True)]
            case ast.Call(ast.Name(name), operands):
                children = [(operand, bool(FUNCTIONS[name.lower()].rises_on)) for operand in operands]
        for child, keeps in children:
            yield from uses(child, is_monotonic and keeps)

    found = list(uses(formula.tree, True))
    names = [name for name, _ in found]
    return {name for name, is_monotonic in found if not is_monotonic or names.count(name) > 1}
