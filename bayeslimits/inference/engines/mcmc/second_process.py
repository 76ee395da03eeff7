"""A second process for a long fit. Threads would be no use: the arrays are so small that they queue for the GIL."""

import pickle
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from multiprocessing import current_process
from typing import Any

import numpy as np

from bayeslimits.errors import InputError
from bayeslimits.parallel.local_pool import Processes, packed
from bayeslimits.parallel.tasks import cores
from bayeslimits.parallel.threads import one_blas_thread

_held: list[Any] = []


class SecondProcess[S]:
    """Holds a copy of `shared`. Until it is ready, and if it cannot start or dies, its work is done here instead."""

    def __init__(self, shared: S) -> None:
        self._shared, self._processes = shared, Processes()
        # A worker of the user's own pool may have no children.
        self._is_wanted = cores() > 1 and not current_process().daemon
        self._latest: Future[Any] | None = None

    def start(self) -> None:
        if self._is_wanted:
            self._is_wanted = False
            with suppress(InputError, OSError):
                self._latest = self._processes.submit(_hold, packed(self._shared))

    def close(self) -> None:
        self._processes.shutdown()

    def map[T, R](self, function: Callable[[S, T], R], items: list[T]) -> list[R]:
        """`function` of the shared object and each item. The second process works on a copy of the last item."""
        if not self._latest or not self._latest.done() or self._latest.exception():
            return [function(self._shared, item) for item in items]
        self._latest = self._processes.submit(_with_held, packed((function, items[-1])))
        own = [function(self._shared, item) for item in items[:-1]]
        return [*own, function(self._shared, items[-1]) if self._latest.exception() else self._latest.result()]


def _hold(shared: bytes) -> None:
    _held.append(pickle.loads(shared))


def _with_held(call: bytes) -> Any:
    function, item = pickle.loads(call)
    with one_blas_thread(), np.errstate(all="ignore"):
        return function(_held[0], item)
