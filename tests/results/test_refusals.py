"""A refusal names its true cause, and each cure that it offers gives the right limit."""

import math
from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
from exact import flat_limit, grid
from scipy import integrate, special, stats

import bayeslimits as bl
from bayeslimits import Gamma, LogNormal, Normal, Poisson

CARD = "imax *\nbin a\nobservation 5\nbin a a\nprocess sig b\nprocess 0 1\nrate 2 4\n"
MASS = "parameter: {name: m, insensitive: inf}\nchannels: {a: {observed: 5, signal: %s, backgrounds: {b: 4}}}"
FREE = "channels: {a: {observed: 5, signal: 2, backgrounds: {b: 4}}}\nnormalisations: {k: {affects: a/signal%s}}"


@pytest.fixture
def read(tmp_path):
    def read(name, text):
        (tmp_path / name).write_text(text)
        return bl.open_curve(tmp_path / name) if name.endswith(".csv") else bl.load(tmp_path / name)

    return read


def limit(found, prior="flat", cl=0.95):
    likelihood = found if isinstance(found, bl.Likelihood) else bl.fit(found, priors=[prior])
    return likelihood.posterior(prior).upper_limit(cl)


def refusal(found, prior="flat", cl=0.95):
    with pytest.raises(bl.NoAnswerError) as caught:
        limit(found, prior, cl)
    return str(caught.value)


def on_grid(density, lower, upper, points=20_001):
    values = np.linspace(lower, upper, points)
    below = integrate.cumulative_trapezoid(density(values), values, initial=0)
    return pytest.approx(np.interp(0.95, below / below[-1], values), rel=1e-3)


def averaged(count, signals, background, weights):
    return lambda values: stats.poisson.pmf(count, values[:, None] * signals + background) @ weights


def test_a_gaussian_sensitivity():
    model = Poisson(3, 1.0, Normal(1, 0.4))
    message = refusal(model)
    for words in ("is improper", "mu^-1,", "through 'sensitivity'", "a floor", "lognormal", "--range", "normal:MEAN"):
        assert words in message
    for cured in (Normal(1, 0.4, lower=0.3), LogNormal(1, 0.4)):
        assert limit(Poisson(3, 1.0, cured)) == pytest.approx(flat_limit(3, 1.0, cured, 0.95), rel=1e-4)
    signals = np.linspace(0.001, 3.999, 2000)
    likelihood = averaged(3, signals, 1, stats.norm.pdf(signals, 1, 0.4))
    assert limit(model.with_range(0, 50)) == on_grid(likelihood, 0, 50, 1001)
    assert limit(model, "normal:0,10") == on_grid(lambda x: likelihood(x) * np.exp(-x * x / 200), 0, 60, 1001)


def test_only_the_nuisance_to_blame_is_named(read):
    message = refusal(read("c.txt", CARD + "lumi lnN 1.3 -\nslight trG 0.1 -\nwide trG 0.5 -"))
    assert "'wide'" in message
    assert "lumi" not in message
    assert "slight" not in message


@pytest.mark.parametrize(("sd", "is_improper"), [(0.9, False), (1.0, True)])
def test_a_wide_gamma_is_offered_no_floor_and_called_improper_only_if_it_is(sd, is_improper):
    message = refusal(Poisson(0, 0, Gamma(1, sd)))
    assert ("improper" in message) == is_improper
    assert "Give it a lognormal shape" in message


@pytest.mark.parametrize("sensitivity", [LogNormal(1, 1), LogNormal(1, 10), Gamma(1, 0.8)])
def test_a_wide_sensitivity_with_a_proper_posterior_is_answered(sensitivity):
    found = limit(Poisson(0, 0, sensitivity))
    if isinstance(sensitivity, Gamma):
        beyond = (1 + found / sensitivity.rate) ** (1 - sensitivity.shape)
    else:
        scores = np.linspace(-12, 12, 4001)
        signals = np.exp(sensitivity.log_mean + sensitivity.log_sd * scores)
        beyond = np.average(np.exp(-found * signals), weights=stats.norm.pdf(scores) / signals)
    assert beyond == pytest.approx(0.05, rel=1e-4)


