"""The points of a scan, from any of the forms in which a caller may give them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from bayeslimits._core.checks import finite, listed
from bayeslimits._core.messages import refuse_repeats
from bayeslimits.errors import InputError
from bayeslimits.formats import Point, load_points
from bayeslimits.inference.fit import as_model
from bayeslimits.models.base import Model

type Names = str | Sequence[str] | None


def points_of(given: Any, axes: Names, units: Names, blind: bool, **options: Any) -> list[Point]:
    """The points in rising order of their coordinates. `options` are those of `load_points`."""
    if isinstance(given, Mapping):
        points = _mapped(given, axes, units, options.pop("poi"))
    elif axes is not None or units is not None:
        raise InputError("axes and units go with a mapping from coordinates to models; other points have their own")
    else:
        items = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        if all(isinstance(item, str | Path) for item in items):
            points, options = list(load_points(items, blind=blind, **options)), {}
        elif all(isinstance(item, Point) for item in items):
            points = items
        else:
            raise InputError("a scan takes file names, or a mapping from coordinates to models such as {100: model}")
    for name in (name for name, value in options.items() if value is not None):
        raise InputError(f"the option {name} applies only to a scan of files; leave it out")
    if not points:
        raise InputError("a scan needs at least one point")
    if len({(tuple(dict(point.coordinates)), point.units) for point in points}) > 1:
        raise InputError("all points of a scan must have the same axes and units")
    refuse_repeats("point", (point.name for point in points))
    refuse_repeats("point", (point.coordinates for point in points))
    return sorted(points, key=lambda point: point.coordinates)


def sound_models(points: Iterable[Point]) -> Iterator[Model]:
    """The models of the points that have one. The others fail again, and are reported, when their turn comes."""
    for point in points:
        try:
            model = point.model().canonical()
        except Exception:
            continue
        yield model


def _mapped(models: Mapping[Any, Any], axes: Names, units: Names, poi: Any) -> list[Point]:
    places = [[finite(x, "a coordinate") for x in listed(key)] for key in models]
    if not places:
        return []
    size = len(places[0])
    names = listed(axes) if axes is not None else ["x"] if size == 1 else [f"x{k + 1}" for k in range(size)]
    own_units = listed(units or "") * (len(names) if isinstance(units or "", str) else 1)
    if not names or len(own_units) != len(names) or any(len(place) != len(names) for place in places):
        raise InputError(f"each point needs one coordinate, and one unit if any, for each of the axes {names}")
    if not all(isinstance(text, str) for text in names + own_units) or not all(names):
        raise InputError(f"axes and units must be text, not {axes!r} and {units!r}")
    refuse_repeats("axis", names)
    points = []
    for place, model in zip(places, models.values(), strict=True):
        coordinates = tuple(zip(names, place, strict=True))
        name = ", ".join(f"{axis}={x:.15g}" for axis, x in coordinates)
        points.append(Point(name, coordinates, tuple(own_units), partial(as_model, model, poi)))
    return points
