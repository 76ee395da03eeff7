"""The proposal that is fitted to the bulk, on a flattened sheet and with thinned panels, against an exact limit."""

import numpy as np
import pytest
from scipy import optimize, stats

import bayeslimits as bl
from bayeslimits.models.constraints import LogNormal, Normal
from bayeslimits.models.counting.data import Sample
from bayeslimits.models.counting.description import Counting
from bayeslimits.models.counting.effects import Scale
from bayeslimits.models.structure import Bin, Nuisance
from bayeslimits.results.curve.adaptive_fit import Estimate, Panel, Panels
from bayeslimits.results.curve.coarse_scan import Span

FACTORS, WIDTH, FREE, OTHER, TAU, SIGNAL = 24, 0.04, 0.25, 500.0, 40.0, 40.0
OBSERVED, CONTROL = 1030, 40_000


def curved_sheet():
    """A control region pins the sum of two backgrounds, of which one is a product of many lognormal factors."""
    names = [f"f{i}" for i in range(FACTORS)]
    samples = (
        Sample(0, "signal", SIGNAL, signal=True),
        Sample(0, "first", 600.0),
        Sample(0, "second", 400.0),
        Sample(1, "first", TAU * 500.0),
        Sample(1, "second", TAU * OTHER),
    )
    return Counting(
        parameter=bl.Parameter(),
        bins=(Bin("search", OBSERVED), Bin("control", CONTROL)),
        samples=samples,
        nuisances=(*(Nuisance(name, LogNormal(1, WIDTH)) for name in names), Nuisance("g", Normal(1, FREE, 0, 3))),
        effects=(*(Scale(name, (1, 3)) for name in names), Scale("g", (2, 4))),
    )


def exact_limit():
    """The factors multiply to one lognormal, which leaves a grid in two dimensions."""
    variance = FACTORS * np.log1p(WIDTH**2)
    logs, g = np.linspace(-1.3, 1.0, 400)[:, None], np.linspace(0, 2.2, 700)
    weights = stats.norm.pdf(logs, -variance / 2, variance**0.5) * stats.norm.pdf(g, 1, FREE)
    weights = weights * stats.poisson.pmf(CONTROL, TAU * (500 * np.exp(logs) + OTHER * g))
    backgrounds = (600 * np.exp(logs) + 400 * g)[kept := weights > 1e-12 * weights.max()]

    def above(value):
        return weights[kept] @ stats.poisson.cdf(OBSERVED, backgrounds + SIGNAL * value)

    return optimize.brentq(lambda value: above(value) - 0.05 * above(0), 0, 20)


def test_a_curved_sheet_is_integrated_with_honest_errors():
    fits = [bl.fit(curved_sheet(), levels=[0.95], seed=seed) for seed in range(8)]
    laplace = fits[0].joint_source.laplace
    assert laplace.is_averaged
    assert laplace.sampler.cost > laplace.density.cost, "the sheet was not flattened"
    limits, errors = np.array([own.posterior().limit(0.95) for own in fits]).T
    assert np.all(errors < 1e-3 * limits)
    assert np.sqrt(np.mean(((limits - exact_limit()) / errors) ** 2)) < 1.5


class Noisy:
    """A known log L, plus noise that is a cubic in the parameter and halves with each step of effort."""

    tolerance, noisy = 1e-9, True

    def __init__(self):
        self.work = {}

    def __call__(self, values, efforts):
        for value, effort in zip(values.tolist(), efforts.tolist(), strict=True):
            self.work[value] = max(self.work.get(value, 0), 2**effort)
        noise = (1 + values - values**3) * 2.0**-efforts
        return Estimate(np.sin(2 * values) + noise, np.zeros(len(values)), noise[:, None])


@pytest.mark.parametrize("effort", [1, 2, 4, 7])
def test_thinned_panels_give_the_same_curve_for_less_work(effort):
    def resolved(is_thinned):
        integrator, panel = Noisy(), Panel(-1.0, 1.0, np.nan, effort, degree=16)
        curve = Panels(integrator, [panel], Span(-1, 1, 0, 1), 0, is_thinned=is_thinned).resolve()
        return curve, sum(integrator.work.values())

    (plain, most), (thinned, work) = resolved(False), resolved(True)
    np.testing.assert_allclose(thinned.coefficients, plain.coefficients, atol=1e-12)
    np.testing.assert_allclose(thinned.scatter, plain.scatter, atol=1e-12)
    assert work <= most * (1 if effort < 4 else 0.5)
