"""Coverage from estimated toys must agree with that of a model whose answer is known."""

import numpy as np
import pytest
from scipy import stats

import bayeslimits as bl


@pytest.mark.parametrize("interval", ["upper", "central"])
def test_a_nearly_gaussian_measurement_with_many_nuisances(interval):
    channels = [bl.Channel(f"c{i}", 10_000, 50, {"b": bl.Normal(10_000, 100)}) for i in range(12)]
    sigma = (2e4 / 12) ** 0.5 / 50
    true = sigma * np.array([1.0, 3.0, 8.0])
    found = bl.validation.coverage(bl.Experiment(channels), true, interval=interval, toys=1500, workers=1)
    assert "estimated" in found.notes[-1]
    # Under a flat prior the posterior is a Gaussian that is cut off at zero.
    measured = true[:, None] + sigma * stats.norm.ppf((np.arange(4000) + 0.5) / 4000)
    below = stats.truncnorm.cdf(true[:, None], -measured / sigma, np.inf, measured, sigma)
    exact = (below <= 0.9 if interval == "upper" else np.abs(below - 0.5) <= 0.45).mean(axis=1)
    assert np.all(np.abs(found.coverage - exact) < 3.5 * found.error)
    assert found.error.max() < 0.025
