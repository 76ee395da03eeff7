"""How a fit uses the processor's cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from bayeslimits.parallel.tasks import cores

_WORTH_THREADS = 3e8
"""Less work than this is over before a second thread has started."""
_MOST_THREADS = 8


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy brings its own BLAS, which must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    """Keep BLAS to one thread. Our matrices are small, so its further threads would only spin."""
    return _controller().limit(limits=1, user_api="blas")


def in_parallel[T, R](function: Callable[[T], R], items: Sequence[T], work: float) -> list[R]:
    """`function` of each item, on several cores if the `work` repays it. The result is the same either way."""
    threads = min(cores(), len(items), _MOST_THREADS)
    if work < _WORTH_THREADS or threads < 2:
        return [function(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        # After an error or Ctrl-C, `map` cancels the items that have not started.
        return list(pool.map(function, items))
