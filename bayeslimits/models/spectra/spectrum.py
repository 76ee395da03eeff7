"""One list of events, with the samples that explain it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array, finite, ordered
from bayeslimits._core.messages import refuse_repeats
from bayeslimits.errors import InputError, located, unknown
from bayeslimits.models.constraints import Constraint
from bayeslimits.models.counting.formula_terms import Product, parsed, terms_of
from bayeslimits.models.named import as_constraint
from bayeslimits.models.spectra.shapes import Window
from bayeslimits.models.spectra.stated_shapes import as_formula, as_shape

SIGNAL = "signal"
PARTITION = "partition"


@dataclass(frozen=True)
class Component:
    """The signal or one background of a `Spectrum`.

    Parameters
    ----------
    count : float or str
        The expected events in the window, in each partition: a number or a formula.
    shape : str or mapping
        How they are spread, written as in an analysis file: `"flat"`, or a mapping such as
        `{"gaussian": {"mean": "2039 - shift", "sigma": 1.2}}`.
    """

    count: Any
    shape: Any = "flat"

    def __post_init__(self) -> None:
        object.__setattr__(self, "count", as_formula(self.count, "the count"))
        object.__setattr__(self, "shape", as_shape(self.shape))

    @cached_property
    def in_count(self) -> frozenset[str]:
        """The names that the count uses."""
        return parsed(self.count).used

    @cached_property
    def in_shape(self) -> frozenset[str]:
        """The names that the shape uses."""
        return frozenset(name for text in self.shape.formulas for name in parsed(text).used)


@dataclass(frozen=True, repr=False)
class Spectrum:
    """A list of events in one observable, such as energy, with its signal and its backgrounds.

    Parameters
    ----------
    name : str
        The spectrum's name, which patterns such as `"phase1/signal"` refer to.
    window : pair of float, or sequence of pairs
        The interval or the intervals in which events were kept.
    events : sequence of float, or None
        The observable of each event; None while the whole spectrum is blind.
    signal : Component, optional
        The signal. If it does not use the parameter, its count is per unit of the parameter.
    backgrounds : mapping
        A `Component` for each background, by name.
    partitions : mapping or pandas.DataFrame, optional
        A table by columns. `"partition"` holds the names, and the others hold numbers that formulas use.
    event_partitions : sequence of str
        The name of each event's partition, if there are any.
    nuisances : mapping
        Nuisances of which every partition has its own. Each has one constraint, or a sequence with one per partition.
    observable, unit : str
        The observable's name and unit.
    blind : pair of float, or sequence of pairs
        Where events stay unread. A spectrum that has any such interval gives expected limits only.
    aliases : mapping
        For names in its formulas, what the parameter or the shared nuisance is called outside, if that differs.
    """

    name: str
    window: Any
    events: Any
    signal: Component | None = None
    backgrounds: Any = ()
    _: KW_ONLY
    partitions: Any = ()
    event_partitions: Any = ()
    nuisances: Any = ()
    observable: str = "x"
    unit: str = ""
    blind: Any = ()
    aliases: Any = ()

    def __post_init__(self) -> None:
        def keep(name: str, value: Any) -> None:
            object.__setattr__(self, name, value)

        keep("window", window := as_window(self.window, "the window"))
        keep("blind", window if self.events is None else as_window(self.blind, "blind") if len(self.blind) else ())
        keep("backgrounds", _pairs(self.backgrounds))
        keep("aliases", _pairs(self.aliases))
        keep("partitions", tuple((name, _column(name, own)) for name, own in _pairs(self.partitions)))
        self._check_parts()
        keep("nuisances", tuple((name, self._each(name, own)) for name, own in _pairs(self.nuisances)))
        refuse_repeats("column or nuisance", (name for name, _ in (*self.partitions, *self.nuisances)))
        values, names = _numbers(() if self.events is None else self.events), list(map(str, self.event_partitions))
        if len(names) != len(values) * bool(self.partitions):
            raise InputError(
                f"there are {len(values)} events and {len(names)} names of partitions; with a table of partitions "
                "each event needs one, and without a table none does"
            )
        is_read = ~within(values, self.blind)
        for position in np.flatnonzero(is_read & ~within(values, window))[:1]:
            # A blind event in the wrong unit would be outside the window too.
            value = None if self.blind else values[position]
            raise InputError(f"event {position + 1}: {outside(value, window)}")
        keep("events", tuple(values[is_read].tolist()))
        keep("event_partitions", tuple(name for name, own in zip(names, is_read.tolist(), strict=False) if own))
        for name in set(self.event_partitions) - set(self.partition_names):
            with located(f"event {names.index(name) + 1}"):
                raise unknown("partition", name, self.partition_names)

    def _check_parts(self) -> None:
        if not self.samples:
            raise InputError("there is neither a signal nor a background")
        for name, sample in (*self.backgrounds, *self.samples.items()):
            if not isinstance(sample, Component):
                raise InputError(f"{name!r} must be a Component, with a count and a shape, not {sample!r}")
        if SIGNAL in dict(self.backgrounds):
            raise InputError("a background cannot be called 'signal'")
        if self.partitions and not dict(self.partitions).get(PARTITION):
            raise InputError("the table of partitions needs a column 'partition', with at least one name")
        refuse_repeats("partition", self.partition_names)
        for name, column in self.partitions:
            if len(column) != self.size:
                raise InputError(f"the column {name!r} has {len(column)} values for {self.size} partitions")

    def _each(self, name: str, given: Any) -> tuple[Constraint, ...]:
        each = list(given) if isinstance(given, Iterable) else [given] * self.size
        if len(each) != self.size:
            raise InputError(f"the nuisance {name!r} has {len(each)} constraints for {self.size} partitions")
        return tuple(as_constraint(own, name) for own in each)

    @cached_property
    def samples(self) -> dict[str, Component]:
        """The signal, if there is one, and the backgrounds, by name."""
        return ({} if self.signal is None else {SIGNAL: self.signal}) | dict(self.backgrounds)

    @cached_property
    def partition_names(self) -> tuple[str, ...]:
        """The names of the partitions. Without a table there is one, whose name is empty."""
        return dict(self.partitions).get(PARTITION, ("",))

    @property
    def size(self) -> int:
        """The number of partitions."""
        return len(self.partition_names)

    @cached_property
    def columns(self) -> dict[str, Array]:
        """The numbers in the table of partitions, by column."""
        return {name: np.array(own, dtype=float) for name, own in self.partitions if name != PARTITION}

    @cached_property
    def places(self) -> Array:
        """The position of each event's partition in the table."""
        positions = {name: i for i, name in enumerate(self.partition_names)}
        found = [positions[name] for name in self.event_partitions]
        return np.array(found, dtype=int) if self.partitions else np.zeros(len(self.events), dtype=int)

    @cached_property
    def own_names(self) -> dict[str, tuple[str, ...]]:
        """For each of `nuisances`, its full name in each partition, such as `phase1/golden/shift`."""
        prefixes = [f"{self.name}/{own}" if self.partitions else self.name for own in self.partition_names]
        return {name: tuple(f"{prefix}/{name}" for prefix in prefixes) for name, _ in self.nuisances}

    @cached_property
    def outer_names(self) -> dict[str, str]:
        """For each other name in its formulas but the columns, the parameter or the shared nuisance that it means."""
        used = {name for sample in self.samples.values() for name in sample.in_count | sample.in_shape}
        aliases = dict(self.aliases)
        return {name: aliases.get(name, name) for name in sorted(used - self.columns.keys() - self.own_names.keys())}

    @cached_property
    def _terms(self) -> dict[str, list[tuple[Array, Product]]]:
        known = frozenset(self.columns)
        with np.errstate(all="ignore"):
            return {
                name: [
                    (np.broadcast_to(first.value(self.columns, np), self.size), rest)
                    for first, rest in (term.split(known) for term in terms_of(parsed(sample.count)))
                ]
                for name, sample in self.samples.items()
            }

    def __repr__(self) -> str:
        seen = f"{len(self.events)} event{'s' * (len(self.events) != 1)}" + " outside the blind part" * bool(self.blind)
        parts = f", in {self.size} partition{'s' * (self.size != 1)}" * bool(self.partitions)
        return f"{self.name}: {seen}{parts}, with {self.observable} in {window_words(self.window)} {self.unit}".strip()


