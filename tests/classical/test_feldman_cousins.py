"""The unified intervals against literal constructions that sort the outcomes by their likelihood ratio."""

import math

import numpy as np
import pytest
from scipy import special, stats

from bayeslimits.classical.feldman_cousins import feldman_cousins_gaussian, feldman_cousins_poisson
from bayeslimits.errors import InputError, NoAnswerError

pytestmark = pytest.mark.filterwarnings("error")
LEVELS = [0.5, 0.6827, 0.9, 0.99, 1 - 1e-7]


def accepted(n, signal, b, level):
    """Whether the counts that outrank `n` hold less than the level, for arrays of signals and backgrounds."""
    mean, b = np.asarray(signal + b)[..., None], np.asarray(b)[..., None]
    k = np.arange(int(max(n, mean.max()) + 10 * math.sqrt(mean.max()) + 30))
    best = np.maximum(k, b)
    log_ratio = special.xlogy(k, mean) - mean - special.xlogy(k, best) + best
    return np.sum(stats.poisson.pmf(k, mean) * (log_ratio > log_ratio[..., [n]]), axis=-1) < level


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("b", [0, 0.7, 3, 11.4])
def test_poisson_intervals_hold_every_accepted_signal(b, level):
    for n, lower, upper in zip(range(0, 25, 2), *feldman_cousins_poisson(range(0, 25, 2), b, level), strict=True):
        outside = np.append(
            upper + np.linspace(1e-6, 3, 150), np.linspace(1e-12, lower * (1 - 1e-6), 150 * (lower > 0))
        )
        assert not accepted(n, outside, b, level).any()
        if n > b:
            assert accepted(n, lower * (1 + 1e-6) + 1e-12, b, level)
        if b == 0:
            assert accepted(n, upper - 1e-6, b, level)


@pytest.mark.parametrize(
    ("n", "b", "level"), [(0, 2, 0.9), (0, 3, 0.9), (2, 5, 0.95), (1, 9, 0.6827), (3, 4, 0.5), (4, 30, 0.999)]
)
def test_the_upper_end_is_the_greatest_over_larger_backgrounds(n, b, level):
    upper = feldman_cousins_poisson(n, b, level).upper
    backgrounds = b + np.arange(0, 2.5, 5e-4)
    assert not accepted(n, upper + 1e-6, backgrounds, level).any()
    assert accepted(n, upper - 1e-3, backgrounds, level).any()


@pytest.mark.parametrize("level", LEVELS)
def test_the_upper_end_never_rises_with_the_background(level):
    backgrounds = np.concatenate([np.arange(0, 9, 0.37), [30, 100, 800, 1e4]])
    uppers = [feldman_cousins_poisson(np.arange(40), b, level).upper for b in backgrounds]
    assert np.diff(uppers, axis=0).max() < 1e-12
    assert np.min(uppers) > 0


@pytest.mark.parametrize("level", [0.9, 1 - 1e-7])
@pytest.mark.parametrize(("n", "b"), [(10**6, 0), (10**6, 1e4), (10**6, 10**6 - 1500), (10**6, 10**6 + 1000)])
def test_many_counts_approach_the_gaussian_construction(n, b, level):
    gaussian = feldman_cousins_gaussian(n - b, 1000, 0, math.inf, level)
    assert feldman_cousins_poisson(n, b, level) == pytest.approx(gaussian, abs=20)


def gaussian_mass_outranking(x, mean, lower, upper):
    outcomes = np.linspace(mean - 9, mean + 9, 180_001)

    def deviance(y):
        return (y - mean) ** 2 - (y - np.clip(y, lower, upper)) ** 2

    return np.exp(-((outcomes[deviance(outcomes) < deviance(x)] - mean) ** 2) / 2).sum() * 1e-4 / math.sqrt(2 * math.pi)


@pytest.mark.parametrize("level", [0.6827, 0.95])
@pytest.mark.parametrize(("lower", "upper"), [(0, math.inf), (-math.inf, 1), (0, 3), (0, 0.5)])
def test_gaussian_ends_lie_where_acceptance_ceases(lower, upper, level):
    x = [-40, -2, -0.3, 0, 0.4, 1.3, 2.6, 5, 40]
    for measured, *ends in zip(x, *feldman_cousins_gaussian(x, 1, lower, upper, level), strict=True):
        assert lower <= ends[0] <= np.clip(measured, lower, upper) <= ends[1] <= upper
        for end in ends:
            mass = gaussian_mass_outranking(measured, end, lower, upper)
            assert mass < level if end in (lower, upper) else mass == pytest.approx(level, abs=1e-4)


@pytest.mark.parametrize("level", LEVELS)
def test_without_bounds_the_gaussian_interval_is_central(level):
    half_width = 2 * stats.norm.isf((1 - level) / 2)
    interval = feldman_cousins_gaussian(5, 2, -math.inf, math.inf, level)
    assert interval == pytest.approx((5 - half_width, 5 + half_width), rel=1e-12)


@pytest.mark.parametrize("level", LEVELS)
def test_far_below_the_bound_the_upper_end_falls_as_one_over_the_distance(level):
    lower, upper = feldman_cousins_gaussian(-1e-37, 1e-45, 0, math.inf, level)
    assert (lower, upper / 1e-53) == pytest.approx((0, stats.norm.isf(1 - level) ** 2 / 2), rel=1e-9)


def test_refusals():
    with pytest.raises(NoAnswerError, match="empty"):
        feldman_cousins_poisson(0, 10, 0.3)
    with pytest.raises(NoAnswerError, match="Gaussian"):
        feldman_cousins_poisson(3, 1e11, 0.9)
    with pytest.raises(InputError, match="background"):
        feldman_cousins_poisson(3, -1, 0.9)
    with pytest.raises(InputError, match="measured value"):
        feldman_cousins_gaussian([0, math.nan], 1, 0, math.inf, 0.9)
    with pytest.raises(InputError, match="empty"):
        feldman_cousins_gaussian(0, 1, 2, 1, 0.9)
