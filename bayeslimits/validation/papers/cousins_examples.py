"""Cousins's examples: bounded Gaussians (his Sec. IV), and an uncertain sensitivity (Sec. VI), with KOTO's limits."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from bayeslimits._core.checks import Array
from bayeslimits.classical.methods import classical
from bayeslimits.classical.poisson_intervals import garwood_limits
from bayeslimits.inference.toys.generate import Toys
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Gamma, Normal, Sideband
from bayeslimits.models.counting.builders import Poisson
from bayeslimits.models.measurements import Gaussian
from bayeslimits.models.parameter import Parameter
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.validation import closed_forms
from bayeslimits.validation.coverage_study.study import coverage
from bayeslimits.validation.papers.checks import Bench, Check, Figure, exact, log_ratio_error, numerical, printed

_SENSITIVITY_ERROR = 0.1
_PARADOX_TOYS = 400_000
_KOTO = {
    "2015 (arXiv:1810.09655)": (0, 1.30e-9, 0.01e-9, 0.14e-9, "3.0e-9"),
    "2016-2018 (arXiv:2012.07571)": (3, 7.20e-10, 0.05e-10, 0.66e-10, "4.9e-9"),
    "2021 (arXiv:2411.11237)": (0, 9.33e-10, 0.06e-10, 0.84e-10, "2.2e-9"),
}
"""For each run: the events, the single-event sensitivity, its statistical and systematic errors, and the 90% limit."""
_WITH_A_NUISANCE: dict[str, tuple[Poisson, Callable[..., closed_forms.ClosedForm]]] = {
    "sideband of 4, tau = 2": (Poisson(3, Sideband(4, 2)), partial(closed_forms.sideband, 3, 4, 2)),
    "S = 1 ± 0.2 (gamma)": (Poisson(3, 1.2, Gamma(1, 0.2)), partial(closed_forms.gamma_sensitivity, 3, 1.2, 1, 0.2)),
}
"""Each model, and its posterior as a function of the prior's power."""


def neutrino_mass(bench: Bench) -> Iterator[Check]:
    source, level = "Cousins, Sec. IV: neutrino mass from m^2 = -54 ± 30 eV^2, 90% upper limits", 0.9
    model = Gaussian(-54, 30, parameter=Parameter("m2"))
    fits, limit = bench.fits(model, levels=[level]), closed_forms.truncated_gaussian(-54, 30, 0).quantile(level)
    yield Check(source, "m^2, neyman", printed("-16"), _classical_limit(model, "neyman", level))
    yield fits.check(source, "m^2, flat", fits.limit(level), limit, printed("26.6"))
    yield fits.check(source, "m, flat in m^2", partial(_mass_limit, level=level), math.sqrt(limit), printed("5.2"))


def _mass_limit(likelihood: Likelihood, level: float) -> Figure:
    mass = likelihood.posterior().in_terms_of("sqrt")
    return numerical(mass.upper_limit(level), mass.error(level))


def mark_ii(bench: Bench) -> Iterator[Check]:
    source, level = "Cousins, Sec. IV: Mark II's N = 2.8 ± 0.6 light neutrinos, with N at least 3", 0.95
    model = Gaussian(2.8, 0.6, parameter=Parameter("N", 3))
    published = printed("3.9", plus=0.05 * (1 + special.ndtri(level)))
    note = "Mark II's 3.9 follows from 2.8 ± 0.6 only within their rounding, which its tolerance includes."
    yield Check(source, "95% upper limit, neyman", published, _classical_limit(model, "neyman", level), note=note)
    fits, limit = bench.fits(model, levels=[level]), closed_forms.truncated_gaussian(2.8, 0.6, 3).quantile(level)
    yield fits.check(source, "95% upper limit, flat", fits.limit(level), limit)
    wholes = np.arange(3, 20)
    chances = special.softmax(-(((wholes - 2.8) / 0.6) ** 2) / 2)
    for whole, chance in zip(wholes[:3].tolist(), chances, strict=False):
        read = partial(_whole_probability, whole=whole)
        yield fits.check(source, f"P(N = {whole}) for a whole N, flat", read, chance)


