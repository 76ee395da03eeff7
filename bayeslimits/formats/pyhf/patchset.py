"""JSON patches, alone or in a pyhf patchset: the signal hypotheses that complete a background-only workspace."""

import copy
import json
import os
from dataclasses import dataclass, field
from typing import Any

from bayeslimits._core.messages import refuse_repeats
from bayeslimits.errors import InputError, located
from bayeslimits.formats.pyhf.schema import check_schema
from bayeslimits.formats.text.ceilings import MAX_POINTS, MAX_VALUES, at_most
from bayeslimits.formats.text.input_file import FilePath, InputFile
from bayeslimits.formats.text.json_tree import count_values, listed, parse_json_value


@dataclass(frozen=True)
class Patch:
    """Changes to a workspace.

    Attributes
    ----------
    name : str
        Its name in a patchset, or the path of a plain patch.
    values : tuple of (str, value)
        Each label of the patchset, with its value here. A plain patch has none.
    operations : str
        The changes, as JSON text.
    """

    name: str
    values: tuple[tuple[str, float | str], ...]
    operations: str = field(repr=False)

    def __str__(self) -> str:
        return self.name

    def apply(self, workspace: dict[str, Any]) -> dict[str, Any]:
        """A patched copy of the workspace."""
        from jsonpatch import JsonPatchException, JsonPatchTestFailed
        from jsonpointer import JsonPointerException, resolve_pointer
        from pyhf.patchset import Patch as PyhfPatch

        patched, copied = copy.deepcopy(workspace), 0
        # One at a time, to name the one that fails and to stop copies that double the workspace again and again.
        for index, operation in enumerate(json.loads(self.operations)):
            with located(f"operation {index} ({operation['op']} at {operation['path']!r})"):
                try:
                    if operation["op"] == "copy":
                        copied += count_values(resolve_pointer(patched, operation["from"]))
                        at_most(copied, MAX_VALUES, "copied values")
                    step = PyhfPatch({"metadata": {"name": "step", "values": []}, "patch": [operation]})
                    patched = step.apply(patched, in_place=True)
                except JsonPatchTestFailed:
                    raise InputError("the test fails, so the patch was made for another workspace") from None
                except (JsonPatchException, JsonPointerException, TypeError, LookupError):
                    raise InputError("it does not fit the workspace; check its path") from None
        if not isinstance(patched, dict):
            raise InputError("the patch leaves no workspace")
        count_values(patched)
        return patched


def read_patch(path: FilePath) -> Patch:
    """A plain JSON patch, which is a list of operations."""
    if not os.path.lexists(path):
        raise InputError(
            f"{path}: there is no such patch file; if this names a patch in a patchset, add --patchset FILE"
        )
    file = InputFile.read(path)
    with located(path):
        operations = parse_json_value(file.text())
        if isinstance(operations, dict) and "patches" in operations:
            raise InputError("this is a patchset; give it as --patchset FILE, with --patch NAME")
        if not isinstance(operations, list):
            raise InputError('a JSON patch is a list of operations, as in [{"op": "add", "path": ..., "value": ...}]')
        check_schema(operations, "jsonpatch.json")
        return Patch(str(path), (), json.dumps(operations, sort_keys=True))


def read_patchset(path: FilePath, workspace: dict[str, Any]) -> dict[str, Patch]:
    """The patches by name, once the digest has shown that they were made for this workspace."""
    from pyhf.utils import digest

    file = InputFile.read(path)
    with located(path):
        if isinstance(tree := parse_json_value(file.text()), list):
            raise InputError("this is a plain JSON patch; give it as --patch FILE, without --patchset")
        if not isinstance(tree, dict) or "patches" not in tree:
            raise InputError("this is not a pyhf patchset, since it has no 'patches'")
        check_schema(tree, "patchset.json")
        at_most(len(tree["patches"]), MAX_POINTS, "patches")
        for algorithm, expected in tree["metadata"]["digests"].items():
            if (found := digest(workspace, algorithm)) != expected.lower():
                raise InputError(
                    f"the patchset was made for a workspace with the {algorithm} digest {expected}, but this one has "
                    f"{found}; use the unchanged background-only workspace that was published with it"
                )
        labels = tree["metadata"]["labels"]
        refuse_repeats("label", labels)
        patches = [_patch(entry, labels) for entry in tree["patches"]]
        refuse_repeats("patch", (patch.name for patch in patches))
        refuse_repeats("point", (patch.values for patch in patches))
        return {patch.name: patch for patch in patches}


def _patch(entry: dict[str, Any], labels: list[str]) -> Patch:
    name = entry["metadata"]["name"]
    values = listed(entry["metadata"]["values"], len(labels), f"the values of the patch {name!r}")
    return Patch(name, tuple(zip(labels, values, strict=True)), json.dumps(entry["patch"], sort_keys=True))
