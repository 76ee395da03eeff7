"""Asymptotic CLs against plain grids, closed forms and pyhf."""

import json
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytest
from plain_cls import grid_cls, lnn, unconstrained, unit_normals
from scipy import special, stats

import bayeslimits as bl
from bayeslimits.inference.toys.generate import simulator_of
from bayeslimits.validation import belt, classical, coverage

METHOD = "asymptotic-cls"
PULLS = np.linspace(-7, 7, 7001)


def at_95(model, **options):
    (row,) = classical(model, METHOD, 0.95, **options)
    return row


def assert_agree(row, wanted, rel=1e-3):
    observed, expected, significance = wanted
    assert (row.upper_limit, *row.expected) == pytest.approx((observed, *expected), rel=rel)
    assert row.significance == pytest.approx(significance, abs=0.01)


def figures(row):
    return row.upper_limit, row.expected, row.significance


@pytest.fixture
def card(tmp_path):
    def load(counts, rates, rows):
        """Each channel has a signal and a background."""
        bins = [f"c{i}" for i in range(len(counts))]
        lines = [f"bin {' '.join(bins)}", f"observation {' '.join(map(str, counts))}"]
        lines += ["bin " + " ".join(f"{own} {own}" for own in bins), "process" + " s b" * len(bins)]
        lines += ["process" + " 0 1" * len(bins), f"rate {rates}", rows]
        (tmp_path / "card.txt").write_text("imax *\njmax *\nkmax *\n" + "\n".join(lines))
        return bl.load(tmp_path / "card.txt")

    return load


@pytest.mark.parametrize("count", [0, 3, 40])
def test_a_known_background(count):
    wanted = grid_cls([count], lambda mu, _: [2 * mu + 4.5], unconstrained, [[0.0]], np.linspace(0, 40, 81))
    assert_agree(at_95(bl.Poisson(count, 4.5, 2)), wanted, rel=1e-5)


def test_a_lognormal_is_measured_in_its_logarithm():
    own = bl.LogNormal(5, 2)

    def means(mu, x):
        return [mu + np.exp(own.log_mean + own.log_sd * x)]

    assert_agree(at_95(bl.Poisson(9, own)), grid_cls([9], means, unit_normals, [PULLS], np.linspace(0, 30, 31)))


@pytest.mark.parametrize(("count", "side"), [(7, 12), (0, 0), (3, 0)])
def test_a_sideband_is_a_second_count(count, side):
    """Without events in it, the best background can lie on its bound."""
    grids, values = [np.linspace(0, 12, 12001)], np.linspace(0, 30, 31)
    wanted = grid_cls([count, side], lambda mu, b: [mu + b, 3 * b], unconstrained, grids, values)
    assert_agree(at_95(bl.Poisson(count, bl.Sideband(side, 3))), wanted)


def test_a_maximum_on_a_wall(card):
    """In the empty channel the best mean is zero, past which the likelihood vanishes."""
    model = card([0, 9], "0 4 3 10", "k param 1 1 [-3,5]\nk rateParam c0 b 1\nf rateParam c1 b 0.8+0.2*@0 k")

    def means(mu, x):
        return [4 * (1 + x), 3 * mu + 10 * (1 + 0.2 * x)]

    assert_agree(at_95(model), grid_cls([0, 9], means, unit_normals, [np.linspace(-4, 4, 8001)], np.linspace(0, 9, 10)))


@pytest.mark.parametrize("count", [14, 26, 45])
@pytest.mark.parametrize("sizes", [(1.3, 1.2), (0.7, 0.85)])
def test_a_one_sided_systematic(card, count, sizes):
    """The nominal value is a saddle, and the two modes differ in height."""
    model = card([count], "5 20", f"a lnN - {sizes[0]}/{sizes[1]}")
    wanted = grid_cls([count], lambda mu, x: [5 * mu + 20 * lnn(x, *sizes)], unit_normals, [PULLS], np.arange(20.0))
    assert_agree(at_95(model), wanted)


