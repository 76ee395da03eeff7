"""Operations without a direct form: through PyTensor's vectoriser if that needs no loop, or else point by point."""

from collections.abc import Callable
from functools import partial
from threading import Lock
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.graph import vectorize_graph

from bayeslimits._core.pymc_compat import INTERPRETED
from bayeslimits.inference.logdensity.backend.steps import Step, batch_of, core, for_all, outputs_of, refusal, widened

_VECTORISABLE = (pt.extra_ops.CumOp, pt.math.Argmax, pt.math.ProdWithoutZeros)
"""NumPy's own functions along an axis. The shapes of their results do not depend on the values."""
_PYTENSOR = Lock()
"""Held during a call of a PyTensor function, which keeps its state in shared storage."""
_VECTORISED, _POINT_BY_POINT = 3, 3000
"""The rough cost of one number by each route, in units of plain arithmetic."""
VARYING_SHAPE = "gives an array whose length depends on their values; keep every element, and mask with pt.where"


def performed(node: Any, values: list[Any]) -> list[Any]:
    """The operation's own result at one point."""
    cells = {variable: [core(variable, value)] for variable, value in zip(node.inputs, values, strict=True)}
    cells |= {variable: [None] for variable in node.outputs}
    try:
        node.op.make_thunk(node, cells, {variable: [True] for variable in cells}, [], impl="py")()
    except Exception as error:
        # The operation may be the user's own code, which can raise anything.
        raise refusal(node, f"could not be run ({type(error).__name__}: {error})") from error
    return [widened(variable, cells[variable][0]) for variable in node.outputs]


def general_form(node: Any, values: list[Any], constant: list[bool]) -> list[Any]:
    """The steps of any operation whose results are arrays of a fixed shape."""
    varying = [i for i, fixed in enumerate(constant) if not fixed]
    if type(node.op) in _VECTORISABLE:
        return _vectorised(node, values, varying)
    examples = performed(node, values)
    if not all(isinstance(example, np.ndarray) for example in examples):
        raise refusal(node, "gives something other than an array of numbers; write it with dense tensors")

    def run(*operands: Any) -> list[Any]:
        batch, arguments = batch_of(*operands), list(values)
        results = [np.empty((*example.shape[:-2], *batch), example.dtype) for example in examples]
        operands = tuple(for_all(batch, operand) for operand in operands)
        for row, point in np.ndindex(batch):
            for i, operand in zip(varying, operands, strict=True):
                arguments[i] = operand[..., row, point, None, None]
            for result, found in zip(results, performed(node, arguments), strict=True):
                if found.shape[:-2] != result.shape[:-2]:
                    raise refusal(node, VARYING_SHAPE)
                result[..., row, point] = found[..., 0, 0]
        return results

    return outputs_of(run, varying, len(examples), _POINT_BY_POINT)


def _vectorised(node: Any, values: list[Any], varying: list[int]) -> list[Step]:
    singles = [
        variable.type() if i in varying else variable.type.make_constant(core(variable, values[i]))
        for i, variable in enumerate(node.inputs)
    ]
    batches = {singles[i]: pt.tensor(dtype=singles[i].dtype, shape=(None, *values[i].shape[:-2])) for i in varying}
    outputs = vectorize_graph(node.op.make_node(*singles).outputs, batches)
    options = {"mode": INTERPRETED, "allow_input_downcast": True, "on_unused_input": "ignore"}
    functions = [pytensor.function(list(batches.values()), output, **options) for output in outputs]
    return [Step(partial(_with_leading_batch, function), varying, _VECTORISED) for function in functions]


def _with_leading_batch(function: Callable[..., Any], *operands: Any) -> Any:
    batch = batch_of(*operands)
    leading = (np.moveaxis(for_all(batch, operand), (-2, -1), (0, 1)) for operand in operands)
    with _PYTENSOR:
        result = function(*(x.reshape(-1, *x.shape[2:]) for x in leading))
    return np.moveaxis(result, 0, -1).reshape(*result.shape[1:], *batch)
