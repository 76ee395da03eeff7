"""Narrow peaks and jumps in priors that are known only by their values."""

import numpy as np
import pymc as pm
import pytest
from scipy import optimize, stats

import bayeslimits as bl

COUNTS = stats.gamma(4)


@pytest.fixture(scope="module")
def likelihood():
    return bl.fit(bl.Poisson(3))


def with_spike(place, weight):
    """The 90% limit under a flat prior and a spike, which must not hold the limit itself."""
    mass = weight * COUNTS.pdf(place)
    return optimize.brentq(lambda u: (COUNTS.cdf(u) + mass * (u > place)) / (1 + mass) - 0.9, 0, 50)


def peaked(shape, weight):
    return lambda mu: np.log1p(weight * shape.pdf(mu))


@pytest.mark.parametrize("place", [0.7, 2.345, 11.1])
@pytest.mark.parametrize(("shape", "width"), [(stats.norm, 1e-4), (stats.uniform, 1e-3)])
def test_a_narrow_peak_is_found(likelihood, place, shape, width):
    found = likelihood.posterior(peaked(shape(place, width), 5))
    assert found.upper_limit(0.9) == pytest.approx(with_spike(place + width / 2 * (shape is stats.uniform), 5))


def test_a_peak_close_to_the_end_of_the_range_is_found():
    found = bl.fit(bl.Poisson(0)).posterior(peaked(stats.norm(1e-9, 1e-11), 4))
    assert found.upper_limit(0.9) == pytest.approx(np.log(2))


@pytest.mark.filterwarnings("ignore:No safe default transform")
def test_a_peak_between_the_quantiles_of_a_pymc_mixture_is_found(likelihood):
    mixture = pm.Mixture.dist([0.95, 0.05], [pm.Uniform.dist(0, 100), pm.Normal.dist(2.345, 1e-4)])
    assert likelihood.posterior(mixture).upper_limit(0.9) == pytest.approx(with_spike(2.345, 100 * 0.05 / 0.95))


def test_a_peak_in_another_variable_is_found(likelihood):
    spike = stats.norm(1.5, 1e-4)
    inner = bl.priors.LogDensity(lambda root: np.log(2 * root + 5 * spike.pdf(root)), 0)
    found = likelihood.posterior(bl.priors.InVariable(inner, bl.Variable("root", 0.5)))
    assert found.upper_limit(0.9) == pytest.approx(with_spike(2.25, 5))


def test_a_saved_prior_keeps_its_peak(tmp_path):
    bl.fit(bl.Poisson(3), priors=[peaked(stats.norm(2.345, 1e-3), 5)]).save(tmp_path / "a.nc")
    assert bl.open_result(tmp_path / "a.nc").posterior().upper_limit(0.9) == pytest.approx(with_spike(2.345, 5))


def test_points_lead_to_a_peak_that_is_too_narrow_for_the_scan(likelihood):
    prior = bl.priors.LogDensity(peaked(stats.norm(2.345, 1e-8), 5), points=2.345 + 1e-8 * np.arange(-8, 9, 2))
    assert likelihood.posterior(prior).upper_limit(0.9) == pytest.approx(with_spike(2.345, 5))
