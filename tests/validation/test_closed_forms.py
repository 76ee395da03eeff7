"""The closed forms against direct quadrature of likelihood times prior, and against reference figures."""

import math

import numpy as np
import pytest
from scipy import integrate, stats

from bayeslimits._core.defaults import ONE_SIGMA
from bayeslimits.validation.closed_forms import (
    DivergenceError,
    gamma_sensitivity,
    known_background,
    shortest,
    sideband,
    symmetric,
    truncated_gaussian,
)


def averaged(function, nuisance):
    """mu -> the mean of function(mu, nuisance), by Gauss-Legendre quadrature in the nuisance's root."""
    nodes, weights = np.polynomial.legendre.leggauss(300)
    roots = (nodes + 1) / 2 * math.sqrt(nuisance.isf(1e-18))
    weights = weights * roots * nuisance.pdf(roots**2)
    return lambda mu: function(mu, roots**2) @ weights


def poisson_kernel(n, mean):
    return mean**n * np.exp(-mean)


# Each case: the closed form, likelihood times prior, and a range that holds all but 1e-12 of it.
CASES = {
    "no background": (known_background(3, 0), lambda mu: poisson_kernel(3, mu), (0, 60)),
    "deficit": (known_background(5, 1000), lambda mu: (mu + 1000) ** 5 * math.exp(-mu), (0, 60)),
    "inverse root": (known_background(3, 3.2, power=-0.5), lambda mu: poisson_kernel(3, mu + 3.2) / mu**0.5, (0, 60)),
    "gamma prior": (
        known_background(7, 2.5, sensitivity=3, power=1.5, rate=0.5),
        lambda mu: poisson_kernel(7, 3 * mu + 2.5) * mu**1.5 * math.exp(-0.5 * mu),
        (0, 30),
    ),
    "many counts": (
        known_background(40000, 39900),
        lambda mu: math.exp(40000 * math.log1p(mu / 39900) - mu),
        (0, 2500),
    ),
    "sideband": (
        sideband(12, 10, 2, sensitivity=5, power=1),
        averaged(lambda mu, b: mu * poisson_kernel(12, 5 * mu + b), stats.gamma(11, scale=1 / 2)),
        (0, 20),
    ),
    "wide gamma background": (
        sideband(4, -0.5, 0.25),
        averaged(lambda mu, b: poisson_kernel(4, mu + b), stats.gamma(0.5, scale=4)),
        (0, 60),
    ),
    "gamma sensitivity": (
        gamma_sensitivity(5, 3, 2, 0.4, power=0.5),
        averaged(lambda mu, s: mu**0.5 * poisson_kernel(5, mu * s + 3), stats.gamma(25, scale=2 / 25)),
        (0, 150),
    ),
    "Gaussian far below": (truncated_gaussian(-40, 1, 0), lambda mu: math.exp(-mu * (mu + 80) / 2), (0, 1)),
    "Gaussian very far above": (
        truncated_gaussian(1e6, 1, upper=0),
        lambda mu: math.exp(-mu * (mu - 2e6) / 2),
        (-4e-5, 0),
    ),
    "Gaussian between bounds": (truncated_gaussian(1, 2, -1, 6), lambda mu: math.exp(-((mu - 1) ** 2) / 8), (-1, 6)),
}


@pytest.mark.parametrize("case", CASES)
def test_agrees_with_quadrature(case):
    posterior, density, (start, stop) = CASES[case]

    def area(function, end=stop):
        return integrate.quad(function, start, end, epsabs=0, epsrel=1e-10, limit=200)[0]

    total = area(density)
    probabilities = np.array([1e-4, 0.3, 0.9, 1 - 1e-4])
    points = posterior.quantile(probabilities)
    assert [area(density, x) / total for x in points] == pytest.approx(probabilities, rel=1e-8, abs=0)
    assert posterior.cdf(points) == pytest.approx(probabilities, rel=1e-9, abs=0)
    assert posterior.pdf(points) == pytest.approx([density(x) / total for x in points], rel=1e-8, abs=0)


@pytest.mark.parametrize("case", CASES)
def test_no_interval_is_shorter_than_the_shortest(case):
    posterior = CASES[case][0]
    low, high = shortest(posterior, 0.8)
    assert posterior.cdf(high) - posterior.cdf(low) == pytest.approx(0.8, rel=1e-9)
    below = np.linspace(0, 0.2, 21)
    assert np.min(posterior.quantile(below + 0.8) - posterior.quantile(below)) >= (high - low) * (1 - 1e-10)


