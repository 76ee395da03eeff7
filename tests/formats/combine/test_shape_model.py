"""The model of a shape datacard, against Combine's own numbers and against a slow twin of its rules."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, optimize, stats
from slow_shape_card import Process, SlowShapeCard, random_card

import bayeslimits as bl
from bayeslimits.errors import ImproperPosteriorError
from bayeslimits.inference.toys.generate import CountingSimulator
from bayeslimits.models.constraints import Fixed
from bayeslimits.models.counting.joining import joined
from bayeslimits.models.serialise import decode, encode

COMBINES_CARDS = [
    "edited",
    "htt_tt",
    "hww130",
    "logarithmic",
    "mssm",
    "poisson_statistics",
    "signal_region",
    "simple",
    "three_regions",
    "ttbar",
]


def expected(model, points):
    """The graph's expected counts at each point."""
    simulator = CountingSimulator(model)
    columns = (np.array([point[name] for name in simulator.constraints]).reshape(-1, 1) for point in points)
    return [simulator.expected(point["r"], column)[:, 0] for point, column in zip(points, columns, strict=True)]


def assert_same_nuisances(model, variables):
    ours = {n.name: n.constraint for n in model.nuisances if not isinstance(n.constraint, Fixed)}
    assert ours.keys() == variables.keys() - {"r"}
    for name, own in ours.items():
        start, *ends = variables[name]
        # ROOT finds the far tail of a gamma distribution to four digits.
        assert [own.lower, own.upper] == pytest.approx(ends, rel=2e-4, abs=0), name
        assert own.nominal == start or not name.startswith("prop_bin"), name


def random_points(card, rng, number=3):
    variables = card.variables() | {"r": (1, 0, 5)}
    return [
        {
            name: float(np.clip(x + size * rng.normal(), low + 0.01, high - 0.01))
            for name, (x, low, high) in variables.items()
        }
        for size in np.geomspace(0.3, 3, number)
    ]


@pytest.mark.parametrize("name", COMBINES_CARDS)
def test_combines_own_expected_counts(data_dir, name):
    truth = json.loads((data_dir.parent / "reference" / "combine_points" / f"{name}.json").read_text())
    model = bl.load(data_dir / truth["card"], mass=float(truth["mass"]))
    assert_same_nuisances(model, truth["variables"])
    channels = dict.fromkeys(bin.name.partition("[")[0] for bin in model.bins)
    for point, ours in zip(truth["points"], expected(model, [p["values"] for p in truth["points"]]), strict=True):
        assert ours == pytest.approx([x for channel in channels for x in point["expected"][channel]], rel=1e-5, abs=0)


@pytest.mark.parametrize(("seed", "suffix"), [*((i, "root") for i in range(16)), *((i, "csv") for i in range(16, 20))])
def test_random_cards_against_the_slow_twin(tmp_path, seed, suffix):
    card = random_card(rng := np.random.default_rng(seed), may_fall_back=suffix == "root")
    model, points = bl.load(card.write(tmp_path, suffix)), random_points(card, rng)
    assert_same_nuisances(model, card.variables())
    for point, ours in zip(points, expected(model, points), strict=True):
        assert ours == pytest.approx(card.expected(point), rel=1e-7, abs=0)
    assert list(model.require_counts()) == [n for counts in card.data.values() for n in counts]


def test_which_nuisances_a_bin_gets(tmp_path):
    """One bin for each rule, with a threshold of 4 and a rateParam that starts at 10."""
    signal = Process("c", "sig", -1, [1, 1, 1, 1, 1, 1], [1, 1, 0, 0, 0, 0])
    first = Process("c", "first", -1, [5, 5, 4, 0.9995, 0.998, -1], [0, 5, 4, 1, 1, 1])
    second = Process("c", "second", -1, [1, 0, 0, 0, 0, 1], [0, 0, 0, 0, 0, 0.18], entries={"k": 1})
    card = SlowShapeCard([signal, first, second], {"c": [1] * 6}, starts={"k": 10}, statistics={"c": (4, 0, 1)})

    def chosen(**changes):
        model = bl.load(replace(card, **changes).write(tmp_path, "root"))
        own = [n for n in model.nuisances if n.groups == ("autoMCStats",)]
        return {n.name.removeprefix("prop_binc_"): n.constraint.nominal for n in own}

    usual = {"bin1": 0, "bin2_first": 4, "bin3_first": 1, "bin4_first": 0, "bin5": 0}
    assert chosen() == usual
    assert chosen(starts={"k": 1}).keys() ^ usual.keys() == {"bin5", "bin5_first", "bin5_second"}
    assert chosen(statistics={"c": (4, 1, 1)}).keys() ^ usual.keys() == {"bin0", "bin2", "bin2_first"}
    assert chosen(statistics={"c": (-1, 0, 1)}) == {}


@pytest.fixture
def rich(tmp_path):
    card = random_card(rng := np.random.default_rng(3))
    return bl.load(card.write(tmp_path, "root")), random_points(card, rng, 1)[0]


