"""Several of a user's PyMC models as one, for a joint fit."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import ancestors, graph_replace

from bayeslimits._core.pymc_compat import add_observed, is_random, random_parents, replace_in_place
from bayeslimits.errors import InputError
from bayeslimits.inference.logdensity.user_model.description import OwnModel
from bayeslimits.inference.logdensity.user_model.forward import Forward
from bayeslimits.inference.logdensity.user_model.priors import log_density_of
from bayeslimits.inference.logdensity.user_model.sampling import Function
from bayeslimits.inference.logdensity.user_model.words import prior_words
from bayeslimits.models.parameter import Parameter

_TRIED, _SAME = 16, 1e-6
"""Two priors are the same if their log-densities agree this well at so many draws. Some numbers have only 32 bits."""


def joined_own(models: Sequence[Any], labels: Sequence[str], shared: Collection[str], parameter: Parameter) -> OwnModel:
    """The variables named in `shared` become one; every other name gets its model's label in front."""
    for model, label in zip(models, labels, strict=True):
        if not model.forward:
            raise InputError(
                f"{label} cannot share a nuisance with a PyMC model; write it as a PyMC model too, with that nuisance "
                "as a variable of the same name"
            )
    _require_one_prior_each([model.forward for model in models], labels, shared)
    parts = []
    with pm.Model(model=None) as joint:
        for model, label in zip(models, labels, strict=True):
            own = model.with_data()
            names = {name: f"{label.replace('/', '_')}:{name}" for name in own.named_vars}
            names |= {name: name for name in shared if name in model.forward.names} | {model.poi: parameter.name}
            _add(joint, own, names)
            parts.append((model.forward, names))
    function = _Together(tuple(parts)) if any(forward.function for forward, _ in parts) else None
    forward = Forward(joint, parameter.name, (), function)
    return OwnModel(joint, parameter.name, forward=forward, parameter=parameter)


def _add(joint: pm.Model, model: pm.Model, names: Mapping[str, str]) -> None:
    """Move a model's variables into the joint one, except for those that it has already."""
    known = {own: joint[names[own.name]] for own in model.free_RVs if names[own.name] in joint.named_vars}
    replace_in_place(model, {own: pt.cast(other, own.dtype) for own, other in known.items()})
    for data in model.data_vars:
        data.name = names[data.name]
        joint.register_data_var(data)
    for own in (own for own in (*model.basic_RVs, *model.potentials) if own not in known):
        name = names[own.name]
        if own in model.potentials:
            pm.Potential(name, own)
        elif own in model.observed_RVs:
            add_observed(joint, own, name, model.rvs_to_values[own])
        else:
            transform, start = model.rvs_to_transforms[own], model.rvs_to_initial_values.get(own)
            joint.register_rv(own, name, default_transform=transform, initval=start)


def _require_one_prior_each(forwards: Sequence[Forward], labels: Sequence[str], shared: Collection[str]) -> None:
    first: dict[str, tuple[Forward, str]] = {}
    constraints: dict[str, str] = {}
    for forward, label in zip(forwards, labels, strict=True):
        model = forward.model
        for name in (name for name in forward.names if name in shared):
            for parent in (own.name for own in random_parents(model[name]) if own.name not in shared):
                raise InputError(f"{name!r} cannot be shared unless {parent!r} is too, since its prior depends on that")
            other, other_label = first.setdefault(name, (forward, label))
            if other is not forward and not _has_same_prior(name, other, forward):
                one, two = (prior_words(own.model[name], own.priors[name]) for own in (other, forward))
                shapes = other.names[name].shape, forward.names[name].shape
                if shapes[0] != shapes[1]:
                    one, two = (f"the shape {shape}" for shape in shapes)
                raise InputError(f"{name!r} cannot be shared: {other_label} gives it {one}, and {label} {two}")
        for term in (*model.observed_RVs, *forward.likelihood_potentials):
            used = {own.name for own in ancestors([term]) if own.name and is_random(own) and own is not term}
            if used and used <= set(shared) and (other_label := constraints.setdefault(term.name, label)) != label:
                raise InputError(
                    f"{other_label} and {label} both constrain a shared nuisance with {term.name!r}, which a joint fit "
                    "would count twice; keep it in one of them, or rename it if they are separate measurements"
                )


def _has_same_prior(name: str, first: Forward, second: Forward) -> bool:
    priors = first.priors[name], second.priors[name]
    if priors[0].start.shape != priors[1].start.shape or priors[0].has_fixed_range != priors[1].has_fixed_range:
        return False
    if priors[0].has_fixed_range and not np.allclose(priors[0].range, priors[1].range, rtol=_SAME, atol=0):
        return False
    rng, known = np.random.default_rng(0), {first.poi: np.ones(_TRIED)}
    for own in (own for own in first.priors if own == name or first.model[own] in random_parents(first.model[name])):
        if own in first.undrawable:
            known[own] = first.priors[own].start[..., None] + rng.random(_TRIED)
        else:
            known[own] = first.draw(own, known, rng)
    heights = []
    for forward in (first, second):
        variable = forward.model[name]
        density = graph_replace(log_density_of(variable, value := variable.type()), {value: variable}, strict=False)
        (height,) = Function([density.sum()], forward.shapes)(known)
        heights.append(np.broadcast_to(height, _TRIED))
    return bool(np.allclose(heights[0], heights[1], rtol=_SAME, atol=_SAME, equal_nan=True))


@dataclass(frozen=True)
class _Together:
    """Draws each model's data in its own way. `parts` holds each one's `Forward`, and its names in the joint model."""

    parts: tuple[tuple[Forward, Mapping[str, str]], ...]

    def __call__(self, truth: Mapping[str, Any], rng: np.random.Generator) -> dict[str, Any]:
        data: dict[str, Any] = {}
        for forward, names in self.parts:
            forward.require_toys()
            own = {name: np.asarray(truth[names[name]])[..., None] for name in (forward.poi, *forward.names)}
            data |= {names[name]: values for name, values in next(forward.each(own, rng)).items()}
        return data
