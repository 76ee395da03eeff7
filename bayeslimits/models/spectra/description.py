"""The one description of a model with spectra, which may also have counting channels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from bayeslimits._core.checks import Array, finite
from bayeslimits._core.messages import require_known
from bayeslimits.errors import InputError, unknown
from bayeslimits.models.base import Model, Truth
from bayeslimits.models.constraints import Constraint, Fixed, Free, Normal
from bayeslimits.models.parameter import Parameter
from bayeslimits.models.pymc.statement import Statement
from bayeslimits.models.spectra.columns import unpacked
from bayeslimits.models.spectra.data import SpectraData, pool_name
from bayeslimits.models.spectra.rates import Rates
from bayeslimits.models.spectra.spectrum import Spectrum, window_words, with_events
from bayeslimits.models.structure import Nuisance
from bayeslimits.priors.base import Prior

_MOST_LISTED = 6
"""The most spectra, and the most shared nuisances, that a description lists one by one."""


@dataclass(frozen=True, repr=False)
class Unbinned(SpectraData):
    """The extended likelihood of some spectra, times that of any channels. `SpectraData` explains the fields."""

    def describe(self) -> tuple[str, ...]:
        number, events = len(self.spectra), sum(len(spectrum.events) for spectrum in self.spectra)
        seen = "blind" if self.is_blind else f"{events} observed"
        bins, size = len(self.counts.bins) if self.counts else 0, len(self.floating)
        channels = f" and counts in {bins} channel{'s' * (bins > 1)}" * bool(bins)
        lines = [
            f"Events in {number} spectr{'um' if number == 1 else 'a'} ({seen}){channels}, "
            f"{size or 'no'} nuisance{'s' * (size != 1)}"
        ]
        lines += map(repr, self.spectra) if number <= _MOST_LISTED else ()
        shared = [n for n in self.shared if n.name in self.constraints]
        lines += (f"{n.name}: {n.constraint}" for n in shared) if len(shared) <= _MOST_LISTED else ()
        return tuple(lines)

    def state(self, prior: Prior) -> Statement:
        from bayeslimits.models.pymc.spectra import state_spectra

        self.require_counts()
        return state_spectra(self, prior)

    def require_counts(self) -> tuple[float, ...]:
        """Return the count in each channel, or raise `InputError` if a channel or a spectrum is blind."""
        for spectrum in (spectrum for spectrum in self.spectra if spectrum.blind):
            raise InputError(
                f"the spectrum {spectrum.name!r} is blind in {window_words(spectrum.blind)}; give its events and "
                "remove 'blind', or ask for expected limits"
            )
        return self.counts.require_counts() if self.counts else ()

    def blinded(self) -> Self:
        """Return the model without its signal regions: each spectrum's stated `blind`, or else around its signal."""
        spectra = (replace(s.spectrum, blind=s.spectrum.blind or s.signal_region) for s in self.surveys)
        return replace(self, spectra=tuple(spectra), counts=self.channels and self.channels.blinded())

    def blank(self) -> Self:
        """Return the model without any events. All the nuisances that a toy could need are then `floating`."""
        return replace(self, spectra=tuple(replace(own, events=None, event_partitions=()) for own in self.spectra))

    def at(self, point: Mapping[str, float]) -> dict[str, float]:
        """Add the values of all other nuisances to those of the parameter and of the floating ones."""
        truth = self.truth(np.array([point[self.parameter.name]]), np.array([[point[n]] for n in self.constraints]))
        return {name: float(own[0]) for name, own in truth.items()}

    def with_expected(self, point: Mapping[str, float], counts: Sequence[float]) -> Self:
        """Return the model with the events that a point predicts, and these counts. Its constraints peak there."""
        values = self.at(point)
        moved = {name: own.peaking_at(point[name]) for name, own in self.constraints.items()}
        for free in (n for n in self.nuisances if isinstance(n.constraint, Free)):
            moved[free.name] = Free(values[free.name], free.constraint.lower, free.constraint.upper)
        channels = self.counts and self.counts.with_observed(counts)
        return replace(self.with_constraints(moved), counts=channels, expected_at=tuple(values.items()))

    def with_observed(self, observed: Sequence[Any]) -> Self:
        counts, events = unpacked(self, np.asarray(observed, dtype=float)[:, None])
        spectra = tuple(with_events(spectrum, *own[:2]) for spectrum, own in zip(self.spectra, events, strict=True))
        return replace(self, spectra=spectra, counts=self.counts and self.counts.with_observed(counts[:, 0].tolist()))

    def truth(self, values: Array, nuisances: Array) -> Truth:
        truth = dict(super().truth(values, nuisances))
        for spectrum, name, activity in self.own_nuisances():
            offset, names = truth.get(pool_name(spectrum, name), 0.0), spectrum.own_names[name]
            for i in np.flatnonzero(~activity.explicit).tolist():
                truth[names[i]] = np.full(len(values), activity.values[i]) + offset * bool(activity.weights[i])
        return truth

    def expected_density(self, spectrum: str, x: ArrayLike, values: Mapping[str, ArrayLike]) -> dict[str, Array]:
        """Each sample's events per unit of the observable, as `Spectra.expected_density` explains."""
        require_known("spectrum", spectrum, spectra := {own.name: own for own in self.spectra})
        stated = {name: own.nominal for name, own in self.constraints.items()}
        for name in values:
            require_known("parameter or nuisance", name, [self.parameter.name, *stated])
        for name in (self.parameter.name, *(name for name, own in self.constraints.items() if isinstance(own, Free))):
            if name not in values:
                raise InputError(f"give a value for {name!r}, which has no stated one")
        given = {self.parameter.name: 0.0} | stated | {**values}
        arrays = np.array(np.broadcast_arrays(*given.values()), dtype=float)
        points, places = arrays.reshape(len(given), -1), np.asarray(x, dtype=float)
        found = Rates.at(spectra[spectrum], self.truth(points[0], points[1:])).densities(places.ravel())
        shape = (places.size, points.shape[1])
        return {
            name: np.broadcast_to(own, shape).reshape(places.shape + arrays.shape[1:]) for name, own in found.items()
        }

    def with_constraints(self, constraints: Mapping[str, Constraint]) -> Self:
        changed = dict(constraints)
        for spectrum, name, activity in self.own_nuisances() if any(" offset" in name for name in changed) else ():
            if activity.pool and (pool := changed.pop(pool_name(spectrum, name), None)):
                for i in np.flatnonzero(activity.weights).tolist():
                    member = dict(spectrum.nuisances)[name][i]
                    changed[spectrum.own_names[name][i]] = _as_in_pool(member, activity.pool, pool)
        return super().with_constraints(changed)

    def _with_known_constraints(self, constraints: Mapping[str, Constraint]) -> Self:
        def changed(spectrum: Spectrum) -> Spectrum:
            own = tuple(
                (name, tuple(map(constraints.get, spectrum.own_names[name], x))) for name, x in spectrum.nuisances
            )
            return spectrum if own == spectrum.nuisances else replace(spectrum, nuisances=own)

        shared = tuple(replace(n, constraint=constraints.get(n.name, n.constraint)) for n in self.shared)
        return replace(self, spectra=tuple(map(changed, self.spectra)), shared=shared)

    def without_part(self, position: int) -> Model:
        """Leave out one of the spectra, or at the position after them all the channels."""
        if position == len(self.spectra):
            left = replace(self, counts=None)
        else:
            left = replace(self, spectra=self.spectra[:position] + self.spectra[position + 1 :])
        if not left.has_signal:
            raise InputError("the rest has no signal")
        return left if left.spectra else replace(left.channels, **self.settings()).canonical()  # type: ignore[type-var, union-attr]

    def with_parameter(self, name: str) -> Self:
        """Make a shared nuisance the parameter of interest, with its bounds and constraint; the old one floats."""
        old = self.parameter
        if name == old.name:
            return self
        chosen = next((nuisance.constraint for nuisance in self.shared if nuisance.name == name), None)
        if chosen is None:
            raise unknown("parameter", str(name), [old.name, *(nuisance.name for nuisance in self.shared)])
        if isinstance(chosen, Fixed):
            raise InputError(f"{name!r} is {chosen}, so it cannot be the parameter of interest")
        freed = self.parameter_constraint or Free.within(old.lower, old.upper)
        return replace(
            self,
            parameter=self.declared(name) or Parameter(name, chosen.lower, chosen.upper),
            parameter_constraint=None if chosen.family == "flat" else chosen,
            shared=(*(n for n in self.shared if n.name != name), Nuisance(old.name, freed)),
            counts=self.channels and replace(self.channels.with_parameter(name), parameter_constraint=None),
            notes=(*self.notes, f"{old.name} is integrated out: {freed}."),
        )


def unbinned(model: Model) -> Unbinned | None:
    """The model, if it has spectra."""
    return model if model.spectra else None  # type: ignore[return-value]


def _as_in_pool(member: Any, before: Normal, after: Constraint) -> Constraint:
    """A pooled nuisance, changed as the pool's offset is: held somewhere, or with another width."""
    if isinstance(after, Normal):
        return replace(member, mean=member.mean + after.mean, sd=member.sd * after.sd / before.sd)
    return Fixed(member.nominal + finite(after.nominal, "the offset"))
