from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

import bayeslimits as bl
from bayeslimits.formats import Point, load_points
from bayeslimits.studies import expected_limits, scan
from bayeslimits.studies.scans import point as scan_task

SIGNALS = {100: 12.0, 200: 6.0, 300: 1.5}


def models(observed=0, **settings):
    return {mass: bl.Poisson(observed, background=2.0, sensitivity=s, **settings) for mass, s in SIGNALS.items()}


@pytest.fixture
def computed(monkeypatch):
    """The models that get an observed fit."""
    fitted = []
    monkeypatch.setattr(scan_task, "fit", lambda model, **options: fitted.append(model) or bl.fit(model, **options))
    return fitted


def quick(points, **options):
    return scan(points, **{"expected": False, "workers": 1} | options)


def test_limits_bounds_and_r_function_match_their_closed_forms():
    signals = np.array(list(SIGNALS.values()))
    result = quick(models(), axes="mass", level="90%")
    np.testing.assert_allclose(result.limits(), np.log(10) / signals, rtol=1e-7)
    np.testing.assert_allclose(result.r_function().sensitivity_bound, np.log(20) / signals, rtol=1e-7)
    values = np.array([0, 0.01, 0.3, 1.1])
    events = np.outer(signals, values)
    r = quick(models(observed=5)).r_function([*values, 1e30])
    np.testing.assert_allclose(r[:, :-1], np.exp(-events) * (1 + events / 2) ** 5, rtol=1e-6)
    assert r[:, -1].isnull().all()


def test_a_point_has_the_limits_that_it_has_alone(examples_dir):
    points = load_points(examples_dir / "mass_scan.yaml")[2:4]
    found, model = scan(points, toys=100, seed=7, workers=1).points[1], points[1].model()
    assert found.observed == pytest.approx(bl.fit(model, seed=7).posterior().upper_limit(0.95), rel=1e-12)
    assert found.expected == pytest.approx(expected_limits(model, toys=100, seed=7)[0].expected, rel=1e-12)


def test_failed_points_are_reported_and_the_rest_go_on():
    unbounded = bl.Poisson(0, sensitivity=bl.Normal(1, 0.5))
    points = [
        Point(str(x), (("x", x),), ("",), recipe)
        for x, recipe in enumerate([lambda: bl.Poisson(0), lambda: bl.Poisson(-1), lambda: unbounded, lambda: 1 / 0])
    ]
    result = quick(points)
    assert [point.status for point in result.points] == ["ok", "bad input", "no answer", "crashed"]
    for point, words in zip(result.failed, ["negative", "improper", "ZeroDivisionError"], strict=True):
        assert words in point.reason and point.observed is None
    with pytest.raises(bl.NoAnswerError, match="no point has a limit; at 2"):
        quick(points[2:])


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        ({}, {}, "at least one point"),
        ([bl.Poisson(0)], {}, "mapping from coordinates"),
        ({"heavy": bl.Poisson(0)}, {}, "a coordinate must be a number"),
        ({1: bl.Poisson(0), (1, 2): bl.Poisson(0)}, {}, "one coordinate"),
        ({1: bl.Poisson(0), 2: bl.Poisson(0, parameter=bl.Parameter(unit="fb"))}, {}, "differ in their unit"),
        ({1: bl.Poisson(0), 2: bl.Poisson(0, priors=("jeffreys",))}, {}, "differ in their prior"),
        ({1: bl.Poisson(0), 2: bl.Poisson(0, levels=(0.9,))}, {}, "differ in their level"),
        (models(), {"threshold": 0}, "threshold must be above zero"),
        (models(), {"blind": True}, "turned off"),
        (models(), {"patchset": "patches.json"}, "only to a scan of files"),
        (models(), {"expected": True, "toys": 3}, "50 or more toys"),
    ],
)
def test_bad_requests_are_refused(points, options, message):
    with pytest.raises(bl.InputError, match=message):
        quick(points, **options)


def test_an_exclusion_that_comes_from_the_prior_is_flagged():
    insensitive = {1: bl.Poisson(0, sensitivity=1e-3)}
    assert quick(insensitive, parameter_range=(0, 1)).excluded() is None
    assert quick(insensitive, prior="flat:0,1").excluded() is None
    assert "Check the prior" in quick(insensitive, prior="flat:0,1.02").notes[-1]
    assert not any("Check the prior" in note for note in quick(models()).notes)


