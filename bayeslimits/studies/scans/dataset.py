"""A scan as labelled arrays. The names here are part of the saved format."""

import json
from typing import Any

import numpy as np
import xarray as xr

from bayeslimits._core.checks import Array
from bayeslimits.formats.saved_result import versions
from bayeslimits.models.parameter import Parameter
from bayeslimits.results.draws import variable_name
from bayeslimits.studies.expected.bands import SIGMAS
from bayeslimits.studies.scans.point_limits import ScanPoint

type Points = tuple[ScanPoint, ...]
type Names = tuple[str, ...]

FORMAT_VERSION = 1
_NUMBERS = ("observed", "observed_error", "sensitivity_bound")
_BANDS = ("expected", "expected_error")
_WORDS = ("status", "reason", "form", "engine")
_TAKEN = {*_NUMBERS, *_BANDS, *_WORDS, "point", "sigma", "value", "r", "significance"}


def dataset(
    points: Points, axes: Names, units: Names, parameter: Parameter, r: xr.DataArray | None, settings: dict[str, Any]
) -> xr.Dataset:
    """The points' figures, and the R-function if there is one. `settings` become attributes."""
    variables: dict[str, Any] = {name: _numbers(points, name, parameter) for name in _NUMBERS}
    if any(point.significance is not None for point in points):
        variables["significance"] = "point", np.array([point.significance for point in points], dtype=float)
    for name in _BANDS:
        rows = [getattr(point, name) or [np.nan] * len(SIGMAS) for point in points]
        variables[name] = ("point", "sigma"), np.array(rows), _unit(parameter.unit)
    variables |= {name: ("point", [getattr(point, name) for point in points]) for name in _WORDS}
    if r is not None:
        variables["r"] = r.drop_vars("sensitivity_bound")
    attrs = {"bayeslimits_scan_format": FORMAT_VERSION, "parameter": parameter.name, "side": parameter.limit_side}
    attrs |= settings | {"versions": json.dumps(versions())}
    return xr.Dataset(variables, _coordinates(points, axes, units) | {"sigma": list(SIGMAS)}, attrs)


def r_array(points: Points, axes: Names, units: Names, parameter: Parameter, values: Array) -> xr.DataArray:
    """R at each point and each of the parameter's values."""
    rows = [point.curve(values) if point.curve else np.full(len(values), np.nan) for point in points]
    coordinates = _coordinates(points, axes, units) | {
        "value": ("value", values, {"long_name": parameter.name} | _unit(parameter.unit)),
        "sensitivity_bound": _numbers(points, "sensitivity_bound", parameter),
    }
    return xr.DataArray(np.array(rows), coordinates, ("point", "value"), name="r")


def _coordinates(points: Points, axes: Names, units: Names) -> dict[str, Any]:
    coordinates: dict[str, Any] = {"point": [point.name for point in points]}
    for axis, unit, places in zip(axes, units, np.array([point.at for point in points]).T, strict=True):
        name = variable_name(axis)
        while name in _TAKEN or name in coordinates:
            name += "_axis"
        coordinates[name] = "point", places, {"long_name": axis} | _unit(unit)
    return coordinates


def _numbers(points: Points, name: str, parameter: Parameter) -> tuple[str, Array, dict[str, str]]:
    return "point", np.array([getattr(point, name) for point in points], dtype=float), _unit(parameter.unit)


def _unit(unit: str) -> dict[str, str]:
    return {"units": unit} if unit else {}
