"""Thin curved sheets, funnels and second modes, as the published workspaces have them, against exact limits."""

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, interpolate, optimize, stats

import bayeslimits as bl
from bayeslimits.inference import fit
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.inference.search.explore import explore
from bayeslimits.models.counting.data import Sample
from bayeslimits.models.counting.description import Counting
from bayeslimits.models.counting.effects import LogScale, Shift
from bayeslimits.models.parameter import Parameter
from bayeslimits.models.structure import Bin, Nuisance


def assert_right(model, exact, **options):
    likelihood = bl.fit(model, levels=[0.95], **options)
    found, error = likelihood.posterior().limit(0.95)
    assert abs(found - exact) < 4 * error < 0.02 * exact
    return likelihood


def counting(counts, samples, effects):
    """With a unit normal for each source."""
    nuisances = tuple(Nuisance(name, bl.Normal(0, 1)) for name in dict.fromkeys(effect.source for effect in effects))
    bins = tuple(Bin(f"c{i}", count) for i, count in enumerate(counts))
    return Counting(parameter=Parameter("mu"), bins=bins, samples=tuple(samples), nuisances=nuisances, effects=effects)


def factors(name, sample, log_sd, count):
    """Lognormal factors whose product has this width."""
    up = np.exp(log_sd / max(count, 1) ** 0.5)
    return tuple(LogScale(f"{name}{i}", (sample,), (1 / up,), (up,)) for i in range(count))


def limit_on_grid(values, likelihood):
    below = integrate.cumulative_simpson(likelihood, x=values, initial=0)
    return optimize.brentq(interpolate.CubicSpline(values, below / below[-1] - 0.95), values[0], values[-1])


def sheet():
    """Two million events fix the sum of two lognormal yields to 0.07%."""
    samples = [Sample(0, "signal", 1e6, signal=True), Sample(0, "b", 1e6)]
    return counting([2e6], samples, factors("s", 0, 0.1, 6) + factors("b", 1, 0.2, 6))


@pytest.mark.slow
def test_large_counts_are_sampled_on_a_straightened_sheet():
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    signal, total = 1e6 * np.exp(0.1 * nodes)[:, None], stats.gamma(2e6 + 1).ppf(stats.norm.cdf(nodes.clip(-8, 8)))

    def below(value):
        background = stats.lognorm(0.2, scale=1e6)
        return weights @ ((background.cdf(total) - background.cdf(total - value * signal)) / signal) @ weights

    exact = optimize.brentq(lambda value: below(value) / below(1e3) - 0.95, 1, 3)
    likelihood = assert_right(sheet(), exact, engine="ensemble")
    assert likelihood.joint_source.laplace.straightened.stages
    means = likelihood.posterior().draws()["posterior"]["expected_counts"]
    assert float(means.std()) == pytest.approx(2e6**0.5, rel=0.1)


@pytest.fixture(scope="module")
def straightened():
    """Five bins, whose stiff directions differ enough to need two stages."""
    rng = np.random.default_rng(0)
    yields = rng.uniform(0.5, 1.5, (5, 3)) * np.geomspace(1e6, 3e3, 5)[:, None]
    samples = [Sample(i, f"p{j}", yields[i, j], signal=not j) for i, j in np.ndindex(5, 3)]
    sizes = rng.normal(0, 0.015, (20, 1, 15)) * rng.normal([[-1], [1]], 0.3, (20, 2, 15))
    effects = tuple(LogScale(f"n{i}", tuple(range(15)), *map(tuple, np.exp(own))) for i, own in enumerate(sizes))
    laplace = explore(Density(counting(yields.sum(axis=1), samples, effects)), 20, rng)
    assert len(set(laplace.straightened._shear.stages)) > 1
    values = laplace.coarse.centre + laplace.coarse.width * np.linspace(-1, 1, 4)
    space = laplace.straightened
    near = laplace.mode_paths[0].sheet.climb(values, rng.standard_normal((20, 4)), least_gain=np.inf)
    return space, values, space.straight(values, near)


def test_climbs_along_a_sheet_reach_its_mode_from_the_priors():
    laplace = explore(Density(sheet().canonical()), 20, np.random.default_rng(0))
    path, values = laplace.mode_paths[0], np.full(12, laplace.reference)
    starts = 2 * np.random.default_rng(1).standard_normal((laplace.density.size, 12))
    before, after = (
        laplace.density.log(values[None], z[..., None])[:, 0] for z in (starts, path.sheet.climb(values, starts))
    )
    assert np.median(path.at(values).value - before) > 1e3
    assert after == pytest.approx(path.at(values).value, abs=0.2)


def test_the_shear_keeps_volumes_and_can_be_undone(straightened):
    space, values, y = straightened
    assert space.straight(values, space.transformed(values, y)) == pytest.approx(y, abs=1e-10)
    columns = [
        space.transformed(values, y + h[:, None]) - space.transformed(values, y - h[:, None])
        for h in 1e-5 * np.eye(len(y))
    ]
    jacobians = np.transpose(columns, (2, 1, 0)) / 2e-5
    assert np.abs(jacobians - np.eye(len(y))).max() > 0.01
    assert np.linalg.det(jacobians) == pytest.approx(1, abs=1e-7)


