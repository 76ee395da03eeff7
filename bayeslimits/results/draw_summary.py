"""The joint draws, one variable at a time, and ArviZ's summary of each."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.models.parameter import Parameter
from bayeslimits.results.draws import EXPECTED, NUISANCES, variable_name

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True)
class DrawSummary:
    name: str
    mean: float
    sd: float
    ess_bulk: float
    ess_tail: float
    r_hat: float


def nuisance_draws(draws: xr.DataTree, parameter: Parameter) -> dict[str, Array]:
    """Each nuisance's draws by its name, with the shape (chains, draws)."""
    found: dict[str, Array] = {}
    for key, variable in draws["posterior"].data_vars.items():
        values = variable.values
        if key == NUISANCES:
            found |= zip(map(str, variable["nuisance"].values), np.moveaxis(values, 2, 0), strict=True)
        elif key not in (EXPECTED, variable_name(parameter.name)):
            for index in np.ndindex(values.shape[2:]):
                found[f"{key}{list(index) or ''}"] = values[:, :, *index]
    return found


def summarise_draws(draws: xr.DataTree, parameter: Parameter) -> list[DrawSummary]:
    """The parameter first. A figure that ArviZ cannot give, as for draws that never move, is NaN."""
    from arviz_stats.base import array_stats as az

    own = draws["posterior"][variable_name(parameter.name)].values
    named = {parameter.name: own} | nuisance_draws(draws, parameter)
    values = np.array(list(named.values()), dtype=float)
    means, spans = values.mean(axis=(1, 2), keepdims=True), np.ptp(values, axis=(1, 2), keepdims=True)
    # ArviZ takes draws that differ by less than 1e-15 for constant, whatever their unit.
    scaled = (values - means) / np.where(spans > 0, spans, 1.0)
    with np.errstate(all="ignore"):
        checks = az.ess(scaled, method="bulk"), az.ess(scaled, method="tail", prob=(0.05, 0.95)), az.rhat(scaled)
    columns = means.ravel(), scaled.std(axis=(1, 2), ddof=1) * spans.ravel(), *checks
    return [DrawSummary(name, *map(float, row)) for name, *row in zip(named, *columns, strict=True)]
