"""Faults to plant in the library, which `validate` and the calibration must both find."""

import numpy as np
import pytest

from bayeslimits.inference.logdensity.unconstrain import Standardiser
from bayeslimits.priors.change_of_variable import Variable
from bayeslimits.priors.objective import Power


@pytest.fixture
def plant(monkeypatch):
    standardise = Standardiser.__call__

    def without_jacobian(self, z, *, slopes=False):
        mapped = standardise(self, z, slopes=slopes)
        mapped.log_jacobian = np.zeros_like(mapped.log_jacobian)
        mapped.jacobian_slope = np.zeros(z.shape)
        return mapped

    def wrong_exponent(self, values):
        with np.errstate(divide="ignore"):
            return (self.exponent + 0.2) * np.log(values)

    faults = {
        "exponent": (Power, "log_density", wrong_exponent),
        "nuisance jacobian": (Standardiser, "__call__", without_jacobian),
        "variable jacobian": (Variable, "log_slope", lambda self, values: np.zeros(np.shape(values))),
    }
    return lambda fault: monkeypatch.setattr(*faults[fault])
