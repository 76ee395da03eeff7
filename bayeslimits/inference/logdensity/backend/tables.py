"""The search in a table, and how a trace shows the interpolation that follows it.

Inside an interpolation, the index and the slope jump at every row of the table, though the result does not. A search
for bends would follow each jump to the last digit. So a trace leaves those steps out. In their place it has a phase
that counts the turns of the table, and a wave in that phase, which lead the search to any bump, however narrow.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.logdensity.backend.steps import Step

_BISECTION = 10
"""The rough cost of a search in a constant table, in units of plain arithmetic."""


def search_form(side: Any, table: Array, is_constant: bool) -> Step:
    """The step that finds the row of each value in a rising table."""
    if is_constant:
        return Step(lambda table, x: np.searchsorted(table[:, 0, 0], x, side), [0, 1], _BISECTION, row=_row_of)
    is_below = np.less if side == "left" else np.less_equal
    return Step(lambda table, x: is_below(table, x[..., None, :, :]).sum(axis=-3), [0, 1], len(table), row=_row_of)


def _row_of(table: Array, x: Array) -> Array:
    """Where `x` lies in a rising table, in rows and parts of a row."""
    if table.shape[-2:] == (1, 1):
        return np.interp(x, table[:, 0, 0], np.arange(len(table)))
    shares = (x[..., None, :, :] - table[:-1]) / np.diff(table, axis=0)
    return np.nan_to_num(shares).clip(0, 1).sum(axis=-3)


def interpolations(
    steps: Sequence[Any], searches: Mapping[int, Callable[..., Array]], examples: Sequence[Any], outputs: Sequence[int]
) -> tuple[set[int], list[tuple[Callable[..., list[Array]], list[int]]]]:
    """The slots that a trace leaves out, and the functions that it adds, each with the slots of its operands.

    `searches` has, for the slot of each search in a table, the function of its operands that gives the row. An
    interpolation ends at the first real result through which all that follows from the search passes.
    """
    hidden: set[int] = set()
    added: list[tuple[Callable[..., list[Array]], list[int]]] = []
    for start, (_, searched, index, _) in enumerate(steps):
        if index not in searches:
            continue
        inside, live, turns = {index}, {index}, {0.0}
        rows = examples[searched[0]].size
        for _, operands, target, expired in steps[start + 1 :]:
            if live.isdisjoint(operands):
                continue
            for table in (examples[own] for own in operands if own not in inside):
                if isinstance(table, np.ndarray) and table.size == rows and table.dtype.kind == "f":
                    turns.update((1 + np.flatnonzero(np.diff(np.sign(np.diff(table.ravel()))))).tolist())
            live = live - expired | {target}
            if live == {target} and getattr(examples[target], "dtype", np.dtype(int)).kind == "f":
                break
            inside.add(target)
        hidden |= inside.difference(outputs)
        added.append((partial(_waves, searches[index], sorted(turns | {rows - 1})), searched))
    return hidden, added


def _waves(row: Callable[..., Array], turns: list[float], *operands: Array) -> list[Array]:
    phase = np.interp(row(*operands), turns, np.arange(len(turns)))
    return [phase, np.cos(np.pi * phase)]
