import csv
import html
import json
import os
import re
import shutil

import numpy as np
import pytest
import yaml
from hepdata_validator.full_submission_validator import FullSubmissionValidator
from report_files import brief_report, contents, macros_of

import bayeslimits as bl
from bayeslimits.cli import main
from bayeslimits.reporting.report.folder import write_folder

FIGURES = "correlations counts coverage data-1 expected impacts intervals log-likelihood pairs posterior priors"
FIGURES += " r-function ranking traces"


def test_the_koto_report_has_every_section_and_figure(koto_report, koto):
    page = (koto_report / "report.html").read_text()
    assert 'class="missing"' not in page
    assert koto.model.source.sha256 in page and "bayeslimits report " in page
    wanted = {f"{name}.{kind}" for name in FIGURES.split() for kind in ("pdf", "png")}
    assert {path.name for path in (koto_report / "figures").iterdir()} == wanted
    assert not re.search(r'(src|href)="(?!data:|#)', page)


def test_macros_quote_the_results_on_the_weak_side(koto_report, koto):
    macros = macros_of(koto_report)
    limit, lower = koto.posterior().upper_limit(0.9), koto.posterior().lower_limit(0.9)
    assert limit <= float(macros["Limit"]) == float(macros["UpperLimitNinety"]) < limit + 1e-11
    assert lower - 1e-11 < float(macros["LowerLimitNinety"]) <= lower
    assert 0 <= float(macros["SensitivityBoundUpper"]) - koto.sensitivity_bound() < 1e-10
    assert r"\blLimit{}" in (koto_report / "note.tex").read_text()


def test_the_note_compiles(koto_report, compile_latex, tmp_path):
    text, _ = compile_latex(shutil.copytree(koto_report, tmp_path / "copy") / "note.tex")
    assert f"< {macros_of(koto_report)['Limit'].split('e')[0]} × 10" in text
    assert "importance sampling" in text and "4 nuisance parameters" in text


def test_names_stay_text_in_the_note(hostile_report, compile_latex, tmp_path):
    folder = shutil.copytree(hostile_report, tmp_path / "copy")
    (folder / "x.tex").write_text("SMUGGLED")
    text, files_read = compile_latex(folder / "note.tex")
    assert "SMUGGLED" not in text and "x.tex" not in files_read.replace("/", " ").split()
    assert all(name in text for name in (r"\input{x}", "& 50%", "=1+1", "U+0416"))


def test_the_page_loads_and_fits_a_phone(hostile_report, hostile_names, rendered_dom, tmp_path):
    page = (hostile_report / "report.html").read_text()
    probe = """<script>onload = () => {
        const page = frames[0].document, images = [...page.images];
        document.body.textContent = JSON.stringify({
            width: page.documentElement.scrollWidth, scripts: page.scripts.length, text: page.body.textContent,
            images: images.length, broken: images.filter(image => !image.naturalWidth).length});
    }</script>"""
    frame = f'<meta charset="utf-8">{probe}<body><iframe width="360" srcdoc="{html.escape(page)}"></iframe>'
    (tmp_path / "probe.html").write_text(frame)
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", rendered_dom(tmp_path / "probe.html"), re.S)[1]))
    assert seen["width"] <= 360 and seen["scripts"] == seen["broken"] == 0
    assert seen["images"] == len(list(hostile_report.glob("figures/*.png"))) > 0
    assert all(name in seen["text"] for name in hostile_names)


def test_no_cell_is_a_formula(hostile_report):
    cells = [cell for path in hostile_report.glob("tables/*.csv") for row in csv.reader(path.open()) for cell in row]
    assert "'=1+1" in cells and not [cell for cell in cells if cell.startswith(("=", "@", "+"))]


@pytest.mark.parametrize("report", ["koto_report", "hostile_report"])
def test_hepdata_accepts_the_submission(report, request):
    validator = FullSubmissionValidator()
    assert validator.validate(directory=str(request.getfixturevalue(report) / "hepdata")), validator.get_messages()


def test_hepdata_holds_the_limits_and_the_r_function(tmp_path):
    brief_report(bl.Poisson(0), tmp_path)

    def column(file, kind):
        return [row["value"] for row in yaml.safe_load((tmp_path / "hepdata" / file).read_text())[kind][0]["values"]]

    assert column("limits.yaml", "dependent_variables") == [1.15, 2.31, 3.0]
    values = np.array(column("likelihood.yaml", "independent_variables"))
    np.testing.assert_allclose(column("likelihood.yaml", "dependent_variables"), np.exp(-values), rtol=1e-5)


