"""Each number in the terminal and in the macros lies within its last digit of the JSON, on hard models."""

import json
import re
from dataclasses import replace
from decimal import Decimal

import pytest
from hard_models import KINDS, draw
from report_files import macros_of

import bayeslimits as bl
from bayeslimits.cli import main

NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e-?\d+)?")
LEVELS = {"90%": (0.9, "Ninety"), "95%": (0.95, "NinetyFive")}
KEYS = {"Upper limit": "upper_limit", "Lower limit": "lower_limit", "Central": "central", "Shortest": "shortest_pieces"}
SKIPPED = [
    word
    for key in ["priors", "classical", "coverage", "expected", "impacts", "fit", "draws"]
    for word in ("--skip", key)
]
QUICK = [(kind, 0) for kind in ("huge-counts", "mirror", "squared")]
ALL = [pytest.param(kind, 1, marks=pytest.mark.slow) for kind in KINDS]


def flat(value):
    return [x for part in value for x in flat(part)] if isinstance(value, list) else [] if value is None else [value]


def last_digit(text, scale):
    """A bare zero is held against the posterior's scale. Up to two zeros may only fill the places of a whole number."""
    if text == "0":
        return min(1.0, 1e-2 * scale)
    filling = min(2, len(text) - len(text.rstrip("0"))) if re.fullmatch(r"-?\d+", text) else 0
    return 10.0 ** (Decimal(text).as_tuple().exponent + filling)


def check(text, value, scale, sides=None):
    """`sides` has +1 for each number that must be rounded up, and -1 for down. Without it they go to the nearest."""
    printed, values = NUMBER.findall(text), flat(value)
    assert len(printed) == len(values), (text, value)
    for place, (own, exact) in enumerate(zip(printed, values, strict=True)):
        digit, slack = last_digit(own, scale), 1e-11 * abs(exact)
        assert abs(float(own) - exact) <= (digit if sides else digit / 2) + slack, (text, value)
        assert not sides or sides[place % len(sides)] * (float(own) - exact) >= -slack, (text, value)
    return len(printed)


def scale_of(row):
    return max(flat(row["shortest"] or row["central"])) - min(flat(row["shortest"] or row["central"])) or 1.0


def check_terminal(text, rows):
    seen = 0
    for heading, block in re.findall(r"(?ms)^(Credible intervals|The same) for .*?\n(Level .*?\nmode [^\n]*)", text):
        header, _, *lines, moments = block.splitlines()
        own = {cl: row if heading == "Credible intervals" else row["variables"]["T"] for cl, row in rows.items()}
        for cells in (re.split(r" {2,}", line.strip()) for line in lines if "ArviZ" not in line):
            row = own[LEVELS[cells[0]][0]]
            for title, cell in zip(re.split(r" {2,}", header.strip())[1:], cells[1:], strict=True):
                if title != "Error":
                    seen += check(cell, row[KEYS.get(title, "symmetric")], scale_of(row))
        for name, cell in (part.split() for part in moments.split(", ")):
            seen += check(cell, own[0.9][name], scale_of(own[0.9]))
    return seen


def check_macros(macros, rows, bounds):
    """Every macro that is a figure of the posterior or of the likelihood."""
    seen, sides = 0, {"Upper limit": [1], "Lower limit": [-1], "Central": [-1, 1], "Shortest": [-1, 1]}
    for end in ("", "VariableOne")[: 1 + bool(rows[0.9]["variables"])]:
        own = {cl: row["variables"]["T"] if end else row for cl, row in rows.items()}
        for cl, level in LEVELS.values():
            for title, key in KEYS.items():
                text = macros.get(title.title().replace(" ", "") + level + end, "")
                seen += check(text, own[cl][key], scale_of(own[cl]), sides[title])
        if f"Limit{end}" in macros:
            assert macros[f"Limit{end}"] in (macros.get(f"UpperLimitNinety{end}"), macros.get(f"LowerLimitNinety{end}"))
        assert macros.get(f"Interval{end}") in (None, macros.get(f"ShortestNinety{end}"))
        for name in (name for name in ("Mean", "Sd") if name + end in macros):
            seen += check(macros[name + end], own[0.9][name.lower()], own[0.9]["sd"] * 100)
    for name, key, side in (("Upper", "above", 1), ("Lower", "below", -1)):
        if text := macros.get(f"SensitivityBound{name}"):
            seen += check(text, bounds[key], scale_of(rows[0.9]), [side])
    return seen


