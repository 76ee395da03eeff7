"""Surfaces against closed forms and plain grids."""

import math
from dataclasses import replace
from itertools import product

import numpy as np
import pymc as pm
import pytest
from hard_models import PAIR_KINDS, draw
from hard_models.judge import judge
from scipy import special, stats

import bayeslimits as bl
from bayeslimits.inference.surface import charting
from bayeslimits.inference.surface.integrals import PlaneIntegrals

MEAN, COVARIANCE = np.array([1.0, -2.0]), np.array([[1.0, 1.2], [1.2, 4.0]])


@pytest.fixture(scope="module")
def gaussian():
    """Three unit Gaussian nuisances, which add to the data's covariance."""
    mixing = np.array([[0.5, 0.2, 0.0], [0.6, 0.0, 1.0]])
    with pm.Model() as model:
        means = pm.math.stack([pm.Normal("a", 0, 2), pm.Flat("b")]) + mixing @ pm.Normal("z", shape=3)
        pm.MvNormal("data", means, COVARIANCE - mixing @ mixing.T, observed=MEAN)
    return bl.fit(model, poi=["a", "b"])


def assert_gaussian(posterior, precision):
    """The posterior is that of a Gaussian prior about zero with this precision."""
    covariance = np.linalg.inv(np.linalg.inv(COVARIANCE) + precision)
    mean, sd = covariance @ np.linalg.solve(COVARIANCE, MEAN), np.sqrt(np.diagonal(covariance))
    region, area = posterior.region(0.9), math.pi * stats.chi2(2).ppf(0.9) * math.sqrt(np.linalg.det(covariance))
    assert abs(region.area - area) < 3 * region.area_error < 0.02 * area
    assert (region.pieces, region.holes) == (1, 0)
    for axis in (0, 1):
        limit = posterior.marginal(axis).upper_limit(0.95)
        assert limit == pytest.approx(stats.norm(mean[axis], sd[axis]).ppf(0.95), abs=3e-3 * sd[axis])
    assert posterior.correlation()[0] == pytest.approx(covariance[0, 1] / sd.prod(), abs=3e-3)
    assert posterior.pdf(*mean) == pytest.approx(stats.multivariate_normal(mean, covariance).pdf(mean), rel=3e-3)
    assert posterior.level_of(*(mean + np.linalg.cholesky(covariance)[:, 0])) == pytest.approx(0.3935, abs=3e-3)


@pytest.mark.parametrize(
    ("prior", "precision"),
    [
        (None, [[0.25, 0], [0, 0]]),
        ("flat", [[0, 0], [0, 0]]),
        ({"a": "flat", "b": "normal:0,0.01"}, [[0, 0], [0, 1e4]]),
        ("joint:exp(-(a-b)^2/2)", [[1, -1], [-1, 1]]),
        (stats.multivariate_normal([0, 0], [[2, -1], [-1, 1]]), [[1, 1], [1, 2]]),
    ],
)
def test_any_prior_applies_afterwards(gaussian, prior, precision):
    assert_gaussian(gaussian.posterior(prior), np.array(precision))


def test_the_r_function_and_the_profile(gaussian):
    exact = stats.multivariate_normal(MEAN, COVARIANCE)
    assert gaussian.r(2, 1) == pytest.approx(exact.pdf([2, 1]) / exact.pdf([0, 0]), rel=5e-3)
    assert gaussian.log(2, 1, profile=True) == pytest.approx(exact.logpdf([2, 1]) - exact.logpdf(MEAN), abs=5e-3)
    assert gaussian.estimate == pytest.approx(MEAN, abs=0.02)


def test_draws_hold_both_parameters_and_the_nuisances(gaussian):
    draws = gaussian.posterior({"a": "flat", "b": "normal:0,2"}).draws()["posterior"]
    assert set(draws.data_vars) == {"a", "b", "z"}
    assert float(draws["b"].mean()) == pytest.approx(-1, abs=0.15)


@pytest.mark.slow
def test_saved_surfaces_multiply(gaussian, tmp_path):
    gaussian.save(tmp_path / "one.nc")
    opened = bl.open_result(tmp_path / "one.nc")
    assert opened.posterior().region().area == pytest.approx(gaussian.posterior().region().area, rel=1e-4)
    both = bl.combine([opened, gaussian], independent="*", priors=["flat"])
    assert both.posterior().marginal("b").sd() == pytest.approx(math.sqrt(2), rel=3e-3)


def test_a_prior_beyond_the_surface_is_refused(gaussian):
    with pytest.raises(bl.NoAnswerError):
        gaussian.posterior({"a": "normal:30,0.5"}).region()


