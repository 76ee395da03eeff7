"""The one description that every counting format is translated into: channels, samples and effects."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING

from bayeslimits._core.checks import finite
from bayeslimits.errors import InputError, unknown
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Constraint, Fixed, Free
from bayeslimits.models.counting.effects import (
    CorrelatedShift,
    Derived,
    Effect,
    Scale,
    Shift,
    Table,
    restricted,
    sources_of,
)
from bayeslimits.models.counting.folding import folding_of
from bayeslimits.models.counting.positivity import effective_constraints, rough_shapes
from bayeslimits.models.parameter import Parameter
from bayeslimits.models.structure import Bin, Folding, Nuisance
from bayeslimits.priors.base import Prior

if TYPE_CHECKING:
    from bayeslimits.models.pymc.statement import Statement


@dataclass(frozen=True)
class Sample:
    """One process in one bin (a position in `Counting.bins`). A signal is multiplied by the parameter."""

    bin: int
    name: str
    nominal: float
    signal: bool = False


@dataclass(frozen=True, repr=False)
class Counting(Model):
    """Independent Poisson counts, each the sum of its samples' yields.

    `parameter_constraint` is an auxiliary measurement of the parameter itself, and part of the likelihood.
    """

    bins: tuple[Bin, ...] = field()
    samples: tuple[Sample, ...] = field()
    nuisances: tuple[Nuisance, ...] = ()
    effects: tuple[Effect, ...] = ()
    derived: tuple[Derived, ...] = ()
    parameter_constraint: Constraint | None = None

    def __post_init__(self) -> None:
        if not self.bins:
            raise InputError("there are no channels")
        names = [self.parameter.name, *(n.name for n in self.nuisances), *(d.name for d in self.derived)]
        _refuse_repeats("channel", (bin.name for bin in self.bins))
        _refuse_repeats("parameter or systematic", names)
        for sample in self.samples:
            finite(sample.nominal, f"the yield of {sample.name!r} in {self.bins[sample.bin].name!r}")
        known = set(names)
        used = [source for effect in self.effects for source in sources_of(effect)]
        for name in used + [argument for value in self.derived for argument in value.function.arguments]:
            if name not in known:
                raise unknown("parameter", name, names)
        if not self.signal_bins:
            raise InputError(f"the signal is zero everywhere, so the counts say nothing about {self.parameter.name!r}")
        filled = {self.samples[position].bin for position in self._live_samples}
        for position, bin in enumerate(self.bins):
            if bin.observed and position not in filled:
                raise InputError(f"channel {bin.name!r} has {bin.observed:g} events but neither signal nor background")

    @cached_property
    def derived_in_order(self) -> tuple[Derived, ...]:
        """The derived values, each after those that it uses."""
        by_name = {value.name: value for value in self.derived}
        try:
            order = TopologicalSorter({d.name: d.function.arguments for d in self.derived}).static_order()
            return tuple(by_name[name] for name in order if name in by_name)
        except CycleError as error:
            raise InputError(f"formulas refer to each other in a circle: {' -> '.join(error.args[1])}") from None

    @cached_property
    def _live_samples(self) -> frozenset[int]:
        shifted = {s for e in self.effects if isinstance(e, Shift | CorrelatedShift) for s in e.samples}
        return frozenset(shifted | {position for position, sample in enumerate(self.samples) if sample.nominal})

    def reach_of(self, name: str) -> frozenset[int]:
        """The bins whose expected count depends on a nuisance or on the parameter."""
        return self._reach.get(name, frozenset())

    @cached_property
    def _reach(self) -> dict[str, frozenset[int]]:
        live = self._live_samples
        reach: dict[str, set[int]] = {
            self.parameter.name: {self.samples[s].bin for s in live if self.samples[s].signal}
        }
        for effect in self.effects:
            bins = {self.samples[s].bin for s in effect.samples if s in live}
            for source in sources_of(effect):
                reach.setdefault(source, set()).update(bins)
        for value in reversed(self.derived_in_order):
            for argument in value.function.used:
                reach.setdefault(argument, set()).update(reach.get(value.name, ()))
        return {name: frozenset(bins) for name, bins in reach.items()}

    @cached_property
    def floating(self) -> tuple[Nuisance, ...]:
        """The nuisances that are integrated out: those that are not fixed and change some count."""
        return tuple(n for n in self.nuisances if not isinstance(n.constraint, Fixed) and self.reach_of(n.name))

    @property
    def is_linear(self) -> bool:
        """Whether the parameter enters only as the factor on the signal samples."""
        used = {source for effect in self.effects for source in sources_of(effect)}
        used.update(argument for value in self.derived for argument in value.function.arguments)
        return self.parameter.name not in used and self.parameter_constraint is None

    @cached_property
    def folding(self) -> Folding:
        return folding_of(self)

    def effective_constraints(self) -> dict[str, Constraint]:
        return effective_constraints(self)

    def rough_shapes(self) -> dict[str, Constraint]:
        return rough_shapes(self)

    def with_observed(self, counts: Sequence[float | None]) -> Counting:
        if len(counts) != len(self.bins):
            raise InputError(f"{len(counts)} counts were given for {len(self.bins)} channels")
        return replace(self, bins=tuple(Bin(bin.name, n) for bin, n in zip(self.bins, counts, strict=True)))

    def _with_known_constraints(self, constraints: Mapping[str, Constraint]) -> Counting:
        changed = (replace(n, constraint=constraints.get(n.name, n.constraint)) for n in self.nuisances)
        return replace(self, nuisances=tuple(changed))

    def without_bins(self, dropped: Collection[int]) -> Counting:
        bins = {old: new for new, old in enumerate(i for i in range(len(self.bins)) if i not in dropped)}
        kept = {old: new for new, old in enumerate(i for i, sample in enumerate(self.samples) if sample.bin in bins)}
        effects = (restricted(effect, kept) for effect in self.effects)
        return replace(
            self,
            bins=tuple(self.bins[old] for old in bins),
            samples=tuple(replace(self.samples[old], bin=bins[self.samples[old].bin]) for old in kept),
            effects=tuple(effect for effect in effects if effect.samples),
        )

    def with_parameter(self, name: str) -> Counting:
        """Make a nuisance the parameter of interest, with its bounds and constraint; the old one floats freely."""
        old = self.parameter
        if name == old.name:
            return self
        chosen = next((nuisance.constraint for nuisance in self.nuisances if nuisance.name == name), None)
        if chosen is None:
            raise unknown("parameter", str(name), [old.name, *(nuisance.name for nuisance in self.nuisances)])
        if isinstance(chosen, Fixed):
            raise InputError(f"{name!r} is {chosen}, so it cannot be the parameter of interest")
        freed = self.parameter_constraint or Free(min(max(1.0, old.lower), old.upper), old.lower, old.upper)
        signals = tuple(position for position, sample in enumerate(self.samples) if sample.signal)
        return replace(
            self,
            parameter=Parameter(name, chosen.lower, chosen.upper),
            parameter_constraint=None if isinstance(chosen, Free) else chosen,
            samples=tuple(replace(sample, signal=False) for sample in self.samples),
            nuisances=(*(n for n in self.nuisances if n.name != name), Nuisance(old.name, freed)),
            effects=(*self.effects, Scale(old.name, signals)),
            notes=(*self.notes, f"{old.name} is integrated out: {freed}."),
        )

    def with_range(self, lower: float = 0.0, upper: float = math.inf) -> Counting:
        if (points := self.landmarks()) and (lower < self.parameter.lower or upper > self.parameter.upper):
            raise InputError(
                f"the signal is tabulated only from {points[0]:g} to {points[-1]:g}; keep the range within"
            )
        return super().with_range(lower, upper)

    def landmarks(self) -> tuple[float, ...]:
        tables = [d.function for d in self.derived if isinstance(d.function, Table)]
        return tuple(sorted({x for table in tables if table.argument == self.parameter.name for x in table.points}))

    def describe(self) -> tuple[str, ...]:
        counts = [bin.observed for bin in self.bins]
        seen = "blind" if None in counts else f"{math.fsum(n or 0 for n in counts):.12g} observed"
        lines = [
            f"Poisson counts in {_plural(len(counts), 'channel')} ({seen}), {_plural(len(self.floating), 'nuisance')}"
        ]
        if len(self.samples) <= 4:
            scaled = {s for e in self.effects if isinstance(e, Scale) for s in e.samples if self._is_own(e)}
            known = [sample for position, sample in enumerate(self.samples) if position not in scaled]
            prefix = [f"{bin.name}/" if len(self.bins) > 1 else "" for bin in self.bins]
            lines += [f"{prefix[sample.bin]}{sample.name}: {sample.nominal:.6g}" for sample in known]
        if len(self.derived) <= 4:
            lines += [f"{value.name}: {value.function}" for value in self.derived]
        if len(self.floating) <= 6:
            scales = [e for e in self.effects if isinstance(e, Scale) and self._is_own(e)]
            negative = {e.source for e in scales if self.samples[e.samples[0]].nominal < 0}
            lines += [f"{n.name}: {'minus ' * (n.name in negative)}{n.constraint}" for n in self.floating]
        else:
            kinds = Counter(type(nuisance.constraint).__name__.lower() for nuisance in self.floating)
            lines.append("nuisance priors: " + ", ".join(f"{number} {kind}" for kind, number in kinds.most_common()))
        return tuple(lines)

    def _is_own(self, effect: Scale) -> bool:
        """Whether the effect's source is the sample's whole yield."""
        own = effect.source in {n.name for n in self.nuisances if n.built_in} | {d.name for d in self.derived}
        return own and all(abs(self.samples[position].nominal) == 1 for position in effect.samples)

    def state(self, prior: Prior) -> Statement:
        from bayeslimits.models.pymc.counting import state_counting

        return state_counting(self, prior)


def _plural(number: int, noun: str) -> str:
    return f"{number or 'no'} {noun}{'' if number == 1 else 's'}"


def _refuse_repeats(what: str, names: Iterable[str]) -> None:
    for name, times in Counter(names).items():
        if times > 1:
            raise InputError(f"the {what} name {name!r} is used {times} times; each needs its own")
