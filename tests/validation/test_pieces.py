"""Regions in several pieces, against a plain grid."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import bayeslimits as bl
from bayeslimits.validation import classical, coverage

MODEL = bl.load(Path(__file__).parent.parent / "cases" / "coverage-in-pieces.yaml")
GRID, COUNTS = np.linspace(-6, 3, 90_001), np.arange(20, 200)


def mean(c):
    return 100 + 60 * c + 20 * c**2


def chance_of_covering(method, true):
    covers = []
    for n in COUNTS:
        log_l = stats.poisson.logpmf(n, mean(GRID))
        falling = np.sort(log_l)[::-1]
        masses = np.cumsum(np.exp(falling))
        edge = falling[np.searchsorted(masses, 0.682689 * masses[-1])] if method == "bayes" else falling[0] - 0.5
        covers.append(stats.poisson.logpmf(n, mean(true)) >= edge)
    return stats.poisson.pmf(COUNTS, mean(true)) @ covers


def test_the_likelihood_ratio_reports_its_pieces():
    (row,) = classical(MODEL, "likelihood-ratio", "1sigma")
    log_l = stats.poisson.logpmf(100, mean(GRID))
    ends = GRID[np.flatnonzero(np.diff(log_l >= log_l.max() - 0.5))]
    assert np.ravel(row.interval_pieces) == pytest.approx(ends, abs=2e-4)
    assert len(ends) == 4 and row.interval == (row.interval_pieces[0][0], row.interval_pieces[1][1])


@pytest.mark.parametrize("toys", [None, 4000])
@pytest.mark.parametrize("method", ["bayes", "likelihood-ratio"])
def test_a_gap_does_not_cover(method, toys):
    found = coverage(MODEL, -1, interval="shortest", method=method, level="1sigma", toys=toys, workers=1)
    assert found.coverage[0] == pytest.approx(chance_of_covering(method, -1), abs=4 * found.error[0])
