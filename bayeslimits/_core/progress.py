"""How long work says where it stands."""

from collections.abc import Callable, Iterable, Iterator
from typing import Self

type Progress = Callable[[str], None]
"""Gets a line of text as the work advances."""

_MOST_REPORTS = 100
"""A count is reported at most so many times, however many items it has."""


class Step(str):
    """A line that the next step outdates, so that a terminal may show it on a bar. Any other line is a message to keep.

    `done` of `total` items are finished, if the work can be counted.
    """

    done: int
    total: int | None

    def __new__(cls, text: str, done: int = 0, total: int | None = None) -> Self:
        step = super().__new__(cls, text)
        step.done, step.total = done, total
        return step

    def begins_a_part(self, parts: int) -> bool:
        """Whether this is the first step in one of so many equal parts of the work, or the work is not counted."""
        return not self.total or parts * self.done // self.total > parts * (self.done - 1) // self.total


def counted[T](items: Iterable[T], total: int, what: str, progress: Progress | None) -> Iterator[T]:
    """Yield the items, and report that so many of `what` are done. A single item is not worth a report."""

    def report(done: int) -> None:
        step = Step(f"{done} of {total} {what} are done", done, total)
        if progress and total > 1 and step.begins_a_part(_MOST_REPORTS):
            progress(step)

    report(0)
    for done, item in enumerate(items, 1):
        yield item
        report(done)
