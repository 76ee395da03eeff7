"""ROOT's functions and conditions in formulas, and limits from likelihoods that jump."""

import math

import numpy as np
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import bayeslimits as bl
from bayeslimits.models.counting.formula_range import range_of

X = np.array([-1.5, -0.5, 0.0, 0.25, 0.5, 2.0])
CARD = "bin a\nobservation 75\nbin a a\nprocess s b\nprocess 0 1\nrate 1 40\nx param 0 1\n"


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("(x>0)+(x>=0)+2*(x<0.5)+4*(x<=0.5)", lambda x: (x > 0) + (x >= 0) + 2 * (x < 0.5) + 4 * (x <= 0.5)),
        ("(x==0)-(x!=2)", lambda x: (x == 0) - (x != 2)),
        ("1+x>2*x", lambda x: x < 1),
        ("x>1||x<0&&x>-1", lambda x: x > 1 or -1 < x < 0),
        ("3*(x&&2)", lambda x: 3 * (x != 0)),
        ("!x+1", lambda x: (x == 0) + 1),
        ("!(x>0)*5", lambda x: 5 * (x <= 0)),
        ("x<0?1:x<1?2*x:3+x", lambda x: 1 if x < 0 else 2 * x if x < 1 else 3 + x),
        ("x>0?TMath::Log2(x):std::exp(x)", lambda x: math.log2(x) if x > 0 else math.exp(x)),
        ("TMath::Sign(-2,x)*TMath::Sq(x)", lambda x: math.copysign(2 * x * x, x)),
        ("TMath::Erf(x)-2*TMath::Erfc(x)+TMath::Freq(x)", lambda x: 3 * math.erf(x) - 2 + special.ndtr(x)),
        ("TMath::Gaus(x)+TMath::Gaus(x,1,2,1)", lambda x: math.exp(-x * x / 2) + stats.norm.pdf(x, 1, 2)),
        ("TMath::ATan2(x,-1)/TMath::Pi()", lambda x: math.atan2(x, -1) / math.pi),
        ("TMath::Hypot(x,2)*TMath::E()", lambda x: math.hypot(x, 2) * math.e),
        ("TMath::CosH(x)+TMath::ASinH(x)", lambda x: math.cosh(x) + math.asinh(x)),
        ("TMath::ASin(x/2)-TMath::ACos(x/2)", lambda x: math.asin(x / 2) - math.acos(x / 2)),
    ],
)
def test_values_ranges_and_directions(text, meaning):
    formula, expected = bl.Formula(text, ("x",)), [float(meaning(x)) for x in X.tolist()]
    with np.errstate(all="ignore"):
        assert formula.evaluate({"x": X}, np) == pytest.approx(expected, rel=1e-14)
        assert formula.renamed(("y",)).evaluate({"y": X}, np) == pytest.approx(expected, rel=1e-14)
        in_graph = formula.evaluate({"x": pt.constant(X, dtype="float64")}, pt).eval(mode="FAST_COMPILE")
    assert in_graph == pytest.approx(expected, rel=1e-14)
    lower, upper = range_of(formula, {"x": (X[0], X[-1])})
    assert lower <= min(expected) <= max(expected) <= upper
    assert formula.rises_with is None


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("0<x<1", "chain of comparisons"),
        ("x=1", "not valid"),
        ("x>0?1", "not valid"),
        ("x&1", "may appear"),
        ("x<<1", "may appear"),
        ("TMath::Floor(x)", "unknown function 'Floor'"),
        ("TMath::Pi(x)", "takes 0 argument"),
        ("(x>0)/2", "ROOT rounds down"),
        ("(x>0?1:3)/TMath::Max(2,4)", "ROOT rounds down"),
    ],
)
def test_bad_formulas(refusal, text, words):
    assert words in refusal("card.txt", f"{CARD}f rateParam a b {text} x")


@pytest.mark.parametrize(
    ("text", "factor", "kappa"),
    [
        ("1+0.5*(x>0.3)", lambda x, r: 1 + 0.5 * (x > 0.3), 1),
        ("1-0.5*(x>0.1&&x<0.15)", lambda x, r: 1 - 0.5 * ((x > 0.1) & (x < 0.15)), 1),
        ("1-0.5*(x>0.1&&x<0.15)", lambda x, r: 1 - 0.5 * ((x > 0.1) & (x < 0.15)), 1.02),
        ("x>0?1+0.3*x:1+0.1*x", lambda x, r: np.where(x > 0, 1 + 0.3 * x, 1 + 0.1 * x), 1.02),
        ("1-0.5*(abs(r-55.1)<0.1)", lambda x, r: 1 - 0.5 * (abs(r - 55.1) < 0.1) + 0 * x, 1),
    ],
)
def test_limits_agree_with_a_plain_grid(write, text, factor, kappa):
    x, edges = np.arange(-3.9875, 4, 0.025), np.linspace(0, 150, 1501)
    r = edges[1:, None] - 0.05
    nodes = zip(*np.polynomial.hermite_e.hermegauss(7), strict=True)
    density = sum(w * stats.poisson.pmf(75, r + 40 * factor(x, r) * kappa**y) @ stats.norm.pdf(x) for y, w in nodes)
    exact = np.interp(0.95, np.cumsum(density) / density.sum(), edges[1:])
    model = bl.load(write("card.txt", f"{CARD}y lnN - {kappa}\nf rateParam a b {text} x,r"))
    assert bl.fit(model, levels=[0.95]).posterior().upper_limit(0.95) == pytest.approx(exact, rel=1e-3)
