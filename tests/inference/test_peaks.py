"""Likelihoods with several peaks, in the parameter or in the nuisances, against plain grids."""

from pathlib import Path

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from hard_models import draw
from hard_models.judge import judge
from plain_grid import cells, grid_limit, limit_of, normal, poisson
from scipy import stats

import bayeslimits as bl
from bayeslimits.inference.laplace import coarse_scans
from bayeslimits.inference.modes.folds import Fold
from bayeslimits.inference.search import explore, other_modes
from bayeslimits.inference.search.candidates import Points
from bayeslimits.studies.outcome import summarise

CASES = Path(__file__).parent.parent / "cases"


def assert_limit(likelihood, exact, grid_error=1e-4):
    found, error = likelihood.posterior().limit(0.95)
    assert abs(found - exact) < 4 * error + grid_error * abs(exact)
    assert error < 2e-3 * abs(exact)


def written(tmp_path, text, name="model.yaml"):
    (path := tmp_path / name).write_text(text)
    return bl.load(path)


# The right values are from plain grids, and hold to their last digit.
@pytest.mark.parametrize(
    ("name", "prior", "quantiles"),
    [
        ("mirror-solution.yaml", "flat", {0.05: -82.3337, 0.95: 0.19081}),
        ("mirror-three-bins.yaml", "flat", {0.05: -45.3298, 0.95: 0.091663}),
        ("two-equal-peaks.yaml", "flat", {0.025: -5.34412, 0.975: 5.01079}),
        ("narrow-bumps.yaml", "flat", {0.05: 1336.53, 0.95: 2452.59}),
        ("oscillation.yaml", "log-flat", {0.95: 79.055}),
        ("one-sided.txt", "flat", {0.95: 0.89832}),
        ("one-sided.json", "flat", {0.95: 3.1691}),
        ("one-sided-two-nuisances.txt", "flat", {0.95: 5.9397}),
        ("one-sided-crowded.txt", "flat", {0.05: 0.1695, 0.95: 3.0061}),
        ("ten-modes.txt", "flat", {0.95: 3.8531}),
        ("signed.yaml", "flat", {0.05: -5.4592, 0.95: 4.5233}),
        ("factor-at-bound.json", "flat", {0.95: 4.9812}),
    ],
)
def test_hard_files(name, prior, quantiles):
    posterior = summarise(bl.fit(bl.load(CASES / name), priors=[prior])).beliefs[0].posterior
    for probability, exact in quantiles.items():
        error = posterior.error(probability)
        assert posterior.quantile(probability) == pytest.approx(exact, abs=4 * error + 3e-5 * abs(exact))
        assert error < 1e-3 * max(abs(exact), 3)


def test_one_folded_nuisance_is_integrated_to_a_millionth_of_the_width():
    posterior = bl.fit(bl.load(CASES / "ten-modes.txt")).posterior()
    assert posterior.error(0.95) < 1e-6 * posterior.sd()


@pytest.mark.parametrize("width", [1.0, 1e-3, 1e-6])
def test_a_bump_is_found_however_narrow(tmp_path, width):
    """Its height makes up for its width, so that it holds most of the posterior."""
    count = 40
    formula = f"{count}*exp(-0.5*((x-731.3)/{width})^2)"
    text = f"parameter: {{name: x, range: [0, 1000]}}\nchannels:\n  c: {{observed: {count}, "
    likelihood = bl.fit(written(tmp_path, text + f"signal: {{formula: '{formula}'}}, backgrounds: {{b: 5}}}}"))
    u = cells(-10, 10, 20_000)
    masses = poisson(count, 5 + count * np.exp(-(u**2) / 2))
    assert masses.mean() * 20 * width > 1e6 * poisson(count, 5.0) * 1000
    assert (likelihood.posterior().upper_limit(0.95) - 731.3) / width == pytest.approx(limit_of(u, masses), rel=1e-4)


