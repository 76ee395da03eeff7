"""Telling advice to the analyser, which belongs on the page, from the statements that belong in a note."""

import re

_VERBS = "add|ask|bound|check|choose|end|fit|give|leave|publish|quote|run|state|try|use|write"
_ADVICE = re.compile(rf"(?:(?:so|or) )?(?:{_VERBS}) |.*(?<![\w-])--[a-z]", re.IGNORECASE)
"""The library's messages state a fact first. Any advice follows as a command, or names an option."""
_BETWEEN_SENTENCES, _BETWEEN_CLAUSES = re.compile(r"(?<=\.) (?=[A-Z])"), re.compile(r"(; |, (?=so ))")


def without_advice(message: str) -> str:
    """What a message states. Each of its sentences ends where advice begins."""
    kept = []
    for sentence in _BETWEEN_SENTENCES.split(message):
        parts = _BETWEEN_CLAUSES.split(sentence)
        end = next((place for place in range(0, len(parts), 2) if _ADVICE.match(parts[place])), None)
        if end != 0:
            kept.append(sentence if end is None else "".join(parts[: end - 1]) + ".")
    # A terminal's alarm would read as shouting.
    return " ".join(kept).replace("TOO FEW", "too few")
