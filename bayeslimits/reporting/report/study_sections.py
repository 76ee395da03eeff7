"""The sections that need a study of their own, and how much of each a report affords by default."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from bayeslimits import studies, validation
from bayeslimits._core.checks import Array
from bayeslimits._core.defaults import METHODS
from bayeslimits._core.messages import sentence, without_advice
from bayeslimits.errors import NoAnswerError, NotApplicableError
from bayeslimits.inference.laplace.coarse_scans import MOST_NUISANCES
from bayeslimits.inference.toys.estimates import is_large
from bayeslimits.inference.toys.regions import checking_fits, suits_batches
from bayeslimits.models.constraints import Free
from bayeslimits.reporting import figures
from bayeslimits.reporting.report.hepdata import record_of
from bayeslimits.reporting.report.result_sections import prior_phrase
from bayeslimits.reporting.report.sections import Content, Illustration, Request, TooCostly
from bayeslimits.reporting.text.prose import Number, Prose, Symbol, counted, pieces, unit_of, with_numbers
from bayeslimits.reporting.text.quoting import INTERVAL_WORDS, is_one_sided, is_search, relation, variable_suffix
from bayeslimits.reporting.text.rounding import level_text, significant
from bayeslimits.reporting.views import View, view_of
from bayeslimits.reporting.views.asymptotic import asymptotic_tables
from bayeslimits.reporting.views.coverage import quoted_percent
from bayeslimits.reporting.views.expected import BANDS, FORM_WORDS, ExpectedView, limit_text
from bayeslimits.reporting.views.impacts import without_figure
from bayeslimits.reporting.views.limits import classical_table
from bayeslimits.reporting.views.priors import PriorsView
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.posterior import numerics_of

_FOR_COVERAGE, _FOR_A_FIT = 10, 100
"""The most nuisances for which a study takes a few seconds: toys in batches, and estimated toys or further fits."""
_WITHOUT_CHAINS = 2000
"""With more nuisances than this, a further fit is long whatever its engine."""
_FOR_A_PROFILE = 1500
"""A profile maximises over all nuisances together, which with more than this takes longer than the other sections."""
_TRUE_VALUES = 8
_MOST_CHECKS = 30
"""The most full fits that may check the toys of a coverage study, where each fit samples its nuisances."""
_INDICATIVE_TOYS, _FULL_TOYS, _FITTED_TOYS = 400, 4000, 50
"""Toys for each true value. At 90% they give coverage to 1.5%, 0.5% and 4%; the last is for toys that are full fits."""
_WIDEST_BELT = 60
"""The most counts in a belt, each of which takes a construction of its own."""
_MOST_NAMES = 6
_CLEAR = 3
"""A correlation of fewer Monte Carlo errors than this may be noise, since a figure shows dozens."""


def _nuisances(likelihood: Likelihood) -> int:
    """The number of nuisances that a study can name."""
    model = likelihood.model
    return sum(names.size for names in model.forward.names.values()) if model.forward else len(model.floating)


def _require_affordable_fit(request: Request, key: str) -> None:
    size = _nuisances(request.likelihood)
    most = _FOR_A_PROFILE if key == "classical" else _WITHOUT_CHAINS
    if request.likelihood.diagnostics.uses_chains and (key == "classical" or not request.model.bins):
        most = _FOR_A_FIT
    if key not in request.full and size > most:
        raise TooCostly(f"it takes at least one more long fit of {size} nuisances")


def _content(request: Request, view: View[Any], paragraph: Prose, caption: str, notes: Iterable[str] = ()) -> Content:
    """A section of a study's figure, tables and notes. The figure is named after the first table."""
    tables = view.tables()
    drawn = Illustration(tables[0].name, caption, view.figure(request.look))
    own = [note for note in view.notes() if note not in request.model.notes]
    return Content((paragraph,), (drawn,), tables, (*own, *notes))


def priors(request: Request) -> Content:
    vary = "priors" in request.full and bool(request.likelihood.model.floating)
    study = studies.prior_sensitivity(request.likelihood, cl=request.level, nuisances=vary)
    has_groups, view = len({row.group for row in study.rows}) > 1, PriorsView(study)
    caption = "The limit under each prior." + " Horizontal lines separate the groups of priors." * has_groups
    reasons = {row.reason: row.prior for row in reversed(study.rows) if row.limit is None}
    notes = (f"No limit for {prior}. {sentence(reason)}" for reason, prior in reversed(reasons.items()))
    verdict = _with_macros(without_advice(view.as_quoted[0].verdict), request.macro("PriorShift"))
    return _content(request, view, verdict, caption, notes)


