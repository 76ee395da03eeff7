"""The keys of an analysis file, and what each may hold."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from bayeslimits._core.checks import level, parse_number
from bayeslimits._core.messages import shown
from bayeslimits.errors import InputError, unknown
from bayeslimits.formats.text.yaml_tree import Key, place

# A number that ends a prior, or one part of a mixture, or is followed by the prior's variable.
_ARGUMENT = re.compile(r"[-+\N{MINUS SIGN}]?([\d.]+([eE][-+]?\d+)?|inf) *($|[+@])")
_EXPECTED = {
    "string_type": "a single value",
    "dict_type": "a mapping of the form 'name: ...'",
    "model_type": "a mapping of the form 'key: ...'",
    "list_type": "a list",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
}


class _AtKeyError(InputError):
    """An error that belongs to one key of the mapping being checked."""

    def __init__(self, key: str, message: object) -> None:
        super().__init__(str(message))
        self.key = key


def _text(value: Any, wanted: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"expected {wanted}, not {shown(value)}")
    return value


def number(value: Any) -> float:
    return parse_number(re.sub(r"(?i)\.inf", "inf", _text(value, "a number")), "the value")


def _range(value: Any) -> tuple[float, float]:
    if not isinstance(value, list) or len(value) != 2:
        raise InputError("a range is a list of two numbers, such as [0, 10] or [0, inf]")
    return number(value[0]), number(value[1])


def _pair(value: Any) -> tuple[str, str]:
    if not isinstance(value, list) or len(value) != 2:
        raise InputError(f"expected a list of two values, such as [0, 1], not {shown(value)}")
    return _text(value[0], "a number"), _text(value[1], "a number")


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _prior_texts(value: Any) -> list[str]:
    """Undo YAML's reading of `gamma:2,0.5`, which it splits at the comma and, before a space, at the colon."""
    texts: list[str] = []
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, dict) and len(item) == 1:
            ((family, arguments),) = item.items()
            parts = arguments if isinstance(arguments, list) else [arguments]
            texts.append(f"{family}:" + ",".join(_text(part, "the prior's arguments") for part in parts))
        elif _ARGUMENT.match(_text(item, "a prior")) and texts and ":" in texts[-1]:
            texts[-1] += f",{item}"
        else:
            texts.append(item)
    return texts


Number = Annotated[float, BeforeValidator(number)]
Range = Annotated[tuple[float, float], BeforeValidator(_range)]
Pair = Annotated[tuple[str, str], BeforeValidator(_pair)]
Names = Annotated[list[str], BeforeValidator(_listed)]
Level = Annotated[float, BeforeValidator(lambda value: level(_text(value, "a level such as 90%")))]


