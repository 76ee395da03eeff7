"""Everything that a run with two parameters reports, gathered before any of it is shown."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

from bayeslimits._core import notebook
from bayeslimits._core.checks import listed
from bayeslimits._core.messages import sentence
from bayeslimits.errors import NoAnswerError, NotApplicableError
from bayeslimits.priors import Flat
from bayeslimits.results.surface.posterior import JointPosterior
from bayeslimits.results.surface.regions import Region
from bayeslimits.results.surface.surface import Surface
from bayeslimits.studies.goodness import GoodnessOfFit, goodness_of_fit
from bayeslimits.studies.outcome import POOR_FIT, Outcome, summarise


@dataclass(frozen=True, eq=False)
class JointBelief:
    """The results under one prior. A region or a correlation that is refused is missing, and a note says why."""

    posterior: JointPosterior[Surface]
    marginals: tuple[Outcome, ...]
    regions: tuple[Region, ...]
    correlation: tuple[float, float] | None


@dataclass(frozen=True, eq=False)
class JointOutcome:
    """The result of `summarise_surface`.

    Attributes
    ----------
    surface : Surface
        The fit.
    beliefs : tuple of JointBelief
        For each prior, its posterior, the outcome of each marginal, a region for each level and the correlation.
    goodness : GoodnessOfFit or None
        Under flat priors. None if the model is not at hand, or has no such check.
    notes : tuple of str
        Conventions and warnings, as sentences.
    """

    _repr_html_ = notebook.html_of

    surface: Surface
    beliefs: tuple[JointBelief, ...]
    goodness: GoodnessOfFit | None
    notes: tuple[str, ...]


def summarise_surface(surface: Surface, methods: Iterable[str] = ("bayes",)) -> JointOutcome:
    """Compute all that `bayeslimits run` reports for two parameters, for the model's priors and levels.

    Parameters
    ----------
    surface : Surface
        A fit or a saved result.
    methods : iterable of str
        Only `bayes` applies. `all` adds a note that says so.

    Returns
    -------
    JointOutcome
        The regions, the marginals with ArviZ's cross-check of them, the goodness of fit and the notes.
    """
    model, asked = surface.model, listed(methods)
    for method in (method for method in asked if method not in ("bayes", "all")):
        raise model.needs_one(f"the method {method}")
    notes = [*model.notes, *[sentence(str(model.needs_one("every classical method")))] * ("all" in asked)]
    beliefs = tuple(_belief(surface.posterior(prior), notes) for prior in model.priors)
    goodness = None
    if curve := surface.source.curve():
        with suppress(NotApplicableError):
            goodness = goodness_of_fit(curve, curve.posterior(Flat()).draws(seed=surface.seed))
    notes += [POOR_FIT] * bool(goodness and goodness.is_poor)
    return JointOutcome(surface, beliefs, goodness, tuple(dict.fromkeys(notes)))


def _belief(posterior: JointPosterior[Surface], notes: list[str]) -> JointBelief:
    model, marginals, regions, correlation = posterior.surface.model, [], [], None
    for name in model.names:
        own = posterior.marginal(name)
        marginals.append(summarise(replace(own.likelihood, model=replace(own.likelihood.model, priors=(own.prior,)))))
        notes += [f"{name}: {note}" for note in marginals[-1].notes]
    for level in model.levels:
        try:
            regions.append(posterior.region(level))
        except NoAnswerError as error:
            notes.append(sentence(str(error)))
    try:
        correlation = posterior.correlation()
    except NoAnswerError as error:
        notes.append(sentence(f"there is no correlation, since {error}"))
    return JointBelief(posterior, tuple(marginals), tuple(regions), correlation)
