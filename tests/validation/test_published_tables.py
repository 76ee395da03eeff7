"""Printed tables of intervals, each figure to half a unit of its last digit."""

import csv
import math
from decimal import Decimal
from functools import cache

import numpy as np
import pytest
from scipy import special, stats

from bayeslimits.classical.feldman_cousins import feldman_cousins_gaussian, feldman_cousins_poisson
from bayeslimits.classical.poisson_intervals import garwood, garwood_limits
from bayeslimits.validation.closed_forms import known_background, shortest

# Upper ends, as (level, n, b, printed), that the paper's grid cut short of the exact value's rounding.
CUT_SHORT_BY_THE_GRID = [(0.9, 0, 2, 1.26), (0.95, 2, 5, 2.49)]


@pytest.fixture
def misses(data_dir):
    def compare(name, size, interval):
        """The rows of a table, with the end and its exact value, that `interval` does not round to."""
        with (data_dir / "published" / name).open() as file:
            rows = list(csv.DictReader(file))
        assert len(rows) == size
        found = []
        for row in rows:
            numbers = {key: float(text) for key, text in row.items() if text and key != "table"}
            for end, exact in zip(("lower", "upper"), interval(numbers), strict=True):
                if row[end] and not abs(exact - numbers[end]) <= half_unit(row[end]):
                    found.append((numbers, end, float(exact)))
        return found

    return compare


def half_unit(printed):
    """Half a unit of the last digit; a bare 0 stands for exactly zero."""
    return 0 if printed == "0" else 0.5 * 10.0 ** Decimal(printed).as_tuple().exponent


def test_feldman_cousins_poisson_tables(misses):
    column = cache(lambda b, level: np.transpose(feldman_cousins_poisson(np.arange(21), b, level)))
    found = misses("fc1998_poisson.csv", 420, lambda row: column(row["b"], row["cl"])[int(row["n"])])
    assert [(row["cl"], row["n"], row["b"], row[end]) for row, end, _ in found] == CUT_SHORT_BY_THE_GRID


@pytest.mark.parametrize(("level", "n", "b", "printed"), CUT_SHORT_BY_THE_GRID)
def test_the_two_exceptions_come_from_the_papers_grid(level, n, b, printed):
    def greatest_accepted(signals, backgrounds):
        k, backgrounds = np.arange(40), backgrounds[:, None]
        means, best = signals[:, None, None] + backgrounds, np.maximum(k, backgrounds)
        log_ratio = special.xlogy(k, means / best) - means + best
        outranking = np.sum(stats.poisson.pmf(k, means) * (log_ratio > log_ratio[..., [n]]), axis=-1)
        return signals[(outranking < level).any(axis=1)].max()

    on_the_papers_grid = greatest_accepted(printed + 0.005 * np.arange(-3, 4), b + 0.001 * np.arange(2000))
    assert on_the_papers_grid == pytest.approx(printed, abs=1e-12)
    on_a_finer_grid = greatest_accepted(printed + 0.005 + 1e-4 * np.arange(10), b + 0.3 + 5e-5 * np.arange(7000))
    assert on_a_finer_grid >= printed + 0.005
    assert feldman_cousins_poisson(n, b, level).upper == pytest.approx(on_a_finer_grid, abs=2e-4)


def test_feldman_cousins_gaussian_table(misses):
    def interval(row):
        return feldman_cousins_gaussian(row["x0"], 1, 0, math.inf, row["cl"])

    assert misses("fc1998_gaussian.csv", 5, interval) == []


def test_gehrels_table(misses):
    assert misses("gehrels_1986.csv", 33, lambda row: garwood(row["n"], math.erf(row["n_sigma"] / math.sqrt(2)))) == []


def test_pdg_table(misses):
    def limits(row):
        return garwood_limits(row["n"], row["cl"])

    assert misses("pdg2024_poisson_one_sided.csv", 22, limits) == []


def test_kraft_burrows_nousek_table(misses):
    def interval(row):
        return shortest(known_background(row["n"], row["b"]), row["cl"])

    found = misses("kraft_burrows_nousek_1991.csv", 5, interval)
    assert [(row["n"], row["b"], row[end]) for row, end, _ in found] == [(5, 0, 13.32)]


def test_the_kraft_burrows_nousek_exception_should_read_13_33():
    # For five counts and no background the posterior is Gamma(6); try every interval that holds 99%.
    below = np.linspace(0, 0.01, 100_001)
    lower, upper = special.gammaincinv(6, below), special.gammainccinv(6, 0.01 - below)
    best = np.argmin(upper - lower)
    assert round(upper[best], 2) == 13.33
    assert shortest(known_background(5, 0), 0.99) == pytest.approx((lower[best], upper[best]), abs=2e-5)
