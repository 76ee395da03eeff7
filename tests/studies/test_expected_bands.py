"""A band must be right within the error that it states."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import bayeslimits as bl
from bayeslimits.studies import expected_limits
from bayeslimits.studies.expected import limits
from bayeslimits.studies.expected.ranked_toys import Ranking

CASES = Path(__file__).parent.parent / "cases"
PROBABILITIES = stats.norm.cdf([-2, -1, 0, 1, 2])
LIMITS = {
    "close": lambda score, noise: np.exp(0.4 * score + 0.02 * score**2 + 0.03 * noise),
    "widening": lambda score, noise: np.exp(0.4 * score + 0.1 * noise * (1 + 0.3 * score)),
    "signed": lambda score, noise: 1 + score + 0.2 * noise,
    "unrelated": lambda score, noise: np.exp(0.4 * noise),
}


def test_a_wild_background():
    (found,) = expected_limits(bl.load(CASES / "wild-background.yaml"), workers=1)
    # More than half of the toys are empty.
    assert found.expected[:3] == pytest.approx([np.log(20) / 5] * 3, rel=1e-6)
    assert found.errors[2] < 0.005 * found.median


@pytest.mark.parametrize("limit", LIMITS.values(), ids=LIMITS)
def test_the_errors_of_ranked_toys_match_their_scatter(limit):
    rng, pulls = np.random.default_rng(0), []
    truth = np.quantile(limit(*rng.standard_normal((2, 10**6))), PROBABILITIES)
    for _ in range(20):
        scores, noise = rng.standard_normal((2, 4000))
        chosen = (ranking := Ranking(scores)).spread_over(48)
        values, errors = ranking.quantiles(chosen, limit(scores, noise)[chosen], PROBABILITIES, rng)
        pulls.append((values - truth) / errors)
    assert 0.5 < np.sqrt(np.mean(np.square(pulls))) < 1.3


@pytest.mark.parametrize("backgrounds", [(1.3, 1.1), (0.4, 3.0), (0.05, 0.1)])
def test_the_errors_of_ranked_toys_cover_the_steps_of_few_counts(backgrounds, monkeypatch):
    channels = [bl.Channel(f"c{b}", None, b**-0.2, {"b": bl.LogNormal(b, b / 4)}) for b in backgrounds]
    (exact,) = expected_limits(bl.Experiment(channels), workers=1)
    monkeypatch.setattr(limits, "batch_obstacle", lambda *_: "the test says so")
    monkeypatch.setattr(limits, "MOST_FITS", 0)
    (ranked,) = expected_limits(bl.Experiment(channels), workers=1)
    assert (exact.form, ranked.form) == ("exact", "ranked")
    assert np.all(np.abs(np.subtract(ranked.expected, exact.expected)) < 2.5 * np.array(ranked.errors))
    assert np.all(np.array(ranked.errors) < 0.15 * np.array(ranked.expected))


def test_ranked_toys_agree_with_plain_ones_where_asimov_bands_do_not(data_dir, monkeypatch):
    model = bl.load(data_dir / "datacards" / "comb_hww_cnt.txt")
    (plain,), (asimov,) = expected_limits(model, workers=1), expected_limits(model, asimov=True)
    monkeypatch.setattr(limits, "batch_obstacle", lambda *_: "the test says so")
    (ranked,) = expected_limits(model, workers=1)
    assert (plain.form, ranked.form) == ("toys", "ranked")
    assert np.all(np.abs(np.subtract(ranked.expected, plain.expected)) < 3 * np.hypot(ranked.errors, plain.errors))
    assert asimov.median < 0.95 * plain.median and "approximation" in asimov.notes[0]
