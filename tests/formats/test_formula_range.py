"""What a formula's form says about its sign and its direction."""

import numpy as np
import pytest

from bayeslimits.models.counting.formula import Formula
from bayeslimits.models.counting.formula_range import range_of

RANGES = {"a": (-2.0, 3.0), "b": (0.5, 4.0)}


@pytest.mark.parametrize(
    ("text", "is_never_negative"),
    [
        ("exp(-0.5*((1-a)/b)^2)/(2.5*b)", True),
        ("1+0.5*cos(5*a)", True),
        ("abs(a)+sqrt(b)*pow(b,a)", True),
        ("max(a,0)*log(1+b)+min(b,1)-0.5", True),
        ("a^-2+atan(b)+tanh(b)", True),
        ("1+0.6*a", False),
        ("a^3+1/a", False),
        ("-b+tan(a)", False),
    ],
)
def test_every_value_lies_within_the_range(text, is_never_negative):
    formula, rng = Formula(text, ("a", "b")), np.random.default_rng(0)
    values = formula.evaluate({name: rng.uniform(*ends, 10_000) for name, ends in RANGES.items()}, np)
    lower, upper = range_of(formula, RANGES)
    assert lower <= values.min() <= values.max() <= upper
    assert (lower >= 0) == is_never_negative


@pytest.mark.parametrize(
    ("text", "rises"),
    [("2*a/b", {"a": True, "b": False}), ("1/(1/a+b)", {"a": True, "b": False}), ("a+1/a", None), ("a-b", None)],
)
def test_a_formula_of_sums_products_and_ratios_has_a_direction(text, rises):
    assert Formula(text, ("a", "b")).rises_with == rises
