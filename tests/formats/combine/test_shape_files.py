"""How a shape datacard's templates are found, checked and refused."""

import subprocess
import sys

import numpy as np
import pytest
import uproot
from slow_shape_card import th1, write_root

from bayeslimits.errors import InputError
from bayeslimits.formats import load
from bayeslimits.formats.root_file import RootFile
from bayeslimits.formats.text.input_file import InputFile

SHAPES = "shapes * * in.root $PROCESS $PROCESS_$SYSTEMATIC"
CARD = f"""{SHAPES}
bin c
observation 12
bin c c
process sig bkg
process 0 1
rate 3 10
x shape - 1
"""
OBJECTS = {"sig": [1, 2], "bkg": [6, 4], "bkg_xDown": [5, 4], "bkg_xUp": [7, 5], "data_obs": [7, 5]}
TABLE_CARD = CARD.replace(SHAPES, "shapes * * in.csv $CHANNEL:$PROCESS $CHANNEL:$PROCESS:$SYSTEMATIC")
TABLE = "channel,process,systematic,bin,sum_w,sum_ww\n" + "".join(
    f"c,{name.replace('_x', ',x') if '_x' in name else name + ',nominal'},{j},{x},{x}\n"
    for name, contents in OBJECTS.items()
    for j, x in enumerate(contents)
)


@pytest.fixture
def files(tmp_path):
    """Write in.root, with some objects replaced, or left out if they are None."""

    def files(name="in.root", **changes):
        return write_root(tmp_path / name, {key: x for key, x in (OBJECTS | changes).items() if x is not None})

    files()
    return files


@pytest.fixture
def card(write, files):
    return lambda old="", new="", **options: load(write("card.txt", CARD.replace(old, new)), **options)


def yields(model, name):
    return [sample.nominal for sample in model.samples if sample.name == name]


def noted(model, *words):
    return any(all(word in note for word in words) for note in model.notes)


def test_a_plain_card(card):
    model = card()
    assert [(bin.name, bin.observed) for bin in model.bins] == [("c[0]", 7), ("c[1]", 5)]
    assert yields(model, "sig") + yields(model, "bkg") == pytest.approx([1, 2, 6, 4])
    assert len(model.notes) == 1


def test_the_most_specific_line_wins(write, tmp_path):
    lines = ["shapes sig c in.root both", "shapes * c in.root channel", "shapes sig * in.root process"]
    objects = {"both": [1, 9], "channel": [2, 8], "process": [3, 7], "any": [4, 6]}
    write_root(tmp_path / "in.root", objects)
    rest = "shapes * * in.root any\nbin c\nobservation 10\nbin c\nprocess sig\nprocess 0\nrate 10"
    for first, contents in enumerate(objects.values()):
        assert yields(load(write("card.txt", "\n".join([*lines[first:], rest]))), "sig") == pytest.approx(contents)


@pytest.mark.parametrize(("mass", "text"), [(125, "125"), (125.0, "125"), (125.38, "125.38")])
def test_the_mass_and_keywords_fill_both_names(card, files, mass, text):
    files(f"m{text}_c_2018.root", **{f"sig{text}_2018": [2, 1]})
    line = "shapes sig * m$MASS_$CHANNEL_$ERA.root $PROCESS$MASS_$ERA\nbin c\n"
    model = card("bin c\n", line, mass=mass, keywords={"ERA": "2018", "IDLE": "1"})
    assert yields(model, "sig") == pytest.approx([2, 1])
    assert noted(model, "change nothing: $IDLE.")
    assert not noted(card(mass=mass, partial=True), "change nothing")


def test_rates_and_counts_from_the_templates(card, files):
    files(data_obs=[0.25, 3])
    model = card(
        "12\nbin c c\nprocess sig bkg\nprocess 0 1\nrate 3", "-1\nbin c c\nprocess sig bkg\nprocess 0 1\nrate -1"
    )
    assert yields(model, "sig") == pytest.approx([1, 2])
    assert model.require_counts() == (0.25, 3)
    assert not noted(model, "minus one")


def test_only_the_default_path_scales_to_the_rate(card):
    assert yields(card("3 10\n", "3 10.05\n"), "bkg") == pytest.approx([6.03, 4.02])
    assert yields(card("3 10\n", "3 10.05\n* autoMCStats -1\n"), "bkg") == pytest.approx([6, 4])


def test_a_process_of_rate_zero_is_not_read(card, files):
    files(bkg=None, bkg_xUp=None)
    assert {sample.name for sample in card("3 10", "3 0").samples} == {"sig"}