def test_a_peak_between_two_steep_steps_is_found(tmp_path):
    """Each mean only rises, but the data want one up and the other not."""
    steps = [f"{{formula: '20*(1+tanh((x-{place})/0.01))'}}" for place in (612.3, 612.5)]
    text = f"""
    parameter: {{name: x, range: [0, 1000]}}
    channels:
      up: {{observed: 45, signal: {steps[0]}, backgrounds: {{b: 5}}}}
      down: {{observed: 5, signal: {steps[1]}, backgrounds: {{b: 5}}}}
    """
    x = cells(612, 613, 20_000)
    masses = poisson([45, 5], [5 + 20 * (1 + np.tanh((x - place) / 0.01)) for place in (612.3, 612.5)])
    assert bl.fit(written(tmp_path, text)).posterior().upper_limit(0.95) == pytest.approx(limit_of(x, masses), abs=1e-4)


def test_an_endless_oscillation_is_refused_until_it_is_bounded(tmp_path):
    model = written(tmp_path, "channels: {c: {observed: 9, signal: {formula: '9*sin(mu)^2'}, backgrounds: {b: 1}}}")
    with pytest.raises(bl.IntegrationError, match="Give mu a narrower range"):
        bl.fit(model)
    x = cells(0, 50, 100_000)
    assert_limit(bl.fit(model.with_range(0, 50)), limit_of(x, poisson(9, 1 + 9 * np.sin(x) ** 2)))


def ring(events, others):
    """A control region measures the sum of two squares, so the nuisances lie on a circle."""
    with pm.Model() as model:
        a, b = pm.Normal("a"), pm.Normal("b")
        slight = 1e-6 * pm.Normal("others", shape=others).sum() if others else 0
        pm.Poisson("control", events * (1 + 0.1 * (a**2 + b**2)), observed=round(1.2 * events))
        pm.Poisson("n", pm.HalfFlat("s") + 20 * pt.exp(0.15 * a + 0.05 * b + slight), observed=21)
    return model


@pytest.mark.parametrize(("events", "others"), [(1e3, 0), (1e5, 0), (1e4, 20)])
def test_a_ring(events, others):
    def density(s, squared, angle):
        background = 20 * np.exp(np.sqrt(squared) * (0.15 * np.cos(angle) + 0.05 * np.sin(angle)))
        control = poisson(round(1.2 * events), events * (1 + 0.1 * squared))
        return np.exp(-squared / 2) * control * poisson(21, s + background)

    reach = 80 / events**0.5
    exact = grid_limit(density, cells(0, 60), cells(max(2 - reach, 0), 2 + reach, 200), cells(0, 2 * np.pi, 60))
    assert_limit(bl.fit(ring(events, others), "s"), exact)


def test_a_mode_that_only_a_far_prior_reaches():
    """The signal can hide in a mode of small prior weight, which takes over where the first one has died out."""
    with pm.Model() as model:
        efficiency = pm.Mixture("e", [1 - 1e-9, 1e-9], pm.LogNormal.dist(np.log([1.0, 0.01]), 0.05))
        pm.Poisson("n", pm.HalfFlat("s") * efficiency + 3, observed=3)

    def density(s, t):
        both = sum(w * poisson(3, 3 + s * e * np.exp(0.05 * t)) for w, e in ((1.0, 1.0), (1e-9, 0.01)))
        return normal(s, 60, 10) * normal(t) * both

    likelihood = bl.fit(model, "s", priors=["normal:60,10"])
    summarise(likelihood)
    assert_limit(likelihood, grid_limit(density, cells(0, 130, 2000), cells(-8, 8, 100)))


def test_ensemble_weighs_distant_modes():
    found, error = bl.fit(bl.load(CASES / "one-sided-crowded.txt"), engine="ensemble", rtol=0.01).posterior().limit()
    assert found == pytest.approx(3.0061, abs=4 * error)


@pytest.mark.parametrize(
    ("name", "engine"),
    [("one-sided.txt", "nuts"), ("mirror-solution.yaml", "nuts"), ("mirror-solution.yaml", "ensemble")],
)
def test_chains_refuse_peaks_that_they_cannot_move_between(name, engine):
    with pytest.raises(bl.IntegrationError, match=r"far apart.*Use the engine 'auto'"):
        bl.fit(bl.load(CASES / name), engine=engine)


