"""Toys with different numbers of events, as columns of one length.

A column holds the count of each channel, and then two numbers for each event: its value, and the number of its
partition among those of all spectra, which starts from one. A toy with fewer events than the fullest ends in zeros.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import InputError
from bayeslimits.models.spectra.data import SpectraData

type Events = tuple[Array, Array, Array]
"""The events of one spectrum in many toys: the value of each, the place of its partition, and its toy."""


def packed(model: SpectraData, counts: Array, events: Sequence[Events]) -> Array:
    """The columns, from the counts (channels, toys) and the events of each spectrum."""
    firsts = np.cumsum([1, *(spectrum.size for spectrum in model.spectra)])
    values, places, toys = map(np.concatenate, zip(*events, strict=True))
    places = places + np.repeat(firsts[:-1], [len(own[0]) for own in events])
    order, numbers = np.argsort(toys, kind="stable"), np.bincount(toys, minlength=counts.shape[1])
    rows = len(counts) + 2 * (np.arange(len(toys)) - np.repeat(np.cumsum(numbers) - numbers, numbers))
    columns = np.zeros((len(counts) + 2 * int(numbers.max(initial=1)), len(numbers)))
    columns[: len(counts)], columns[rows, toys[order]], columns[rows + 1, toys[order]] = (
        counts,
        values[order],
        places[order],
    )
    return columns


def unpacked(model: SpectraData, columns: Array) -> tuple[Array, list[Events]]:
    """The inverse of `packed`. Each spectrum's events are in the order of their toys."""
    counts, rest = np.split(columns, [len(model.counts.bins) if model.counts else 0])
    if len(rest) % 2:
        raise InputError("these data are not a toy of this model; give events through a Spectrum")
    values, places = rest[0::2].T, rest[1::2].T

    def events() -> Iterator[Events]:
        first = 1
        for spectrum in model.spectra:
            own = (places >= first) & (places < first + spectrum.size)
            yield values[own], places[own].astype(int) - first, np.nonzero(own)[0]
            first += spectrum.size

    return counts, list(events())
