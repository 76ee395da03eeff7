"""pyhf patchsets: the signal hypotheses that complete a background-only workspace."""

import copy
import json
from dataclasses import dataclass, field
from typing import Any

from bayeslimits._core.messages import refuse_repeats
from bayeslimits.errors import InputError, located
from bayeslimits.formats.pyhf.schema import check_schema
from bayeslimits.formats.text.ceilings import MAX_POINTS, MAX_VALUES, at_most
from bayeslimits.formats.text.input_file import FilePath, InputFile
from bayeslimits.formats.text.json_tree import count_values, listed


@dataclass(frozen=True)
class Patch:
    """One signal. `values` pairs each label of the patchset with its value here, and `operations` is JSON text."""

    name: str
    values: tuple[tuple[str, float | str], ...]
    operations: str = field(repr=False)

    def apply(self, workspace: dict[str, Any]) -> dict[str, Any]:
        """A patched copy of the workspace."""
        from jsonpatch import JsonPatchException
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
                    step = PyhfPatch({"metadata": {"name": self.name, "values": []}, "patch": [operation]})
                    patched = step.apply(patched, in_place=True)
                except (JsonPatchException, JsonPointerException, TypeError, LookupError):
                    raise InputError("it does not fit the workspace; check its path") from None
        if not isinstance(patched, dict):
            raise InputError("the patch leaves no workspace")
        count_values(patched)
        return patched


def read_patchset(path: FilePath, workspace: dict[str, Any]) -> dict[str, Patch]:
    """The patches by name, once the digest has shown that they were made for this workspace."""
    from pyhf.utils import digest

    file = InputFile.read(path)
    with located(path):
        tree = file.json
        if "patches" not in tree:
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
