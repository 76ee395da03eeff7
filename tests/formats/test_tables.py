import math
from dataclasses import replace

import pytest

from bayeslimits.formats import file_kind, load, read_columns, read_curve_table
from bayeslimits.models.constraints import Gamma, LogNormal, Sideband
from bayeslimits.models.counting.builders import Channel, Experiment, Poisson, Systematic

CLEAN = "channel,observed,signal,background,syst:jes:signal\nee,3,1.5,1.2+-0.3,-0.05\nno,0,2.25,0.4,0.1\n"
SAVED_AS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"').replace(".", ",")[:-1],
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "letter case": CLEAN.replace("channel,observed,signal", "Channel,OBSERVED,Sensitivity"),
    "blank rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "title": "Signal, and what else we expect\n\n" + CLEAN,
    "comments": "# counts\n" + CLEAN + "# mumu,1,1,1,\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "typographic signs": CLEAN.replace("+-", " ± ").replace("-0.05", "−5%"),
    "a column of comments": CLEAN.replace("\n", ",comment\n"),
    "counts with decimals": CLEAN.replace("ee,3", "ee,3.00"),
}


def test_every_kind_of_column(write):
    text = (
        "channel,observed,signal,signal_error,background,background_shape,background:top,background:top_error,"
        "sideband,tau,syst:lumi:signal,syst:lumi:top\n"
        "a,3,2,10%,1+-0.5,gamma,4,1,,,5%,0.9/1.2\n"
        "b,1,0,,,,-,,7,20,,\n"
    )
    channels = [
        Channel("a", 3, LogNormal(2, 0.2), {"background": Gamma(1, 0.5), "top": LogNormal(4, 1)}),
        Channel("b", 1, 0.0, {"background": Sideband(7, 20)}),
    ]
    lumi = Systematic("lumi", {"a/signal": 0.05, "a/top": (0.9, 1.2)})
    assert load(write("t.csv", text)) == Experiment(channels, [lumi]).canonical()


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_as_people_save_them(write, form):
    assert load(write("saved.csv", SAVED_AS[form])) == load(write("clean.csv", CLEAN))


def test_options_yaml_and_csv_give_one_likelihood(write, slow_likelihood):
    models = [
        Poisson(3, LogNormal(1.2, 0.3), LogNormal(2, 0.2)).canonical(),
        load(write("a.yaml", "channels: {x: {observed: 3, signal: 2 +- 10%, backgrounds: {b: 1.2 +- 0.3}}}")),
        load(write("a.csv", "observed,sensitivity,background,background_error\n3,2+-0.2,1.2,0.3")),
    ]
    for mu, *nuisances in [(0.0, 2.0, 1.0), (2.5, 1.7, 1.9)]:
        points = [dict(zip([n.name for n in m.nuisances], nuisances, strict=True), mu=mu) for m in models]
        first, *others = (slow_likelihood(m).log_density(point) for m, point in zip(models, points, strict=True))
        assert math.isfinite(first)
        assert others == [first, first]


