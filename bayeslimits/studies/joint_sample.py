"""A fit's joint draws as plain arrays, for the studies that need nothing else."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.models.base import Model
from bayeslimits.models.pair import Pair
from bayeslimits.models.parameter import Parameter
from bayeslimits.results.draw_summary import nuisance_draws
from bayeslimits.results.draws import variable_name
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.results.surface.surface import Surface

if TYPE_CHECKING:
    import xarray as xr

type Fit = Likelihood | Surface


def single(model: Model) -> Model:
    """The model with one parameter of interest. Of two, the second is then a nuisance."""
    return (model.models[0] if isinstance(model, Pair) else model).canonical()


def joint_sample(draws: xr.DataTree, parameter: Parameter) -> tuple[Array, dict[str, Array]]:
    """The parameter's values, and each nuisance's by its name."""
    found = {name: np.ravel(own) for name, own in nuisance_draws(draws, parameter).items()}
    for variable in parameter.variables:
        found.pop(variable_name(variable.name), None)
    return np.ravel(draws["posterior"][variable_name(parameter.name)]), found
