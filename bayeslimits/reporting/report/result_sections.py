"""The sections that the fit alone gives."""

import platform
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.metadata import version

import numpy as np

from bayeslimits._core.messages import ADVICE
from bayeslimits.errors import NoAnswerError, NotApplicableError
from bayeslimits.formats.saved_result import versions
from bayeslimits.models.parameter import Parameter
from bayeslimits.reporting import figures
from bayeslimits.reporting.report.hepdata import curve_of, limits_of
from bayeslimits.reporting.report.methods_paragraph import methods_paragraph
from bayeslimits.reporting.report.sections import Content, Illustration, Request
from bayeslimits.reporting.text.digits import Side, SummaryText, limit_of
from bayeslimits.reporting.text.phrases import checks_line, mean_and_sd, p_value_text, prior_label
from bayeslimits.reporting.text.prose import MISSING, Number, Prose, Symbol, listing, numbers, spaced, unit_of
from bayeslimits.reporting.text.quoting import (
    is_one_sided,
    is_search,
    quoted_bounds,
    relation,
    variable_suffix,
)
from bayeslimits.reporting.text.rounding import level_text, significant, with_uncertainty
from bayeslimits.reporting.text.tables import Table
from bayeslimits.reporting.views import tables_of
from bayeslimits.reporting.views.impacts import hundredths
from bayeslimits.reporting.views.limits import cross_check_table, quoted_posterior
from bayeslimits.results.draw_summary import DrawSummary, summarise_draws
from bayeslimits.results.likelihood_curve import STANDARD_RATIO
from bayeslimits.results.summary import Summary
from bayeslimits.studies import goodness_of_fit
from bayeslimits.studies.outcome import POOR_FIT as ALARM

_ON_OTHER_FIGURES = re.compile(r"\bno (mean|standard deviation|mode|median)\b", re.IGNORECASE)
"""The report of a search quotes none of these, and so need not explain why one is missing."""
_NEGLIGIBLE = 1e-4
"""An error below this share of the likelihood's width is stated as that share, since no quoted digit shows it."""
POOR_FIT = f"The model does not fit: repeated data would seldom deviate this much. {ADVICE}Check it before you quote."


def result(request: Request) -> Content:
    outcome, level, parameter = request.outcome, request.level, request.likelihood.parameter
    posteriors = [*map(quoted_posterior, outcome.beliefs)]
    symbol, is_limit = Symbol(posteriors[0].parameter), is_search(request.likelihood)
    shaded = "the range that the {} credible limit allows" if is_limit else "the {} credible region of highest density"
    caption = "The posterior of ", symbol, f", with {shaded.format(level_text(level))} shaded."
    drawn = [Illustration("posterior", caption, figures.plot_posterior(posteriors[0], level, look=request.look))]
    if len(posteriors) > 1:
        axes = figures.plot_posteriors(posteriors, level, look=request.look)
        drawn.append(Illustration("posteriors", ("The posterior of ", symbol, " under each prior."), axes))
    is_poor = outcome.goodness is not None and outcome.goodness.is_poor
    notes = [note for note in outcome.notes if note not in (ALARM, *request.model.notes)]
    notes = [note for note in notes if not (is_limit and _ON_OTHER_FIGURES.search(note))]
    tables = sorted(tables_of(outcome), key=lambda table: table.name != "limits-variable-1")
    records = {
        "limits.yaml": limits_of([(belief, belief.posterior.prior.words) for belief in outcome.beliefs]),
        "likelihood.yaml": curve_of(request.likelihood),
    }
    paragraphs: list[Prose] = [tuple(_headline(request))]
    errors = [row.summary.errors for belief in outcome.beliefs for row in belief.rows]
    if error := max(max(own.upper_limit or 0.0, own.lower_limit or 0.0) for own in errors):
        error = max(error, _NEGLIGIBLE * request.likelihood.width)
        quoted = Number(significant(error, 1, "up"), "NumericalError"), unit_of(parameter)
        paragraphs.append(
            ("The numerical error of any observed limit on ", Symbol(parameter), " is at most about ", quoted, ".")
        )
    return Content(paragraphs, drawn, tables, notes, warning=POOR_FIT * is_poor, records=records)


def _figures(request: Request) -> list[tuple[Parameter, Summary, str]]:
    """The headline's figures in each quantity, with the end of their macros' names. The quoted one comes first."""
    parameter = request.likelihood.parameter
    row = next(row for row in request.outcome.beliefs[0].rows if row.summary.level == request.level)
    others = [
        (parameter.in_terms_of(variable), summary, variable_suffix(parameter.variables.index(variable)))
        for variable, summary in row.in_variables
    ]
    return [*others[:1], (parameter, row.summary, ""), *others[1:]]


