"""Every command on a shape datacard."""

import json
import shutil

import pytest

from bayeslimits.cli import main
from bayeslimits.formats import load
from bayeslimits.formats.saved_result import open_result


@pytest.fixture
def card(examples_dir, tmp_path):
    """The arguments for the example card, changed so that it needs a mass and a keyword."""
    shutil.copy(examples_dir / "shape_templates.csv", tmp_path / "125_a.csv")
    text = (examples_dir / "shape_card.txt").read_text().replace("shape_templates", "$MASS_$ERA")
    (tmp_path / "card.txt").write_text(text)
    return [str(tmp_path / "card.txt"), "--mass", "125", "--keyword", "ERA=a"]


def test_a_saved_result_needs_no_templates(card, tmp_path, capsys):
    model = load(card[0], mass=125, keywords={"ERA": "a"})
    saved = str(tmp_path / "result.nc")
    assert main(["run", *card, "--save", saved, "--json"]) == 0
    limit = json.loads(capsys.readouterr().out)["results"][-1]["upper_limit"]
    (tmp_path / "125_a.csv").unlink()
    likelihood = open_result(saved)
    assert likelihood.model.effects == model.effects
    assert likelihood.posterior().upper_limit(0.95) == pytest.approx(limit, rel=1e-9)
    assert main(["impacts", saved]) == 0
    assert "autoMCStats" in capsys.readouterr().out


def test_a_report_describes_the_templates_and_repeats_the_options(card, tmp_path):
    skipped = ["expected", "coverage", "impacts", "priors", "draws", "classical", "likelihood"]
    assert main(["report", *card, "--out", str(tmp_path / "out"), *(f"--skip={name}" for name in skipped)]) == 0
    page = (tmp_path / "out" / "report.html").read_text()
    for words in ("interpolate the templates", "autoMCStats", "peak[4]", f"bayeslimits expected {' '.join(card)}"):
        assert words in page
