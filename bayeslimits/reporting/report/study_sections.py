"""The sections that need a study of their own, and how much of each a report affords by default."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayeslimits import studies, validation
from bayeslimits._core.checks import Array
from bayeslimits._core.defaults import METHODS
from bayeslimits.errors import NoAnswerError, NotApplicableError
from bayeslimits.inference.toys.regions import suits_batches
from bayeslimits.reporting import figures
from bayeslimits.reporting.report.sections import Content, Illustration, Request, TooCostly
from bayeslimits.reporting.text.prose import Number, Prose, Symbol, counted, spaced, unit_of
from bayeslimits.reporting.text.quoting import INTERVAL_WORDS, is_one_sided, is_search
from bayeslimits.reporting.text.rounding import level_text, significant
from bayeslimits.reporting.views import View, view_of
from bayeslimits.reporting.views.asymptotic import asymptotic_tables
from bayeslimits.reporting.views.coverage import quoted_percent
from bayeslimits.reporting.views.expected import FORM_WORDS, limit_text
from bayeslimits.reporting.views.impacts import without_figure
from bayeslimits.reporting.views.limits import classical_table
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.posterior import numerics_of

_FOR_COVERAGE, _FOR_A_FIT = 10, 100
"""The most nuisances for which a study takes a few seconds: toys for coverage, and any further fit."""
_WITHOUT_CHAINS = 2000
"""With more nuisances than this, a further fit is long whatever its engine."""
_TRUE_VALUES = 8
_INDICATIVE_TOYS, _FULL_TOYS, _FITTED_TOYS = 400, 4000, 50
"""Toys for each true value. At 90% they give coverage to 1.5%, 0.5% and 4%; the last is for toys that are full fits."""
_WIDEST_BELT = 60
"""The most counts in a belt, each of which takes a construction of its own."""
_MOST_NAMES = 6


def _nuisances(likelihood: Likelihood) -> int:
    """The number of nuisances that a study can name."""
    model = likelihood.model
    return sum(names.size for names in model.forward.names.values()) if model.forward else len(model.floating)


def _require_affordable_fit(request: Request, key: str) -> None:
    size = _nuisances(request.likelihood)
    most = _FOR_A_FIT if request.likelihood.diagnostics.uses_chains else _WITHOUT_CHAINS
    if key not in request.full and size > most:
        raise TooCostly(f"it takes at least one more long fit of {size} nuisances")


def _content(request: Request, view: View[Any], paragraph: Prose, caption: str, notes: Iterable[str] = ()) -> Content:
    """A section of a study's figure, tables and notes. The figure is named after the first table."""
    tables = view.tables()
    drawn = Illustration(tables[0].name, caption, view.figure(request.look))
    return Content((paragraph,), (drawn,), tables, (*view.notes(), *notes))


def priors(request: Request) -> Content:
    vary = "priors" in request.full and bool(request.likelihood.model.floating)
    study = studies.prior_sensitivity(request.likelihood, cl=request.level, nuisances=vary)
    caption = "The limit under each prior. Horizontal lines separate the groups of priors."
    reasons = {row.reason: row.prior for row in reversed(study.rows) if row.limit is None}
    notes = (f"No limit for {prior}: {reason}." for reason, prior in reversed(reasons.items()))
    return _content(request, view_of(study), _with_macros(study.verdict, "PriorShift"), caption, notes)


def _with_macros(verdict: str, macro: str) -> Prose:
    """Give the first percentage in a verdict a macro, so that a note can quote it."""
    words: list[Any] = verdict.split(" ")
    if place := next((place for place, word in enumerate(words) if word[:-1].isdigit() and word[-1] == "%"), 0):
        words[place] = Number(words[place], macro)
    return spaced(words)


