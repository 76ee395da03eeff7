"""--set and --map, against cards that state the same model outright, and against closed forms."""

import math
import pickle

import pytest

import bayeslimits as bl
from bayeslimits.formats import load_points

CARD = """imax 2
jmax 2
kmax *
bin a b
observation {counts}
bin a a a b b b
process ggH qqH bkg ggH qqH bkg
process {numbers}
rate 4 1 3 0.5 2 1
{rows}
"""
BOTH = "--map '*/ggH=r_ggH' --map '*/qqH=r_qqH'"


@pytest.fixture
def card(tmp_path):
    def write(name="card.txt", counts="7 3", numbers="-1 0 1 -1 0 1", rows="lumi lnN 1.1 1.1 - 1.1 1.1 -"):
        (tmp_path / name).write_text(CARD.format(counts=counts, numbers=numbers, rows=rows))
        return tmp_path / name

    return write


def limit(command, line):
    return command(f"{line} --cl 0.95 --json").row["upper_limit"]


def test_without_events_only_the_mapped_signal_counts(command, card):
    card(counts="0 0")
    assert limit(command, f"run card.txt {BOTH} --poi r_qqH --set 'lu*=0'") == pytest.approx(-math.log(0.05) / 3)
    assert limit(command, "run card.txt --map 'a/*=other' --set lumi=1") == pytest.approx(-math.log(0.05) / 2.5 / 1.1)
    # The later pattern prevails, which leaves one strength.
    found = command("run card.txt --map '*/ggH=x' --map '*/*=y' --set lumi=0 --cl 0.95 --json")
    assert (found.json["parameter"], found.row["upper_limit"]) == ("y", pytest.approx(-math.log(0.05) / 7.5))


def test_three_ways_to_hold_the_other_signal_agree(command, card):
    card(), card("background.txt", numbers="0 2 1 0 2 1")
    card("rates.txt", rows="lumi lnN 1.1 1.1 - 1.1 1.1 -\nk rateParam * ggH 1 [0,1000]")
    card("no_signal.txt", numbers="3 2 1 3 2 1", rows="lumi lnN 1.1 1.1 - 1.1 1.1 -\nk rateParam * ggH 1 [0,1000]")
    wanted = pytest.approx(limit(command, "run background.txt"), rel=1e-5)
    assert limit(command, f"run card.txt {BOTH} --poi r_ggH --set r_qqH=1") == wanted
    assert limit(command, "run rates.txt --poi k --set r=1") == wanted
    assert limit(command, "run no_signal.txt --poi k") == wanted
    assert not [note for note in bl.load("no_signal.txt", poi="k").notes if note.startswith("r ")]


def test_a_scan_and_a_combination_take_them(command, card, tmp_path):
    card(counts="0 0"), card("other.txt", counts="0 0", numbers="2 0 1 2 0 1", rows="")
    (point,) = pickle.loads(pickle.dumps(load_points("card.txt", strengths={"*/ggH": "g"}, poi="g", fixed={"r": 2})))
    assert list(point.model().constraints) == ["lumi"]
    line = f"combine card.txt other.txt {BOTH} --poi r_qqH --set lumi=0 --set r_ggH=1"
    assert limit(command, line) == pytest.approx(-math.log(0.05) / 6)
    assert "matches nothing" in command(f"{line} --set lumo=1").err
    # The second card has no such signal, but it constrains the other strength.
    line = f"combine card.txt other.txt {BOTH} --poi r_ggH --set lumi=0 --shared '*'"
    assert limit(command, line) == pytest.approx(-math.log(0.05) / 4.5, rel=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--set r=1", "r is the parameter of interest"),
        ("--set lumo=1", "did you mean 'lumi'"),
        ("--set lumi=9", "outside its range [-7, 7]"),
        ("--set lumi=nan", "lumi"),
        ("--set lumi", "write a name, = and a value"),
        ("--map ggH=x", "the signals are: a/ggH"),
        ("--map '*/bkg=x'", "matches no signal"),
        ("--map '*/ggH=1'", "--set that"),
        ("--map '*/ggH=lumi'", "already has"),
        (f"{BOTH} --poi r", "r no longer scales anything"),
        (f"{BOTH} --poi r_gg", "did you mean 'r_ggH'"),
    ],
)
def test_bad_choices_are_refused(command, card, options, message):
    card()
    found = command(f"run card.txt {options}")
    assert found.status == 2
    assert message in found.err
