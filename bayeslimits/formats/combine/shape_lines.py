"""A datacard's `shapes` lines, which say in which file, and under which name, each template is found."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits._core.messages import some
from bayeslimits.errors import InputError, located
from bayeslimits.formats.combine.header import Header, Line
from bayeslimits.formats.combine.template_table import TemplateTable
from bayeslimits.formats.root_file import Histogram, RootFile
from bayeslimits.formats.text.input_file import InputFile

DATA = "data_obs"
"""The name that stands for the observed counts, in the place of a process."""
_OTHER_TABLES = {
    ".pkl": "a pickle, which can run code when it is opened",
    ".json": "JSON",
    ".html": "HTML",
    ".xlsx": "an Excel workbook",
    ".h5": "HDF5",
    ".parquet": "Parquet",
}
"""The kinds of table that Combine reads besides CSV."""


@dataclass(frozen=True)
class Template:
    """A histogram, and the card's line, the file and the object that a message about it names."""

    histogram: Histogram
    where: str

    @property
    def contents(self) -> Array:
        """The contents in single precision, as Combine keeps them."""
        return self.histogram.contents.astype(np.float32).astype(float)

    @property
    def total(self) -> float:
        return float(self.histogram.contents.sum())


class ShapeLines:
    """Finds templates by channel, process and variation. Each file is opened once, and only if it is needed."""

    def __init__(self, header: Header, card: InputFile, mass: float | None, keywords: Mapping[str, str]) -> None:
        self._header, self._card = header, card
        self._words = ({} if mass is None else {"MASS": repr(float(mass)).removesuffix(".0")}) | dict(keywords)
        self._used: set[str] = set()
        self._files: dict[str, RootFile | TemplateTable] = {}
        self._lines: dict[tuple[str, ...], Line] = {}
        for line in header.shapes:
            if len(line.words) < 5 and not _is_fake(line):
                raise InputError(
                    f"{line}: write 'shapes PROCESS CHANNEL FILE NOMINAL VARIED', or 'shapes * CHANNEL FAKE'"
                )
            if (first := self._lines.setdefault(line.words[1:3], line)) is not line:
                raise InputError(f"{line}: {first} already has the shapes of {' '.join(line.words[1:3])}; keep one")
        self._are_all_fake = all(map(_is_fake, header.shapes))

    def covers(self, channel: str, process: str) -> bool:
        return bool(self._matches(channel, process))

    def line_for(self, channel: str, process: str) -> Line:
        for line in self._matches(channel, process):
            return line
        raise InputError(
            f"{self._header.rate}: no 'shapes' line covers {process!r} in {channel!r}; add one, "
            f"or write 'shapes * {channel} FAKE' for a counting channel"
        )

    def is_fake(self, channel: str, process: str) -> bool:
        """Whether the card's own number is used, and no template."""
        return self._are_all_fake or _is_fake(self.line_for(channel, process))

    def has(self, channel: str, process: str, variation: str) -> bool:
        """Whether there is a varied template. As in Combine, a table is expected to have all that are asked for."""
        if len(self.line_for(channel, process).words) < 6:
            return False
        file, name, where = self._find(channel, process, variation)
        with located(where):
            return isinstance(file, TemplateTable) or name in file

    def template(self, channel: str, process: str, variation: str = "") -> Template:
        file, name, where = self._find(channel, process, variation)
        with located(where):
            histogram = file.histogram(name)
            if np.abs(histogram.contents).max() > np.finfo(np.float32).max:
                raise InputError("a bin is too large for single precision; scale the template down")
        return Template(histogram, where)

    def notes(self, is_whole: bool) -> list[str]:
        """Remarks on what was read. Unless the card is the whole model, another may use a mass or a keyword."""
        notes = []
        if repeated := dict.fromkeys(n for f in self._files.values() if isinstance(f, RootFile) for n in f.repeated):
            notes.append(
                "These histograms are stored in several cycles; as in ROOT, the first that the file lists is used, "
                f"which need not be the last written: {some(repeated, most=3)}."
            )
        processes = {"*", DATA, *(column.name for column in self._header.columns)}
        channels = {"*", *self._header.channels}
        if idle := [str(line) for (p, c), line in self._lines.items() if p not in processes or c not in channels]:
            notes.append(f"These shapes lines match no process or channel; only a bare * is a wildcard: {some(idle)}.")
        if unused := [f"${word}" for word in self._words if is_whole and word not in self._used]:
            notes.append(f"No template's name holds these, so their values change nothing: {some(unused)}.")
        return notes

    def _matches(self, channel: str, process: str) -> list[Line]:
        """The lines that match, the most specific first. The channel counts for more than the process."""
        keys = (process, channel), ("*", channel), (process, "*"), ("*", "*")
        return [self._lines[key] for key in keys if key in self._lines]

    def _find(self, channel: str, process: str, variation: str) -> tuple[RootFile | TemplateTable, str, str]:
        """The open file, the object's name in it, and the words that locate both."""
        line = self.line_for(channel, process)
        if variation and len(line.words) < 6:
            raise InputError(
                f"{line}: {variation!r} of {process!r} in {channel!r} is needed, but the line does not name the varied "
                "templates; add a pattern such as $PROCESS_$SYSTEMATIC"
            )
        words = {"PROCESS": process, "CHANNEL": channel, "SYSTEMATIC": variation}
        path, name = (self._filled(line.words[place], words) for place in (3, 5 if variation else 4))
        with located(where := f"{line}, {name!r} in {path!r}"):
            _refuse_unreadable(path, name)
            _refuse_unfilled(f"{path} {name}")
            if path not in self._files:
                self._files[path] = (TemplateTable if _suffix(path) == ".csv" else RootFile)(self._card.beside(path))
        return self._files[path], name, where

    def _filled(self, pattern: str, words: Mapping[str, str]) -> str:
        text = pattern
        for word, value in {**words, **self._words}.items():
            if f"${word}" in text:
                self._used.add(word)
                text = text.replace(f"${word}", value)
        return text


def _is_fake(line: Line) -> bool:
    return line.words[3:] == ("FAKE",)


def _suffix(path: str) -> str:
    """A table's name may go on after a colon, with a sheet or a key."""
    return PurePath(path).suffix.partition(":")[0].casefold() or PurePath(path.rpartition(":")[0]).suffix.casefold()


def _refuse_unfilled(names: str) -> None:
    if left := re.search(r"\$(MASS|[A-Za-z][A-Za-z0-9]*)", names):
        option = "--mass M" if left[1] == "MASS" else f"--keyword {left[1]}=VALUE"
        raise InputError(f"{left[0]} has no value; give it with {option}")


def _refuse_unreadable(path: str, name: str) -> None:
    if kind := _OTHER_TABLES.get(_suffix(path)):
        raise InputError(f"the file is {kind}, and tables of templates are read only as CSV; save it with to_csv()")
    if ":" in name and _suffix(path) != ".csv":
        raise InputError(
            "a name with a colon is an object in a RooWorkspace (or a branch of a tree), which only ROOT can "
            "evaluate. Only binned templates can be read: write the data, each shape and its variations as TH1 "
            "histograms or as a CSV table, and name those on the 'shapes' lines"
        )
