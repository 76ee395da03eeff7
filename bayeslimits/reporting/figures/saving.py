"""Figures as files."""

import io
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeslimits._core.atomic_write import replacing
from bayeslimits.errors import InputError
from bayeslimits.reporting.look import PLAIN, Look
from bayeslimits.reporting.views import view_of

DOTS_PER_INCH = 160
# Without a date, the same result gives the same bytes.
_METADATA: dict[str, dict[str, Any]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}
_SAVING = {"savefig.bbox": None, "svg.hashsalt": "bayeslimits", "text.usetex": False}


def save_figure(plotted: Any, path: str | Path, *, look: Look = PLAIN) -> None:
    """Write a figure to a file. The same figure always gives the same bytes.

    Parameters
    ----------
    plotted : object
        What a `plot_` function returned; or the result of `summarise` or of a study, for its usual figure.
    path : str or Path
        A name that ends in `.pdf`, `.png` or `.svg`.
    look : Look
        The style and the label, if the figure is still to be drawn.
    """
    if (kind := Path(path).suffix.lower().removeprefix(".")) not in _METADATA:
        raise InputError(f"{path}: a figure's name must end in .pdf, .png or .svg")
    content = rendered(plotted if isinstance(plotted, Axes | np.ndarray) else view_of(plotted).figure(look), kind)
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def rendered(axes: Any, kind: str) -> bytes:
    figure: Figure = np.ravel(axes)[0].figure
    with mpl.rc_context(_SAVING), io.BytesIO() as file:  # type: ignore[arg-type]
        figure.savefig(file, format=kind, dpi=DOTS_PER_INCH, metadata=_METADATA[kind], facecolor="white")
        return file.getvalue()
