"""Copies of a user's PyMC model, which the library may change and the user cannot."""

import warnings
from collections.abc import Collection, Mapping
from typing import Any

import pymc as pm
from pytensor.graph import ancestors


def copy_of(model: pm.Model, without: Collection[str] = ()) -> pm.Model:
    """A model that stands alone, without the named variables and whatever is computed from them.

    PyMC's own copy refuses starting values, and a model that lies inside another.
    """
    unwanted = {model[name] for name in without}

    def is_kept(variable: Any) -> bool:
        return not unwanted or unwanted.isdisjoint(ancestors([variable]))

    bare = object.__new__(type(model))
    vars(bare).update(vars(model), _parent=None, rvs_to_initial_values={})
    for kind in ("free_RVs", "potentials", "deterministics"):
        vars(bare)[kind] = list(filter(is_kept, getattr(model, kind)))
    bare.rvs_to_values = {variable: value for variable, value in model.rvs_to_values.items() if is_kept(variable)}
    bare.named_vars = {name: variable for name, variable in model.named_vars.items() if is_kept(variable)}
    with warnings.catch_warnings():
        # This warns against using a GP object on the copy, which the user never sees.
        warnings.filterwarnings("ignore", "Detected variables likely created by GP objects")
        copy = pm.model.fgraph.clone_model(bare)
    set_starts(copy, model.rvs_to_initial_values)
    return copy


def set_starts(model: pm.Model, starts: Mapping[Any, Any]) -> None:
    """Give each free variable the starting value of its namesake in another model."""
    by_name = {variable.name: start for variable, start in starts.items()}
    for variable in model.free_RVs:
        model.rvs_to_initial_values[variable] = by_name.get(variable.name)
