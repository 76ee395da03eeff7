"""A rule turns data into an interval: a Bayesian or classical method, the sensitivity bound, or a user's function."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast, get_args

import numpy as np
from numpy.typing import ArrayLike

from bayeslimits._core import checks
from bayeslimits._core.checks import Array
from bayeslimits._core.defaults import DEFAULT_RTOL, DEFAULT_SEED, METHODS
from bayeslimits.classical.recipes import SIDES, Side, constructed, require_setup, require_within_profile, speaking_of
from bayeslimits.classical.root_finding import Intervals, counts, numbers
from bayeslimits.classical.setups import Data, is_gaussian, one_measurement
from bayeslimits.errors import InputError, NotApplicableError, unknown
from bayeslimits.inference.fit import as_model
from bayeslimits.inference.toys.generate import Toys
from bayeslimits.inference.toys.interval_rules import IntervalRule, Kind, fitted_for, joined
from bayeslimits.inference.toys.regions import read_toys
from bayeslimits.models.base import Model
from bayeslimits.models.counting.description import Counting
from bayeslimits.models.measurements import Gaussian
from bayeslimits.priors import InVariable, Power, Prior
from bayeslimits.results.likelihood import STANDARD_RATIO

type Function = Callable[[Any], tuple[ArrayLike, ArrayLike]]

KINDS: tuple[str, ...] = get_args(Kind.__value__)


@dataclass(frozen=True, eq=False)
class Rule:
    """Make one with `Rule.of`. Its regions have the shape (2, pieces, outcomes), with NaN for a missing piece."""

    model: Counting | Gaussian
    method: str | Function
    kind: Kind
    level: float
    prior: Prior | None

    @classmethod
    def of(cls, model: Any, method: str | Function, kind: str, level: float | str, prior: Any) -> Rule:
        if not callable(method) and method not in METHODS:
            raise unknown("method", str(method), METHODS)
        if kind not in KINDS:
            raise unknown("interval", str(kind), KINDS)
        experiment = _repeatable(as_model(model) if isinstance(model, Model) else model)
        is_credible = method == "bayes" and kind != "bound"
        if prior is not None and not is_credible:
            raise InputError("only a credible interval has a prior; leave it out for this method or interval")
        chosen = experiment.prior(prior) if is_credible else None
        rule = cls(experiment, method, cast(Kind, kind), checks.level(level), chosen)
        if isinstance(method, str) and method != "bayes":
            with speaking_of(method):
                rule._require_defined(method)
        return rule

    def _require_defined(self, method: str) -> None:
        if self.kind == "bound":
            raise NotApplicableError("has no sensitivity bound; that belongs to the method bayes")
        if self._side not in SIDES[method]:
            offered = "upper" if SIDES[method] == ("upper",) else "central or shortest"
            raise NotApplicableError(f"has no {self.kind} interval; ask for {offered}")
        if method != "likelihood-ratio":
            require_setup(self.model, method)
        elif self._side != "both" and self.level <= 0.5:
            raise NotApplicableError("has one-sided limits only at levels above 50%")
        else:
            require_within_profile(self.level)

    @property
    def name(self) -> str:
        return self.method if isinstance(self.method, str) else getattr(self.method, "__name__", "function")

    @property
    def _side(self) -> Side:
        return self.kind if self.kind in ("lower", "upper") else "both"

    @property
    def needs_fits(self) -> bool:
        return self.method in ("bayes", "likelihood-ratio")

    @property
    def is_profile(self) -> bool:
        return self.method == "likelihood-ratio"

    @cached_property
    def collapses_at_zero(self) -> bool:
        """Whether the prior is 1/mu or steeper, so that the posterior for zero counts tends to a spike at zero."""
        prior = self.prior
        if not isinstance(self.model, Counting) or not isinstance(prior, Power | InVariable):
            return False
        if max(prior.support[0], self.model.parameter.lower) != 0 or self.model.parameter.integer:
            return False
        near, nearer = prior.log_density(np.array([1e-100, 1e-200]))
        with np.errstate(invalid="ignore"):
            return bool((nearer - near) / math.log(1e100) >= 1 - 1e-9)

    def regions(self, data: Data, rng: np.random.Generator | None = None) -> Array:
        """With `rng`, toys are read in a batch: far faster, and to a few parts in a thousand."""
        if callable(self.method):
            return _checked_ends(self.method(data), len(data))
        if not self.needs_fits:
            with speaking_of(self.name):
                return np.array(constructed(self.model, self.name, self._side, self.level, data))[:, None]
        collapsed = np.zeros(len(data), dtype=bool)
        if isinstance(data, Toys) and isinstance(self.model, Counting) and self.collapses_at_zero:
            collapsed = ~data.observed[sorted(self.model.signal_bins)].any(axis=0)
        fitted = self._fitted(data[~collapsed], rng)
        regions = np.full((*fitted.shape[:2], len(data)), np.nan)
        regions[..., ~collapsed] = fitted
        regions[0, 0, collapsed] = -np.inf if self.kind == "upper" else 0.0
        regions[1, 0, collapsed] = np.inf if self.kind == "lower" else 0.0
        return regions

    @property
    def _reading(self) -> IntervalRule:
        return IntervalRule(self.kind, STANDARD_RATIO if self.kind == "bound" else self.level, self.prior)

    def _fitted(self, data: Data, rng: np.random.Generator | None) -> Array:
        model = self.model.continuous() if self.is_profile else self.model
        if isinstance(model, Gaussian):
            return joined([self._of_one(replace(model, value=x)) for x in np.asarray(data).tolist()])
        assert isinstance(data, Toys)
        if rng is not None and len(data):
            return read_toys(model, data, [self._reading], rng)[0]
        return joined([self._of_one(data.model(model, i)) for i in range(len(data))])

    def _of_one(self, model: Model) -> Array:
        return self._reading.region(fitted_for(model, [self._reading], DEFAULT_SEED, DEFAULT_RTOL))


def belt(
    model: Any,
    data: Toys | ArrayLike,
    *,
    interval: str = "central",
    method: str = "bayes",
    prior: Any = None,
    level: float | str = 0.9,
) -> Intervals:
    """The interval for each of many outcomes: the counts of one channel, the values of a Gaussian, or `Toys`.

    A one-sided interval has an infinite end, a region in pieces is given as its span, and a missing one is NaN.

    >>> import bayeslimits as bl
    >>> belt(bl.Poisson(None, 3), [0, 6], method="feldman-cousins").upper.round(2).tolist()
    [1.08, 8.47]
    """
    rule = Rule.of(model, method, interval, level, prior)
    if isinstance(rule.model, Gaussian):
        data = numbers(cast(ArrayLike, data), "the measured value").ravel()
    elif not isinstance(data, Toys):
        if len(rule.model.bins) > 1:
            raise InputError("the outcomes of several channels must be given as Toys")
        data = Toys(counts(data).reshape(1, -1))
    is_costly = isinstance(rule.model, Counting) and rule.model.floating
    lower, upper = rule.regions(data, np.random.default_rng(DEFAULT_SEED) if is_costly else None)
    return Intervals(np.fmin.reduce(lower), np.fmax.reduce(upper))


def holds(regions: Array, true: Array) -> Array:
    """Whether each outcome's region holds each true value, shape (values, outcomes). The ends belong to it."""
    return ((regions[0] <= true[:, None, None]) & (true[:, None, None] <= regions[1])).any(axis=1)


