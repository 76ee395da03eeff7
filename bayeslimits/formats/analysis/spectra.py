"""The `spectra` of an analysis file."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bayeslimits._core.checks import finite, is_number
from bayeslimits._core.messages import shown
from bayeslimits.errors import InputError, located, unknown
from bayeslimits.formats.analysis import schema
from bayeslimits.formats.analysis.event_tables import UNSHOWN, Events, read_events, read_partitions
from bayeslimits.formats.analysis.nuisances import constraint_of
from bayeslimits.formats.text.input_file import InputFile
from bayeslimits.formats.text.yaml_tree import Key, place
from bayeslimits.models.constraints import Constraint
from bayeslimits.models.counting.formula import NAME
from bayeslimits.models.counting.formula_terms import parsed
from bayeslimits.models.spectra.checks import sample_place
from bayeslimits.models.spectra.spectrum import PARTITION, SIGNAL, Component, Spectrum, Window, as_window, within


@dataclass(frozen=True)
class EventPlaces:
    """Where a spectrum's events are written: the place of their key, any table, and each one's line or position."""

    key: str
    file: str
    lines: tuple[int, ...]

    def placed(self, message: str, start: str = "") -> str | None:
        """If the message names an event after the words `start`, the same with the place of that event."""
        if not (found := re.match(re.escape(start) + r"event (\d+)", message)):
            return None
        where = (f"{self.file}: line " if self.file else "event ") + str(self.lines[int(found[1]) - 1])
        return f"{self.key}: {where}{message[found.end() :]}"


class SpectrumReader:
    """One entry of `spectra`. Its errors name the line and key, and any table with its line."""

    def __init__(
        self, file: InputFile, tree: Any, name: str, entry: schema.SpectrumEntry, known: Collection[str], blind: bool
    ) -> None:
        """`known` holds the names of the parameters and of the shared nuisances."""
        self._file, self._tree, self._name, self._entry = file, tree, name, entry
        self._partitions: Mapping[str, Any] = {}
        if entry.partitions:
            stated = entry.model_dump(include={"nuisances", "signal", "backgrounds"})
            wanted = set(_names_in(stated)) - {*known, *entry.nuisances}
            with self._at("partitions"):
                self._partitions = read_partitions(self._beside(entry.partitions), wanted)
        with self._at("events"):
            self._events = self._read_events(blind or entry.blind is not None)

    def _at(self, *keys: Key) -> AbstractContextManager[None]:
        return located(self._place(*keys))

    def _place(self, *keys: Key) -> str:
        return place(self._tree, ["spectra", self._name, *keys])

    def _beside(self, name: str) -> InputFile:
        return self._file.include(name, Path(self._file.path).parent / name)

    def _read_events(self, blind: bool) -> Events | None:
        given = self._entry.events
        if given is None:
            return None
        if isinstance(given, str) and not is_number(given):
            return read_events(self._beside(given), self._entry.observable.name, bool(self._partitions), blind=blind)
        if not isinstance(given, list):
            raise InputError(f"expected a list of values or the name of a table, not {shown(given)}")
        if given and self._partitions:
            raise InputError("with partitions, the events must be a table that has the column 'partition'")
        values = []
        for position, value in enumerate(given, 1):
            try:
                values.append(finite(schema.number(value), "an event"))
            except InputError as error:
                raise InputError(f"event {position}: {UNSHOWN if blind else error}") from None
        return Events(np.array(values))

    def spectrum(self, hidden: Window = (), *, is_empty: bool = False) -> Spectrum:
        """Without the events in its own blind part, or else in `hidden`; and without any if it `is_empty`."""
        entry, observable = self._entry, self._entry.observable
        events = Events(np.empty(0)) if is_empty and self._events else self._events
        with self._at("observable", "window"):
            window = as_window(_numbers(observable.window), "the window")
        with self._at("blind"):
            blind = as_window(_numbers(entry.blind), "blind") if entry.blind is not None else hidden
        signal = self._component(entry.signal, "signal") if entry.signal else None
        backgrounds = {name: self._component(own, "backgrounds", name) for name, own in entry.backgrounds.items()}
        nuisances = {name: list(self._constraints(name, own)) for name, own in entry.nuisances.items()}
        try:
            return Spectrum(
                self._name,
                window,
                events and events.values,
                signal,
                backgrounds,
                partitions=self._partitions,
                event_partitions=events.partitions if events else (),
                nuisances=nuisances,
                observable=observable.name,
                unit=observable.unit,
                blind=blind,
            )
        except InputError as error:
            raise InputError(self.event_places().placed(str(error)) or f"{self._place()}: {error}") from None

    def event_places(self, hidden: Window = ()) -> EventPlaces:
        """The places of the events that are not `hidden`."""
        events = self._events or Events(np.empty(0))
        lines = np.array(events.lines if events.file else range(1, len(events.values) + 1), dtype=int)
        return EventPlaces(self._place("events"), events.file, tuple(lines[~within(events.values, hidden)].tolist()))

    def places(self, spectrum: Spectrum) -> dict[str, str]:
        """The place of each part, under the words with which `Spectra` starts an error about it."""
        keys = {name: ("signal",) if name == SIGNAL else ("backgrounds", name) for name in spectrum.samples}
        places = {sample_place(spectrum, name): self._place(*own) for name, own in keys.items()}
        return places | {f"spectrum {self._name!r}": self._place(), f"channel {self._name!r}": self._place()}

    def _component(self, entry: schema.ComponentEntry, *keys: Key) -> Component:
        with self._at(*keys):
            return Component(entry.count, entry.shape)

    def _constraints(self, name: str, entry: schema.NuisanceEntry) -> Iterator[Constraint]:
        """The nuisance's prior in each partition. Its arguments are numbers, or formulas of the columns."""
        columns = {key: own for key, own in self._partitions.items() if key != PARTITION}
        names, values = self._partitions.get(PARTITION, [""]), dict[str, list[float]]()

        def column(text: str) -> list[float]:
            if is_number(text.replace(".inf", "inf")):
                return [schema.number(text)] * len(names)
            for used in sorted(parsed(text).used - columns.keys()):
                raise unknown("column", used, columns)
            with np.errstate(all="ignore"):
                return np.broadcast_to(parsed(text).evaluate(columns, np), len(names)).tolist()

        with self._at("nuisances", name):
            if entry.group:
                raise InputError("a spectrum's own nuisance is already a group of its own; remove 'group'")
            for pair in (entry.normal, entry.lognormal, entry.gamma, entry.flat, entry.range):
                values |= {text: column(text) for text in pair or ()}
            for row, partition in enumerate(names):
                try:
                    yield constraint_of(entry, {text: own[row] for text, own in values.items()}.__getitem__)
                except InputError as error:
                    raise InputError(f"in the partition {partition!r}: " * bool(partition) + str(error)) from None


def _names_in(stated: Any) -> Iterator[str]:
    """The words in all the values of an entry, which include every name that its formulas use."""
    if isinstance(stated, str):
        yield from re.findall(NAME, stated)
    elif isinstance(stated, dict | list | tuple):
        for part in stated.values() if isinstance(stated, dict) else stated:
            yield from _names_in(part)


def _numbers(given: Any) -> Any:
    return [_numbers(part) for part in given] if isinstance(given, list) else schema.number(given)
