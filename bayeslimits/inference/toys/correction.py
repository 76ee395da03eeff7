"""The limits of thousands of toys, from a cheap estimate of each and full fits of a few.

What the fits add to the estimates is a smooth trend plus a scatter. Both are known only as well as those few fits
allow, so the result is many plausible sets of limits. Any figure's spread over the sets is its error, and a poor
estimate makes that error large.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits._core.defaults import DEFAULT_RTOL
from bayeslimits._core.progress import Progress, counted
from bayeslimits.inference.toys.generate import Toys
from bayeslimits.inference.toys.interval_rules import TOY_RTOL, IntervalRule, fitted_for
from bayeslimits.models.base import Model
from bayeslimits.parallel.tasks import completed

_SETS = 200
"""The plausible sets. They give an error to 5% of itself."""
_FITS_FOR_EACH_TERM = 3
"""A trend has fewer terms than were asked for, unless there are this many fits for each."""
_ALIKE, _FITS_IN_A_RANGE = 1.0, 24
"""The scatter is taken as alike over this range of places, or over a wider one if there are fewer fits than this."""
_ENOUGH_TO_RESAMPLE, _NEIGHBOURS = 64, 3.0
"""With so many fits, their residuals are resampled, from about so many neighbours on each side."""
_LEAST_FREEDOM = 0.1
"""The least value used for 1 - leverage, so that a point which the trend must pass through gets no huge residual."""


class _Trend(NamedTuple):
    values: Array
    scatter: Array
    misfit: float
    """The share of the scatter's variance that neighbours have in common. It does not average out over the toys."""
    design: Array
    inverse: Array
    """This takes what the fits add to the sizes of the terms in `design`."""


@dataclass(frozen=True)
class Correction:
    """One end of the interval of each of some distinct toys.

    Attributes
    ----------
    estimates
        For each toy; None if nothing is known but its place.
    places
        The variable of the trend, which is a polynomial of this `degree`. Its spread is about one.
    chosen, fitted, errors
        The toys that had a full fit, what that gave, and its error.
    """

    estimates: Array | None
    places: Array
    degree: int
    chosen: Array
    fitted: Array
    errors: Array

    @property
    def _is_positive(self) -> bool:
        """Positive limits scatter by a factor, and so evenly in their logarithm."""
        return bool((self.fitted > 0).all() and (self.estimates is None or (self.estimates > 0).all()))

    def _straight(self, values: Array) -> Array:
        return np.log(values) if self._is_positive else values

    @cached_property
    def _trend(self) -> _Trend:
        terms = int(np.clip(len(self.chosen) // _FITS_FOR_EACH_TERM, 1, self.degree + 1))
        start = np.zeros(len(self.places)) if self.estimates is None else self._straight(self.estimates)
        design, added = np.vander(self.places, terms), self._straight(self.fitted) - start[self.chosen]
        inverse = np.linalg.pinv(design[self.chosen])
        trend, leverage = design @ (inverse @ added), np.einsum("ij,ji->i", design[self.chosen], inverse)
        residuals = (added - trend[self.chosen]) / np.sqrt(np.maximum(1 - leverage, _LEAST_FREEDOM))
        in_order, squares = residuals[np.argsort(self.places[self.chosen])], residuals**2
        misfit = float(np.clip(in_order[1:] @ in_order[:-1] / (squares.sum() + 1e-300), 0, 1))
        knots = np.unique(self.places[self.chosen])
        distances = (knots[:, None] - self.places[self.chosen]) / (_ALIKE * max(1, _FITS_IN_A_RANGE / len(squares)))
        nearness = np.exp(-(distances**2) / 2)
        scatter = np.sqrt(np.interp(self.places, knots, nearness @ squares / nearness.sum(axis=1)))
        return _Trend(start + trend, scatter, misfit, design, inverse)

    def unexplained(self, weights: Array) -> float:
        """The share of the variance between toys with these weights that is left to the scatter."""
        values, scatter, *_ = self._trend
        left = np.average(scatter**2, weights=weights)
        explained = np.average((values - np.average(values, weights=weights)) ** 2, weights=weights)
        return float(left / (left + explained)) if left > np.mean(self._relative_errors() ** 2) else 0.0

    def _relative_errors(self) -> Array:
        return self.errors / self.fitted if self._is_positive else self.errors

    def plausible(self, rng: np.random.Generator) -> Iterator[Array]:
        """Sets of every toy's value. A toy that was fitted keeps its own, within the error of that fit."""
        errors = self._relative_errors()
        for found in (self._resampled if len(self.chosen) >= _ENOUGH_TO_RESAMPLE else self._drawn)(rng):
            found[self.chosen] = self._straight(self.fitted) + errors * rng.standard_normal(len(errors))
            yield np.exp(found) if self._is_positive else found

    def _resampled(self, rng: np.random.Generator) -> Iterator[Array]:
        """Each toy takes the residual of a fitted one nearby, which follows any misfit and a scatter of any shape."""
        values, chosen = self._trend.values, self.chosen[order := np.argsort(self.places[self.chosen])]
        residuals, slots = self._straight(self.fitted)[order] - values[chosen], np.arange(len(chosen))
        places = np.interp(self.places, self.places[chosen], slots)

        def near(centres: Array) -> Array:
            moved = np.abs(centres + _NEIGHBOURS * rng.standard_normal(len(centres)))
            return np.rint(slots[-1] - np.abs(slots[-1] - moved)).astype(int)

        for _ in range(_SETS):
            yield values + residuals[near(slots)][near(places)]

    def _drawn(self, rng: np.random.Generator) -> Iterator[Array]:
        """Few fits show only the size of the scatter, which is taken as Gaussian."""
        values, scatter, misfit, design, inverse = self._trend
        errors, freedom = self._relative_errors(), max(len(self.chosen) - len(inverse), 2)
        for _ in range(_SETS):
            spread = scatter * np.sqrt(freedom / rng.chisquare(freedom))
            noise = np.maximum(spread[self.chosen], errors) * rng.standard_normal(len(errors))
            offsets = misfit**0.5 * rng.standard_normal() + (1 - misfit) ** 0.5 * rng.standard_normal(len(values))
            yield values + design @ (inverse @ noise) + spread * offsets


def fitted_ends(
    model: Model, toys: Toys, rules: list[IntervalRule], seed: int, workers: Any, progress: Progress | None
) -> tuple[Array, Array]:
    """The ends (rules, 2, toys) from a full fit of each toy, with NaN where there is none, and their errors."""
    tasks = [(model, toys[i : i + 1], rules, seed + i) for i in range(len(toys))]
    found = np.empty((2, len(rules), 2, len(toys)))
    for index, own in counted(completed(_fit_one, tasks, workers), len(tasks), "fits of toys", progress):
        found[..., index] = own
    return found[0], found[1]


def _fit_one(task: tuple[Model, Toys, list[IntervalRule], int]) -> Array:
    """One toy stands for many, so a loose fit that gives no interval is followed by a tight one."""
    model, toy, rules, seed = task
    found = np.zeros((2, len(rules), 2))
    for rtol in (TOY_RTOL, DEFAULT_RTOL):
        likelihood = fitted_for(toy.model(model, 0), rules, seed, rtol)
        for i, rule in enumerate(rules):
            found[0, i] = rule.region(likelihood)[:, 0, 0]
            if likelihood and rule.kind == model.parameter.limit_side and not np.isnan(found[0, i]).any():
                found[1, i] = likelihood.posterior(rule.prior).limit(rule.level)[1]
        if not np.isnan(found).any():
            break
    return found
