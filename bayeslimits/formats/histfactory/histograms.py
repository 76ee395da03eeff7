"""Finds the files and histograms that HistFactory XML names, and serves the histograms to pyhf's reader.

Left to itself, pyhf would open the files anew, keep them for the life of the process even if they change, and prefer a
histogram at the top of a file to the one of the same name in the stated folder.
"""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import InputError, located
from bayeslimits.formats.histfactory.elements import place
from bayeslimits.formats.root_file import Histogram, RootFile
from bayeslimits.formats.text.input_file import InputFile


def named_file(top: InputFile, name: str) -> InputFile:
    """A file named in the XML. HistFactory is run in the folder of the top file, or in the one above it."""
    folder = Path(top.path).absolute().parent
    places = dict.fromkeys(Path(os.path.realpath(base / name)) for base in (Path.cwd(), folder, folder / ".."))
    found = list(filter(os.path.exists, places))
    if not found:
        raise InputError(f"the file {name!r} is missing: there is no {' or '.join(map(str, places))}")
    first = top.include(name, found[0])
    for other in (other for other in found[1:] if InputFile.read(other).content != first.content):
        raise InputError(f"{name!r} could be {found[0]} or {other}, which differ; write its full path in the XML")
    return first


@dataclass(frozen=True)
class _Served:
    """As much of uproot's histogram as pyhf uses."""

    histogram: Histogram
    weighted: bool = True

    def to_numpy(self) -> tuple[Array]:
        return (self.histogram.contents,)

    def variances(self) -> Array:
        return self.histogram.errors**2


class Histograms:
    """The histograms of one model. Each is renamed in the XML, so that pyhf can find only the one that is meant."""

    def __init__(self, top: InputFile) -> None:
        self._top = top
        self._files: dict[str, RootFile] = {}
        self._served: dict[str, _Served] = {}
        self.edges: dict[str, tuple[float, float]] = {}
        self.axes: dict[str, str] = {}

    def collect(self, channel: Element) -> None:
        """Read the histograms of a channel, which must all have as many bins as its data."""
        if (data := channel.find("Data")) is None:
            raise InputError(f"{place(channel)}: it has no Data; add the element, with a histogram of the counts")
        counts = self._take(data, [channel])
        size, edges = len(counts.contents), [] if counts.edges is None else counts.edges.tolist()
        self.edges |= {f"{channel.get('Name')}[{j}]": pair for j, pair in enumerate(pairwise(edges))}
        self.axes |= {f"{channel.get('Name')}[{j}]": counts.axis for j in range(size)}
        data.set("InputFile", "served")  # pyhf asks for a name here, though any will do.
        for sample in channel.findall("Sample"):
            nominal = self._take(sample, [channel], size)
            for modifier in sample:
                if modifier.tag == "HistoSys":
                    for side in ("Low", "High"):
                        self._take(modifier, [sample, channel], size, side)
                elif modifier.tag == "ShapeSys" or (modifier.get("Activate") == "True" and modifier.get("HistoName")):
                    self._take(modifier, [sample, channel], size)
                elif modifier.get("Activate") == "True" and not np.isfinite(nominal.errors).all():
                    raise InputError(f"{place(sample)}: its histogram has faulty errors; fill it again")

    @contextmanager
    def served(self) -> Iterator[Callable[[str], Path]]:
        """Yield the resolver of file names for pyhf, which leads every name to an entry in its cache of open files."""
        from pyhf import readxml

        token = Path(uuid.uuid4().hex)
        readxml.__FILECACHE__[str(token)] = (self._served, set(self._served))
        try:
            yield lambda _: token
        finally:
            readxml.__FILECACHE__.pop(str(token), None)

    def _take(self, element: Element, parents: list[Element], size: int | None = None, side: str = "") -> Histogram:
        """As in ROOT, an element that states no file or folder has that of the nearest element around it."""
        names = [element.get(f"HistoFile{side}"), *(holder.get("InputFile") for holder in (element, *parents))]
        stated = element.get(f"HistoPath{side}")
        folders = [stated, *(parent.get("HistoPath") for parent in parents), ""]
        folder, name = next(text for text in folders if text is not None), element.attrib[f"HistoName{side}"]
        path = f"{folder.strip('/')}/{name}".strip("/")
        with located(place(element)):
            if (file_name := next(filter(None, names), None)) is None:
                raise InputError("it names no ROOT file; add InputFile here or to the Channel")
            file = self._file(file_name)
            # pyhf gives a modifier no folder from its sample, and files written for it rely on that.
            if stated is None and path not in file and name in file:
                path = name
            with located(f"{path!r} in {file_name}"):
                histogram = file.histogram(file.latest(path))
                if size not in (None, len(histogram.contents)):
                    raise InputError(f"it has {len(histogram.contents)} bins, but the channel's data have {size}")
        self._served[key := str(len(self._served))] = _Served(histogram)
        element.set(f"HistoName{side}", key)
        return histogram

    def _file(self, name: str) -> RootFile:
        if name not in self._files:
            file = named_file(self._top, name)
            with located(name):
                self._files[name] = RootFile(file)
        return self._files[name]
