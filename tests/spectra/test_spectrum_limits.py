"""Limits from spectra, against plain integrals that are written out here, and against other forms of one model."""

import numpy as np
import pytest
from scipy import integrate, stats

import bayeslimits as bl
from bayeslimits.models.spectra.shapes import Distribution
from bayeslimits.models.spectra.stated_shapes import as_shape

WINDOW = ((0.0, 40.0), (45.0, 100.0))
EVENTS = np.array([3.1, 8.7, 15.2, 21.9, 30.4, 38.8, 47.3, 49.6, 51.1, 66.0, 72.5, 93.4])
PEAK = {"gaussian": {"mean": 50, "sigma": 2}}
MU = np.linspace(0, 40, 4001)
SHAPES = {
    "flat": ("flat", lambda x: 1 + 0 * x),
    "linear": ({"linear": {"slope": -0.015}}, lambda x: 1 - 0.015 * (x - 50)),
    "falling": ({"exponential": {"scale": 30}}, lambda x: np.exp(-x / 30)),
    "rising": ({"exponential": {"slope": 0.02}}, lambda x: np.exp(x / 50)),
    "peak": ({"gaussian": {"mean": 46, "sigma": 3}}, stats.norm(46, 3).pdf),
    "tail": (
        {"gaussian_tail": {"mean": 50, "sigma": 2, "fraction": 0.3, "tau": 8}},
        lambda x: 0.7 * stats.norm.pdf(x, 50, 2) + 0.3 * stats.exponnorm.pdf(-x, 4, -50, 2),
    ),
    "table": ({"table": {-5: 1, 30: 4, 60: 0.5, 100: 2}}, lambda x: np.interp(x, [-5, 30, 60, 100], [1, 4, 0.5, 2])),
    "mixture": (
        {"mixture": [{"weight": 1, "shape": PEAK}, {"weight": 3, "shape": "flat"}]},
        lambda x: stats.norm.pdf(x, 50, 2) / np.diff(stats.norm.cdf(WINDOW, 50, 2)).sum() + 3 / 95,
    ),
}


def normalised(function):
    area = sum(integrate.quad(function, *own, points=[30, 50, 60], epsabs=1e-12)[0] for own in WINDOW)
    return lambda x: function(x) / area


def limit(model, prior="flat", **options):
    return bl.fit(model, priors=[prior], levels=[0.9], **options).posterior(prior).upper_limit(0.9)


def quantile(density, values=MU):
    below = integrate.cumulative_simpson(density, x=values, initial=0)
    return np.interp(0.9 * below[-1], below, values)


def spectrum(signal=PEAK, background="flat", count="mu", b=10, events=EVENTS, name="a", **more):
    return bl.Spectrum(name, WINDOW, events, bl.Component(count, signal), {"b": bl.Component(b, background)}, **more)


def likelihood(signal, background, mu=MU):
    return np.exp(-mu) * np.prod(mu[..., None] * signal(EVENTS) + background(EVENTS), axis=-1)


@pytest.mark.parametrize("name", SHAPES)
def test_each_shape_gives_the_limit_of_a_plain_integral_and_draws_its_own_events(name):
    stated, function = SHAPES[name]
    density = normalised(function)
    wanted = quantile(likelihood(density, lambda x: 10 / 95))
    assert limit(bl.Spectra([spectrum(stated)])) == pytest.approx(wanted, rel=2e-5)
    shares = np.array([0.02, 0.3, 0.6, 0.97])
    drawn = Distribution(as_shape(stated), WINDOW, lambda text: np.array(eval(text), dtype=float)).quantiles(shares)
    below = [sum(integrate.quad(density, a, np.clip(x, a, b), epsabs=1e-10)[0] for a, b in WINDOW) for x in drawn]
    assert below == pytest.approx(shares, abs=1e-6)


