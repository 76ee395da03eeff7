"""The generator's grids, against closed forms, pyhf and limits that were computed separately."""

import json

import numpy as np
import pyhf
import pytest
from hard_models import distributions as priors, draw
from hard_models.description import SIGNAL, Bin, Counting, Nuisance, Response, Signal
from hard_models.draft import Draft
from hard_models.floating_mass import Spectrum, spectrum_truth
from hard_models.hierarchy import hierarchy_truth
from hard_models.reduction import counting_truth
from scipy import integrate, stats

SIGNED = (-np.inf, np.inf)


def search(name, observed, signal, background, **others):
    return Bin(name, Signal(rate=signal) if np.isscalar(signal) else signal, {"b": background} | others, observed)


def nuisance(prior=None, sample="b", **effects):
    return Nuisance(prior or priors.normal(), {(name, sample): response for name, response in effects.items()})


def lognormal(size):
    return Response("lognormal", size=size)


def lnn(down, up=None):
    return Response("lnN", down, up) if up else Response("lnN", 1 / down, down)


def quadratic(linear, square):
    return Signal(formula=f"{linear}*x+{square}*x^2", marks=(0, -linear / square / 2, -linear / square))


def with_own_errors(counts, signals, backgrounds, size, bounds):
    bins = [search(str(index), *row) for index, row in enumerate(zip(counts, signals, backgrounds, strict=True))]
    return Counting(bins, [nuisance(**{each.name: lognormal(size)}) for each in bins], bounds)


def with_control(observed, signal, background, control, *nuisances):
    bins = [search("sr", observed, signal, background), search("cr", control[0], None, control[1])]
    return Counting(bins, list(nuisances))


def bump(centre):
    return Signal(formula=f"20*exp(-0.5*((x-{centre})/2)^2)", marks=tuple(centre + 2 * np.arange(-7, 8)))


def wave(length):
    return Signal(formula=f"30*sin(1.27*x/{length})^2", marks=tuple(np.arange(0, 100, np.pi / 4 * length / 1.27)))


def formula(text):
    return Response("formula", formula=text)


THREE_BINS = [9100, 4550, 1820]
SCALE = Response("scale")
# Each model with its quantiles, by probability.
KNOWN = {
    "mirror": (
        with_own_errors([340000], [quadratic(23000, 280)], [340000], 0.01, SIGNED),
        {0.05: -82.3337, 0.95: 0.190808},
    ),
    "mirror in three bins": (
        with_own_errors(THREE_BINS, map(quadratic, [1900, 950, 380], [42, 21, 8.4]), THREE_BINS, 0.02, SIGNED),
        {0.05: -45.3298, 0.95: 0.0916631},
    ),
    "narrow bumps": (
        with_own_errors([22, 4, 24], map(bump, [1335.52, 1709.67, 2450.83]), [5] * 3, 0.1, (100, 3000)),
        {0.05: 1336.53, 0.95: 2452.59},
    ),
    "oscillation": (with_own_errors([33, 7], [wave(0.6), wave(1)], [10, 10], 0.1, (0.01, 100)), {0.95: 79.055}),
    "signed": (
        Counting([search("a", 8, 1, 10)], [nuisance(sample=SIGNAL, a=lognormal(0.1))], SIGNED),
        {0.05: -5.45924, 0.95: 4.52333},
    ),
    "one-sided lnN": (
        with_control(38, 12.5, 50, (44599, 40000), nuisance(sr=lnn(0.9, 1.1), cr=lnn(1.08, 1.08))),
        {0.95: 0.898322},
    ),
    "one-sided normsys": (
        with_control(
            8, 2.5, 10, (110347, 1e5), nuisance(sr=Response("normsys", 0.7, 1.3), cr=Response("normsys", 1.1, 1.1))
        ),
        {0.95: 3.16915},
    ),
    "one-sided and shared": (
        with_control(
            15,
            2.5,
            10,
            (70743, 60000),
            nuisance(sr=lnn(0.8, 1.2), cr=lnn(1.11, 1.11)),
            nuisance(sr=lnn(1.1), cr=lnn(1.005)),
        ),
        {0.95: 5.93965},
    ),
    "one-sided and crowded": (
        with_control(
            18,
            5,
            17,
            (8247, 7231),
            nuisance(sr=lnn(0.81, 1.19), cr=lnn(1.07, 1.07)),
            *(nuisance(sr=lnn(1.01)) for _ in range(30)),
            *(nuisance(cr=lnn(1.0005)) for _ in range(30)),
        ),
        {0.05: 0.1695, 0.95: 3.0061},
    ),
    "ten modes": (
        with_control(
            20,
            5,
            20,
            (11000, 10000),
            nuisance(priors.flat(-3.14, 3.14, 40), sr=formula("1+0.25*t"), cr=formula("1+0.5*cos(5*t)")),
        ),
        {0.95: 3.85309},
    ),
    "negative yield": (
        Counting([search("c", 50, 5, 100, i=-50)], [nuisance(priors.normal(1, 0.2, (1e-10, 10)), "i", c=SCALE)]),
        {0.95: 5.02018},
    ),
    "negative rate": (Counting([search("a", 450, -50, 500)]), {0.95: 1.66951}),
    "factor at its bound": (
        with_control(14, 4, 0.2, (60, 1), nuisance(priors.flat(0, 10, 20), sr=SCALE, cr=SCALE)),
        {0.95: 4.98122},
    ),
    "laplace": (
        Counting([search("a", 3, 1, 1)], [nuisance(priors.laplace(0.1), SIGNAL, a=formula("exp(t)"))]),
        {0.95: 7.14363},
    ),
}


