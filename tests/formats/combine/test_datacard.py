import math

import pytest

from bayeslimits.errors import InputError
from bayeslimits.formats import load
from bayeslimits.models.constraints import Fixed, Free, Gamma, Normal, Sideband, Uniform

HEADER = """imax 2
jmax 1
kmax *
bin a b
observation 3 7.5
bin a a b b
process sig bkg sig bkg
process 0 1 0 1
rate 1 2 0 8
"""


@pytest.fixture
def card(write):
    return lambda rows="", header=HEADER, **options: load(write("card.txt", header + rows), **options)


def constraints(model):
    return {nuisance.name: nuisance.constraint for nuisance in model.nuisances}


@pytest.mark.parametrize(
    ("row", "constraint", "x", "expected"),
    [
        ("lnN 1.1 - - 1.5  prose after the columns", Normal(0, 1, -7, 7), -2, [1.1**-2 + 2, 8 / 1.5**2]),
        ("lnN 0 0.9/1.4 1 ---", Normal(0, 1, -7, 7), -1, [1 + 1.8, 8]),
        ("lnN - 0.9/1.4 - - # 5 words", Normal(0, 1, -7, 7), 2, [1 + 2 * 1.4**2, 8]),
        ("lnU - 2 - -", Uniform(-1, 1), 0.5, [1 + 2 * 2**0.5, 8]),
        ("gmN 4 - 0.5 - 2", Sideband(4, 1), 6, [1 + 3, 12]),
        ("gmN 0 - - 0.25 -", Sideband(0, 1), 2, [3, 8.5]),
        ("gmM - 0.1 - 0.1", Gamma(1, 0.1, 0.5, 1.5), 1.25, [3.5, 10]),
        ("gmM 0.3 - - -", Gamma(1, 0.3, 0.01, 2.5), 2, [4, 8]),
        ("trG 0.5 - - -0.25", Normal(0, 1, -2, 4), 2, [4, 4]),
        ("unif -1 3 - 0.5 - -", Uniform(-1, 3), 2, [5, 8]),
        ("rateParam * b* 1.5", Free(1.5, -math.inf, math.inf), 2, [5, 16]),
        ("rateParam b bkg 9 [0, 5]", Free(5, 0, 5), 2, [3, 16]),
        ("rateParam b bkg 1 [0,5]\nx rateParam a bkg 1", Free(1, 0, 5), 2, [5, 16]),
        ("rateParam a bkg 3 [0,9]\nx param 1 0.125", Normal(1, 0.125, 0.5, 1.5), 1.5, [4, 8]),
        ("param 1 -0.125/+0.25\nx rateParam a bkg 1", Normal(1, 0.25, 0.5, 2, 0.125), 2, [5, 8]),
        ("param 1 0.1 [0,3]\ny rateParam a bkg @0^2 x", Normal(1, 0.1, 0, 3), 3, [19, 8]),
        ("extArg 2 [const]\nz rateParam a bkg @0*1/2 y\ny rateParam b bkg x+1 x", Fixed(2), 2, [4, 24]),
        ("extArg 2 [0,4]\nx flatParam\ny rateParam a bkg (@0*@1) x,r", Free(2, 0, 4), 3, [7, 8]),
    ],
)
def test_each_kind_of_row(card, slow_likelihood, row, constraint, x, expected):
    model = card(f"x {row}\n")
    assert constraints(model) == {"x": constraint}
    assert slow_likelihood(model).expected({"r": 1, "x": x}) == pytest.approx(expected, rel=1e-14)


def test_the_signal_strength_and_the_notes(card):
    model = card("x lnN 1.1 - - -\nk rateParam b bkg 1\nkk param 1 0.1\na autoMCStats 10\n")
    assert (model.parameter.name, model.parameter.lower, model.parameter.upper) == ("r", 0, math.inf)
    assert [bin.observed for bin in model.bins] == [3, 7.5]
    for words in ("20 is not used", "median 1", "may be negative: k.", "change no yield: kk.", "autoMCStats"):
        assert any(words in note for note in model.notes)


def test_groups(card):
    model = card("g group = 1\n1 lnN 1.1 - - -\ny lnN - 1.1 - -\ng group += y\nh group = y\n")
    assert {n.name: n.groups for n in model.nuisances} == {"theta1": ("g",), "y": ("g", "h")}


def test_another_parameter_of_interest(card, slow_likelihood):
    model = card("k rateParam b bkg 1 [0,5]\n", poi="k")
    assert (model.parameter.name, model.parameter.upper) == ("k", 5)
    assert slow_likelihood(model).expected({"k": 2, "r": 3}) == pytest.approx([5, 16])


@pytest.mark.parametrize(
    "header",
    [
        "\ufeffA search\ndate 2011.11.18\n" + HEADER.replace("\n", " # note\r\n-----\r\n").replace(" ", "\t"),
        HEADER.replace("bin a b\nobservation", "Observation"),
        HEADER.replace("process sig bkg sig bkg\nprocess 0 1 0 1", "process -1 1 -1 1\nprocess sig bkg sig bkg"),
        HEADER.replace("kmax *", "kmax 0 nuisances\nshapes * * FAKE"),
        HEADER.partition("kmax *\n")[2],
    ],
)
def test_forms_of_the_header(card, header):
    assert card(header=header) == card()


