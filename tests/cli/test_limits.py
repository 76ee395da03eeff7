import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayeslimits as bl


def test_one_model_typed_four_ways(command):
    Path("model.yaml").write_text("channels:\n  c: {observed: 3, signal: 2 +- 10%, backgrounds: {b: 1.2 +- 0.3}}\n")
    Path("model.csv").write_text("observed,signal,background,background_error\n3,2+-0.2,1.2,0.3\n")
    lines = "poisson --observed 3 --background 1.2+-0.3 --sensitivity 2±10%", "run model.yaml", "run model.csv"
    limits = [command(f"{line} --cl 0.9 --json").row["upper_limit"] for line in lines]

    def lognormal(name, mean, sd):
        variance = math.log1p((sd / mean) ** 2)
        return pm.LogNormal(name, math.log(mean) - variance / 2, math.sqrt(variance))

    with pm.Model() as model:
        pm.Poisson("n", pm.HalfFlat("mu") * lognormal("s", 2, 0.2) + lognormal("b", 1.2, 0.3), observed=3)
    assert limits == pytest.approx([bl.fit(model, "mu").posterior().upper_limit(0.9)] * 3, rel=1e-7)


def test_json_has_a_row_for_each_prior_and_level(command):
    content = command("poisson --observed 3 --prior flat --prior log-flat --json").json
    assert [(row["prior"], round(row["cl"], 4)) for row in content["results"]] == [
        (prior, level) for prior in ("flat", "log-flat") for level in (0.6827, 0.9, 0.95)
    ]
    assert (content["parameter"], content["engine"], content["likelihood"]["kind"]) == ("mu", "integrate", "closed")
    row = content["results"][1]
    assert row["central"] == pytest.approx(stats.gamma(4).interval(0.9))
    assert row["arviz"]["upper_limit"] == pytest.approx(row["upper_limit"], abs=5 * row["arviz"]["upper_limit_error"])
    assert row["arviz"]["upper_limit"] != row["upper_limit"]


def test_the_table_states_model_prior_level_and_checks(command):
    out = command("gaussian --value -54 --sigma 30 --lower 0 --cl 90% --name [b]m2 --unit eV2 --quote sqrt").out
    for expected in ("-54 ± 30", "[b]m2 [eV2]", "prior flat", "90%", "26.64", "5.162", "sensitivity bound", "Checks"):
        assert expected in " ".join(out.split())
    assert "confidence" not in out.lower()


def test_negative_numbers_and_unequal_errors_parse(command):
    row = command("gaussian --value -3e-21 --sigma -1e-21/+2e-21 --lower -inf --cl 1sigma --json").row
    assert row["shortest"] == pytest.approx([-4e-21, -1e-21], rel=1e-6, abs=0)


def test_a_model_that_does_not_fit_is_flagged(command):
    assert "DOES NOT FIT" in command("poisson --observed 2 --background 30").out
    assert "DOES NOT FIT" not in command("poisson --observed 28 --background 30").out


def test_a_saved_result_takes_a_new_prior_and_a_narrower_range(command):
    command("run examples/datacard.txt --save result.nc")
    for options in ("--prior inverse-sqrt", "--range 0 1"):
        saved, fresh = (command(f"run {file} {options} --json").row for file in ("result.nc", "examples/datacard.txt"))
        assert saved["upper_limit"] == pytest.approx(fresh["upper_limit"], rel=3e-3)
    assert command("run result.nc --range -1 5").status == 2
    assert command("run result.nc --engine nuts").status == 2


def test_priors_from_files(command):
    Path("prior.csv").write_text("mu,density\n0,1\n8,0\n")
    tabulated, named = (
        command(f"poisson --observed 3 --prior {p} --json").row for p in ("table:prior.csv", "triangular:8")
    )
    assert tabulated["upper_limit"] == pytest.approx(named["upper_limit"])
    command("poisson --observed 2 --save first.nc")
    row = command("poisson --observed 3 --prior result:first.nc --cl 0.9 --json").row
    assert row["upper_limit"] == pytest.approx(stats.gamma(6, scale=0.5).ppf(0.9))
    assert command("poisson --observed 3 --unit pb --prior result:first.nc").status == 2


@pytest.mark.parametrize(
    ("line", "status", "said"),
    [
        ("poisson --observed -1", 2, "--observed"),
        ("poisson --observed 2.9", 2, "2.9"),
        ("poisson --observed 3 --background nan", 2, "nan"),
        ("poisson --observed 3 --background 0+-1", 2, "normal"),
        ("poisson --observed 3 --background 1 --background 2", 2, "twice"),
        ("poisson --observed 3 --background 1 --sideband 2 --tau 1", 2, "not both"),
        ("poisson --observed 3 --sideband 2", 2, "--tau"),
        ("poisson --observed 3 --sensitivity 0", 2, "zero everywhere"),
        ("poisson --observed 3 --sensitivity 1+-0.1 --sensitivity-floor 0.5", 2, "floor"),
        ("poisson --observed 3 --cl 95", 2, "--cl"),
        ("poisson --observed 3 --prior flatt", 2, "did you mean 'flat'"),
        ("poisson --observed 3 --rtol 0", 2, "rtol"),
        ("poisson --observed 3 --bayes-factor", 2, "proper"),
        ("poisson --observed 3 --export missing/r.csv", 2, "missing"),
        ("gaussian --value 1 --sigma 1 --lower 3 --upper 2", 2, "empty"),
        ("run nowhere.yaml", 2, "nowhere.yaml"),
        ("run examples/datacard.txt --poi nobody", 2, "nobody"),
        ("run old.nc", 2, "an input"),
        ("poisson --observed 0 --prior log-flat", 3, "improper"),
        ("poisson --observed 0 --prior flat --prior log-flat", 3, "improper"),
        ("poisson --observed 0 --sensitivity 1+-30% --sensitivity-shape normal", 3, "floor"),
    ],
)
def test_a_refusal_says_why_prints_no_limit_and_touches_no_file(command, line, status, said):
    for name in ("old.nc", "old.png"):
        Path(name).write_text("earlier")
    done = command(f"{line} --save old.nc --plot old.png")
    assert (done.status, done.out) == (status, "")
    assert said in done.err
    assert Path("old.nc").read_text() == Path("old.png").read_text() == "earlier"


def test_draws_that_contradict_the_curve_stop_the_run(command, monkeypatch):
    from bayeslimits.inference.engines.integration.quadrature import Quadrature

    right = Quadrature.__call__

    def tilted(self, values, efforts):
        estimate = right(self, values, efforts)
        return type(estimate)(estimate.values - 0.1 * values, estimate.errors, estimate.scatter)

    monkeypatch.setattr(Quadrature, "__call__", tilted)
    done = command("poisson --observed 3 --background 2+-0.5")
    assert (done.status, done.out) == (3, "")
    assert "disagree" in done.err


def test_every_published_card_runs(command, data_dir):
    cards = sorted((data_dir / "datacards").glob("*.txt"))
    assert len(cards) >= 10
    for card in cards:
        row = command(f"run {card} --cl 0.95 --json").row
        assert 0 < row["upper_limit_error"] <= 1e-3 * row["upper_limit"]


def test_help_imports_nothing_slow():
    script = "import sys\nfrom bayeslimits.cli import main\ntry: main(['run', '--help'])\nfinally: print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "rich", "pymc"} & set(loaded)


def test_an_interrupt_exits_cleanly(command, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(np, "argsort", interrupt)
    done = command("poisson --observed 3")
    assert (done.status, done.out, done.err) == (130, "", "bayeslimits: interrupted\n")
