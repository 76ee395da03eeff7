"""The figures of a posterior, each with its numerical error, or a refusal.

The density is L(mu) prior(mu), normalised by quadrature or, for an integer, by a sum. Every figure passes two tests.
It must hardly move with the cut-off of an unbounded range (`univariate.propriety`). And the error that it inherits
from the curve must be small (`univariate.errors`). `refusals` words the reason when either test fails.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import InputError, NoAnswerError
from bayeslimits.priors import Jeffreys, LogDensity, Prior
from bayeslimits.priors.base import Context
from bayeslimits.results.likelihood_curve import LikelihoodCurve
from bayeslimits.results.refusals import GapError, Refusals, gap_error
from bayeslimits.results.summary import Figure, Summary, summary_of
from bayeslimits.results.univariate.continuous import Distribution, Divergence, Pieces, ladder
from bayeslimits.results.univariate.errors import WORST_ERROR, Propagation, allowed_error
from bayeslimits.results.univariate.integer import Lattice, TooManyValuesError
from bayeslimits.results.univariate.prior_features import landmarks_of
from bayeslimits.results.univariate.propriety import MOMENTS, SHIFT, CutOffs, Pairs, Shape, Unsettled, pairs_of

_SHORTEST_ERROR, _MODE_ERROR = 3.0, 10.0
"""Where a density is flat, the ends of its densest region and its peak move more than its quantiles do. These factors
are empirical choices."""
_UNCHARTED = 1e-4
"""With more than this probability beyond the curve's ends, a large error is put down to those ends."""
_NOTED_SHIFT = SHIFT / 10
"""A summary mentions the long tail if the cut-off moves the limit by this share."""
_AS_HIGH = 0.99
"""A second peak is mentioned beside the mode if it has this share of the mode's height."""
_NEGLIGIBLE_LOG = -30.0
"""Where log L is this far below its maximum, a prior need not exist."""


