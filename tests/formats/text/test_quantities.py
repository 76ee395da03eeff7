import pytest

from bayeslimits.errors import InputError
from bayeslimits.formats import parse_sigma, parse_yield
from bayeslimits.models.constraints import Gamma, LogNormal, Normal


@pytest.mark.parametrize("text", ["2+-0.5", "2±0.5", " 2 +/- 0.5 ", "2+-25%", "2 ± 25 %", "2e0+−5e-1", "0.2e+1+-.5"])
def test_spellings_of_an_error(text):
    assert parse_yield(text) == LogNormal(2, 0.5)


def test_exact_values_shapes_and_floors():
    assert parse_yield("1e-3") == 0.001
    assert parse_yield("3+-0") == 3.0
    assert parse_yield("2+-1", "gamma") == Gamma(2, 1)
    assert parse_yield("2+-1", "normal", 0.5) == Normal(2, 1, lower=0.5)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "must be a number"),
        ("nan", "'nan'"),
        ("inf", "finite"),
        ("-1+-0.3", "negative"),
        ("1+--0.3", "negative"),
        ("1+-", "the error"),
        ("5%", "'5%'"),
        ("0+-0.3", "sideband"),
        ("1+-0.3+-0.2", "quadrature"),
        ("1.2 +0.3 -0.2", "unequal"),
        ("1.2+0.3-0.2", "unequal"),
        ("1e308+-1e308%", "finite"),
    ],
)
def test_bad_yields(text, words):
    with pytest.raises(InputError, match=words):
        parse_yield(text)


@pytest.mark.parametrize("text", ["+0.9-1.1", "+0.9/-1.1", "-1.1/+0.9", "+0.9 −1.1", "+9e-1-11e-1"])
def test_unequal_errors_go_by_their_signs(text):
    assert parse_sigma(text) == (0.9, 1.1)


def test_one_error():
    assert parse_sigma("3e-1") == (0.3, None)


@pytest.mark.parametrize("text", ["0", "-1", "inf", "0.9/1.1", "+0.9+1.1", "+0-1", "+.-1"])
def test_bad_sigmas(text):
    with pytest.raises(InputError):
        parse_sigma(text)
