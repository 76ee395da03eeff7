"""Checks the files that a command is asked to write."""

import os
from argparse import Namespace
from pathlib import Path

from bayeslimits.errors import InputError

_FIGURE_SUFFIXES = (".pdf", ".png", ".svg")


def check_destinations(options: Namespace) -> None:
    """Refuse a bad path before any work, so that it cannot leave the other files half updated."""
    given = vars(options)
    inputs = [given.get(name) for name in ("file", "patchset", "covariance")]
    inputs += [path for name in ("files", "patch", "tables") for path in given.get(name) or ()]
    taken = {Path(path).resolve(): "an input" for path in inputs if path}
    for name in ("save", "export", "plot"):
        if (text := given.get(name)) is None:
            continue
        path = Path(text).resolve()
        if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise InputError(f"--{name} {text}: cannot write there; name a file in a folder that exists")
        if path in taken:
            raise InputError(f"--{name} {text}: that file is {taken[path]}; choose another name")
        if name == "plot" and path.suffix.lower() not in _FIGURE_SUFFIXES:
            raise InputError(f"--plot {text}: the name must end in {', '.join(_FIGURE_SUFFIXES)}")
        taken[path] = f"also given to --{name}"