class Numerics:
    """The computations behind a `Posterior`. Engines and studies reach them through `numerics_of`.

    `context` is what a prior that depends on the model is bound to. Levels are probabilities here. `original` is the
    posterior in the fitted parameter, which is this one unless it has been put in terms of another variable.
    """

    def __init__(self, likelihood: LikelihoodCurve, prior: Prior, context: Context) -> None:
        stated = likelihood.parameter
        prior.check_range(stated.lower, stated.upper, integer=stated.integer)
        self.likelihood, self.prior = likelihood, prior.bind(context)
        self.original, self.parameter = self, stated
        self.lower, self.upper = max(stated.lower, prior.support[0]), min(stated.upper, prior.support[1])
        if self.lower > self.upper or (self.lower == self.upper and not stated.integer):
            raise InputError(f"the prior {prior.name} has no weight within [{stated.lower:g}, {stated.upper:g}]")
        origin = min(max(likelihood.centre, self.lower), self.upper)
        unit = max(likelihood.width, abs(np.median([*self.prior.landmarks, origin]) - origin))
        self.refusals = Refusals(likelihood, self.prior)
        try:
            self._use(pairs_of(self._build, self.lower, self.upper, origin, unit))
        except TooManyValuesError:
            with suppress(InputError):  # a discrete prior has no continuous form
                # This refuses if the cause is that the posterior is improper.
                Numerics(likelihood.with_settings(likelihood.model.continuous()), prior, context)
            raise
        far, near = next(self.cut_offs.pairs())
        if near is not far:
            _ = self.cut_offs.shape  # refuses an improper posterior at once

    def upper_limit(self, probability: float) -> Figure:
        return self._quantiles("upper limit", lambda shape: shape.quantile(np.array([probability])))

    def lower_limit(self, probability: float) -> Figure:
        return self._quantiles("lower limit", lambda shape: [shape.at_least(probability)])

    def median(self) -> Figure:
        return self._quantiles("median", lambda shape: shape.quantile(np.array([0.5])))

    def central(self, probability: float) -> Figure:
        tails = np.array([1 - probability, 1 + probability]) / 2
        return self._quantiles("central interval", lambda shape: shape.quantile(tails))

    def shortest(self, probability: float) -> Figure:
        densest = cache(lambda shape: np.ravel(shape.densest(probability)))
        _, shift, shape = self.cut_offs.figure("shortest interval", lambda shape: densest(shape)[[0, -1]])
        ends = densest(shape)
        errors = self._errors.of_places(shape, ends)
        self._require_small("shortest interval", shape, Figure(ends, errors))
        return Figure(ends, _SHORTEST_ERROR * errors + shift * (ends > shape.lower))

    def symmetric(self, probability: float) -> Figure | None:
        centre = self._estimate
        room = min(centre - self.cut_offs.shape.lower, self.cut_offs.shape.upper - centre)
        if self.parameter.integer or not room > 0 or _held(self.cut_offs.shape, centre, room) < probability:
            return None
        about = partial(_about, centre=centre, probability=probability)
        ends, shift, shape = self.cut_offs.figure("symmetric interval", about)
        # The ends move together, and the one where the density is higher decides how far.
        found = Figure(ends, np.full(2, 2 * np.fmin.reduce(self._errors.of_places(shape, ends)) + shift))
        return self._require_small("symmetric interval", shape, found)

    def mode(self) -> Figure:
        values, shift, shape = self.cut_offs.figure("mode", lambda shape: [shape.mode])
        return Figure(values, _MODE_ERROR * self._errors.of_places(shape, values) + shift)

    def moment(self, what: str) -> Figure:
        """`what` is "mean" or "standard deviation"."""
        is_mean = what == "mean"
        values, shift, shape = self.cut_offs.figure(what, lambda shape: [_moments(shape)[0 if is_mean else 1]])
        mean, sd = _moments(shape)
        offsets = shape.nodes - mean
        influence = offsets if is_mean else ((offsets / (sd or 1.0)) ** 2 - 1) * sd / 2
        found = Figure(values, self._errors.response(shape, influence[None]) + shape.error * sd + shift)
        return found if isinstance(shape, Lattice) else self._require_small(what, shape, found)

    def quantiles(self, probabilities: Array) -> Array:
        """Quantiles that have passed the tests of accuracy. Probabilities of 0 and 1 give the ends of the range."""
        if not np.all(inside := (probabilities >= 0) & (probabilities <= 1)):
            raise InputError(f"a probability must lie between 0 and 1, not {probabilities[~inside][0]}")
        values = np.where(probabilities == 0, self.lower, self.upper)
        if (inner := (probabilities > 0) & (probabilities < 1)).any():
            values[inner] = self._quantiles("quantile", lambda shape: shape.quantile(probabilities[inner])).values
        return values

    def error(self, probability: float) -> float:
        values, shift, shape = self.cut_offs.figure("quantile", lambda shape: shape.quantile(np.array([probability])))
        return float(self._errors.of_quantiles(shape, values)[0]) + shift

    def summary(self, probability: float) -> Summary:
        notes = []

        def attempt(figure: Callable[[], Figure | None], fault: type[Exception] = NoAnswerError) -> Figure | None:
            try:
                return figure()
            except fault as error:
                notes.append(str(error))
                return None

        limit = attempt(partial(self.upper_limit, probability), GapError)
        figures: dict[str, Callable[[], Figure | None]] = {
            "lower_limit": partial(self.lower_limit, probability),
            "central": partial(self.central, probability),
            "shortest_pieces": partial(self.shortest, probability),
            "symmetric": partial(self.symmetric, probability),
            "mode": self.mode,
            "median": self.median,
            "mean": partial(self.moment, "mean"),
            "sd": partial(self.moment, "standard deviation"),
        }
        found = {name: attempt(figure) for name, figure in figures.items()}
        if limit and limit.shift > _NOTED_SHIFT * max(abs(limit.value), self.cut_offs.spread):
            notes.append(
                f"under the prior {self.prior.name} the posterior has a long tail. It is cut off at 1e6 times the "
                "limit; the shift from a cut-off at 1e3 is part of the error"
            )
        if (mode := found["mode"]) and (region := found["shortest_pieces"]):
            notes += self._equal_peaks(mode.value, region.pairs)
        notes += self._shortfall
        return summary_of(self.prior.name, probability, found | {"upper_limit": limit}, notes)

    def as_prior(self, label: str) -> Prior:
        points = np.append(self.rough_quantile(np.linspace(0.02, 0.98, 9)), self._landmarks)
        name = label or f"earlier result under {self.prior.name}"
        return LogDensity(self.log_density, self.lower, self.upper, tuple(points[np.isfinite(points)]), name)

    def accuracy(self, probabilities: Array) -> tuple[Array, Array, Array, float, float]:
        """Quantiles, their whole errors, the part from sampling, the posterior's width and its weight off the curve."""
        values, _, shape = self.cut_offs.figure("quantile", lambda shape: shape.quantile(probabilities))
        errors, is_sampled = self._errors.of_quantiles(shape, values), self.likelihood.curve.is_sampled
        sampled = self._errors.of_quantiles(shape, values, bounds=False) if is_sampled else 0 * errors
        return values, errors, sampled, self.cut_offs.breadth, float(self._errors.uncharted(shape)[1].sum())

    def rtol_notes(self) -> tuple[str, ...]:
        """A note if the fit stopped short of its rtol."""
        rtol = self.likelihood.diagnostics.rtol
        return (f"The fit stopped short of its rtol of {rtol:g}.",) if self._shortfall else ()

    def rough_quantile(self, probabilities: Array) -> Array:
        """Quantiles that are not tested for accuracy, as for placing draws or the range of a plot."""
        return self.cut_offs.shape.quantile(probabilities)

    def log_evidence(self) -> tuple[float, float]:
        """The log of the integral of the curve times the prior's density, and its error."""
        shape, shift = self.cut_offs.total()
        return shape.log_total, shift + float(self._errors.response(shape, np.ones((1, len(shape.nodes))))[0])

    def log_prior(self, values: Array) -> Array:
        """The prior's log-density, which is minus infinity outside the range."""
        inside = (values >= self.lower) & (values <= self.upper)
        log_prior = np.full(len(values), -np.inf)
        log_prior[inside] = self.prior.log_density(values[inside])
        return log_prior

    def log_density(self, values: Array) -> Array:
        """log L plus the log of the prior, not normalised."""
        log_l = self.likelihood.curve(values)
        with np.errstate(invalid="ignore"):
            heights = np.where(np.isneginf(log_l), -np.inf, log_l + self.prior.log_density(values))
        if isinstance(self.prior, Jeffreys) and (undefined := ~(heights < np.inf)).any():
            # The Fisher information ends where a negative signal has used up a channel's nominal background.
            matters = self.likelihood.log(values[undefined]) > _NEGLIGIBLE_LOG
            if (places := values[undefined][matters & np.isnan(heights[undefined])]).size:
                raise self.refusals.no_information(places)
            heights[undefined] = np.where(matters, np.inf, -np.inf)
        return heights

    def _in_parameter(self, values: Array) -> Array:
        return values

    @property
    def _estimate(self) -> float:
        return self.likelihood.estimate

    @cached_property
    def _landmarks(self) -> Array:
        found, prior = self.likelihood, self.prior
        own = prior.landmarks if self.parameter.integer else landmarks_of(prior, found.span)
        return np.concatenate([found.curve.edges, own])

    def _build(self, lower: float, upper: float) -> Shape:
        """The normalised posterior, cut off at these values."""
        lower, upper = max(lower, self.lower), min(upper, self.upper)
        landmarks = np.append(self._landmarks, ladder(self.likelihood.centre, self.likelihood.width, lower, upper))
        try:
            return (Lattice if self.parameter.integer else Distribution)(self.log_density, lower, upper, landmarks)
        except Divergence as divergence:
            raise self.refusals.divergence(divergence.where, -1.0 if divergence.where == upper else 1.0) from None

    def _use(self, pairs: Pairs) -> None:
        self._errors = Propagation(self.likelihood, self.prior, self._in_parameter)
        self.cut_offs = CutOffs(pairs, self._unsettled, self._errors.is_rough)

    def _quantiles(self, what: str, figure: Callable[[Shape], Any]) -> Figure:
        values, shift, shape = self.cut_offs.figure(what, figure)
        found = Figure(values, self._errors.of_quantiles(shape, values) + shift, shift)
        if (worst := self._worst(found)) is not None and not isinstance(shape, Lattice):
            start, end = self._errors.reach_of(shape, values[[worst]])[:, 0]
            if gap := gap_error(what, shape, start, end):
                raise gap
        return self._require_small(what, shape, found)

    def _worst(self, found: Figure) -> int | None:
        """The position of the value whose error is farthest past what is allowed, if any is."""
        excess = found.errors - allowed_error(found.values, self.cut_offs.breadth)
        return None if np.all(excess <= 0) else int(np.argmax(excess))

    def _require_small(self, what: str, shape: Shape, found: Figure) -> Figure:
        if (worst := self._worst(found)) is None:
            return found
        values, weights = self._errors.uncharted(shape)
        if weights.sum() > _UNCHARTED:
            raise self.refusals.uncharted(what, values, weights)
        has_met_rtol = max(self._limit_errors) <= (self.likelihood.diagnostics.rtol or 0.0)
        value, error = float(found.values[worst]), float(found.errors[worst])
        raise self.refusals.imprecise(what, value, error, has_met_rtol=has_met_rtol)

    def _unsettled(self, found: Unsettled) -> NoAnswerError:
        worst = np.abs(found.values - found.others).argmax()
        ends = np.sort([found.values[worst], found.others[worst]])
        # The least weight in the tail can carry a quantile across a gap.
        if found.what not in MOMENTS and np.ptp(found.shape.cdf(ends)) < SHIFT:
            return gap_error(found.what, found.shape, *ends) or self.long_tail(found)
        return self.long_tail(found)

    def long_tail(self, found: Unsettled) -> NoAnswerError:
        """The refusal of a figure that moves with the cut-off."""
        return self.refusals.long_tail(found, *next(self.cut_offs.pairs()))

    @cached_property
    def _limit_errors(self) -> list[float]:
        """The relative errors of the upper limits at the model's levels, as a fit's rtol measures them."""
        errors = []
        for probability in self.likelihood.model.levels:
            with suppress(NoAnswerError):
                limit = float(self.rough_quantile(np.array([probability]))[0])
                errors.append(self.error(probability) / (max(abs(limit), self.cut_offs.spread) or 1.0))
        return errors or [math.inf]

    @property
    def _shortfall(self) -> list[str]:
        """A note if the fit stopped short of its rtol. A limit that is not given has a note of its own."""
        if not self.refusals.is_aimed_at:
            return []
        rtol = self.likelihood.diagnostics["rtol"]
        if (worst := max((error for error in self._limit_errors if error <= WORST_ERROR), default=0.0)) <= rtol:
            return []
        return [
            f"the fit stopped short of its rtol of {rtol:g}: under the prior {self.prior.name}, the relative error "
            f"of an upper limit is up to {worst:.2g}"
        ]

    def _equal_peaks(self, mode: float, region: Pieces) -> list[str]:
        for start, end in region:
            if not start <= mode <= end and not self.parameter.integer:
                pdf = self.cut_offs.shape.pdf
                if pdf(np.linspace(start, end, 201)).max() >= _AS_HIGH * pdf(np.array([mode]))[0]:
                    return [f"under the prior {self.prior.name}, another peak is as high as the one at the mode"]
        return []


def _moments(shape: Shape) -> tuple[float, float]:
    origin = shape.nodes[shape.weights.argmax()]
    mean = origin + shape.weights @ (shape.nodes - origin)
    scale = shape.weights @ np.abs(shape.nodes - mean) or 1.0
    return float(mean), float(scale * math.sqrt(shape.weights @ ((shape.nodes - mean) / scale) ** 2))


def _held(shape: Shape, centre: float, half_width: float) -> float:
    return float(np.ptp(shape.cdf(centre + np.array([-half_width, half_width]))))


def _about(shape: Shape, centre: float, probability: float) -> tuple[float, float]:
    """The interval centred on `centre` that holds this probability."""
    from scipy.optimize import brentq

    ends = shape.quantile(np.array([1 - probability, 3 + probability]) / 4)
    widest = float(np.abs(ends - centre).max())
    half_width = widest * brentq(lambda share: _held(shape, centre, share * widest) - probability, 0, 1, xtol=1e-14)
    return centre - half_width, centre + half_width
