"""The PyMC graph, and the program that runs it, against a slow evaluator and against pyhf."""

import json
import warnings

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from published_workspaces import WORKSPACES
from random_models import random_experiment
from random_workspace import random_workspace

import bayeslimits as bl
from bayeslimits.inference.logdensity.backend.program import Program
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.inference.logdensity.outputs import Output


def random_points(density, count=6):
    """The parameter and the nuisances; every third point is far enough out to pass each interpolation's joins."""
    rng = np.random.default_rng(1)
    spread = np.resize([0.1, 0.4, 1.5], count)
    natural = density.natural((rng.standard_normal((density.size, count)) * spread)[:, :, None])
    return rng.uniform(0.1, 0.9, (1, count)), natural


def evaluated(density, rows, natural):
    (expected,), (log_density,) = (density.evaluate(output, rows, natural) for output in (Output.EXPECTED, Output.LOG))
    for i in range(rows.shape[1]):
        values = dict(zip(density.names, natural[:, i, 0], strict=True)) | {density.model.parameter.name: rows[0, i]}
        yield values, expected[:, i, 0], log_density[i, 0]


def assert_constant_difference(model, pairs):
    ours, theirs = np.array([pair for pair in pairs if np.isfinite(pair[0])]).T
    assert len(ours) >= 2
    # The references add and subtract terms of size n log n, and round accordingly.
    counts = np.array([*model.require_counts(), *(getattr(n.constraint, "count", 0) for n in model.floating)])
    rounding = 1e-14 * (counts @ np.log1p(counts) + np.abs(theirs).max())
    assert ours - theirs == pytest.approx(ours[0] - theirs[0], abs=1e-9 + rounding)


def assert_like_pyhf(path):
    with warnings.catch_warnings(action="ignore"):
        import pyhf

        workspace = pyhf.Workspace(json.loads(path.read_text()))
        reference = workspace.model()
    density, pairs = Density(bl.load(path)), []
    for values, expected, log_density in evaluated(density, *random_points(density)):
        point = np.array(reference.config.suggested_init())
        for name in reference.config.par_order:
            span = reference.config.par_slice(name)
            for index in range(span.start, span.stop):
                point[index] = values.get(f"{name}[{index - span.start}]", values.get(name, point[index]))
        assert expected == pytest.approx(reference.expected_actualdata(point), rel=1e-9, abs=1e-9)
        with np.errstate(invalid="ignore"):
            pairs.append((log_density, reference.logpdf(point, workspace.data(reference))[0]))
    assert_constant_difference(density.model, pairs)


@pytest.mark.parametrize("name", WORKSPACES)
def test_published_workspaces_match_pyhf(data_dir, name):
    assert_like_pyhf(data_dir / "pyhf" / f"{name}.json")


@pytest.mark.parametrize("seed", range(12))
def test_random_workspaces_match_pyhf(tmp_path, seed):
    (path := tmp_path / "workspace.json").write_text(json.dumps(random_workspace(seed)))
    assert_like_pyhf(path)


CARD = """
bin a b
observation 7 0
bin a a a b b b
process s x y s x y
process 0 1 2 0 1 2
rate 2 3 1.2 1 0.5 0.4
one lnN 1.1 0.8/1.3 - 1.1 - 1.05/0.7
two lnU - 1.5 - - 1.5 -
three gmN 4 - - 0.3 - - 0.1
four gmM 0.2 - - 0.2 - -
five trG - 0.3 - - - -0.1
six unif -1 2 - - 0.2 - 0.1 -
k rateParam a x 1 [0,5]
k param 1 -0.1/+0.3
e extArg 2 [1,3]
f rateParam b x (@0*sqrt(@1)) k,e
"""


@pytest.mark.parametrize("source", ["card", "typed", "higgs_mass.yaml", "contact_interaction.yaml", "simplified.json"])
def test_every_effect_matches_the_slow_evaluator(tmp_path, examples_dir, slow_likelihood, source):
    (card := tmp_path / "card.txt").write_text(CARD)
    model = (
        random_experiment(3).canonical()
        if source == "typed"
        else bl.load(card if source == "card" else examples_dir / source)
    )
    density, slow, pairs = Density(model), slow_likelihood(model), []
    rows, natural = random_points(density)
    for values, expected, log_density in evaluated(density, rows * 25 + 80 if "higgs" in source else rows, natural):
        assert expected == pytest.approx(slow.expected(values), rel=1e-12)
        pairs.append((log_density, slow.log_density(values)))
    assert_constant_difference(density.model, pairs)


