"""How the backend chooses an operation's form, and what it loads."""

import subprocess
import sys

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

from bayeslimits._core.pymc_compat import INTERPRETED, distribution_of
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


@pytest.mark.parametrize("exponent", [*range(10), -3, 2.5])
def test_powers_agree_with_numpy(exponent):
    base, points = pt.dscalar(), np.array([[-np.inf, -1.7, -1e-30, 0.0, 0.3, 41.0, 1e200, np.nan]])
    (found,) = Program({base: np.ones(())}, [base**exponent])(points)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(np.broadcast_to(found, points.shape), points**exponent, rtol=1e-14)


def test_in_a_slope_zero_times_anything_is_zero():
    x, y = pt.dscalars("x", "y")
    program = Program({x: np.ones(()), y: np.ones(())}, [x * y, x / y, x * np.inf, 0.0 * y, 3.0 * y], guarded_from=0)
    found = program(np.array([[0.0, 0.0, 0.0, 2.0]]), np.array([[np.inf, np.nan, 0.0, np.nan]]))
    expected = [[0, 0, 0, np.nan], [0, 0, 0, np.nan], [0, 0, 0, np.inf], [0, 0, 0, 0], [np.inf, np.nan, 0, np.nan]]
    np.testing.assert_array_equal(np.concatenate(found), expected)


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2)])
@pytest.mark.parametrize("reduction", [pt.argmax, lambda x, axis: pt.grad(pt.prod(x, axis).sum(), x)])
def test_the_largest_place_and_the_slope_of_a_product_agree_with_pytensor(reduction, axis):
    array, points = pt.dtensor3(), np.random.default_rng(0).integers(-2, 3, (2, 3, 2, 2, 4)).astype(float)
    output = reduction(array, axis)
    (found,) = Program({array: np.ones(points.shape[:3])}, [output])(points)
    for row, point in np.ndindex(points.shape[3:]):
        expected = output.eval({array: points[..., row, point]}, mode=INTERPRETED)
        np.testing.assert_array_equal(found[..., row, point], expected)
