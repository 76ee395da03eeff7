"""The sections on what went in: the data, and the size of each systematic uncertainty."""

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslimits import studies
from bayeslimits._core.checks import Array
from bayeslimits._core.defaults import ONE_SIGMA
from bayeslimits.errors import NotApplicableError
from bayeslimits.inference.toys.free_factors import free_factors, with_factors
from bayeslimits.inference.toys.generate import CountingSimulator
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Free, Normal
from bayeslimits.models.counting.templates import FLOOR
from bayeslimits.models.holding import with_fixed
from bayeslimits.reporting import figures
from bayeslimits.reporting.look import Look
from bayeslimits.reporting.report.model_words import data_tables, has_shapes
from bayeslimits.reporting.report.sections import Content, Illustration, Request
from bayeslimits.reporting.text.prose import (
    MISSING,
    Number,
    Prose,
    Symbol,
    counted,
    listing,
    numbers,
    spaced,
    stated,
    unit_of,
    with_numbers,
)
from bayeslimits.reporting.text.rounding import significant
from bayeslimits.reporting.text.tables import Table

_MOST_CHANGES = 10**7
"""The most nuisances times bins for which each nuisance is moved. They take about a second."""
_MOST_STACKS = 24
"""The most channels that get a figure, each of which takes about a second and half a page."""
_MOST_OF_SINGLE_BINS = 8
"""More nuisances of single bins than this would hide the others in a table."""
_NEGLIGIBLE = 1e-6
"""A bin is as good as empty with a smaller share of the signal, or with fewer background events."""
_ROUNDING = 1e-9
"""A yield that changes by less than this share of its bin's total has not changed."""


class Yields:
    """The expected counts of a model with `bins`, as background and signal, with any free factors fitted.

    `scale` is a value of the parameter at which the signal is not lost in the rounding of the background. Unless the
    parameter is a strength, the signal is what that value adds to the counts at the insensitive one.
    """

    def __init__(self, model: Model, scale: float) -> None:
        parameter = model.parameter
        self.has_free = any(isinstance(own, Free) for own in model.constraints.values())
        self.factors = free_factors(model, [parameter.insensitive_value], controls_first=True)
        self.model, self.scale = model, scale
        self.simulator = CountingSimulator(with_factors(model, self.factors))
        self.null = 0.0 if model.is_strength else parameter.insensitive_value

    def at(self, nuisances: Array) -> tuple[Array, Array]:
        """The background and the signal, each of shape (bins, points)."""
        background = self.simulator.expected(self.null, nuisances)
        return background, self.simulator.expected(self.scale, nuisances) - background


def inputs(request: Request) -> Content:
    content, model = data_of(request.model, _yields(request)), request.model
    if request.blind:
        return with_stacks(content, with_fixed(model, request.assume) if request.assume else model, None, request.look)
    return with_stacks(content, request.likelihood, request.outcome.beliefs[0].draws, request.look)


def with_stacks(content: Content, fitted: Any, draws: Any, look: Look) -> Content:
    """Open a section with the data over the stacked samples, where the model has any."""
    try:
        found = studies.stacks(fitted, draws)
    except NotApplicableError:
        return content
    drawn = [
        Illustration(f"data-{number}", stack.caption, figures.plot_stack(stack, look=look))
        for number, stack in enumerate(found[:_MOST_STACKS], 1)
    ]
    more = [f"The figures show the first {_MOST_STACKS} of {len(found)} channels."] * (len(found) > len(drawn))
    return replace(content, figures=drawn, notes=[*content.notes, *more])


def data_of(model: Model, yields: Yields | None) -> Content:
    tables = [_channels_table(model, yields)] if model.bins else data_tables(model)
    if model.bins:
        return Content([counts_sentence(model)], tables=tables)
    if model.spectra:
        return Content(
            [f"The spectrum {own!r}.".replace(f"{own.name}:", f"{own.name} has", 1) for own in model.spectra],
            tables=tables,
        )
    if model.forward:
        return Content(["The data are part of a PyMC model."], tables=tables)
    return Content([f"The input is: {'; '.join(model.describe())}."], tables=tables)


