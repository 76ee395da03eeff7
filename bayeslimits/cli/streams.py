"""Standard output and standard error, which may be closed, full or set to ASCII."""

import io
import os
import sys
from contextlib import suppress
from typing import TextIO

from bayeslimits.errors import InputError


def use_utf8() -> None:
    """Output is UTF-8 in any locale, as input files are."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def write_output(text: str) -> None:
    try:
        _write(sys.stdout, text)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write to standard output: {error.strerror or error}") from None


def progress(message: str) -> None:
    """A line on standard error. A result is not given up because this cannot be written."""
    with suppress(OSError):
        _write(sys.stderr, f"bayeslimits: {message}\n")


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