def test_ten_narrow_modes(card):
    rows = "k extArg 0.3 [-3.14,3.14]\nf rateParam c1 b 1+0.5*cos(5*@0) k\ng rateParam c0 b 1+0.25*@0 k"
    model = card([20, 11000], "5 20 0 10000", rows)

    def means(mu, k):
        return [5 * mu + 20 * (1 + k / 4), 1e4 * (1 + np.cos(5 * k) / 2)]

    wanted = grid_cls([20, 11000], means, unconstrained, [np.linspace(-3.14, 3.14, 40001)], np.arange(0, 10, 0.5))
    assert_agree(at_95(model), wanted)


def test_the_limit_lies_beyond_the_last_peak(card):
    """The control region fixes only the size of k, so a second solution lies at a far larger strength."""
    model = card(
        [100, 400], "5 100 0 400", "k extArg 1 [-2,2]\nf rateParam c1 b @0*@0 k\ng rateParam c0 b 0.6+0.4*@0 k"
    )

    def means(mu, k):
        return [5 * mu + 100 * (0.6 + 0.4 * k), 400 * k * k]

    wanted = grid_cls([100, 400], means, unconstrained, [np.linspace(-1.3, 1.3, 13001)], np.arange(0.0, 30))
    assert wanted[0] > 16
    assert_agree(at_95(model), wanted)


def test_a_signal_that_comes_and_goes():
    signal = bl.Formula("12*sin(x)^2/(1+x/4)+x*x/20", ("x",))
    model = bl.Experiment([bl.Channel("a", 11, signal, {"b": 10.0})], parameter=bl.Parameter("x", 0, 40))

    def means(x, _):
        return [10 + 12 * np.sin(x) ** 2 / (1 + x / 4) + x * x / 20]

    wanted = grid_cls([11], means, unconstrained, [[0.0]], np.linspace(0, 25, 501))
    assert_agree(at_95(model), wanted)


def test_a_gaussian_has_the_flat_priors_limit():
    model = bl.Gaussian(-0.7, 2, parameter=bl.Parameter(lower=0))
    assert at_95(model).upper_limit == pytest.approx(bl.fit(model).posterior().upper_limit(0.95))
    assert at_95(model).expected[2] == pytest.approx(2 * stats.norm.isf(0.025))
    assert not coverage(model, [0.1, 9], interval="upper", method=METHOD).undercovers


def test_events_without_a_background():
    row = at_95(bl.Poisson(3, 0, bl.LogNormal(1, 0.1)))
    assert row.significance == np.inf
    assert row.upper_limit == pytest.approx(at_95(bl.Poisson(3, 1e-9, bl.LogNormal(1, 0.1))).upper_limit, rel=1e-3)


def test_a_sensitivity_that_may_vanish():
    """q_A stays below 1 / 0.3**2, which the highest band needs to pass."""
    row = at_95(bl.Poisson(20, 20, bl.Normal(1, 0.3)))
    assert np.isinf(row.expected).tolist() == [False] * 4 + [True]
    with pytest.raises(bl.NoAnswerError, match="does not exclude the largest"):
        at_95(bl.Poisson(20, 20, bl.Normal(1, 0.8)))


def test_the_caution_follows_the_events_that_carry_the_test():
    def warns(*channels):
        model = bl.Experiment([bl.Channel(f"c{i}", round(b), s, {"b": b}) for i, (s, b) in enumerate(channels)])
        return any("too few" in note for note in at_95(model).notes)

    assert warns((1, 1.0))
    assert warns((1, 1.0), (1e-3, 1e4))
    assert not warns((1, 30.0))
    assert not warns(*[(1, 1.0)] * 30)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (bl.Poisson(3, bl.Gamma(1, 2)), "infinite at zero"),
        (bl.Gaussian(1, 1, 2), "symmetric error"),
        (bl.Gaussian(1, 1, parameter=bl.Parameter(lower=1, insensitive=np.inf)), "grows with"),
        (bl.Poisson(3, bl.LogNormal(1, 0.2)).canonical().with_parameter("background"), "constrained nuisance"),
    ],
)
def test_refusals(model, message):
    with pytest.raises(bl.NotApplicableError, match=message):
        at_95(model)


def test_toys_in_a_batch_get_the_limits_of_single_runs(card):
    model = card([20, 50], "5 20 1 50", "a lnN - 1.3/1.2 - 1.05\nn gmN 5 - - - 10\ne lnN 1.2 - 1.2 -")
    toys = simulator_of(model).toys(2.0, 12, np.random.default_rng(0), from_priors=False)
    single = [at_95(toys.model(model, i)).upper_limit for i in range(len(toys))]
    assert belt(model, toys, interval="upper", method=METHOD, level=0.95).upper == pytest.approx(single, rel=1e-3)