class Entry(BaseModel):
    """A mapping with fixed keys, in any letter case. A lone value stands for the key `shorthand`."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)
    shorthand: ClassVar[str] = ""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, value: Any) -> Any:
        if cls.shorthand and not isinstance(value, dict):
            return {cls.shorthand: _text(value, "a value or a mapping")}
        if not isinstance(value, dict):
            return value
        fields = cls.model_fields
        folded = {}
        for key, entry in value.items():
            if key.casefold() not in fields:
                raise _AtKeyError(key, unknown("key", key, fields))
            if key.casefold() in folded:
                raise _AtKeyError(key, f"the key {key!r} is given twice, in different letter case; keep one")
            if entry is None and key.casefold() != "observed":
                raise _AtKeyError(key, "the value is empty; fill it in or remove the key")
            folded[key.casefold()] = entry
        return folded

    def require_form(self, *forms: str) -> None:
        """Check that the keys make up one of the forms, such as `"value shape?"`, where ? marks an optional key."""
        given = self.model_fields_set
        for keys in map(str.split, forms):
            if {key for key in keys if not key.endswith("?")} <= given <= {key.rstrip("?") for key in keys}:
                return
        wanted = " or ".join("{" + ", ".join(form.replace("?", "").split()) + "}" for form in forms)
        raise InputError(f"the keys {{{', '.join(sorted(given))}}} do not describe one thing; give {wanted}")


class YieldEntry(Entry):
    shorthand = "value"
    value: str = ""
    shape: str = "lognormal"
    floor: Number | None = None
    sideband: Number = 0.0
    tau: Number = 1.0
    formula: str = ""


class SignalEntry(YieldEntry):
    table: dict[str, Number] = {}


class ChannelEntry(Entry):
    observed: Any = None  # checked later, and only if it is not blind
    signal: SignalEntry | None = None
    backgrounds: dict[str, YieldEntry] = {}


class SizeEntry(Entry):
    shorthand = "size"
    size: str = ""
    down: str = ""
    up: str = ""


def _patterns(value: Any) -> Any:
    """A list of patterns as a mapping from each to no size of its own."""
    if isinstance(value, dict):
        return value
    return dict.fromkeys(_text(item, "a pattern") for item in (value if isinstance(value, list) else [value]))


class SystematicEntry(Entry):
    affects: Annotated[dict[str, SizeEntry | None], BeforeValidator(_patterns)]
    size: SizeEntry | None = None
    group: Names = []


class NormalisationEntry(Entry):
    affects: Names
    range: Range = (0.0, float("inf"))


class NuisanceEntry(Entry):
    normal: Pair | None = None
    lognormal: Pair | None = None
    gamma: Pair | None = None
    flat: Pair | None = None
    range: Pair | None = None
    group: Names = []


class ObservableEntry(Entry):
    window: Any
    name: str = "x"
    unit: str = ""


class ComponentEntry(Entry):
    count: str
    shape: Any


class SpectrumEntry(Entry):
    observable: ObservableEntry
    events: Any = None
    partitions: str = ""
    blind: Any = None
    nuisances: dict[str, NuisanceEntry] = {}
    signal: ComponentEntry | None = None
    backgrounds: dict[str, ComponentEntry] = {}


class VariableEntry(Entry):
    shorthand = "power"
    power: str = ""
    log: bool = False
    scale: Number = 1.0
    unit: str = ""
    label: str = ""


class ParameterEntry(Entry):
    shorthand = "name"
    name: str = "mu"
    label: str = ""
    unit: str = ""
    range: Range | None = None
    integer: bool = False
    insensitive: Number | None = None
    variables: dict[str, VariableEntry] = {}


class GaussianEntry(Entry):
    value: Number
    sigma: str


class ScanEntry(Entry):
    axis: str = ""
    axes: Names = []
    unit: Names = []
    points: Any  # each is checked by itself, so that a bad one does not stop the others


class PointEntry(Entry):
    at: Annotated[list[Number], BeforeValidator(_listed)]
    signal: Any


class AnalysisEntry(Entry):
    title: str = ""
    parameter: ParameterEntry = Field(default_factory=ParameterEntry)
    parameters: dict[str, ParameterEntry] = {}
    nuisances: dict[str, NuisanceEntry] = {}
    channels: dict[str, ChannelEntry] = {}
    spectra: dict[str, SpectrumEntry] = {}
    systematics: dict[str, SystematicEntry] = {}
    normalisations: dict[str, NormalisationEntry] = {}
    gaussian: GaussianEntry | None = None
    measurements: dict[str, str] = {}
    sceptical: bool = False
    priors: Annotated[list[str], BeforeValidator(_prior_texts)] = []
    levels: Annotated[list[Level], BeforeValidator(_listed)] = []
    scan: ScanEntry | None = None


def validated[E: Entry](kind: type[E], value: Any, tree: Any, keys: Sequence[Key] = ()) -> E:
    """Check `value`, which stands at `keys` in the file's `tree`, and report its first fault."""
    try:
        return kind.model_validate(value)
    except ValidationError as failure:
        error = failure.errors(include_url=False)[0]
    keys, cause = [*keys, *error["loc"]], error.get("ctx", {}).get("error")
    if isinstance(cause, _AtKeyError):
        keys.append(cause.key)
    if error["type"] == "missing":
        cause = f"the key {keys[-1]!r} is missing"
    elif cause is None:
        cause = f"expected {_EXPECTED.get(error['type'], 'another kind of value')}, not {shown(error['input'])}"
    raise InputError(f"{place(tree, keys)}: {cause}")
