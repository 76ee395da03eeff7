"""The table of input formats, and how a file is matched to a row of it.

To add a format, write its reader in a module of its own and add a row to `FORMATS`. `load`, `load_points`,
`file_kind` and their messages all follow from the table.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from bayeslimits._core.messages import some
from bayeslimits.errors import InputError, located
from bayeslimits.formats.channel_table import is_channel_table, read_channel_table
from bayeslimits.formats.combine.reader import is_datacard, read_datacard
from bayeslimits.formats.curve_table import is_curve_table
from bayeslimits.formats.hepdata.reader import is_hepdata, read_hepdata
from bayeslimits.formats.histfactory.reader import is_histfactory, read_histfactory
from bayeslimits.formats.options import Options
from bayeslimits.formats.point import Point
from bayeslimits.formats.pyhf.reader import is_workspace, read_workspace
from bayeslimits.formats.simplified import is_simplified, read_simplified
from bayeslimits.formats.text.input_file import FilePath, InputFile, first_bytes
from bayeslimits.models.base import Model

_RESULT_MAGIC = (b"\x89HDF\r\n\x1a\n", b"CDF\x01", b"CDF\x02", b"CDF\x05")
"""The first bytes of each kind of netCDF file."""
_FOREIGN_MAGIC = {
    b"root\x00": "a ROOT file; give the text datacard or the HistFactory XML that names it",
    b"PK\x03\x04": "a spreadsheet or a zip archive; save the table as CSV, or unpack the archive",
    b"\x1f\x8b": "compressed; unpack it first",
}
"""The first bytes of files that users give by mistake, and what to tell them."""


@dataclass(frozen=True)
class Format:
    """One row of `FORMATS`.

    Attributes
    ----------
    name : str
        What messages call a file of this format.
    described : str
        How messages offer the format to a user whose file was not recognised.
    suffixes : tuple of str
        A file with one of these suffixes is matched only against the rows that list it.
    recognises : callable
        Whether a file's content is in this format.
    read : callable or None
        `read(file, blind, **options)` gives the model. It is None for a format that holds no model.
    options : tuple of str
        The options of `load` that the format takes, besides `blind`.
    points : callable or None
        `points(file, blind, **options)` gives the scan points that one file lists, if the format can list any.
    names_other_files : bool
        Whether the reader may open further files. A scan then reads it at once, since a worker may not have them.
    """

    name: str
    described: str
    suffixes: tuple[str, ...]
    recognises: Callable[[InputFile], bool]
    read: Callable[..., Model] | None
    options: tuple[str, ...] = ()
    points: Callable[..., tuple[Point, ...]] | None = None
    names_other_files: bool = False

    def accepted(self, options: Options) -> Options:
        """The options that were given. One that this format does not take is refused."""
        given = {option: value for option, value in options.items() if value is not None}
        for option in (option for option in given if option not in self.options):
            takers = " or a ".join(row.name for row in FORMATS if option in row.options)
            value = some(map(str, given[option])) if isinstance(given[option], tuple | dict) else str(given[option])
            raise InputError(
                f"the option {option} ({value!r}) applies to a {takers}, not to this {self.name}; leave it out"
            )
        return given


# The analysis file's reader is imported late, since pydantic and PyYAML would slow down every other format.
def _read_analysis(file: InputFile, blind: bool, poi: str | None = None) -> Model:
    from bayeslimits.formats.analysis.reader import Analysis

    model = Analysis(file).model(blind)
    return model if poi is None else model.with_parameter(poi)


def _analysis_points(file: InputFile, blind: bool, poi: str | None = None) -> tuple[Point, ...]:
    from bayeslimits.formats.analysis.scan import scan_points

    return scan_points(file, blind, poi)


FORMATS = (
    Format(
        "analysis file",
        "an analysis file (.yaml)",
        (".yaml", ".yml"),
        lambda file: bool(re.search(r"(?im)^(channels|spectra|gaussian|measurements) *:", file.text())),
        _read_analysis,
        ("poi",),
        points=_analysis_points,
        names_other_files=True,
    ),
    Format(
        "datacard",
        "a Combine datacard",
        (),
        is_datacard,
        read_datacard,
        ("poi", "mass", "keywords", "partial"),
        names_other_files=True,
    ),
    Format(
        "channel table",
        "a table of channels (.csv)",
        (".csv", ".tsv"),
        lambda file: is_channel_table(file) and not is_hepdata(file),
        read_channel_table,
    ),
    Format("likelihood curve", "a likelihood curve (.csv)", (".csv", ".tsv"), is_curve_table, None),
    Format(
        "HEPData table",
        "a HEPData table of yields (.yaml or .csv)",
        (".yaml", ".yml", ".csv"),
        is_hepdata,
        read_hepdata,
        ("covariance", "tables", "columns"),
        names_other_files=True,
    ),
    Format(
        "pyhf workspace",
        "a pyhf workspace (JSON with channels, observations, measurements)",
        (".json",),
        is_workspace,
        read_workspace,
        ("poi", "measurement", "patchset", "patch"),
    ),
    Format(
        "HistFactory model",
        "HistFactory XML",
        (".xml",),
        is_histfactory,
        read_histfactory,
        ("poi", "measurement", "patch"),
        names_other_files=True,
    ),
    Format(
        "simplified likelihood",
        "a simplified likelihood (JSON with observed, background, covariance, signal)",
        (".json",),
        is_simplified,
        read_simplified,
    ),
)
"""Every input format, in the order in which they are tried."""


def file_kind(path: FilePath) -> Literal["result", "curve", "model"]:
    """Find out which function opens a file.

    Parameters
    ----------
    path : str or Path
        The file.

    Returns
    -------
    str
        `"result"` for a saved result (`open_result`), `"curve"` for a table of a likelihood (`open_curve`), or
        `"model"` for the description of an experiment (`load`).
    """
    if _is_result(path, first_bytes(path, max(map(len, _RESULT_MAGIC)))):
        return "result"
    if (rows := _by_suffix(path)) and all(row.read for row in rows):
        return "model"
    file = InputFile.read(path)
    with located(path):
        return "model" if format_of(file).read else "curve"


def options_for(path: FilePath) -> tuple[str, ...]:
    """The options of `load` that apply to this file, besides `blind`."""
    if file_kind(path) != "model":
        return ()
    file = InputFile.read(path)
    with located(path):
        return format_of(file).options


def format_of(file: InputFile) -> Format:
    """The first row that recognises the file, among those that its suffix allows."""
    if _is_result(file.path, file.content):
        raise InputError("this is a saved result, not the description of a model; give the file that it was made from")
    for magic, finding in _FOREIGN_MAGIC.items():
        if file.content.startswith(magic):
            raise InputError(f"this is {finding}")
    rows, json_rows = _by_suffix(file.path), _by_suffix("any.json")
    is_json = rows == json_rows or (not rows and file.text().lstrip().startswith("{"))
    if rows == json_rows and re.match(r'\s*\[\s*\{[^\[\]]*"(op|path)"', file.text()):
        raise InputError("this is a JSON patch; give the workspace, and this file as --patch")
    if is_json and "patches" in file.json:
        raise InputError("this is a patchset; give the background-only workspace, and this file as --patchset")
    for row in json_rows if is_json else rows or (row for row in FORMATS if row not in json_rows):
        if row.recognises(file):
            return row
    if is_json:
        offered = " nor ".join(row.described for row in json_rows)
        raise InputError(f"this is neither {offered}; its keys are: {some(file.json) or 'none'}")
    if rows:
        return rows[0]  # The reader that the suffix promises can best say what is wrong.
    *others, last = (row.described for row in FORMATS if row.read)
    raise InputError(f"the format is not recognised; give {', '.join(others)} or {last}")


def _is_result(path: FilePath, start: bytes) -> bool:
    return Path(path).suffix.lower() == ".nc" or start.startswith(_RESULT_MAGIC)


def _by_suffix(path: FilePath) -> list[Format]:
    return [row for row in FORMATS if Path(path).suffix.lower() in row.suffixes]
