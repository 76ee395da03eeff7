"""One shape card at several masses. With no events observed, the 95% limit is -ln(0.05) over the total signal."""

import json
import math
import pickle

import numpy as np
import pytest
import uproot

from bayeslimits.cli import main
from bayeslimits.errors import InputError
from bayeslimits.formats import load, load_points
from bayeslimits.formats.text.input_file import InputFile
from bayeslimits.studies import scan

CARD = """shapes * * shapes_$ERA.root $PROCESS
shapes s * shapes_$ERA.root s$MASS
bin a
observation -1
bin a a
process s b
process 0 1
rate -1 -1
"""
SIGNALS = {"100": [8, 4], "125.5": [2, 4], "300": [0.5, 1]}
ERA = {"ERA": "2018"}


def write_templates(folder, signals):
    histograms = {"data_obs": [0, 0], "b": [1, 0.5]} | {f"s{mass}": events for mass, events in signals.items()}
    with uproot.recreate(folder / "shapes_2018.root") as file:
        for name, contents in histograms.items():
            file[name] = np.array(contents, dtype=float), np.arange(3.0)
        file["padding"] = np.random.default_rng(1).random(50_000), np.arange(50_001.0)


def limits(signals):
    return pytest.approx([-math.log(0.05) / sum(events) for events in signals.values()], rel=1e-6)


@pytest.fixture
def card(tmp_path):
    write_templates(tmp_path, SIGNALS)
    (path := tmp_path / "card.txt").write_text(CARD)
    return path


@pytest.fixture
def run(card, capsys, tmp_path):
    def run(masses):
        options = f"--keyword ERA=2018 --no-expected --json --workers 1 {masses}".split()
        status = main(["scan", str(card), "--store", str(tmp_path / "store"), *options])
        out, progress = capsys.readouterr()
        return status, [row["observed"] for row in json.loads(out)["results"]], progress

    return run


def test_a_changed_template_is_not_served_from_the_store(run, tmp_path):
    assert run("--mass 300 --mass 100,125.5")[:2] == (0, limits(SIGNALS))
    assert "3 of 3 points are already in" in run("--mass 100,125.5,300")[2]
    write_templates(tmp_path, changed := SIGNALS | {"125.5": [4, 2.5]})
    _, found, progress = run("--mass 100,125.5,300")
    assert found == limits(changed) and "2 of 3 points are already in" in progress


def test_a_mass_without_templates_fails_alone(run):
    status, found, progress = run("--mass 100,200")
    assert (status, found[:1], found[1]) == (2, limits({"100": SIGNALS["100"]}), None)
    assert "bad input at mass=200" in progress and "s200" in progress


def test_templates_are_read_once_and_do_not_travel(card, tmp_path, monkeypatch):
    paths, read = [], InputFile.read
    monkeypatch.setattr(InputFile, "read", lambda path: paths.append(str(path)) or read(path))
    points = load_points(card, mass=[100, 125.5, 300], keywords=ERA)
    templates = tmp_path / "shapes_2018.root"
    assert paths.count(str(templates)) == 1
    assert len(pickle.dumps(points)) < templates.stat().st_size / 20
    assert [point.coordinates for point in points] == [(("mass", mass),) for mass in (100, 125.5, 300)]
    templates.unlink(), card.unlink()
    assert [point.observed for point in scan(points, expected=False, workers=2).points] == limits(SIGNALS)


def test_the_hash_covers_the_templates_and_the_mass(card, tmp_path):
    hashes = [load(card, mass=mass, keywords=ERA).source.sha256 for mass in (100, 100.0, 300)]
    write_templates(tmp_path, SIGNALS | {"100": [8, 5]})
    assert hashes[0] == hashes[1] != hashes[2]
    assert load(card, mass=100, keywords=ERA).source.sha256 not in hashes


def test_masses_that_make_no_axis(card):
    (other := card.with_name("other.txt")).write_text(CARD.replace("$MASS", "100") + "# $MASS\n")
    for paths, masses, words in [
        (card, [100, 100.0], "appears 2 times"),
        (card, [], "empty"),
        (card, [100, "x"], "must be a number"),
        ([card, other], [100, 300], "go with one datacard"),
        (other, [100, 300], r"no \$MASS"),
    ]:
        with pytest.raises(InputError, match=words):
            scan(paths, mass=masses, keywords=ERA)
