"""Checks the options that say how a file is to be read."""

import re
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any

from bayeslimits._core.checks import finite
from bayeslimits._core.messages import shown
from bayeslimits.errors import InputError

type Options = Mapping[str, Any]
"""The options of `load` by name, without `blind`. One that was not given is None."""

_RESERVED_WORDS = ("PROCESS", "CHANNEL", "SYSTEMATIC", "MASS")
"""A datacard fills these in before any keyword, so a keyword of the same name would have no effect."""


def checked(
    *, mass: object, keywords: object, covariance: object, tables: object, columns: object, **others: Any
) -> dict[str, Any]:
    """The options in the forms that the readers take. The `others` need no check before a reader sees them."""
    matrix, *more = checked_paths(covariance, "covariance") or [None]
    if more:
        raise InputError("covariance takes one file")
    if columns is not None and not (isinstance(columns, Mapping) and all(isinstance(x, str) for x in columns.values())):
        raise InputError("columns must map each role to a heading, as in {'observed': 'Data'}")
    return others | {
        "mass": None if mass is None else finite(mass, "the mass"),
        "keywords": _keywords(keywords),
        "covariance": matrix,
        "tables": checked_paths(tables, "tables") or None,
        "columns": dict(columns) if columns else None,
    }


def checked_paths(paths: object, option: str) -> tuple[str, ...]:
    """The paths in an option that takes none, one or several."""
    if paths is None:
        return ()
    several = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str | Mapping) else [paths]
    for path in (path for path in several if not isinstance(path, str | PurePath)):
        raise InputError(f"{option} takes the path of a file, or a list of paths, not {shown(path)}")
    return tuple(map(str, several))


def _keywords(keywords: object) -> dict[str, str] | None:
    """The text that replaces each `$WORD` of a datacard, in the order given, or None if there are no keywords."""
    if keywords is None:
        return None
    if not isinstance(keywords, Mapping):
        raise InputError(f"keywords must map each word to its text, as in {{'ERA': '2018'}}, not {shown(keywords)}")
    for word, value in keywords.items():
        if not isinstance(word, str) or not re.fullmatch(r"[^\s$=]+", word):
            raise InputError(f"the keyword {shown(word)} must be one word without the $, as ERA is for $ERA")
        if word in _RESERVED_WORDS:
            cure = "give --mass" if word == "MASS" else "the card fills it in itself"
            raise InputError(f"{word} cannot be a keyword; {cure}")
        if isinstance(value, bool) or not isinstance(value, str | int):
            raise InputError(f"the value of the keyword {word} must be text or a whole number, not {shown(value)}")
    return {word: str(value) for word, value in keywords.items()} or None
