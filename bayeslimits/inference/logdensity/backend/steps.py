"""What a program is made of: functions of arrays with two trailing batch axes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Constant, ancestors

from bayeslimits.errors import InputError


@dataclass(frozen=True, eq=False)
class Step:
    """A call of `function` on the node's operands at these positions.

    `slowness` is the cost of one number, in units of plain arithmetic. In a step that `is_sum`, terms may cancel.
    For a search in a table, `row` gives the same place without rounding it to a whole row.
    """

    function: Callable[..., Any]
    operands: Sequence[int]
    slowness: int = 1
    is_sum: bool = False
    row: Callable[..., Any] | None = None


@dataclass(frozen=True)
class Same:
    """The result is this operand itself."""

    operand: int


def core(variable: Any, value: Any) -> Any:
    """A constant or an example without its trailing axes, in the variable's own type."""
    if isinstance(variable.type, pt.type.DenseTensorType):
        return value[..., 0, 0].astype(variable.dtype)
    return np.dtype(variable.dtype).type(value.item()) if isinstance(variable.type, ps.ScalarType) else value


def widened(variable: Any, value: Any) -> Any:
    """With the trailing axes, and in 64 bits: PyTensor stores 0.5 as float32 and 2 as int8."""
    if not isinstance(variable.type, pt.type.DenseTensorType | ps.ScalarType):
        return value
    array = np.asarray(value)
    kind = {"f": float, "i": int, "u": int}.get(array.dtype.kind, array.dtype)
    return array.astype(kind, copy=False)[..., None, None]


def batch_of(*arrays: Any) -> tuple[int, ...]:
    """The trailing axes that the arrays broadcast to."""
    shapes = {array.shape[-2:] for array in arrays} - {(1, 1)}
    return shapes.pop() if len(shapes) == 1 else np.broadcast_shapes((1, 1), *shapes)


def for_all(batch: tuple[int, ...], array: Any) -> Any:
    """The array, with exactly these trailing axes."""
    return array if array.shape[-2:] == batch else np.broadcast_to(array, (*array.shape[:-2], *batch))


def outputs_of(function: Callable[..., Sequence[Any]], operands: Sequence[int], count: int, slowness: int) -> list[Any]:
    """The steps of a function with several results: one that calls it, and a `Part` for each."""
    whole = Step(function, operands, slowness)
    return [Part(whole, index) for index in range(count)]


@dataclass(frozen=True)
class Part:
    """One of the results of a step that has several."""

    whole: Step
    position: int


def refusal(node: Any, trouble: str) -> InputError:
    """The error for an operation of a user's model, which names it and the variables that it acts on."""
    op = getattr(node.op, "scalar_op", None) or getattr(node.op, "core_op", node.op)
    roots = (found for found in ancestors(node.inputs) if not found.owner and not isinstance(found, Constant))
    names = sorted({repr(root.name) for root in roots if root.name})
    applied = f", applied to {' and '.join(names)}," if names else ""
    return InputError(f"the model's operation {op}{applied} {trouble}")
