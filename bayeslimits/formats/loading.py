"""From a file of any format to its model."""

from dataclasses import dataclass, replace
from typing import Any

from bayeslimits.errors import InputError, located, unknown
from bayeslimits.formats import simplified
from bayeslimits.formats.channel_table import read_channel_table
from bayeslimits.formats.combine.reader import read_datacard
from bayeslimits.formats.detection import format_of
from bayeslimits.formats.pyhf.patchset import Patch, read_patchset
from bayeslimits.formats.pyhf.reader import read_workspace
from bayeslimits.formats.text.input_file import FilePath, InputFile, some
from bayeslimits.formats.text.json_tree import parse_json
from bayeslimits.models.base import Model

_APPLIES_TO = {"poi": ("datacard", "pyhf workspace"), "measurement": ("pyhf workspace",)}


@dataclass(frozen=True)
class Options:
    poi: str | None
    measurement: str | None
    blind: bool

    def check(self, kind: str) -> None:
        for option, kinds in _APPLIES_TO.items():
            if (value := getattr(self, option)) is not None and kind not in kinds:
                raise InputError(
                    f"the option {option} ({value!r}) applies to a {' or a '.join(kinds)}, not to this {kind}; "
                    "leave it out"
                )


def load(
    path: FilePath,
    *,
    poi: str | None = None,
    measurement: str | None = None,
    patchset: FilePath | None = None,
    patch: str | None = None,
    blind: bool = False,
) -> Model:
    """Read an analysis file, a table of channels, a Combine datacard, a pyhf workspace or a simplified likelihood.

    `poi` makes another parameter of a datacard or workspace the one of interest. `measurement` chooses among a
    workspace's measurements, and `patch` among the signals in the file `patchset`. With `blind`, the counts of
    all bins with signal are left unread, as None.
    """
    file, options = InputFile.read(path), Options(poi, measurement, blind)
    if patchset is None:
        if patch is not None:
            raise InputError(f"{path}: the patch {patch!r} needs the file that holds it; add --patchset FILE")
        return read_model(file, options)
    patches = patches_for(file, patchset)
    with located(patchset):
        if patch is None:
            raise InputError(f"choose a patch with --patch, or use `bayeslimits scan` for all: {some(patches)}")
        if patch not in patches:
            raise unknown("patch", patch, patches)
    return read_patched(file, patches[patch], options)


def read_model(file: InputFile, options: Options) -> Model:
    with located(file.path):
        match kind := format_of(file):
            case "curve":
                raise InputError("this is a likelihood curve, which holds no model of the counts")
            case "json":
                return _read_json(file, options)
        options.check(kind)
        if kind == "datacard":
            return read_datacard(file, options.poi, options.blind)
        if kind == "channel table":
            return read_channel_table(file, options.blind)
        from bayeslimits.formats.analysis.reader import Analysis  # imports pydantic and yaml

        return Analysis(file).model(options.blind)


def patches_for(file: InputFile, patchset: FilePath) -> dict[str, Patch]:
    with located(file.path):
        if format_of(file) != "json" or _json_kind(tree := parse_json(file)) != "pyhf workspace":
            raise InputError("the option patchset applies only to a pyhf workspace; leave it out")
    return read_patchset(patchset, tree)


def read_patched(file: InputFile, patch: Patch, options: Options) -> Model:
    with located(f"{file.path} with the patch {patch.name!r}"):
        tree, source = patch.apply(parse_json(file)), file.source(patch.operations)
        model = read_workspace(tree, source, options.poi, options.measurement, options.blind)
    return replace(model, title=patch.name)


def _read_json(file: InputFile, options: Options) -> Model:
    tree = parse_json(file)
    options.check(kind := _json_kind(tree))
    if kind == "pyhf workspace":
        return read_workspace(tree, file.source(), options.poi, options.measurement, options.blind)
    return simplified.read_simplified(tree, file.source(), options.blind)


def _json_kind(tree: dict[str, Any]) -> str:
    if "patches" in tree:
        raise InputError("this is a patchset; give the background-only workspace, and this file as --patchset")
    if tree.keys() & {"channels", "observations", "measurements"}:
        return "pyhf workspace"
    if {key.casefold() for key in tree} & set(simplified.KEYS):
        return "simplified likelihood"
    raise InputError(
        "this is neither a pyhf workspace (channels, observations, measurements) nor a simplified likelihood "
        f"(observed, background, covariance, signal); its keys are: {some(tree) or 'none'}"
    )
