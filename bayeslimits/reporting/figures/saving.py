"""Figures as files, and the figure that each command's result gets."""

from __future__ import annotations

import io
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeslimits._core.atomic_write import replacing
from bayeslimits.errors import InputError
from bayeslimits.reporting.figures.comparisons import plot_expected, plot_intervals, plot_prior_sensitivity
from bayeslimits.reporting.figures.coverage import plot_coverage
from bayeslimits.reporting.figures.densities import plot_posterior, plot_posteriors
from bayeslimits.reporting.figures.nuisances import plot_impacts
from bayeslimits.reporting.figures.scans import plot_exclusion, plot_scan
from bayeslimits.reporting.figures.style import PLAIN, Look
from bayeslimits.studies import Expected, Impacts, PriorSensitivity, Scan
from bayeslimits.studies.outcome import Outcome
from bayeslimits.validation.coverage_study.result import Coverage

DOTS_PER_INCH = 160
# Without a date, the same result gives the same bytes.
_METADATA: dict[str, dict[str, Any]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}
_SAVING = {"savefig.bbox": None, "svg.hashsalt": "bayeslimits", "text.usetex": False}


def save_figure(plotted: Any, path: str | Path, *, look: Look = PLAIN) -> None:
    """Write a result's usual figure, or the one that a `plot_` function returned, as PDF, PNG or SVG."""
    if (kind := Path(path).suffix.lower().removeprefix(".")) not in _METADATA:
        raise InputError(f"{path}: a figure's name must end in .pdf, .png or .svg")
    content = rendered(plotted if isinstance(plotted, Axes | np.ndarray) else _draw(plotted, look), kind)
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def rendered(axes: Any, kind: str) -> bytes:
    figure: Figure = np.ravel(axes)[0].figure
    with mpl.rc_context(_SAVING), io.BytesIO() as file:  # type: ignore[arg-type]
        figure.savefig(file, format=kind, dpi=DOTS_PER_INCH, metadata=_METADATA[kind], facecolor="white")
        return file.getvalue()


def _draw(plotted: Any, look: Look) -> Any:
    match plotted:
        case Outcome(beliefs=()):
            return plot_intervals(plotted, look=look)
        case Outcome(beliefs=(only,)):
            return plot_posterior(only.posterior, look=look)
        case Outcome():
            return plot_posteriors([belief.posterior for belief in plotted.beliefs], look=look)
        case PriorSensitivity() | (PriorSensitivity(), *_):
            return plot_prior_sensitivity(plotted, look=look)
        case Expected() | (Expected(), *_):
            return plot_expected(plotted, look=look)
        case ((Expected(), *_) as results, observed):
            return plot_expected(results, observed, look=look)
        case Impacts() | (Impacts(), *_):
            return plot_impacts(plotted, look=look)
        case Coverage() | (Coverage(), *_):
            return plot_coverage(plotted, look=look)
        case Scan():
            return (plot_exclusion if len(plotted.dimensions) == 2 else plot_scan)(plotted, look=look)
    raise InputError(f"there is no figure for a {type(plotted).__name__}; pass what a plot_ function returned")
