"""One-dimensional histograms from a ROOT file, without ROOT.

uproot finds and unpacks each object. The few fields that are needed are then taken straight from its bytes, whose
layout ROOT has kept for twenty years. That is many times faster than building the whole object, for which uproot
would also write and run Python classes from the descriptions in the file.
"""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import InputError, unknown
from bayeslimits.formats.text.ceilings import MAX_BINS, MAX_FILE_BYTES, at_most
from bayeslimits.formats.text.input_file import InputFile

_TYPES = {"TH1C": ">i1", "TH1S": ">i2", "TH1I": ">i4", "TH1L": ">i8", "TH1F": ">f4", "TH1D": ">f8"}
"""How each class stores its contents."""
_FOLDERS = ("TDirectory", "TDirectoryFile")
_HAS_LENGTH = 0x40000000
"""The bit that marks the first four bytes of a part as its length."""
_IS_REFERENCED = 0x10
"""An object with this bit has two more bytes, which name the process that refers to it."""
_LONG_TEXT = 255
"""This length of a text says that the true one follows, in four bytes."""


class Histogram(NamedTuple):
    """The bins of a histogram, without its underflow and overflow.

    Attributes
    ----------
    contents : numpy.ndarray
        Finite numbers.
    errors : numpy.ndarray
        The root of each bin's sum of squared weights, or else of its content. It is NaN where that sum is faulty.
    edges : numpy.ndarray, optional
        One more than there are bins, if the file has them.
    axis : str
        The title of the x axis, which may be empty.
    """

    contents: Array
    errors: Array
    edges: Array | None = None
    axis: str = ""


class RootFile:
    """The histograms of one file, by their paths in it. The caller adds the file's name to any error.

    Attributes
    ----------
    repeated : list of str
        The histograms read so far that the file holds in several cycles. As in ROOT, the first listed was taken.
    """

    def __init__(self, file: InputFile) -> None:
        if not file.content.startswith(b"root"):
            raise InputError("this is not a ROOT file; if git-lfs or a download left a stub, fetch the file again")
        import uproot

        with _undamaged():
            self._folders = {"": _listing(uproot.open(io.BytesIO(file.content), use_threads=False))}
        self.repeated: list[str] = []

    def __contains__(self, path: str) -> bool:
        return bool(self._keys(path))

    def latest(self, path: str) -> str:
        """The path of an object's highest cycle, for the formats whose own programs take that one."""
        keys = self._keys(path)
        return f"{path};{max(key.fCycle for key in keys)}" if len(keys) > 1 else path

    def histogram(self, path: str) -> Histogram:
        if not (keys := self._keys(path)):
            raise self._missing(path)
        if (kind := keys[0].fClassName) not in _TYPES:
            raise InputError(
                f"this is a {kind}, and only one-dimensional histograms (TH1) can be read; write it as one"
            )
        at_most(keys[0].fObjlen, MAX_FILE_BYTES, "bytes")
        with _undamaged():
            chunk, _ = keys[0].get_uncompressed_chunk_cursor()
            histogram = _unpacked(_Bytes(bytes(chunk.raw_data)), _TYPES[kind])
        at_most(len(histogram.contents), MAX_BINS, "bins")
        for position in np.flatnonzero(~np.isfinite(histogram.contents)):
            raise InputError(
                f"ROOT's bin {position + 1} holds {histogram.contents[position]}; fill the histogram again"
            )
        if len(keys) > 1:
            self.repeated.append(path)
        return histogram

    def _keys(self, path: str) -> list[Any]:
        """The cycles of an object in the file's order, or the one that `name;cycle` asks for."""
        folder, _, last = path.strip("/").rpartition("/")
        name, _, cycle = last.partition(";")
        return [key for key in self._folder(folder).get(name, ()) if cycle in ("", str(key.fCycle))]

    def _folder(self, path: str) -> dict[str, list[Any]]:
        if path not in self._folders:
            keys = self._keys(path)
            with _undamaged():
                self._folders[path] = _listing(keys[0].get()) if keys and keys[0].fClassName in _FOLDERS else {}
        return self._folders[path]

    def _missing(self, path: str) -> InputError:
        folder, _, name = path.strip("/").rpartition("/")
        while folder and folder not in self:
            folder, _, name = folder.rpartition("/")
        return InputError(f"the file has no such histogram: {unknown('name', name, self._folder(folder))}")


def _listing(folder: Any) -> dict[str, list[Any]]:
    keys: dict[str, list[Any]] = {}
    for name in folder.iterkeys(recursive=False):
        # ROOT cannot find an object with a slash in its own name either.
        if "/" not in name:
            keys.setdefault(name.rpartition(";")[0], []).append(folder.key(name))
    return keys


@contextmanager
def _undamaged() -> Iterator[None]:
    try:
        yield
    # uproot and its four decompressors have no common base for their errors.
    except Exception:
        raise InputError("the ROOT file is damaged or cut short; copy it again, or write it anew") from None


class _Bytes:
    """An object as ROOT writes it: big-endian fields, in nested parts that each start with a length and a version."""

    def __init__(self, content: bytes) -> None:
        self.content, self.position = content, 0

    def fields(self, layout: str) -> tuple[Any, ...]:
        values = struct.unpack_from(f">{layout}", self.content, self.position)
        self.position += struct.calcsize(f">{layout}")
        return values

    def enter(self) -> int:
        """Step into a part, and return the position of its end."""
        length, _ = self.fields("IH")
        if not length & _HAS_LENGTH:
            raise ValueError("a part has no length")
        return int(self.position - 2 + length - _HAS_LENGTH)

    def skip(self, parts: int) -> None:
        for _ in range(parts):
            self.position = self.enter()

    def title(self) -> str:
        """Step over a part that holds a name and a title, and return the title."""
        end = self.enter()
        *_, bits = self.fields("HII")
        self.position += 2 * bool(bits & _IS_REFERENCED)
        _, title, self.position = self._text(), self._text(), end
        return title

    def _text(self) -> str:
        (size,) = self.fields("B")
        (size,) = self.fields("I") if size == _LONG_TEXT else (size,)
        return str(self.fields(f"{size}s")[0], errors="replace")

    def array(self, kind: str = ">f8") -> Array:
        (size,) = self.fields("I")
        values = np.frombuffer(self.content, kind, size, self.position)
        self.position += values.nbytes
        return values.astype(float)


@np.errstate(all="ignore")
def _unpacked(data: _Bytes, kind: str) -> Histogram:
    data.enter()
    end_of_base = data.enter()
    data.skip(4)  # The name, and the styles of line, fill and marker.
    (cells,) = data.fields("i")
    end_of_axis = data.enter()
    axis = data.title()
    data.skip(1)  # The style of the x axis.
    bins, lower, upper = data.fields("idd")
    edges, data.position = data.array(), end_of_axis
    data.skip(2)  # The y and z axes.
    data.fields("2h8d")  # The size of the bars, and statistics.
    data.array()  # The contour levels.
    squares, data.position = data.array(), end_of_base
    contents = data.array(kind)
    is_whole = len(contents) == cells == bins + 2 and len(squares) in (0, cells) and len(edges) in (0, bins + 1)
    if not is_whole or bins < 1:
        raise ValueError("the sizes of the arrays disagree")
    errors = np.sqrt(squares if len(squares) else np.abs(contents))
    edges = edges if len(edges) else np.linspace(lower, upper, bins + 1)
    return Histogram(contents[1:-1], errors[1:-1], edges, axis)
