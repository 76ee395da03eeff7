"""Tables I to III of R. D. Cousins, Am. J. Phys. (1995): three events by every method, and who covers."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits._core.defaults import ONE_SIGMA
from bayeslimits.classical.inputs import two_sided_sigmas
from bayeslimits.classical.methods import CLASSICAL_METHODS, classical
from bayeslimits.classical.poisson_intervals import poisson_likelihood_ratio
from bayeslimits.errors import NoAnswerError
from bayeslimits.inference.fit import fit
from bayeslimits.inference.toys.generate import Toys
from bayeslimits.models.counting.builders import Poisson
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.validation import closed_forms
from bayeslimits.validation.coverage_study.study import coverage
from bayeslimits.validation.papers.checks import Bench, Check, Figure, Fits, exact, log_ratio_error, numerical, printed

_EVENTS, _LIMIT_LEVEL = 3, 0.9
_MODEL = Poisson(_EVENTS)
_POWERS = {"flat": 0, "log-flat": -1}
_TRUE_RANGE = (0.01, 15.0)
_ERROR_FACTORS = {"central": 1.0, "symmetric": 1.0, "shortest": 3.0}
"""The ends of a shortest interval have larger errors than quantiles, since they can slide where the density is flat."""

_TABLE_I = (
    ("root-n", None, "central", ("1.27", "4.73", "3.46"), False),
    ("garwood", None, "central", ("1.37", "5.92", "4.55"), True),
    ("crow-gardner", None, "shortest", ("1.29", "5.25", "3.96"), True),
    ("likelihood-ratio", None, "central", ("1.58", "5.08", "3.50"), False),
    ("bayes", "flat", "central", ("2.09", "5.92", "3.83"), False),
    ("bayes", "flat", "shortest", ("1.55", "5.15", "3.60"), False),
    ("bayes", "flat", "symmetric", ("1.15", "4.85", "3.70"), False),
    ("bayes", "log-flat", "central", ("1.37", "4.64", "3.27"), False),
    ("bayes", "log-flat", "shortest", ("0.86", "3.85", "2.99"), False),
    ("bayes", "log-flat", "symmetric", (None, "4.63", "3.27"), False),
)
"""Each row has a method, a prior, a kind, the two ends and the length, and whether it covers. 68% is one sigma."""
_MISPRINT = "Table I prints 1.36 for the lower end of the symmetric log-flat interval, a slip that is not compared."
_PARTS = {"lower end": (1, 0), "upper end": (0, 1), "length": (-1, 1)}
"""Each part of an interval, as a combination of its two ends."""
_LIMITS = {
    ("lower", "Cousins, Table II: 90% lower limits for 3 events"): (
        ("garwood", None, "1.10", True),
        ("likelihood-ratio", None, "1.29", False),
        ("bayes", "flat", "1.74", False),
        ("bayes", "log-flat", "1.10", True),
    ),
    ("upper", "Cousins, Table III: 90% upper limits for 3 events"): (
        ("garwood", None, "6.68", True),
        ("likelihood-ratio", None, "5.80", False),
        ("bayes", "flat", "6.68", True),
        ("bayes", "log-flat", "5.32", False),
    ),
}


def three_events(bench: Bench) -> Iterator[Check]:
    fits = bench.fits(_MODEL, priors=list(_POWERS), levels=[ONE_SIGMA, _LIMIT_LEVEL])
    yield from _intervals(fits)
    yield from _limits(fits)
    source = "Cousins, Eq. 15: a prior flat in 1/mu is 1/mu^2"
    closed = closed_forms.known_background(_EVENTS, 0, power=-2).quantile(_LIMIT_LEVEL)
    yield fits.check(source, "90% upper limit for 3 events", fits.limit(_LIMIT_LEVEL, "flat@inverse"), closed)


def _intervals(fits: Fits) -> Iterator[Check]:
    source = "Cousins, Table I: 68.27% intervals for 3 events"
    for method, prior, kind, texts, covers in _TABLE_I:
        name = method if prior is None else f"{prior} {kind}"
        for (part, weights), text in zip(_PARTS.items(), texts, strict=True):
            # His lengths are the differences of his rounded ends, so they carry the rounding of both.
            published = printed(text, plus=printed(text).tolerance * (part == "length")) if text else None
            quantity = f"{name}: {part}"
            if prior is None:
                (row,) = classical(_MODEL, method, ONE_SIGMA)
                assert row.interval
                closed = np.dot(weights, _closed_likelihood_ratio(ONE_SIGMA)) if method == "likelihood-ratio" else None
                found = numerical(np.dot(weights, row.interval), row.error)
                yield Check(source, quantity, published, *_classical_routes(found, closed))
            else:
                read = partial(_credible_part, prior=prior, kind=kind, weights=weights)
                closed = np.dot(weights, _closed_interval(prior, kind))
                yield fits.check(source, quantity, read, closed, published, "" if text else _MISPRINT)
        yield _covers(source, name, covers, method, prior, kind, ONE_SIGMA)


def _limits(fits: Fits) -> Iterator[Check]:
    for (side, source), rows in _LIMITS.items():
        below = _LIMIT_LEVEL if side == "upper" else 1 - _LIMIT_LEVEL
        for method, prior, text, covers in rows:
            if prior is None:
                (row,) = classical(_MODEL, method, _LIMIT_LEVEL)
                found, closed = numerical(getattr(row, f"{side}_limit"), row.error), None
                if method == "likelihood-ratio":
                    closed = getattr(_closed_likelihood_ratio(2 * _LIMIT_LEVEL - 1), side)
                yield Check(source, method, printed(text), *_classical_routes(found, closed))
            else:
                closed = closed_forms.known_background(_EVENTS, 0, power=_POWERS[prior]).quantile(below)
                yield fits.check(source, prior, fits.limit(_LIMIT_LEVEL, prior, side), closed, printed(text))
            yield _covers(source, prior or method, covers, method, prior, side, _LIMIT_LEVEL)


def _closed_likelihood_ratio(level: float) -> tuple[Array, Array]:
    return poisson_likelihood_ratio(_EVENTS, 0, two_sided_sigmas(level) ** 2)


def _classical_routes(found: Figure, closed: float | None) -> tuple[Figure, Figure | None]:
    """A construction is its own closed form. The likelihood ratio is profiled numerically, and has a separate one."""
    return (found, None) if closed is None else (exact(closed), found)


def _closed_interval(prior: str, kind: str) -> Array:
    posterior = closed_forms.known_background(_EVENTS, 0, power=_POWERS[prior])
    if kind == "central":
        return posterior.quantile([(1 - ONE_SIGMA) / 2, (1 + ONE_SIGMA) / 2])
    if kind == "shortest":
        return np.array(closed_forms.shortest(posterior, ONE_SIGMA))
    return np.array(closed_forms.symmetric(posterior, _EVENTS, ONE_SIGMA))


def _credible_part(likelihood: Likelihood, prior: str, kind: str, weights: tuple[int, int]) -> Figure:
    posterior = likelihood.posterior(prior)
    if (ends := getattr(posterior, kind)(ONE_SIGMA)) is None:
        raise NoAnswerError(f"there is no {kind} interval")
    error = sum(posterior.error(posterior.cdf(end)) for end in ends) * _ERROR_FACTORS[kind]
    if kind == "symmetric":
        error = math.hypot(error, _error_of_estimate(likelihood))
    return numerical(np.dot(weights, ends), error)


def _error_of_estimate(likelihood: Likelihood) -> float:
    """The error of the curve's slope at its peak, over its curvature. A symmetric interval moves with the peak."""
    step = likelihood.width / 4
    values = likelihood.estimate + step * np.array([-1.0, 0.0, 1.0])
    return step * log_ratio_error(likelihood, values[0], values[2]) / (2 * (likelihood.curve(values) @ [-1, 2, -1]))


def _covers(source: str, name: str, published: bool, method: str, prior: str | None, kind: str, level: float) -> Check:
    if kind == "symmetric":
        found = coverage(_MODEL, _TRUE_RANGE, interval="central", method=partial(_symmetric, prior), level=level)
    else:
        found = coverage(_MODEL, _TRUE_RANGE, interval=kind, method=method, prior=prior, level=level)
    figure, is_fitted = Figure(not found.undercovers), prior is not None or CLASSICAL_METHODS[method].uses_profile
    columns = (None, figure) if is_fitted else (figure, None)
    return Check(source, f"{name}: covers?", Figure(published), *columns)


def _symmetric(prior: str | None, toys: Toys) -> tuple[Array, Array]:
    """Cousins's "equal ±" for each count. With no events, the estimate lies on the bound and there is none."""
    intervals = [fit(Poisson(int(n))).posterior(prior).symmetric(ONE_SIGMA) if n else None for n in toys.observed[0]]
    lower, upper = np.array([interval or (np.nan, np.nan) for interval in intervals]).T
    return lower, upper
