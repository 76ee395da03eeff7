"""The NumPy form of each PyTensor operation on arrays with two trailing batch axes.

The operations of the built-in models have direct forms; any other goes through PyTensor's own vectoriser.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from threading import Lock
from typing import Any

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.logprob.utils import CheckParameterValue
from pytensor.graph import vectorize_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor.subtensor import unflatten_index_variables
from pytensor.tensor.utils import import_func_from_string
from scipy import sparse

from bayeslimits.priors.pymc_forms import INTERPRETED


@dataclass(frozen=True)
class Step:
    """`slowness` is the cost of one number, in units of plain arithmetic."""

    function: Callable[..., Any]
    operands: Sequence[int]
    slowness: int = 1


@dataclass(frozen=True)
class Same:
    """The result is this operand itself."""

    operand: int


def core(variable: Any, value: Any) -> Any:
    """A constant or an example without its trailing axes, in the variable's own type."""
    if isinstance(variable.type, pt.type.DenseTensorType):
        return value[..., 0, 0].astype(variable.dtype)
    return np.dtype(variable.dtype).type(value.item()) if isinstance(variable.type, ps.ScalarType) else value


def batched_form(node: Any, values: list[Any], constant: list[bool], *, required: bool) -> list[Any] | None:
    """For each output a `Step`, a `Same` or a constant. None if there is no direct form and none is `required`."""
    op = node.op
    if type(op).__name__ == "Blockwise" and not op.batch_ndim(node):
        op = op.core_op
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
            return [_product(values, constant)]
        case "Shape":
            return [np.array(values[0].shape[: node.inputs[0].ndim], dtype=int)[:, None, None]]
        case "Shape_i":
            return [np.full((1, 1), values[0].shape[op.i])]
        case "SpecifyShape" | "ScalarFromTensor" | "TensorFromScalar" | "ViewOp" | "DeepCopyOp":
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
    if isinstance(op, pytensor.raise_op.CheckAndRaise) and all(constant[1:]) and all(map(np.all, values[1:])):
        return [Same(0)]
    if not required:
        return None
    return _rearrangement(op, node, values, constant) or _vectorised(node, values, constant)


_REDUCERS: dict[str, Any] = {
    "Sum": np.add,
    "Prod": np.multiply,
    "All": np.logical_and,
    "Any": np.logical_or,
    "Max": np.maximum,
    "Min": np.minimum,
}
_numpy_function = cache(import_func_from_string)
# PyTensor's functions keep their state in shared storage.
_PYTENSOR = Lock()


def _elementwise(node: Any, values: list[Any], constant: list[bool]) -> Any:
    op, operands = node.op.scalar_op, list(range(len(values)))
    shape = np.broadcast_shapes(*(value.shape for value in values))

    def always(operand: int, number: float) -> bool:
        return constant[operand] and bool((values[operand] == number).all())

    def passed(operand: int) -> Any:
        return Same(operand) if values[operand].shape == shape else Step(partial(_broadcast, shape[:-2]), [operand])

    match type(op).__name__:
        case "Identity":
            return Same(0)
        case "Second":
            return passed(1)
        case "Cast":
            kind = {"f": float, "b": bool}.get(np.dtype(node.outputs[0].dtype).kind, int)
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
            return Step(ufunc if len(values) == 2 else lambda *terms: reduce(ufunc, terms), operands)
        case "Clip":
            return Step(lambda value, lower, upper: np.minimum(np.maximum(value, lower), upper), operands)
        case "Softplus":
            return Step(partial(np.logaddexp, 0.0), [0])
    spec = getattr(op, "nfunc_spec", None)
    if not spec or spec[1] != len(values):
        return Step(np.vectorize(op.impl, otypes=[node.outputs[0].dtype]), operands, 1000)
    function = _numpy_function(spec[0])
    if node.outputs[0].dtype.startswith("float") and values[-1].dtype.kind != "f":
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


def _broadcast(shape: tuple[int, ...], value: Any) -> Any:
    return np.broadcast_to(value, (*shape, *value.shape[-2:]))


def _shuffler(op: Any) -> Callable[[Any], Any]:
    order = (*op.drop, *op.shuffle, op.input_ndim, op.input_ndim + 1)
    index = (0,) * len(op.drop) + tuple(None if axis == "x" else slice(None) for axis in op.new_order)
    return lambda value: value.transpose(order)[index]


