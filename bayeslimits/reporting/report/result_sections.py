"""The sections that the fit alone gives."""

import platform
import shlex
from collections.abc import Iterable, Iterator
from importlib.metadata import version

import numpy as np

from bayeslimits.errors import NoAnswerError, NotApplicableError
from bayeslimits.formats.saved_result import versions
from bayeslimits.inference.toys.free_factors import nominal_values
from bayeslimits.inference.toys.generate import CountingSimulator
from bayeslimits.models.base import Model
from bayeslimits.reporting import figures
from bayeslimits.reporting.report.methods_paragraph import methods_paragraph
from bayeslimits.reporting.report.model_words import data_tables
from bayeslimits.reporting.report.sections import Content, Illustration, Request
from bayeslimits.reporting.text.digits import Side, SummaryText, limit_of
from bayeslimits.reporting.text.phrases import checks_line, mean_and_sd, p_value_text, prior_words
from bayeslimits.reporting.text.prose import MISSING, Number, Prose, Quantity, Symbol, listing, numbers, unit_of
from bayeslimits.reporting.text.quoting import is_one_sided, is_search, quoted_bounds, relation, variable_suffix
from bayeslimits.reporting.text.rounding import level_text, significant, with_uncertainty
from bayeslimits.reporting.text.tables import Table
from bayeslimits.reporting.views import tables_of
from bayeslimits.reporting.views.impacts import hundredths
from bayeslimits.reporting.views.limits import cross_check_table
from bayeslimits.results.draw_summary import DrawSummary, summarise_draws
from bayeslimits.results.likelihood_curve import STANDARD_RATIO
from bayeslimits.results.summary import Summary
from bayeslimits.studies import goodness_of_fit

_OPPOSITE: dict[Side, Side] = {"upper": "lower", "lower": "upper"}
POOR_FIT = "The model does not fit: repeated data would seldom deviate this much. Check it before you quote a limit."


def result(request: Request) -> Content:
    outcome, posterior, level = request.outcome, request.posterior, request.level
    symbol = Symbol(posterior.parameter)
    shaded = "limit" if is_search(request.likelihood) else "shortest interval"
    caption = "The posterior of ", symbol, f", with the {level_text(level)} credible {shaded} shaded."
    drawn = [Illustration("posterior", caption, figures.plot_posterior(posterior, level, look=request.look))]
    if len(outcome.beliefs) > 1:
        axes = figures.plot_posteriors([belief.posterior for belief in outcome.beliefs], level, look=request.look)
        drawn.append(Illustration("posteriors", ("The posterior of ", symbol, " under each prior."), axes))
    is_poor = outcome.goodness is not None and outcome.goodness.is_poor
    notes = tuple(note for note in outcome.notes if not note.startswith("THE MODEL"))
    paragraphs: list[Prose] = [tuple(_headline(request))]
    errors = [row.summary.errors for belief in outcome.beliefs for row in belief.rows]
    if error := max(max(own.upper_limit or 0.0, own.lower_limit or 0.0) for own in errors):
        quoted = Number(significant(error, 1, "up"), "NumericalError"), unit_of(posterior.parameter)
        paragraphs.append(("The numerical error of any limit on ", symbol, " is at most about ", quoted, "."))
    return Content(paragraphs, drawn, tables_of(outcome), notes, warning=POOR_FIT * is_poor)


def _headline(request: Request) -> Iterator[Prose]:
    """The report's first sentences.

    A rate or a mass keeps its limit even if the likelihood is closed, so that the data do not choose what is quoted.
    """
    parameter = request.likelihood.parameter
    row = next(row for row in request.outcome.beliefs[0].rows if row.summary.level == request.level)
    summary, side, unit = row.summary, parameter.limit_side, unit_of(parameter)
    has_limit = is_one_sided(parameter) and limit_of(summary, side) is not None
    if not has_limit and not summary.shortest_pieces:
        raise NoAnswerError(summary.notes[0])
    yield f"With the {summary.prior} prior, the ", Number(level_text(summary.level), "Level"), " credible "
    if has_limit:
        yield f"{side} limit is ", _inequality(parameter, summary, side, "Limit", parameter.integer)
        for variable, other in row.in_variables:
            if limit_of(other, own := side if variable.rising else _OPPOSITE[side]) is not None:
                macro = f"Limit{variable_suffix(parameter.variables.index(variable))}"
                yield ", or ", _inequality(variable, other, own, macro, False)
        yield "."
    if summary.shortest_pieces and not (has_limit and is_search(request.likelihood)):
        region = Number(SummaryText(summary, parameter.integer).shortest(), "Interval")
        yield " The " * has_limit, "shortest interval for ", Symbol(parameter), " is ", region, unit, "."
        if moments := mean_and_sd(summary):
            mean, sd = moments
            yield " The posterior mean and standard deviation are ", Number(mean, "Mean"), " ± ", Number(sd, "Sd")
            yield unit, "."


