"""Turns a model of many single numbers, as a loop over channels makes, into the same model of a few vectors.

Building a graph and running it both take time for each operation, whatever its size. So numbers that are computed in
the same way are *stacked*. Two are of one kind if the same operation makes them from operands that are of one kind in
turn. All of a kind become one vector, from which any other operation picks the numbers that it needs.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pymc as pm
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Constant, ancestors
from pytensor.graph.traversal import toposort
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.subtensor import Subtensor

from bayeslimits._core import pymc_compat as compat
from bayeslimits.inference.logdensity.user_model.holding import held_values
from bayeslimits.models.pymc.statement import Statement
from bayeslimits.models.pymc.variables import fisher_terms

_FEWEST = 12
"""With fewer single variables and potentials than this, stacking saves no more time than it takes."""


def members_of(variable: Any) -> tuple[str, ...]:
    """The names of the user's variables that a stacked one stands for; none for any other."""
    return getattr(variable.tag, "bayeslimits_members", ())


def stacked(statement: Statement) -> Statement:
    """A statement of the same density. The user's model is left as it is."""
    model = statement.model
    terms = [*model.basic_RVs, *model.potentials]
    if sum(not term.ndim for term in terms) < _FEWEST:
        return statement
    stacks = _Stacks(model, statement.parameter)
    with pm.Model(model=None) as vectors:
        for first, *others in stacks.groups(model.basic_RVs):
            variable, start = stacks.whole(first), model.rvs_to_initial_values.get(first)
            if others:
                variable.tag.bayeslimits_members = tuple(own.name for own in (first, *others))
            if first in model.observed_RVs:
                data = [model.rvs_to_values[own] for own in (first, *others)]
                compat.add_observed(vectors, variable, first.name, stacks.vector(data) if others else data[0])
                continue
            if others and start is not None:
                start = np.array([model.rvs_to_initial_values[own] for own in (first, *others)], dtype=float)
            vectors.register_rv(variable, first.name, default_transform=model.rvs_to_transforms[first], initval=start)
        for group in stacks.groups(model.potentials):
            pm.Potential(group[0].name, stacks.vector(group) if group[1:] else stacks.single(group[0]))
    parameter = vectors[statement.parameter.name]
    return replace(statement, model=vectors, parameter=parameter, fisher=fisher_terms(vectors, parameter))


