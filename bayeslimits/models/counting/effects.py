"""How a nuisance, a derived value or the parameter itself (the `source`) changes the yields of some samples.

`samples` holds positions in `Counting.samples`; the other tuples run parallel to it. A sample's yield is
(nominal + its shifts) times all its factors. The effects that only histograms have are in `templates`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Literal

from bayeslimits._core.checks import finite, positive
from bayeslimits.errors import InputError
from bayeslimits.models.counting.formula import Formula
from bayeslimits.models.counting.templates import BinErrors, Floor, Morph


@dataclass(frozen=True)
class Scale:
    """The factor x, or 1 + slope * x where `slopes` are given."""

    source: str
    samples: tuple[int, ...]
    slopes: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        for slope in self.slopes or ():
            finite(slope, f"the size of {self.source!r}")


@dataclass(frozen=True)
class LogScale:
    """A factor that is `down` at x = -1, one at 0 and `up` at +1, and exponential in x far out.

    In between, `combine` is the interpolation of Combine's lnN, and `histfactory` is pyhf's code4.
    """

    source: str
    samples: tuple[int, ...]
    down: tuple[float, ...]
    up: tuple[float, ...]
    interpolation: Literal["combine", "histfactory"] = "combine"

    def __post_init__(self) -> None:
        # The bins of a template repeat one factor.
        for factor in dict.fromkeys(self.down + self.up):
            positive(factor, f"a factor of {self.source!r}")


@dataclass(frozen=True)
class Shift:
    """Events added to the nominal yield: `down` at x = -1 and `up` at +1, interpolated as pyhf's code4p."""

    source: str
    samples: tuple[int, ...]
    down: tuple[float, ...]
    up: tuple[float, ...]

    def __post_init__(self) -> None:
        for shift in self.down + self.up:
            finite(shift, f"a shift of {self.source!r}")


@dataclass(frozen=True)
class CorrelatedShift:
    """Shifts `linear * t + quadratic * t**2` with t = `mixing` @ sources, after which no yield may be negative.

    With unit normal sources this is the background of a simplified likelihood.
    """

    sources: tuple[str, ...]
    samples: tuple[int, ...]
    mixing: tuple[tuple[float, ...], ...]
    linear: tuple[float, ...]
    quadratic: tuple[float, ...]


type Effect = Scale | LogScale | Shift | CorrelatedShift | Morph | BinErrors | Floor

_PARALLEL: dict[type, tuple[str, ...]] = {
    Scale: ("slopes",),
    LogScale: ("down", "up"),
    Shift: ("down", "up"),
    CorrelatedShift: ("mixing", "linear", "quadratic"),
    Morph: ("places",),
    BinErrors: ("sources", "errors"),
    Floor: (),
}
"""The fields of each kind of effect that have an entry for each of its samples."""


def sources_of(effect: Effect) -> tuple[str, ...]:
    return (effect.source,) if isinstance(effect, Scale | LogScale | Shift) else effect.sources


def renamed(effect: Effect, names: Mapping[str, str]) -> Effect:
    """The effect with a new name for each of its sources."""
    if isinstance(effect, Scale | LogScale | Shift):
        return replace(effect, source=names[effect.source])
    return effect if isinstance(effect, Floor) else replace(effect, sources=tuple(names[s] for s in effect.sources))


def restricted(effect: Effect, positions: Mapping[int, int]) -> Effect:
    """The effect on the samples that have a new position, and on no others."""
    rows = [row for row, sample in enumerate(effect.samples) if sample in positions]
    columns: dict[str, Any] = {name: tuple(column[row] for row in rows) for name, column in _parallel(effect).items()}
    return replace(effect, samples=tuple(positions[effect.samples[row]] for row in rows), **columns)


def spread(effect: Effect, parts: Sequence[tuple[int, ...]]) -> Effect:
    """The effect after each sample has been split into those in `parts`, on all of which it acts alike."""

    def repeated(column: Iterable[Any]) -> tuple[Any, ...]:
        return tuple(chain.from_iterable((x,) * len(parts[s]) for x, s in zip(column, effect.samples, strict=True)))

    columns: dict[str, Any] = {name: repeated(column) for name, column in _parallel(effect).items()}
    return replace(effect, samples=tuple(chain.from_iterable(parts[sample] for sample in effect.samples)), **columns)


def _parallel(effect: Effect) -> dict[str, tuple[Any, ...]]:
    return {name: column for name in _PARALLEL[type(effect)] if (column := getattr(effect, name))}


@dataclass(frozen=True)
class Table:
    """Values against one argument, joined by straight lines, and zero outside the table.

    Parameters
    ----------
    argument : str
        The name of the parameter, or of a nuisance.
    points : tuple of float
        Two or more rising values of the argument.
    values : tuple of float
        The value at each point.
    """

    argument: str
    points: tuple[float, ...]
    values: tuple[float, ...]

    def __post_init__(self) -> None:
        if len(self.points) != len(self.values) or len(self.points) < 2:
            raise InputError(
                f"a table needs two or more points, each with a value; it has {len(self.points)} points "
                f"and {len(self.values)} values"
            )
        for number in self.points + self.values:
            finite(number, "a table entry")
        for before, after in zip(self.points, self.points[1:], strict=False):
            if after <= before:
                raise InputError(f"a table's points must rise, but {after:g} follows {before:g}")

    @property
    def arguments(self) -> tuple[str, ...]:
        """The one argument, in the form that a `Formula` has it."""
        return (self.argument,)

    @property
    def used(self) -> frozenset[str]:
        """The arguments that the value depends on."""
        return frozenset(self.arguments)

    def __str__(self) -> str:
        return f"tabulated against {self.argument} at {len(self.points)} points"


@dataclass(frozen=True)
class Derived:
    """A named function of nuisances, other derived values or the parameter, for use as a source."""

    name: str
    function: Formula | Table
