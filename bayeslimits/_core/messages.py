"""Pieces of error messages and notes that several packages share."""

from collections import Counter
from collections.abc import Collection, Iterable

from bayeslimits._core.defaults import METHODS
from bayeslimits.errors import InputError, unknown

ADVICE = "Advice: "
"""A message that a report may quote puts this before any advice to the analyser, which then runs to its end."""
_LONGEST_VALUE = 60
"""A value with more characters is cut short, so that the message stays readable."""


def shown(value: object) -> str:
    """A value for a message. Containers are not quoted: they can be huge, and can hold blind counts."""
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    text = "an empty value" if value is None else repr(value)
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - len("...")] + "..."


def require_known(what: str, name: object, known: Collection[str]) -> None:
    """Raise an `InputError` that offers the nearest name, unless `name` is among `known`."""
    if name not in known:
        raise unknown(what, str(name), known)


def refuse_repeats(what: str, names: Iterable[object]) -> None:
    """Raise an `InputError` for the first name that appears more than once."""
    for name, times in Counter(names).items():
        if times > 1:
            raise InputError(f"the {what} {name!r} appears {times} times; keep one, or rename the others")


def sentence(text: str) -> str:
    """The text with a full stop, and with a capital unless it starts with a name."""
    first = text.split(" ", 1)[0]
    return (text if first in METHODS or not first.isalpha() else text[0].upper() + text[1:]).rstrip(".") + "."


def without_advice(message: str) -> str:
    """What a message states, for a reader of the result."""
    return message.partition(ADVICE)[0].rstrip()


def some(names: Iterable[str], most: int = 6) -> str:
    """The first few names, for a message or a note."""
    listed = list(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")
