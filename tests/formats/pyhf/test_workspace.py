import json
import math
import pickle

import jsonpatch
import numpy as np
import pyhf
import pytest
from published_workspaces import WORKSPACES
from random_workspace import random_workspace
from slow_likelihood import SlowLikelihood

from bayeslimits.errors import InputError
from bayeslimits.formats import load, load_points
from bayeslimits.models.constraints import Fixed, Free, Normal

pytestmark = pytest.mark.filterwarnings("ignore:.*RefResolver:DeprecationWarning")


def assert_agrees_with_pyhf(model, tree, measurement=None):
    workspace = pyhf.Workspace(tree, validate=False)
    theirs, ours = workspace.model(measurement_name=measurement, validate=False), SlowLikelihood(model)
    config, data = theirs.config, workspace.data(theirs)
    names, start, fixed = config.par_names, np.array(config.suggested_init()), np.array(config.suggested_fixed())
    bounds = np.array(config.suggested_bounds())
    constraints = {nuisance.name: nuisance.constraint for nuisance in model.nuisances}
    assert {*constraints, model.parameter.name} == set(names)
    for name, value, is_fixed, (lower, upper) in zip(names, start, fixed, bounds, strict=True):
        if name in constraints:
            found = constraints[name]
            assert (found.lower, found.upper) == ((value, value) if is_fixed else (lower, upper))
    rng, pairs = np.random.default_rng(1), []
    # Wide points reach the extrapolations; narrow ones keep every count positive, so that the density exists.
    for width in (1.5, 0.1, 0.2, 0.3):
        steps = width * np.where(start == 0, 1, 0.1) * rng.normal(size=len(names))
        point = np.where(fixed, start, np.clip(start + steps, *bounds.T))
        values, expected = dict(zip(names, point, strict=True)), theirs.expected_actualdata(point)
        assert ours.expected(values) == pytest.approx(expected, rel=1e-9, abs=1e-12)
        if expected.min() > 0:
            pairs.append((ours.log_density(values), theirs.logpdf(point, data)[0]))
    assert len(pairs) >= 2
    constant = pairs[-1][0] - pairs[-1][1]
    for mine, pyhfs in pairs:
        assert mine == pytest.approx(pyhfs + constant, rel=1e-14, abs=1e-9)


@pytest.mark.parametrize("seed", range(30))
def test_random_workspaces_agree_with_pyhf(write, seed):
    tree = random_workspace(seed)
    assert_agrees_with_pyhf(load(write("w.json", tree)), tree)


@pytest.mark.parametrize("name", WORKSPACES)
def test_real_workspaces_agree_with_pyhf(data_dir, name):
    path = data_dir / "pyhf" / f"{name}.json"
    tree = json.loads(path.read_text())
    for measurement in tree["measurements"]:
        assert_agrees_with_pyhf(load(path, measurement=measurement["name"]), tree, measurement["name"])


def test_a_real_patch(data_dir):
    stem = data_dir / "pyhf" / "atlas_3l_erjr"
    model = load(f"{stem}_bkgonly.json", patchset=f"{stem}_patchset.json", patch="ERJR_300p0_100p0")
    assert_agrees_with_pyhf(model, json.loads(stem.with_name(f"{stem.name}_300_100.json").read_text()))


@pytest.fixture
def tree(examples_dir):
    return json.loads((examples_dir / "workspace.json").read_text())


def test_a_staterror_across_channels_is_numbered_as_in_pyhf(write, tree):
    tree["channels"][0]["samples"][0]["modifiers"].append({"name": "simulation", "type": "staterror", "data": [7]})
    tree["channels"].reverse()
    assert_agrees_with_pyhf(load(write("w.json", tree)), tree)


def test_a_signal_strength_loses_its_bounds(write, tree):
    model = load(write("w.json", tree))
    assert [bin.name for bin in model.bins] == ["control", "search[0]", "search[1]"]
    assert model.is_linear
    assert (model.parameter.lower, model.parameter.upper) == (0, math.inf)
    assert any("[0, 10], are not used" in note for note in model.notes)
    assert {n.name: n.groups for n in model.nuisances}["jet_energy"] == ("histosys", "normsys")


def test_any_other_parameter_keeps_its_bounds_and_constraint(write, tree):
    model = load(write("w.json", tree), poi="jet_energy")
    assert (model.parameter.lower, model.parameter.upper, model.parameter_constraint) == (-5, 5, Normal(0, 1, -5, 5))
    assert {n.name: n.constraint for n in model.nuisances}["mu"] == Free(1, 0, 10)
    assert_agrees_with_pyhf(model, tree)


