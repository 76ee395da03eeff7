import math
from dataclasses import replace

import numpy as np
import pytest
from random_models import random_experiment
from scipy import stats

import bayeslimits as bl
from bayeslimits.formats.published import export_curve, open_curve


def assert_same_limit(first, second, prior=None):
    (one, error), (other, more) = first.posterior(prior).limit(), second.posterior(prior).limit()
    assert one == pytest.approx(other, abs=4 * math.hypot(error, more))


@pytest.mark.parametrize("n", [0, 1, 5])
def test_r_is_equation_10_whatever_the_prior(n):
    x = np.array([0, 1e-3, 0.5, 4, 30])
    for prior in ("flat", "gamma:3,0.1"):
        assert bl.fit(bl.Poisson(n, 1.0), priors=[prior]).r(x) == pytest.approx(np.exp(-x) * (1 + x) ** n, rel=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_with_nothing_seen_r_ignores_a_background_that_shares_nothing(seed):
    model, x = random_experiment(seed), np.array([0.1, 0.5, 1.0])
    empty = [replace(channel, observed=0) for channel in model.channels]
    bare = [replace(channel, backgrounds={}) for channel in empty]
    first, second = (bl.fit(bl.Experiment(channels, model.systematics[:1])).r(x) for channels in (empty, bare))
    assert first == pytest.approx(second, rel=3e-3)


def test_sensitivity_bounds_at_zero_at_infinity_and_on_both_sides():
    assert bl.fit(bl.Poisson(0, 2.0)).sensitivity_bound(0.5) == pytest.approx(math.log(2))
    mass = bl.Parameter("m", 1.0, insensitive=math.inf)
    heavy = bl.fit(bl.Experiment([bl.Channel("c", 0, bl.Formula("300/m^2", ("m",)), {"b": 1.0})], parameter=mass))
    assert heavy.sensitivity_bound() == pytest.approx(math.sqrt(300 / math.log(20)))
    with pytest.raises(bl.ImproperPosteriorError):
        heavy.posterior("flat")
    assert heavy.posterior("flat@inverse-square").lower_limit(0.9) == pytest.approx(math.sqrt(300 / math.log(10)))
    half = math.sqrt(1 + 2 * math.log(20))
    assert bl.fit(bl.Gaussian(1, 1)).sensitivity_bounds() == pytest.approx((1 - half, 1 + half))


def test_a_closed_likelihood_without_background_has_no_r():
    likelihood = bl.fit(bl.Poisson(5))
    assert (likelihood.kind, likelihood.sensitivity_bound()) == ("closed", None)
    with pytest.raises(bl.NoAnswerError, match="no R-function"):
        likelihood.r(1.0)


@pytest.mark.parametrize("seed", range(3))
def test_independent_results_combine_to_the_joint_fit(tmp_path, seed):
    parts = [random_experiment(seed + i, prefix=p, systematics=False) for i, p in enumerate("ab")]
    joint = bl.fit(bl.Experiment([*parts[0].channels, *parts[1].channels]))
    bl.combine([bl.fit(parts[0]), parts[1]]).save(tmp_path / "both.nc")
    combined = bl.open_result(tmp_path / "both.nc")
    for prior in ("flat", "jeffreys"):
        assert_same_limit(combined, joint, prior)
    assert combined.sensitivity_bound() == pytest.approx(joint.sensitivity_bound(), rel=3e-3)


def test_a_shared_systematic_means_a_joint_fit():
    channels = [bl.Channel(name, n, 1.0, {"b": 20.0}) for name, n in (("first", 22), ("second", 17))]
    sizes = {"first/b": 0.2, "second/b": 0.1}
    parts = [
        bl.Experiment([c], [bl.Systematic("scale", {key: size})])
        for c, (key, size) in zip(channels, sizes.items(), strict=True)
    ]
    with pytest.raises(bl.InputError, match="same name for a systematic: scale"):
        bl.combine(parts)
    assert_same_limit(
        bl.combine(parts, shared="scale"), bl.fit(bl.Experiment(channels, [bl.Systematic("scale", sizes)]))
    )
    apart = [bl.Systematic(key[:3], {key: size}) for key, size in sizes.items()]
    assert_same_limit(bl.combine(parts, independent="*"), bl.fit(bl.Experiment(channels, apart)))
    with pytest.raises(bl.InputError, match="no two inputs"):
        bl.combine(parts, shared=["scale", "typo"])


def test_an_insensitive_experiment_changes_nothing():
    alone = bl.fit(bl.Poisson(2, bl.LogNormal(1, 0.3)))
    together = bl.combine([alone, bl.Poisson(40, bl.Gamma(50, 9), 1e-9)])
    assert together.posterior().upper_limit() == pytest.approx(alone.posterior().upper_limit(), rel=1e-7)


def test_discrepant_inputs_are_refitted_where_they_meet():
    parts = [bl.Poisson(0, bl.LogNormal(1, 0.1)), bl.Poisson(280, bl.LogNormal(1, 1e-4))]
    exact = stats.gamma(281, scale=0.5).ppf(0.95) - 1
    assert bl.combine(parts).posterior().upper_limit() == pytest.approx(exact, rel=1e-5)
    with pytest.raises(bl.IntegrationError, match="contradict"):
        bl.combine([parts[0], bl.Poisson(9000, bl.LogNormal(1, 1e-4))])


def test_different_units_are_refused():
    with pytest.raises(bl.InputError, match=r"'fb'.*'pb'"):
        bl.combine([bl.Poisson(1, 1.0, parameter=bl.Parameter(unit=unit)) for unit in ("pb", "fb")])


@pytest.mark.parametrize(
    "name",
    ["koto.yaml", "datacard.txt", "higgs_mass.yaml", "contact_interaction.yaml", "kaon_mass.yaml", "mark2.yaml", None],
)
def test_an_exported_curve_comes_back(tmp_path, examples_dir, name):
    likelihood = bl.fit(bl.load(examples_dir / name) if name else bl.Poisson(3))
    export_curve(likelihood, tmp_path / "r.csv")
    again = open_curve(tmp_path / "r.csv")
    assert again.posterior().central(0.9) == pytest.approx(likelihood.posterior().central(0.9), rel=1e-5)
    assert (again.kind, again.parameter.unit, again.model.notes) == (likelihood.kind, likelihood.parameter.unit, ())
    assert (again.sensitivity_bound() or 0) == pytest.approx(likelihood.sensitivity_bound() or 0, rel=1e-5)
    assert again.model.named_systematics() == likelihood.model.named_systematics()


def table(folder, header, x, y):
    (path := folder / "table.csv").write_text(header + "\n" + "\n".join(f"{a},{b}" for a, b in zip(x, y, strict=True)))
    return open_curve(path)


def test_published_tables(tmp_path):
    x = np.geomspace(0.01, 25, 30)
    limit, error = table(tmp_path, "mu,R", x, np.exp(-x) * (1 + x) ** 2).posterior().limit()
    assert limit == pytest.approx(bl.fit(bl.Poisson(2, 1.0)).posterior().upper_limit(), abs=3 * error)
    x = np.linspace(-4, 8, 25)
    profiled = table(tmp_path, "mu,-2lnL", x, (x - 2) ** 2)
    assert profiled.posterior().central("1sigma") == pytest.approx((1, 3), abs=1e-5)
    assert "profiled" in bl.combine([profiled, bl.Gaussian(2, 1)]).model.notes[0]


def test_a_table_that_stops_short_gives_no_limit(tmp_path):
    x = np.linspace(0, 2, 21)
    with pytest.raises(bl.NoAnswerError):
        table(tmp_path, "mu,-2lnL", x, x**2).posterior().upper_limit()
