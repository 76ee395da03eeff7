"""The style of a figure, and the axes that it is drawn on. Nothing here outlasts the drawing."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from bayeslimits.errors import InputError
from bayeslimits.reporting.figures.lettering import literal
from bayeslimits.reporting.look import Look

# Okabe and Ito's colours. Each has a dash and a marker of its own, for print in grey.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_DASHES = ("-", (0, (5, 2)), (0, (5, 1.5, 1, 1.5)), (0, (1, 1.2)), (0, (9, 2)), (0, (4, 1, 1, 1, 1, 1)), (0, (2, 3)))
_MARKERS = "osD^vPX"
BLUE, RED, SHADE, GREY = _COLOURS[0], _COLOURS[1], "#B5D6EA", "#666666"
INNER_BAND, OUTER_BAND = "#6FA35A", "#F9DC7C"

# LaTeX would obey the commands in a user's names.
_SAFE = {"text.usetex": False, "text.parse_math": True}
_OURS = {
    "font.size": 11,
    "legend.fontsize": 10,
    "legend.title_fontsize": 10,
    "lines.linewidth": 1.8,
    "xtick.direction": "in",
    "ytick.direction": "in",
    "xtick.top": True,
    "ytick.right": True,
    "xtick.major.pad": 5,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}
# The experiments' sizes are for figures a foot wide, so only these settings are taken from their styles.
_BORROWED = re.compile(r"[xy]axis\.|axes\.unicode_minus|[xy]tick\.(direction|top|right|minor\.visible)")
_MARGIN = 0.06
"""The inches of white around a figure's labels."""


class _Displayable(Figure):
    """A figure that a notebook can show although pyplot does not know of it."""

    def _repr_png_(self) -> bytes:
        with io.BytesIO() as file:
            self.savefig(file, format="png")
            return file.getvalue()


def line_style(number: int) -> dict[str, Any]:
    return {"color": _COLOURS[number % len(_COLOURS)], "linestyle": _DASHES[number % len(_DASHES)]}


def marker_style(number: int) -> dict[str, Any]:
    return {"color": _COLOURS[number % len(_COLOURS)], "marker": _MARKERS[number % len(_MARKERS)], "markersize": 5.5}


@contextmanager
def canvas(
    ax: Any, look: Look, size: Sequence[float] = (5.2, 3.3), panels: tuple[int, int] = (1, 1), **grid: Any
) -> Iterator[Any]:
    """Yield the caller's axes, or new ones that cover `size` inches, in a figure that then grows to hold the labels."""
    with mpl.rc_context((_OURS if ax is None else {}) | _borrowed_settings(look) | _SAFE):  # type: ignore[arg-type]
        if ax is None:
            figure = _Displayable(figsize=(size[0], size[1]))
            FigureCanvasAgg(figure)
            axes = figure.subplots(*panels, squeeze=False, gridspec_kw=dict(left=0, right=1, bottom=0, top=1, **grid))
        elif np.size(ax) == panels[0] * panels[1]:
            axes = np.reshape(ax, panels)
        else:
            raise InputError(f"this figure needs {panels[0]} by {panels[1]} axes, and got {np.size(ax)}")
        yield axes if axes.size > 1 else axes[0, 0]
        if look.label.strip():
            _add_label(axes[0, 0], look.label)
        if ax is None:
            _enclose(figure)


def _borrowed_settings(look: Look) -> dict[str, Any]:
    if look.style is None:
        return {}
    import mplhep

    style = getattr(mplhep.style, "LHCb2" if look.style == "LHCb" else look.style)
    family = style["font.family"]
    # Fonts are named outright, since matplotlib looks a family up only when the figure is saved.
    return {key: value for key, value in style.items() if _BORROWED.match(key)} | {
        "font.family": [style[f"font.{family}"][0], "DejaVu Sans"],
        "mathtext.fontset": "stix" if family == "serif" else "stixsans",
    }


def _add_label(ax: Any, label: str) -> None:
    import mplhep

    experiment, _, status = literal(label.strip()).partition(" ")
    size = mpl.rcParams["font.size"]
    mplhep.label.exp_text(experiment, status, loc=0, ax=ax, fontsize=(1.3 * size, size, size, size))


def _enclose(figure: Figure) -> None:
    """Grow the figure to hold its labels. They are measured once, and not for each file as a layout engine would."""
    box, inches = figure.get_tightbbox().padded(_MARGIN), figure.get_size_inches()
    for ax in figure.axes:
        ax.set_position(Bbox((ax.get_position().get_points() * inches - box.p0) / box.size))
    figure.set_size_inches(*box.size)