def test_few_events_undercover_and_many_do_not():
    assert coverage(bl.Poisson(None, 0.5), [1, 6], interval="upper", method=METHOD).worst < 0.86
    assert coverage(bl.Poisson(None, 400), [5, 100], interval="upper", method=METHOD).worst > 0.89


def own_search(efficiency, background=lambda: pm.Normal("background", 4, 0.5)):
    with pm.Model() as model:
        pm.Poisson("count", pm.HalfFlat("signal") * efficiency() + background(), observed=7)
    return model


@pytest.mark.parametrize(
    ("efficiency", "stated"),
    [
        (lambda: pm.LogNormal("e", -np.log(1.04) / 2, np.log(1.04) ** 0.5), bl.LogNormal(1, 0.2)),
        (lambda: pm.TruncatedNormal("e", 1, 0.1, lower=0), bl.Normal(1, 0.1)),
        (lambda: pm.Uniform("e", 0.7, 1.1), bl.Uniform(0.7, 1.1)),
    ],
)
def test_a_pymc_model_has_the_limits_of_its_description(efficiency, stated):
    wanted = at_95(bl.Poisson(7, bl.Normal(4, 0.5), stated))
    assert_agree(at_95(own_search(efficiency), poi="signal"), figures(wanted))


def test_a_pymc_model_with_a_sideband():
    model = own_search(lambda: 1, lambda: pm.Gamma("background", 13, 3))
    assert_agree(at_95(model, poi="signal"), figures(at_95(bl.Poisson(7, bl.Sideband(12, 3)))))


def test_a_prior_that_is_no_measurement_is_refused():
    with pytest.raises(bl.NotApplicableError, match="depends on how it is written"):
        at_95(own_search(lambda: pm.Laplace("e", 1, 0.05)), poi="signal")
    with pm.Model() as model:
        pm.Poisson("count", pm.HalfFlat("signal") + 20 * pm.Beta("share", 5, 5), observed=17)
    with pytest.raises(bl.NotApplicableError, match="the fitted share"):
        at_95(model, poi="signal")


@dataclass(frozen=True, repr=False)
class Tagging(bl.Model):
    mistag: bl.Normal

    def describe(self):
        return ("30 tagged events out of 200",)

    def observe(self, truth):
        pm.Binomial("tagged", 200, truth["fraction"] + (1 - truth["fraction"]) * truth["mistag"], observed=30)


def test_a_kind_of_model_that_a_user_defines():
    """A binomial is two Poisson counts with a fixed total."""
    model = Tagging(bl.Normal(0.1, 0.02, 0, 1), parameter=bl.Parameter("fraction", 0, 1))

    def means(f, x):
        return [200 * (p := f + (1 - f) * (0.1 + 0.02 * x)), 200 * (1 - p)]

    assert_agree(at_95(model), grid_cls([30, 170], means, unit_normals, [PULLS], np.linspace(0, 0.4, 21)))


def test_pyhf_finds_the_same_cls_at_our_limits(tmp_path):
    import pyhf

    def sample(name, data, *modifiers):
        return {
            "name": name,
            "data": data,
            "modifiers": [dict(zip(("name", "type", "data"), m, strict=True)) for m in modifiers],
        }

    samples = [
        sample("s", [6, 11], ("mu", "normfactor", None), ("lumi_like", "normsys", {"hi": 1.1, "lo": 0.93})),
        sample(
            "b", [50, 30], ("own", "shapesys", [4, 5]), ("tilt", "histosys", {"hi_data": [55, 29], "lo_data": [46, 32]})
        ),
        sample("c", [8, 12], ("stat", "staterror", [1, 2])),
    ]
    tree = {
        "channels": [{"name": "a", "samples": samples}],
        "observations": [{"name": "a", "data": [57, 55]}],
        "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": []}}],
        "version": "1.0.0",
    }
    (tmp_path / "w.json").write_text(json.dumps(tree))
    row, theirs = at_95(bl.load(tmp_path / "w.json")), pyhf.Workspace(tree).model()
    data = pyhf.Workspace(tree).data(theirs)
    assert pyhf.infer.hypotest(row.upper_limit, data, theirs) == pytest.approx(0.05, rel=3e-3)
    for band in (0, 4):
        found = pyhf.infer.hypotest(row.expected[band], data, theirs, return_expected_set=True)[1][band]
        assert found == pytest.approx(0.05, rel=3e-3)
    assert pyhf.infer.hypotest(0, data, theirs, test_stat="q0") == pytest.approx(
        special.ndtr(-row.significance), rel=3e-3
    )


