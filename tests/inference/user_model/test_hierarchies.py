"""Hierarchies of backgrounds in the centred form, against a grid over the two parents."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from plain_grid import cells, grid_limit, limit_of, normal, poisson
from scipy import stats

import bayeslimits as bl
from bayeslimits._core.pymc_compat import INTERPRETED
from bayeslimits.inference.fit import as_model
from bayeslimits.inference.logdensity.extract import graph_of

SHARES = np.array([1.0, 0.5, 0.2, 0.0, 0.0, 0.0])
# For each family, the PyMC variable and the SciPy distribution of about this mean and relative spread.
FAMILIES = {
    "normal": (lambda m, r: pm.Normal("b", m, 10 * r, shape=6), lambda m, r: stats.norm(m, 10 * r)),
    "student": (lambda m, r: pm.StudentT("b", nu=5, mu=m, sigma=10 * r, shape=6), lambda m, r: stats.t(5, m, 10 * r)),
    "lognormal": (lambda m, r: pm.LogNormal("b", m.log(), r, shape=6), lambda m, r: stats.lognorm(r, scale=m)),
    "gamma": (lambda m, r: pm.Gamma("b", mu=m, sigma=m * r, shape=6), lambda m, r: stats.gamma(r**-2, scale=m * r**2)),
    "truncated": (
        lambda m, r: pm.TruncatedNormal("b", m, 10 * r, lower=0, shape=6),
        lambda m, r: stats.truncnorm(-m / (10 * r), np.inf, m, 10 * r),
    ),
}
# The counts, and the exposure and the counts of a control region for each background.
DATA = {
    "alike": ([12, 9, 11, 8, 10, 12], 0, [0] * 6),
    "unlike": ([12, 4, 17, 5, 22, 9], 0, [0] * 6),
    "few": ([3, 0, 1, 0, 4, 2], 0, [0] * 6),
    "well measured": ([12, 4, 17, 5, 22, 9], 100, [950, 520, 1480, 610, 1900, 1010]),
    "well measured and alike": ([12, 9, 11, 8, 10, 12], 100, [1010, 970, 1030, 1000, 985, 1040]),
}


def hierarchy(family, data):
    counts, exposure, controls = DATA[data]
    with pm.Model() as model:
        b = FAMILIES[family][0](pm.Gamma("mean", 10, 1), pm.HalfNormal("spread", 0.5))
        pm.Poisson("n", pm.HalfFlat("s") * SHARES + b, observed=counts)
        if exposure:
            pm.Poisson("controls", exposure * b, observed=controls)
    return model


def grid_limit_of(family, data):
    """Given the parents, the bins are independent, so that each background is summed over on its own."""
    counts, exposure, controls = DATA[data]
    signal, edges = cells(0, 45, 300), np.linspace(-45, 55, 2001)
    b, root = (edges[1:] + edges[:-1]) / 2, cells(0, 1.5, 40)
    mean = cells(9.4, 10.7, 40) if data == "well measured and alike" else cells(0.5, 27, 60)
    means, spreads = (x.reshape(-1, 1) for x in np.meshgrid(mean, root**2))
    chances = np.diff(FAMILIES[family][1](means, spreads).cdf(edges))
    density = stats.gamma.pdf(means, 10) * normal(spreads, 0, 0.5) * np.sqrt(spreads)
    for count, share, control in zip(counts, SHARES, controls, strict=True):
        each = poisson(count, share * signal + b[:, None]) * poisson(control, exposure * b[:, None])
        density = density * (chances @ each)
    return limit_of(signal, density.sum(axis=0))


def assert_agrees(likelihood, right):
    posterior = likelihood.posterior()
    assert posterior.error(0.95) < 3 * likelihood.diagnostics["rtol"] * right
    assert posterior.upper_limit(0.95) == pytest.approx(right, abs=4 * posterior.error(0.95) + 2e-4 * right)


@pytest.mark.parametrize(
    ("family", "data"),
    [
        *(("normal", data) for data in DATA if data != "few"),
        ("lognormal", "unlike"),
        ("lognormal", "well measured and alike"),
        ("gamma", "unlike"),
        ("gamma", "well measured"),
        ("truncated", "few"),
        ("student", "well measured"),
    ],
)
@pytest.mark.slow
def test_a_centred_hierarchy(family, data):
    assert_agrees(bl.fit(hierarchy(family, data), "s"), grid_limit_of(family, data))


def test_nuts_moves_the_same_standard_values():
    likelihood = bl.fit(hierarchy("lognormal", "alike"), "s", engine="nuts", rtol=0.01)
    assert_agrees(likelihood, grid_limit_of("lognormal", "alike"))


def test_the_draws_are_in_the_users_own_variables():
    draws = bl.fit(hierarchy("gamma", "well measured"), "s").posterior().draws()["posterior"]
    assert draws["b"].mean(("chain", "draw")).values == pytest.approx(
        np.array(DATA["well measured"][2]) / 100, rel=0.02
    )


def test_the_parameter_as_the_parent_of_eight_schools():
    seen, errors = np.array([28, 8, -3, 7, -1, 1, 18, 12.0]), np.array([15, 10, 16, 11, 9, 11, 10, 18.0])
    with pm.Model() as model:
        effects = pm.Normal("effects", pm.Normal("s", 0, 5), pm.HalfCauchy("spread", 5), shape=8)
        pm.Normal("y", effects, errors, observed=seen)

    def density(s, spread):
        each = normal(seen[:, None], s, np.hypot(errors[:, None], spread))
        return normal(s, 0, 5) / (25 + spread**2) * each.prod(axis=0)

    assert_agrees(bl.fit(model, "s"), grid_limit(density, cells(-20, 30), cells(0, 100)))


def test_a_parent_with_two_peaks():
    """The data fix the square of the parent, and its sign decides the efficiency."""
    seen = np.array([4.1, 3.9, 4.0])
    with pm.Model() as model:
        root = pm.Normal("root", 0.5, 2)
        pm.Normal("y", pm.Normal("b", root**2, 0.1, shape=3), 0.05, observed=seen)
        pm.Poisson("n", pm.HalfFlat("s") * pt.exp(0.3 * root) + 1, observed=3)

    def density(s, root):
        each = normal(seen[:, None], root**2, np.hypot(0.1, 0.05))
        return normal(root, 0.5, 2) * each.prod(axis=0) * poisson(3, s * np.exp(0.3 * root) + 1)

    assert_agrees(bl.fit(model, "s"), grid_limit(density, cells(0, 50), cells(-2.2, 2.2, 1000)))


CORRELATIONS = 0.5 ** np.abs(np.subtract.outer(np.arange(3), np.arange(3)))
PRIORS = {
    "normal": lambda m, r: pm.Normal("b", m, r, shape=3),
    "student": lambda m, r: pm.StudentT("b", nu=3 + m, mu=m, sigma=r, shape=3),
    "skew normal": lambda m, r: pm.SkewNormal("b", alpha=2, mu=m, sigma=r, shape=3),
    "gumbel": lambda m, r: pm.Gumbel("b", m, r, shape=3),
    "ceiling": lambda m, r: pm.Normal("b", m, r, shape=3, transform=pm.distributions.transforms.Interval(None, 2)),
    "truncated": lambda m, r: pm.TruncatedNormal("b", m, r, lower=0.5, upper=3, shape=3),
    "lognormal": lambda m, r: pm.LogNormal("b", m, r, shape=3),
    "gamma": lambda m, r: pm.Gamma("b", mu=m, sigma=r, shape=3),
    "beta": lambda m, r: pm.Beta("b", m / r, 2 / r, shape=3),
    "multivariate": lambda m, r: pm.MvNormal("b", m * np.ones(3), r**2 * CORRELATIONS),
    "random walk": lambda m, r: pm.GaussianRandomWalk("b", 0.1 * m, r, init_dist=pm.Normal.dist(1, 2), shape=3),
    "zero sum": lambda m, r: pm.ZeroSumNormal("b", r, shape=3),
    "dirichlet": lambda m, r: pm.Dirichlet("b", np.array([1, 2, 3]) * m / r),
    "laplace": lambda m, r: pm.Laplace("b", 1, 0.3, shape=3),
    "asymmetric laplace": lambda m, r: pm.AsymmetricLaplace("b", kappa=2, mu=1, b=3, shape=3),
    "triangle": lambda m, r: pm.Triangular("b", lower=0, c=0.3, upper=2, shape=3),
    "angle": lambda m, r: pm.VonMises("b", 1, 3, shape=3),
}


@pytest.mark.parametrize("kind", PRIORS)
def test_a_standard_form_has_the_exact_jacobian_and_an_inverse(kind):
    with pm.Model() as model:
        b = PRIORS[kind](pm.Gamma("m", 10, 10), pm.HalfNormal("r"))
        pm.Normal("x", pm.HalfFlat("s") * np.array([1, 0, 0]) + b, 0.1, observed=[0.7, 0.6, 0.5])
    (form,) = (block.transform for block in graph_of(as_model(model, "s")).blocks if block.variable.name == "b")
    with pm.Model():
        b = PRIORS[kind](pt.constant(1.3), pt.constant(0.4))
    value, inputs = pt.vector(shape=(3 - (kind in ("zero sum", "dirichlet")),)), b.owner.inputs
    natural = form.backward(value, *inputs)
    outputs = [
        natural,
        form.forward(natural, *inputs),
        form.log_density(value, *inputs).sum(),
        pm.logp(b, natural).sum(),
    ]
    function, size = pytensor.function([value], outputs, mode=INTERPRETED), value.type.shape[0]
    for point in np.random.default_rng(0).normal(size=(4, size)):
        _, back, ours, theirs = function(point)
        slopes = (
            np.array([function(point + step)[0] - function(point - step)[0] for step in 1e-6 * np.eye(size)]) / 2e-6
        )
        # PyMC states a Dirichlet density in all of its shares but the last.
        slopes = slopes[:, :2] if kind == "dirichlet" else slopes
        assert back == pytest.approx(point)
        assert ours == pytest.approx(theirs + np.linalg.slogdet(slopes @ slopes.T)[1] / 2, abs=1e-6)


def test_a_random_width_inside_a_potential_is_refused_with_its_cure():
    controls = np.array([0.5, -0.3, 0.2, 0.9, -0.4])

    def model(as_potential):
        with pm.Model() as built:
            width = pm.HalfNormal("width", 2)
            b = pm.Flat("b", shape=6) if as_potential else pm.Normal("b", 0, width, shape=6)
            if as_potential:
                pm.Potential("population", pm.logp(pm.Normal.dist(0, width), b).sum())
            pm.Normal("controls", b[1:], 1, observed=controls)
            pm.Normal("x", pm.HalfFlat("s") + b[0], 1, observed=1.0)
        return built

    def density(s, width):
        spread = np.hypot(width, 1)
        return normal(width, 0, 2) * normal(controls[:, None], 0, spread).prod(axis=0) * normal(1, s, spread)

    with pytest.raises(bl.IntegrationError, match=r"as 'width' shrinks.*pm\.Normal"):
        bl.fit(model(as_potential=True), "s")
    found, error = bl.fit(model(as_potential=False), "s").posterior().limit()
    assert found == pytest.approx(grid_limit(density, cells(0, 40, 4000), cells(0, 12, 400)), abs=4 * error + 1e-4)
