"""Axis titles, ticks, ranges and legends."""

import math
import re
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.ticker import Formatter, LogLocator, MaxNLocator, NullFormatter
from matplotlib.transforms import offset_copy

from bayeslimits.reporting.figures.lettering import labelled_name, number_text, shortened, symbol, unit_text
from bayeslimits.reporting.text.prose import Quantity

type Entries = list[tuple[Any, str]]
"""A legend's handles, each with its label."""

_ROW_HEIGHT, _LEGEND_WIDTH = 0.24, 68
"""The inches that a row's name needs, and the characters that fit across a figure."""
_LETTERS_PER_INCH = 12.5
_PLAIN_POWERS = range(-2, 5)
"""Ticks of these orders of magnitude are short enough to be written out. Others give their power to the title."""
_CROWDED_DIGITS = 4
"""Ticks with more digits than this would touch along a horizontal axis, so fewer are drawn."""
_FEW_DECADES = 30
"""A logarithmic axis that spans a smaller ratio may hold only one power of ten, so it gets ticks at 2 and 5 too."""


class _InUnits(Formatter):
    """Ticks in units of a power of ten, with all their digits and no offset."""

    def __init__(self, exponent: int) -> None:
        self._unit = 10.0**exponent

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.fix_minus(f"{x / self._unit:.12g}")

    def format_ticks(self, values: list[float]) -> list[str]:
        scaled = np.asarray(values) / self._unit
        step = abs(scaled[1] - scaled[0]) if len(scaled) > 1 else 1.0
        decimals = max(0, -math.floor(math.log10(1.01 * step)))
        return [self.fix_minus(f"{x:z.{decimals}f}") for x in scaled]


def title_axis(axis: Any, title: str, unit: str = "", *, integer: bool = False, ticks: int = 7) -> None:
    """Set the title and the ticks, once the range is set. `title` and `unit` must be ready for matplotlib."""
    low, high = sorted(axis.get_view_interval())
    if axis.get_scale() == "linear":
        size = math.floor(math.log10(max(abs(low), abs(high))))
        exponent = 0 if size in _PLAIN_POWERS else size
        digits = size - math.floor(math.log10(high - low))
        crowded = digits > _CROWDED_DIGITS and axis.axis_name == "x"
        most = max(2, ticks - digits // 2) if crowded else ticks
        axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10], integer=integer))
        axis.set_major_formatter(_InUnits(exponent))
        unit = f"$10^{{{exponent}}}$ {unit}".rstrip() if exponent else unit
    elif axis.get_scale() == "log":
        axis.set_minor_formatter(NullFormatter())
        if high < _FEW_DECADES * low:
            axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axis.set_major_formatter(lambda x, _: number_text(re.sub(r"e\+?(-?)0*", r"e\1", f"{x:g}")))
    # Unlike the axis's own method, this one puts the title where the style wants it.
    getattr(axis.axes, f"set_{axis.axis_name}label")(f"{title} [{unit}]" if unit else title)


def quantity_axis(axis: Any, quantity: Quantity, lead: str = "", **options: Any) -> None:
    integer = getattr(quantity, "integer", False)
    title_axis(axis, lead + symbol(quantity), unit_text(quantity.unit), integer=integer, **options)


def name_rows(ax: Any, names: Sequence[str | Quantity]) -> None:
    """Row `k` of the figure lies at height `k`, counted from the top."""
    texts = [shortened(name) if isinstance(name, str) else labelled_name(name) for name in names]
    ax.set_yticks(range(len(names)), texts, fontsize="small")
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", which="both", left=False, right=False)
    for row in range(0, len(names), 2):
        ax.axhspan(row - 0.5, row + 0.5, color="#F2F2F2", linewidth=0, zorder=0)


def rows_size(rows: int, width: float = 4.2) -> tuple[float, float]:
    return width, _ROW_HEIGHT * max(rows, 3) + 0.2


def add_legend(ax: Any, entries: Entries, title: str = "", *, centre: float = 0.5, width: float = 0.0) -> None:
    """Put the legend below the axes, where it can hide no curve. `width` is in inches, for a wide figure."""
    handles, labels = zip(*entries, strict=True)
    lengths = [len(re.sub(r"\\[a-zA-Z]+|[${}^_]", "", label)) + 6 for label in labels]
    room, counts = max(_LEGEND_WIDTH, _LETTERS_PER_INCH * width), range(1, len(labels) + 1)
    columns = max((n for n in counts if sum(map(np.max, np.array_split(lengths, n))) <= room), default=1)
    size = mpl.rcParams["font.size"]
    slanted = [len(label.get_text()) for label in ax.get_xticklabels() if label.get_rotation()]
    drop = max(3.3, 2 + 0.3 * max(slanted, default=0)) * size
    ax.legend(
        handles,
        labels,
        title=textwrap.fill(title, _LEGEND_WIDTH) if "$" not in title else title,
        ncols=math.ceil(len(labels) / math.ceil(len(labels) / columns)),
        loc="upper center",
        bbox_to_anchor=(centre, 0),
        bbox_transform=offset_copy(ax.transAxes, ax.figure, y=-drop, units="points"),
        frameon=False,
        columnspacing=1.4,
        handlelength=2.4,
    )


def padded(values: Any, share: float = 0.06) -> tuple[float, float]:
    """A range that holds the finite values, and is never empty."""
    finite = np.asarray(values, dtype=float)
    finite = finite[np.isfinite(finite)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
    margin = share * ((high - low) or abs(high) or 1.0)
    return low - margin, high + margin
