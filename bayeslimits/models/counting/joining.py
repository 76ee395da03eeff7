"""Several counting models as one, for a joint fit."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

from bayeslimits.errors import InputError
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Constraint, LogNormal, Normal
from bayeslimits.models.counting.card_terms import CardTerms
from bayeslimits.models.counting.data import Sample
from bayeslimits.models.counting.description import Counting
from bayeslimits.models.counting.effects import Derived, Effect, LogScale, Scale, Table, renamed
from bayeslimits.models.counting.formula import Formula
from bayeslimits.models.parameter import Parameter
from bayeslimits.models.structure import Bin, Nuisance


def joined(
    inputs: Sequence[Model],
    labels: Sequence[str],
    shared: Collection[str],
    parameter: Parameter,
    card_terms: CardTerms | None = None,
) -> Counting:
    """Nuisances named in `shared` become one; every other name gets its model's label in front."""
    models = []
    for given, label in zip(inputs, labels, strict=True):
        if not isinstance(given, Counting):
            raise InputError(f"{label} cannot share a systematic: a joint fit needs its counting model, not a curve")
        models.append(given)
    bins: list[Bin] = []
    samples: list[Sample] = []
    nuisances: dict[str, Nuisance] = {}
    effects: list[Effect] = []
    derived: list[Derived] = []
    own = only_parameter_constraint(models)
    # What a name that one card leaves undefined is called in the joint model.
    lent = {
        value.name: f"{label}:{value.name}"
        for model, label in zip(models, labels, strict=True)
        for value in model.derived
    }
    lent |= {n.name: n.name for model in models for n in model.nuisances if not n.built_in}
    for model, label in zip(_harmonised(models, shared), labels, strict=True):
        names = joint_names(model.nuisances, label, shared)
        names |= {value.name: f"{label}:{value.name}" for value in model.derived} | {
            model.parameter.name: parameter.name
        }
        names |= {name: lent[name] for name in model.undefined}
        for nuisance in model.nuisances:
            labelled = replace(nuisance, name=names[nuisance.name])
            nuisances[labelled.name] = merged(nuisances.get(labelled.name, labelled), labelled)
        for effect in model.effects:
            moved = replace(effect, samples=tuple(len(samples) + position for position in effect.samples))
            effects.append(renamed(moved, names))
        derived += [Derived(names[value.name], _renamed(value.function, names)) for value in model.derived]
        samples += [replace(sample, bin=len(bins) + sample.bin) for sample in model.samples]
        bins += [Bin(f"{label}:{bin.name}", bin.observed, bin.edges, bin.axis) for bin in model.bins]
    parts = tuple(bins), tuple(samples), tuple(nuisances.values()), tuple(effects), tuple(derived), own
    return Counting(*parts, card_terms, parameter=parameter)


def joint_names(nuisances: Sequence[Nuisance], label: str, shared: Collection[str]) -> dict[str, str]:
    """What one input's nuisances are called in the joint model."""
    return {n.name: n.name if n.name in shared and not n.built_in else f"{label}:{n.name}" for n in nuisances}


def only_parameter_constraint(models: Sequence[Model]) -> Constraint | None:
    found = [model.parameter_constraint for model in models if model.parameter_constraint]
    if len(found) > 1:
        raise InputError("more than one input constrains the parameter itself, which a joint fit would count twice")
    return found[0] if found else None


def _renamed(function: Formula | Table, names: dict[str, str]) -> Formula | Table:
    if isinstance(function, Table):
        return replace(function, argument=names[function.argument])
    return function.renamed(tuple(names[argument] for argument in function.arguments))


def merged(first: Nuisance, second: Nuisance) -> Nuisance:
    one, other = first.constraint, second.constraint
    if isinstance(one, Normal) and isinstance(other, Normal):
        # Formats cut a unit Gaussian at different multiples of its width.
        ends = {"lower": max(one.lower, other.lower), "upper": min(one.upper, other.upper)}
        one, other = replace(one, **ends), replace(other, **ends)
    if one != other:
        raise InputError(f"{first.name!r} cannot be shared: one input has it {one}, and another {other}")
    return replace(first, constraint=one, groups=tuple(dict.fromkeys(first.groups + second.groups)))


def _harmonised(models: Sequence[Counting], shared: Collection[str]) -> list[Counting]:
    """With each shared lognormal factor that differs between the inputs restated as a function of a unit Gaussian."""
    result = list(models)
    for name in shared:
        found = {n.constraint for model in models for n in model.nuisances if n.name == name}
        if len(found) > 1:
            result = [_in_unit_normal(model, name) for model in result]
    return result


def _in_unit_normal(model: Counting, name: str) -> Counting:
    factor = next((nuisance.constraint for nuisance in model.nuisances if nuisance.name == name), None)
    # A formula needs the factor itself.
    if not isinstance(factor, LogNormal) or any(name in value.function.used for value in model.derived):
        return model
    samples, effects = list(model.samples), list(model.effects)
    for place, effect in enumerate(model.effects):
        if isinstance(effect, Scale) and effect.source == name:
            up = (math.exp(factor.log_sd),) * len(effect.samples)
            effects[place] = LogScale(name, effect.samples, tuple(1 / x for x in up), up)
            for position in effect.samples:
                samples[position] = replace(
                    samples[position], nominal=samples[position].nominal * math.exp(factor.log_mean)
                )
    return replace(model, samples=tuple(samples), effects=tuple(effects)).with_constraints({name: Normal(0.0, 1.0)})
