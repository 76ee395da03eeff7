"""A band must be right within the error that it states."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import bayeslimits as bl
from bayeslimits.inference.toys.correction import Correction
from bayeslimits.inference.toys.generate import simulator_of
from bayeslimits.inference.toys.interval_rules import IntervalRule
from bayeslimits.studies import expected_limits
from bayeslimits.studies.expected import limits
from bayeslimits.studies.expected.bands import Study
from bayeslimits.studies.expected.ranked_toys import Ranking, ranked_bands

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
@pytest.mark.parametrize(
    ("is_estimated", "toys", "fits", "degree"), [(False, 2000, 48, 3), (True, 1000, 10, 2), (True, 1000, 100, 2)]
)
def test_the_errors_of_corrected_toys_match_their_scatter(limit, is_estimated, toys, fits, degree):
    rng, pulls = np.random.default_rng(0), []
    truth = np.quantile(limit(*rng.standard_normal((2, 10**6))), PROBABILITIES)
    for _ in range(20):
        scores, noise = rng.standard_normal((2, toys))
        chosen = (ranking := Ranking(scores, np.full(toys, 1 / toys))).spread_over(fits, 2.4)
        estimates = 1.1 * limit(0.9 * scores, 0 * noise) if is_estimated else None
        correction = Correction(estimates, ranking.sigmas, degree, chosen, limit(scores, noise)[chosen], np.zeros(fits))
        doubts = np.sqrt(PROBABILITIES * (1 - PROBABILITIES) / toys)
        values, errors = ranking.quantiles(correction, PROBABILITIES, doubts, rng)
        pulls.append((values - truth) / errors)
    assert 0.5 < np.sqrt(np.mean(np.square(pulls))) < 1.3


@pytest.mark.parametrize("backgrounds", [(1.3, 1.1), (0.4, 3.0), (0.05, 0.1)])
def test_the_errors_cover_the_steps_of_few_counts(backgrounds, monkeypatch):
    channels = [bl.Channel(f"c{b}", None, b**-0.2, {"b": bl.LogNormal(b, b / 4)}) for b in backgrounds]
    (exact,) = expected_limits(model := bl.Experiment(channels), workers=1)
    monkeypatch.setattr(limits, "batch_obstacle", lambda *_: "the test says so")
    monkeypatch.setattr(limits, "MOST_FITS", 0)
    (summed,) = expected_limits(model, workers=1)
    monkeypatch.setattr(limits, "enumerated", lambda *_: None)
    (sampled,) = expected_limits(model, workers=1)
    assert not exact.notes and "estimated" in summed.notes[0] and "estimated" in sampled.notes[0]
    rules, options = [IntervalRule("upper", 0.95, model.prior("flat"))], {"seed": 1, "progress": None, "rtol": 1e-3}
    (ranked,) = ranked_bands(Study(simulator_of(model.canonical()), 0.0, rules, options), 1)[1]
    for values, errors in [(summed.expected, summed.errors), (sampled.expected, sampled.errors), np.transpose(ranked)]:
        assert np.all(np.abs(np.subtract(values, exact.expected)) < 2.5 * np.array(errors))
    assert np.all(np.array(summed.errors) < 0.03 * np.array(summed.expected))


@pytest.mark.slow
def test_estimated_toys_agree_with_batches_where_asimov_bands_do_not(data_dir, monkeypatch):
    model = bl.load(data_dir / "datacards" / "hww4ch-1fb-B-mH140.txt")
    (estimated,), (asimov,) = expected_limits(model, workers=1), expected_limits(model, asimov=True)
    monkeypatch.setattr(limits, "is_large", lambda *_: False)
    (plain,) = expected_limits(model, workers=1)
    assert "full fits of 10;" in estimated.notes[0] and not plain.notes
    # Both have the same toys, so they agree far better than their errors.
    assert estimated.expected == pytest.approx(plain.expected, rel=0.02)
    assert np.min(np.divide(asimov.expected, plain.expected)) < 0.95 and "approximation" in asimov.notes[0]
