import hashlib
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from exact import flat_limit

import bayeslimits as bl
from bayeslimits.errors import InputError
from bayeslimits.formats import file_kind, load, load_points, read_curve_table, readers

ROOT = Path(__file__).parents[2]
INPUTS = (path for path in (ROOT / "examples").iterdir() if path.suffix in (".yaml", ".json", ".txt"))
EXAMPLES = sorted(path.name for path in INPUTS if not path.stem.endswith("_labels"))

# The first channel has signal and the count COUNT; the second has none, and 9 events.
BLINDABLE = {
    "a.yaml": "channels: {a: {observed: COUNT, signal: 1}, b: {observed: 9, backgrounds: {x: 8}}}",
    "a.csv": "observed,signal,background\nCOUNT,1,0\n9,0,8",
    "card.txt": "observation COUNT 9\nbin a b\nprocess s x\nprocess 0 1\nrate 1 8",
    "s.json": '{"observed": [COUNT, 9], "background": [1, 8], "covariance": [[1, 0], [0, 1]], "signal": [1, 0]}',
    "w.json": """{"version": "1.0.0", "observations": [{"name": "a", "data": [COUNT, 9]}],
        "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": []}}],
        "channels": [{"name": "a", "samples": [{"name": "x", "data": [1, 8], "modifiers": []},
            {"name": "s", "data": [1, 0], "modifiers": [{"name": "mu", "type": "normfactor", "data": null}]}]}]}""",
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples_load_with_or_without_a_suffix(examples_dir, write, monkeypatch, name):
    monkeypatch.chdir(examples_dir)
    path = examples_dir / name
    assert file_kind(path) == "model"
    for table in examples_dir.glob("*.csv"):
        write(table.name, table.read_bytes())
    # A scan has one parameter of interest.
    options = {"poi": "cW"} if name == "two_coefficients.yaml" else {}
    model = load_points(path, **options)[0].model()
    assert model is model.canonical()
    assert load_points(write("bare", path.read_bytes()), **options)[0].model() == model


def test_the_manual_s_examples_load(write):
    table, simplified, curve = re.findall(
        r"```(?:csv|json)\n(.*?)```", (ROOT / "docs/input-formats.md").read_text("utf-8"), re.S
    )
    assert len(load(write("t.csv", table)).floating) == 4
    assert load(write("s.json", simplified)).title == json.loads(simplified)["description"]
    assert read_curve_table(write("c.csv", curve)).unit == "1e-9"


def test_the_manual_s_curve_gives_the_limit_of_the_counts_behind_it(write):
    *_, curve = re.findall(r"```(?:csv|json)\n(.*?)```", (ROOT / "docs/input-formats.md").read_text("utf-8"), re.S)
    outcome = bl.reporting.summarise(bl.open_curve(write("c.csv", curve)))
    for row in outcome.beliefs[0].rows:
        expected = flat_limit(3, 3.0, 1.0, row.summary.level)
        assert row.summary.upper_limit == pytest.approx(expected, abs=row.summary.upper_limit_error)
    assert not outcome.notes


@pytest.mark.parametrize("name", BLINDABLE)
def test_the_source_is_recorded(write, name):
    path = write(name, BLINDABLE[name].replace("COUNT", "4"))
    model = load(path)
    assert [bin.observed for bin in model.bins] == [4, 9]
    assert (model.source.path, model.source.sha256) == (str(path), hashlib.sha256(path.read_bytes()).hexdigest())


@pytest.mark.parametrize("count", ["4", "-4", "NaN", '"hidden"'])
@pytest.mark.parametrize("name", BLINDABLE)
def test_blind_counts_are_not_read(write, name, count):
    model = load(write(name, BLINDABLE[name].replace("COUNT", count)), blind=True)
    assert [bin.observed for bin in model.bins] == [None, 9]


@pytest.mark.parametrize("name", BLINDABLE)
def test_blind_counts_are_not_quoted_when_something_else_is_wrong(refusal, name):
    for fault in ("-9", "9 9", "9, 9]", "[9]"):
        assert "4321" not in refusal(name, BLINDABLE[name].replace("9", fault).replace("COUNT", "4321"), blind=True)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.yaml", {"measurement": "x"}),
        ("a.csv", {"poi": "x"}),
        ("s.json", {"measurement": "x"}),
        ("card.txt", {"measurement": "x"}),
        ("card.txt", {"patchset": "x.json", "patch": "x"}),
        ("w.json", {"mass": 125}),
        ("w.json", {"keywords": {"ERA": "2018"}}),
    ],
)
def test_options_that_do_not_apply(refusal, name, options):
    assert next(iter(options)) in refusal(name, BLINDABLE[name].replace("COUNT", "4"), **options)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.txt", "", "empty"),
        ("a.txt", "Dear colleague", "not recognised"),
        ("a.json", "{}", "neither a pyhf workspace"),
        ("a.json", "[1]", "expected a JSON object"),
        ("a.root", b"root\0\0\xf4", "a ROOT file"),
        ("a.xlsx", b"PK\x03\x04\xff", "save the table as CSV"),
        ("a.nc", "", "saved result"),
        ("a.csv", "mu,R\n0,1\n1,0", "likelihood curve"),
    ],
)
def test_files_that_hold_no_model(refusal, name, content, words):
    assert words in refusal(name, content)


