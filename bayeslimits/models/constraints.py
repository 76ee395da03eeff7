"""What is known about a nuisance before the data are seen.

A constraint is the nuisance's prior. Most come from an auxiliary measurement: the `x` of `x +- e`, or a sideband's
count. Every constraint has a `nominal` value and a range from `lower` to `upper`. Those of one `family` share one
vector in the PyMC model.
"""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, InitVar, dataclass, replace
from typing import Any, Self, cast

import numpy as np
import scipy

from bayeslimits._core.checks import Array, finite, non_negative, ordered, parse_number, positive
from bayeslimits._core.defaults import SHAPES
from bayeslimits.errors import InputError, NotApplicableError, unknown

_RELATIVE_SIZES = 1e-12, 1e3
"""The relative uncertainties that are accepted. A smaller one is lost in rounding, and a larger one is a slip."""
_WIDEST_GAMMA = 4
"""Past this ratio of standard deviation to mean, most of a gamma's weight lies in a spike at zero."""
_POWERS = {"flat": 0.0, "jeffreys": -0.5, "inverse-sqrt": -0.5, "log-flat": -1.0}
"""The priors b^K of a sideband's background that have names."""
_NARROW_GAMMA = 1e4
"""From this shape on, PyMC's own gamma density loses its digits to cancellation."""


class _Base:
    """The methods of every constraint, as they are for one that has no auxiliary measurement."""

    def quantiles(self: Any, probabilities: Array) -> Array:
        """Give the quantiles of the prior.

        Parameters
        ----------
        probabilities : numpy.ndarray
            Each between 0 and 1.

        Returns
        -------
        numpy.ndarray
            The quantiles. Where there is no proper prior to draw from, each is the nominal value.
        """
        return np.full(probabilities.shape, self.nominal)

    def redrawn(self, truth: Array, rng: np.random.Generator) -> Array | None:
        """Repeat the auxiliary measurement.

        Parameters
        ----------
        truth : numpy.ndarray
            The nuisance's true value in each repeat.
        rng : numpy.random.Generator
            The source of all random numbers.

        Returns
        -------
        numpy.ndarray or None
            What is measured in each repeat; None if there is no such measurement.
        """
        return None

    def with_auxiliary(self, measured: float) -> Self:
        """Give the constraint that another outcome of the auxiliary measurement leads to.

        Parameters
        ----------
        measured : float
            One entry of `redrawn`.

        Returns
        -------
        Constraint
        """
        return self

    def peaking_at(self, value: float) -> Constraint:
        """Give the constraint of Asimov data, whose auxiliary measurement is just what a true value predicts.

        Parameters
        ----------
        value : float
            The nuisance's true value.

        Returns
        -------
        Constraint
            Its likelihood is highest at `value`.
        """
        return self  # type: ignore[return-value]

    def arguments(self, measured: Array | None = None) -> tuple[Any, Any]:
        """Give the two arguments of the family's density.

        Parameters
        ----------
        measured : numpy.ndarray, optional
            Outcomes of the auxiliary measurement, in place of the stated one.

        Returns
        -------
        tuple
            Two numbers or arrays. A flat density never reads them.
        """
        return 0.0, 0.0

    @property
    def family(self) -> str:
        """The name of the vector that holds this nuisance in the PyMC model."""
        return "flat"


@dataclass(frozen=True)
class LogNormal(_Base):
    """A lognormal prior on a positive quantity, which is the default meaning of `mean +- sd`.

    Parameters
    ----------
    mean, sd : float
        The mean and the standard deviation of the quantity itself, not of its logarithm.

    Examples
    --------
    >>> print(LogNormal(1.22, 0.26))
    1.22 ± 0.26 (lognormal)
    """

    mean: float
    sd: float

    lower, upper, family = 0.0, math.inf, "lognormal"

    def __post_init__(self) -> None:
        _check_positive_mean(self.mean, self.sd, "lognormal")

    @property
    def nominal(self) -> float:
        """The stated value."""
        return self.mean

    @property
    def log_sd(self) -> float:
        """The standard deviation of the logarithm."""
        return math.sqrt(math.log1p((self.sd / self.mean) ** 2))

    @property
    def log_mean(self) -> float:
        """The mean of the logarithm."""
        return math.log(self.mean) - self.log_sd**2 / 2

    def quantiles(self, probabilities: Array) -> Array:
        return np.exp(self.log_mean + self.log_sd * scipy.special.ndtri(probabilities))

    def redrawn(self, truth: Array, rng: np.random.Generator) -> Array:
        """Return a new `mean` for each true value, from a Gaussian measurement of its logarithm."""
        return truth * np.exp(self.log_sd * (rng.standard_normal(len(truth)) + self.log_sd / 2))

    def with_auxiliary(self, measured: float) -> Self:
        """Return the constraint with the mean `measured`, and the same relative width."""
        return replace(self, mean=measured, sd=self.sd * measured / self.mean)

    def peaking_at(self, value: float) -> Constraint:
        """Return the constraint with the median `value`, and the same relative width."""
        return self.with_auxiliary(value * math.exp(self.log_sd**2 / 2))

    def arguments(self, measured: Array | None = None) -> tuple[Any, Any]:
        """Return `log_mean` and `log_sd`, for the stated mean or for each one in `measured`."""
        return self.log_mean if measured is None else np.log(measured) - self.log_sd**2 / 2, self.log_sd

    def __str__(self) -> str:
        return f"{self.mean:.6g} ± {self.sd:.6g} (lognormal)"


