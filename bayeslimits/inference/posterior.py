"""Likelihood times prior: limits, intervals and moments."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bayeslimits import notebook
from bayeslimits.choices import DEFAULT_SEED, ONE_SIGMA
from bayeslimits.errors import ImproperPosteriorError, InputError, NoAnswerError
from bayeslimits.inference.cut_off import SHIFT, CutOffs, Pairs, Shape, pairs_of
from bayeslimits.inference.distribution import Distribution, Divergence, Pieces, ladder
from bayeslimits.inference.lattice import Lattice
from bayeslimits.inference.propagation import Propagation
from bayeslimits.inference.threads import one_blas_thread
from bayeslimits.models.parameter import Parameter
from bayeslimits.priors import LogDensity, Prior
from bayeslimits.priors.variables import Variable, find_variable
from bayeslimits.values import Array, level

if TYPE_CHECKING:
    import xarray as xr

    from bayeslimits.inference.likelihood import Likelihood

type Level = float | str


@dataclass(frozen=True)
class Summary:
    """A posterior's figures at one credibility level. One that cannot be given is None, with its reason in `notes`."""

    prior: str
    level: float
    upper_limit: float
    upper_limit_error: float
    lower_limit: float | None
    central: tuple[float, float] | None
    shortest: tuple[float, float] | None
    shortest_pieces: Pieces | None
    symmetric: tuple[float, float] | None
    mode: float | None
    mean: float | None
    median: float | None
    sd: float | None
    error: float
    """The largest numerical error of any of the quantiles."""
    notes: tuple[str, ...]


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
        self._use(pairs_of(self._build, self._lower, self._upper, origin, unit))
        main, rival = next(self._cut_offs.pairs())
        if rival is not main:
            self.median()  # refuses an improper posterior at once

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
        return self._trusted("upper limit", lambda shape: shape.quantile(np.array([level(cl)])))[0]

    def lower_limit(self, cl: Level = 0.95) -> float:
        return self._trusted("lower limit", lambda shape: [shape.at_least(level(cl))])[0]

    def limit(self, cl: Level = 0.95) -> tuple[float, float]:
        """The limit on the side away from the insensitive value, and its numerical error."""
        if self.parameter.limit_side == "upper":
            return self._with_error("upper limit", lambda shape: shape.quantile(np.array([level(cl)])))
        return self._with_error("lower limit", lambda shape: [shape.at_least(level(cl))])

    def central(self, cl: Level = ONE_SIGMA) -> tuple[float, float]:
        """The interval with equal probability on either side."""
        tails = np.array([1 - level(cl), 1 + level(cl)]) / 2
        lower, upper = self._trusted("central interval", lambda shape: shape.quantile(tails))
        return lower, upper

    def shortest_pieces(self, cl: Level = ONE_SIGMA) -> Pieces:
        """The region of highest density, which is in several pieces if the posterior has several peaks."""
        densest = cache(lambda shape: shape.densest(level(cl)))
        *_, shape = self._cut_offs.figure("shortest interval", lambda shape: np.ravel(densest(shape))[[0, -1]])
        self._checked_errors("shortest interval", shape, np.ravel(densest(shape)), 0.0)
        return densest(shape)

    def shortest(self, cl: Level = ONE_SIGMA) -> tuple[float, float]:
        """The span of `shortest_pieces`."""
        pieces = self.shortest_pieces(cl)
        return pieces[0][0], pieces[-1][1]

    def symmetric(self, cl: Level = ONE_SIGMA) -> tuple[float, float] | None:
        """Cousins's "equal ±" about the maximum-likelihood estimate; None where it would cross a bound."""
        centre = self._estimate
        room = min(centre - self._cut_offs.shape.lower, self._cut_offs.shape.upper - centre)
        if self.parameter.integer or not room > 0 or _held(self._cut_offs.shape, centre, room) < level(cl):
            return None
        lower, upper = self._trusted("symmetric interval", partial(_about, centre=centre, probability=level(cl)))
        return lower, upper

    def mode(self) -> float:
        return float(self._cut_offs.figure("mode", lambda shape: [shape.mode])[0][0])

    def median(self) -> float:
        return float(self._cut_offs.figure("median", lambda shape: shape.quantile(np.array([0.5])))[0][0])

    def mean(self) -> float:
        return self._moment("mean")

    def sd(self) -> float:
        return self._moment("standard deviation")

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
                values[inner] = self._trusted("quantile", lambda shape: shape.quantile(flat[inner]))
            return values

        return elementwise(quantiles, probabilities)

    def error(self, probability: Level = 0.95) -> float:
        """The numerical error of a quantile or an upper limit: sampling, interpolation and the tail."""
        values, shift, shape = self._cut_offs.figure(
            "quantile", lambda shape: shape.quantile(np.array([level(probability)]))
        )
        return float(self._errors.of_quantiles(shape, values)[0]) + shift

    def log_evidence(self) -> tuple[float, float]:
        """log of the integral of the curve times the prior's density, and its error."""
        shape, shift = self._cut_offs.total()
        return shape.log_total, shift + float(self._errors.response(shape, np.ones((1, len(shape.nodes))))[0])

    def summary(self, cl: Level = 0.95) -> Summary:
        probability, notes = level(cl), []

        def attempt[T](figure: Callable[[], T]) -> T | None:
            try:
                return figure()
            except NoAnswerError as error:
                notes.append(str(error))
                return None

        limit, pieces = self.upper_limit(cl), attempt(lambda: self.shortest_pieces(cl))
        shift = self._cut_offs.figure("upper limit", lambda shape: shape.quantile(np.array([probability])))[1]
        if shift > SHIFT / 10 * max(abs(limit), self._cut_offs.spread):
            notes.append(
                f"under the prior {self._prior.name} the posterior has a long tail, as when the sensitivity can reach "
                "zero. It is cut off at 1e6 times the limit; the shift from a cut-off at 1e3 is part of the error"
            )
        central = attempt(lambda: self.central(cl))
        others = [1 - probability, 0.5, *([(1 - probability) / 2, (1 + probability) / 2] if central else [])]
        return Summary(
            self._prior.name,
            probability,
            limit,
            self.error(probability),
            attempt(lambda: self.lower_limit(cl)),
            central,
            (pieces[0][0], pieces[-1][1]) if pieces else None,
            pieces,
            attempt(lambda: self.symmetric(cl)),
            attempt(self.mode),
            attempt(self.mean),
            attempt(self.median),
            attempt(self.sd),
            error=max(attempt(partial(self.error, p)) or 0.0 for p in [probability, *others]),
            notes=tuple(dict.fromkeys(notes)),
        )

    def in_terms_of(self, variable: Variable | str) -> Posterior:
        """The same belief about another variable. Quantiles carry over; the mode and shortest intervals do not."""
        from bayeslimits.inference.reexpressed import Reexpressed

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
        from bayeslimits.inference.draws import joint_draws

        if draws is None:
            draws = 250 if self._likelihood.diagnostics.get("nuisances", 0) > 500 else 1000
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

    def accuracy(self, probabilities: Array) -> tuple[Array, Array, Array, float, float]:
        """For the engines: quantiles, their errors in all and from sampling, the width, and the uncharted share."""
        values, _, shape = self._cut_offs.figure("quantile", lambda shape: shape.quantile(probabilities))
        errors = self._errors.of_quantiles(shape, values)
        sampled = (
            self._errors.of_quantiles(shape, values, bounds=False) if self._likelihood.curve.is_sampled else 0 * errors
        )
        return values, errors, sampled, self._cut_offs.spread, self._errors.uncharted(shape)

    def log_prior(self, values: Array) -> Array:
        """For the engines: the prior's log-density, anywhere."""
        inside = (values >= self._lower) & (values <= self._upper)
        log_prior = np.full(len(values), -np.inf)
        log_prior[inside] = self._prior.log_density(values[inside])
        return log_prior

    def rough_quantile(self, probabilities: Array) -> Array:
        """For the engines: quantiles that are not tested for accuracy."""
        return self._cut_offs.shape.quantile(probabilities)

    def _log_density(self, values: Array) -> Array:
        log_l = self._likelihood.curve(values)
        with np.errstate(invalid="ignore"):
            return np.where(np.isneginf(log_l), -np.inf, log_l + self._prior.log_density(values))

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
        return np.concatenate([self._likelihood.curve.edges, self._prior.landmarks])

    def _build(self, lower: float, upper: float) -> Shape:
        lower, upper = max(lower, self._lower), min(upper, self._upper)
        landmarks = np.append(self._landmarks, ladder(self._likelihood.centre, self._likelihood.width, lower, upper))
        try:
            return (Lattice if self.parameter.integer else Distribution)(self._log_density, lower, upper, landmarks)
        except Divergence as divergence:
            raise ImproperPosteriorError(
                f"the posterior is improper: the prior {self._prior.name} has infinite weight at "
                f"{self.parameter.name} = {divergence.where:g}, and the likelihood does not vanish there fast enough. "
                "Use flat, inverse-sqrt or jeffreys, or cut the prior off, as in log-flat:0.01,100"
            ) from None

    def _use(self, pairs: Pairs) -> None:
        self._errors = Propagation(self._likelihood, self._prior, self._in_parameter)
        self._cut_offs = CutOffs(pairs, self._prior.name, self._errors.is_rough)

    def _trusted(self, what: str, figure: Callable[[Shape], Any]) -> list[float]:
        values, shift, shape = self._cut_offs.figure(what, figure)
        self._checked_errors(what, shape, values, shift)
        return values.tolist()

    def _with_error(self, what: str, figure: Callable[[Shape], Any]) -> tuple[float, float]:
        values, shift, shape = self._cut_offs.figure(what, figure)
        return float(values[0]), float(self._checked_errors(what, shape, values, shift)[0])

    def _checked_errors(self, what: str, shape: Shape, values: Array, shift: float) -> Array:
        errors = self._errors.of_quantiles(shape, values) + shift
        self._errors.require_small(what, shape, values, errors, self._cut_offs.spread)
        return errors

    def _moment(self, what: str) -> float:
        is_mean = what == "mean"
        values, shift, shape = self._cut_offs.figure(what, lambda shape: [_moments(shape)[0 if is_mean else 1]])
        mean, sd = _moments(shape)
        offsets = shape.nodes - mean
        influence = offsets if is_mean else ((offsets / (sd or 1.0)) ** 2 - 1) * sd / 2
        if not isinstance(shape, Lattice):
            errors = self._errors.response(shape, influence[None]) + shift
            self._errors.require_small(what, shape, values, errors, self._cut_offs.spread)
        return float(values[0])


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
