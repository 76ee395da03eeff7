"""Likelihood curves as tables: reading a published one, and writing ours for others."""

import csv
import math
from pathlib import Path

import numpy as np

from bayeslimits._core.atomic_write import replacing
from bayeslimits._core.checks import parse_number
from bayeslimits.errors import located
from bayeslimits.formats.curve_table import read_curve_table
from bayeslimits.models.curve_only import Described
from bayeslimits.models.pair import Pair
from bayeslimits.models.parameter import Parameter
from bayeslimits.results.curve.from_table import interpolated
from bayeslimits.results.likelihood import Likelihood

# Comment lines that carry what the two columns cannot.
_INTEGRATED = "nuisances: integrated out"
_SYSTEMATIC, _RANGE, _INSENSITIVE, _ERROR, _INTEGER = "systematic:", "range:", "insensitive:", "error:", "integer"

_LOWEST_LOG = -345.0
"""An exported table ends where log L falls to this, so that the ratio of any two rows is a floating-point number."""
_BULK_LOG = -5
"""An exported table states the median error of the rows where log L is above this, since they decide a limit."""
_GRID_POINTS = 129
"""The size of the grid on which a curve is exported; an empirical choice."""
_NEAR_ONE, _FAR_BELOW_ONE = 0.7, -2.3
"""A table whose R starts below 0.1 and ends within a factor of 2 of one is that of a mass or a scale. Both are logs."""


def open_curve(path: str | Path) -> Likelihood:
    """Open a published likelihood curve, to apply a prior to it or to combine it with others.

    Parameters
    ----------
    path : str or Path
        A CSV file with two columns: the parameter, and `R`, `lnR` or `-2lnL`.

    Returns
    -------
    Likelihood
        The curve, interpolated between the rows. One from -2 ln L carries a note that it is profiled.
    """
    table = read_curve_table(path)
    comments = [line.lstrip("# ").strip() for line in table.comments]

    def stated(key: str) -> list[str]:
        return [line.removeprefix(key).strip() for line in comments if line.startswith(key)]

    values, log_l = np.array(table.values), np.array(table.log_likelihood)
    profiled = table.profiled and _INTEGRATED not in comments
    lower, upper, insensitive, error = 0.0 if values[0] >= 0 else -math.inf, math.inf, None, 0.0
    # R is one where the experiment is insensitive, which for a mass or a scale is at the far end.
    if not table.profiled and abs(log_l[-1]) < _NEAR_ONE and log_l[0] < _FAR_BELOW_ONE:
        insensitive = math.inf
    with located(path):
        if "bayeslimits" in comments:
            lower, upper = (parse_number(end, "the range") for end in " ".join(stated(_RANGE)).partition(" ")[::2])
            insensitive, error = (parse_number(" ".join(stated(key)), key) for key in (_INSENSITIVE, _ERROR))
        parameter = Parameter(
            table.name, lower, upper, table.unit, integer=_INTEGER in comments, insensitive=insensitive
        )
        kind = "profiled -2 ln L" if profiled else "likelihood"
        notes = (f"{table.source.path} is a profiled curve: its nuisances were maximised over, not integrated out.",)
        model = Described(
            (f"A table of a {kind} at {len(values)} points",),
            tuple(stated(_SYSTEMATIC)),
            profiled,
            parameter=parameter,
            notes=notes if profiled else (),
            source=table.source,
        )
        return interpolated(model, values, log_l, is_ratio=not table.profiled, error=error)


def export_curve(likelihood: Likelihood, path: str | Path) -> None:
    """Write a likelihood as a CSV table that others can use, and that `open_curve` reads back.

    The table holds R against the parameter, or -2 ln L where R does not exist.

    Parameters
    ----------
    likelihood : Likelihood
        The curve.
    path : str or Path
        The file to write. An existing one is replaced.
    """
    if isinstance(likelihood.model, Pair):
        raise likelihood.model.needs_one("a table of a curve")
    parameter, values = likelihood.parameter, likelihood.grid(_GRID_POINTS)
    if parameter.integer:
        values = np.unique(np.rint(values).clip(math.ceil(values[0]), math.floor(values[-1])))
    log_l = likelihood.log(values)
    held = np.flatnonzero(log_l > _LOWEST_LOG)
    values, log_l = values[held[0] : held[-1] + 1], log_l[held[0] : held[-1] + 1]
    bulk = values[log_l > _BULK_LOG]
    about_mean = np.eye(len(bulk)) - 1 / len(bulk)  # an error common to all values only changes the normalisation
    error = likelihood.curve.error_at(bulk) + np.linalg.norm(likelihood.curve.scatter_of(about_mean, bulk), axis=1)
    profiled = likelihood.model.profiled
    is_ratio = not profiled and likelihood.log(parameter.insensitive_value) > _LOWEST_LOG
    comments = [
        "bayeslimits",
        *[_INTEGRATED] * (not profiled),
        f"{_RANGE} {parameter.lower!r} {parameter.upper!r}",
        f"{_INSENSITIVE} {float(parameter.insensitive_value)!r}",
        f"{_ERROR} {np.median(error):.2g}",
        *[_INTEGER] * parameter.integer,
        *(f"{_SYSTEMATIC} {name}" for name in likelihood.model.named_systematics()),
    ]
    header = f"{parameter.name} [{parameter.unit}]" if parameter.unit else parameter.name
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        # A comma would start a new cell, and a spreadsheet might take that for a formula.
        file.writelines(f"# {' '.join(line.replace(',', ' ').replace(';', ' ').split())}\n" for line in comments)
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["'" * (header[0] in "=+-@#") + header, "R" if is_ratio else "2NLL"])
        writer.writerows(zip(values.tolist(), (likelihood.r(values) if is_ratio else -2 * log_l).tolist(), strict=True))