def test_the_jeffreys_prior_is_the_root_of_the_information():
    peak = normalised(stats.norm(50, 2).pdf)
    x = np.linspace(45, 70, 2001)
    information = integrate.simpson(peak(x) ** 2 / (MU[:, None] * peak(x) + 10 / 95), x=x)
    wanted = quantile(likelihood(peak, lambda x: 10 / 95) * information**0.5)
    assert limit(bl.Spectra([spectrum()]), "jeffreys") == pytest.approx(wanted, rel=2e-4)


def test_a_floating_position_finds_every_event():
    masses = np.linspace(10, 90, 1601)
    total = 0
    for mass in masses:
        area = np.diff(stats.norm.cdf(WINDOW, mass, 1.5)).sum()
        own = stats.norm.pdf(EVENTS, mass, 1.5) / area
        total += likelihood(lambda x, own=own: own, lambda x: 10 / 95, MU[::4]) * (0.5 if mass in (10, 90) else 1)
    model = bl.Spectra([spectrum({"gaussian": {"mean": "m", "sigma": 1.5}})], {"m": bl.Uniform(10, 90)})
    assert limit(model) == pytest.approx(quantile(total, MU[::4]), rel=2e-4)


@pytest.mark.slow
def test_a_finely_binned_copy_converges_to_the_same_limit():
    nuisances = {"eff": bl.LogNormal(1, 0.15), "b": bl.Uniform(0, 60)}
    unbinned = limit(bl.Spectra([spectrum(count="mu * eff", b="b")], nuisances))

    def binned(width):
        edges = [np.linspace(a, b, round((b - a) / width) + 1) for a, b in WINDOW]
        cells = np.concatenate([np.column_stack([own[:-1], own[1:]]) for own in edges])
        shares = np.diff(stats.norm.cdf(cells, 50, 2))[:, 0]
        channels = [
            bl.Channel(f"c{i}", int(((a <= EVENTS) & (b > EVENTS)).sum()), share / shares.sum(), {"b": width / 95})
            for i, ((a, b), share) in enumerate(zip(cells, shares, strict=True))
        ]
        efficiency, free = bl.Systematic("eff", {"*/signal": 0.15}), bl.Normalisation("b", "*/b", 0, 60)
        return limit(bl.Experiment(channels, [efficiency], [free]))

    coarse, finer, finest = (abs(binned(width) / unbinned - 1) for width in (5, 0.5, 1 / 16))
    assert finest < 1e-3
    assert finest < finer < coarse


def test_a_control_channel_measures_the_background_of_a_spectrum():
    control = bl.Channel("control", 29, backgrounds={"b": bl.Formula("3 * b", ("b",))})
    joint = bl.Spectra([spectrum(b="b")], {"b": bl.Uniform(0, 100)}, channels=[control])
    assert limit(joint) == pytest.approx(limit(bl.Spectra([spectrum(b="b")], {"b": bl.Sideband(29, 3)})), rel=1e-5)


@pytest.mark.parametrize("size", [0.2, -0.2, (0.7, 1.2)])
def test_a_systematic_acts_on_a_spectrum_as_on_a_channel(size):
    systematics = [bl.Systematic("an efficiency", {"*/signal": size, "a/b": 0.1})]
    flat = bl.Spectra([spectrum("flat", count=2)], systematics=systematics)
    counted = bl.Experiment([bl.Channel("a", len(EVENTS), 2, {"b": 10})], systematics)
    assert limit(flat) == pytest.approx(limit(counted), rel=1e-5)


