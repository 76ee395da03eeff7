"""Holding some of a model's nuisances at chosen values."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase

from bayeslimits._core.checks import finite
from bayeslimits._core.messages import shown, some
from bayeslimits.errors import InputError, unknown
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Fixed


def without_index(name: str) -> str:
    """The name of the channel or the vector that `name[3]` is a part of."""
    return re.sub(r"\[\d+\]$", "", name)


def names_matching(pattern: str, names: Collection[str]) -> list[str]:
    """The name itself if it is there, and otherwise those that match it as a pattern or are its components."""
    if pattern in names:
        return [pattern]
    return [name for name in names if fnmatchcase(name, pattern) or fnmatchcase(without_index(name), pattern)]


def with_fixed[M: Model](model: M, values: Mapping[str, float]) -> M:
    """The model with each nuisance that a name or a pattern matches held at its value. A later entry prevails."""
    if not isinstance(values, Mapping) or not all(isinstance(pattern, str) for pattern in values):
        raise InputError(f"the fixed values must map each name to a number, as in {{'r': 1}}, not {shown(values)}")
    stated = {nuisance.name: nuisance.constraint for nuisance in model.nuisances}
    held: dict[str, float] = {}
    for pattern, value in values.items():
        if not (names := names_matching(pattern, stated)):
            if names_matching(pattern, [name := model.parameter.name]):
                raise InputError(f"{name} is the parameter of interest, so it cannot be set; choose another with --poi")
            raise unknown("nuisance or free factor", pattern, stated)
        held |= dict.fromkeys(names, finite(value, f"the value of {pattern}"))
    for name, value in held.items():
        if not isinstance(own := stated[name], Fixed) and not own.lower <= value <= own.upper:
            raise InputError(f"{name} cannot be set to {value:g}, outside its range [{own.lower:g}, {own.upper:g}]")
    if not held:
        return model
    outdated = tuple(f"{name} is integrated out" for name in held)
    notes = [note for note in model.notes if not note.startswith(outdated)]
    notes.append(f"These are held fixed: {some(f'{name} = {value:g}' for name, value in held.items())}.")
    return replace(model.with_constraints({name: Fixed(value) for name, value in held.items()}), notes=tuple(notes))
