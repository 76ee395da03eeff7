"""However a PyMC model bounds a variable, the bound holds: for the parameter, and for a nuisance."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from plain_grid import cells, grid_limit, normal, poisson
from pymc.distributions import transforms
from scipy import stats

import bayeslimits as bl


class AboveOne(transforms.Transform):
    name = "above_one"

    def forward(self, value, *inputs):
        return pt.log(value - 1)

    def backward(self, value, *inputs):
        return 1 + pt.exp(value)

    def log_jac_det(self, value, *inputs):
        return value


class Folded(AboveOne):
    def backward(self, value, *inputs):
        return value**2


def transformed(transform):
    return lambda name: pm.Normal(name, 0.5, 2, default_transform=transform)


def walled(is_allowed, penalty=-np.inf):
    def build(name):
        variable = pm.Normal(name, 0.5, 2)
        pm.Potential("wall", pt.switch(is_allowed(variable), 0, penalty))
        return variable

    return build


def flat_with_potential(name):
    variable = pm.Flat(name, initval=1.0)
    pm.Potential("constraint", 2 * pt.log(variable) - 2 * variable)
    return variable


WIDE, GAMMA = stats.norm(0.5, 2).pdf, stats.gamma(3, scale=0.5).pdf
BOUNDED = {
    "interval": (transformed(transforms.Interval(-1, 2)), WIDE, -1, 2),
    "ceiling": (transformed(transforms.Interval(None, -1)), WIDE, -14, -1),
    "log": (transformed(transforms.log), WIDE, 0, 14),
    "softplus": (transformed(transforms.log_exp_m1), WIDE, 0, 14),
    "logodds": (transformed(transforms.logodds), WIDE, 0, 1),
    "circular": (transformed(transforms.circular), WIDE, -np.pi, np.pi),
    "user-defined": (transformed(AboveOne()), WIDE, 1, 14),
    "chained": (lambda name: pm.Gamma(name, 3, 2, transform=transforms.Interval(0, 1)), GAMMA, 1, np.e),
    "wider than the support": (
        lambda name: pm.Gamma(name, 3, 2, default_transform=transforms.Interval(-5, 2)), GAMMA, 0, 2,
    ),
    "truncated": (lambda name: pm.Truncated(name, pm.Gamma.dist(3, 2), 1, 4), GAMMA, 1, 4),
    "truncated normal": (lambda name: pm.Truncated(name, pm.Normal.dist(0.5, 2), lower=1), WIDE, 1, 14),
    "no transform": (lambda name: pm.Gamma(name, 3, 2, default_transform=None), GAMMA, 0, 14),
    "uniform without a transform": (lambda name: pm.Uniform(name, 1, 3, default_transform=None), np.ones_like, 1, 3),
    "wall": (walled(lambda x: x > 0), WIDE, 0, 14),
    "penalty": (walled(lambda x: x > 0, -1e6), WIDE, 0, 14),
    "two walls away from the start": (walled(lambda x: (x >= 1.5) & (x <= 2.5)), WIDE, 1.5, 2.5),
    "potential": (flat_with_potential, GAMMA, 0, 14),
    "own density": (
        lambda name: pm.CustomDist(name, logp=lambda x: 2 * pt.log(x) - 2 * x, initval=1.0), GAMMA, 0, 14,
    ),
    "von Mises": (lambda name: pm.VonMises(name, 3, 2), stats.vonmises(2, 3).pdf, -np.pi, np.pi),
    "pareto": (lambda name: pm.Pareto(name, 6, 1.5), stats.pareto(6, scale=1.5).pdf, 1.5, 14),
}  # fmt: skip


def limit(model, prior=None, **options):
    return bl.fit(model, "s", **options).posterior(prior).upper_limit(0.95)


@pytest.mark.parametrize("kind", BOUNDED)
def test_a_bounded_parameter(kind):
    build, prior, lower, upper = BOUNDED[kind]
    with pm.Model() as model:
        pm.Normal("x", build("s"), 1, observed=-2.0)
    right = grid_limit(lambda s: prior(s) * normal(-2, s), cells(lower, upper, 2000))
    assert limit(model) == pytest.approx(right, rel=2e-4)


@pytest.mark.parametrize("kind", [kind for kind in BOUNDED if kind != "von Mises"])
def test_a_bounded_nuisance(kind):
    build, prior, lower, upper = BOUNDED[kind]
    with pm.Model() as model:
        pm.Normal("x", pm.HalfFlat("s") + build("b"), 1, observed=2.0)
    right = grid_limit(lambda s, b: prior(b) * normal(2, s + b), cells(0, 20, 800), cells(lower, upper, 1000))
    assert limit(model) == pytest.approx(right, rel=2e-4)


@pytest.mark.parametrize("kind", ["log", "wall", "user-defined"])
def test_a_bound_holds_under_any_other_prior(kind):
    build, _, lower, _ = BOUNDED[kind]
    with pm.Model() as model:
        pm.Normal("x", build("s"), 1, observed=-2.0)
    likelihood = bl.fit(model, "s")
    assert likelihood.parameter.lower == lower
    right = stats.truncnorm(lower + 2, np.inf, loc=-2).ppf(0.95)
    assert likelihood.posterior("flat").upper_limit(0.95) == pytest.approx(right, rel=1e-6)


def test_an_angle_whose_peak_lies_at_the_cut():
    with pm.Model() as model:
        pm.Poisson("n", pm.HalfFlat("s") * (1 + 0.5 * pt.sin(pm.VonMises("p", 3.1, 4))) + 2, observed=3)

    def density(s, p):
        return np.exp(4 * np.cos(p - 3.1)) * poisson(3, s * (1 + 0.5 * np.sin(p)) + 2)

    assert limit(model) == pytest.approx(grid_limit(density, cells(0, 50), cells(-np.pi, np.pi)), rel=2e-4)


def test_a_wall_on_each_element_of_a_vector():
    with pm.Model() as model:
        b = pm.Normal("b", [0.5, 1.0], 1)
        pm.Potential("wall", pt.switch(b < np.array([0, 0.5]), -np.inf, 0).sum())
        pm.Poisson("n", pm.HalfFlat("s") + b, observed=[2, 1])

    def density(s, a, b):
        return normal(a, 0.5) * poisson(2, s + a) * (normal(b, 1) * poisson(1, s + b))

    right = grid_limit(density, cells(0, 12), cells(0, 7, 300), cells(0.5, 7.5, 300))
    assert limit(model) == pytest.approx(right, rel=2e-4)


def test_a_censored_nuisance_keeps_the_probability_at_its_bound():
    with pm.Model() as model:
        pm.Poisson("n", pm.HalfFlat("s") + pm.Censored("b", pm.Normal.dist(0.5, 2), 0, None), observed=3)
    right = grid_limit(lambda s, b: normal(b, 0.5, 2) * poisson(3, s + b.clip(0)), cells(0, 25), cells(-12, 12))
    assert limit(model) == pytest.approx(right, rel=2e-4)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda name: pm.Censored(name, pm.Normal.dist(0.5, 2), 0, None), "'s' is censored.*pm.Truncated"),
        (transformed(Folded()), "Folded of 's' is not one to one"),
        (lambda name: pm.Gamma(name, 3, 2, default_transform=transforms.Interval(-5, -2)), "leaves none"),
    ],
)
def test_bounds_that_are_refused(build, cause):
    with pm.Model() as model:
        pm.Normal("x", build("s"), 1, observed=-2.0)
    with pytest.raises(bl.InputError, match=cause):
        limit(model)
