"""Likelihood times prior: limits, intervals and moments."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bayeslimits._core import notebook
from bayeslimits._core.checks import Array, level
from bayeslimits._core.defaults import DEFAULT_SEED, ONE_SIGMA
from bayeslimits.errors import InputError, NoAnswerError
from bayeslimits.models.parameter import Parameter
from bayeslimits.parallel.threads import one_blas_thread
from bayeslimits.priors import Jeffreys, LogDensity, Prior
from bayeslimits.priors.change_of_variable import Variable, find_variable
from bayeslimits.results.refusals import GapError, Refusals, gap_error
from bayeslimits.results.summary import Figure, Summary, summary_of
from bayeslimits.results.univariate.continuous import Distribution, Divergence, Pieces, ladder
from bayeslimits.results.univariate.errors import WORST_ERROR, Propagation, allowed_error
from bayeslimits.results.univariate.integer import Lattice, TooManyValuesError
from bayeslimits.results.univariate.prior_features import landmarks_of
from bayeslimits.results.univariate.propriety import MOMENTS, SHIFT, CutOffs, Pairs, Shape, Unsettled, pairs_of

if TYPE_CHECKING:
    import xarray as xr

    from bayeslimits.results.likelihood import Likelihood

type Level = float | str

# Where a density is flat, its peak and the ends of its densest region move more than its quantiles do.
_SHORTEST_ERROR, _MODE_ERROR = 3.0, 10.0
# Past this probability beyond the curve's ends, a large error is put down to them.
_UNCHARTED = 1e-4
# A second peak is mentioned beside the mode if it has this share of its height.
_AS_HIGH = 0.99
# Where log L is this far below its maximum, a prior need not exist.
_NEGLIGIBLE_LOG = -30.0


class Posterior:
    """Get one from `Likelihood.posterior`. Levels are `0.9`, `"90%"` or `"1sigma"`.

    A figure that is not trustworthy raises a `NoAnswerError` that says why.
    """

    _repr_html_ = notebook.html_of

    def __init__(self, likelihood: Likelihood, prior: Prior) -> None:
        stated = likelihood.parameter
        prior.check_range(stated.lower, stated.upper, integer=stated.integer)
        self._likelihood, self._prior = likelihood, prior.bind(likelihood)
        self._lower, self._upper = max(stated.lower, prior.support[0]), min(stated.upper, prior.support[1])
        if self._lower > self._upper or (self._lower == self._upper and not stated.integer):
            raise InputError(f"the prior {prior.name} has no weight within [{stated.lower:g}, {stated.upper:g}]")
        origin = min(max(likelihood.centre, self._lower), self._upper)
        unit = max(likelihood.width, abs(np.median([*self._prior.landmarks, origin]) - origin))
        self._refusals = Refusals(likelihood, self._prior)
        try:
            self._use(pairs_of(self._build, self._lower, self._upper, origin, unit))
        except TooManyValuesError:
            with suppress(InputError):  # a discrete prior has no continuous form
                Posterior(likelihood.with_settings(likelihood.model.continuous()), prior)  # refuses if it is improper
            raise
        main, competitor = next(self._cut_offs.pairs())
        if competitor is not main:
            _ = self._cut_offs.shape  # refuses an improper posterior at once

    @property
    def likelihood(self) -> Likelihood:
        return self._likelihood

    @property
    def prior(self) -> Prior:
        return self._prior

    @property
    def parameter(self) -> Parameter:
        return self._likelihood.parameter

    def upper_limit(self, cl: Level = 0.95) -> float:
        return self._upper_limit(level(cl)).value

    def lower_limit(self, cl: Level = 0.95) -> float:
        return self._lower_limit(level(cl)).value

    def limit(self, cl: Level = 0.95) -> tuple[float, float]:
        """The limit on the side away from the insensitive value, and its numerical error."""
        found = (self._upper_limit if self.parameter.limit_side == "upper" else self._lower_limit)(level(cl))
        return found.value, found.error

    def central(self, cl: Level = ONE_SIGMA) -> tuple[float, float]:
        """The interval with equal probability on either side."""
        return self._central(level(cl)).pairs[0]

    def shortest_pieces(self, cl: Level = ONE_SIGMA) -> Pieces:
        """The region of highest density, which is in several pieces if the posterior has several peaks."""
        return self._shortest(level(cl)).pairs

    def shortest(self, cl: Level = ONE_SIGMA) -> tuple[float, float]:
        """The span of `shortest_pieces`."""
        pieces = self.shortest_pieces(cl)
        return pieces[0][0], pieces[-1][1]

    def symmetric(self, cl: Level = ONE_SIGMA) -> tuple[float, float] | None:
        """Cousins's "equal ±" about the maximum-likelihood estimate; None where it would cross a bound."""
        found = self._symmetric(level(cl))
        return found.pairs[0] if found else None

    def mode(self) -> float:
        return self._mode().value

    def median(self) -> float:
        return self._median().value

    def mean(self) -> float:
        return self._moment("mean").value

    def sd(self) -> float:
        return self._moment("standard deviation").value

    def pdf(self, values: ArrayLike) -> Any:
        """The density; for an integer parameter, the probability."""
        return elementwise(self._cut_offs.shape.pdf, values)

    def cdf(self, values: ArrayLike) -> Any:
        return elementwise(self._cut_offs.shape.cdf, values)

    def quantile(self, probabilities: ArrayLike) -> Any:
        def quantiles(flat: Array) -> Array:
            if not np.all(inside := (flat >= 0) & (flat <= 1)):
                raise InputError(f"a probability must lie between 0 and 1, not {flat[~inside][0]}")
            values = np.where(flat == 0, self._range[0], self._range[1])
            if (inner := (flat > 0) & (flat < 1)).any():
                values[inner] = self._quantiles("quantile", lambda shape: shape.quantile(flat[inner])).values
            return values

        return elementwise(quantiles, probabilities)

    def error(self, probability: Level = 0.95) -> float:
        """The numerical error of a quantile or an upper limit: sampling, interpolation and the tail."""
        values, shift, shape = self._cut_offs.figure(
            "quantile", lambda shape: shape.quantile(np.array([level(probability)]))
        )
        return float(self._errors.of_quantiles(shape, values)[0]) + shift

    def summary(self, cl: Level = 0.95) -> Summary:
        probability, notes = level(cl), []

        def attempt(figure: Callable[[], Figure | None], fault: type[Exception] = NoAnswerError) -> Figure | None:
            try:
                return figure()
            except fault as error:
                notes.append(str(error))
                return None

        limit = attempt(partial(self._upper_limit, probability), GapError)
        figures: dict[str, Callable[[], Figure | None]] = {
            "lower_limit": partial(self._lower_limit, probability),
            "central": partial(self._central, probability),
            "shortest_pieces": partial(self._shortest, probability),
            "symmetric": partial(self._symmetric, probability),
            "mode": self._mode,
            "median": self._median,
            "mean": partial(self._moment, "mean"),
            "sd": partial(self._moment, "standard deviation"),
        }
        found = {name: attempt(figure) for name, figure in figures.items()}
        if limit and limit.shift > SHIFT / 10 * max(abs(limit.value), self._cut_offs.spread):
            notes.append(
                f"under the prior {self._prior.name} the posterior has a long tail. It is cut off at 1e6 times the "
                "limit; the shift from a cut-off at 1e3 is part of the error"
            )
        if (mode := found["mode"]) and (region := found["shortest_pieces"]):
            notes += self._equal_peaks(mode.value, region.pairs)
        notes += self._shortfall
        return summary_of(self._prior.name, probability, found | {"upper_limit": limit}, notes)

    def in_terms_of(self, variable: Variable | str) -> Posterior:
        """The same belief about another variable. Quantiles carry over; the mode and shortest intervals do not."""
        from bayeslimits.results.reexpressed import Reexpressed

        if isinstance(variable, str):
            variable = find_variable(variable, self.parameter.variables, self.parameter.name)
        return Reexpressed(self, variable)

    def as_prior(self, label: str = "") -> Prior:
        """This posterior as the prior for further data."""
        shape = self._cut_offs.shape
        points = np.append(shape.quantile(np.linspace(0.02, 0.98, 9)), self._landmarks)
        name = label or f"earlier result under {self._prior.name}"
        return LogDensity(self._log_density, self._lower, self._upper, tuple(points[np.isfinite(points)]), name)

    def draws(self, *, chains: int = 4, draws: int | None = None, seed: int = DEFAULT_SEED) -> xr.DataTree:
        """Joint draws of the parameter and the nuisances, for ArviZ: 1000 a chain, or 250 for over 500 nuisances."""
        from bayeslimits.results.draws import joint_draws

        if draws is None:
            draws = 250 if (self._likelihood.diagnostics.nuisances or 0) > 500 else 1000
        with one_blas_thread():
            return joint_draws(self, chains, draws, seed)

    def __repr__(self) -> str:
        name = self.parameter.name
        try:
            sign = "<" if self.parameter.limit_side == "upper" else ">"
            limit = f"{name} {sign} {self.limit(0.95)[0]:.4g} {self.parameter.unit}".rstrip() + " (95% credible)"
        except NoAnswerError as error:
            limit = str(error)
        return f"<posterior of {name} under the prior {self._prior.name}: {limit}>"

    def _log_density(self, values: Array) -> Array:
        log_l = self._likelihood.curve(values)
        with np.errstate(invalid="ignore"):
            heights = np.where(np.isneginf(log_l), -np.inf, log_l + self._prior.log_density(values))
        if isinstance(self._prior, Jeffreys) and (undefined := ~(heights < np.inf)).any():
            # The Fisher information ends where a negative signal has used up a channel's nominal background.
            matters = self._likelihood.log(values[undefined]) > _NEGLIGIBLE_LOG
            if (places := values[undefined][matters & np.isnan(heights[undefined])]).size:
                raise self._refusals.no_information(places)
            heights[undefined] = np.where(matters, np.inf, -np.inf)
        return heights

    def _in_parameter(self, values: Array) -> Array:
        return values

    @property
    def _range(self) -> tuple[float, float]:
        return self._lower, self._upper

    @property
    def _estimate(self) -> float:
        return self._likelihood.estimate

    @cached_property
    def _landmarks(self) -> Array:
        found, prior = self._likelihood, self._prior
        own = prior.landmarks if self.parameter.integer else landmarks_of(prior, found.span)
        return np.concatenate([found.curve.edges, own])

    def _build(self, lower: float, upper: float) -> Shape:
        lower, upper = max(lower, self._lower), min(upper, self._upper)
        landmarks = np.append(self._landmarks, ladder(self._likelihood.centre, self._likelihood.width, lower, upper))
        try:
            return (Lattice if self.parameter.integer else Distribution)(self._log_density, lower, upper, landmarks)
        except Divergence as divergence:
            raise self._refusals.divergence(divergence.where, -1.0 if divergence.where == upper else 1.0) from None

    def _use(self, pairs: Pairs) -> None:
        self._errors = Propagation(self._likelihood, self._prior, self._in_parameter)
        self._cut_offs = CutOffs(pairs, self._unsettled, self._errors.is_rough)

    def _upper_limit(self, probability: float) -> Figure:
        return self._quantiles("upper limit", lambda shape: shape.quantile(np.array([probability])))

    def _lower_limit(self, probability: float) -> Figure:
        return self._quantiles("lower limit", lambda shape: [shape.at_least(probability)])

    def _median(self) -> Figure:
        return self._quantiles("median", lambda shape: shape.quantile(np.array([0.5])))

    def _central(self, probability: float) -> Figure:
        tails = np.array([1 - probability, 1 + probability]) / 2
        return self._quantiles("central interval", lambda shape: shape.quantile(tails))

    def _shortest(self, probability: float) -> Figure:
        densest = cache(lambda shape: np.ravel(shape.densest(probability)))
        _, shift, shape = self._cut_offs.figure("shortest interval", lambda shape: densest(shape)[[0, -1]])
        ends = densest(shape)
        errors = self._errors.of_places(shape, ends)
        self._require_small("shortest interval", shape, Figure(ends, errors))
        return Figure(ends, _SHORTEST_ERROR * errors + shift * (ends > shape.lower))

    def _symmetric(self, probability: float) -> Figure | None:
        centre = self._estimate
        room = min(centre - self._cut_offs.shape.lower, self._cut_offs.shape.upper - centre)
        if self.parameter.integer or not room > 0 or _held(self._cut_offs.shape, centre, room) < probability:
            return None
        about = partial(_about, centre=centre, probability=probability)
        ends, shift, shape = self._cut_offs.figure("symmetric interval", about)
        # The ends move together, and the one where the density is higher decides how far.
        found = Figure(ends, np.full(2, 2 * np.fmin.reduce(self._errors.of_places(shape, ends)) + shift))
        return self._require_small("symmetric interval", shape, found)

    def _mode(self) -> Figure:
        values, shift, shape = self._cut_offs.figure("mode", lambda shape: [shape.mode])
        return Figure(values, _MODE_ERROR * self._errors.of_places(shape, values) + shift)

    def _quantiles(self, what: str, figure: Callable[[Shape], Any]) -> Figure:
        values, shift, shape = self._cut_offs.figure(what, figure)
        found = Figure(values, self._errors.of_quantiles(shape, values) + shift, shift)
        if (worst := self._worst(found)) is not None and not isinstance(shape, Lattice):
            start, end = self._errors.reach_of(shape, values[[worst]])[:, 0]
            if gap := gap_error(what, shape, start, end):
                raise gap
        return self._require_small(what, shape, found)

    def _moment(self, what: str) -> Figure:
        is_mean = what == "mean"
        values, shift, shape = self._cut_offs.figure(what, lambda shape: [_moments(shape)[0 if is_mean else 1]])
        mean, sd = _moments(shape)
        offsets = shape.nodes - mean
        influence = offsets if is_mean else ((offsets / (sd or 1.0)) ** 2 - 1) * sd / 2
        found = Figure(values, self._errors.response(shape, influence[None]) + shape.error * sd + shift)
        return found if isinstance(shape, Lattice) else self._require_small(what, shape, found)

    def _worst(self, found: Figure) -> int | None:
        """The position of the value whose error is farthest past what is allowed, if any is."""
        excess = found.errors - allowed_error(found.values, self._cut_offs.breadth)
        return None if np.all(excess <= 0) else int(np.argmax(excess))

    def _require_small(self, what: str, shape: Shape, found: Figure) -> Figure:
        if (worst := self._worst(found)) is None:
            return found
        values, weights = self._errors.uncharted(shape)
        if weights.sum() > _UNCHARTED:
            raise self._refusals.uncharted(what, values, weights)
        has_met_rtol = max(self._limit_errors) <= (self._likelihood.diagnostics.rtol or 0.0)
        value, error = float(found.values[worst]), float(found.errors[worst])
        raise self._refusals.imprecise(what, value, error, has_met_rtol=has_met_rtol)

    def _unsettled(self, found: Unsettled) -> NoAnswerError:
        worst = np.abs(found.values - found.others).argmax()
        ends = np.sort([found.values[worst], found.others[worst]])
        # The least weight in the tail can carry a quantile across a gap.
        if found.what not in MOMENTS and np.ptp(found.shape.cdf(ends)) < SHIFT:
            return gap_error(found.what, found.shape, *ends) or self._long_tail(found)
        return self._long_tail(found)

    def _long_tail(self, found: Unsettled) -> NoAnswerError:
        return self._refusals.long_tail(found, *next(self._cut_offs.pairs()))

    @cached_property
    def _limit_errors(self) -> list[float]:
        """The relative errors of the upper limits at the model's levels, as a fit's rtol measures them."""
        errors = []
        for probability in self._likelihood.model.levels:
            with suppress(NoAnswerError):
                limit = float(self._cut_offs.shape.quantile(np.array([probability]))[0])
                errors.append(self.error(probability) / (max(abs(limit), self._cut_offs.spread) or 1.0))
        return errors or [math.inf]

    @property
    def _shortfall(self) -> list[str]:
        """A note if the fit stopped short of its rtol. A limit that is not given has a note of its own."""
        if not self._refusals.is_aimed_at:
            return []
        rtol = self._likelihood.diagnostics["rtol"]
        if (worst := max((error for error in self._limit_errors if error <= WORST_ERROR), default=0.0)) <= rtol:
            return []
        return [
            f"the fit stopped short of its rtol of {rtol:g}: under the prior {self._prior.name}, the relative error "
            f"of an upper limit is up to {worst:.2g}"
        ]

    def _equal_peaks(self, mode: float, region: Pieces) -> list[str]:
        for start, end in region:
            if not start <= mode <= end and not self.parameter.integer:
                places = np.linspace(start, end, 201)
                if self.pdf(places).max() >= _AS_HIGH * self.pdf(mode):
                    return [f"under the prior {self._prior.name}, another peak is as high as the one at the mode"]
        return []


