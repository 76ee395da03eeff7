"""Descriptions as JSON.

Each dataclass becomes an object with its fields and its `type`. For the package's own classes that is the class's name,
and these names and fields are part of the saved format. Any other kind of model is saved under its module and name,
together with its words. Decoding imports nothing: where that class is not already defined as it was, the words remain.
"""

import base64
import json
from contextlib import suppress
from dataclasses import fields, is_dataclass
from numbers import Integral, Real
from typing import Any

from bayeslimits.errors import BayesLimitsError
from bayeslimits.models import constraints, labels
from bayeslimits.models.base import KINDS, Model, Source
from bayeslimits.models.counting import effects, templates
from bayeslimits.models.counting.card_terms import CardTerms
from bayeslimits.models.counting.data import Sample
from bayeslimits.models.counting.description import Counting
from bayeslimits.models.counting.formula import Formula
from bayeslimits.models.curve_only import Described
from bayeslimits.models.measurements import Gaussian, Measurements
from bayeslimits.models.parameter import Parameter
from bayeslimits.models.spectra.description import Unbinned
from bayeslimits.models.spectra.shapes import Shape
from bayeslimits.models.spectra.spectrum import Component, Spectrum
from bayeslimits.models.structure import Bin, Nuisance
from bayeslimits.priors.change_of_variable import Variable

_CLASSES = {
    kind.__name__: kind
    for kind in (
        *(Counting, Gaussian, Measurements, Described, Parameter, Variable, Source, Bin, Sample, Nuisance, Formula),
        *(constraints.LogNormal, constraints.Gamma, constraints.Sideband, constraints.Normal),
        *(constraints.Uniform, constraints.Free, constraints.Fixed, CardTerms),
        *(effects.Scale, effects.LogScale, effects.Shift, effects.CorrelatedShift, effects.Table, effects.Derived),
        *(templates.Morph, templates.BinErrors, templates.Floor, templates.Numbers),
        *(Unbinned, Spectrum, Component, Shape),
        *(labels.Labels, labels.Label, labels.SampleLabel, labels.ChannelLabel),
    )
}
_MISFITS = TypeError, ValueError, LookupError, BayesLimitsError
"""What is raised for fields that JSON cannot hold, or that no longer suit their class."""


def is_built_in(description: object) -> bool:
    """Whether the description's class is one of the package's own, so that its fields say all there is to it."""
    return type(description) in _CLASSES.values()


def encode(description: object) -> str:
    """The JSON of a description, or of a list of them."""
    if is_built_in(description) or not isinstance(description, Model):
        return _dumped(description)
    words = Described(description.describe(), description.named_systematics(), **description.settings())
    with suppress(*_MISFITS):
        kind = type(description)
        text = _dumped(_plain(description) | {"type": f"{kind.__module__}.{kind.__qualname__}", "@words": words})
        if decode(text) == description:
            return text
    return _dumped(words)


def decode(text: str) -> Any:
    """The inverse of `encode`."""
    return json.loads(text, object_hook=_built)


def _dumped(value: object) -> str:
    return json.dumps(value, default=_plain, separators=(",", ":"))


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {"type": type(value).__name__} | {part.name: getattr(value, part.name) for part in fields(value)}
    if isinstance(value, bytes):
        return {"type": "bytes", "base64": base64.b64encode(value).decode()}
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) else float(value)
    raise TypeError(f"{value!r} is no part of a description")


def _built(entries: dict[str, Any]) -> Any:
    name, words = entries.pop("type"), entries.pop("@words", None)
    if name == "bytes":
        return base64.b64decode(entries["base64"], validate=True)
    stated = {key: _frozen(value) for key, value in entries.items()}
    if words is None:
        return _CLASSES[name](**stated)
    with suppress(*_MISFITS):
        if (model := KINDS[name](**stated)).describe() == words.lines:
            return model
    return words


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
