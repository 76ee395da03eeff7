"""Toys of models with several peaks or a signed parameter, against plain grids over the parameter and one nuisance."""

from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

import bayeslimits as bl
from bayeslimits.inference.toys.generate import CountingSimulator
from bayeslimits.models.constraints import Fixed
from bayeslimits.studies import expected_limits, impacts
from bayeslimits.validation import coverage

CASES = Path(__file__).parent.parent / "cases"
PROBABILITIES = stats.norm.cdf([-2, -1, 0, 1, 2])
# For each file: a grid that resolves the parameter, and the number of points that resolves its one nuisance.
GRIDS = {
    "mirror-solution.yaml": (np.concatenate([np.linspace(-83.6, -80.6, 301), np.linspace(-1.5, 1.5, 301)]), 301),
    "one-sided.txt": (np.linspace(0, 8, 161), 601),
    "signed.yaml": (np.linspace(-14, 35, 491), 61),
}


def grid_quantiles(name, counts, probability):
    """That quantile of the flat-prior posterior, for each set of counts (channels, toys)."""
    (values, points), generator = GRIDS[name], CountingSimulator(bl.load(CASES / name).canonical())
    scores = np.linspace(-6, 6, points)
    nuisances = generator.at_quantiles(special.ndtr(scores)[None])
    log_l = []
    for value in values:
        means = np.maximum(generator.expected(value, nuisances), 1e-300)
        terms = counts.T @ np.log(means) - means.sum(axis=0) - scores**2 / 2
        log_l.append(np.logaddexp.reduce(np.nan_to_num(terms, nan=-np.inf), axis=1))
    density = np.exp(log_l - np.max(log_l, axis=0))
    below = np.cumsum(density, axis=0) - (density + density[0]) / 2
    return np.array([np.interp(probability, own / own[-1], values) for own in below.T])


@pytest.mark.parametrize("name", GRIDS)
@pytest.mark.slow
def test_default_bands_are_right_within_their_errors(name):
    model = bl.load(CASES / name).canonical()
    (found,) = expected_limits(model, workers=1)
    counts, which = CountingSimulator(model).toys(0.0, 2000, np.random.default_rng(1), from_priors=True).distinct()
    limits = grid_quantiles(name, counts.observed, 0.95)[which]
    spread = np.sqrt(PROBABILITIES * (1 - PROBABILITIES) / 2000)
    low, truth, high = np.quantile(limits, PROBABILITIES + np.array([[-1], [0], [1]]) * spread, method="inverted_cdf")
    of_grid = np.diff(GRIDS[name][0]).min() / 50
    assert np.all(np.abs(found.expected - truth) < 3 * np.hypot(found.errors, (high - low) / 2) + of_grid)


@pytest.mark.parametrize(
    ("name", "interval", "true", "toys"),
    [
        ("mirror-solution.yaml", "lower", -82.1, 1000),
        ("one-sided.txt", "upper", 1.0, 100),
        ("signed.yaml", "upper", 2, 1000),
    ],
)
@pytest.mark.slow
def test_coverage(name, interval, true, toys):
    model = bl.load(CASES / name).canonical()
    found = coverage(model, true, interval=interval, level=0.7, toys=toys, average=True, workers=1)
    counts = CountingSimulator(model).toys(true, 2000, np.random.default_rng(1), from_priors=True).observed
    limits = grid_quantiles(name, counts, 0.7 if interval == "upper" else 0.3)
    truth = np.mean(limits >= true if interval == "upper" else limits <= true)
    assert found.coverage[0] == pytest.approx(truth, abs=3 * np.hypot(found.error[0], 0.011))


def test_coverage_of_several_modes_asks_for_a_number_of_toys():
    with pytest.raises(bl.NotApplicableError, match=r"several modes.*--toys"):
        coverage(bl.load(CASES / "one-sided.txt"), 1, interval="upper")


@pytest.mark.parametrize("fix_at", ["nominal", "posterior"])
@pytest.mark.parametrize(
    "name", [*GRIDS, "mirror-three-bins.yaml", "narrow-bumps.yaml", "one-sided-two-nuisances.txt", "ten-modes.txt"]
)
def test_impacts_agree_with_refits(name, fix_at):
    model = bl.load(CASES / name).canonical()
    study = impacts(bl.fit(model, levels=[0.95]), fix_at=fix_at, workers=1)
    for row in study.nuisances:
        limit, error = bl.fit(model.with_constraints({row.name: Fixed(row.fixed_at)})).posterior().limit()
        allowed = 4 * np.linalg.norm([row.error, error, study.limit_error])
        assert row.change == pytest.approx(limit - study.limit, abs=allowed)
