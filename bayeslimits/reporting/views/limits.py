"""The views of credible and classical limits: an `Outcome` with its goodness of fit, or a single `Posterior`."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslimits.classical.base import Classical
from bayeslimits.errors import NoAnswerError
from bayeslimits.models.parameter import Parameter
from bayeslimits.reporting.look import Look
from bayeslimits.reporting.text.digits import Digits, SummaryText, error_text, limit_of, spread
from bayeslimits.reporting.text.phrases import checks_line, likelihood_line, named, prior_label, prior_words
from bayeslimits.reporting.text.prose import Number, Prose, Symbol, numbers, titled, unit_of
from bayeslimits.reporting.text.quoting import case_name, quoted_limit, variable_suffix
from bayeslimits.reporting.text.rounding import level_text, rounded, significant, with_uncertainty
from bayeslimits.reporting.text.tables import Row, Table
from bayeslimits.reporting.views.as_json import likelihood_json, plain
from bayeslimits.reporting.views.asymptotic import asymptotic_details, asymptotic_tables
from bayeslimits.reporting.views.base import Block, Facts, Heading, View, model_facts, view_of
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.posterior import Posterior, numerics_of
from bayeslimits.results.summary import Summary
from bayeslimits.studies.goodness import GoodnessOfFit, Prediction
from bayeslimits.studies.outcome import Belief, Credible, Outcome

_MOST_LISTED = 8
"""How many of an integer's probabilities, or of a poor fit's channels, can be taken in at a glance."""
_UNLISTED_TAIL = 1e-6
"""The probability that the list of an integer's values leaves out at each end, so that the list is finite."""


@view_of.register(Outcome)
class OutcomeView(View[Outcome]):
    def subject(self) -> Facts:
        return model_facts(self.result.likelihood.model)

    def tables(self) -> list[Table]:
        """The credible intervals for the parameter and for each of its other variables, then the classical ones."""
        parameter = self.result.likelihood.parameter
        own = [(place, row) for place, belief in enumerate(self.result.beliefs) for row in belief.rows]
        tables = [limits_table("limits", parameter, [(place, row.summary) for place, row in own])]
        for number, variable in enumerate(parameter.variables):
            found = [(place, x) for place, row in own for other, x in row.in_variables if other == variable]
            if rows := [(place, replace(x, prior=prior_label(x.prior, parameter))) for place, x in found]:
                name, suffix = f"limits-variable-{number + 1}", variable_suffix(number)
                tables.append(limits_table(name, parameter.in_terms_of(variable), rows, suffix))
        tables.append(classical_table(self.result.likelihood, self.result.classical))
        return [table for table in tables if table.rows] + asymptotic_tables(parameter, self.result.classical)

    def findings(self) -> Facts:
        first = self.result.beliefs[0].rows[0].summary if self.result.beliefs else None
        return [("Likelihood", likelihood_line(self.result.likelihood, first)), ("Checks", checks_line(self.result))]

    def details(self) -> Iterator[Block]:
        outcome, fit = self.result, self.result.goodness
        for belief in outcome.beliefs:
            yield from belief_details(belief)
        if outcome.classical:
            yield Heading("Confidence intervals")
            yield classical_table(outcome.likelihood, outcome.classical, quoted=False)
            yield from asymptotic_details(outcome.likelihood.parameter, outcome.classical)
        if fit and fit.is_poor and fit.channels:
            worst = sorted(fit.channels, key=lambda row: -abs(row.observed - row.mean) / (row.upper - row.lower + 1))
            yield Heading("Counts that the fit does not predict")
            yield _counts_table(worst[:_MOST_LISTED]).retitled({"Repeats": "95% of repeats"})
        yield from ("", self.findings())

    def json(self) -> dict[str, Any]:
        outcome = self.result
        rows = [plain(row) for row in outcome.classical]
        for belief in outcome.beliefs:
            extras: dict[str, Any] = {} if belief.bayes_factor is None else {"bayes_factor": belief.bayes_factor}
            if outcome.likelihood.parameter.integer:
                extras["probabilities"] = _probabilities(belief.posterior)
            for row in belief.rows:
                others = {variable.name: plain(summary, "notes") for variable, summary in row.in_variables}
                own = {"method": "bayes", **plain(row.summary, "notes"), "arviz": row.arviz, "variables": others}
                rows.append(own | extras)
        rows.sort(key=lambda row: outcome.methods.index(row["method"]))
        content = {"notes": outcome.notes, "goodness_of_fit": outcome.goodness, "results": rows}
        return likelihood_json(outcome.likelihood) | content

    def figure(self, look: Look) -> Any:
        from bayeslimits.reporting.figures.comparisons import plot_intervals
        from bayeslimits.reporting.figures.densities import plot_posterior, plot_posteriors

        posteriors = [quoted_posterior(belief) for belief in self.result.beliefs]
        if not posteriors or set(self.result.methods) == {"bayes", "asymptotic-cls"}:
            return plot_intervals(self.result, look=look)
        return plot_posteriors(posteriors, look=look) if posteriors[1:] else plot_posterior(posteriors[0], look=look)


