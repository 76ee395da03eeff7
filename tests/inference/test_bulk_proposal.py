"""The proposal that is fitted to the bulk, on a flattened sheet and with thinned panels, against an exact limit."""

import numpy as np
import pytest
from scipy import optimize, stats
from scipy.interpolate import CubicSpline

import bayeslimits as bl
from bayeslimits.models.constraints import LogNormal, Normal
from bayeslimits.models.counting.data import Sample
from bayeslimits.models.counting.description import Counting
from bayeslimits.models.counting.effects import LogScale, Scale
from bayeslimits.models.structure import Bin, Nuisance
from bayeslimits.results.curve.adaptive_fit import Estimate, Panel, Panels
from bayeslimits.results.curve.coarse_scan import Span

FACTORS, WIDTH, FREE, OTHER, TAU, SIGNAL = 24, 0.04, 0.25, 500.0, 40.0, 40.0
OBSERVED, CONTROL = 1030, 40_000


def curved_sheet():
    """A control region pins the sum of two backgrounds, of which one is a product of many lognormal factors."""
    names = [f"f{i}" for i in range(FACTORS)]
    samples = (
        Sample(0, "signal", SIGNAL, signal=True),
        Sample(0, "first", 600.0),
        Sample(0, "second", 400.0),
        Sample(1, "first", TAU * 500.0),
        Sample(1, "second", TAU * OTHER),
    )
    return Counting(
        parameter=bl.Parameter(),
        bins=(Bin("search", OBSERVED), Bin("control", CONTROL)),
        samples=samples,
        nuisances=(*(Nuisance(name, LogNormal(1, WIDTH)) for name in names), Nuisance("g", Normal(1, FREE, 0, 3))),
        effects=(*(Scale(name, (1, 3)) for name in names), Scale("g", (2, 4))),
    )


def exact_limit():
    """The factors multiply to one lognormal, which leaves a grid in two dimensions."""
    variance = FACTORS * np.log1p(WIDTH**2)
    logs, g = np.linspace(-1.3, 1.0, 400)[:, None], np.linspace(0, 2.2, 700)
    weights = stats.norm.pdf(logs, -variance / 2, variance**0.5) * stats.norm.pdf(g, 1, FREE)
    weights = weights * stats.poisson.pmf(CONTROL, TAU * (500 * np.exp(logs) + OTHER * g))
    backgrounds = (600 * np.exp(logs) + 400 * g)[kept := weights > 1e-12 * weights.max()]

    def above(value):
        return weights[kept] @ stats.poisson.cdf(OBSERVED, backgrounds + SIGNAL * value)

    return optimize.brentq(lambda value: above(value) - 0.05 * above(0), 0, 20)


def test_a_curved_sheet_is_integrated_with_honest_errors():
    fits = [bl.fit(curved_sheet(), levels=[0.95], seed=seed) for seed in range(8)]
    laplace = fits[0].joint_source.laplace
    assert laplace.is_averaged
    assert laplace.sampler.cost > laplace.density.cost, "the sheet was not flattened"
    limits, errors = np.array([own.posterior().limit(0.95) for own in fits]).T
    assert np.all(errors < 1e-3 * limits)
    assert np.sqrt(np.mean(((limits - exact_limit()) / errors) ** 2)) < 1.5


def hiding(background, observed, down, up, pull):
    """A systematic that lowers the signal either way, so that a large signal hides on both sides of it."""
    names = [f"f{i}" for i in range(FACTORS)]
    return Counting(
        parameter=bl.Parameter(),
        bins=(Bin("search", observed),),
        samples=(Sample(0, "signal", background**0.5, signal=True), Sample(0, "background", background)),
        nuisances=(*(Nuisance(name, LogNormal(1, WIDTH)) for name in names), Nuisance("a", Normal(0, 1))),
        effects=(
            *(Scale(name, (1,)) for name in names),
            LogScale("a", (0, 1), (down, 1 / pull), (up, pull), "combine"),
        ),
    )


