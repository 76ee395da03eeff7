"""The labels file: a title, and the names, colours and units with which a model or a scan is shown."""

# Pydantic copies a mutable default for each entry.
# ruff: noqa: RUF012

from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from bayeslimits._core.checks import finite, positive
from bayeslimits.errors import InputError, located
from bayeslimits.formats.analysis.schema import Entry, Names, Number, number, validated
from bayeslimits.formats.text.input_file import FilePath, InputFile
from bayeslimits.formats.text.quantities import parse_measurement
from bayeslimits.formats.text.yaml_tree import parse_yaml


def _rising(edges: list[float]) -> list[float]:
    if len(edges) < 2 or any(finite(low, "an edge") >= finite(high, "an edge") for low, high in pairwise(edges)):
        raise InputError("give two or more edges in rising order, as in [0, 50, 100, 200]")
    return edges


def _prediction(value: Any) -> tuple[float, float, float]:
    """The low, the central and the high value, from `2.1`, `2.1 +- 10%` or `[1.9, 2.1, 2.4]`."""
    if isinstance(value, str):
        centre, error = parse_measurement(value)
        low, high = centre - (error or 0.0), centre + (error or 0.0)
    elif isinstance(value, list) and len(value) == 3:
        low, centre, high = (finite(number(own), "a cross-section") for own in value)
    else:
        raise InputError("write a cross-section as 2.1, as 2.1 +- 10%, or as [low, central, high]")
    if not 0 < low <= centre <= high:
        raise InputError(
            f"the low, central and high values must be positive and rise, not {low:g}, {centre:g}, {high:g}"
        )
    return low, centre, high


def _for_each_point(value: Any) -> Any:
    return value if isinstance(value, dict) else {EVERY_POINT: value}


EVERY_POINT = "*"
_Size = Annotated[Number, AfterValidator(lambda value: positive(value, "a cross-section"))]
_Prediction = Annotated[tuple[float, float, float], BeforeValidator(_prediction)]


class QuantityEntry(Entry):
    shorthand = "label"
    label: str = ""
    unit: str = ""


class SampleEntry(Entry):
    shorthand = "label"
    label: str = ""
    colour: str = ""
    color: str = ""
    members: Names = []


class ChannelEntry(QuantityEntry):
    axis: str = ""
    edges: Annotated[list[Number], AfterValidator(_rising)] = []
    log: bool | None = None


class CrossSectionEntry(Entry):
    label: str = r"$\sigma$"
    unit: str = ""
    signal: Annotated[dict[str, _Size], BeforeValidator(_for_each_point)] = {}
    theory: Annotated[dict[str, _Prediction], BeforeValidator(_for_each_point)] = {}
    theory_label: str = "Theory"


class LabelsEntry(Entry):
    title: str = ""
    parameter: QuantityEntry = Field(default_factory=QuantityEntry)
    parameters: dict[str, QuantityEntry] = {}
    samples: dict[str, SampleEntry] = {}
    channels: dict[str, ChannelEntry] = {}
    nuisances: dict[str, QuantityEntry] = {}
    axes: dict[str, QuantityEntry] = {}
    cross_section: CrossSectionEntry | None = None


def read_labels(source: FilePath | Mapping[str, Any]) -> LabelsEntry:
    """The checked entries of a file, or of a mapping with the same keys."""
    if isinstance(source, Mapping):
        return validated(LabelsEntry, tree := _as_text(source), tree)
    file = InputFile.read(source)
    with located(source):
        return validated(LabelsEntry, tree := parse_yaml(file.text()), tree)


def _as_text(value: Any) -> Any:
    """Python's values as the YAML reader would give them."""
    if isinstance(value, Mapping):
        keys = (", ".join(map(str, key)) if isinstance(key, tuple) else str(key) for key in value)
        return dict(zip(keys, map(_as_text, value.values()), strict=True))
    if isinstance(value, list | tuple | range | np.ndarray):
        return list(map(_as_text, value))
    return None if value is None else str(value)