@pytest.mark.parametrize(("count", "background", "dip"), [(36, 42.0, 24.0), (9_950, 1e4, 4e3), (600_000, 1e6, 6e5)])
def test_interference_that_returns_to_the_background(count, background, dip):
    """The signal vanishes again at x = 300, so a narrow range about that is allowed too."""
    signal = bl.Formula(f"{4 * dip}*(x/300-(x/300)^0.5)", ("x",))
    model = bl.Experiment([bl.Channel("a", count, signal, {"b": background})], parameter=bl.Parameter("x", 0))

    def means(x, _):
        return [background + 4 * dip * (x / 300 - (x / 300) ** 0.5)]

    wanted = grid_cls([count], means, unconstrained, [[0.0]], np.arange(0, 500, 0.05))
    assert min(wanted[1]) > 300
    row = at_95(model)
    assert (row.upper_limit, *row.expected) == pytest.approx((wanted[0], *wanted[1]), rel=1e-5)


def test_a_negative_signal_that_empties_a_bin(card):
    """Past a strength of 2 the mean is negative, unless the background rises. The 16 factors act as one of 1.2."""
    model = card([0], "-3 6", "\n".join(f"a{i} lnN - {1.2**0.25}" for i in range(16)))

    def means(mu, x):
        return [6 * 1.2**x - 3 * mu]

    wanted = grid_cls([0], means, unit_normals, [np.linspace(-7, 7, 140_001)], np.arange(0, 6, 0.2))
    assert wanted[0] > 2.5
    assert_agree(at_95(model), wanted, rel=2e-3)


def test_a_mode_that_one_value_finds_serves_its_neighbours():
    """Two one-sided systematics have four modes, of which only one fits a signal near 0.05."""
    signal = bl.Formula("7408.414*x+158723.6*x^2", ("x",))
    channels = [bl.Channel("search", 3723, signal, {"b": 2912.0})]
    channels += [bl.Channel("one", 19539, 0, {"b": 17270.0}), bl.Channel("two", 21015, 0, {"b": 33790.0})]
    first = {"one/b": (1.11038, 1.11038), "search/b": (0.919049, 1.08306)}
    second = {"two/b": (0.796385, 0.890386), "search/b": (1.06261, 1.06261)}
    systematics = [bl.Systematic("u", first), bl.Systematic("v", second)]
    systematics += [bl.Systematic(f"slight{i}", {"search/b": 1e-4}) for i in range(10)]
    model = bl.Experiment(channels, systematics, parameter=bl.Parameter("x", 0))

    def means(x, u, v):
        search = 2912 * lnn(u, *first["search/b"]) * lnn(v, *second["search/b"]) + 7408.414 * x + 158723.6 * x * x
        return [search, 17270 * lnn(u, *first["one/b"]), 33790 * lnn(v, *second["two/b"])]

    near = np.linspace(-0.3, 0.3, 121)
    grids = [np.append(near - 1.18, near + 1.18), np.append(near / 2 - 2.085, near + 4.09)]
    wanted = grid_cls([3723, 19539, 21015], means, unit_normals, grids, np.arange(0, 0.08, 0.001))
    assert at_95(model).upper_limit == pytest.approx(wanted[0], rel=2e-3)


@pytest.mark.parametrize(
    ("signal", "control", "is_ambiguous"), [("1.2", 0.82, True), ("-", 0.82, False), ("1.2", 0.8, False)]
)
def test_two_equal_fits_without_a_signal_get_a_note_if_they_differ(card, signal, control, is_ambiguous):
    model = card([24, 4300], "3 21 0 6900", f"a lnN {signal} - - 0.82/{control}")
    assert any("two values of a" in note for note in at_95(model).notes) == is_ambiguous