def test_a_falling_variable_gets_the_opposite_limit(tmp_path):
    model = bl.Poisson(0, parameter=bl.Parameter(variables=(bl.Variable("tau", -1),)), levels=(0.9,))
    assert brief_report(model, tmp_path).headline.endswith("lower limit is tau > 0.434, or mu < 2.31.")


def test_a_closed_likelihood_keeps_its_limit_and_adds_an_interval(tmp_path):
    brief_report(bl.Poisson(3, levels=(0.9,)), tmp_path)
    macros = macros_of(tmp_path)
    assert (macros["Limit"], macros["Mean"], macros["Sd"]) == ("6.69", "4.0", "2.0")


def test_missing_sections_say_why_and_how(tmp_path):
    backgrounds = {f"b{number}": bl.LogNormal(0.01, 0.001) for number in range(101)}
    model = bl.Experiment([bl.Channel("one", 1, 1.0, backgrounds)])
    missing = brief_report(model, tmp_path, "coverage", command=["bayeslimits", "report", "a b"]).missing
    assert missing["coverage"].startswith("Too costly") and missing["priors"].startswith("Left out")
    assert "bayeslimits report 'a b' --full coverage" in html.unescape((tmp_path / "report.html").read_text())
    assert brief_report(bl.Gaussian(1, 1), tmp_path, "impacts").missing["impacts"].startswith("Does not apply")


def test_a_saved_curve_gets_a_report(tmp_path, capsys):
    bl.combine([bl.Poisson(0), bl.Poisson(0)]).save(tmp_path / "both.nc")
    assert main(["report", str(tmp_path / "both.nc"), "--out", str(tmp_path / "out"), "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert "mu < 1.50" in printed["headline"]
    assert set(printed["missing"]) == {"classical", "coverage", "expected", "impacts", "fit"}


@pytest.mark.parametrize(
    ("channel", "options", "status", "words"),
    [
        ("{observed: 0, signal: 1}", ["--asimov"], 2, "for the report of a scan"),
        ("{observed: 0, signal: 1}", ["--prior", "log-flat"], 3, "improper"),
        ("{observed: 0, signal: 1}", ["--skip", "coverge"], 2, "did you mean 'coverage'"),
        ("{observed: 0, signal: 1}", ["--style", "cms"], 2, "did you mean 'CMS'"),
        ("{observed: 0, signal: 1}", ["--nuisance", "b"], 2, "unknown nuisance"),
    ],
)
def test_a_refusal_leaves_the_earlier_report_whole(koto_report, tmp_path, capsys, channel, options, status, words):
    (tmp_path / "input.yaml").write_text(f"channels: {{a: {channel}}}")
    before = contents(koto_report)
    assert main(["report", str(tmp_path / "input.yaml"), "--out", str(koto_report), *options]) == status
    assert words in capsys.readouterr().err and contents(koto_report) == before


def test_a_full_disk_leaves_the_earlier_files_whole(tmp_path, monkeypatch):
    write_folder(tmp_path, {"a": b"old", "figures/b": b"old"})
    before, synced = contents(tmp_path), []

    def fill_up(descriptor):
        synced.append(descriptor)
        if len(synced) == 3:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fill_up)
    with pytest.raises(bl.InputError, match="No space left"):
        write_folder(tmp_path, {"a": b"new", "figures/b": b"new"})
    assert contents(tmp_path) == before


def test_only_a_reports_own_unchanged_files_are_replaced_or_removed(tmp_path):
    folder = tmp_path / "report"
    write_folder(folder, {"kept": b"old", "stale": b"old", "edited": b"old", "../outside": b"old"})
    for name in ("mine", "edited"):
        (folder / name).write_bytes(b"mine")
    for name, words in (("mine", "not written by a report"), ("edited", "has changed")):
        with pytest.raises(bl.InputError, match=words):
            write_folder(folder, {name: b"new"})
    write_folder(folder, {"kept": b"new"})
    left = {name: content for name, content in contents(folder).items() if name != "manifest.json"}
    assert left == {"kept": b"new", "mine": b"mine", "edited": b"mine"} and (tmp_path / "outside").exists()


def test_many_nuisances_give_long_tables_that_compile(data_dir, compile_latex, tmp_path):
    brief_report(bl.load(data_dir / "datacards" / "hww4ch-1fb-B-mH140.txt"), tmp_path, "impacts")
    text, _ = compile_latex(tmp_path / "note.tex")
    assert "longtable" in (tmp_path / "tables" / "impacts.tex").read_text()
    assert "20 of 38 nuisances" in text and "lnN" in text
