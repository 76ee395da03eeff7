import math

import numpy as np
import pymc as pm
import pytest
from exact import grid
from scipy import integrate, optimize, stats

import bayeslimits as bl
from bayeslimits import priors


@pytest.fixture(scope="module")
def three():
    return bl.fit(bl.Poisson(3))


def limit_by_quad(density, upper=60.0, level=0.9, points=None):
    def mass(x):
        return integrate.quad(density, 0, x, points=points and [p for p in points if p < x], limit=200)[0]

    return optimize.brentq(lambda x: mass(x) / mass(upper) - level, 1e-6, upper)


@pytest.mark.parametrize(
    "prior",
    [
        "gamma:2,0.5",
        " Gamma: 2, 5e-1 ",
        priors.Gamma(2, 0.5),
        stats.gamma(2, scale=2),
        2 * stats.make_distribution(stats.gamma)(a=2),
        pm.Gamma.dist(2, 0.5),
        lambda x: np.log(x) - x / 2,
        lambda x: math.log(x) - x / 2 if x > 0 else -math.inf,
    ],
    ids=["text", "loose text", "class", "scipy", "new scipy", "pymc", "array function", "scalar function"],
)
def test_every_form_of_one_prior(three, prior):
    assert three.posterior(prior).upper_limit(0.9) == pytest.approx(stats.gamma(5, scale=1 / 1.5).ppf(0.9), rel=1e-9)


@pytest.mark.parametrize(
    ("text", "density"),
    [
        ("half-normal:2", stats.halfnorm(scale=2).pdf),
        ("normal:1,2", stats.norm(1, 2).pdf),
        ("exponential:0.7", lambda x: np.exp(-0.7 * x)),
        ("half-cauchy:3", lambda x: 1 / (9 + x * x)),
        ("lognormal:0.5,1.1", stats.lognorm(1.1, scale=np.exp(0.5)).pdf),
        ("triangular:8", lambda x: max(8 - x, 0)),
        ("uniform:1,5", lambda x: float(1 < x < 5)),
        ("log-flat:1,8", lambda x: float(1 < x < 8) / x),
        ("points:0,0,5,2,8,0", lambda x: np.interp(x, [0, 5, 8], [0, 2, 0])),
        ("flat@square", lambda x: x),
        ("half-normal:2@sqrt", lambda x: np.exp(-x / 8) / np.sqrt(x)),
        ("0.9*uniform:0,1+1e-1*normal:5,1", lambda x: 0.9 * (x < 1) + 0.1 * stats.norm(5).pdf(x) / stats.norm(5).sf(0)),
    ],
)
def test_text_forms_against_quadrature(three, text, density):
    exact = limit_by_quad(lambda x: x**3 * np.exp(-x) * density(x), points=[1, 5, 8])
    assert three.posterior(text).upper_limit(0.9) == pytest.approx(exact, rel=1e-7)
    assert three.model.prior(three.model.prior(text).name).words == three.model.prior(text).words


@pytest.mark.parametrize("prior", ["normal:3,1e-6", lambda x: -(((x - 3) / 1e-6) ** 2) / 2])
def test_a_narrow_prior_is_found(three, prior):
    assert three.posterior(prior).upper_limit(0.9) == pytest.approx(3 + 1e-6 * stats.norm.ppf(0.9), abs=1e-10)


def test_a_prior_far_in_the_tail_is_followed_or_refused():
    model, far = bl.Poisson(0, bl.LogNormal(1, 0.3), bl.LogNormal(1, 1e-6)), "normal:5000,1"
    assert bl.fit(model, priors=[far]).posterior().median() == pytest.approx(4999, abs=1e-3)
    with pytest.raises(bl.IntegrationError, match="where the likelihood curve ends"):
        bl.fit(model).posterior(far).upper_limit()


def test_jeffreys_uses_the_nominal_nuisances():
    likelihood = bl.fit(bl.Poisson(3, bl.Sideband(16, 5), bl.LogNormal(2, 0.2)))
    x = np.array([0.0, 0.5, 4.0])
    assert np.exp(likelihood.posterior("jeffreys").prior.log_density(x)) == pytest.approx(2 / np.sqrt(2 * x + 3.2))


@pytest.mark.parametrize(("background", "sensitivity"), [(bl.Gamma(3, 1.5), 1.0), (0.0, bl.LogNormal(1, 0.3))])
def test_reference_prior_against_direct_summation(background, sensitivity):
    prior = bl.fit(bl.Poisson(3, background, sensitivity)).posterior("reference").prior
    (b, b_weights), (s, s_weights), n = grid(background), grid(sensitivity), np.arange(400)[:, None]
    weights, x = b_weights * s_weights / (b_weights * s_weights).sum(), np.array([0.05, 1.0, 12.0])
    information = []
    for mean in b + x[:, None] * s:
        chance, slope = stats.poisson.pmf(n, mean), stats.poisson.pmf(n - 1, mean) - stats.poisson.pmf(n, mean)
        information.append((((slope * s) @ weights) ** 2 / (chance @ weights + 1e-300)).sum())
    assert 2 * prior.log_density(x) == pytest.approx(np.log(information), abs=4e-4)


