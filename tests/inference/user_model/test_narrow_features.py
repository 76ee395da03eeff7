"""A mean that changes only within a narrow range of one nuisance must not slip between the nodes of a rule."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import optimize, stats

import bayeslimits as bl

FEATURES = {
    "window": lambda x, xp: xp.where((x > 0) & (x < 1), 3.0, 1.0),
    "dip": lambda x, xp: 1 - 0.9 * xp.exp(-(x**2)),
}


@pytest.mark.parametrize(("feature", "width"), [("window", 0.05), ("window", 0.001), ("dip", 0.05)])
def test_a_narrow_feature_beside_a_second_nuisance(feature, width):
    with pm.Model() as model:
        factor = FEATURES[feature]((pm.Normal("a") - 0.3) / width, pt)
        pm.Poisson("count", pm.HalfFlat("signal") + 4 * pt.exp(0.1 * pm.Normal("b")) * factor, observed=12)
    posterior = bl.fit(model, poi="signal").posterior()

    x = (np.arange(-50, 50) + 0.5) / 10
    shares = stats.norm.pdf(0.3 + width * x) * width / 10
    b, weights = np.polynomial.hermite_e.hermegauss(12)
    backgrounds = 4 * np.exp(0.1 * b)[:, None] * np.append(FEATURES[feature](x, np), 1)

    def above(signal):
        return weights @ stats.poisson.cdf(12, signal + backgrounds) @ np.append(shares, 1 - shares.sum())

    exact = optimize.brentq(lambda signal: above(signal) / above(0) - 0.95, 0, 30)
    assert abs(posterior.lower_limit(0.95) - exact) < 4 * posterior.error(0.05) < 0.01 * exact
