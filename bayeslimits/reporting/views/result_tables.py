"""The tables of results and studies."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from bayeslimits.errors import InputError
from bayeslimits.reporting.text.labels import Quantity
from bayeslimits.reporting.text.phrases import MISSING
from bayeslimits.reporting.text.prose import Number, Prose, Symbol, unit_of
from bayeslimits.reporting.text.quoting import INTERVAL_WORDS, Quoter, level_name, ordinal_name
from bayeslimits.reporting.text.rounding import last_place, level_text, pdg_place, rounded, with_uncertainty
from bayeslimits.reporting.text.summary import SummaryText, error_text
from bayeslimits.reporting.text.tables import Table
from bayeslimits.reporting.views.study_text import GROUP_TITLES
from bayeslimits.results.draw_summary import DrawSummary
from bayeslimits.results.summary import Summary
from bayeslimits.studies import Expected, GoodnessOfFit, Impacts, PriorSensitivity
from bayeslimits.studies.impact.study import Change
from bayeslimits.studies.outcome import Outcome

if TYPE_CHECKING:
    from bayeslimits.validation.coverage_study.result import Coverage

_BANDS = {"-2σ": "MinusTwo", "-1σ": "MinusOne", "Median": "Median", "+1σ": "PlusOne", "+2σ": "PlusTwo"}


def titled(quantity: Quantity) -> Prose:
    return Symbol(quantity), unit_of(quantity, ", in {}")


def make_table(name: str, caption: Prose, header: Iterable[Prose], rows: Iterable[Iterable[Any]]) -> Table:
    return Table(name, caption, tuple(header), tuple(map(tuple, rows)))


def tables_of(result: Any) -> list[Table]:
    """The tables of an `Outcome`, or of what one of the studies or `validation.coverage` returned."""
    from bayeslimits.validation.coverage_study.result import Coverage

    match result:
        case Outcome():
            return [
                *(limits_tables(result) if result.beliefs else ()),
                *[classical_table(result)] * bool(result.classical),
            ]
        case PriorSensitivity():
            return [priors_table(result)]
        case Expected():
            return [expected_table([result])]
        case (Expected(), *_):
            return [expected_table(result)]
        case Impacts():
            return impacts_tables(result)
        case GoodnessOfFit():
            return [counts_table(result)]
        case Coverage():
            return [coverage_table(result)]
    raise InputError(f"there are no tables for a {type(result).__name__}")


def limits_tables(outcome: Outcome) -> list[Table]:
    """The credible intervals for the parameter, and then for each of its other variables."""
    parameter = outcome.likelihood.parameter
    own = [(place, row) for place, belief in enumerate(outcome.beliefs) for row in belief.rows]
    tables = [limits_table("limits", parameter, [(place, row.summary) for place, row in own], "", parameter.integer)]
    for number, variable in enumerate(parameter.variables):
        if rows := [(place, found) for place, row in own for other, found in row.in_variables if other == variable]:
            tables.append(limits_table(f"limits-variable-{number + 1}", variable, rows, variable_suffix(number), False))
    return tables


def variable_suffix(position: int) -> str:
    return f"Variable{ordinal_name(position)}"


def limits_table(
    name: str, quantity: Quantity, rows: Sequence[tuple[int, Summary]], suffix: str, integer: bool
) -> Table:
    def cells(place: int, summary: Summary) -> list[Prose]:
        text = SummaryText(summary, integer)
        tail = level_name(summary.level) + f"Prior{ordinal_name(place)}" * bool(place) + suffix
        return [
            summary.prior,
            Number(level_text(summary.level)),
            Number(text.limit("upper"), f"UpperLimit{tail}"),
            Number(text.limit("lower"), f"LowerLimit{tail}"),
            Number(text.central(), f"Central{tail}"),
            Number(text.shortest(), f"Shortest{tail}"),
        ]

    caption = "Credible limits and intervals for ", titled(quantity), ". Each limit is one-sided."
    header = "Prior", "Level", "Upper limit", "Lower limit", "Central", "Shortest"
    return make_table(name, caption, header, (cells(*row) for row in rows))


def classical_table(outcome: Outcome) -> Table:
    likelihood, rows = outcome.likelihood, []
    for row in sorted(outcome.classical, key=lambda row: row.level):
        figures = [x for x in (*(row.interval or ()), row.upper_limit) if x is not None and math.isfinite(x)]
        quoter = Quoter(max(figures, default=0) - min(figures, default=0) or likelihood.width, row.error)
        limits = quoter.limit(row.upper_limit, "upper"), quoter.limit(row.lower_limit, "lower")
        rows.append([row.method, *map(Number, (level_text(row.level), *limits, quoter.region(row.interval_pieces)))])
    caption = "Classical confidence limits and intervals for ", titled(likelihood.parameter), "."
    return make_table("classical", caption, ("Method", "Level", "Upper limit", "Lower limit", "Interval"), rows)


def priors_table(study: PriorSensitivity) -> Table:
    first, side = study.rows[0], study.parameter.limit_side
    width, rows = first.width or abs(first.limit or 1.0), []
    for row in study.rows:
        quoter = Quoter(min(width, abs(row.limit or 0) or width), row.error or 0.0, study.parameter.integer)
        shift = MISSING if row.shift is None else f"{row.shift:+z.1%}"
        words = row.words if row.group == "priors" else GROUP_TITLES[row.group].lower()
        rows.append([row.prior, Number(quoter.limit(row.limit, side)), Number(shift), words])
    caption = f"The {level_text(study.level)} credible {side} limit on ", titled(study.parameter), ", under each prior."
    return make_table("priors", caption, ("Prior", f"{side.title()} limit", "Shift", "In words"), rows)


def expected_quoter(result: Expected, band: int) -> Quoter:
    finite = [x for x in result.expected if math.isfinite(x)]
    width = max(finite, default=0) - min(finite, default=0) or abs(result.median)
    return Quoter(width, result.errors[band], result.parameter.integer)


def expected_table(results: Sequence[Expected]) -> Table:
    parameter, rows = results[0].parameter, []
    side, priors = parameter.limit_side, list(dict.fromkeys(result.prior for result in results))
    for result in results:
        place = priors.index(result.prior)
        tail = level_name(result.level) + f"Prior{ordinal_name(place)}" * bool(place)
        bands = [
            Number(expected_quoter(result, band).limit(result.expected[band], side), f"Expected{name}{tail}")
            for band, name in enumerate(_BANDS.values())
        ]
        rows.append([result.prior, Number(level_text(result.level)), *bands])
    caption = f"Expected credible {side} limits on ", titled(parameter), "."
    return make_table("expected", caption, ("Prior", "Level", *(band.replace("-", "−") for band in _BANDS)), rows)


def impacts_tables(study: Impacts) -> list[Table]:
    """Each nuisance; and, where they have figures, the groups of nuisances and the channels."""
    limit: Prose = f"the {level_text(study.level)} {study.parameter.limit_side} limit on ", titled(study.parameter)
    rows = [
        [row.name, *map(_hundredths, (row.pull, row.constraint)), *_change_cells(row, study.limit)]
        for row in study.nuisances
    ]
    caption = "Pulls, posterior over prior widths, and the change of ", limit, ", when one nuisance is fixed."
    tables = [make_table("impacts", caption, ("Nuisance", "Pull", "Width", "Change", "Error"), rows)]
    wholes = [("fixed", row) for row in (*study.groups, study.statistics_only)]
    wholes += [("left out", row) for row in study.channels]
    if rows := [[row.name, how, *_change_cells(row, study.limit)] for how, row in wholes if row.change is not None]:
        caption = "The change of ", limit, ", when a group of nuisances is fixed or a channel is left out."
        tables.append(make_table("impacts-groups", caption, ("Group or channel", "How", "Change", "Error"), rows))
    return tables


def _hundredths(value: float | None) -> Number:
    return Number(MISSING if value is None or math.isnan(value) else rounded(value, -2))


def _change_cells(row: Change, limit: float) -> list[Prose]:
    if row.change is None or row.error is None:
        return [Number(MISSING)] * 2
    error = max(row.error, 1e-5 * abs(limit))
    place = pdg_place(error or 1.0)
    change = rounded(row.change, max(place, last_place(abs(row.change) or error, digits=3)))
    return [Number(change), Number(rounded(error, place))]


def counts_table(fit: GoodnessOfFit) -> Table:
    def cells(observed: float, mean: float, sd: float, lower: float, upper: float) -> Iterable[str]:
        return f"{observed:.10g}", *with_uncertainty(mean, sd), f"[{math.floor(lower)}, {math.ceil(upper)}]"

    rows = ([c.channel, *map(Number, cells(c.observed, c.mean, c.sd, c.lower, c.upper))] for c in fit.channels)
    caption = "Observed counts, the posterior mean and sd of the expected ones, and the range of 95% of repeats."
    return make_table("counts", caption, ("Channel", "Observed", "Predicted", "sd", "Repeats"), rows)


def coverage_texts(share: float, error: float) -> tuple[str, str]:
    """In per cent, and rounded down, so that a shortfall is never hidden."""
    percent = max(100 * error, 0.01)
    return rounded(100 * share, pdg_place(percent), "down"), rounded(percent, pdg_place(percent))


def coverage_table(result: Coverage) -> Table:
    spacing = Quoter(float(result.true.max() - result.true.min()) or abs(result.true[0]), 0, result.parameter.integer)
    rows = (
        map(Number, (spacing.number(true), *coverage_texts(share, error)))
        for true, share, error in zip(result.true, result.coverage, result.error, strict=True)
    )
    caption = f"Coverage of the {level_text(result.level)} {INTERVAL_WORDS[result.interval]} for "
    header = "True value", "Coverage [%]", "Error [%]"
    return make_table("coverage", (caption, titled(result.parameter), "."), header, rows)


def draws_table(summaries: Sequence[DrawSummary]) -> Table:
    def cells(row: DrawSummary) -> list[Prose]:
        sizes = (MISSING if math.isnan(size) else f"{size:.0f}" for size in (row.ess_bulk, row.ess_tail))
        return [row.name, *map(Number, (*with_uncertainty(row.mean, row.sd), *sizes)), _hundredths(row.r_hat)]

    header = "Variable", "Mean", "sd", "Bulk ESS", "Tail ESS", "R-hat"
    return make_table("draws", "ArviZ's summary of the posterior draws.", header, map(cells, summaries))


def cross_check_table(outcome: Outcome) -> Table:
    parameter, rows = outcome.likelihood.parameter, []
    for row in (row for belief in outcome.beliefs for row in belief.rows):
        text, arviz = SummaryText(row.summary, parameter.integer), row.arviz
        limit, error = (None, None) if row.summary.upper_limit is None else (arviz.upper_limit, arviz.upper_limit_error)
        limits = text.limit("upper"), text.number(limit, error, "upper")
        figures = *limits, error_text(error), rounded(arviz.deviation, -1)
        rows.append([row.summary.prior, *map(Number, (level_text(row.summary.level), *figures))])
    caption = (
        "The upper limit on ",
        titled(parameter),
        ", from the curve and from the draws. The last column is the worst distance of any quantile, in errors.",
    )
    return make_table("cross-check", caption, ("Prior", "Level", "Curve", "ArviZ", "Error", "Distance"), rows)
