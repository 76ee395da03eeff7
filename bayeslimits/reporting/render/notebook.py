"""A view as HTML for a notebook. Showing a model, a prior or a result never starts a fit or a study."""

from bayeslimits.reporting.text.prose import as_html
from bayeslimits.reporting.text.tables import NOT_MATHEMATICS
from bayeslimits.reporting.views.base import Facts, note_facts, view_of


def display_html(shown: object) -> str:
    view = view_of(shown)
    before, after = view.subject(), view.findings() + note_facts(view.notes())
    tables = "".join(table._repr_html_() for table in view.tables())
    return _facts(before) + tables + _facts(after) if tables else _facts(before + after)


def _facts(facts: Facts) -> str:
    style = 'style="text-align: left; vertical-align: top"'
    rows = "".join(
        f"<tr><th {style}>{name}</th><td {style}>{'<br>'.join(map(as_html, text.splitlines()))}</td></tr>"
        for name, text in facts
    )
    return f'<table class="{NOT_MATHEMATICS}">{rows}</table>' if rows else ""
