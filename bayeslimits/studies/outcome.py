"""Everything that a run reports, gathered before any of it is shown."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from bayeslimits._core import notebook
from bayeslimits._core.checks import listed
from bayeslimits._core.defaults import METHODS
from bayeslimits._core.messages import sentence
from bayeslimits.errors import InputError, NoAnswerError, NotApplicableError, unknown
from bayeslimits.priors.change_of_variable import Variable
from bayeslimits.results.arviz_check import ArvizSummary, cross_check
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.posterior import Posterior
from bayeslimits.results.summary import Summary
from bayeslimits.results.surface.surface import Surface
from bayeslimits.studies.binding_bounds import binding_bounds
from bayeslimits.studies.goodness import GoodnessOfFit, goodness_of_fit

if TYPE_CHECKING:
    import xarray as xr

    from bayeslimits.classical.base import Classical

POOR_FIT = "THE MODEL DOES NOT FIT: repeated data would seldom deviate this much. Check it before you quote."


@dataclass(frozen=True)
class Credible:
    """One prior at one level: the curve's figures, ArviZ's, and the figures in each other variable."""

    summary: Summary
    arviz: ArvizSummary
    in_variables: tuple[tuple[Variable, Summary], ...]


@dataclass(frozen=True, eq=False)
class Belief:
    """The results under one prior."""

    posterior: Posterior
    draws: xr.DataTree
    rows: tuple[Credible, ...]
    bayes_factor: float | None


@dataclass(frozen=True, eq=False)
class Outcome:
    """The result of `summarise`: all that a run reports.

    Attributes
    ----------
    likelihood : Likelihood
        The fit.
    methods : tuple of str
        The methods that were tried.
    beliefs : tuple of Belief
        For each prior, its posterior, its draws and a row for each level.
    classical : tuple of Classical
        A row for each classical method and level.
    goodness : GoodnessOfFit or None
        None if the model has no such check, or `bayes` is not among the methods.
    notes : tuple of str
        Conventions and warnings, as sentences.
    """

    _repr_html_ = notebook.html_of

    likelihood: Likelihood
    methods: tuple[str, ...]
    beliefs: tuple[Belief, ...]
    classical: tuple[Classical, ...]
    goodness: GoodnessOfFit | None
    notes: tuple[str, ...]


def summarise(likelihood: Likelihood, methods: Iterable[str] = ("bayes",), *, bayes_factor: bool = False) -> Outcome:
    """Compute all that `bayeslimits run` reports, for the model's priors and levels.

    Parameters
    ----------
    likelihood : Likelihood
        A fit or a saved result.
    methods : iterable of str
        `bayes` and any classical methods. `all` stands for every method that applies, with a note on each other one.
    bayes_factor : bool
        Also compute each prior's Bayes factor.

    Returns
    -------
    Outcome
        The intervals, ArviZ's cross-check of them, the goodness of fit and the notes.

    Examples
    --------
    >>> import bayeslimits as bl
    >>> outcome = summarise(bl.fit(bl.Poisson(3), levels=[0.9]), ["bayes", "garwood"])
    >>> round(outcome.beliefs[0].rows[0].summary.upper_limit, 2), round(outcome.classical[0].upper_limit, 2)
    (6.68, 6.68)
    """
    if isinstance(likelihood, Surface):
        raise NotApplicableError("this is a surface of two parameters; use summarise_surface")
    asked = listed(methods)
    for method in set(asked) - {*METHODS, "all"}:
        raise unknown("method", method, [*METHODS, "all"])
    chosen = METHODS if "all" in asked else tuple(dict.fromkeys(asked))
    model, notes = likelihood.model, list(likelihood.model.notes)
    priors = model.priors if "bayes" in chosen else ()
    beliefs = tuple(_belief(likelihood, likelihood.posterior(prior), bayes_factor, notes) for prior in priors)
    notes += binding_bounds(beliefs[0].posterior, beliefs[0].draws, max(model.levels)) if beliefs else []
    classical = _classical(likelihood, [method for method in chosen if method != "bayes"], asked, notes)
    try:
        goodness = goodness_of_fit(likelihood, beliefs[0].draws) if beliefs else None
    except NotApplicableError:
        goodness = None
    if goodness and goodness.is_poor:
        notes.append(POOR_FIT)
    return Outcome(likelihood, chosen, beliefs, classical, goodness, tuple(dict.fromkeys(notes)))


def _belief(likelihood: Likelihood, posterior: Posterior, bayes_factor: bool, notes: list[str]) -> Belief:
    levels = likelihood.model.levels
    summaries = [posterior.summary(level) for level in levels]
    draws, checks = cross_check(posterior, levels, likelihood.seed)
    others: list[list[tuple[Variable, Summary]]] = [[] for _ in levels]
    for variable in likelihood.parameter.variables:
        try:
            reexpressed = posterior.in_terms_of(variable)
            for own, summary in zip(others, [reexpressed.summary(level) for level in levels], strict=True):
                own.append((variable, summary))
                notes += [sentence(f"for {variable.name}, {note}") for note in summary.notes]
        except (InputError, NoAnswerError) as error:
            notes.append(sentence(f"no intervals in {variable.name}: {error}"))
    notes += [sentence(note) for summary in summaries for note in summary.notes]
    rows = tuple(map(Credible, summaries, checks, map(tuple, others)))
    return Belief(posterior, draws, rows, likelihood.bayes_factor(posterior.prior) if bayes_factor else None)


def _classical(
    likelihood: Likelihood, methods: list[str], asked: Sequence[str], notes: list[str]
) -> tuple[Classical, ...]:
    if not methods:
        return ()
    from bayeslimits.classical.methods import classical

    rows: list[Classical] = []
    for method in methods:
        try:
            rows += classical(likelihood.model, method, likelihood.model.levels)
        except (NotApplicableError, NoAnswerError) as error:
            if method in asked:
                raise
            notes.append(sentence(str(error)))
    notes += [sentence(note) for row in rows for note in row.notes]
    return tuple(rows)
