"""The numbers of a counting model, checked, and which counts each nuisance reaches.

The analyses in this folder and the building of the graph read these, and `Counting` offers their results.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from graphlib import CycleError, TopologicalSorter

import numpy as np

from bayeslimits._core.checks import Array, finite
from bayeslimits._core.messages import refuse_repeats
from bayeslimits.errors import InputError, unknown
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Constraint, Fixed
from bayeslimits.models.counting.card_terms import CardTerms
from bayeslimits.models.counting.effects import CorrelatedShift, Derived, Effect, Shift, sources_of
from bayeslimits.models.counting.templates import BinErrors, Floor, Morph
from bayeslimits.models.structure import Bin, Nuisance


@dataclass(frozen=True)
class Sample:
    """One process in one bin (a position in `Counting.bins`). A signal is multiplied by the parameter."""

    bin: int
    name: str
    nominal: float
    signal: bool = False


@dataclass(frozen=True, repr=False)
class CountingData(Model):
    """The fields of `Counting`, which is their one concrete form.

    Attributes
    ----------
    bins : tuple of Bin
        The counts.
    samples : tuple of Sample
        The yields that add up to each count's mean.
    nuisances : tuple of Nuisance
        The uncertain numbers, with their constraints.
    effects : tuple of Effect
        How nuisances, derived values and the parameter change the samples.
    derived : tuple of Derived
        Formulas and tables that effects may use.
    parameter_constraint : Constraint, optional
        An auxiliary measurement of the parameter itself, which is part of the likelihood.
    card_terms : CardTerms, optional
        How a datacard defined its names, which decides what they mean in a combination.
    """

    bins: tuple[Bin, ...] = field()
    samples: tuple[Sample, ...] = field()
    nuisances: tuple[Nuisance, ...] = ()
    effects: tuple[Effect, ...] = ()
    derived: tuple[Derived, ...] = ()
    parameter_constraint: Constraint | None = None
    card_terms: CardTerms | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        if not self.bins:
            raise InputError("there are no channels")
        names = [self.parameter.name, *(n.name for n in self.nuisances), *(d.name for d in self.derived)]
        refuse_repeats("channel", (bin.name for bin in self.bins))
        refuse_repeats("parameter or systematic", names)
        for sample in self.samples:
            finite(sample.nominal, f"the yield of {sample.name!r} in {self.bins[sample.bin].name!r}")
        is_part = self.card_terms is not None and self.card_terms.is_part
        known = {*names, *(self.undefined if is_part else ())}
        used = [source for effect in self.effects for source in sources_of(effect)]
        for name in used + [argument for value in self.derived for argument in value.function.arguments]:
            if name not in known:
                raise unknown("parameter", name, names)
        if not self.signal_bins and not is_part:
            raise InputError(f"the signal is zero everywhere, so the counts say nothing about {self.parameter.name!r}")
        filled = set(self.sample_bins[self._is_live].tolist())
        for position, bin in enumerate(self.bins):
            if bin.observed and position not in filled:
                raise InputError(f"channel {bin.name!r} has {bin.observed:g} events but neither signal nor background")

    @property
    def undefined(self) -> tuple[str, ...]:
        """The arguments of formulas that another datacard of a combination must define."""
        return self.card_terms.undefined if self.card_terms else ()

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
    def sample_bins(self) -> Array:
        """The bin of each sample."""
        return np.array([sample.bin for sample in self.samples], dtype=int)

    @cached_property
    def nominal_yields(self) -> Array:
        """The nominal yield of each sample."""
        return np.array([sample.nominal for sample in self.samples], dtype=float)

    @cached_property
    def floored_bins(self) -> Array:
        """For each bin, whether its mean has a floor."""
        floored = [position for effect in self.effects if isinstance(effect, Floor) for position in effect.samples]
        return np.bincount(self.sample_bins[floored], minlength=len(self.bins)) > 0

    @cached_property
    def _is_live(self) -> Array:
        """For each sample, whether it can have a yield."""
        is_live = self.nominal_yields != 0
        for effect in self.effects:
            if isinstance(effect, Shift | CorrelatedShift):
                is_live[list(effect.samples)] = True
        return is_live

    def reach_of(self, name: str) -> frozenset[int]:
        """The bins whose expected count depends on a nuisance or on the parameter."""
        return self._reach.get(name, frozenset())

    @cached_property
    def _reach(self) -> dict[str, frozenset[int]]:
        parts: dict[str, set[frozenset[int]]] = defaultdict(set)

        # Many nuisances reach the same bins. They share one set, so that memory does not grow as their product.
        @cache
        def bins_of(positions: tuple[int, ...]) -> frozenset[int]:
            chosen = np.array(positions, dtype=int)
            return frozenset(self.sample_bins[chosen[self._is_live[chosen]]].tolist())

        @cache
        def union(sets: frozenset[frozenset[int]]) -> frozenset[int]:
            return next(iter(sets)) if len(sets) == 1 else frozenset().union(*sets)

        parts[self.parameter.name].add(bins_of(tuple(i for i, sample in enumerate(self.samples) if sample.signal)))
        for effect in self.effects:
            for source, positions in _touched(effect):
                parts[source].add(bins_of(positions))
        for value in reversed(self.derived_in_order):
            for argument in value.function.used:
                parts[argument] |= parts[value.name]
        return {name: union(frozenset(sets)) for name, sets in parts.items()}

    @cached_property
    def floating(self) -> tuple[Nuisance, ...]:
        """The nuisances that are integrated out: those that are not fixed and change some count."""
        return tuple(n for n in self.nuisances if not isinstance(n.constraint, Fixed) and self.reach_of(n.name))

    @property
    def is_linear(self) -> bool:
        """Whether every mean is linear in the parameter. A floor bends it, and so do errors added in quadrature."""
        return self.is_strength and not any(isinstance(effect, BinErrors | Floor) for effect in self.effects)

    @cached_property
    def is_strength(self) -> bool:
        """Whether the parameter enters only as the factor on the signal samples."""
        used = {source for effect in self.effects for source in sources_of(effect)}
        used.update(argument for value in self.derived for argument in value.function.arguments)
        return self.parameter.name not in used and self.parameter_constraint is None

    @property
    def may_subtract(self) -> bool:
        return any(sample.nominal < 0 for sample in self.samples)


def _touched(effect: Effect) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Each source of an effect, with samples that it changes."""
    if isinstance(effect, BinErrors):
        yield from ((source, (sample,)) for source, sample in zip(effect.sources, effect.samples, strict=True))
    elif isinstance(effect, Morph):
        samples, places = np.array(effect.samples), np.array(effect.places)
        for source, moves in zip(effect.sources, (effect.down.array != 0) | (effect.up.array != 0), strict=True):
            is_whole = moves.any() if effect.normalised else moves.all()
            yield source, effect.samples if is_whole else tuple(samples[moves[places]].tolist())
    else:
        yield from ((source, effect.samples) for source in sources_of(effect))
