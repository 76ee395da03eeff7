"""What a spectrum expects at given values of the parameter and the nuisances, and events drawn from that."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import InputError
from bayeslimits.models.counting.formula_terms import parsed
from bayeslimits.models.spectra.shapes import Distribution
from bayeslimits.models.spectra.spectrum import Spectrum, within

MOST_EVENTS = 25 * 10**6
"""The most events that are simulated at once, which bounds the memory."""
_EVEN_PANELS = 4
"""The window is cut into at least this many panels."""
_EVENTS_AT_ONCE = 2**15
"""Arrays of this length stay in the processor's cache."""


class Rates:
    """`scope` holds the value of each name in the formulas. Like all results, it broadcasts to (partitions, points)."""

    def __init__(self, spectrum: Spectrum, scope: Mapping[str, Array]) -> None:
        self.spectrum, self.scope = spectrum, {name: own[:, None] for name, own in spectrum.columns.items()} | {**scope}
        self.dimensions = np.broadcast_shapes((spectrum.size, 1), *(own.shape for own in scope.values()))

    @classmethod
    def at(cls, spectrum: Spectrum, truth: Mapping[str, Array]) -> Rates:
        """From the values (points,) of the parameter and of every nuisance, by their full names."""
        scope = {name: np.asarray(truth[outer], dtype=float)[None] for name, outer in spectrum.outer_names.items()}
        own = {name: np.array([truth[x] for x in full], dtype=float) for name, full in spectrum.own_names.items()}
        return cls(spectrum, scope | own)

    @np.errstate(all="ignore")
    def value(self, text: str) -> Array:
        return np.asarray(parsed(text).evaluate(self.scope, np))

    @cached_property
    def counts(self) -> dict[str, Array]:
        samples = self.spectrum.samples.items()
        return {name: np.broadcast_to(self.value(sample.count), self.dimensions) for name, sample in samples}

    @cached_property
    @np.errstate(all="ignore")
    def shapes(self) -> dict[str, Distribution]:
        samples = self.spectrum.samples.items()
        return {name: Distribution(sample.shape, self.spectrum.window, self.value) for name, sample in samples}

    def conditions(self) -> Iterator[tuple[str, str, Array]]:
        """What must be a finite number and not negative: its sample, the words for it, and its values."""
        for name, shape in self.shapes.items():
            with np.errstate(all="ignore"):
                whole = shape.share_below(np.array(self.spectrum.window[-1][1]))
            for words, values in (("the count", self.counts[name]), *shape.conditions(), ("the shape's area", whole)):
                yield name, words, np.broadcast_to(values, self.dimensions)

    def is_allowed(self) -> Array:
        """Whether the likelihood can be above zero at each point."""
        return np.all([(np.isfinite(own) & (own >= 0)).all(axis=0) for *_, own in self.conditions()], axis=0)

    @np.errstate(all="ignore")
    def densities(self, x: Array) -> dict[str, Array]:
        """Each sample's events per unit of the observable in all partitions together, shape (places, points)."""
        inside, found = within(x, self.spectrum.window)[:, None], {}
        for name, shape in self.shapes.items():
            counts = self.counts[name]
            if not counts.any():
                found[name] = np.zeros((len(x), counts.shape[1]))
                continue
            # A shape that all partitions share is worked out once.
            if all(len(np.atleast_2d(self.value(text))) == 1 for text in self.spectrum.samples[name].shape.formulas):
                counts = counts.sum(axis=0, keepdims=True)
            each = np.ones((len(x), 1, 1)) * shape.density(x[:, None, None], counts)
            found[name] = np.where(inside, each.sum(axis=1), 0.0)
        return found

    @np.errstate(all="ignore")
    def at_events(self, x: Array, places: Array, points: int) -> Array:
        """The rate of all samples at each event, in the partition at its place, shape (events, points)."""

        def spread(own: Array) -> Array:
            return np.broadcast_to(own, (self.spectrum.size, points))[places]

        return np.sum([own.density(x[:, None], self.counts[name], spread) for name, own in self.shapes.items()], axis=0)

    @np.errstate(all="ignore")
    def between(self, edges: Array) -> Array:
        """The events of all samples and partitions between rising edges, shape (cells, points)."""
        below = [
            sum((self.counts[name] * own.share_below(np.array(x))).sum(axis=0) for name, own in self.shapes.items())
            for x in edges.tolist()
        ]
        return np.maximum(np.diff(below, axis=0), 0.0)

    def panels(self) -> Array:
        """Rising edges (edges, partitions, points), between which every shape is smooth and no gap begins or ends."""
        ends = np.ravel(self.spectrum.window)
        marks = [*ends, *np.linspace(ends[0], ends[-1], _EVEN_PANELS + 1)[1:-1]]
        marks += [mark for shape in self.shapes.values() for mark in shape.marks()]
        edges = np.nan_to_num([np.broadcast_to(mark, self.dimensions) for mark in marks], nan=ends[0])
        return np.sort(edges.clip(ends[0], ends[-1]), axis=0)

    def drawn(self, rng: np.random.Generator, repeats: int) -> tuple[Array, Array, Array]:
        """The events of one experiment at each of so many points: their values, partitions and points."""
        found, dimensions = [], (self.spectrum.size, repeats)
        if (total := sum(np.broadcast_to(own, dimensions).sum() for own in self.counts.values())) > MOST_EVENTS:
            raise InputError(f"{repeats:,} toys would hold {total:.2g} events, past the limit of {MOST_EVENTS:,}")
        for name, sample in self.spectrum.samples.items():
            numbers = rng.poisson(np.broadcast_to(self.counts[name], dimensions))
            cells = np.repeat(np.arange(numbers.size), numbers.ravel())
            arguments = {text: np.broadcast_to(self.value(text), dimensions) for text in sample.shape.formulas}
            for some in np.array_split(cells, 1 + len(cells) // _EVENTS_AT_ONCE):
                place = np.divmod(some, repeats)
                own = {text: values[place] for text, values in arguments.items()}
                shape = Distribution(sample.shape, self.spectrum.window, own.__getitem__)
                found.append((shape.quantiles(rng.random(len(some))), *place))
        values, partitions, points = map(np.concatenate, zip(*found, strict=True))
        return values, partitions, points
