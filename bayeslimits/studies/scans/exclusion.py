"""The excluded part of a scan, as ranges along one axis or contours over two.

A point's margin is log(limit / threshold), with the sign that makes it negative where the point is excluded. It is
NaN where the point has no limit. The margin is interpolated linearly between neighbours, or within Delaunay
triangles, and the boundary lies where it is zero.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, groupby
from typing import Literal

import numpy as np

from bayeslimits._core.checks import Array

type End = Literal["crossing", "edge", "failed"]
type _Side = tuple[int, int]

_DECADES_FOR_LOG = 2
"""An axis that spans fewer decades is always interpolated linearly."""
_LEAST_AREA = 1e-10
"""In a scan scaled to the unit square, a triangle with a smaller area is three points in a line."""


@dataclass(frozen=True)
class Range:
    """An excluded stretch. Each end is a `crossing`, or the last point before the `edge` or a `failed` point."""

    lower: float
    upper: float
    lower_end: End
    upper_end: End


@dataclass(frozen=True)
class Contour:
    """A line on which the limit equals the threshold. A closed one ends with its first vertex."""

    vertices: tuple[tuple[float, float], ...]
    closed: bool


@dataclass(frozen=True)
class Exclusion:
    """`points` names the excluded points. A scan along one axis also has `ranges`, and one over two has `contours`.

    `open_at` says where the exclusion may go on unseen: at the `edge` of the scan, or beside a `failed` point.
    """

    points: tuple[str, ...]
    ranges: tuple[Range, ...] = ()
    contours: tuple[Contour, ...] = ()
    open_at: tuple[End, ...] = ()


def is_logarithmic(values: Array) -> bool:
    """Whether an axis spans decades in steps that are more even in the logarithm."""
    distinct = np.unique(values)
    if len(distinct) < 3 or distinct[0] <= 0 or distinct[-1] < 10**_DECADES_FOR_LOG * distinct[0]:
        return False
    plain, logged = (np.diff(x).max() / np.ptp(x) for x in (distinct, np.log(distinct)))
    return bool(logged < plain)


class Grid:
    """The places of a scan's points, shape (points, axes), and how to interpolate between them."""

    def __init__(self, places: Array) -> None:
        self._places = places
        self.logarithmic = tuple(map(is_logarithmic, places.T))
        self._even = places.copy()
        self._even[:, self.logarithmic] = np.log(places[:, self.logarithmic])

    def along_line(self, names: tuple[str, ...], margins: Array) -> Exclusion:
        """The excluded ranges. The points must be in rising order."""
        ranges = []
        for is_excluded, run in groupby(range(len(margins)), lambda point: margins[point] < 0):
            if is_excluded:
                points = list(run)
                (lower, below), (upper, above) = self._end(margins, points[0], -1), self._end(margins, points[-1], 1)
                ranges.append(Range(lower, upper, below, above))
        ends = {end for found in ranges for end in (found.lower_end, found.upper_end)}
        return Exclusion(names, ranges=tuple(ranges), open_at=tuple(sorted(ends - {"crossing"})))

    def over_plane(self, names: tuple[str, ...], margins: Array) -> Exclusion:
        triangles, excluded = self.triangles(), margins < 0
        whole = ~np.isnan(margins[triangles]).any(axis=1)
        links: dict[_Side, list[_Side]] = defaultdict(list)
        for corners in triangles[whole].tolist():
            if crossed := [(a, b) for a in corners for b in corners if excluded[a] and not excluded[b]]:
                links[crossed[0]].append(crossed[1])
                links[crossed[1]].append(crossed[0])
        contours = []
        for sides in _chains(links):
            crossings = (self._crossing(margins, *side) for side in sides)
            contours.append(Contour(tuple((x, y) for x, y in crossings), sides[0] == sides[-1]))
        borders: dict[End, Array] = {"edge": _rim(triangles), "failed": triangles[~whole]}
        open_at = tuple(end for end, points in borders.items() if excluded[points].any())
        return Exclusion(names, contours=tuple(contours), open_at=open_at)

    def triangles(self) -> Array:
        """Rows of three points that cover the points' hull; none if they lie in a line."""
        from scipy.spatial import Delaunay, QhullError

        square = (self._even - self._even.min(axis=0)) / np.ptp(self._even, axis=0)
        try:
            triangles = Delaunay(square).simplices
        except QhullError:
            return np.empty((0, 3), dtype=int)
        areas = np.abs(np.linalg.det(square[triangles[:, 1:]] - square[triangles[:, :1]])) / 2
        return triangles[areas > _LEAST_AREA]

    def _end(self, margins: Array, last: int, step: int) -> tuple[float, End]:
        if not 0 <= (beyond := last + step) < len(margins):
            return float(self._places[last, 0]), "edge"
        if np.isnan(margins[beyond]):
            return float(self._places[last, 0]), "failed"
        return self._crossing(margins, last, beyond)[0], "crossing"

    def _crossing(self, margins: Array, inside: int, outside: int) -> list[float]:
        # A limit of zero or infinity has no logarithm, so nothing is claimed past the excluded point.
        if not np.isfinite(margins[[inside, outside]]).all():
            return self._places[inside].tolist()
        share = margins[inside] / (margins[inside] - margins[outside])
        place = self._even[inside] + share * (self._even[outside] - self._even[inside])
        return [float(np.exp(x) if log else x) for x, log in zip(place, self.logarithmic, strict=True)]


def _rim(triangles: Array) -> Array:
    """The points on the sides that only one triangle has."""
    sides = np.sort(np.concatenate([triangles[:, pair] for pair in combinations(range(3), 2)]), axis=1)
    distinct, times = np.unique(sides, axis=0, return_counts=True)
    return distinct[times == 1]


def _chains(links: dict[_Side, list[_Side]]) -> Iterator[list[_Side]]:
    """Join the crossed sides into lines, which empties `links`: first the lines with loose ends, then the loops."""
    for start in sorted(links, key=lambda side: (len(links[side]), side)):
        chain = [start]
        while links[chain[-1]]:
            following = links[chain[-1]].pop()
            links[following].remove(chain[-1])
            chain.append(following)
        if len(chain) > 1:
            yield chain
