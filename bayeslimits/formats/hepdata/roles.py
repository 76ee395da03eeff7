"""Which column holds the counts, the background and the signal. Where the headings leave a doubt, the user says."""

import re
from collections.abc import Mapping, Sequence

from bayeslimits._core.messages import require_known
from bayeslimits.errors import InputError
from bayeslimits.formats.hepdata.table import Column

ROLES = ("observed", "background", "signal", "third_moment", "covariance")

_MENTIONS = {"observed": r"data|obs", "background": r"backgr|bkg|\bbg\b|\bsm\b|pred", "signal": r"sig"}
"""A column whose heading matches might be the one, so a second such column makes a doubt."""
_PLAIN = {
    "observed": r"data|observed( data)?",
    "background": r"(total )?(background|bkg)",
    "signal": r"(total )?signal",
}
"""The headings that can only mean this role."""
_PER_ENERGY = re.compile(r"(/|per)\W*(\\[a-z]+\W*)?[kMGT]eV|[kMGT]eV\W*-1")
"""Marks events that were divided by the width of their bin."""
_MOST_LISTED = 60
"""More columns than this are not listed in a message."""


def yield_columns(columns: Sequence[Column], asked: Mapping[str, str], blind: bool) -> dict[str, Column]:
    """The column of each role. A blind reading can do without the counts, and third moments are only read if asked."""
    for role in asked:
        require_known("role of a column", role, ROLES)
    chosen = {role: named(role, asked[role], columns) for role in ROLES if role in asked and role != "covariance"}
    for role in (role for role in _PLAIN if role not in asked):
        if column := _evident(role, columns):
            chosen[role] = column
    if open_roles := [role for role in _PLAIN if role not in chosen and not (blind and role == "observed")]:
        options = " ".join(f"--column {role}=NAME" for role in open_roles)
        raise InputError(
            f"the headings do not settle which column is the {' or the '.join(open_roles)}; add {options}, and "
            f"--table FILE if it is in another table. {listing(columns)}"
        )
    for role, column in chosen.items():
        if (first := next(other for other in chosen if chosen[other] is column)) != role:
            raise InputError(f"the column {str(column)!r} cannot be both the {first} and the {role}")
        if _PER_ENERGY.search(column.heading):
            raise InputError(
                f"the column {column.heading!r} holds events per unit of energy; give a table of events in each bin"
            )
    return chosen


def named(role: str, name: str, columns: Sequence[Column]) -> Column:
    """The one column with this heading, or with this number in the listing, written as `#3`."""
    found = [
        column
        for number, column in enumerate(columns, 1)
        if name in (column.name, column.heading, str(column), f"#{number}")
    ]
    if len(found) != 1:
        raise InputError(
            f"{len(found) or 'no'} columns are called {name!r}, as asked for the {role}. {listing(columns)}"
        )
    return found[0]


def listing(columns: Sequence[Column]) -> str:
    is_one_file = len({column.path for column in columns}) == 1
    lines = [
        f"\n  #{number}  {column}" + ("" if is_one_file else f"  in {column.path}")
        for number, column in enumerate(columns[:_MOST_LISTED], 1)
    ]
    more = f"\n  and {len(columns) - _MOST_LISTED} more" if len(columns) > _MOST_LISTED else ""
    return f"Choose a column by its heading, or by its number with the #:{''.join(lines)}{more}"


def _evident(role: str, columns: Sequence[Column]) -> Column | None:
    """The column with a plain heading for this role, unless another heading also mentions the role."""
    mentioning = [column for column in columns if re.search(_MENTIONS[role], column.name, re.IGNORECASE)]
    if len(mentioning) == 1 and re.fullmatch(f"({_PLAIN[role]})( events| yields?)?", mentioning[0].name, re.IGNORECASE):
        return mentioning[0]
    return None
