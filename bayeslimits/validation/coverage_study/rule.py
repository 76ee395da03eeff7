"""A rule turns data into an interval: a Bayesian or classical method, the sensitivity bound, or a user's function."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, cast, get_args

import numpy as np
from numpy.typing import ArrayLike

from bayeslimits._core import checks
from bayeslimits._core.checks import Array
from bayeslimits._core.defaults import DEFAULT_RTOL, DEFAULT_SEED, METHODS
from bayeslimits._core.messages import require_known
from bayeslimits.classical.base import Method, Side, speaking_of
from bayeslimits.classical.inputs import counts, numbers
from bayeslimits.classical.methods import CLASSICAL_METHODS
from bayeslimits.classical.root_finding import Intervals
from bayeslimits.errors import InputError, NotApplicableError, unknown
from bayeslimits.inference.toys.generate import Toys
from bayeslimits.inference.toys.interval_rules import IntervalRule, Kind, fitted_for, joined
from bayeslimits.inference.toys.regions import read_toys
from bayeslimits.models.base import Model
from bayeslimits.models.measurements import Gaussian
from bayeslimits.models.spectra.description import unbinned
from bayeslimits.priors import InVariable, Power, Prior
from bayeslimits.results.likelihood_curve import STANDARD_RATIO

type Function = Callable[[Any], tuple[ArrayLike, ArrayLike]]

KINDS: tuple[str, ...] = get_args(Kind.__value__)

_NEAR_ZERO = (1e-100, 1e-200)
"""A prior's power at zero is measured between these values, which lie far below any scale of its own."""
_STEEP = 1 - 1e-9
"""A prior that falls with at least this power is 1/mu or steeper, allowing for rounding."""


@dataclass(frozen=True, eq=False)
class Rule:
    """A model with a way to turn its outcomes into regions. Make one with `Rule.of`.

    `method` is a classical method, a user's function, or None for `bayes`. Regions have the shape
    (2, pieces, outcomes), for the lower and the upper ends, with NaN for a missing piece.
    """

    model: Model
    method: Method | Function | None
    kind: Kind
    level: float
    prior: Prior | None

    @classmethod
    def of(cls, model: Any, method: str | Function, kind: str, level: float | str, prior: Any) -> Self:
        if not callable(method) and method not in METHODS:
            raise unknown("method", str(method), METHODS)
        require_known("interval", kind, KINDS)
        experiment, way = _repeatable(model), method if callable(method) else CLASSICAL_METHODS.get(method)
        is_credible = way is None and kind != "bound"
        if prior is not None and not is_credible:
            raise InputError("only a credible interval has a prior; leave it out for this method or interval")
        chosen = experiment.prior(prior) if is_credible else None
        rule = cls(experiment, way, cast(Kind, kind), checks.level(level), chosen)
        if isinstance(way, Method):
            with speaking_of(way.name):
                rule._require_defined(way)
        return rule

    def _require_defined(self, method: Method) -> None:
        if self.kind == "bound":
            raise NotApplicableError("has no sensitivity bound; that belongs to the method bayes")
        if self._side not in method.sides:
            offered = "central or shortest" if "both" in method.sides else " or ".join(method.sides)
            raise NotApplicableError(f"has no {self.kind} interval; ask for {offered}")
        method.require(self.model, self._side, self.level)

    @property
    def name(self) -> str:
        if callable(self.method):
            return getattr(self.method, "__name__", "function")
        return self.method.name if self.method else "bayes"

    @property
    def _side(self) -> Side:
        return self.kind if self.kind in ("lower", "upper") else "both"

    @property
    def needs_fits(self) -> bool:
        return self.method is None or self.is_profile

    @property
    def is_profile(self) -> bool:
        return isinstance(self.method, Method) and self.method.uses_profile

    @cached_property
    def collapses_at_zero(self) -> bool:
        """Whether the prior is 1/mu or steeper, so that the posterior for zero counts tends to a spike at zero."""
        prior = self.prior
        if not self.model.bins or not isinstance(prior, Power | InVariable):
            return False
        if max(prior.support[0], self.model.parameter.lower) != 0 or self.model.parameter.integer:
            return False
        near, nearer = prior.log_density(np.array(_NEAR_ZERO))
        with np.errstate(invalid="ignore"):
            return bool((nearer - near) / math.log(_NEAR_ZERO[0] / _NEAR_ZERO[1]) >= _STEEP)

    def regions(self, data: Toys, rng: np.random.Generator | None = None) -> Array:
        """Each outcome's region. With `rng`, counts are fitted in a batch: far faster, and to a few per mille."""
        if callable(self.method):
            return _checked_ends(self.method(data.observed[0] if self.model.as_measurement() else data), len(data))
        if self.method and not self.is_profile:
            with speaking_of(self.name):
                return np.array(self.method.intervals(self.model, self._side, self.level, data))[:, None]
        collapsed = np.zeros(len(data), dtype=bool)
        if self.collapses_at_zero:
            collapsed = ~data.observed[sorted(self.model.signal_bins)].any(axis=0)
        fitted = self._fitted(data[~collapsed], rng)
        regions = np.full((*fitted.shape[:2], len(data)), np.nan)
        regions[..., ~collapsed] = fitted
        regions[0, 0, collapsed] = -np.inf if self.kind == "upper" else 0.0
        regions[1, 0, collapsed] = np.inf if self.kind == "lower" else 0.0
        return regions

    @property
    def fitted_model(self) -> Model:
        """The model as each outcome is fitted. A profile likelihood treats an integer as continuous."""
        return self.model.continuous() if self.is_profile else self.model

    def _fitted(self, data: Toys, rng: np.random.Generator | None) -> Array:
        model = self.fitted_model
        rule = IntervalRule(self.kind, STANDARD_RATIO if self.kind == "bound" else self.level, self.prior)
        if rng is not None and len(data) and (model.bins or model.forward or model.spectra):
            return read_toys(model, data, [rule], rng)[0]
        fits = (fitted_for(data.model(model, i), [rule], DEFAULT_SEED, DEFAULT_RTOL) for i in range(len(data)))
        return joined([rule.region(likelihood) for likelihood in fits])