def test_a_description_is_saved_compared_and_hashed(rich):
    model, _ = rich
    again = decode(encode(model))
    assert again == model
    assert hash(again) == hash(model)


def test_leaving_bins_out_changes_no_other(rich):
    model, point = rich
    dropped = {0, 3, 4}
    (whole,), (part,) = (expected(own, [point]) for own in (model, model.without_bins(dropped)))
    assert part == pytest.approx(np.delete(whole, list(dropped)), rel=1e-12)


def test_joined_cards_share_only_what_is_named(rich):
    model, point = rich
    both = joined([model, model], ["x", "y"], {"s0"}, model.parameter)
    other = {name: value * 0.9 for name, value in point.items()} | {"r": point["r"], "s0": point["s0"]}
    values = point | {f"x:{n}": v for n, v in point.items()} | {f"y:{n}": v for n, v in other.items()}
    assert expected(both, [values])[0] == pytest.approx(np.concatenate(expected(model, [point, other])), rel=1e-12)


def test_a_nuisance_changes_no_bin_outside_its_reach(rich):
    model, point = rich
    moved = [point | {name: point[name] + 0.005} for name in model.constraints]
    start, *others = expected(model, [point, *moved])
    for name, counts in zip(model.constraints, others, strict=True):
        assert set(np.flatnonzero(np.abs(counts / start - 1) > 1e-12)) <= model.reach_of(name), name
        assert len(model.reach_of(name)) == 1 or not name.startswith("prop_bin")


def one_shape(down, up, data, statistics=None, kind="shape"):
    background = Process("c", "bkg", -1, [40.0, 40.0], varied={"x": (down, up)}, entries={"x": 1})
    own = {"c": statistics} if statistics else {}
    return SlowShapeCard([Process("c", "sig", -1, [1.0, 5.0]), background], {"c": data}, {"x": kind}, statistics=own)


@pytest.mark.parametrize(
    ("card", "turns"),
    [
        (one_shape([36.0, 44.0], [44.0, 36.0], [43, 41]), False),
        (one_shape([50.0, 30.0], [49.0, 31.0], [58, 24]), True),
        (one_shape([52.0, 28.0], [47.0, 33.0], [60, 22], kind="shapeN"), True),
        (one_shape([45.0, 70.0], [35.0, 10.0], [33, 0], (-1, 0, 2)), False),
        (one_shape([45.0, 70.0], [35.0, 10.0], [33, 2], (-1, 0, 2), "shapeU"), False),
    ],
    ids=["plain", "two peaks", "two unequal peaks", "on the floor", "uniform"],
)
def test_the_limit_against_a_grid(tmp_path, card, turns):
    model = bl.load(card.write(tmp_path, "root"))
    assert model.folding.turning == ({"x"} if turns else set())
    x, r = np.linspace(*card.variables()["x"][1:], 1601), np.linspace(0, 15, 3001)
    background = np.array([card.expected({"r": 0, "x": own}) for own in x])
    means = background + r[:, None, None] * np.array([1.0, 5.0])
    prior = np.ones(len(x)) if card.rows["x"] == "shapeU" else stats.norm.pdf(x)
    curve = integrate.trapezoid(stats.poisson.pmf(card.data["c"], means).prod(axis=2) * prior, x)
    total = integrate.cumulative_simpson(curve, x=r, initial=0)
    assert bl.fit(model).posterior().upper_limit(0.95) == pytest.approx(np.interp(0.95, total / total[-1], r), rel=3e-4)


def test_the_floor_keeps_the_weight_of_negative_means(tmp_path):
    """With a background of 1 +- 1 and no events, a wall at zero would drop up to a sixth of the prior."""
    processes = [Process("c", "sig", 1, [1.0], [0.0]), Process("c", "bkg", 1, [1.0], [1.0])]
    model = bl.load(SlowShapeCard(processes, {"c": [0]}, statistics={"c": (0, 0, 1)}).write(tmp_path, "root"))

    def likelihood(r):
        return stats.norm.cdf(-1 - r) + np.exp(-0.5 - r) * stats.norm.sf(-r)

    def tail(r):
        return integrate.quad(likelihood, r, np.inf)[0]

    limit = optimize.brentq(lambda r: tail(r) / tail(0) - 0.05, 0, 10)
    assert bl.fit(model).posterior().upper_limit(0.95) == pytest.approx(limit, rel=1e-4)


def test_a_signal_that_a_shape_can_remove_is_refused_by_name(tmp_path):
    signal = Process("c", "sig", -1, [2.0, 2.0], varied={"x": ([1.0, 1.0], [3.0, 3.0])}, entries={"x": 1})
    card = SlowShapeCard([signal, Process("c", "bkg", -1, [5.0, 5.0])], {"c": [5, 4]}, {"x": "shape"})
    model = bl.load(replace(card, statistics={"c": (-1, 0, 2)}).write(tmp_path, "root"))
    with pytest.raises(ImproperPosteriorError, match=r"\bx\b"):
        bl.fit(model).posterior().upper_limit(0.95)
