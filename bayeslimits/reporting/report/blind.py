"""A report on a blind analysis, in which simulated data stand in for the observed ones."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from bayeslimits.errors import NotApplicableError
from bayeslimits.inference.toys.free_factors import with_factors
from bayeslimits.inference.toys.generate import CountingSimulator, simulator_of
from bayeslimits.inference.toys.true_values import true_factors
from bayeslimits.models.base import Model
from bayeslimits.reporting.report.result_sections import limit_clause
from bayeslimits.reporting.report.sections import Content, Maker, Request
from bayeslimits.reporting.text.prose import Number, Prose
from bayeslimits.reporting.text.rounding import level_text


def stand_in(model: Model, assume: Mapping[str, float] | None, seed: int) -> Model:
    """The model with the counts that it expects without a signal, or for a list of events with one toy."""
    value = model.parameter.insensitive_value
    stated = with_factors(model, true_factors(model, [value], controls_first=True, assume=assume))
    if model.bins:
        return stated.with_observed(CountingSimulator(stated).asimov(value).tolist())
    toys = simulator_of(stated).toys(value, 1, np.random.default_rng(seed), from_priors=False)
    return stated.with_observed(toys.observed[:, 0].tolist())


def blind_makers(makers: Mapping[str, Maker]) -> dict[str, Maker]:
    """The sections of a blind report, from those of an ordinary one."""
    simulated = {key: _of_stand_in(makers[key]) for key in ("impacts", "priors", "likelihood", "coverage", "draws")}
    return {**makers, **simulated, "result": _result, "fit": _fit}


def _words(request: Request) -> str:
    if request.model.bins:
        return "Asimov data, the counts that are expected without a signal"
    return "one simulated experiment without a signal, which fluctuates as real data would"


def _result(request: Request) -> Content:
    level = Number(level_text(request.level), "Level")
    limit = limit_clause(request, "SimulatedLimit")
    simulated: Prose = ("For ", _words(request), ", the ", level, " credible ", limit, ".") if limit else ()
    lead = "The analysis is blind, so there is no observed limit."
    return Content([lead, simulated] if simulated else [(lead, " The level is ", level, ".")])


def _fit(_: Request) -> Content:
    raise NotApplicableError("the analysis is blind")


def _of_stand_in(make: Maker) -> Callable[[Request], Content]:
    def made(request: Request) -> Content:
        content = make(request)
        return replace(
            content, paragraphs=[f"In place of the data, this section uses {_words(request)}.", *content.paragraphs]
        )

    return made
