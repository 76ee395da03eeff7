"""Each `nuisance edit`, and each liberty of Combine's parser, against a card that says the same thing plainly."""

import json
import math

import numpy as np
import pytest

from bayeslimits.formats import load
from bayeslimits.formats.combine.edits import Edit
from bayeslimits.formats.combine.header import meaningful_lines, read_header
from bayeslimits.formats.combine.parameters import NamedParameters
from bayeslimits.formats.combine.rows import RowTable
from bayeslimits.formats.text.input_file import InputFile
from bayeslimits.models.constraints import Fixed

HEADER = "bin a b+\nobservation 3 7\nbin a a b+ b+\nprocess sig bkg sig bkg\nprocess 0 1 0 1\nrate 1 2 0.5 8\n"
X = "x lnN 1.1 1.2 - 0.9;"
BOTH = math.exp(math.hypot(math.log(1.2), math.log(1.1)))


def written(lines):
    return HEADER + lines.replace(";", "\n").replace("@ ", "nuisance edit ")


def edited_table(text):
    lines = meaningful_lines(text.splitlines())
    table = RowTable(header := read_header(lines))
    parameters = NamedParameters(header)
    for line in lines:
        if line.words[1] == "edit":
            Edit(line, table, parameters, []).apply()
        else:
            table.add(*line.words[:2], line)
    return table


