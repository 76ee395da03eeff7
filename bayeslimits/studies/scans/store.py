"""Finished points on disk, one JSON file each, named by a hash of all that decides the result."""

import hashlib
import json
import os
from dataclasses import asdict, fields, is_dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from bayeslimits._core.atomic_write import replacing
from bayeslimits.errors import InputError
from bayeslimits.formats.saved_result import versions
from bayeslimits.models.base import Model
from bayeslimits.models.serialise import encode, is_built_in
from bayeslimits.studies.scans.point import Settings
from bayeslimits.studies.scans.point_limits import PointLimits, RCurve

_COMPUTING_PARTS = ("models", "priors", "results", "inference", "classical", "studies")


def key_of(model: Model, settings: Settings) -> str | None:
    """The hash that names a point's file, or None if a user's code in the model or prior could change unseen."""
    if not is_built_in(model) or not _is_plain(model.priors):
        return None
    # The file's hash would cover the other points, and the counts that a blind scan must leave alone.
    content = replace(model, source=None, title="", notes=())
    return _digest(encode([content, settings, _software()]))


def _is_plain(value: Any) -> bool:
    if is_dataclass(value):
        is_ours = type(value).__module__.startswith("bayeslimits.")
        return is_ours and all(_is_plain(getattr(value, part.name)) for part in fields(value))
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, str | int | float)


@cache
def _software() -> dict[str, str]:
    """The packages' versions and a hash of our code, since a checkout keeps its version from commit to commit."""
    package = Path(__file__).parents[2]
    files = sorted(file for part in _COMPUTING_PARTS for file in (package / part).rglob("*.py"))
    return versions() | {"code": _digest("".join(file.read_text(encoding="utf-8") for file in files))}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


class Store:
    """A folder of finished points. Several scans may share one, even at once, and nothing is ever removed from it."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        try:
            # Results may be unpublished, so a new folder is its owner's alone.
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{folder}: cannot make a folder to store the points: {error.strerror}") from None
        if not os.access(self.folder, os.W_OK):
            raise InputError(f"{folder}: cannot store the points, since the folder is not writable")

    def read(self, key: str) -> PointLimits | None:
        """The stored limits, or None if the file is missing, damaged or another point's."""
        try:
            stored = json.loads(self._path(key).read_text(encoding="utf-8"))
            if stored["sha256"] != _seal(key, stored["limits"]):
                return None
            figures = _with_tuples(stored["limits"])
            curve = figures.pop("curve")
            return PointLimits(**figures, curve=curve and RCurve(**_with_tuples(curve)))
        except (OSError, ValueError, LookupError, TypeError):
            return None

    def write(self, key: str, limits: PointLimits) -> None:
        content = asdict(limits)
        with replacing(self._path(key)) as scratch:
            scratch.write_text(json.dumps({"sha256": _seal(key, content), "limits": content}), encoding="utf-8")

    def _path(self, key: str) -> Path:
        return self.folder / f"point-{key}.json"


def _seal(key: str, content: Any) -> str:
    return _digest(key + json.dumps(content))


def _with_tuples(entries: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in entries.items()}