def _with_macros(verdict: str, macro: str) -> Prose:
    """Give the first percentage in a verdict a macro, so that a note can quote it."""
    parts = pieces(with_numbers(verdict))
    first = next(
        (part for part in parts if isinstance(part, Number) and part.text[:-1].isdigit() and "%" in part.text), None
    )
    return tuple(replace(first, macro=macro) if first and part is first else part for part in parts)


def classical(request: Request) -> Content:
    _require_affordable_fit(request, "classical")
    if request.blind:
        return _expected_cls(request)
    model, rows, reasons = request.likelihood.model, list[validation.Classical](), dict[str, list[str]]()
    for method in METHODS[1:]:
        try:
            rows += validation.classical(model, method)
        except (NotApplicableError, NoAnswerError) as error:
            reasons.setdefault(str(error).removeprefix(method).strip(), []).append(method)
    notes = [f"{', '.join(names)}: {reason}." for reason, names in reasons.items()]
    if not rows:
        raise NotApplicableError(" ".join(notes))
    outcome = replace(request.outcome, classical=tuple(rows))
    caption = "Credible and confidence intervals for ", Symbol(model.parameter.as_quoted), " from the same data."
    drawn = [Illustration("intervals", caption, figures.plot_intervals(outcome, request.level, look=request.look))]
    if any(row.method == "feldman-cousins" for row in rows):
        drawn.append(_belt(request))
    paragraph = (
        "A confidence interval belongs to a procedure that holds the true value in a stated share of repeated "
        "experiments. A credible interval holds it with a stated probability, given these data and the prior."
    )
    remarks = dict.fromkeys(f"{note}." for row in rows for note in row.notes)
    tables = classical_table(request.likelihood, rows), *asymptotic_tables(model.parameter, rows)
    return Content((paragraph,), drawn, tables, tuple(remarks), asides=notes)


def _expected_cls(request: Request) -> Content:
    """The classical figures that need no observed data."""
    model = request.likelihood.model
    request.model.require_bins("an expected CLs limit without data")
    rows = validation.classical(model, "asymptotic-cls")
    paragraph = "These are the limits that asymptotic CLs expects without a signal, from the Asimov data."
    remarks = tuple(dict.fromkeys(f"{note}." for row in rows for note in row.notes))
    return Content((paragraph,), tables=asymptotic_tables(model.parameter, rows, observed=False), notes=remarks)


