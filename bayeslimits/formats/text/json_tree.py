"""Strict JSON: no repeated keys, no NaN or Infinity, no deep nesting."""

import json
import math
from collections.abc import Iterator
from typing import Any

from bayeslimits._core.checks import finite
from bayeslimits._core.messages import refuse_repeats, shown
from bayeslimits.errors import InputError
from bayeslimits.formats.text.ceilings import MAX_NESTING, at_most

_COUNT_KEYS = ("observed", "observations")
"""Counts are checked only when they are used, since they may be blind."""


def parse_json(text: str) -> dict[str, Any]:
    """The JSON object in `text`."""
    if not isinstance(tree := parse_json_value(text), dict):
        raise InputError(f"expected a JSON object with named entries, not {shown(tree)}")
    return tree


def parse_json_value(text: str) -> Any:
    """The JSON value in `text`, of any type. A fault is reported with its line or its path."""
    constants: list[str] = []

    def constant(name: str) -> float:
        constants.append(name)
        return float(name)

    try:
        tree = json.loads(text, object_pairs_hook=_mapping, parse_constant=constant)
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno}, column {error.colno}: this is not valid JSON: {error.msg}") from None
    except RecursionError:
        raise InputError(f"the number of nested levels is past the limit of {MAX_NESTING}") from None
    except InputError:
        raise
    except ValueError:
        raise InputError("a whole number has thousands of digits; mend it") from None
    count_values(tree)
    if constants:
        parts = tree if isinstance(tree, dict) else {"": tree}
        for key in (key for key in parts if key not in _COUNT_KEYS):
            for path, value in _not_finite(parts[key], key):
                raise InputError(f"{path}: {json.dumps(value)} is not allowed; give a finite number")
    return tree


def count_values(tree: Any) -> int:
    """The number of values in a tree, which must not be nested too deeply."""
    level, total, depth = [tree], 0, 0
    while level:
        at_most(depth, MAX_NESTING, "nested levels")
        total, depth = total + len(level), depth + 1
        containers = (node for node in level if isinstance(node, dict | list))
        level = [child for node in containers for child in (node.values() if isinstance(node, dict) else node)]
    return total


def numbers(values: Any, length: int, what: str) -> list[float]:
    """A list of `length` finite numbers."""
    return [finite(value, f"{what}[{index}]") for index, value in enumerate(listed(values, length, what))]


def listed(values: Any, length: int, what: str) -> list[Any]:
    if not isinstance(values, list) or len(values) != length:
        found = f"has {len(values)}" if isinstance(values, list) else "is not a list"
        raise InputError(f"{what} must be a list of {length} entries, but {found}")
    return values


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        refuse_repeats("key", (key for key, _ in pairs))
    return mapping


def _not_finite(node: Any, path: str) -> Iterator[tuple[str, float]]:
    if isinstance(node, float) and not math.isfinite(node):
        yield path, node
    elif isinstance(node, dict):
        for key, child in node.items():
            yield from _not_finite(child, f"{path}.{key}")
    elif isinstance(node, list):
        for index, child in enumerate(node):
            yield from _not_finite(child, f"{path}[{index}]")
