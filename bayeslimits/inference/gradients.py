"""Gradients of a graph, or the name of the operation that has none."""

from typing import Any

import pytensor
from pytensor.gradient import NullTypeGradError
from pytensor.graph.traversal import toposort

from bayeslimits.errors import InputError
from bayeslimits.inference.steps import refusal

# An operation that does not define its gradient at all fails with an AttributeError.
_NO_GRADIENT = (NotImplementedError, NullTypeGradError, AttributeError)


def gradient(of: Any, variables: list[Any]) -> list[Any]:
    try:
        return pytensor.grad(of, variables, disconnected_inputs="ignore")
    except _NO_GRADIENT as error:
        raise _blame(of, variables) or InputError(
            f"the model has no gradient, which the engines need: {error}"
        ) from None


def _blame(of: Any, variables: list[Any]) -> InputError | None:
    """The refusal of the first operation through which no gradient passes."""
    varying = set(variables)
    for node in toposort([of]):
        if inputs := [variable for variable in node.inputs if variable in varying]:
            outputs = [output for output in node.outputs if getattr(output, "dtype", "").startswith("float")]
            varying.update(outputs)
            try:
                known = {output: output.type() for output in outputs}
                if known:
                    pytensor.grad(
                        None, inputs, consider_constant=node.inputs, known_grads=known, disconnected_inputs="ignore"
                    )
            except _NO_GRADIENT:
                return refusal(
                    node,
                    "has no gradient, which the engines need; write it with PyTensor's own functions, "
                    "or tabulate it and use pt.interp",
                )
    return None