def limit_clause(request: Request, macro: str = "Limit") -> Prose:
    """As `lower limit is T > 1 yr, or S < 1 /yr`; empty if the parameter has two sides, or no limit.

    A rate or a mass keeps its limit even if the likelihood is closed, so that the data do not choose what is quoted.
    """
    found = [(own, x, end) for own, x, end in _figures(request) if limit_of(x, own.limit_side) is not None]
    if not (found and is_one_sided(request.likelihood.parameter)):
        return ()
    clause: list[Prose] = [f"{found[0][0].limit_side} limit is "]
    for place, (own, summary, end) in enumerate(found):
        limit = Number(SummaryText.of(summary, own).limit(own.limit_side), macro + end)
        clause += [
            ", or " * bool(place),
            Symbol(own),
            f" {relation(own.limit_side, own.integer)} ",
            limit,
            unit_of(own),
        ]
    return tuple(clause)


def _headline(request: Request) -> Iterator[Prose]:
    """The report's first sentences."""
    found, limit = _figures(request), limit_clause(request)
    intervals = [(own, summary, end) for own, summary, end in found[:2] if summary.shortest_pieces]
    if not limit and not intervals:
        raise NoAnswerError(found[0][1].notes[0])
    level = Number(level_text(request.level), "Level")
    yield "With ", prior_phrase(request), ", the ", level, " credible ", limit, "." * bool(limit)
    for place, (own, summary, end) in enumerate(() if limit and is_search(request.likelihood) else intervals):
        region, unit = Number(SummaryText.of(summary, own).shortest(), f"Interval{end}"), unit_of(own)
        is_whole = len(summary.shortest_pieces or ()) == 1
        yield " The " * bool(limit or place), "shortest interval" if is_whole else "region of highest density"
        yield " for ", Symbol(own), " is ", region, unit, "."
        if moments := mean_and_sd(summary):
            yield " The posterior mean and standard deviation", " over all its peaks" * (not is_whole), " are "
            yield Number(moments[0], f"Mean{end}"), " ± ", Number(moments[1], f"Sd{end}"), unit, "."


def prior_phrase(request: Request) -> Prose:
    """The first prior. Beside a quoted variable, it says which quantity the prior is a density in."""
    name, parameter = request.posterior.prior.name, request.likelihood.parameter
    label = prior_label(name, parameter) if parameter.quoted or "@" in name else name
    if label == f"{name} in {parameter.name}":
        return f"the {name} prior on ", Symbol(parameter)
    return f"the {name} prior" if label == name else f"the prior {label}"


def methods(request: Request) -> Content:
    others: list[Prose] = [belief.posterior.prior.words for belief in request.outcome.beliefs[1:]]
    also = (
        "Limits are also given for ",
        "these priors: " if others[1:] else "this prior: ",
        "; ".join(map(str, others)),
        ".",
    )
    paragraph = methods_paragraph(request.posterior, request.blind)
    parameter = request.model.parameter
    alias = "In plain text, ", Symbol(parameter), f" is written as {parameter.name}."
    more = spaced([*[also] * bool(others), *[alias] * bool(parameter.label)])
    return Content([paragraph, *[more] * bool(more)], notes=request.model.notes)


def likelihood(request: Request) -> Content:
    found, look = request.likelihood, request.look
    parameter, drawn, notes = found.parameter, [], []
    symbol = Symbol(parameter.as_quoted)
    sentences: list[Prose] = []
    try:
        axes = figures.plot_r_function(found, look=look)
        drawn.append(Illustration("r-function", ("The R-function of ", symbol, ", which needs no prior."), axes))
        sentences += [r_function_words([parameter]), " Times any prior, it is proportional to that prior's posterior. "]
    except (NotApplicableError, NoAnswerError) as error:
        notes.append(f"No R-function is drawn, since {str(error).removeprefix('there is no R-function: ')}.")
    caption = "The likelihood of ", symbol, " as −2 ln L, counted from its minimum."
    drawn.append(Illustration("log-likelihood", caption, figures.plot_log_likelihood(found, look=look)))
    if found.kind == "closed":
        sentences += ["The data all but rule out ", null_words([parameter]), "."]
    elif bounds := quoted_bounds(found):
        places: list[Prose] = [_beyond(request, *bound) for bound in bounds]
        sentences += [f"R is below {STANDARD_RATIO} for ", listing(places), ". "]
        sentences.append("This sensitivity bound needs no prior, and has no level attached.")
    else:
        sentences.append(f"R does not fall below {STANDARD_RATIO} within the range.")
    return Content((tuple(sentences),), drawn, notes=notes)