def test_an_earlier_result_as_prior_is_the_joint_result():
    earlier = bl.fit(bl.Poisson(2, 1.0)).posterior("inverse-sqrt")
    joint = bl.Experiment([bl.Channel("a", 2, 1.0, {"b": 1.0}), bl.Channel("b", 5, 3.0, {"b": 2.0})])
    updated = bl.fit(bl.Poisson(5, 2.0, 3.0)).posterior(earlier)
    assert updated.upper_limit() == pytest.approx(bl.fit(joint).posterior("inverse-sqrt").upper_limit(), rel=1e-9)


@pytest.mark.parametrize("power", [0.5, 2.0, 0.0, -0.5])
def test_quantiles_transform_and_modes_are_recomputed(three, power):
    variable, original = bl.Variable("y", power), three.posterior()
    other, p = original.in_terms_of(variable), np.array([0.05, 0.5, 0.9])
    assert other.quantile(p if power >= 0 else 1 - p) == pytest.approx(variable.of(original.quantile(p)), rel=1e-8)
    assert other.mode() == pytest.approx(variable.of(4 - power), rel=1e-6)
    lower, upper = other.shortest(0.9)
    assert other.pdf(lower) == pytest.approx(other.pdf(upper), rel=1e-6)
    assert other.cdf(np.median(other.draws()["posterior"]["y"])) == pytest.approx(0.5, abs=0.04)


def test_a_falling_variable_has_its_limit_on_the_other_side(three):
    scale = three.posterior().in_terms_of("inverse-sqrt")
    assert scale.limit(0.9)[0] == pytest.approx(stats.gamma(4).ppf(0.9) ** -0.5)
    assert "> 0.3591" in repr(scale)


def test_jeffreys_on_a_signed_parameter(examples_dir):
    posterior = bl.fit(bl.load(examples_dir / "contact_interaction.yaml")).posterior("jeffreys")
    assert np.diff(posterior.cdf(posterior.shortest_pieces(0.95))).sum() == pytest.approx(0.95)


def test_bayes_factor():
    likelihood = bl.fit(bl.Poisson(5, 1.0))
    exact = integrate.quad(lambda x: np.exp(-x) * (1 + x) ** 5 * stats.norm(2, 3).pdf(x), 0, 80)[0]
    assert likelihood.bayes_factor("normal:2,3") == pytest.approx(exact / stats.norm(2, 3).sf(0), rel=1e-8)
    for improper in ("flat", "jeffreys", "inverse-sqrt"):
        with pytest.raises(bl.InputError, match="no finite integral"):
            likelihood.bayes_factor(improper)


@pytest.mark.parametrize(
    ("prior", "cause"),
    [
        ("jefreys", "did you mean 'jeffreys'"),
        ("gamma:2", "SHAPE,RATE"),
        ("gamma:2,-1", "above zero"),
        ("power", "power:K"),
        ("flat:5,1", "empty"),
        ("flat:-5,-1", "no weight"),
        ("triangular:1,9,5", "no distribution"),
        ("binomial:5,0.5", "discrete"),
        ("0.5*flat+0.5*gamma:2,1", "no finite integral"),
        ("flat@sqr", "did you mean 'sqrt'"),
        (priors.Flat, "cannot serve"),
        (lambda x: np.log(x - 1), "NaN"),
    ],
)
def test_bad_priors_are_refused_with_the_cause(three, prior, cause):
    with pytest.raises(bl.InputError, match=cause):
        three.posterior(prior)


def test_a_power_needs_a_positive_parameter():
    with pytest.raises(bl.InputError, match="only above zero"):
        bl.fit(bl.Gaussian(1, 1)).posterior("inverse-sqrt")


@pytest.mark.parametrize("prior", ["flat", "inverse-sqrt", "jeffreys", "gamma:2,0.5", "normal:1,2", "flat@sqrt"])
def test_the_pymc_model_carries_the_prior(prior):
    search, x = bl.Poisson(3, 1.5), np.array([0.7, 4.0])
    model = search.to_pymc(prior)
    log_density = model.compile_logp(jacobian=False, mode="FAST_COMPILE")
    found = [log_density({model.value_vars[0].name: np.log(value)}) for value in x]
    assert np.diff(found) == pytest.approx(np.diff(np.log(bl.fit(search).posterior(prior).pdf(x))))
