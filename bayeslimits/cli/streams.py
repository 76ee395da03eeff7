"""Standard output and standard error, which may be closed, full or set to ASCII."""

import io
import os
import sys
from contextlib import suppress
from typing import TextIO

from bayeslimits._core.progress import Step
from bayeslimits.cli.progress_bar import ProgressBar
from bayeslimits.errors import InputError

_LINES_IN_A_LOG = 10
"""Where standard error is no terminal, counted work prints a line for each such part."""
_BAR = ProgressBar()


def use_utf8() -> None:
    """Output is UTF-8 in any locale, as input files are."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def write_output(text: str) -> None:
    end_progress()
    try:
        _write(sys.stdout, text)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write to standard output: {error.strerror or error}") from None


def progress(message: str) -> None:
    """A line on standard error, or on a terminal a step of the bar. A result is not given up because this fails."""
    with suppress(OSError):
        if isinstance(message, Step) and sys.stderr and sys.stderr.isatty():
            _BAR.show(message, sys.stderr)
        elif not isinstance(message, Step) or message.begins_a_part(_LINES_IN_A_LOG):
            end_progress()
            _write(sys.stderr, f"bayeslimits: {message}\n")


def end_progress() -> None:
    with suppress(OSError):
        _BAR.clear()


def _write(stream: TextIO | None, text: str) -> None:
    if stream is None:
        raise OSError("it is closed")
    try:
        stream.write(text)
        stream.flush()
    except OSError:
        # Python would try again, and complain, when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise
