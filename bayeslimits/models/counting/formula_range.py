"""Bounds on a formula's value from bounds on its arguments, by interval arithmetic. They may be wider than needed."""

import ast
import math
from collections.abc import Mapping

import numpy as np

from bayeslimits.models.counting.formula import Formula

type Range = tuple[float, float]

_ANYTHING = (-math.inf, math.inf)
_RISING = {"exp": np.exp, "log": np.log, "log10": np.log10, "sqrt": np.sqrt, "tanh": np.tanh, "atan": np.arctan}


@np.errstate(all="ignore")
def range_of(formula: Formula, arguments: Mapping[str, Range]) -> Range:
    def walk(node: ast.expr) -> Range:
        match node:
            case ast.Name(name):
                return arguments[formula.argument_named(name)]
            case ast.Constant(int() | float() as number):
                return float(number), float(number)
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


def _called(name: str, first: Range, second: Range = _ANYTHING) -> Range:
    if name in _RISING:
        return _span(_RISING[name](np.maximum(first, 0 if name in ("log", "log10", "sqrt") else -math.inf)))
    match name:
        case "abs" | "fabs":
            return max(first[0], -first[1], 0.0), max(-first[0], first[1])
        case "sin" | "cos":
            return -1.0, 1.0
        case "pow" | "power":
            return _combined(ast.Pow(), first, second)
        case "min" | "max":
            return _span((np.minimum if name == "min" else np.maximum)(first, second))
    return _ANYTHING


def _negated(own: Range) -> Range:
    return -own[1], -own[0]


def _span(numbers: list[float] | np.ndarray) -> Range:
    return _ANYTHING if np.isnan(numbers).any() else (float(min(numbers)), float(max(numbers)))
