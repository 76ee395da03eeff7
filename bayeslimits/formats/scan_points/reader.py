"""The points of a scan, from a patchset, a list of files or an analysis file."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from bayeslimits._core.checks import finite, is_number, parse_number
from bayeslimits._core.messages import refuse_repeats
from bayeslimits.errors import InputError, located
from bayeslimits.formats.loading import patches_for, read_model
from bayeslimits.formats.options import Options
from bayeslimits.formats.point import Point, Recipe, deferring
from bayeslimits.formats.readers import format_of
from bayeslimits.formats.scan_points.file_names import Axis, axes_from, short_names
from bayeslimits.formats.text.ceilings import MAX_POINTS, at_most
from bayeslimits.formats.text.input_file import FilePath, InputFile


def load_points(
    paths: FilePath | Sequence[FilePath],
    *,
    patchset: FilePath | None = None,
    poi: str | None = None,
    measurement: str | None = None,
    blind: bool = False,
) -> tuple[Point, ...]:
    """Read the signal points of a scan.

    There is one point for each patch of `patchset`, for each entry of an analysis file's `scan`, or for each of
    several files. The coordinates of several files are the numbers that vary between their names.

    Parameters
    ----------
    paths : str, Path or a sequence of them
        The file or files.
    patchset, poi, measurement, blind
        As in `load`.

    Returns
    -------
    tuple of Point
        The points. A fault in one point's input is raised only by that point's `model()`.
    """
    files = [str(paths)] if isinstance(paths, str | Path) else [str(path) for path in paths]
    options = {"poi": poi, "measurement": measurement}
    if not files:
        raise InputError("a scan needs at least one file")
    if patchset is not None:
        if len(files) > 1:
            raise InputError(f"{patchset}: a patchset goes with one background-only workspace, not {len(files)} files")
        return _patch_points(InputFile.read(files[0]), patchset, blind, options)
    if len(files) == 1 and (points := _listed_points(InputFile.read(files[0]), blind, options)):
        return points
    at_most(len(files), MAX_POINTS, "files")
    refuse_repeats("file", (str(Path(path).absolute()) for path in files))
    names = short_names(files)
    return _points(names, axes_from(names), [deferring(partial(_recipe, path, blind, options)) for path in files])


def _points(names: Sequence[str], axes: Sequence[Axis], recipes: Sequence[Recipe]) -> tuple[Point, ...]:
    # Where the axes do not tell the points apart, their position in the list does.
    if len(set(zip(*(axis.values for axis in axes), strict=True))) < len(names):
        axes = [Axis("index", "", tuple(map(float, range(len(names)))))]
    units = tuple(axis.unit for axis in axes)
    return tuple(
        Point(name, tuple((axis.name, axis.values[index]) for axis in axes), units, recipe)
        for index, (name, recipe) in enumerate(zip(names, recipes, strict=True))
    )


def _patch_points(file: InputFile, patchset: FilePath, blind: bool, options: Options) -> tuple[Point, ...]:
    patches = patches_for(file, patchset)
    axes = []
    for pairs in zip(*(patch.values for patch in patches.values()), strict=True):
        label, texts = pairs[0][0], [str(value) for _, value in pairs]
        if all(map(is_number, texts)):
            what = f"{patchset}: a value of {label!r}"
            axes.append(Axis(label, "", tuple(finite(parse_number(text, what), what) for text in texts)))
    return _points(
        list(patches), axes, [partial(read_model, file, blind, options, patch) for patch in patches.values()]
    )


def _listed_points(file: InputFile, blind: bool, options: Options) -> tuple[Point, ...]:
    """The points that the file itself lists, or none."""
    with located(file.path):
        row = format_of(file)
        return row.points(file, blind, **row.accepted(options)) if row.points else ()


def _recipe(path: str, blind: bool, options: Options) -> Recipe:
    file = InputFile.read(path)
    with located(path):
        row = format_of(replace(file))  # A copy, so that the point does not keep the parsed content.
    if row.names_other_files:
        return read_model(file, blind, options).canonical
    return partial(read_model, file, blind, options)
