"""Gradients of a graph, or the name of the operation that has none."""

from typing import Any

import pytensor
import pytensor.scalar as ps
from pytensor.gradient import NullTypeGradError, disconnected_grad
from pytensor.graph import Constant
from pytensor.graph.traversal import toposort

from bayeslimits.errors import InputError
from bayeslimits.inference.logdensity.backend.steps import refusal

_NO_GRADIENT = (NotImplementedError, NullTypeGradError, AttributeError, TypeError)
"""An operation that does not define its gradient at all gives an AttributeError, and a complex one a TypeError."""
_ORDERS = {ps.GammaInc: 1, ps.GammaIncC: 1, ps.BetaInc: 2, ps.Hyp2F1: 3, ps.Jv: 1, ps.Ive: 1, ps.Kve: 1}
"""How many of a special function's first arguments are orders. PyTensor's slope in these is missing or slow."""
_STEP = 1e-5
"""The relative step of a central difference, which leaves about ten digits."""
_REWRITE = "write it with PyTensor's own functions, or tabulate it and use pt.interp"


def gradient(of: Any, variables: list[Any]) -> list[Any]:
    """The graphs of a scalar's derivatives in each of the variables. Raises `InputError` if there are none."""
    of = _with_differences(of)
    try:
        # PyTensor would note the calling lines on every new variable, which takes a fifth of the time.
        with pytensor.config.change_flags(traceback__limit=0):
            return pytensor.grad(of, variables, disconnected_inputs="ignore")
    except _NO_GRADIENT as error:
        blamed = _blame(of, variables)
        raise blamed or InputError(f"the model has no gradient, which the engines need: {error}") from None


def _with_differences(expression: Any) -> Any:
    """The same values, with central differences as the slopes of special functions in their orders."""
    changed: dict[Any, Any] = {}
    for node in toposort([expression]):
        inputs = [changed.get(variable, variable) for variable in node.inputs]
        if count := _ORDERS.get(type(getattr(node.op, "scalar_op", None))):
            held = [*map(disconnected_grad, inputs[:count]), *inputs[count:]]
            changed[node.out] = node.op(*held)
            for i in (i for i in range(count) if not isinstance(inputs[i], Constant)):
                step = _STEP * abs(held[i]) + _STEP**2
                high, low = (node.op(*held[:i], held[i] + move, *held[i + 1 :]) for move in (step, -step))
                changed[node.out] += (inputs[i] - held[i]) * disconnected_grad((high - low) / (2 * step))
        elif not changed.keys().isdisjoint(node.inputs):
            changed.update(zip(node.outputs, node.clone_with_new_inputs(inputs, strict=False).outputs, strict=True))
    return changed.get(expression, expression)


def _blame(of: Any, variables: list[Any]) -> InputError | None:
    """The refusal of the first operation through which no gradient passes."""
    varying = set(variables)
    for node in toposort([of]):
        if inputs := [variable for variable in node.inputs if variable in varying]:
            if any(getattr(output, "dtype", "").startswith("complex") for output in node.outputs):
                return refusal(node, "has no gradient in complex numbers; write out the real and imaginary parts")
            outputs = [output for output in node.outputs if getattr(output, "dtype", "").startswith("float")]
            varying.update(outputs)
            try:
                known = {output: output.type() for output in outputs}
                if known:
                    pytensor.grad(
                        None, inputs, consider_constant=node.inputs, known_grads=known, disconnected_inputs="ignore"
                    )
            except _NO_GRADIENT:
                return refusal(node, f"has no gradient, which the engines need; {_REWRITE}")
    return None
