"""Joint draws of the parameter and the nuisances, as an ArviZ `DataTree`.

An engine proposes independent candidates with importance weights w. An independence Metropolis chain turns them into
equally weighted draws: it moves to the next candidate with probability min(1, w_next / w_current). A candidate with a
large weight is then repeated, which ArviZ sees as autocorrelation and allows for in its errors.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import InputError
from bayeslimits.models.parameter import Parameter
from bayeslimits.priors.change_of_variable import Variable
from bayeslimits.results.numerics import Numerics

if TYPE_CHECKING:
    import xarray as xr

NUISANCES, EXPECTED = "nuisances", "expected_counts"
"""The variables that hold the named nuisances, and the means of the counts."""
MOST_EXPECTED = 2000
"""The draws hold the means of at most this many counts. More would fill the memory, and follow from the rest."""
_THINNING = 1.6, 0.75
"""The candidates for each draw are the first figure over their efficiency, less the second: an empirical choice."""
_MOST_THINNING = 24
"""This bounds the cost where the weights are very uneven."""
_SMALLEST_POOL = 200
"""Fewer effective points than this are too few to stand for a posterior: an empirical choice."""


@dataclass(frozen=True)
class Candidates:
    """Independent weighted points. `nuisances` gives each nuisance's values at the chosen ones.

    `pool` is the effective number of points that they were picked from, where fresh ones cannot be made.
    """

    values: Array
    log_weights: Array
    nuisances: Callable[[Any], Mapping[str, Array]]
    pool: float = math.inf

    def resampled(self, number: int, rng: np.random.Generator) -> Candidates | None:
        """Equally weighted picks, or None if the weights leave too few points to pick from."""
        if not np.isfinite(self.log_weights.max()) or (pool := self.pool * self.efficiency) < _SMALLEST_POOL:
            return None
        weights = np.exp(self.log_weights - self.log_weights.max())
        picks = rng.choice(len(weights), number, p=weights / weights.sum())
        return Candidates(self.values[picks], np.zeros(number), lambda chosen: self.nuisances(picks[chosen]), pool)

    @property
    def efficiency(self) -> float:
        """The effective share of the points, mean(w)² / mean(w²)."""
        weights = np.exp(self.log_weights - self.log_weights.max())
        return float(np.nan_to_num(weights.mean() ** 2 / (weights**2).mean()))


def variable_name(name: str) -> str:
    """The name in a `DataTree`: without slashes, which netCDF refuses, and apart from the names that we use."""
    return name.replace("/", "_") + (
        "_" if name in ("chain", "draw", "nuisance", "channel", NUISANCES, EXPECTED) else ""
    )


def joint_draws(
    posterior: Numerics,
    candidates: Callable[[int, np.random.Generator], Candidates | None],
    chains: int,
    draws: int,
    seed: int,
) -> xr.DataTree:
    """Chains over the weighted `candidates`. If there are none, the parameter alone is drawn from the curve."""
    import xarray as xr

    if chains < 1 or draws < 1:
        raise InputError(f"there must be at least one chain and one draw, not {chains} and {draws}")
    model, prior = posterior.likelihood.model, posterior.prior
    rng, total = np.random.default_rng(seed), chains * draws
    first = candidates(total, rng)
    if first is None:
        values, nuisances = posterior.rough_quantile(rng.random(total)), dict[str, Array]()
    else:
        thinning = min(math.ceil(_THINNING[0] / max(first.efficiency, 1e-3) - _THINNING[1]), _MOST_THINNING)
        values, nuisances = _chains(first, lambda: candidates(total, rng), thinning, rng)

    def arranged(array: Array) -> Array:
        return array.reshape(chains, draws, *array.shape[1:])

    dims, coords = ("chain", "draw"), {"chain": np.arange(chains), "draw": np.arange(draws)}
    name = variable_name(model.parameter.name)
    log_prior = xr.Dataset({name: (dims, arranged(prior.log_density(values)))}, coords)
    variables: dict[str, Any] = {name: (dims, arranged(values))}
    # A saved model whose class is unknown keeps its nuisances' names as its systematics.
    labels = {
        NUISANCES: ("nuisance", np.array(list(model.constraints or model.named_systematics()), dtype=object)),
        EXPECTED: ("channel", np.array([bin.name for bin in model.bins], dtype=object)),
    }
    for name, array in nuisances.items():
        if name in labels and array.shape[1:] == labels[name][1].shape:
            dim, coords[dim] = labels[name]
            variables[name] = (*dims, dim), arranged(array)
        else:
            extra = (f"{variable_name(name)}_dim_{axis}" for axis in range(array.ndim - 1))
            variables[variable_name(name)] = (*dims, *extra), arranged(array)
    attrs = {"prior": prior.name, "inference_library": "bayeslimits", "sample_dims": list(dims)}
    pool = {"effective_pool": first.pool if first else math.inf}
    groups = {"posterior": xr.Dataset(variables, coords, attrs | pool), "log_prior": log_prior}
    if model.bins:
        counts = {"counts": ("channel", np.array(model.require_counts()))}
        groups["observed_data"] = xr.Dataset(counts, dict([labels[EXPECTED]]))
    return xr.DataTree.from_dict(groups)


def _chains(
    batch: Candidates, more: Callable[[], Any], thinning: int, rng: np.random.Generator
) -> tuple[Array, dict[str, Array]]:
    """The parameter and the nuisances at every `thinning`-th state of one chain through that many batches."""
    total = len(batch.values)
    pieces: list[tuple[Array, Mapping[str, Array]]] = []
    order, current, held = [], -math.inf, -1
    for round_ in range(thinning):
        batch = more() if round_ else batch
        thresholds = batch.log_weights + rng.exponential(size=total)
        states = []
        for step, (weight, threshold) in enumerate(zip(batch.log_weights.tolist(), thresholds.tolist(), strict=True)):
            if threshold >= current:
                current, held = weight, round_ * total + step
            if (round_ * total + step + 1) % thinning == 0:
                states.append(held)
        # The state at the end of a batch may be the next batch's first draw.
        own = np.unique([state - round_ * total for state in [*states, held] if state >= round_ * total]).astype(int)
        pieces.append((own + round_ * total, {"": batch.values[own], **batch.nuisances(own)} if own.size else {}))
        order += states
    places = np.searchsorted(np.concatenate([kept for kept, _ in pieces]), order)
    filled = [arrays for _, arrays in pieces if arrays]
    joined = {name: np.concatenate([arrays[name] for arrays in filled])[places] for name in filled[0]}
    return joined.pop(""), joined


def with_variable(tree: xr.DataTree, parameter: Parameter, variable: Variable) -> xr.DataTree:
    """The draws with another variable beside the parameter."""
    import xarray as xr

    original = tree["posterior"][variable_name(parameter.name)]
    tree["posterior"][variable_name(variable.name)] = xr.DataArray(
        variable.of(np.asarray(original)), dims=original.dims
    )
    return tree
