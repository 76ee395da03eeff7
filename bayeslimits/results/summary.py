"""A posterior's figures at one level, each with its own numerical error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bayeslimits._core.checks import Array
from bayeslimits.results.univariate.continuous import Pieces

_QUANTILES = ("upper_limit", "lower_limit", "central", "median")


@dataclass(frozen=True)
class Figure:
    """One number, or the ends of intervals, with an error for each. `shift` is the cut-off's part of the errors."""

    values: Array
    errors: Array
    shift: float = 0.0

    @property
    def value(self) -> float:
        return float(self.values[0])

    @property
    def error(self) -> float:
        return float(self.errors.max())

    @property
    def pairs(self) -> Pieces:
        return _paired(self.values)


@dataclass(frozen=True)
class Errors:
    """The numerical error of each figure of a `Summary`, in the form of that figure."""

    upper_limit: float | None
    lower_limit: float | None
    central: tuple[float, float] | None
    shortest_pieces: Pieces | None
    symmetric: tuple[float, float] | None
    mode: float | None
    mean: float | None
    median: float | None
    sd: float | None


@dataclass(frozen=True)
class Summary:
    """A posterior's figures at one credibility level, from `Posterior.summary`.

    A figure that cannot be trusted is None, with the reason in `notes`.

    Attributes
    ----------
    prior : str
        The prior's name.
    level : float
        The credibility level, as a probability.
    upper_limit, upper_limit_error : float or None
        The upper limit and its numerical error. They are None only if the limit falls in a gap between two peaks.
    lower_limit : float or None
        The one-sided lower limit at the same level.
    central : (float, float) or None
        The interval with equal probability on either side.
    shortest : (float, float) or None
        The outer ends of `shortest_pieces`.
    shortest_pieces : tuple of (float, float), or None
        The region of highest density.
    symmetric : (float, float) or None
        The interval centred on the maximum of the likelihood. It is None, without a note, if it would cross a bound.
    mode, mean, median, sd : float or None
        The posterior's peak, mean, median and standard deviation.
    error : float
        The largest numerical error of the limits, the central interval and the median, of those that are given.
    notes : tuple of str
        Why any figure is missing, and any caveats about the others.
    errors : Errors
        The numerical error of each figure, under the same name and in the same form.
    """

    prior: str
    level: float
    upper_limit: float | None
    upper_limit_error: float | None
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
    notes: tuple[str, ...]
    errors: Errors


def summary_of(prior: str, level: float, figures: Mapping[str, Figure | None], notes: Sequence[str]) -> Summary:
    """`figures` has an entry for each field of `Errors`."""
    values = {name: _in_form(name, found.values if found else None) for name, found in figures.items()}
    errors = Errors(**{name: _in_form(name, found.errors if found else None) for name, found in figures.items()})
    pieces = values["shortest_pieces"]
    return Summary(
        prior,
        level,
        upper_limit_error=errors.upper_limit,
        shortest=pieces and (pieces[0][0], pieces[-1][1]),
        error=max((found.error for name in _QUANTILES if (found := figures[name])), default=0.0),
        notes=tuple(dict.fromkeys(notes)),
        errors=errors,
        **values,
    )


def _in_form(name: str, numbers: Array | None) -> Any:
    if numbers is None:
        return None
    if len(numbers) == 1:
        return float(numbers[0])
    return _paired(numbers) if name == "shortest_pieces" else _paired(numbers)[0]


def _paired(numbers: Array) -> Pieces:
    return tuple((float(start), float(end)) for start, end in numbers.reshape(-1, 2))
