import json

import pytest
import xarray as xr

from bayeslimits.cli import main

CARD = "observation 0\nbin a a\nprocess s b\nprocess 0 1\nrate {} 2\n"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("COLUMNS", "200")
    return tmp_path / "cache"


@pytest.fixture
def cards(tmp_path):
    def write(signals):
        for name, signal in signals.items():
            (tmp_path / f"{name}.txt").write_text(CARD.format(signal))
        return [tmp_path / f"{name}.txt" for name in signals]

    return write


@pytest.fixture
def run(capsys):
    return lambda *arguments: (main(["scan", "--workers", "1", *map(str, arguments)]), *capsys.readouterr())


def test_a_list_of_cards(cards, run, tmp_path):
    files = cards({"mH300GeV": 1.5, "mH100GeV": 12, "mH200GeV": 6})
    status, text, _ = run(*files, "--save", tmp_path / "scan.nc")
    assert status == 0
    assert "Observed      mH from 100 GeV (the end of the scan) to 250 GeV" in text
    assert [line.split()[:3] for line in text.splitlines() if line.startswith("mH")] == [
        ["mH100GeV", "100", "0.250"],
        ["mH200GeV", "200", "0.499"],
        ["mH300GeV", "300", "2.00"],
    ]
    _, text, progress = run(*files, "--json", "--threshold", "0.4")
    content = json.loads(text)
    assert "3 of 3 points are already in" in progress
    assert content["excluded"]["observed"]["points"] == ["mH100GeV"]
    saved = xr.load_dataset(tmp_path / "scan.nc")
    assert [row["expected"] for row in content["results"]] == saved.expected.values.tolist()


def test_a_failed_point_is_printed_with_the_rest_and_sets_the_status(cards, run, cache):
    status, text, progress = run(*cards({"m1": 12, "m2": "many", "m3": 12}), "--no-expected", "--no-store")
    assert status == 2 and not cache.exists()
    assert "from 1 (the end of the scan) to 1 (next to a failed point)" in text
    assert "BAD INPUT" in text and "bad input at m2" in progress


def test_a_point_without_an_answer_gives_status_3(run, tmp_path):
    (file := tmp_path / "scan.yaml").write_text(
        "channels: {a: {observed: 0}}\n"
        "scan: {axis: '[red]m', points: {1: {a: 5}, 2: {a: {value: 1 +- 0.5, shape: normal}}}}"
    )
    status, text, _ = run(file, "--no-expected")
    assert status == 3 and "NO ANSWER" in text and "[red]m from 1" in text


def test_cards_without_coordinates_are_not_interpolated(cards, run):
    _, text, _ = run(*cards({"wino": 12, "bino": 1}), "--no-expected")
    assert text.split("Observed")[2].split()[:2] == ["wino", "Method"]


def test_the_two_dimensional_example(run, examples_dir):
    content = json.loads(run(examples_dir / "oscillation_scan.yaml", "--no-expected", "--json")[1])
    (contour,) = content["excluded"]["observed"]["contours"]
    # The signal is proportional to the mixing, so the limit at full mixing is the contour's mixing.
    at_full = {row["at"]["dm2"]: row["observed"] for row in content["results"] if row["at"]["sin2_2theta"] == 1}
    crossings = {round(dm2, 9): mixing for mixing, dm2 in contour["vertices"]}
    for dm2 in (0.03, 0.1, 0.3, 1, 3, 10):
        assert crossings[dm2] == pytest.approx(at_full[dm2])


def test_a_prior_from_a_file(cards, run, tmp_path):
    (table := tmp_path / "prior.csv").write_text("mu,density\n0,1\n2,1\n")
    files = cards({"m1": 1, "m2": 2})
    tabulated, flat = (
        [row["observed"] for row in json.loads(run(*files, "--no-expected", "--json", *options)[1])["results"]]
        for options in (["--prior", f"table:{table}"], ["--range", 0, 2])
    )
    assert tabulated == pytest.approx(flat) and max(flat) < 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--cl", "0.9", "--cl", "0.95"], "takes one --cl"),
        (["--prior", "flt"], "did you mean 'flat'"),
        (["--scheduler", "unused"], "not allowed with"),
        (["--store", __file__], "cannot make a folder"),
        (["--threshold", "-1"], "above zero"),
    ],
)
def test_bad_options(cards, run, options, message):
    status, text, progress = run(*cards({"m1": 1, "m2": 2}), *options)
    assert (status, text) == (2, "") and message in progress


def test_an_unusable_default_store_does_not_stop_the_scan(cards, run, cache):
    cache.write_text("a file in the way")
    status, _, progress = run(*cards({"m1": 1}), "--no-expected")
    assert status == 0 and "cannot be resumed" in progress


def test_a_patchset(run, tmp_path, examples_dir):
    from pyhf.utils import digest

    workspace = json.loads((examples_dir / "workspace.json").read_text())
    signal = workspace["channels"][1]["samples"][0]["data"]
    patches = [
        {
            "metadata": {"name": f"times_{k}", "values": [k]},
            "patch": [{"op": "replace", "path": "/channels/1/samples/0/data", "value": [k * x for x in signal]}],
        }
        for k in (1, 2)
    ]
    metadata = {"description": "", "digests": {"sha256": digest(workspace)}, "labels": ["k"]}
    metadata["references"] = {"hepdata": "ins0000000"}
    (file := tmp_path / "patches.json").write_text(
        json.dumps({"metadata": metadata, "patches": patches, "version": "1.0.0"})
    )
    text = run(examples_dir / "workspace.json", "--patchset", file, "--no-expected", "--rtol", "0.01", "--json")[1]
    single, double = json.loads(text)["results"]
    error = single["observed_error"] + 2 * double["observed_error"]
    assert 2 * double["observed"] == pytest.approx(single["observed"], abs=4 * error)