def lengths(regions: Array, lower: float, upper: float) -> Array:
    """Of each outcome's region within [lower, upper]; NaN where there is none."""
    with np.errstate(invalid="ignore"):
        pieces = np.maximum(np.minimum(regions[1], upper) - np.maximum(regions[0], lower), 0)
    return np.where(np.isnan(regions[0, 0]), np.nan, np.nansum(pieces, axis=0))


def _repeatable(model: Any) -> Counting | Gaussian:
    """The model, if it says how its data would scatter."""
    with speaking_of("repeating an experiment"):
        if is_gaussian(model):
            return one_measurement(model)
        if not isinstance(model, Counting):
            raise NotApplicableError("needs a counting model or a Gaussian measurement")
        if model.parameter_constraint is not None:
            raise NotApplicableError(f"would not redraw the auxiliary measurement of {model.parameter.name} itself")
    return model.with_observed([0.0] * len(model.bins))


def _checked_ends(ends: Any, outcomes: int) -> Array:
    try:
        lower, upper = (np.broadcast_to(np.asarray(end, dtype=float), outcomes) for end in ends)
    except (TypeError, ValueError):
        raise InputError(
            f"the function must return (lower, upper), each a number or an array for all {outcomes} outcomes"
        ) from None
    return np.where(np.isnan(lower) | np.isnan(upper), np.nan, [lower, upper])[:, None]
