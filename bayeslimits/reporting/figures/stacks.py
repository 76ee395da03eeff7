"""The data over the stacked samples, before and after the fit, with the ratio below."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.patches import Patch
from scipy.special import gammaincinv

from bayeslimits._core.checks import Array
from bayeslimits.models.labels import Label
from bayeslimits.reporting.figures.axes import Entries, add_legend, title_axis
from bayeslimits.reporting.figures.lettering import amount, labelled_name, symbol, unit_text
from bayeslimits.reporting.figures.root_titles import with_title
from bayeslimits.reporting.figures.shown import Shown
from bayeslimits.reporting.figures.style import GREY, canvas
from bayeslimits.reporting.look import PLAIN, Look
from bayeslimits.reporting.text.digits import WEAKER
from bayeslimits.reporting.text.rounding import significant
from bayeslimits.studies import Stack
from bayeslimits.studies.stacking.result import BAND, MOST_NAMED, UNNAMED, Stage

# Petroff's colours (arXiv:2107.02270), which stay distinct with impaired colour vision. His red is kept for the signal.
_FILLS = ("#3F90DA", "#FFA90E", "#94A4A2", "#832DB6", "#A96B59", "#92DADD", "#E76300", "#B9AC70", "#717581")
_SIGNAL = {"color": "#BD1F01", "linewidth": 1.6, "zorder": 3}
_BAND: dict[str, Any] = {"facecolor": "none", "edgecolor": "#333333", "hatch": "/////", "linewidth": 0}
_LOG_FROM, _MOST_DECADES = 50, 8
"""An axis is logarithmic if the heights span this ratio, and then shows at most so many decades."""
_FEW_BINS = 0.1
"""That span leaves out this share of the heights, the lowest."""
_GAP = 0.06
_HEADROOM = 0.24
"""The share of the panel that stays clear for its title."""
_EVEN = 1e-4
"""Widths that differ by less than this share are equal, since edges may be stored in single precision."""
_CROWDED = 0.15
"""If half of the bins lie in less than this share of the observable's axis, that is made logarithmic."""
_MOST_MARKS, _LETTERS_ACROSS = 300, 34
"""The most events that are marked one by one, and the letters that fit under a panel."""
_WIDEST_RATIO = 5.0
"""The ratio's axis ends here at the latest, and an arrow stands for a point beyond it."""


def plot_stack(stack: Stack, *, ax: Any = None, look: Look = PLAIN) -> Any:
    """Draw the data over the stacked samples, with the band of their total, the signal and the ratio.

    Bins of unequal width, and spectra, are drawn as events per unit of the observable.

    Parameters
    ----------
    stack : Stack
        One of the results of `studies.stacks`.
    ax : array of Axes, optional
        Two rows, with one column for each of `before` and `after` that the stack has. The default is a new figure.
    look : Look
        An experiment's style and label.

    Returns
    -------
    array of Axes
        What was drawn on. `save_figure` writes it to a file.
    """
    stack = replace(stack, channel=with_title(stack.channel, stack.axis))
    stages = {key: own for key, own in (("Before the fit", stack.before), ("After the fit", stack.after)) if own}
    size, grid = (5.6 + 1.6 * (len(stages) > 1), 3.0), {"height_ratios": (2.8, 1), "hspace": 0.06, "wspace": _GAP}
    drawing = _Drawing(stack, list(stages.values()))
    with canvas(ax, look, size, (2, len(stages)), **grid) as axes:
        entries: dict[str, Any] = {}
        for (words, stage), (main, ratio) in zip(stages.items(), axes.T, strict=True):
            entries |= {name: handle for handle, name in drawing.events(main, stage)}
            drawing.ratio(ratio, stage)
            drawing.observable(main, ratio, len(stages), is_last=main is axes[0, -1])
            is_unnamed = (stack.is_shared or stack.name == UNNAMED) and not stack.channel.label
            title = "" if is_unnamed else labelled_name(stack.channel, 26)
            title = f"{title}, {words.lower()}" if title else words
            main.text(0.04, 0.95, title, transform=main.transAxes, va="top", size="small")
        drawing.heights(axes)
        order = ["Data", "Events", *map(labelled_name, stack.layers)]
        names = sorted(entries, key=lambda name: order.index(name) if name in order else len(order))
        centre = 0.5 + (0.5 + _GAP / 2) * (len(stages) - 1)
        add_legend(axes[1, 0], [(entries[name], name) for name in names], centre=centre, width=size[0])
    return axes


def _visible_signal(stage: Stage) -> Array | None:
    """The total with the signal, unless the channel has none."""
    is_absent = stage.with_signal is None or np.allclose(stage.with_signal, stage.total, _EVEN, 0)
    return None if is_absent else stage.with_signal


