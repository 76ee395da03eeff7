"""Text as LaTeX. Whatever a user wrote comes out as those characters, and never as a command."""

import re
import unicodedata
from html.entities import codepoint2name

from bayeslimits.reporting.text.prose import POWER_OF_TEN, Number, one_line

GREEK = {letter: codepoint2name[ord(letter)] for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ"}
"""LaTeX's name for each of these letters is the same as HTML's."""
_SIGNS = {"µ": "mu", "ℓ": "ell", "±": "pm", "×": "times", "≤": "leq", "≥": "geq", "∪": "cup", "→": "to", "∞": "infty"}
# Each character that is set in mathematics, and how.
MATH_CHARACTERS = {character: f"\\{name}" for character, name in (GREEK | _SIGNS).items()} | {"−": "-"}
_SPECIAL = {
    **{character: f"\\{character}" for character in "#%&{}"},
    **{character: rf"\ensuremath{{{command}}}" for character, command in MATH_CHARACTERS.items()},
    # A bracket or a star would be an argument of a preceding \\, and a backquote may start a ligature.
    **{character: f"{{{character}}}" for character in "[]*`"},
    # The usual command needs a font that a small installation has only as a bitmap.
    "$": r"\symbol{36}",
    # The usual command draws a rule, which a search of the PDF or a copied command line would lose.
    "_": r"\texttt{\symbol{95}}\allowbreak{}",
    "/": r"/\allowbreak{}",
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\ensuremath{<}",
    ">": r"\ensuremath{>}",
    "|": r"\textbar{}",
    '"': "''",
    "–": r"\textendash{}",
    "—": r"\textemdash{}",
    "…": r"\dots{}",
    "ß": r"\ss{}",
    "ø": r"\o{}",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))
_RAISED = "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"
_LOWERED = str.maketrans(_RAISED, "-0123456789")


def escaped(text: str) -> str:
    return "".join(map(_escaped_token, re.findall(f"[{_RAISED}]+|-+|.", unicodedata.normalize("NFC", one_line(text)))))


def _escaped_token(token: str) -> str:
    if token[0] in _RAISED:
        return rf"\ensuremath{{^{{{token.translate(_LOWERED)}}}}}"
    if token[0] == "-":
        return "{}".join(token)
    if token in _SPECIAL or token.isascii():
        return _SPECIAL.get(token, token)
    letter, accent = (parts := unicodedata.normalize("NFD", token))[0], parts[1:]
    if letter.isascii() and letter.isalpha() and accent in _ACCENTS:
        return f"\\{_ACCENTS[accent]}{{{letter}}}"
    # pdfLaTeX stops at a character that it has no glyph for.
    return f"{{[}}U+{ord(token):04X}{{]}}"


def number_latex(number: Number) -> str:
    """A number in a form that works both in text and in mathematics."""
    text = POWER_OF_TEN.sub(r"\\times10^{\1\2}", number.text).replace("%", r"\%").replace("inf", r"\infty")
    text = "".join(MATH_CHARACTERS.get(character, character) for character in text)
    return rf"\ensuremath{{{text}}}" if text != "-" else "--"