def test_the_first_measurement_is_the_default(write, tree):
    config = tree["measurements"][0]["config"]
    fixed = config | {"parameters": [*config["parameters"], {"name": "top_scale", "fixed": True, "inits": [1.1]}]}
    tree["measurements"].append({"name": "fixed", "config": fixed})
    first, second = load(write("w.json", tree)), load(write("w.json", tree), measurement="fixed")
    assert any("also has fixed" in note for note in first.notes)
    assert (first.nuisances[0].constraint, second.nuisances[0].constraint) == (Free(1, 0, 10), Fixed(1.1))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"lo": 0.94', '"lo": 0', "channel 'search': sample 'signal': normsys 'jet_energy': the factor 'lo'"),
        ('"lo": 0.94', '"lo": NaN', "channels[1].samples[0].modifiers[2].data.lo: NaN is not allowed"),
        ('"lo": 0.94', '"lo": 1e999', "must be finite"),
        ('"lo": 0.94', '"lo": "0.94"', "modifiers[2].data.lo: pyhf's schema asks for 'number' here, not '0.94'"),
        ('"lo": 0.94', '"lo": 0.9, "lo": 0.94', "the key 'lo' appears 2 times"),
        ('"lo": 0.94, ', "", "the key 'lo' is missing"),
        ('"lo": 0.94', '"lo": 0.94,', "line 1, column"),
        ('"normsys"', '"normsis"', "unknown modifier type 'normsis'; did you mean 'normsys'"),
        ('"version"', '"versoin"', "did you mean 'version'"),
        ("[17.2, 3.9]", "[17.2]", "lo_data must be a list of 2 entries, but has 1"),
        ("[24, 5]", "[24]", "the observed data of 'search' must be a list of 2"),
        ("[24, 5]", "[24, -5]", "the observation in 'search[1]' must not be negative, but is -5"),
        ("[24, 5]", "[24, NaN]", "must be a number"),
        ('"control", "data"', '"other", "data"', "none for the channel control"),
        ('"fakes"', '"top"', "the sample 'top' appears 2 times"),
        ('"fake_rate"', '"simulation"', "also used for a staterror"),
        ('"sigmas": [0.02], ', "", "lumi 'lumi': the measurement must give its sigmas"),
        ('"parameters": [', '"parameters": [{"name": "jet_energy", "sigmas": [2]}, ', "takes no 'sigmas'"),
        ('"poi": "mu"', '"poi": "mu_SIG"', "--patchset FILE --patch NAME"),
        ('"poi": "mu"', '"poi": "fake_rate"', "'fake_rate[0]'"),
        ('"1.0.0"', "[" * 100 + "]" * 100, "nested levels"),
        ('"1.0.0"', "[" * 500_000, "nested levels"),
    ],
    ids=lambda value: value[:24],
)
def test_bad_workspaces(refusal, tree, old, new, words):
    assert words in refusal("w.json", json.dumps(tree).replace(old, new))


@pytest.fixture
def patched(write, tree):
    """A background-only workspace, and a patchset whose first patch restores the signal."""
    signal = tree["channels"][1]["samples"].pop(0)
    operations = {
        "m100": [{"op": "add", "path": "/channels/1/samples/0", "value": signal}],
        "m200": [{"op": "add", "path": "/channels/1/samples/0", "value": signal | {"data": [1, 2]}}],
        "astray": [{"op": "add", "path": "/channels/7/samples/0", "value": signal}],
        "doubling": [{"op": "copy", "from": "/channels", "path": "/channels/0"}] * 60,
    }
    metadata = {
        "description": "",
        "references": {"hepdata": "ins0000000"},
        "digests": {"sha256": pyhf.utils.digest(tree)},
        "labels": ["mass"],
    }
    patches = [
        {"metadata": {"name": name, "values": [100 * number]}, "patch": patch}
        for number, (name, patch) in enumerate(operations.items(), 1)
    ]
    return write("bkg.json", tree), write(
        "patches.json", {"metadata": metadata, "patches": patches, "version": "1.0.0"}
    )


def test_a_patch_completes_the_workspace(patched, examples_dir):
    workspace, patchset = patched
    first, second = (load(workspace, patchset=patchset, patch=name) for name in ("m100", "m200"))
    whole = load(examples_dir / "workspace.json")
    assert (first.samples, first.nuisances, first.effects) == (whole.samples, whole.nuisances, whole.effects)
    assert first.source.sha256 != second.source.sha256


@pytest.mark.parametrize(
    ("patch", "words"),
    [(None, "m100, m200"), ("m10", "did you mean 'm100'"), ("astray", "does not fit"), ("doubling", "copied values")],
)
def test_bad_patches(patched, monkeypatch, patch, words):
    monkeypatch.setattr("bayeslimits.formats.pyhf.patchset.MAX_VALUES", 10_000)
    with pytest.raises(InputError, match=words):
        load(patched[0], patchset=patched[1], patch=patch)