def hiding_limit(background, observed, down, up, pull, lower=0.0, upper=4000.0):
    """The 95% limit under a prior that is flat between two bounds, on a plain grid."""
    variance = FACTORS * np.log1p(WIDTH**2)
    logs, a = np.linspace(-1.3, 1.2, 50)[:, None], np.linspace(-10, 10, 401)
    step = np.polyval([3 / 8, 0, -10 / 8, 0, 15 / 8, 0], np.clip(2 * a, -1, 1))
    signal = background**0.5 * np.exp(a * (np.log(up / down) + step * np.log(up * down)) / 2)
    weights = stats.norm.pdf(logs, -variance / 2, variance**0.5) * stats.norm.pdf(a)
    values = np.sinh(np.linspace(np.arcsinh(lower), np.arcsinh(upper), 150))
    means = (background * np.exp(logs) * pull**a + value * signal for value in values)
    heights = [(weights * np.exp(observed * np.log(mean / background) - mean + background)).sum() for mean in means]
    below = CubicSpline(values, heights).antiderivative()
    return optimize.brentq(lambda value: below(value) - 0.95 * below(upper), lower, upper)


@pytest.mark.parametrize("numbers", [(55.0, 50, 0.89, 0.76, 1.18), (1.8, 2, 0.57, 0.86, 1.01)])
def test_a_second_mode_gets_its_share_of_the_points(numbers):
    fits = [bl.fit(hiding(*numbers), levels=[0.95], seed=seed) for seed in range(4)]
    laplaces = [own.joint_source.laplace for own in fits]
    assert any(laplace.is_averaged and len(laplace.mode_paths) > 1 for laplace in laplaces)
    limits, errors = np.array([own.posterior().limit(0.95) for own in fits]).T
    assert np.all(errors < 1e-3 * limits)
    assert np.sqrt(np.mean(((limits - hiding_limit(*numbers)) / errors) ** 2)) < 2
    drawn = fits[0].posterior().draws()["posterior"]["mu"].values
    assert np.quantile(drawn, 0.95) == pytest.approx(limits[0], rel=0.1)


@pytest.mark.parametrize("seed", [130, 1])
def test_a_mode_that_exists_only_in_the_far_tail_is_found_and_followed(seed):
    """In the bulk the turn is too slight to matter. Where this prior lies, it makes two equal modes."""
    numbers, prior = (8.06, 5, 0.85, 0.86, 1.0), bl.priors.Flat(10, 200)
    limit, error = bl.fit(hiding(*numbers), priors=[prior], levels=[0.95], seed=seed).posterior(prior).limit(0.95)
    assert limit == pytest.approx(hiding_limit(*numbers, 10, 200), abs=4 * error)
    assert error < 1e-3 * limit


def test_shoulders_that_the_gaussian_misses_get_points():
    laplace = bl.fit(curved_sheet(), levels=[0.95]).joint_source.laplace
    sampler, values = laplace.sampler, np.array([laplace.reference])
    mode = laplace.mode_paths[0].at(values).z
    assert sampler.cover(values, mode)
    assert sampler.size == laplace.density.size
    # A second, equal peak far along a direction that no count sees.
    step = np.zeros(mode.shape)
    step[[laplace.density.names.index(name) for name in ("f0", "f1")], 0] = 5, -5
    single = sampler.target

    class Twin:
        def log(self, rows, z):
            return np.logaddexp(single.log(rows, z), single.log(rows, z - step[..., None]))

    sampler.target = Twin()
    assert sampler.cover(values, mode + step)
    offsets, log_density = sampler.transformed(np.random.default_rng(0).standard_normal((sampler.size, 20_000)))
    z, log_factor = sampler.place(values, offsets)
    both, one = (np.exp(own.log(values[None], z) + log_factor - log_density).mean() for own in (Twin(), single))
    assert both / one == pytest.approx(2, rel=0.1)


class Noisy:
    """A known log L, plus noise that is a cubic in the parameter and halves with each step of effort."""

    tolerance, noisy = 1e-9, True

    def __init__(self):
        self.work = {}

    def __call__(self, values, efforts):
        for value, effort in zip(values.tolist(), efforts.tolist(), strict=True):
            self.work[value] = max(self.work.get(value, 0), 2**effort)
        noise = (1 + values - values**3) * 2.0**-efforts
        return Estimate(np.sin(2 * values) + noise, np.zeros(len(values)), noise[:, None])


