"""The data that a test is made on, and the Asimov data: those that the fit without a signal predicts."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.classical.asymptotic.predicted import Predicted
from bayeslimits.errors import NotApplicableError
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.inference.logdensity.outputs import Output
from bayeslimits.inference.profiling.profiles import Profiles
from bayeslimits.inference.toys.generate import SpectrumSimulator, Toys
from bayeslimits.models.spectra.description import unbinned

type Inputs = dict[str, Array]
"""The inputs of a counting model's graph, each with a last axis over the data sets."""

_MOVED = 0.02
"""Asimov data whose best fit lies this many standard deviations from their truth would move a limit by about 0.2%."""


def inputs_of(density: Density, outcomes: Toys) -> Inputs:
    """The counts and the arguments of every constraint."""
    stated, sets = density.model.constraints, len(outcomes)

    def arguments(name: str) -> Array:
        return np.array([np.broadcast_to(x, sets) for x in stated[name].arguments(outcomes.auxiliary.get(name))])

    families = {family: np.stack(list(map(arguments, names)), axis=1) for family, names in _families(density).items()}
    return {"observed": outcomes.observed} | {family: own.astype(float) for family, own in families.items()}


def expected_counts(density: Density, values: Array, nuisances: Array) -> Array:
    """Shape (bins, points), for nuisances (points, nuisances) in their own units."""
    (means,) = density.evaluate(Output.EXPECTED, values[None], nuisances.T[..., None])
    return np.broadcast_to(means[..., 0], (len(means), len(values))).clip(0)


def asimov_inputs(density: Density, inputs: Mapping[str, Array], null: float, nuisances: Array) -> Inputs:
    """The expected counts, and constraints that peak at the nuisances, as `Constraint.peaking_at` has them."""
    moved = {"observed": expected_counts(density, np.full(len(nuisances), null), nuisances)}
    for family, block in zip(_families(density), np.split(nuisances.T, _ends(density)), strict=False):
        width = inputs[family][1]
        law = family.removeprefix("per_bin_").removeprefix("cut_")
        first = block * width + 1 if law == "gamma" else np.log(block) if law == "lognormal" else block
        moved[family] = np.stack([first, width])
    return moved


def _families(density: Density) -> dict[str, tuple[str, ...]]:
    """The names of each block of nuisances, by the name of the input that holds their constraints."""
    return {block.variable.name.removesuffix("_nuisances"): block.names for block in density.graph.blocks}


def _ends(density: Density) -> Array:
    return np.cumsum([len(block.names) for block in density.graph.blocks], dtype=int)


def asimov_density(density: Density, null: float, nuisances: Array) -> tuple[Density, Array]:
    """For a model without bins: the density of its Asimov data, and the nuisances in that one's order."""
    model, fitted = density.model, dict(zip(density.names, nuisances.tolist(), strict=True))
    truth: dict[str, Any] = {model.parameter.name: null} | fitted
    if model.forward:
        whole = density.evaluate(Output.NATURAL, np.array([[null]]), nuisances[:, None, None])
        for block, own in zip(density.graph.blocks, whole, strict=True):
            truth |= block.by_variable(own[..., 0, 0])
    if spectra := unbinned(model):
        means, _ = SpectrumSimulator(spectra).rates({name: np.array([x]) for name, x in spectra.at(truth).items()})
        other = Density(spectra.with_expected(truth, means[:, 0].tolist()), jacobian=False)
    else:
        other = Density(model.asimov(truth) or Predicted.of(model, truth), jacobian=False)
    return other, np.array([fitted.get(name, own) for name, own in zip(other.names, other.nominal, strict=True)])


def require_peak_at(profiles: Profiles, nuisances: Array) -> None:
    """Refuse Asimov data whose likelihood is not highest at the nuisances from which they were made."""
    landscape = profiles.landscape
    made, found = (landscape.coordinates.of(own) for own in (nuisances[None], profiles.nuisances[:, 0]))
    if (moves := np.abs(found - made)[0] / landscape.spreads).max(initial=0) > _MOVED:
        raise NotApplicableError(
            f"needs an auxiliary measurement to move to the fitted {landscape.density.names[moves.argmax()]}, "
            "and its prior or a potential on it states none; give it a normal, lognormal, gamma or flat prior"
        )
