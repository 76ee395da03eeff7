"""A posterior in another variable, against the closed form for zero counts."""

import numpy as np
import pytest

import bayeslimits as bl
from bayeslimits.results.posterior import numerics_of


@pytest.fixture(scope="module")
def root():
    return bl.fit(bl.Poisson(observed=0)).posterior().in_terms_of(bl.Variable("m", 0.5))


def test_the_density_and_the_prior_carry_the_jacobian(root):
    m = np.array([0.5, 1.0, 2.0])
    assert root.pdf(m) == pytest.approx(2 * m * np.exp(-(m**2)))
    assert numerics_of(root).log_prior(m) == pytest.approx(np.log(2 * m))


def test_a_second_variable_refers_to_the_fitted_parameter(root):
    assert root.in_terms_of("square").upper_limit(0.9) == pytest.approx(np.log(10) ** 2)


def test_draws_hold_both_variables(root):
    draws = root.draws(chains=1, draws=50)["posterior"]
    assert draws["m"].values ** 2 == pytest.approx(draws["mu"].values)
