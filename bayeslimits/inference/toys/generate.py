"""Pseudo-experiments, or toys: data that a model might produce at a true value of its parameter.

There are two ensembles. For expected limits the true nuisances are drawn from their priors, and the auxiliary
measurements stay. For coverage the true nuisances are the stated ones, and the auxiliary measurements are redrawn.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from types import MappingProxyType
from typing import Any

import numpy as np

from bayeslimits._core.checks import MAX_COUNT, Array
from bayeslimits.errors import InputError, NoAnswerError
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.inference.logdensity.outputs import Output
from bayeslimits.models.base import Model, Truth
from bayeslimits.models.spectra.columns import packed, unpacked
from bayeslimits.models.spectra.description import Unbinned, unbinned
from bayeslimits.models.spectra.rates import Rates
from bayeslimits.models.spectra.spectrum import within

_CHUNK, _COUNTS_AT_ONCE = 2048, 2**19
"""The most points, and the most expected counts, that are evaluated at once. They bound the memory."""
_LARGEST_VALUE = 1e140
"""This stands in for an infinite parameter, whose product with a zero would be undefined."""
_FEWEST_DRAWN, _MOST_ROUNDS = 64, 1000
"""Draws that make a mean negative are rejected. These bound the size and the number of the rounds."""


@dataclass(frozen=True, eq=False)
class Toys:
    """Many simulated data sets of one model. Indexing picks some of them.

    Parameters
    ----------
    observed : numpy.ndarray
        The data, shape (channels, toys).
    auxiliary : mapping
        For each nuisance whose auxiliary measurement was redrawn, its outcome in each toy: a sideband's count, or the
        `x` of `x +- e`.
    """

    observed: Array
    auxiliary: Mapping[str, Array] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "auxiliary", MappingProxyType(dict(self.auxiliary)))

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Toys, (self.observed, dict(self.auxiliary))

    def __len__(self) -> int:
        return self.observed.shape[1]

    def __getitem__(self, chosen: Any) -> Toys:
        return Toys(self.observed[:, chosen], {name: values[chosen] for name, values in self.auxiliary.items()})

    def distinct(self) -> tuple[Toys, Array]:
        """Drop the repeats.

        Returns
        -------
        toys : Toys
            The toys that differ.
        positions : numpy.ndarray
            Where each of the original toys is among them.
        """
        columns, which = np.unique(np.vstack([self.observed, *self.auxiliary.values()]), axis=1, return_inverse=True)
        channels = len(self.observed)
        return Toys(columns[:channels], dict(zip(self.auxiliary, columns[channels:], strict=True))), which

    def model[M: Model](self, model: M, index: int) -> M:
        """Write the model down as an experimenter with one toy's data would.

        Parameters
        ----------
        model : Model
            The model that the toys came from.
        index : int
            The toy's position.

        Returns
        -------
        Model
        """
        stated = {nuisance.name: nuisance.constraint for nuisance in model.nuisances} if self.auxiliary else {}
        changed = {name: stated[name].with_auxiliary(float(x[index])) for name, x in self.auxiliary.items()}
        return model.with_observed(self.observed[:, index].tolist()).with_constraints(changed)


class Simulator:
    """Toys of any model that can `simulate` its data. It never looks at the observed data."""

    def __init__(self, model: Model) -> None:
        self.model, self.constraints = model, model.constraints

    @property
    def nominal(self) -> Array:
        """The nuisances at their stated values, shape (nuisances, 1), in the order of `constraints`."""
        return np.array([constraint.nominal for constraint in self.constraints.values()], dtype=float)[:, None]

    def at_quantiles(self, probabilities: Array) -> Array:
        """The nuisances (nuisances, points) at these quantiles of their priors."""
        pairs = zip(self.constraints.values(), probabilities, strict=True)
        return np.array([constraint.quantiles(own) for constraint, own in pairs]).reshape(probabilities.shape)

    def toys(self, value: float, number: int, rng: np.random.Generator, *, from_priors: bool) -> Toys:
        """Toys at this true value of the parameter.

        `from_priors`: the true nuisances are drawn from their priors, and the auxiliary measurements stay.
        Otherwise the true nuisances are the stated ones, and the auxiliary measurements are redrawn.
        """
        if from_priors:
            return Toys(self._from_priors(value, number, rng))
        redrawn = {name: own.redrawn(np.full(number, own.nominal), rng) for name, own in self.constraints.items()}
        auxiliary = {name: measured for name, measured in redrawn.items() if measured is not None}
        return Toys(self._as_stated(value, number, rng), auxiliary)

    def length(self, value: float) -> int:
        """About how many numbers one toy holds at this true value of the parameter; zero if that is not known."""
        return len(self.model.bins)

    def features(self, observed: Array, values: tuple[float, float] | None = None) -> Array:
        """Figures (figures, toys) that mean the same in each toy, and that help to tell two `values` apart."""
        return observed

    def _as_stated(self, value: float, number: int, rng: np.random.Generator) -> Array:
        return self._simulated(value, np.repeat(self.nominal, number, axis=1), rng)

    def _from_priors(self, value: float, number: int, rng: np.random.Generator) -> Array:
        return self._simulated(value, self.at_quantiles(rng.random((len(self.constraints), number))), rng)

    def _simulated(self, value: float, nuisances: Array, rng: np.random.Generator) -> Array:
        truth = self.model.truth(np.full(nuisances.shape[1], value), nuisances)
        return np.atleast_2d(self.model.simulate(truth, rng)).astype(float)


class CountingSimulator(Simulator):
    """Toys of a model with `bins`, and their expected counts, from the means in its graph."""

    def __init__(self, model: Model) -> None:
        self.model = model.with_observed([0.0] * len(model.bins))
        self._density, stated = Density(self.model), model.constraints
        self.constraints = {name: stated[name] for name in self._density.names}

    def expected(self, value: float | Array, nuisances: Array) -> Array:
        """Shape (channels, points); NaN at a point of zero density, as where some expected count is negative.

        There is one value of the parameter, or one for each point.
        """
        means, step = np.empty((len(self.model.bins), nuisances.shape[1])), _COUNTS_AT_ONCE // len(self.model.bins)
        values, step = np.clip(np.atleast_1d(value), -_LARGEST_VALUE, _LARGEST_VALUE), min(step + 1, _CHUNK)
        for own in (slice(start, start + step) for start in range(0, nuisances.shape[1], step)):
            arguments = values[None, own if np.ndim(value) else slice(None)], nuisances[:, own, None]
            (expected,), (allowed,) = (
                self._density.evaluate(output, *arguments) for output in (Output.EXPECTED, Output.ALLOWED)
            )
            means[:, own] = np.where(allowed, expected, np.nan)[:, :, 0]
        return means

    def asimov(self, value: float) -> Array:
        """The expected counts with every nuisance at its stated value."""
        if np.isnan(expected := self.expected(value, self.nominal)[:, 0]).any():
            raise InputError(f"some expected count is negative at {self.model.parameter.name} = {value:g}")
        return expected

    def _as_stated(self, value: float, number: int, rng: np.random.Generator) -> Array:
        return _counts(np.repeat(self.asimov(value)[:, None], number, axis=1), rng)

    def _from_priors(self, value: float, number: int, rng: np.random.Generator) -> Array:
        means = np.empty((len(self.model.bins), 0))
        for _ in range(_MOST_ROUNDS):
            drawn = self.expected(
                value, self.at_quantiles(rng.random((len(self.constraints), max(number, _FEWEST_DRAWN))))
            )
            means = np.hstack([means, drawn[:, ~np.isnan(drawn).any(axis=0)]])
            if means.shape[1] >= number:
                return _counts(means[:, :number], rng)
        raise NoAnswerError("nearly every draw from the nuisances' priors makes some expected count negative")


class ForwardSimulator(Simulator):
    """Toys of a user's PyMC model. Their auxiliary measurements are part of `Toys.observed`."""

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._forward, self._held = model.forward, dict(model.true_values)

    def toys(self, value: float, number: int, rng: np.random.Generator, *, from_priors: bool) -> Toys:
        return Toys(self._forward.toys(value, number, self._held, rng, from_priors=from_priors))

    def features(self, observed: Array, values: tuple[float, float] | None = None) -> Array:
        from bayeslimits.inference.logdensity.user_model.statistics import features, log_likelihoods

        if values is None:
            return features(self._forward, observed)
        nuisances = self._forward.stated(values[0], self._held)
        with np.errstate(all="ignore"):
            ratios = np.diff(log_likelihoods(self._forward, observed, np.array(values), nuisances))[:, 0]
        # A toy with signal may be impossible without one.
        return np.vstack([features(self._forward, observed), *[ratios] * bool(np.isfinite(ratios).all())])


