"""Coverage, exact and from toys, against sums and integrals that share no code with it."""

import math
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import optimize, stats

import bayeslimits as bl
from bayeslimits.validation import closed_forms, coverage

COUNTS = np.arange(60)
BOUNDED = bl.Gaussian(0, 2, parameter=bl.Parameter())


def assert_agrees(result, expected):
    assert np.all(np.abs(result.coverage - expected) < 4 * result.error)


def test_the_sum_over_counts_and_the_minimum_between_the_grid_points():
    limits = np.array([closed_forms.known_background(n, 2, power=-0.5).quantile(0.9) for n in COUNTS])
    result = coverage(bl.Poisson(None, 2), [1, 4, 7], interval="upper", prior="inverse-sqrt")
    chances = stats.poisson.pmf(COUNTS, result.true[:, None] + 2)
    assert result.coverage == pytest.approx((chances * (limits >= result.true[:, None])).sum(axis=1), abs=1e-9)
    assert result.mean_length == pytest.approx(chances @ limits)
    just_past = np.where((limits > 1) & (limits < 7), stats.poisson.sf(COUNTS, limits + 2), 1)
    assert (result.worst, result.worst_at) == pytest.approx((just_past.min(), limits[just_past.argmin()]), abs=1e-7)
    assert result.undercovers
    assert result.worst < result.coverage.min() - 0.005
    assert result.curve[1].min() == pytest.approx(result.worst, abs=1e-8)


@pytest.mark.parametrize("method", ["garwood", "crow-gardner", "feldman-cousins"])
@pytest.mark.parametrize("b", [0, 3.3, 2000])
def test_neyman_constructions_never_undercover(method, b):
    result = coverage(bl.Poisson(None, b, 1e9), [0, 4e-8], interval="central", method=method)
    assert not result.undercovers
    assert 0.9 - 1e-7 < result.worst < 0.92


def test_two_channels_of_equal_purity_cover_as_their_sum_does():
    two = bl.Experiment([bl.Channel("a", None, 0.25, {"b": 0.1}), bl.Channel("b", None, 0.75, {"b": 0.3})])
    split, whole = (coverage(m, [0.5, 2], interval="central", workers=1) for m in (two, bl.Poisson(None, 0.4)))
    assert split.toys is None
    assert [*split.coverage, split.worst] == pytest.approx([*whole.coverage, whole.worst], abs=1e-7)


def test_a_region_in_pieces_does_not_cover_its_gap():
    def pieces(n):
        return bl.fit(bl.Poisson(n, 5.5)).posterior("inverse-sqrt").shortest_pieces(0.9)

    regions = [pieces(n) for n in range(35)]
    true = next((region[0][1] + region[1][0]) / 2 for region in regions if len(region) == 2)
    held = [any(lower <= true <= upper for lower, upper in region) for region in regions]
    result = coverage(bl.Poisson(None, 5.5), true, interval="shortest", prior="inverse-sqrt")
    assert result.coverage[0] == pytest.approx(stats.poisson.pmf(np.arange(35), true + 5.5) @ held, abs=1e-8)


@pytest.mark.parametrize("prior", ["log-flat", "flat@log"])
def test_zero_counts_under_one_over_mu_put_all_the_mass_at_zero(prior):
    lower, upper = (coverage(bl.Poisson(None), [0.05, 3], interval=kind, prior=prior) for kind in ("lower", "upper"))
    assert not lower.undercovers
    assert upper.coverage[0] == pytest.approx(1 - math.exp(-0.05))
    assert not upper.without_interval.any()
    assert "all the probability at zero" in upper.notes[0]


def test_other_outcomes_without_an_interval_miss_and_are_reported():
    result = coverage(bl.Poisson(None, 5), [0.5], interval="upper", method="cousins-highland")
    none = stats.poisson.cdf(1, 5.5)
    assert (result.without_interval[0], result.coverage[0]) == pytest.approx((none, stats.poisson.sf(2, 5.5)))
    assert "have no interval" in result.notes[0]


def test_the_sensitivity_bound():
    bounds = [optimize.brentq(lambda r, n=n: n * math.log1p(r / 2) - r - math.log(0.05), 1, 900) for n in COUNTS]
    result = coverage(bl.Poisson(None, 2), [5], interval="bound")
    assert result.coverage[0] == pytest.approx(stats.poisson.pmf(COUNTS, 7) @ (np.array(bounds) >= 5))
    assert result.prior is None


def test_a_bounded_gaussians_credible_limit():
    def covered(true):
        least = optimize.brentq(lambda x: closed_forms.truncated_gaussian(x, 2, 0).quantile(0.9) - true, -50, 50)
        return stats.norm.sf(least, true, 2)

    result = coverage(BOUNDED, [1, 4], interval="upper")
    assert np.all(np.abs(result.coverage - [covered(1), covered(4)]) < result.error)
    assert not result.undercovers


def test_feldman_cousins_covers_a_gaussian_exactly():
    result = coverage(BOUNDED, [0, 9], interval="central", method="feldman-cousins")
    assert np.abs(result.curve[1] - 0.9).max() < result.error[0]


