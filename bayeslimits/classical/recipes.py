"""The classical constructions applied to a model: in the parameter's own units, and for many outcomes at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import numpy as np
from scipy import special

from bayeslimits._core.checks import Array
from bayeslimits.classical.averaging import FOR_TOYS, SOLVERS, averaged_limits
from bayeslimits.classical.crow_gardner import crow_gardner
from bayeslimits.classical.feldman_cousins import feldman_cousins_gaussian, feldman_cousins_poisson
from bayeslimits.classical.poisson_intervals import garwood, garwood_lower, garwood_upper, root_n
from bayeslimits.classical.root_finding import Intervals, two_sided_sigmas
from bayeslimits.classical.setups import Data, is_gaussian, known_yields, one_channel, one_measurement, whole_counts
from bayeslimits.errors import NoAnswerError, NotApplicableError
from bayeslimits.inference.toys.generate import Toys
from bayeslimits.models.base import Model
from bayeslimits.models.counting.description import Counting
from bayeslimits.models.measurements import Gaussian

type Side = Literal["both", "lower", "upper"]

_EVERY_SIDE: tuple[Side, ...] = ("both", "lower", "upper")
SIDES: dict[str, tuple[Side, ...]] = {
    "root-n": ("both",),
    "garwood": _EVERY_SIDE,
    "crow-gardner": ("both",),
    "likelihood-ratio": _EVERY_SIDE,
    "neyman": _EVERY_SIDE,
    "feldman-cousins": ("both",),
    "cls": ("upper",),
    "cousins-highland": ("upper",),
}
"""Whether each method defines a two-sided interval, a lower limit and an upper limit."""

_MOST_PROFILED_SIGMAS = 6.001
_IN_EVENTS = {"root-n": root_n, "garwood": garwood, "crow-gardner": crow_gardner}


@contextmanager
def speaking_of(subject: str) -> Iterator[None]:
    """Start any refusal raised inside with the name of what refuses."""
    try:
        yield
    except (NotApplicableError, NoAnswerError) as error:
        if str(error).startswith(subject):
            raise
        is_predicate = str(error).startswith(("needs ", "has ", "would ", "averages "))
        raise type(error)(f"{subject}{' ' if is_predicate else ': '}{error}") from None


def require_setup(model: Model, method: str) -> None:
    """Refuse a model that is not the kind of experiment for which the method is made."""
    if method == "neyman" or (method == "feldman-cousins" and is_gaussian(model)):
        one_measurement(model)
    elif method == "feldman-cousins" and not isinstance(model, Counting):
        raise NotApplicableError("needs a single count or a Gaussian measurement")
    elif method in SOLVERS:
        one_channel(model)
    else:
        known_yields(model)


def require_within_profile(level: float) -> None:
    """A profile is followed until log L has fallen by 25. Ends beyond that would be mistaken for bounds."""
    if two_sided_sigmas(level) > _MOST_PROFILED_SIGMAS:
        raise NotApplicableError("has no intervals at levels beyond 6 sigma, where the profile is not computed")


def constructed(model: Model, method: str, side: Side, level: float, data: Data) -> Intervals:
    """For any method but the likelihood ratio. A one-sided interval has an infinite end; a missing one is NaN."""
    require_setup(model, method)
    if not isinstance(data, Toys):
        lower, upper = _of_measurements(one_measurement(model), method, side, level, data)
    elif method in SOLVERS:
        lower = upper = averaged_limits(model, method, level, data, FOR_TOYS).limits
    else:
        lower, upper = _of_counts(model, method, side, level, whole_counts(data))
    endless = np.where(np.isnan(upper), np.nan, np.inf)
    return Intervals(-endless if side == "upper" else lower, endless if side == "lower" else upper)


def _of_measurements(model: Gaussian, method: str, side: Side, level: float, measured: Array) -> Intervals:
    if method == "feldman-cousins":
        return feldman_cousins_gaussian(measured, model.sigma, model.parameter.lower, model.parameter.upper, level)
    reach = model.sigma * (two_sided_sigmas(level) if side == "both" else special.ndtri(level))
    return Intervals(measured - reach, measured + reach)


def _of_counts(model: Model, method: str, side: Side, level: float, counts: Array) -> Intervals:
    sensitivity, background = known_yields(model)
    counts, which = np.unique(counts, return_inverse=True)
    if method == "feldman-cousins":
        # The events at the least value that the parameter can take play the part of the background.
        least = max(model.parameter.lower, -background / sensitivity)
        ends = feldman_cousins_poisson(counts, max(background + least * sensitivity, 0.0), level)
        return Intervals(*(least + end[which] / sensitivity for end in ends))
    if side == "both":
        ends = _IN_EVENTS[method](counts, level)
    else:
        ends = Intervals(garwood_lower(counts, level), garwood_upper(counts, level))
    return Intervals(*((end[which] - background) / sensitivity for end in ends))
