"""Posteriors known in closed form, against which the engines are checked.

Nothing else of the library is imported, so that a fault cannot sit on both sides of a comparison.

The three counting posteriors come from one step. If k of the n events were signal, the posterior would be
a gamma or a beta-prime distribution; k is unknown, so the posterior is their mixture over k = 0..n. Its
terms are all positive and its weights are formed in log space, so nothing cancels or underflows.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special
from scipy.optimize import brentq
from scipy.optimize.elementwise import find_root

type Array = NDArray[np.float64]

LARGEST_COUNT = 1_000_000
"""Past this shape, SciPy's incomplete gamma function loses digits in its lower tail (4% at 1e7)."""
_NEGLIGIBLE_LOG = -70.0
"""A term or a density whose log is this far below the rest is lost in rounding."""
_NARROWEST_RANGE = 1e-6
"""In sigmas. The area of a narrower range is a difference that has lost too many digits."""
_SLOPE_POINTS = 257
"""The quantiles at which a density is checked for a second peak."""


class DivergenceError(ValueError):
    """The posterior has no finite integral."""


class ClosedForm(ABC):
    """A posterior on the range `support`. Its methods take a number or an array and return the same shape."""

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, math.inf

    def pdf(self, x: ArrayLike) -> Array:
        inside = np.clip(np.asarray(x, dtype=float), *self.support)
        return np.where(inside == x, self._density(inside), 0.0)[()]

    def cdf(self, x: ArrayLike) -> Array:
        return self._tail(np.clip(np.asarray(x, dtype=float), *self.support), above=False)[()]

    def quantile(self, probability: ArrayLike) -> Array:
        p = np.asarray(probability, dtype=float)
        _require(bool(np.all((p >= 0) & (p <= 1))), f"a probability must lie in [0, 1], not {p}")
        result = np.where(p == 0, *self.support)
        # Each half is solved in its own tail, where the probability keeps its digits.
        for above, chosen in ((False, (p > 0) & (p <= 0.5)), (True, (p > 0.5) & (p < 1))):
            if chosen.any():
                result[chosen] = self._invert(p[chosen], above)
        return result[()]

    def _invert(self, p: Array, above: bool) -> Array:
        tail = 1 - p if above else p
        found = find_root(lambda x, target: self._tail(x, above) / target - 1, self._bracket(p), args=(tail,))
        _require(bool(found.success.all()), f"the quantile at {p} lies beyond the range of floating-point numbers")
        return found.x

    @abstractmethod
    def _density(self, x: Array) -> Array: ...

    @abstractmethod
    def _tail(self, x: Array, above: bool) -> Array:
        """The probability above or below `x`."""

    @abstractmethod
    def _bracket(self, p: Array) -> tuple[Array, Array]:
        """Two points that enclose the quantile."""


@dataclass(frozen=True, eq=False)
class _Mixture(ClosedForm):
    weights: Array = field(repr=False)
    shapes: Array = field(repr=False)
    scale: float

    def _standard(self, x: Array) -> Array:
        """`x` in units of the scale, with a last axis for the components."""
        with np.errstate(over="ignore"):
            return np.minimum(x / self.scale, np.finfo(float).max)[..., None]


@dataclass(frozen=True, eq=False)
class GammaMixture(_Mixture):
    """Gamma distributions of ascending `shapes` and one `scale`."""

    def _density(self, x: Array) -> Array:
        y = self._standard(x)
        return np.exp(special.xlogy(self.shapes - 1, y) - y - special.gammaln(self.shapes)) @ self.weights / self.scale

    def _tail(self, x: Array, above: bool) -> Array:
        return (special.gammaincc if above else special.gammainc)(self.shapes, self._standard(x)) @ self.weights

    def _bracket(self, p: Array) -> tuple[Array, Array]:
        first, last = (self.scale * special.gammaincinv(shape, p) for shape in self.shapes[[0, -1]])
        return first / 2, last * 2


@dataclass(frozen=True, eq=False)
class BetaPrimeMixture(_Mixture):
    """Beta-prime distributions of ascending `shapes` and one `scale`, whose tails fall as x**-tail_index."""

    tail_index: float

    def _density(self, x: Array) -> Array:
        y = self._standard(x)
        log_kernel = special.xlogy(self.shapes - 1, y / (1 + y)) - (self.tail_index + 1) * np.log1p(y)
        return np.exp(log_kernel - special.betaln(self.shapes, self.tail_index)) @ self.weights / self.scale

    def _tail(self, x: Array, above: bool) -> Array:
        y = self._standard(x)
        # Of y/(1+y) and its complement, only the smaller keeps its digits.
        small = y < 1
        first, second = np.where(small, self.shapes, self.tail_index), np.where(small, self.tail_index, self.shapes)
        arguments = first, second, np.minimum(y, 1) / (1 + y)
        return np.where(small == above, special.betaincc(*arguments), special.betainc(*arguments)) @ self.weights

    def _bracket(self, p: Array) -> tuple[Array, Array]:
        ends, index = self.shapes[[0, -1], None], self.tail_index
        with np.errstate(divide="ignore", over="ignore"):
            first, last = special.betaincinv(ends, index, p) / special.betainccinv(index, ends, p)
            return self.scale * first / 2, self.scale * last * 2


