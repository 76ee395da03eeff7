"""From a file of any format to its model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

from bayeslimits._core.messages import require_known, some
from bayeslimits.errors import InputError, located
from bayeslimits.formats.choices import Choices
from bayeslimits.formats.options import Options, checked, checked_paths
from bayeslimits.formats.pyhf.patchset import Patch, read_patch, read_patchset
from bayeslimits.formats.readers import format_of
from bayeslimits.formats.text.input_file import FilePath, InputFile
from bayeslimits.models.base import Model
from bayeslimits.models.pair import Pair, two_names


def load(
    path: FilePath,
    *,
    poi: str | Sequence[str] | None = None,
    fixed: Mapping[str, float] | None = None,
    strengths: Mapping[str, str] | None = None,
    measurement: str | None = None,
    patchset: FilePath | None = None,
    patch: FilePath | Sequence[FilePath] | None = None,
    mass: float | None = None,
    keywords: Mapping[str, str] | None = None,
    covariance: FilePath | None = None,
    tables: FilePath | Sequence[FilePath] | None = None,
    columns: Mapping[str, str] | None = None,
    blind: bool = False,
    partial: bool = False,
) -> Model:
    """Read the description of an experiment from a file.

    The file is an analysis file, a table of channels, a Combine datacard, a pyhf workspace, HistFactory XML, or a
    simplified likelihood in JSON or in HEPData's tables. Its format is recognised from its suffix and its content,
    and no code in it is ever run.

    Parameters
    ----------
    path : str or Path
        The file.
    poi : str or pair of str, optional
        The parameter of interest, in place of the file's own, or two of them.
    fixed : mapping, optional
        Values at which to hold nuisances, free factors or strengths, by name or by pattern, as in `{"r": 1}`.
    strengths : mapping, optional
        For each pattern `CHANNEL/SAMPLE`, the name of a strength that scales those signal samples in place of the
        common one, as in `{"*/ggH": "r_ggH"}`. It is flat from 0 up, and is integrated out unless it is `poi` or fixed.
    measurement : str, optional
        The measurement of a workspace. The default is its first.
    patchset : str or Path, optional
        A pyhf patchset, whose signals complete a background-only workspace.
    patch : str, Path or a sequence of them, optional
        The name of one patch in `patchset`. Without a patchset, the files of plain JSON patches, which are applied
        to a workspace in this order.
    mass : float, optional
        The value of `$MASS` in a datacard's `shapes` lines.
    keywords : mapping, optional
        The text for each further `$WORD` in those lines, as in `{"ERA": "2018"}`.
    covariance : str or Path, optional
        The HEPData table of the background's covariance, where `path` is a table of yields.
    tables : str, Path or a sequence of them, optional
        Further HEPData tables of yields in the same bins.
    columns : mapping, optional
        The heading of the column that is `"observed"`, `"background"`, `"signal"`, `"third_moment"` or
        `"covariance"` in those tables.
    blind : bool
        Leave the counts of all bins with signal unread, as None.
    partial : bool
        Read a datacard for `combine`: it may then lack a signal, or use names that another card defines. Other formats
        are read as usual.

    Returns
    -------
    Model
        The model, ready for `fit`. Its `notes` state the conventions that were applied to the file.

    Raises
    ------
    InputError
        If the file is faulty, or an option does not apply to its format.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "search.csv")
    ...     _ = path.write_text("observed,signal,background\\n3,1,1.2")
    ...     load(path).describe()[0]
    'Poisson counts in 1 channel (3 observed), no nuisances'
    """
    if two := two_names(poi):
        shared = {name: value for name, value in locals().items() if name not in ("poi", "two")}
        return Pair.of(*(load(poi=name, **shared) for name in two))
    file, names = InputFile.read(path), checked_paths(patch, "patch")
    choices = Choices(cast(str | None, poi), fixed, strengths, blind)
    options = checked(
        poi=choices.poi_in_file,
        measurement=measurement,
        mass=mass,
        keywords=keywords,
        covariance=covariance,
        tables=tables,
        columns=columns,
    )
    if patchset is None:
        options |= {"patch": plain_patches(names), "partial": partial or None}
    else:
        patches = patches_for(file, patchset)
        with located(patchset):
            if len(names) != 1:
                raise InputError(f"choose one patch with --patch, or use `bayeslimits scan` for all: {some(patches)}")
            require_known("patch", names[0], patches)
        options |= {"patch": (patches[names[0]],)}
    return choices.applied(lambda: read_model(file, blind, options), file.path)


def read_model(file: InputFile, blind: bool, options: Options) -> Model:
    """The model in a file of any format. The option `patch` holds the patches themselves, and not their names."""
    # A scan holds on to its files, and should not also hold each one's parsed content.
    file = replace(file)
    with located(file.path):
        row = format_of(file)
        if row.read is None:
            raise InputError(f"this is a {row.name}, which holds no model of the counts")
        accepted = row.accepted(options if "partial" in row.options else {**options, "partial": None})
    with located(file.path + "".join(f" with the patch {patch.name!r}" for patch in accepted.get("patch", ()))):
        return row.read(file, blind, **accepted)


def plain_patches(paths: Sequence[str]) -> tuple[Patch, ...] | None:
    """The option `patch` of `read_model`, from the files of plain JSON patches."""
    return tuple(map(read_patch, paths)) or None


def patches_for(file: InputFile, patchset: FilePath) -> dict[str, Patch]:
    """The patches of a patchset by name, once they are known to suit the file."""
    file = replace(file)
    with located(file.path):
        format_of(file).accepted({"patchset": patchset})
    return read_patchset(patchset, file.json)
