"""A CSV table with one channel on each row."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from bayeslimits._core.checks import count, parse_number
from bayeslimits.errors import InputError, located, unknown
from bayeslimits.formats.blinding import with_counts
from bayeslimits.formats.text.ceilings import MAX_BINS, at_most
from bayeslimits.formats.text.csv_grid import Grid, Row, find_header, read_grid
from bayeslimits.formats.text.input_file import InputFile
from bayeslimits.formats.text.quantities import parse_measurement, parse_signed_yield
from bayeslimits.formats.text.sizes import parse_factors, parse_size
from bayeslimits.models.constraints import Sideband, Yield
from bayeslimits.models.counting.builders import Channel, Experiment, Negative, Size, Systematic
from bayeslimits.models.counting.description import Counting

_PLAIN = ("channel", "observed", "sideband", "tau", "comment")
_YIELD = re.compile(r"(?:(signal|sensitivity)|(background)|background ?: ?(.+?))(?:[ _-](error|shape))?", re.I)
_SYSTEMATIC = re.compile(r"syst(?:ematic)? ?: ?([^:]+?) ?: ?(.+)", re.I)
# Under such a name, a column of errors would silently be added up as one more background.
_MEANT_AS_ERROR = re.compile(r"(.*[ _:-])?(err(ors?)?|unc(ertainty)?|sigma|sd|std|stat|syst?)")
_EXAMPLES = (
    *_PLAIN,
    *(name + suffix for name in ("signal", "sensitivity", "background") for suffix in ("", "_error", "_shape")),
    "background:NAME",
    "background:NAME_error",
    "syst:NAME:SAMPLE",
)


@dataclass(frozen=True)
class _Column:
    """`role` is one of `_PLAIN`, or the `value`, `error` or `shape` of a sample, or the `size` of a systematic."""

    role: str
    sample: str = ""
    systematic: str = ""


def read_channel_table(file: InputFile, blind: bool) -> Counting:
    if (header := find_header(file, _count_known)) is None:
        raise InputError(
            "no header was found; a table of channels needs one such as 'channel,observed,signal,background', "
            "and a likelihood curve one such as 'mu,R'"
        )
    table = _Table(read_grid(file, header))
    channels = table.channels()
    model = Experiment(channels, table.systematics(channels), source=file.source()).canonical()
    return with_counts(model, table.observed, blind)


def is_channel_table(file: InputFile) -> bool:
    return find_header(file, lambda cells: _count_known(cells) > 1) is not None


def _count_known(headings: Sequence[str]) -> int:
    return sum(_column(heading) is not None for heading in headings)


def _column(heading: str) -> _Column | None:
    heading = " ".join(heading.split())
    if heading.casefold() in _PLAIN:
        return _Column(heading.casefold())
    if match := _SYSTEMATIC.fullmatch(heading):
        sample = match[2].casefold()
        return _Column("size", "signal" if sample == "sensitivity" else sample, match[1])
    if match := _YIELD.fullmatch(heading):
        sample = "signal" if match[1] else (match[2] or match[3]).casefold()
        if not (match[3] and (sample == "signal" or _MEANT_AS_ERROR.fullmatch(sample))):
            return _Column((match[4] or "value").casefold(), sample)
    return None


class _Table:
    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.header, *self.rows = grid.rows
        self.positions: dict[_Column, int] = {}
        with located(f"line {self.header.line}"):
            for position, heading in enumerate(self.header.cells):
                self._add_column(position, heading)
            self.samples = [column.sample for column in self.positions if column.role == "value"]
            self._check_columns()
        grid.refuse_data_above(numbers=2)
        at_most(len(self.rows), MAX_BINS, "channels")

    def _add_column(self, position: int, heading: str) -> None:
        if not heading:
            raise InputError(f"column {position + 1} has values but no name; name it or remove it")
        if (column := _column(heading)) is None:
            raise unknown("column", heading, _EXAMPLES)
        if (first := self.positions.setdefault(column, position)) != position:
            raise InputError(f"the column {heading!r} repeats {self.header.cells[first]!r}; keep one of them")

    def _check_columns(self) -> None:
        if not self.rows:
            raise InputError("there are no rows below the header")
        if "signal" not in self.samples and len(self.rows) > 1:
            raise InputError("several channels need a 'signal' column, with the events per unit of the parameter")
        if (_Column("sideband") in self.positions) != (_Column("tau") in self.positions):
            raise InputError("the columns 'sideband' and 'tau' go together; add the missing one")
        from_sideband = ["background"] if _Column("sideband") in self.positions else []
        spellings: dict[str, str] = {}
        for column, position in self.positions.items():
            if (first := spellings.setdefault(column.systematic.casefold(), column.systematic)) != column.systematic:
                raise InputError(f"the systematics {first!r} and {column.systematic!r} differ only in case; use one")
            known = [*self.samples, *from_sideband] if column.role == "size" else self.samples
            if column.sample and column.sample not in known:
                with located(f"column {self.header.cells[position]!r}"):
                    raise unknown("signal or background column", column.sample, known)

    def channels(self) -> list[Channel]:
        lines: dict[str, int] = {}
        channels = []
        for number, row in enumerate(self.rows, 1):
            name = self._name(row, number)
            if lines.setdefault(name, row.line) != row.line:
                raise InputError(f"line {row.line}: the channel {name!r} is also on line {lines[name]}; rename one")
            yields = {sample: value for sample in self.samples if (value := self._yield(row, sample)) is not None}
            if "signal" in self.samples and "signal" not in yields:
                raise InputError(f"line {row.line}: the signal is empty; write 0 for a control channel")
            signal = yields.pop("signal", 1.0)
            channels.append(Channel(name, None, signal, self._backgrounds(row, yields)))
        return channels

    def _name(self, row: Row, number: int) -> str:
        if _Column("channel") not in self.positions:
            return f"channel{number}"
        with self._cell(row, _Column("channel")) as name:
            if not name:
                raise InputError("the channel has no name")
            if len(self.rows) > 1 and name.casefold().rstrip(":") in ("total", "totals", "sum"):
                raise InputError(f"a row called {name!r} would count the events twice; remove it, or rename it")
            return " ".join(name.split())

    def _backgrounds(self, row: Row, typed: dict[str, Yield | Negative]) -> dict[str, Yield | Negative]:
        if self._text(row, _Column("sideband")) or self._text(row, _Column("tau")):
            if "background" in typed:
                raise InputError(
                    f"line {row.line}: 'background' and 'sideband' describe the same thing; empty one of them, "
                    "or head a further background 'background:NAME'"
                )
            with self._cell(row, _Column("sideband")) as text:
                events = count(self._number(text), "the sideband count")
            with self._cell(row, _Column("tau")) as text:
                return typed | {"background": Sideband(events, self._number(text))}
        if not typed and (set(self.samples) - {"signal"} or _Column("sideband") in self.positions):
            raise InputError(f"line {row.line}: the background is empty; write 0 if there is none")
        return typed

    def _yield(self, row: Row, sample: str) -> Yield | Negative | None:
        with self._cell(row, _Column("error", sample)) as text:
            error = self.grid.with_points(text).removeprefix("±")
        with self._cell(row, _Column("value", sample)) as text:
            if not text and error:
                raise InputError(f"the cell is empty, but has the error {error!r}; give a value, or empty both")
            if not text:
                return None
            text = self.grid.with_points(text)
            if error and parse_measurement(text)[1] is not None:
                raise InputError(f"{text!r} has an error of its own, and {error!r} in its error column; keep one")
            shape = self._text(row, _Column("shape", sample)).casefold() or "lognormal"
            return parse_signed_yield(f"{text} +- {error}" if error else text, shape)

    def systematics(self, channels: Sequence[Channel]) -> list[Systematic]:
        sizes: dict[str, dict[str, Size]] = {}
        for column in (column for column in self.positions if column.role == "size"):
            for row, channel in zip(self.rows, channels, strict=True):
                with self._cell(row, column) as text:
                    if not text or not (size := self._size(text)):
                        continue
                    if column.sample != "signal" and column.sample not in channel.backgrounds:
                        raise InputError(f"{text!r} has nothing to act on, since {column.sample!r} is empty here")
                    sizes.setdefault(column.systematic, {})[f"{channel.name}/{column.sample}"] = size
        return [Systematic(name, by_sample) for name, by_sample in sizes.items()]

    def _size(self, text: str) -> Size:
        if "/" not in text:
            return parse_size(self.grid.with_points(text))
        down, up = map(self.grid.with_points, text.split("/", 1))
        return parse_factors(down, up, "{}/{}")

    def observed(self, position: int) -> int:
        with self._cell(self.rows[position], _Column("observed")) as text:
            if not text:
                raise InputError("'observed' is missing; only a blind run can do without a signal channel's count")
            return count(self._number(text), "the observed count")

    def _number(self, text: str) -> float:
        return parse_number(self.grid.with_points(text), "the value")

    def _text(self, row: Row, column: _Column) -> str:
        text = row.cells[self.positions[column]] if column in self.positions else ""
        return "" if text in ("-", "\N{EN DASH}", "\N{EM DASH}") else text

    @contextmanager
    def _cell(self, row: Row, column: _Column) -> Iterator[str]:
        heading = f", column {self.header.cells[self.positions[column]]!r}" if column in self.positions else ""
        with located(f"line {row.line}{heading}"):
            yield self._text(row, column)