def classical(request: Request) -> Content:
    _require_affordable_fit(request, "classical")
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
    caption = "Credible and confidence intervals for ", Symbol(model.parameter), " from the same data."
    drawn = [Illustration("intervals", caption, figures.plot_intervals(outcome, request.level, look=request.look))]
    if any(row.method == "feldman-cousins" for row in rows):
        drawn.append(_belt(request))
    paragraph = (
        "A confidence interval belongs to a procedure that holds the true value in a stated share of repeated "
        "experiments. A credible interval holds it with a stated probability, given these data and the prior."
    )
    remarks = dict.fromkeys(f"{note}." for row in rows for note in row.notes)
    tables = classical_table(request.likelihood, rows), *asymptotic_tables(model.parameter, rows)
    return Content((paragraph,), drawn, tables, (*remarks, *notes))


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
    if not is_full and (is_slow or size > _FOR_COVERAGE):
        raise TooCostly(f"each of its thousands of toys is a fit of {size} nuisances")
    has_toys = size > 0 or bool(model.forward)
    takes_fits = is_slow or (has_toys and not suits_batches(model, likelihood.centre))
    if takes_fits and not is_full:
        raise TooCostly("each of its thousands of toys takes a full fit")
    toys = _FITTED_TOYS if takes_fits else _FULL_TOYS if is_full else _INDICATIVE_TOYS
    interval = likelihood.parameter.limit_side if is_search(likelihood) else "central"
    covered = partial(
        validation.coverage,
        model,
        _true_values(request),
        interval=interval,
        level=request.level,
        toys=toys if has_toys else None,
        seed=likelihood.seed,
        workers=None if is_full else 1,
        progress=request.progress if is_full else None,
    )
    study, others = covered(), []
    # Without bins, each toy of asymptotic CLs is a fit of its own.
    if interval == "upper" and (is_full or model.bins or not has_toys):
        with suppress(NotApplicableError, NoAnswerError):
            others.append(covered(method="asymptotic-cls"))
    how: Prose = "computed without toys"
    if study.toys:
        error = Number(significant(100 * study.error.max(), 2, "up") + "%", "CoverageError")
        how = "from ", counted(study.toys, "toy", "CoverageToys"), " at each true value, with errors of up to ", error
    least = Number(quoted_percent(study.worst, study.error[study.coverage.argmin()])[0] + "%", "LeastCoverage")
    verdict = "undercovers" if study.undercovers else "shows no sign of undercoverage" if study.toys else "covers"
    paragraph = (
        f"A credible {INTERVAL_WORDS[interval]} need not hold the true value in the stated share of repeats. ",
        (f"Over the true values that were tried, this one {verdict}: its least coverage is ", least, ", ", how, "."),
    )
    caption = f"Coverage of the {level_text(study.level)} credible {INTERVAL_WORDS[interval]} against the true value."
    caption += " That of the asymptotic CLs limit is drawn beside it." * len(others)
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
    likelihood, workers = request.likelihood, None if "expected" in request.full else 1
    model, parameter = likelihood.model, likelihood.parameter
    if likelihood.kind == "closed" and not is_one_sided(parameter):
        raise NotApplicableError("this is a measurement far from the insensitive value, and not a search")
    results = studies.expected_limits(model, seed=likelihood.seed, workers=workers, progress=request.progress)
    pairs = [(belief.posterior, level) for belief in request.outcome.beliefs for level in model.study_levels]
    observed = [posterior.limit(level) for posterior, level in pairs]
    first, side = results[0], parameter.limit_side
    median = Number(limit_text(first, first.median, first.errors[2]), "ExpectedLimit")
    averaged = bool(_nuisances(likelihood))
    source = counted(first.toys, "toy", "ExpectedToys") if first.toys else FORM_WORDS[first.form]
    paragraph = (
        (f"Without a signal, the median expected {side} limit on ", Symbol(parameter), " is ", median),
        (unit_of(parameter), ", from ", source, "." + " The nuisances are drawn from their priors." * averaged),
    )
    caption = "The observed limit against the limits that are expected without a signal."
    return _content(request, view_of(results, observed=observed), paragraph, caption)


def impacts(request: Request) -> Content:
    likelihood, is_full = request.likelihood, "impacts" in request.full
    if not _nuisances(likelihood):
        raise NotApplicableError("the model has no named nuisances")
    _require_affordable_fit(request, "impacts")
    refit, workers = is_full or not likelihood.diagnostics.uses_chains, None if is_full else 1
    study = studies.impacts(likelihood, cl=request.level, refit=refit, workers=workers, progress=request.progress)
    notes, changes = [], without_figure(study)
    for reason in dict.fromkeys(row.reason for row in changes):
        names = [row.name for row in changes if row.reason == reason]
        listed = ", ".join(names[:_MOST_NAMES]) + ", and others" * (len(names) > _MOST_NAMES)
        notes.append(f"No figure for {listed}: {reason}.")
    if changes and not refit:
        notes.append("The option --full impacts makes those fits.")
    paragraph = (
        "A pull is the distance of a nuisance's posterior mean from its prior mean, in prior standard deviations. "
        "Its impact is the change of the limit when it is fixed."
    )
    return _content(request, view_of(study), paragraph, "Pulls and impacts.", notes)
