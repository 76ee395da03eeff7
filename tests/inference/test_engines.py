"""Properties that hold for any model, and the engines against each other and against their own errors."""

import json
from dataclasses import replace

import numpy as np
import pytest
from exact import flat_limit, grid
from random_models import random_experiment
from scipy import integrate, stats

import bayeslimits as bl
from bayeslimits.inference.logdensity import per_bin


def limit(model, level=0.95, **options):
    return bl.fit(model, levels=[level], **options).posterior().limit(level)


def assert_agree(first, second):
    assert first[0] == pytest.approx(second[0], abs=4 * np.hypot(first[1], second[1]))


@pytest.mark.parametrize("seed", range(6))
def test_limits_rise_with_the_level_and_scale_with_the_unit(seed):
    posterior = bl.fit(random_experiment(seed)).posterior()
    assert np.all(np.diff([posterior.upper_limit(level) for level in (0.5, 0.68, 0.9, 0.99)]) > 0)
    assert_agree(np.array(limit(random_experiment(seed, unit=1e40))) * 1e40, posterior.limit())


@pytest.mark.parametrize("seed", range(6))
def test_channel_order_and_split_channels_do_not_matter(seed):
    model = random_experiment(seed)
    assert_agree(limit(replace(model, channels=model.channels[::-1])), limit(model))
    whole = bl.Channel("whole", 7, 2.0, {"other": 4.0})
    parts = [bl.Channel("part", 6, 0.5, {"other": 1.0}), bl.Channel("rest", 1, 1.5, {"other": 3.0})]
    assert_agree(*(limit(replace(model, channels=[*model.channels, *more])) for more in ([whole], parts)))


@pytest.mark.parametrize(("engine", "seed"), [("nuts", 0), ("ensemble", 0), ("ensemble", 1), ("ensemble", 2)])
def test_engines_agree(engine, seed):
    model = random_experiment(seed)
    assert_agree(limit(model, engine=engine, rtol=3e-3), limit(model, engine="integrate"))


def test_nuts_is_right_in_any_unit():
    model = bl.Poisson(3, bl.LogNormal(3.2, 0.5), 1e45)
    assert_agree(limit(model, engine="nuts", rtol=3e-3), (flat_limit(3, model.background, 1e45, 0.95), 0))


def test_nuts_follows_a_likelihood_that_vanishes_at_zero():
    found, error = limit(bl.Poisson(6), engine="nuts")
    assert abs(found - stats.gamma(7).ppf(0.95)) < 3 * error < 0.1


def test_chains_follow_a_prior_into_the_tail():
    model, far = random_experiment(1), ["normal:25,1"]
    assert_agree(limit(model, engine="ensemble", priors=far), limit(model, engine="integrate", priors=far))


def many_factors(count):
    """Equal lognormal factors on signal and background multiply into one each, so the exact limit is known."""
    sizes = [np.sqrt((1 + total**2) ** (1 / count) - 1) for total in (0.3, 0.4)]
    systematics = [
        bl.Systematic(f"{part}{i}", {f"c/{part}": size})
        for i in range(count)
        for part, size in zip(("signal", "b"), sizes, strict=True)
    ]
    model = bl.Experiment([bl.Channel("c", 9, 1.0, {"b": 6.0})], systematics)
    return model, flat_limit(9, bl.LogNormal(6, 2.4), bl.LogNormal(1, 0.3), 0.95)


@pytest.mark.parametrize(("engine", "seeds", "rtol"), [("integrate", 30, 1e-3), ("ensemble", 24, 1e-2)])
@pytest.mark.slow
def test_errors_are_honest(engine, seeds, rtol):
    model, exact = many_factors(8)
    limits, errors = np.array([limit(model, engine=engine, seed=seed, rtol=rtol) for seed in range(seeds)]).T
    assert np.all(errors < rtol * limits)
    assert np.sqrt(np.mean(((limits - exact) / errors) ** 2)) < 1.5


def test_a_seed_repeats_exactly():
    model = random_experiment(2)
    assert limit(model, seed=5) == limit(model, seed=5) != limit(model, seed=6)


def test_a_free_normalisation_with_a_control_region_is_a_sideband():
    channels = [bl.Channel("search", 2, 1.0, {"b": 1.0}), bl.Channel("control", 0, 0.0, {"b": 4.0})]
    for lower in (0.0, -np.inf):
        model = bl.Experiment(channels, normalisations=[bl.Normalisation("scale", ["*/b"], lower=lower)])
        assert limit(model)[0] == pytest.approx(flat_limit(2, bl.Sideband(0, 4), 1.0, 0.95), rel=1e-6)


