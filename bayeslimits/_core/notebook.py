"""The hook by which a notebook shows a model, a prior or a result: `_repr_html_ = notebook.html_of` in its class."""


def html_of(shown: object) -> str:
    # The classes that use this lie below `reporting`, so this import is a declared exception to the layers.
    from bayeslimits.reporting.render.notebook import display_html

    return display_html(shown)
