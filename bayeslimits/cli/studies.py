"""The commands that study one input: `priors`, `expected` and `impacts`."""

from argparse import Namespace
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

from bayeslimits import studies
from bayeslimits.cli.inputs import adjusted, assumed, fit_options, fitted, model_of, number, read
from bayeslimits.cli.outputs import check_destinations, emit
from bayeslimits.cli.streams import progress
from bayeslimits.errors import NoAnswerError
from bayeslimits.formats.blinding import with_counts
from bayeslimits.inference.fit import fit
from bayeslimits.models.base import Model
from bayeslimits.models.counting.description import Counting
from bayeslimits.reporting.render.terminal import facts, model_facts, notes_block
from bayeslimits.reporting.views import study_text
from bayeslimits.reporting.views.as_json import likelihood_json, model_json
from bayeslimits.results.likelihood import Likelihood


def priors(options: Namespace) -> None:
    check_destinations(options)
    likelihood = _likelihood(options)
    asked = likelihood.model.priors if options.prior else None
    extras = {"nuisances": options.nuisances, "power_scaling": options.power_scaling}
    results = tuple(studies.prior_sensitivity(likelihood, asked, cl, **extras) for cl in likelihood.model.levels)
    rows = [row for result in results for row in study_text.sensitivity_rows(result)]
    content = likelihood_json(likelihood) | {"verdict": results[0].verdict, "results": rows}
    parts = [part for result in results for part in study_text.sensitivity_parts(result)]
    _emit(options, likelihood.model, results, content, parts)


def expected(options: Namespace) -> None:
    check_destinations(options)
    model = model_of(options)
    if options.blind and isinstance(model, Counting):
        # A saved result holds its counts.
        bins = model.bins
        model = with_counts(model, lambda position: bins[position].observed, blind=True)
    results = studies.expected_limits(
        model,
        signal=None if options.signal is None else number(options, "signal"),
        toys=options.toys,
        asimov=options.asimov,
        assume=assumed(options),
        workers=options.scheduler or options.workers,
        progress=progress,
        **fit_options(options),
    )
    observed, notes = _observed(model, options) if not options.blind else ([None] * len(results), [])
    content = model_json(model) | {"results": study_text.expected_rows(results, observed)}
    parts, plotted = study_text.expected_parts(results, observed), (results, [seen and seen[0] for seen in observed])
    _emit(options, model, results, content, parts, notes, plotted)


def _observed(model: Model, options: Namespace) -> tuple[list[tuple[float, float] | None], list[str]]:
    cases = list(product(model.priors, model.study_levels))
    if isinstance(model, Counting) and any(bin.observed is None for bin in model.bins):
        return [None] * len(cases), []
    try:
        likelihood = fit(model, levels=model.study_levels, progress=progress, **fit_options(options))
        return [likelihood.posterior(prior).limit(cl) for prior, cl in cases], []
    except NoAnswerError as error:
        return [None] * len(cases), [f"There is no observed limit: {error}."]


def impacts(options: Namespace) -> None:
    check_destinations(options)
    likelihood = _likelihood(options)
    cases = product(likelihood.model.priors, likelihood.model.levels)
    results = tuple(studies.impacts(likelihood, *case, fix_at=options.fix_at, progress=progress) for case in cases)
    content = likelihood_json(likelihood) | {"results": [study_text.impacts_row(result) for result in results]}
    parts = [part for result in results for part in study_text.impacts_parts(result)]
    _emit(options, likelihood.model, results, content, parts)


def _likelihood(options: Namespace) -> Likelihood:
    """Fitted for the study's levels alone."""
    found = read(options.file, options)
    levels = adjusted(found.model if isinstance(found, Likelihood) else found, options).study_levels
    return fitted(found, Namespace(**vars(options) | {"cl": levels}))


def _emit(
    options: Namespace,
    model: Model,
    results: Sequence[Any],
    content: dict[str, Any],
    parts: list[Any],
    more: Iterable[str] = (),
    plotted: object = None,
) -> None:
    notes = list(dict.fromkeys([*model.notes, *(note for result in results for note in result.notes), *more]))
    emit(
        options,
        lambda: content | {"notes": notes},
        lambda: [facts(model_facts(model)), *parts, notes_block(notes)],
        plotted or results,
    )