def test_the_profile_likelihood_takes_the_highest_mode():
    mu, t = cells(0, 2, 4000)[:, None], cells(-2, 2, 4000)
    with pm.Model() as model:
        shift = pm.Normal("t")
        pm.Normal("control", shift**2, 0.05, observed=2.0)
        pm.Normal("x", pm.HalfFlat("mu") + 0.3 * shift, 0.2, observed=0.7)
    heights = -((t**2 + ((t**2 - 2) / 0.05) ** 2 + ((mu + 0.3 * t - 0.7) / 0.2) ** 2).min(axis=1)) / 2
    exact = mu[heights > heights.max() - stats.norm.ppf(0.975) ** 2 / 2][-1, 0]
    [row] = summarise(bl.fit(model, "mu", levels=[0.95]), ["likelihood-ratio"]).classical
    assert row.interval[1] == pytest.approx(exact, abs=2e-3)


HIDDEN = [("one-sided.txt", 0.89832), ("one-sided-two-nuisances.txt", 5.9397)]


@pytest.fixture
def blind_search(monkeypatch):
    """The search for further modes of the nuisances finds none."""
    monkeypatch.setattr(other_modes, "from_prior_draws", lambda path, *_: Points.none(path.target.size))
    monkeypatch.setattr(other_modes, "along_folds", lambda path, *_: (*[Points.none(path.target.size)] * 2, True))


@pytest.mark.usefixtures("blind_search")
@pytest.mark.parametrize(("name", "right"), HIDDEN)
def test_annealing_recovers_a_mode_that_is_hidden_from_the_search(name, right):
    assert_limit(bl.fit(bl.load(CASES / name)), right)


@pytest.mark.usefixtures("blind_search")
@pytest.mark.parametrize(("name", "right"), HIDDEN)
def test_the_cross_check_catches_a_mode_that_is_hidden_from_the_whole_fit(monkeypatch, name, right):
    monkeypatch.setattr(explore, "lost_peaks", lambda laplace, *_: Points.none(laplace.density.size))
    likelihood = bl.fit(bl.load(CASES / name))
    assert likelihood.posterior().upper_limit(0.95) != pytest.approx(right, rel=0.005)
    with pytest.raises(bl.IntegrationError, match="that the fit has missed"):
        summarise(likelihood)


def test_the_cross_check_catches_a_hidden_peak_of_the_parameter(monkeypatch):
    monkeypatch.setattr(coarse_scans, "parameter_fold", lambda *_: Fold(np.empty(0), np.empty(0)))
    monkeypatch.setattr(explore, "lost_peaks", lambda laplace, *_: Points.none(laplace.density.size))
    likelihood = bl.fit(bl.load(CASES / "narrow-bumps.yaml"))
    assert likelihood.posterior().lower_limit(0.95) != pytest.approx(1336.53, rel=0.02)
    with pytest.raises(bl.IntegrationError, match=r"a peak at x = 133\d that the fit has missed"):
        summarise(likelihood)


def test_a_bound_that_moves_the_limit_is_named():
    notes = summarise(bl.fit(bl.load(CASES / "factor-at-bound.json"), levels=[0.95])).notes
    [note] = [note for note in notes if "moves the limit" in note]
    wider = grid_limit(lambda s, f: poisson([14, 60], [4 * s + 0.2 * f, f]), cells(0, 10), cells(0, 100))
    assert note.startswith("The upper bound of f[0], 10, moves the limit. With it at 100,")
    assert f"under the prior flat is {wider:.3g} instead of 4.98" in note


def test_a_bound_that_changes_nothing_is_not_named(tmp_path):
    """The factor presses against its bound, in a channel that has nothing to do with the signal."""
    text = """
    channels:
      search: {observed: 3, signal: 1, backgrounds: {b: 2}}
      other: {observed: 60, backgrounds: {c: 1}}
    normalisations: {f: {affects: [other/c], range: [0, 10]}}
    """
    assert not any("moves the limit" in note for note in summarise(bl.fit(written(tmp_path, text))).notes)


