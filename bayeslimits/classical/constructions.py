"""The methods for one count with a known background, or one Gaussian measurement, in the parameter's own units.

For a count of mean mu S + b, an interval on that mean becomes one on mu by subtracting b and dividing by S.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from bayeslimits._core.checks import Array
from bayeslimits.classical.base import ROUNDING, Classical, Method, Side
from bayeslimits.classical.feldman_cousins import feldman_cousins_gaussian, feldman_cousins_poisson
from bayeslimits.classical.inputs import two_sided_sigmas
from bayeslimits.classical.root_finding import Intervals
from bayeslimits.classical.setups import known_yields, observed_data, one_measurement, whole_counts
from bayeslimits.errors import NotApplicableError
from bayeslimits.inference.toys.generate import Toys
from bayeslimits.models.base import Model

type Ends = Callable[[Model, Side, float, Array], Intervals]
"""From a model, a side, a level and many observations to their intervals. A limit's other end is ignored."""
type InEvents = Callable[[Array, float], Intervals]
"""From counts and a level to the intervals on the Poisson mean."""


@dataclass(frozen=True)
class Construction(Method):
    """A method that has no place for nuisances. It applies to counts, to measurements, or to both.

    `notes` gives any cautions about the interval for the model's own data.
    """

    of_counts: Ends | None = None
    of_measurements: Ends | None = None
    notes: Callable[[Model, float, float], Iterable[str]] = lambda model, lower, upper: ()

    def require(self, model: Model, side: Side, level: float) -> None:
        if self.of_counts and (model.bins or not self.of_measurements):
            known_yields(model)
        elif self.of_counts and not model.as_measurement():
            raise NotApplicableError("needs a single count or a Gaussian measurement")
        else:
            one_measurement(model)

    def results(self, model: Model, levels: list[float]) -> list[Classical]:
        return [self._result(model, level) for level in levels]

    def _result(self, model: Model, level: float) -> Classical:
        data = observed_data(model)
        ends = {side: np.ravel(self.intervals(model, side, level, data)).tolist() for side in self.sides}
        (lower, upper), limits = ends["both"], (ends.get("lower", [None, None])[0], ends.get("upper", [None, None])[1])
        error = ROUNDING * max(abs(lower), abs(upper))
        return Classical(self.name, level, (lower, upper), *limits, error, tuple(self.notes(model, lower, upper)))

    def intervals(self, model: Model, side: Side, level: float, outcomes: Toys) -> Intervals:
        ends_of = self.of_counts if model.bins else self.of_measurements
        assert ends_of
        distinct, which = np.unique(whole_counts(outcomes) if model.bins else outcomes.observed[0], return_inverse=True)
        lower, upper = (end[which] for end in ends_of(model, side, level, distinct))
        endless = np.full_like(upper, np.inf)
        return Intervals(-endless if side == "upper" else lower, endless if side == "lower" else upper)


def on_the_mean(interval: InEvents, limits: InEvents | None = None) -> Ends:
    """Turn a two-sided interval on a Poisson mean, and perhaps its one-sided limits, into those on the parameter."""

    def ends(model: Model, side: Side, level: float, counts: Array) -> Intervals:
        sensitivity, background = known_yields(model)
        in_events = limits if limits and side != "both" else interval
        return Intervals(*((end - background) / sensitivity for end in in_events(counts, level)))

    return ends


def neyman(model: Model, side: Side, level: float, measured: Array) -> Intervals:
    """x +- z sigma, with z the Gaussian quantile of the level. It ignores the parameter's bounds."""
    reach = one_measurement(model).sigma * (two_sided_sigmas(level) if side == "both" else special.ndtri(level))
    return Intervals(measured - reach, measured + reach)


def unified_for_measurements(model: Model, side: Side, level: float, measured: Array) -> Intervals:
    """Feldman and Cousins's intervals, within the parameter's range."""
    parameter = model.parameter
    return feldman_cousins_gaussian(measured, one_measurement(model).sigma, parameter.lower, parameter.upper, level)


def unified_for_counts(model: Model, side: Side, level: float, counts: Array) -> Intervals:
    """Feldman and Cousins's intervals, above the parameter's lower bound."""
    sensitivity, background = known_yields(model)
    # The events at the least value that the parameter can take play the part of the background.
    least = max(model.parameter.lower, -background / sensitivity)
    ends = feldman_cousins_poisson(counts, max(background + least * sensitivity, 0.0), level)
    return Intervals(*(least + end / sensitivity for end in ends))


def unified_notes(model: Model, lower: float, upper: float) -> Iterator[str]:
    if model.bins and math.isfinite(model.parameter.upper):
        yield f"feldman-cousins ranks the counts as if {model.parameter.name} had no upper bound"


def root_n_notes(model: Model, lower: float, upper: float) -> Iterator[str]:
    if lower == upper:
        yield "root-n gives an interval of no width when nothing is observed; do not quote it"
