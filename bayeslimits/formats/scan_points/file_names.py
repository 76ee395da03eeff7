"""The coordinates of a scan, from the numbers that vary between the names of its files."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

# 0p5 is 0.5. A dash is a separator, as in mH-140, and never a sign.
_NUMBER = re.compile(r"([0-9]+(?:[.p][0-9]+)?(?:e[+-][0-9]{1,2})?)")
_UNITS = ("eV", "keV", "MeV", "GeV", "TeV", "um", "mm", "cm", "m", "fs", "ps", "ns", "us", "ms", "s")


@dataclass(frozen=True)
class Axis:
    name: str
    unit: str
    values: tuple[float, ...]


def short_names(paths: Sequence[str]) -> list[str]:
    """The files' stems if they differ, and otherwise their paths below the folder that they share."""
    if len(set(stems := [Path(path).stem for path in paths])) == len(paths):
        return stems
    absolute = [Path(path).absolute() for path in paths]
    shared = os.path.commonpath([path.parent for path in absolute])
    return [path.relative_to(shared).as_posix() for path in absolute]


def axes_from(names: Sequence[str]) -> list[Axis]:
    """An axis for each number that varies, if the names differ only in numbers."""
    pieces = [_NUMBER.split(name) for name in names]
    words = pieces[0][::2]
    axes: list[Axis] = []
    if all(split[::2] == words for split in pieces):
        for index, texts in enumerate(zip(*(split[1::2] for split in pieces), strict=True)):
            values = tuple(float(text.replace("p", ".")) for text in texts)
            if len(set(values)) > 1:
                before = words[index].removeprefix(_unit(words[index])) if index else words[index]
                axes.append(Axis(_axis_name(before, axes), _unit(words[index + 1]), values))
    return axes


def _unit(after: str) -> str:
    word = re.split(r"[^A-Za-z]", after)[0]
    return word if word in _UNITS else ""


def _axis_name(before: str, earlier: Sequence[Axis]) -> str:
    """The word in front of the number, as in mH140 or mass_500."""
    name = "".join(re.findall(r"[A-Za-z]+", before)[-1:]) or "x"
    return f"{name}{len(earlier) + 1}" if any(axis.name == name for axis in earlier) else name
