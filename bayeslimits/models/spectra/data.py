"""The fields of a model with spectra, and which of its nuisances a fit needs. The building of the graph reads these."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Constraint, Fixed, Free
from bayeslimits.models.counting.description import Counting
from bayeslimits.models.spectra.activity import Activity, activity_of
from bayeslimits.models.spectra.layout import Layout, quadrature
from bayeslimits.models.spectra.rates import Rates
from bayeslimits.models.spectra.spectrum import Spectrum, count_terms, within
from bayeslimits.models.spectra.survey import Survey
from bayeslimits.models.structure import Folding, Nuisance

_FULL_SIDEBANDS = 1000
"""So many events, if they are most of all, fix a slope too well for a signal to give it a second solution."""
_LEAST_SHARE = 0.02
"""In Asimov data, the shapes of a partition with less than this share of the events keep their nuisances still.
Fitting those would gain the square of that share of what a common nuisance gains."""


@dataclass(frozen=True, repr=False)
class SpectraData(Model):
    """The fields of `Unbinned`, which is their concrete form.

    Attributes
    ----------
    spectra : tuple of Spectrum
        The lists of events.
    shared : tuple of Nuisance
        All nuisances but those of which each partition has its own.
    counts : Counting, optional
        Any counting channels. Their parameter and nuisances are this model's, so read them through `channels`.
    parameter_constraint : Constraint, optional
        An auxiliary measurement of the parameter itself, which is part of the likelihood.
    expected_at : tuple of pairs
        For Asimov data, the parameter and the nuisances, by name, whose expected events replace those in `spectra`.
    """

    spectra: tuple[Spectrum, ...] = field()
    shared: tuple[Nuisance, ...] = ()
    counts: Counting | None = None
    parameter_constraint: Constraint | None = None
    expected_at: tuple[tuple[str, float], ...] = ()

    takes_toys = False
    """Whether the graph takes the events as inputs, so that toys can replace them."""

    @cached_property
    def channels(self) -> Counting | None:
        return self.counts and replace(self.counts, parameter=self.parameter, nuisances=self.shared)

    @cached_property
    def surveys(self) -> tuple[Survey, ...]:
        own = self.parameter
        is_bounded = math.isfinite(own.upper - own.lower)
        free = (
            Free((own.lower + own.upper) / 2, own.lower, own.upper) if is_bounded else Free.within(own.lower, own.upper)
        )
        outer = {n.name: n.constraint for n in self.shared} | {own.name: self.parameter_constraint or free}
        return tuple(Survey(spectrum, outer) for spectrum in self.spectra)

    def needed(self, survey: Survey, name: str) -> Array:
        """The partitions in which one of a spectrum's own nuisances must be explicit."""
        if self.expected_at:
            counts = sum(self._expected(survey).counts.values())[:, 0]  # type: ignore[index]
            return (counts > _LEAST_SHARE * counts.sum()) | (name in survey.in_counts)
        return np.bincount(survey.spectrum.places, minlength=survey.spectrum.size).astype(bool) | self.is_blind

    def layout(self, survey: Survey) -> Layout:
        if self.expected_at:
            nodes = quadrature(survey)
            rates = self._expected(survey).at_events(nodes.x, nodes.rows[nodes.index], 1)[:, 0]
            return replace(nodes, weights=nodes.weights * rates)
        return Layout.of(survey, np.array(survey.spectrum.events), survey.spectrum.places)

    def _expected(self, survey: Survey) -> Rates:
        return Rates.at(survey.spectrum, {name: np.array([value]) for name, value in self.expected_at})

    @cached_property
    def activities(self) -> tuple[dict[str, Activity], ...]:
        """For each spectrum, what becomes of each of its own nuisances."""
        return tuple(
            {name: activity_of(survey, name, self.needed(survey, name)) for name in survey.spectrum.own_names}
            for survey in self.surveys
        )

    def own_nuisances(self) -> Iterator[tuple[Spectrum, str, Activity]]:
        for spectrum, activities in zip(self.spectra, self.activities, strict=True):
            yield from ((spectrum, name, activity) for name, activity in activities.items())

    @cached_property
    def nuisances(self) -> tuple[Nuisance, ...]:
        own = (
            Nuisance(full, constraint, (f"{spectrum.name}/*/{name}",) * (spectrum.size > 1), built_in=True)
            for spectrum in self.spectra
            for name, constraints in spectrum.nuisances
            for full, constraint in zip(spectrum.own_names[name], constraints, strict=True)
        )
        return (*self.shared, *own)

    @cached_property
    def floating(self) -> tuple[Nuisance, ...]:
        """The nuisances that the likelihood depends on, with one for each pool of those in empty partitions."""
        used = {full for spectrum in self.spectra for full in spectrum.outer_names.values()}
        used.update(self.channels.constraints if self.channels else ())
        pools = []
        for spectrum, name, activity in self.own_nuisances():
            used.update(spectrum.own_names[name][i] for i in np.flatnonzero(activity.explicit).tolist())
            if activity.pool:
                pools.append(Nuisance(pool_name(spectrum, name), activity.pool, (f"{spectrum.name}/*/{name}",), True))
        return (*(n for n in self.nuisances if n.name in used and not isinstance(n.constraint, Fixed)), *pools)

    def effective_constraints(self) -> dict[str, Constraint]:
        return self.constraints | (self.channels.effective_constraints() if self.channels else {})

    @property
    def is_blind(self) -> bool:
        return any(spectrum.blind for spectrum in self.spectra) or bool(self.counts and self.counts.is_blind)

    @property
    def may_have_few_events(self) -> bool:
        return True

    def parameter_in(self, spectrum: Spectrum) -> str | None:
        """What the spectrum's formulas call the parameter, if they use it."""
        return next((name for name, full in spectrum.outer_names.items() if full == self.parameter.name), None)

    @property
    def has_signal(self) -> bool:
        """Whether anything depends on the parameter."""
        for survey in self.surveys:
            name = self.parameter_in(survey.spectrum)
            if name in survey.in_shapes or any(numbers.any() for numbers, rest in survey.terms if name in rest.names):
                return True
        return bool(self.channels and self.channels.signal_bins)

    @cached_property
    def is_linear(self) -> bool:
        """Whether the parameter moves no shape, and every count is linear in it."""
        for survey in self.surveys:
            if name := self.parameter_in(survey.spectrum):
                terms = (rest for own in count_terms(survey.spectrum).values() for _, rest in own if name in rest.names)
                if name in survey.in_shapes or not all(rest.is_proportional_to(name) for rest in terms):
                    return False
        return self.parameter_constraint is None and (not self.channels or self.channels.is_linear)

    @cached_property
    def folding(self) -> Folding:
        folding, wild, jumps = (
            self.channels.folding if self.channels else Folding(wild=frozenset()),
            set[str](),
            set[str](),
        )
        for survey in self.surveys:
            spectrum = survey.spectrum
            for name, where in survey.wild.items():
                if _is_measured_slope(survey, name):
                    continue
                full = spectrum.own_names.get(name)
                wild.update([full[i] for i in np.flatnonzero(where)] if full else [spectrum.outer_names[name]])
            jumps |= survey.in_conditions - {self.parameter_in(spectrum)}
        return replace(
            folding,
            wild=(folding.wild or frozenset()) | (wild & self.constraints.keys()),
            changes_sign=folding.changes_sign or any(survey.changes_sign for survey in self.surveys),
            jumps=folding.jumps or bool(jumps),
        )

    def landmarks(self) -> tuple[float, ...]:
        return self.channels.landmarks() if self.channels else ()


def _is_measured_slope(survey: Survey, name: str) -> bool:
    """Whether a name is only the slope of the one background, whose likelihood in full sidebands has a single peak."""
    spectrum = survey.spectrum
    if len(spectrum.backgrounds) != 1 or name in survey.turning | survey.in_counts or name in spectrum.own_names:
        return False
    is_in_signal = spectrum.signal is not None and name in spectrum.signal.in_shape
    if is_in_signal or spectrum.backgrounds[0][1].shape.kind not in ("linear", "exponential"):
        return False
    is_aside = ~within(np.array(spectrum.events), survey.signal_region)
    return bool(is_aside.sum() >= max(_FULL_SIDEBANDS, len(is_aside) / 2))


def pool_name(spectrum: Spectrum, name: str) -> str:
    return f"{spectrum.name}/empty partitions/{name} offset"
