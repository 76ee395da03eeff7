"""The NumPy form of each PyTensor operation on arrays with two trailing batch axes.

The common ones have direct forms, here and in the modules imported below. `fallback` runs any other.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial, reduce
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor import raise_op
from pytensor.compile.ops import DeepCopyOp, ViewOp
from pytensor.conditional import op as conditional
from pytensor.gradient import DisconnectedGrad, ZeroGrad
from pytensor.tensor.basic import ScalarFromTensor, TensorFromScalar
from pytensor.tensor.shape import Shape, Shape_i, SpecifyShape
from scipy import special

from bayeslimits._core import pymc_compat as compat
from bayeslimits.inference.logdensity.backend.fallback import VARYING_SHAPE, general_form
from bayeslimits.inference.logdensity.backend.linear_algebra import matrix_form, product
from bayeslimits.inference.logdensity.backend.rearrangements import broadcast, rearrangement
from bayeslimits.inference.logdensity.backend.steps import Same, Step, batch_of, for_all, refusal
from bayeslimits.inference.logdensity.backend.tables import search_form

_SEVERAL_PASSES, _SPECIAL, _IN_PYTHON = 3, 30, 1000
"""Rough costs in units of plain arithmetic: of a reduction that takes several passes, of a special function, and of a
function that is computed number by number."""
_HIGHEST_PRODUCT = 8
"""Whole powers up to this are products, which are many times faster than `np.power` and lose only a few bits."""
_UNCHANGING = (SpecifyShape, ScalarFromTensor, TensorFromScalar, ViewOp, DeepCopyOp, ZeroGrad, DisconnectedGrad)
"""Operations whose result holds the same numbers as their first operand."""
_REDUCERS: dict[type, Any] = {
    pt.math.Sum: np.add,
    pt.math.Prod: np.multiply,
    pt.math.All: np.logical_and,
    pt.math.Any: np.logical_or,
    pt.math.Max: np.maximum,
    pt.math.Min: np.minimum,
}
_UNNAMED: dict[type, Callable[..., Any]] = {
    ps.Log1mexp: lambda x: np.where(x < -math.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
    ps.TriGamma: partial(special.polygamma, 1),
    ps.PolyGamma: special.polygamma,
    ps.Erfinv: special.erfinv,
    ps.Erfcinv: special.erfcinv,
}
"""Functions for which PyTensor names no counterpart that takes arrays."""
_numpy_function = cache(compat.import_func_from_string)


def batched_form(node: Any, values: list[Any], constant: list[bool], *, required: bool) -> list[Any] | None:
    """For each output a `Step`, a `Same` or a constant. None if there is no direct form and none is `required`."""
    op = node.op
    if type(op) is pt.blockwise.Blockwise and not op.batch_ndim(node):
        op = op.core_op
    forms = _form(op, node, values, constant, required=required)
    return general_form(node, values, constant) if forms is None and required else forms


def _form(op: Any, node: Any, values: list[Any], constant: list[bool], *, required: bool) -> list[Any] | None:
    match type(op):
        case pt.elemwise.Elemwise if len(node.outputs) == 1:
            return [_elementwise(node, values, constant)]
        case pt.elemwise.DimShuffle:
            order = (*op.drop, *op.shuffle, op.input_ndim, op.input_ndim + 1)
            index = (0,) * len(op.drop) + tuple(None if axis == "x" else slice(None) for axis in op.new_order)
            return [Step(lambda value: value.transpose(order)[index], [0])]
        case kind if kind in _REDUCERS:
            return [Step(partial(_REDUCERS[kind].reduce, axis=axes), [0]) if (axes := _axes(op, node)) else Same(0)]
        case kind if (kind is pt.math.Dot or compat.is_sparse_product(op)) and all(x.ndim == 2 for x in node.inputs):
            return [product(values, constant)]
        case kind if kind is Shape:
            return [np.array(values[0].shape[: node.inputs[0].ndim], dtype=int)[:, None, None]]
        case kind if kind is Shape_i:
            return [np.full((1, 1), values[0].shape[op.i])]
        case kind if kind in _UNCHANGING:
            return [Same(0)]
        case conditional.IfElse:
            pairs = [(1 + i, 1 + len(node.outputs) + i) for i in range(len(node.outputs))]
            return [Same(pair[not values[0].item()]) if constant[0] else Step(np.where, [0, *pair]) for pair in pairs]
        case pt.basic.MakeVector if values:
            return [Step(lambda *parts: np.stack(np.broadcast_arrays(*parts)), range(len(values)))]
        case kind if issubclass(kind, raise_op.CheckAndRaise):
            return _checked(op, values, constant)
        case _ if not required:
            return None
        case pt.blockwise.Blockwise:
            return _folded(node, values, constant)
        case pt.extra_ops.CumOp:
            return [Step(partial(np.cumsum if op.mode == "add" else np.cumprod, axis=op.axis), [0])]
        case pt.math.Argmax | pt.math.ProdWithoutZeros:
            function = _argmax if type(op) is pt.math.Argmax else _product_without_zeros
            return [Step(partial(function, _axes(op, node)), [0], _SEVERAL_PASSES)]
        case compat.SplineWrapper:
            return [Step(op.spline, [0], _SPECIAL)]
        case pt.extra_ops.SearchsortedOp if len(values) == 2:
            return [search_form(op.side, values[0], constant[0])]
        case pt.basic.Nonzero | pt.basic.ARange | pt.extra_ops.Unique:
            raise refusal(node, VARYING_SHAPE)
    return rearrangement(op, node, values, constant) or matrix_form(op, node, values, constant)


def _axes(op: Any, node: Any) -> tuple[int, ...]:
    """The axes that an operation reduces."""
    return tuple(range(node.inputs[0].ndim) if op.axis is None else op.axis)


def _argmax(axes: tuple[int, ...], value: Any) -> Any:
    """The place of the largest number, counted through all of these axes together."""
    moved = np.moveaxis(value, axes, range(len(axes)))
    return moved.reshape(-1, *moved.shape[len(axes) :]).argmax(axis=0)


def _product_without_zeros(axes: tuple[int, ...], value: Any) -> Any:
    """The product of the numbers that are not zero, or zero if there are none. The slope of a product needs it."""
    return value.prod(axis=axes, where=value != 0) * value.any(axis=axes)


def _checked(op: Any, values: list[Any], constant: list[bool]) -> list[Any] | None:
    """A value with conditions. Where one fails, a log-density is minus infinity and any other real number is NaN."""
    if all(constant[1:]) and all(map(np.all, values[1:])):
        return [Same(0)]
    is_density = isinstance(op, compat.CheckParameterValue)
    if not is_density and (all(constant[1:]) or values[0].dtype.kind != "f"):
        return None
    failed = -np.inf if is_density else np.nan
    return [Step(lambda value, *checks: np.where(reduce(np.logical_and, checks), value, failed), range(len(values)))]


def _elementwise(node: Any, values: list[Any], constant: list[bool]) -> Any:
    """The form of a function of single numbers. Steps that change nothing, such as adding zero, are left out."""
    op, operands, is_real = node.op.scalar_op, list(range(len(values))), node.outputs[0].dtype.startswith("float")
    shape = np.broadcast_shapes(*(value.shape for value in values))

    def always(operand: int, number: float) -> bool:
        return constant[operand] and bool((values[operand] == number).all())

    def passed(operand: int) -> Any:
        return Same(operand) if values[operand].shape == shape else Step(partial(broadcast, shape[:-2]), [operand])

    match type(op):
        case ps.Identity:
            return Same(0)
        case ps.Second:
            return passed(1)
        case ps.Cast:
            kind = {"f": float, "c": complex, "b": bool}.get(np.dtype(node.outputs[0].dtype).kind, int)
            return Step(lambda value: value.astype(kind, copy=False), [0])
        case ps.Switch if constant[0] and (values[0].all() or not values[0].any()):
            return passed(1 if values[0].all() else 2)
        case ps.Pow if always(1, 1):
            return passed(0)
        case ps.Pow:
            whole = [exponent for exponent in range(2, _HIGHEST_PRODUCT + 1) if always(1, exponent)]
            if whole and values[0].shape == shape and (whole == [2] or values[0].dtype.kind == "f"):
                return Step(partial(_whole_power, whole[0]), [0])
        case ps.Add | ps.Mul:
            ufunc = np.add if type(op) is ps.Add else np.multiply
            needed = [i for i in operands if not always(i, ufunc.identity)]
            if len(needed) == 1 and values[needed[0]].dtype == np.result_type(*values):
                return passed(needed[0])
            combine = ufunc if len(values) == 2 else lambda *terms: reduce(ufunc, terms)
            return Step(combine, operands, is_sum=ufunc is np.add and is_real)
        case ps.Sub if is_real:
            return Step(partial(np.subtract, dtype=float), operands, is_sum=True)
        case ps.Clip:
            return Step(lambda value, lower, upper: np.minimum(np.maximum(value, lower), upper), operands)
        case ps.Softplus:
            return Step(partial(np.logaddexp, 0.0), [0])
        case scalar if scalar in _UNNAMED:
            return Step(_UNNAMED[scalar], operands, _SPECIAL)
    spec = getattr(op, "nfunc_spec", None)
    if not spec or spec[1] != len(values):
        return Step(np.vectorize(op.impl, otypes=[node.outputs[0].dtype]), operands, _IN_PYTHON)
    function, slowness = _numpy_function(spec[0]), _SPECIAL if type(op) is ps.Pow else 1
    if is_real and values[-1].dtype.kind not in "fc":
        return Step(lambda *terms: function(*terms[:-1], terms[-1].astype(float)), operands, slowness)
    return Step(function, operands, slowness)


def _whole_power(exponent: int, base: Any) -> Any:
    square = np.square(base if exponent < 4 else _whole_power(exponent // 2, base))
    return square * base if exponent % 2 else square


def keeping_zeros(node: Any, form: Any, constants: list[Any]) -> Any:
    """For a step of a gradient: a zero factor or numerator gives zero, whatever the other operand.

    The chain rule otherwise turns the infinite slope of a branch that was not taken, or of an empty bin, into NaN.
    """
    kind = type(getattr(node.op, "scalar_op", None))
    if kind not in (ps.Mul, ps.TrueDiv) or not isinstance(form, Step) or not node.outputs[0].dtype.startswith("float"):
        return form
    if len(node.inputs) == 2 and any(np.isfinite(value).all() and value.all() for value in constants):
        # With an ordinary number as one operand, a zero stays zero by itself.
        return form

    def function(*operands: Any) -> Any:
        result = form.function(*operands)
        # The sum of squares is NaN only if an element is, and it takes one quick pass.
        if not math.isnan(np.vdot(result, result)):
            return result
        zeros = (operand == 0 for operand in (operands if kind is ps.Mul else operands[:1]))
        return np.where(reduce(np.logical_or, zeros), 0.0, result)

    return replace(form, function=function)


def _folded(node: Any, values: list[Any], constant: list[bool]) -> list[Any] | None:
    """A `Blockwise` by the form of its core operation, with its own batch axes folded into the trailing ones."""
    depth = node.op.batch_ndim(node)
    blocks = np.broadcast_shapes(*(value.shape[:depth] for value in values))
    shared = [fixed and math.prod(value.shape[:depth]) == 1 for value, fixed in zip(values, constant, strict=True)]
    examples = [value[(0,) * depth] for value in values]
    forms = _form(node.op.core_op, compat.core_node(node), examples, shared, required=True)
    if forms is None or not all(isinstance(form, Step) for form in forms):
        return None

    def run(form: Step, function: Callable[..., Any], *operands: Any) -> Any:
        batch = batch_of(*operands)

        def fold(i: int, operand: Any) -> Any:
            if shared[i]:
                return examples[i]
            whole = np.broadcast_to(for_all(batch, operand), (*blocks, *operand.shape[depth:-2], *batch))
            flat = whole.reshape(math.prod(blocks), *operand.shape[depth:-2], math.prod(batch))
            return np.moveaxis(flat, 0, -2)

        result = for_all((math.prod(blocks), math.prod(batch)), function(*map(fold, form.operands, operands)))
        return np.moveaxis(result, -2, 0).reshape(*blocks, *result.shape[:-2], *batch)

    def folded(form: Step) -> Step:
        return replace(form, function=partial(run, form, form.function), row=form.row and partial(run, form, form.row))

    return list(map(folded, forms))