@pytest.mark.parametrize(
    ("lines", "plain"),
    [
        ("@ add bkg * x lnN 0.9/1.2", "x lnN - 0.9/1.2 - 0.9/1.2"),
        (X + "@ add sig b+ x lnN 1.3", "x lnN 1.1 1.2 1.3 0.9"),
        (X + "@ add * a x lnN 1.3 overwrite", "x lnN 1.3 1.3 - 0.9"),
        (X + "@ add * * x lnN 1 overwrite;@ add no * x lnN 2 ifexists", X),
        (X + "@ add bkg a x lnN 1.1 addq", f"x lnN 1.1 {BOTH} - 0.9"),
        (f"x lnU {1 / 1.2} - - -;@ add sig a x lnU {1 / 1.1} addq", f"x lnU {1 / BOTH} - - -"),
        (f"x lnN 1/1.2 {1 / 1.2}/1 - -;@ add * a x lnN 1.1 addq", f"x lnN {1 / 1.1}/{BOTH} {1 / BOTH}/1.1 - -"),
        (X + "xy lnN 2 2 2 2;@ drop b.* a|b+ x", "x lnN 1.1 - - -;xy lnN 2 2 2 2"),
        (X + "@ drop * * .*;y lnN 2 - - -", "y lnN 2 - - -"),
        (X + "@ drop * * typo;@ drop * a typo ifexists", X),
        (X + "@ rename x y;@ rename y z", "z lnN 1.1 1.2 - 0.9"),
        (X + "y lnN 2 - - -;@ rename x y", "y lnN 2.2 1.2 - 0.9"),
        (X + "y lnN - 2 2 2;@ rename * b+ x y", "x lnN 1.1 1.2 - -;y lnN - 2 - 0.9"),
        (X + "y param 0 1;@ rename y x", X + "x param 0 1 [-4,4]"),
        (
            "p param 1 0.1;p rateParam a sig 1;f rateParam a bkg 2*p p;@ rename p q",
            "q param 1 0.1;q rateParam a sig 1;f rateParam a bkg 2*q q",
        ),
        (X + "y1 lnN - 1.1 2 -;@ merge * a x y.", f"x lnN 1.1 {BOTH} - 0.9;y1 lnN - - 2 -"),
        ("x lnN 1.1 1 - 2;@ split * a x u v 1.05 0.8/1.1", "x lnN - - - 2;u lnN 1.05 - - -;v lnN 0.8/1.1 - - -"),
        (X + "@ changepdf x lnU", X.replace("lnN", "lnU")),
        (X + "@ changepdf x trG", f"x trG {math.log(1.1)} {math.log(1.2)} - {math.log(0.9)}"),
        ("x unif -1 2 0.5 - - -;@ changepdf . lnN", f"x lnN {math.exp(0.5)} - - -"),
        ("x shape 1.1 - - -;@ changepdf x shape?", "x lnN 1.1 - - -"),
        ("x lnN 2 0.5 0.8/2 2/0.8;@ flip * * x p2n", "x lnN 0.5 0.5 1.25/0.5 2/0.8"),
        ("x lnN 2 0.5 0.8/2 2/0.8;@ flip * * x n2p", "x lnN 2 2 0.8/2 0.5/1.25"),
        ("x lnN 2 0.5 2 -;@ flip * a x n2p p2n", "x lnN 0.5 2 2 -"),
        (X + "y lnN 2 - - -;@ freeze x", "y lnN 2 - - -"),
        (X + "xk rateParam a bkg 3;@ freeze x.*", X + "xk rateParam a bkg 3 [3,3]"),
        ("x gmN 4 - 0.5 - -;@ freeze x", "k rateParam a bkg 1.25 [1.25,1.25]"),
        ("x param 2 0.1;x rateParam a bkg 7;@ freeze x", "k rateParam a bkg 2 [2,2]"),
        ("x[nofloat] lnN 1.1 1.2 - 0.9", X),
        ("x lnN 1.1 1.5 - -;x lnN - 0.8 - 0.9", X),
        ("x param 0 1 [-2,2];x trG 1 - - -", "x param 0 1 [-1,2];f rateParam a sig 1+x x"),
        ("x param 1 0.1 from a fit;x rateParam a bkg 1", "x param 1 0.1 [0.6,1.4];x rateParam a bkg 1"),
        ("x param 1 0.1 [0, 2] wide;x rateParam a bkg 1", "x param 1 0.1 [0,2];x rateParam a bkg 1"),
        ("x rateParam a bkg 1 [0,9];x extArg 2 [1,3]", "x rateParam a bkg 2 [1,3]"),
        ("r rateParam a * 2 [0,5]", "f rateParam a * @0 r"),
        ("x gmN 0 - 0.5 - -;y lnN - 2 - -", "x gmN 0 - 0.5 - -;y lnN - 2 1 -"),
    ],
)
def test_the_same_likelihood_as_a_plain_card(write, slow_likelihood, lines, plain):
    texts = (written(own).replace("rate 1 2", "rate 1 0") if "gmN 0" in own else written(own) for own in (lines, plain))
    first, second = (load(write("card.txt", text)) for text in texts)
    assert first.constraints == second.constraints
    values = dict(zip(["r", *first.constraints], np.linspace(0.3, 1.4, 9), strict=False))
    assert slow_likelihood(first).expected(values) == pytest.approx(slow_likelihood(second).expected(values), rel=1e-13)


