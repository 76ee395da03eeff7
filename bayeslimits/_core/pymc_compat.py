"""The parts of PyMC and PyTensor that we need and that they do not promise to keep. Look here first after an upgrade.

Two other things rest on their inner workings, and are too large to gather here: the attributes of each operation that
`inference.logdensity.backend` runs, and the order of each distribution's arguments.
"""

import sys
import warnings
from collections.abc import Collection, Mapping
from typing import Any

import pymc as pm
import pytensor
from pymc.distributions.dist_math import SplineWrapper as SplineWrapper, normal_lccdf as normal_lccdf
from pymc.logprob.basic import conditional_logp as conditional_logp
from pymc.logprob.utils import CheckParameterValue as CheckParameterValue
from pymc.pytensorf import rewrite_pregrad as rewrite_pregrad
from pytensor.graph import ancestors
from pytensor.graph.traversal import toposort
from pytensor.tensor.subtensor import unflatten_index_variables as unflatten_index_variables
from pytensor.tensor.utils import import_func_from_string as import_func_from_string

INTERPRETED = pytensor.compile.mode.Mode(linker="py", optimizer=None)
"""The mode that interprets a graph as it stands: no compiler, and no time spent on rewrites."""

_DISTRIBUTIONS = {own.rv_type: own for own in vars(pm.distributions).values() if getattr(own, "rv_type", None)}


def interpreted() -> Any:
    """A context in which the graphs inside operations, such as a loop's body, are not compiled either."""
    return pytensor.config.change_flags(mode=INTERPRETED)


def distribution_of(op: Any) -> Any:
    """The PyMC class, such as `pm.Normal`, whose variables this operation draws; None for any other operation.

    A user's subclass of such an operation gives None too, since it may have another density.
    """
    return _DISTRIBUTIONS.get(type(op))


def is_random(variable: Any) -> bool:
    """Whether the variable is a draw from a distribution."""
    return bool(variable.owner) and isinstance(variable.owner.op, pm.logprob.abstract.MeasurableOp)


def random_parents(variable: Any) -> list[Any]:
    """The named random variables that a variable's distribution depends on."""
    return [found for found in ancestors(variable.owner.inputs) if found.name and is_random(found)]


def default_transform(variable: Any) -> Any:
    """The transform onto a distribution's support; None where that is the whole line, or PyMC does not know it."""
    # PyMC has warned already, when the variable was made.
    with warnings.catch_warnings(action="ignore"):
        return pm.distributions.transforms._default_transform(variable.owner.op, variable)


def is_same_transform(first: Any, second: Any) -> bool:
    """Whether two transforms are of one class, and get their bounds from the same code.

    PyMC makes a new default transform each time that it is asked, so `==` cannot tell.
    """
    codes = [getattr(getattr(own, "args_fn", None), "__code__", None) for own in (first, second)]
    return type(first) is type(second) and codes[0] == codes[1]


def set_transform(model: pm.Model, variable: Any, transform: Any) -> None:
    """Replace the transform of a variable that the model has already."""
    del model.values_to_rvs[model.rvs_to_values[variable]]
    model.create_value_var(variable, default_transform=transform, transform=pm.util.UNSET)


def initial_values(model: pm.Model, given: Mapping[Any, Any]) -> list[Any]:
    """PyMC's typical value of each free variable, untransformed, unless one is `given`."""
    with warnings.catch_warnings(action="ignore"), interpreted():
        expressions = pm.initial_point.make_initial_point_expression(
            free_rvs=model.free_RVs, rvs_to_transforms={}, initval_strategies=given
        )
        return pm.pytensorf.compile([], expressions, mode=INTERPRETED, random_seed=0)()


def copy_of(model: pm.Model, without: Collection[str] = ()) -> pm.Model:
    """A copy that stands alone, without the named variables and whatever is computed from them.

    PyMC's own copy refuses starting values, and a model that lies inside another.
    """
    unwanted = {model[name] for name in without}

    def is_kept(variable: Any) -> bool:
        return not unwanted or unwanted.isdisjoint(ancestors([variable]))

    bare = object.__new__(type(model))
    vars(bare).update(vars(model), _parent=None, rvs_to_initial_values={})
    for kind in ("free_RVs", "observed_RVs", "potentials", "deterministics"):
        vars(bare)[kind] = list(filter(is_kept, getattr(model, kind)))
    for kind in ("rvs_to_values", "rvs_to_transforms"):
        vars(bare)[kind] = {variable: own for variable, own in getattr(model, kind).items() if is_kept(variable)}
    bare.named_vars = {name: variable for name, variable in model.named_vars.items() if is_kept(variable)}
    with warnings.catch_warnings():
        # This warns against using a GP object on the copy, which the user never sees.
        warnings.filterwarnings("ignore", "Detected variables likely created by GP objects")
        copy = pm.model.fgraph.clone_model(bare)
    set_starts(copy, model.rvs_to_initial_values)
    return copy


def replace_in_place(model: pm.Model, replaced: Mapping[Any, Any]) -> None:
    """Make a private copy of a model use other variables in place of these. Its own variables stay the same objects."""
    values = {variable: model.rvs_to_values[variable] for variable in model.observed_RVs}
    for node in list(toposort([*model.basic_RVs, *model.potentials, *model.deterministics, *values.values()])):
        node.inputs[:] = [replaced.get(own, own) for own in node.inputs]
    for variable in (variable for variable, value in values.items() if value in replaced):
        set_data(model, variable, replaced[values[variable]])


def add_observed(model: pm.Model, variable: Any, name: str, data: Any) -> None:
    """Register an observed variable whose data may be any expression."""
    variable.name = name
    model.observed_RVs.append(variable)
    model.create_value_var(variable, default_transform=None, transform=None, value_var=data)
    model.add_named_variable(variable)


def set_data(model: pm.Model, variable: Any, data: Any) -> None:
    """Replace the data of an observed variable by another expression."""
    model.values_to_rvs.pop(model.rvs_to_values[variable], None)
    model.rvs_to_values[variable], model.values_to_rvs[data] = data, variable


def set_starts(model: pm.Model, starts: Mapping[Any, Any]) -> None:
    """Give each free variable the starting value of its namesake in another model."""
    by_name = {variable.name: start for variable, start in starts.items()}
    model.rvs_to_initial_values.update({variable: by_name.get(variable.name) for variable in model.free_RVs})


def core_node(node: Any) -> Any:
    """For a `Blockwise` operation, the node that its core operation would make of one block."""
    return node.op._create_dummy_core_node(node.inputs)


def is_sparse_product(op: Any) -> bool:
    """Whether the operation multiplies by a sparse matrix.

    The module is slow to import, and is loaded already if a graph holds one of its operations.
    """
    module = sys.modules.get("pytensor.sparse.math")
    return module is not None and type(op) in (module.Dot, module.StructuredDot)