def test_gradients_match_differences_also_near_bounds(tmp_path):
    (card := tmp_path / "card.txt").write_text(CARD)
    density, rng = Density(bl.load(card)), np.random.default_rng(0)
    rows, z = np.ones((1, 1)), 2.5 * rng.standard_normal((density.size, 1, 40))
    step = 1e-6 * rng.standard_normal((density.size, 1, 1))
    values, gradient = density.gradient(rows, z)
    with np.errstate(invalid="ignore"):
        differences = (density.guide(rows, z + step) - density.guide(rows, z - step)) / 2
    assert (held := np.isfinite(values)).sum() > 20
    assert (gradient * step).sum(axis=0)[held] == pytest.approx(differences[held], rel=1e-5, abs=1e-11)
    assert density.standardised(density.natural(z / 3)) == pytest.approx(z / 3, abs=1e-8)


@pytest.mark.parametrize(
    "expression",
    [
        lambda x, m: pt.cumsum(x) * pt.special.softmax(x),
        lambda x, m: (m @ x) @ m + x @ np.eye(3),
        lambda x, m: pt.linalg.solve(m @ m.T + np.eye(3), x),
        lambda x, m: x[[0, 2, 2]] * m[1] + m.T.reshape((9,))[2:5],
        lambda x, m: pt.zeros(3)[[0, 0, 1]].inc(x) + pt.ones(3)[1:].set(x[:2]),
        lambda x, m: pt.stack([x.prod(), m.max(), pt.softplus(x[0])]) / x.shape[0],
        lambda x, m: pt.concatenate([x[None], m]).mean(axis=0) ** 2 + pt.erf(x) + pt.log1mexp(-pt.abs(x)),
        lambda x, m: pt.linalg.solve_triangular(pt.linalg.cholesky(m @ m.T + pt.diag(pt.exp(x))), x, lower=True),
        lambda x, m: pt.linalg.cho_solve((pt.linalg.cholesky(m @ m.T + np.eye(3), lower=False), False), x),
        lambda x, m: pt.linalg.solve(np.eye(3) + np.ones((3, 3)), m * x, assume_a="pos").sum(axis=0),
        lambda x, m: pt.linalg.inv(m + pt.diag(x))[0] * pt.linalg.det(m * x) + pt.diagonal(m * x),
        lambda x, m: pt.linalg.solve(pt.stack([m, m.T]), x[None] ** 2, b_ndim=1).sum(axis=0),
        lambda x, m: pt.sort(x) * x[pt.argsort(m[0])] + (m * x)[:, x.argmax()] + (m * x)[m[0].argmin(), pt.argsort(x)],
        lambda x, m: pt.stack([m, m * x])[pt.argsort(x)[:2] % 2, :, x.argmax()].sum(axis=0),
        lambda x, m: pt.interp(x, np.arange(3.0) - 1, m[0]) + pt.interp(m[1], pt.sort(x), m[2]),
        lambda x, m: pt.signal.convolve1d(x, m[0, :2] * x[0])[1:] + pt.signal.convolve1d(m.ravel()[:5], x, "valid"),
        lambda x, m: pytensor.scan(
            lambda row, older, old, x: (pt.sin(older * row @ x) + old / 2, old**2),
            sequences=[m],
            outputs_info=[{"initial": x[:2], "taps": [-2, -1]}, None],
            non_sequences=[x],
            return_updates=False,
        )[0],
    ],
)
def test_a_program_computes_what_pytensor_does(expression):
    x, m, rng = pt.vector(shape=(3,)), pt.matrix(shape=(3, 3)), np.random.default_rng(0)
    outputs = [expression(x, m), pytensor.grad(expression(x, m).sum(), x)]
    single = pytensor.function([x, m], outputs, mode="FAST_COMPILE", on_unused_input="ignore")
    xs, ms = rng.normal(size=(3, 2, 4)), rng.normal(size=(3, 3, 2, 1))
    batched = Program({x: np.ones(3), m: np.eye(3)}, outputs)(xs, ms)
    for row, point in np.ndindex(2, 4):
        for ours, theirs in zip(batched, single(xs[:, row, point], ms[:, :, row, 0]), strict=True):
            assert np.broadcast_to(ours, (3, 2, 4))[:, row, point] == pytest.approx(theirs)
