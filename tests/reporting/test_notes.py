"""What a referee looks for in a note: true sentences in the quoted variable, and reports on blind inputs and scans."""

import csv
import json
import math
import re
from dataclasses import replace

import pymc as pm
import pytest
import yaml
from hepdata_validator.full_submission_validator import FullSubmissionValidator
from report_files import brief_report, contents, macros_of

import bayeslimits as bl
from bayeslimits.cli import main
from bayeslimits.reporting.text.digits import error_text

RATE = bl.Parameter("S", unit="1e-27/yr", variables=(bl.Variable("T", -1, "yr", scale=1e27),))


def test_a_half_life_leads_every_part_of_its_report(tmp_path):
    report = brief_report(bl.Poisson(0, 0.5, parameter=RATE, levels=(0.9,)), tmp_path, "priors", "expected")
    # Without events the limit on the rate is log(10), whatever the background.
    assert 1e27 / math.log(10) == pytest.approx(4.343e26, rel=1e-4)
    assert "flat prior on S, the 90% credible lower limit is T > 4.34e26 yr, or S < 2.31 × 10⁻²⁷/yr" in report.headline
    assert "median expected lower limit is T > 4.34e26 yr" in report.headline
    assert (
        (tmp_path / "tables/limits-variable-1.csv").read_text().split("\n")[1].startswith('"flat in S","90%","4.34e26"')
    )
    # The prior 1 / sqrt(S) gives half of chi-squared's quantile with one degree of freedom, 1.353.
    assert '"inverse-sqrt","7.39e26","70.2%"' in (tmp_path / "tables/priors.csv").read_text()
    for file in ("limits.yaml", "expected.yaml"):
        first = yaml.safe_load((tmp_path / "hepdata" / file).read_text())["dependent_variables"][0]
        assert first["header"] == {"name": "Lower limit on T", "units": "yr"}


def test_the_verdict_on_priors_spans_its_whole_table():
    study = bl.studies.prior_sensitivity(bl.fit(bl.Poisson(1, 0.5)))
    shifts = [row.shift for row in study.rows if row.shift is not None]
    assert f"from {min(shifts):+.0%} to {max(shifts):+.0%}" in study.verdict


def test_a_fading_signal_is_not_blamed_on_its_efficiency(tmp_path):
    def cause(signal, observed):
        (tmp_path / "a.yaml").write_text(
            f"channels: {{a: {{observed: {observed}, signal: {{formula: '{signal}'}}}}}}\n"
            "systematics: {wide: {size: 300%, affects: ['*/signal']}}"
        )
        return bl.load(tmp_path / "a.yaml").vanishing_factors()

    assert "wide" in cause("mu^2", 0) and not cause("10 / mu", 2)


def test_a_note_keeps_what_a_message_states_whatever_its_words(tmp_path):
    card = "imax 1\njmax 1\nkmax 1\nbin a\nobservation 3\nbin a a\nprocess s b\nprocess 0 1\nrate 2 4\n"
    (tmp_path / "card.txt").write_text(card + "idle param 0 1\n")
    model = bl.load(tmp_path / "card.txt")
    brief_report(
        replace(model, notes=(*model.notes, "Run 2 is left out; fit ranges are as published.")), tmp_path / "out"
    )
    note, page = ((tmp_path / "out" / name).read_text() for name in ("note.tex", "report.html"))
    assert "change no yield: idle." in note and "fit ranges are as published." in note
    assert "Check their names" in page and "Check their names" not in note


def test_the_note_has_no_advice_and_its_long_tables_come_last(koto_report):
    note, page = ((koto_report / name).read_text() for name in ("note.tex", "report.html"))
    assert re.findall(r"\\section\{(.*?)\}", note)[:3] == ["Result", "Data", "Method"]
    assert note.index(r"\appendix") < note.index("tables/priors")
    assert "Use a prior" in page and "Use a prior" not in note


def test_each_systematic_shows_its_size(tmp_path):
    card = "imax 1\njmax 1\nkmax 2\nbin a\nobservation 3\nbin a a\nprocess s b\nprocess 0 1\nrate 2 4\n"
    (tmp_path / "card.txt").write_text(card + "lumi lnN 1.25 -\nshape lnN - 0.9/1.5\n")
    brief_report(bl.load(tmp_path / "card.txt"), tmp_path / "out")
    rows = (tmp_path / "out/tables/nuisances.csv").read_text().splitlines()[1:]
    assert rows == ['"shape","normal","","-10%, +50%"', '"lumi","normal","-20%, +25%",""']


def test_no_command_names_a_file_that_is_not_there(tmp_path):
    brief_report(bl.Poisson(1), tmp_path)
    assert "<pre>" not in (tmp_path / "report.html").read_text()


def test_a_blind_report_does_not_depend_on_the_hidden_count(tmp_path, capsys, compile_latex):
    def written(count):
        (tmp_path / "a.yaml").write_text(
            f"channels: {{a: {{observed: {count}, signal: 1, backgrounds: {{b: 3}}}}}}\nlevels: [90%]"
        )
        skipped = ["--skip", "draws", "--skip", "coverage", "--skip", "priors"]
        assert main(["report", str(tmp_path / "a.yaml"), "--blind", "--out", str(tmp_path / "out"), *skipped]) == 0
        return contents(tmp_path / "out"), capsys.readouterr()

    assert written(0) == written(17)
    macros = macros_of(tmp_path / "out")
    assert macros["ExpectedLimit"] == "4.37" and not {"Limit", "Observed", "SensitivityBoundUpper"} & macros.keys()
    assert "The analysis is blind" in compile_latex(tmp_path / "out/note.tex")[0]


