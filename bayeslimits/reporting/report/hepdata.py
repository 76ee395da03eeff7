"""A HEPData submission of the limits and the likelihood curve."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from bayeslimits.errors import NoAnswerError, NotApplicableError
from bayeslimits.models.parameter import Parameter
from bayeslimits.reporting.figures.curve_points import log_likelihood_points, ratio_points
from bayeslimits.reporting.text.digits import Side, SummaryText
from bayeslimits.reporting.text.prose import MISSING, Prose, as_text, one_line
from bayeslimits.reporting.text.quoting import is_search
from bayeslimits.reporting.text.rounding import level_text
from bayeslimits.reporting.text.tables import Table
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.studies.outcome import Belief

_POINTS = 100

type Document = dict[str, Any]
type Record = tuple[str, str, Document]
"""A table's name, its description and its data."""


def files_of(tables: Mapping[str, Record], method: Prose) -> dict[str, str]:
    """The text of each file of the submission, by its name."""
    comment = _text(as_text(method))
    keywords = [{"name": "phrases", "values": ["Bayesian limit"]}]
    documents: list[Document] = [{"comment": comment}]
    for file, (name, description, _) in tables.items():
        documents.append({"name": name, "description": _text(description), "keywords": keywords, "data_file": file})
    files = {"submission.yaml": documents} | {file: [data] for file, (*_, data) in tables.items()}
    return {file: yaml.safe_dump_all(own, sort_keys=False, allow_unicode=True) for file, own in files.items()}


def _text(text: str) -> str:
    """Escape dollar signs, since HEPData's pages typeset what stands between them."""
    return one_line(text).replace("$", r"\$")


def column(name: str, unit: str, values: list[Any], **qualifiers: str) -> Document:
    column: Document = {"header": {"name": _text(name)} | ({"units": _text(unit)} if unit else {})}
    if qualifiers:
        column["qualifiers"] = [{"name": key, "value": _text(value)} for key, value in qualifiers.items()]
    return column | {"values": [{"value": value} for value in values]}


def _value(text: str) -> float | str:
    return text if text == MISSING else float(text)


def limits_of(beliefs: list[tuple[Belief, str]]) -> Record:
    """Each belief comes with its prior in words. The quoted variable comes first, and a search has one side only."""
    likelihood, columns = beliefs[0][0].posterior.likelihood, []
    parameter = likelihood.parameter
    for variable in dict.fromkeys([parameter.quoted, None]):
        own = parameter.in_terms_of(variable) if variable else parameter
        other: Side = "lower" if own.limit_side == "upper" else "upper"
        for belief, prior in beliefs:
            summaries = [dict(row.in_variables).get(variable) if variable else row.summary for row in belief.rows]
            for side in (own.limit_side,) if is_search(likelihood) else (own.limit_side, other):
                values = [_value(SummaryText.of(x, own).limit(side)) if x else MISSING for x in summaries]
                qualifiers = {
                    "Limit": f"Observed, {side}",
                    f"Prior on {parameter.name}" if variable else "Prior": prior,
                }
                columns.append(column(f"{side.title()} limit on {own.name}", own.unit, values, **qualifiers))
    levels = column("Credibility level", "", [level_text(level) for level in likelihood.model.levels])
    description = f"One-sided Bayesian credible limits on {parameter.as_quoted.name}, rounded outwards."
    return "Limits", description, {"independent_variables": [levels], "dependent_variables": columns}


def record_of(name: str, table: Table, limits: Sequence[str], quantity: Parameter, keys: int) -> Record:
    """A table whose first `keys` columns name its rows. Those with the titles `limits` hold limits on `quantity`."""
    cells = {as_text(title): [*map(as_text, own)] for title, *own in zip(table.header, *table.rows, strict=True)}
    places = [column(title, "", [*map(_place, own)]) for title, own in list(cells.items())[:keys]]
    header = f"{quantity.limit_side.title()} limit on {quantity.name}"
    titles = [title for title in cells if title.replace("−", "-") in limits]
    columns = [column(header, quantity.unit, [*map(_value, cells[title])], Limit=_role(title)) for title in titles]
    return name, as_text(table.caption), {"independent_variables": places, "dependent_variables": columns}


def _place(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return _text(text)


def _role(title: str) -> str:
    return title if title in ("Observed", "Expected") else f"Expected, {title.lower()}"


def curve_of(likelihood: Likelihood) -> Record:
    """The table of R where that exists, and otherwise of -2 ln L."""
    parameter = likelihood.parameter
    try:
        values = ratio_points(likelihood, _POINTS)
        name, header, heights = "R-function", "R", likelihood.r(values)
        description = f"The likelihood of {parameter.name} over its value where the experiment is insensitive."
    except (NotApplicableError, NoAnswerError):
        values = log_likelihood_points(likelihood, _POINTS)
        name, header, heights = "Likelihood", "-2 ln L", -2 * likelihood.log(values)
        description = f"The likelihood of {parameter.name} as -2 ln L, counted from its minimum."
    figures = [float(f"{height:.6g}") if math.isfinite(height) else MISSING for height in heights]
    points = column(parameter.name, parameter.unit, values.tolist())
    columns = [column(header, "", figures)]
    if variable := parameter.quoted:
        others = [float(f"{x:.6g}") if math.isfinite(x) else MISSING for x in variable.of(values)]
        columns.append(column(variable.name, variable.unit, others))
    data = {"independent_variables": [points], "dependent_variables": columns}
    return name, f"{description} It holds no prior on {parameter.name}.", data