@dataclass(frozen=True)
class TruncatedGaussian(ClosedForm):
    """A Gaussian cut to [lower, upper].

    All is measured in sigmas from the mode, and relative to the density there, so that a measurement far outside
    the range loses no digits.
    """

    value: float
    sigma: float
    lower: float
    upper: float

    @property
    def support(self) -> tuple[float, float]:
        return self.lower, self.upper

    @property
    def mode(self) -> float:
        return min(max(self.value, self.lower), self.upper)

    @property
    def _overshoot(self) -> float:
        return abs(self.value - self.mode) / self.sigma

    def _offset(self, x: ArrayLike) -> Array:
        return (np.asarray(x) - self.mode) / self.sigma

    def _height(self, offset: Array) -> Array:
        return np.exp(-np.abs(offset) * (np.abs(offset) / 2 + self._overshoot))

    def _beyond(self, offset: Array) -> Array:
        """The area under `_height` further from the mode than `offset`, were there no bound."""
        mills_ratio = math.sqrt(math.pi / 2) * special.erfcx((np.abs(offset) + self._overshoot) / math.sqrt(2))
        return mills_ratio * self._height(offset)

    def _area(self, start: ArrayLike, stop: ArrayLike) -> Array:
        low, high = self._offset(start), self._offset(stop)
        left = self._beyond(np.minimum(high, 0)) - self._beyond(np.minimum(low, 0))
        return left + (self._beyond(np.maximum(low, 0)) - self._beyond(np.maximum(high, 0)))

    def _reach(self, log_height: float) -> Array:
        """The two offsets at which `_height` falls to exp(log_height), or the range ends."""
        reach = -2 * log_height / (self._overshoot + math.hypot(self._overshoot, math.sqrt(-2 * log_height)))
        return np.clip(self._offset(self.support), -reach, reach)

    def _density(self, x: Array) -> Array:
        return self._height(self._offset(x)) / (self.sigma * self._area(*self.support))

    def _tail(self, x: Array, above: bool) -> Array:
        return (self._area(x, self.upper) if above else self._area(self.lower, x)) / self._area(*self.support)

    def _bracket(self, p: Array) -> tuple[Array, Array]:
        low, high = self.mode + self.sigma * self._reach(math.log(p.min()) + _NEGLIGIBLE_LOG)
        return np.full_like(p, low), np.full_like(p, high)


def known_background(n: int, b: float, *, sensitivity: float = 1, power: float = 0, rate: float = 0) -> GammaMixture:
    """The posterior of mu for n ~ Poisson(mu * sensitivity + b), under the prior mu**power * exp(-rate * mu).

    >>> round(float(known_background(0, 800).quantile(0.9)), 4)
    2.3026
    """
    _require_positive(sensitivity=sensitivity)
    _require(math.isfinite(rate), f"rate must be finite, not {rate}")
    if sensitivity + rate <= 0:
        raise DivergenceError("the posterior is improper: the prior rises as fast as the likelihood falls")
    signal, log_chance = _poisson_splits(n, b)
    log_chance = log_chance - signal * math.log1p(rate / sensitivity)
    return GammaMixture(*_components(signal, log_chance, power), 1 / (sensitivity + rate))


def sideband(n: int, count: float, tau: float, *, sensitivity: float = 1, power: float = 0) -> GammaMixture:
    """As `known_background`, with b ~ Gamma(count + 1, rate tau) from a sideband `tau` times the signal region.

    `count` may be any real number above -1, which makes this the posterior for any gamma-distributed background.
    """
    _require_positive(tau=tau, sensitivity=sensitivity)
    _require(-1 < count < math.inf, f"count must be finite and above -1, not {count}")
    signal = _up_to(n)
    # The number of background events is negative binomial.
    log_chance = -special.betaln(n - signal + 1, count + 1) - np.log(n - signal + count + 1)
    log_chance -= (n - signal) * math.log1p(tau)
    return GammaMixture(*_components(signal, log_chance, power), 1 / sensitivity)


def gamma_sensitivity(n: int, b: float, mean: float, sd: float, *, power: float = 0) -> BetaPrimeMixture:
    """As `known_background`, with a gamma-distributed sensitivity of the given mean and standard deviation."""
    _require_positive(mean=mean, sd=sd)
    shape = (mean / sd) ** 2
    weights, shapes = _components(*_poisson_splits(n, b), power)
    if shape <= power + 1:
        raise DivergenceError(f"the posterior is improper at large mu: (mean/sd)**2 = {shape:g} is not above power + 1")
    return BetaPrimeMixture(weights, shapes, shape / mean, shape - power - 1)


