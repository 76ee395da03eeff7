"""Toys, and the studies that rest on them, for models with spectra."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
from scipy import optimize, stats

import bayeslimits as bl
from bayeslimits.cli import main
from bayeslimits.inference.toys.generate import simulator_of
from bayeslimits.inference.toys.interval_rules import IntervalRule, fitted_for
from bayeslimits.inference.toys.spectrum_batch import SpectrumBatch

EVENTS = np.array([3.1, 8.7, 15.2, 21.9, 30.4, 38.8, 47.3, 51.1, 66.0, 72.5, 93.4])
PEAK = {"gaussian": {"mean": 50, "sigma": 2}}


def search(events=EVENTS, b=None, signal=PEAK, **more):
    spectrum = bl.Spectrum("a", (0, 100), events, bl.Component("mu * eff", signal), {"b": bl.Component("b")}, **more)
    return bl.Spectra([spectrum], {"eff": bl.LogNormal(1, 0.15), "b": b or bl.Gamma(10, 2)}, levels=(0.9,))


def in_partitions(size=30):
    table = {"partition": [f"p{i}" for i in range(size)], "share": np.linspace(0, 2 / size, size)}
    signal = bl.Component("mu * share * eff", {"gaussian": {"mean": "50 + shift", "sigma": 2}})
    own = {"shift": bl.Normal(0, 0.3), "eff": bl.Normal(1, 0.1)}
    spectrum = bl.Spectrum(
        "a", (0, 100), None, signal, {"b": bl.Component("b * share")}, partitions=table, nuisances=own
    )
    control = bl.Channel("control", 21, backgrounds={"b": bl.Formula("2 * b", ("b",))})
    return bl.Spectra([spectrum], {"b": bl.Gamma(10, 3)}, channels=[control]).canonical()


def as_pymc():
    with pm.Model() as model:
        x, mu = pm.Data("x", EVENTS), pm.HalfFlat("mu")
        signal = mu * pm.LogNormal("eff", bl.LogNormal(1, 0.15).log_mean, bl.LogNormal(1, 0.15).log_sd)
        b = pm.Gamma("b", mu=10, sigma=2)
        rate = signal * pm.math.exp(pm.logp(pm.Normal.dist(50, 2), x)) + b / 100
        pm.Potential("events", pm.math.log(rate).sum() - signal - b)

    def simulate(truth, rng):
        peak = rng.normal(50, 2, rng.poisson(truth["mu"] * truth["eff"]))
        return {"x": np.append(peak, rng.uniform(0, 100, rng.poisson(truth["b"])))}

    return bl.from_pymc(model, "mu", simulate=simulate)


def test_a_pymc_model_gives_the_same_limit():
    own, other = (bl.fit(model).posterior("flat").upper_limit(0.9) for model in (search(), as_pymc()))
    assert own == pytest.approx(other, rel=1e-5)


@pytest.mark.slow
def test_a_pymc_model_gives_the_same_expected_limits():
    options = {"priors": ["flat"], "levels": [0.9], "workers": 1}
    (own,), (other,) = (bl.studies.expected_limits(model, **options) for model in (search(), as_pymc()))
    assert np.all(np.abs(np.subtract(own.expected, other.expected)) < 3 * np.hypot(own.errors, other.errors))
    assert np.hypot(own.errors[2], other.errors[2]) < 0.04 * own.median


def test_toys_follow_the_rates_in_each_partition():
    simulator = simulator_of(in_partitions(3))
    toys = simulator.toys(6.0, 400, np.random.default_rng(1), from_priors=False)
    spectra = [toys.model(simulator.model, i).spectra[0] for i in range(len(toys))]
    x, places = (np.concatenate([getattr(own, name) for own in spectra]) for name in ("events", "places"))
    assert np.bincount(places) / 400 == pytest.approx([0, 16 / 3, 32 / 3], rel=0.06)
    assert stats.kstest(x, lambda x: (6 * stats.norm.cdf(x, 50, 2) + x / 10) / 16).pvalue > 1e-3
    assert toys.observed[0].mean() == pytest.approx(20, rel=0.04)


@pytest.mark.parametrize(("prior", "value"), [("flat", 0.0), ("jeffreys", 4.0)])
def test_a_batch_agrees_with_full_fits(prior, value):
    simulator, rng = simulator_of(in_partitions()), np.random.default_rng(2)
    toys, rule = (
        simulator.toys(value, 20, rng, from_priors=not value),
        IntervalRule("upper", 0.9, simulator.model.prior(prior)),
    )
    with np.errstate(all="ignore"):
        ends, sound = SpectrumBatch(simulator.model, toys, False, rng).read([rule])
    assert sound.all()
    for i in np.argsort(ends[0, 1])[[0, 10, -1]]:
        assert ends[0, 1, i] == pytest.approx(
            rule.of(fitted_for(toys.model(simulator.model, i), [rule], 1))[1], rel=0.01
        )


def test_a_spectrum_without_a_shape_has_the_bands_of_a_count():
    spectrum = bl.Spectrum("a", (0, 1), None, bl.Component(1), {"b": bl.Component(3)})
    (found,) = bl.studies.expected_limits(bl.Spectra([spectrum]), workers=1)
    (exact,) = bl.studies.expected_limits(bl.Poisson(None, 3))
    assert found.expected[:4] == pytest.approx(exact.expected[:4], rel=1e-6)


def test_a_blind_window_is_unread_and_its_background_comes_from_the_sidebands():
    free = bl.Uniform(0, 100)
    blind, stuffed = (search(own, free, blind=(40, 60)).canonical() for own in (EVENTS, [*EVENTS, 49, 50, 50.5]))
    assert blind == stuffed
    with pytest.raises(bl.InputError, match=r"blind in \[40, 60\]"):
        bl.fit(blind)
    (found,) = bl.studies.expected_limits(blind, toys=50, workers=1)
    assert [(own.value, own.origin) for own in found.free_factors] == [(pytest.approx(9 / 0.8, rel=1e-3), "sidebands")]
    ((start, stop),) = search().blinded().spectra[0].blind
    assert (start, stop) == pytest.approx(stats.norm.ppf([1e-4, 1 - 1e-4], 50, 2))
    with pytest.raises(bl.NotApplicableError, match="--assume 'b="):
        bl.studies.expected_limits(search(None, free), workers=1)


def test_coverage_fits_the_background_together_with_the_signal():
    model = search([*EVENTS, 49, 50, 50.5, 51, 48], bl.Uniform(0, 100))
    study = bl.validation.coverage(model, [6.0], interval="central", toys=400, workers=1)
    assert study.coverage[0] == pytest.approx(0.9, abs=0.05)
    x = np.array(model.spectra[0].events)
    best = optimize.minimize(lambda p: p.sum() - np.log(p[0] * stats.norm.pdf(x, 50, 2) + p[1] / 100).sum(), [5, 10]).x
    assert [(own.value, own.origin) for own in study.free_factors] == [(pytest.approx(best[1], rel=0.01), "all events")]


def test_goodness_of_fit_sees_a_line_that_the_model_lacks():
    rng = np.random.default_rng(3)
    events = rng.uniform(0, 100, 200)
    models = (search(own, bl.Uniform(0, 1000)) for own in (events, np.append(events, rng.normal(20, 1, 40))))
    good, poor = (bl.studies.goodness_of_fit(bl.fit(model)) for model in models)
    assert (good.is_poor, poor.is_poor) == (False, True)
    assert sum(cell.observed for cell in poor.channels) == 240
    assert sum(cell.mean for cell in good.channels) == pytest.approx(202, rel=0.02)


def test_a_saved_result_keeps_its_spectra(tmp_path):
    toys = simulator_of(model := in_partitions(3)).toys(0.0, 1, np.random.default_rng(0), from_priors=True)
    model = replace(toys.model(model, 0), title="kept")
    bl.fit(model).save(tmp_path / "result.nc")
    assert bl.open_result(tmp_path / "result.nc").model == model


@pytest.mark.slow
def test_calibration_passes():
    assert bl.validation.calibrate(in_partitions(), "gamma:2,0.5", simulations=200, workers=1).passed


def test_asymptotic_cls_equals_that_of_a_binned_copy():
    edges = np.concatenate([[0], np.linspace(40, 60, 81), [100]])
    events = np.repeat((edges[1:] + edges[:-1]) / 2, counts := np.random.default_rng(4).poisson(8 * np.diff(edges)))
    shares = zip(counts.tolist(), np.diff(stats.norm.cdf(edges, 50, 2)), np.diff(edges) / 100, strict=True)
    channels = [bl.Channel(f"c{i}", n, signal, {"b": b}) for i, (n, signal, b) in enumerate(shares)]
    binned = bl.Experiment(channels, [bl.Systematic("eff", {"*/signal": 0.15})], [bl.Normalisation("b", "*/b")])
    (own,), (other,) = (
        bl.validation.classical(model, "asymptotic-cls", levels=[0.9]) for model in (search(events, bl.Free()), binned)
    )
    assert [own.upper_limit, *own.expected] == pytest.approx([other.upper_limit, *other.expected], rel=3e-3)


def test_impacts_leave_out_each_part():
    spectrum = search().spectra[0]
    channel = bl.Channel("count", 1, 2.0, {"b": 0.5})
    model = bl.Spectra([spectrum], search().nuisances, channels=[channel])
    study = bl.studies.impacts(bl.fit(model), cl=0.9, workers=1)
    alone = {"a": bl.Experiment([channel]), "channels": search()}
    wanted = {name: bl.fit(own).posterior().upper_limit(0.9) - study.limit for name, own in alone.items()}
    assert {row.name: row.change for row in study.channels} == pytest.approx(wanted, rel=1e-4)


def test_an_event_that_nothing_explains_is_refused():
    with pytest.raises(bl.InputError, match="event 2: 80 lies where every shape is zero"):
        bl.Spectra([bl.Spectrum("a", (0, 100), [49, 80], bl.Component(1, {"table": {0: 1, 60: 0, 100: 0}}))])


@pytest.mark.slow
def test_the_report_states_the_samples(tmp_path):
    assert (
        main(["report", str(Path(__file__).parents[2] / "examples" / "double_beta.yaml"), "--out", str(tmp_path)]) == 0
    )
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "extended, unbinned" in page
    assert "gaussian(mean = 2039.06, sigma = resolution)" in page
