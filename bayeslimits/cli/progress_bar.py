"""The one progress bar of a terminal. It is gone before a result or a message is printed."""

from typing import Any, TextIO

from bayeslimits._core.progress import Step


class ProgressBar:
    def __init__(self) -> None:
        self._bar: Any = None

    def show(self, step: Step, stream: TextIO) -> None:
        """Show this step in place of the last. Without a total, the bar pulses."""
        if self._bar is None:
            from rich import progress
            from rich.console import Console

            # A point's name is the user's text, and never markup.
            words = progress.TextColumn("{task.description}", markup=False)
            columns = progress.BarColumn(20), progress.TimeElapsedColumn(), words
            redirects = {"redirect_stdout": False, "redirect_stderr": False}
            self._bar = progress.Progress(*columns, console=Console(file=stream), transient=True, **redirects)  # type: ignore[arg-type]
            self._bar.add_task("")
            self._bar.start()
        (task,) = self._bar.tasks
        # Rich's own update can neither take a total away, nor restart the clock that a finished count has stopped.
        task.description, task.completed, task.total = str(step), step.done, step.total
        self._bar.refresh()

    def clear(self) -> None:
        if self._bar is not None:
            bar, self._bar = self._bar, None
            bar.stop()
