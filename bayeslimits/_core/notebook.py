"""The hook by which a notebook shows a model, a prior or a result: `_repr_html_ = notebook.html_of` in its class."""

from importlib import import_module


def html_of(shown: object) -> str:
    # Looked up only when a notebook asks, since the classes that use this lie below `reporting`.
    return str(import_module("bayeslimits.reporting.render.notebook").display_html(shown))
