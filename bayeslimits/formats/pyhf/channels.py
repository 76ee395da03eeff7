"""The channels of a pyhf workspace as bins, samples and effects."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from bayeslimits._core.checks import positive
from bayeslimits._core.messages import refuse_repeats, some
from bayeslimits.errors import InputError, located
from bayeslimits.formats.pyhf.parameters import ParameterSet
from bayeslimits.formats.text.ceilings import MAX_BINS, at_most
from bayeslimits.formats.text.json_tree import numbers
from bayeslimits.models.counting.data import Sample
from bayeslimits.models.counting.effects import Effect, LogScale, Scale, Shift
from bayeslimits.models.structure import Bin

type _Variations = dict[str, list[tuple[int, float, float]]]


class Channels:
    """Walks the channels in pyhf's order, which is by name, and gathers each parameter's effect across them."""

    def __init__(self, channels: list[dict[str, Any]]) -> None:
        self.sizes: dict[str, int] = {}
        self.bins: list[Bin] = []
        self.samples: list[Sample] = []
        self.sets: dict[str, ParameterSet] = {}
        self.scaled: dict[str, list[int]] = defaultdict(list)
        self._factors: _Variations = defaultdict(list)
        self._shifts: _Variations = defaultdict(list)
        self._lengths: dict[str, list[int]] = defaultdict(list)  # of the channels of each shapefactor
        self._first_index: dict[str, int] = {}  # of each staterror's parameters in the present channel
        refuse_repeats("channel", (channel["name"] for channel in channels))
        for channel in sorted(channels, key=lambda channel: channel["name"]):
            with located(f"channel {channel['name']!r}"):
                self._add_channel(channel["name"], channel["samples"])

    def effects(self) -> list[Effect]:
        return [
            *(Scale(name, tuple(samples)) for name, samples in self.scaled.items()),
            *(LogScale(name, *_transposed(rows), interpolation="histfactory") for name, rows in self._factors.items()),
            *(Shift(name, *_transposed(rows)) for name, rows in self._shifts.items()),
        ]

    def notes(self) -> Iterator[str]:
        if unequal := [name for name, lengths in self._lengths.items() if len(set(lengths)) > 1]:
            yield f"These shapefactors span channels of unequal length, which share their first bins: {some(unequal)}."
        if growing := [name for name, lengths in self._lengths.items() if lengths[0] < max(lengths)]:
            yield (
                f"Every bin of the longest channel has its own factor in {some(growing)}. pyhf 0.7 agrees only if "
                "that channel's name sorts first; here it would scale the further bins by an unrelated parameter."
            )

    def _add_channel(self, name: str, samples: list[dict[str, Any]]) -> None:
        size = self.sizes[name] = len(samples[0]["data"])
        first_bin = len(self.bins)
        at_most(first_bin + size, MAX_BINS, "bins")
        self.bins += [Bin(name if size == 1 else f"{name}[{index}]", None) for index in range(size)]
        self._first_index = {}
        refuse_repeats("sample", (sample["name"] for sample in samples))
        for sample in samples:
            with located(f"sample {sample['name']!r}"):
                yields = numbers(sample["data"], size, "data")
                positions = range(len(self.samples), len(self.samples) + size)
                self.samples += [Sample(first_bin + i, sample["name"], events) for i, events in enumerate(yields)]
                for modifier in _distinct(sample["modifiers"]):
                    with located(f"{modifier['type']} {modifier['name']!r}"):
                        self._add_modifier(modifier["name"], modifier["type"], modifier["data"], yields, positions)

    def _add_modifier(self, name: str, kind: str, data: Any, yields: list[float], positions: range) -> None:
        size, is_new = len(yields), name not in self.sets
        if is_new:
            self.sets[name] = ParameterSet(name, [kind])
        parameters = self.sets[name]
        parameters.share_with(kind)
        if kind == "normsys":
            down, up = positive(data["lo"], "the factor 'lo'"), positive(data["hi"], "the factor 'hi'")
            if (down, up) != (1, 1):
                self._factors[name] += [(position, down, up) for position in positions]
            return
        if kind == "histosys":
            lows, highs = numbers(data["lo_data"], size, "lo_data"), numbers(data["hi_data"], size, "hi_data")
            for position, events, low, high in zip(positions, yields, lows, highs, strict=True):
                if not low == events == high:
                    self._shifts[name].append((position, low - events, high - events))
            return
        if kind == "shapefactor":
            self._lengths[name].append(size)
            parameters.size = max(parameters.size, size)
        if kind == "shapesys" and not is_new:
            raise InputError("another sample has a shapesys of this name; give each its own")
        if kind in ("shapesys", "staterror"):
            if name not in self._first_index:
                self._first_index[name] = parameters.add_bins(size)
            parameters.add_sample(self._first_index[name], yields, numbers(data, size, "data"))
        for index, position in enumerate(positions, self._first_index.get(name, 0)):
            self.scaled[parameters.component(index)].append(position)


def _distinct(modifiers: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """pyhf applies a repeated modifier once, and silently keeps the last if they differ."""
    by_key: dict[tuple[str, str], dict[str, Any]] = {}
    for modifier in modifiers:
        if by_key.setdefault((modifier["type"], modifier["name"]), modifier) != modifier:
            raise InputError(f"the {modifier['type']} {modifier['name']!r} appears twice with different data; keep one")
    return list(by_key.values())


def _transposed(rows: list[tuple[int, float, float]]) -> tuple[tuple[int, ...], tuple[float, ...], tuple[float, ...]]:
    samples, down, up = zip(*rows, strict=True)
    return samples, down, up
