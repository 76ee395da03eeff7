"""What a spectrum's nuisances can do to it within their priors. None of this depends on its events."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.models.constraints import Constraint, Fixed, Free, Gamma, LogNormal, Normal, Sideband
from bayeslimits.models.counting.formula_range import range_of
from bayeslimits.models.counting.formula_terms import parsed, turning_arguments
from bayeslimits.models.spectra.rates import Rates
from bayeslimits.models.spectra.shapes import Window
from bayeslimits.models.spectra.spectrum import SIGNAL, Spectrum, count_terms

TAME = 0.12
"""The squared shift of a peak, in its widths, that one standard deviation of a nuisance may cause. An event adds a
curvature of up to about 4 to the logarithm of the likelihood, which then stays below half of the prior's."""
FAR = 5.0
"""A wall or a cut this many standard deviations out has no weight beyond it that matters."""
_REACH = 3.0
"""The standard deviations over which a nuisance is taken to move a signal."""
_LEAK = 1e-4
"""The share of the signal that may lie on each side of its region."""
_MOST_CELLS, _FEWEST_CELLS = 20_000, 100
"""Bounds on the number of the finest cells in the window."""


def reach(constraint: Constraint, sigmas: float) -> float:
    """About the value so many standard deviations from the centre. A flat prior reaches its end, if it has one."""
    match constraint:
        case LogNormal():
            value = math.exp(constraint.log_mean + sigmas * constraint.log_sd)
        case Gamma() | Sideband():
            value = constraint.shape / constraint.rate * math.exp(sigmas / math.sqrt(constraint.shape))
        case Normal():
            value = constraint.nominal + sigmas * (
                constraint.sd_below or constraint.sd if sigmas < 0 else constraint.sd
            )
        case _:
            end = constraint.upper if sigmas > 0 else constraint.lower
            value = end if math.isfinite(end) else constraint.nominal + sigmas * (1 + abs(constraint.nominal))
    return min(max(value, constraint.lower), constraint.upper)


