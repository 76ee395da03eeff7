import csv
import io
import math

import numpy as np
import pytest

import bayeslimits as bl
from bayeslimits import reporting
from bayeslimits._core import notebook
from bayeslimits.reporting.report.methods_paragraph import methods_paragraph
from bayeslimits.reporting.text.digits import Digits
from bayeslimits.reporting.text.latex_labels import SYMBOLS, WITH_ARGUMENT, symbol_latex
from bayeslimits.reporting.text.prose import Number, as_text
from bayeslimits.reporting.text.quoting import level_name


def test_a_limit_is_never_rounded_to_look_stronger():
    rng = np.random.default_rng(1)
    for exponent in rng.uniform(-45, 12, 300):
        width = 10.0**exponent
        value, digits = width * rng.normal(0, 3), Digits(width, width * 10 ** rng.uniform(-9, -2), quoted=True)
        lower, upper = float(digits.number(value, "lower")), float(digits.number(value, "upper"))
        assert lower <= value <= upper <= lower + 0.101 * width


def test_the_table_of_limits_rounds_outwards():
    (table,) = reporting.tables_of(reporting.summarise(bl.fit(bl.Poisson(0), levels=[0.9])))
    # The exact figures are 2.3026, 0.1054, [0.0513, 2.9957] and [0, 2.3026].
    assert list(csv.reader(io.StringIO(table.to_csv())))[1] == [
        "flat",
        "90%",
        "2.31",
        "0.10",
        "[0.051, 3.00]",
        "[0, 2.31]",
    ]


def test_each_medium_keeps_text_as_text_and_numbers_as_numbers():
    rows = (("=1+1", Number("-1.5e-9")), ("a_b|<i>", Number("-")), ("1e5", Number("+3%")))
    table = reporting.Table("t", "", ("@name", "x"), rows)
    assert table.to_csv() == '"\'@name","x"\n"\'=1+1","-1.5e-9"\n"a_b|<i>",""\n"1e5","3%"\n'
    assert r"| a\_b\|\<i\> | - |" in table.to_markdown()
    assert "a_b|&lt;i&gt;" in table.to_html() and "−1.5×10<sup>−9</sup>" in table.to_html()
    assert r"\ensuremath{-1.5\times10^{-9}}" in table.to_latex() and r"1e5 & \ensuremath{+3\%}" in table.to_latex()


@pytest.mark.parametrize(
    ("level", "name"), [(0.9, "Ninety"), (0.95, "NinetyFive"), (0.997, "NinetyNinePointSeven"), (0.68, "SixtyEight")]
)
def test_levels_have_names_without_digits(level, name):
    assert level_name(level) == name


@pytest.mark.parametrize(
    "label", [r"$\mathbin x$", r"$\AA$", "$a # b$", r"$\sqrt[3]{x}$", r"$\genfrac{(}{)}{1}{0}{a}{b}$"]
)
def test_a_label_with_anything_unknown_never_reaches_latex(label):
    try:
        assert symbol_latex(bl.Parameter("name", label=label)) == "name"
    except bl.InputError as error:
        assert "does not parse" in str(error)


def test_every_label_that_is_let_through_compiles(compile_latex, tmp_path):
    labels = [f"$a_{{{name} x}}{name} y$" for name in sorted(SYMBOLS)]
    labels += [f"$x_{name}{{A}}^2$" for name in sorted(WITH_ARGUMENT)]
    labels += [r"$\bar\nu_\mu'$", r"$x^2'$", r"$\left(\frac{a}{b}\right.$", r"\input{x} 5% $\text{a_b & c}$", r"\$ $μ$"]
    written = [symbol_latex(bl.Parameter("fallback", label=label)) for label in labels]
    assert "fallback" not in written
    body = "\n\n".join(written)
    document = rf"\documentclass{{article}}\usepackage{{amsmath,amssymb}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "labels.tex").write_text(document)
    text = compile_latex(tmp_path / "labels.tex")[0]
    assert r"\input{x} 5%" in text
    assert "a_b" in text


@pytest.mark.parametrize(
    ("model", "prior", "said", "unsaid"),
    [
        (bl.Poisson(3), "flat", ["observed count, 3.", "No nuisance", "is flat"], ["background", "integrated out"]),
        (
            bl.Poisson(3, bl.Sideband(4, 2), bl.Normal(1, 0.1, lower=0.5)),
            "log-flat:0.1,50",
            ["2 nuisance", "truncated Gaussian", "N + 1", "quadrature", "logarithm", "at least 0.1 and at most 50"],
            ["lognormal", "sampling"],
        ),
        (bl.Gaussian(-1, 0.9, 1.1), "flat", ["split normal", "0.9 above it and 1.1 below", "all values"], ["Poisson"]),
        (
            bl.Gaussian(2.8, 0.6, parameter=bl.Parameter("N", 3, integer=True)),
            "flat",
            ["whole", "summation"],
            ["split"],
        ),
        (bl.Measurements([1, 2], [1, 1], sceptical=True), "flat", ["2 independent", "shape 1.3"], ["Poisson"]),
    ],
)
def test_the_methods_paragraph_is_of_this_very_model(model, prior, said, unsaid):
    text = as_text(methods_paragraph(bl.fit(model).posterior(prior)))
    assert [words for words in said if words not in text] == []
    assert [words for words in unsaid if words in text] == []


def test_notebook_displays_give_the_answer_and_escape_names():
    model = bl.Poisson(0, parameter=bl.Parameter("<b>"), title="<script>")
    likelihood = bl.fit(model)
    shown = {
        "Poisson counts": model,
        "sensitivity bound": likelihood,
        f"{math.ceil(100 * math.log(10)) / 100}": likelihood.posterior(),
        "Shortest": reporting.summarise(likelihood),
        "depends strongly": bl.studies.prior_sensitivity(likelihood),
        "power -0.5": bl.priors.InverseSqrt(),
    }
    for words, thing in shown.items():
        html = notebook.html_of(thing)
        assert words in html and "<b>" not in html and "<script>" not in html
