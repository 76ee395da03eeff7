"""Local worker processes, which end with their parent and leave Ctrl-C to it."""

import os
import pickle
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import contextmanager
from typing import Any

from bayeslimits.errors import InputError

_WORKER_ENVIRONMENT = {
    **dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"),
    # loky restarts a worker that has grown by this many bytes; its default is less than one large fit takes.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "2e9",
}
_PARENT_CHECK_SECONDS = 0.5
"""How often a worker checks that its parent is still there."""


def packed(content: object) -> bytes:
    """The content as bytes, so that any executor can carry a lambda or a function from a notebook."""
    import cloudpickle  # type: ignore[import-untyped]

    try:
        return cloudpickle.dumps(content)
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(f"this work cannot be sent to another process ({error}); use one worker") from None


class Processes(Executor):
    """Local processes, started on demand, which end with their parent and leave Ctrl-C to it.

    Each has an executor of its own, so that its death costs one task only.
    """

    def __init__(self) -> None:
        self._latest: dict[Any, Future[Any]] = {}

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        from loky import ProcessPoolExecutor  # type: ignore[import-untyped]

        for idle in [executor for executor, future in self._latest.items() if future.done()]:
            try:
                self._latest[idle] = idle.submit(function, *arguments, **options)
                return self._latest[idle]
            except BrokenExecutor:
                del self._latest[idle]
                idle.shutdown(kill_workers=True)
        new = ProcessPoolExecutor(1, initializer=_follow, initargs=(os.getpid(),), env=_WORKER_ENVIRONMENT)
        with _interrupts_held():
            self._latest[new] = new.submit(function, *arguments, **options)
        return self._latest[new]

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for executor in self._latest:
            executor.shutdown(wait, kill_workers=True)


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """A process started in here never hears Ctrl-C, even during its imports: its parent ends it."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    from multiprocessing import resource_tracker

    # Started later, it would lift the block.
    resource_tracker.ensure_running()
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _follow(parent: int) -> None:
    """End this worker when its parent has gone, even by SIGKILL."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_PARENT_CHECK_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
