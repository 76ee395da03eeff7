"""Which format a file is in, from its suffix and its content."""

import re
from pathlib import Path
from typing import Literal

from bayeslimits.errors import InputError, located
from bayeslimits.formats.channel_table import is_channel_table
from bayeslimits.formats.curve_table import is_curve_table
from bayeslimits.formats.text.input_file import FilePath, InputFile, first_bytes

type Format = Literal["analysis file", "channel table", "curve", "datacard", "json"]

_RESULT_MAGIC = (b"\x89HDF\r\n\x1a\n", b"CDF\x01", b"CDF\x02", b"CDF\x05")
_FOREIGN_MAGIC = {
    b"root\x00": "a ROOT file; give the text datacard, or convert the model to a pyhf workspace",
    b"PK\x03\x04": "a spreadsheet or a zip archive; save the table as CSV, or unpack the archive",
    b"\x1f\x8b": "compressed; unpack it first",
}
_BY_SUFFIX: dict[str, Format] = {".yaml": "analysis file", ".yml": "analysis file", ".json": "json"}


def file_kind(path: FilePath) -> Literal["result", "curve", "model"]:
    """Whether a file is a saved result (netCDF), a published likelihood curve (CSV) or a model for `load`."""
    if _is_result(str(path), first_bytes(path, 8)):
        return "result"
    if _suffix(path) in _BY_SUFFIX:
        return "model"
    file = InputFile.read(path)
    with located(path):
        return "curve" if format_of(file) == "curve" else "model"


def format_of(file: InputFile) -> Format:
    if _is_result(file.path, file.content):
        raise InputError("this is a saved result, not the description of a model; give the file that it was made from")
    for magic, finding in _FOREIGN_MAGIC.items():
        if file.content.startswith(magic):
            raise InputError(f"this is {finding}")
    suffix = _suffix(file.path)
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    if suffix not in (".csv", ".tsv"):
        text = file.text()
        if text.lstrip().startswith("{"):
            return "json"
        if re.search(r"(?im)^(channels|gaussian|measurements) *:", text):
            return "analysis file"
        if re.search(r"(?im)^[^\S\n]*([ijk]max|process)[^\S\n]", text):
            return "datacard"
    if is_channel_table(file):
        return "channel table"
    if is_curve_table(file):
        return "curve"
    if suffix in (".csv", ".tsv"):
        return "channel table"
    raise InputError(
        "the format is not recognised; give an analysis file (.yaml), a table of channels (.csv), "
        "a Combine datacard, a pyhf workspace or a simplified likelihood (.json)"
    )


def _is_result(path: str, start: bytes) -> bool:
    return _suffix(path) == ".nc" or start.startswith(_RESULT_MAGIC)


def _suffix(path: FilePath) -> str:
    return Path(path).suffix.lower()