def count_terms(spectrum: Spectrum) -> dict[str, list[tuple[Array, Product]]]:
    """Each sample's count as a sum of terms: a known number for each partition, times a product of other factors."""
    return spectrum._terms


def with_events(spectrum: Spectrum, values: Array, places: Array) -> Spectrum:
    """The same spectrum, no longer blind, with events at these values and in the partitions at these positions."""
    names = [spectrum.partition_names[i] for i in places.tolist()] if spectrum.partitions else ()
    return replace(spectrum, events=values, event_partitions=names, blind=())


def within(values: Array, window: Window) -> Array:
    starts, stops = np.array(window, dtype=float).reshape(-1, 2).T
    return ((values[..., None] >= starts) & (values[..., None] <= stops)).any(axis=-1)


def outside(value: float | None, window: Window) -> str:
    """The complaint about an event that does not belong. In a blind analysis it has no `value`."""
    what = "its value" if value is None else f"{value:.15g}"
    return f"{what} lies outside the window, {window_words(window)}; remove the event, or widen the window"


def window_words(window: Window) -> str:
    return ", ".join(f"[{start:.10g}, {stop:.10g}]" for start, stop in window)


def as_window(given: Any, what: str) -> Window:
    try:
        pairs = np.array(given, dtype=float)
    except (TypeError, ValueError):
        pairs = np.empty(0)
    if pairs.shape[-1:] != (2,) or pairs.ndim > 2 or not pairs.size:
        raise InputError(f"{what} must be one interval, as in [0, 10], or a list of them, as in [[0, 4], [6, 10]]")
    ends = ((finite(a, f"an end of {what}"), finite(b, f"an end of {what}")) for a, b in pairs.reshape(-1, 2).tolist())
    window = tuple(sorted(ordered(*pair, what) for pair in ends))
    for first, second in pairwise(window):
        if second[0] < first[1]:
            raise InputError(f"the intervals {window_words((first, second))} of {what} overlap; join them")
    return window


def _pairs(given: Mapping[str, Any] | Sequence[Any]) -> tuple[tuple[str, Any], ...]:
    try:
        return tuple((str(name), value) for name, value in (given.items() if hasattr(given, "items") else given))
    except (TypeError, ValueError):
        raise InputError(f"expected a mapping by name, not {given!r}") from None


def _column(name: str, values: Any) -> tuple[Any, ...]:
    return tuple(map(str, values)) if name == PARTITION else tuple(_numbers(values, f"the column {name!r}").tolist())


def _numbers(values: Any, what: str = "the events") -> Array:
    try:
        numbers = np.array(values, dtype=float)
    except (TypeError, ValueError):
        numbers = np.empty(())
    if numbers.ndim != 1:
        raise InputError(f"{what} must be a list of numbers")
    for position in np.flatnonzero(~np.isfinite(numbers))[:1]:
        raise InputError(f"entry {position + 1} of {what} is {numbers[position]}; it must be a finite number")
    return numbers
