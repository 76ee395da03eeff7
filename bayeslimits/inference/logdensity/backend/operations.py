"""The NumPy form of each PyTensor operation on arrays with two trailing batch axes.

The common ones have direct forms, here and in the modules imported below. `fallback` runs any other.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial, reduce
from typing import Any

import numpy as np
import pytensor
from pymc.logprob.utils import CheckParameterValue
from pytensor.tensor.utils import import_func_from_string
from scipy import special

from bayeslimits.inference.logdensity.backend.fallback import VARYING_SHAPE, general_form
from bayeslimits.inference.logdensity.backend.linear_algebra import matrix_form, product
from bayeslimits.inference.logdensity.backend.rearrangements import broadcast, rearrangement
from bayeslimits.inference.logdensity.backend.steps import Same, Step, batch_of, for_all, refusal

# Of a special function, and of one that Python computes number by number, in units of plain arithmetic.
_SPECIAL, _IN_PYTHON = 30, 1000


def batched_form(node: Any, values: list[Any], constant: list[bool], *, required: bool) -> list[Any] | None:
    """For each output a `Step`, a `Same` or a constant. None if there is no direct form and none is `required`."""
    op = node.op
    if type(op).__name__ == "Blockwise" and not op.batch_ndim(node):
        op = op.core_op
    forms = _form(op, node, values, constant, required=required)
    return general_form(node, values, constant) if forms is None and required else forms


def _form(op: Any, node: Any, values: list[Any], constant: list[bool], *, required: bool) -> list[Any] | None:
    everything = range(len(values))
    match type(op).__name__:
        case "Elemwise" if len(node.outputs) == 1:
            return [_elementwise(node, values, constant)]
        case "DimShuffle":
            return [Step(_shuffler(op), [0])]
        case "Sum" | "Prod" | "All" | "Any" | "Max" | "Min":
            axes = tuple(range(node.inputs[0].ndim) if op.axis is None else op.axis)
            if not axes:
                return [Same(0)]
            return [Step(partial(_REDUCERS[type(op).__name__].reduce, axis=axes), [0])]
        case "Dot" | "StructuredDot" if node.inputs[0].ndim == node.inputs[1].ndim == 2:
            return [product(values, constant)]
        case "Shape":
            return [np.array(values[0].shape[: node.inputs[0].ndim], dtype=int)[:, None, None]]
        case "Shape_i":
            return [np.full((1, 1), values[0].shape[op.i])]
        case (
            "SpecifyShape"
            | "ScalarFromTensor"
            | "TensorFromScalar"
            | "ViewOp"
            | "DeepCopyOp"
            | "ZeroGrad"
            | "DisconnectedGrad"
        ):
            return [Same(0)]
        case "IfElse" if not constant[0]:
            count = len(node.outputs)
            return [Step(np.where, [0, 1 + i, 1 + count + i]) for i in range(count)]
        case "IfElse":
            return [Same(1 + i + len(node.outputs) * (not values[0].item())) for i in range(len(node.outputs))]
        case "MakeVector" if values:
            return [Step(lambda *parts: np.stack(np.broadcast_arrays(*parts)), everything)]
    if isinstance(op, CheckParameterValue):
        if all(constant[1:]) and all(map(np.all, values[1:])):
            return [Same(0)]
        return [Step(lambda value, *checks: np.where(reduce(np.logical_and, checks), value, -np.inf), everything)]
    if isinstance(op, pytensor.raise_op.CheckAndRaise):
        if all(constant[1:]):
            return [Same(0)] if all(map(np.all, values[1:])) else None
        if values[0].dtype.kind == "f":
            return [Step(lambda value, *checks: np.where(reduce(np.logical_and, checks), value, np.nan), everything)]
    if not required:
        return None
    match type(op).__name__:
        case "Blockwise":
            return _folded(node, values, constant)
        case "CumOp" if op.axis is not None:
            running = np.cumsum if op.mode == "add" else np.cumprod
            return [Step(partial(running, axis=op.axis % node.inputs[0].ndim), [0])]
        case "SplineWrapper":
            return [Step(op.spline, [0], _SPECIAL)]
        case "Nonzero" | "ARange" | "Unique":
            raise refusal(node, VARYING_SHAPE)
    return rearrangement(op, node, values, constant) or matrix_form(op, node, values, constant)


_REDUCERS: dict[str, Any] = {
    "Sum": np.add,
    "Prod": np.multiply,
    "All": np.logical_and,
    "Any": np.logical_or,
    "Max": np.maximum,
    "Min": np.minimum,
}
_numpy_function = cache(import_func_from_string)
# Functions for which PyTensor names no counterpart that takes arrays.
_UNNAMED: dict[str, Callable[..., Any]] = {
    "Log1mexp": lambda x: np.where(x < -math.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
    "TriGamma": partial(special.polygamma, 1),
    "PolyGamma": special.polygamma,
    "Erfinv": special.erfinv,
    "Erfcinv": special.erfcinv,
}


def _elementwise(node: Any, values: list[Any], constant: list[bool]) -> Any:
    op, operands = node.op.scalar_op, list(range(len(values)))
    shape = np.broadcast_shapes(*(value.shape for value in values))

    def always(operand: int, number: float) -> bool:
        return constant[operand] and bool((values[operand] == number).all())

    def passed(operand: int) -> Any:
        return Same(operand) if values[operand].shape == shape else Step(partial(broadcast, shape[:-2]), [operand])

    match type(op).__name__:
        case "Identity":
            return Same(0)
        case "Second":
            return passed(1)
        case "Cast":
            kind = {"f": float, "c": complex, "b": bool}.get(np.dtype(node.outputs[0].dtype).kind, int)
            return Step(lambda value: value.astype(kind, copy=False), [0])
        case "Switch" if constant[0] and (values[0].all() or not values[0].any()):
            return passed(1 if values[0].all() else 2)
        case "Pow" if always(1, 2) and values[0].shape == shape:
            return Step(np.square, [0])
        case "Pow" if always(1, 1):
            return passed(0)
        case "Add" | "Mul" as name:
            needed = [i for i in operands if not always(i, name == "Mul")]
            if len(needed) == 1 and values[needed[0]].dtype == np.result_type(*values):
                return passed(needed[0])
            ufunc = np.add if name == "Add" else np.multiply
            combine = ufunc if len(values) == 2 else lambda *terms: reduce(ufunc, terms)
            return Step(combine, operands, is_sum=name == "Add" and node.outputs[0].dtype.startswith("float"))
        case "Sub" if node.outputs[0].dtype.startswith("float"):
            return Step(partial(np.subtract, dtype=float), operands, is_sum=True)
        case "Clip":
            return Step(lambda value, lower, upper: np.minimum(np.maximum(value, lower), upper), operands)
        case "Softplus":
            return Step(partial(np.logaddexp, 0.0), [0])
        case name if name in _UNNAMED:
            return Step(_UNNAMED[name], operands, _SPECIAL)
    spec = getattr(op, "nfunc_spec", None)
    if not spec or spec[1] != len(values):
        return Step(np.vectorize(op.impl, otypes=[node.outputs[0].dtype]), operands, _IN_PYTHON)
    function = _numpy_function(spec[0])
    if node.outputs[0].dtype.startswith("float") and values[-1].dtype.kind not in "fc":
        return Step(lambda *terms: function(*terms[:-1], terms[-1].astype(float)), operands)
    return Step(function, operands)


def keeping_zeros(node: Any, form: Any) -> Any:
    """For a step of a gradient: a zero factor or numerator gives zero, whatever the other operand.

    The chain rule otherwise turns the infinite slope of a branch that was not taken, or of an empty bin, into NaN.
    """
    name = type(getattr(node.op, "scalar_op", None)).__name__
    if name not in ("Mul", "TrueDiv") or not isinstance(form, Step) or not node.outputs[0].dtype.startswith("float"):
        return form

    def function(*operands: Any) -> Any:
        result = form.function(*operands)
        if not np.isnan(result).any():
            return result
        zeros = (operand == 0 for operand in (operands if name == "Mul" else operands[:1]))
        return np.where(reduce(np.logical_or, zeros), 0.0, result)

    return replace(form, function=function)


def _shuffler(op: Any) -> Callable[[Any], Any]:
    order = (*op.drop, *op.shuffle, op.input_ndim, op.input_ndim + 1)
    index = (0,) * len(op.drop) + tuple(None if axis == "x" else slice(None) for axis in op.new_order)
    return lambda value: value.transpose(order)[index]


def _folded(node: Any, values: list[Any], constant: list[bool]) -> list[Any] | None:
    """A `Blockwise` by the form of its core operation, with its own batch axes folded into the trailing ones."""
    depth = node.op.batch_ndim(node)
    blocks = np.broadcast_shapes(*(value.shape[:depth] for value in values))
    shared = [fixed and math.prod(value.shape[:depth]) == 1 for value, fixed in zip(values, constant, strict=True)]
    examples = [value[(0,) * depth] for value in values]
    forms = _form(node.op.core_op, node.op._create_dummy_core_node(node.inputs), examples, shared, required=True)
    if forms is None or not all(isinstance(form, Step) for form in forms):
        return None

    def run(form: Step, *operands: Any) -> Any:
        batch = batch_of(*operands)

        def fold(i: int, operand: Any) -> Any:
            if shared[i]:
                return examples[i]
            whole = np.broadcast_to(for_all(batch, operand), (*blocks, *operand.shape[depth:-2], *batch))
            flat = whole.reshape(math.prod(blocks), *operand.shape[depth:-2], math.prod(batch))
            return np.moveaxis(flat, 0, -2)

        result = for_all((math.prod(blocks), math.prod(batch)), form.function(*map(fold, form.operands, operands)))
        return np.moveaxis(result, -2, 0).reshape(*blocks, *result.shape[:-2], *batch)

    return [replace(form, function=partial(run, form)) for form in forms]