@pytest.mark.parametrize("name", KNOWN)
def test_the_truth_gives_known_limits(name):
    model, quantiles = KNOWN[name]
    truth = counting_truth(model, priors.LOG_FLAT if name == "oscillation" else priors.FLAT)
    for probability, value in quantiles.items():
        half_digit = 0.5 * 10.0 ** -len(str(value).split(".")[1])
        assert truth.cdf(value - half_digit) - truth.error < probability < truth.cdf(value + half_digit) + truth.error


def test_the_truth_gives_the_known_limit_of_a_floating_mass():
    centres = np.arange(100) + 0.5
    counts = 10 + np.round(4 * np.sin(1.7 * centres) + 2 * np.cos(centres**2))
    truth = spectrum_truth(Spectrum(counts, np.full(100, 10.0), (5, 95), (1, 1)))
    assert truth.quantile(0.95) == pytest.approx(15.64147, rel=1e-6)


@pytest.mark.parametrize("count", [0, 3, 10**6])
def test_the_truth_is_within_its_error_of_a_gamma_distribution(count):
    truth = counting_truth(Counting([search("a", count, 1, 7)], bounds=SIGNED), priors.FLAT)
    probabilities = np.linspace(0.001, 0.999, 50)
    assert truth.cdf(stats.gamma.ppf(probabilities, count + 1) - 7) == pytest.approx(probabilities, abs=truth.error)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("form", ["normsys", "histosys"])
def test_a_written_workspace_means_the_same_to_pyhf(form):
    draft = Draft(np.random.default_rng(0), ("workspace",))
    only = draft.add_bin(2.0, 10)
    draft.add_nuisance({(only, "bkg"): Response(form, 1.1, 1.3)})
    model = pyhf.Workspace(json.loads(draft.case().source)).model()
    for value in np.linspace(-2, 2, 17):
        parameters = [{"mu": 1.5, "n0": value}[name] for name in model.config.par_order]
        assert draft.model.means(1.5, draft.model.factors([value])) == pytest.approx(
            model.expected_actualdata(parameters)
        )


def test_a_cached_truth_is_the_same(tmp_path):
    case = draw(0, "mirror")
    case.truth(tmp_path)
    cached, fresh = case.truth(tmp_path), case.truth()
    assert (cached.quantile(0.95), cached.error) == (fresh.quantile(0.95), fresh.error)