def test_a_later_statistics_line_replaces_an_earlier_one(card):
    names = [n.name for n in card("x shape - 1", "* autoMCStats 100\nc* autoMCStats 0\nd* autoMCStats 9").nuisances]
    assert names == ["prop_binc_bin0", "prop_binc_bin1"]


def test_a_renamed_row_keeps_its_templates(card):
    assert card("- 1\n", "- 1\nnuisance edit rename x y\n").reach_of("y") == {0, 1}


@pytest.mark.parametrize(
    ("objects", "old", "new", "words"),
    [
        ({"data_obs": [0, 0]}, "", "", "overrule the observation in: c."),
        ({"bkg": [11, -1]}, "", "", "count as empty: c/bkg."),
        ({"bkg": [10, 0], "sig": [3, 0]}, "", "", "no process has any content there"),
        ({"bkg_xUp": th1([7, 5], edges=[0, 1, 10])}, "", "", "edges differ in: c."),
        ({}, "bin c\n", "shapes s* c other.root sig\nbin c\n", "only a bare * is a wildcard: line 2."),
        ({}, "- 1\n", "- 1\nd* autoMCStats 0", "match no channel: line 9."),
        ({}, SHAPES, "shapes * * FAKE", "do nothing in a FAKE channel: x."),
    ],
)
def test_what_combine_accepts_silently_gets_a_note(card, files, objects, old, new, words):
    files(**objects)
    assert noted(card(old, new), words)


def test_the_first_cycle_that_is_listed_is_taken(card, tmp_path):
    write_root(tmp_path / "in.root", [*OBJECTS.items(), ("sig", [2, 1])])
    assert uproot.open(tmp_path / "in.root")["sig"].values().tolist() == [2, 1]
    assert yields(card(), "sig") == pytest.approx([1, 2])
    assert RootFile(InputFile.read(tmp_path / "in.root")).latest("sig") == "sig;2"
    assert noted(card(), "several cycles", ": sig.")
    assert yields(card("bin c\n", "shapes sig c in.root sig;2\nbin c\n"), "sig") == pytest.approx([2, 1])


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "f4", "f8"])
@pytest.mark.parametrize("variances", [None, [0.25, 9]])
def test_each_class_of_histogram(tmp_path, dtype, variances):
    path = write_root(tmp_path / "in.root", {"a/b/h": th1([4, -1], variances, dtype, [1, 2, 5])})
    contents, errors, edges, _ = RootFile(InputFile.read(path)).histogram("a/b/h")
    assert (contents.tolist(), edges.tolist()) == ([4, -1], [1, 2, 5])
    assert errors.tolist() == ([0.5, 3] if variances else [2, 1])


@pytest.mark.parametrize("compression", [None, uproot.ZLIB(4), uproot.LZMA(4), uproot.LZ4(4), uproot.ZSTD(4)])
def test_each_compression(tmp_path, compression):
    with uproot.recreate(tmp_path / "in.root", compression=compression) as file:
        file["h"] = th1([3.5] * 500)
    assert RootFile(InputFile.read(tmp_path / "in.root")).histogram("h").contents.tolist() == [3.5] * 500


def test_real_files_read_as_uproot_reads_them(data_dir):
    checked = 0
    for path in sorted((data_dir / "shapes").rglob("*.root")):
        ours, theirs = RootFile(InputFile.read(path)), uproot.open(path)
        for name in theirs.keys(filter_classname="TH1*")[::7]:
            contents, errors, edges, axis = ours.histogram(name)
            assert contents.tolist() == theirs[name].values().tolist()
            assert np.nan_to_num(errors) == pytest.approx(theirs[name].errors(), rel=1e-6)
            assert edges == pytest.approx(theirs[name].axis().edges())
            assert axis == theirs[name].axis().member("fTitle")
            checked += 1
    assert checked


def test_the_hash_covers_the_templates_and_the_data(card, files):
    files("data.root")
    hashes = []
    for name, objects in [("in.root", {}), ("in.root", {"sig": [2, 1]}), ("data.root", {"data_obs": [5, 7]})]:
        files(name, **objects)
        hashes.append(card("bin c\n", "shapes data_obs c data.root data_obs\nbin c\n").source.sha256)
    assert len(set(hashes)) == 3