@view_of.register(Posterior)
class PosteriorView(View[Posterior]):
    def __init__(self, result: Posterior) -> None:
        super().__init__(result)
        try:
            self._summaries, self._refusal = [result.summary(level) for level in result.likelihood.model.levels], []
        except NoAnswerError as error:
            self._summaries, self._refusal = [], [("No limit", str(error))]

    def tables(self) -> list[Table]:
        parameter, fitted, summaries = self.result.parameter, self.result.likelihood.parameter, self._summaries
        if parameter.name != fitted.name:
            summaries = [replace(summary, prior=prior_label(summary.prior, fitted)) for summary in summaries]
        return [limits_table("limits", parameter, [(0, summary) for summary in summaries])] if summaries else []

    def findings(self) -> Facts:
        return [("Prior", prior_words(self.result.prior)), *self._refusal]

    def notes(self) -> Sequence[str]:
        return [note for summary in self._summaries for note in summary.notes]


def quoted_posterior(belief: Belief) -> Posterior:
    """The posterior in the quoted variable, if there is one and it has figures."""
    variable = belief.posterior.parameter.quoted
    return belief.posterior.in_terms_of(variable) if variable in dict(belief.rows[0].in_variables) else belief.posterior


def _limit_columns(parameter: Parameter, *between: str) -> tuple[str, ...]:
    """The limit that says something comes first."""
    first, second = ("Upper limit", "Lower limit")[:: 1 if parameter.limit_side == "upper" else -1]
    return "Level", first, *between, second, "Central", "Shortest"


def _credible_row(summary: Summary, parameter: Parameter, *, quoted: bool = False, macro: str = "") -> Row:
    text = SummaryText.of(summary, parameter, quoted)
    return {
        "Prior": summary.prior,
        "Level": Number(level_text(summary.level)),
        "Upper limit": Number(text.limit("upper"), f"UpperLimit{macro}"),
        "Error": Number(error_text(limit_of(summary.errors, parameter.limit_side), text.limit(parameter.limit_side))),
        "Lower limit": Number(text.limit("lower"), f"LowerLimit{macro}"),
        "Central": Number(text.central(), f"Central{macro}"),
        "Shortest": Number(text.shortest(), f"Shortest{macro}"),
        "Symmetric": Number(text.symmetric()),
    }


def _sampled_row(row: Credible, parameter: Parameter, *, quoted: bool = False) -> Row:
    """ArviZ's figures, where they can be compared with the curve's.

    Draws give a number even for a figure that has none, and ArviZ's shortest interval is always in one piece.
    """
    digits, found, arviz = SummaryText.of(row.summary, parameter, quoted).digits, row.summary, row.arviz
    limit, error = (None, None) if found.upper_limit is None else (arviz.upper_limit, arviz.upper_limit_error)
    shortest = arviz.shortest if len(found.shortest_pieces or ()) < 2 else None
    return {
        "Level": " ArviZ",
        "Upper limit": Number(digits.number(limit, "upper", error or 0.0)),
        "Error": Number(error_text(error)),
        "Central": Number(digits.interval(found.central and arviz.central, arviz.central_error)),
        "Shortest": Number(digits.interval(shortest, arviz.shortest_error)),
    }


def limits_table(name: str, quantity: Parameter, summaries: Iterable[tuple[int, Summary]], suffix: str = "") -> Table:
    """Each summary comes with the position of its prior, which its macros' names hold, before `suffix`."""
    rows = [_credible_row(x, quantity, quoted=True, macro=case_name(x.level, place) + suffix) for place, x in summaries]
    caption = "Credible limits and intervals for ", titled(quantity), ". Each limit is one-sided."
    return Table.of(rows, ("Prior", *_limit_columns(quantity)), name, caption)


