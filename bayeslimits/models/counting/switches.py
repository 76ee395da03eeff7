"""Where the conditions in a model's formulas switch, which is where its likelihood may jump.

No rule for smooth functions can be trusted across a jump, and one can step over a narrow window between two.
"""

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.models.counting.data import CountingData
from bayeslimits.models.counting.formula import Formula

_MAGNITUDES = 1e-15, 1e15, 100_000
"""The least size, the greatest, and the number of the values at which a condition is tried. They lie 0.07% apart."""
_HALVINGS = 45
"""This many bisections narrow the gap between two such values down to rounding."""
_MOST_POINTS = 200
"""A condition that switches more often than this is periodic, and is left to the search for oscillations."""


def switching_names(model: CountingData) -> set[str]:
    """The nuisances, and perhaps the parameter, on which some condition depends."""
    names: set[str] = set()
    for value in reversed(model.derived_in_order):
        if value.name in names:
            names |= value.function.used
        elif isinstance(value.function, Formula):
            names |= value.function.used_in_conditions
    return names


@np.errstate(all="ignore")
def switch_points(model: CountingData) -> list[float]:
    """The values of the parameter at which a condition switches, with the nuisances at their nominal values."""
    parameter = model.parameter
    if parameter.name not in switching_names(model):
        return []
    sizes = np.geomspace(*_MAGNITUDES)
    grid = np.unique(np.clip(np.append(-sizes, sizes), parameter.lower, parameter.upper))
    states = _states(model, grid)
    conditions, places = np.nonzero(states[:, 1:] != states[:, :-1])
    are_few = np.bincount(conditions)[conditions] <= _MOST_POINTS
    conditions, places = conditions[are_few], places[are_few]
    left, right = grid[places], grid[places + 1]
    for _ in range(_HALVINGS):
        middle = (left + right) / 2
        is_before = _states(model, middle)[conditions, np.arange(len(middle))] == states[conditions, places]
        left, right = np.where(is_before, middle, left), np.where(is_before, right, middle)
    # Rounding makes one point of the switches of x < 3 and x > 3.
    return sorted({float(f"{x:.13g}") if abs(x) > sizes[0] else 0.0 for x in right})


def _states(model: CountingData, points: Array) -> Array:
    """Whether each condition holds at each value of the parameter."""
    values = {nuisance.name: np.asarray(nuisance.constraint.nominal) for nuisance in model.nuisances}
    values[model.parameter.name], states = points, []
    for value in model.derived_in_order:
        if isinstance(function := value.function, Formula):
            values[value.name] = function.evaluate(values, np)
            states += [np.broadcast_to(state, points.shape) for state in function.conditions(values)]
        else:
            values[value.name] = np.interp(values[function.argument], function.points, function.values, 0, 0)
    return np.array(states)
