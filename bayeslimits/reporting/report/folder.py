"""Writing a report's folder: all of it or none, and never at the cost of a file that a report did not write."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

from bayeslimits._core.atomic_write import left_behind, replacing
from bayeslimits.errors import InputError

# Lists what a report wrote, with checksums, so that the next one knows what it may replace.
MANIFEST = "manifest.json"
_KEY = "bayeslimits_report"


def check_folder(folder: Path, names: Iterable[str]) -> None:
    """Refuse if writing these files would destroy anything but an earlier report's unchanged ones."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{folder}: cannot write a report there, since {nearest} is not a folder that can be written")
    earlier = _earlier(folder)
    for name in names:
        if os.path.lexists(folder / name) and not _is_unchanged(folder, name, earlier):
            cause = "has changed since a report wrote it" if name in earlier else "was not written by a report"
            raise InputError(f"{folder / name} {cause}, and would be lost; move it away, or choose another folder")


def write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write the files and their manifest. All are complete on the disk before the first one takes its place."""
    check_folder(folder, files)
    earlier = _earlier(folder)
    # The scratch files of a killed report lie beside the files that it meant to write.
    parents = {(folder / name).parent for name in (MANIFEST, *files, *filter(_is_within, earlier))}
    strays = [path for parent in parents for path in left_behind(parent)]
    manifest = json.dumps({_KEY: {name: _checksum(content) for name, content in files.items()}}, indent=1)
    try:
        for parent in {(folder / name).parent for name in files}:
            parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            for name, content in {MANIFEST: manifest.encode(), **files}.items():
                with stack.enter_context(replacing(folder / name)).open("wb") as scratch:
                    scratch.write(content)
                    scratch.flush()
                    os.fsync(scratch.fileno())
            # A figure of a section that is now missing would pass for a current one.
            for name in earlier.keys() - files.keys():
                if _is_unchanged(folder, name, earlier):
                    (folder / name).unlink()
        for path in strays:
            path.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{error.filename or folder}: cannot write the report: {error.strerror or error}") from None


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _earlier(folder: Path) -> dict[str, set[str]]:
    """The checksums that each file of an earlier report may have.

    A report that was killed may have put some files in place, for which its manifest vouches as a scratch file.
    """
    known = defaultdict(set)
    for path in [folder / MANIFEST] * os.path.lexists(folder / MANIFEST) + left_behind(folder):
        try:
            listed = dict(json.loads(path.read_bytes())[_KEY])
        except (OSError, ValueError, LookupError, TypeError):
            if path.name != MANIFEST:
                continue
            raise InputError(f"{path} was not written by a report; move it away, or choose another folder") from None
        for name, checksum in listed.items():
            known[name].add(str(checksum))
    return dict(known)


def _is_within(name: str) -> bool:
    return not Path(name).is_absolute() and ".." not in Path(name).parts


def _is_unchanged(folder: Path, name: str, earlier: Mapping[str, set[str]]) -> bool:
    path = folder / name
    try:
        is_plain = _is_within(name) and not path.is_symlink() and path.is_file()
        return is_plain and _checksum(path.read_bytes()) in earlier.get(name, ())
    except OSError:
        return False
