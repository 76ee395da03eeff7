"""The graph of the effects that histograms bring. It is a few matrix products, however many templates there are."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayeslimits._core.checks import Array
from bayeslimits.models.counting.data import CountingData
from bayeslimits.models.counting.templates import FLOOR, BinErrors, Morph
from bayeslimits.models.pymc.linear_maps import linear_map

type Take = Callable[[Iterable[str]], Any]
"""Gives the vector of the sources that have these names."""
type Slopes = tuple[dict[str, int], Any]
"""Sources with the bin of each, and the vector of those bins' slopes in them."""

_LEAST_VARIANCE = 1e-60
"""Added under a square root, whose slope is infinite at zero. It changes no mean that is above the floor."""


def smooth_step(x: Any) -> Any:
    """Combine's step, which rises from -1 to 1 within |x| < 1 and has two continuous derivatives."""
    inner = pt.clip(x, -1.0, 1.0)
    square = pt.sqr(inner)
    return inner * (15 / 8 + square * (3 / 8 * square - 10 / 8))


def morph_factors(morphs: Sequence[Morph], take: Take, size: int) -> Any:
    """The factor on each of `size` samples, which is one for those that do not morph."""
    # A change is linear in two numbers: the source, and the source times a step of some width.
    sources = {name: i for i, name in enumerate(dict.fromkeys(name for morph in morphs for name in morph.sources))}
    steps = {key: len(sources) + i for i, key in enumerate(dict.fromkeys(key for m in morphs for key in _steps(m)))}
    stepped = take(name for name, _ in steps)
    basis = pt.concatenate([take(sources), stepped * smooth_step(stepped * np.array([rate for _, rate in steps]))])
    kinds = defaultdict(list)
    untouched = np.ones(size)
    for morph in morphs:
        kinds[morph.logarithmic, morph.normalised].append(morph)
        untouched[list(morph.samples)] = 0
    parts = []
    for alike in kinds.values():
        columns = [[sources[name] for name in m.sources] + [steps[key] for key in _steps(m)] for m in alike]
        starts = np.cumsum([0, *(morph.template.shape[0] for morph in alike)])
        contents = _contents(alike, _changes(alike, basis, columns, starts))
        places = np.concatenate([start + np.array(m.places) for m, start in zip(alike, starts, strict=False)])
        at_zero = np.concatenate([morph.contents() for morph in alike])[places]
        weights = np.divide(1, at_zero, out=np.zeros(len(places)), where=at_zero > 0)
        parts.append(linear_map(contents, np.concatenate([morph.samples for morph in alike]), places, weights, size))
    return reduce(add, parts) + untouched


def _steps(morph: Morph) -> list[tuple[str, float]]:
    """Each source, with the inverse of the width of its step."""
    within = morph.smooth_within
    return [(name, scale / within) for name, scale in zip(morph.sources, morph.scales, strict=True)]


def _changes(morphs: Sequence[Morph], basis: Any, columns: Sequence[Sequence[int]], starts: Array) -> Any:
    """The summed changes to the bins of all these templates, end to end."""
    entries = []
    for morph, own, start in zip(morphs, columns, starts, strict=False):
        down, up, halves = morph.down.array, morph.up.array, np.array(morph.scales)[:, None] / 2
        block = np.vstack([halves * (up - down), halves * (up + down)])
        terms, bins = np.nonzero(block)
        entries.append((start + bins, np.array(own)[terms], block[terms, bins]))
    rows, places, weights = map(np.concatenate, zip(*entries, strict=True))
    return linear_map(basis, rows, places, weights, int(starts[-1]))


def _contents(morphs: Sequence[Morph], changes: Any) -> Any:
    """`Morph.contents` for templates of one kind, end to end."""
    template = np.concatenate([morph.template.array for morph in morphs])
    owners = np.repeat(np.arange(len(morphs)), [morph.template.shape[0] for morph in morphs])
    floors = np.array([morph.floor for morph in morphs])[owners]
    is_logarithmic = morphs[0].logarithmic
    contents = template * pt.exp(changes) if is_logarithmic else pt.maximum(template + changes, floors)
    if morphs[0].normalised:
        bins, ones = np.arange(len(owners)), np.ones(len(owners))
        sums = linear_map(contents, owners, bins, ones, len(morphs))
        contents = contents * linear_map(1 / sums, bins, owners, ones, len(bins))
    return pt.maximum(contents, floors) if is_logarithmic and floors.any() else contents


def error_slopes(model: CountingData, effects: Sequence[BinErrors], factors: Any, parameter: Any) -> list[Slopes]:
    """What each of these nuisances adds to its bin's mean. `factors` holds all on each sample but the morphing."""
    entries = [entry for effect in effects for entry in zip(effect.sources, effect.samples, effect.errors, strict=True)]
    members = Counter(source for source, _, _ in entries)
    terms = []
    for is_alone in (True, False):
        if not (own := [entry for entry in entries if (members[entry[0]] == 1) == is_alone]):
            continue
        sources, positions, errors = zip(*own, strict=True)
        samples = [model.samples[position] for position in positions]
        bins = {source: sample.bin for source, sample in zip(sources, samples, strict=True)}
        index = {source: i for i, source in enumerate(bins)}
        rows, is_signal = [index[source] for source in sources], np.array([sample.signal for sample in samples])
        weights = np.array(errors) * [sample.nominal for sample in samples]
        # A lone error keeps its sign, and so has no kink where its factor passes zero.
        vector, strength = (factors, parameter) if is_alone else (pt.sqr(factors), pt.sqr(parameter))
        weights = weights if is_alone else weights**2
        total = linear_map(vector, rows, positions, weights * ~is_signal, len(bins))
        if is_signal.any():
            total += strength * linear_map(vector, rows, positions, weights * is_signal, len(bins))
        terms.append((bins, total if is_alone else pt.sqrt(total + _LEAST_VARIANCE)))
    return terms


def floored(model: CountingData, expected: Any) -> Any:
    """The means, with the floor under those that have one."""
    has_floor = model.floored_bins
    return pt.maximum(expected, np.where(has_floor, FLOOR, -np.inf)) if has_floor.any() else expected
