"""The text forms of values with errors: `1.2 +- 0.3`, `1 +- 10%`, `+0.9-1.1`, `5%`."""

import re

from bayeslimits._core.checks import finite, non_negative, parse_number, plain_minus, positive
from bayeslimits.errors import InputError, located
from bayeslimits.models.constraints import Yield, uncertain
from bayeslimits.models.counting.builders import Negative

_PLUS_MINUS = re.compile(r"±|\+ ?/? ?-")
_SIGNED = r"([+-] ?[0-9.]+(?:[eE][+-]?[0-9]+)?)"
_TWO_ERRORS = re.compile(rf"{_SIGNED} ?[/,]? ?{_SIGNED}")


def parse_yield(text: str, shape: str = "lognormal", floor: float | None = None) -> Yield:
    """Read a number of events, which may have an uncertainty.

    Parameters
    ----------
    text : str
        `x`, `x +- e` or `x +- p%`.
    shape : str
        The prior of an uncertain yield: `lognormal`, `gamma` or `normal`.
    floor : float, optional
        Where a `normal` prior is cut off. The default is zero.

    Returns
    -------
    float, LogNormal, Gamma or Normal
        The exact yield, or its prior.

    Examples
    --------
    >>> print(parse_yield("2 +- 10%", "gamma"))
    2 ± 0.2 (gamma)
    """
    value, error = parse_measurement(text)
    with located(repr(text)):
        return uncertain(value, error or 0.0, shape, floor)


def parse_signed_yield(text: str, shape: str = "lognormal", floor: float | None = None) -> Yield | Negative:
    """A yield that may be negative, as interference is. The shape and the floor are those of its magnitude."""
    value, error = parse_measurement(text)
    with located(repr(text)):
        magnitude = uncertain(abs(value), error or 0.0, shape, floor)
    if value >= 0:
        return magnitude
    return Negative(magnitude) if error else value


def parse_measurement(text: str) -> tuple[float, float | None]:
    """The value and the absolute error, if there is one, of `x`, `x +- e` or `x +- p%`."""
    value, *errors = _PLUS_MINUS.split(_plain(text))
    if len(errors) > 1:
        raise InputError(f"{text!r} has {len(errors)} errors; add them in quadrature and give one")
    if not errors and _TWO_ERRORS.search(value.partition(" ")[2] or value[1:]):
        raise InputError(f"{text!r} has unequal errors, but only one error can stand here, as in 1.2 +- 0.3")
    if not errors:
        return finite(parse_number(text, "the value"), "the value"), None
    with located(repr(text)):
        number = finite(parse_number(value, "the value"), "the value")
        error = fraction_or_number(errors[0], "the error", whole=abs(number))
        return number, non_negative(error, "the error")


def parse_sigma(text: str) -> tuple[float, float | None]:
    """Read the error of a Gaussian measurement.

    Parameters
    ----------
    text : str
        One number, or two with their signs, as in `+0.9-1.1`.

    Returns
    -------
    above : float
        The error above the measured value.
    below : float or None
        The error below it, or None for a symmetric error.

    Examples
    --------
    >>> parse_sigma("-1.1/+0.9")
    (0.9, 1.1)
    """
    what = "sigma (30, or +0.9-1.1 for unequal errors)"
    if not (pair := _TWO_ERRORS.fullmatch(_plain(text))):
        return positive(parse_number(text, what), "sigma"), None
    by_sign = {error[0]: positive(parse_number(error[1:], what), "sigma") for error in pair.groups()}
    if len(by_sign) == 1:
        raise InputError(f"unequal errors need one plus and one minus sign, as in +0.9-1.1, not {text!r}")
    return by_sign["+"], by_sign["-"]


def fraction_or_number(text: str, what: str, whole: float = 1.0) -> float:
    """A plain number, or so many per cent of `whole`."""
    if (text := text.strip()).endswith("%"):
        return whole * parse_number(text.removesuffix("%"), what) / 100
    return parse_number(text, what)


def _plain(text: str) -> str:
    return " ".join(plain_minus(text).split())
