"""The climbs behind a profile: within bounds, across creases, and to maxima that are hard to find."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from hard_models import draw
from scipy import optimize

import bayeslimits as bl
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.inference.profiling.bounded_newton import newton
from bayeslimits.inference.profiling.landscape import Landscape
from bayeslimits.inference.profiling.profiles import Profiles
from bayeslimits.validation import classical


def test_newton_ends_on_the_bounds_that_least_squares_finds():
    rng = np.random.default_rng(0)
    terms, data = (
        np.vstack([50 * rng.normal(size=(12, 20)), np.eye(20)]),
        np.append(rng.normal(0, 400, 12), np.zeros(20)),
    )

    def surface(points, _):
        residuals = data - points @ terms.T
        return -(residuals**2).sum(axis=1) / 2, residuals @ terms

    wanted = optimize.lsq_linear(terms, data, (-1, 1), method="bvls")
    found = newton(
        surface, np.arange(3), rng.uniform(-1, 1, (3, 20)), np.outer([-1, 1], np.ones(20)), np.ones(20), 1e-6
    )
    assert np.count_nonzero(wanted.active_mask) > 5
    assert found.heights == pytest.approx(-wanted.cost, abs=1e-5)
    assert (found.errors < 1e-6).all()


def test_newton_does_not_take_a_crease_for_a_maximum():
    """The start lies so near to the crease that the first differences straddle it. The maximum is at -1."""

    def surface(points, _):
        x = points[:, 0]
        return -((x + 1) ** 2) / 2 - 50 * np.maximum(x, 0), (-(x + 1) - 50 * (x > 0))[:, None]

    found = newton(surface, np.arange(1), np.array([[-1e-7]]), np.array([[-np.inf], [np.inf]]), np.ones(1), 1e-5)
    assert np.isinf(found.errors[0]) or found.heights[0] > -1e-4


def test_newton_frees_coordinates_that_only_seem_pressed_against_their_bounds():
    """The start lies a hair off the floor of narrow valleys, whose sides push each first coordinate outwards."""
    pairs, stiffness = 50, 1e8

    def surface(points, _):
        x, y = np.split(points, 2, axis=1)
        across, along = stiffness * (x - y), x - 1
        return -(across * (x - y) + along**2).sum(axis=1) / 2, np.hstack([-across - along, across])

    start, ends = np.repeat([0, -2 / stiffness], pairs), np.repeat([[0, -np.inf], [np.inf, np.inf]], pairs, axis=1)
    found = newton(surface, np.arange(1), start[None], ends, np.repeat([1, stiffness**-0.5], pairs), 1e-5)
    assert found.heights[0] > -1e-4


def lost_height(model, value, starts):
    """By how much the best of many full climbs from random starts beats the profile."""
    with np.errstate(all="ignore"):
        density = Density(model.canonical(), jacobian=False)
        profiles = Profiles(density, {}, value, density.nominal[None])
        profiles.search(profiles.values)
        landscape, z = Landscape(density, {}), np.random.default_rng(1).normal(0, 1.5, (density.size, 1, starts))
        points = landscape.coordinates.of(density.natural(z)[:, 0].T)
        found = landscape.maximise(np.zeros(starts, dtype=int), np.full(starts, value), points)
    return found.heights.max() - profiles.heights[0, 0]


def test_a_maximum_across_three_turns_is_found(tmp_path):
    assert lost_height(bl.load(draw(406).write(tmp_path)), 0.0, 400) < 1e-3


def test_a_large_signal_is_found_beyond_a_peak_that_mimics_it():
    """The data were drawn with a strength of 1. Pulled nuisances give a peak near 1e-7, lower by 44,000 in log L."""
    model_named = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/inputs.py"))["model_named"]
    (row,) = classical(model_named("precise:12:2"), "asymptotic-cls", 0.95)
    assert row.upper_limit == pytest.approx(1, abs=0.05)


def test_the_peak_of_a_profile_far_wider_than_its_scale_is_reached(tmp_path):
    """The nuisances widen it a thousand times. A ladder of held fits in steps of 0.02 gives this limit."""
    (row,) = classical(bl.load(draw(7177).write(tmp_path)), "asymptotic-cls", 0.95)
    assert row.upper_limit == pytest.approx(34.3365, rel=3e-4)


@pytest.mark.parametrize(
    ("path", "mass", "limit"),
    [("mssm/template-analysis_shapeInterp.txt", 200, 1.7066), ("ttbar/templ_datacard_largeYields.txt", None, 1.1301)],
)
def test_cards_with_creases_and_bounds_take_few_calls(data_dir, monkeypatch, path, mass, limit):
    """The limits are those at which a hundred climbs from random starts find nothing higher."""
    calls, at = [], Landscape.at
    monkeypatch.setattr(Landscape, "at", lambda *given, **options: calls.append(1) or at(*given, **options))
    (row,) = classical(bl.load(data_dir / "shapes" / path, mass=mass), "asymptotic-cls", 0.95)
    assert row.upper_limit == pytest.approx(limit, rel=3e-4)
    assert len(calls) < 500


def test_a_funnel_in_the_asimov_data_is_found(data_dir):
    """A background that turns negative hides the signal, as pyhf's logpdf confirms. Without it the limit is 0.821."""
    (row,) = classical(bl.load(data_dir / "pyhf/atlas_3l_erjr_300_100.json"), "asymptotic-cls", 0.95)
    assert row.upper_limit == pytest.approx(0.8266, rel=1e-3)
