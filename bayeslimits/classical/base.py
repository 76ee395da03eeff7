"""What every classical method offers, and its result."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar, Literal

from bayeslimits.classical.root_finding import Intervals
from bayeslimits.errors import NoAnswerError, NotApplicableError
from bayeslimits.inference.toys.generate import Toys
from bayeslimits.models.base import Model

type Side = Literal["both", "lower", "upper"]
"""A two-sided interval, a lower limit or an upper limit."""

ROUNDING = 1e-12
"""The error of a figure that is solved to rounding, relative to its size."""


@dataclass(frozen=True)
class Classical:
    """One classical method's result at one confidence level, in the parameter's units. Get them from `classical`.

    Attributes
    ----------
    method : str
        The method's name.
    level : float
        The confidence level.
    interval : tuple of float, or None
        The interval. For a method that gives only an upper limit, it starts at the parameter's lower bound.
    lower_limit, upper_limit : float or None
        The one-sided limits, or None where the method does not define them.
    error : float
        The largest numerical error of any of these figures.
    notes : tuple of str
        Cautions, such as that the interval reaches unphysical values.
    interval_pieces : tuple of (float, float)
        The pieces that `interval` spans. Only `likelihood-ratio` can have more than one.
    """

    method: str
    level: float
    interval: tuple[float, float] | None
    lower_limit: float | None
    upper_limit: float | None
    error: float
    notes: tuple[str, ...]
    interval_pieces: tuple[tuple[float, float], ...] = ()

    def __post_init__(self) -> None:
        if self.interval and not self.interval_pieces:
            object.__setattr__(self, "interval_pieces", (self.interval,))


@dataclass(frozen=True)
class Method(ABC):
    """A row of the table of methods. `sides` are the kinds of interval that it defines.

    A refusal is worded without a subject ("needs a single count"), and `speaking_of` puts the name in front.
    """

    name: str
    sides: tuple[Side, ...]
    uses_profile: ClassVar[bool] = False
    """Whether each outcome's interval is read from its own profile likelihood, so that `intervals` is not used."""

    @abstractmethod
    def require(self, model: Model, side: Side, level: float) -> None:
        """Raise `NotApplicableError` unless the method suits this model and level."""

    @abstractmethod
    def results(self, model: Model, levels: list[float]) -> list[Classical]:
        """The result at each level for the model's own data. The model must have passed `require`."""

    def intervals(self, model: Model, side: Side, level: float, outcomes: Toys) -> Intervals:
        """The interval for each of many outcomes. A limit has one infinite end, and a missing interval is NaN."""
        raise NotImplementedError


@contextmanager
def speaking_of(subject: str) -> Iterator[None]:
    """Start any refusal raised inside with the name of what refuses."""
    try:
        yield
    except (NotApplicableError, NoAnswerError) as error:
        if str(error).startswith(subject):
            raise
        is_predicate = str(error).startswith(("needs ", "has ", "would ", "averages "))
        raise type(error)(f"{subject}{' ' if is_predicate else ': '}{error}") from None
