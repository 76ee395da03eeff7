"""Models, priors and results as HTML for a notebook. Showing one never starts a fit or a study."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from bayeslimits.errors import NoAnswerError
from bayeslimits.models.base import Model
from bayeslimits.priors import Prior
from bayeslimits.reporting.render.terminal import model_facts
from bayeslimits.reporting.text.phrases import engine_text, likelihood_line, prior_words
from bayeslimits.reporting.text.prose import as_html
from bayeslimits.reporting.text.tables import NOT_MATHEMATICS
from bayeslimits.reporting.views.result_tables import limits_table, tables_of
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.posterior import Posterior
from bayeslimits.studies.outcome import Outcome

type Facts = Iterable[tuple[str, str]]


def display_html(shown: Any) -> str:
    match shown:
        case Prior():
            return _facts([("Prior", prior_words(shown))])
        case Model():
            return _facts(_about_model(shown))
        case Likelihood():
            return _facts(_about_likelihood(shown))
        case Posterior():
            return _posterior(shown)
    heading = _facts(_about_likelihood(shown.likelihood)) if isinstance(shown, Outcome) else ""
    verdict = [("Verdict", shown.verdict)] if hasattr(shown, "verdict") else []
    tables = "".join(table._repr_html_() for table in tables_of(shown))
    return heading + tables + _facts([*verdict, *_notes(getattr(shown, "notes", ()))])


def _about_model(model: Model) -> Facts:
    priors = (prior if isinstance(prior, str) else prior_words(prior) for prior in model.priors)
    return [*model_facts(model), ("Priors", "\n".join(priors)), *_notes(model.notes)]


def _about_likelihood(likelihood: Likelihood) -> Facts:
    own = ("Likelihood", likelihood_line(likelihood, None)), ("Engine", engine_text(likelihood))
    return [*model_facts(likelihood.model), *own]


def _posterior(posterior: Posterior) -> str:
    prior, parameter = ("Prior", prior_words(posterior.prior)), posterior.parameter
    try:
        summaries = [posterior.summary(level) for level in posterior.likelihood.model.levels]
    except NoAnswerError as error:
        return _facts([prior, ("No limit", str(error))])
    table = limits_table("limits", parameter, [(0, summary) for summary in summaries], "", parameter.integer)
    return table._repr_html_() + _facts([prior, *_notes(note for summary in summaries for note in summary.notes)])


def _notes(notes: Iterable[str]) -> Facts:
    return [("Note", note) for note in dict.fromkeys(notes)]


def _facts(facts: Facts) -> str:
    style = 'style="text-align: left; vertical-align: top"'
    rows = "".join(
        f"<tr><th {style}>{name}</th><td {style}>{'<br>'.join(map(as_html, text.splitlines()))}</td></tr>"
        for name, text in facts
    )
    return f'<table class="{NOT_MATHEMATICS}">{rows}</table>' if rows else ""
