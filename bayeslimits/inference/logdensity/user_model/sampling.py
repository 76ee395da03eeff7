"""Forward sampling of a user's model: each variable is drawn by its own PyMC sampler, given those before it.

Values are held by name, in arrays whose last axis runs over the repeats. NaN marks a repeat that cannot happen, as
when a Poisson mean is negative.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import ancestors
from pytensor.tensor.random.op import RandomVariable

from bayeslimits._core import pymc_compat as compat
from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.backend.program import Program
from bayeslimits.inference.logdensity.user_model.blocks import with_values

type Values = Mapping[str, Array]


class Function:
    """Some expressions, as functions of the named variables that they use directly."""

    def __init__(self, expressions: Sequence[Any], shapes: Mapping[Any, tuple[int, ...]]) -> None:
        self._inputs = _stand_ins(expressions, shapes)
        examples = {value: np.zeros(shapes[variable]) for variable, value in self._inputs.items()}
        self._program = Program(examples, with_values(list(expressions), self._inputs))

    def __call__(self, known: Values) -> list[Array]:
        arrays = (_typed(variable, known[variable.name])[..., None, :] for variable in self._inputs)
        return [result[..., 0, :] for result in self._program(*arrays)]


class Sampler:
    """Draws one variable. `shapes` holds the shape of each of the model's variables."""

    def __init__(self, variable: Any, shapes: Mapping[Any, tuple[int, ...]]) -> None:
        self._variable, self._shapes = variable, shapes

    def __call__(self, known: Values, number: int, rng: np.random.Generator) -> Array:
        """Raises `NotImplementedError` if the distribution has no sampler."""
        op, shape = self._variable.owner.op, self._shapes[self._variable]
        if isinstance(op, RandomVariable) and compat.distribution_of(op) and not any(op.ndims_params):
            # One impossible repeat fails the whole call, and then each is tried by itself.
            with suppress(ValueError), np.errstate(all="ignore"):
                return np.asarray(op.rng_fn(rng, *self.arguments(known), (*shape, number)), dtype=float)
        parents, draw = self._one_by_one(rng)
        drawn = np.full((*shape, number), np.nan)
        with compat.interpreted(), np.errstate(all="ignore"):
            for repeat in range(number):
                with suppress(ValueError):
                    drawn[..., repeat] = draw(*(_typed(own, known[own.name][..., repeat]) for own in parents))
        return drawn

    @cached_property
    def arguments(self) -> Function:
        """The arguments of a plain distribution."""
        return Function(self._variable.owner.op.dist_params(self._variable.owner), self._shapes)

    def _one_by_one(self, rng: np.random.Generator) -> tuple[list[Any], Callable[..., Array]]:
        parents = _stand_ins(self._variable.owner.inputs, self._shapes)
        drawn, seed = with_values([self._variable], parents)[0], int(rng.integers(2**31))
        options = {"mode": compat.INTERPRETED, "on_unused_input": "ignore", "allow_input_downcast": True}
        with compat.interpreted():
            return list(parents), pm.pytensorf.compile(list(parents.values()), drawn, random_seed=seed, **options)


def _stand_ins(expressions: Sequence[Any], shapes: Mapping[Any, tuple[int, ...]]) -> dict[Any, Any]:
    used = (found for found in ancestors(expressions, blockers=shapes) if found in shapes)
    return {found: pt.tensor(found.name, dtype=found.dtype, shape=shapes[found]) for found in used}


def _typed(variable: Any, values: Array) -> Array:
    """Whole numbers may serve as indices."""
    return values if variable.dtype.startswith("float") else np.nan_to_num(values).astype(int)