@pytest.fixture
def plain(write, tree):
    """A workspace without its signal, the patch that restores it, and one that then doubles its first bin."""
    channel, position = next(
        (c, s)
        for c, channel in enumerate(tree["channels"])
        for s, sample in enumerate(channel["samples"])
        if sample["name"] == "signal"
    )
    place, signal = f"/channels/{channel}/samples/{position}", tree["channels"][channel]["samples"].pop(position)
    adding = [{"op": "add", "path": place, "value": signal}]
    doubling = [{"op": "replace", "path": f"{place}/data/0", "value": 2 * signal["data"][0]}]
    return write("b.json", tree), write("add.json", json.dumps(adding)), write("double.json", json.dumps(doubling))


def test_plain_patches_apply_in_order(plain):
    workspace, *patches = plain
    expected = json.loads(workspace.read_text())
    for patch in patches:
        expected = jsonpatch.apply_patch(expected, patch.read_text())
    once, twice = load(workspace, patch=patches[0]), load(workspace, patch=patches)
    assert_agrees_with_pyhf(twice, expected)
    assert once.samples != twice.samples and once.source.sha256 != twice.source.sha256
    (point,) = pickle.loads(pickle.dumps(load_points(workspace, patch=patches)))
    assert point.model() == twice


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"patches": []}', "this is a patchset"),
        ('{"op": "remove", "path": "/version"}', "a list of operations"),
        ('[{"op": "add", "path": "/a"}]', "with a 'value'"),
        ('[{"op": "remove"}]', "'path' is missing"),
        ("[3]", r"\[0\]"),
        ('[{"op": "add", "path": "/a", "value": NaN}]', "NaN is not allowed"),
        ('[{"op": "remove", "path": "/channels/9"}]', "does not fit"),
        ('[{"op": "remove", "path": "channels"}]', "does not fit"),
        ('[{"op": "test", "path": "/version", "value": "2"}]', "made for another workspace"),
    ],
)
def test_bad_plain_patches(plain, write, content, words):
    with pytest.raises(InputError, match=f"bad.json.*{words}"):
        load(plain[0], patch=[plain[1], write("bad.json", content)])


def test_patches_in_the_wrong_place(plain, examples_dir):
    workspace, patch, _ = plain
    for path, options, words in [
        (workspace, {"patch": "m100"}, "no such patch file.*--patchset"),
        (workspace, {"patchset": patch, "patch": "m100"}, "give it as --patch FILE"),
        (patch, {}, "this is a JSON patch"),
        (examples_dir / "mass_scan.yaml", {"patch": patch}, "applies to a pyhf workspace"),
    ]:
        with pytest.raises(InputError, match=words):
            load(path, **options)


def unequal_shapefactor(long_name):
    def channel(name, yields, *others):
        shaped = {"name": "b", "data": yields, "modifiers": [{"name": "f", "type": "shapefactor", "data": None}]}
        return {"name": name, "samples": [shaped, *others]}

    signal = {"name": "s", "data": [2, 3], "modifiers": [{"name": "mu", "type": "normfactor", "data": None}]}
    return {
        "channels": [channel("m", [5, 7], signal), channel(long_name, [50, 60, 70])],
        "observations": [{"name": "m", "data": [6, 8]}, {"name": long_name, "data": [55, 58, 77]}],
        "measurements": [{"name": "only", "config": {"poi": "mu", "parameters": []}}],
        "version": "1.0.0",
    }


def test_a_shapefactor_spans_channels_of_unequal_length(write):
    tree = unequal_shapefactor("a")
    model = load(write("w.json", tree))
    assert_agrees_with_pyhf(model, tree)
    assert "pyhf 0.7" not in "".join(model.notes)


def test_the_channels_names_do_not_change_a_shapefactor(write):
    model = load(write("w.json", unequal_shapefactor("z")))
    values = {"mu": 10, "f[0]": 2, "f[1]": 3, "f[2]": 4}
    assert list(SlowLikelihood(model).expected(values)) == [30, 51, 100, 180, 280]
    assert "pyhf 0.7 agrees only if" in "".join(model.notes)


def test_a_patchset_must_be_made_for_the_workspace(patched):
    workspace, patchset = patched
    workspace.write_text(workspace.read_text().replace("140.0", "141.0"))
    with pytest.raises(InputError, match="digest"):
        load(workspace, patchset=patchset, patch="m100")


def test_each_patch_is_a_point_that_needs_no_files(patched):
    workspace, patchset = patched
    expected = load(workspace, patchset=patchset, patch="m200")
    points = pickle.loads(pickle.dumps(load_points([workspace], patchset=patchset)))
    workspace.unlink()
    patchset.unlink()
    assert (points[1].name, points[1].coordinates) == ("m200", (("mass", 200),))
    assert (points[1].model(), points[1].model().source) == (expected, expected.source)
    with pytest.raises(InputError, match="astray"):
        points[2].model()