class _GammaLaw(_Base):
    """What the constraints share whose prior is a gamma distribution of some `shape` and `rate`, cut to a range."""

    @property
    def family(self: Any) -> str:
        """The name of the vector that holds this nuisance in the PyMC model."""
        return "gamma" if (self.lower, self.upper) == (0, math.inf) and self.shape < _NARROW_GAMMA else "cut_gamma"

    def peaking_at(self: Any, value: float) -> Constraint:
        """Return the gamma law with the mode `value`, and the same rate."""
        return Sideband(value * self.rate, self.rate, self.lower, self.upper)

    def quantiles(self: Any, probabilities: Array) -> Array:
        ends = np.array([self.lower, self.upper])
        first, last = scipy.special.gammainc(self.shape, ends * self.rate)
        return np.clip(scipy.special.gammaincinv(self.shape, first + (last - first) * probabilities) / self.rate, *ends)


@dataclass(frozen=True)
class Gamma(_GammaLaw):
    """A gamma prior on a positive quantity.

    Parameters
    ----------
    mean, sd : float
        The mean and the standard deviation, before any cut.
    lower, upper : float
        The range that the prior is cut to.
    """

    mean: float
    sd: float
    lower: float = 0.0
    upper: float = math.inf

    def __post_init__(self) -> None:
        _check_positive_mean(self.mean, self.sd, "gamma")
        ordered(non_negative(self.lower, "the floor"), self.upper, "the range")
        if self.lower == 0 and self.sd > _WIDEST_GAMMA * self.mean:
            raise InputError(
                f"a gamma of {self.mean:g} +- {self.sd:g} is nearly all spike at zero; use the shape 'normal'"
            )

    @property
    def nominal(self) -> float:
        """The stated value, moved into the range."""
        return min(max(self.mean, self.lower), self.upper)

    @property
    def shape(self) -> float:
        """The shape of the gamma distribution."""
        return (self.mean / self.sd) ** 2

    @property
    def rate(self) -> float:
        """The rate of the gamma distribution."""
        return self.shape / self.mean

    def redrawn(self, truth: Array, rng: np.random.Generator) -> Array:
        """Return a new `mean` for each true value, drawn with the same relative width and kept above zero."""
        return np.maximum(rng.gamma(self.shape, truth / self.shape), 1e-100 * self.mean)

    def with_auxiliary(self, measured: float) -> Self:
        """Return the constraint with the mean `measured`, and the same relative width."""
        return replace(self, mean=measured, sd=self.sd * measured / self.mean)

    def arguments(self, measured: Array | None = None) -> tuple[Any, Any]:
        """Return `shape` and `rate`, for the stated mean or for each one in `measured`."""
        return self.shape, self.shape / (self.mean if measured is None else measured)

    def __str__(self) -> str:
        return f"{self.mean:.6g} ± {self.sd:.6g} (gamma{_range_words(self.lower, self.upper, 0)})"