def test_the_dataset_survives_a_file(tmp_path):
    parameter = bl.Parameter("sigma", unit="fb")
    result = scan(models(parameter=parameter), axes="sigma", units="GeV/c^2", workers=1)
    result.save(tmp_path / "scan.nc")
    saved = xr.load_dataset(tmp_path / "scan.nc")
    xr.testing.assert_identical(saved, result.to_dataset())
    assert (saved.bayeslimits_scan_format, saved.observed.units, saved.sigma_axis.units) == (1, "fb", "GeV/c^2")
    assert saved.expected.sel(point="sigma=200", sigma=1) == result.points[1].expected[3]


def test_only_a_changed_or_damaged_point_is_computed_again(tmp_path, computed):
    (other := tmp_path / "notes.json").write_text("mine")
    first = quick(models(), store=tmp_path)
    assert quick(models(), store=tmp_path, threshold=2).points == first.points
    assert len(computed) == 3

    truncated, altered, whole = sorted(tmp_path.glob("point-*"))
    truncated.write_text(truncated.read_text()[:-20])
    altered.write_text(altered.read_text().replace('"observed": ', '"observed": 1'))
    assert quick(models(), store=tmp_path) == first
    assert len(computed) == 5

    altered.write_text(whole.read_text())
    assert quick(models(), store=tmp_path) == first
    changed = quick(models() | {200: bl.Poisson(0, background=2.0, sensitivity=3.0)}, store=tmp_path)
    assert changed.points[1].observed == pytest.approx(2 * first.points[1].observed)
    assert (len(computed), other.read_text()) == (7, "mine")


def test_every_option_is_part_of_the_key(tmp_path, computed):
    tables = [bl.priors.Tabulated((0, 9), (1, end)) for end in (1, 2)]
    variations = [
        *({"prior": prior} for prior in ("flat", "jeffreys", bl.priors.Gamma(2, 1), bl.priors.Gamma(2, 3), *tables)),
        *({"expected": True} | more for more in ({}, {"asimov": True}, {"toys": 50}, {"toys": 60})),
        *({"level": 0.9}, {"parameter_range": (0, 5)}, {"engine": "integrate"}, {"rtol": 0.01}, {"seed": 2}),
    ]
    for options in variations * 2:
        quick({1: models()[100]}, store=tmp_path, **options)
    assert len(computed) == len(variations)


def test_a_users_function_is_never_taken_from_the_store(tmp_path):
    limits = [quick({1: bl.Poisson(0)}, prior=lambda x, k=k: -k * x, store=tmp_path).limits()[0] for k in (1, 2)]
    assert limits == pytest.approx(np.log(20) / np.array([2, 3]))
    assert not list(tmp_path.iterdir())


def test_nothing_in_a_blind_scan_depends_on_a_signal_regions_count(tmp_path):
    def blind(count):
        # The second channel has signal at one point only, and would set the free factor at the other.
        for mass, signal in ((1, 0), (2, 3)):
            card = f"observation 4 {count}\nbin a a b b\nprocess s x s x\nprocess 0 1 0 1\nrate 2 3 {signal} 8\n"
            (tmp_path / f"m{mass}.txt").write_text(card + "scale rateParam * x 1 [0,3]\n")
        store = tmp_path / str(count)
        result = scan(
            sorted(tmp_path.glob("*.txt")), blind=True, asimov=True, assume={"scale": 1}, store=store, workers=1
        )
        return result, {file.name: file.read_bytes() for file in store.iterdir()}

    result, stored = blind(7)
    assert (result, stored) == blind(15)
    assert len(stored) == 2 and not result.failed and not result.has_r_function and result.excluded() is None


def test_models_without_counts_are_scanned_blind():
    hidden = {mass: model.canonical().with_observed([None]) for mass, model in models().items()}
    result = scan(hidden, workers=1)
    assert result == scan(models(observed=4), blind=True, workers=1)
    assert result.blind and replace(result, threshold=0.5).excluded("expected").points == ("x=100",)
