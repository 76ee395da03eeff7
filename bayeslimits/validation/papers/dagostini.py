"""G. D'Agostini, "Confidence limits: what is the problem? Is there the solution?" (2000), and his kaon mass."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayeslimits.models.counting.builders import Poisson
from bayeslimits.models.measurements import Measurements
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.validation.papers.checks import Bench, Check, Figure, exact, log_ratio_error, numerical, printed

_BALLS = 5
_WHITE = np.arange(_BALLS + 1)
_UNIFORM, _BINOMIAL = np.full(_BALLS + 1, 1 / 6), np.array([math.comb(_BALLS, k) for k in _WHITE]) / 2**_BALLS
_BOX_PRIORS = {
    "uniform": ("flat", _UNIFORM),
    "binomial": ("binomial:5,0.5", _BINOMIAL),
    "mixed": ("0.5*flat+0.5*binomial:5,0.5", (_UNIFORM + _BINOMIAL) / 2),
}
# The likeliest number of white balls after so many black ones, wherever his Sec. 3.1 names it.
_LIKELIEST = {
    1: {"uniform": 0, "binomial": 2},
    5: {"binomial": 1},
    8: {"uniform": 0, "binomial": 0, "mixed": 0},
}
# The charged kaon's mass in MeV, from the table in arXiv:2001.03466.
_KAON_MASSES = (493.691, 493.657, 493.670, 493.640, 493.636, 493.696)
_KAON_ERRORS = (0.040, 0.020, 0.029, 0.054, 0.011, 0.007)


def six_boxes(bench: Bench) -> Iterator[Check]:
    source = "D'Agostini, Fig. 2: the white balls among five, after drawing only black ones"
    for black, likeliest in _LIKELIEST.items():
        # NUTS cannot move a discrete variable.
        fits = replace(bench, engines=["integrate"]).fits(_box(black), poi="white")
        for name, (prior, before) in _BOX_PRIORS.items():
            after = before * (1 - _WHITE / _BALLS) ** black
            case = f"{black} black, {name} prior"
            yield fits.check(source, f"{case}: P(none)", partial(_none_white, prior=prior), after[0] / after.sum())
            if name in likeliest:
                read = partial(_likeliest, prior=prior)
                yield fits.check(source, f"{case}: likeliest", read, after.argmax(), exact(likeliest[name]))


def _box(black: int) -> Any:
    import pymc as pm

    with pm.Model(model=None) as model:
        white = pm.DiscreteUniform("white", 0, _BALLS)
        pm.Binomial("black", n=black, p=1 - white / _BALLS, observed=black)
    return model


def _none_white(likelihood: Likelihood, prior: str) -> Figure:
    return Figure(likelihood.posterior(prior).pdf(0))


def _likeliest(likelihood: Likelihood, prior: str) -> Figure:
    return Figure(likelihood.posterior(prior).mode())


def r_functions(bench: Bench) -> Iterator[Check]:
    source = "D'Agostini, Fig. 3 and Eq. 10: the R-function over a background of one event"
    for events in (0, 1, 5):
        fits = bench.fits(Poisson(events, 1.0))
        for rate in (0.1, 4, 10):
            closed = math.exp(-rate) * (1 + rate) ** events
            yield fits.check(source, f"{events} seen: R({rate})", partial(_ratio, rate=rate), closed)


def _ratio(likelihood: Likelihood, rate: float) -> Figure:
    return numerical(likelihood.r(rate), likelihood.r(rate) * log_ratio_error(likelihood, rate, 0))


def kaon_mass(bench: Bench) -> Iterator[Check]:
    source = "D'Agostini, Sec. 8 and arXiv:2001.03466: the charged kaon's mass in MeV, combined sceptically"
    fits = bench.fits(Measurements(_KAON_MASSES, _KAON_ERRORS, sceptical=True))
    # His formula, with delta = 1.3 and lambda = 0.6, on an even grid, which is exact for so smooth a curve.
    masses = np.linspace(490, 497, 7001)
    pulls = (masses[:, None] - _KAON_MASSES) / _KAON_ERRORS
    density = np.prod((0.6 + pulls**2 / 2) ** -(1.3 + 0.5), axis=1)
    mean = np.average(masses, weights=density)
    sd = math.sqrt(np.average((masses - mean) ** 2, weights=density))
    yield fits.check(source, "mean", partial(_moment, name="mean"), mean, printed("493.6678"))
    yield fits.check(source, "standard deviation", partial(_moment, name="sd"), sd, printed("0.0161"))


def _moment(likelihood: Likelihood, name: str) -> Figure:
    posterior = likelihood.posterior()
    return numerical(getattr(posterior, name)(), posterior.summary().error)
