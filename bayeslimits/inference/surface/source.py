"""The source of a surface whose model is at hand: it gives joint draws and the profile likelihood.

The draws are those of a fit of one parameter, reweighted to the prior on the other. They owe nothing to the surface,
so ArviZ's summary of them puts its marginals to a test.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import BayesLimitsError
from bayeslimits.inference.surface.sides import Side
from bayeslimits.priors.joint import PairPrior
from bayeslimits.results.draws import EXPECTED, NUISANCES, Candidates, variable_name
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.surface.patches import Sheet
from bayeslimits.results.surface.posterior import PairSource

_TRIAL_POINTS, _LEAST_SHARE = 1024, 0.04
"""A fit's draws serve a prior if so many of them keep this effective share, which chains can still thin out."""


@dataclass(frozen=True)
class FittedPair(PairSource):
    """`fits` are the curves of the `sides`, or None where no engine could make one."""

    names: tuple[str, str]
    sides: Sequence[Side]
    fits: Sequence[Likelihood | None]
    profiled: Callable[[], Sheet]
    _best: dict[PairPrior, int | None] = field(default_factory=dict, init=False, compare=False)

    def profile(self) -> Sheet:
        return self.profiled()

    def curve(self) -> Likelihood | None:
        return self.fits[0]

    def candidates(self, prior: PairPrior, axis: int, number: int, rng: np.random.Generator) -> Candidates | None:
        if prior not in self._best:
            trials = [self._from(side, prior, axis, _TRIAL_POINTS, np.random.default_rng(0)) for side in (0, 1)]
            shares = [trial.efficiency if trial else 0.0 for trial in trials]
            self._best[prior] = int(np.argmax(shares)) if max(shares) > _LEAST_SHARE else None
        return None if (side := self._best[prior]) is None else self._from(side, prior, axis, number, rng)

    @np.errstate(all="ignore")
    def _from(self, side: int, prior: PairPrior, axis: int, number: int, rng: np.random.Generator) -> Candidates | None:
        if (fit := self.fits[side]) is None:
            return None
        try:
            found = fit.joint_source.candidates(fit.posterior(prior.each[side]), number, rng)
        except BayesLimitsError:
            return None
        if found is None:
            return None
        others, nuisances = separated(found, fit, self.sides[side].other)
        points = np.array([found.values, others][:: -1 if side else 1])
        other, log_weights = prior.each[1 - side], np.full(number, -np.inf)
        inside = (others >= other.support[0]) & (others <= other.support[1])
        log_weights[inside] = other.log_density(others[inside]) + prior.log_joint(*points[:, inside])
        nuisances[variable_name(self.names[1 - axis])] = points[1 - axis]

        def chosen_ones(chosen: Any) -> dict[str, Array]:
            return {name: values[chosen] for name, values in nuisances.items()}

        weighted = Candidates(points[axis], found.log_weights + log_weights, chosen_ones)
        return Candidates(weighted.values, weighted.log_weights, chosen_ones, found.pool * weighted.efficiency)


def separated(found: Candidates, fit: Likelihood, other: str) -> tuple[Array, dict[str, Array]]:
    """The other parameter's values among a fit's candidates, and the true nuisances."""
    nuisances = dict(found.nuisances(np.arange(len(found.values))))
    nuisances.pop(EXPECTED, None)
    if other not in (names := list(fit.model.constraints)):
        return nuisances.pop(variable_name(other)), nuisances
    table = nuisances.pop(NUISANCES)
    rest = {NUISANCES: np.delete(table, names.index(other), axis=1)} if len(names) > 1 else {}
    return table[:, names.index(other)], nuisances | rest
