"""The `scan` section of an analysis file: each channel's signal at each point."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bayeslimits._core.checks import finite, parse_number
from bayeslimits._core.messages import refuse_repeats, shown, some
from bayeslimits.errors import InputError, located, unknown
from bayeslimits.formats.analysis import schema
from bayeslimits.formats.analysis.reader import Analysis, Design, Signal
from bayeslimits.formats.point import Point, Recipe, deferring
from bayeslimits.formats.text.ceilings import MAX_POINTS, at_most
from bayeslimits.formats.text.input_file import InputFile
from bayeslimits.formats.text.yaml_tree import Key
from bayeslimits.models.base import Model, Source
from bayeslimits.models.constraints import Fixed, Uniform
from bayeslimits.models.structure import Nuisance


@dataclass(frozen=True)
class _Entry:
    """A point as it is written: where it lies, its unchecked signals, and their keys in the file."""

    at: tuple[float, ...]
    signals: Any
    keys: tuple[Key, ...]


def scan_points(file: InputFile, blind: bool, poi: str | None = None) -> tuple[Point, ...]:
    """The points of an analysis file's `scan`, or none if it has no such section."""
    analysis = Analysis(file)
    if not (scan := analysis.entry.scan):
        return ()
    with analysis.at("scan"):
        scan.require_form("axis points unit?", "axes points unit?")
        axes = scan.axes or [scan.axis]
        refuse_repeats("axis", axes)
        if not all(axes) or len(scan.unit) not in (0, 1, len(axes)):
            raise InputError("name each axis, and give one unit for all of them or one for each")
    units = tuple(scan.unit if len(scan.unit) == len(axes) else (scan.unit or [""]) * len(axes))
    entries = list(
        _plain_entries(analysis, scan.points) if analysis.axes else _entries(analysis, scan.points, len(axes))
    )
    names = [", ".join(f"{axis}={x:.15g}" for axis, x in zip(axes, entry.at, strict=True)) for entry in entries]
    with analysis.at("scan", "points"):
        refuse_repeats("point", names)
    design = analysis.design(blind, [_moving(axis, [entry.at[0] for entry in entries]) for axis in analysis.axes[:1]])
    named = {name for entry in entries if isinstance(entry.signals, dict) for name in entry.signals}
    scanned = [channel.name for channel in design.channels if channel.name in named]

    def prepare(name: str, entry: _Entry) -> Recipe:
        with located(file.path):
            signals = _signals(analysis, entry, scanned)
        held = (Nuisance(axis, Fixed(x)) for axis, x in zip(analysis.axes, entry.at, strict=False))
        own = replace(design, nuisances=(*design.nuisances, *held))
        return partial(_model, own, signals, blind, poi, name, file.source(name))

    return tuple(
        Point(name, tuple(zip(axes, entry.at, strict=True)), units, deferring(partial(prepare, name, entry)))
        for name, entry in zip(names, entries, strict=True)
    )


def _plain_entries(analysis: Analysis, points: Any) -> Iterator[_Entry]:
    """Points that are values of the one axis: a list of them, or START:STOP:POINTS."""
    with analysis.at("scan", "points"):
        if len(analysis.axes) != 1:
            raise InputError("plain values suit one axis; with several, give each point as {at: [...], signal: ...}")
        values = [
            finite(schema.number(x), "a point") for x in (points.split(":") if isinstance(points, str) else points)
        ]
        if isinstance(points, str):
            if len(values) != 3 or not values[2].is_integer() or values[2] < 2:
                raise InputError(f"expected a list of values, or START:STOP:POINTS as in 10:20:11, not {points!r}")
            at_most(int(values[2]), MAX_POINTS, "points")
            values = [float(f"{x:.14g}") for x in np.linspace(values[0], values[1], int(values[2]))]
        at_most(len(values), MAX_POINTS, "points")
    return (_Entry((x,), {}, ("scan", "points")) for x in values)


def _moving(axis: str, values: list[float]) -> Nuisance:
    """The axis over all its points, each of which would otherwise read the signal regions of the others."""
    return Nuisance(axis, Uniform(min(values), max(values)) if len(values) > 1 else Fixed(values[0]))


def _entries(analysis: Analysis, points: Any, dimensions: int) -> Iterator[_Entry]:
    with analysis.at("scan", "points"):
        if not points or not isinstance(points, dict | list if dimensions == 1 else list):
            form = "100: {run1: 3.2}" if dimensions == 1 else "- {at: [100, 50], signal: {run1: 3.2}}"
            raise InputError(f"expected one or more points of the form '{form}', not {shown(points)}")
        at_most(len(points), MAX_POINTS, "points")
    if isinstance(points, dict):
        for text, signals in points.items():
            with analysis.at("scan", "points", text):
                at = finite(parse_number(text, "a point"), "a point")
            yield _Entry((at,), signals, ("scan", "points", text))
        return
    for position, written in enumerate(points):
        keys: tuple[Key, ...] = ("scan", "points", position)
        point = schema.validated(schema.PointEntry, written, analysis.tree, keys)
        with analysis.at(*keys, "at"):
            if len(point.at) != dimensions:
                raise InputError(f"give one number for each of the {dimensions} axes, not {len(point.at)}")
            coordinates = tuple(finite(x, "a coordinate") for x in point.at)
        yield _Entry(coordinates, point.signal, (*keys, "signal"))


def _signals(analysis: Analysis, entry: _Entry, scanned: list[str]) -> dict[str, Signal]:
    with analysis.at(*entry.keys):
        if not isinstance(entry.signals, dict):
            raise InputError(f"expected each channel's signal, as in {{run1: 3.2}}, not {shown(entry.signals)}")
        for name in entry.signals.keys() - analysis.entry.channels.keys():
            raise unknown("channel", name, analysis.entry.channels)
        if missing := [name for name in scanned if name not in entry.signals]:
            raise InputError(f"other points give a signal for {some(missing)}; give one here too, even if it is 0")
    signals = {}
    for name, written in entry.signals.items():
        signal = schema.validated(schema.SignalEntry, written, analysis.tree, (*entry.keys, name))
        with analysis.at(*entry.keys, name):
            signals[name] = analysis.signal(signal)
    return signals


def _model(
    design: Design, signals: Mapping[str, Signal], blind: bool, poi: str | None, name: str, source: Source
) -> Model:
    with located(f"{source.path}: at {name}"):
        model = design.model(blind, signals, source=source)
        return model if poi is None else model.with_parameter(poi)
