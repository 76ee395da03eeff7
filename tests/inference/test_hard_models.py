"""A seeded sample of the generator's hard models, every one of which must be answered, and rightly."""

from dataclasses import replace

import numpy as np
import pytest
from hard_models import KINDS, draw
from hard_models.judge import PROBABILITIES, compare, judge
from hard_models.truth import settle

import bayeslimits as bl


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_a_hard_model_is_right(kind, seed):
    case = draw(seed, kind)
    verdict = judge(case, case.truth())
    assert verdict.outcome == "right", f"{case.name}: {verdict.detail}"


@pytest.mark.parametrize(("kind", "seed", "fits"), [("one-sided", 392699560, 8), ("plain", 832732368, 20)])
def test_rare_large_weights_leave_no_bias(kind, seed, fits, tmp_path):
    """They come from two modes that pull many small nuisances apart, and from the bend that large counts make."""
    case = draw(seed, kind)
    model, exact = bl.load(case.write(tmp_path)), case.truth().quantile(0.95)
    limits, errors = np.transpose([bl.fit(model, seed=own).posterior().limit(0.95) for own in range(fits)])
    assert abs(np.sum((limits - exact) / errors)) < 3 * np.sqrt(len(limits))


def exact_figures(truth, error):
    return {name: (truth.quantile(probability), error) for name, probability in PROBABILITIES.items()}


@pytest.mark.parametrize("name", PROBABILITIES)
@pytest.mark.parametrize(("errors", "outcome"), [(4, "right"), (6, "wrong"), (-6, "wrong"), (np.nan, "wrong")])
def test_the_judge_allows_each_figure_five_stated_errors(name, errors, outcome):
    truth = draw(0, "plain").truth()
    error = 1e-3 * (truth.quantile(0.84) - truth.quantile(0.16))
    figures = exact_figures(truth, error)
    figures[name] = (figures[name][0] + errors * error, error)
    assert compare(figures, truth)[0] == outcome


@pytest.mark.parametrize(("lower_limit", "outcome"), [(20, "right"), (80, "right"), (0, "wrong"), (98, "wrong")])
def test_a_quantile_in_an_empty_gap_is_judged_by_its_probability(lower_limit, outcome):
    def density(x):
        return 0.05 * np.exp(-0.5 * x**2) + 0.95 * np.exp(-0.5 * (x - 100) ** 2)

    truth = settle(lambda _: density, np.linspace(-10, 110, 61), (-10, 110))
    figures = exact_figures(truth, 1e-9) | {"lower limit": (lower_limit, 1e-9)}
    assert compare(figures, truth)[0] == outcome


def test_the_judge_fails_the_answer_to_another_question():
    case = draw(0, "plain")
    assert judge(replace(case, prior="inverse-sqrt"), case.truth()).outcome == "wrong"


def test_the_judge_tells_a_refusal_from_a_crash():
    case = draw(0, "plain")
    truth = case.truth()
    assert judge(replace(case, prior="log-flat"), truth).outcome == "refused"
    assert judge(replace(case, format="pymc", source=lambda: 1 / 0), truth).outcome == "crashed"
    assert judge(case, truth, cpu_seconds=1e-3).outcome == "crashed"
