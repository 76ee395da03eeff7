"""Runs independent tasks in this process, on the local cores, or on a Dask cluster."""

import os
import pickle
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import islice
from numbers import Integral
from operator import length_hint
from typing import Any

from bayeslimits._core.checks import whole
from bayeslimits._core.progress import Progress
from bayeslimits.errors import InputError, NoAnswerError
from bayeslimits.parallel.local_pool import Processes, packed

_WORTH_PROCESSES_SECONDS = 3.0
"""Less remaining work than this stays in one process, since a new one imports for 1.3 s before it starts."""
_WORK_FIRST_SECONDS, _WATCH_SECONDS = 2.0, 0.2
"""How long work runs here before the rest is estimated, and how often the estimate is renewed."""
_CONNECTION_SECONDS = 10
_POLL_SECONDS = 2
"""How often a pool is asked for its size while no task finishes, to notice workers that come or go."""
_SPARE_TASKS = 16
"""The tasks queued at a cluster beyond what it can run, so that an adaptive one sees a reason to grow."""
_EXECUTOR_TASKS = 64
"""The fewest tasks queued at a caller's executor, whose size may be unknown."""
_ATTEMPTS = 2
"""A worker may die for a passing reason, but a task that kills two will kill more."""
_MOST_PROCESSES = 1024
_DEATH = "its worker process died, twice; it may have run out of memory"

_inside_worker = ContextVar("inside_worker", default=False)
_allowed_cores = ContextVar[int | None]("allowed_cores", default=None)


def cores() -> int:
    """The cores that the caller may keep busy. Inside a worker, the others are taken."""
    if _inside_worker.get():
        return 1
    if allowed := _allowed_cores.get():
        return allowed
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def using_cores(number: int | None) -> Iterator[None]:
    """Let all work inside, threads and processes alike, keep this many cores busy. None allows all that there are."""
    check_workers(number)
    token = _allowed_cores.set(number)
    try:
        yield
    finally:
        _allowed_cores.reset(token)


def completed[T, R](
    function: Callable[[T], R],
    tasks: Iterable[T],
    workers: Any = None,
    *,
    lost: Callable[[str], R] | None = None,
    progress: Progress | None = None,
) -> Iterator[tuple[int, R]]:
    """Yield `(index, function(task))` as the tasks finish. An exception in a task is raised here.

    `workers` is a number of processes, the address of a Dask scheduler, a `distributed.Client` or an `Executor`.
    None starts in this process, and takes all cores once the work has proved long enough to repay that.
    A task whose worker dies is tried again. After that its result is `lost(reason)`, or else a `NoAnswerError`.
    """
    check_workers(workers)
    return _Run(function, tasks, lost, progress or (lambda _: None)).results(workers)


def check_workers(workers: Any) -> None:
    if isinstance(workers, Integral) and not isinstance(workers, bool):
        whole(workers, "the number of workers", 1, _MOST_PROCESSES)
    elif not (workers is None or isinstance(workers, str | Executor) or hasattr(workers, "get_executor")):
        raise InputError(
            f"workers must be a whole number, a scheduler's address, a Dask Client or an Executor, not {workers!r}"
        )


@dataclass(frozen=True)
class _Pool:
    executor: Executor
    capacity: Callable[[], int]
    """How many tasks to hand over at a time; 0 while a cluster has no workers."""
    deaths: tuple[type[BaseException], ...] = ()
    """The errors that mean that one worker died, and that the pool goes on."""


