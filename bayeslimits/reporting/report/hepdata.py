"""A HEPData submission of the limits and the likelihood curve."""

import math
from typing import Any

import yaml

from bayeslimits.errors import NoAnswerError, NotApplicableError
from bayeslimits.reporting.figures.curve_points import log_likelihood_points, ratio_points
from bayeslimits.reporting.report.methods_paragraph import methods_paragraph
from bayeslimits.reporting.text.digits import SummaryText
from bayeslimits.reporting.text.prose import MISSING, Prose, as_text, one_line
from bayeslimits.reporting.text.rounding import level_text
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.studies.outcome import Belief, Outcome

_POINTS = 100

type Document = dict[str, Any]


def submission_files(outcome: Outcome) -> dict[str, str]:
    """The text of each file, by its name."""
    limits = limits_of([(belief, belief.posterior.prior.words) for belief in outcome.beliefs])
    tables = {"limits.yaml": limits, "likelihood.yaml": _curve(outcome.likelihood)}
    return files_of(tables, methods_paragraph(outcome.beliefs[0].posterior))


def files_of(tables: dict[str, tuple[str, str, Document]], method: Prose) -> dict[str, str]:
    """The same for any tables, each with its name, its description and its data."""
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


def limits_of(beliefs: list[tuple[Belief, str]]) -> tuple[str, str, Document]:
    """Each belief comes with its prior in words."""
    model, columns = beliefs[0][0].posterior.likelihood.model, []
    parameter = model.parameter
    for belief, prior in beliefs:
        for side in ("upper", "lower"):
            summaries = [row.summary for row in belief.rows]
            texts = [SummaryText(summary, parameter.integer).limit(side) for summary in summaries]
            values = [text if text == MISSING else float(text) for text in texts]
            qualifiers = {"Limit": f"Observed, {side}", "Prior": prior}
            columns.append(column(f"{side.title()} limit on {parameter.name}", parameter.unit, values, **qualifiers))
    levels = column("Credibility level", "", [level_text(level) for level in model.levels])
    description = f"One-sided Bayesian credible limits on {parameter.name}, rounded outwards."
    return "Limits", description, {"independent_variables": [levels], "dependent_variables": columns}


def _curve(likelihood: Likelihood) -> tuple[str, str, Document]:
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
    data = {"independent_variables": [points], "dependent_variables": [column(header, "", figures)]}
    return name, f"{description} It holds no prior on {parameter.name}.", data
