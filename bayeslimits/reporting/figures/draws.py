"""ArviZ's pair and trace plots of the parameter and chosen nuisances, on axes that pyplot never sees."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from bayeslimits._core.checks import Array
from bayeslimits.errors import NotApplicableError, unknown
from bayeslimits.models.parameter import Parameter
from bayeslimits.reporting.figures.axes import padded, title_axis
from bayeslimits.reporting.figures.lettering import literal, symbol, unit_text
from bayeslimits.reporting.figures.style import BLUE, canvas, line_style
from bayeslimits.reporting.look import PLAIN, Look
from bayeslimits.results.draw_summary import nuisance_draws
from bayeslimits.results.draws import variable_name

_USUAL_NUISANCES = 3
_POINTS_PER_CHAIN = 250
"""A pair plot thins the draws to about this many, since more only make a blot and a large PDF."""
_LINE = 16
"""The characters of a name that fit beside a panel."""

type Column = tuple[str, str, Array]


def plot_pairs(
    draws: xr.DataTree,
    parameter: Parameter,
    nuisances: Sequence[str] | None = None,
    *,
    ax: Any = None,
    look: Look = PLAIN,
) -> Any:
    """Draw each variable against each other one, with ArviZ.

    Parameters
    ----------
    draws : xarray.DataTree
        The result of `Posterior.draws`.
    parameter : Parameter
        The parameter of interest.
    nuisances : sequence of str, optional
        The nuisances to show. The default is the three most correlated with the parameter.
    ax : array of Axes, optional
        For n nuisances, n by n axes. The default is a new figure.
    look : Look
        An experiment's style and label.

    Returns
    -------
    array of Axes
        What was drawn on. `save_figure` writes it to a file.
    """
    from arviz_plots import plot_pair_focus

    columns = _columns(draws, parameter, nuisances)
    if not (size := len(columns) - 1):
        raise NotApplicableError("a pair plot needs draws of a nuisance, and there are none")
    step = max(1, columns[0][2].shape[1] // _POINTS_PER_CHAIN)
    data = _dataset([values[:, ::step] for *_, values in columns])
    inches = (max(3.0, 1.6 * size),) * 2
    with canvas(ax, look, inches, (size, size), wspace=0.08, hspace=0.08) as axes:
        grid = np.reshape(axes, (size, size))
        for row in range(size):
            names = list(data.data_vars)[: row + 1]
            plot_pair_focus(
                xr.DataTree.from_dict({"posterior": data}),
                f"v{row + 1}",
                var_names=names,
                plot_collection=_collection(data[names], grid[row, : row + 1]),
                visuals={"scatter": {"color": BLUE, "size": 5, "alpha": 0.35}, "xlabel": False, "ylabel": False},
            )
            for place, panel in enumerate(grid[row]):
                if place > row:
                    panel.set_visible(False)
                    continue
                panel.set(xlim=_range(columns[place][2]), ylim=_range(columns[row + 1][2]))
                _title(panel.xaxis, columns[place], shown=row == size - 1)
                _title(panel.yaxis, columns[row + 1], shown=place == 0)
    return axes


def plot_traces(
    draws: xr.DataTree,
    parameter: Parameter,
    nuisances: Sequence[str] | None = None,
    *,
    ax: Any = None,
    look: Look = PLAIN,
) -> Any:
    """Draw each variable against the number of the draw, with ArviZ. Each chain is a line.

    Parameters
    ----------
    draws : xarray.DataTree
        The result of `Posterior.draws`.
    parameter : Parameter
        The parameter of interest.
    nuisances : sequence of str, optional
        The nuisances to show. The default is the three most correlated with the parameter.
    ax : array of Axes, optional
        One for each variable. The default is a new figure.
    look : Look
        An experiment's style and label.

    Returns
    -------
    array of Axes
        What was drawn on. `save_figure` writes it to a file.
    """
    from arviz_plots import plot_trace

    columns = _columns(draws, parameter, nuisances)
    data = _dataset([values for *_, values in columns])
    with canvas(ax, look, (5.2, 0.4 + 1.2 * len(columns)), (len(columns), 1), hspace=0.1) as axes:
        panels = np.ravel(axes)
        plot_trace(
            xr.DataTree.from_dict({"posterior": data}),
            plot_collection=_collection(data, panels, aes={"overlay": ["chain"]}),
            visuals={"trace": {"width": 0.4, "alpha": 0.7}, "title": False, "xlabel": False, "ticklabels": False},
        )
        for panel, column in zip(panels, columns, strict=True):
            for chain, line in enumerate(panel.lines):
                line.set_color(line_style(chain)["color"])
            panel.set(xlim=(0, data.sizes["draw"]), ylim=padded(column[2].ravel()))
            _title(panel.yaxis, column, shown=True)
            panel.tick_params(labelbottom=panel is panels[-1], labelsize="small")
        panels[-1].set_xlabel(f"Draw, in each of {data.sizes['chain']} chains")
    return axes


def _columns(draws: xr.DataTree, parameter: Parameter, chosen: Sequence[str] | None) -> list[Column]:
    """The title, the unit and the draws of the parameter and of each chosen nuisance."""
    own = np.asarray(draws["posterior"][variable_name(parameter.name)])
    others = nuisance_draws(draws, parameter)
    if chosen is None:
        chosen = sorted(others, key=lambda name: -_correlation(own, others[name]))[:_USUAL_NUISANCES]
    for name in (name for name in chosen if name not in others):
        raise unknown("nuisance", name, others)
    named = [(_wrapped(name), "", others[name]) for name in chosen]
    return [(symbol(parameter), unit_text(parameter.unit), own), *named]


def _wrapped(name: str) -> str:
    """Break a name into lines that fit a panel, after a separator where there is one."""
    lines = [""]
    for word in re.findall(rf"[^_/ ]{{1,{_LINE - 1}}}[_/ ]?|.", name):
        if len(lines[-1] + word) > _LINE:
            lines.append("")
        lines[-1] += word
    return "\n".join(map(literal, lines if len(lines) <= 3 else [lines[0], "…", lines[-1]]))


def _correlation(first: Array, second: Array) -> float:
    with np.errstate(all="ignore"):
        scores = [(x - x.mean()) / np.ptp(x) for x in (first.ravel(), second.ravel())]
        return abs(float(np.nan_to_num(np.corrcoef(scores)[0, 1])))


def _dataset(arrays: Sequence[Array]) -> xr.Dataset:
    """Gather the draws under names of our own, since ArviZ reads `~` in a name as an instruction."""
    coords = dict(zip(("chain", "draw"), map(np.arange, arrays[0].shape), strict=True))
    return xr.Dataset({f"v{place}": (("chain", "draw"), x) for place, x in enumerate(arrays)}, coords)


def _collection(data: xr.Dataset, panels: Any, **options: Any) -> Any:
    from arviz_plots import PlotCollection

    targets = xr.Dataset({name: xr.DataArray(np.array(panel)) for name, panel in zip(data, panels, strict=True)})
    return PlotCollection(data, xr.DataTree.from_dict({"plot": targets}), backend="matplotlib", **options)


def _range(values: Array) -> tuple[float, float]:
    return padded(np.quantile(values, [0.0005, 0.9995]))


def _title(axis: Any, column: Column, *, shown: bool) -> None:
    title_axis(axis, column[0], column[1], ticks=4)
    axis.label.set(fontsize="small", visible=shown, text=axis.get_label_text().replace(" [", "\n["))
    axis.set_tick_params(labelsize="small", label1On=shown)
