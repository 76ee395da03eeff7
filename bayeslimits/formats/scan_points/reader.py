"""The points of a scan, from a patchset, a datacard's masses, a list of files or an analysis file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from bayeslimits._core.checks import finite, is_number, listed, parse_number
from bayeslimits._core.messages import refuse_repeats
from bayeslimits.errors import InputError, located
from bayeslimits.formats.choices import Choices
from bayeslimits.formats.loading import patches_for, plain_patches, read_model
from bayeslimits.formats.options import Options, checked, checked_paths
from bayeslimits.formats.point import Point, Recipe, deferring
from bayeslimits.formats.readers import format_of
from bayeslimits.formats.scan_points.file_names import Axis, axes_from, short_names
from bayeslimits.formats.text.ceilings import MAX_POINTS, at_most
from bayeslimits.formats.text.input_file import FilePath, InputFile
from bayeslimits.formats.text.shared_files import SharedFiles


def load_points(
    paths: FilePath | Sequence[FilePath],
    *,
    patchset: FilePath | None = None,
    patch: FilePath | Sequence[FilePath] | None = None,
    poi: str | None = None,
    fixed: Mapping[str, float] | None = None,
    strengths: Mapping[str, str] | None = None,
    measurement: str | None = None,
    mass: float | Sequence[float] | None = None,
    keywords: Mapping[str, str] | None = None,
    covariance: FilePath | None = None,
    tables: FilePath | Sequence[FilePath] | None = None,
    columns: Mapping[str, str] | None = None,
    blind: bool = False,
) -> tuple[Point, ...]:
    """Read the signal points of a scan.

    There is one point for each patch of `patchset`, for each `mass` of one datacard, for each entry of an analysis
    file's `scan`, or for each of several files. The coordinates of several files are the numbers that vary between
    their names.

    Parameters
    ----------
    paths : str, Path or a sequence of them
        The file or files.
    mass : float or sequence of float, optional
        The masses at which one datacard is read. Several cards take only one mass, which applies to them all.
    patch : str, Path or a sequence of them, optional
        Plain JSON patches, all of which are applied at every point.
    patchset, poi, fixed, strengths, measurement, keywords, covariance, tables, columns, blind
        As in `load`.

    Returns
    -------
    tuple of Point
        The points. A fault in one point's input is raised only by that point's `model()`.
    """
    files, masses = checked_paths(paths, "a scan"), _masses(mass)
    if not files:
        raise InputError("a scan needs at least one file")
    if patchset is not None and checked_paths(patch, "patch"):
        raise InputError(f"{patchset}: a scan takes every patch of a patchset; leave out --patch")
    choices = Choices(poi, fixed, strengths, blind)
    options = checked(
        poi=choices.poi_in_file,
        measurement=measurement,
        patch=plain_patches(checked_paths(patch, "patch")),
        mass=masses[0] if masses else None,
        keywords=keywords,
        covariance=covariance,
        tables=tables,
        columns=columns,
    )
    points = _as_read(files, masses, patchset, blind, options)
    return tuple(replace(point, recipe=partial(choices.applied, point.recipe, point.name)) for point in points)


def _as_read(
    files: Sequence[str], masses: Sequence[float], patchset: FilePath | None, blind: bool, options: Options
) -> tuple[Point, ...]:
    if patchset is not None:
        if len(files) > 1:
            raise InputError(f"{patchset}: a patchset goes with one background-only workspace, not {len(files)} files")
        return _patch_points(InputFile.read(files[0]), patchset, blind, options)
    if len(files) == 1:
        file = InputFile.read(files[0])
        if points := _mass_points(file, masses, blind, options) if masses else _listed_points(file, blind, options):
            return points
    if len(masses) > 1:
        raise InputError(f"several masses go with one datacard, not {len(files)} files; scan each card on its own")
    return _file_points(files, blind, options)


def _masses(given: object) -> list[float]:
    if given is None:
        return []
    masses = [finite(value, "a mass") for value in listed(list(given) if isinstance(given, range) else given)]
    if not masses:
        raise InputError("the list of masses is empty")
    at_most(len(masses), MAX_POINTS, "masses")
    refuse_repeats("mass", masses)
    return masses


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
    recipes = [partial(read_model, file, blind, {**options, "patch": (patch,)}) for patch in patches.values()]
    return _points(list(patches), axes, recipes)


def _mass_points(file: InputFile, masses: Sequence[float], blind: bool, options: Options) -> tuple[Point, ...]:
    with located(file.path):
        format_of(file).accepted(options)
        if len(masses) > 1 and not any("$MASS" in line.partition("#")[0] for line in file.lines()):
            raise InputError("the card has no $MASS, so every mass would get the same limit; give one card for each")
    shared = SharedFiles()
    recipes = [deferring(partial(_recipe, file, shared, blind, {**options, "mass": mass})) for mass in masses]
    return _points([f"mass={mass:.15g}" for mass in masses], [Axis("mass", "", tuple(masses))], recipes)


def _file_points(paths: Sequence[str], blind: bool, options: Options) -> tuple[Point, ...]:
    at_most(len(paths), MAX_POINTS, "files")
    refuse_repeats("file", (str(Path(path).absolute()) for path in paths))
    names, shared = short_names(paths), SharedFiles()

    def recipe(path: str) -> Recipe:
        return _recipe(InputFile.read(path), shared, blind, options)

    return _points(names, axes_from(names), [deferring(partial(recipe, path)) for path in paths])


def _listed_points(file: InputFile, blind: bool, options: Options) -> tuple[Point, ...]:
    """The points that the file itself lists, or none."""
    with located(file.path):
        row = format_of(file)
        return row.points(file, blind, **row.accepted(options)) if row.points else ()


def _recipe(file: InputFile, shared: SharedFiles, blind: bool, options: Options) -> Recipe:
    with located(file.path):
        row = format_of(replace(file))  # A copy, so that the point does not keep the parsed content.
    if row.names_other_files:
        # The point keeps only the model, which is far smaller than a file of templates.
        return read_model(shared.next_point(file), blind, options).canonical
    return partial(read_model, file, blind, options)