@dataclass(frozen=True)
class Sideband(_GammaLaw):
    """A background that was counted in a region without signal, which astronomers call the off region.

    Under a flat prior, the count leaves the background with the distribution Gamma(count + 1, rate tau).

    Parameters
    ----------
    count : float
        The events in the sideband.
    tau : float
        How many times more background the sideband holds than the signal region.
    lower, upper : float
        The range that the prior is cut to.
    alpha : float, optional
        In place of `tau`, its inverse: the exposure of the on region over that of the off region.
    prior : str
        The background's prior before the sideband is counted: `flat`, `jeffreys` or `inverse-sqrt`, `log-flat`, or
        `power:K`. A prior b^K gives the shape count + 1 + K.

    Examples
    --------
    >>> Sideband(7, tau=20).nominal
    0.35
    >>> print(Sideband(7, alpha=0.05, prior="jeffreys"))
    sideband of 7 events, tau = 20, prior jeffreys
    """

    count: float
    tau: float = cast(float, None)
    lower: float = 0.0
    upper: float = math.inf
    _: KW_ONLY
    alpha: InitVar[float | None] = None
    prior: str = "flat"

    def __post_init__(self, alpha: float | None) -> None:
        if (alpha is None) == (self.tau is None):
            raise InputError("a sideband needs either tau, how many times larger it is, or alpha, which is 1 / tau")
        if alpha is not None:
            object.__setattr__(self, "tau", 1 / positive(alpha, "alpha"))
        non_negative(self.count, "the sideband count")
        positive(self.tau, "tau")
        if self.shape < _WIDEST_GAMMA**-2:
            raise InputError(
                f"under the prior {self.prior}, a sideband of {self.count:g} events leaves the background all at zero; "
                "give it the prior jeffreys or flat"
            )
        ordered(non_negative(self.lower, "the floor"), self.upper, "the range")

    @property
    def nominal(self) -> float:
        """The likeliest background, count / tau, moved into the range."""
        return min(max(self.count / self.tau, self.lower), self.upper)

    @property
    def shape(self) -> float:
        """The shape of the gamma distribution."""
        return self.count + 1.0 + self.power

    @property
    def power(self) -> float:
        """The K of the background's prior b^K."""
        if self.prior in _POWERS:
            return _POWERS[self.prior]
        if not str(self.prior).startswith("power:"):
            raise unknown("prior of a background", str(self.prior), [*_POWERS, "power:K"])
        return finite(parse_number(self.prior.removeprefix("power:"), "the prior's power"), "the prior's power")

    @property
    def rate(self) -> float:
        """The rate of the gamma distribution."""
        return self.tau

    def redrawn(self, truth: Array, rng: np.random.Generator) -> Array:
        """Return a new `count` for each true background."""
        counts = rng.poisson(truth * self.tau).astype(float)
        if counts.size and (least := counts.min()) + 1 + self.power < _WIDEST_GAMMA**-2:
            raise NotApplicableError(
                f"a repeat of the sideband may hold {least:g} events, for which the prior {self.prior} gives no "
                "background; give it the prior jeffreys or flat"
            )
        return counts

    def with_auxiliary(self, measured: float) -> Self:
        """Return the constraint with the count `measured`."""
        return replace(self, count=measured)

    def arguments(self, measured: Array | None = None) -> tuple[Any, Any]:
        """Return `shape` and `rate`, for the stated count or for each one in `measured`."""
        return self.shape if measured is None else measured + 1 + self.power, self.tau

    def __str__(self) -> str:
        rest = _range_words(self.lower, self.upper, 0) + f", prior {self.prior}" * bool(self.power)
        return f"sideband of {self.count:.6g} events, tau = {self.tau:.6g}{rest}"


@dataclass(frozen=True)
class Normal(_Base):
    """A Gaussian prior, cut to a range. When it is used as a yield, it is cut at zero at least.

    Parameters
    ----------
    mean, sd : float
        The centre and the width of the Gaussian, before any cut.
    lower, upper : float
        The range that the prior is cut to.
    sd_below : float, optional
        Another width below the centre, which makes the prior a split normal.
    """

    mean: float
    sd: float
    lower: float = -math.inf
    upper: float = math.inf
    sd_below: float | None = None

    def __post_init__(self) -> None:
        finite(self.mean, "a mean")
        positive(self.sd, "an uncertainty")
        ordered(self.lower, self.upper, "the range")
        if self.sd_below is not None:
            positive(self.sd_below, "an uncertainty")

    @property
    def nominal(self) -> float:
        """The stated value, moved into the range."""
        return min(max(self.mean, self.lower), self.upper)

    @property
    def family(self) -> str:
        """The name of the vector that holds this nuisance in the PyMC model."""
        return "normal" if (self.lower, self.upper, self.sd_below) == (-math.inf, math.inf, None) else "cut_normal"

    def quantiles(self, probabilities: Array) -> Array:
        special, above, below = scipy.special, self.sd, self.sd_below or self.sd
        ends = np.array([self.lower, self.upper])
        offsets = ends - self.mean
        # The areas under the density up to each end, in units in which each half's area is its width.
        first, last = np.where(
            offsets < 0,
            2 * below * special.ndtr(offsets / below),
            below + above * special.erf(offsets / above / 2**0.5),
        )
        area = first + (last - first) * probabilities
        with np.errstate(invalid="ignore"):
            lower, upper = special.ndtri(area / (2 * below)), special.ndtri((area - below + above) / (2 * above))
        return np.clip(self.mean + np.where(area < below, below * lower, above * upper), *ends)

    def redrawn(self, truth: Array, rng: np.random.Generator) -> Array:
        """Return a new `mean` for each true value. The range cuts the prior, and not the measurement."""
        return truth - Normal(0.0, self.sd, sd_below=self.sd_below).quantiles(rng.random(len(truth)))

    def with_auxiliary(self, measured: float) -> Self:
        """Return the constraint with the mean `measured`."""
        return replace(self, mean=measured)

    def peaking_at(self, value: float) -> Constraint:
        """Return the constraint with the mean `value`."""
        return self.with_auxiliary(value)

    def arguments(self, measured: Array | None = None) -> tuple[Any, Any]:
        """Return `mean` and `sd`, with the means in `measured` if they are given."""
        return self.mean if measured is None else measured, self.sd

    def __str__(self) -> str:
        error = f"± {self.sd:.6g}" if self.sd_below is None else f"+{self.sd:.6g} -{self.sd_below:.6g}"
        return f"{self.mean:.6g} {error} (normal{_range_words(self.lower, self.upper, -math.inf)})"


