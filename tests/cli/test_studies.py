from pathlib import Path

import pytest


def test_blind_expected_limits_never_show_or_use_a_signal_count(command):
    text = Path("examples/control_region.yaml").read_text()
    counts = {
        bin["channel"]: bin["observed"]
        for bin in command("run examples/control_region.yaml --json").json["goodness_of_fit"]["channels"]
    }
    line = f"observed: {counts['high_met']:.0f}\n"
    assert text.count(line) == 1
    Path("other.yaml").write_text(text.replace(line, "observed: 98765\n"))
    command("run examples/control_region.yaml --save result.nc")
    outputs = [
        command(f"expected {file} --blind --toys 100 --json").out
        for file in ("examples/control_region.yaml", "other.yaml", "result.nc")
    ]
    assert outputs[0] == outputs[1] == outputs[2]
    assert '"observed": null' in outputs[0]
    assert "98765" not in command("expected other.yaml --blind --toys 100").out


def test_an_analysis_without_counts_has_expected_limits_only(command):
    Path("planned.yaml").write_text("channels:\n  c: {signal: 1, backgrounds: {b: 5.5}}\n")
    assert command("expected planned.yaml --json").row["expected"][2] == pytest.approx(6.07704221)
    assert command("run planned.yaml").status == 2


def test_an_improper_prior_is_a_row_with_its_reason(command):
    content = command("priors examples/koto.yaml --prior flat --prior log-flat --prior jeffreys --json").json
    flat, improper, jeffreys = content["results"][:3]
    assert improper["upper_limit"] is None
    assert "improper" in improper["reason"]
    assert jeffreys["shift"] == pytest.approx(jeffreys["upper_limit"] / flat["upper_limit"] - 1)
    assert "jeffreys" in content["verdict"]


@pytest.mark.parametrize("study", ["priors", "expected", "impacts"])
@pytest.mark.parametrize("name", ["koto.csv", "workspace.json", "simplified.json", "higgs_mass.yaml"])
def test_studies_take_every_format(command, study, name):
    done = command(f"{study} examples/{name}" + " --asimov" * (study == "expected"))
    assert done.status == 0, done.err
    assert f"{'lower' if 'mass' in name else 'upper'} limit" in done.out.lower()


def test_combine_asks_about_a_repeated_name(command):
    Path("other.txt").write_text(Path("examples/datacard.txt").read_text() + "\n# another year\n")
    line = "combine examples/datacard.txt other.txt --cl 0.95 --json"
    assert "--shared" in command(line).err
    shared, independent = (command(f"{line} --{word} '*'").row["upper_limit"] for word in ("shared", "independent"))
    assert shared != pytest.approx(independent, rel=5e-3)


def test_combine_refuses_one_file_under_two_names(command):
    command("run examples/koto.yaml --save koto.nc")
    assert "more than once" in command("combine examples/koto.yaml koto.nc").err
