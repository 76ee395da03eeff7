"""The stacks of a model's counts."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import InputError
from bayeslimits.models.base import Model
from bayeslimits.models.counting.data import CountingData
from bayeslimits.models.labels import ChannelLabel, Labels
from bayeslimits.models.spectra.description import unbinned
from bayeslimits.models.structure import Bin
from bayeslimits.studies.stacking.points import Ensemble, Points
from bayeslimits.studies.stacking.result import MOST_NAMED, Stage

SINGLE_COUNTS = "counts"
_MOST_YIELDS, _FEWEST_POINTS = 10**7, 200
"""The points are thinned until they hold so many yields in all, but not to fewer than give a band to a tenth."""
_MOST_SHARED = 4
"""The channels of one bin fill at most so many stacks. If they need more, they are numbered in a single one."""
_BIN_NAME = re.compile(r"(.+)\[([^][]+)\]")


def counting_part(model: Model) -> CountingData | None:
    """The model's channels with their samples, if it has any."""
    part = spectra.channels if (spectra := unbinned(model)) else model
    return cast(CountingData, part) if hasattr(part, "samples") else None


def channels_of(bins: Sequence[Bin]) -> dict[str, list[int]]:
    """The positions of each channel's bins, which are called `channel[i]`."""
    channels = defaultdict(list)
    for position, bin in enumerate(bins):
        channels[found[1] if (found := _BIN_NAME.fullmatch(bin.name)) else bin.name].append(position)
    return channels


def edges_of(channel: ChannelLabel, bins: Sequence[Bin]) -> Array | None:
    """Each bin's edges: as labelled, or else as read. None unless they are all known, finite and in order."""
    if channel.edges and len(channel.edges) != len(bins) + 1:
        raise InputError(
            f"the channel {channel.name!r} has {len(bins)} bins, so it needs {len(bins) + 1} edges, and not "
            f"{len(channel.edges)}"
        )
    if channel.edges:
        return np.column_stack([channel.edges[:-1], channel.edges[1:]])
    edges = np.array([bin.edges or (np.nan, np.nan) for bin in bins], dtype=float)
    is_ordered = np.isfinite(edges).all() and (np.diff(edges.ravel()) >= 0).all()
    return edges if is_ordered and (np.diff(edges) > 0).all() else None


class Counts:
    """The channels of `model`. `rows` gives the places of their nuisances among those of the points."""

    def __init__(self, model: CountingData, rows: Sequence[int]) -> None:
        from bayeslimits.inference.logdensity.sample_yields import SampleYields

        self._model, self._rows, self._yields = model, list(rows), SampleYields(model)

    def parts(self, labels: Labels, before: Ensemble | None, after: Ensemble | None) -> Iterator[dict[str, Any]]:
        """For each stack, the fields that are its own."""
        stages = {key: self._stage(own) if own else None for key, own in (("before", before), ("after", after))}
        channels = {name: (labels.channel(name), own) for name, own in channels_of(self._model.bins).items()}
        single = [own[0] for channel, own in channels.values() if len(own) == 1 and not channel.edges]
        for channel, positions in (found for found in channels.values() if len(found[1]) > 1 or found[0].edges):
            bins = [self._model.bins[position] for position in positions]
            edges, words = edges_of(channel, bins), [bin.name[len(channel.name) + 1 : -1] for bin in bins]
            is_named = edges is None and words != list(map(str, range(len(bins))))
            yield self._part(channel, positions, edges, list(map(ChannelLabel, words)) * is_named, stages)
        number = -(-len(single) // MOST_NAMED) if len(single) <= _MOST_SHARED * MOST_NAMED else 1
        for place, own in enumerate(np.array_split(single, number) if single else (), 1):
            name = f"{SINGLE_COUNTS} {place}" if number > 1 else SINGLE_COUNTS
            while name in channels:
                name = f"other {name}"
            names = [labels.channel(self._model.bins[position].name) for position in own]
            channel = replace(labels.channel(SINGLE_COUNTS), name=name, edges=(), axis="", unit="")
            yield self._part(channel, own.tolist(), None, names, stages) | {"is_shared": True}

    def _part(
        self,
        channel: ChannelLabel,
        positions: list[int],
        edges: Array | None,
        names: list[ChannelLabel],
        stages: dict[str, Stage | None],
    ) -> dict[str, Any]:
        return {
            "channel": channel,
            "bins": tuple(names),
            "edges": np.add.outer(np.arange(len(positions)), [-0.5, 0.5]) if edges is None else edges,
            "has_edges": edges is not None,
            "axis": "" if edges is None else self._model.bins[positions[0]].axis,
            "observed": np.array([self._model.bins[position].observed for position in positions], dtype=float),
        } | {key: stage and _within(stage, positions) for key, stage in stages.items()}

    def _stage(self, ensemble: Ensemble) -> Stage:
        model = self._model
        centre = ensemble.centre.thinned(max(_MOST_YIELDS // len(model.samples), _FEWEST_POINTS))

        def totals(points: Points) -> Array:
            return self._yields.means(points.values, points.nuisances[self._rows])

        samples: dict[str, Array] = defaultdict(lambda: np.zeros(len(model.bins)))
        yields = self._yields.average(centre.values, centre.nuisances[self._rows])
        for sample, events in zip(model.samples, yields, strict=True):
            samples[sample.name][sample.bin] += events
        lower, upper = ensemble.band(totals, totals(centre))
        with_signal = None if ensemble.signal is None else totals(centre.at(ensemble.signal)).mean(axis=1)
        return Stage(samples, lower, upper, with_signal, np.sum(list(samples.values()), axis=0))


def _within(stage: Stage, positions: list[int]) -> Stage:
    samples = {name: own[positions] for name, own in stage.samples.items()}
    with_signal = None if stage.with_signal is None else stage.with_signal[positions]
    return Stage(samples, stage.lower[positions], stage.upper[positions], with_signal, stage.in_bins[positions])
