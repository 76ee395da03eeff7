"""The commands with two parameters."""

import json

import numpy as np
import pytest
from scipy import stats

from bayeslimits.cli import main

CARD = """imax 2
jmax 2
kmax 0
bin x y
observation 0 0
bin x x y y
process first background second background
process -1 1 0 1
rate 1 1.5 2 0.5
"""
TWO = "card.txt --map */first=a --map */second=b --poi a --poi b --cl 0.9"
BAND = "parameters: {{a: {{range: [-inf, inf]}}, b: {{range: [-inf, inf]}}}}\nchannels:\n  {0}\n"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "card.txt").write_text(CARD)
    for name, signal in (("sum", "100*a + 200*b"), ("difference", "100*a - 200*b")):
        channel = f"{name}: {{observed: 10000, signal: {{formula: '{signal}'}}, backgrounds: {{all: 10000}}}}"
        (tmp_path / f"{name}.yaml").write_text(BAND.format(channel))

    def run(line, status=0):
        assert main([*line.split(), "--json"]) == status
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out)

    return run


def test_a_run_is_saved_and_studied(command, tmp_path):
    """Without events, a and 2b are unit exponentials, and the densest region is a triangle."""
    found = command(f"run {TWO} --save both.nc --plot both.png --point 1 0.5 --profile")
    limits = [(row["parameter"], row["upper_limit"]) for row in found["results"]]
    assert limits == [("a", pytest.approx(np.log(10), rel=1e-4)), ("b", pytest.approx(np.log(10) / 2, rel=1e-4))]
    (region,), side = found["regions"], stats.gamma(2).ppf(0.9)
    assert region["area"] == pytest.approx(side**2 / 4, rel=2e-3)
    assert (np.array(region["contours"][0]) @ [1, 2]).max() == pytest.approx(side, rel=0.01)
    assert region["point_level"] == pytest.approx(stats.gamma(2).cdf(2), abs=3e-3)

    again = command("run both.nc --prior a=inverse-sqrt")["results"]
    assert [row["upper_limit"] for row in again] == pytest.approx([stats.gamma(0.5).ppf(0.9), np.log(10) / 2], rel=1e-3)
    study = command("priors both.nc --prior flat --prior power:1")
    assert study["results"][1]["upper_limit"] == pytest.approx(stats.gamma(2).ppf(0.9), rel=1e-3)
    assert "direction of b" in command("run both.nc --prior b=log-flat", 3)
    assert "original input" in command("run both.nc --profile", 2)


@pytest.mark.slow
def test_a_report_has_a_valid_submission(command, tmp_path):
    from hepdata_validator.full_submission_validator import FullSubmissionValidator

    report = command(f"report {TWO} --out note")
    assert set(report["missing"]) == {"classical", "coverage", "expected", "impacts"}
    validator = FullSubmissionValidator()
    assert validator.validate(directory=str(tmp_path / "note" / "hepdata")), validator.get_messages()


def test_open_directions_are_named_and_close_each_other(command):
    assert "b changes by -0.5 per unit" in command("run sum.yaml", 3)
    (region,) = command("combine sum.yaml difference.yaml --cl 0.9")["regions"]
    assert region["area"] == pytest.approx(np.pi * stats.chi2(2).ppf(0.9) / 4, rel=3e-3)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("expected sum.yaml", "--poi a alone"),
        ("impacts sum.yaml", "--poi a alone"),
        ("coverage sum.yaml --interval upper --true 0:1:2", "--poi a alone"),
        ("scan sum.yaml --poi a --poi b --no-store", "one parameter"),
        ("run sum.yaml --method feldman-cousins", "one parameter"),
        ("run sum.yaml --export r.csv", "--save"),
        ("run sum.yaml --poi a --poi a", "twice"),
        ("run sum.yaml --poi a --poi b --poi c", "at most two"),
        ("run sum.yaml --prior c=flat", "unknown parameter"),
        ("run sum.yaml --prior joint:a*c", "c is not among"),
        ("run sum.yaml --point 1 x", "--point"),
        ("run card.txt --point 1 1", "two parameters"),
        ("run card.txt --range 0 1 --range 0 2", "twice"),
        ("combine sum.yaml card.txt", "a and b"),
    ],
)
def test_what_does_not_apply_says_so(command, line, words):
    assert words in command(line, 2)