def test_a_blind_run_reads_only_the_data_of_channels_without_signal(write, files):
    """The logarithmic signal is exactly zero in one bin, whose count would give the other away through their sum."""
    files(sig=[3, 0], sig_xUp=[4, 0], sig_xDown=[2, 0])
    text = f"{SHAPES}\nshapes data_obs c secret.root data\nbin c control\nobservation secret 12\nbin c c control\n"
    path = write("card.txt", text + "process sig bkg bkg\nprocess 0 1 1\nrate 3 10 10\nx shapeN 1 - -")
    assert [bin.observed for bin in load(path, blind=True).bins] == [None, None, 7, 5]


def test_uproot_is_imported_only_for_root_files(write):
    write("in.csv", TABLE)
    code = f"import sys, bayeslimits; bayeslimits.load({str(write('card.txt', TABLE_CARD))!r}); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "bayeslimits.formats.root_file" in modules
    assert "uproot" not in modules


@pytest.mark.parametrize(
    ("objects", "name", "words"),
    [
        ({"bkg": None}, "bkg", "no such histogram"),
        ({"bkg_xDown": None, "bkg_xdown": [5, 4]}, "bkg_xDown", "did you mean 'bkg_xdown'"),
        ({"data_obs": None}, "data_obs", "no such histogram"),
        (
            {"bkg": [6, 3, 1]},
            "bkg",
            "its number of bins is 3, but the channel's first template (line 1, 'sig' in 'in.root') has 2",
        ),
        ({"bkg_xUp": [12]}, "bkg_xUp", "its number of bins is 1"),
        ({"data_obs": [4, 4, 4]}, "data_obs", "its number of bins is 3"),
        ({"bkg": [6, 4.11]}, "bkg", "add up to 10.11, but the rate of 'bkg' in 'c' on line 7 is 10"),
        ({"bkg": [0, 0]}, "bkg", "give it the rate 0 on line 7"),
        ({"bkg": [1, -11]}, "bkg", "must be above zero"),
        ({"bkg_xUp": [0, 0]}, "bkg_xUp", "a variation's sum must be above zero"),
        ({"bkg": [6, np.nan]}, "bkg", "bin 2 holds nan"),
        ({"bkg": [6, 1e300]}, "bkg", "too large for single precision"),
        ({"data_obs": [7, 5.1]}, "data_obs", "add up to 12.1, but the observation in 'c' on line 3 is 12"),
        ({"data_obs": [13, -1]}, "data_obs", "cannot be negative"),
        ({"bkg": np.histogram2d([1.0], [1.0])}, "bkg", "this is a TH2D"),
        ({"bkg": "words"}, "bkg", "this is a TObjString"),
    ],
)
def test_bad_histograms(refusal, files, objects, name, words):
    files(**objects)
    message = refusal("card.txt", CARD)
    assert f"line 1, {name!r} in 'in.root': " in message
    assert words in message


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("in.root", "out.root", "line 1, 'sig' in 'out.root': the file 'out.root' is missing"),
        ("root $PROCESS ", "root dir/$PROCESS ", "line 1, 'dir/sig' in 'in.root': the file has no such histogram"),
        (
            "root $PROCESS ",
            "root w:$PROCESS ",
            "line 1, 'w:sig' in 'in.root': a name with a colon is an object in a RooW",
        ),
        (
            "root $PROCESS ",
            "root $PROCESS$MASS ",
            "line 1, 'sig$MASS' in 'in.root': $MASS has no value; give it with --mass",
        ),
        ("in.root", "in_$ERA.root", "'sig' in 'in_$ERA.root': $ERA has no value; give it with --keyword ERA=VALUE"),
        ("in.root", "in.pkl", "line 1, 'sig' in 'in.pkl': the file is a pickle"),
        ("in.root", "in.h5:/key", "the file is HDF5"),
        ("in.root", "in.parquet", "the file is Parquet"),
        (" $PROCESS_$SYSTEMATIC", "", "line 8, 'x': line 1: 'xDown' of 'bkg' in 'c' is needed"),
        (" $PROCESS $PROCESS_$SYSTEMATIC", "", "line 1: write 'shapes PROCESS"),
        ("bin c\n", f"{SHAPES}\nbin c\n", "line 2: line 1 already has the shapes of * *"),
        ("shapes * *", "shapes sig *", "no 'shapes' line covers 'bkg' in 'c'"),
        ("bin c\n", "shapes bkg c FAKE\nbin c\n", "line 2: 'bkg' is FAKE in 'c'"),
        ("3 10", "3 -10", "the rate of 'bkg' in 'c' on line 7 is -10"),
        ("observation 12", "observation 0", "on line 3 is 0"),
        ("observation 12\n", "", "there is no 'observation' line"),
        (
            "- 1\n",
            "- 1\ny shapeN? - 1.1",
            "line 9, 'y': 'bkg' in 'c' is morphed as shapeN? here and as shape on line 8",
        ),
        ("shape - 1", "shape? - 0.9/1.1", "one scale and not a pair"),
        ("shape - 1", "shape - -1", "must not be negative"),
        ("shape - 1", "shapeL - 1", "'shapeL' is not supported"),
        ("- 1\n", "- 1\nd autoMCStats 0", "line 9, 'd': unknown channel 'd'"),
        ("- 1\n", "- 1\nc autoMCStats", "write 'CHANNEL autoMCStats THRESHOLD'"),
        ("- 1\n", "- 1\nc autoMCStats 0 yes", "INCLUDE_SIGNAL must be 0 or 1"),
        ("- 1\n", "- 1\nc autoMCStats 0 0 3", "HIST_MODE must be 1 or 2"),
    ],
)
def test_bad_cards(refusal, files, old, new, words):
    assert words in refusal("card.txt", CARD.replace(old, new))


