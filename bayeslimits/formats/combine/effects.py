"""The rows of a datacard that have an entry for each column: lnN, lnU, gmN, gmM, trG and unif."""

import re
from collections.abc import Sequence
from dataclasses import replace

from bayeslimits._core.checks import count, finite, is_number, non_negative, parse_number, positive
from bayeslimits.errors import InputError
from bayeslimits.formats.combine.header import Header
from bayeslimits.models.constraints import Constraint, Gamma, Normal, Sideband, Uniform
from bayeslimits.models.counting.effects import Effect, LogScale, Scale

_REACH = 7.0
"""Combine confines a Gaussian nuisance to this many standard deviations."""
_GAMMA_REACH, _LEAST_GAMMA = 5, 0.01
"""A gmM factor is confined to this many standard deviations from one, and to at least this value."""
_RATE_MISMATCH = 0.05
"""The share by which a gmN row's count times its weight may differ from the rate, since cards round both."""
_ARGUMENTS = {"gmN": 1, "unif": 2}
"""How many numbers stand between a row's type and its entries."""


class EffectRows:
    """Collects the effects of the rows. It keeps the columns too, because a gmN row replaces their rates."""

    def __init__(self, header: Header) -> None:
        self.channels = header.channels
        self.columns = list(header.columns)
        self.effects: list[Effect] = []
        self._sidebands: dict[int, str] = {}

    def add(self, name: str, kind: str, words: Sequence[str]) -> Constraint | None:
        """Take the words after the row's type, and return its nuisance's constraint unless the row is empty."""
        split = _ARGUMENTS.get(kind, 0)
        entries = self._entries(words[split:])
        arguments = [parse_number(word, f"an argument of {kind}") for word in words[:split]]
        if kind in ("lnN", "lnU"):
            self._add_factors(name, entries)
            return Normal(0.0, 1.0, -_REACH, _REACH) if kind == "lnN" else Uniform(-1.0, 1.0)
        sizes = {position: self._size(kind, position, text) for position, text in entries.items()}
        if not sizes:
            return None
        self.effects.append(Scale(name, tuple(sizes), tuple(sizes.values()) if kind in ("trG", "unif") else None))
        if kind == "gmN":
            return self._sideband(name, count(arguments[0], "the N of gmN"), sizes)
        if kind == "gmM":
            size, *others = dict.fromkeys(sizes.values())
            if others:
                raise InputError(f"gmM takes one size in a row, not {size:g} and {others[0]:g}")
            return Gamma(1.0, size, max(_LEAST_GAMMA, 1 - _GAMMA_REACH * size), 1 + _GAMMA_REACH * size)
        if kind == "unif":
            return Uniform(arguments[0], arguments[1])
        lower = max([-_REACH, *(-1 / size for size in sizes.values() if size > 0)])
        upper = min([_REACH, *(-1 / size for size in sizes.values() if size < 0)])
        return Normal(0.0, 1.0, lower, upper)

    def _size(self, kind: str, position: int, text: str) -> float:
        # The entry of gmN is a weight, which has the sign of its rate.
        is_signed = kind == "trG" or (kind == "gmN" and self.columns[position].nominal < 0)
        return (finite if is_signed else non_negative)(parse_number(text, self._what(position)), self._what(position))

    def _entries(self, words: Sequence[str]) -> dict[int, str]:
        """The entries that are neither a dash nor zero, by column."""
        width = len(self.columns)
        if len(words) < width:
            raise InputError(f"there are {len(words)} entries for {width} columns; write - where it has no effect")
        # Combine ignores whatever follows the last column, but one more entry means that the row is misaligned.
        if len(words) > width and (not words[width].strip("-") or all(map(is_number, words[width].split("/")))):
            raise InputError(
                f"{words[width]!r} follows the last of the {width} columns; remove an entry, or start a comment with #"
            )
        return {p: word for p, word in enumerate(words[:width]) if word != "-" and not _is_nothing(word)}

    def _add_factors(self, name: str, entries: dict[int, str]) -> None:
        factors = {}
        for position, text in entries.items():
            what = self._what(position)
            kappas = [positive(parse_number(part, what), what) for part in text.split("/", 1)]
            if set(kappas) != {1.0}:
                factors[position] = kappas if len(kappas) == 2 else [1 / kappas[0], kappas[0]]
        if factors:
            down, up = zip(*factors.values(), strict=True)
            self.effects.append(LogScale(name, tuple(factors), down, up))

    def _sideband(self, name: str, events: int, alphas: dict[int, float]) -> Sideband:
        for position, alpha in alphas.items():
            if (other := self._sidebands.setdefault(position, name)) != name:
                raise InputError(f"{self._what(position)} is its second gmN, after {other!r}; keep one")
            rate = self.columns[position].nominal
            if abs(alpha * events - rate) > max(_RATE_MISMATCH * max(abs(rate), 1), abs(alpha)):
                raise InputError(
                    f"{self._what(position)} gives {events} x {alpha:g} = {alpha * events:g} events, "
                    f"but the rate is {rate:g}; make them agree"
                )
            self.columns[position] = replace(self.columns[position], nominal=alpha)
        return Sideband(events, 1.0)

    def _what(self, position: int) -> str:
        column = self.columns[position]
        return f"the entry for {column.name!r} in {self.channels[column.bin]!r}"


def _is_nothing(word: str) -> bool:
    return re.fullmatch(r"-+|[+-]?(0+(\.0*)?|\.0+)([eE][+-]?[0-9]+)?", word) is not None