class SpectrumSimulator(Simulator):
    """Toys of a model with spectra, in the columns of `packed`. Every partition's nuisances are in `constraints`."""

    model: Unbinned

    def __init__(self, model: Unbinned) -> None:
        super().__init__(model.blank())
        self._channels = model.channels and CountingSimulator(model.channels)

    def rates(self, truth: Truth) -> tuple[Array, list[Rates]]:
        """The means of the channels (channels, points), and the rates of each spectrum."""
        values, means = truth[self.model.parameter.name], np.empty((0, len(truth[self.model.parameter.name])))
        if self._channels:
            nuisances = np.array([truth[name] for name in self._channels.constraints]).reshape(-1, len(values))
            means = self._channels.expected(values, nuisances)
        return means, [Rates.at(spectrum, truth) for spectrum in self.model.spectra]

    def _at(self, values: float | Array, nuisances: Array) -> tuple[Array, list[Rates]]:
        values = np.broadcast_to(np.clip(values, -_LARGEST_VALUE, _LARGEST_VALUE), nuisances.shape[1])
        return self.rates(self.model.truth(values, nuisances))

    def _is_allowed(self, values: float | Array, nuisances: Array) -> Array:
        means, rates = self._at(values, nuisances)
        return reduce(np.logical_and, (own.is_allowed() for own in rates), ~np.isnan(means).any(axis=0))

    def length(self, value: float) -> int:
        means, rates = self._at(value, self.nominal)
        return len(means) + 2 * int(
            np.nan_to_num(sum(x.sum() for own in rates for x in own.counts.values())).clip(0, 1e15)
        )

    def features(self, observed: Array, values: tuple[float, float] | None = None) -> Array:
        counts, events = unpacked(self.model, observed)
        rows, number = list(counts), observed.shape[1]
        rates = self._at(np.array(values), np.repeat(self.nominal, 2, axis=1))[1] if values else None
        for position, (survey, (x, places, toys)) in enumerate(zip(self.model.surveys, events, strict=True)):
            weights = [np.ones(len(x)), within(x, survey.signal_region)]
            if rates:
                # An event may be impossible without a signal.
                weights.append(np.diff(np.log(rates[position].at_events(x, places, 2).clip(1e-30)))[:, 0])
            rows += [np.bincount(toys, own, number) for own in weights]
        return np.array(rows, dtype=float)

    def from_priors(self, draw: Callable[[int], Array], number: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """True values of the parameter from `draw`, and their toys. A point without density is dropped whole."""
        points = np.empty((1 + len(self.constraints), 0))
        for _ in range(_MOST_ROUNDS):
            size = max(number - points.shape[1], _FEWEST_DRAWN)
            new = np.vstack([draw(size), self.at_quantiles(rng.random((len(self.constraints), size)))])
            points = np.hstack([points, new[:, self._is_allowed(new[0], new[1:])]])[:, :number]
            if points.shape[1] == number:
                return points[0], self._simulated(points[0], points[1:], rng)
        raise NoAnswerError("nearly every draw from the nuisances' priors makes some count or shape negative")

    def _from_priors(self, value: float, number: int, rng: np.random.Generator) -> Array:
        return self.from_priors(lambda size: np.full(size, value), number, rng)[1]

    def _as_stated(self, value: float, number: int, rng: np.random.Generator) -> Array:
        if not self._is_allowed(value, self.nominal).all():
            raise InputError(f"some count or shape is negative at {self.model.parameter.name} = {value:g}")
        return super()._as_stated(value, number, rng)

    def _simulated(self, value: float | Array, nuisances: Array, rng: np.random.Generator) -> Array:
        means, rates = self._at(value, nuisances)
        return packed(self.model, _counts(means, rng), [own.drawn(rng, nuisances.shape[1]) for own in rates])


def simulator_of(model: Model) -> Simulator:
    """The simulator that the model's structure allows. Its `toys` refuses if the model cannot be simulated."""
    if model.forward:
        return ForwardSimulator(model)
    if spectra := unbinned(model):
        return SpectrumSimulator(spectra)
    return CountingSimulator(model) if model.bins else Simulator(model)


def _counts(means: Array, rng: np.random.Generator) -> Array:
    return np.minimum(rng.poisson(np.minimum(means, MAX_COUNT)), MAX_COUNT).astype(float)
