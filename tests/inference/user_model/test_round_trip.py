"""One of our models, fitted as the PyMC model that it exports; and our models beside a user's."""

from pathlib import Path

import numpy as np
import pymc as pm
import pytest

import bayeslimits as bl

EXAMPLES = Path(__file__).parents[3] / "examples"
NO_MODELS = "_scan", "_templates", "_events", "_partitions", "_labels"
MODELS = sorted(
    p.name for p in EXAMPLES.glob("*.*") if p.suffix not in (".py", ".ipynb") and not p.stem.endswith(NO_MODELS)
)


def assert_same_limit(first, second):
    error = 4 * np.hypot(first.error(0.95), second.error(0.95))
    assert first.upper_limit(0.95) == pytest.approx(second.upper_limit(0.95), rel=1e-7, abs=error)


@pytest.mark.parametrize("name", MODELS)
def test_each_example(name):
    model = bl.load(EXAMPLES / name, poi="cW" if name == "two_coefficients.yaml" else None)
    assert_same_limit(bl.fit(model.to_pymc(), poi=model.parameter.name).posterior(), bl.fit(model).posterior())


@pytest.mark.parametrize(
    ("name", "prior"),
    [
        *(("datacard.txt", prior) for prior in ("inverse-sqrt", "gamma:2,0.5", "normal:1,1", "log-flat:0.01,100")),
        ("datacard.txt", "0.9*uniform:0,1+0.1*normal:5,1"),
        *((name, "jeffreys") for name in ("datacard.txt", "control_region.yaml", "katrin.yaml", "kaon_mass.yaml")),
    ],
)
def test_a_prior_stays_a_prior(name, prior):
    model = bl.load(EXAMPLES / name)
    ours, exported = bl.fit(model, priors=[prior]), bl.fit(model.to_pymc(prior), poi=model.parameter.name)
    assert_same_limit(exported.posterior(), ours.posterior())
    within = bl.priors.Flat(exported.parameter.lower, exported.parameter.upper)
    assert_same_limit(exported.posterior("flat"), ours.posterior(within))


def test_jeffreys_holds_a_nuisance_at_its_mean():
    with pm.Model() as model:
        pm.Poisson("n", pm.HalfFlat("s") + pm.Gamma("b", mu=1.2, sigma=0.8, initval=5), observed=3)
    likelihood = bl.fit(model, "s")
    prior = likelihood.posterior("jeffreys").prior
    assert prior.log_density(np.arange(3.0)) == pytest.approx(-np.log(np.arange(3) + 1.2) / 2)
    with pytest.raises(bl.NotApplicableError, match="comes from its fit"):
        likelihood.model.to_pymc("jeffreys")
    assert "s__prior" in likelihood.model.to_pymc(prior).named_vars


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_jeffreys_holds_a_free_background_at_its_fitted_value(unit):
    with pm.Model() as model:
        background = unit * pm.HalfFlat("b")
        pm.Poisson("on", pm.HalfFlat("s") + background, observed=5)
        pm.Poisson("off", 20 * background, observed=40)
    prior = bl.fit(model, "s").posterior("jeffreys").prior
    assert prior.log_density(np.arange(3.0)) == pytest.approx(-np.log(np.arange(3) + 2) / 2, abs=2e-3)


def test_nothing_is_added_to_the_model_in_context():
    with pm.Model("outer") as outer:
        pm.Normal("x")
        counting = bl.Poisson(observed=4, background=bl.LogNormal(1.234, 0.3), sensitivity=bl.Gamma(1, 0.11))
        for model in (counting, bl.Gaussian(1.0, 2.0), bl.load(EXAMPLES / "kaon_mass.yaml")):
            bl.fit(model).posterior("jeffreys").upper_limit()
            assert bl.fit(model.to_pymc("gamma:2,0.01"), model.parameter.name).posterior().upper_limit() > 0
        bl.studies.expected_limits(counting)
    assert list(outer.named_vars) == ["outer::x"]
    assert not outer.coords


def test_the_jeffreys_prior_of_an_integer_goes_into_pymc():
    model = bl.Poisson(3, background=1.5, parameter=bl.Parameter("n", 0, 10, integer=True)).to_pymc("jeffreys")
    log_prior = model.compile_logp(model.potentials)
    assert log_prior({"n": 4}) - log_prior({"n": 1}) == pytest.approx(-np.log(5.5 / 2.5) / 2)
