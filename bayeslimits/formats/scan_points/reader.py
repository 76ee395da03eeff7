"""The points of a scan, from a patchset, a list of files or an analysis file."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from bayeslimits._core.checks import finite, parse_number
from bayeslimits.errors import InputError, located
from bayeslimits.formats.detection import format_of
from bayeslimits.formats.loading import Options, patches_for, read_model, read_patched
from bayeslimits.formats.scan_points.file_names import Axis, axes_from, short_names
from bayeslimits.formats.scan_points.point import Point, Recipe, deferring
from bayeslimits.formats.text.ceilings import MAX_POINTS, at_most
from bayeslimits.formats.text.input_file import FilePath, InputFile, refuse_repeats
from bayeslimits.formats.text.quantities import is_number
from bayeslimits.models.base import Model


def load_points(
    paths: FilePath | Sequence[FilePath],
    *,
    patchset: FilePath | None = None,
    poi: str | None = None,
    measurement: str | None = None,
    blind: bool = False,
) -> tuple[Point, ...]:
    """One point for each patch of `patchset`, each entry of an analysis file's `scan`, or each of several files.

    The options are those of `load`. A fault in one point's input is raised by that point's `model()`.
    """
    files = [str(paths)] if isinstance(paths, str | Path) else [str(path) for path in paths]
    options = Options(poi, measurement, blind)
    if not files:
        raise InputError("a scan needs at least one file")
    if patchset is not None:
        if len(files) > 1:
            raise InputError(f"{patchset}: a patchset goes with one background-only workspace, not {len(files)} files")
        return _patch_points(InputFile.read(files[0]), patchset, options)
    if len(files) == 1 and (points := _listed_points(InputFile.read(files[0]), options)):
        return points
    at_most(len(files), MAX_POINTS, "files")
    refuse_repeats("file", (str(Path(path).absolute()) for path in files))
    names = short_names(files)
    return _points(names, axes_from(names), [deferring(partial(_recipe, path, options)) for path in files])


def _points(names: Sequence[str], axes: Sequence[Axis], recipes: Sequence[Recipe]) -> tuple[Point, ...]:
    # Where the axes do not tell the points apart, their position in the list does.
    if len(set(zip(*(axis.values for axis in axes), strict=True))) < len(names):
        axes = [Axis("index", "", tuple(map(float, range(len(names)))))]
    units = tuple(axis.unit for axis in axes)
    return tuple(
        Point(name, tuple((axis.name, axis.values[index]) for axis in axes), units, recipe)
        for index, (name, recipe) in enumerate(zip(names, recipes, strict=True))
    )


def _patch_points(file: InputFile, patchset: FilePath, options: Options) -> tuple[Point, ...]:
    patches = patches_for(file, patchset)
    axes = []
    for pairs in zip(*(patch.values for patch in patches.values()), strict=True):
        label, texts = pairs[0][0], [str(value) for _, value in pairs]
        if all(map(is_number, texts)):
            what = f"{patchset}: a value of {label!r}"
            axes.append(Axis(label, "", tuple(finite(parse_number(text, what), what) for text in texts)))
    return _points(list(patches), axes, [partial(read_patched, file, patch, options) for patch in patches.values()])


def _listed_points(file: InputFile, options: Options) -> tuple[Point, ...]:
    """The points of an analysis file's `scan`, or none."""
    with located(file.path):
        if format_of(file) != "analysis file":
            return ()
        from bayeslimits.formats.analysis.reader import Analysis
        from bayeslimits.formats.analysis.scan import scan_points

        options.check("analysis file")
        analysis = Analysis(file)
        return scan_points(analysis, analysis.entry.scan, options.blind) if analysis.entry.scan else ()


def _recipe(path: str, options: Options) -> Recipe:
    file = InputFile.read(path)
    with located(path):
        kind = format_of(file)
    if kind == "analysis file":
        # Read now, because its priors may name other files, which a worker does not have.
        return partial(_ready, read_model(file, options))
    return partial(read_model, file, options)


def _ready(model: Model) -> Model:
    return model
