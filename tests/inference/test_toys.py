import numpy as np
import pytest
from random_models import random_experiment
from scipy import stats

import bayeslimits as bl
from bayeslimits.inference.batch import read_toys
from bayeslimits.inference.profiling import profile
from bayeslimits.inference.readings import Reading
from bayeslimits.inference.toys import Generator
from bayeslimits.models.sampling import quantiles
from bayeslimits.priors import Flat, InverseSqrt, Jeffreys, LogFlat

MODELS = {
    "lognormal": bl.Poisson(3, bl.LogNormal(3, 0.9), bl.LogNormal(1, 0.2)),
    "sideband": bl.Poisson(3, bl.Sideband(4, 2), bl.Normal(1, 0.1)),
    "no background": bl.Poisson(3, 0, bl.Gamma(1, 0.2)),
    "channels": random_experiment(4),
}
READINGS = {
    "credible": [
        Reading("upper", 0.95, Flat()),
        Reading("central", 0.68, InverseSqrt()),
        Reading("shortest", 0.9, Jeffreys()),
    ],
    "profile": [Reading("central", 0.9), Reading("upper", 0.95)],
}


@pytest.mark.parametrize("readings", READINGS.values(), ids=READINGS)
@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_a_batch_matches_full_fits_and_seldom_needs_them(monkeypatch, model, readings):
    model, rng = model.canonical(), np.random.default_rng(0)
    toys = Generator(model).toys(2.0, 300, rng, from_priors=False)
    exact = np.stack([Reading.of_model(toys.model(model, i), readings, 0, 1e-3) for i in range(6)], axis=2)
    fits, full = [], Reading.of_model
    monkeypatch.setattr(Reading, "of_model", lambda *arguments: fits.append(1) or full(*arguments))
    found = read_toys(model, toys, readings, rng)[:, :, :6]
    assert found / exact[:, 1:] == pytest.approx(exact / exact[:, 1:], abs=0.015)
    assert len(fits) < 15


def test_an_improper_toy_has_no_interval():
    model, rng = bl.Poisson(3).canonical(), np.random.default_rng(0)
    toys = Generator(model).toys(3.0, 2000, rng, from_priors=True)
    upper = read_toys(model, toys, [Reading("upper", 0.9, LogFlat())], rng)[0, 1]
    assert upper == pytest.approx(stats.gamma.ppf(0.9, toys.observed[0]), rel=3e-3, nan_ok=True)


def test_toys_follow_the_stated_conventions():
    model = bl.Poisson(0, bl.Sideband(8, 2), bl.LogNormal(2, 0.6)).canonical()
    redrawn, averaged = (
        Generator(model).toys(1.0, 40_000, np.random.default_rng(0), from_priors=x) for x in (False, True)
    )
    assert (redrawn.observed.mean(), redrawn.observed.var()) == pytest.approx((6, 6), rel=0.03)
    assert redrawn.auxiliary["background"].var() == pytest.approx(8, rel=0.03)
    medians = redrawn.auxiliary["sensitivity"] / np.sqrt(1.09)
    assert (np.median(medians), np.log(medians).var()) == pytest.approx((2, np.log(1.09)), rel=0.03)
    assert not averaged.auxiliary
    assert (averaged.observed.mean(), averaged.observed.var()) == pytest.approx((6.5, 6.5 + 9 / 4 + 0.36), rel=0.03)


def test_quantiles_of_a_cut_split_normal():
    x = quantiles(bl.Normal(1, 2, lower=0.2, upper=4, sd_below=0.5), np.linspace(0, 1, 2001))
    density = np.exp(-(((x - 1) / np.where(x < 1, 0.5, 2)) ** 2) / 2)
    masses = np.diff(x) * (density[1:] + density[:-1]) / 2
    assert (x[0], x[-1]) == pytest.approx((0.2, 4))
    assert masses == pytest.approx(masses.mean(), rel=1e-4)


def test_the_profile_of_a_sideband_has_its_closed_form():
    n, m, tau, x = 9, 12, 3.0, np.array([0.0, 2.0, 5.0, 11.0])
    half = n + m - (1 + tau) * x
    b = (half + np.sqrt(half**2 + 4 * (1 + tau) * m * x)) / (2 * (1 + tau))
    exact = n * np.log(x + b) - x - b + m * np.log(b) - tau * b
    assert profile(bl.Poisson(n, bl.Sideband(m, tau)).canonical()).log(x) == pytest.approx(exact - exact[2], abs=1e-6)
