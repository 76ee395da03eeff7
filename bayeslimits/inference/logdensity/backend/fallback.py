"""Operations without a direct form: PyTensor's own code runs them, point by point."""

from typing import Any

import numpy as np

from bayeslimits.inference.logdensity.backend.steps import batch_of, core, for_all, outputs_of, refusal, widened

_POINT_BY_POINT = 3000
"""The rough cost of one number, in units of plain arithmetic."""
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
