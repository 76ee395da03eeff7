"""YAML as mappings, lists and strings that remember their lines.

Scalars stay text, so that YAML's own guesses (`no` is false, `010` is eight, `1:30` is ninety, `1e-3` is
a string) never apply. Nothing is constructed from tags.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from bayeslimits.errors import InputError, located
from bayeslimits.formats.text.ceilings import MAX_NESTING, MAX_VALUES, at_most

_LOADER = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader
_NULLS = ("", "~", "null", "Null", "NULL")

type Key = str | int


class Keyed(dict[str, Any]):
    def __init__(self) -> None:
        self.lines: dict[str, int] = {}


class Listed(list[Any]):
    def __init__(self) -> None:
        self.lines: list[int] = []


def parse_yaml(text: str) -> Any:
    try:
        return _Builder(yaml.parse(text, Loader=_LOADER)).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        start = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        raise InputError(
            f"line {line + 1}: this is not valid YAML: {error.problem}{start}; {_cure(text, line)}"
        ) from None
    except yaml.reader.ReaderError as error:
        raise InputError(f"this is not valid YAML: {error.reason}; remove the character {error.character!r}") from None


def place(tree: Any, keys: Sequence[Key]) -> str:
    """The line and the dotted key of an entry, as far as the keys exist in the tree."""
    line, path = 0, ""
    for key in keys:
        if isinstance(tree, Keyed):
            written = key if key in tree else next((name for name in tree if name.casefold() == key), None)
            if not isinstance(written, str):
                break
            tree, line, path = tree[written], tree.lines[written], f"{path}.{written}"
        elif isinstance(tree, Listed) and isinstance(key, int) and key < len(tree):
            tree, line, path = tree[key], tree.lines[key], f"{path}[{key}]"
        else:
            break
    return f"line {line}, {path[1:]}" if line else "top level"


def _cure(text: str, line: int) -> str:
    written = "".join(text.split("\n")[line : line + 1])
    if "\t" in written:
        return "indent with spaces, not tabs"
    if "\N{NO-BREAK SPACE}" in text:
        return "replace the file's no-break spaces with ordinary ones"
    if "*" in written:
        return "put quotes around a pattern, as in '*/signal'"
    return "check the indentation and brackets, and put single quotes around text with : { } [ ] or #"


class _Builder:
    """Works on the parser's events, so that a ceiling stops it before anything large is built."""

    def __init__(self, events: Iterator[Any]) -> None:
        self.events = events
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.values = 0

    def document(self) -> Any:
        documents = []
        for event in self.events:
            if isinstance(event, yaml.NodeEvent) and (document := self.node(event, depth=0)) is not None:
                documents.append(document)
            if len(documents) > 1:
                raise InputError(f"line {_line(event)}: a second YAML document starts here; keep one in each file")
        return documents[0] if documents else None

    def node(self, event: Any, depth: int) -> Any:
        before = self.values
        alias = isinstance(event, yaml.AliasEvent)
        if alias and event.anchor not in self.anchors:
            raise InputError(
                f"line {_line(event)}: *{event.anchor} refers to no finished anchor; put quotes around a pattern"
            )
        self.values += self.anchors[event.anchor][1] if alias else 1
        if self.values > MAX_VALUES or depth > MAX_NESTING:
            with located(f"line {_line(event)}"):
                at_most(self.values, MAX_VALUES, "values, with aliases expanded,")
                at_most(depth, MAX_NESTING, "nested levels")
        if alias:
            return self.anchors[event.anchor][0]
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise InputError(f"line {_line(event)}: the tag {event.tag!r} is not supported; write a plain value")
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = None if not event.style and event.value in _NULLS else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self.sequence(depth + 1)
        else:
            value = self.mapping(depth + 1)
        if event.anchor:
            self.anchors[event.anchor] = value, self.values - before
        return value

    def sequence(self, depth: int) -> Listed:
        items = Listed()
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            items.append(self.node(event, depth))
            items.lines.append(_line(event))
        return items

    def mapping(self, depth: int) -> Keyed:
        entries = Keyed()
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            key = self.node(event, depth)
            if not isinstance(key, str):
                raise InputError(f"line {_line(event)}: a key must be a name; put quotes around it")
            if key in entries:
                raise InputError(f"line {_line(event)}: the key {key!r} is also on line {entries.lines[key]}; keep one")
            entries[key], entries.lines[key] = self.node(next(self.events), depth), _line(event)
        if "<<" in entries:
            _merge(entries)
        return entries


def _merge(entries: Keyed) -> None:
    merged = entries.pop("<<")
    for defaults in merged if isinstance(merged, Listed) else [merged]:
        if not isinstance(defaults, Keyed):
            raise InputError(f"line {entries.lines['<<']}: << needs a mapping, or an alias of one")
        for key, value in defaults.items():
            entries.setdefault(key, value)
            entries.lines.setdefault(key, defaults.lines[key])


def _line(event: Any) -> int:
    return event.start_mark.line + 1
