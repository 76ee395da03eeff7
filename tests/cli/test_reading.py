import json
import math

import pytest

TABLES = "examples/hepdata/yields.yaml --covariance examples/hepdata/covariance.yaml --column background=#3"


def test_tables_give_the_limit_of_the_same_numbers_in_json(command, tmp_path):
    tree = {
        "observed": [52, 17],
        "background": [48.5, 18.2],
        "signal": [1, 2],
        "covariance": [[30.25, 8.25], [8.25, 9]],
    }
    (tmp_path / "same.json").write_text(json.dumps(tree))
    (tmp_path / "mine.csv").write_text("region,mine\nhigh,2\nlow,1\n")
    found = command(f"run {TABLES} --table mine.csv --column signal=mine --json")
    assert found.row["upper_limit"] == command("run same.json --json").row["upper_limit"]


def test_combine_gives_each_input_the_options_that_it_takes(command, tmp_path):
    """Without events, the limit is -ln(0.05) over the total signal, which the patch raises from 1 + 2 to 4 + 2."""
    signal = {"name": "s", "data": [1], "modifiers": [{"name": "r", "type": "normfactor", "data": None}]}
    workspace = {
        "channels": [{"name": "a", "samples": [signal]}],
        "observations": [{"name": "a", "data": [0]}],
        "measurements": [{"name": "m", "config": {"poi": "r", "parameters": []}}],
        "version": "1.0.0",
    }
    (tmp_path / "w.json").write_text(json.dumps(workspace))
    (tmp_path / "p.json").write_text('[{"op": "replace", "path": "/channels/0/samples/0/data/0", "value": 4}]')
    (tmp_path / "card.txt").write_text("observation 0\nbin b b\nprocess s b\nprocess 0 1\nrate 2 1\n")
    found = command("combine card.txt w.json --mass 125 --patch p.json --cl 0.95 --json")
    assert found.row["upper_limit"] == pytest.approx(-math.log(0.05) / 6)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("run examples/datacard.txt --mass 120,125", "only `bayeslimits scan` takes several"),
        ("run examples/datacard.txt --mass heavy", "--mass must be a number"),
        ("run examples/datacard.txt --keyword ERA", "as in ERA=2018"),
        ("run examples/datacard.txt --keyword A=1 --keyword A=2", "A is given twice"),
        ("run examples/datacard.txt --keyword MASS=1", "give --mass"),
        ("run examples/workspace.json --mass 0", "applies to a datacard"),
        ("run examples/workspace.json --patch p.json --save p.json", "that file is an input"),
        ("scan examples/workspace.json --patchset p.json --patch a", "leave out --patch"),
        ("combine examples/koto.yaml examples/koto.csv --mass 125", "applies to none"),
        ("combine examples/workspace.json examples/workspace.json --patch p.json", "could be meant for any"),
        (f"run {TABLES} --column signl=Signal", "did you mean 'signal'"),
    ],
)
def test_refusals(command, line, words):
    finished = command(line)
    assert finished.status == 2 and words in finished.err
