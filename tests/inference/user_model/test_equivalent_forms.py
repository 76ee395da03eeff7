"""Ways to write one likelihood give the same answer, for about the same work."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import bayeslimits as bl
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.inference.logdensity.user_model.stacking import stacked
from bayeslimits.inference.toys.generate import simulator_of
from bayeslimits.models.pymc.statement import Statement

COUNTS, BACKGROUNDS = np.array([3, 7, 4, 0, 6, 5, 9, 2]), np.linspace(3, 6, 8)


def channels(as_vectors):
    with pm.Model() as model:
        signal = pm.HalfFlat("s") * pm.LogNormal("flux", 0, 0.1)
        if as_vectors:
            pm.Poisson("n", signal + pm.Gamma("b", mu=BACKGROUNDS, sigma=1), observed=COUNTS)
        for i in range(0 if as_vectors else len(COUNTS)):
            pm.Poisson(f"n{i}", signal + pm.Gamma(f"b{i}", mu=BACKGROUNDS[i], sigma=1), observed=COUNTS[i])
    return bl.from_pymc(model, "s")


def test_many_single_numbers_cost_what_vectors_do():
    loop, vectors = bl.fit(channels(False)), bl.fit(channels(True))
    assert loop.posterior().upper_limit(0.95) == pytest.approx(vectors.posterior().upper_limit(0.95), rel=3e-3)
    assert Density(loop.model).overhead < 1.3 * Density(vectors.model).overhead
    draws, reference = (own.posterior().draws()["posterior"] for own in (loop, vectors))
    means = [float(draws[f"b{i}"].mean()) for i in range(len(COUNTS))]
    assert means == pytest.approx(reference["b"].mean(["chain", "draw"]).values, abs=0.15)
    assert "b7" in loop.model.to_pymc("flat").named_vars


def test_a_toy_of_single_numbers_is_that_of_the_vectors():
    truth = {"s": 1.3, "flux": 1.1}
    loop = channels(False).asimov(truth | {f"b{i}": 1.2 * b for i, b in enumerate(BACKGROUNDS)})
    vectors = channels(True).asimov(truth | {"b": 1.2 * BACKGROUNDS})
    limits = [bl.fit(own).posterior().upper_limit(0.95) for own in (loop, vectors)]
    assert limits[0] == pytest.approx(limits[1], rel=3e-3)
    assert len(simulator_of(loop).toys(0.0, 5, np.random.default_rng(0), from_priors=False)) == 5


def test_stacking_keeps_the_density():
    """Sums, picks, hierarchies, walls, starting values and numbers that serve twice, against PyMC itself."""
    with pm.Model() as model:
        s, level, table = pm.HalfNormal("s"), pm.Normal("level"), pm.Normal("table", shape=4)
        data = pm.Data("data", [1.0, 2.0, 0.5, 3.0])
        children = [pm.Normal(f"c{i}", level, 1 + i) for i in range(4)]
        cut = [pm.TruncatedNormal(f"t{i}", 1, 0.5, lower=0, upper=[np.inf, 3][i % 2]) for i in range(4)]
        started = [pm.Uniform(f"u{i}", 0, 2 + i, initval=0.5) for i in range(4)]
        for i in range(4):
            pm.Normal(f"x{i}", s * cut[i] + children[3 - i] ** 2 + table[i] * started[0], data[i], observed=0.3 * i)
            pm.Potential(f"p{i}", -((children[i] - started[i]) ** 2) / (1 + i))
        pm.Potential("wall", pt.switch(started[1] < 2.9, 0, -np.inf))
        pm.Poisson("total", sum(cut) + cut[0] + s + pt.stack([*started, level**2]).sum(), observed=7)
        pm.Normal("vector", pt.stack(children[::-1]), 2, observed=np.arange(4.0))
    vectors = stacked(Statement(model, s, foreign=True)).model
    assert (len(model.basic_RVs), len(vectors.basic_RVs)) == (21, 12)
    rng = np.random.default_rng(0)
    point = {own.name: rng.uniform(0.2, 1.5, own.type.shape) for own in model.free_RVs}
    members = {own.name: getattr(own.tag, "bayeslimits_members", None) for own in vectors.free_RVs}
    together = {name: np.array([point[x] for x in own]) if own else point[name] for name, own in members.items()}
    heights = []
    for each, values in ((model, point), (vectors, together)):
        plain = pm.model.transform.conditioning.remove_value_transforms(pm.model.fgraph.clone_model(unstarted(each)))
        heights.append(plain.compile_logp(mode="FAST_COMPILE")(values))
    assert heights[0] == pytest.approx(heights[1], rel=1e-12)


def unstarted(model):
    model.rvs_to_initial_values = dict.fromkeys(model.rvs_to_initial_values)
    return model


def test_a_table_over_many_events_gives_the_limit_of_its_formula():
    events, rows = np.random.default_rng(0).uniform(0, 100, 150), np.linspace(-8, 8, 401)
    limits = []
    for bell in (lambda x: pt.exp(-(x**2) / 2), lambda x: pt.interp(x, rows, np.exp(-(rows**2) / 2))):
        with pm.Model() as model:
            s, place = pm.HalfFlat("s"), pm.Normal("place", 50, 2)
            pm.Potential("events", pt.log(s * bell((events - place) / 2) / 5.01326 + 2).sum() - s)
        limits.append(bl.fit(model, poi="s").posterior().upper_limit(0.95))
    assert limits[0] == pytest.approx(limits[1], rel=2e-3)


def test_a_narrow_bump_in_a_table_is_found():
    rows = np.linspace(0, 1, 2001)
    table = np.exp(-(((rows - 0.2) / 0.05) ** 2)) / 5 + (np.abs(rows - 0.7315) < 1e-4)
    with pm.Model() as model:
        pm.Poisson("n", pm.Uniform("s", 0, 60) * pt.interp(pm.Uniform("x", 0, 1), rows, table) + 1, observed=40)
    s, x = np.linspace(0, 60, 601), np.linspace(0.7305, 0.7325, 2001)
    wide = np.linspace(0, 0.7, 2001)
    means = [s[:, None] * np.interp(own, rows, table) + 1 for own in (x, wide)]
    density = sum(np.trapezoid(own**40 * np.exp(-own), at) for own, at in zip(means, (x, wide), strict=True))
    below = np.cumsum(np.append(0, density[1:] + density[:-1]))
    found = bl.fit(model, poi="s").posterior().lower_limit(0.9)
    assert found == pytest.approx(np.interp(0.1 * below[-1], below, s), rel=1e-3)
