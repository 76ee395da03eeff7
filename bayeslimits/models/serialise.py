"""Descriptions as JSON. The class and field names here are part of the saved format."""

import json
from dataclasses import fields, is_dataclass
from numbers import Integral, Real
from typing import Any

from bayeslimits.models import constraints
from bayeslimits.models.base import Source
from bayeslimits.models.counting import effects
from bayeslimits.models.counting.description import Bin, Counting, Nuisance, Sample
from bayeslimits.models.counting.formula import Formula
from bayeslimits.models.curve_only import Described
from bayeslimits.models.measurements import Gaussian, Measurements
from bayeslimits.models.parameter import Parameter
from bayeslimits.priors.change_of_variable import Variable

_CLASSES = {
    kind.__name__: kind
    for kind in (
        *(Counting, Gaussian, Measurements, Described, Parameter, Variable, Source, Bin, Sample, Nuisance, Formula),
        *(constraints.LogNormal, constraints.Gamma, constraints.Sideband, constraints.Normal),
        *(constraints.Uniform, constraints.Free, constraints.Fixed),
        *(effects.Scale, effects.LogScale, effects.Shift, effects.CorrelatedShift, effects.Table, effects.Derived),
    )
}


def is_encodable(description: object) -> bool:
    return type(description) in _CLASSES.values()


def encode(description: object) -> str:
    def plain(value: Any) -> Any:
        if is_dataclass(value):
            return {"type": type(value).__name__} | {part.name: getattr(value, part.name) for part in fields(value)}
        if isinstance(value, Real):
            return int(value) if isinstance(value, Integral) else float(value)
        raise TypeError(f"{value!r} is no part of a description")

    return json.dumps(description, default=plain, separators=(",", ":"))


def decode(text: str) -> Any:
    def frozen(value: Any) -> Any:
        return tuple(map(frozen, value)) if isinstance(value, list) else value

    def build(entries: dict[str, Any]) -> Any:
        kind = _CLASSES[entries.pop("type")]
        return kind(**{name: frozen(value) for name, value in entries.items()})

    return json.loads(text, object_hook=build)