def test_a_signal_that_takes_events_away():
    model = bl.Experiment([bl.Channel("a", 2, -1.0, {"b": bl.LogNormal(6, 2)})])
    sd = np.sqrt(np.log(1 + 1 / 9))
    exact = grid_limit(
        lambda s, t: normal(t) * poisson(2, 6 * np.exp(sd * t - sd**2 / 2) - s), cells(0, 60, 3000), cells(-8, 8, 3000)
    )
    assert_limit(bl.fit(model), exact)


def test_many_empty_bins_do_not_pull_the_search_away(tmp_path):
    """A floating mass over a free background, in a spectrum that is mostly empty."""
    centres, counts = np.arange(60) + 0.5, (np.arange(60) % 7 == 3) + 2 * (np.arange(60) == 31)
    bins = [f"b{i}" for i in range(60)]
    lines = ["imax *", "jmax *", "kmax *", "bin " + " ".join(bins), "observation " + " ".join(map(str, counts))]
    lines += ["bin " + " ".join(f"{name} {name}" for name in bins), "process" + " sig bkg" * 60]
    lines += ["process" + " 0 1" * 60, "rate" + " 1 0.2" * 60, "m extArg 30 [5,55]", "k rateParam * bkg 1 [0,5]"]
    lines += [f"p{i} rateParam b{i} sig exp(-0.5*({x}-@0)^2)/2.5066 m" for i, x in enumerate(centres)]
    likelihood = bl.fit(written(tmp_path, "\n".join(lines), "card.txt"))

    def density(s, m, k):
        return poisson(counts, [0.2 * k + s * np.exp(-0.5 * (x - m) ** 2) / 2.5066 for x in centres])

    assert_limit(likelihood, grid_limit(density, cells(0, 24, 240), cells(5, 55, 200), cells(0, 3, 30)), 5e-4)
    assert likelihood.diagnostics["effective_share"] > 0.5


def pinned_card(count, events):
    """One-sided systematics, each pinned by a control region of its own, and the exact limit."""
    sizes, observed = np.linspace(0.02, 0.06, count), np.round(events * 1.08 ** np.linspace(1, 1.6, count)).astype(int)
    bins = " ".join(f"c{i}" for i in range(count))
    lines = ["imax *", "jmax *", "kmax *", f"bin sr {bins}", "observation 33 " + " ".join(map(str, observed))]
    lines += [f"bin sr sr {bins}", "process s b" + " b" * count, "process 0 1" + " 1" * count]
    lines += ["rate 5 30" + f" {events}" * count]
    for i, size in enumerate(sizes):
        lines.append(f"t{i} lnN - {np.exp(size)} " + " ".join("1.08/1.08" if j == i else "-" for j in range(count)))
    # The background's logarithm is a sum of independent terms, whose densities are convolved.
    shifts, density = 5e-4 * np.arange(-400, 401), np.ones(1)
    for size, seen in zip(sizes, observed, strict=True):
        t = shifts / size
        step = np.polyval([3, 0, -10, 0, 15, 0], np.clip(2 * t, -1, 1)) / 8
        density = np.convolve(density, normal(t) * poisson(seen, events * 1.08 ** (t * step)))
    backgrounds, s = 30 * np.exp(5e-4 * (np.arange(len(density)) - len(density) // 2)), cells(0, 15)
    return "\n".join(lines), limit_of(s, poisson(33, 5 * s[:, None] + backgrounds) @ density)


@pytest.mark.parametrize(("count", "engine"), [(6, "integrate"), (11, "ensemble")])
@pytest.mark.slow
def test_the_modes_of_several_one_sided_systematics_multiply(tmp_path, count, engine):
    text, exact = pinned_card(count, 5000)
    likelihood = bl.fit(written(tmp_path, text, "card.txt"), levels=[0.95])
    summarise(likelihood)
    assert_limit(likelihood, exact)
    assert likelihood.engine == engine


def test_a_free_factor_that_undoes_any_signal_is_named(tmp_path):
    text = "imax *\njmax *\nkmax *\nbin a c\nobservation 5 20\nbin a a c\nprocess s b b\nprocess 0 1 1\nrate 1 3 20\n"
    text += "k rateParam * b 1\nq rateParam a b 1"
    with pytest.raises(bl.ImproperPosteriorError, match=r"the free factor 'q', for want of bounds.*range from zero up"):
        bl.fit(written(tmp_path, text, "card.txt"))
    s = cells(0, 40, 4000)
    assert_limit(bl.fit(written(tmp_path, text + " [0,inf]", "card.txt")), limit_of(s, stats.poisson.cdf(5, s)))


def test_a_profile_whose_maximum_lies_at_a_free_factors_bound():
    channels = [bl.Channel("a", 50, 2.0, {"b": 10.0}), bl.Channel("c", 40, 1.0, {"b": 10.0})]
    model = bl.Experiment(channels, normalisations=[bl.Normalisation("k", ["*/b"])], levels=[0.999])
    mu, k = cells(0, 45, 4500)[:, None], np.linspace(0, 6, 1201)
    heights = poisson([50, 40], [2 * mu + 10 * k, mu + 10 * k]).max(axis=1)
    exact = mu[heights > heights.max() * np.exp(-(stats.norm.ppf(0.9995) ** 2) / 2)][-1, 0]
    assert summarise(bl.fit(model), ["likelihood-ratio"]).classical[0].interval[1] == pytest.approx(exact, abs=0.02)


@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        ("product", 1077),
        ("product", 2162),
        ("huge-counts", 2067),
        ("signed", 2150),
        ("mirror-bins", 1131),
        ("factor-at-bound", 70143),
        ("huge-counts", 70317),
        ("negative-signal", 5637011),
        ("signed", 5636380),
        ("signed", 712321695),
        ("both-folded", 712321288),
        ("bumps", 712321447),
    ],
)
@pytest.mark.slow
def test_hard_models_that_each_need_a_safeguard(kind, seed):
    """In turn: thin arms, gaps in a mixture, a start far off a sheet, a cliff at a wall, a light peak among the draws,
    a skew that changes with the parameter, a sheet beside a bound, a wall that moves with the parameter, a density
    pressed against a wall, starts that all lie past a wall, a peak between the scan's last points, and draws beside
    a narrow bump.
    """
    case = draw(seed, kind)
    verdict = judge(case, case.truth())
    assert verdict.outcome == "right", verdict.detail