def belt(
    model: Any,
    data: Toys | ArrayLike,
    *,
    interval: str = "central",
    method: str = "bayes",
    prior: Any = None,
    level: float | str = 0.9,
) -> Intervals:
    """Compute the interval for each of many possible outcomes, as for a plot of the confidence belt.

    Parameters
    ----------
    model : Model
        The experiment. Its own data are not used.
    data : array_like or Toys
        The counts of one channel, the measured values of a Gaussian, or `Toys`.
    interval : str
        `upper`, `lower`, `central`, `shortest`, or `bound` for the sensitivity bound.
    method : str
        `bayes`, or the name of a classical method.
    prior : str or Prior, optional
        The prior of a credible interval. The default is the model's first.
    level : float or str
        The level of the intervals.

    Returns
    -------
    Intervals
        The arrays `lower` and `upper`. A one-sided interval has an infinite end, a region in pieces is given as its
        span, and a missing one is NaN.

    Examples
    --------
    >>> import bayeslimits as bl
    >>> belt(bl.Poisson(None, 3), [0, 6], method="feldman-cousins").upper.round(2).tolist()
    [1.08, 8.47]
    """
    rule = Rule.of(model, method, interval, level, prior)
    if not isinstance(data, Toys):
        if rule.model.as_measurement():
            values = numbers(data, "the measured value")
        elif len(rule.model.bins) == 1:
            values = counts(data)
        else:
            raise InputError("the outcomes of several channels must be given as Toys")
        data = Toys(values.reshape(1, -1))
    lower, upper = rule.regions(data, np.random.default_rng(DEFAULT_SEED) if rule.model.floating else None)
    return Intervals(np.fmin.reduce(lower), np.fmax.reduce(upper))


def holds(regions: Array, true: Array) -> Array:
    """Whether each outcome's region holds each true value, shape (values, outcomes). The ends belong to it."""
    return ((regions[0] <= true[:, None, None]) & (true[:, None, None] <= regions[1])).any(axis=1)


def lengths(regions: Array, lower: float, upper: float) -> Array:
    """The length of each outcome's region within [lower, upper], or NaN where it has none."""
    with np.errstate(invalid="ignore"):
        pieces = np.maximum(np.minimum(regions[1], upper) - np.maximum(regions[0], lower), 0)
    return np.where(np.isnan(regions[0, 0]), np.nan, np.nansum(pieces, axis=0))


def _repeatable(model: Any) -> Model:
    """The model whose data are drawn again: without its own counts, or as one Gaussian measurement."""
    with speaking_of("repeating an experiment"):
        if not isinstance(model, Model):
            raise NotApplicableError("needs a counting model or a Gaussian measurement")
        model = model.canonical()
        if measurement := model.as_measurement():
            return Gaussian(*measurement, **model.settings())
        if model.parameter_constraint is not None:
            raise NotApplicableError(f"would not redraw the auxiliary measurement of {model.parameter.name} itself")
    if spectra := unbinned(model):
        return spectra.blank()
    return model.with_observed([0.0] * len(model.bins)) if model.bins else model


def _checked_ends(ends: Any, outcomes: int) -> Array:
    try:
        lower, upper = (np.broadcast_to(np.asarray(end, dtype=float), outcomes) for end in ends)
    except (TypeError, ValueError):
        raise InputError(
            f"the function must return (lower, upper), each a number or an array for all {outcomes} outcomes"
        ) from None
    return np.where(np.isnan(lower) | np.isnan(upper), np.nan, [lower, upper])[:, None]