def test_a_scan_gets_a_report(tmp_path, capsys, compile_latex):
    points = "{100: {a: 9}, 200: {a: 6}, 300: {a: 1.5}}"
    text = f"channels: {{a: {{observed: 0, backgrounds: {{b: 0.1}}}}}}\nscan: {{axis: m, unit: GeV, points: {points}}}"
    (tmp_path / "scan.yaml").write_text(text)
    assert main(["report", str(tmp_path / "scan.yaml"), "--out", str(tmp_path / "out"), "--no-store", "--json"]) == 0
    # The limit is 2.996 events, which the signal crosses halfway between 6 and 1.5 in the logarithm.
    assert (
        "exclude mu = 1 for m from 100 GeV (the end of the scan) to 250 GeV"
        in json.loads(capsys.readouterr().out)["headline"]
    )
    assert "250 GeV" in compile_latex(tmp_path / "out/note.tex")[0]
    validator = FullSubmissionValidator()
    assert validator.validate(directory=str(tmp_path / "out/hepdata")), validator.get_messages()


def test_coverage_is_left_out_where_its_checks_take_many_fits(tmp_path):
    backgrounds = "{b: 1 +- 0.1, c: 1 +- 0.1, d: 1 +- 0.1}"
    (tmp_path / "a.yaml").write_text(
        f"channels: {{a: {{observed: 3, signal: {{formula: mu^2}}, backgrounds: {backgrounds}}}}}"
    )
    assert (
        "64 or more full fits"
        in brief_report(bl.load(tmp_path / "a.yaml"), tmp_path / "out", "coverage").missing["coverage"]
    )


def sizes_of(folder):
    return {row[0]: row[2:] for row in csv.reader((folder / "tables/nuisances.csv").read_text().splitlines()[1:])}


def test_each_systematic_of_a_spectrum_shows_its_size(tmp_path):
    (tmp_path / "a.yaml").write_text(
        "nuisances: {eff: {normal: [1, 0.1], range: [0.5, 2]}, shift: {normal: [0, 0.5]}}\n"
        "spectra: {s: {observable: {name: e, window: [0, 100]}, events: [20, 70], backgrounds: {b: {count: 2, shape:"
        " flat}}, signal: {count: eff * mu, shape: {gaussian: {mean: 50 + shift, sigma: 2}}}}}"
    )
    brief_report(bl.load(tmp_path / "a.yaml"), tmp_path / "out")
    # Two Gaussians that lie a quarter of their width apart share all but 2 Phi(1/8) - 1 of their events.
    assert sizes_of(tmp_path / "out") == {"eff": ["s/signal", "-10%, +10%", ""], "shift": ["s/signal", "", "9.9%"]}


def test_each_systematic_of_an_own_model_shows_its_size(tmp_path):
    with pm.Model() as model:
        signal = pm.HalfFlat("mu") * pm.LogNormal("eff", 0, 0.2)
        pm.Poisson("n", signal + pm.Normal("b", [5, 8], [0.75, 0.4]), observed=[5, 9])
    brief_report(bl.from_pymc(model, "mu"), tmp_path)
    sizes = sizes_of(tmp_path)
    # The stated value of a lognormal is its mean, which lies exp(0.02) above its median.
    assert sizes["eff"][:2] == ["-20%, +20%", ""]
    assert (sizes["b[0]"][:2], sizes["b[1]"][:2]) == (["", "-15%, +15%"], ["", "-5.0%, +5.0%"])


def test_a_scan_is_stated_in_its_quoted_variable(tmp_path, capsys):
    (tmp_path / "a.yaml").write_text(
        "parameter: {name: S, variables: {T: {power: -1, unit: yr}}}\nchannels: {a: {observed: 0}}\n"
        "scan: {axis: mass, points: {1: {a: 6}, 2: {a: 1.5}}}"
    )
    options = [str(tmp_path / "a.yaml"), "--no-store", "--workers", "1"]
    assert main(["scan", *options, "--json"]) == 0
    found = [row["variables"]["T"]["observed"] for row in json.loads(capsys.readouterr().out)["results"]]
    assert found == pytest.approx([6 / math.log(20), 1.5 / math.log(20)], rel=1e-6)
    assert main(["report", *options, "--out", str(tmp_path / "out")]) == 0
    assert "lower limits on T" in " ".join(capsys.readouterr().out.split())
    assert '"1","2.00",' in (tmp_path / "out/tables/scan-variable-1.csv").read_text()
    assert "Lower limit on T" in (tmp_path / "out/hepdata/scan-variable-1.yaml").read_text()


def test_an_error_far_below_the_last_digit_is_only_bounded():
    assert [error_text(error, "2.303") for error in (8e-9, 2.2e-4)] == ["<0.0001", "0.0003"]
    assert error_text(3e-20, "1.99e-9") == "<1e-12"


def test_the_note_cites_every_figure_and_puts_further_channels_last(tmp_path, compile_latex):
    channels = [bl.Channel(f"c{k}[{j}]", 3, 1.0, {"b": 3.0}) for k in range(5) for j in range(2)]
    brief_report(bl.Experiment(channels), tmp_path)
    note = (tmp_path / "note.tex").read_text()
    assert r"Figures~\ref{fig:data-1} to~\ref{fig:data-4}" in note
    assert note.index("data-4.pdf") < note.index(r"\appendix") < note.index("data-5.pdf")
    assert note.count("drawn as for c0.") == 4
    assert "Further channels" in compile_latex(tmp_path / "note.tex")[0]