def test_flip_flopping_covers_85_per_cent():
    def flip_flop(x):
        limit, half = stats.norm.ppf([0.9, 0.95]) * 2
        return np.where(x < 6, 0, x - half), np.where(x < 6, np.maximum(x, 0) + limit, x + half)

    result = coverage(BOUNDED, [0, 12], interval="central", method=flip_flop)
    assert result.worst == pytest.approx(0.85, abs=result.error[0])
    assert result.method == "flip_flop"
    assert_agrees(coverage(BOUNDED, [5], interval="central", method=flip_flop, toys=50_000), 0.85)


def test_an_integer_parameter_is_judged_at_whole_values_only():
    model = bl.Gaussian(0, 0.6, parameter=bl.Parameter("N", 3, integer=True))
    result = coverage(model, [3, 6], interval="central", method=lambda x: (np.rint(x), np.rint(x)))
    assert result.curve[0].tolist() == [3, 4, 5, 6]
    assert result.curve[1] == pytest.approx(2 * stats.norm.cdf(0.5 / 0.6) - 1, abs=result.error[0])
    with pytest.raises(bl.InputError, match=r"cannot be 3\.5"):
        coverage(model, [3.5], interval="upper")


@pytest.mark.parametrize("interval", ["upper", "lower", "central", "shortest", "bound"])
def test_toys_agree_with_the_exact_sum(interval):
    exact, toys = (coverage(bl.Poisson(None, 2), [4.2], interval=interval, toys=n, workers=1) for n in (None, 4000))
    assert_agrees(toys, exact.coverage)
    assert toys.mean_length == pytest.approx(exact.mean_length, rel=0.05)


def test_toys_redraw_a_sideband_or_average_over_it():
    model, true, n, m = bl.Poisson(None, bl.Sideband(2, 0.5)), 3.0, np.arange(45), np.arange(14)
    holds = np.array([[closed_forms.sideband(i, j, 0.5).cdf(true) >= 0.1 for i in n] for j in m])
    redrawn = stats.poisson.pmf(m, 2) @ holds @ stats.poisson.pmf(n, true + 4)
    averaged = holds[2] @ np.convolve(stats.poisson.pmf(n, true), stats.nbinom.pmf(n, 3, 1 / 3))[: len(n)]
    for average, expected in ((False, redrawn), (True, averaged)):
        result = coverage(model, true, interval="lower", toys=10_000, average=average, workers=1)
        assert_agrees(result, expected)
    assert abs(redrawn - averaged) > 8 * result.error[0]


@pytest.mark.parametrize(("method", "toys"), [("bayes", 10_000), ("cousins-highland", 4000)])
def test_toys_redraw_a_gamma_sensitivity(method, toys):
    # Both limits are a constant for each count over the measured sensitivity, which is gamma-distributed.
    limits = stats.betaprime.ppf(0.9, COUNTS + 1, 15 if method == "bayes" else 16) * 16
    expected = stats.poisson.pmf(COUNTS, 4) @ stats.gamma.cdf(limits / 4, 16, scale=1 / 16)
    model = bl.Poisson(None, 0, bl.Gamma(1, 0.25))
    assert_agrees(coverage(model, 4, interval="upper", method=method, toys=toys, workers=1), expected)


def test_the_verdict_allows_for_toy_errors_at_many_points():
    def run(level):
        limit = stats.norm.ppf(level) * 2
        return coverage(
            BOUNDED, np.arange(200), interval="upper", method=lambda x: (0, x + limit), toys=4000, workers=1
        )

    honest, short = run(0.9), run(0.885)
    assert honest.worst < 0.9 - 2 * honest.error.max()
    assert (honest.undercovers, short.undercovers) == (False, True)


def test_results_depend_on_the_seed_and_not_on_the_workers():
    def run(**options):
        model = bl.Poisson(None, bl.Gamma(2, 1))
        rule = lambda toys: (0, toys.observed[0] - toys.auxiliary["background"])  # noqa: E731
        return coverage(model, [1, 2], interval="upper", method=rule, toys=50_000, **options).coverage.tolist()

    alone = run(workers=1)
    with ThreadPoolExecutor(2) as pool:
        assert run(workers=pool) == alone != run(workers=1, seed=1)


def test_memory_is_flat_in_the_number_of_toys():
    def peak(toys):
        tracemalloc.start()
        coverage(bl.Poisson(None, 2), 3, interval="central", method="root-n", toys=toys, workers=1)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    assert peak(1_000_000) < 1.5 * peak(40_000)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (bl.Poisson(3), {"method": "cls", "interval": "lower"}, "cls has no lower interval"),
        (bl.Poisson(3), {"method": "garwood", "interval": "bound"}, "no sensitivity bound"),
        (bl.Poisson(3), {"method": "garwood", "prior": "flat"}, "only a credible interval"),
        (bl.Poisson(3, bl.Gamma(1, 0.5)), {"method": "garwood"}, "would drop"),
        (bl.Poisson(3), {"method": lambda toys: (0, [1, 2])}, "must return"),
        (bl.Poisson(3), {"toys": 0}, "number of toys"),
        (bl.Poisson(3), {"interval": "uper"}, "did you mean 'upper'"),
        (bl.Poisson(3).with_range(2), {}, "outside the range"),
        (bl.Gaussian(0, 1, 2), {}, "symmetric error"),
    ],
)
def test_bad_requests_are_refused(model, options, message):
    with pytest.raises(bl.InputError, match=message):
        coverage(model, [1], **{"interval": "upper"} | options)
