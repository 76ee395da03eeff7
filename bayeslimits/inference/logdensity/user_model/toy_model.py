"""A copy of a user's model whose data and auxiliary measurements are inputs, so that all toys share one graph.

A normal, lognormal or gamma prior with fixed arguments stands for an auxiliary measurement. Another outcome of that
measurement *shifts* the prior: it moves a normal's centre, the logarithm of a lognormal, or a gamma's shape or scale.

One toy is one column of numbers: the length of each data array, the shifts, the arrays themselves, and any zeros that
make it as long as other toys.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from bayeslimits._core.checks import Array
from bayeslimits._core.pymc_compat import (
    INTERPRETED,
    copy_of,
    distribution_of,
    random_parents,
    replace_in_place,
    set_data,
)
from bayeslimits.errors import InputError
from bayeslimits.inference.logdensity.user_model.stacking import stacked
from bayeslimits.models.pymc.statement import Statement
from bayeslimits.models.pymc.variables import fisher_terms

_MEASURED = pm.Normal, pm.TruncatedNormal, pm.MvNormal, pm.LogNormal, pm.Gamma
"""The priors that stand for an auxiliary measurement."""
_LEAST_RATIO = 1e-100
"""A wide gamma may draw a zero, which is no scale."""


def data_of(model: pm.Model, name: str) -> Array:
    """The numbers in an observed variable or a `pm.Data`."""
    variable = model[name]
    return np.asarray(pt.as_tensor(model.rvs_to_values.get(variable, variable)).eval(mode=INTERPRETED), dtype=float)


def is_measured(variable: Any) -> bool:
    """Whether a nuisance's prior stands for an auxiliary measurement."""
    return distribution_of(variable.owner.op) in _MEASURED and not random_parents(variable)


def shifts_of(variable: Any) -> tuple[str, ...]:
    """The names of a measured nuisance's shifts. A gamma has one for its shape, and then one for its scale."""
    return (f"{variable.name}/shape",) * (distribution_of(variable.owner.op) is pm.Gamma) + (variable.name,)


def shift_to(variable: Any, arguments: Sequence[Array], truth: Array, rng: np.random.Generator | None) -> list[Array]:
    """The shifts that repeated measurements of these true values give; without `rng`, measurements that hit them."""
    family, (first, second, *_), none = distribution_of(variable.owner.op), arguments, np.zeros(truth.shape)
    if family is pm.Gamma and not rng:
        # As the count in a sideband would move it.
        return [truth / second + 1 - first, none]
    if family is pm.Gamma and rng:
        ratio = truth * rng.gamma(first, 1 / first, truth.shape) / (first * second)
        return [none, np.log(np.maximum(ratio, _LEAST_RATIO))]
    noise = rng.standard_normal(truth.shape) if rng else none
    noise = np.linalg.cholesky(second[..., 0]) @ noise if family is pm.MvNormal else second * noise
    return [(np.log(truth) if family is pm.LogNormal else truth) + noise - first]


class ToyModel:
    """`data` names the observed variables and `pm.Data` that toys replace, and `shifted` gives the shifts' shapes."""

    def __init__(self, model: pm.Model, poi: str, data: Sequence[str], shifted: Mapping[str, tuple[int, ...]]) -> None:
        self._model, self._poi, self._shifted = model, poi, shifted
        self.real = {name: data_of(model, name) for name in data}

    def column(self, arrays: Mapping[str, Array]) -> Array:
        """The column of one toy's data, by name. It has no shifts."""
        return np.concatenate(
            [
                [len(np.atleast_1d(arrays[name])) for name in self.real],
                np.zeros(sum(map(math.prod, self._shifted.values()))),
                *(np.ravel(arrays[name]) for name in self.real),
            ]
        )

    def columns(self, arrays: Mapping[str, Array]) -> Array:
        """The same for arrays whose last axis runs over the toys."""
        flat = np.concatenate([arrays[name].reshape(-1, arrays[name].shape[-1]) for name in self.real])
        head = self.column(self.real)
        return np.vstack([np.repeat(head[: len(head) - len(flat), None], flat.shape[1], axis=1), flat])

    def with_shifts(self, columns: Array, shifts: Mapping[str, Array]) -> Array:
        """The columns with a shift for each measured nuisance."""
        rows = [shifts[name].reshape(-1, columns.shape[1]) for name in self._shifted]
        return np.vstack([columns[: len(self.real)], *rows, columns[len(self.real) + sum(map(len, rows)) :]])

    def lengths(self, columns: Array) -> Array:
        """The length of each data array, shape (arrays, toys)."""
        return columns[: len(self.real)].astype(int)

    def inputs(self, columns: Array) -> dict[str, Array]:
        """The graph's inputs by name, with a last axis over these toys, whose arrays must be equally long."""
        shapes = dict(self._shifted)
        for (name, real), length in zip(self.real.items(), self.lengths(columns)[:, 0].tolist(), strict=True):
            shapes[name] = (length, *real.shape[1:])[: real.ndim]
        ends = np.cumsum([len(self.real), *map(math.prod, shapes.values())])
        return {
            input_name(name): columns[start:end].reshape(*shape, columns.shape[1])
            for (name, shape), start, end in zip(shapes.items(), ends, ends[1:], strict=False)
        }

    @cached_property
    def statement(self) -> Statement:
        """The statement that all toys share. Its inputs hold the real data."""
        return self.statement_of(self.column(self.real))

    @cached_property
    def stacked(self) -> Statement:
        """The same for the engines."""
        return stacked(self.statement)

    def statement_of(self, column: Array) -> Statement:
        """A statement of its own, whose inputs hold one toy."""
        model, inputs = copy_of(self._model), {}
        for name, array in self.inputs(column[:, None]).items():
            inputs[name] = pytensor.shared(array[..., 0], shape=(None,) * (array.ndim - 1))
        replaced = {}
        for name in self.real:
            variable = model[name]
            given = pt.cast(inputs[input_name(name)], variable.dtype)
            if variable in model.observed_RVs:
                set_data(model, variable, given)
            else:
                replaced[variable] = given
        replace_in_place(model, replaced)
        for name, shape in self._shifted.items():
            node, shift = model[name.removesuffix("/shape")].owner, pt.specify_shape(inputs[input_name(name)], shape)
            first, second, *_ = range(len(node.inputs) - len(node.op.dist_params(node)), len(node.inputs))
            if distribution_of(node.op) is pm.Gamma and name in model.named_vars:
                node.inputs[second] = node.inputs[second] * pt.exp(shift)
            else:
                node.inputs[first] = node.inputs[first] + shift
        parameter = model[self._poi]
        return Statement(model, parameter, inputs=inputs, fisher=fisher_terms(model, parameter), foreign=True)


@contextmanager
def resized() -> Iterator[None]:
    """Explains the errors of a graph that cannot take data of another length."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, IndexError) as error:
        raise InputError(
            f"the model cannot take simulated data of another length ({str(error).strip()}); hold every array that "
            "has an entry for each event in pm.Data, and return them all from simulate"
        ) from None


def input_name(name: str) -> str:
    """The name of the input that holds a variable's data or its shift, apart from those that counting models use."""
    return f"toy:{name}"
