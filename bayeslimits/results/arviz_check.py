"""A posterior's intervals as ArviZ finds them from draws, set against the curve's more exact ones.

If the draws' p-quantile is q, the curve's cdf(q) should equal p within sqrt(p (1 - p) / n), where n is the effective
number of draws. The deviation is the largest miss in those units.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bayeslimits.errors import IntegrationError
from bayeslimits.results.draws import variable_name
from bayeslimits.results.posterior import Posterior

if TYPE_CHECKING:
    import xarray as xr

_TOLERATED, _SECOND_DRAWS = 5.0, 4000
"""Past this deviation the check is repeated with so many draws in a chain, and fails if it is past it again."""
_FEWEST_BEYOND = 10
"""A quantile with fewer effective draws beyond it is not judged, since its error is far from Gaussian."""


@dataclass(frozen=True)
class ArvizSummary:
    """Figures from the draws, with Monte Carlo errors. `deviation` is the worst distance from the curve, in those."""

    central: tuple[float, float]
    central_error: tuple[float, float]
    shortest: tuple[float, float]
    shortest_error: tuple[float, float]
    upper_limit: float
    upper_limit_error: float
    ess: float
    r_hat: float
    deviation: float


def cross_check(posterior: Posterior, levels: Sequence[float], seed: int) -> tuple[xr.DataTree, list[ArvizSummary]]:
    """Draws, and ArviZ's summary of them at each level. If they disagree with the curve twice, there is no answer.

    The draws test the curve wherever the fit has looked. Annealing from the priors tests that it looked everywhere.
    """
    posterior.likelihood.joint_source.require_every_peak(posterior, np.random.default_rng([seed, 1]))
    for attempt, draws in enumerate((None, _SECOND_DRAWS)):
        tree = posterior.draws(draws=draws, seed=seed + attempt)
        summaries = _summarise(posterior, tree, levels)
        if (worst := max(summary.deviation for summary in summaries)) <= _TOLERATED:
            return tree, summaries
    raise IntegrationError(
        f"under the prior {posterior.prior.name}, draws from the model disagree with the likelihood curve by "
        f"{worst:.0f} Monte Carlo errors, so neither can be trusted"
    )


def _summarise(posterior: Posterior, tree: xr.DataTree, levels: Sequence[float]) -> list[ArvizSummary]:
    from arviz_stats.base import array_stats as az

    draws = np.asarray(tree["posterior"][variable_name(posterior.parameter.name)])
    # ArviZ takes draws that differ by less than 1e-15 for constant, whatever their unit.
    origin, unit = float(np.median(draws)), float(np.ptp(np.quantile(draws, [0.02, 0.98]))) or 1.0
    scaled = (draws - origin) / unit
    pool = float(tree["posterior"].attrs["effective_pool"])
    with np.errstate(all="ignore"):
        ess, r_hat = (float(np.nan_to_num(x, nan=1.0)) for x in (az.ess(scaled, method="bulk"), az.rhat(scaled)))

    def quantile(probability: float) -> tuple[float, float, float]:
        value = float(np.quantile(draws, probability, method="inverted_cdf"))
        with np.errstate(all="ignore"):
            error = float(np.nan_to_num(az.mcse(scaled, method="quantile", prob=probability))) * unit
            effective = float(np.nan_to_num(az.ess(scaled, method="quantile", prob=probability), nan=ess))
        effective = 1 / (1 / min(effective, draws.size) + 1 / pool)
        if min(probability, 1 - probability) * effective < _FEWEST_BEYOND:
            return value, error, 0.0
        below, at = posterior.cdf([value - posterior.parameter.integer, value])
        distance = max(below - probability, probability - at, 0.0)
        return value, error, distance / math.sqrt(probability * (1 - probability) / effective)

    summaries = []
    for level in levels:
        low, high, limit = (quantile(p) for p in ((1 - level) / 2, (1 + level) / 2, level))
        central, shortest = (origin + unit * find(scaled.ravel(), prob=level) for find in (az.eti, az.hdi))
        # A shortest interval settles only as the cube root of the number of draws.
        scatter = unit * az.hdi(scaled, prob=level).std(axis=0, ddof=1) / len(draws) ** (1 / 3)
        summaries.append(
            ArvizSummary(
                (float(central[0]), float(central[1])),
                (low[1], high[1]),
                (float(shortest[0]), float(shortest[1])),
                (float(scatter[0]), float(scatter[1])),
                *limit[:2],
                ess,
                r_hat,
                max(low[2], high[2], limit[2]),
            )
        )
    return summaries
