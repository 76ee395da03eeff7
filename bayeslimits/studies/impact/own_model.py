"""The nuisances and the channels of a user's PyMC model, in the terms of a study of impacts.

Each number of each free variable is a nuisance, each array of them is a group, and each observed variable is a channel.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.inference.toys.true_values import by_number, free_numbers, prior_draws_given
from bayeslimits.models.constraints import Free
from bayeslimits.results.likelihood import Likelihood

_MOST_DRAWS, _FEWEST_DRAWS, _MOST_NUMBERS = 40_000, 2000, 4 * 10**6
"""Draws from a prior give a pull to 0.005, and to 0.02 where that many would hold more numbers than the last."""


@dataclass(frozen=True, eq=False)
class DrawnPrior:
    """One number's prior, known by its draws."""

    words: str
    nominal: float
    lower: float
    upper: float
    draws: Array

    def quantiles(self, probabilities: Array) -> Array:
        return np.nanquantile(self.draws, probabilities)

    def __str__(self) -> str:
        return self.words


@dataclass(frozen=True)
class VaguePrior(Free):
    """A prior that leaves the number to the data."""

    words: str = ""

    def __str__(self) -> str:
        return self.words


class OwnNuisances:
    """`values` and `coordinates` are posterior points: the parameter, and the values that the engines move."""

    def __init__(self, likelihood: Likelihood, density: Any, values: Array, coordinates: Array) -> None:
        self._likelihood, self._density, self._coordinates = likelihood, density, coordinates
        forward = self._forward = likelihood.model.forward
        self.draws = by_number(density, values, coordinates[:, :, None])
        self.groups = {name: list(names.flat) for name, names in forward.names.items() if names.size > 1}
        observed = [variable.name for variable in forward.model.observed_RVs]
        self.channels = observed if len(observed) > 1 else []

    def stated(self, medians: Mapping[str, float]) -> dict[str, Any]:
        """Each number's prior. A free one is held at its median while the others' are drawn."""
        forward, likelihood = self._forward, self._likelihood
        free = {name: medians[name] for name in free_numbers(likelihood, medians)}
        number = int(np.clip(_MOST_NUMBERS // max(len(medians), 1), _FEWEST_DRAWS, _MOST_DRAWS))
        drawn, nominal = prior_draws_given(likelihood, free, number), forward.stated(likelihood.centre, free)
        found: dict[str, Any] = {}
        described = likelihood.model.stated_priors().values()
        for (variable, names), words in zip(forward.names.items(), described, strict=True):
            lower, upper = forward.bounds(variable)
            for place, name in np.ndenumerate(names):
                ends = float(lower[place]), float(upper[place])
                if name in free:
                    found[name] = VaguePrior(free[name], *ends, words)
                else:
                    found[name] = DrawnPrior(words, float(nominal[variable][place]), *ends, drawn[variable][place])
        return found

    def holding(self, points: Any, held: Mapping[str, float]) -> list[tuple[float, float] | None]:
        """`Conditioner.holding`, which can hold only those numbers that the engines move as they are."""
        blocks, names = self._density.graph.blocks, self._density.names
        plain = {name for block in blocks if block.transform is None for name in block.names}
        pairs = zip(names, self._coordinates, strict=True)
        found = points.holding(np.array([held[name] if name in plain else np.median(own) for name, own in pairs]))
        changes = dict(zip(names, found, strict=True))
        return [changes[name] if name in plain else None for name in held]
