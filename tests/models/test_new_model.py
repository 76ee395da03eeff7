"""A kind of model that is defined only here gets limits, expected bands, goodness of fit, saving and a report."""

import json
import math
import subprocess
import sys
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, optimize, stats

import bayeslimits as bl
from bayeslimits.models.base import KINDS
from bayeslimits.reporting import write_report
from bayeslimits.studies import expected_limits, goodness_of_fit

PROBABILITIES = stats.norm.cdf([-2, -1, 0, 1, 2])


@dataclass(frozen=True, repr=False)
class Tagging(bl.Model):
    """Of `trials` events in each run, `tagged` pass a tag. A signal event always does, and any other may by mistake."""

    tagged: tuple[int, ...]
    trials: int
    mistag: bl.Uniform | bl.Normal
    parameter: bl.Parameter = field(default=bl.Parameter("fraction", 0, 1), kw_only=True)

    def describe(self):
        return (f"Tagged events out of {self.trials}: {list(self.tagged)}", f"mistag: {self.mistag}")

    def chance(self, truth):
        return truth["fraction"] + (1 - truth["fraction"]) * truth["mistag"]

    def observe(self, truth):
        pm.Binomial("tagged", self.trials, self.chance(truth), observed=self.tagged)

    def simulate(self, truth, rng):
        return rng.binomial(self.trials, np.tile(self.chance(truth), (len(self.tagged), 1)))

    def with_observed(self, observed):
        return replace(self, tagged=tuple(map(int, observed)))

    def discrepancies(self, truth, rng):
        law = stats.binom(self.trials, self.chance(truth))
        return -law.logpmf(np.c_[list(self.tagged)]).sum(axis=0), -law.logpmf(self.simulate(truth, rng)).sum(axis=0)


MODEL = Tagging((3, 5, 4), 40, bl.Uniform(0.04, 0.08), levels=(0.9,))


@cache
def true_limit(tags, trials):
    """The 90% limit under a flat prior. It depends only on the totals, and the mistag integrates to a beta law."""

    def density(fraction):
        low, high = stats.beta.cdf(fraction + (1 - fraction) * np.array([0.04, 0.08]), tags + 1, trials - tags + 1)
        return (high - low) / (1 - fraction)

    def mass(end):
        return integrate.quad(density, 0, end, epsabs=1e-13, epsrel=1e-10, limit=200)[0]

    total = mass(0.9)
    return optimize.brentq(lambda end: mass(end) - 0.9 * total, 1e-6, 0.9, xtol=1e-12)


def true_bands(trials, probabilities):
    """The limit rises with the number of tags, so its quantiles are the limits at that number's quantiles."""
    mistags = 0.04 + 0.04 * (np.arange(1000) + 0.5) / 1000
    below = stats.binom.cdf(np.arange(trials + 1)[:, None], trials, mistags).mean(axis=1)
    return np.array([true_limit(int(tags), trials) for tags in np.searchsorted(below, probabilities)])


@pytest.fixture(scope="module")
def likelihood():
    return bl.fit(MODEL)


def test_its_limit_is_that_of_a_quadrature(likelihood):
    assert likelihood.posterior().upper_limit(0.9) == pytest.approx(true_limit(12, 120), rel=1e-5)


def test_its_jeffreys_prior_is_that_of_the_nominal_binomial(likelihood):
    fractions = np.array([0.01, 0.05, 0.2])
    chances = fractions + (1 - fractions) * 0.06
    logs = likelihood.posterior("jeffreys").prior.log_density(fractions)
    assert np.diff(logs) == pytest.approx(np.diff(-np.log(chances * (1 - chances)) / 2))


def test_its_expected_bands_where_the_outcomes_are_few():
    (found,) = expected_limits(replace(MODEL, tagged=(0,)), workers=1)
    assert found.form == "toys"
    # A thousand toys place each quantile to within three of these errors, and the outcomes are discrete.
    margins = 3 * np.sqrt(PROBABILITIES * (1 - PROBABILITIES) / found.toys)
    assert np.all(true_bands(40, PROBABILITIES - margins) * 0.999 < found.expected)
    assert np.all(found.expected < true_bands(40, PROBABILITIES + margins) * 1.001)


def test_its_expected_bands_where_the_outcomes_are_many():
    (found,) = expected_limits(replace(MODEL, trials=200), workers=1)
    assert found.form == "ranked"
    assert np.all(np.abs(found.expected - true_bands(600, PROBABILITIES)) < 3 * np.array(found.errors))
    assert np.all(np.array(found.errors) < 0.05 * np.array(found.expected))


def test_a_nuisance_that_is_no_field_is_refused():
    class Hidden(Tagging):
        def observe(self, truth):
            super().observe({**truth, "mistag": pm.Beta("rate", 2, 30)})

    with pytest.raises(bl.InputError, match="'rate' without data"):
        bl.fit(Hidden((3,), 40, MODEL.mistag))


def test_it_has_no_asimov_form():
    with pytest.raises(bl.NotApplicableError, match="the Asimov form needs a counting model"):
        expected_limits(MODEL, asimov=True)


def test_goodness_of_fit_tells_good_data_from_bad(likelihood):
    assert goodness_of_fit(likelihood).p_value > 0.3
    assert goodness_of_fit(bl.fit(MODEL.with_observed([0, 1, 20]))).is_poor


def test_a_saved_result_reopens_as_the_same_model(likelihood, tmp_path):
    likelihood.save(tmp_path / "tags.nc")
    opened = bl.open_result(tmp_path / "tags.nc")
    assert opened.model == MODEL
    assert opened.posterior().upper_limit(0.9) == pytest.approx(likelihood.posterior().upper_limit(0.9), rel=1e-12)
    assert goodness_of_fit(opened).p_value > 0.3


def test_a_saved_result_opens_where_its_class_is_unknown(likelihood, tmp_path):
    likelihood.save(tmp_path / "tags.nc")
    script = f"""
import json, sys, bayeslimits as bl
opened = bl.open_result(sys.argv[1])
names = opened.posterior().draws()["posterior"]["nuisance"].values.tolist()
loaded = [name for name in ("pymc", {__name__!r}) if name in sys.modules]
print(json.dumps([opened.posterior().upper_limit(0.9), opened.model.describe(), names, loaded]))
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "tags.nc"], capture_output=True, check=True)
    limit = pytest.approx(likelihood.posterior().upper_limit(0.9), rel=1e-12)
    assert json.loads(done.stdout) == [limit, list(MODEL.describe()), ["mistag"], []]


def test_a_saved_result_keeps_only_its_words_if_its_class_has_changed(likelihood, tmp_path, monkeypatch):
    likelihood.save(tmp_path / "tags.nc")
    monkeypatch.setitem(KINDS, f"{__name__}.Tagging", bl.Gaussian)
    opened = bl.open_result(tmp_path / "tags.nc")
    assert opened.model.describe() == MODEL.describe()
    with pytest.raises(bl.NotApplicableError, match="can be simulated"):
        expected_limits(opened.model)


def test_it_gets_a_report(tmp_path):
    report = write_report(bl.fit(replace(MODEL, tagged=(3,))), tmp_path)
    assert not {"result", "methods", "inputs", "priors", "likelihood", "expected", "fit", "draws"} & set(report.missing)
    assert f"{math.floor(100 * true_limit(3, 40)) / 100}" in report.headline
    assert "Tagged events out of 40: [3]" in (tmp_path / "report.html").read_text()
