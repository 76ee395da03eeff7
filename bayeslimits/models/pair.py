"""A model with two parameters of interest."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array, level, listed
from bayeslimits._core.messages import shown
from bayeslimits.errors import InputError, NotApplicableError, located, unknown
from bayeslimits.models.base import Model
from bayeslimits.models.counting.formula import Formula
from bayeslimits.models.parameter import Parameter
from bayeslimits.priors.joint import Joint, PairPrior, from_distribution

JOINT = "joint:"
"""The start of a joint prior's text form."""


@dataclass(frozen=True, repr=False)
class Pair(Model):
    """One experiment, described twice: each of `models` has one of the parameters, and the other as a nuisance.

    Each of its `priors` is any form that `pair_prior` reads.
    """

    models: tuple[Model, Model]

    @classmethod
    def of(cls, first: Model, second: Model) -> Pair:
        parameters = first.parameter, second.parameter
        if first.parameter.name == second.parameter.name:
            raise InputError(f"{first.parameter.name} is given twice as the parameter of interest; name two")
        for own in (own for own in parameters if own.integer):
            raise NotApplicableError(f"{own.name} is an integer, and a surface needs two continuous parameters")
        outdated = tuple(f"{own.name} is integrated out" for own in parameters)
        notes = dict.fromkeys(note for note in (*first.notes, *second.notes) if not note.startswith(outdated))
        priors: Any = first.priors if first.priors == second.priors else ((first.priors[0], second.priors[0]),)
        return cls((first, second), **first.settings(parameters=parameters, priors=priors, notes=tuple(notes)))

    @property
    def names(self) -> tuple[str, str]:
        return self.parameters[0].name, self.parameters[1].name

    def describe(self) -> tuple[str, ...]:
        headline, *details = self.models[0].describe()
        if count := len(self.models[0].floating):
            left = f"{count - 1 or 'no'} nuisance{'s' * (count != 2)}"
            headline = headline.replace(f"{count} nuisance{'s' * (count != 1)}", left)
        return headline, *(line for line in details if not line.startswith(f"{self.names[1]}: free"))

    def named_systematics(self) -> tuple[str, ...]:
        return tuple(name for name in self.models[0].named_systematics() if name not in self.names)

    def canonical(self) -> Model:
        """Refuse, since whatever asks for this works with one parameter."""
        raise self.needs_one("this study")

    def needs_one(self, what: str) -> NotApplicableError:
        first, second = self.names
        return NotApplicableError(
            f"{what} needs one parameter of interest, and this has two, {first} and {second}. Give the original input "
            f"with --poi {first} alone (poi={first!r} in Python), which integrates {second} out, or also hold "
            f"{second} at a value with --set"
        )

    def axis_of(self, parameter: str | int) -> int:
        if parameter in (0, 1):
            return int(parameter)
        if parameter not in self.names:
            raise unknown("parameter of interest", str(parameter), self.names)
        return self.names.index(parameter)

    def with_parameter(self, name: str) -> Model:
        return self.models[self.axis_of(name)]

    def with_parameters(self, parameters: Sequence[Parameter]) -> Pair:
        """The same two parameters with other ranges or variables."""
        first, second = (
            replace(model.with_range(own.lower, own.upper), parameter=own)
            for model, own in zip(self.models, parameters, strict=True)
        )
        return replace(self, models=(first, second), parameter=parameters[0], parameters=tuple(parameters))

    def with_choices(self, priors: Any, levels: Any) -> Pair:
        """Put these priors and levels, where they are given, in place of the model's own."""
        chosen = tuple(self.priors if priors is None else listed(priors))
        wanted = tuple(map(level, self.levels if levels is None else listed(levels)))
        if not chosen or not wanted:
            raise InputError("at least one prior and one level are needed")
        # A function becomes a new prior each time it is read, and posteriors are kept by their prior.
        kept: Any = tuple(own if isinstance(own, str) else self.pair_prior(own) for own in chosen)
        return replace(self, priors=kept, levels=wanted)

    def pair_prior(self, prior: Any = None) -> PairPrior:
        """Read one prior for both parameters, a pair or a mapping of priors, or a joint prior."""
        prior = self.priors[0] if prior is None else prior
        if isinstance(prior, PairPrior):
            return prior
        if joint := self._joint(prior):
            return PairPrior.of(joint)
        if isinstance(prior, Mapping):
            by_axis = {self.axis_of(name): own for name, own in prior.items()}
            prior = [by_axis.get(0), by_axis.get(1)]
        each = list(prior) if isinstance(prior, list | tuple) else [prior, prior]
        if len(each) != 2:
            raise InputError(f"two parameters take one prior for both or one for each, not {shown(prior)}")
        first, second = (model.prior(own) for model, own in zip(self.models, each, strict=True))
        return PairPrior((first, second))

    def _joint(self, prior: Any) -> Joint | None:
        if isinstance(prior, Joint):
            return prior
        if isinstance(prior, str) and prior.startswith(JOINT):
            with located(f"prior {prior!r}"):
                return Joint(_LogOf(Formula(prior.removeprefix(JOINT).strip(), self.names)), label=prior)
        if hasattr(prior, "logpdf") and hasattr(prior, "dim"):
            return from_distribution(prior)
        if inspect.isfunction(prior):
            required = [own for own in inspect.signature(prior).parameters.values() if own.default is own.empty]
            return Joint(prior) if len(required) == 2 else None
        return None


@dataclass(frozen=True)
class _LogOf:
    formula: Formula

    def __call__(self, *values: Array) -> Array:
        return np.log(self.formula.evaluate(dict(zip(self.formula.arguments, values, strict=True)), np))


def two_names(poi: object) -> list[Any] | None:
    """The two parameters of interest that `poi` names, or None if it is a single one."""
    if not isinstance(poi, list | tuple):
        return None
    if len(poi) != 2:
        raise InputError(f"give one parameter of interest or two, not {len(poi)}; any others are integrated out")
    return list(poi)


def of_interest(model: Model) -> Model:
    """The pair of the first two parameters that a model declares and does not fix, or else the model itself."""
    if len(model.parameters) < 2 or model.parameter != model.parameters[0] or isinstance(model, Pair):
        return model
    first = model.canonical()
    second = next((own.name for own in first.parameters if own.name in first.constraints), None)
    return Pair.of(first, first.with_parameter(second)) if second else model
