"""Ordinary PyMC models as physicists write them. Each states itself, and returns the limit of a plain grid."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from plain_grid import cells, grid_limit, limit_of, normal, poisson
from pytensor.conditional.op import ifelse
from scipy import special, stats

import bayeslimits as bl

MODELS = []
SIGNAL, PULL = cells(0, 30), cells(-7, 7, 700)
COUNTS, SHARES = np.array([6, 3, 4]), np.array([1.0, 0.5, 0.2])


def listed(build):
    MODELS.append(build)
    return build


def with_background(symbolic, numeric):
    """Three bins, whose backgrounds are a function of one unit normal."""
    pm.Poisson("n", pm.HalfFlat("s") * SHARES + symbolic(pm.Normal("t")), observed=COUNTS)
    backgrounds = np.array([np.broadcast_to(numeric(t), 3) for t in PULL]).T
    return grid_limit(lambda s, t: normal(t) * poisson(COUNTS, s * SHARES[:, None] + backgrounds), SIGNAL, PULL)


def with_prior(background, density, values):
    pm.Poisson("n", pm.HalfFlat("s") + background, observed=3)
    weights = density(values)
    return grid_limit(lambda s, b: weights * poisson(3, s + b), SIGNAL, values)


@listed
def starting_value():
    return with_prior(pm.Gamma("b", 4, 2, initval=2.0), stats.gamma(4, scale=0.5).pdf, cells(0, 20))


@listed
def laplace():
    pm.Poisson("n", pm.HalfFlat("s") * pt.exp(pm.Laplace("t", 0, 0.1)) + 1, observed=3)
    return grid_limit(lambda s, t: np.exp(-10 * abs(t)) * poisson(3, s * np.exp(t) + 1), cells(0, 50), cells(-2, 2))


@listed
def asymmetric_laplace():
    background = pt.exp(pm.AsymmetricLaplace("t", kappa=2, mu=0.5, b=5))
    return with_prior(background, lambda b: stats.laplace_asymmetric(2, 0.5, 0.2).pdf(np.log(b)) / b, cells(0, 9, 3000))


@listed
def triangular():
    return with_prior(pm.Triangular("b", lower=1, c=1.5, upper=3), stats.triang(0.25, 1, 2).pdf, cells(1, 3))


@listed
def right_triangle():
    return with_prior(pm.Triangular("b", lower=1, c=1, upper=3), stats.triang(0, 1, 2).pdf, cells(1, 3))


@listed
def tabulated_prior():
    x, y = np.array([0, 1, 2, 5.0]), np.array([0, 3, 1, 0.0])
    return with_prior(pm.Interpolated("b", x, y), lambda b: np.interp(b, x, y), cells(0, 5))


@listed
def mixture_prior():
    background = pm.Mixture("b", [0.7, 0.3], [pm.Gamma.dist(20, 10), pm.LogNormal.dist(1, 0.5)])
    density = lambda b: 0.7 * stats.gamma(20, scale=0.1).pdf(b) + 0.3 * stats.lognorm(0.5, scale=np.e).pdf(b)  # noqa: E731
    return with_prior(background, density, cells(0, 25))


@listed
def derived_distribution():
    background = pm.CustomDist("b", 2.0, dist=lambda mean, size: mean * pt.exp(pm.Normal.dist(0, 0.3, size=size)))
    return with_prior(background, stats.lognorm(0.3, scale=2).pdf, cells(0, 15))


@listed
def weibull():
    return with_prior(pm.Weibull("b", 2, 3), stats.weibull_min(2, scale=3).pdf, cells(0, 15))


@listed
def skew_normal():
    return with_prior(pm.SkewNormal("b", alpha=4, mu=2, sigma=1), stats.skewnorm(4, 2, 1).pdf, cells(0, 9))


@listed
def half_cauchy():
    return with_prior(pm.HalfCauchy("b", 1), stats.halfcauchy.pdf, cells(0, 30, 2000))


@listed
def interpolated_template():
    knots, values = [-1.0, 0.0, 1.0], [2.0, 3.0, 3.5]
    return with_background(lambda t: pt.interp(t, knots, values), lambda t: np.interp(t, knots, values))


@listed
def interpolated_on_moving_points():
    knots, values, bins = np.linspace(-5, 8, 14), 5 * np.exp(-np.linspace(-5, 8, 14) / 4), np.arange(3.0)
    return with_background(
        lambda t: pt.interp(bins + 0.3 * t, knots, values), lambda t: np.interp(bins + 0.3 * t, knots, values)
    )


@listed
def switch_with_an_undefined_branch():
    return with_background(
        lambda t: 3 + pt.switch(t > 0, t**1.5, 0.2 * t), lambda t: 3 + (t**1.5 if t > 0 else 0.2 * t)
    )


@listed
def branch():
    return with_background(lambda t: 3 * ifelse(t > 0, 1.3**t, 1.1**t), lambda t: 3 * (1.3 if t > 0 else 1.1) ** t)


@listed
def floor_on_a_yield():
    return with_background(lambda t: pt.maximum(2 + 1.5 * t, 0.5), lambda t: max(2 + 1.5 * t, 0.5))


@listed
def decay_by_scan():
    def decays(t):
        step = lambda left, rate: left * pt.exp(-rate)  # noqa: E731
        rate = 0.3 * pt.exp(0.3 * t)
        return pytensor.scan(step, outputs_info=[np.float64(6)], non_sequences=[rate], n_steps=3, return_updates=False)

    return with_background(decays, lambda t: 6 * np.exp(-0.3 * np.exp(0.3 * t) * np.arange(1, 4)))


@listed
def bessel_functions():
    return with_background(
        lambda t: 2 * pt.iv(1, 2 + 0.2 * t) + pt.j0(1 + 0.1 * t) + pt.kv(2, 3 + 0.2 * t),
        lambda t: 2 * special.iv(1, 2 + 0.2 * t) + special.j0(1 + 0.1 * t) + special.kv(2, 3 + 0.2 * t),
    )


@listed
def other_special_functions():
    def total(xp, t):
        return xp.gamma(3 + 0.2 * t) + xp.gammainc(2.0, 2 + 0.2 * t) + xp.erfcx(0.1 * t) + xp.psi(3 + 0.1 * t)

    return with_background(lambda t: total(pt, t), lambda t: total(special, t))


@listed
def incomplete_gamma_of_uncertain_order():
    return with_background(lambda t: 6 * pt.gammainc(2 + 0.2 * t, 2.0), lambda t: 6 * special.gammainc(2 + 0.2 * t, 2))


@listed
def bessel_function_of_uncertain_order():
    return with_background(lambda t: 2 * pt.iv(1 + 0.1 * t, 2.0), lambda t: 2 * special.iv(1 + 0.1 * t, 2))


@listed
def indexed_by_a_nuisance():
    table = np.array([2.0, 2.5, 3.0, 4.0])
    return with_background(
        lambda t: pt.constant(table)[pt.clip(pt.floor(t) + 2, 0, 3).astype(int)],
        lambda t: table[int(np.clip(np.floor(t) + 2, 0, 3))],
    )


@listed
def sorted_and_summed():
    def yields(xp, t):
        return xp.cumsum(xp.sort(xp.exp(np.array([0.1, -0.2, 0.3]) * t + np.array([0.0, 0.2, 0.4]))))

    return with_background(lambda t: yields(pt, t), lambda t: yields(np, t))


@listed
def softmax_and_migration():
    slopes, matrix = np.array([0.3, 0.0, -0.3]), np.array([[0.8, 0.1, 0], [0.2, 0.8, 0.2], [0, 0.1, 0.8]])
    return with_background(
        lambda t: 9 * matrix @ pt.special.softmax(slopes * t), lambda t: 9 * matrix @ special.softmax(slopes * t)
    )


@listed
def smeared_by_convolution():
    truth, offsets = np.array([5, 4, 3, 2, 2.0]), np.array([-1, 0, 1.0])
    return with_background(
        lambda t: pt.signal.convolve1d(truth, pt.exp(0.2 * t * offsets) / 3, mode="valid"),
        lambda t: np.convolve(truth, np.exp(0.2 * t * offsets) / 3, mode="valid"),
    )


@listed
def complex_amplitude():
    return with_background(
        lambda t: (1.5 + 0.5 * pt.cos(1 + 0.2 * t)) ** 2 + (0.5 * pt.sin(1 + 0.2 * t)) ** 2,
        lambda t: abs(1.5 + 0.5 * np.exp(1j * (1 + 0.2 * t))) ** 2,
    )


@listed
def empty_bin():
    s, b = pm.HalfFlat("s"), pm.Uniform("b", 0, 10)
    pm.Poisson("on", (s + b) * np.array([1.0, 0.0]), observed=[3, 0])
    pm.Poisson("off", 5 * b, observed=6)
    return grid_limit(lambda s, b: poisson([3, 6], [s + b, 5 * b]), SIGNAL, cells(0, 10))


@listed
def free_background_in_large_units():
    b = pm.HalfFlat("b")
    pm.Poisson("on", 1e9 * pm.HalfFlat("s") + 1e-7 * b, observed=3)
    pm.Poisson("off", 5e-7 * b, observed=6)
    return 1e-9 * grid_limit(lambda s, b: poisson([3, 6], [s + b, 5 * b]), SIGNAL, cells(0, 10))


@listed
def free_background_in_small_units():
    b = pm.HalfFlat("b")
    pm.Poisson("on", pm.HalfFlat("s") + 1e12 * b, observed=3)
    pm.Poisson("off", 5e12 * b, observed=6)
    return grid_limit(lambda s, b: poisson([3, 6], [s + b, 5 * b]), SIGNAL, cells(0, 10))


@listed
def constraint_as_a_potential():
    mass = pm.Flat("mass")
    pm.Potential("measured", -0.5 * ((mass - 91187.6) / 2.1) ** 2)
    pm.Poisson("n", pm.HalfFlat("s") + 2 * pt.exp((mass - 91187.6) / 7), observed=3)
    return grid_limit(lambda s, t: normal(t) * poisson(3, s + 2 * np.exp(0.3 * t)), SIGNAL, PULL)


@listed
def beta_efficiency():
    efficiency = pm.Beta("efficiency", 1, 1)
    pm.Binomial("tagged", 50, efficiency, observed=40)
    pm.Poisson("n", pm.Deterministic("mean", pm.HalfFlat("s") * efficiency + 1), observed=3)
    return grid_limit(lambda s, e: e**40 * (1 - e) ** 10 * poisson(3, s * e + 1), cells(0, 40), cells(0, 1))


@listed
def negative_binomial():
    pm.NegativeBinomial("n", mu=pm.Uniform("s", 0, 30) + 2, alpha=pm.Gamma("alpha", 10, 1), observed=COUNTS)

    def density(s, alpha):
        return stats.gamma.pdf(alpha, 10) * stats.nbinom.pmf(COUNTS[:, None], alpha, alpha / (alpha + s + 2)).prod(0)

    return grid_limit(density, SIGNAL, cells(0, 40, 200))


@listed
def student_t_of_unknown_width():
    values = np.array([0.3, -0.5, 1.2, 0.1, 4.0])
    pm.StudentT("x", nu=4, mu=pm.HalfFlat("s"), sigma=pm.HalfNormal("sd", 2), observed=values)

    def density(s, sd):
        return normal(sd, 0, 2) * stats.t.pdf(values[:, None], 4, s, sd).prod(0)

    return grid_limit(density, cells(0, 20, 1000), cells(0, 12, 300))


@listed
def unbinned_mixture():
    events = np.array([0.1, 0.4, 1.1, 1.9, 2.0, 2.1, 2.6, 4.0, 0.7, 0.2])
    s, slope = pm.Uniform("s", 0, 1), pm.Gamma("slope", 4, 4)
    pm.Mixture("x", pt.stack([s, 1 - s]), [pm.Normal.dist(2, 0.2), pm.Exponential.dist(slope)], observed=events)

    def density(s, slope):
        each = s * normal(events[:, None], 2, 0.2) + (1 - s) * slope * np.exp(-slope * events[:, None])
        return stats.gamma.pdf(4 * slope, 4) * each.prod(0)

    return grid_limit(density, cells(0, 1), cells(0, 5))


@listed
def correlated_data_of_uncertain_correlation():
    correlation, values = pm.Uniform("correlation", -0.5, 0.9), np.array([1.0, 2.0])
    covariance = np.eye(2) + correlation * (1 - np.eye(2))
    pm.MvNormal("x", pm.HalfFlat("s") * SHARES[:2], covariance, observed=values)

    def density(s, r):
        a, b = values - s * SHARES[:2]
        return np.exp(-(a * a + b * b - 2 * r * a * b) / (2 - 2 * r * r)) / np.sqrt(1 - r * r)

    return grid_limit(density, cells(0, 10), cells(-0.5, 0.9))


@listed
def gaussian_process_of_uncertain_length():
    places, values, peak = np.arange(5.0)[:, None], np.array([0.3, 1, 2, 0.5, 0]), np.array([0, 0.3, 1, 0.3, 0])
    covariance = pm.gp.cov.ExpQuad(1, pm.Gamma("length", 8, 4))(places) + 0.25 * np.eye(5)
    pm.MvNormal("y", pm.HalfFlat("s") * peak, covariance, observed=values)
    signal = cells(0, 8)

    def density(length):
        noise = stats.multivariate_normal(cov=np.exp(-0.5 * ((places - places.T) / length) ** 2) + 0.25 * np.eye(5))
        return stats.gamma.pdf(4 * length, 8) * noise.pdf(values - signal[:, None] * peak)

    return limit_of(signal, sum(map(density, cells(0, 7, 70))))


@listed
def piecewise_linear_morphing_in_five_bins():
    counts, knots, values = [6, 3, 4, 5, 2], [-1.0, 0.0, 1.0], [2.0, 3.0, 3.5]
    pm.Poisson("n", pm.HalfFlat("s") + pt.interp(pm.Normal("t", shape=5), knots, values), observed=counts)
    b = np.interp(PULL, knots, values)
    return grid_limit(lambda s: np.prod([normal(PULL) @ poisson(n, s + b) for n in counts]), cells(0, 10))


@listed
def correlated_backgrounds():
    covariance = np.array([[0.09, 0.05], [0.05, 0.16]])
    pm.Poisson("n", pm.HalfFlat("s") + pt.exp(pm.MvNormal("t", [1, 0.5], covariance)), observed=[6, 3])
    a, b = cells(-1, 3, 60), cells(-2, 3, 60)
    prior = stats.multivariate_normal([1, 0.5], covariance).pdf(np.dstack(np.meshgrid(a, b, indexing="ij")))
    return grid_limit(lambda s, a, b: prior * poisson([6, 3], [s + np.exp(a), s + np.exp(b)]), SIGNAL, a, b)


@listed
def dirichlet_without_a_transform():
    shares = pm.Dirichlet("shares", [4, 6.0], default_transform=None)
    pm.Poisson("n", pm.HalfFlat("s") * SHARES[:2] + 6 * shares, observed=[6, 3])
    return grid_limit(
        lambda s, f: f**3 * (1 - f) ** 5 * poisson([6, 3], [s + 6 * f, s / 2 + 6 - 6 * f]), SIGNAL, cells(0, 1)
    )


@listed
def multinomial():
    s, f = pm.Uniform("s", 0, 1), pm.Beta("f", 5, 5)
    pm.Multinomial("n", 13, pt.stack([s + (1 - s) * f / 2, (1 - s) * f / 2, (1 - s) * (1 - f)]), observed=COUNTS)

    def density(s, f):
        return (f * (1 - f)) ** 4 * (s + (1 - s) * f / 2) ** 6 * ((1 - s) * f) ** 3 * ((1 - s) * (1 - f)) ** 4

    return grid_limit(density, cells(0, 1), cells(0, 1))


@listed
def ordered_backgrounds():
    b = pm.LogNormal("b", 0.5, 0.5, shape=2, transform=pm.distributions.transforms.ordered)
    pm.Poisson("n", pm.HalfFlat("s") + b, observed=[6, 3])

    def density(s, t, gap):
        return normal(t, 0.5, 0.5) * normal(t + gap, 0.5, 0.5) * poisson([6, 3], [s + np.exp(t), s + np.exp(t + gap)])

    return grid_limit(density, SIGNAL, cells(-3, 3, 50), cells(0, 4, 300))


@listed
def bound_that_is_another_nuisance():
    ceiling = pm.Gamma("ceiling", 8, 2)
    return with_prior(pm.Uniform("b", 0, ceiling), stats.gamma(7, scale=0.5).sf, cells(0, 20))


@listed
def data_and_dims():
    pm.modelcontext(None).add_coord("bin", ["low", "middle", "high"])
    mean = pm.HalfFlat("s") * pm.Data("shares", SHARES, dims="bin") + pm.Gamma("b", 9, 3)
    pm.Poisson("n", mean, observed=pm.Data("seen", COUNTS, dims="bin"), dims="bin")
    return grid_limit(
        lambda s, b: b**8 * np.exp(-3 * b) * poisson(COUNTS, s * SHARES[:, None] + b), SIGNAL, cells(0, 12)
    )


@listed
def masked_counts():
    with pytest.warns(pm.exceptions.ImputationWarning):
        pm.Poisson("n", pm.HalfFlat("s") * SHARES + pm.Gamma("b", 9, 3), observed=np.ma.masked_equal(COUNTS, 3))
    return grid_limit(lambda s, b: b**8 * np.exp(-3 * b) * poisson([6, 4], [s + b, 0.2 * s + b]), SIGNAL, cells(0, 12))


@listed
def masked_measurements():
    with pytest.warns(pm.exceptions.ImputationWarning):
        pm.Normal("x", pm.HalfFlat("s") * SHARES, 1, observed=np.array([1.0, np.nan, 0.5]))
    return grid_limit(lambda s: normal(1, s) * normal(0.5, 0.2 * s), cells(0, 10))


@listed
def censored_data():
    mean = pm.HalfFlat("s") + pm.Normal("t", 0, 0.5)
    pm.Censored("x", pm.Normal.dist(mean, 1), lower=1, upper=None, observed=[1.0, 1.0, 2.2])

    def density(s, t):
        return normal(t, 0, 0.5) * special.ndtr(1 - s - t) ** 2 * normal(2.2, s + t)

    return grid_limit(density, cells(0, 8), cells(-4, 4))


@listed
def truncated_decay_times():
    times = np.array([0.3, 1.1, 0.2, 2.5, 0.8])
    pm.Truncated("x", pm.Exponential.dist(pm.HalfFlat("s") + pm.Gamma("b", 4, 8)), 0.1, 3, observed=times)

    def density(s, b):
        rate = s + b
        return b**3 * np.exp(-8 * b - rate * times.sum()) * (rate / (np.exp(-0.1 * rate) - np.exp(-3 * rate))) ** 5

    return grid_limit(density, cells(0, 8), cells(0, 4))


@listed
def zero_inflated_counts():
    pm.ZeroInflatedPoisson("n", psi=pm.Beta("live", 8, 2), mu=pm.HalfFlat("s") + 1, observed=[0, 3])

    def density(s, live):
        return live**8 * (1 - live) * (1 - live + live * np.exp(-s - 1)) * poisson(3, s + 1)

    return grid_limit(density, SIGNAL, cells(0, 1))


@listed
def own_likelihood():
    mean = pm.HalfFlat("s") + pm.Gamma("b", 4, 2)
    pm.CustomDist("n", mean, logp=lambda n, mean: n * pt.log(mean) - mean, observed=2.5)
    return grid_limit(lambda s, b: b**3 * np.exp(-2 * b) * poisson(2.5, s + b), SIGNAL, cells(0, 15))


@listed
def nested_named_models():
    s, backgrounds = pm.HalfFlat("s"), []
    for name, count in (("run1", 6), ("run2", 3)):
        with pm.Model(name):
            backgrounds.append(pm.Gamma("b", 9, 3))
            pm.Poisson("n", s + backgrounds[-1], observed=count)
    b = cells(0, 12)
    return grid_limit(lambda s: np.prod([b**8 * np.exp(-3 * b) @ poisson(n, s + b) for n in (6, 3)]), SIGNAL)


@listed
def efficiency_that_depends_on_the_parameter():
    s, knots, values = pm.HalfFlat("s"), [0, 2, 5, 10.0], [0.2, 0.6, 0.9, 1.0]
    pm.Poisson("n", s * pt.interp(s, knots, values) + pm.Gamma("b", 4, 2), observed=3)

    def density(s, b):
        return b**3 * np.exp(-2 * b) * poisson(3, s * np.interp(s, knots, values) + b)

    return grid_limit(density, SIGNAL, cells(0, 15))


@listed
def threshold_in_the_parameter():
    s = pm.HalfFlat("s")
    pm.Poisson("n", pt.switch(s > 2.345, s, 0.3 * s) + pm.Gamma("b", 4, 2), observed=3)

    def density(s, b):
        return b**3 * np.exp(-2 * b) * poisson(3, (s if s > 2.345 else 0.3 * s) + b)

    return grid_limit(density, cells(0, 23.45, 1000), cells(0, 15))


@listed
def wall_between_two_variables():
    s, b = pm.HalfFlat("s"), pm.Gamma("b", 4, 2)
    pm.Potential("budget", pt.switch(s + b > 6, -np.inf, 0))
    pm.Poisson("n", s + b, observed=3)
    return grid_limit(
        lambda s, u: (6 - s) ** 4 * u**3 * np.exp(-2 * u * (6 - s)) * poisson(3, s + u * (6 - s)),
        cells(0, 6),
        cells(0, 1),
    )


@listed
def normal_background_that_can_be_negative():
    pm.Poisson("n", pm.HalfFlat("s") + pm.Normal("b", 0.5, 1), observed=0)
    return grid_limit(lambda s, total: normal(total - s, 0.5) * np.exp(-total), cells(0, 20), cells(0, 25, 2000))


@listed
def empty_bins_whose_means_can_be_negative():
    counts, means = [0, 1, 0, 0, 2], np.array([0.5, 1.0, 0.3, 0.8, 1.5])
    pm.Poisson("n", pm.HalfFlat("s") * 0.3 + pm.Normal("b", means, 0.6), observed=counts)
    total = cells(0, 20, 2000)

    def density(s):
        return np.prod(
            [normal(total - 0.3 * s, mean, 0.6) @ poisson(n, total) for n, mean in zip(counts, means, strict=True)]
        )

    return grid_limit(density, cells(0, 20))


@listed
def kink_in_a_potential():
    t = pm.Flat("t")
    pm.Potential("constraint", -10 * pt.abs(t))
    pm.Poisson("n", pm.HalfFlat("s") * pt.exp(t) + 1, observed=3)
    return grid_limit(lambda s, t: np.exp(-10 * abs(t)) * poisson(3, s * np.exp(t) + 1), cells(0, 50), cells(-2, 2))


@pytest.mark.parametrize("build", MODELS, ids=lambda build: build.__name__)
def test_the_limit_is_that_of_a_plain_grid(build):
    with pm.Model() as model:
        right = build()
    posterior = bl.fit(model, "s").posterior()
    assert posterior.error(0.95) < 1.5e-3 * right
    # The grids themselves are good to 1e-4.
    assert posterior.upper_limit(0.95) == pytest.approx(right, abs=4 * posterior.error(0.95) + 1e-4 * right)