def null_words(parameters: Iterable[Parameter]) -> Prose:
    """The place where the experiment is insensitive, as `S = 0`."""
    return listing([(Symbol(own), " = ", Number(f"{own.insensitive_value:g}")) for own in parameters])


def r_function_words(parameters: Iterable[Parameter]) -> Prose:
    lead = "The R-function (D'Agostini, CERN Workshop on Confidence Limits, 2000) is the likelihood over its value at "
    return lead, null_words(parameters), ", where the experiment is insensitive."


def _beyond(request: Request, side: Side, bound: float, text: str) -> Prose:
    """Where R is small, as `S > 1`, and first in the quoted variable if there is one."""
    parameter, macro = request.likelihood.parameter, request.macro(f"SensitivityBound{side.title()}")
    place = Symbol(parameter), f" {'>' if side == 'upper' else '<'} ", Number(text, macro), unit_of(parameter)
    if not (variable := parameter.quoted) or bound <= 0:
        return place
    is_above = (side == "upper") == variable.rising
    other = Number(significant(float(variable.of(bound)), 2, "up" if is_above else "down"), macro + variable_suffix(0))
    return Symbol(variable), f" {'>' if is_above else '<'} ", other, unit_of(variable), ", that is ", place


def fit(request: Request) -> Content:
    found = request.outcome.goodness or goodness_of_fit(request.likelihood, request.outcome.beliefs[0].draws)
    statistic = " of the deviance" * bool(found.channels)
    paragraph = (
        f"The posterior predictive p-value{statistic} is {'' if found.p_value else 'below '}",
        Number(p_value_text(found), "PValue"),
        ". It uses the data twice and so is conservative: a small value is a firm sign of a poor fit.",
    )
    if not found.channels:
        return Content((paragraph,), warning=POOR_FIT * found.is_poor)
    caption = "Observed counts against those that the posterior predicts with its signal, and the significance of each."
    drawn = Illustration("counts", caption, figures.plot_counts(found, look=request.look))
    return Content((paragraph,), (drawn,), tables_of(found), warning=POOR_FIT * found.is_poor)


def draws(request: Request) -> Content:
    tree, parameter = request.outcome.beliefs[0].draws, request.likelihood.parameter
    summaries, chosen = summarise_draws(tree, parameter), (tree, parameter, request.nuisances)
    which = "chosen nuisances" if request.nuisances else "nuisances that are most correlated with it"
    shown: Prose = Symbol(parameter), f" and the {which}" * (len(summaries) > 1), "."
    drawn = [Illustration("traces", ("ArviZ's trace plot of ", shown), figures.plot_traces(*chosen, look=request.look))]
    if len(summaries) > 1:
        axes = figures.plot_pairs(*chosen, look=request.look)
        drawn.append(Illustration("pairs", ("ArviZ's pair plot of ", shown), axes))
    paragraph = "The quoted figures come from the likelihood curve. Draws from the posterior serve to check them."
    checks = (("Checks", "; ".join(checks_line(request.outcome).splitlines())),)
    tables = cross_check_table(request.outcome), _draws_table(summaries)
    return Content((paragraph,), drawn, tables, facts=checks)


def _draws_table(summaries: Iterable[DrawSummary]) -> Table:
    rows = []
    for row in summaries:
        sizes = (MISSING if np.isnan(size) else f"{size:.0f}" for size in (row.ess_bulk, row.ess_tail))
        rows.append((row.name, *numbers(*with_uncertainty(row.mean, row.sd), *sizes), hundredths(row.r_hat)))
    header = "Variable", "Mean", "sd", "Bulk ESS", "Tail ESS", "R-hat"
    return Table("draws", "ArviZ's summary of the posterior draws.", header, rows)


def provenance(request: Request) -> Content:
    found, source = request.likelihood, request.likelihood.model.source
    facts = [("Input", source.path if source else "no single file")]
    # The file of a blind analysis may hold the counts, which a few guesses would find from its checksum.
    facts += [("SHA-256", source.sha256)] if source and not request.blind else []
    return provenance_of(
        request.command, [*facts, ("Seed", str(found.seed)), ("Engine", found.engine)], versions(found)
    )


def provenance_of(command: Sequence[str], facts: Iterable[tuple[str, str]], libraries: Mapping[str, str]) -> Content:
    installed = {"Python": platform.python_version(), **libraries, "matplotlib": version("matplotlib")}
    typed = shlex.join(command) or "none; the report was written from Python"
    numbered = ", ".join(f"{name} {number}" for name, number in installed.items())
    return Content(facts=[("Command", typed), *facts, ("Versions", numbered)])