def _inequality(quantity: Quantity, summary: Summary, side: Side, macro: str, integer: bool) -> Prose:
    limit = Number(SummaryText(summary, integer).limit(side), macro)
    return Symbol(quantity), f" {relation(side, integer)} ", limit, unit_of(quantity)


def methods(request: Request) -> Content:
    return Content((methods_paragraph(request.posterior),))


def inputs(request: Request) -> Content:
    model = request.likelihood.model
    tables = [_channels_table(model, request.likelihood.width)] if model.bins else data_tables(model)
    if rows := list(model.stated_priors().items()):
        tables.append(Table("nuisances", "The nuisance parameters and their priors.", ("Nuisance", "Prior"), rows))
    priors = [prior_words(belief.posterior.prior) for belief in request.outcome.beliefs]
    # The tables of a counting model say more than the details of its description.
    described = model.describe()[: 1 if model.bins or model.forward else None]
    return Content(tables=tables, facts=[("Model", "; ".join(described)), ("Prior", "; ".join(priors))])


def _channels_table(model: Model, scale: float) -> Table:
    """`scale` is a value of the parameter at which the signal is not lost in the rounding of the background."""
    simulator, parameter, nominal = CountingSimulator(model), model.parameter, nominal_values(model)
    without = simulator.expected(0.0 if model.is_strength else parameter.insensitive_value, nominal)[:, 0]
    columns = {"Observed": np.array(model.require_counts()), "Without signal": without}
    caption: Prose = "Observed and expected events, with nuisances as stated and any free factors fitted."
    if model.is_strength:
        columns["Signal"] = (simulator.expected(scale, nominal)[:, 0] - without) / scale
        caption = caption, " The signal is for ", Symbol(parameter), f" = 1{unit_of(parameter)}."
    rows = [
        (bin.name, *numbers(f"{count:.10g}", *(MISSING if np.isnan(x) else significant(x, 4) for x in yields)))
        for bin, count, *yields in zip(model.bins, *columns.values(), strict=True)
    ]
    return Table("channels", caption, ("Channel", *columns), rows)


def likelihood(request: Request) -> Content:
    found, look = request.likelihood, request.look
    parameter, drawn, notes = found.parameter, [], []
    symbol, unit = Symbol(parameter), unit_of(parameter)
    sentences: list[Prose] = []
    try:
        axes = figures.plot_r_function(found, look=look)
        drawn.append(Illustration("r-function", ("The R-function of ", symbol, ", which needs no prior."), axes))
        sentences += ["The R-function is the likelihood over its value where the experiment is insensitive to ", symbol]
        sentences.append(". Times any prior, it gives that prior's posterior. ")
    except (NotApplicableError, NoAnswerError) as error:
        notes.append(f"No R-function is drawn: {error}.")
    caption = "The likelihood of ", symbol, " as −2 ln L, counted from its minimum."
    drawn.append(Illustration("log-likelihood", caption, figures.plot_log_likelihood(found, look=look)))
    if found.kind == "closed":
        sentences.append("The likelihood is closed: the data all but rule out the insensitive value.")
    elif bounds := quoted_bounds(found):
        places: list[Prose] = [
            (symbol, f" {'>' if side == 'upper' else '<'} ", Number(text, f"SensitivityBound{side.title()}"), unit)
            for side, _, text in bounds
        ]
        sentences += [f"The likelihood is open. R is below {STANDARD_RATIO} for ", listing(places), ". "]
        sentences.append("This sensitivity bound needs no prior, and has no level attached.")
    else:
        sentences.append(f"The likelihood is open, and R does not fall below {STANDARD_RATIO} within the range.")
    return Content((tuple(sentences),), drawn, notes=notes)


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
    caption = "Observed counts against those that the posterior predicts. The excess is in units of a repeat's sd."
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
    installed = {"Python": platform.python_version(), **versions(found), "matplotlib": version("matplotlib")}
    facts = [
        ("Command", shlex.join(request.command) or "none; the report was written from Python"),
        *((("Input", source.path), ("SHA-256", source.sha256)) if source else (("Input", "no single file"),)),
        ("Seed", str(found.seed)),
        ("Engine", found.engine),
        ("Versions", ", ".join(f"{name} {number}" for name, number in installed.items())),
    ]
    return Content(facts=facts)
