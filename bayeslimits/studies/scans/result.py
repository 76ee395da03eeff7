"""The result of a scan."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from bayeslimits._core.checks import Array, positive
from bayeslimits.errors import InputError, NotApplicableError
from bayeslimits.models.parameter import Parameter
from bayeslimits.studies.expected.bands import SIGMAS
from bayeslimits.studies.scans.exclusion import Exclusion, Grid
from bayeslimits.studies.scans.r_curve import RCurve

if TYPE_CHECKING:
    import xarray as xr

type Status = Literal["ok", "bad input", "no answer", "crashed"]
type Line = Literal["observed", "expected"] | int

# The axis of points that have no coordinates of their own.
INDEX = "index"
_R_VALUES = 241


@dataclass(frozen=True, kw_only=True)
class PointLimits:
    """A figure that was not asked for, or that failed, is None. `status` and `reason` tell the two apart."""

    status: Status = "ok"
    reason: str = ""
    observed: float | None = None
    observed_error: float | None = None
    expected: tuple[float, ...] | None = None
    """From -2 to +2 sigma."""
    expected_error: tuple[float, ...] | None = None
    form: str = ""
    """Of the expected limits: exact, toys, ranked or asimov."""
    toys: int = 0
    sensitivity_bound: float | None = None
    engine: str = ""
    notes: tuple[str, ...] = ()
    curve: RCurve | None = field(default=None, repr=False)


@dataclass(frozen=True, kw_only=True)
class ScanPoint(PointLimits):
    name: str
    at: tuple[float, ...]
    """The place on each of the scan's axes."""


@dataclass(frozen=True, repr=False)
class Scan:
    """Get one from `scan`. The limits are upper ones, or lower ones where `parameter.limit_side` says so.

    `points` are in rising order of their coordinates. `support` is the range that the prior allows at every point.
    """

    parameter: Parameter
    axes: tuple[str, ...]
    units: tuple[str, ...]
    points: tuple[ScanPoint, ...]
    prior: str
    level: float
    threshold: float = 1.0
    support: tuple[float, float] = (0.0, math.inf)
    blind: bool = False
    seed: int = 0
    title: str = ""
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        positive(self.threshold, "the threshold")

    @property
    def failed(self) -> tuple[ScanPoint, ...]:
        return tuple(point for point in self.points if point.status != "ok")

    @cached_property
    def dimensions(self) -> tuple[str, ...]:
        """The axes to interpolate over: one for a line, two for a plane, and none for any other set of points."""
        varying = tuple(axis for axis in self.axes if axis != INDEX and np.ptp(self.coordinate(axis)) > 0)
        is_plane = len(varying) == 2 and len(self._grid_of(varying).triangles()) > 0
        return varying if is_plane or len(varying) == 1 else ()

    @property
    def log_axes(self) -> tuple[str, ...]:
        """The dimensions that span decades, and are interpolated in their logarithm."""
        logarithmic = self._grid.logarithmic if self.dimensions else ()
        return tuple(axis for axis, is_log in zip(self.dimensions, logarithmic, strict=True) if is_log)

    @property
    def tests_threshold(self) -> bool:
        """False if the range or the prior puts the threshold out of reach, whatever the data."""
        return self.support[0] < self.threshold < self.support[1]

    def coordinate(self, axis: str) -> Array:
        place = self.axes.index(axis)
        return np.array([point.at[place] for point in self.points])

    def limits(self, line: Line = "observed") -> Array:
        """Each point's limit, or NaN. `line` is "observed", "expected" (the median), or a band from -2 to 2."""
        if line == "observed":
            return np.array([point.observed for point in self.points], dtype=float)
        if line != "expected" and line not in SIGMAS:
            raise InputError(f"the line must be 'observed', 'expected' or a band from -2 to 2, not {line!r}")
        band = SIGMAS.index(0 if line == "expected" else line)
        return np.array([point.expected and point.expected[band] for point in self.points], dtype=float)

    def excluded(self, line: Line = "observed") -> Exclusion | None:
        """Where the limit rules out the threshold, interpolated in the logarithm of the limit.

        None if the scan has no such line, or does not test the threshold.
        """
        if np.isnan(limits := self.limits(line)).all() or not self.tests_threshold:
            return None
        with np.errstate(divide="ignore"):
            margins = np.log(np.maximum(limits, 0) / self.threshold)
        if self.parameter.limit_side == "lower":
            margins = -margins
        names = tuple(point.name for point, margin in zip(self.points, margins, strict=True) if margin < 0)
        if not self.dimensions:
            return Exclusion(names)
        return (self._grid.along_line if len(self.dimensions) == 1 else self._grid.over_plane)(names, margins)

    def triangles(self, line: Line = "observed") -> Array:
        """On a plane: the rows of three points within which this line is interpolated. None has a failed corner."""
        if len(self.dimensions) != 2:
            raise NotApplicableError("only a scan over two axes has triangles")
        triangles = self._grid.triangles()
        return triangles[~np.isnan(self.limits(line)[triangles]).any(axis=1)]

    @property
    def has_r_function(self) -> bool:
        return len(self.dimensions) == 1 and any(point.curve for point in self.points)

    def r_function(self, values: ArrayLike | None = None) -> xr.DataArray:
        """D'Agostini's R over the dimensions (point, value), with the scan's axis and `sensitivity_bound` alongside.

        The bounds trace the contour R = 0.05. R is NaN at a failed point and where a curve does not reach.
        """
        from bayeslimits.studies.scans.dataset import r_array

        if not self.has_r_function:
            raise NotApplicableError("the R-function needs a scan along one axis, with observed counts")
        return r_array(self, self._r_values() if values is None else np.asarray(values, dtype=float).ravel())

    def to_dataset(self) -> xr.Dataset:
        """Every figure along the dimension `point`, with the expected limits also along `sigma`."""
        from bayeslimits.studies.scans.dataset import dataset

        return dataset(self)

    def save(self, path: str | Path) -> None:
        """Write the dataset as netCDF, which `xarray.load_dataset` reads."""
        from bayeslimits.studies.scans.dataset import save_dataset

        save_dataset(self.to_dataset(), path)

    def _r_values(self) -> Array:
        """From where every point is insensitive to past the weakest bound."""
        lower, upper = self.parameter.lower, self.parameter.upper
        marks = [x for p in self.points for x in (p.observed, p.sensitivity_bound) if x and math.isfinite(x)] or [1.0]
        if lower < 0:
            far = 2 * max(map(abs, marks))
            return np.linspace(max(lower, -far), min(upper, far), _R_VALUES)
        below, above = (100, 10) if self.parameter.limit_side == "upper" else (10, 100)
        return np.geomspace(max(lower, min(marks) / below), min(upper, max(marks) * above), _R_VALUES)

    @cached_property
    def _grid(self) -> Grid:
        return self._grid_of(self.dimensions)

    def _grid_of(self, axes: tuple[str, ...]) -> Grid:
        return Grid(np.column_stack([self.coordinate(axis) for axis in axes]))

    def __repr__(self) -> str:
        failed = f", {len(self.failed)} failed" if self.failed else ""
        return f"<scan of {self.parameter.name} over {', '.join(self.axes)}: {len(self.points)} points{failed}>"
