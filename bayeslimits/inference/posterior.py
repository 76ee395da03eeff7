"""Likelihood times prior: limits, intervals and moments, each tested against the cut-off and the curve's errors."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bayeslimits import notebook
from bayeslimits.choices import DEFAULT_SEED, ONE_SIGMA
from bayeslimits.errors import ImproperPosteriorError, InputError, IntegrationError, NoAnswerError
from bayeslimits.inference.distribution import Distribution, Divergence, Pieces, ladder
from bayeslimits.inference.lattice import Lattice
from bayeslimits.inference.threads import one_blas_thread
from bayeslimits.models.parameter import Parameter
from bayeslimits.priors import LogDensity, Prior
from bayeslimits.priors.variables import Variable, find_variable
from bayeslimits.values import Array, level

if TYPE_CHECKING:
    import xarray as xr

    from bayeslimits.inference.likelihood import Likelihood

type Shape = Distribution | Lattice
type Level = float | str

# A figure stands if moving the cut-off between two multiples of the limit moves it by less than this share.
_CUT_OFF_SHIFT = 1e-3
# The same where the tail is itself known only roughly, as past the range of Markov chains.
_ROUGH_CUT_OFF_SHIFT, _ROUGH = 5e-3, 0.2
_PRACTICAL, _DISTANT = (1e6, 1e3), (1e13, 1e9)
WORST_ERROR = 0.02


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
        self._cut_at: Callable[[float], Shape] = cache(self._cut)
        if not self._find_bulk():
            self.median()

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
        *_, shape = self._figure("shortest interval", lambda shape: np.ravel(densest(shape))[[0, -1]])
        self._require_accurate("shortest interval", shape, np.ravel(densest(shape)), 0.0)
        return densest(shape)

    def shortest(self, cl: Level = ONE_SIGMA) -> tuple[float, float]:
        """The span of `shortest_pieces`."""
        pieces = self.shortest_pieces(cl)
        return pieces[0][0], pieces[-1][1]

    def symmetric(self, cl: Level = ONE_SIGMA) -> tuple[float, float] | None:
        """Cousins's "equal ±" about the maximum-likelihood estimate; None where it would cross a bound."""
        centre = self._estimate
        room = min(centre - self._shape.lower, self._shape.upper - centre)
        if self.parameter.integer or not room > 0 or _held(self._shape, centre, room) < level(cl):
            return None
        lower, upper = self._trusted("symmetric interval", partial(_about, centre=centre, probability=level(cl)))
        return lower, upper

    def mode(self) -> float:
        return float(self._figure("mode", lambda shape: [shape.mode])[0][0])

    def median(self) -> float:
        return float(self._figure("median", lambda shape: shape.quantile(np.array([0.5])))[0][0])

    def mean(self) -> float:
        return self._moment("mean")

    def sd(self) -> float:
        return self._moment("standard deviation")

    def pdf(self, values: ArrayLike) -> Any:
        """The density; for an integer parameter, the probability."""
        return elementwise(self._shape.pdf, values)

    def cdf(self, values: ArrayLike) -> Any:
        return elementwise(self._shape.cdf, values)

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
        values, shift, shape = self._figure("quantile", lambda shape: shape.quantile(np.array([level(probability)])))
        return float(self._errors(shape, values)[0]) + shift

    def log_evidence(self) -> tuple[float, float]:
        """log of the integral of the curve times the prior's density, and its error."""
        main, rival = min(self._pairs(), key=lambda pair: abs(pair[0].log_total - pair[1].log_total))
        if (shift := abs(main.log_total - rival.log_total)) > _CUT_OFF_SHIFT:
            raise ImproperPosteriorError(self._cut_off_message("integral", shift))
        return main.log_total, shift + float(self._response(main, np.ones((1, len(main.nodes))))[0])

    def summary(self, cl: Level = 0.95) -> Summary:
        probability, notes = level(cl), []

        def attempt[T](figure: Callable[[], T]) -> T | None:
            try:
                return figure()
            except NoAnswerError as error:
                notes.append(str(error))
                return None

        limit, pieces = self.upper_limit(cl), attempt(lambda: self.shortest_pieces(cl))
        shift = self._figure("upper limit", lambda shape: shape.quantile(np.array([probability])))[1]
        if shift > _CUT_OFF_SHIFT / 10 * max(abs(limit), self._spread):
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
        shape = self._shape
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
        values, _, shape = self._figure("quantile", lambda shape: shape.quantile(probabilities))
        errors = self._errors(shape, values)
        sampled = self._errors(shape, values, bounds=False) if self._likelihood.curve.is_sampled else 0 * errors
        return values, errors, sampled, self._spread, self._uncharted(shape)

    def log_prior(self, values: Array) -> Array:
        """For the engines: the prior's log-density, anywhere."""
        inside = (values >= self._lower) & (values <= self._upper)
        log_prior = np.full(len(values), -np.inf)
        log_prior[inside] = self._prior.log_density(values[inside])
        return log_prior

    def rough_quantile(self, probabilities: Array) -> Array:
        """For the engines: quantiles that are not tested for accuracy."""
        return self._shape.quantile(probabilities)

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

    def _find_bulk(self) -> bool:
        """Sets the origin and the unit, about a 95% limit, from which cut-offs count. True if none can matter."""
        self._origin = min(max(self._likelihood.centre, self._lower), self._upper)
        marks = np.array([*self._prior.landmarks, self._origin])
        self._unit = max(self._likelihood.width, abs(np.median(marks) - self._origin))
        first = self._cut(_PRACTICAL[0])
        far = np.abs(first.nodes - self._origin) / self._unit
        is_cut = np.array([first.lower > self._lower, first.upper < self._upper])
        if self.parameter.integer or not is_cut.any() or first.weights[far > 100] @ far[far > 100] ** 2 < 1e-13:
            self._cut_at = lambda _: first
            return True
        for _ in range(2):
            ends = self._cut(_PRACTICAL[1]).quantile(np.array([0.05, 0.95]))
            self._origin = self._lower if not is_cut[0] else self._upper if not is_cut[1] else float(ends.mean())
            self._unit = float(np.abs(ends - self._origin).max())
        return False

    def _cut(self, multiple: float) -> Shape:
        lower = self._lower if math.isfinite(self._lower) else self._origin - multiple * self._unit
        return self._build(lower, self._upper if math.isfinite(self._upper) else self._origin + multiple * self._unit)

    def _pairs(self) -> Iterator[tuple[Shape, Shape]]:
        yield self._cut_at(_PRACTICAL[0]), self._cut_at(_PRACTICAL[1])
        # A tail that is heavy but has an integral settles further out.
        yield self._cut_at(_DISTANT[0]), self._cut_at(_DISTANT[1])

    @cached_property
    def _shape(self) -> Shape:
        return self._figure("median", lambda shape: shape.quantile(np.array([0.5])))[2]

    @cached_property
    def _spread(self) -> float:
        """Half the central 68% interval."""
        return float(np.ptp(next(self._pairs())[1].quantile(np.array([0.16, 0.84])))) / 2

    def _figure(self, what: str, figure: Callable[[Shape], Any]) -> tuple[Array, float, Shape]:
        """The figure, how far the cut-off moves it, and the distribution that it was read from."""
        best: tuple[float, Array, float, Shape] | None = None
        for main, rival in self._pairs():
            values = np.asarray(figure(main), dtype=float)
            if rival is main:
                return values, 0.0, main
            others = np.asarray(figure(rival), dtype=float)
            shifts = np.abs(values - others)
            share = float((shifts / np.maximum(np.abs(others), self._spread)).max())
            if best is None or share < best[0]:
                best = share, values, float(shifts.max()), main
            if share < 1e-9:
                break
        assert best is not None
        if not best[0] <= self._allowed_shift:
            raise ImproperPosteriorError(self._cut_off_message(what, best[0]))
        return best[1:]

    @cached_property
    def _allowed_shift(self) -> float:
        rival = next(self._pairs())[1]
        errors = self._likelihood.curve.error_at(self._in_parameter(np.array([rival.lower, rival.upper])))
        is_rough = self._likelihood.engine != "integrate" and np.any(np.isfinite(errors) & (errors >= _ROUGH))
        return _ROUGH_CUT_OFF_SHIFT if is_rough else _CUT_OFF_SHIFT

    def _cut_off_message(self, what: str, share: float) -> str:
        amount = f"{share:.2%}" if share < 1 else f"a factor of {1 + share:.2g}"
        subject = f"there is no {what}"
        if what not in ("mean", "standard deviation"):
            subject = f"the posterior is improper, or nearly so, and has no {'limit' if what == 'median' else what}"
        return (
            f"{subject}: under the prior {self._prior.name} its tail is so long that moving the cut-off from 1e3 to "
            f"1e6 times the limit moves the {what} by {amount}. The likelihood does not fall fast enough, as when "
            "the sensitivity can reach zero. Give the sensitivity a floor or a lognormal shape, bound the parameter's "
            "range, or use a proper prior"
        )

    def _trusted(self, what: str, figure: Callable[[Shape], Any]) -> list[float]:
        values, shift, shape = self._figure(what, figure)
        self._require_accurate(what, shape, values, shift)
        return values.tolist()

    def _with_error(self, what: str, figure: Callable[[Shape], Any]) -> tuple[float, float]:
        values, shift, shape = self._figure(what, figure)
        errors = self._errors(shape, values) + shift
        self._require_within(what, shape, values, errors)
        return float(values[0]), float(errors[0])

    def _require_accurate(self, what: str, shape: Shape, values: Array, shift: float) -> None:
        self._require_within(what, shape, values, self._errors(shape, values) + shift)

    def _require_within(self, what: str, shape: Shape, values: Array, errors: Array) -> None:
        allowed = np.minimum(WORST_ERROR * np.maximum(np.abs(values), self._spread), self._spread / 4)
        if np.all(errors <= allowed):
            return
        if self._uncharted(shape) > 1e-4:
            lower, upper = self._likelihood.curve.reach
            raise IntegrationError(
                f"no {what}: the prior {self._prior.name} puts weight where the likelihood curve does not reach "
                f"(it covers {lower:.4g} to {upper:.4g}). Fit the original input with this prior"
            )
        worst = int(np.argmax(errors - allowed))
        raise IntegrationError(
            f"no {what}: its numerical error, {errors[worst]:.2g} on {values[worst]:.3g}, is too large under the prior "
            f"{self._prior.name}. Fit the original input with this prior and a smaller rtol, or with another engine"
        )

    def _uncharted(self, shape: Shape) -> float:
        """The probability where the curve only continues its last slope."""
        return float(shape.weights[np.isinf(self._likelihood.curve.error_at(self._in_parameter(shape.nodes)))].sum())

    def _response(self, shape: Shape, influence: Array, *, bounds: bool = True) -> Array:
        """The error of each figure that changes by the mean of influence * (change in log L)."""
        held = np.flatnonzero(shape.weights > 1e-15)
        weighted = influence[:, held] * shape.weights[held]
        curve, places = self._likelihood.curve, self._in_parameter(shape.nodes[held])
        errors = curve.error_at(places) + self._prior.error
        bound = bounds * np.abs(weighted) @ np.where(np.isinf(errors), 1.0, np.expm1(np.minimum(errors, 50)))
        return bound + np.linalg.norm(curve.scatter_of(weighted, places), axis=1) if curve.is_sampled else bound

    def _errors(self, shape: Shape, values: Array, *, bounds: bool = True) -> Array:
        if len(values) > 64:
            picked = np.quantile(values, np.linspace(0, 1, 33))
            return np.interp(values, picked, self._errors(shape, picked))
        below = shape.cdf(values)
        shifts = self._response(shape, below[:, None] - (shape.nodes <= values[:, None]), bounds=bounds)
        shifts += shape.error * np.minimum(1, 1e3 * np.minimum(below, 1 - below))
        if isinstance(shape, Lattice):
            return np.where(shifts < WORST_ERROR / 4, 0.0, 1.0)
        with np.errstate(all="ignore"):
            inside = (values > shape.lower) & (values < shape.upper)
            return np.where(inside, shifts / shape.pdf(values) + 4 * np.spacing(np.abs(values)), 0.0)

    def _moment(self, what: str) -> float:
        is_mean = what == "mean"
        values, shift, shape = self._figure(what, lambda shape: [_moments(shape)[0 if is_mean else 1]])
        mean, sd = _moments(shape)
        offsets = shape.nodes - mean
        influence = offsets if is_mean else ((offsets / (sd or 1.0)) ** 2 - 1) * sd / 2
        if not isinstance(shape, Lattice):
            self._require_within(what, shape, values, self._response(shape, influence[None]) + shift)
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
