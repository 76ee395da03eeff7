"""Made-up limits, whose excluded region is known exactly."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from bayeslimits import InputError, Parameter
from bayeslimits.studies import Scan
from bayeslimits.studies.scans.exclusion import Range
from bayeslimits.studies.scans.point_limits import ScanPoint


def scan_of(limits, **settings):
    points = tuple(
        ScanPoint(
            name=str(at), at=tuple(np.atleast_1d(at)), observed=limit, status="crashed" if limit is None else "ok"
        )
        for at, limit in sorted(limits.items())
    )
    axes = ("x", "y", "z")[: len(points[0].at)]
    return replace(Scan(Parameter(), axes, ("",) * len(axes), points, "flat", 0.95), **settings)


def test_ranges_end_where_the_log_of_the_limit_crosses():
    found = scan_of({10: 4, 20: 0.5, 30: 0.25, 40: 4, 50: 0.25}).excluded()
    assert found.ranges == (
        Range(pytest.approx(10 + 20 / 3), pytest.approx(35), "crossing", "crossing"),
        Range(pytest.approx(45), 50, "crossing", "edge"),
    )
    assert (found.points, found.open_at) == (("20", "30", "50"), ("edge",))


def test_a_range_never_crosses_a_failed_point():
    found = scan_of({1: 0.1, 2: 0.1, 3: None, 4: 0.5, 5: 2}).excluded()
    assert found.ranges == (Range(1, 2, "edge", "failed"), Range(4, pytest.approx(4.5), "failed", "crossing"))


def test_an_infinite_limit_claims_nothing_past_the_excluded_point():
    assert scan_of({1: 0.1, 2: np.inf}).excluded().ranges == (Range(1, 1, "edge", "crossing"),)


def test_an_axis_over_decades_is_interpolated_in_its_logarithm():
    scan = scan_of({x: x / 30 for x in (0.1, 1, 10, 100)})
    assert scan.log_axes == ("x",)
    assert scan.excluded().ranges[0].upper == pytest.approx(30)
    assert scan_of(dict.fromkeys((1, 100, 200, 300), 1.0)).log_axes == ()


def test_a_lower_limit_excludes_the_values_below_it():
    scale = Parameter("scale", insensitive=np.inf)
    assert scan_of({1: 8, 2: 2}, parameter=scale, threshold=4).excluded().ranges == (Range(1, 1.5, "edge", "crossing"),)


def test_a_threshold_that_the_range_rules_out_is_not_tested():
    assert scan_of({1: 0.9, 2: 0.95}, support=(0, 1)).excluded() is None


def test_lines():
    scan = scan_of({1: 0.5, 2: 2})
    assert scan.excluded("expected") is None
    banded = replace(
        scan, points=tuple(replace(p, expected=tuple(p.observed * 2.0 ** np.arange(-2, 3))) for p in scan.points)
    )
    assert [banded.excluded(line).points for line in (-2, "expected", 2)] == [("1", "2"), ("1",), ()]
    with pytest.raises(InputError, match="band from -2 to 2"):
        scan.excluded(3)


def test_a_contour_on_scattered_points_is_exact_for_a_plane_and_stays_in_the_hull():
    places = np.random.default_rng(0).uniform(-1, 1, (80, 2))
    places = places[places[:, 1] < places[:, 0]]
    found = scan_of({(x, 500 * y): np.exp(x + 2 * y) for x, y in places}).excluded()
    (contour,) = found.contours
    x, y = (np.array(contour.vertices) / [1, 500]).T
    np.testing.assert_allclose(x + 2 * y, 0, atol=1e-12)
    assert np.all(y < x) and (np.all(np.diff(x) > 0) or np.all(np.diff(x) < 0))
    assert (contour.closed, found.open_at) == (False, ("edge",))


def test_an_island_has_a_closed_contour_until_a_point_on_it_fails():
    limits = {at: np.exp(np.hypot(*at) - 2.5) for at in product(range(-5, 6), repeat=2)}
    found = scan_of(limits).excluded()
    (ring,) = found.contours
    assert ring.closed and not found.open_at
    np.testing.assert_allclose(np.hypot(*np.array(ring.vertices).T), 2.5, atol=0.1)

    broken = scan_of(limits | {(3, 0): None})
    (arc,) = broken.excluded().contours
    assert (arc.closed, broken.excluded().open_at) == (False, ("failed",))
    assert min(np.hypot(x - 3, y) for x, y in arc.vertices) > 0.7
    assert all(broken.points[corner].status == "ok" for corner in broken.triangles().ravel())


def test_a_constant_axis_is_no_dimension():
    assert scan_of({(7, 1): 0.5, (7, 2): 2}).excluded().ranges == (Range(1, 1.5, "edge", "crossing"),)


@pytest.mark.parametrize("places", [[(0.1, 0.3), (0.2, 0.6), (0.7, 2.1)], [(0, 0, 0), (1, 0, 2), (2, 1, 1)], [(1,)]])
def test_other_points_are_only_listed(places):
    found = scan_of(dict.fromkeys(places, 2.0) | {places[0]: 0.5}).excluded()
    assert (found.points, found.ranges, found.contours) == ((str(places[0]),), (), ())
