"""Operations that only move numbers about, on arrays with two trailing batch axes."""

import math
from functools import partial
from typing import Any

import numpy as np
from pytensor.tensor import basic, subtensor
from pytensor.tensor.shape import Reshape
from pytensor.tensor.sort import ArgSortOp, SortOp

from bayeslimits._core.pymc_compat import unflatten_index_variables
from bayeslimits.inference.logdensity.backend.steps import Step, batch_of, core, for_all

_LOOK_UP = 10
"""The rough cost of looking up a number by an index that varies, in units of plain arithmetic."""
_FAR_OUT = -(2**62)
"""What a table of whole numbers gives past its end, so that a table that it indexes in turn gives NaN."""
_SORTS: dict[type, Any] = {SortOp: np.sort, ArgSortOp: np.argsort}


def rearrangement(op: Any, node: Any, values: list[Any], constant: list[bool]) -> list[Any] | None:
    """The steps of an operation that indexes, reshapes, joins or sorts; None if it has no direct form."""

    def cores(start: int) -> list[Any]:
        return [core(variable, value) for variable, value in zip(node.inputs[start:], values[start:], strict=True)]

    match type(op):
        case subtensor.Subtensor | subtensor.AdvancedSubtensor if all(constant[1:]):
            index = _as_slice(tuple(unflatten_index_variables(cores(1), op.idx_list)), len(values[0]))
            return [Step(lambda value: value[index], [0])]
        case subtensor.Subtensor | subtensor.AdvancedSubtensor:
            if places := _Places.of(op, values[0], values[1:], constant[1:]):
                return [Step(places.take, range(len(values)), _LOOK_UP)]
        case subtensor.IncSubtensor | subtensor.AdvancedIncSubtensor:
            if all(constant[2:]):
                index = _as_slice(tuple(unflatten_index_variables(cores(2), op.idx_list)), len(values[0]))
                touched = np.arange(values[0].size).reshape(values[0].shape)[index]
                if np.unique(touched).size == touched.size:
                    return [Step(partial(_update, index, op.set_instead_of_inc), [0, 1])]
            if places := _Places.of(op, values[0], values[2:], constant[2:]):
                return [Step(partial(places.put, op.set_instead_of_inc), range(len(values)), _LOOK_UP)]
        case basic.Alloc if all(constant[1:]):
            return [Step(partial(broadcast, tuple(map(int, cores(1)))), [0])]
        case kind if kind is Reshape and constant[1]:
            shape = values[0][..., 0, 0].reshape(cores(1)[0]).shape
            return [Step(lambda value: value.reshape(*shape, *value.shape[-2:]), [0])]
        case basic.Join:
            return [Step(partial(_join, op.axis), range(len(values)))]
        case basic.Split if constant[1]:
            ends = np.cumsum([0, *cores(1)[0]])
            indices = [(slice(None),) * op.axis + (slice(*ends[i : i + 2]),) for i in range(len(ends) - 1)]
            return [Step(lambda value, index=index: value[index], [0]) for index in indices]
        case basic.ExtractDiag:
            return [Step(lambda value: np.moveaxis(value.diagonal(op.offset, op.axis1, op.axis2), -1, -3), [0])]
        case basic.AllocDiag if (op.offset, node.inputs[0].ndim) == (0, 1):
            return [Step(lambda value: np.where(np.eye(len(value), dtype=bool)[..., None, None], value, 0), [0])]
        case kind if kind in _SORTS:
            axis = int(cores(1)[0] if len(values) > 1 else op.axis) % node.inputs[0].ndim
            return [Step(partial(_SORTS[kind], axis=axis, kind="stable"), [0], _LOOK_UP)]
    return None


def broadcast(shape: tuple[int, ...], value: Any) -> Any:
    """The value, repeated to fill `shape` ahead of its trailing axes."""
    return np.broadcast_to(value, (*shape, *value.shape[-2:]))


def _as_slice(index: tuple[Any, ...], length: int) -> tuple[Any, ...]:
    """The same index, as a slice if it is one run of consecutive places. A slice copies nothing."""
    match index:
        case (np.ndarray(ndim=1) as places,) if places.dtype.kind == "i" and places.size:
            run = slice(int(places[0]), int(places[-1]) + 1)
            return (run,) if np.array_equal(np.arange(length)[run], places) else index
    return index