def test_a_lognormal_is_not_told_to_be_one():
    model = Poisson(0, 0, LogNormal(1, 1000))
    message = refusal(model)
    assert "Check so large an error" in message
    assert not {"improper", "shape", "Fit"} & set(message.replace(".", " ").split())
    scores = np.linspace(-9, 9, 2001)
    signals = np.exp(model.sensitivity.log_mean + model.sensitivity.log_sd * scores)
    assert limit(model.with_range(0, 100)) == on_grid(averaged(0, signals, 0, stats.norm.pdf(scores)), 0, 100, 2001)


def test_an_unbounded_rate_parameter(read):
    message = refusal(read("c.txt", CARD + "k rateParam a b 1"))
    assert "'k', for want of bounds" in message
    assert "[0,10]" in message
    assert "sensitivity" not in message
    cured = read("c.txt", CARD + "k rateParam a b 1 [0,10]")
    assert limit(cured) == on_grid(lambda r: special.gammaincc(6, 2 * r) - special.gammaincc(6, 2 * r + 40), 0, 30)


@pytest.mark.parametrize("upper", [math.inf, 20])
def test_a_free_factor_on_the_signal(read, upper):
    message = refusal(read("a.yaml", FREE % "").with_range(0, upper))
    assert "'k'" in message
    assert "such as [0.1,10]" in message
    cured = read("a.yaml", FREE % ", range: [0.1, 10]").with_range(0, upper)
    expected = on_grid(
        lambda x: (special.gammaincc(6, 4 + 0.2 * x) - special.gammaincc(6, 4 + 20 * x)) / x, 1e-6, min(upper, 200)
    )
    assert limit(cured) == expected


def test_a_likelihood_that_levels_off(read):
    model = read("a.yaml", MASS % "{formula: '100/m^2'}")
    message = refusal(model)
    assert "levels off far out in m, as it does for a mass" in message
    assert "sensitivity" not in message

    def likelihood(mass):
        return stats.poisson.pmf(5, 4 + 100 / mass**2)

    assert limit(model.with_range(0, 50)) == on_grid(likelihood, 0.1, 50)
    assert limit(model, "normal:0,10") == on_grid(lambda m: likelihood(m) * np.exp(-m * m / 200), 0.1, 80)


def test_a_rising_prior_is_blamed_only_where_flat_would_do():
    assert "Use flat" in refusal(Poisson(3, 1.0, Gamma(1, 0.5)), "power:4")
    assert limit(Poisson(3, 1.0, Gamma(1, 0.5))) == pytest.approx(flat_limit(3, 1.0, Gamma(1, 0.5), 0.95), rel=1e-4)
    assert "Use flat" not in refusal(Poisson(3, 1.0, Normal(1, 0.5)), "power:4")


def test_a_prior_with_infinite_weight_at_zero():
    assert "end the range short of 0" in refusal(Poisson(3, 1.0), "log-flat")
    expected = on_grid(lambda x: stats.poisson.pmf(3, 1 + x) / x, 0.1, 40)
    assert limit(Poisson(3, 1.0).with_range(0.1), "log-flat") == expected


def test_a_steep_density_at_the_end_of_a_flat_prior_is_not_improper():
    found = bl.fit(bl.Gaussian(10_100, 0.01)).posterior("flat:0,1e4")
    assert 1e4 - found.lower_limit(0.95) == pytest.approx(math.log(20) * 1e-6, rel=1e-3)


def test_a_variable_without_a_mean_does_not_blame_the_sensitivity():
    inverse = bl.fit(Poisson(3, 1.0).with_range(0, 100)).posterior().in_terms_of("inverse")
    with pytest.raises(bl.ImproperPosteriorError, match=r"no mean: mu\^-1 has no bound as mu goes to zero"):
        inverse.mean()


def test_a_refit_is_offered_only_where_it_reaches_the_prior():
    model = Poisson(3, LogNormal(1, 0.1))
    assert "Fit the original input with this prior" in refusal(bl.fit(model), "normal:2000,1")
    assert limit(model, "normal:2000,1") == pytest.approx(2000 - 1 + 3 / 2000 + stats.norm.ppf(0.95), abs=1e-3)
    for found in (model, bl.fit(Poisson(3, 1.0))):
        message = refusal(found, "normal:1e12,1e3")
        assert "contradicts the data" in message
        assert "Fit" not in message