def test_groups_and_freezing_follow_a_renaming_and_edits_switch_off_kmax(write):
    lines = "g group = x;" + X + "@ freeze x;@ rename x y;@ add sig a z lnN 2;g group += z"
    model = load(write("card.txt", "kmax 7\n" + written(lines)))
    assert {n.name: n.groups for n in model.nuisances} == {"y": ("g",), "z": ("g",)}
    assert model.nuisances[0].constraint == Fixed(0)


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (X + "@ drop * * typo", "line 8 does nothing, since no row above matches 'typo'"),
        (X + "xk rateParam a bkg 3;@ freeze x.*", "freezes xk, and therefore not x"),
        ("@ add * * s shape 1", "takes an entry of 1 in s for no effect"),
        (X + "y lnN 2 - - -;@ rename * a x y", "overwrites entries that y already had"),
    ],
)
def test_surprises_get_a_note(write, lines, words):
    assert any(words in note for note in load(write("card.txt", written(lines))).notes)


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("nuisance edit", "unknown edit ''"),
        ("@ remove x", "line 7, 'nuisance': unknown edit 'remove'"),
        (X + "@ drop * x", "write 'nuisance edit drop PROCESS CHANNEL NAME'"),
        (X + "@ drop * a x ifexist", "unknown option 'ifexist'"),
        (X + "@ drop * a y", "no row above matches 'y'"),
        ("@ drop * a x;" + X, "no row above matches 'x'"),
        (X + "@ drop * * *", "not a regular expression"),
        (X + "@ drop b|bkg * x", "write (b|bkg)$"),
        (X + "@ add si * x lnN 2", "no column is of the process 'si'"),
        (X + "@ add sig a x lnN 2", "addq or overwrite"),
        (X + "@ add sig a x lnN 0.9 addq", "pull opposite ways"),
        (X + "@ add sig a x lnU 2 addq", "'x' is of type lnN (line 7)"),
        ("@ add sig a x lnN -2", "must be above zero"),
        ("@ add sig a x gmN 2", "cannot give the numbers"),
        ("x trG 0.1 - - -;@ add sig a x trG 0.2 addq", "only lnN and lnU"),
        ("x trG 0.1 - - -;@ rename x y", "a trG row cannot be renamed"),
        ("k rateParam a bkg 1;@ rename k y", "no row or param line"),
        (X + "k rateParam a bkg 1;@ rename x k", "also used on line 8"),
        (X + "@ rename x r", "signal strength"),
        (X + "p param 1 1;@ rename p x", "on another line"),
        ("p param 1 1;q param 1 2;@ rename p q", "make its param lines agree"),
        (X + "@ merge * * x2 x.*", "would be emptied too"),
        (X + "@ split * * x x y 1.1 1.1", "would be emptied too"),
        (X + "@ changepdf x unif", "cannot give the range"),
        (X + "@ changepdf x shape", "cannot be changed from lnN to shape"),
        ("x lnN 0.9/1.2 - - -;@ changepdf x trG", "trG takes one number"),
        ("x trG 1000 - - -;@ changepdf x lnN", "too large"),
        (X + "@ flip * * x", "p2n"),
        ("x lnU 2 - - -;@ flip * * x p2n", "only lnN rows"),
        (X + "@ freeze y", "no nuisance above matches 'y'"),
        ("f rateParam a bkg @0 r;@ freeze f", "freeze its arguments"),
        ("r rateParam a bkg 1;@ freeze .*", "leaves no limit"),
        (X + "x shape 1 - - -", "one row of type shape?"),
        ("x param 1 0.1 0,5", "expected a range"),
    ],
)
def test_bad_edits(refusal, lines, words):
    assert words in refusal("card.txt", written(lines))


def test_a_renamed_cell_keeps_its_templates():
    table = edited_table(
        written("x shape 1 1 - -;y shape - - 1 -;@ rename sig a x y;@ rename y z;@ add bkg * z shape 2")
    )
    found = {(row.name, position): row.template(position) for row in table.rows for position in row.entries}
    assert found == {("x", 1): "x", ("z", 0): "x", ("z", 2): "y", ("z", 1): "z", ("z", 3): "z"}


def test_the_rows_that_combine_makes_of_a_real_card(data_dir):
    theirs = json.loads((data_dir.parent / "reference/combine_points/edited.json").read_text())
    table = edited_table(InputFile.read(data_dir / theirs["card"]).text())
    processes = [column.name for column in table.header.columns]
    assert [(row.name, row.kind) for row in table.in_effect()] == [(row[0], row[2]) for row in theirs["rows"]]
    for ours, (*_, cells) in zip(table.in_effect(), theirs["rows"], strict=True):
        entries = {process: ours.entries.get(position, 0) for position, process in enumerate(processes)}
        assert entries == pytest.approx(cells["signal_region"], rel=1e-14)
    for name, _, process, old in theirs["renamed"]:
        assert next(row for row in table.rows if row.name == name).template(processes.index(process)) == old
