"""pyhf's own schema check, with its findings put into short messages."""

import warnings
from typing import Any

from bayeslimits._core.messages import shown
from bayeslimits.errors import InputError, unknown

VERSION = "1.0.0"
MODIFIERS = ("histosys", "lumi", "normfactor", "normsys", "shapefactor", "shapesys", "staterror")  # the schema's order


def check_schema(tree: dict[str, Any] | list[Any], schema: str) -> None:
    import pyhf

    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            pyhf.schema.validate(tree, schema, version=VERSION)
    except pyhf.exceptions.InvalidSpecification as failure:
        error = failure.parent
    else:
        return
    kind = error.instance.get("type") if isinstance(error.instance, dict) else None
    if error.validator == "anyOf" and kind in MODIFIERS:
        error = next(cause for cause in error.context if cause.schema_path[0] == MODIFIERS.index(kind))
    path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in error.absolute_path)
    raise InputError(f"{path.lstrip('.') or 'top level'}: {_finding(error, kind)}")


def _finding(error: Any, kind: Any) -> object:
    """The fault in a few words, since jsonschema's own message would quote whole channels."""
    match error.validator:
        case "required":
            return f"the key {next(key for key in error.validator_value if key not in error.instance)!r} is missing"
        case "additionalProperties":
            known = error.schema["properties"]
            return unknown("key", next(key for key in error.instance if key not in known), known)
        case "anyOf" if isinstance(kind, str):
            return unknown("modifier type", kind, MODIFIERS)
        case "type" | "const":
            return f"pyhf's schema asks for {error.validator_value!r} here, not {shown(error.instance)}"
        case "oneOf" if isinstance(error.instance, dict) and "op" in error.instance:
            return "an operation is add, replace or test with a 'value', move or copy with a 'from', or remove"
        case "minItems":
            return "the list is empty"
    return f"{shown(error.instance)} is not valid here in pyhf's schema"
