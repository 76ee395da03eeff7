"""Readers of users' files. Each turns one format into a model description, and never runs code from it."""

from bayeslimits.formats.curve_table import CurveTable, read_columns, read_curve_table
from bayeslimits.formats.loading import load
from bayeslimits.formats.point import Point
from bayeslimits.formats.readers import file_kind
from bayeslimits.formats.scan_points.reader import load_points
from bayeslimits.formats.text.quantities import parse_sigma, parse_yield

__all__ = [
    "CurveTable",
    "Point",
    "file_kind",
    "load",
    "load_points",
    "parse_sigma",
    "parse_yield",
    "read_columns",
    "read_curve_table",
]
