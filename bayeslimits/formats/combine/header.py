"""The lines of a Combine datacard up to `rate`: its channels, counts and columns."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from bayeslimits._core.checks import count, finite, is_number, non_negative, parse_number, plain_minus
from bayeslimits._core.messages import refuse_repeats, require_known
from bayeslimits.errors import InputError, located
from bayeslimits.formats.text.ceilings import MAX_BINS, at_most
from bayeslimits.models.counting.data import Sample

EFFECT_TYPES = ("lnN", "lnU", "gmN", "gmM", "trG", "unif")
SHAPE_TYPES = ("shape", "shapeN", "shapeN2", "shapeU", "shape?", "shapeN?", "shapeN2?", "shapeU?")
DIRECTIVES = ("rateParam", "param", "extArg", "flatParam", "group", "autoMCStats", "edit")
UNSUPPORTED_TYPES = ("discrete", "constr", "dFD", "dFD2", "shapeL")
KEYWORDS = ("imax", "jmax", "kmax", "shapes", "bin", "observation", "process", "rate")


@dataclass(frozen=True)
class Line:
    number: int
    words: tuple[str, ...]

    def __str__(self) -> str:
        return f"line {self.number}"

    @property
    def keyword(self) -> str:
        return self.words[0].casefold()

    @property
    def entries(self) -> tuple[str, ...]:
        return self.words[1:]


@dataclass(frozen=True)
class Header:
    """The top of a card. `columns` has a sample for each entry of a row, and `observation` a count per channel."""

    channels: tuple[str, ...]
    columns: tuple[Sample, ...]
    rate: Line
    observation: Line | None
    kmax: Line | None
    shapes: tuple[Line, ...]

    def observed(self, position: int) -> float:
        if self.observation is None:
            raise InputError("there is no 'observation' line; only a blind run can do without the signal's counts")
        with located(self.observation):
            what = f"the observation in {self.channels[position]!r}"
            return non_negative(parse_number(self.observation.entries[position], what), what)


def meaningful_lines(lines: Sequence[str]) -> Iterator[Line]:
    """The lines as words, without comments and rules."""
    for number, line in enumerate(lines, 1):
        text = plain_minus(line.partition("#")[0]).strip()
        if text.strip("-=_ \t") and not text.startswith("--"):
            yield Line(number, tuple(text.split()))


def read_header(lines: Iterator[Line], needs_signal: bool = True) -> Header:
    """Take lines up to and including `rate`."""
    found: dict[str, list[Line]] = {keyword: [] for keyword in KEYWORDS}
    skipped: list[Line] = []
    for line in lines:
        found.get(line.keyword, skipped).append(line)
        if line.keyword == "rate":
            break
    _check_numbers_of_lines(found, skipped)
    *declared, bins = found["bin"]
    observation = next(iter(found["observation"]), None)
    channels = declared[0].entries if declared else tuple(dict.fromkeys(bins.entries))
    for line in skipped:
        _refuse_if_meant(line, channels)
    with located(found["bin"][0]):
        at_most(len(channels), MAX_BINS, "channels")
        refuse_repeats("channel", channels)
    if observation and len(observation.entries) != len(channels):
        raise InputError(f"{observation}: there are {len(observation.entries)} counts for {len(channels)} channels")
    columns = _columns(channels, bins, found["process"], found["rate"][0])
    if needs_signal and not any(column.signal for column in columns):
        raise InputError(
            f"{found['process'][1]}: there is no signal; give a signal process the number 0 or less, or name what the "
            "card measures with --poi. The card of a control region goes to `bayeslimits combine --shared '*'` with "
            "the others, or to load(path, partial=True)"
        )
    for line in found["imax"]:
        check_declared(line, len(channels), "channels")
    for line in found["jmax"]:
        check_declared(line, len({column.name for column in columns}) - 1, "processes besides the first")
    kmax = next(iter(found["kmax"]), None)
    return Header(channels, columns, found["rate"][0], observation, kmax, tuple(found["shapes"]))


def check_declared(line: Line, number: int, what: str) -> None:
    """Compare `imax`, `jmax` or `kmax` with what the card holds."""
    text = line.entries[0] if line.entries else ""
    with located(line):
        if text != "*" and count(parse_number(text, line.keyword), line.keyword) != number:
            raise InputError(f"{line.keyword} is {text}, but the card has {number} {what}; mend it, or write *")


def _check_numbers_of_lines(found: dict[str, list[Line]], skipped: list[Line]) -> None:
    for keyword, least in (("rate", 1), ("process", 2), ("bin", 1)):
        if len(found[keyword]) < least:
            for line in skipped:
                if line.keyword != "date" and get_close_matches(line.keyword, [keyword]):
                    raise _mistyped(line, keyword)
            raise InputError(f"a datacard needs {least} {keyword!r} line(s), but this has {len(found[keyword])}")
    for keyword, most in (("kmax", 1), ("observation", 1), ("process", 2), ("bin", 2)):
        if len(found[keyword]) > most:
            numbers = ", ".join(str(line.number) for line in found[keyword][: most + 1])
            raise InputError(f"lines {numbers}: a datacard has at most {most} {keyword!r} line(s); remove the others")


def _refuse_if_meant(line: Line, channels: Sequence[str]) -> None:
    """Combine skips any header line that it does not know, which suits a title but not a slip."""
    entries = line.entries
    if len(entries) > 1 and entries[0] in (*EFFECT_TYPES, *SHAPE_TYPES, *DIRECTIVES, *UNSUPPORTED_TYPES):
        raise InputError(f"{line}: the {entries[0]} row {line.words[0]!r} must follow 'rate'; move it, or add a #")
    if get_close_matches(line.keyword, ["observation", "obs"]) and entries and is_number(entries[0]):
        raise _mistyped(line, "observation")
    if get_close_matches(line.keyword, ["shapes"]) and any(re.search(r"\w\.[a-z]|[*$]|FAKE", e) for e in entries):
        raise _mistyped(line, "shapes")
    if len(entries) == len(channels) > 1 and set(entries) == set(channels):
        raise _mistyped(line, "bin")


def _mistyped(line: Line, keyword: str) -> InputError:
    return InputError(f"{line}: unknown keyword {line.words[0]!r}; write {keyword!r}, or start a comment with #")


def _columns(channels: Sequence[str], bins: Line, processes: Sequence[Line], rates: Line) -> tuple[Sample, ...]:
    for line in (*processes, rates):
        if len(line.entries) != len(bins.entries):
            raise InputError(f"{line}: there are {len(line.entries)} entries, but {bins} has {len(bins.entries)}")
    names, ids = processes if all(map(_is_id, processes[1].entries)) else reversed(processes)
    if not all(map(_is_id, ids.entries)):
        raise InputError(f"{processes[1]}: one 'process' line must hold only whole numbers, 0 or less for a signal")
    positions = {name: position for position, name in enumerate(channels)}
    with located(bins):
        for name in bins.entries:
            require_known("channel", name, positions)
        for name in positions.keys() - set(bins.entries):
            raise InputError(f"the channel {name!r} has no column")
        refuse_repeats("channel and process", zip(bins.entries, names.entries, strict=True))
    is_signal: dict[str, bool] = {}
    columns = []
    for channel, name, number, text in zip(bins.entries, names.entries, ids.entries, rates.entries, strict=True):
        if is_signal.setdefault(name, int(number) <= 0) != (int(number) <= 0):
            raise InputError(f"{ids}: {name!r} is a signal in one channel and a background in another")
        what = f"{rates}: the rate of {name!r} in {channel!r}"
        rate = finite(parse_number(text, what), what)
        columns.append(Sample(positions[channel], name, rate, is_signal[name]))
    return tuple(columns)


def _is_id(text: str) -> bool:
    return re.fullmatch(r"[+-]?[0-9]{1,9}", text) is not None