def counts_sentence(model: Model) -> Prose:
    places = counted(len(model.bins), "bin" if has_shapes(model) else "channel")
    if hidden := sum(bin.observed is None for bin in model.bins):
        return "The data are counts in ", places, f", of which {hidden} {'is' if hidden == 1 else 'are'} blind."
    total = math.fsum(model.require_counts())
    return "The data are ", stated(total), f" event{'s' * (total != 1)} in ", places, "."


def _yields(request: Request) -> Yields | None:
    """None if there are no counts, or if they leave a free factor open, whose starting value would mean nothing."""
    if not request.model.bins:
        return None
    found, parameter = request.likelihood, request.model.parameter
    scale = found.width if request.model.is_strength else min(found.centre + found.width, parameter.upper)
    with suppress(NotApplicableError):
        return Yields(found.model, scale)
    return None


def _channels_table(model: Model, yields: Yields | None) -> Table:
    parameter = model.parameter
    counts = [MISSING if bin.observed is None else f"{bin.observed:.10g}" for bin in model.bins]
    columns: dict[Prose, list[str]] = {"Observed": counts}
    caption: list[Prose] = ["The observed events."]
    if yields:
        background, signal = (own[:, 0] for own in yields.at(yields.simulator.nominal))
        null: Prose = "Expected for ", Symbol(parameter), " = ", Number(f"{yields.null:g}")
        columns["Background" if model.is_strength else null] = [*map(_events, background)]
        caption = ["Observed and expected events, with the nuisances at their stated values."]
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


def systematics(request: Request) -> Content:
    return systematics_of(request.model, _yields(request))


def systematics_of(model: Model, yields: Yields | None) -> Content:
    if not (priors := model.stated_priors()):
        return Content()
    if yields is None or len(priors) * len(model.bins) > _MOST_CHANGES:
        lead = "Each uncertainty is a nuisance parameter, whose prior states its size."
        return Content([lead], tables=[priors_table([*priors.items()])])
    names, changes = list(yields.simulator.constraints), _changes(yields)
    sizes, is_single = np.nan_to_num(np.abs(changes)).max(axis=1), np.isin(names, _of_single_bins(model))
    is_own = is_single & (is_single.sum() > _MOST_OF_SINGLE_BINS)
    standard, meaning = _standard_priors(model)
    has_bins, rows = len(model.bins) > 1, list[tuple[Prose, ...]]()
    for k in (k for k in np.argsort(-sizes[:2].max(axis=0), kind="stable").tolist() if not is_own[k]):
        background, signal = (", ".join(map(_percent, changes[i, :, k])) if sizes[i, k] else MISSING for i in (0, 1))
        largest = [_percent(sizes[2, k], "") if sizes[2, k] else MISSING] * has_bins
        prior = "normal" if names[k] in standard else with_numbers(priors[names[k]])
        rows.append((names[k], prior, *numbers(signal, background, *largest)))
    noun, symbol = "bin" if has_shapes(model) else "channel", Symbol(model.parameter)
    caption: list[Prose] = [
        "The change of the signal and of the background when one nuisance moves down, and then up, by one standard "
        "deviation of its prior" + f", summed over the {noun}s in which it acts" * has_bins + ".",
        f" The last column has the largest change of either in one {noun}." * (len(model.bins) > 1),
        meaning,
        " A free factor has no such size." * yields.has_free,
        " A question mark stands where a count would be negative." * bool(np.isnan(changes[:2]).any()),
    ]
    if not model.is_strength:
        null, scale = numbers(f"{yields.null:g}", f"{yields.scale:.3g}")
        caption += [
            " The background is all that is expected for ",
            symbol,
            " = ",
            null,
            ", and the signal what ",
            symbol,
        ]
        caption += [" = ", scale, " adds."]
    header = "Nuisance", "Prior", "Signal", "Background", *["Largest"] * (len(model.bins) > 1)
    largest_ones = list(_largest(names, sizes * ~is_single))
    lead = (
        f"Summed over the {noun}s that it affects, the largest uncertainty " if has_bins else "The largest uncertainty "
    )
    aside = ", apart from those of single bins" * bool(is_single.any())
    sentences: list[Prose] = [(lead, listing(largest_ones), aside, ".")] * bool(largest_ones)
    if is_own.any():
        median, most = numbers(*(_percent(x, "") for x in np.quantile(sizes[0, is_own], [0.5, 1])))
        own = counted(int(is_own.sum()), "nuisance parameter"), " act on one bin each, as statistical errors do,"
        sentences.append(
            (
                own,
                " and are not listed. They change that bin's background by ",
                median,
                " in the median, and by up to ",
                most,
                ".",
            )
        )
    tables = [Table("nuisances", tuple(caption), header, rows)] * bool(rows)
    return Content([spaced(sentences)] * bool(sentences), tables=tables)