class Numerics:
    """What the engines and the studies need of a posterior, and users do not."""

    def __init__(self, posterior: Posterior) -> None:
        self._posterior = posterior

    def accuracy(self, probabilities: Array) -> tuple[Array, Array, Array, float, float]:
        """quantiles, their errors in all and from sampling, the width, and the uncharted share."""
        values, _, shape = self._posterior._cut_offs.figure("quantile", lambda shape: shape.quantile(probabilities))
        errors = self._posterior._errors.of_quantiles(shape, values)
        sampled = (
            self._posterior._errors.of_quantiles(shape, values, bounds=False)
            if self._posterior._likelihood.curve.is_sampled
            else 0 * errors
        )
        return (
            values,
            errors,
            sampled,
            self._posterior._cut_offs.breadth,
            float(self._posterior._errors.uncharted(shape)[1].sum()),
        )

    def rtol_notes(self) -> tuple[str, ...]:
        """a note if the fit stopped short of its rtol."""
        if not self._posterior._shortfall:
            return ()
        return (f"The fit stopped short of its rtol of {self._posterior._likelihood.diagnostics['rtol']:g}.",)

    def log_prior(self, values: Array) -> Array:
        """the prior's log-density, anywhere."""
        inside = (values >= self._posterior._lower) & (values <= self._posterior._upper)
        log_prior = np.full(len(values), -np.inf)
        log_prior[inside] = self._posterior._prior.log_density(values[inside])
        return log_prior

    def rough_quantile(self, probabilities: Array) -> Array:
        """quantiles that are not tested for accuracy."""
        return self._posterior._cut_offs.shape.quantile(probabilities)

    def log_evidence(self) -> tuple[float, float]:
        """log of the integral of the curve times the prior's density, and its error."""
        shape, shift = self._posterior._cut_offs.total()
        return shape.log_total, shift + float(
            self._posterior._errors.response(shape, np.ones((1, len(shape.nodes))))[0]
        )


def numerics_of(posterior: Posterior) -> Numerics:
    return Numerics(posterior)


def _moments(shape: Shape) -> tuple[float, float]:
    origin = shape.nodes[shape.weights.argmax()]
    mean = origin + shape.weights @ (shape.nodes - origin)
    scale = shape.weights @ np.abs(shape.nodes - mean) or 1.0
    return float(mean), float(scale * math.sqrt(shape.weights @ ((shape.nodes - mean) / scale) ** 2))


def _held(shape: Shape, centre: float, half_width: float) -> float:
    return float(np.ptp(shape.cdf(centre + np.array([-half_width, half_width]))))


def _about(shape: Shape, centre: float, probability: float) -> tuple[float, float]:
    from scipy.optimize import brentq

    ends = shape.quantile(np.array([1 - probability, 3 + probability]) / 4)
    widest = float(np.abs(ends - centre).max())
    half_width = widest * brentq(lambda share: _held(shape, centre, share * widest) - probability, 0, 1, xtol=1e-14)
    return centre - half_width, centre + half_width


def elementwise(function: Callable[[Array], Array], values: ArrayLike) -> Any:
    array = np.asarray(values, dtype=float)
    result = function(array.ravel()).reshape(array.shape)
    return result if array.ndim else float(result)
