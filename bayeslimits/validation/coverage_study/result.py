"""The result of a coverage study."""

from dataclasses import dataclass, field

from bayeslimits._core import notebook
from bayeslimits._core.checks import Array
from bayeslimits.inference.toys.free_factors import FreeFactor
from bayeslimits.models.parameter import Parameter


@dataclass(frozen=True, eq=False)
class Coverage:
    """How often one kind of interval holds the true value. Get one from `coverage`.

    Attributes
    ----------
    parameter : Parameter
        The parameter of interest.
    method : str
        The name of the method, or of the user's function.
    prior : str or None
        The name of the prior, for a credible interval.
    interval : str
        The kind of interval, such as `upper` or `central`.
    level : float
        The level with which the coverage is compared. The sensitivity bound does not depend on it.
    true : ndarray
        The true values. The next four arrays have one entry for each.
    coverage : ndarray
        The share of repeated experiments whose interval holds the true value.
    error : ndarray
        The binomial standard error of toys, or a bound on the numerical error of an exact result.
    mean_length : ndarray
        The mean length of the intervals within the parameter's range, over the outcomes that have one.
    without_interval : ndarray
        The share of outcomes that have no interval, and so do not cover.
    worst, worst_at : float
        The least coverage, and the true value at which it occurs. An exact result also looks between the values
        of `true`.
    undercovers : bool
        Whether the coverage is below the level somewhere, by more than its errors can explain.
    verdict : str
        The finding, as a sentence.
    toys : int or None
        The number of toys for each true value, or None for an exact result.
    curve : tuple of ndarray, or None
        For an exact result, rising true values with one on each side of every jump, and the coverage at them.
    notes : tuple of str
        The conventions that were applied.
    free_factors : tuple of FreeFactor
        The true values that the free factors were given.
    """

    _repr_html_ = notebook.html_of

    parameter: Parameter = field(repr=False)
    method: str
    prior: str | None
    interval: str
    level: float
    true: Array = field(repr=False)
    coverage: Array = field(repr=False)
    error: Array = field(repr=False)
    mean_length: Array = field(repr=False)
    without_interval: Array = field(repr=False)
    worst: float
    worst_at: float
    undercovers: bool
    verdict: str
    toys: int | None
    curve: tuple[Array, Array] | None = field(repr=False)
    notes: tuple[str, ...] = field(repr=False)
    free_factors: tuple[FreeFactor, ...] = field(default=(), repr=False)

    def __post_init__(self) -> None:
        arrays = self.true, self.coverage, self.error, self.mean_length, self.without_interval
        for array in (*arrays, *(self.curve or ())):
            array.setflags(write=False)

    @property
    def label(self) -> str:
        """The method, with its prior if it has one."""
        return self.method if self.prior is None else f"{self.method}, prior {self.prior}"