@pytest.mark.parametrize("effort", [1, 2, 4, 7])
def test_thinned_panels_give_the_same_curve_for_less_work(effort):
    def resolved(is_thinned):
        integrator, panel = Noisy(), Panel(-1.0, 1.0, np.nan, effort, degree=16)
        curve = Panels(integrator, [panel], Span(-1, 1, 0, 1), 0, is_thinned=is_thinned).resolve()
        return curve, sum(integrator.work.values())

    (plain, most), (thinned, work) = resolved(False), resolved(True)
    np.testing.assert_allclose(thinned.coefficients, plain.coefficients, atol=1e-12)
    np.testing.assert_allclose(thinned.scatter, plain.scatter, atol=1e-12)
    assert work <= most * (1 if effort < 4 else 0.5)


class FarNoise:
    """A Gaussian log L whose nodes are unknown far down the tail, as where few points have any weight."""

    tolerance, noisy = 2e-4, True

    def __call__(self, values, efforts):
        return Estimate(-(values**2) / 2, np.where(values > 9, 3.0, 0.0), np.zeros((len(values), 1)))


def test_the_far_end_of_a_tail_does_not_spoil_its_near_end():
    panels = Panels(FarNoise(), [Panel(0.0, 4.2, np.nan), Panel(4.2, 12.0, np.nan, effort=0)], Span(0, 12, 0, 1))
    assert panels.resolve().error_at(np.array([4.5])) > 1
    panels.is_pressed = True
    near, far = panels.resolve().error_at(np.array([4.5, 11.0]))
    assert near < 1e-6
    assert far > 1


def test_a_level_crease_needs_no_chains_and_no_second_path(data_dir):
    """Two runs of the Markov chains give 1.1734 and 1.1737, each to 0.09%."""
    likelihood = bl.fit(bl.load(data_dir / "shapes/ttbar/templ_datacard_largeYields.txt"), levels=[0.95])
    assert (likelihood.engine, likelihood.diagnostics.modes) == ("integrate", 1)
    assert likelihood.posterior().upper_limit(0.95) == pytest.approx(1.1735, rel=3e-3)


@pytest.mark.parametrize("others", [0, 4, 25])
@pytest.mark.parametrize("control", [1400, 1700])
def test_a_nuisance_that_the_data_pull_onto_its_bound_at_four_sigma(control, others):
    """Combine ends a shape nuisance there. The other nuisances have bins of their own, and only change the engine."""
    effects = [LogScale("pulled", (1, 2), (1 / 1.1,) * 2, (1.1,) * 2, "combine")]
    effects += [LogScale(f"other{i}", (3 + i,), (1 / 1.2,), (1.2,), "combine") for i in range(others)]
    backgrounds = [Sample(i, "background", size) for i, size in enumerate([20.0, 1000.0, *[30.0] * others])]
    model = Counting(
        parameter=bl.Parameter(),
        bins=tuple(Bin(f"bin{i}", count) for i, count in enumerate([31, control, *[33] * others])),
        samples=(Sample(0, "signal", 5.0, signal=True), *backgrounds),
        nuisances=tuple(Nuisance(effect.source, Normal(0, 1, -4, 4)) for effect in effects),
        effects=tuple(effects),
    )
    nodes, weights = np.polynomial.legendre.leggauss(400)
    factors, strengths = 1.1 ** (4 * nodes), np.linspace(0, 15, 6001)
    weights = weights * stats.norm.pdf(4 * nodes) * stats.poisson.pmf(control, 1000 * factors)
    heights = stats.poisson.pmf(31, 5 * strengths[:, None] + 20 * factors) @ weights
    below = np.append(0, np.cumsum(heights[1:] + heights[:-1]))
    limit, error = bl.fit(model, levels=[0.95]).posterior().limit(0.95)
    assert limit == pytest.approx(np.interp(0.95, below / below[-1], strengths), abs=4 * error + 1e-5)
