"""Bounds on a formula's value from bounds on its arguments, by interval arithmetic. They may be wider than needed."""

import ast
import math
from collections.abc import Mapping

import numpy as np

from bayeslimits.models.counting.formula import Formula
from bayeslimits.models.counting.formula_functions import FUNCTIONS

type Range = tuple[float, float]

_ANYTHING = (-math.inf, math.inf)


@np.errstate(all="ignore")
def range_of(formula: Formula, arguments: Mapping[str, Range]) -> Range:
    def walk(node: ast.expr) -> Range:
        match node:
            case ast.Name(name):
                return arguments[formula.argument_named(name)]
            case ast.Constant(int() | float() as number):
                return float(number), float(number)
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Invert()):
                return 0.0, 1.0
            case ast.IfExp(chosen, _, otherwise):
                return _span([*walk(chosen), *walk(otherwise)])
            case ast.UnaryOp(op, operand):
                return _negated(walk(operand)) if isinstance(op, ast.USub) else walk(operand)
            case ast.BinOp(left, op, right):
                return _combined(op, walk(left), walk(right))
            case ast.Call(ast.Name(name), operands):
                return _called(name.lower(), *map(walk, operands))
        return _ANYTHING

    return walk(formula.tree)


def _combined(op: ast.operator, first: Range, second: Range) -> Range:
    match op:
        case ast.Add():
            return _span([first[0] + second[0], first[1] + second[1]])
        case ast.Sub():
            return _combined(ast.Add(), first, _negated(second))
        case ast.Mult():
            return _span([a * b if a and b else 0.0 for a in first for b in second])
        case ast.Div() if second[0] >= 0:
            return _combined(ast.Mult(), first, _span(np.reciprocal(np.abs(second))))
        case ast.Pow() if second[0] == second[1] and second[0] % 2 == 0:
            return _span(np.power(_called("abs", first), second[0]))
        case ast.Pow() if first[0] >= 0:
            return 0.0, math.inf
    return _ANYTHING


def _called(name: str, first: Range = _ANYTHING, second: Range = _ANYTHING, *_: Range) -> Range:
    function = FUNCTIONS[name]
    if function.rises_on:
        return _span(function.compute(np, np.clip(first, *function.rises_on)))
    match name:
        case "abs" | "fabs":
            return max(first[0], -first[1], 0.0), max(-first[0], first[1])
        case "pow" | "power":
            return _combined(ast.Pow(), first, second)
        case "min" | "max":
            return _span((np.minimum if name == "min" else np.maximum)(first, second))
    return function.values


def _negated(own: Range) -> Range:
    return -own[1], -own[0]


def _span(numbers: list[float] | np.ndarray) -> Range:
    return _ANYTHING if np.isnan(numbers).any() else (float(min(numbers)), float(max(numbers)))