def _whole_probability(likelihood: Likelihood, whole: int) -> Figure:
    model = replace(likelihood.model, parameter=replace(likelihood.parameter, integer=True))
    posterior = likelihood.with_settings(model).posterior()
    error = sum(posterior.pdf(other) * log_ratio_error(likelihood, whole, other) for other in range(3, 7))
    return numerical(posterior.pdf(whole), posterior.pdf(whole) * error)


def _classical_limit(model: Model, method: str, level: float) -> Figure:
    (row,) = classical(model, method, level)
    assert row.upper_limit is not None
    return numerical(row.upper_limit, row.error)


def uncertain_sensitivity(bench: Bench) -> Iterator[Check]:
    source = "Cousins, Sec. VI: a 10% Gaussian error on the sensitivity S, at 90%"
    model, plain, variance = Poisson(0, 0, Normal(1, _SENSITIVITY_ERROR)), 2.30, _SENSITIVITY_ERROR**2
    # The formula rounds ln(10) to 2.30, and leaves out the next term of its series.
    tolerance = printed("2.30").tolerance * (1 + plain * variance) + plain**3 * variance**2 / 2
    published = Figure(plain * (1 + plain * variance / 2), tolerance)
    closed = exact(closed_forms.gaussian_sensitivity_limit(0, _SENSITIVITY_ERROR, 0.9))
    yield Check(source, "Eq. 20, no events", published, closed, _classical_limit(model, "cousins-highland", 0.9))
    for true in (2.28, 2.32):
        quantity = f"% covered by 2.30/S at {true} (toys)"
        yield Check(source, quantity, printed("95"), *_paradox(model, math.log(10), true, bench.seed))
    for true in (2.28, 2.32):
        summed, simulated = _paradox(model, 2.0, true, bench.seed)
        yield Check(source, f"% covered by 2.0/S at {true} (toys)", None, summed, simulated)
        covers = [Figure(figure.value is not None and figure.value >= 90) for figure in (summed, simulated)]
        yield Check(source, f"2.0/S at {true}: covers?", Figure(True), covers[0], covers[1])


def _paradox(model: Poisson, for_no_events: float, true: float, seed: int) -> tuple[Figure, Figure]:
    """The per cent covered by limits that ignore the error on S: as a sum over the counts, and from toys."""

    def in_events(counts: Array) -> Array:
        distinct, which = np.unique(counts, return_inverse=True)
        return np.where(distinct == 0, for_no_events, garwood_limits(distinct, 0.9).upper)[which]

    def quoted(toys: Toys) -> tuple[float, Array]:
        return 0.0, in_events(toys.observed[0]) / toys.auxiliary["sensitivity"]

    counts = np.arange(40.0)
    chances = np.exp(counts * math.log(true) - true - special.gammaln(counts + 1))
    summed = chances @ special.ndtr((in_events(counts) / true - 1) / _SENSITIVITY_ERROR)
    found = coverage(model, true, interval="upper", method=quoted, toys=_PARADOX_TOYS, seed=seed, workers=1)
    return exact(100 * summed), numerical(100 * found.coverage[0], 100 * found.error[0])


def koto(bench: Bench) -> Iterator[Check]:
    source = "KOTO: 90% limits on the branching ratio, by cousins-highland without background"
    for run, (events, single_event, statistical, systematic, limit) in _KOTO.items():
        error = math.hypot(statistical, systematic) / single_event
        model = Poisson(events, 0, Normal(1 / single_event, error / single_event))
        closed = closed_forms.gaussian_sensitivity_limit(events, error, 0.9) * single_event
        yield Check(source, run, printed(limit), exact(closed), _classical_limit(model, "cousins-highland", 0.9))


def nuisances(bench: Bench) -> Iterator[Check]:
    """Closed forms that no paper prints. They are the only rows in which the engines integrate a nuisance out."""
    source = "Closed forms with a nuisance: 90% upper limits for 3 events"
    powers = {"flat": 0.0, "inverse-sqrt": -0.5}
    for name, (model, closed_form) in _WITH_A_NUISANCE.items():
        fits = bench.fits(model, priors=list(powers), levels=[0.9])
        for prior, power in powers.items():
            yield fits.check(source, f"{name}, {prior}", fits.limit(0.9, prior), closed_form(power=power).quantile(0.9))