class _Run[T, R]:
    def __init__(
        self, function: Callable[[T], R], tasks: Iterable[T], lost: Callable[[str], R] | None, progress: Progress
    ) -> None:
        self._function, self._lost, self._progress = function, lost, progress
        self._total = length_hint(tasks) or sys.maxsize
        self._waiting = enumerate(tasks)
        # For each task that is out: its index, the packed call, and which attempt this is.
        self._running: dict[Future[bytes], tuple[int, bytes, int]] = {}
        self._begun_here = 0

    def results(self, workers: Any) -> Iterator[tuple[int, R]]:
        local = workers is None or isinstance(workers, Integral)
        if local and (workers == 1 or _inside_worker.get() or (workers or cores()) == 1):
            yield from ((index, _on_one_core(self._function, task)) for index, task in self._waiting)
            return
        with _opened(cores() if workers is None else workers) as pool:
            try:
                if workers is None:
                    yield from self._while_quick(pool)
                yield from self._from_pool(pool)
            finally:
                if not local:
                    for future in self._running:
                        future.cancel()

    def _while_quick(self, pool: _Pool) -> Iterator[tuple[int, R]]:
        """Work in this process until the rest of the work is worth sharing.

        A second thread decides that, so that the other cores can start in the middle of a long task. Deciding between
        tasks would leave them idle for the whole first one, and would double the time of a scan with two slow points.
        """
        start, lock, over = time.monotonic(), threading.Lock(), threading.Event()
        failures: list[Exception] = []

        def watch() -> None:
            while not over.wait(_WATCH_SECONDS):
                spent, begun = time.monotonic() - start, max(self._begun_here, 1)
                if spent > _WORK_FIRST_SECONDS and spent / begun * (self._total - begun) > _WORTH_PROCESSES_SECONDS:
                    with lock:
                        over.set()
                        try:
                            self._fill(pool, pool.capacity() - 1)
                        except Exception as error:
                            failures.append(error)

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            while True:
                with lock:
                    if over.is_set() or (taken := next(self._waiting, None)) is None:
                        break
                    self._begun_here += 1
                yield taken[0], self._function(taken[1])
        finally:
            over.set()
            watcher.join()
        if failures:
            raise failures[0]

    def _from_pool(self, pool: _Pool) -> Iterator[tuple[int, R]]:
        had_workers = True
        while True:
            capacity = pool.capacity()
            self._fill(pool, capacity or _SPARE_TASKS)
            if not self._running:
                return
            if had_workers and not capacity:
                self._progress("the Dask scheduler has no workers; waiting for one")
            had_workers = capacity > 0
            for future in wait(self._running, timeout=_POLL_SECONDS, return_when=FIRST_COMPLETED).done:
                index, call, attempt = self._running.pop(future)
                if future.cancelled():
                    raise NoAnswerError("the tasks were cancelled; the scheduler may have stopped")
                if not isinstance(error := future.exception(), pool.deaths):
                    if isinstance(error, BrokenExecutor):
                        raise NoAnswerError(f"the executor has broken down: {error}")
                    yield index, pickle.loads(future.result())
                elif attempt < _ATTEMPTS:
                    self._submit(pool, index, call, attempt + 1)
                elif self._lost:
                    yield index, self._lost(_DEATH)
                else:
                    raise NoAnswerError(f"task {index + 1} failed: {_DEATH}")

    def _fill(self, pool: _Pool, capacity: int) -> None:
        for index, task in islice(self._waiting, max(capacity - len(self._running), 0)):
            self._submit(pool, index, packed((self._function, task)))

    def _submit(self, pool: _Pool, index: int, call: bytes, attempt: int = 1) -> None:
        try:
            self._running[pool.executor.submit(_work, call)] = index, call, attempt
        except BrokenExecutor as error:
            raise NoAnswerError(f"the executor has broken down: {error}") from None


def _work(call: bytes) -> bytes:
    return packed(_on_one_core(*pickle.loads(call)))


def _on_one_core[T, R](function: Callable[[T], R], task: T) -> R:
    token = _inside_worker.set(True)
    try:
        return function(task)
    finally:
        _inside_worker.reset(token)


@contextmanager
def _opened(workers: Any) -> Iterator[_Pool]:
    """Closes what it has opened, and leaves the caller's own client or executor running."""
    with ExitStack() as stack:
        if isinstance(workers, Integral):
            yield _Pool(stack.enter_context(Processes()), lambda: int(workers), (BrokenExecutor,))
        elif isinstance(workers, Executor):
            yield _Pool(workers, lambda: max(_EXECUTOR_TASKS, 2 * getattr(workers, "_max_workers", 0)))
        else:
            yield _cluster(stack.enter_context(_connected(workers)) if isinstance(workers, str) else workers)


def _connected(address: str) -> Any:
    try:
        from distributed import Client
        from distributed.comm import resolve_address
    except ImportError:
        raise InputError("a Dask scheduler needs the package distributed: pip install 'bayeslimits[dask]'") from None
    if not address.strip():
        raise InputError("the scheduler's address is empty; it should look like tcp://HOST:8786")
    try:
        # A client that fails on a malformed address cannot be closed, and holds up the exit.
        resolve_address(address)
        return Client(address, timeout=_CONNECTION_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, OverflowError, RuntimeError) as error:
        raise InputError(f"no Dask scheduler answers at {address!r}, as in tcp://HOST:8786: {error}") from None


def _cluster(client: Any) -> _Pool:
    from distributed import KilledWorker

    def capacity() -> int:
        with suppress(OSError):
            if client.status == "running":
                threads = sum(client.nthreads().values())
                return threads and 2 * threads + _SPARE_TASKS
        raise NoAnswerError("the connection to the Dask scheduler is closed")

    return _Pool(client.get_executor(pure=False), capacity, (KilledWorker,))
