"""Interference and subtracted samples, in every format, against sums on plain grids."""

import json
from pathlib import Path

import numpy as np
import pytest
from exact import grid
from scipy import integrate, stats

import bayeslimits as bl
from bayeslimits.formats import load

CASES = Path(__file__).parent.parent / "cases"
CARD = (CASES / "negative-rate.txt").read_text()


def limit_of(path):
    return bl.fit(load(path)).posterior().upper_limit(0.95)


def limit_on_grid(count, signals, backgrounds, weights):
    """For one channel whose signal and background take these values with these weights."""
    values = np.linspace(0, 30, 3001)
    means = values[:, None] * signals + backgrounds
    likelihood = np.where(means >= 0, stats.poisson.pmf(count, np.maximum(means, 0)), 0) @ weights
    below = integrate.cumulative_trapezoid(likelihood, values, initial=0)
    return np.interp(0.95, below / below[-1], values)


def workspace(*subtracted):
    tree = json.loads((CASES / "negative-yield-error.json").read_text())
    tree["channels"][0]["samples"][2:] = [
        {"name": f"i{i}", "data": [events], "modifiers": [{"type": kind, "name": name, "data": [error]}]}
        for i, (events, kind, name, error) in enumerate(subtracted)
    ]
    return tree


@pytest.mark.parametrize(
    ("name", "limit"),
    [("negative-yield-error.json", 5.02018), ("negative-signal.json", 2.2588), ("negative-rate.txt", 1.66951)],
)
def test_the_cases(name, limit):
    assert limit_of(CASES / name) == pytest.approx(limit, rel=1e-4)


@pytest.mark.parametrize("error", [10, -10])
def test_a_negative_yield_keeps_its_shapesys(write, error):
    path = write("w.json", workspace((-50, "shapesys", "e", error)))
    factors, weights = grid(bl.Sideband(25, 25))
    assert limit_of(path) == pytest.approx(limit_on_grid(50, 5, 100 - 50 * factors, weights), rel=1e-4)
    assert "pyhf drops: e[0]." in " ".join(load(path).notes)


def test_yields_that_cancel_are_refused_until_each_has_its_own_error(write, refusal):
    for other in (20, 19.9):
        shared = workspace((-20, "staterror", "e", 3), (other, "staterror", "e", 4))
        assert "give the staterror of the negative samples a name of its own" in refusal("w.json", shared)
    path = write("w.json", workspace((-20, "staterror", "e", 3), (20, "staterror", "f", 4)))
    backgrounds, weights = grid(bl.Normal(100, 5))
    assert limit_of(path) == pytest.approx(limit_on_grid(50, 5, backgrounds, weights), rel=1e-4)


def test_the_error_of_an_empty_yield_is_named(write):
    model = load(write("w.json", workspace((0, "staterror", "e", 3))))
    assert "yield of zero; a histosys can state them: e[0]." in " ".join(model.notes)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "channels: {a: {observed: 50, signal: 5, backgrounds: {b: 100, i: -50 +- 10%}}}"),
        ("a.csv", "observed,signal,background,background:i,background:i_error\n50,5,100,-50,5"),
        ("a.csv", "observed,signal,background,background:i,syst:x:i\n50,5,100,-50,10%"),
    ],
)
def test_a_subtracted_background_keeps_its_error(write, name, text):
    sizes, weights = grid(bl.LogNormal(50, 5))
    assert limit_of(write(name, text)) == pytest.approx(limit_on_grid(50, 5, 100 - sizes, weights), rel=1e-4)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "channels: {a: {observed: 450, signal: -50 +- 5, backgrounds: {b: 500}}}"),
        ("a.csv", "observed,signal,background\n450,−50±10%,500"),
    ],
)
def test_a_negative_signal_keeps_its_error(write, name, text):
    sizes, weights = grid(bl.LogNormal(50, 5))
    assert limit_of(write(name, text)) == pytest.approx(limit_on_grid(450, -sizes, 500, weights), rel=1e-4)
    assert "signal: minus 50 ± 5 (lognormal)" in repr(load(write(name, text)))


def test_a_tabulated_signal_may_be_negative(write):
    text = "channels: {a: {observed: 450, signal: {table: {0: 0, 9: -450}}, backgrounds: {b: 500}}}"
    assert limit_of(write("a.yaml", text)) == pytest.approx(1.66951, rel=1e-4)


def test_a_negative_rate_keeps_its_gmn(write):
    sizes, weights = grid(bl.Sideband(100, 2))
    expected = limit_on_grid(450, -sizes, 500, weights)
    assert limit_of(write("c.txt", CARD + "x gmN 100 -0.5 -")) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.yaml", "channels: {a: {observed: 1, signal: 5, backgrounds: {b: 1, i: -3 +- 1}}}", "add up to -2"),
        ("a.csv", "observed,signal,background\n1,5,-2", "add up to -2"),
        ("a.csv", "observed,signal\n1,-5", "no background"),
        ("c.txt", CARD.replace("-50 500", "-1 -1"), "add up to -1"),
        ("c.txt", CARD.replace("-50 500", "-1 0"), "no background"),
        ("s.json", {"observed": [1], "background": [0], "covariance": [[0]], "signal": [-1]}, "no background"),
    ],
)
def test_a_negative_total_is_a_slip(refusal, name, text, words):
    assert words in refusal(name, text)
