"""Simulation-based calibration passes the engines as they are, and fails them with a fault planted."""

import numpy as np
import pytest
from scipy import stats

import bayeslimits as bl
from bayeslimits.validation import calibrate, calibration
from bayeslimits.validation.prior_draws import prior_draws

UNCERTAIN = bl.Poisson(None, bl.Gamma(1, 0.6), bl.LogNormal(1, 0.4))
CASES = {
    "exponent": (bl.Poisson(None, 1), "inverse-sqrt:0,6"),
    "nuisance jacobian": (UNCERTAIN, "gamma:4,2"),
    "variable jacobian": (bl.Poisson(None, 1), "half-normal:1.5@sqrt"),
}


@pytest.mark.parametrize("fault", CASES)
@pytest.mark.slow
def test_a_planted_fault_is_caught(fault, plant):
    assert calibrate(*CASES[fault], workers=1).passed
    plant(fault)
    result = calibrate(*CASES[fault], workers=1)
    assert result.p_value < 1e-6
    assert not result.passed
    assert not result.refused


# Each distinct count costs nuts a compilation, which a nuisance makes three times as long.
@pytest.mark.parametrize(("engine", "background"), [("ensemble", bl.Gamma(0.2, 0.1)), ("nuts", 0.2)])
@pytest.mark.slow
def test_the_chain_engines_are_calibrated(engine, background):
    result = calibrate(bl.Poisson(None, background), "flat:0,1", engine=engine, simulations=1000, workers=1)
    assert result.passed, result.verdict


def test_an_engine_that_ignores_the_counts_is_caught(monkeypatch):
    blind = bl.Poisson(0, 0, 1e-9)
    monkeypatch.setattr(calibration, "fit", lambda model, **options: bl.fit(blind, **options))
    result = calibrate(bl.Poisson(None), "gamma:2,1", simulations=1000, workers=1)
    assert stats.kstest(result.ranks, "uniform").pvalue > 1e-3
    assert not result.passed


@pytest.mark.parametrize("prior", ["flat:0,6", "poisson:2"])
def test_an_integer_parameter_has_uniform_ranks_too(prior):
    assert calibrate(bl.Poisson(None, 1, parameter=bl.Parameter(integer=True)), prior, simulations=2000).passed


@pytest.mark.parametrize(
    ("prior", "cdf"),
    [
        ("log-flat:1,100", stats.loguniform(1, 4).cdf),
        ("normal:1,2", stats.truncnorm(-0.5, 1.5, 1, 2).cdf),
        ("flat@sqrt", lambda x: np.sqrt(x) / 2),
        ("1*flat:0,1+3*flat", lambda x: np.minimum(x, 1) / 4 + 3 * x / 16),
    ],
)
def test_draws_follow_the_prior_within_the_range(prior, cdf):
    model = bl.Poisson(0).with_range(0, 4)
    draws = prior_draws(model.prior(prior), model.parameter, 20_000, np.random.default_rng(0))
    assert stats.kstest(draws, cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("prior", "cause"),
    [("flat", "no finite integral"), ("log-flat:0,5", "no finite integral"), ("jeffreys", "without trusting")],
)
def test_a_prior_that_cannot_be_drawn_from_is_refused(prior, cause):
    with pytest.raises(bl.NotApplicableError, match=cause):
        calibrate(bl.Poisson(None, 1), prior)