def test_a_faulty_error_matters_only_to_the_statistics(card, files):
    files(bkg=th1([6, 4], [1, -1]))
    assert yields(card(), "bkg") == pytest.approx([6, 4])
    with pytest.raises(InputError, match=r"line 1, 'bkg' in 'in.root': autoMCStats needs the error of bin 1"):
        card("- 1\n", "- 1\nc autoMCStats 0")


def test_a_damaged_file_is_refused_or_read_right(card, tmp_path):
    whole, good, refusals = (tmp_path / "in.root").read_bytes(), card(), set()
    ends = range(0, len(whole), len(whole) // 60)
    for content in [*(whole[:end] for end in ends), *(whole[:end] + bytes(40) + whole[end + 40 :] for end in ends)]:
        (tmp_path / "in.root").write_bytes(content)
        try:
            assert card() == good
        except InputError as error:
            refusals.add(str(error).partition(" in 'in.root': ")[2].partition(";")[0])
    assert {"the ROOT file is damaged or cut short", "this is not a ROOT file"} <= refusals
    assert "" not in refusals


def test_a_table_gives_the_same_model_as_histograms(card, write):
    write("in.csv", TABLE)
    assert load(write("table.txt", TABLE_CARD)) == card()


def test_a_tables_headings_may_be_in_any_case(card, write):
    write("in.csv", TABLE.replace("sum_w,sum_ww", "SUM_W,Sum_WW"))
    assert load(write("table.txt", TABLE_CARD)) == card()


def test_a_tables_own_keys_and_columns(write):
    rows = "mass;process;kind;bin;variance;events\n125.0;sig;a;0;9;1,5\n125.0;sig;a;1;9;1,5\n"
    write("other.csv", rows + "130;sig;a;0;9;1\n130;sig;a;1;9;2\n")
    write("in.csv", TABLE)
    path = write("card.txt", "shapes sig c other.csv $MASS:$PROCESS:a,events:variance\n" + TABLE_CARD)
    assert yields(load(path, mass=125), "sig") == pytest.approx([1.5, 1.5])
    assert yields(load(path, mass=130), "sig") == pytest.approx([1, 2])


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("xUp", "xup", "'c:bkg:xUp' in 'in.csv': the table has no such rows: unknown systematic 'xUp'; did you mean"),
        ("c,sig", "c,signal", "'c:sig' in 'in.csv': the table has no such rows: unknown process 'sig'"),
        ("sum_ww", "variance", "last two columns, and those are sum_w and variance, not sum_ww"),
        ("1,2,2", "1,two,2", "'c:sig' in 'in.csv': line 3: sum_w must be a number"),
        ("1,2,2", "0,2,2", "the bin '0' appears 2 times"),
        ("xUp,0,7,7\nc,bkg,xUp,1", "xUp,1,7,7\nc,bkg,xUp,0", "from line 8: their bins are in another order"),
        ("\nc,", "\nera,c,", "line 2: the row has 7 cells"),
        ("channel,process,systematic,bin,sum_w,sum_ww\n", "", "needs a header"),
    ],
)
def test_bad_tables(refusal, write, old, new, words):
    write("in.csv", TABLE.replace(old, new))
    assert words in refusal("card.txt", TABLE_CARD)


def test_a_table_has_no_fallback_and_needs_all_its_keys(refusal, write):
    write("in.csv", TABLE)
    assert "unknown systematic 'yDown'" in refusal("card.txt", TABLE_CARD + "y shape? - 1.1")
    assert "one value for each column before the bin's" in refusal("card.txt", TABLE_CARD.replace("$CHANNEL:", ""))
