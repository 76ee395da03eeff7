"""What is known about a nuisance before the counts are seen."""

import math
from dataclasses import dataclass

from bayeslimits._core.checks import finite, non_negative, ordered, positive
from bayeslimits._core.defaults import SHAPES
from bayeslimits.errors import InputError, unknown


def _range_words(lower: float, upper: float, natural_lower: float) -> str:
    if upper < math.inf:
        return f" within [{lower:.6g}, {upper:.6g}]"
    return f" above {lower:.6g}" if lower > natural_lower else ""


def _check_positive_mean(mean: float, sd: float, shape: str) -> None:
    positive(sd, "an uncertainty")
    if non_negative(mean, f"a {shape} value") == 0:
        raise InputError(f"0 +- {sd:g} cannot be {shape}; use the shape 'normal', or give the sideband behind it")
    if not 1e-12 <= sd / mean <= 1e3:
        raise InputError(f"in {mean:g} +- {sd:g} the relative uncertainty must lie between 1e-12 and 1000")


@dataclass(frozen=True)
class LogNormal:
    """A lognormal with this mean and standard deviation."""

    mean: float
    sd: float

    def __post_init__(self) -> None:
        _check_positive_mean(self.mean, self.sd, "lognormal")

    @property
    def lower(self) -> float:
        return 0.0

    @property
    def upper(self) -> float:
        return math.inf

    @property
    def nominal(self) -> float:
        return self.mean

    @property
    def log_sd(self) -> float:
        return math.sqrt(math.log1p((self.sd / self.mean) ** 2))

    @property
    def log_mean(self) -> float:
        return math.log(self.mean) - self.log_sd**2 / 2

    def __str__(self) -> str:
        return f"{self.mean:.6g} ± {self.sd:.6g} (lognormal)"


@dataclass(frozen=True)
class Gamma:
    """A gamma distribution with this mean and standard deviation, before any cut to [lower, upper]."""

    mean: float
    sd: float
    lower: float = 0.0
    upper: float = math.inf

    def __post_init__(self) -> None:
        _check_positive_mean(self.mean, self.sd, "gamma")
        ordered(non_negative(self.lower, "the floor"), self.upper, "the range")
        if self.lower == 0 and self.sd > 4 * self.mean:
            raise InputError(
                f"a gamma of {self.mean:g} +- {self.sd:g} is nearly all spike at zero; use the shape 'normal'"
            )

    @property
    def nominal(self) -> float:
        return min(max(self.mean, self.lower), self.upper)

    @property
    def shape(self) -> float:
        return (self.mean / self.sd) ** 2

    @property
    def rate(self) -> float:
        return self.shape / self.mean

    def __str__(self) -> str:
        return f"{self.mean:.6g} ± {self.sd:.6g} (gamma{_range_words(self.lower, self.upper, 0)})"


@dataclass(frozen=True)
class Sideband:
    """`count` events in a region `tau` times larger, which gives Gamma(count + 1, rate tau)."""

    count: float
    tau: float
    lower: float = 0.0
    upper: float = math.inf

    def __post_init__(self) -> None:
        non_negative(self.count, "the sideband count")
        positive(self.tau, "tau")
        ordered(non_negative(self.lower, "the floor"), self.upper, "the range")

    @property
    def nominal(self) -> float:
        return min(max(self.count / self.tau, self.lower), self.upper)

    @property
    def shape(self) -> float:
        return self.count + 1.0

    @property
    def rate(self) -> float:
        return self.tau

    def __str__(self) -> str:
        return f"sideband of {self.count:.6g} events, tau = {self.tau:.6g}{_range_words(self.lower, self.upper, 0)}"


@dataclass(frozen=True)
class Normal:
    """A Gaussian cut to [lower, upper]; with `sd_below`, a split normal. As a yield it is cut at zero at least."""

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
        return min(max(self.mean, self.lower), self.upper)

    def __str__(self) -> str:
        error = f"± {self.sd:.6g}" if self.sd_below is None else f"+{self.sd:.6g} -{self.sd_below:.6g}"
        return f"{self.mean:.6g} {error} (normal{_range_words(self.lower, self.upper, -math.inf)})"


@dataclass(frozen=True)
class Uniform:
    """Equally likely anywhere in [lower, upper]."""

    lower: float
    upper: float

    def __post_init__(self) -> None:
        ordered(finite(self.lower, "the lower end"), finite(self.upper, "the upper end"), "the range")

    @property
    def nominal(self) -> float:
        return (self.lower + self.upper) / 2

    def __str__(self) -> str:
        return f"uniform within [{self.lower:.6g}, {self.upper:.6g}]"


@dataclass(frozen=True)
class Free:
    """Left to the counts, under a flat prior. `nominal` is where a fit starts."""

    nominal: float = 1.0
    lower: float = 0.0
    upper: float = math.inf

    def __post_init__(self) -> None:
        ordered(self.lower, self.upper, "the range")
        if not self.lower <= finite(self.nominal, "the starting value") <= self.upper:
            raise InputError(f"the starting value {self.nominal:g} lies outside [{self.lower:g}, {self.upper:g}]")

    def __str__(self) -> str:
        return f"free (flat prior{_range_words(self.lower, self.upper, -math.inf)})"


@dataclass(frozen=True)
class Fixed:
    """Held at one value."""

    nominal: float

    def __post_init__(self) -> None:
        finite(self.nominal, "a fixed value")

    @property
    def lower(self) -> float:
        return self.nominal

    @property
    def upper(self) -> float:
        return self.nominal

    def __str__(self) -> str:
        return f"fixed at {self.nominal:.6g}"


type Constraint = LogNormal | Gamma | Sideband | Normal | Uniform | Free | Fixed
type Yield = float | LogNormal | Gamma | Sideband | Normal | Uniform


def family_of(constraint: Constraint) -> str:
    """Constraints of one family share one vector in the PyMC model."""
    match constraint:
        case LogNormal():
            return "lognormal"
        case Gamma() | Sideband():
            # PyMC's own gamma density loses its digits to cancellation when it is very narrow.
            plain = (constraint.lower, constraint.upper) == (0, math.inf) and constraint.shape < 1e4
            return "gamma" if plain else "cut_gamma"
        case Normal():
            plain = (constraint.lower, constraint.upper, constraint.sd_below) == (-math.inf, math.inf, None)
            return "normal" if plain else "cut_normal"
    return "flat"


def arguments_of(constraint: Constraint) -> tuple[float, float]:
    """The two arguments of the family's density, which hold the auxiliary measurement."""
    match constraint:
        case LogNormal():
            return constraint.log_mean, constraint.log_sd
        case Gamma() | Sideband():
            return float(constraint.shape), float(constraint.rate)
        case Normal():
            return float(constraint.mean), float(constraint.sd)
    return 0.0, 0.0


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
