import json
import pickle

import numpy as np
import pyhf.readxml
import pyhf.writexml
import pytest
import uproot
from random_workspace import random_workspace

from bayeslimits.errors import InputError
from bayeslimits.formats import load, load_points
from bayeslimits.models.constraints import Fixed

pytestmark = pytest.mark.filterwarnings("ignore:.*RefResolver:DeprecationWarning", "ignore::DeprecationWarning:pyhf")

TOP = """<!DOCTYPE Combination SYSTEM 'HistFactorySchema.dtd'>
<Combination OutputFilePrefix="./results/example">
  <Input>./config/channel.xml</Input>
  <Measurement Name="plain" Lumi="1" LumiRelErr="0.1" ExportOnly="True">
    <POI>mu</POI>
    <ParamSetting Const="True">alpha_theory</ParamSetting>
  </Measurement>
  <Measurement Name="gamma" Lumi="1" LumiRelErr="0.1">
    <POI>mu</POI>
    <ConstraintTerm Type="Gamma" RelativeUncertainty="0.3">theory</ConstraintTerm>
  </Measurement>
</Combination>
"""
CHANNEL = """<!DOCTYPE Channel SYSTEM 'HistFactorySchema.dtd'>
<Channel Name="sr" InputFile="./data/shapes.root">
  <Data HistoName="data" HistoPath=""/>
  <StatErrorConfig RelErrorThreshold="0.05" ConstraintType="Gaussian"/>
  <Sample Name="signal" HistoName="signal" NormalizeByTheory="True">
    <OverallSys Name="theory" High="1.05" Low="0.9"/>
    <NormFactor Name="mu" Val="1" Low="0" High="3"/>
  </Sample>
  <Sample Name="top" HistoPath="/top/" HistoName="nominal" NormalizeByTheory="False">
    <StatError Activate="True" InputFile="" HistoName="" HistoPath=""/>
    <HistoSys Name="jes" HistoPathLow="top" HistoNameLow="low" HistoPathHigh="top" HistoNameHigh="high"/>
    <ShapeSys Name="mc" HistoPath="top" HistoName="relative"/>
  </Sample>
</Channel>
"""
HISTOGRAMS = {
    "data": [52, 17],
    "signal": [4, 5.5],
    "top/nominal": [48.5, 18.2],
    "top/low": [45, 18],
    "top/high": [51, 19],
    "top/relative": [0.1, 0.2],
}


@pytest.fixture
def project(tmp_path, write):
    def project(top=TOP, channel=CHANNEL, **changed):
        write("config/channel.xml", channel)
        (tmp_path / "data").mkdir(exist_ok=True)
        with uproot.recreate(tmp_path / "data" / "shapes.root") as file:
            for name, contents in (HISTOGRAMS | changed).items():
                file[name] = np.array(contents, dtype=float), np.arange(len(contents) + 1.0)
        return write("config/top.xml", top)

    return project


@pytest.fixture
def as_pyhf_reads(tmp_path, write):
    def as_pyhf_reads(path):
        pyhf.readxml.clear_filecache()
        return load(write("parsed.json", pyhf.readxml.parse(path, tmp_path)))

    return as_pyhf_reads


def content(model):
    return model.bins, model.samples, model.nuisances, model.effects, model.parameter


def test_the_model_is_that_of_pyhfs_own_reader(project, as_pyhf_reads):
    model = load(path := project())
    assert content(model) == content(as_pyhf_reads(path))
    assert [sample.nominal for sample in model.samples] == [4, 5.5, 48.5, 18.2]
    assert {n.name: n.constraint for n in model.nuisances}["theory"] == Fixed(0)


@pytest.mark.parametrize("seed", range(4))
def test_xml_that_pyhf_wrote(tmp_path, write, as_pyhf_reads, seed):
    tree = random_workspace(seed)
    for measurement in tree["measurements"]:
        for setting in measurement["config"]["parameters"]:
            setting.pop("fixed", None)  # pyhf writes fixed per-bin factors, but cannot read them back.
    for folder in ("config", "data"):
        (tmp_path / folder).mkdir()
    path = write("top.xml", pyhf.writexml.writexml(tree, tmp_path / "config", tmp_path / "data", "model"))
    assert content(load(path)) == content(as_pyhf_reads(path))


def test_spellings_and_defaults_of_root_that_pyhf_would_misread(project):
    expected = content(load(project()))
    inherited = CHANNEL.replace('HistoPathLow="top" ', "").replace('"True"', '"true"')
    two_names = TOP.replace("alpha_theory<", "\n alpha_theory\n alpha_unused <").replace("<POI>mu", "<POI>mu lumi")
    assert content(load(project(two_names, inherited, nominal=[1, 1], low=[2, 2]))) == expected


