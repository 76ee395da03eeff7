"""Faults in a spectrum that show only once its formulas have values."""

from collections.abc import Collection

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import InputError, located, unknown
from bayeslimits.models.constraints import Free
from bayeslimits.models.parameter import Parameter
from bayeslimits.models.spectra.rates import Rates
from bayeslimits.models.spectra.shapes import Shape
from bayeslimits.models.spectra.spectrum import SIGNAL, Spectrum
from bayeslimits.models.spectra.survey import Survey

_TRIED = 10.0 ** -np.arange(0, 40, 3)
"""A parameter that can be negative is tried at these shares of its lower bound, or of -1, in whatever unit."""


def sample_place(spectrum: Spectrum, sample: str) -> str:
    """The words with which an error about one sample starts."""
    return f"spectrum {spectrum.name!r}, {'signal' if sample == SIGNAL else f'background {sample!r}'}"


def event_place(spectrum: Spectrum, position: int) -> str:
    return f"spectrum {spectrum.name!r}, event {position + 1}"


def check_names(spectrum: Spectrum, outer: Collection[str]) -> None:
    """Each name in a formula must mean one thing. `outer` holds the parameter and the shared nuisances."""
    own = [*spectrum.columns, *spectrum.own_names]
    for name in (name for name in own if name in outer):
        raise InputError(f"spectrum {spectrum.name!r}: {name!r} is also the parameter or a shared nuisance; rename one")
    for name, sample in spectrum.samples.items():
        with located(sample_place(spectrum, name)):
            for used in sorted((sample.in_count | sample.in_shape) & spectrum.outer_names.keys()):
                if spectrum.outer_names[used] not in outer:
                    raise unknown("parameter, nuisance or column", used, [*outer, *own])
            _check_tables(sample.shape, spectrum.window[0][0], spectrum.window[-1][1])


def _check_tables(shape: Shape, start: float, stop: float) -> None:
    if shape.points and (shape.points[0] > start or shape.points[-1] < stop):
        raise InputError(
            f"the table runs from {shape.points[0]:g} to {shape.points[-1]:g}, but must cover the window, from "
            f"{start:g} to {stop:g}; add points, with a height of 0 where there are no events"
        )
    for part in shape.parts:
        _check_tables(part, start, stop)


def check_values(survey: Survey, parameter: Parameter, name: str | None) -> None:
    """With the nuisances as stated, nothing may be negative, and each event must be possible.

    `name` is what the formulas call the parameter.
    """
    spectrum, rates = survey.spectrum, survey.nominal
    for sample, words, values in rates.conditions():
        for row in np.flatnonzero(~(np.isfinite(values[:, 0]) & (values[:, 0] >= 0)))[:1]:
            is_guess = any(isinstance(survey.constraints[own][0], Free) for own in _used(survey, sample))
            cure = "narrow the ranges of the flat nuisances" if is_guess else "mend the formula or the table"
            problem = f"{words} is {values[row, 0]:.6g}" if words != "the shape's area" else "the shape has no area"
            raise InputError(
                f"{sample_place(spectrum, sample)}: {problem}{_in_partition(spectrum, row)}, with the nuisances as "
                f"stated. A count or a shape must be finite and not negative throughout the window; {cure}"
            )
    if name in survey.in_counts and parameter.lower < 0:
        tried = _TRIED * max(parameter.lower, -1.0)
        for sample, counts in Rates(spectrum, rates.scope | {str(name): tried[None]}).counts.items():
            for row, point in np.argwhere(counts < 0)[:1]:
                raise InputError(
                    f"{sample_place(spectrum, sample)}: the count is {counts[row, point]:.6g} at {parameter.name} = "
                    f"{tried[point]:g}, but a sample of events cannot be negative; start the range at zero"
                )
    for position in np.flatnonzero(~survey.is_live[spectrum.places])[:1]:
        raise InputError(
            f"{event_place(spectrum, position)}: {spectrum.events[position]:.15g} was seen"
            f"{_in_partition(spectrum, spectrum.places[position])}, where every count is zero; check the exposure"
        )
    if spectrum.events and not survey.in_shapes:
        x, rows = np.array(spectrum.events)[:, None], spectrum.places
        heights = (
            own.density(x, spread=lambda y: np.broadcast_to(y, rates.dimensions)[rows]) for own in rates.shapes.values()
        )
        for position in np.flatnonzero(sum(heights) <= 0)[:1]:
            raise InputError(
                f"{event_place(spectrum, position)}: {x[position, 0]:.15g} lies where every shape is zero; add a "
                "background that can explain it"
            )


def _used(survey: Survey, sample: str) -> frozenset[str]:
    own = survey.spectrum.samples[sample]
    return (own.in_shape if own.in_shape & survey.varying else own.in_count) & survey.varying


def _in_partition(spectrum: Spectrum, row: int | Array) -> str:
    return f" in the partition {spectrum.partition_names[row]!r}" * bool(spectrum.partitions)
