"""Where a command's results go."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from bayeslimits.cli.streams import write_output
from bayeslimits.errors import InputError

_FIGURE_SUFFIXES = (".pdf", ".png", ".svg")


def check_destinations(options: Namespace) -> None:
    """Before any work, so that one bad path cannot leave the other files half updated."""
    given = vars(options)
    inputs = [given.get("file"), given.get("patchset"), *given.get("files", ())]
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


def emit(
    options: Namespace,
    as_json: Callable[[], Mapping[str, Any]],
    as_text: Callable[[], Sequence[Any]],
    plotted: object = None,
) -> None:
    """Writes the figure of `plotted` if one was asked for, then prints."""
    from bayeslimits.reporting.render.terminal import rendered
    from bayeslimits.reporting.views.as_json import dumps

    content = dumps(as_json()) if options.json else as_text()
    if vars(options).get("plot"):
        from bayeslimits.reporting.figures import save_figure

        save_figure(plotted, options.plot)
    write_output(f"{content}\n" if isinstance(content, str) else rendered(*content))
