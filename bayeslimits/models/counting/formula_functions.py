"""The functions that a formula may call, with ROOT's meanings. Names are in lower case, and without `TMath::`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import scipy


@dataclass(frozen=True)
class Function:
    """One function of formulas.

    Attributes
    ----------
    compute : callable
        Takes NumPy or `pytensor.tensor`, and then the arguments.
    arguments : tuple of int
        The numbers of arguments that it accepts.
    values : tuple of float
        The least and the greatest value that it can have.
    rises_on : tuple of float, optional
        The range in which it is defined, for a function of one argument that never falls.
    """

    compute: Callable[..., Any]
    arguments: tuple[int, ...] = (1,)
    values: tuple[float, float] = (-math.inf, math.inf)
    rises_on: tuple[float, float] | None = None


def _named(name: str) -> Callable[..., Any]:
    """PyTensor has all of these; NumPy leaves a few to SciPy."""
    return lambda xp, *arguments: getattr(xp if hasattr(xp, name) else scipy.special, name)(*arguments)


def _rising(name: str, lower: float = -math.inf, upper: float = math.inf) -> Function:
    return Function(_named(name), rises_on=(lower, upper))


def _constant(value: float) -> Function:
    return Function(lambda xp: xp.ones((), dtype="float64") * value, (0,), (value, value))


def _gaussian(xp: Any, x: Any, mean: Any = 0.0, sigma: Any = 1.0, is_normalised: Any = None) -> Any:
    peak = xp.exp(-(((x - mean) / sigma) ** 2) / 2)
    return peak if is_normalised is None else xp.where(is_normalised, peak / (sigma * math.sqrt(math.tau)), peak)


_NOT_NEGATIVE = (0.0, math.inf)
FUNCTIONS = {
    **{name: _rising(name) for name in ("exp", "sinh", "tanh", "erf")},
    **{name: _rising(name, lower=0.0) for name in ("log", "log2", "log10", "sqrt")},
    **dict.fromkeys(("abs", "fabs"), Function(_named("abs"), values=_NOT_NEGATIVE)),
    **dict.fromkeys(("pow", "power"), Function(_named("power"), (2,))),
    "sq": Function(lambda xp, x: x * x, values=_NOT_NEGATIVE),
    "hypot": Function(lambda xp, x, y: xp.sqrt(x * x + y * y), (2,), _NOT_NEGATIVE),
    "min": Function(_named("minimum"), (2,)),
    "max": Function(_named("maximum"), (2,)),
    "sign": Function(lambda xp, size, sign: xp.where(sign < 0, -xp.abs(size), xp.abs(size)), (2,)),
    "sin": Function(_named("sin"), values=(-1.0, 1.0)),
    "cos": Function(_named("cos"), values=(-1.0, 1.0)),
    "tan": Function(_named("tan")),
    "asin": _rising("arcsin", -1.0, 1.0),
    "acos": Function(_named("arccos"), values=(0.0, math.pi)),
    "atan": _rising("arctan"),
    "atan2": Function(_named("arctan2"), (2,), (-math.pi, math.pi)),
    "cosh": Function(_named("cosh"), values=(1.0, math.inf)),
    "asinh": _rising("arcsinh"),
    "acosh": _rising("arccosh", lower=1.0),
    "atanh": _rising("arctanh", -1.0, 1.0),
    "erfc": Function(_named("erfc"), values=(0.0, 2.0)),
    "freq": Function(lambda xp, x: _named("erfc")(xp, -x / math.sqrt(2)) / 2, values=(0.0, 1.0)),
    "gaus": Function(_gaussian, (1, 2, 3, 4)),
    "pi": _constant(math.pi),
    "twopi": _constant(math.tau),
    "e": _constant(math.e),
    "sqrt2": _constant(math.sqrt(2)),
    "ln10": _constant(math.log(10)),
}
