"""The one way in which a command shows its result."""

from argparse import Namespace
from typing import Any

from bayeslimits.cli.streams import write_output
from bayeslimits.reporting.look import Look
from bayeslimits.reporting.render.terminal import terminal_text
from bayeslimits.reporting.views import view_of
from bayeslimits.reporting.views.as_json import dumps


def show(result: object, options: Namespace, **context: Any) -> None:
    """Write the result's figure if `--plot` asks for it, then print its text or JSON. `context` is for its view."""
    view = view_of(result, **context)
    text = dumps(view.json()) + "\n" if options.json else terminal_text(view)
    if vars(options).get("plot"):
        from bayeslimits.reporting.figures import save_figure

        save_figure(view, options.plot, look=Look(options.style, options.label))
    write_output(text)
