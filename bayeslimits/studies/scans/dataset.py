"""A scan as labelled arrays, and as a netCDF file. The names here are part of the saved format."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from bayeslimits._core.atomic_write import replacing
from bayeslimits._core.checks import Array
from bayeslimits.formats.saved_result import versions
from bayeslimits.results.draws import variable_name
from bayeslimits.studies.expected.bands import SIGMAS

if TYPE_CHECKING:
    from bayeslimits.studies.scans.result import Scan

FORMAT_VERSION = 1
_NUMBERS = ("observed", "observed_error", "sensitivity_bound")
_BANDS = ("expected", "expected_error")
_WORDS = ("status", "reason", "form", "engine")
_TAKEN = {*_NUMBERS, *_BANDS, *_WORDS, "point", "sigma", "value", "r"}


def dataset(scan: Scan) -> xr.Dataset:
    variables: dict[str, Any] = {name: _numbers(scan, name) for name in _NUMBERS}
    for name in _BANDS:
        rows = [getattr(point, name) or [np.nan] * len(SIGMAS) for point in scan.points]
        variables[name] = ("point", "sigma"), np.array(rows), _unit(scan.parameter.unit)
    variables |= {name: ("point", [getattr(point, name) for point in scan.points]) for name in _WORDS}
    if scan.has_r_function:
        variables["r"] = scan.r_function().drop_vars("sensitivity_bound")
    attrs = {
        "bayeslimits_scan_format": FORMAT_VERSION,
        "parameter": scan.parameter.name,
        "side": scan.parameter.limit_side,
        **{name: getattr(scan, name) for name in ("title", "prior", "level", "threshold", "seed")},
        "blind": int(scan.blind),
        "notes": json.dumps(scan.notes),
        "versions": json.dumps(versions()),
    }
    return xr.Dataset(variables, _coordinates(scan) | {"sigma": list(SIGMAS)}, attrs)


def r_array(scan: Scan, values: Array) -> xr.DataArray:
    rows = [point.curve(values) if point.curve else np.full(len(values), np.nan) for point in scan.points]
    coordinates = _coordinates(scan) | {
        "value": ("value", values, {"long_name": scan.parameter.name} | _unit(scan.parameter.unit)),
        "sensitivity_bound": _numbers(scan, "sensitivity_bound"),
    }
    return xr.DataArray(np.array(rows), coordinates, ("point", "value"), name="r")


def save_dataset(content: xr.Dataset, path: str | Path) -> None:
    in_memory = content.to_netcdf(engine="h5netcdf")
    with replacing(path) as scratch:
        scratch.write_bytes(in_memory)


def _coordinates(scan: Scan) -> dict[str, Any]:
    coordinates: dict[str, Any] = {"point": [point.name for point in scan.points]}
    for axis, unit in zip(scan.axes, scan.units, strict=True):
        name = variable_name(axis)
        while name in _TAKEN or name in coordinates:
            name += "_axis"
        coordinates[name] = "point", scan.coordinate(axis), {"long_name": axis} | _unit(unit)
    return coordinates


def _numbers(scan: Scan, name: str) -> tuple[str, Array, dict[str, str]]:
    return "point", np.array([getattr(point, name) for point in scan.points], dtype=float), _unit(scan.parameter.unit)


def _unit(unit: str) -> dict[str, str]:
    return {"units": unit} if unit else {}