@pytest.mark.parametrize(("kind", "seed"), QUICK + ALL)
def test_printed_numbers_are_those_of_the_json(kind, seed, tmp_path, capsys):
    case, saved = draw(seed, kind), str(tmp_path / "result.nc")
    model = bl.from_pymc(case.source(), "x") if case.format == "pymc" else bl.load(case.write(tmp_path))
    try:
        likelihood = bl.fit(model, priors=[case.prior], levels=list(LEVELS))
        likelihood.posterior().summary(0.95)
    except bl.NoAnswerError as error:
        pytest.skip(f"this model is refused, so nothing is printed: {error}")
    if likelihood.parameter.lower >= 0 and not likelihood.parameter.integer:
        quoted = replace(likelihood.parameter, variables=(bl.Variable("T", -1, scale=1e27),))
        likelihood = likelihood.with_settings(replace(likelihood.model, parameter=quoted))
    likelihood.save(saved)

    def printed(*arguments):
        assert main(arguments) == 0
        return capsys.readouterr().out

    found = json.loads(printed("run", saved, "--json"))
    rows, bounds = {row["cl"]: row for row in found["results"]}, found["likelihood"]["sensitivity_bounds"][1]
    assert check_terminal(printed("run", saved), rows) >= 10
    printed("report", saved, "--out", str(tmp_path / "report"), *SKIPPED)
    assert check_macros(macros_of(tmp_path / "report"), rows, bounds) >= 8


@pytest.mark.parametrize(("kind", "seed"), [("mirror", 0), ("plain", 0), ("negative-yield", 0)])
@pytest.mark.slow
def test_the_studies_print_the_numbers_of_their_json(kind, seed, tmp_path, capsys):
    def printed(command, *options):
        assert main([command, str(path), "--cl", "0.9", *options]) == 0
        return capsys.readouterr().out

    def cells(text, first):
        return [own for line in text.splitlines() if (own := re.split(r" {2,}", line.strip()))[0] == first]

    path = draw(seed, kind).write(tmp_path)
    text, rows = printed("priors"), json.loads(printed("priors", "--json"))["results"]
    for row in (row for row in rows[1:] if row["central"] and not row["reason"]):
        (_, limit, shift, central, *_), *_ = cells(text, row["prior"])
        check(f"{limit} {central}", [row["upper_limit"], row["central"]], scale_of(rows[0]))
        check(shift, 100 * row["shift"], 100.0)
    (row,) = json.loads(printed("expected", "--json"))["results"]
    (own,) = cells(printed("expected"), "flat")
    assert check(" ".join(own[2:]), [row["expected"], row["observed"]], scale_of(rows[0])) == 6
    if (
        "expected"
        not in json.loads(printed("report", "--out", str(tmp_path / "out"), "--json", "--skip", "coverage"))["missing"]
    ):
        macros, bands = macros_of(tmp_path / "out"), ("MinusTwo", "MinusOne", "Median", "PlusOne", "PlusTwo")
        check(" ".join(macros[f"Expected{band}Ninety"] for band in bands), row["expected"], scale_of(rows[0]), [1])


@pytest.mark.parametrize(("text", "value", "sides"), [("2e26", 2.6e26, None), ("1.34", 1.341, [1]), ("0", 0.4, None)])
def test_the_check_sees_a_wrong_digit(text, value, sides):
    with pytest.raises(AssertionError):
        check(text, value, 1.0, sides)