def belief_details(belief: Belief) -> Iterator[Block]:
    parameter, first = belief.posterior.parameter, belief.rows[0]
    rows = [_credible_row(row.summary, parameter) for row in belief.rows]
    sampled = [_sampled_row(row, parameter) for row in belief.rows]
    if parameter.limit_side == "lower":
        # The error of the draws is that of their upper limit, and the column is that of the lower one.
        sampled = [row | {"Error": Number("")} for row in sampled]
    columns = _limit_columns(parameter, "Error") + ("Symmetric",) * any(row.summary.symmetric for row in belief.rows)
    yield Heading(f"Credible intervals for {named(parameter)}, prior {prior_words(belief.posterior.prior)}")
    yield Table.of(rows, columns, asides=sampled)
    yield SummaryText.of(first.summary, parameter, quoted=False).moments()
    if parameter.integer:
        likeliest = sorted(_probabilities(belief.posterior).items(), key=lambda pair: -pair[1])[:_MOST_LISTED]
        yield "probabilities: " + ", ".join(f"{k}: {significant(p, 3)}" for k, p in sorted(likeliest))
    if belief.bayes_factor is not None:
        against = f"{parameter.name} = {parameter.insensitive_value:g}"
        yield f"Bayes factor for a signal against {against}: {significant(belief.bayes_factor, 2)}"
    for place, (variable, summary) in enumerate(first.in_variables):
        own = parameter.in_terms_of(variable)
        yield Heading(f"The same for {named(variable)}, prior {prior_label(summary.prior, parameter)}")
        yield Table.of(
            [_credible_row(x.in_variables[place][1], own) for x in belief.rows], _limit_columns(own, "Error")
        )
        yield SummaryText.of(summary, own, quoted=False).moments()


def _probabilities(posterior: Posterior) -> dict[int, float]:
    first, last = numerics_of(posterior).rough_quantile(np.array([_UNLISTED_TAIL, 1 - _UNLISTED_TAIL]))
    values = np.arange(first, last + 1)
    return dict(zip(values.astype(int).tolist(), posterior.pdf(values).tolist(), strict=True))


def classical_table(likelihood: Likelihood, results: Sequence[Classical], *, quoted: bool = True) -> Table:
    """The confidence limits and intervals. A report has them by level, and a terminal by method."""
    rows, parameter = [], likelihood.parameter
    has_variable, own = bool(parameter.quoted), parameter.as_quoted
    for row in sorted(results, key=lambda row: row.level) if quoted else results:
        width = spread([*(row.interval or ()), row.lower_limit, row.upper_limit]) or likelihood.width
        width = sum(map(spread, row.interval_pieces)) if len(row.interval_pieces or ()) > 1 else width
        digits = Digits(width, row.error, quoted=quoted)
        limits = digits.number(row.upper_limit, "upper"), digits.number(row.lower_limit, "lower")
        others = [quoted_limit(parameter, limit_of(row, parameter.limit_side), row.error, quoted)] * has_variable
        cells = level_text(row.level), *others, *limits, digits.region(row.interval_pieces)
        rows.append((row.method, *numbers(*cells)))
    caption = "Classical confidence limits and intervals for ", titled(likelihood.parameter), "."
    titles: list[Prose] = [(f"{own.limit_side.title()} limit on ", Symbol(own), unit_of(own, " [{}]"))] * has_variable
    return Table("classical", caption, ("Method", "Level", *titles, "Upper limit", "Lower limit", "Interval"), rows)


def cross_check_table(outcome: Outcome) -> Table:
    """The upper limits from the curve, beside those from the draws."""
    parameter, rows = outcome.likelihood.parameter, []
    for row in (row for belief in outcome.beliefs for row in belief.rows):
        own = numbers(level_text(row.summary.level), SummaryText.of(row.summary, parameter).limit("upper"))
        sampled, distance = _sampled_row(row, parameter, quoted=True), Number(rounded(row.arviz.deviation, -1))
        rows.append((row.summary.prior, *own, sampled["Upper limit"], sampled["Error"], distance))
    meaning = "The last column is the worst distance of any quantile, in errors."
    caption = "The upper limit on ", titled(parameter), f", from the curve and from the draws. {meaning}"
    return Table("cross-check", caption, ("Prior", "Level", "Curve", "ArviZ", "Error", "Distance"), rows)


@view_of.register(GoodnessOfFit)
class GoodnessView(View[GoodnessOfFit]):
    def tables(self) -> list[Table]:
        return [_counts_table(self.result.channels)]


def _counts_table(channels: Iterable[Prediction]) -> Table:
    rows = []
    for row in channels:
        repeats = f"[{math.floor(row.lower)}, {math.ceil(row.upper)}]"
        rows.append((row.channel, *numbers(f"{row.observed:.10g}", *with_uncertainty(row.mean, row.sd), repeats)))
    caption = "Observed counts, the posterior mean and sd of the expected ones, and the range of 95% of repeats."
    noun = "Bin" if any(str(row[0]).endswith("]") for row in rows) else "Channel"
    return Table("counts", caption, (noun, "Observed", "Predicted", "sd", "Repeats"), rows)