@pytest.mark.parametrize("reader", [load, file_kind])
def test_paths_that_are_not_files(tmp_path, reader):
    with pytest.raises(InputError, match=r"absent\.yaml: cannot read the file"):
        reader(tmp_path / "absent.yaml")
    with pytest.raises(InputError, match="folder"):
        reader(tmp_path)


def test_results_are_known_by_suffix_or_first_bytes(write):
    assert file_kind(write("a.NC", "cut short")) == file_kind(write("a.dat", b"\x89HDF\r\n\x1a\n\0")) == "result"


def test_a_file_past_the_size_limit(refusal, monkeypatch):
    monkeypatch.setattr("bayeslimits.formats.text.input_file.MAX_FILE_BYTES", 10)
    assert "past the limit of 10" in refusal("a.csv", BLINDABLE["a.csv"])


def test_twenty_thousand_channels(write):
    rows = "".join(f"c{i},3,1,2+-0.5,5%\n" for i in range(20_000))
    model = load(write("a.csv", "channel,observed,signal,background,syst:lumi:signal\n" + rows))
    assert (len(model.bins), len(model.floating)) == (20_000, 20_001)


def test_a_datacard_needs_no_heavy_import(examples_dir):
    code = "import sys; from bayeslimits.formats import load; load(sys.argv[1]); print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", code, examples_dir / "datacard.txt"], capture_output=True, check=True)
    assert not {"pydantic", "yaml", "pyhf", "pymc"} & set(run.stdout.decode().split())


def test_a_new_format_needs_only_a_row(write, refusal, monkeypatch):
    row = readers.Format(
        "count file",
        "a count file (.count)",
        (".count",),
        lambda file: file.text().startswith("count "),
        lambda file, blind, poi="mu": bl.Poisson(int(file.text().split()[1]), parameter=bl.Parameter(poi)),
        ("poi",),
    )
    monkeypatch.setattr(readers, "FORMATS", (*readers.FORMATS, row))
    for name in ("a.count", "bare"):
        assert file_kind(path := write(name, "count 3")) == "model"
        assert load(path, poi="x") == bl.Poisson(3, parameter=bl.Parameter("x"))
    assert "not to this count file" in refusal("a.count", "count 3", measurement="x")
    assert "or a count file" in refusal("a.csv", BLINDABLE["a.csv"], poi="x")
    assert "or a count file (.count)" in refusal("a.txt", "Dear colleague")


def test_scan_points_do_not_carry_parsed_files(write):
    paths = [write(f"m{mass}.json", BLINDABLE["s.json"].replace("COUNT", "4")) for mass in (1, 2)]
    point = load_points(paths)[0]
    point.model()
    assert "json" not in vars(point.recipe.args[0])
