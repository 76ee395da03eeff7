"""A label's mathematics as LaTeX. It is parsed and written afresh from known commands, so it can do no harm."""

import re
from collections import deque

from bayeslimits.reporting.text.labels import label_parts
from bayeslimits.reporting.text.latex import GREEK, MATH_CHARACTERS, escaped
from bayeslimits.reporting.text.prose import Quantity


def _commands(names: str) -> frozenset[str]:
    return frozenset(f"\\{name}" for name in names.split())


SYMBOLS = _commands(
    " ".join(GREEK.values()) + " varepsilon vartheta varphi varrho ell hbar partial nabla infty prime dagger ast star "
    "circ odot oplus otimes times cdot pm mp to rightarrow leftarrow leftrightarrow leq geq neq approx sim simeq equiv "
    "propto ll gg in cup cap perp parallel langle rangle vert mid sum prod int ldots cdots Re Im sin cos tan log ln "
    "exp min max quad rm it bf cal sf , ; : ! % { } | _"
) | {"\\ "}
WITH_ARGUMENT = _commands(
    "mathrm mathit mathbf mathsf mathtt mathcal mathbb mathfrak boldsymbol operatorname bar overline hat widehat tilde "
    "widetilde vec dot ddot sqrt"
)
_PLAIN = re.compile(r"[A-Za-z0-9+\-=<>()\[\]|/*,.;:!~]")
_DEEPEST = 20
"""No real label nests its groups this deeply, and the limit bounds the recursion."""


class _Unknown(Exception):
    """The label is sound for matplotlib, but uses something outside the tables above."""


def symbol_latex(quantity: Quantity) -> str:
    """The label; or the name, if there is no label or it uses a command that is not known to be harmless."""
    try:
        parts = [
            rf"\ensuremath{{{_formula(part)}}}" if place % 2 else escaped(part)
            for place, part in enumerate(label_parts(quantity))
        ]
    except _Unknown:
        parts = []
    return "".join(parts) or escaped(quantity.name)


def _formula(text: str) -> str:
    # The end of the text closes the outermost group.
    tokens = deque([*re.findall(r"\\text\{[^{}]*\}|\\[A-Za-z]+|\\.|\S", text), "}"])
    written = _group(tokens, 0)
    if tokens:
        raise _Unknown
    return written


def _group(tokens: deque[str], depth: int) -> str:
    written, scripts = [], set[str]()
    while tokens and tokens[0] != "}":
        if tokens[0] not in ("^", "_", "'"):
            written.append(_atom(tokens, depth))
            scripts.clear()
            continue
        mark = tokens.popleft()
        mark, script = ("^", r"\prime") if mark == "'" else (mark, _argument(tokens, depth))
        # A second script of one kind needs a base of its own.
        written.append("{}" * (mark in scripts) + f"{mark}{{{script}}}")
        scripts.add(mark)
    if not tokens:
        raise _Unknown
    tokens.popleft()
    return "".join(written)


def _argument(tokens: deque[str], depth: int) -> str:
    if tokens and tokens[0] == "{" and depth < _DEEPEST:
        tokens.popleft()
        return _group(tokens, depth + 1)
    return _atom(tokens, depth + 1)


def _atom(tokens: deque[str], depth: int) -> str:
    if not tokens or depth >= _DEEPEST:
        raise _Unknown
    if tokens[0] == "{":
        return f"{{{_argument(tokens, depth)}}}"
    token = tokens.popleft()
    if token in SYMBOLS or token in MATH_CHARACTERS:
        return MATH_CHARACTERS.get(token, token) + " "
    if token in WITH_ARGUMENT and tokens and tokens[0] != "[":
        return f"{{{token}{{{_argument(tokens, depth)}}}}}"
    if token == r"\frac":
        return rf"\frac{{{_argument(tokens, depth)}}}{{{_argument(tokens, depth)}}}"
    if token.startswith(r"\text{"):
        return rf"\text{{{escaped(token[6:-1])}}}"
    if token in (r"\left", r"\right") and tokens:
        # Without them nothing needs to pair up. A full stop stands for no bracket at all.
        bracket = _atom(tokens, depth + 1)
        return "" if bracket == "." else bracket
    if _PLAIN.fullmatch(token):
        return token
    raise _Unknown
