"""Many bins with errors of their own beside shared shapes, against a plain grid and against the full density."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats
from scipy.interpolate import CubicSpline

import bayeslimits as bl
from bayeslimits import studies, validation
from bayeslimits.errors import InputError, IntegrationError
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.inference.logdensity.per_bin import collapsed
from bayeslimits.inference.modes.mode_path import ModePath
from bayeslimits.models.constraints import Fixed, Normal, Sideband
from bayeslimits.models.counting.data import Sample
from bayeslimits.models.counting.description import Counting
from bayeslimits.models.counting.effects import LogScale, Scale, Shift
from bayeslimits.models.counting.templates import BinErrors, Floor, Morph, Numbers
from bayeslimits.models.structure import Bin, Nuisance
from bayeslimits.studies.outcome import summarise

BINS = 130
PLACES = np.linspace(0, 1, BINS)
SIGNAL, BACKGROUND = 0.2 * PLACES**2, 20 * np.exp(-4.5 * PLACES)
ERRORS, TILT = 0.5 * BACKGROUND**-0.5, 0.2 * (PLACES - 0.3) * BACKGROUND
COUNTS = np.random.default_rng(1).poisson(BACKGROUND).astype(float)
SUBTRACTED, UNIT = 0.05, Normal(0, 1, -7, 7)


def binned(kind):
    """One shared shape, and an error in each bin: a factor beside a subtracted yield, or a term above a floor."""
    bins = tuple(Bin(f"{'ab'[i % 10 == 0]}[{i}]", count) for i, count in enumerate(COUNTS))
    samples = [Sample(i, "b", x) for i, x in enumerate(BACKGROUND)]
    samples += [Sample(i, "s", x, True) for i, x in enumerate(SIGNAL)]
    samples += [Sample(i, "fake", -SUBTRACTED) for i in range(BINS)]
    names, every = tuple(f"stat[{i}]" for i in range(BINS)), tuple(range(BINS))
    if kind == "wall":
        own, effects = [Normal(1, x, 1e-10, 10) for x in ERRORS], [Scale(name, (i,)) for i, name in enumerate(names)]
    else:
        own, effects = [UNIT] * BINS, [BinErrors(names, every, tuple(ERRORS)), Floor(every)]
    nuisances = Nuisance("shape", UNIT), *map(Nuisance, names, own)
    shape = Shift("shape", every, tuple(-TILT), tuple(TILT))
    return Counting(bins=bins, samples=tuple(samples), nuisances=nuisances, effects=(shape, *effects), levels=(0.95,))


def limit_on_a_grid(kind):
    # L bends sharply at small values, where the signal outgrows the subtracted yield.
    values, shapes, cells = 6 * np.linspace(0, 1, 41) ** 3, np.linspace(-5, 5, 17)[:, None], (np.arange(80) + 0.5) / 80
    log_l = []
    for value in values:
        rest, background = (value * SIGNAL - SUBTRACTED)[:, None], (BACKGROUND + shapes * TILT)[..., None]
        slope = (background if kind == "wall" else BACKGROUND[:, None]) * ERRORS[:, None]
        edge = -(rest + background) / slope
        start = np.maximum(np.maximum(edge, -1 / ERRORS[:, None]) if kind == "wall" else edge, -7)
        x = start + (7 - start) * cells**2
        each = stats.poisson.pmf(COUNTS[:, None], rest + background + slope * x) * stats.norm.pdf(x)
        each = (each * 2 * cells * (7 - start)).mean(axis=-1)
        if kind == "floor":
            each += (COUNTS == 0) * special.ndtr(edge[..., 0])
        log_l.append(special.logsumexp(np.log(each).sum(axis=1) - shapes[:, 0] ** 2 / 2))
    fine = np.linspace(0, 6, 60001)
    below = np.cumsum(np.exp(CubicSpline(values, log_l - np.max(log_l))(fine)))
    return np.interp(0.95, below / below[-1], fine)


@pytest.mark.parametrize(("kind", "engine"), [("wall", "auto"), ("floor", "auto"), ("floor", "ensemble")])
@pytest.mark.slow
def test_walls_and_floors_in_empty_bins_match_a_plain_grid(kind, engine):
    likelihood = bl.fit(binned(kind), engine=engine, rtol=1e-3 if engine == "auto" else 0.01)
    assert likelihood.joint_source.laplace.density.names == ("shape",)
    limit, error = likelihood.posterior().limit(0.95)
    assert limit == pytest.approx(limit_on_a_grid(kind), abs=3 * error + 3e-4 * limit)


@pytest.mark.slow
def test_impacts_of_a_collapsed_model_match_refits():
    model = binned("floor")
    study = studies.impacts(bl.fit(model), refit=False)
    changes = {row.name: row for row in (*study.nuisances, *study.channels)}
    others = {name: model.with_constraints({name: Fixed(0.0)}) for name in ("shape", f"stat[{BINS - 1}]")}
    for name, other in (others | {"b": model.without_bins(range(0, BINS, 10))}).items():
        limit, error = bl.fit(other).posterior().limit(0.95)
        tolerance = 4 * np.linalg.norm([error, study.limit_error, changes[name].error])
        assert changes[name].change == pytest.approx(limit - study.limit, abs=tolerance)


def test_two_errors_on_one_sample_are_collapsed_beside_a_shape():
    model = binned("wall")
    more = [Nuisance(f"sys[{i}]", Sideband(100, 100, 1e-10, 10)) for i in range(BINS)]
    factors = [Scale(nuisance.name, (i,)) for i, nuisance in enumerate(more)]
    model = replace(model, nuisances=(*model.nuisances, *more), effects=(*model.effects, *factors))
    assert collapsed(Density(model.with_observed(COUNTS + 3))).names == ("shape",)


def test_too_many_shared_nuisances_are_refused_as_such():
    names = [f"n{i}" for i in range(1001)]
    model = replace(
        bl.Experiment([bl.Channel(name, 3, 1.0, {"b": 3.0}) for name in "ab"]).canonical(),
        nuisances=tuple(Nuisance(name, UNIT) for name in names),
        effects=tuple(LogScale(name, (0, 1, 2, 3), (0.999,) * 4, (1.001,) * 4) for name in names),
    )
    with pytest.raises(IntegrationError, match="1001 belong to no single channel"):
        bl.fit(model)


def test_a_mode_on_the_crease_of_a_floor_keeps_its_width():
    """An empty bin that only the upward variation fills bends the density at zero, just where its mode lies."""
    changes = Numbers.of(np.array([[0.0, 0.0]])), Numbers.of(np.array([[0.0, 0.5]]))
    floored = Morph(("x",), (0, 1), (0, 1), (1.0,), Numbers.of(np.array([5.0, 0.0])), *changes, normalised=False)
    samples = Sample(0, "b", 5.0), Sample(1, "b", 1e-9), Sample(0, "s", 1.0, True)
    model = Counting(
        bins=(Bin("a", 5), Bin("b", 0)), samples=samples, nuisances=(Nuisance("x", UNIT),), effects=(floored,)
    )
    modes = ModePath(Density(model), np.array([-5e-6])).at(np.array([1.0]))
    assert 1 <= modes.precision.item() < 2


def test_thousands_of_channels_keep_no_draws_of_their_means():
    counts = np.random.default_rng(0).poisson(10, 2500)
    outcome = summarise(
        bl.fit(bl.Experiment([bl.Channel(f"c{i}", int(n), 0.1, {"b": 10.0}) for i, n in enumerate(counts)]))
    )
    assert "expected_counts" not in outcome.beliefs[0].draws["posterior"]
    mean = outcome.beliefs[0].rows[0].summary.mean
    assert outcome.goodness.channels[-1].mean == pytest.approx(10 + 0.1 * mean, abs=0.005)
    assert not outcome.goodness.is_poor


def test_more_toys_than_can_be_held_are_refused_at_once():
    model = bl.Poisson(None, bl.LogNormal(3, 1))
    with pytest.raises(InputError, match="at most 1,000,000 toys"):
        studies.expected_limits(model, toys=10**9)
    with pytest.raises(InputError, match="at most 1,000,000 toys"):
        studies.scan({1: model, 2: model}, axes="mass", toys=10**9)
    with pytest.raises(InputError, match="at most"):
        validation.coverage(model, [1, 2], interval="upper", toys=10**9)
