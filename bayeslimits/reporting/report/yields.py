"""The expected background and signal of a model, and what becomes of them when one nuisance moves."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits._core.defaults import ONE_SIGMA
from bayeslimits.errors import NoAnswerError, NotApplicableError
from bayeslimits.inference.toys.free_factors import free_factors, with_factors
from bayeslimits.inference.toys.generate import CountingSimulator
from bayeslimits.inference.toys.true_values import prior_draws_given, true_factors
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Free
from bayeslimits.reporting.report.sections import Request
from bayeslimits.results.likelihood import Likelihood

ENDS = np.array([1 - ONE_SIGMA, 1 + ONE_SIGMA]) / 2
"""The quantiles that stand for one standard deviation down and up."""
_MOST_CHANGES = 10**7
"""The most nuisances times bins for which each nuisance is moved. They take about a second."""
_DRAWS = 10**5
"""So many draws from a prior give its quantiles to half a per cent of its width."""


@dataclass(frozen=True, eq=False)
class Variations:
    """The background and the signal, each (counts, 1) as `stated`, and (counts, nuisances) at each of the two `ends`.

    The background is all that is expected at the parameter's value `null`, and the signal is what `scale` adds.
    """

    priors: Mapping[str, str]
    stated: tuple[Array, Array]
    ends: tuple[tuple[Array, Array], ...]
    null: float
    scale: float
    has_free: bool


class Yields:
    """The expected counts of a model with `bins`, as background and signal, with any free factors fitted.

    `scale` is a value of the parameter at which the signal is not lost in the rounding of the background. Unless the
    parameter is a strength, the signal is what that value adds to the counts at the insensitive one.
    """

    def __init__(self, model: Model, scale: float) -> None:
        parameter = model.parameter
        self.has_free = any(isinstance(own, Free) for own in model.constraints.values())
        self.factors = free_factors(model, [parameter.insensitive_value], controls_first=True)
        self.model, self.scale = model, scale
        self.simulator = CountingSimulator(with_factors(model, self.factors))
        self.null = 0.0 if model.is_strength else parameter.insensitive_value

    def at(self, nuisances: Array) -> tuple[Array, Array]:
        """The background and the signal, each of shape (bins, points)."""
        background = self.simulator.expected(self.null, nuisances)
        return background, self.simulator.expected(self.scale, nuisances) - background

    def variations(self) -> Variations | None:
        """None if there would be too many."""
        simulator, priors = self.simulator, self.model.stated_priors()
        size, nominal = len(simulator.constraints), simulator.nominal
        if size * len(self.model.bins) > _MOST_CHANGES:
            return None
        moved = (np.where(np.eye(size), simulator.at_quantiles(np.full((size, 1), end)), nominal) for end in ENDS)
        ordered = {name: priors[name] for name in simulator.constraints}
        return Variations(ordered, self.at(nominal), tuple(map(self.at, moved)), self.null, self.scale, self.has_free)


def signal_scale(likelihood: Likelihood) -> float:
    """A value of the parameter whose signal the data could just see."""
    if likelihood.model.is_strength:
        return likelihood.width
    return min(likelihood.centre + likelihood.width, likelihood.parameter.upper)


def yields_of(request: Request) -> Yields | None:
    """None if there are no counts, or if they leave a free factor open, whose starting value would mean nothing."""
    with suppress(NotApplicableError):
        return Yields(request.likelihood.model, signal_scale(request.likelihood)) if request.model.bins else None
    return None


def own_variations(likelihood: Likelihood) -> Variations | None:
    """Those of a user's PyMC model. None unless all its data are Poisson counts, and its priors can be drawn from."""
    from bayeslimits.models.pymc.variables import poisson_mean

    model, forward = likelihood.model, likelihood.model.forward
    null, scale, observed = model.parameter.insensitive_value, signal_scale(likelihood), forward.model.observed_RVs
    size, counts = sum(own.size for own in forward.names.values()), sum(math.prod(forward.shapes[x]) for x in observed)
    if not observed or any(poisson_mean(own) is None for own in observed) or not math.isfinite(null):
        return None
    if size * max(counts, size) > _MOST_CHANGES or forward.likelihood_potentials:
        return None
    try:
        held = {factor.name: factor.value for factor in true_factors(model, [null], controls_first=True)}
        drawn = prior_draws_given(likelihood, held, min(_DRAWS, _MOST_CHANGES // size))
    except (NotApplicableError, NoAnswerError):
        return None
    nominal = np.concatenate([own.ravel() for own in forward.stated(scale, held).values()])[:, None]
    ends = np.nanquantile(np.vstack([own.reshape(-1, own.shape[-1]) for own in drawn.values()]), ENDS, axis=1)

    @np.errstate(all="ignore")
    def means(value: float, nuisances: Array) -> Array:
        points, shapes = nuisances.shape[1], [own.shape for own in forward.names.values()]
        parts = np.split(nuisances, np.cumsum([math.prod(shape) for shape in shapes])[:-1])
        truth = {name: x.reshape(*shape, points) for name, x, shape in zip(forward.names, parts, shapes, strict=True)}
        truth[forward.poi] = np.full(points, value)
        found = (np.broadcast_to(forward.arguments(x.name, truth)[0], (*forward.shapes[x], points)) for x in observed)
        return np.vstack([own.reshape(-1, points) for own in found])

    def at(nuisances: Array) -> tuple[Array, Array]:
        background = means(null, nuisances)
        return background, means(scale, nuisances) - background

    pairs = zip(forward.names.values(), model.stated_priors().values(), strict=True)
    priors = {str(name): words + ", free" * (name in held) for names, words in pairs for name in names.flat}
    moved = tuple(at(np.where(np.eye(size), end[:, None], nominal)) for end in ends)
    return Variations(priors, at(nominal), moved, null, scale, bool(held))