def _belt(request: Request) -> Illustration:
    """The Feldman-Cousins belt, over the outcomes within about three standard deviations of the observed one."""
    model = request.likelihood.model
    outcomes: Any
    if measurement := model.as_measurement():
        observed, sigma = measurement
        nearest = min(max(observed, model.parameter.lower), model.parameter.upper)
        outcomes = np.linspace(min(observed, nearest) - 2 * sigma, max(observed, nearest) + 3 * sigma, 81)
    else:
        observed = model.require_counts()[0]
        reach = min(round(3 * observed**0.5) + 8, _WIDEST_BELT // 2)
        outcomes = np.arange(max(0, round(observed) - reach), round(observed) + reach + 1)
    belts = {"feldman-cousins": validation.belt(model, outcomes, method="feldman-cousins", level=request.level)}
    axes = figures.plot_belt(outcomes, belts, model.parameter, observed=observed, look=request.look)
    return Illustration("belt", f"The {level_text(request.level)} confidence belt of Feldman and Cousins.", axes)


def coverage(request: Request) -> Content:
    likelihood, is_full = request.likelihood, "coverage" in request.full
    model, size, is_slow = likelihood.model, _nuisances(likelihood), likelihood.diagnostics.uses_chains
    has_toys = size > 0 or bool(model.forward)
    # A central interval would run from one peak to another, and is not what the result quotes.
    has_peaks = any(len(row.summary.shortest_pieces or ()) > 1 for row in request.outcome.beliefs[0].rows)
    interval: Any = likelihood.parameter.limit_side if is_search(likelihood) else "shortest" if has_peaks else "central"
    is_estimated = is_large(model) and interval != "shortest"
    if not is_full and (size > _FOR_A_FIT if is_estimated else is_slow or size > _FOR_COVERAGE):
        raise TooCostly(f"each of its thousands of toys is a fit of {size} nuisances")
    checks = 0 if is_estimated or size <= MOST_NUISANCES else _TRUE_VALUES * checking_fits(model)
    if not is_full and checks > _MOST_CHECKS:
        raise TooCostly(f"checking its toys takes {checks} or more full fits of {size} nuisances")
    takes_fits = not is_estimated and (
        is_slow or (has_toys and (interval == "shortest" or not suits_batches(model, likelihood.centre)))
    )
    if takes_fits and not is_full:
        raise TooCostly("each of its thousands of toys takes a full fit")
    toys = _FITTED_TOYS if takes_fits else _FULL_TOYS if is_full else _INDICATIVE_TOYS
    # The simulated data of a blind analysis were made with these values.
    stated = {name: own.nominal for name, own in model.constraints.items() if isinstance(own, Free)}
    covered = partial(
        validation.coverage,
        model,
        _true_values(request),
        interval=interval,
        level=request.level,
        toys=toys if has_toys else None,
        assume=stated if request.blind else None,
        seed=likelihood.seed,
        progress=request.progress,
    )
    study, others = covered(), []
    # Without bins, each toy of asymptotic CLs is a fit of its own.
    if interval == "upper" and (is_full or model.bins or not has_toys) and not is_estimated:
        with suppress(NotApplicableError, NoAnswerError):
            others.append(covered(method="asymptotic-cls"))
    how: Prose = "computed without toys"
    if study.toys:
        error = Number(significant(100 * study.error.max(), 2, "up") + "%", "CoverageError")
        how = "from ", counted(study.toys, "toy", "CoverageToys"), " at each true value, with errors of up to ", error
    least = Number(quoted_percent(study.worst, study.error[study.coverage.argmin()])[0] + "%", "LeastCoverage")
    verdict = "undercovers" if study.undercovers else "shows no sign of undercoverage" if study.toys else "covers"
    parameter = likelihood.parameter
    paragraph: tuple[Prose, ...] = (
        f"A credible {INTERVAL_WORDS[interval]} need not hold the true value in the stated share of repeats. ",
        (f"Over the true values that were tried, this one {verdict}: its least coverage is ", least, ", ", how, "."),
    )
    if parameter.quoted:
        paragraph += ((" The coverage is the same for ", Symbol(parameter.quoted), "."),)
    caption = f"Coverage of the {level_text(study.level)} credible {INTERVAL_WORDS[interval]} against the true value."
    caption += " That of the asymptotic CLs limit is drawn beside it." * len(others)
    for other in others:
        least = Number(quoted_percent(other.worst, other.error[other.coverage.argmin()])[0] + "%")
        paragraph += ((" That of the asymptotic CLs limit is ", least, ", which is too low" * other.undercovers, "."),)
    return _content(request, view_of([study, *others]), paragraph, caption)


def _true_values(request: Request) -> Array:
    """True values for the coverage study: from the insensitive end to well past the limit, or around a measurement."""
    parameter = request.likelihood.parameter
    low, high = numerics_of(request.posterior).rough_quantile(np.array([0.025, 0.975]))
    reach = max(high - low, 3.0 * parameter.integer)
    values = np.linspace(max(low - reach, parameter.lower), min(high + reach, parameter.upper), _TRUE_VALUES)
    whole = np.unique(np.clip(np.rint(values), np.ceil(values[0]), np.floor(values[-1])))
    return whole if parameter.integer else values


def expected(request: Request) -> Content:
    _require_affordable_fit(request, "expected")
    likelihood, model = request.likelihood, request.model
    if likelihood.kind == "closed" and not is_one_sided(model.parameter):
        raise NotApplicableError("this is a measurement far from the insensitive value, and not a search")
    results = studies.expected_limits(model, assume=request.assume, seed=likelihood.seed, progress=request.progress)
    pairs = [(belief.posterior, level) for belief in request.outcome.beliefs for level in model.study_levels]
    view = ExpectedView(results, observed=[] if request.blind else [own.limit(level) for own, level in pairs])
    first, quoted = results[0], view.as_quoted.result[0]
    medians: list[Prose] = []
    for own, end in [(quoted, variable_suffix(0))] * (quoted is not first) + [(first, "")]:
        quantity, median = own.parameter, Number(limit_text(own, own.median, own.errors[2]), f"ExpectedLimit{end}")
        sign = relation(quantity.limit_side, quantity.integer)
        medians += [", or " * bool(medians), Symbol(quantity), f" {sign} ", median, unit_of(quantity)]
    lead: Prose = "Without a signal, the median expected "
    if request.blind:
        lead = (
            "Without a signal and with ",
            prior_phrase(request),
            f", the median expected {level_text(first.level)} credible ",
        )
    summary = lead, f"{quoted.parameter.limit_side} limit is ", *medians, "."
    source = counted(first.toys, "toy", "ExpectedToys") if first.toys else FORM_WORDS[first.form]
    which = "other nuisances" if first.free_factors else "nuisances"
    drawn = f" In these, the {which} follow their priors." * (_nuisances(likelihood) > len(first.free_factors))
    paragraph = (
        summary,
        " This median and its bands come from ",
        "fits of " * (first.form == "ranked"),
        source,
        ".",
        drawn,
        " Some bands coincide, since the counts are whole numbers."
        * (first.form == "exact" and _has_ties(first.expected)),
    )
    caption = f"The {'observed limit against the ' * (not request.blind)}limits that are expected without a signal."
    content = _content(request, view, paragraph, caption)
    tables = sorted(content.tables, key=lambda table: table.name != "expected-variable-1")
    record = record_of("Expected limits", tables[0], list(BANDS), quoted.parameter, keys=2)
    # The result on a parameter with two sides is an interval, beside which one limit would mislead.
    opening = summary if request.blind or is_one_sided(model.parameter) else ()
    return replace(content, tables=tables, summary=opening, records={"expected.yaml": record})


def _has_ties(limits: Iterable[float]) -> bool:
    return any(math.isclose(low, high, rel_tol=1e-3) for low, high in pairwise(limits))


def impacts(request: Request) -> Content:
    likelihood, is_full = request.likelihood, "impacts" in request.full
    if not _nuisances(likelihood):
        raise NotApplicableError("the model has no named nuisances")
    try:
        _require_affordable_fit(request, "impacts")
    except TooCostly as error:
        if not (drawn := _ranking(request)):
            raise
        aside = f"The changes of the limit itself are left out, since {error}. Ask for them with --full impacts."
        return Content(["The effect of each nuisance is estimated from the posterior's draws."], drawn, asides=[aside])
    refit = is_full or not (likelihood.diagnostics.uses_chains or _nuisances(likelihood) > _FOR_A_FIT)
    study = studies.impacts(likelihood, cl=request.level, refit=refit, progress=request.progress)
    notes, changes = [], without_figure(study)
    for reason in dict.fromkeys(row.reason for row in changes):
        names = ["leaving out " * (row in study.channels) + row.name for row in changes if row.reason == reason]
        listed = ", ".join(names[:_MOST_NAMES]) + ", and others" * (len(names) > _MOST_NAMES)
        notes.append(f"No figure for {listed}: {reason}.")
    if changes and not refit:
        notes.append("The option --full impacts makes those fits.")
    paragraph = (
        "A pull is the distance of a nuisance's posterior mean from its prior mean, in prior standard deviations. "
        "Its impact is the change of the limit when it is fixed."
    )
    caption = "Each nuisance's pull and posterior width, and the change of the limit when it is fixed, with its error."
    content = _content(request, view_of(study, source=likelihood), paragraph, caption)
    return replace(content, figures=[*content.figures, *_ranking(request)], asides=notes)


def _ranking(request: Request) -> list[Illustration]:
    """The figures that take only the draws."""
    try:
        found = studies.ranking(request.likelihood, request.outcome.beliefs[0].draws)
    except NotApplicableError:
        return []
    symbol, look = Symbol(request.likelihood.parameter), request.look
    noise = Number(significant(_CLEAR / request.outcome.beliefs[0].rows[0].arviz.ess ** 0.5, 1, "up"))
    ranked = (
        ("The nuisances, ranked by how far each moves the posterior mean of ", symbol, ". "),
        "The shifts come from draws, and one within about three errors of zero has no sure rank.",
    )
    correlated = (
        ("The posterior correlations of ", symbol, " and the nuisances that rank first or are most correlated. "),
        ("They come from draws, and one of less than about ", noise, " may be noise."),
    )
    return [
        Illustration("ranking", ranked, figures.plot_ranking(found, look=look)),
        Illustration("correlations", correlated, figures.plot_correlations(found, look=look)),
    ]
