"""Runs a PyTensor graph on whole batches of points with NumPy, without a compiler.

Every array carries two extra trailing axes, which broadcast: one for the nodes or toys, one for the points.
Trailing axes keep NumPy's inner loops long even when the model has one channel, and building a program
takes milliseconds where PyTensor's rewrites and Numba take seconds.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import compress
from operator import itemgetter
from typing import Any

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Constant
from pytensor.graph.traversal import toposort
from pytensor.scan.op import Scan
from pytensor.tensor.random.op import RandomVariable

from bayeslimits._core.checks import Array
from bayeslimits.errors import InputError
from bayeslimits.inference.logdensity.backend.fallback import performed
from bayeslimits.inference.logdensity.backend.loops import loop_form
from bayeslimits.inference.logdensity.backend.operations import batched_form, keeping_zeros
from bayeslimits.inference.logdensity.backend.steps import Part, Same, Step, refusal, widened
from bayeslimits.inference.logdensity.backend.tables import interpolations

_KEPT_BYTES = 30_000_000
"""The freed memory that the allocator is led to keep. glibc takes no notice of a block above 32 MiB."""
_ROUNDING = 1e-14
"""The rounding error of a sum, relative to its terms, after the few steps that lead to them."""
_LARGEST_SHARED = 64
"""Equal constants up to this size share a slot, so that equal steps are seen to be equal. Others are slow to hash."""
_UNREGISTERED = (
    "draws random numbers that are no variable of the model, so the model has no density; "
    "make it a named variable, as in pm.Normal('x'), and use all of the data rather than a minibatch"
)


@dataclass(frozen=True, eq=False)
class _Slot:
    """Holds a constant, or an example of a value that depends on the inputs."""

    number: int
    value: Any
    constant: bool


@dataclass(frozen=True, eq=False)
class _Unknown:
    """An example of a random draw, which has no place in a density."""

    example: Any
    node: Any


class Program:
    """A graph as a list of NumPy calls, with its constant parts worked out beforehand. It is safe across threads.

    Calls take and return arrays of shape (*the variable's shape, rows, points). For each point, `steps` is the number
    of calls, `widest` the size of the largest result, and `work` the cost in units of plain arithmetic.
    """

    def __init__(self, inputs: dict[Any, Array], outputs: Sequence[Any], *, guarded_from: int | None = None) -> None:
        """`inputs` maps each input variable to an example value; other shared variables count as constants.

        The outputs from position `guarded_from` on are slopes, in which zero times anything is zero.
        """
        self._slots: list[_Slot] = []
        self._known: dict[Hashable, Any] = {}
        self._slowness: dict[int, int] = {}
        self._unknown: dict[int, Any] = {}
        self._sums: set[int] = set()
        self._searches: dict[int, Callable[..., Array]] = {}
        steps: list[tuple[Callable[..., Any], list[int], int]] = []
        slots = {variable: self._add(widened(variable, example), False) for variable, example in inputs.items()}

        def slot_of(variable: Any) -> _Slot:
            if variable not in slots:
                if not isinstance(variable, Constant | SharedVariable):
                    raise InputError(f"the model uses {variable}, which is neither one of its variables nor data")
                raw = variable.data if isinstance(variable, Constant) else variable.get_value(borrow=True)
                slots[variable] = self._constant(widened(variable, raw))
            return slots[variable]

        def walk(results: Sequence[Any], known: Iterable[Any], guarded: bool) -> None:
            for node in toposort(results, blockers=known):
                if isinstance(node.op, OpFromGraph):
                    # As one operation it would be run point by point, and by a compiler.
                    inner = node.op.fgraph.bind(list(node.inputs))
                    walk(inner, node.inputs, guarded)
                    slots.update(zip(node.outputs, map(slot_of, inner), strict=True))
                    continue
                operands = [slot_of(variable) for variable in node.inputs]
                key = (node.op, *(operand.number for operand in operands))
                if key not in self._known:
                    forms = _forms(node, operands, guarded)
                    self._known[key] = [self._place(form, operands, steps) for form in forms]
                slots.update(zip(node.outputs, self._known[key], strict=True))

        with np.errstate(all="ignore"):
            walk(outputs[:1], inputs, guarded_from == 0)
            walk(outputs[1:], list(slots), guarded_from is not None)
        self._outputs = [slot_of(output).number for output in outputs]
        self._steps = _with_lifetimes(steps, self._outputs)
        for number in {*self._outputs, *(operand for step in self._steps for operand in step[1])} & set(self._unknown):
            raise refusal(self._unknown[number], _UNREGISTERED)
        self._pause = sum(target <= first for _, _, target, _ in self._steps for first in self._outputs[:1])
        self._memory = [slot.value if slot.constant else None for slot in self._slots]
        examples = [slot.value for slot in self._slots]
        self._hidden, self._added = interpolations(self._steps, self._searches, examples, self._outputs)
        sizes = [getattr(self._slots[target].value, "size", 1) for _, _, target, _ in self._steps]
        self.steps = len(self._steps)
        self.widest = max(sizes, default=1)
        self.work = sum(size * self._slowness[step[2]] for size, step in zip(sizes, self._steps, strict=True))
        del self._slots, self._known, self._slowness, self._unknown

    def __call__(self, *inputs: Array) -> list[Array]:
        memory: list[Any] = [*inputs, *self._memory[len(inputs) :]]
        _execute(self._steps, memory)
        return [memory[output] for output in self._outputs]

    def trace(self, *inputs: Array) -> list[Array]:
        """The result of every step on the way to the outputs. A sum of which only rounding is left counts as zero."""
        memory: list[Any] = [*inputs, *self._memory[len(inputs) :]]
        for function, operands, target, _ in self._steps:
            rounded = partial(_without_rounding, function) if target in self._sums else function
            _execute([(rounded, operands, target, ())], memory)
        with np.errstate(all="ignore"):
            added = [own for function, operands in self._added for own in function(*(memory[i] for i in operands))]
        return [memory[step[2]] for step in self._steps if step[2] not in self._hidden] + added

    def begin(self, *inputs: Array | None) -> tuple[Array, Callable[[Array], list[Array]]]:
        """The first output, and a function that gives the others from the one input that is `None` here."""
        memory: list[Any] = [*inputs, *self._memory[len(inputs) :]]
        _execute(self._steps[: self._pause], memory)

        def finish(late: Array) -> list[Array]:
            memory[[given is None for given in inputs].index(True)] = late
            _execute(self._steps[self._pause :], memory)
            return [memory[output] for output in self._outputs[1:]]

        return memory[self._outputs[0]], finish

    def _add(self, value: Any, constant: bool) -> _Slot:
        self._slots.append(_Slot(len(self._slots), value, constant))
        return self._slots[-1]

    def _constant(self, value: Any) -> _Slot:
        if not isinstance(value, np.ndarray) or value.size > _LARGEST_SHARED:
            return self._add(value, True)
        key = (value.dtype, value.shape, value.tobytes())
        if key not in self._known:
            self._known[key] = self._add(value, True)
        return self._known[key]

    def _place(self, form: Any, operands: list[_Slot], steps: list[Any]) -> _Slot:
        """The slot of a form's result. A step is added to `steps` only if that result depends on the inputs."""
        if isinstance(form, Same):
            return operands[form.operand]
        if isinstance(form, _Unknown):
            self._unknown[len(self._slots)] = form.node
            return self._add(form.example, not isinstance(form.example, np.ndarray))
        if isinstance(form, Part):
            if form.whole not in self._known:
                self._known[form.whole] = self._place(form.whole, operands, steps)
            pick = Step(itemgetter(form.position), [0], form.whole.slowness)
            return self._place(pick, [self._known[form.whole]], steps)
        if not isinstance(form, Step):
            return self._constant(form)
        used = [operands[i] for i in form.operands]
        value = form.function(*(operand.value for operand in used))
        if all(operand.constant for operand in used):
            return self._constant(value)
        self._slowness[len(self._slots)] = form.slowness
        if form.row:
            self._searches[len(self._slots)] = form.row
        if form.is_sum:
            self._sums.add(len(self._slots))
        steps.append((form.function, [operand.number for operand in used], len(self._slots)))
        return self._add(value, False)


@cache
def _keep_freed_memory() -> None:
    """Allocate and free one large block, once in each process that runs a program.

    glibc keeps freed memory up to the size of the largest block yet freed. Otherwise it would hand each call's arrays
    back to the system, and faulting them in again takes longer than the arithmetic.
    """
    np.empty(_KEPT_BYTES, dtype=np.uint8)


def _execute(steps: list[Any], memory: list[Any]) -> None:
    _keep_freed_memory()
    with np.errstate(all="ignore"):
        for function, operands, target, expired in steps:
            # Building a list of operands would take a tenth of a small batch's time.
            if len(operands) == 2:
                memory[target] = function(memory[operands[0]], memory[operands[1]])
            elif len(operands) == 1:
                memory[target] = function(memory[operands[0]])
            else:
                memory[target] = function(*[memory[operand] for operand in operands])
            for operand in expired:
                memory[operand] = None


def _without_rounding(add: Callable[..., Array], *terms: Array) -> Array:
    total = add(*terms)
    return np.where(np.abs(total) < _ROUNDING * sum(map(np.abs, terms)), 0.0, total)


def _forms(node: Any, operands: list[_Slot], guarded: bool) -> list[Any]:
    """How to compute each output of a node."""
    values, constant = [operand.value for operand in operands], [operand.constant for operand in operands]
    if isinstance(node.op, Scan):
        return loop_form(node, values, constant, partial(Program, guarded_from=0 if guarded else None))
    if isinstance(node.op, RandomVariable):
        # Its shape may be all that is needed of it.
        return [_Unknown(example, node) for example in performed(node, values)]
    forms = batched_form(node, values, constant, required=not all(constant)) or performed(node, values)
    constants = list(compress(values, constant))
    return [keeping_zeros(node, form, constants) if guarded else form for form in forms]


def _with_lifetimes(steps: list[Any], outputs: list[int]) -> list[Any]:
    """Only the steps that the outputs need, each with the values that it is the last to use."""
    needed, kept = set(outputs), []
    for function, operands, target in reversed(steps):
        if target in needed:
            kept.append((function, operands, target, set(operands) - needed))
            needed.update(operands)
    return kept[::-1]
