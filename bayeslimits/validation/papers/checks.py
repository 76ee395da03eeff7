"""The checks that `validate` makes, and the tolerance of each kind of figure in them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from bayeslimits.errors import NoAnswerError
from bayeslimits.inference.fit import fit
from bayeslimits.results.likelihood import Likelihood

ERRORS_ALLOWED = 4.0
"""Reported errors are standard errors or better. Four of them keep a hundred comparisons from failing by chance."""
_PROMISED = 1e-8
"""The accuracy that the library promises without nuisances, and that closed forms exceed."""

type Reader = Callable[[Likelihood], Figure]


@dataclass(frozen=True)
class Figure:
    """One value in a `Check`.

    Attributes
    ----------
    value : float, bool or None
        A number, the answer to a yes-or-no question, or None if the engine refused to give either.
    tolerance : float
        How far from the truth the value may lie.
    printed : str or None
        A published value as its source prints it.
    """

    value: float | bool | None
    tolerance: float = 0.0
    printed: str | None = None


@dataclass(frozen=True)
class Check:
    """One quantity, found by up to four routes that must agree. A route that does not apply is None.

    Attributes
    ----------
    source : str
        The paper and the example.
    quantity : str
        What is compared.
    published, closed_form, integrate, nuts : Figure or None
        The value in the paper, from a formula, and from each of two engines.
    note : str
        A remark, such as an engine's reason for refusing.
    """

    source: str
    quantity: str
    published: Figure | None = None
    closed_form: Figure | None = None
    integrate: Figure | None = None
    nuts: Figure | None = None
    note: str = ""

    @property
    def figures(self) -> tuple[Figure | None, ...]:
        """The four routes: published, closed form, `integrate` and `nuts`."""
        return self.published, self.closed_form, self.integrate, self.nuts

    @property
    def passed(self) -> bool:
        """Whether no route refused, and every two agree within the sum of their tolerances."""
        given = [figure for figure in self.figures if figure is not None]
        values = np.array([figure.value for figure in given], dtype=float)  # A refusal becomes NaN, which fails.
        tolerances = np.array([figure.tolerance for figure in given])
        return len(given) > 1 and bool(np.all(np.abs(values - values[:, None]) <= tolerances + tolerances[:, None]))


def printed(text: str, plus: float = 0.0) -> Figure:
    """A published number, which holds to half a unit of its last digit, `plus` what its inputs' rounding adds."""
    return Figure(float(text), 0.5 * 10.0 ** int(Decimal(text).as_tuple().exponent) + plus, text)


def exact(value: Any) -> Figure:
    return Figure(float(value), _PROMISED * abs(float(value)))


def numerical(value: float, error: float) -> Figure:
    return Figure(float(value), ERRORS_ALLOWED * float(error))


def log_ratio_error(likelihood: Likelihood, first: float, second: float) -> float:
    """The error of the curve's log L(first) - log L(second)."""
    values, curve = np.array([first, second], dtype=float), likelihood.curve
    return float(curve.error_at(values).sum() + np.linalg.norm(curve.scatter_of(np.array([[1.0, -1.0]]), values)))


@dataclass(frozen=True)
class Fits:
    """One model, fitted by each engine. An engine that refused has its error in place of a likelihood."""

    found: dict[str, Likelihood | NoAnswerError]

    def check(
        self, source: str, quantity: str, read: Reader, closed: Any, published: Figure | None = None, note: str = ""
    ) -> Check:
        """Compare the figure that `read` takes from each engine's fit with a `closed` form and a published value."""
        routes: dict[str, Figure] = {}
        for engine, likelihood in self.found.items():
            try:
                if isinstance(likelihood, NoAnswerError):
                    raise likelihood
                routes[engine] = read(likelihood)
            except NoAnswerError as error:
                routes[engine], note = Figure(None), f"{note} {engine}: {error}.".strip()
        return Check(source, quantity, published, exact(closed), **routes, note=note)

    @staticmethod
    def limit(level: float, prior: str | None = None, side: str = "upper") -> Reader:
        """The reader of a credible limit, for `check`."""

        def read(likelihood: Likelihood) -> Figure:
            posterior, below = likelihood.posterior(prior), level if side == "upper" else 1 - level
            return numerical(getattr(posterior, f"{side}_limit")(level), posterior.error(below))

        return read


@dataclass(frozen=True)
class Bench:
    """The engines and the seed that a validation runs with."""

    engines: Sequence[str]
    seed: int

    def fits(self, model: Any, **options: Any) -> Fits:
        found: dict[str, Likelihood | NoAnswerError] = {}
        for engine in self.engines:
            try:
                found[engine] = fit(model, engine=engine, seed=self.seed, **options)
            except NoAnswerError as error:
                found[engine] = error
        return Fits(found)
