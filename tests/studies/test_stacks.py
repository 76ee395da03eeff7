import numpy as np
import pytest

import bayeslimits as bl
from bayeslimits.reporting import figures
from bayeslimits.studies import ranking, stacks

CARD = """imax 1
jmax 2
kmax *
shapes * * t.root $PROCESS $PROCESS_$SYSTEMATIC
bin sr
observation -1
bin     sr  sr  sr
process sig top fake
process 0   1   2
rate    -1  -1  -1
xsec lnN   - 1.1 -
tilt shape - - 1
"""
EDGES = [0.0, 10.0, 20.0, 60.0]
TEMPLATES = {"sig": [0, 1000, 4000], "top": [50, 30, 10], "fake": [20, 10, 4], "data_obs": [84, 45, 15]}
TEMPLATES |= {"fake_tiltUp": [18, 11, 5], "fake_tiltDown": [22, 9, 3]}


def write_card(folder, more=""):
    import uproot

    with uproot.recreate(folder / "t.root") as file:
        for name, contents in TEMPLATES.items():
            file[name] = np.array(contents, dtype=float), np.array(EDGES)
    (folder / "card.txt").write_text(CARD + more)
    return folder / "card.txt"


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    return bl.fit(bl.load(write_card(tmp_path_factory.mktemp("card"), "sr autoMCStats 0\n")))


def test_a_card_keeps_its_edges_and_its_templates_through_saving(fitted, tmp_path):
    fitted.save(tmp_path / "result.nc")
    (stack,) = stacks(bl.open_result(tmp_path / "result.nc"))
    assert stack.edges.tolist() == [[0, 10], [10, 20], [20, 60]]
    assert stack.observed.tolist() == TEMPLATES["data_obs"]
    assert list(stack.before.samples) == ["top", "fake"]
    for name, events in stack.before.samples.items():
        assert events == pytest.approx(TEMPLATES[name])
    assert stack.before.with_signal - stack.before.total == pytest.approx(
        stack.signal * np.array(TEMPLATES["sig"]), abs=1e-6
    )


def test_the_fitted_samples_and_the_signal_add_up_to_the_likelihoods_means(fitted):
    draws = fitted.posterior().draws()
    (stack,), drawn = stacks(fitted, draws), draws["posterior"]
    means = drawn["expected_counts"].mean(("chain", "draw")).values
    assert stack.after.total + float(drawn["r"].mean()) * np.array(TEMPLATES["sig"]) == pytest.approx(means, rel=1e-3)
    assert stack.signal == fitted.posterior().upper_limit(0.95)
    assert (stack.after.upper - stack.after.lower < stack.before.upper - stack.before.lower).all()


def test_the_bands_are_those_of_the_prior_and_of_the_conjugate_posterior():
    from scipy.stats import gamma

    control = bl.Channel("control", observed=30, backgrounds={"b": bl.Gamma(20, 5)})
    (stack,) = stacks(bl.fit(bl.Experiment([control, bl.Channel("search", observed=0, signal=1.0)])))
    prior, posterior = gamma(16, scale=1.25), gamma(46, scale=1 / 1.8)
    assert [stack.before.lower[0], stack.before.upper[0]] == pytest.approx(prior.interval(0.6827), rel=0.003)
    assert [stack.after.lower[0], stack.after.upper[0]] == pytest.approx(posterior.interval(0.6827), rel=0.02)
    assert stack.after.samples["b"][0] == pytest.approx(posterior.mean(), rel=0.01)


def test_a_measurement_stacks_its_signal():
    (stack,) = stacks(bl.fit(bl.Poisson(100, background=10)))
    assert stack.after.total == pytest.approx([101], rel=0.01)
    assert (stack.after.with_signal, stack.signal_role) == (None, "best fit")


def test_unequal_bins_are_drawn_per_unit(fitted):
    axes = figures.plot_stack(*stacks(fitted))
    points = axes[0, 1].containers[0][0]
    assert points.get_ydata().tolist() == [8.4, 4.5, 15 / 40]
    assert (axes[0, 0].get_ylabel(), axes[1, 1].get_xlim()) == ("Events / unit", (0, 60))


