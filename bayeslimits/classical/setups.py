"""The simple experiments that classical constructions are made for, recognised however a model was written."""

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import NotApplicableError
from bayeslimits.inference.toys.generate import CountingSimulator, Toys
from bayeslimits.models.base import Model
from bayeslimits.models.counting.description import Counting
from bayeslimits.models.measurements import Gaussian, Measurements

type Data = Toys | Array
"""Outcomes of an experiment: toys of a counting model, or the measured values of a Gaussian."""

# So large a parameter that the background is lost in the rounding of the signal, whatever the units.
_OVERWHELMING = 1e100


def is_gaussian(model: Model) -> bool:
    return isinstance(model, Gaussian | Measurements)


def one_measurement(model: Model) -> Gaussian:
    """The model as one measurement with a symmetric error. Several that are taken at face value are their mean."""
    if isinstance(model, Measurements):
        if model.sceptical:
            raise NotApplicableError("needs known Gaussian errors, and a sceptical combination doubts them")
        return Gaussian(*model.weighted_mean, **model.settings())
    if not isinstance(model, Gaussian):
        raise NotApplicableError("needs a Gaussian measurement")
    if model.sigma_below not in (None, model.sigma):
        raise NotApplicableError(
            "needs a symmetric error: unequal ones describe the likelihood, but not how repeated measurements scatter"
        )
    return model


def one_channel(model: Model) -> Counting:
    """The model, if it is one count whose signal is proportional to the parameter."""
    if not isinstance(model, Counting):
        raise NotApplicableError("needs a counting experiment")
    if len(model.bins) > 1:
        raise NotApplicableError(f"needs a single count, and there are {len(model.bins)} channels")
    if model.parameter_constraint is not None:
        raise NotApplicableError(f"would drop the auxiliary measurement of {model.parameter.name}")
    if not model.is_linear:
        raise NotApplicableError(f"needs a signal proportional to {model.parameter.name}, and this one is not")
    return model


def yields(generator: CountingSimulator, nuisances: Array) -> tuple[Array, Array]:
    """One channel's events per unit of the parameter, and its background, at each point; NaN if either is negative."""
    background = generator.expected(0.0, nuisances)[0]
    sensitivity = (generator.expected(_OVERWHELMING, nuisances)[0] - background) / _OVERWHELMING
    return sensitivity, np.where(np.isnan(sensitivity), np.nan, background)


def nominal_yields(generator: CountingSimulator) -> tuple[float, float]:
    (sensitivity,), (background,) = yields(generator, generator.nominal)
    if not sensitivity > 0:
        raise NotApplicableError("needs a signal above zero and a background that is not negative")
    return float(sensitivity), float(background)


def known_yields(model: Model) -> tuple[float, float]:
    """The sensitivity and the background of one channel without nuisances."""
    counting = one_channel(model)
    if names := [nuisance.name for nuisance in counting.floating]:
        dropped = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
        raise NotApplicableError(f"has no place for nuisances, and would drop the uncertainty on {dropped}")
    return nominal_yields(CountingSimulator(counting))


def whole_counts(data: Data) -> Array:
    """The one channel's count in each outcome."""
    assert isinstance(data, Toys)
    if (fractional := data.observed[0] % 1 != 0).any():
        raise NotApplicableError(f"needs a whole number of events, not {data.observed[0][fractional][0]:.15g}")
    return data.observed[0]


def observed_data(model: Model) -> Data:
    """The model's own data, as one outcome."""
    if isinstance(model, Counting):
        return Toys(np.array(model.require_counts(), dtype=float)[:, None])
    return np.array([one_measurement(model).value])
