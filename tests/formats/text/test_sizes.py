"""Errors typed where factors belong."""

import re
from pathlib import Path

import pytest

from bayeslimits.formats import load

ANALYSIS = "channels: {a: {observed: 3, signal: 1}}\nsystematics: {x: {size: %s, affects: a/signal}}"
TABLE = "observed,signal,syst:x:signal\n3,1,%s"
CARD = (Path(__file__).parents[2] / "cases" / "negative-rate.txt").read_text()
FORMS = [("a.yaml", ANALYSIS, "{{down: {}, up: {}}}"), ("a.csv", TABLE, "{}/{}")]


def factors(path):
    (effect,) = load(path).effects
    return effect.down + effect.up


@pytest.mark.parametrize(("name", "file", "form"), FORMS)
@pytest.mark.parametrize("typed", [(0.05, 0.08), (5, 8), (95, 108)])
def test_a_slip_is_questioned_and_both_answers_work(write, refusal, name, file, form, typed):
    message = refusal(name, file % form.format(*typed))
    likely, literal = re.search(r"probably mean (.*)\. If you do mean these factors, write (.*)", message).groups()
    assert factors(write(name, file % likely)) == pytest.approx((0.95, 1.08))
    assert factors(write(name, file % literal)) == pytest.approx(typed)


@pytest.mark.parametrize(("name", "file", "form"), FORMS)
@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (("-5%", "8%"), (0.95, 1.08)),
        (("+5%", "−8%"), (1.05, 0.92)),
        (("+5%", "+8%"), (1.05, 1.08)),
        ((0.6, 0.7), (0.6, 0.7)),
        ((2, 2.5), (2, 2.5)),
        ((0.1, 10), (0.1, 10)),
    ],
)
def test_plain_pairs_are_read(write, name, file, form, typed, meant):
    assert factors(write(name, file % form.format(*typed))) == pytest.approx(meant)


@pytest.mark.parametrize(("name", "file", "form"), FORMS)
@pytest.mark.parametrize("typed", [("5%", "8%"), ("95%", "108%"), (-0.05, 0.08), ("-5%", 1.08)])
def test_ambiguous_pairs_are_refused(refusal, name, file, form, typed):
    assert form.format("-5%", "+8%") in refusal(name, file % form.format(*typed))


@pytest.mark.parametrize(
    ("entries", "doubted"), [("0.05 -", True), ("0.05/0.08 0.1", True), ("0.05 1.1", False), ("0.3/3 -", False)]
)
def test_a_datacard_is_read_as_combine_reads_it_but_a_slip_is_named(write, entries, doubted):
    notes = load(write("c.txt", f"{CARD}lumi lnN {entries}")).notes
    assert any("read as factors: lumi." in note for note in notes) == doubted
