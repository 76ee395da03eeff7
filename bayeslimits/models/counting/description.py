"""The one description that every counting format is translated into: channels, samples and effects."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayeslimits.errors import InputError, unknown
from bayeslimits.models.constraints import Constraint, Fixed, Free
from bayeslimits.models.counting.data import CountingData
from bayeslimits.models.counting.effects import Scale, Table, restricted
from bayeslimits.models.counting.folding import folding_of
from bayeslimits.models.counting.positivity import bins_near_zero, effective_constraints, rough_shapes
from bayeslimits.models.counting.switches import switch_points
from bayeslimits.models.counting.vanishing import vanishing_factors
from bayeslimits.models.parameter import Parameter
from bayeslimits.models.pymc.statement import Statement
from bayeslimits.models.structure import Bin, Folding, Nuisance
from bayeslimits.priors.base import Prior

_MOST_VALUES, _MOST_NUISANCES = 4, 6
"""The most samples or formulas, and the most nuisances, that a description lists one by one."""


@dataclass(frozen=True, repr=False)
class Counting(CountingData):
    """Independent Poisson counts, each the sum of its samples' yields. `CountingData` explains the fields."""

    @cached_property
    def folding(self) -> Folding:
        return folding_of(self)

    def canonical(self) -> Counting:
        """Return the model as one that stands alone, which a part of a combination may be unable to do."""
        if self.card_terms and self.card_terms.is_part:
            return replace(self, card_terms=replace(self.card_terms, is_part=False))
        return self

    def effective_constraints(self) -> dict[str, Constraint]:
        return effective_constraints(self)

    def rough_shapes(self) -> dict[str, Constraint]:
        return rough_shapes(self)

    def bins_near_an_edge(self) -> frozenset[int]:
        return frozenset(np.flatnonzero(bins_near_zero(self) | self.floored_bins).tolist())

    def vanishing_factors(self) -> dict[str, Constraint]:
        return vanishing_factors(self)

    def with_observed(self, counts: Sequence[float | None]) -> Counting:
        if len(counts) != len(self.bins):
            raise InputError(f"{len(counts)} counts were given for {len(self.bins)} channels")
        pairs = zip(self.bins, counts, strict=True)
        return replace(self, bins=tuple(Bin(bin.name, n, bin.edges, bin.axis) for bin, n in pairs))

    def with_edges(self, edges: Mapping[str, Sequence[float]]) -> Counting:
        """Give the lower and the upper edge to each bin that is named."""
        known = {name: (float(lower), float(upper)) for name, (lower, upper) in edges.items()}
        return replace(self, bins=tuple(replace(bin, edges=known.get(bin.name, bin.edges)) for bin in self.bins))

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
        freed = self.parameter_constraint or Free.within(old.lower, old.upper)
        signals = tuple(position for position, sample in enumerate(self.samples) if sample.signal)
        return replace(
            self,
            parameter=self.declared(name) or Parameter(name, chosen.lower, chosen.upper),
            parameter_constraint=None if isinstance(chosen, Free) else chosen,
            samples=tuple(replace(sample, signal=False) for sample in self.samples),
            nuisances=(*(n for n in self.nuisances if n.name != name), Nuisance(old.name, freed)),
            effects=(*self.effects, Scale(old.name, signals)),
            notes=(*self.notes, f"{old.name} is integrated out: {freed}."),
        )

    def with_range(self, lower: float = 0.0, upper: float = math.inf) -> Counting:
        if (points := self.table_points) and (lower < self.parameter.lower or upper > self.parameter.upper):
            raise InputError(
                f"the signal is tabulated only from {points[0]:g} to {points[-1]:g}; keep the range within"
            )
        return super().with_range(lower, upper)

    def landmarks(self) -> tuple[float, ...]:
        return self._landmarks

    @cached_property
    def _landmarks(self) -> tuple[float, ...]:
        return tuple(sorted({*self.table_points, *switch_points(self)}))

    @property
    def table_points(self) -> tuple[float, ...]:
        """The values of the parameter at which a signal is tabulated."""
        tables = [d.function for d in self.derived if isinstance(d.function, Table)]
        return tuple(sorted({x for table in tables if table.argument == self.parameter.name for x in table.points}))

    def describe(self) -> tuple[str, ...]:
        counts = [bin.observed for bin in self.bins]
        seen = "blind" if None in counts else f"{math.fsum(n or 0 for n in counts):.12g} observed"
        lines = [
            f"Poisson counts in {_plural(len(counts), 'channel')} ({seen}), {_plural(len(self.floating), 'nuisance')}"
        ]
        if len(self.samples) <= _MOST_VALUES:
            scaled = {s for e in self.effects if isinstance(e, Scale) for s in e.samples if self._is_own(e)}
            known = [sample for position, sample in enumerate(self.samples) if position not in scaled]
            prefix = [f"{bin.name}/" if len(self.bins) > 1 else "" for bin in self.bins]
            lines += [f"{prefix[sample.bin]}{sample.name}: {sample.nominal:.6g}" for sample in known]
        if len(self.derived) <= _MOST_VALUES:
            lines += [f"{value.name}: {value.function}" for value in self.derived]
        if len(self.floating) <= _MOST_NUISANCES:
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
