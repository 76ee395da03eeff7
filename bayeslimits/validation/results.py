"""The frozen results of coverage studies, calibrations and `validate`."""

from __future__ import annotations

from dataclasses import dataclass, field

from bayeslimits._core import notebook
from bayeslimits._core.checks import Array
from bayeslimits.inference.toys.free_factors import FreeFactor
from bayeslimits.models.parameter import Parameter


@dataclass(frozen=True, eq=False)
class Coverage:
    """How often one kind of interval holds the true value. The arrays run parallel to `true`."""

    _repr_html_ = notebook.html_of

    parameter: Parameter = field(repr=False)
    method: str
    prior: str | None
    interval: str
    level: float
    """What the coverage is compared with. The sensitivity bound does not depend on it."""
    true: Array = field(repr=False)
    coverage: Array = field(repr=False)
    error: Array = field(repr=False)
    """The binomial standard error of toys, or a bound on the numerical error of an exact result."""
    mean_length: Array = field(repr=False)
    """Of the intervals' parts within the parameter's range, over the outcomes that have one."""
    without_interval: Array = field(repr=False)
    """The share of outcomes that have no interval, and so do not cover."""
    worst: float
    worst_at: float
    """An exact result looks for the least coverage between the values of `true` too; toys only at them."""
    undercovers: bool
    """Whether the coverage is below the level somewhere, by more than its errors can explain."""
    verdict: str
    toys: int | None
    """For each true value; None for an exact result."""
    curve: tuple[Array, Array] | None = field(repr=False)
    """For an exact result: rising true values, with one on each side of every jump, and the coverage at them."""
    notes: tuple[str, ...] = field(repr=False)
    free_factors: tuple[FreeFactor, ...] = field(default=(), repr=False)
    """The true values that the free factors were given."""

    def __post_init__(self) -> None:
        arrays = self.true, self.coverage, self.error, self.mean_length, self.without_interval
        for array in (*arrays, *(self.curve or ())):
            array.setflags(write=False)

    @property
    def label(self) -> str:
        """The method, with its prior if it has one."""
        return self.method if self.prior is None else f"{self.method}, prior {self.prior}"


@dataclass(frozen=True, eq=False)
class Calibration:
    """The posterior probability below the true value, in experiments simulated from the prior. It must be uniform."""

    engine: str
    prior: str
    ranks: Array = field(repr=False)
    """That probability, for each simulation that has a posterior."""
    fits: int
    refused: int
    """The number of simulations for which the engine gave no posterior."""
    distance: float
    """The largest gap between the distribution of `ranks` and the uniform one."""
    p_value: float
    """Of Kolmogorov's test on all ranks and on those of low, middling and high counts, allowing for the four tries."""
    passed: bool
    verdict: str


@dataclass(frozen=True)
class Figure:
    """A number and how far from the truth it may lie; or a yes or a no; or, as None, a refusal to give either."""

    value: float | bool | None
    tolerance: float = 0.0
    printed: str | None = None
    """As its source has it."""


@dataclass(frozen=True)
class Check:
    """One figure by up to four routes. A route that does not apply is None."""

    source: str
    quantity: str
    published: Figure | None = None
    closed_form: Figure | None = None
    integrate: Figure | None = None
    nuts: Figure | None = None
    note: str = ""

    @property
    def figures(self) -> tuple[Figure | None, ...]:
        return self.published, self.closed_form, self.integrate, self.nuts

    @property
    def passed(self) -> bool:
        """Whether no route refused, and every two agree within the sum of their tolerances."""
        given = [figure for figure in self.figures if figure is not None]
        return len(given) > 1 and all(
            a.value is not None and b.value is not None and abs(a.value - b.value) <= a.tolerance + b.tolerance
            for a in given
            for b in given
        )


@dataclass(frozen=True)
class Validation:
    """Every check that `validate` made."""

    checks: tuple[Check, ...]

    @property
    def mismatches(self) -> tuple[Check, ...]:
        return tuple(check for check in self.checks if not check.passed)

    @property
    def passed(self) -> bool:
        return not self.mismatches

    def __repr__(self) -> str:
        return f"<validation: {len(self.checks) - len(self.mismatches)} of {len(self.checks)} checks hold>"