class Survey:
    """`outer` holds the constraints of the shared nuisances, and a flat one for the parameter, by their full names.

    All other names here are those in the spectrum's formulas.
    """

    def __init__(self, spectrum: Spectrum, outer: Mapping[str, Constraint]) -> None:
        self.spectrum = spectrum
        self.constraints = {name: (outer[full],) for name, full in spectrum.outer_names.items()}
        self.constraints |= dict(spectrum.nuisances)
        self.varying = {name for name, own in self.constraints.items() if not all(isinstance(c, Fixed) for c in own)}
        samples = spectrum.samples.values()
        self.in_counts = frozenset(name for sample in samples for name in sample.in_count & self.varying)
        self.in_shapes = frozenset(name for sample in samples for name in sample.in_shape & self.varying)
        self.terms = [term for terms in count_terms(spectrum).values() for term in terms]

    @cached_property
    def nominal(self) -> Rates:
        scope = {name: np.array([[c.nominal] for c in own], dtype=float) for name, own in self.constraints.items()}
        return Rates(self.spectrum, scope)

    @cached_property
    def is_live(self) -> Array:
        """For each partition, whether it can have events, which one without exposure cannot."""
        return np.any([numbers != 0 for numbers, _ in self.terms], axis=0)

    def moved(self, name: str, sigmas: float) -> Rates:
        """The rates at two points: with one nuisance down and up by so many standard deviations, in all partitions."""
        values = np.array([[reach(c, -sigmas), reach(c, sigmas)] for c in self.constraints[name]])
        return Rates(self.spectrum, self.nominal.scope | {name: values})

    @np.errstate(all="ignore")
    def change(self, name: str, *, of_counts: bool = False) -> Array:
        """For each partition, the information that one event can hold on a nuisance, beside that of its prior.

        This is four times the squared Hellinger distance by which one standard deviation moves a shape, or with
        `of_counts` a whole sample. For a peak's position it is the square of the shift in widths.
        """
        edges, moved, largest = self._panels, self.moved(name, 1.0), np.zeros(self.spectrum.size)
        for own, sample in self.spectrum.samples.items():
            distance = np.zeros((1, 1))
            if name in sample.in_shape:
                before, after = (
                    np.diff(r.shapes[own].share_below(edges), axis=0).clip(0) for r in (self.nominal, moved)
                )
                distance = ((before**0.5 - after**0.5) ** 2).sum(axis=0)
            if of_counts and name in sample.in_count:
                stated, changed = self.nominal.counts[own], moved.counts[own]
                distance = distance + np.where(stated == changed, 0.0, ((changed / stated) ** 0.5 - 1) ** 2)
            largest = np.maximum(largest, 4 * np.nan_to_num(distance, nan=np.inf).max(axis=1))
        return np.where([isinstance(c, Free) for c in self.constraints[name]], np.inf, largest)

    @cached_property
    def _panels(self) -> Array:
        return self.nominal.panels()

    @cached_property
    def turning(self) -> set[str]:
        """The names in which some formula may not be monotonic."""
        positive = {name for name, own in self.constraints.items() if min(c.lower for c in own) >= 0}
        return {name for text in self._texts() for name in turning_arguments(parsed(text), positive)}

    @cached_property
    def wild(self) -> dict[str, Array]:
        """For each name that may give the likelihood a second peak, the partitions in which it may."""
        turning = self.turning
        found = {name: self.change(name) > TAME for name in self.in_shapes - turning}
        found |= {name: np.ones(self.spectrum.size, dtype=bool) for name in turning & self.varying}
        return {name: own & self.is_live for name, own in found.items() if (own & self.is_live).any()}

    @property
    def in_conditions(self) -> frozenset[str]:
        """The names at some value of which a count or a shape may jump."""
        return frozenset(name for text in self._texts() for name in parsed(text).used_in_conditions & self.varying)

    def _texts(self) -> list[str]:
        return [text for sample in self.spectrum.samples.values() for text in (sample.count, *sample.shape.formulas)]

    def is_never_negative(self, sample: str) -> bool:
        """Whether the form of a count shows that it cannot fall below zero."""
        ranges = {
            name: (min(c.lower for c in own), max(c.upper for c in own)) for name, own in self.constraints.items()
        }
        ranges |= {name: (own.min(), own.max()) for name, own in self.spectrum.columns.items()}
        return range_of(parsed(self.spectrum.samples[sample].count), ranges)[0] >= 0

    @property
    def changes_sign(self) -> bool:
        """Whether some count holds a product of two factors that can each change sign."""
        signed = {name for name in self.in_counts if any(reach(c, -FAR) < 0 for c in self.constraints[name])}
        return any(len(rest.names & signed) > 1 for _, rest in self.terms)

    @cached_property
    def near_walls(self) -> frozenset[tuple[str, str]]:
        """The conditions, by sample and words, that some nuisance can break without an absurd pull."""
        moved = (self.moved(name, FAR) for name in self.in_counts | self.in_shapes)
        return frozenset((sample, words) for own in moved for sample, words, x in own.conditions() if (x < 0).any())

    def _within_reach(self) -> Iterator[Rates]:
        yield self.nominal
        yield from (self.moved(name, _REACH) for name in sorted(self.in_shapes))

    @cached_property
    def finest(self) -> float:
        """A length over which no shape changes much, such as the width of the narrowest peak."""
        whole, finest = self.spectrum.window[-1][1] - self.spectrum.window[0][0], math.inf
        for rates in self._within_reach():
            for marks in (np.broadcast_arrays(*shape.marks()) for shape in rates.shapes.values()):
                steps = np.abs(np.diff(marks, axis=0)) if marks else np.empty(0)
                finest = min(finest, steps[steps > 0].min(initial=math.inf))
        return float(np.clip(finest, whole / _MOST_CELLS, whole / _FEWEST_CELLS))

    @cached_property
    def signal_region(self) -> Window:
        """The interval that holds nearly all the signal, wherever the nuisances put it; none without a signal."""
        window = self.spectrum.window
        if self.spectrum.signal is None:
            return ()
        if any(math.isinf(c.upper - c.lower) and isinstance(c, Free) for c in self._in_signal_shape()):
            return window
        ends = []
        for rates in self._within_reach():
            shares = np.array([_LEAK, 1 - _LEAK])[:, None, None] * np.ones(rates.dimensions)
            ends.append(rates.shapes[SIGNAL].quantiles(shares)[:, self.is_live].ravel())
        start, stop = (
            np.nanmin(np.concatenate([[window[-1][1]], *ends])),
            np.nanmax(np.concatenate([[window[0][0]], *ends])),
        )
        # A sliver at an end of the window is no sideband.
        start = window[0][0] if start - window[0][0] < self.finest else start
        stop = window[-1][1] if window[-1][1] - stop < self.finest else stop
        return ((float(start), float(stop)),) if start < stop else window

    def _in_signal_shape(self) -> Iterator[Constraint]:
        for name in self.spectrum.samples[SIGNAL].in_shape & self.varying:
            yield from self.constraints[name]
