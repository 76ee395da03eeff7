"""Two other forms of a model with spectra: one whose graph serves many toys, and one that can be fitted while blind."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from itertools import pairwise
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.models.constraints import Fixed, Free
from bayeslimits.models.spectra.activity import is_tied
from bayeslimits.models.spectra.columns import Events, unpacked
from bayeslimits.models.spectra.data import pool_name
from bayeslimits.models.spectra.description import Unbinned
from bayeslimits.models.spectra.layout import Layout, gathered
from bayeslimits.models.spectra.survey import TAME, Survey

_CELLS_PER_WIDTH = 6
"""Events of a toy that share a cell count as one. Cells this fine leave out 0.2% of the narrowest peak's variance."""


def _fields_of(model: Unbinned, **changed: Any) -> dict[str, Any]:
    return {own.name: getattr(model, own.name) for own in fields(Unbinned)} | changed


@dataclass(frozen=True, repr=False)
class Sidebands(Unbinned):
    """The likelihood of the data that are not blind, in which only the free nuisances move."""

    @classmethod
    def of(cls, model: Unbinned, free: Mapping[str, float | None]) -> Sidebands:
        """`free` has the value of each free nuisance that is assumed, and None for those that are to be fitted."""
        stated = {n.name: n.constraint.nominal for n in model.nuisances} | {**free}
        model = model.with_constraints({name: Fixed(x) for name, x in stated.items() if x is not None})
        bins = model.channels.bins if model.channels else ()
        blind = [position for position, bin in enumerate(bins) if bin.observed is None]
        counts = model.channels.without_bins(blind) if model.channels and len(blind) < len(bins) else None
        return cls(**_fields_of(model, counts=counts)).continuous()

    def require_counts(self) -> tuple[float, ...]:
        return ()

    def needed(self, survey: Survey, name: str) -> Array:
        return np.ones(survey.spectrum.size, dtype=bool)


@dataclass(frozen=True, repr=False)
class ToyForm(Unbinned):
    """One graph for many toys, whose events are its inputs. It holds the events of a typical one.

    Toys occupy different partitions, so the nuisances of all would be needed. Those about which the events can say
    almost nothing are `held` at their stated values, by spectrum and name, or else pooled. That moves a toy's limit
    by a few parts in a thousand, so these quick limits are checked against full fits. `slots` has the room for the
    events and for the occupied partitions of each spectrum.
    """

    held: frozenset[tuple[str, str]] = field(default=frozenset())
    slots: tuple[tuple[int, int], ...] = ()

    takes_toys = True

    @classmethod
    def of(cls, model: Unbinned, columns: Array, typical: int) -> tuple[ToyForm, list[list[Layout]]]:
        """The form for these toys, and for each spectrum the layout of each toy."""
        events, toys = unpacked(model, columns)[1], columns.shape[1]
        layouts = [list(_layouts(*own, toys)) for own in zip(model.surveys, events, strict=True)]
        held = frozenset(
            (survey.spectrum.name, name)
            for survey, (_, places, _) in zip(model.surveys, events, strict=True)
            for name in survey.spectrum.own_names
            if _may_be_held(survey, name, np.bincount(places, minlength=survey.spectrum.size) / toys)
        )
        slots = tuple((max(len(x.x) for x in own), max(len(x.rows) for x in own)) for own in layouts)
        return cls(**_fields_of(model.with_observed(columns[:, typical].tolist())), held=held, slots=slots), layouts

    def needed(self, survey: Survey, name: str) -> Array:
        return np.full(survey.spectrum.size, (survey.spectrum.name, name) not in self.held)

    def layout(self, survey: Survey) -> Layout:
        spectrum = survey.spectrum
        own = gathered(survey, np.array(spectrum.events), spectrum.places, survey.finest / _CELLS_PER_WIDTH)
        return self._filled(
            self.surveys.index(survey), own, dict.fromkeys(self._inputs(survey), np.zeros(spectrum.size))
        )

    def _inputs(self, survey: Survey) -> list[str]:
        return [name for own, name in sorted(self.held) if own == survey.spectrum.name]

    def _filled(self, number: int, layout: Layout, held: Mapping[str, Array]) -> Layout:
        """The layout in the room that all toys have. The rest repeats its start, without weight."""
        events, rows = self.slots[number]
        weights, filled = np.zeros(events), np.resize(layout.rows, rows)
        weights[: len(layout.x)] = layout.weights
        values = {name: own[filled] for name, own in held.items()}
        return Layout(np.resize(layout.x, events), weights, np.resize(layout.index, events), filled, values)

    def inputs(self, columns: Array, layouts: list[list[Layout]], measured: Mapping[str, Array]) -> dict[str, Array]:
        """The graph's inputs, each with a trailing axis over the toys. `measured` has any redrawn stated values."""
        inputs = {"counts": columns[: len(self.counts.bins)]} if self.counts else {}
        for number, (survey, own) in enumerate(zip(self.surveys, layouts, strict=True)):
            held = {name: self._beyond_pool(number, name, measured, len(own)) for name in self._inputs(survey)}
            each = [self._filled(number, x, {n: v[:, i] for n, v in held.items()}).inputs for i, x in enumerate(own)]
            inputs |= {f"{survey.spectrum.name}/{n}": np.array([x[n] for x in each], dtype=float).T for n in each[0]}
        return inputs

    def _moves(self, number: int, name: str, measured: Mapping[str, Array], toys: int) -> Array:
        """How far each toy's measurement moves the stated value in each partition where a nuisance is not explicit."""
        spectrum, activity = self.spectra[number], self.activities[number][name]
        moves = np.zeros((spectrum.size, toys))
        for row, (full, own) in enumerate(zip(spectrum.own_names[name], dict(spectrum.nuisances)[name], strict=True)):
            if full in measured and not activity.explicit[row]:
                stated = np.clip(measured[full] / getattr(own, "tau", 1.0), own.lower, own.upper)
                moves[row] = stated - activity.values[row]
        return moves

    def _beyond_pool(self, number: int, name: str, measured: Mapping[str, Array], toys: int) -> Array:
        moves, weights = self._moves(number, name, measured, toys), self.activities[number][name].weights
        return moves - np.outer(weights != 0, weights @ moves)

    def auxiliary(self, measured: Mapping[str, Array]) -> dict[str, Array]:
        """The redrawn measurements of the floating nuisances, with that of each pool from those of its members."""
        found = {name: own for name, own in measured.items() if name in self.constraints}
        for number, activities in enumerate(self.activities) if measured else ():
            for name, activity in ((name, own) for name, own in activities.items() if own.pool):
                moves = self._moves(number, name, measured, len(next(iter(measured.values()))))
                found[pool_name(self.spectra[number], name)] = activity.weights @ moves
        return found


def _layouts(survey: Survey, events: Events, toys: int) -> Iterator[Layout]:
    values, places, own = events
    for start, stop in pairwise(np.searchsorted(own, np.arange(toys + 1))):
        yield gathered(survey, values[start:stop], places[start:stop], survey.finest / _CELLS_PER_WIDTH)


def _may_be_held(survey: Survey, name: str, events: Array) -> bool:
    """Whether a typical event, and all those of its partition together, know less of a nuisance than its prior does."""
    if any(isinstance(c, Free) for c in survey.constraints[name]) or name not in survey.in_counts | survey.in_shapes:
        return False
    if name in survey.in_counts and not is_tied(survey, name):
        return False
    change, shares = np.minimum(survey.change(name, of_counts=True), 1e9), events / (events.sum() or 1)
    return bool(shares @ change < TAME and shares @ (change * events) < 1)
