"""A user's file in memory, so that it can be parsed later and on another machine."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterator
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

_ENCODINGS = ("utf-8", "windows-1252", "latin-1")
"""A file without a byte-order mark has the first of these that fits. The last always does, so that nothing is guessed
from the frequencies of letters, which fails on short tables."""


@dataclass(frozen=True)
class InputFile:
    """The path and the bytes of a file. Its methods raise errors that name the line; the caller adds the path.

    Attributes
    ----------
    path : str
        The path, as the user gave it.
    content : bytes
        All that the file holds.
    reader : callable, optional
        Reads the further files that this one names. The points of a scan share one, which remembers its files.
    """

    path: str
    content: bytes = field(repr=False)
    reader: "Callable[[str], InputFile] | None" = field(default=None, repr=False, compare=False)
    _named: "dict[str, InputFile]" = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def read(cls, path: FilePath) -> "InputFile":
        with _readable(path) as size:
            at_most(size, MAX_FILE_BYTES, "bytes")
            return cls(str(path), Path(path).read_bytes())

    def beside(self, name: str) -> "InputFile":
        """A further file that this one names. From now on, `source` covers it too.

        A relative name is tried in the working directory, and then in this file's folder. Errors name the file.
        """
        if name not in self._named:
            places = dict.fromkeys([Path(name).absolute(), Path(self.path).absolute().parent / name])
            if (path := next(filter(os.path.exists, places), None)) is None:
                raise InputError(f"the file {name!r} is missing: there is no {' or '.join(map(str, places))}")
            return self.include(name, path)
        return self._named[name]

    def include(self, name: str, path: FilePath) -> "InputFile":
        """The further file at `path`, which `source` covers from now on. The hash takes them in order of `name`."""
        if name not in self._named:
            self._named[name] = (self.reader or InputFile.read)(str(path))
        return self._named[name]

    def text(self) -> str:
        from bs4.dammit import UnicodeDammit

        text = UnicodeDammit(self.content, user_encodings=_ENCODINGS).unicode_markup or ""
        if "\0" in text:
            raise InputError("this is not text, since it holds zero bytes; save the file as UTF-8")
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

    @cached_property
    def sha256(self) -> str:
        """The hash of this file alone."""
        return hashlib.sha256(self.content).hexdigest()

    def source(self, selection: str = "") -> Source:
        """The path, and a hash of all that decides the model.

        That is this file, the further ones opened so far, and `selection`, such as a patch or a mass.
        """
        selection += "".join(self._named[name].sha256 for name in sorted(self._named))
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