def test_a_surface_that_lacks_an_island_is_refused(monkeypatch):
    exact = charting.exact_heights

    def without_one(plane, points, efforts):
        found = exact(plane, points, efforts)
        found.values[:] -= 30 / (1 + np.exp(4 * points[0]))
        return found

    with pm.Model() as model:
        pm.Normal("data", pm.math.stack([pm.Flat("a") ** 2, pm.Flat("b")]), 1, observed=[9, 0])
    assert bl.fit(model, ["a", "b"], levels=[0.9]).posterior().region(0.9).pieces == 2
    monkeypatch.setattr(charting, "exact_heights", without_one)
    with pytest.raises(bl.IntegrationError, match="lacks a part"):
        bl.fit(model, ["a", "b"], levels=[0.9])


def test_sides_that_are_too_rough_to_disagree_are_no_check(monkeypatch):
    precise = charting.run_engine

    def rough(*arguments):
        fit = precise(*arguments)
        return replace(fit, curve=replace(fit.curve, errors=fit.curve.errors + 1))

    with pm.Model() as model:
        pm.Normal("data", pm.math.stack([pm.Flat("a"), pm.Flat("b")]), 1, observed=[1, 0])
    monkeypatch.setattr(charting, "run_engine", rough)
    with pytest.raises(bl.IntegrationError, match="could check the surface: its curve stays too uncertain"):
        bl.fit(model, ["a", "b"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "seed"),
    [*product(PAIR_KINDS, range(2)), *product(["banana"], [244663689, 629261845, 78481647]), ("ring", 244663883)],
)
def test_a_hard_model_is_right(kind, seed):
    """One banana runs out of its first grid, and two bend sharply. The ring's errors cancel in its limits."""
    case = draw(seed, kind)
    verdict = judge(case, case.truth())
    assert verdict.outcome == "right", f"{case.name}: {verdict.detail}"


@pytest.mark.slow
def test_the_stated_errors_hold_where_a_mode_splits_in_two():
    """The nuisance has one mode on the ring, a shoulder just inside it, and two modes further in."""

    def residual(a, b, z):
        return 10 * (a**2 + b**2 - 4) + 0.22 * (z - 0.3) ** 2

    with pm.Model() as model:
        pm.Normal("data", residual(pm.Flat("a"), pm.Flat("b"), pm.Normal("z")), 1, observed=0)
    surface, z = bl.fit(model, ["a", "b"], levels=[0.9], rtol=0.003), np.linspace(-9, 9, 1001)
    angles, radii = np.random.default_rng(0).uniform([0, 1.94], [2 * np.pi, 2.04], (1000, 2)).T
    points = radii * np.array([np.cos(angles), np.sin(angles)])
    misses = surface.sheet(points) - special.logsumexp(-(residual(*points[..., None], z) ** 2 + z**2) / 2, axis=1)
    scatter = surface.sheet.scatter_at(points)
    errors = np.hypot(surface.sheet.error_at(points), np.linalg.norm(scatter - scatter.mean(axis=0), axis=1))
    assert np.quantile(np.abs(misses - misses.mean()) / errors, 0.99) < 3
    assert surface.diagnostics["pareto_k"] < 0.5


def test_weights_with_a_heavy_tail_are_refused(monkeypatch):
    with pm.Model() as model:
        pm.Normal("data", pm.math.stack([pm.Flat("a"), pm.Flat("b")]) + pm.Normal("z", shape=2), 1, observed=[0, 0])
    frames = PlaneIntegrals._frames

    def too_narrow(self, modes):
        centres, roots = frames(self, modes)
        return centres, 30 * roots

    monkeypatch.setattr(PlaneIntegrals, "_frames", too_narrow)
    monkeypatch.setattr(charting, "_BUDGET", 1)
    with pytest.raises(bl.IntegrationError, match="Pareto k"):
        bl.fit(model, ["a", "b"], levels=[0.9])


def test_one_nuisance_is_integrated_between_two_close_walls(tmp_path):
    """With no events the two means are independent unit exponentials, and b is linear in them."""
    (path := tmp_path / "wedge.yaml").write_text(
        "parameters: {a: {range: [-inf, inf]}, b: {range: [-inf, inf]}}\nchannels:\n"
        "  x: {observed: 0, signal: {formula: 'a + b'}, backgrounds: {all: 0.5}}\n"
        "  y: {observed: 0, signal: {formula: 'b - a'}, backgrounds: {all: 1.3}}\n"
    )
    limit = bl.fit(bl.load(path, poi="b")).posterior().lower_limit(0.95)
    assert limit == pytest.approx((stats.gamma(2).ppf(0.05) - 1.8) / 2, abs=1e-5)