def test_koto_as_a_table_is_koto_as_an_analysis_file(examples_dir):
    table, analysis = load(examples_dir / "koto.csv"), load(examples_dir / "koto.yaml")
    assert replace(table, **analysis.settings()) == analysis


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("observed,signal,backgruond\n1,1,1", "line 1: unknown column 'backgruond'; did you mean 'background'"),
        ("observed,signal,Sensitivity\n1,1,1", "'Sensitivity' repeats 'signal'"),
        ("observed,signal,\n1,1,1", "column 3 has values but no name"),
        ("observed,signal\n1,1\n2", "line 3: the row has 1 cells"),
        ("observed,signal\n1,1,5", "decimal commas"),
        ("observed,signal\n-1,1", "line 2, column 'observed': the observed count must not be negative, but is -1"),
        ("observed,signal\n2.5,1", "whole number of events, not 2.5"),
        ("observed,signal\n1,NaN", "column 'signal': the value must be a number such as 1.5 or 2e-3, not 'NaN'"),
        ("observed,signal\n,1", "'observed' is missing"),
        ("observed,signal\n1,1\n1,", "line 3: the signal is empty"),
        ("observed,signal,background\n1,1,", "the background is empty"),
        ("observed,background\n1,1\n2,2", "need a 'signal' column"),
        ("observed,signal\n", "no rows"),
        ("observed,signal\n1,0", "zero everywhere"),
        ("observed;signal\n1;1,234", "'1,234' is ambiguous"),
        ("observed;signal\n1.234;1,5", "'1.234' is ambiguous"),
        ("observed;signal\n1;1.234,5", "thousands"),
        ("channel,observed,signal\na,1,1\na,1,1", "'a' is also on line 2"),
        ("channel,observed,signal\na,1,1\nTotal,1,1", "twice"),
        ("channel,observed,signal\na,1,1\n#mu#mu,1,1", "line 3 may be a row or a comment"),
        ('channel,observed,signal\n"a,1,1', "line 2: this is not valid CSV"),
        ("observed,signal,signal_error\n1,1+-0.1,0.2", "error of its own"),
        ("observed,signal,background_error\n1,1,0.2", "column 'background_error'"),
        ("observed,sideband\n1,1", "go together"),
        ("observed,background,sideband,tau\n1,1,5,5", "the same thing"),
        ("observed,signal,syst:lumi:signal\n1,1,1.05", "would mean 105%"),
        ("observed,signal,syst:lumi:sgnal\n1,1,5%", "did you mean 'signal'"),
        ("observed,background:top,background:top_err\n1,1,1", "unknown column 'background:top_err'"),
        ("observed,signal,background,syst:JES:signal,syst:jes:background\n1,1,1,5%,5%", "differ only in case"),
        ("observed,signal,signal_error\n1,,5%", "the cell is empty"),
        ("3,1\nobserved,signal\n4,1", "line 1 holds numbers"),
        ("1,2\n3,4", "no header"),
        ("observed,signal\n1,1±0.1".encode("cp850"), "line 2"),
        ("observed,signal\n1,1".encode("utf-16-le"), "save the file as UTF-8"),
    ],
)
def test_bad_tables(refusal, text, words):
    assert words in refusal("t.csv", text)


def test_another_number_settles_the_decimal_mark(write):
    model = load(write("t.csv", "observed;signal;background\n1;1,234;0,5"))
    assert [sample.nominal for sample in model.samples] == [1.234, 0.5]


def test_a_curve_is_sorted_and_keeps_its_comments(write):
    path = write("c.csv", "# From a paper\nBR [1e-9];R\n2;0,5\n0;1\n9;0\n")
    curve = read_curve_table(path)
    assert (curve.name, curve.unit, curve.profiled, curve.comments) == ("BR", "1e-9", False, ("From a paper",))
    assert curve.values == (0, 2, 9)
    assert curve.log_likelihood == (0, math.log(0.5), -math.inf)
    assert file_kind(path) == "curve"


@pytest.mark.parametrize("heading", ["-2lnL", "-2 ln L", "-2dlnL", "2NLL", "deltachi2", "−2ΔlnL", "Δχ²", "lnR"])
def test_logarithmic_curves(write, heading):
    curve = read_curve_table(write("c.csv", f"m (GeV),{heading}\n1,0\n2,4"))
    assert (curve.name, curve.unit) == ("m", "GeV")
    assert (curve.log_likelihood, curve.profiled) == (((0, 4), False) if heading == "lnR" else ((0, -2), True))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("mu,R\n0,1\n0.0,2", "line 3: mu = 0 is also on line 2"),
        ("mu,R\n0,1\n1,-2", "line 3: R must not be negative"),
        ("mu,R\n0,0\n1,0", "zero in every row"),
        ("mu,lnR\n0,inf\n1,0", "infinite likelihood"),
        ("mu,R\n0,1", "two or more rows"),
        ("mu,deltaNLL\n0,1\n1,2", "R, lnR or -2lnL"),
    ],
)
def test_bad_curves(refusal, text, words):
    assert words in refusal("c.csv", text, read_curve_table)


@pytest.mark.parametrize("text", ["0,1\n1.5,2", "mu,density\n0,1\n1.5,2", "# x y\n0\t1\n1.5\t2", "x;y\n0;1\n1,5;2"])
def test_two_columns_with_or_without_a_header(write, text):
    assert read_columns(write("p.csv", text)) == ((0, 1.5), (1, 2))


@pytest.mark.parametrize("text", ["0,O.5\n1,2\n2,3", "0,1,2\n1,2,3", "0,1\n1,inf", "0,1\nx,2"])
def test_a_bad_row_is_not_taken_for_a_header(refusal, text):
    assert any(words in refusal("p.csv", text, read_columns) for words in ("line ", "no row of two numbers"))
