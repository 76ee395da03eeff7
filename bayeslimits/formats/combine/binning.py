"""From a card's model with one count for each channel to the model with one for each bin of its templates."""

import math
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits._core.messages import some
from bayeslimits.errors import InputError
from bayeslimits.formats.combine.mc_statistics import BinNuisances, Process
from bayeslimits.formats.combine.morphs import morph_of
from bayeslimits.formats.combine.shape_channels import ShapeChannels
from bayeslimits.formats.combine.shape_lines import Template
from bayeslimits.models.counting.card_merging import starting_value
from bayeslimits.models.counting.data import Sample
from bayeslimits.models.counting.description import Counting
from bayeslimits.models.counting.effects import Effect, Scale, spread
from bayeslimits.models.counting.formula import Formula
from bayeslimits.models.counting.templates import Floor
from bayeslimits.models.structure import Bin


def bins_by_channel(shapes: ShapeChannels) -> list[range]:
    """The positions of each channel's bins."""
    ends = accumulate(map(shapes.size, range(len(shapes.header.channels))), initial=0)
    return [range(*pair) for pair in pairwise(ends)]


def binned(model: Counting, shapes: ShapeChannels) -> Counting:
    """Spread each column over its template's bins, where it keeps its factors and gains the effects of templates."""
    if not shapes.members:
        return model
    bins = bins_by_channel(shapes)
    # In a channel with templates, a column without one has been removed.
    own_bins = [
        bins[column.bin] if position in shapes.nominal or column.bin not in shapes.members else range(0)
        for position, column in enumerate(model.samples)
    ]
    places = [tuple(range(*pair)) for pair in pairwise(accumulate(map(len, own_bins), initial=0))]
    yields = np.repeat(model.nominal_yields, list(map(len, own_bins)))
    effects: list[Effect] = [spread(effect, places) for effect in (*model.effects, *shapes.rate_effects)]
    statistics, factors, longest = BinNuisances(), _starting_factors(model), max(map(len, bins))
    for channel, positions in shapes.members.items():
        settings, processes = shapes.settings(channel), []
        for position in positions:
            column, template = model.samples[position], shapes.nominal[position]
            morph, contents = morph_of(
                template,
                shapes.variations[position],
                places[position],
                logarithmic=shapes.is_logarithmic(position),
                hist_mode=settings.hist_mode if settings else None,
                is_padded=len(bins[channel]) < longest,
            )
            effects += [morph] if morph.sources else []
            # With autoMCStats the template is the yield at a gmN row's own count, and the card's rate is not used.
            rate = 1 / (shapes.sideband_counts.get(position) or 1) if settings else column.nominal
            yields[list(places[position])] = rate * contents
            if settings and settings.threshold >= 0:
                errors, factor = _errors(template), rate * factors[position]
                if not math.isfinite(factor):
                    cure = f"; define {some(model.undefined)} in this card too" if model.undefined else ""
                    raise InputError(
                        f"{settings.line}: {column.name!r} has no finite rate at the starting values{cure}"
                    )
                processes.append(Process(column.name, column.signal, places[position], contents, errors, factor))
        if settings:
            effects.append(Floor(places[positions[0]]))
            if processes:
                statistics.add(model.bins[channel].name, processes, settings)
    yields[list(statistics.events)] /= list(statistics.events.values())
    cells = [(bin, column) for column, own in zip(model.samples, own_bins, strict=True) for bin in own]
    return replace(
        model,
        bins=tuple(bin for channel in range(len(bins)) for bin in _bins(shapes, channel)),
        samples=tuple(Sample(b, c.name, y, c.signal) for (b, c), y in zip(cells, yields.tolist(), strict=True)),
        nuisances=(*model.nuisances, *statistics.nuisances),
        effects=tuple(effect for effect in (*effects, *statistics.effects) if effect.samples),
    )


def _bins(shapes: ShapeChannels, channel: int) -> list[Bin]:
    """Bins count from zero, as in the names of autoMCStats's nuisances."""
    name, size, edges = shapes.header.channels[channel], shapes.size(channel), shapes.edges(channel)
    pairs = [None] * size if edges is None else list(pairwise(edges.tolist()))
    axis = shapes.axis(channel)
    return [Bin(name if size == 1 else f"{name}[{j}]", None, pair, axis) for j, pair in enumerate(pairs)]


def _errors(template: Template) -> Array:
    errors = template.histogram.errors
    for j in np.flatnonzero(~np.isfinite(errors)):
        raise InputError(
            f"{template.where}: autoMCStats needs the error of bin {j} (counting from 0), but its sum of squared "
            "weights is missing, negative or not finite; mend the template"
        )
    return errors


@np.errstate(all="ignore")
def _starting_factors(model: Counting) -> Array:
    """The factor on each column where Combine starts, which is where it chooses the nuisances of autoMCStats."""
    values = {n.name: np.float64(starting_value(n.constraint)) for n in model.nuisances}
    values |= dict.fromkeys(model.undefined, np.float64(math.nan))
    values[model.parameter.name] = np.float64(1)
    for value in model.derived_in_order:
        if isinstance(value.function, Formula):
            values[value.name] = value.function.evaluate(values, np)
    factors = np.ones(len(model.samples))
    for effect in model.effects:
        if isinstance(effect, Scale):
            x = values[effect.source]
            factors[list(effect.samples)] *= x if effect.slopes is None else 1 + x * np.array(effect.slopes)
    return factors
