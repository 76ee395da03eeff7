"""`combine --shared '*'` against the one card that combineCards.py would make of the same cards."""

import re

import numpy as np
import pytest

import bayeslimits as bl
from bayeslimits.models.constraints import Fixed, Normal
from bayeslimits.studies import combination

SIGNAL = "bin sr\nobservation 3\nbin sr sr\nprocess s top\nprocess 0 1\nrate 1 2\n"
CONTROL = "bin cr\nobservation 95\nbin cr\nprocess top\nprocess 1\nrate 100\n"
MERGED = "bin sr cr\nobservation 3 95\nbin sr sr cr\nprocess s top top\nprocess 0 1 1\nrate 1 2 100\n"
K_SR, K_CR = "k rateParam sr top 1 [0,5];", "k rateParam cr top 2 [0,9];"


@pytest.fixture
def card(tmp_path):
    def read(header, lines, **options):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.txt"
        path.write_text(header + lines.replace(";", "\n").replace("@ ", "nuisance edit "))
        return bl.load(path, **{"partial": True} | options)

    return read


@pytest.fixture
def joint(monkeypatch):
    """The model that `combine` would fit."""
    monkeypatch.setattr(combination, "fit", lambda model, **_: model)
    return lambda *cards, shared="*", **options: bl.combine(cards, shared=shared, names="ABC"[: len(cards)], **options)


def assert_same_model(first, second, slow_likelihood):
    def by_name(model):
        return {re.sub("^[ABC]:", "", name): name for name in [model.parameter.name, *model.constraints]}

    ours, theirs = by_name(first), by_name(second)
    assert {name: first.constraints.get(own) for name, own in ours.items()} == {"r": None} | second.constraints
    assert [bin.observed for bin in first.bins] == [bin.observed for bin in second.bins]
    values = dict(zip(theirs, np.random.default_rng(0).uniform(0.3, 1.3, len(theirs)), strict=True))
    expected = slow_likelihood(first).expected({ours[name]: x for name, x in values.items()})
    assert expected == pytest.approx(slow_likelihood(second).expected(values), rel=1e-12)


@pytest.mark.parametrize(
    ("signal", "control", "merged"),
    [
        (K_SR, K_CR, "k rateParam * top 1 [0,5]"),
        ("k rateParam sr top 3", K_CR, "k rateParam * top 3"),
        (K_SR, K_CR + "k param 1 0.1", "k rateParam * top 1;k param 1 0.1"),
        (K_SR, "k param 1 0.1", K_SR + "k param 1 0.1"),
        (K_SR + "k param 1 0.1 [0,3]", K_CR + "k param 1 0.1", "k rateParam * top 1;k param 1 0.1 [0,3]"),
        (K_SR, K_CR + "@ freeze k", "k rateParam * top 1 [1,1]"),
        ("x lnN - 1.2", "x lnN 1.1;@ freeze x", ""),
        ("x lnN - 1.2;y lnN 1.1 -", "x lnN 1.1;z lnU 2", "x lnN - 1.2 1.1;y lnN 1.1 - -;z lnU - - 2"),
        ("x trG - 0.2", "x trG -0.5", "x trG - 0.2 -0.5"),
        ("x gmN 10 - 0.2", "x gmN 10 10", "x gmN 10 - 0.2 10"),
        ("x lnN - 1.2", "x param 0 1;f rateParam cr top 9+x x", "x lnN - 1.2 -;x param 0 1;f rateParam cr top 9+x x"),
        (
            "e extArg 1 [const];f rateParam sr top 2*e e",
            "e extArg 3 [const];f rateParam cr top 2*@0 e",
            "f rateParam * top 6 [6,6]",
        ),
        ("f rateParam sr top k*k k", K_CR, K_CR + "f rateParam sr top k*k k"),
        (
            "g rateParam sr top f+1 f",
            "k extArg 1 [0,2];f rateParam cr top k*k k",
            "k extArg 1 [0,2];f rateParam cr top k*k k;g rateParam sr top f+1 f",
        ),
        ("x lnN - 1.2;@ rename x y", "x lnN 1.1;@ rename x y", "y lnN - 1.2 1.1"),
        ("x lnN 2 1.2;@ rename top * x y", "x lnN 1.1", "x lnN 2 - 1.1;y lnN - 1.2 -"),
    ],
)
def test_two_cards_mean_what_the_merged_card_does(card, joint, slow_likelihood, signal, control, merged):
    assert_same_model(joint(card(SIGNAL, signal), card(CONTROL, control)), card(MERGED, merged), slow_likelihood)


