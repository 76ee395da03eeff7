"""The `spectra` of an analysis file, their tables, and what is said of faults in them."""

import json
import re

import pytest

import bayeslimits as bl
from bayeslimits.cli import main

FILES = {
    "a.yaml": """\
parameter: {variables: {T: {power: -1, scale: 100}}}
nuisances: {b: {flat: [0, 50]}}
spectra:
  run:
    observable: {name: energy, window: [[0, 40], [45, 100]]}
    partitions: parts.csv
    events: events.csv
    nuisances: {width: {normal: [sigma, 0.05 * sigma], range: [0, inf]}}
    signal: {count: mu * exposure, shape: {gaussian: {mean: 60, sigma: width}}}
    backgrounds: {rest: {count: b * exposure, shape: flat}}
""",
    "parts.csv": "partition,exposure,sigma\none,1.5,2\ntwo,0.5,3\noff,0,2\n",
    "events.csv": "energy,partition\n12.5,one\n58.25,two\n80,one\n",
}


@pytest.fixture
def written(tmp_path):
    def write(name="a.yaml", old="", new=""):
        assert old in FILES[name]
        for own, text in (FILES | {name: FILES[name].replace(old, new)}).items():
            (tmp_path / own).write_text(text)
        return str(tmp_path / "a.yaml")

    return write


def test_a_spreadsheets_table_means_the_same(written):
    plain = bl.load(written())
    saved = "\ufeffOur events\r\n\r\nPartition;Energy;time\r\none;12,5;noon\r\n# a remark\r\ntwo;58,25;\r\none;80;\r\n"
    other = bl.load(written("events.csv", FILES["events.csv"], saved))
    assert other == plain
    table = "Partition,EXPOSURE,Sigma,remark\none,1.5,2,new\ntwo,0.5,3,\noff,0,2,broken\n"
    assert bl.load(written("parts.csv", FILES["parts.csv"], table)) == plain
    assert other.source.sha256 != plain.source.sha256


@pytest.mark.parametrize(
    ("name", "old", "new", "words"),
    [
        ("events.csv", "58.25", "42.5", ["events.csv: line 3", "42.5 lies outside the window"]),
        ("events.csv", "80,one", "80,onne", ["events.csv: line 4", "'onne'", "'one'"]),
        ("events.csv", "80,one", "80,off", ["events.csv: line 4", "80 was seen in the partition 'off'"]),
        ("events.csv", "80,", "eighty,", ["events.csv: line 4", "'eighty'"]),
        ("events.csv", "energy,", "mass,", ["events.csv: line 1", "no column 'energy'"]),
        ("parts.csv", "two,0.5", "two,-0.5", ["line 9", "the count is -0.5 in the partition 'two'"]),
        ("parts.csv", "off,0,", "Total,2,", ["parts.csv: line 4", "twice"]),
        ("parts.csv", "two,0.5", "two,n/a", ["parts.csv: line 3", "'exposure'", "'n/a'"]),
        ("parts.csv", "two,", "one,", ["parts.csv: line 3", "also on line 2"]),
        ("parts.csv", "0.5,3", "0.5,-3", ["line 8", "partition 'two'", "-0.15"]),
        ("a.yaml", "mu * exposure", "mu * exposur", ["line 9", "'exposur'", "'exposure'"]),
        ("a.yaml", "shape: flat", "shape: {linear: {slope: 0.03}}", ["line 10", "linear shape at 0 is -0.5"]),
        ("a.yaml", "shape: flat", "shape: {table: {0: 1, 100: -2}}", ["line 10", "at 100 is -2"]),
        ("a.yaml", "shape: flat", "shape: {table: {0: 1, 90: 2}}", ["line 10", "must cover the window"]),
        ("a.yaml", "shape: flat", "shape: level", ["line 10", "unknown shape 'level'"]),
        ("a.yaml", "sigma: width", "sigma: -1", ["line 9", "sigma is -1"]),
        ("a.yaml", "sigma: width", "sigma: 0", ["line 9", "no area"]),
        ("a.yaml", "sigma: width", "fwhm: 2", ["line 9", "{mean, sigma}"]),
        ("a.yaml", "[45, 100]", "[35, 100]", ["line 5", "overlap"]),
        ("a.yaml", "{b: {", "{sigma: {flat: [0, 1]}, b: {", ["'sigma' is also"]),
        ("a.yaml", "{variables", "{range: [-1, 9], variables", ["line 9", "start the range at zero"]),
        ("a.yaml", "parts.csv", "none.csv", ["line 6", "none.csv"]),
    ],
)
def test_a_fault_is_named_with_its_place(written, capsys, name, old, new, words):
    assert main(["run", written(name, old, new)]) == 2
    message = " ".join(capsys.readouterr().err.split())
    assert all(own in message for own in ["a.yaml", *words]), message


def test_the_sensitivity_is_quoted_in_each_variable(written, capsys):
    assert main(["expected", written(), "--blind", "--toys", "50", "--workers", "1", "--json"]) == 0
    (row,) = json.loads(capsys.readouterr().out)["results"]
    assert row["observed"] is None
    assert row["variables"]["T"]["side"] == "lower"
    assert row["variables"]["T"]["expected"] == pytest.approx([100 / x for x in reversed(row["expected"])])


def test_a_scan_moves_the_peak_and_hides_all_its_places(written):
    fixed = bl.load(written())
    path = written("a.yaml", "mean: 60, sigma: width}}}", "mean: m, sigma: width}}}")
    with open(path, "a") as file:  # noqa: PTH123
        file.write("scan: {axis: m, points: '60:80:3'}")
    first, _, last = (point.model() for point in bl.formats.load_points([path]))
    found = [bl.fit(own, rtol=1e-4).posterior().upper_limit(0.9) for own in (fixed, first, last)]
    assert found[1] == pytest.approx(found[0], rel=1e-6) != found[2]
    assert {point.model().spectra[0].events for point in bl.formats.load_points([path], blind=True)} == {(12.5,)}


@pytest.mark.parametrize(
    ("event", "refusal"),
    [("50.123", None), ("50.123 keV", "line 3, column 'e'"), ("0.050123", "line 3: its value lies outside")],
)
def test_no_message_of_a_blind_analysis_quotes_a_hidden_event(tmp_path, event, refusal):
    (tmp_path / "events.csv").write_text(f"e\n20.5\n{event}\n")
    (tmp_path / "a.yaml").write_text(
        "spectra: {s: {observable: {name: e, window: [[10, 50], [50.5, 90]]}, events: events.csv,"
        " signal: {count: 1, shape: {gaussian: {mean: 50, sigma: 1}}}, backgrounds: {b: {count: 2, shape: flat}}}}"
    )
    with pytest.raises(bl.InputError, match=r"50\.?123"):
        bl.load(tmp_path / "a.yaml")
    if refusal is None:
        assert bl.load(tmp_path / "a.yaml", blind=True).spectra[0].events == (20.5,)
    else:
        with pytest.raises(bl.InputError, match=refusal) as caught:
            bl.load(tmp_path / "a.yaml", blind=True)
        assert not re.search(r"50\.?123", str(caught.value))