def _product(values: list[Any], constant: list[bool]) -> Step:
    def apply(matrix: Any, value: Any) -> Any:
        flat = value.reshape(len(value), math.prod(value.shape[1:]))
        # BLAS is slow when the summed axis has length one.
        product = matrix * flat if matrix.shape[1] == 1 and isinstance(matrix, np.ndarray) else matrix @ flat
        return product.reshape(len(product), *value.shape[1:])

    if constant[0]:
        matrix = _packed(values[0][..., 0, 0]) if isinstance(values[0], np.ndarray) else values[0].tocsr()
        return Step(partial(apply, matrix), [1])
    if constant[1]:
        transposed = _packed(values[1][..., 0, 0].T)
        return Step(lambda value: apply(transposed, value.swapaxes(0, 1)).swapaxes(0, 1), [0])
    return Step(partial(np.einsum, "ij...,jk...->ik..."), [0, 1])


def _packed(matrix: Any) -> Any:
    """Dense or sparse, whichever multiplies faster."""
    is_sparse = matrix.size > 6000 + 12 * np.count_nonzero(matrix)
    return sparse.csr_matrix(matrix) if is_sparse else np.ascontiguousarray(matrix)


def _rearrangement(op: Any, node: Any, values: list[Any], constant: list[bool]) -> list[Any] | None:
    """Operations that only move numbers about, as long as where they go is constant."""

    def cores(start: int) -> list[Any]:
        return [core(variable, value) for variable, value in zip(node.inputs[start:], values[start:], strict=True)]

    match type(op).__name__:
        case "Subtensor" | "AdvancedSubtensor" if all(constant[1:]):
            index = tuple(unflatten_index_variables(cores(1), op.idx_list))
            return [Step(lambda value: value[index], [0])]
        case "IncSubtensor" | "AdvancedIncSubtensor" if all(constant[2:]):
            index = tuple(unflatten_index_variables(cores(2), op.idx_list))
            touched = np.arange(values[0].size).reshape(values[0].shape)[index]
            if np.unique(touched).size == touched.size:
                return [Step(partial(_update, index, op.set_instead_of_inc), [0, 1])]
        case "Alloc" if all(constant[1:]):
            return [Step(partial(_broadcast, tuple(map(int, cores(1)))), [0])]
        case "Reshape" if constant[1]:
            shape = values[0][..., 0, 0].reshape(cores(1)[0]).shape
            return [Step(lambda value: value.reshape(*shape, *value.shape[-2:]), [0])]
        case "Join":
            return [Step(partial(_join, op.axis), range(len(values)))]
        case "Split" if constant[1]:
            ends = np.cumsum([0, *cores(1)[0]])
            indices = [(slice(None),) * op.axis + (slice(*ends[i : i + 2]),) for i in range(len(ends) - 1)]
            return [Step(lambda value, index=index: value[index], [0]) for index in indices]
    return None


def _update(index: tuple[Any, ...], overwrite: bool, base: Any, change: Any) -> Any:
    result = np.empty((*base.shape[:-2], *_batch_of(base, change)))
    result[...] = base
    if overwrite:
        result[index] = change
    else:
        result[index] += change
    return result


def _join(axis: int, *parts: Any) -> Any:
    batch = _batch_of(*parts)
    whole = [part if part.shape[-2:] == batch else np.broadcast_to(part, (*part.shape[:-2], *batch)) for part in parts]
    return np.concatenate(whole, axis)


def _batch_of(*arrays: Any) -> tuple[int, ...]:
    """The trailing axes that the arrays broadcast to."""
    shapes = {array.shape[-2:] for array in arrays} - {(1, 1)}
    return shapes.pop() if len(shapes) == 1 else np.broadcast_shapes((1, 1), *shapes)


def _vectorised(node: Any, values: list[Any], constant: list[bool]) -> list[Step]:
    varying = [i for i, fixed in enumerate(constant) if not fixed]
    singles = [
        variable.type.make_constant(core(variable, value)) if fixed else variable.type()
        for variable, value, fixed in zip(node.inputs, values, constant, strict=True)
    ]
    batches = {singles[i]: pt.tensor(dtype=singles[i].dtype, shape=(None, *values[i].shape[:-2])) for i in varying}
    outputs = vectorize_graph(node.op.make_node(*singles).outputs, batches)

    def run(function: Any, *operands: Any) -> Any:
        batch = _batch_of(*operands)
        leading = (np.moveaxis(np.broadcast_to(x, (*x.shape[:-2], *batch)), (-2, -1), (0, 1)) for x in operands)
        with _PYTENSOR:
            result = function(*(x.reshape(-1, *x.shape[2:]) for x in leading))
        return np.moveaxis(result, 0, -1).reshape(*result.shape[1:], *batch)

    options = {"mode": INTERPRETED, "allow_input_downcast": True, "on_unused_input": "ignore"}
    functions = [pytensor.function(list(batches.values()), output, **options) for output in outputs]
    loops = any(isinstance(own.op, pt.blockwise.Blockwise) for own in toposort(outputs))
    return [Step(partial(run, function), varying, 3000 if loops else 3) for function in functions]
