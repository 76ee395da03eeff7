"""How the backend chooses an operation's form, and what it loads."""

import subprocess
import sys

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

from bayeslimits._core.pymc_compat import distribution_of
from bayeslimits.inference.logdensity.backend.program import Program


def test_a_subclass_with_its_parents_name_runs_its_own_code():
    class Det(pt.linalg.Det):
        def perform(self, node, inputs, outputs):
            outputs[0][0] = np.asarray(np.trace(inputs[0]))

    matrix = pt.dmatrix()
    program = Program({matrix: np.eye(2)}, [Det()(matrix), pt.linalg.Det()(matrix)])
    own, plain = program(np.diag([2.0, 5.0])[..., None, None])
    assert (own.item(), plain.item()) == pytest.approx((7, 10))


def test_a_distribution_is_known_by_its_class():
    class Other(pm.Normal.rv_type):
        pass

    assert Other().name == "normal"
    assert distribution_of(Other()) is None
    for distribution in (pm.Normal, pm.LogNormal, pm.HalfNormal, pm.Flat):
        assert distribution_of(distribution.dist().owner.op) is distribution


def test_importing_the_backend_allocates_little_and_loads_no_sparse_operations():
    script = """
import sys, tracemalloc, pymc, scipy.sparse, scipy.special
tracemalloc.start()
import bayeslimits.inference.logdensity.backend.program
assert tracemalloc.get_traced_memory()[1] < 10_000_000
assert "pytensor.sparse" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