def test_counts_follow_their_own_bin_line(card):
    model = card(header=HEADER.replace("bin a b\nobservation 3 7.5", "bin b a\nobservation 7.5 3"))
    assert {(model.bins[s.bin].observed, s.nominal) for s in model.samples} == {(3, 1), (3, 2), (7.5, 0), (7.5, 8)}


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("kmax *", "shapes * * in.root $PROCESS", "line 3, 'sig' in 'in.root': the file 'in.root' is missing"),
        ("kmax *", "shape * * in.root $PROCESS", "line 3: unknown keyword 'shape'"),
        ("kmax *", "lumi lnN 1.1 - - -", "line 3: the lnN row 'lumi' must follow 'rate'"),
        ("kmax *", "kmax 2", "kmax is 2, but the card has 0"),
        ("imax 2", "imax 3", "imax is 3, but the card has 2"),
        ("jmax 1", "jmax 2", "jmax is 2, but the card has 1"),
        ("bin a b\n", "bni b a\n", "line 4: unknown keyword 'bni'"),
        ("bin a b\n", "bin a a\n", "'a' appears 2 times"),
        ("observation", "obsevation", "line 5: unknown keyword 'obsevation'"),
        ("observation 3 7.5", "", "no 'observation' line"),
        ("3 7.5", "3 7.5\nobservation 1 1", "lines 5, 6"),
        ("3 7.5", "3", "line 5: there are 1 counts for 2 channels"),
        ("3 7.5", "-1 2", "line 5: the observation in 'a' must not be negative, but is -1"),
        ("a a b b", "a a b c", "line 6: unknown channel 'c'"),
        ("a a b b", "a a a b", "('a', 'sig') appears 2 times"),
        ("0 1 0 1", "0 1 1 1", "a signal in one channel and a background in another"),
        ("0 1 0 1", "1 2 1 2", "there is no signal"),
        ("rate", "rates", "line 9: unknown keyword 'rates'"),
        ("1 2 0 8", "1 2 0", "line 9: there are 3 entries"),
        ("1 2 0 8", "1 -1 0 8", "line 9, channel 'a': the backgrounds add up to -1"),
        ("1 2 0 8", "1 nan 0 8", "'nan'"),
    ],
)
def test_bad_headers(refusal, old, new, words):
    assert words in refusal("card.txt", HEADER.replace(old, new))


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("x shape 1 - - -", "a shape row needs templates"),
        ("x discrete", "'discrete' is not supported"),
        ("x rateParam a bkg in.root:w", "ROOT workspace"),
        ("x extArg in.root:w", "ROOT workspace"),
        ("x lnM 1.1 - - -", "unknown row type 'lnM'"),
        ("x", "needs a type"),
        ("observation 1 2", "belongs in the header"),
        ("x lnN 1.1 - -", "3 entries for 4 columns"),
        ("x lnN 1.1 - - - 1.2", "'1.2' follows the last"),
        ("x lnN -1.1 - - -", "the entry for 'sig' in 'a' must be above zero"),
        ("x lnN 0/1.1 - - -", "must be above zero"),
        ("x lnN 1,1 - - -", "'1,1'"),
        ("x lnN 1.1 - - -\nx lnU - 1.1 - -", "line 11, 'x': it is uniform within [-1, 1] here"),
        ("r lnN 1.1 - - -", "signal strength"),
        ("x gmN 40 - 0.5 - -", "40 x 0.5 = 20 events, but the rate is 2"),
        ("x gmN 4.5 - 0.5 - -", "whole number"),
        ("x gmN 4 - 0.5 - -\ny gmN 2 - 1 - -", "second gmN"),
        ("x gmM 0.1 0.2 - -", "one size"),
        ("x rateParam a bgk 1", "unknown process 'bgk'"),
        ("x rateParam c* bkg 1", "unknown channel 'c*'"),
        ("x rateParam a bkg 1 [5,0]", "is empty"),
        ("x rateParam a bkg 1 0,5", "give a range as [0,5]"),
        ("x rateParam * bkg 1\nx rateParam a bkg 1", "already scales"),
        ("x rateParam a bkg 1\nx rateParam b bkg @0 r", "defined otherwise on line 10"),
        ("x rateParam a bkg @0 y", "line 10, 'x': unknown formula argument 'y'"),
        ("x rateParam a bkg @0 y\ny rateParam b bkg @0 x", "in a circle"),
        ("x rateParam a bkg @0^(1/2) r", "which ROOT rounds down"),
        ("x rateParam a bkg (@0+1/2TMath::0) r", "formula '(@0+1/2TMath::0)'"),
        ("x rateParam a bkg __import__('os') r", "is not supported"),
        ("x rateParam a bkg @0 r\nx param 1 1", "is a formula"),
        ("x param 1 0", "above zero"),
        ("g group = x", "unknown nuisance 'x'"),
        ("g group += x", "write 'g group = a b'"),
    ],
)
def test_bad_rows(refusal, rows, words):
    assert words in refusal("card.txt", HEADER + rows)


def test_real_cards(data_dir):
    paths = sorted((data_dir / "datacards").rglob("*.txt"))
    assert paths
    for path in paths:
        if path.parent.name == "needs_shapes":
            with pytest.raises(InputError, match="shapes"):
                load(path)
        else:
            assert load(path).signal_bins
