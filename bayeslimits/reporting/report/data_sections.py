"""The section on the data: each channel over its stacked samples, and the counts."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslimits import studies
from bayeslimits.errors import NotApplicableError
from bayeslimits.models.base import Model
from bayeslimits.models.counting.templates import FLOOR
from bayeslimits.models.holding import with_fixed
from bayeslimits.reporting import figures
from bayeslimits.reporting.look import Look
from bayeslimits.reporting.report.model_words import data_tables, has_shapes
from bayeslimits.reporting.report.sections import Content, Illustration, Request
from bayeslimits.reporting.report.yields import Yields, yields_of
from bayeslimits.reporting.text.prose import (
    MISSING,
    Number,
    Prose,
    Symbol,
    counted,
    numbers,
    stated,
    unit_of,
)
from bayeslimits.reporting.text.rounding import significant
from bayeslimits.reporting.text.tables import Table
from bayeslimits.studies.stacking.binned import channels_of

_MOST_STACKS = 24
"""The most channels that get a figure, each of which takes about a second and a third of a page."""
_STACKS_IN_THE_TEXT = 4
"""Further ones go to the note's appendix, so that its method still comes early."""


def inputs(request: Request) -> Content:
    content, model = data_of(request.model, yields_of(request)), request.model
    if request.blind:
        return with_stacks(content, with_fixed(model, request.assume) if request.assume else model, None, request.look)
    return with_stacks(content, request.likelihood, request.outcome.beliefs[0].draws, request.look)


def with_stacks(content: Content, fitted: Any, draws: Any, look: Look) -> Content:
    """Open a section with the data over the stacked samples, where the model has any."""
    try:
        found = studies.stacks(fitted, draws)
    except NotApplicableError:
        return content
    drawn, explained = [], dict[str, str]()
    for number, stack in enumerate(found[:_MOST_STACKS], 1):
        subject, _, rest = stack.caption.partition(". ")
        first = explained.setdefault(rest, stack.name)
        caption = stack.caption if first == stack.name else f"{subject}, drawn as for {first}."
        axes = figures.plot_stack(stack, look=look)
        drawn.append(Illustration(f"data-{number}", caption, axes, is_appended=number > _STACKS_IN_THE_TEXT))
    more = [f"The figures show the first {_MOST_STACKS} of {len(found)} channels."] * (len(found) > len(drawn))
    return replace(content, figures=drawn, notes=[*content.notes, *more])


def data_of(model: Model, yields: Yields | None) -> Content:
    tables = [*([_channels_table(model, yields)] if model.bins else []), *data_tables(model)]
    if model.bins:
        return Content([counts_sentence(model)], tables=tables)
    if model.spectra:
        return Content(
            [" ".join(f"The spectrum {own!r}.".replace(f"{own.name}:", f"{own.name} has", 1) for own in model.spectra)],
            tables=tables,
        )
    if model.forward:
        return Content(["The data are part of a PyMC model."], tables=tables)
    return Content([f"The input is: {'; '.join(model.describe())}."], tables=tables)


def counts_sentence(model: Model) -> Prose:
    places = counted(len(model.bins), "bin" if has_shapes(model) else "channel")
    if has_shapes(model):
        places = places, " of ", counted(len(channels_of(model.bins)), "channel")
    if hidden := sum(bin.observed is None for bin in model.bins):
        return "The data are counts in ", places, f"; {hidden} of the counts {'is' if hidden == 1 else 'are'} blind."
    total = math.fsum(model.require_counts())
    return "The data are ", stated(total), f" event{'s' * (total != 1)} in ", places, "."


def _channels_table(model: Model, yields: Yields | None) -> Table:
    parameter = model.parameter
    counts = [MISSING if bin.observed is None else f"{bin.observed:.10g}" for bin in model.bins]
    columns: dict[Prose, list[str]] = {"Observed": counts}
    caption: list[Prose] = ["The observed events."]
    if yields:
        background, signal = (own[:, 0] for own in yields.at(yields.simulator.nominal))
        null: Prose = "Expected for ", Symbol(parameter), " = ", Number(f"{yields.null:g}")
        columns["Background" if model.is_strength else null] = [*map(_events, background)]
        caption = [
            "Observed and expected events",
            ", with the nuisances at their stated values" * bool(model.floating),
            ".",
        ]
        if origins := {factor.origin for factor in yields.factors}:
            how = f"fitted to {'the control regions' if origins == {'control regions'} else 'all the counts'}"
            caption.append(f" Free factors are {'as in the expected limits' if model.is_blind else how}.")
        if model.is_strength:
            columns["Signal"] = [*map(_events, signal / yields.scale)]
            caption += [" The signal is for ", Symbol(parameter), f" = 1{unit_of(parameter)}."]
    caption.append(" A dash marks a blind count." * model.is_blind)
    rows = [(bin.name, *numbers(*cells)) for bin, *cells in zip(model.bins, *columns.values(), strict=True)]
    return Table("channels", tuple(caption), ("Bin" if has_shapes(model) else "Channel", *columns), rows)


def _events(number: float) -> str:
    return MISSING if np.isnan(number) else "0" if math.isclose(number, FLOOR, rel_tol=0.01) else significant(number, 4)