@pytest.mark.parametrize(
    ("signal", "control", "words"),
    [
        ("k lnN - 1.1", K_CR, "'k' cannot be shared: A has it as lnN"),
        ("x lnN - 1.1", "x lnU 1.1", "and B has it as lnU"),
        ("x gmN 10 - 0.2", "x gmN 20 5", "cannot be shared"),
        (K_SR + "k param 1 0.1", K_CR + "k param 1 0.2", "cannot be shared"),
        (K_SR + "f rateParam sr s k k", K_CR + "f rateParam cr top 2*k k", "by the same formula"),
        (K_SR, "e extArg 1;k rateParam cr top @0 e", "by the same formula"),
        ("f rateParam sr top kk kk", K_CR, "A: unknown formula argument 'kk'"),
        ("x lnN - 1.2;@ rename x y", "x lnN 1.1", "'nuisance edit rename x y' in A would also change x of B"),
        ("x lnN - 1.2;@ changepdf x.* lnU", "x2 lnN 1.1", "would also change x2 of B"),
        ("x lnN - 1.2;@ freeze x.*", "x2 lnN 1.1", "would also change x2 of B"),
        ("kk lnN - 1.2;@ freeze k.*", K_CR, "would freeze k and no row"),
    ],
)
def test_cards_that_contradict_each_other(card, joint, signal, control, words):
    with pytest.raises(bl.InputError, match=re.escape(words)):
        joint(card(SIGNAL, signal), card(CONTROL, control))


def test_the_first_card_sets_the_range_and_a_note_says_so(card, joint):
    model = joint(card(CONTROL, K_CR), card(SIGNAL, K_SR))
    assert model.constraints["k"].upper == 9
    assert any("disagree on the range of k" in note and "A decides" in note for note in model.notes)


def test_remarks_on_parameters_are_true_of_the_merged_card(card, joint):
    notes = " ".join(joint(card(SIGNAL, "k rateParam sr top 1"), card(CONTROL, "k param 1 0.1;kk param 1 0.1")).notes)
    assert "change no yield: kk." in notes
    assert "may be negative" not in notes


def test_a_card_without_signal_gives_no_limit_alone(card):
    with pytest.raises(bl.InputError, match="there is no signal"):
        card(CONTROL, K_CR, partial=False)
    with pytest.raises(bl.InputError, match="signal is zero everywhere"):
        bl.fit(card(CONTROL, K_CR))
    with pytest.raises(bl.InputError, match="no input has a signal"):
        bl.combine([card(CONTROL, K_CR), card(CONTROL, K_CR + "x lnN 2")], shared="*")
    with pytest.raises(bl.InputError, match="add --shared k"):
        bl.combine([card(SIGNAL, "f rateParam sr top @0 k"), card(CONTROL, K_CR)])


def test_a_control_region_that_shares_nothing_is_left_out(card):
    both = bl.combine([card(CONTROL, K_CR), card(SIGNAL, "")], shared="*")
    assert both.posterior().upper_limit() == pytest.approx(bl.fit(bl.Poisson(3, 2.0)).posterior().upper_limit())
    assert any("left out" in note for note in both.model.notes)


def test_a_saved_fit_merges_as_its_card_does(card, tmp_path):
    bl.fit(card(SIGNAL, K_SR)).save(tmp_path / "sr.nc")
    both = bl.combine([bl.open_result(tmp_path / "sr.nc"), card(CONTROL, K_CR)], shared="*")
    merged = bl.fit(card(MERGED, "k rateParam * top 1 [0,5]"))
    assert both.posterior().upper_limit() == pytest.approx(merged.posterior().upper_limit(), rel=1e-6)


def test_shapes_beside_lnn_and_channels_of_one_name(card, joint, tmp_path):
    rows = [("data_obs", "nominal"), ("s", "nominal"), ("top", "nominal"), ("top", "xUp"), ("top", "xDown")]
    cells = [f"sr,{p},{x},{j},{20 + j * i},2\n" for i, (p, x) in enumerate(rows) for j in range(2)]
    (tmp_path / "t.csv").write_text("channel,process,systematic,bin,sum_w,sum_ww\n" + "".join(cells))
    shapes = "shapes * * t.csv $CHANNEL:$PROCESS:nominal $CHANNEL:$PROCESS:$SYSTEMATIC\n"
    header = shapes + SIGNAL.replace("rate 1 2", "rate -1 -1").replace("observation 3", "observation -1")
    first, second = (card(header, f"x shape - {size};* autoMCStats 0") for size in (1, 0.5))
    alike = joint(first, second).constraints
    assert alike.pop("x") == Normal(0, 1, -4, 4)
    assert set(alike) == {f"{label}:prop_binsr_bin{j}" for label in "AB" for j in range(2)}
    assert joint(first, card(CONTROL, "x lnN 1.1")).constraints["x"] == Normal(0, 1, -7, 7)


def test_three_real_regions(data_dir, joint, slow_likelihood):
    folder = data_dir / "shapes/three_regions"
    cards = [
        bl.load(folder / f"datacard_part3{end}.txt", mass=200, partial=True) for end in ("", "_ttbar_cr", "_DY_cr")
    ]
    merged = bl.load(folder / "three_regions.txt", mass=200)
    # The merged card has gained two rateParams, which the three cards lack.
    merged = merged.with_constraints(dict.fromkeys(["rate_ttbar", "rate_Zll"], Fixed(1.0)))
    assert_same_model(joint(*cards), merged, slow_likelihood)