def test_a_joint_fit_shares_a_nuisance_and_keeps_the_others_apart():
    efficiency = bl.LogNormal(1, 0.3)
    first = bl.Spectra([spectrum(count="mu * eff", b="b")], {"eff": efficiency, "b": bl.Gamma(10, 2)})
    second = bl.Experiment([bl.Channel("c", 2, 0.7, {"b": 1.5})], [bl.Systematic("eff", {"*/signal": 0.3})])
    channel = bl.Channel("c", 2, bl.Formula("0.7 * mu * eff", ("mu", "eff")), {"b": 1.5})
    whole = bl.Spectra(first.spectra, first.nuisances, channels=[channel])
    together, apart = (bl.combine([first, second], **{how: ["eff"]}).posterior() for how in ("shared", "independent"))
    assert together.upper_limit(0.9) == pytest.approx(limit(whole), rel=1e-5)
    assert together.upper_limit(0.9) > 1.01 * apart.upper_limit(0.9)
    with pytest.raises(bl.InputError, match="cannot be shared"):
        bl.combine([first, bl.Spectra([spectrum(count="mu * eff")], {"eff": bl.LogNormal(1, 0.1)})], shared=["eff"])


def partitioned(size, count, b, nuisances):
    """One event at the peak in the first partition, and none in the others."""
    table = {"partition": [f"p{i}" for i in range(size)], "share": np.full(size, 1 / size)}
    shape = {"gaussian": {"mean": "50 + shift", "sigma": 2}}
    nuisances = {"shift": bl.Normal(0, 1e-3)} | nuisances
    own = spectrum(shape, "flat", count, b, [50.0], partitions=table, event_partitions=["p0"], nuisances=nuisances)
    return bl.Spectra([own]).canonical()


def test_the_nuisances_of_empty_partitions_are_left_out():
    model = partitioned(300, "mu * share", "b * share", {"b": bl.Gamma(4, 2)})
    assert list(model.constraints) == ["a/p0/shift", "a/p0/b"]
    peak = normalised(stats.norm(50, 2).pdf)(50)
    b = stats.gamma(4, scale=1 / (1 + 1 / 300)).mean()
    assert limit(model) == pytest.approx(quantile(np.exp(-MU) * (MU * peak + b / 95)), rel=2e-5)


@pytest.mark.parametrize(
    ("constraint", "transform"),
    [
        (bl.Normal(1, 0.19), lambda t: np.exp(-t + (0.19 * t) ** 2 / 2)),
        (bl.Gamma(1, 0.19), lambda t: (1 + t * 0.19**2) ** -(0.19**-2)),
    ],
)
def test_the_efficiencies_of_empty_partitions_act_as_one(constraint, transform):
    model = partitioned(60, "mu * share * eff", "4 * share", {"eff": constraint})
    assert len(model.floating) == 3
    t, peak = MU / 60, normalised(stats.norm(50, 2).pdf)(50)
    own = -np.gradient(transform(t), t, edge_order=2) * MU * peak + 4 / 95 * transform(t)
    assert limit(model, rtol=1e-4) == pytest.approx(quantile(transform(t) ** 59 * own), rel=2e-4)
    fixed = next(row for row in bl.studies.impacts(bl.fit(model), workers=1).groups if row.name == "a/*/eff")
    assert fixed.change < 0


def test_the_expected_density_adds_up_to_each_count():
    model = bl.Spectra([spectrum(count="2 * mu", b="b")], {"b": bl.Uniform(0, 60)})
    x = np.linspace(0, 100, 20001)
    found = model.expected_density("a", x, {"mu": [1, 3], "b": 7})
    assert np.trapezoid(found["signal"], x, axis=0) == pytest.approx([2, 6], rel=1e-3)
    assert np.trapezoid(found["b"], x, axis=0) == pytest.approx([7, 7], rel=1e-3)
    with pytest.raises(bl.InputError, match="give a value for 'b'"):
        model.expected_density("a", x, {"mu": 1})


def test_gerda(data_dir):
    likelihood = bl.fit(bl.load(data_dir / "spectra" / "gerda.yaml"))
    found = [likelihood.posterior(prior).in_terms_of("T").lower_limit(0.9) for prior in ("flat", "flat@sqrt")]
    assert found == pytest.approx([1.3463e26, 2.2557e26], rel=2e-3)
