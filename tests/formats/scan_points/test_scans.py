import pickle

import pytest

from bayeslimits.errors import InputError
from bayeslimits.formats import load, load_points

TABLE = "observed,signal\n1,2\n"
CHANNELS = "channels:\n  a: {observed: 3}\n  b: {observed: 5, backgrounds: {x: 4}}\n  c: {observed: 0}\n"


@pytest.mark.parametrize(
    ("names", "coordinates", "units"),
    [
        (["hww4ch-1fb-mH140", "hww4ch-1fb-mH90"], [{"mH": 140}, {"mH": 90}], ("",)),
        (["m_500GeV_10cm", "m_600GeV_0p5cm"], [{"m": 500, "x": 10}, {"m": 600, "x": 0.5}], ("GeV", "cm")),
        (["m1_5_g1e-3", "m1_5_g2.5e-2"], [{"g": 0.001}, {"g": 0.025}], ("",)),
        (["m_100_50", "m_200_60"], [{"m": 100, "x": 50}, {"m": 200, "x": 60}], ("", "")),
        (["125/card", "130/card"], [{"x": 125}, {"x": 130}], ("",)),
        (["m500GeV", "m1TeV"], [{"index": 0}, {"index": 1}], ("",)),
        (["m01", "m1"], [{"index": 0}, {"index": 1}], ("",)),
        (["only7"], [{"index": 0}], ("",)),
    ],
)
def test_coordinates_from_file_names(write, names, coordinates, units):
    points = load_points([write(f"{name}.csv", TABLE) for name in names])
    assert [dict(point.coordinates) for point in points] == coordinates
    assert {point.units for point in points} == {units}
    assert len({point.name for point in points}) == len(names)


def test_points_travel_without_their_files_and_fail_alone(write, tmp_path):
    prior = write("prior.csv", "0,1\n5,0\n")
    analysis = "channels: {a: {observed: 1, signal: 2}}\npriors: table:prior.csv"
    paths = [write("m1.csv", TABLE), write("m2.yaml", analysis), write("m3.csv", "observed\n-1"), tmp_path / "m4.csv"]
    expected = [load(path) for path in paths[:2]]
    sent = pickle.dumps(load_points(paths))
    for path in (prior, *paths[:3]):
        path.unlink()
    points = pickle.loads(sent)
    assert [point.model() for point in points[:2]] == expected
    for point, words in zip(points[2:], ("m3.csv: line 2", "m4.csv: cannot read"), strict=True):
        with pytest.raises(InputError, match=words):
            point.model()


def test_a_scan_in_an_analysis_file(write):
    scan = """scan:
      axis: mass
      unit: GeV
      points:
        100: {a: 3.2 +- 10%, b: 1.1}
        1.5e2: {a: 2, b: 0}
        200: {a: 1 +- -1, b: 1}
        250: {a: 1}
        300: {a: 1, b: 1, d: 1}
    """
    path = write("s.yaml", CHANNELS + scan)
    first, second, *bad = pickle.loads(pickle.dumps(load_points([path])))
    assert (second.name, second.coordinates, second.units) == ("mass=150", (("mass", 150),), ("GeV",))
    plain = CHANNELS.replace("3}", "3, signal: 3.2 +- 10%}").replace("5,", "5, signal: 1.1,")
    assert first.model() == load(write("plain.yaml", plain))
    assert first.model().source != second.model().source
    for point, words in zip(bad, ("line 11, scan.points.200.a", "a signal for b", "unknown channel 'd'"), strict=True):
        with pytest.raises(InputError, match=words):
            point.model()
    assert [bin.observed for bin in load_points(path, blind=True)[1].model().bins] == [None, None, 0]
    with pytest.raises(InputError, match="bayeslimits scan"):
        load(path)


def test_two_axes(write):
    scan = "scan:\n  axes: [m1, m2]\n  unit: GeV\n  points:\n  - {at: [100, 50], signal: {a: 3}}\n"
    (point,) = load_points([write("s.yaml", CHANNELS + scan)])
    assert (point.coordinates, point.units) == ((("m1", 100), ("m2", 50)), ("GeV", "GeV"))
    assert point.model().samples[0].nominal == 3


@pytest.mark.parametrize(
    ("scan", "words"),
    [
        ("{axis: m, points: {1: {a: 1}, 1.0: {a: 2}}}", "'m=1' appears 2 times"),
        ("{axis: m, points: {low: {a: 1}}}", "scan.points.low"),
        ("{axis: m, points: {}}", "one or more points"),
        ("{points: {1: {a: 1}}}", "{axis, points, unit}"),
        ("{axes: [m, n], points: {1: {a: 1}}}", "at: [100, 50]"),
        ("{axes: [m, n], points: [{at: 1, signal: {a: 1}}]}", "each of the 2 axes"),
    ],
)
def test_bad_scans(refusal, scan, words):
    assert words in refusal("s.yaml", f"{CHANNELS}scan: {scan}", load_points)
