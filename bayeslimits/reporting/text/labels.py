"""The one field that may hold mathematics: the `label` of a parameter or a variable."""

import re
from functools import cache

from bayeslimits.errors import InputError
from bayeslimits.reporting.text.prose import Quantity


def label_parts(quantity: Quantity) -> list[str]:
    """The label cut at its dollar signs: text at the even places, mathematics at the odd ones."""
    parts = re.split(r"(?<!\\)\$", quantity.label)
    if fault := "a dollar sign has no partner" if len(parts) % 2 == 0 else _fault(quantity.label):
        raise InputError(
            f"the label of {quantity.name!r}, {quantity.label}, does not parse: {fault}. "
            "Write mathematics between dollar signs, in the part of LaTeX that matplotlib's mathtext knows"
        )
    return [part if place % 2 else part.replace(r"\$", "$") for place, part in enumerate(parts)]


@cache
def _fault(label: str) -> str:
    from matplotlib.mathtext import MathTextParser

    if "$" not in label:
        return ""
    try:
        # Matplotlib typesets each line by itself.
        for line in label.split("\n"):
            MathTextParser("path").parse(line)
    except (ValueError, RecursionError) as error:
        return re.sub(r"^\w+Exception: |,? found .*|\s*\(at char.*", "", str(error).strip().splitlines()[-1])
    return ""
