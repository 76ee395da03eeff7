"""The title of a ROOT histogram's axis, as a label and a unit."""

import re
from dataclasses import replace

from bayeslimits.errors import InputError
from bayeslimits.models.labels import ChannelLabel, Label
from bayeslimits.reporting.text.labels import label_parts

_WITH_UNIT = re.compile(r"(.+?)(?:\s*\[([^][]+)\]|\s+\((\w?eV[^()]*|[cm]?m|ns|rad)\))")
"""Square brackets always hold a unit. Round ones may hold an argument, as in `m (jj)`."""
_ROOT_MATHEMATICS = re.compile(r"#[A-Za-z]|[_^]\{")


def with_title(channel: ChannelLabel, title: str) -> ChannelLabel:
    """The channel with the observable that its templates name, unless its labels name one."""
    if channel.axis or channel.edges or not (title := title.strip()):
        return channel
    found = _WITH_UNIT.fullmatch(title)
    name, unit = (found[1], found[2] or found[3]) if found else (title, "")
    axis = name
    if "$" not in name and _ROOT_MATHEMATICS.search(name):
        axis = "$\\mathrm{" + re.sub(r"(?<=[A-Za-z]) (?=[A-Za-z])", r"\\ ", name).replace("#", "\\") + "}$"
    try:
        label_parts(Label(name, axis))
    except InputError:
        # Nobody wrote the title for us, so one that does not parse is shown as it stands.
        axis = name.replace("$", r"\$")
    return replace(channel, axis=axis, unit=channel.unit or re.sub(r"\^\{(-?\d+)\}", r"^\1", unit))
