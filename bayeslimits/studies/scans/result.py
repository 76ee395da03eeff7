"""The result of a scan."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike

from bayeslimits._core.atomic_write import replacing
from bayeslimits._core.checks import Array, positive
from bayeslimits.errors import InputError, NotApplicableError
from bayeslimits.models.labels import Labels
from bayeslimits.models.parameter import Parameter
from bayeslimits.studies.expected.bands import SIGMAS
from bayeslimits.studies.scans.exclusion import Exclusion, Grid
from bayeslimits.studies.scans.point_limits import ScanPoint

if TYPE_CHECKING:
    import xarray as xr

type Line = Literal["observed", "expected"] | int

INDEX = "index"
"""The axis of points that have no coordinates of their own."""
_R_VALUES = 241
_INSENSITIVE_MARGIN, _EXCLUDED_MARGIN = 100, 10
"""By default R is tabulated this many times beyond the limits, towards the insensitive value and away from it."""


@dataclass(frozen=True, repr=False)
class Scan:
    """Observed and expected limits at many signal points. Get one from `scan`.

    Attributes
    ----------
    parameter : Parameter
        The parameter of interest. The limits are on the side that its `limit_side` names.
    axes, units : tuple of str
        The name and the unit of each axis.
    points : tuple of ScanPoint
        Each point's `observed` and `expected` limits and its `status`, in rising order of the coordinates.
    prior : str
        The name of the prior.
    level : float
        The credibility of the limits.
    threshold : float
        A point is excluded where its limit rules out this value of the parameter.
    support : tuple of float
        The range that the parameter and the prior allow at every point.
    blind : bool
        Whether the signal regions were left unread.
    seed : int
        The seed that every point used.
    title : str
        The models' title, if they share one.
    notes : tuple of str
        Conventions and warnings.
    method : str
        `bayes`, or `asymptotic-cls`, which has no prior and whose level is one of confidence.
    beside : Scan or None
        The asymptotic CLs limits at the same points, if both methods were asked for.
    labels : Labels
        The axes' labels, and any cross-sections. `reporting.labelled` sets them.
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
    method: str = "bayes"
    beside: Scan | None = None
    labels: Labels = field(default_factory=Labels)

    def __post_init__(self) -> None:
        positive(self.threshold, "the threshold")

    @property
    def failed(self) -> tuple[ScanPoint, ...]:
        """The points that lack some limit. Each has a `reason`."""
        own = tuple(point for point in self.points if point.status != "ok")
        return own + (self.beside.failed if self.beside else ())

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
        """Give the place of each point on one axis.

        Parameters
        ----------
        axis : str
            One of `axes`.

        Returns
        -------
        ndarray
            One value for each point.
        """
        place = self.axes.index(axis)
        return np.array([point.at[place] for point in self.points])

    def limits(self, line: Line = "observed") -> Array:
        """Give the limit at each point.

        Parameters
        ----------
        line : str or int
            `"observed"`, `"expected"` for the median, or a band from -2 to 2.

        Returns
        -------
        ndarray
            One value for each point, which is NaN where there is no such limit.
        """
        if line == "observed":
            return np.array([point.observed for point in self.points], dtype=float)
        if line != "expected" and line not in SIGMAS:
            raise InputError(f"the line must be 'observed', 'expected' or a band from -2 to 2, not {line!r}")
        band = SIGMAS.index(0 if line == "expected" else line)
        return np.array([point.expected and point.expected[band] for point in self.points], dtype=float)

    def excluded(self, line: Line = "observed") -> Exclusion | None:
        """Find where the limit rules out the threshold, interpolating in the logarithm of the limit.

        Parameters
        ----------
        line : str or int
            `"observed"`, `"expected"` for the median, or a band from -2 to 2.

        Returns
        -------
        Exclusion or None
            The excluded `points`, with `ranges` along one axis or `contours` over two. None if the scan has no such
            line, or does not test the threshold.
        """
        return self._excluded(line, np.array(self.threshold))

    def theory_excluded(self, line: Line = "observed", band: int = 0) -> Exclusion | None:
        """Find where the limit on the cross-section lies below the theory, which `reporting.labelled` supplies.

        Both are interpolated linearly in their logarithms, between the scan's points.

        Parameters
        ----------
        line : str or int
            `"observed"`, `"expected"` for the median, or a band from -2 to 2.
        band : int
            -1 or +1 for the low or the high end of the theory's band, and 0 for its central value.

        Returns
        -------
        Exclusion or None
            As for `excluded`. None if there is no theory, or if the range or the prior puts it out of reach.
        """
        if band not in (-1, 0, 1):
            raise InputError(f"the theory's band must be -1, 0 or 1, not {band!r}")
        if not (sizes := self.labels.cross_section) or not sizes.theory:
            return None
        return self._excluded(line, np.array(sizes.theory)[:, band + 1] / sizes.signal)

    def _excluded(self, line: Line, thresholds: Array) -> Exclusion | None:
        is_tested = (self.support[0] < thresholds) & (thresholds < self.support[1])
        if np.isnan(limits := self.limits(line)).all() or not is_tested.all():
            return None
        with np.errstate(divide="ignore"):
            margins = np.log(np.maximum(limits, 0) / thresholds)
        if self.parameter.limit_side == "lower":
            margins = -margins
        names = tuple(point.name for point, margin in zip(self.points, margins, strict=True) if margin < 0)
        if not self.dimensions:
            return Exclusion(names)
        return (self._grid.along_line if len(self.dimensions) == 1 else self._grid.over_plane)(names, margins)

    def triangles(self, line: Line = "observed") -> Array:
        """Give the triangles within which a scan over two axes is interpolated.

        Parameters
        ----------
        line : str or int
            `"observed"`, `"expected"` for the median, or a band from -2 to 2.

        Returns
        -------
        ndarray
            A row of three positions in `points` for each triangle that has a limit at every corner.
        """
        if len(self.dimensions) != 2:
            raise NotApplicableError("only a scan over two axes has triangles")
        triangles = self._grid.triangles()
        return triangles[~np.isnan(self.limits(line)[triangles]).any(axis=1)]

    @property
    def has_r_function(self) -> bool:
        """Whether the scan runs along one axis and has observed counts, as `r_function` needs."""
        return len(self.dimensions) == 1 and any(point.curve for point in self.points)

    def r_function(self, values: ArrayLike | None = None) -> xr.DataArray:
        """Tabulate D'Agostini's R-function at each point of a scan along one axis.

        Parameters
        ----------
        values : array_like, optional
            Values of the parameter. By default they reach well past the limits on both sides.

        Returns
        -------
        xarray.DataArray
            R over the dimensions (point, value), which is NaN at a failed point and where a curve does not reach. Its
            coordinates include the scan's axis and `sensitivity_bound`, which traces the contour R = 0.05.
        """
        from bayeslimits.studies.scans.dataset import r_array

        if not self.has_r_function:
            raise NotApplicableError("the R-function needs a scan along one axis, with observed counts")
        values = self._r_values() if values is None else np.asarray(values, dtype=float).ravel()
        return r_array(self.points, self.axes, self.units, self.parameter, values)

    def to_dataset(self) -> xr.Dataset:
        """Gather the scan into labelled arrays.

        Returns
        -------
        xarray.Dataset
            Every figure along the dimension `point`, with the expected limits also along `sigma`. The names of
            the figures of `beside` start with `cls_`.
        """
        from bayeslimits.studies.scans.dataset import dataset

        attrs = {name: getattr(self, name) for name in ("title", "method", "prior", "level", "threshold", "seed")}
        attrs |= {"blind": int(self.blind), "notes": json.dumps(self.notes)}
        r = self.r_function() if self.has_r_function else None
        found = dataset(self.points, self.axes, self.units, self.parameter, r, attrs)
        others = self.beside.to_dataset().drop_vars("sensitivity_bound").data_vars if self.beside else {}
        return found.assign({f"cls_{name}": own for name, own in others.items()})

    def save(self, path: str | Path) -> None:
        """Write `to_dataset()` as a netCDF file, which `xarray.load_dataset` reads.

        Parameters
        ----------
        path : str or Path
            The file to write. An existing one is replaced.
        """
        in_memory = self.to_dataset().to_netcdf(engine="h5netcdf")
        with replacing(path) as scratch:
            scratch.write_bytes(in_memory)

    def _r_values(self) -> Array:
        """From where every point is insensitive to past the weakest bound."""
        lower, upper = self.parameter.lower, self.parameter.upper
        marks = [x for p in self.points for x in (p.observed, p.sensitivity_bound) if x and math.isfinite(x)] or [1.0]
        if lower < 0:
            far = 2 * max(map(abs, marks))
            return np.linspace(max(lower, -far), min(upper, far), _R_VALUES)
        margins = _INSENSITIVE_MARGIN, _EXCLUDED_MARGIN
        below, above = margins if self.parameter.limit_side == "upper" else margins[::-1]
        return np.geomspace(max(lower, min(marks) / below), min(upper, max(marks) * above), _R_VALUES)

    @cached_property
    def _grid(self) -> Grid:
        return self._grid_of(self.dimensions)

    def _grid_of(self, axes: tuple[str, ...]) -> Grid:
        return Grid(np.column_stack([self.coordinate(axis) for axis in axes]))

    def __repr__(self) -> str:
        failed = f", {len(self.failed)} failed" if self.failed else ""
        return f"<scan of {self.parameter.name} over {', '.join(self.axes)}: {len(self.points)} points{failed}>"