def assert_agrees_with_draws(truth, likelihood, tolerance=0.003):
    """`likelihood(x)` has one value for each draw of all the nuisances from their priors."""
    x = np.linspace(0, 2 * truth.quantile(0.9999), 121)
    cdf = integrate.cumulative_simpson([likelihood(value).mean() for value in x], x=x, initial=0)
    assert truth.cdf(x) == pytest.approx(cdf / cdf[-1], abs=tolerance)


def sobol(dimensions):
    return stats.qmc.Sobol(dimensions, seed=0).random(2**15).T


SHAPE = Response("histosys", 1.1, 1.05)
REDUCIBLE = {
    "pinned factors": [
        nuisance(a=lnn(0.8, 1.3), b=lnn(0.8, 1.3), c=lnn(1.1, 1.15)),
        nuisance(a=lnn(1.2, 1.1), b=lnn(1.2, 1.1), d=lnn(0.9, 0.85)),
        nuisance(a=lnn(1.1)),
        nuisance(a=lognormal(0.2)),
    ],
    "shifts": [nuisance(a=SHAPE, b=SHAPE), nuisance(a=SHAPE, b=SHAPE), nuisance(sample=SIGNAL, a=lnn(1.2), b=lnn(1.2))],
    "a shared control": [nuisance(a=lnn(0.8, 1.3), c=lnn(1.1, 1.15)), nuisance(a=lnn(1.1), c=lnn(1.1))],
}


@pytest.mark.parametrize("name", REDUCIBLE)
def test_the_reduction_agrees_with_a_sum_over_all_nuisances(name):
    bins = [search("a", 14, 2, 10), search("b", 3, 1, 4), search("c", 110, None, 100), search("d", 45, None, 50)]
    model = Counting(bins, REDUCIBLE[name])
    factors = model.factors(stats.norm.ppf(sobol(len(model.nuisances))))

    def likelihood(x):
        means = np.broadcast_arrays(*model.means(x, factors))
        return stats.poisson.pmf([[each.observed] for each in bins], means).prod(axis=0)

    assert_agrees_with_draws(counting_truth(model, priors.FLAT), likelihood)


@pytest.mark.parametrize("is_free", [False, True])
def test_a_spectrums_truth_agrees_with_a_sum_over_all_nuisances(is_free):
    counts = np.array([0, 1, 0, 0, 2, 0, 3, 4, 1, 0, 0, 1, 0, 0])
    background = {"background_range": (0, 3)} if is_free else {"background_sizes": (0.3, 0.4)}
    spectrum = Spectrum(counts, np.full(14, 0.5), (5, 9), (0.4, 0.7), True, (0.2,), **background)
    mass, width, efficiency, scale = sobol(4)[..., None]
    shares = np.diff(stats.norm.cdf(np.arange(15), 5 + 4 * mass, 0.4 + 0.3 * width)) * stats.lognorm.ppf(
        efficiency, 0.2
    )
    backgrounds = 0.5 * (3 * scale if is_free else stats.lognorm.ppf(scale, 0.5))

    def likelihood(x):
        means = x * shares + backgrounds
        return np.exp(np.log(means) @ counts - means.sum(axis=1))

    assert_agrees_with_draws(spectrum_truth(spectrum), likelihood)


def test_a_hierarchys_truth_agrees_with_a_sum_over_all_nuisances():
    centre, spread, *members = stats.norm.ppf(sobol(6))
    searched, *controls = np.exp(1 + 0.5 * centre + 0.6 * np.abs(spread) * members)
    weights = stats.poisson.pmf([[1], [4], [6]], controls).prod(axis=0)
    truth = hierarchy_truth(np.array([1, 4, 6]), 7, 2, priors.normal(1, 0.5), 0.6)
    assert_agrees_with_draws(truth, lambda x: weights * stats.poisson.pmf(7, 2 * x + searched))
