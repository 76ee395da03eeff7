import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import integrate, optimize, stats

import bayeslimits as bl


def limit(model, prior=None, **options):
    return bl.fit(model, "mu", **options).posterior(prior).upper_limit(0.9)


def test_the_prior_and_its_jacobian_leave_the_curve_and_become_the_default():
    with pm.Model() as model:
        pm.Poisson("n", pm.Gamma("mu", 2, 0.5), observed=3)
    assert limit(model) == pytest.approx(stats.gamma(5, scale=1 / 1.5).ppf(0.9))
    assert limit(model, "flat") == pytest.approx(stats.gamma(4).ppf(0.9))
    assert limit(model, "jeffreys") == pytest.approx(stats.gamma(3.5).ppf(0.9))


@pytest.mark.parametrize("unit", [1e-22, 1.0, 1e7])
def test_a_flat_nuisance_in_any_unit(unit):
    with pm.Model() as model:
        offset = pm.Flat("offset")
        pm.Normal("y", pm.HalfFlat("mu") + offset, 3 * unit, observed=50 * unit)
        pm.Normal("calibration", offset, 4 * unit, observed=50 * unit)
    assert limit(model) == pytest.approx(5 * unit * stats.norm.ppf(0.95), rel=1e-6)


def test_a_multivariate_nuisance():
    with pm.Model() as model:
        offsets = pm.MvNormal("offsets", [5, 6.0], [[1, 0.5], [0.5, 1]])
        pm.Normal("y", pm.HalfFlat("mu") + offsets, 1, observed=[5, 6.0])
    assert limit(model) == pytest.approx(1.25**0.5 * stats.norm.ppf(0.95), rel=1e-6)


def test_a_simplex_keeps_its_own_transform():
    """A gamma total times Dirichlet shares is independent gammas."""
    with pm.Model() as model:
        background = pm.Gamma("total", 30, 3) * pm.Dirichlet("shares", [6, 9, 15.0])
        pm.Poisson("n", pm.HalfFlat("mu") * np.array([1, 0.5, 0.1]) + background, observed=[4, 2, 6])
    rows = zip("abc", [4, 2, 6], [1, 0.5, 0.1], [6, 9, 15], strict=True)
    same = bl.Experiment([bl.Channel(name, n, s, {"b": bl.Sideband(k - 1, 3)}) for name, n, s, k in rows])
    found = bl.fit(model, "mu").posterior()
    assert found.upper_limit(0.9) == pytest.approx(bl.fit(same).posterior().upper_limit(0.9), rel=1e-3)
    assert found.draws()["posterior"]["shares"].sum("shares_dim_0").values == pytest.approx(1)


def test_a_heavy_tailed_nuisance():
    with pm.Model() as model:
        pm.Normal("y", pm.HalfFlat("mu") + pm.StudentT("shift", nu=3, mu=0, sigma=1), 1, observed=0.0)

    def tail(x):
        return integrate.quad(lambda shift: stats.t(3).pdf(shift) * stats.norm.sf(x + shift), -np.inf, np.inf)[0]

    assert limit(model) == pytest.approx(optimize.brentq(lambda x: tail(x) - 0.05, 0, 20), rel=1e-5)


def two_modes(others):
    with pm.Model() as model:
        side = pm.NormalMixture("side", [0.7, 0.3], [-6, 6], [0.5, 0.5])
        slight = 1e-6 * pm.Normal("others", shape=others).sum() if others else 0
        pm.Poisson("n", pm.HalfFlat("mu") + pt.exp(side / 6 + slight), observed=3)
    return model


@pytest.mark.parametrize("others", [0, 3, 12])
def test_two_far_apart_modes_are_both_integrated(others):
    side = np.linspace(-12, 12, 4001)
    weights, b = 0.7 * stats.norm.pdf(side, -6, 0.5) + 0.3 * stats.norm.pdf(side, 6, 0.5), np.exp(side / 6)
    exact = optimize.brentq(lambda u: weights @ (stats.poisson.cdf(3, u + b) - 0.1 * stats.poisson.cdf(3, b)), 0, 20)
    likelihood = bl.fit(two_modes(others), "mu")
    assert likelihood.diagnostics["modes"] == 2
    assert likelihood.posterior().upper_limit(0.9) == pytest.approx(exact, abs=3 * likelihood.posterior().error(0.9))


def test_nuts_takes_a_users_model():
    with pm.Model() as model:
        shares = pm.Dirichlet("shares", [20, 30.0])
        mean = pm.Exponential("mu", 0.1) * pm.Beta("efficiency", 20, 5) + 6 * shares
        pm.Poisson("n", mean, observed=[4, 3])
    first, second = (bl.fit(model, "mu", engine=engine, rtol=0.01).posterior() for engine in ("integrate", "nuts"))
    assert second.upper_limit() == pytest.approx(first.upper_limit(), abs=4 * np.hypot(first.error(), second.error()))


def test_several_peaks_in_the_parameter():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu") ** 2, 0.01, observed=4.0)
    pieces = bl.fit(model, "mu").posterior().shortest_pieces("1sigma")
    assert np.ravel(pieces) == pytest.approx([-2.0025, -1.9975, 1.9975, 2.0025], abs=1e-5)


def test_a_discrete_parameter():
    with pm.Model() as model:
        pm.Binomial("white", 3, pm.DiscreteUniform("mu", 0, 5) / 5, observed=0)
    likelihood, chance = bl.fit(model, "mu"), (1 - np.arange(6) / 5) ** 3
    assert likelihood.posterior().pdf(np.arange(6)) == pytest.approx(chance / chance.sum())
    chance *= stats.binom(5, 0.5).pmf(np.arange(6))
    assert likelihood.posterior("binomial:5,0.5").pdf(np.arange(6)) == pytest.approx(chance / chance.sum())


def test_data_set_later_do_not_change_a_result():
    with pm.Model() as model:
        pm.Poisson("n", pm.HalfFlat("mu") * pm.Data("exposure", 1.0), observed=3)
        likelihood = bl.fit(model, "mu")
        pm.set_data({"exposure": 10.0})
    assert likelihood.posterior("jeffreys").prior.log_density(np.ones(1)) == pytest.approx(0)


def parent():
    pm.Poisson("n", pm.Gamma("mu", 2, pm.HalfNormal("rate")), observed=3)


def vector():
    pm.Poisson("n", pm.HalfFlat("mu", shape=2), observed=[3, 1])


def unused():
    pm.HalfFlat("mu")
    pm.Poisson("n", pm.HalfNormal("b"), observed=3)


def discrete():
    pm.Poisson("n", pm.HalfFlat("mu") + pm.Bernoulli("switch", 0.5), observed=3)


def fractional():
    pm.Poisson("n", pm.HalfFlat("mu"), observed=pm.Data("seen", 2.9))


def unconfined():
    pm.Flat("loose")
    pm.Poisson("n", pm.HalfFlat("mu"), observed=3)


@pytest.mark.parametrize(
    ("build", "error", "cause"),
    [
        (parent, bl.InputError, "random parent 'rate'"),
        (vector, bl.InputError, "one number"),
        (unused, bl.InputError, "depends on 'mu'"),
        (discrete, bl.InputError, "'switch' is discrete"),
        (fractional, bl.InputError, "2.9"),
        (unconfined, bl.IntegrationError, "'loose' cannot be integrated"),
    ],
)
def test_refusals_name_the_cause(build, error, cause):
    with pm.Model() as model:
        build()
    with pytest.raises(error, match=cause):
        bl.fit(model, "mu")
