"""The simple experiments that classical constructions are made for, recognised however a model was written."""

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits._core.messages import some
from bayeslimits.errors import NotApplicableError
from bayeslimits.inference.toys.generate import CountingSimulator, Toys
from bayeslimits.models.base import Measurement, Model

_OVERWHELMING = 1e100
"""So large a parameter that the background is lost in the rounding of the signal, whatever the units."""


def one_measurement(model: Model) -> Measurement:
    """The model as one measurement with a symmetric error. Several that are taken at face value give their mean."""
    if not (measurement := model.as_measurement()):
        raise NotApplicableError("needs a Gaussian measurement")
    return measurement


def require_one_channel(model: Model) -> None:
    """Refuse any model but one count whose signal is proportional to the parameter."""
    if not model.bins:
        raise NotApplicableError("needs a counting experiment")
    if len(model.bins) > 1:
        raise NotApplicableError(f"needs a single count, and there are {len(model.bins)} channels")
    if model.parameter_constraint is not None:
        raise NotApplicableError(f"would drop the auxiliary measurement of {model.parameter.name}")
    if not model.is_linear:
        raise NotApplicableError(f"needs a signal proportional to {model.parameter.name}, and this one is not")


def yields(simulator: CountingSimulator, nuisances: Array) -> tuple[Array, Array]:
    """One channel's events per unit of the parameter, and its background, at each point; NaN if either is negative."""
    background = simulator.expected(0.0, nuisances)[0]
    sensitivity = (simulator.expected(_OVERWHELMING, nuisances)[0] - background) / _OVERWHELMING
    return sensitivity, np.where(np.isnan(sensitivity), np.nan, background)


def nominal_yields(simulator: CountingSimulator) -> tuple[float, float]:
    (sensitivity,), (background,) = yields(simulator, simulator.nominal)
    if not sensitivity > 0:
        raise NotApplicableError("needs a signal above zero and a background that is not negative")
    return float(sensitivity), float(background)


def known_yields(model: Model) -> tuple[float, float]:
    """The sensitivity and the background of one channel without nuisances."""
    require_one_channel(model)
    if model.floating:
        dropped = some(model.constraints, 3)
        raise NotApplicableError(f"has no place for nuisances, and would drop the uncertainty on {dropped}")
    return nominal_yields(CountingSimulator(model))


def whole_counts(outcomes: Toys) -> Array:
    """The one channel's count in each outcome."""
    counts = outcomes.observed[0]
    if (fractional := counts % 1 != 0).any():
        raise NotApplicableError(f"needs a whole number of events, not {counts[fractional][0]:.15g}")
    return counts


def observed_data(model: Model) -> Toys:
    """The model's own counts or measured value, as one outcome."""
    observed = model.require_counts() if model.bins else [one_measurement(model).value]
    return Toys(np.array(observed, dtype=float)[:, None])