@pytest.mark.parametrize(
    ("posterior", "level", "limit"),
    [
        (known_background(3, 0), 0.9, 6.680783068),
        (known_background(3, 0), 0.1, 1.744769563),
        (known_background(3, 0, power=-1), 0.9, 5.322320338),
        (known_background(0, 0, power=-0.5), 0.9, 1.352771727),
        (known_background(3, 3.2, power=-0.5), 0.9, 2.919366143),
        (known_background(0, 800), 0.9, 2.302585093),
        (known_background(5, 1000), 0.9, 2.314130801),
        (known_background(160, 154.543), 0.95, 30.30454909),
        (known_background(3, 3.2, sensitivity=1e45), 0.9, 4.271786662e-45),
        (sideband(2, 0, 4), 0.9, 5.101869805),
        (sideband(12, 10, 2, sensitivity=5), 0.95, 2.890988698),
        (truncated_gaussian(-54, 30, 0), 0.9, 26.64289331),
        (truncated_gaussian(-40, 1, 0), 0.9, 0.05748745804),
        (truncated_gaussian(2.8, 0.6, 3), 0.95, 4.051828538),
        (truncated_gaussian(5, 1), (1 - ONE_SIGMA) / 2, 4),
    ],
)
def test_reference_limits(posterior, level, limit):
    assert posterior.quantile(level) == pytest.approx(limit, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("power", "central", "densest", "symmetric_end"),
    [
        (0, (2.085660814, 5.918185833), (1.553142191, 5.148303796), 4.845642973),
        (-1, (1.367295314, 4.637859623), (0.8642659309, 3.854495966), 4.634273945),
    ],
)
def test_bayesian_rows_of_cousins_table_one(power, central, densest, symmetric_end):
    posterior = known_background(3, 0, power=power)
    assert posterior.quantile([(1 - ONE_SIGMA) / 2, (1 + ONE_SIGMA) / 2]) == pytest.approx(central, rel=1e-9)
    assert shortest(posterior, ONE_SIGMA) == pytest.approx(densest, rel=1e-9)
    assert symmetric(posterior, 3, ONE_SIGMA) == pytest.approx((6 - symmetric_end, symmetric_end), rel=1e-9)


def test_shortest_intervals_away_from_bounds():
    assert shortest(known_background(200, 0), 0.68) == pytest.approx((186.2583527, 214.4014582), rel=1e-9)
    assert shortest(truncated_gaussian(5, 1), ONE_SIGMA) == pytest.approx((4, 6), rel=1e-11)


def test_shortest_intervals_end_exactly_on_a_bound():
    assert shortest(known_background(0, 0), 0.9)[0] == 0
    assert shortest(known_background(0, 0, power=-0.5), 0.9)[0] == 0
    assert shortest(truncated_gaussian(9, 1, 0, 7), 0.9)[1] == 7


def test_shortest_refuses_two_peaks():
    with pytest.raises(ValueError, match="second peak"):
        shortest(known_background(10, 3, power=-0.5), 0.9)


def test_symmetric_is_none_where_it_would_cross_a_bound():
    assert symmetric(known_background(3, 0), 3, 0.9) is None
    assert symmetric(known_background(0, 0), 0, 0.5) is None


def test_a_heavy_tail_keeps_the_digits_of_its_quantiles():
    # With no counts the tail is (1 + mu/rate)**(1 - shape), and here shape = rate = 1.5625.
    posterior = gamma_sensitivity(0, 1, 1, 0.8)
    tail = 2.0**-24
    assert posterior.quantile(1 - tail) == pytest.approx(1.5625 * (tail ** (-1 / 0.5625) - 1), rel=1e-10)


@pytest.mark.parametrize("posterior", [known_background(2, 1), gamma_sensitivity(2, 1, 1, 0.2)])
def test_outside_the_support(posterior):
    assert posterior.pdf([-1, math.inf]).tolist() == [0, 0]
    assert posterior.cdf([-1, math.inf]) == pytest.approx([0, 1], abs=1e-14)
    assert posterior.quantile([0, 1]).tolist() == [0, math.inf]


@pytest.mark.parametrize(
    "build",
    [
        lambda: known_background(0, 0, power=-1),
        lambda: known_background(3, 1e-300, power=-1),
        lambda: known_background(3, 0, rate=-1),
        lambda: sideband(3, 0, 100, power=-1),
        lambda: gamma_sensitivity(3, 1, 1, 1),
        lambda: gamma_sensitivity(3, 1, 1, 0.5, power=3),
    ],
)
def test_improper_posteriors_are_refused(build):
    with pytest.raises(DivergenceError, match="improper"):
        build()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: known_background(2.9, 0), "whole number"),
        (lambda: known_background(10**7, 0), "whole number from 0 to"),
        (lambda: known_background(3, math.nan), "b must be"),
        (lambda: sideband(3, 2, 0), "tau must be"),
        (lambda: truncated_gaussian(0, 1, 2, 1), "lower must be below"),
        (lambda: truncated_gaussian(0, 1, 0, 1e-12), "too narrow"),
        (lambda: known_background(3, 0).quantile(90), "probability"),
        (lambda: shortest(known_background(3, 0), 1), "level"),
    ],
)
def test_bad_input_is_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()
