"""Lets the points of a scan share the large files that they name, such as templates."""

from dataclasses import replace

from bayeslimits.formats.text.input_file import InputFile


class SharedFiles:
    """Keeps the files that the last point named, and no others, since each point may also have files of its own."""

    def __init__(self) -> None:
        self._last: dict[str, InputFile] = {}
        self._present: dict[str, InputFile] = {}

    def next_point(self, file: InputFile) -> InputFile:
        """A copy of the file that takes further files from here."""
        self._last, self._present = self._present, {}
        return replace(file, reader=self._read)

    def _read(self, path: str) -> InputFile:
        if path not in self._present:
            self._present[path] = self._last.get(path) or InputFile.read(path)
        return self._present[path]