def test_free_factors_that_nothing_separates_are_refused():
    factors = [bl.Normalisation(name, ["*/b"]) for name in ("first", "second")]
    with pytest.raises(bl.IntegrationError, match="cannot be integrated out"):
        bl.fit(bl.Experiment([bl.Channel("c", 5, 1.0, {"b": 4.0})], normalisations=factors))


def limit_of_independent_channels(channels, upper):
    x = np.linspace(0, upper, 801)
    log_l = 0
    for channel in channels:
        b, weights = grid(channel.backgrounds["b"], step=0.1)
        log_l = log_l + np.log(stats.poisson.pmf(channel.observed, b + x[:, None] * channel.signal) @ weights)
    below = integrate.cumulative_simpson(np.exp(log_l - log_l.max()), x=x, initial=0)
    return np.interp(0.95, below / below[-1], x)


@pytest.mark.parametrize("engine", ["integrate", "ensemble"])
def test_backgrounds_of_a_simplified_likelihood_stay_non_negative(tmp_path, engine):
    numbers = {"observed": [0, 2, 1, 0], "background": [0.5, 1.0, 2.0, 0.3], "signal": [1.0, 0.5, 0.7, 0.2]}
    (path := tmp_path / "likelihood.json").write_text(json.dumps(numbers | {"covariance": np.eye(4).tolist()}))
    channels = [bl.Channel("", n, s, {"b": bl.Normal(b, 1)}) for n, b, s in zip(*numbers.values(), strict=True)]
    assert_agree(
        limit(bl.load(path), engine=engine, rtol=1e-3 if engine == "integrate" else 3e-3),
        (limit_of_independent_channels(channels, 15), 1e-4),
    )


def wide_experiment(count, systematics=(), signal=float):
    rng = np.random.default_rng(count)
    means = 10 ** rng.uniform(0, 2, count)
    shapes = [bl.LogNormal, bl.Gamma, bl.Normal]
    channels = [
        bl.Channel(f"c{i}", int(rng.poisson(b)), signal(0.3 * b**0.5), {"b": shapes[i % 3](b, 0.2 * b)})
        for i, b in enumerate(means)
    ]
    return bl.Experiment(channels, systematics)


def test_hundreds_of_channels_are_integrated_bin_by_bin():
    model = wide_experiment(150)
    likelihood = bl.fit(model)
    assert likelihood.joint_source.laplace.is_collapsed
    assert_agree(likelihood.posterior().limit(), (limit_of_independent_channels(model.channels, 3), 1e-5))


def test_bin_by_bin_equals_all_at_once(monkeypatch):
    shared = [bl.Systematic("all", {"*/*": 0.02}), bl.Systematic("some", {"*1/b": (0.9, 1.15)})]
    model = wide_experiment(64, shared, signal=lambda s: bl.LogNormal(s, s / 10) if s > 0.33 else s)
    monkeypatch.setattr(per_bin, "_FEWEST_LOCAL", 50)
    first = bl.fit(model, levels=[0.95])
    monkeypatch.setattr(per_bin, "_FEWEST_LOCAL", 5000)
    second = bl.fit(model, levels=[0.95])
    assert first.joint_source.laplace.is_collapsed
    assert not second.joint_source.laplace.is_collapsed
    assert_agree(first.posterior().limit(), second.posterior().limit())
    one, other = (own.posterior().draws(draws=500)["posterior"]["nuisances"] for own in (first, second))
    spread = other.std(["chain", "draw"])
    assert float(abs((one.mean(["chain", "draw"]) - other.mean(["chain", "draw"])) / spread).max()) < 0.2
    assert (one.std(["chain", "draw"]) / spread).values == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("engine", ["integrate", "ensemble"])
def test_draws_are_joint(engine):
    n, background = 12, bl.LogNormal(6, 2)
    draws = bl.fit(bl.Poisson(n, background), engine=engine, rtol=0.01).posterior().draws()["posterior"]
    x, (b, weights) = np.linspace(0, 40, 2001)[:, None], grid(background)
    joint = stats.poisson.pmf(n, x + b) * weights
    exact = np.cov([np.ravel(x + 0 * b), np.ravel(b + 0 * x)], aweights=joint.ravel())
    assert np.cov(draws["mu"].values.ravel(), draws["nuisances"].values.ravel()) == pytest.approx(exact, rel=0.2)