def _of_single_bins(model: Model) -> list[str]:
    """The constrained nuisances that act on one bin of a histogram."""
    channels = [bin.name.rpartition("[")[0] if bin.name.endswith("]") else bin.name for bin in model.bins]
    widths = Counter(channels)
    reaches = {name: model.reach_of(name) for name, own in model.constraints.items() if not isinstance(own, Free)}
    return [name for name, bins in reaches.items() if len(bins) == 1 and widths[channels[min(bins)]] > 1]


def priors_table(rows: list[tuple[str, str]]) -> Table:
    typeset = [(name, with_numbers(prior)) for name, prior in rows]
    return Table("nuisances", "The nuisance parameters and their priors.", ("Nuisance", "Prior"), typeset)


def _changes(yields: Yields) -> Array:
    """Shape (3, down and up, nuisances): the shares by which the background, the signal and the worst bin change."""
    simulator = yields.simulator
    size, nominal = len(simulator.constraints), simulator.nominal
    changes, start = np.zeros((3, 2, size)), yields.at(nominal)
    total = np.abs(start[0]) + np.abs(start[1])
    for side, sign in enumerate((-1, 1)):
        ends = simulator.at_quantiles(np.full((size, 1), (1 + sign * ONE_SIGMA) / 2))
        for part, (before, after) in enumerate(
            zip(start, yields.at(np.where(np.eye(size), ends, nominal)), strict=True)
        ):
            acts = ~(np.abs(after - before) <= _ROUNDING * total)
            acts &= np.abs(before) > _NEGLIGIBLE * (np.abs(before).sum() if part else 1.0)
            with np.errstate(all="ignore"):
                summed = ((after - before) * acts).sum(axis=0) / (np.abs(before) * acts).sum(axis=0)
                worst = np.where(acts, np.abs(after / before - 1), 0).max(axis=0)
            # Where a count would be negative, a change has no size.
            changes[part, side] = np.where(acts.any(axis=0), np.where(np.isfinite(summed), summed, np.nan), 0.0)
            changes[2, side] = np.fmax(changes[2, side], worst)
    return changes


def _percent(share: float, sign: str = "+") -> str:
    if np.isnan(share):
        return "?"
    text = significant(float(f"{100 * share:.2g}"), 2) if abs(share) >= 0.001 else f"{100 * share:z.2f}"
    return "0" if not float(text) else f"{sign * bool(share > 0)}{text}%"


def _largest(names: list[str], sizes: Array) -> Iterator[Prose]:
    for part, what in ((1, "signal"), (0, "background")):
        if size := float(sizes[part].max()):
            figure = Number(_percent(size, ""), f"Largest{what.title()}Uncertainty")
            yield f"on the {what} is ", figure, f" ({names[sizes[part].argmax()]})"


def _standard_priors(model: Model) -> tuple[set[str], str]:
    """The nuisances whose priors a table can call just `normal`, and the sentence that explains that word."""
    normals = {name: own for name, own in model.constraints.items() if isinstance(own, Normal)}
    units = {
        name: own.upper
        for name, own in normals.items()
        if (own.mean, own.sd, own.sd_below, own.lower) == (0, 1, None, -own.upper)
    }
    cuts = " or ".join(f"±{end:g}" for end in sorted(set(units.values()) - {math.inf}))
    cut = f", and {'any cut lies' if math.inf in units.values() else 'is cut'} at {cuts}" * bool(cuts)
    return set(units), f" A prior that is just called normal has mean 0 and width 1{cut}." * bool(units)