def test_jeffreys_s_prior_with_a_negative_signal():
    def model(count, background):
        return bl.Experiment([bl.Channel("a", count, -1.0, {"b": background})])

    assert limit(model(2, 6.0), "jeffreys") == on_grid(lambda x: (6 - x) ** 1.5 * np.exp(x), 0, 6)
    backgrounds, weights = grid(LogNormal(500, 10))
    likelihood = averaged(450, -np.ones_like(backgrounds), backgrounds, weights)
    expected = on_grid(lambda x: likelihood(x) / np.sqrt(500 - x), 0, 300, 2001)
    assert limit(model(450, LogNormal(500, 10)), "jeffreys") == expected
    with pytest.raises(bl.NotApplicableError, match="an expected count is negative there"):
        limit(model(2, LogNormal(6, 0.6)), "jeffreys")
    with pytest.raises(bl.NotApplicableError, match="needs yields that are not negative"):
        limit(model(2, LogNormal(6, 0.6)), "reference")
    backgrounds, weights = grid(LogNormal(6, 0.6), 0.01)
    expected = on_grid(lambda x: stats.poisson.pmf(2, (backgrounds - x[:, None]).clip(0)) @ weights, 0, 30, 2001)
    assert limit(model(2, LogNormal(6, 0.6))) == expected


@pytest.mark.slow
def test_a_smaller_rtol_is_offered_only_if_the_fit_stopped_for_it():
    model = bl.Experiment([bl.Channel(name, 2, LogNormal(1, 1.5), {"b": Gamma(2, 2)}) for name in "ab"])
    loose = bl.fit(model, rtol=0.05, levels=[0.5])
    assert "stopped at the rtol of 0.05 for its own levels. Advice: Give it this level and a smaller rtol" in refusal(
        loose, cl=1 - 1e-6
    )
    assert "Fit the original input with this one" in refusal(loose, "power:0.5", 1 - 1e-6)
    for prior in ("flat", "power:0.5"):
        found, error = bl.fit(model, priors=[prior], levels=[1 - 1e-6]).posterior().limit(1 - 1e-6)
        assert error < 1e-3 * found
    exact = bl.fit(Poisson(3, 1.0))
    spent = replace(exact, curve=replace(exact.curve, errors=exact.curve.errors + 0.2))
    assert "could not refine the curve further, whatever the rtol" in refusal(spent)


def table(values):
    return "mu,R\n" + "".join(f"{x},{math.exp(-x) * (1 + x) ** 3}\n" for x in values)


def test_a_table_that_ends_too_soon(read):
    short = read("r.csv", table(np.linspace(0, 5, 21)))
    assert "the table ends at mu = 5, where the likelihood is still 0.4 of its maximum" in refusal(short)
    assert limit(read("r.csv", table(np.linspace(0, 20, 81)))) == pytest.approx(flat_limit(3, 1, 1, 0.95), rel=1e-3)
    bounded = short.with_settings(short.model.with_range(0, 5))
    assert limit(bounded) == on_grid(lambda x: stats.poisson.pmf(3, 1 + x), 0, 5)


def test_a_table_that_is_too_coarse(read):
    assert "Add rows between them" in refusal(read("r.csv", table([0, 6, 12, 18, 24])))


def test_an_integer_takes_the_test_of_the_tail_too():
    model = Poisson(5, 4.0, Normal(5, 2.5), parameter=bl.Parameter("n", integer=True))
    assert "sensitivity can reach zero" in refusal(model)
    assert "sensitivity can reach zero" in refusal(replace(model, sensitivity=Normal(0.1, 0.05)))


def test_too_many_integers():
    model = Poisson(3, 0, 1e-6, parameter=bl.Parameter("n", integer=True))
    assert refusal(model).endswith("more than 2,000,000 integers; treat the parameter as continuous")
    assert limit(model.continuous()) == pytest.approx(stats.gamma(4).ppf(0.95) * 1e6)


def test_too_many_values_of_a_discrete_pymc_variable():
    def fitted(upper):
        with pm.Model() as model:
            pm.Normal("x", pm.DiscreteUniform("n", 0, upper), 500, observed=2000)
        return bl.fit(model, "n")

    with pytest.raises(bl.NoAnswerError, match=r"more than 5,?000 integers"):
        fitted(100_000)
    assert limit(fitted(4900)) == math.ceil(stats.norm(2000, 500).ppf(0.95) - 0.5)
