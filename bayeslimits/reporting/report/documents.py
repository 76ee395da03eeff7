"""A report's sections as a web page, a LaTeX note, and macros for the numbers that they quote."""

import base64
from collections.abc import Sequence

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from bayeslimits._core.messages import without_advice
from bayeslimits.reporting.report.sections import NOT_APPLICABLE, Content, Illustration, Section
from bayeslimits.reporting.text.latex import number_latex
from bayeslimits.reporting.text.prose import Number, as_html, as_text, pieces, with_numbers
from bayeslimits.reporting.text.tables import Table, as_latex, macro_name

# A note is for readers of the result, and leaves the checks of the sampler to the page.
_NOT_IN_A_NOTE = ("draws",)
_AS_DRAWN = ("coverage", "coverage-cls")
"""These tables only repeat a figure, and go to the appendix whatever their length."""
_PIXELS_PER_INCH = 96
_PRINTED_SCALE, _WIDEST = 0.72, 6.2
"""A note shows its figures at this scale, which gives them letters of 8 points, and at most so many inches wide."""
_MOST_ROWS_IN_THE_TEXT = 12
"""A longer table is for looking up, and goes to the note's appendix."""


def _environment(**options: object) -> Environment:
    shared = {"undefined": StrictUndefined, "trim_blocks": True, "lstrip_blocks": True, "keep_trailing_newline": True}
    return Environment(loader=PackageLoader("bayeslimits.reporting.report"), **shared, **options)  # type: ignore[arg-type]


def page(title: str, sections: Sequence[Section]) -> str:
    """The web page. It holds its figures and its style, and no script."""
    environment = _environment(autoescape=True)
    environment.filters |= {
        "prose": lambda prose: Markup(as_html(prose)),
        "text": as_text,
        "table": lambda table: Markup(table.to_html()),
        "embedded": lambda figure: "data:image/png;base64," + base64.b64encode(figure.files["png"]).decode(),
        "pixels": lambda figure: round(_PIXELS_PER_INCH * _inches(figure)),
    }
    return environment.get_template("report.html").render(title=title, sections=sections)


def note(title: str, sections: Sequence[Section]) -> str:
    environment = _environment(
        block_start_string="<%",
        block_end_string="%>",
        variable_start_string="<<",
        variable_end_string=">>",
        comment_start_string="<#",
        comment_end_string="#>",
        # Whatever the template prints is escaped, so that no place can be forgotten.
        finalize=lambda prose: as_latex(prose, macros=True),
    )
    environment.filters["inches"] = lambda figure: f"{min(_PRINTED_SCALE * _inches(figure), _WIDEST):.2f}"
    environment.filters |= {"stated": without_advice, "typeset": with_numbers}
    environment.tests["lengthy"] = _is_for_the_appendix
    wanted = [section for section in sections if section.key not in _NOT_IN_A_NOTE]
    shown = [section for section in wanted if not section.missing]
    tables = [table for section in shown for table in section.content.tables]
    figures = [figure for section in shown for figure in section.content.figures]
    absent = [section for section in wanted if section.missing and not section.missing.startswith(NOT_APPLICABLE)]
    environment.filters["cited"] = _cited
    parts = {"sections": shown, "figures": figures, "tables": tables, "absent": absent}
    return environment.get_template("note.tex").render(title=title, **parts)


def _cited(content: Content, appended: bool) -> list[tuple[str, str, list[str]]]:
    """A section's figures and tables in the text, or those in the appendix: the noun, the labels' prefix, the names."""
    figures = [own.name for own in content.figures if own.is_appended == appended]
    tables = [own.name for own in content.tables if _is_for_the_appendix(own) == appended]
    return [(noun, noun[:3].lower(), names) for noun, names in (("Figure", figures), ("Table", tables)) if names]


def _is_for_the_appendix(table: Table) -> bool:
    # No figure shows the sizes of the systematics, so that their table stays in the text while it fits a page.
    if table.name == "nuisances":
        return table.is_long
    return len(table.rows) > _MOST_ROWS_IN_THE_TEXT or table.name in _AS_DRAWN


def macros(sections: Sequence[Section]) -> str:
    contents = [section.content for section in sections]
    prose = tuple((*own.paragraphs, *((table.caption, *table.rows) for table in own.tables)) for own in contents)
    numbers = {macro_name(piece): piece for piece in pieces(prose) if isinstance(piece, Number) and piece.macro}
    lines = (rf"\newcommand{{\{name}}}{{{number_latex(number)}}}" for name, number in numbers.items())
    return "% Written by bayeslimits. Each macro works in text and in mathematics.\n" + "\n".join(lines) + "\n"


def _inches(figure: Illustration) -> float:
    return float(np.ravel(figure.axes)[0].figure.get_figwidth())