class _Drawing:
    """What the panels of one figure share."""

    def __init__(self, stack: Stack, stages: list[Stage]) -> None:
        self._stack, self._stages, widths = stack, stages, np.diff(stack.edges)[:, 0]
        self._is_density = stack.x is not None or np.ptp(widths) > _EVEN * widths.max()
        self._widths = widths if self._is_density else np.ones(len(widths))
        first, last, counts = stack.edges[0, 0], stack.edges[-1, 1], stack.observed
        self._is_stretched = first >= 0 and np.median(stack.edges) - first < _CROWDED * (last - first)
        self._centres = stack.edges.mean(axis=1)
        if self._is_stretched:
            self._centres = np.where(stack.edges[:, 0] > 0, np.sqrt(stack.edges.prod(axis=1)), self._centres)
        # Garwood's interval, which starts at zero for an empty bin.
        lower = np.where(counts > 0, gammaincinv(np.maximum(counts, 1e-300), BAND[0]), 0 * counts)
        self._data = np.array([np.minimum(lower, counts), counts, gammaincinv(counts + 1, BAND[1])])
        # Each bin has two corners and a third place, which breaks the line if a gap follows.
        ends = np.where(np.append(stack.edges[1:, 0], np.inf) > stack.edges[:, 1], np.nan, stack.edges[:, 1])
        self._x = np.column_stack([stack.edges, ends]).ravel() if stack.x is None else stack.x

    def _line(self, values: Array) -> Array:
        """The heights at `_x`."""
        return np.repeat(values / self._widths, 3) if self._stack.x is None else values

    def events(self, ax: Any, stage: Stage) -> Entries:
        stack, x = self._stack, self._x
        entries: Entries = []
        # What is negative hangs below the axis, so that no layer hides another.
        above, below = np.zeros(len(x)), np.zeros(len(x))
        for number, layer in reversed(list(enumerate(stack.layers))):
            if layer.name in stage.samples:
                heights, colour = self._line(stage.samples[layer.name]), layer.colour or _FILLS[number % len(_FILLS)]
                for base, own in ((above, heights.clip(min=0)), (below, heights.clip(max=0))):
                    if own.any():
                        ax.fill_between(x, base.copy(), base + own, color=colour, linewidth=0)
                        base += own
                entries.append((Patch(color=colour), labelled_name(layer)))
        (total,) = ax.plot(x, self._line(stage.total), color="black", linewidth=0.8)
        entries += [(total, "Total")] * bool(below.any())
        if (stage.upper > stage.lower).any():
            ax.fill_between(x, self._line(stage.lower), self._line(stage.upper), **_BAND)
            entries.append((Patch(**_BAND), "68% band"))
        if (signal := _visible_signal(stage)) is not None:
            entries.append((ax.plot(x, self._line(signal), **_SIGNAL)[0], self._signal_words()))
        if np.isfinite(stack.observed).any():
            entries.append((self._points(ax, self._data / self._widths), "Data"))
        if stack.events is not None and 0 < len(stack.events) <= _MOST_MARKS:
            place = {"transform": ax.get_xaxis_transform(), "color": "black", "markersize": 7, "markeredgewidth": 0.8}
            entries.append((ax.plot(stack.events, np.full(len(stack.events), 0.79), "|", **place)[0], "Events"))
        return entries

    def _signal_words(self) -> str:
        stack, shown = self._stack, Shown.of(self._stack.parameter, None)
        # A signal of zero has no half-life.
        shown = shown if np.isfinite(shown(stack.signal or 0.0)) else Shown(None, stack.parameter)
        parameter = shown.quantity
        rounding = WEAKER[parameter.limit_side] if stack.signal_role.endswith("limit") else "nearest"
        value = amount(significant(float(shown(stack.signal or 0.0)), 3, rounding), parameter)
        role = f" ({stack.signal_role})" * bool(stack.signal_role)
        return f"With {symbol(parameter)} = {value}{role}"

    def _points(self, ax: Any, data: Array) -> Any:
        edges = self._stack.edges
        halves = np.abs(edges.T - self._centres) if self._is_density else None
        style = {"fmt": "o", "color": "black", "markersize": 3.5 if len(edges) < 60 else 1.5, "elinewidth": 0.9}
        return ax.errorbar(self._centres, data[1], np.diff(data, axis=0), halves, zorder=4, **style)

    @np.errstate(all="ignore")
    def ratio(self, ax: Any, stage: Stage) -> None:
        total = self._line(stage.total)
        lower, upper = (self._line(own) / total for own in (stage.lower, stage.upper))
        ax.fill_between(self._x, lower, upper, **_BAND)
        ax.axhline(1, color=GREY, linewidth=0.8)
        if (signal := _visible_signal(stage)) is not None:
            ax.plot(self._x, self._line(signal) / total, **_SIGNAL)
        data, (low, high) = self._ratios(stage), self._ratio_range()
        self._points(ax, data)
        for is_beyond, height, marker in ((data[1] > high, 0.92, "^"), (data[1] < low, 0.08, "v")):
            x = self._centres[is_beyond]
            ax.plot(x, np.full(len(x), height), marker, color="black", markersize=4, transform=ax.get_xaxis_transform())
        ax.set_ylim(low, high)

    @np.errstate(all="ignore")
    def _ratios(self, stage: Stage) -> Array:
        return np.where(stage.in_bins > 0, self._data / stage.in_bins, np.nan)

    @np.errstate(all="ignore")
    def _ratio_range(self) -> tuple[float, float]:
        """It holds nearly every point, and the usual bar and band."""
        reach = 1e-3
        for stage in self._stages:
            ratios, band = (
                np.abs(self._ratios(stage) - 1),
                np.abs(np.array([stage.lower, stage.upper]) / stage.total - 1),
            )
            for own, share in ((ratios[1], 0.9), (ratios.max(axis=0), 0.75), (band.max(axis=0), 0.75)):
                reach = np.quantile([0.0, *own[np.isfinite(own)]], share, method="higher").clip(reach)
        lines = [own.with_signal / own.total - 1 for own in self._stages if own.with_signal is not None]
        # A signal gets room too, unless it would flatten the data.
        reach = max((own for line in lines for own in np.abs(line) if reach < own < 2 * reach), default=reach)
        return max(1 - 1.2 * reach, 0.0), min(1 + 1.2 * reach, _WIDEST_RATIO)

    def observable(self, main: Any, ratio: Any, columns: int, *, is_last: bool) -> None:
        stack, channel = self._stack, self._stack.channel
        axis = symbol(Label("Observable" if stack.has_edges else "Bin", channel.axis))
        names = [labelled_name(bin, 26) for bin in stack.bins] if len(stack.bins) <= MOST_NAMED else []
        for ax in (main, ratio):
            if self._is_stretched:
                # A first bin that starts at zero is drawn linearly.
                ax.set_xscale("symlog", linthresh=stack.edges[stack.edges > 0].min(), linscale=0.15, subs=range(2, 10))
            ax.set_xlim(stack.edges[0, 0], stack.edges[-1, 1])
            if names:
                ax.set_xticks(range(len(names)), names, fontsize="small")
                ax.tick_params(axis="x", which="minor", bottom=False, top=False)
            else:
                title_axis(
                    ax.xaxis,
                    axis,
                    unit_text(channel.unit) * stack.has_edges,
                    integer=not stack.has_edges,
                    ticks=9 - 2 * columns,
                )
        if names and len(names) * (max(map(len, names)) + 1) > _LETTERS_ACROSS * (3 - columns):
            ratio.set_xticks(range(len(names)), names, rotation=50, ha="right", rotation_mode="anchor", size="x-small")
        elif not (names or self._is_stretched or is_last):
            # The last number would run into the first of the next panel.
            ratio.xaxis.get_major_locator().set_params(prune="upper")
        if self._is_stretched:
            ratio.set_xticks(
                [x for x in ratio.get_xticks() if max(stack.edges[0, 0], 1e-300) <= x <= stack.edges[-1, 1]]
            )
        main.set_xlabel("")
        main.tick_params(labelbottom=False)

    def heights(self, axes: Any) -> None:
        """Give all columns one vertical range, and name it on the first."""
        stack, data = self._stack, self._data / self._widths
        totals = np.concatenate([*(self._line(own.total) for own in self._stages), data[1]])
        piles = [sum(x.clip(min=0) for x in own.samples.values()) + 0 * own.upper for own in self._stages]
        curves = [*piles, *(x for own in self._stages for x in (own.upper, own.with_signal) if x is not None)]
        top = float(np.nanmax(np.concatenate([*map(self._line, curves), data[2], [1e-300]])))
        bottom = min(np.min(self._line(own.total - pile)) for own, pile in zip(self._stages, piles, strict=True))
        least = float(np.min(totals, initial=top, where=totals > top / 10**_MOST_DECADES))
        has_negative = bottom < -_EVEN * top
        # One nearly empty bin is no reason for a logarithmic axis.
        usual = np.quantile([top, *totals[totals >= least]], _FEW_BINS, method="lower")
        is_log = top > _LOG_FROM * usual and not has_negative if stack.channel.log is None else stack.channel.log
        if is_log:
            low = least / 10
            limits = low, low * (top / low) ** (1 / (1 - _HEADROOM))
        else:
            limits = 1.1 * bottom * has_negative, top + (top - bottom) * _HEADROOM / (1 - _HEADROOM)
        for column, (main, ratio) in enumerate(axes.T):
            main.set(yscale="log" if is_log else "linear")
            main.set(ylim=limits)
            title_axis(main.yaxis, self._per())
            title_axis(ratio.yaxis, "Data / total", ticks=3)
            for ax in (main, ratio) if column else ():
                ax.set_ylabel("")
                ax.tick_params(labelleft=False)
        axes[0, 0].figure.align_ylabels(axes[:, 0])

    def _per(self) -> str:
        stack, unit = self._stack, unit_text(self._stack.channel.unit)
        if self._is_density:
            return f"Events / {unit or 'unit'}"
        return f"Events / {np.diff(stack.edges[0])[0]:.4g} {unit}".rstrip() if stack.has_edges else "Events"