@pytest.mark.parametrize(
    ("formula", "signal", "bounds"),
    [
        ("2*sqrt(1-4*x^2/125^2)", lambda x: 2 * np.sqrt(1 - 4 * x**2 / 125**2), (0, 200)),
        ("2*sqrt(x-10)", lambda x: 2 * np.sqrt(x - 10), (0, 400)),
        ("4/x^2", lambda x: 4 / x**2, (-10, 10)),
        ("4/(x-1)^2", lambda x: 4 / (x - 1) ** 2, (-10, 10)),
        ("tan(x)^2", lambda x: np.tan(x) ** 2, (0, 1.5708)),
    ],
)
def test_the_likelihood_is_zero_past_a_threshold_and_at_a_pole(tmp_path, formula, signal, bounds):
    text = f"parameter: {{name: x, range: {list(bounds)}}}\nchannels:\n  c:\n    observed: 8\n"
    model = written(tmp_path, text + f"    signal: {{formula: '{formula}'}}\n    backgrounds: {{b: 5 +- 10%}}")
    x, t, sd = cells(*bounds, 16_000), cells(-7, 7, 40), np.sqrt(np.log(1.01))
    with np.errstate(invalid="ignore"):
        masses = np.nan_to_num(poisson(8, signal(x)[:, None] + 5 * np.exp(sd * t - sd**2 / 2)) @ normal(t))
    likelihood = bl.fit(model)
    summarise(likelihood)
    assert_limit(likelihood, limit_of(x, masses))


def test_the_prior_study_keeps_the_pieces_and_the_digits_of_distant_peaks():
    study = bl.studies.prior_sensitivity(bl.fit(bl.load(CASES / "mirror-solution.yaml"), levels=[0.95]))
    assert len(study.rows[0].shortest_pieces) == 2
    assert "0.191" in study._repr_html_()
