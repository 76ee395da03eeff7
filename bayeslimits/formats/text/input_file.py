"""A user's file in memory, so that it can be parsed later and on another machine."""

import hashlib
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from bayeslimits.errors import InputError, located
from bayeslimits.formats.text.ceilings import MAX_FILE_BYTES, MAX_ROWS, at_most
from bayeslimits.formats.text.json_tree import parse_json
from bayeslimits.models.base import Source

type FilePath = str | Path


@dataclass(frozen=True)
class InputFile:
    """The path and the bytes of a file. Its methods raise errors that name the line; the caller adds the path."""

    path: str
    content: bytes = field(repr=False)

    @classmethod
    def read(cls, path: FilePath) -> "InputFile":
        with _readable(path) as size:
            at_most(size, MAX_FILE_BYTES, "bytes")
            return cls(str(path), Path(path).read_bytes())

    def text(self) -> str:
        try:
            text = self.content.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = self.content.count(b"\n", 0, error.start) + 1
            raise InputError(f"line {line}: this is not UTF-8 text; save the file as UTF-8") from None
        if "\0" in text:
            raise InputError("this is not UTF-8 text, since it holds zero bytes; save the file as UTF-8")
        if not text.strip():
            raise InputError("the file is empty")
        return text.replace("\r\n", "\n").replace("\r", "\n")

    def lines(self) -> list[str]:
        text = self.text()
        at_most(text.count("\n"), MAX_ROWS, "lines")
        return text.split("\n")

    @cached_property
    def json(self) -> dict[str, Any]:
        """The parsed content, kept so that recognising a file and reading it take one parse."""
        return parse_json(self.text())

    def source(self, selection: str = "") -> Source:
        """The path and the hash, which also covers `selection`: whatever else decides the model, such as a patch."""
        return Source(self.path, hashlib.sha256(self.content + selection.encode()).hexdigest())


def first_bytes(path: FilePath, number: int) -> bytes:
    with _readable(path), Path(path).open("rb") as stream:
        return stream.read(number)


@contextmanager
def _readable(path: FilePath) -> Iterator[int]:
    """Yield the size of a regular file, and turn the system's errors into ours."""
    with located(path):
        try:
            status = Path(path).stat()
            if not stat.S_ISREG(status.st_mode):
                raise InputError("this is a folder, a pipe or a device; name a regular file")
            yield status.st_size
        except OSError as error:
            raise InputError(f"cannot read the file: {error.strerror or error}") from None
