import json

import numpy as np
import pytest

from bayeslimits.formats import load

TWO = {"observed": [5, 9], "background": [6.0, 8.0], "covariance": [[4.0, 1.0], [1.0, 9.0]], "signal": [1.0, 2.0]}


def assert_reproduces_moments(path):
    """Sample the backgrounds, before their restriction to positive values, and compare in standard errors."""
    tree, model = json.loads(path.read_text()), load(path)
    (shift,) = model.effects
    t = np.random.default_rng(2).normal(size=(200_000, len(shift.sources))) @ np.transpose(shift.mixing)
    draws = [model.samples[s].nominal for s in shift.samples] + t * shift.linear + t**2 * shift.quadratic
    residuals = draws - tree["background"]
    third = tree.get("third_moment", 0)
    checks = [(residuals, 0), (residuals**3, third)]
    checks += [(residuals * residuals[:, [i]], row) for i, row in enumerate(tree["covariance"])]
    for terms, wanted in checks:
        assert np.all(np.abs(terms.mean(axis=0) - wanted) < 4.5 * terms.std(axis=0) / np.sqrt(len(terms)))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"third_moment": [15.0, -30.0]},
        {"third_moment": [18.0, 60.0], "covariance": [[4.0, 5.0], [5.0, 9.0]]},
        {"third_moment": [0.0, 30.0], "covariance": [[4.0, -3.0], [-3.0, 9.0]]},
        {"covariance": [[4.0, 6.0], [6.0, 9.0]]},
        {"covariance": [[4e-14, 1.0], [1.0, 9e14]]},
    ],
)
def test_moments_are_reproduced(write, changes):
    assert_reproduces_moments(write("s.json", TWO | changes))


@pytest.mark.parametrize("name", ["cms_note_2017_001", "cms_sus_20_004"])
def test_real_moments_are_reproduced(data_dir, name):
    assert_reproduces_moments(data_dir / "simplified" / f"{name}.json")


def test_null_directions_are_dropped(write):
    rounded = load(write("s.json", TWO | {"covariance": [[4.0, 6.00001], [6.00001, 9.0]]}))
    assert len(rounded.nuisances) == 1
    assert any("rounded zero" in note for note in rounded.notes)
    assert load(write("s.json", TWO | {"covariance": [[0, 0], [0, 9]]})).effects[0].samples == (1,)
    assert load(write("s.json", TWO | {"covariance": [[0, 0], [0, 0]]})).nuisances == ()


def test_expected_counts(write, slow_likelihood):
    assert slow_likelihood(load(write("s.json", TWO))).expected({"mu": 2}) == pytest.approx([8, 12])


INDEFINITE = {key: [1, 1, 1] for key in TWO} | {"covariance": [[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]]}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"covariance": [[4, 1], [0, 9]]}, "not symmetric: [0][1] is 1, but [1][0] is 0"),
        ({"covariance": [[4, 7], [7, 9]]}, "a correlation beyond 1"),
        (INDEFINITE, "not positive semi-definite"),
        ({"covariance": [[-4, 0], [0, 9]]}, "covariance[0][0] must not be negative"),
        ({"covariance": [4, 9]}, "covariance[0] must be a list of 2"),
        ({"third_moment": [23, 0]}, "third_moment[0] = 23 is too large"),
        ({"third_moment": [22, 76], "covariance": [[4, -5], [-5, 9]]}, "no quadratic form"),
        ({"third_moment": [20, 0], "covariance": [[4, 5.9], [5.9, 9]]}, "no quadratic form"),
        ({"third_moments": [1, 1]}, "did you mean 'third_moment'"),
        ({"signal": [1]}, "signal must be a list of 2 entries, but has 1"),
        ({"signal": [1, True]}, "signal[1] must be a number"),
        ({"background": [1, float("inf")]}, "background[1]: Infinity is not allowed"),
        ({"observed": [1, -2]}, "observed[1] must not be negative"),
    ],
)
def test_bad_files(refusal, changes, words):
    assert words in refusal("s.json", TWO | changes)
