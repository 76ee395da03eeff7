"""autoMCStats: which nuisances Combine gives a bin for the statistical errors of its templates."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from bayeslimits._core.checks import Array, finite, parse_number
from bayeslimits._core.messages import require_known
from bayeslimits.errors import InputError
from bayeslimits.formats.combine.effects import UNIT_GAUSSIAN
from bayeslimits.formats.combine.header import Line
from bayeslimits.formats.combine.morphs import AS_THEY_ARE, RESCALED
from bayeslimits.models.constraints import Constraint, Sideband
from bayeslimits.models.counting.effects import Effect, Scale
from bayeslimits.models.counting.templates import BinErrors
from bayeslimits.models.structure import Nuisance

_GROUP = "autoMCStats"
_ONE_EVENT = 0.999
"""A content of at least this many times its error is taken for one simulated event or more, despite rounding."""


class Settings(NamedTuple):
    """One autoMCStats line."""

    line: Line
    channels: tuple[str, ...]
    threshold: float
    counts_signal: bool
    hist_mode: int

    @classmethod
    def read(cls, line: Line, channels: Sequence[str]) -> "Settings":
        pattern, _, *words = line.words
        if not 1 <= len(words) <= 3:
            raise InputError("write 'CHANNEL autoMCStats THRESHOLD', and then perhaps INCLUDE_SIGNAL and HIST_MODE")
        threshold, signal, mode = *words, *("0", str(RESCALED))[len(words) - 1 :]
        if not signal.isdecimal():
            raise InputError(f"INCLUDE_SIGNAL must be 0 or 1, not {signal!r}")
        if mode not in (str(RESCALED), str(AS_THEY_ARE)):
            raise InputError(f"HIST_MODE must be 1 or 2, not {mode!r}")
        if "*" not in pattern:
            require_known("channel", pattern, channels)
        chosen = tuple(name for name in channels if fnmatchcase(name, pattern)) if "*" in pattern else (pattern,)
        number = finite(parse_number(threshold, "the threshold"), "the threshold")
        return cls(line, chosen, number, bool(signal.strip("0")), int(mode))


class Process(NamedTuple):
    """One process of a channel: its samples, its floored contents and their errors, and its factor at the start."""

    name: str
    is_signal: bool
    samples: tuple[int, ...]
    contents: Array
    errors: Array
    factor: float


@dataclass
class BinNuisances:
    """Collects the nuisances and their effects. A sample in `events` must be divided by that number."""

    nuisances: list[Nuisance] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)
    events: dict[int, float] = field(default_factory=dict)

    @np.errstate(all="ignore")
    def add(self, channel: str, processes: Sequence[Process], settings: Settings) -> None:
        """Choose the nuisances for each bin of a channel."""
        counted = [process for process in processes if settings.counts_signal or not process.is_signal]
        zeros = np.zeros(len(processes[0].samples))
        totals = sum((process.factor * process.contents for process in counted), zeros)
        variances = sum(((process.factor * process.errors) ** 2 for process in counted), zeros)
        entries: list[tuple[str, int, float]] = []
        for j in np.flatnonzero(variances > 0).tolist():
            name, with_errors = f"prop_bin{channel}_bin{j}", [process for process in processes if process.errors[j] > 0]
            if _rounded(totals[j] ** 2 / variances[j]) > settings.threshold:
                entries += self._gaussian(name, with_errors, j)
                continue
            for process in with_errors:
                ratio = process.contents[j] / process.errors[j]
                if ratio >= _ONE_EVENT and (events := _rounded(ratio**2)) <= settings.threshold:
                    self._poisson(f"{name}_{process.name}", process.samples[j], events)
                else:
                    entries += self._gaussian(f"{name}_{process.name}", [process], j)
        if entries:
            self.effects.append(BinErrors(*zip(*entries, strict=True)))

    def _gaussian(self, name: str, processes: Sequence[Process], j: int) -> list[tuple[str, int, float]]:
        self._declare(name, UNIT_GAUSSIAN)
        return [(name, own.samples[j], float(own.errors[j] / own.contents[j])) for own in processes]

    def _poisson(self, name: str, sample: int, events: float) -> None:
        self._declare(name, _simulated_events(events))
        self.effects.append(Scale(name, (sample,)))
        self.events[sample] = events

    def _declare(self, name: str, constraint: Constraint) -> None:
        self.nuisances.append(Nuisance(name, constraint, (_GROUP,), built_in=True))


def _rounded(number: float) -> float:
    return float(np.floor(number + 0.5))


@cache
def _simulated_events(events: float) -> Sideband:
    """The mean behind a number of simulated events, confined as far out as a Gaussian nuisance is."""
    tail = special.ndtr(UNIT_GAUSSIAN.lower)
    lower, upper = special.gammaincinv([events, events + 1], [tail, 1 - tail]).tolist()
    return Sideband(events, 1.0, lower, upper)