def test_a_blind_card_shows_only_what_is_expected(tmp_path):
    (stack,) = stacks(bl.load(write_card(tmp_path), blind=True), signal=0.002)
    assert stack.after is None
    assert np.isnan(stack.observed).all()
    assert stack.before.with_signal == pytest.approx([70, 42, 22])
    assert figures.plot_stack(stack).shape == (2, 1)


def test_a_spectrums_curves_hold_its_events_and_skip_its_gap():
    peak = bl.Component(1, {"gaussian": {"mean": 3, "sigma": 0.1}})
    events = [0.5, 1.2, 2.0, 3.9, 6.5, 9.0, 10.0]
    model = bl.Spectra([bl.Spectrum("s", [(0, 4), (6, 10)], events, peak, {"flat": bl.Component(8)})])
    (stack,) = stacks(bl.fit(model))
    inside = np.isfinite(stack.x)
    assert stack.observed.sum() == len(events)
    assert stack.after.in_bins == pytest.approx(np.diff(stack.edges)[:, 0])
    assert stack.after.total[inside] == pytest.approx(1)
    excess = (stack.after.with_signal - stack.after.total)[inside]
    assert np.trapezoid(excess, stack.x[inside]) == pytest.approx(stack.signal, rel=1e-3)
    assert figures.plot_stack(stack).shape == (2, 1)
    (blind,) = stacks(model.canonical().blinded())
    assert np.isnan(blind.observed[np.searchsorted(blind.edges[:, 0], 3) - 1])


def test_a_model_without_samples_is_refused():
    with pytest.raises(bl.NotApplicableError, match="needs samples"):
        stacks(bl.fit(bl.Gaussian(1, 1)))


def test_the_ranking_gives_the_impacts_of_a_nearly_gaussian_fit():
    # The signal is n - a - b, so its variance is 10000 + 60² + 20², and each background moves it by its own sd.
    backgrounds = {"small": bl.Normal(2000, 20), "large": bl.Normal(3000, 60)}
    found = ranking(bl.fit(bl.Experiment([bl.Channel("c", observed=10000, signal=1.0, backgrounds=backgrounds)])))
    for row, name, sd in zip(found.nuisances, ("large", "small"), (60, 20), strict=True):
        assert name in row.name
        assert row.error < 1.5
        assert row.shift == pytest.approx(-sd, abs=4 * row.error)
        assert (row.pull, row.constraint) == pytest.approx((0, 1), abs=0.03)
    assert found.correlations[0] == pytest.approx([1, -60 / 14000**0.5, -20 / 14000**0.5], abs=0.025)
    assert len(figures.plot_ranking(found)[0].get_yticklabels()) == 2
    assert figures.plot_correlations(found).get_yticklabels()[0].get_text() == "mu"


def test_one_event_is_drawn_at_the_significance_of_its_poisson_tail():
    from scipy.stats import norm

    quiet, empty = bl.Channel("quiet", 1, backgrounds={"b": 0.047}), bl.Channel("empty", 0, backgrounds={"b": 6})
    fit = bl.studies.goodness_of_fit(bl.fit(bl.Experiment([quiet, empty, bl.Channel("search", 0, signal=1.0)])))
    widths = [bar.get_width() for bar in figures.plot_counts(fit)[1].containers[0]]
    assert widths[:2] == pytest.approx([norm.ppf(np.exp(-0.047)), norm.ppf(np.exp(-6))], rel=1e-4)


def test_the_band_before_the_fit_adds_shared_and_own_errors_in_quadrature():
    backgrounds = {"a": bl.Normal(100, 3), "b": bl.Normal(100, 4), "c": 200}
    channels = [bl.Channel(f"c{i}", observed=400, signal=1.0, backgrounds=backgrounds) for i in range(30)]
    model = bl.Experiment(channels, [bl.Systematic("shared", {"*/c": (1 / 1.06, 1.06)})])
    first, second = stacks(model)
    assert (first.name, second.name, second.bins[0].name) == ("counts 1", "counts 2", "c15")
    assert second.before.upper == pytest.approx([413] * 15, abs=0.01)
