"""`validate`, and the two commands."""

import json

import pytest

from bayeslimits.cli import main
from bayeslimits.validation import Check, Figure, validate
from bayeslimits.validation.papers.checks import printed


def run(capsys, *arguments):
    status = main([str(argument) for argument in arguments])
    return status, *capsys.readouterr()


@pytest.mark.slow
def test_every_check_holds_with_both_engines(capsys):
    status, out, _ = run(capsys, "validate", "--json")
    rows = json.loads(out)["results"]
    assert [(row["quantity"], row["note"]) for row in rows if not row["passed"]] == []
    assert status == 0
    assert sum(row["nuts"] is not None for row in rows) > 40


def test_without_nuts_it_holds_and_gives_the_figures_that_the_papers_only_imply():
    result = validate(nuts=False)
    assert result.mismatches == ()
    found = {check.quantity: check.closed_form.value for check in result.checks if check.closed_form}
    assert round(found["95% upper limit, flat"], 2) == 4.05
    quoted = [("2.30", 2.28), ("2.30", 2.32), ("2.0", 2.28)]
    assert [round(found[f"% covered by {x}/S at {mu} (toys)"], 1) for x, mu in quoted] == [95.3, 94.8, 90.9]


@pytest.mark.parametrize(
    ("fault", "rows"),
    [
        ("exponent", ["log-flat central: lower end", "log-flat: covers?"]),
        ("nuisance jacobian", ["sideband of 4, tau = 2, flat", "S = 1 ± 0.2 (gamma), flat"]),
        ("variable jacobian", ["90% upper limit for 3 events"]),
    ],
)
@pytest.mark.slow
def test_a_planted_fault_is_a_mismatch(fault, rows, plant, capsys):
    plant(fault)
    status, out, _ = run(capsys, "validate", "--skip-nuts")
    assert status == 1
    for row in rows:
        assert any(line.startswith(row) and line.rstrip().endswith("MISMATCH") for line in out.splitlines())


def test_a_check_passes_only_if_two_routes_agree_and_none_refuses():
    assert Check("", "", printed("1.10"), Figure(1.1049)).passed
    assert not Check("", "", printed("1.10"), Figure(1.1051)).passed
    assert not Check("", "", printed("3.0e-9"), Figure(3.06e-9)).passed
    assert not Check("", "", printed("1.10"), Figure(1.1), Figure(None)).passed
    assert not Check("", "", Figure(True), Figure(False)).passed
    assert not Check("", "", printed("1.10")).passed


@pytest.fixture
def counting(tmp_path):
    (tmp_path / "search.yaml").write_text("channels:\n  a: {observed: 6, signal: 1, backgrounds: {b: 5.5}}\n")
    return tmp_path / "search.yaml"


def test_the_coverage_command_has_a_row_for_each_method_prior_and_level(counting, capsys):
    request = "coverage", counting, "--interval", "upper", "--true", "1:10:10"
    more = "--method", "cls", "--method", "bayes", "--prior", "flat", "--prior", "jeffreys", "--json"
    rows = json.loads(run(capsys, *request, *more)[1])["results"]
    cases = [("cls", None, 0.9), ("bayes", "flat", 0.9), ("bayes", "jeffreys", 0.9)]
    assert [(row["method"], row["prior"], row["cl"]) for row in rows] == cases
    # CLs with a known background is the flat prior's limit.
    assert rows[0]["coverage"] == pytest.approx(rows[1]["coverage"])
    assert rows[1]["coverage"][7] == pytest.approx(0.9210045102)
    status, out, _ = run(capsys, *request, "--cl", "95%")
    assert status == 0
    assert "Covers at 95%" in out


@pytest.mark.parametrize("true", ["1:10", "3:1:5", "1:2:1", "1:2:2.5", "0:inf:3", "-1:2:3", "a:b:c"])
def test_bad_true_values_exit_with_status_2(true, counting, capsys):
    status, _, error = run(capsys, "coverage", counting, "--interval", "upper", "--true", true)
    assert status == 2
    assert "true" in error
