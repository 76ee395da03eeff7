import dataclasses

import pytest

import bayeslimits as bl


def test_the_names_are_pinned():
    assert " ".join(bl.__all__) == (
        "BayesLimitsError Channel Experiment Formula Gamma Gaussian ImproperPosteriorError InputError "
        "IntegrationError Likelihood LogNormal Measurements Model NoAnswerError Normal Normalisation "
        "NotApplicableError Parameter Poisson Posterior Sideband Summary Systematic Table Uniform Variable "
        "combine export_curve fit load open_curve open_result priors reporting studies validation"
    )
    assert all(getattr(bl, name) for name in bl.__all__)


def test_results_cannot_be_changed():
    likelihood = bl.fit(bl.Poisson(3))
    with pytest.raises(dataclasses.FrozenInstanceError):
        likelihood.engine = "other"
    with pytest.raises(ValueError, match="read-only"):
        likelihood.curve.coefficients[0, 0] = 1
    with pytest.raises(AttributeError):
        likelihood.posterior().prior = None
