"""The impacts of a model with many nuisances must agree with full fits, and take none."""

import numpy as np
import pytest

import bayeslimits as bl
from bayeslimits.models.constraints import Fixed


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(4)
    means = 10 ** rng.uniform(0.3, 2, 12)
    channels = [
        bl.Channel(f"c{i}", int(rng.poisson(b)), b**0.5 / (1 + i), {"b": bl.LogNormal(b, 0.2 * b)})
        for i, b in enumerate(means)
    ]
    sizes = {"efficiency": {"*/signal": 0.2}, "scale": {"*/b": (0.9, 1.15)}}
    likelihood = bl.fit(bl.Experiment(channels, [bl.Systematic(*entry) for entry in sizes.items()]), levels=[0.95])
    return likelihood, bl.studies.impacts(likelihood, refit=False)


def test_no_change_needs_a_fit_of_its_own(fitted):
    study = fitted[1]
    assert all(row.change is not None for row in (*study.nuisances, study.statistics_only, *study.channels[1:]))
    assert all(row.error < 0.008 * study.limit + 0.1 * abs(row.change) for row in study.nuisances)


def test_the_changes_agree_with_full_fits(fitted):
    likelihood, study = fitted
    model, held = likelihood.model.canonical(), {row.name: Fixed(row.fixed_at) for row in study.nuisances}
    names = [bin.name for bin in model.bins]
    cases = [(row, model.with_constraints({row.name: held[row.name]})) for row in study.nuisances[:4]]
    cases += [(row, model.without_bins([names.index(row.name)])) for row in study.channels[1:4]]
    for row, changed in [*cases, (study.statistics_only, model.with_constraints(held))]:
        limit, error = bl.fit(changed).posterior().limit(0.95)
        assert abs(row.change - (limit - study.limit)) < 4 * np.linalg.norm([row.error, error, study.limit_error])
