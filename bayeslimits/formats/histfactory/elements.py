"""A HistFactory XML file as checked elements. No DTD is ever opened, and no entity is expanded.

pyhf skips what it does not know and compares words letter for letter, so a slip would change the model silently. Here
every element and attribute must be known, and words are put into the one spelling that pyhf understands.
"""

import re
from typing import NamedTuple, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from bayeslimits._core.checks import finite, parse_number
from bayeslimits._core.messages import require_known
from bayeslimits.errors import InputError, located
from bayeslimits.formats.text.ceilings import MAX_ROWS, at_most
from bayeslimits.formats.text.input_file import InputFile


class _Form(NamedTuple):
    """The attributes and the children of an element, as names separated by spaces."""

    required: str = ""
    optional: str = ""
    children: str = ""


_WHERE = "InputFile HistoPath"
_FORMS = {
    "Combination": _Form("", "OutputFilePrefix Mode", "Input Measurement Function"),
    "Input": _Form(),
    "Function": _Form("", "Name Expression Dependents"),
    "Measurement": _Form(
        "Name Lumi LumiRelErr", "BinLow BinHigh Mode ExportOnly", "POI ParamSetting ConstraintTerm Asimov"
    ),
    "POI": _Form(),
    "ParamSetting": _Form("", "Val Const"),
    "ConstraintTerm": _Form("Type", "RelativeUncertainty"),
    "Asimov": _Form("", "Name FixParams"),
    "Channel": _Form("Name", f"{_WHERE} HistoName", "Data StatErrorConfig Sample"),
    "Data": _Form("HistoName", f"{_WHERE} Name"),
    "StatErrorConfig": _Form("", "RelErrorThreshold ConstraintType"),
    "Sample": _Form(
        "Name HistoName", f"{_WHERE} NormalizeByTheory", "StatError HistoSys OverallSys ShapeSys NormFactor ShapeFactor"
    ),
    "StatError": _Form("Activate", f"{_WHERE} HistoFile HistoName"),
    "HistoSys": _Form(
        "Name HistoNameLow HistoNameHigh", "InputFile HistoFileLow HistoFileHigh HistoPathLow HistoPathHigh"
    ),
    "OverallSys": _Form("Name Low High"),
    "ShapeSys": _Form("Name HistoName", f"{_WHERE} ConstraintType"),
    "NormFactor": _Form("Name Val Low High", "Const"),
    "ShapeFactor": _Form("Name"),
}
_NUMBERS = ("Lumi", "LumiRelErr", "Val", "Low", "High", "RelErrorThreshold")
_SWITCHES = ("Activate", "Const", "NormalizeByTheory")
_PLAIN_DOCTYPE = re.compile(r"<!DOCTYPE[^\[<>]*>")
"""A declaration that only names a DTD, as HistFactory writes it."""
_LINE = "line"
"""The attribute in which an element remembers its line."""


def root_element(file: InputFile, tag: str) -> Element:
    """The outermost element, which must be a `tag`."""
    parser, builder = expat.ParserCreate(), TreeBuilder()
    open_tags: list[str] = []

    def start(name: str, attributes: dict[str, str]) -> None:
        with located(f"line {parser.CurrentLineNumber}"):
            if open_tags:
                require_known(f"element inside {open_tags[-1]}", name, _FORMS[open_tags[-1]].children.split())
            elif name != tag:
                raise InputError(f"this file holds a {name}; give the one that holds the {tag}")
            builder.start(name, _checked(name, attributes) | {_LINE: str(parser.CurrentLineNumber)})
        open_tags.append(name)

    def refuse_doctype(*_: object) -> NoReturn:
        raise InputError(
            f"line {parser.CurrentLineNumber}: definitions inside a DOCTYPE are not read; write each entity's text "
            "in its place, and remove the DOCTYPE"
        )

    parser.StartElementHandler, parser.CharacterDataHandler = start, builder.data
    parser.EndElementHandler = lambda _: builder.end(open_tags.pop())
    parser.StartDoctypeDeclHandler = refuse_doctype
    # With a DOCTYPE left in, the parser would silently drop an unknown entity from an attribute.
    text = _PLAIN_DOCTYPE.sub(lambda found: "\n" * found[0].count("\n"), file.text())
    at_most(text.count("<"), MAX_ROWS, "tags")
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        raise InputError(f"line {error.lineno}: this is not valid XML: {expat.ErrorString(error.code)}") from None
    return builder.close()


def place(element: Element) -> str:
    """The line, the tag and the name of an element, for messages."""
    name = f" {element.get('Name')!r}" if element.get("Name") else ""
    return f"line {element.get(_LINE)}, {element.tag}{name}"


def _checked(tag: str, attributes: dict[str, str]) -> dict[str, str]:
    required, optional, _ = _FORMS[tag]
    checked = dict(attributes)
    for name, value in attributes.items():
        require_known(f"attribute of {tag}", name, f"{required} {optional}".split())
        if name in _NUMBERS:
            checked[name] = repr(finite(parse_number(value, name), name))
        elif name in _SWITCHES:
            if value.capitalize() not in ("True", "False"):
                raise InputError(f"{name} must be True or False, not {value!r}")
            checked[name] = value.capitalize()
    for name in (name for name in required.split() if not attributes.get(name)):
        raise InputError(f"the {tag} needs the attribute {name}")
    return checked
