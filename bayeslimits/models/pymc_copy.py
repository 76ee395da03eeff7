"""Copies of a user's PyMC model, which the library may change and the user cannot."""

from collections.abc import Mapping
from typing import Any

import pymc as pm


def copy_of(model: pm.Model) -> pm.Model:
    """A model that stands alone. PyMC's own copy refuses starting values, and a model that lies inside another."""
    bare = object.__new__(type(model))
    vars(bare).update(vars(model), _parent=None, rvs_to_initial_values={})
    copy = pm.model.fgraph.clone_model(bare)
    set_starts(copy, model.rvs_to_initial_values)
    return copy


def set_starts(model: pm.Model, starts: Mapping[Any, Any]) -> None:
    """Give each free variable the starting value of its namesake in another model."""
    by_name = {variable.name: start for variable, start in starts.items()}
    for variable in model.free_RVs:
        model.rvs_to_initial_values[variable] = by_name.get(variable.name)
