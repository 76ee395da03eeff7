"""The studies and methods that ask a model for its structure, on a kind of model that the library does not know."""

from dataclasses import dataclass, replace

import pymc as pm
import pytest
from scipy import stats

import bayeslimits as bl
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Constraint
from bayeslimits.models.curve_only import Described
from bayeslimits.validation import classical, coverage


@dataclass(frozen=True, repr=False)
class Shifted(Model):
    """A measurement of the parameter plus an offset, with an error of one."""

    value: float
    offset: Constraint

    def describe(self):
        return (f"A shifted measurement of {self.value:g}",)

    def observe(self, truth):
        pm.Normal("value", truth["mu"] + truth["offset"], 1, observed=self.value)

    def simulate(self, truth, rng):
        return rng.normal(truth["mu"] + truth["offset"], 1)[None]

    def with_observed(self, observed):
        return replace(self, value=observed[0])


MODEL = Shifted(30.0, bl.Normal(10, 0.75))
"""The parameter is 20 +- 1.25 in all, and 20 +- 1 with the offset fixed. Its bound at zero plays no part."""
Z = stats.norm.ppf(0.95)


def test_toys_redraw_its_data_and_its_auxiliary_measurement():
    def limit(toys):
        return 0, toys.observed[0] - toys.auxiliary["offset"] + 1.25 * Z

    found = coverage(MODEL, 20, interval="upper", method=limit, toys=20_000, workers=1)
    assert found.coverage == pytest.approx(0.95, abs=4 * found.error[0])


def test_its_toys_are_fitted_only_if_their_number_is_given():
    with pytest.raises(bl.NotApplicableError, match="give their number"):
        coverage(MODEL, 20, interval="upper")
    found = coverage(MODEL, 20, interval="central", level="1sigma", toys=3, workers=1)
    assert found.mean_length == pytest.approx(2.5, rel=1e-3)


@pytest.mark.parametrize("method", ["bayes", lambda toys: (0, 1)])
def test_a_model_without_toys_has_no_coverage(method):
    with pytest.raises(bl.NotApplicableError, match="can be simulated"):
        coverage(Described(("A curve",)), 1, interval="upper", method=method, workers=1)


def test_only_the_likelihood_ratio_applies():
    assert classical(MODEL, "likelihood-ratio", 0.95)[0].upper_limit == pytest.approx(20 + 1.25 * Z)
    with pytest.raises(bl.NotApplicableError, match="single count or a Gaussian"):
        classical(MODEL, "feldman-cousins")


def test_its_nuisance_has_an_impact_and_can_be_varied():
    likelihood = bl.fit(MODEL)
    (row,) = bl.studies.impacts(likelihood, workers=1).nuisances
    assert row.change == pytest.approx(-0.25 * Z, abs=4 * row.error)
    limits = {row.prior: row.limit for row in bl.studies.prior_sensitivity(likelihood, nuisances=True).rows}
    assert limits["widths doubled"] == pytest.approx(20 + 3.25**0.5 * Z, rel=1e-4)