def test_forces_pass_through_the_shear(straightened):
    space, values, y = straightened
    _, by_value, gradient = space.force(values, y)

    def slope(step):
        high, low = (space.log(values[None] + s[0], (y + s[1:, None])[..., None])[:, 0] for s in (step, -step))
        return (high - low) / 2e-6

    assert np.vstack([by_value, gradient]) == pytest.approx(
        np.array([slope(step) for step in 1e-6 * np.eye(1 + len(y))]), rel=1e-4, abs=1e-3
    )


@pytest.mark.parametrize(("others", "seed"), [(0, 0), (1, 0), (8, 0), (8, 1), (8, 2)])
@pytest.mark.slow
def test_a_funnel_that_only_matters_in_the_tail_gets_its_share(others, seed):
    """A tiny sample can turn negative and be multiplied by thousands, and then hides any signal."""
    samples = [Sample(0, "signal", 30, signal=True), Sample(0, "b", 50), Sample(0, "tiny", 0.03)]
    samples += [Sample(1, "signal", 4, signal=True), Sample(1, "b", 25)]
    funnel = Shift("sign", (2,), (-0.04,), (0.04,)), LogScale("size", (2,), (0.1,), (10.0,))
    model = counting([50, 30], samples, funnel + factors("b", 4, 0.1, others))

    values, z = np.linspace(0, 12, 601), np.linspace(-6, 6, 2401)
    tiny = ((0.03 + 0.04 * z)[:, None] * 10**z).ravel()
    edges = np.arange(-500, 200, 0.05)
    prior = np.outer(stats.norm.pdf(z), stats.norm.pdf(z)).ravel()
    weights, moments = (np.histogram(tiny, edges, weights=own)[0] for own in (prior, prior * tiny))
    means = np.maximum(30 * values[:, None] + 50 + moments / (weights + 1e-300), 0)
    second = stats.poisson.pmf(30, 4 * values[:, None] + 25 * np.exp(0.1 * bool(others) * z)) @ stats.norm.pdf(z)
    assert_right(model, limit_on_grid(values, stats.poisson.pmf(50, means) @ weights * second), seed=seed)


@pytest.mark.parametrize("seed", range(3))
def test_a_second_mode_is_found_among_large_counts(seed):
    """A one-sided systematic fits the second bin at about +1.5 and -1.5, and the signal differs between the two."""
    samples = [*sheet().samples, Sample(1, "b", 1e5)]
    twin = Shift("twin", (2,), (1e4,), (1e4,)), LogScale("twin", (0,), (1 / 1.1,), (1.1,))
    model = counting([2e6, 1.15e5], samples, sheet().effects + twin)
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    signal = 1e6 * np.exp(0.1 * nodes) * 1.1 ** np.array([[-1.5], [1.5]])
    values = np.linspace(0, 4, 2001)
    likelihood = stats.lognorm(0.2, scale=1e6).pdf(2e6 - values[:, None, None] * signal).sum(axis=1) @ weights
    assert_right(model, limit_on_grid(values, likelihood), seed=seed)


def test_the_tail_of_a_chain_curve_ends_where_the_likelihood_has_gone(monkeypatch):
    """Here the coarse scan stops short of its depth, as it seems to when the chains lift the tail."""
    monkeypatch.setattr(fit, "depth_for", lambda _: 12.0)
    likelihood = bl.fit(bl.Poisson(100, 90, bl.LogNormal(1, 0.4)), engine="ensemble", rtol=0.01)
    assert likelihood.curve.reach[1] < 1e4


def test_the_mode_is_followed_to_where_a_signal_vanishes():
    """With a 22% Gaussian error on the signal, L falls as 1/mu, and the mode narrows as much."""
    samples = [Sample(0, "signal", 3, signal=True), Sample(0, "b", 10)]
    effects = (Shift("error", (0,), (-0.66,), (0.66,)), *factors("b", 1, 0.2, 10))
    laplace = explore(Density(counting([9], samples, effects)), 70, np.random.default_rng(0))
    values = np.geomspace(1e4, 1e9, 11)
    assert np.ptp(laplace.rough(values) + np.log(values)) < 0.1


@pytest.mark.parametrize(("bend", "count", "width"), [(0.5, 300, 2), (1, 300, 2), (0.3, 100, 3)])
def test_the_mode_is_followed_round_a_bend_beside_a_plateau(bend, count, width):
    """A straight stride leaves the ridge b = bend * a^2 for the plateau below it, which has a mode of its own."""
    with pm.Model() as model:
        a, b = pm.Flat("a"), pm.Flat("b")
        pm.Poisson("n", count * (1 + pm.math.exp((b - bend * a**2) / 3)), observed=2 * count)
        means = pm.math.stack([a + 0.3 * pm.Normal("t"), b, pm.Normal("v")])
        pm.Normal("others", means, [width, 6 * width, 1], observed=[1, 2, 0])
    values, across = np.linspace(-25, 25, 5001), np.linspace(-4, 4, 401)
    along = stats.norm.pdf(across + bend * values[:, None] ** 2, 2, 6 * width)
    likelihood = along @ stats.poisson.pmf(2 * count, count * (1 + np.exp(across / 3)))
    likelihood *= stats.norm.pdf(values, 1, np.hypot(width, 0.3))
    cdf = integrate.cumulative_trapezoid(likelihood, values, initial=0)
    found = bl.fit(model, "a").posterior().upper_limit(0.999)
    assert found == pytest.approx(np.interp(0.999, cdf / cdf[-1], values), rel=1e-3)
