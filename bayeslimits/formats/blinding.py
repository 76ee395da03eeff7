"""Filling in the observed counts, which is done last, once it is known which of them must stay unread."""

from collections.abc import Callable, Iterable

from bayeslimits.models.base import Model


def with_counts[M: Model](
    model: M, read: Callable[[int], float | None], blind: bool, also_signal: Iterable[int] = ()
) -> M:
    """Fill in each bin's count from `read(position)`, which is never called for a signal bin while blind."""
    hidden = model.signal_bins.union(also_signal) if blind else frozenset()
    return model.with_observed([None if position in hidden else read(position) for position in range(len(model.bins))])