class _Stacks:
    """Sorts the numbers in a model's graph into kinds, and builds the vector of each kind."""

    def __init__(self, model: pm.Model, parameter: Any) -> None:
        self._model = model
        data = [model.rvs_to_values[own] for own in model.observed_RVs]
        # The walls of a variable are found only in potentials that act on all of it.
        variables = set(model.basic_RVs)
        used = (variables.intersection(ancestors([term], blockers=variables)) for term in model.potentials)
        self._apart = {parameter, *(own.pop() for own in used if len(own) == 1)}
        self._kinds: dict[Hashable, int] = {}
        self._kind: dict[Any, int] = {}
        self._place: dict[Any, int] = {}
        self._members: dict[int, list[Any]] = defaultdict(list)
        self._built: dict[int, Any] = {}
        self.single = cache(self._single)
        nodes = toposort([*model.basic_RVs, *model.potentials, *data])
        for variable in (*(own for node in nodes for own in (*node.inputs, *node.outputs)), *model.potentials, *data):
            if variable not in self._kind:
                kind = self._kind[variable] = self._kinds.setdefault(self._signature(variable), len(self._kinds))
                self._place[variable] = len(self._members[kind])
                self._members[kind].append(variable)
        # A kind's operands are of earlier kinds, so this order needs no deep recursion.
        for first, *_ in list(self._members.values()):
            if isinstance(first, pt.TensorVariable) and not _is_sum(first):
                self.whole(first)

    def groups(self, variables: Sequence[Any]) -> list[list[Any]]:
        """These variables by kind, in the order of each kind's vector."""
        found = defaultdict(list)
        for variable in sorted(variables, key=lambda own: (self._kind[own], self._place[own])):
            found[self._kind[variable]].append(variable)
        return list(found.values())

    def _signature(self, variable: Any) -> Hashable:
        """What the numbers of one kind have in common. Anything else is its own signature."""
        if not isinstance(variable, pt.TensorVariable) or variable.ndim or variable in self._apart:
            return variable
        if isinstance(variable, Constant):
            # A bound that is infinite for only some of a vector's numbers would cost it its best form.
            return "constant", variable.dtype, bool(np.isfinite(variable.data))
        if not (node := variable.owner):
            return "data", variable.dtype
        if type(node.op) is Subtensor and node.inputs[0].ndim == 1 and isinstance(node.inputs[-1], Constant):
            return "element", node.inputs[0]
        if type(node.op) is pt.elemwise.Elemwise and len(node.outputs) == 1:
            return node.op, *(self._kind[own] for own in node.inputs)
        if role := self._role(variable):
            return node.op, role, *(self._kind[own] for own in node.op.dist_params(node))
        return variable

    def _role(self, variable: Any) -> str:
        """How the model uses a random variable of a plain kind; nothing for any other."""
        model, op = self._model, variable.owner.op
        if not (isinstance(op, RandomVariable) and compat.distribution_of(op)) or any(op.ndims_params):
            return ""
        if variable not in model.rvs_to_values or held_values(variable) is not None:
            return ""
        if variable in model.observed_RVs:
            return "observed"
        start = model.rvs_to_initial_values.get(variable)
        is_usual = compat.is_same_transform(model.rvs_to_transforms[variable], compat.default_transform(variable))
        if not is_usual or not isinstance(start, int | float | np.ndarray | None):
            return ""
        return "free" if start is None else "started"

    def whole(self, variable: Any) -> Any:
        """The vector of a variable's kind, or the variable in the new graph if it is the only one."""
        if (kind := self._kind[variable]) not in self._built:
            members = self._members[kind]
            self._built[kind] = self._stack(members) if members[1:] else self._alone(variable)
        return self._built[kind]

    def _single(self, variable: Any) -> Any:
        if not variable.owner:
            return variable
        return self.whole(variable)[self._place[variable]] if self._is_stacked(variable) else self.whole(variable)

    def _is_stacked(self, variable: Any) -> bool:
        return len(self._members[self._kind[variable]]) > 1

    def vector(self, numbers: Sequence[Any]) -> Any:
        """A vector of these numbers."""
        if all(isinstance(own, Constant) for own in numbers):
            return pt.constant(np.array([own.data for own in numbers]))
        kinds = {self._kind.get(own) for own in numbers}
        if len(kinds) > 1 or not numbers[0].owner or not self._is_stacked(numbers[0]):
            return pt.stack([self.single(own) for own in numbers])
        whole, places = self.whole(numbers[0]), [self._place[own] for own in numbers]
        return whole if places == list(range(len(self._members[self._kind[numbers[0]]]))) else whole[places]

    def _stack(self, members: list[Any]) -> Any:
        if not (node := members[0].owner):
            return None
        if type(node.op) is Subtensor:
            return self.single(node.inputs[0])[[int(own.owner.inputs[-1].data) for own in members]]
        is_random = isinstance(node.op, RandomVariable)
        rows = (node.op.dist_params(own.owner) if is_random else own.owner.inputs for own in members)
        operands = [self._operand(column) for column in zip(*rows, strict=True)]
        if is_random:
            return node.op.make_node(node.inputs[0], (len(members),), *operands).default_output()
        result = node.op(*operands)
        return result if result.ndim else pt.full((len(members),), result)

    def _operand(self, column: Sequence[Any]) -> Any:
        """An operand that is the same for all stays one number, so that a square is still seen to be one."""
        distinct = {own.data.item() if isinstance(own, Constant) else own for own in column}
        return self.vector(column) if len(distinct) > 1 else self.single(column[0])

    def _alone(self, variable: Any) -> Any:
        if not (node := variable.owner):
            return variable
        if type(node.op) is pt.basic.MakeVector and node.inputs:
            return pt.specify_shape(self.vector(node.inputs).astype(variable.dtype), variable.type.shape)
        if _is_sum(variable):
            groups = self.groups(self._terms(variable))
            sums = (self.vector(own).sum() if own[1:] else self.single(own[0]) for own in groups)
            return pt.add(*sums).astype(variable.dtype)
        outputs = node.clone_with_new_inputs([self.single(own) for own in node.inputs]).outputs
        for old, new in zip(node.outputs, outputs, strict=True):
            if not self._is_stacked(old):
                self._built[self._kind[old]] = new
        return outputs[variable.index]

    def _terms(self, total: Any) -> list[Any]:
        """The terms of a sum that was built up one at a time."""
        terms, waiting = [], [total]
        while waiting:
            own = waiting.pop()
            if _is_sum(own) and not self._is_stacked(own):
                waiting += own.owner.inputs
            else:
                terms.append(own)
        return terms


def _is_sum(variable: Any) -> bool:
    """Whether the variable is one number, and a sum."""
    op = variable.owner and variable.owner.op
    return type(op) is pt.elemwise.Elemwise and type(op.scalar_op) is ps.Add and not variable.ndim