def test_a_changed_root_file_changes_the_model_and_its_hash(project):
    first, second = load(project()), load(project(signal=[8, 11]))
    assert second.samples[0].nominal == 8
    assert first.source.sha256 != second.source.sha256


def test_the_latest_cycle_of_a_histogram_is_taken(project, tmp_path, as_pyhf_reads):
    path = project()
    with uproot.update(tmp_path / "data" / "shapes.root") as file:
        file["signal"] = np.array([7.0, 9.0]), np.arange(3.0)
    assert load(path).samples[0].nominal == as_pyhf_reads(path).samples[0].nominal == 7


def test_a_patch_and_a_scan_without_the_files(project, write, tmp_path):
    patch = write("p.json", json.dumps([{"op": "replace", "path": "/channels/0/samples/0/data/0", "value": 9}]))
    points = pickle.dumps(load_points(project(), patch=patch))
    (tmp_path / "data" / "shapes.root").unlink()
    assert pickle.loads(points)[0].model().samples[0].nominal == 9


def test_another_model_in_the_working_directory_is_not_taken(project, tmp_path, monkeypatch):
    path, elsewhere = project(), tmp_path / "other" / "config"
    elsewhere.mkdir(parents=True)
    (elsewhere / "channel.xml").write_text(CHANNEL.replace("1.05", "1.5"))
    monkeypatch.chdir(elsewhere.parent)
    with pytest.raises(InputError, match="which differ"):
        load(path)


def test_samples_that_root_and_pyhf_scale_differently(project):
    silent = CHANNEL.replace(' NormalizeByTheory="False"', "")
    assert "error does not apply to these samples: top" in "".join(load(project(channel=silent)).notes)
    with pytest.raises(InputError, match="luminosity of 36, and pyhf does not: top"):
        load(project(TOP.replace('Lumi="1"', 'Lumi="36"'), silent))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("config/channel.xml", "config/chanel.xml", "the file './config/chanel.xml' is missing"),
        ("data/shapes.root", "data/lost.root", "line 3, Data: the file './data/lost.root' is missing"),
        ("data/shapes.root", "config/top.xml", "not a ROOT file"),
        ('"high"', '"hihg"', "line 11, HistoSys 'jes': 'top/hihg' in ./data/shapes.root: .*did you mean 'high'"),
        ('HistoName="signal"', 'HistoPath="lost" HistoName="signal"', "'lost/signal'"),
        ('"relative"', '"short"', "it has 1 bins, but the channel's data have 2"),
        ("<OverallSys", "<OveralSys", "did you mean 'OverallSys'"),
        ("NormalizeByTheory", "NormaliseByTheory", "did you mean 'NormalizeByTheory'"),
        (' Low="0.9"', "", "needs the attribute Low"),
        ('"1.05"', '"1,05"', "High must be a number"),
        ('Activate="True"', 'Activate="yes"', "True or False"),
        ('<Data HistoName="data" HistoPath=""/>', "", "it has no Data"),
        ("<ShapeSys", '<NormFactor Name="mu" Val="2" Low="0" High="3"/><ShapeSys', "different values"),
        ("alpha_theory", "gamma_stat_sr_bin_0", "cannot set gamma_stat_sr_bin_0"),
        ("<Input>", '<Function Name="f" Expression="2*mu" Dependents="mu"/><Input>', "no functions"),
        ("<POI>mu</POI>", "", "names no parameter of interest"),
        ("</Channel>", "", "not valid XML"),
        ('Name="jes"', 'Name="jes&year;"', "undefined entity"),
        ("SYSTEM 'HistFactorySchema.dtd'", "[<!ENTITY a 'x'><!ENTITY b '&a;&a;'>]", "inside a DOCTYPE"),
        ("'HistFactorySchema.dtd'", "'x.dtd' [<!ENTITY a SYSTEM 'channel.xml'>]", "inside a DOCTYPE"),
    ],
)
def test_refusals(project, old, new, words):
    with pytest.raises(InputError, match=words):
        load(project(TOP.replace(old, new), CHANNEL.replace(old, new), **{"top/short": [0.1]}))


def test_a_dtd_is_never_read(project, write, monkeypatch):
    monkeypatch.chdir(write("config/HistFactorySchema.dtd", "<!ENTITY name 'jes'>").parent)
    with pytest.raises(InputError, match="undefined entity"):
        load(project(channel=CHANNEL.replace('"jes"', '"&name;"')))


def test_the_wrong_measurement_or_file(project):
    with pytest.raises(InputError, match="would make this constraint Gaussian"):
        load(path := project(), measurement="gamma")
    with pytest.raises(InputError, match="give the one that holds the Combination"):
        load(path.with_name("channel.xml"))


def test_bins_keep_the_edges_of_the_data(project):
    assert [bin.edges for bin in load(project()).bins] == [(0, 1), (1, 2)]
