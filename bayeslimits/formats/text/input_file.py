"""A user's file in memory, so that it can be parsed later and on another machine."""

import hashlib
import stat
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from bayeslimits.errors import InputError, located
from bayeslimits.formats.text.ceilings import MAX_FILE_BYTES, MAX_ROWS, at_most
from bayeslimits.models.base import Source

type FilePath = str | Path


@dataclass(frozen=True)
class InputFile:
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

    def source(self, selection: str = "") -> Source:
        """`selection` is whatever else decides the model, such as a patch; the hash covers it too."""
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


def shown(value: object) -> str:
    """A value for a message. Containers are not quoted: they can be huge, and can hold blind counts."""
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    text = "an empty value" if value is None else repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def refuse_repeats(what: str, names: Iterable[object]) -> None:
    for name, times in Counter(names).items():
        if times > 1:
            raise InputError(f"the {what} {name!r} appears {times} times; keep one, or rename the others")


def some(names: Iterable[str], most: int = 6) -> str:
    """The first few names, for a message or a note."""
    listed = list(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")
