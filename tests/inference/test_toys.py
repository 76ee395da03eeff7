from pathlib import Path

import numpy as np
import pytest
from random_models import random_experiment
from scipy import stats

import bayeslimits as bl
from bayeslimits.inference.profile import profile
from bayeslimits.inference.toys import regions
from bayeslimits.inference.toys.batch_fit import Batch
from bayeslimits.inference.toys.generate import CountingSimulator
from bayeslimits.inference.toys.interval_rules import IntervalRule, fitted_for
from bayeslimits.inference.toys.regions import read_toys
from bayeslimits.priors import Flat, InverseSqrt, Jeffreys, LogFlat

CASES = Path(__file__).parent.parent / "cases"
MODELS = {
    "lognormal": bl.Poisson(3, bl.LogNormal(3, 0.9), bl.LogNormal(1, 0.2)),
    "sideband": bl.Poisson(3, bl.Sideband(4, 2), bl.Normal(1, 0.1)),
    "no background": bl.Poisson(3, 0, bl.Gamma(1, 0.2)),
    "channels": random_experiment(4),
}
RULES = {
    "credible": [
        IntervalRule("upper", 0.95, Flat()),
        IntervalRule("central", 0.68, InverseSqrt()),
        IntervalRule("shortest", 0.9, Jeffreys()),
    ],
    "profile": [IntervalRule("central", 0.9), IntervalRule("upper", 0.95)],
}


@pytest.mark.parametrize("rules", RULES.values(), ids=RULES)
@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@pytest.mark.slow
def test_a_batch_matches_full_fits_and_seldom_needs_them(monkeypatch, model, rules):
    model, rng = model.canonical(), np.random.default_rng(0)
    toys = CountingSimulator(model).toys(2.0, 300, rng, from_priors=False)
    likelihoods = [fitted_for(toys.model(model, i), rules, 0, 1e-3) for i in range(6)]
    exact = np.array([np.transpose([rule.of(own) for own in likelihoods]) for rule in rules])
    fits = []
    monkeypatch.setattr(regions, "fitted_for", lambda *arguments: fits.append(1) or fitted_for(*arguments))
    found = np.array([own[:, 0, :6] for own in read_toys(model, toys, rules, rng)])
    assert found / exact[:, 1:] == pytest.approx(exact / exact[:, 1:], abs=0.015)
    assert len(fits) < 20


@pytest.mark.parametrize("seed", range(8))
def test_a_batch_holds_the_tails_of_a_toy_that_confines_its_nuisance_less_than_the_typical_one(seed):
    model, rng = bl.load(CASES / "wild-background.yaml").canonical(), np.random.default_rng(seed)
    toys, _ = CountingSimulator(model).toys(0.0, 1000, rng, from_priors=True).distinct()
    ends, sound = Batch(model, toys, False, rng).read([IntervalRule("upper", 0.95, Flat())])
    # Without events the background drops out.
    assert not toys.observed[:, 0].any() and sound[0]
    assert ends[0, 1, 0] == pytest.approx(np.log(20) / 5, rel=3e-3)


def test_full_fits_catch_a_batch_that_is_wrong(monkeypatch):
    def too_high(batch, rules, read=Batch.read):
        ends, sound = read(batch, rules)
        return 1.05 * ends, sound

    monkeypatch.setattr(Batch, "read", too_high)
    model, rng = bl.Poisson(3).canonical(), np.random.default_rng(0)
    toys = CountingSimulator(model).toys(6.0, 500, rng, from_priors=True)
    upper = read_toys(model, toys, [IntervalRule("upper", 0.9, Flat())], rng)[0][1, 0]
    assert upper == pytest.approx(stats.gamma.ppf(0.9, toys.observed[0] + 1), rel=1e-6)


def test_an_improper_toy_has_no_interval():
    model, rng = bl.Poisson(3).canonical(), np.random.default_rng(0)
    toys = CountingSimulator(model).toys(3.0, 2000, rng, from_priors=True)
    upper = read_toys(model, toys, [IntervalRule("upper", 0.9, LogFlat())], rng)[0][1, 0]
    assert upper == pytest.approx(stats.gamma.ppf(0.9, toys.observed[0]), rel=3e-3, nan_ok=True)


def test_toys_follow_the_stated_conventions():
    model = bl.Poisson(0, bl.Sideband(8, 2), bl.LogNormal(2, 0.6)).canonical()
    redrawn, averaged = (
        CountingSimulator(model).toys(1.0, 40_000, np.random.default_rng(0), from_priors=x) for x in (False, True)
    )
    assert (redrawn.observed.mean(), redrawn.observed.var()) == pytest.approx((6, 6), rel=0.03)
    assert redrawn.auxiliary["background"].var() == pytest.approx(8, rel=0.03)
    medians = redrawn.auxiliary["sensitivity"] / np.sqrt(1.09)
    assert (np.median(medians), np.log(medians).var()) == pytest.approx((2, np.log(1.09)), rel=0.03)
    assert not averaged.auxiliary
    assert (averaged.observed.mean(), averaged.observed.var()) == pytest.approx((6.5, 6.5 + 9 / 4 + 0.36), rel=0.03)


def test_quantiles_of_a_cut_split_normal():
    x = bl.Normal(1, 2, lower=0.2, upper=4, sd_below=0.5).quantiles(np.linspace(0, 1, 2001))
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