def _update(index: tuple[Any, ...], overwrite: bool, base: Any, change: Any) -> Any:
    result = np.empty((*base.shape[:-2], *batch_of(base, change)), np.result_type(base, change))
    result[...] = base
    if overwrite:
        result[index] = change
    else:
        result[index] += change
    return result


def _join(axis: int, *parts: Any) -> Any:
    batch = batch_of(*parts)
    return np.concatenate([for_all(batch, part) for part in parts], axis)


class _Places:
    """Indexing by whole numbers that differ from point to point. Past an array's end the result is NaN."""

    def __init__(self, shape: tuple[int, ...], pattern: list[Any]) -> None:
        """`pattern` holds, for each axis, a constant slice or the position of the operand that indexes it."""
        self._numbers, self._pattern = np.arange(math.prod(shape)).reshape(shape), pattern
        indexed = [axis for axis, entry in enumerate(pattern) if not isinstance(entry, slice)]
        # NumPy leaves the indices' axes in place if they are neighbours, and otherwise puts them first.
        self._first = indexed[0] if indexed[-1] - indexed[0] == len(indexed) - 1 else 0

    @classmethod
    def of(cls, op: Any, array: Any, indices: list[Any], constant: list[bool]) -> "_Places | None":
        """None for a mask or a slice that varies, since the result's shape would vary too."""
        pattern: list[Any] = []
        for entry in unflatten_index_variables(list(range(len(indices))), op.idx_list):
            if isinstance(entry, slice):
                ends = (entry.start, entry.stop, entry.step)
                if not all(end is None or constant[end] for end in ends):
                    return None
                entry = slice(*(None if end is None else indices[end].item() for end in ends))
            elif indices[entry].dtype.kind != "i":
                return None
            pattern.append(entry)
        return cls(array.shape[:-2], pattern)

    def _flat(self, indices: tuple[Any, ...]) -> Any:
        """Places in the flattened array. One past the last stands for any that is out of range."""
        index, inside = [], np.ones((), dtype=bool)
        for entry, size in zip(self._pattern, self._numbers.shape, strict=False):
            if not isinstance(entry, slice):
                inside = inside & (indices[entry] >= -size) & (indices[entry] < size)
            index.append(entry if isinstance(entry, slice) else np.clip(indices[entry], -size, size - 1))
        flat, end = self._numbers[tuple(index)], self._first + inside.ndim
        inside = inside.reshape(*inside.shape, *[1] * (flat.ndim - end))
        return np.moveaxis(np.where(inside, flat, self._numbers.size), (end - 2, end - 1), (-2, -1))

    def take(self, array: Any, *indices: Any) -> Any:
        if array.shape[1:] == (1, 1) and indices[0].size and 0 <= indices[0].min() <= indices[0].max() < len(array):
            # A plain look-up in a fixed table is the usual case.
            return array[:, 0, 0][indices[0]]
        flat = self._flat(indices)
        table = array.reshape(-1, *array.shape[-2:])
        if (flat == len(table)).any():
            table = np.concatenate([table, np.full_like(table[:1], np.nan if table.dtype.kind == "f" else _FAR_OUT)])
        places = flat.reshape(-1, *flat.shape[-2:])
        if places.shape[-1] == 1:
            # Indices that vary only by row take whole runs of points, which is several times faster.
            taken = table[places[..., 0], np.arange(table.shape[1])]
        else:
            taken = np.take_along_axis(table, places, axis=0)
        return taken.reshape(*flat.shape[:-2], *taken.shape[-2:])

    def put(self, overwrite: bool, array: Any, change: Any, *indices: Any) -> Any:
        flat, batch = self._flat(indices), batch_of(array, change, *indices)
        result = np.zeros((self._numbers.size + 1, *batch), np.result_type(array, change))
        result[:-1] = array.reshape(-1, *array.shape[-2:])
        places = flat * math.prod(batch) + np.arange(math.prod(batch)).reshape(batch)
        changes = np.broadcast_to(change, places.shape).ravel()
        if overwrite:
            result.ravel()[places.ravel()] = changes
        else:
            np.add.at(result.ravel(), places.ravel(), changes)
        return result[:-1].reshape(*self._numbers.shape, *batch)