def truncated_gaussian(
    value: float, sigma: float, lower: float = -math.inf, upper: float = math.inf
) -> TruncatedGaussian:
    """The posterior for a Gaussian measurement `value` +- `sigma`, under a flat prior on [lower, upper]."""
    _require_positive(sigma=sigma)
    _require(math.isfinite(value), f"value must be finite, not {value}")
    _require(lower < upper, f"lower must be below upper, but they are {lower} and {upper}")
    _require(upper - lower >= _NARROWEST_RANGE * sigma, "the range is too narrow, next to sigma, to keep its digits")
    return TruncatedGaussian(float(value), float(sigma), float(lower), float(upper))


def gaussian_sensitivity_limit(n: int, relative_error: float, level: float) -> float:
    """Cousins and Highland's limit in events, without background, for an error so small that S stays above zero.

    The factor exp(-mu S) only shifts the Gaussian, whose moments then give the chance of each count.
    """
    _require_level(level)
    _require(0 < relative_error <= 0.12 and n <= 10, "the error must be at most 12%, and the count at most 10")
    variance = relative_error**2

    def excess(mu: float) -> float:
        moments = [0.0, 1.0]
        for k in _up_to(n)[:-1]:
            moments.append((1 - mu * variance) * moments[-1] + k * variance * moments[-2])
        chance = sum(mu**k / math.factorial(k) * moment for k, moment in enumerate(moments[1:]))
        return math.exp(mu**2 * variance / 2 - mu) * chance - (1 - level)

    plain = special.gammaincinv(n + 1, level)
    return brentq(excess, plain / 2, plain * 1.5, xtol=1e-300, rtol=1e-14)


def shortest(posterior: ClosedForm, level: float) -> tuple[float, float]:
    """The shortest interval of probability `level`. It starts or ends exactly on a bound where it touches one.

    A prior that diverges at zero can add a second peak there, which raises `ValueError`.
    """
    _require_level(level)
    if math.isinf(posterior.pdf(posterior.support[0])):
        densities = posterior.pdf(posterior.quantile(np.linspace(0, 1, _SLOPE_POINTS)[1:-1]))
        _require(bool(np.all(densities[1:] <= densities[:-1])), "the posterior has a second peak, at zero")

    def ends(share_below: float) -> Array:
        return posterior.quantile([share_below * (1 - level), 1 - (1 - share_below) * (1 - level)])

    def tilt(share_below: float) -> float:
        return float(np.arctan2(*posterior.pdf(ends(share_below)))) - math.pi / 4

    share = 0 if tilt(0) >= 0 else 1 if tilt(1) <= 0 else brentq(tilt, 0, 1, xtol=1e-300, rtol=1e-13, maxiter=2000)
    low, high = ends(share)
    return float(low), float(high)


def symmetric(posterior: ClosedForm, centre: float, level: float) -> tuple[float, float] | None:
    """The interval `centre` +- d of probability `level`, or None if it would cross a bound."""
    _require_level(level)
    _require(math.isfinite(centre), f"centre must be finite, not {centre}")

    def excess(half_width: float) -> float:
        return float(np.diff(posterior.cdf([centre - half_width, centre + half_width]))[0]) - level

    lower, upper = posterior.support
    ample = float(np.abs(posterior.quantile([(1 - level) / 4, 1 - (1 - level) / 4]) - centre).max())
    widest = min(centre - lower, upper - centre, ample)
    if widest <= 0 or excess(widest) < 0:
        return None
    half_width = brentq(excess, 0, widest, xtol=1e-300, rtol=1e-14, maxiter=2000)
    return centre - half_width, centre + half_width


def _up_to(n: int) -> Array:
    _require(0 <= n <= LARGEST_COUNT and n == int(n), f"n must be a whole number from 0 to {LARGEST_COUNT}, not {n}")
    return np.arange(n + 1, dtype=float)


def _poisson_splits(n: int, b: float) -> tuple[Array, Array]:
    """The possible numbers of signal events, and the log-chance (up to a constant) that b supplies the rest."""
    _require(0 <= b < math.inf, f"b must be finite and not negative, not {b}")
    signal = _up_to(n) if b > 0 else _up_to(n)[-1:]
    return signal, special.xlogy(n - signal, b) - special.gammaln(n - signal + 1)


def _components(signal: Array, log_chance: Array, power: float) -> tuple[Array, Array]:
    """The weights and shapes of the mixture's terms, without those too light to matter."""
    _require(math.isfinite(power), f"power must be finite, not {power}")
    shapes = signal + power + 1
    if shapes[0] <= 0:
        raise DivergenceError(f"the posterior is improper at zero, where it goes as mu**{shapes[0] - 1:g}")
    log_weights = special.log_softmax(log_chance + special.gammaln(shapes) - special.gammaln(signal + 1))
    kept = log_weights > _NEGLIGIBLE_LOG
    return special.softmax(log_weights[kept]), shapes[kept]


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise ValueError(message)


def _require_positive(**numbers: float) -> None:
    for name, number in numbers.items():
        _require(0 < number < math.inf, f"{name} must be finite and above zero, not {number}")


def _require_level(level: float) -> None:
    _require(0 < level < 1, f"level must lie between 0 and 1, not {level}")