@dataclass(frozen=True)
class Uniform(_Base):
    """A prior that is equally likely anywhere within a range.

    Parameters
    ----------
    lower, upper : float
        The ends of the range, which must be finite.
    """

    lower: float
    upper: float

    def __post_init__(self) -> None:
        ordered(finite(self.lower, "the lower end"), finite(self.upper, "the upper end"), "the range")

    @property
    def nominal(self) -> float:
        """The middle of the range."""
        return (self.lower + self.upper) / 2

    def quantiles(self, probabilities: Array) -> Array:
        return self.lower + (self.upper - self.lower) * probabilities

    def __str__(self) -> str:
        return f"uniform within [{self.lower:.6g}, {self.upper:.6g}]"


@dataclass(frozen=True)
class Free(_Base):
    """A nuisance that only the data constrain, under a flat prior.

    Parameters
    ----------
    nominal : float
        Where a fit starts. No result depends on it.
    lower, upper : float
        The ends of its range.
    """

    nominal: float = 1.0
    lower: float = 0.0
    upper: float = math.inf

    def __post_init__(self) -> None:
        ordered(self.lower, self.upper, "the range")
        if not self.lower <= finite(self.nominal, "the starting value") <= self.upper:
            raise InputError(f"the starting value {self.nominal:g} lies outside [{self.lower:g}, {self.upper:g}]")

    @classmethod
    def within(cls, lower: float, upper: float) -> Self:
        """Make a free nuisance that starts from one, or from as near to it as its range allows.

        Parameters
        ----------
        lower, upper : float
            The ends of the range.

        Returns
        -------
        Free
        """
        return cls(min(max(1.0, lower), upper), lower, upper)

    def __str__(self) -> str:
        return f"free (flat prior{_range_words(self.lower, self.upper, -math.inf)})"


@dataclass(frozen=True)
class Fixed(_Base):
    """A nuisance that is held at one value."""

    nominal: float

    def __post_init__(self) -> None:
        finite(self.nominal, "a fixed value")

    @property
    def lower(self) -> float:
        return self.nominal

    upper = lower

    def __str__(self) -> str:
        return f"fixed at {self.nominal:.6g}"


type Constraint = LogNormal | Gamma | Sideband | Normal | Uniform | Free | Fixed
type Yield = float | LogNormal | Gamma | Sideband | Normal | Uniform


def uncertain(mean: float, sd: float, shape: str = "lognormal", floor: float | None = None) -> Yield:
    """The meaning of `mean +- sd` for a yield: a plain number where `sd` is zero."""
    if shape not in SHAPES:
        raise unknown("shape", shape, SHAPES)
    if floor is not None and (shape != "normal" or sd == 0):
        raise InputError(f"a floor ({floor:g}) applies only to an uncertain value of shape 'normal'")
    non_negative(mean, "the value")
    if non_negative(sd, "an uncertainty") == 0:
        return float(mean)
    if shape != "normal":
        return LogNormal(mean, sd) if shape == "lognormal" else Gamma(mean, sd)
    if floor is not None and non_negative(floor, "the floor") > mean:
        raise InputError(f"the floor {floor:g} lies above the value {mean:g}; it is given in the value's own units")
    return Normal(mean, sd, lower=floor or 0.0)


def _range_words(lower: float, upper: float, natural_lower: float) -> str:
    if upper < math.inf:
        return f" within [{lower:.6g}, {upper:.6g}]"
    return f" above {lower:.6g}" if lower > natural_lower else ""


def _check_positive_mean(mean: float, sd: float, shape: str) -> None:
    positive(sd, "an uncertainty")
    if non_negative(mean, f"a {shape} value") == 0:
        raise InputError(f"0 +- {sd:g} cannot be {shape}; use the shape 'normal', or give the sideband behind it")
    if not _RELATIVE_SIZES[0] <= sd / mean <= _RELATIVE_SIZES[1]:
        raise InputError(f"in {mean:g} +- {sd:g} the relative uncertainty must lie between 1e-12 and 1000")
