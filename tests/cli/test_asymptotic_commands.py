"""asymptotic-cls in each command."""

import pytest
import xarray as xr

SCAN = "scan examples/mass_scan.yaml --no-store --workers 1"


def test_alone_it_makes_no_bayesian_fit(command, monkeypatch):
    line = "run examples/datacard.txt --cl 0.95 --json --method asymptotic-cls"
    both = command(f"{line} --method bayes").json["results"]
    monkeypatch.setattr("bayeslimits.inference.fit.fit", lambda *_, **__: pytest.fail("a fit was made"))
    alone = command(f"{line} --plot cls.png")
    assert alone.row == both[0]
    assert alone.json["likelihood"] is None
    assert any("whereas cls averages" in note for note in alone.json["notes"])


def test_a_scan_sets_it_beside_the_credible_limits(command):
    both = command(f"{SCAN} --method all --asimov --json --save scan.nc --plot scan.png").json
    alone = command(f"{SCAN} --method asymptotic-cls --json").json
    assert (both["method"], alone["method"], alone["prior"]) == ("bayes", "asymptotic-cls", None)
    assert both["beside"] == alone
    assert xr.load_dataset("scan.nc")["cls_observed"].values.tolist() == [row["observed"] for row in alone["results"]]


def test_a_blind_scan_has_only_expected_limits(command, tmp_path):
    """The second file's count is its background, so its fit leaves the stated nuisance where it is."""
    for name, count in (("seen1.csv", 90), ("seen2.csv", 40)):
        (tmp_path / name).write_text(f"observed,signal,background,background_shape\n{count},2,40+-4,normal\n")
    line = "scan seen1.csv seen2.csv --method asymptotic-cls --no-store --workers 1 --json"
    blind, seen = (command(line + extra).json["results"] for extra in (" --blind", ""))
    assert (blind[0]["observed"], blind[0]["significance"]) == (None, None)
    assert blind[0]["expected"] == pytest.approx(seen[1]["expected"], rel=1e-3)
