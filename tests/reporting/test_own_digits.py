"""Each figure has its own error and digits, and one in a gap between peaks takes no other down."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

import bayeslimits as bl
from bayeslimits.cli import main
from bayeslimits.reporting.text.digits import SummaryText

CASE = Path(__file__).parent.parent / "cases" / "two-equal-peaks.yaml"
SKIPPED = ["priors", "classical", "coverage", "expected", "impacts", "fit"]


@pytest.fixture(scope="module")
def likelihood():
    return bl.fit(bl.load(CASE), levels=[0.95, 0.5])


def test_a_quantile_in_the_gap_is_refused_alone(likelihood):
    posterior = likelihood.posterior()
    for figure in (posterior.median, lambda: posterior.upper_limit(0.5), lambda: posterior.quantile(0.5)):
        with pytest.raises(bl.NoAnswerError, match="gap between two peaks"):
            figure()
    summary = posterior.summary(0.5)
    assert (summary.upper_limit, summary.upper_limit_error, summary.lower_limit, summary.median) == (None,) * 4
    # The model is symmetric about -1/6.
    assert (sum(summary.central) / 2, summary.mean) == pytest.approx((-1 / 6, -1 / 6), abs=1e-6)
    assert 0 < summary.error == max(summary.errors.central) < 1e-6
    assert any("another peak is as high" in note for note in summary.notes)


def test_a_small_error_can_carry_a_quantile_across_the_gap():
    narrow = bl.fit(bl.Gaussian(0, 1e3))
    prior = "0.5001*normal:-10,0.001+0.4999*normal:10,0.001"
    assert narrow.posterior(prior).median() == pytest.approx(-10, abs=0.01)
    rough = replace(narrow, curve=replace(narrow.curve, errors=narrow.curve.errors + 1e-3))
    assert rough.posterior(prior).summary(0.9).median is None


def test_a_gap_is_not_taken_for_a_long_tail():
    posterior = bl.fit(bl.Gaussian(0, 1e3)).posterior("0.5*flat:-11,-10+0.5*flat:10,11")
    assert posterior.summary(0.9).central == pytest.approx((-10.9, 10.9), abs=1e-4)
    signal = bl.Formula("c^2", ("c",))
    channel = bl.Channel("a", 340, signal, {"b": 15.0})
    parameter = bl.Parameter("c", lower=-float("inf"))
    model = bl.Experiment([channel], [bl.Systematic("x", {"a/signal": 2.0})], parameter=parameter)
    low, high = bl.fit(model).posterior().central(0.9)
    assert low == pytest.approx(-high, rel=1e-5)


def test_narrow_peaks_far_apart_keep_their_digits():
    summary = bl.fit(bl.Gaussian(0, 1e5)).posterior("1*normal:-1000,0.01+1*normal:1000,0.01").summary(0.9)
    assert SummaryText(summary).shortest() == "[-1000.0165, -999.9835] ∪ [999.9835, 1000.0165]"


def test_the_terminal_and_json(capsys):
    assert main(["run", str(CASE), "--cl", "0.95", "--cl", "0.5"]) == 0
    out = capsys.readouterr().out
    for text in ("[-5.344, 5.011]", "[-5.393, -4.780] + [4.447, 5.060]", "median -, mean -0.167, sd 4.922", "0 ± 5"):
        assert text in out
    assert main(["run", str(CASE), "--cl", "0.5", "--json"]) == 0
    (row,) = json.loads(capsys.readouterr().out)["results"]
    assert (row["upper_limit"], row["errors"]["median"]) == (None, None)
    assert max(row["errors"]["central"]) < 1e-6


def test_the_notebook_report_latex_and_hepdata(likelihood, tmp_path):
    assert "5.35, 5.02]" in likelihood.posterior()._repr_html_()
    report = bl.reporting.write_report(likelihood, tmp_path, skip=SKIPPED)
    assert "[-5.40, -4.78] ∪ [4.44, 5.06]" in report.headline.replace("−", "-")
    assert "5.35" in (tmp_path / "macros.tex").read_text()
    upper, lower = yaml.safe_load((tmp_path / "hepdata/limits.yaml").read_text())["dependent_variables"]
    assert [[row["value"] for row in column["values"]] for column in (upper, lower)] == [[4.96, "-"], [-5.29, "-"]]


def test_a_fit_that_stops_short_of_its_rtol_says_so(capsys, tmp_path):
    line = ["poisson", "--observed", "3", "--background", "1+-0.3"]
    for options in ([], ["--json"], ["--save", str(tmp_path / "a.nc")]):
        assert main([*line, "--rtol", "1e-14", *options]) == 0
        assert "The fit stopped short of its rtol of 1e-14" in capsys.readouterr().out
    bl.reporting.write_report(bl.open_result(tmp_path / "a.nc"), tmp_path / "report", skip=[*SKIPPED, "draws"])
    assert "stopped short of its rtol" in (tmp_path / "report/report.html").read_text()
    for quiet in (line, ["run", str(tmp_path / "a.nc"), "--prior", "jeffreys"]):
        assert main(quiet) == 0
        assert "stopped short" not in capsys.readouterr().out


@pytest.mark.parametrize("command", [["priors"], ["scan", "--no-expected", "--no-store", "--workers", "1"]])
def test_studies_say_so_too(capsys, tmp_path, command):
    (path := tmp_path / "m1.csv").write_text("observed,background\n3,1+-0.3\n")
    line = [*command, str(path), "--json"]
    for options, is_short in (([], False), (["--rtol", "1e-14"], True)):
        assert main([*line, *options]) == 0
        assert ("stopped short of its rtol" in capsys.readouterr().out) == is_short
