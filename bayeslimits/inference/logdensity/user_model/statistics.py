"""Numbers that sum up the toys of a user's model: to rank them, and to measure how well they fit."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.special import xlogy

from bayeslimits._core.checks import Array
from bayeslimits._core.columns import side_by_side
from bayeslimits._core.pymc_compat import distribution_of
from bayeslimits.inference.logdensity.backend.program import Program
from bayeslimits.inference.logdensity.user_model.blocks import log_densities, with_values
from bayeslimits.inference.logdensity.user_model.forward import Forward
from bayeslimits.inference.logdensity.user_model.sampling import Values
from bayeslimits.inference.logdensity.user_model.toy_model import input_name, resized
from bayeslimits.models.pymc.variables import poisson_mean

_BINS = 20
"""A list of events is summed up by its counts in so many bins, which are about equally full over all the toys."""
_NUMBERS_AT_ONCE = 2**20
"""This bounds the widest array when a likelihood is computed for many toys and many values."""


def _equally_long(forward: Forward, columns: Array) -> Iterator[tuple[Array, dict[str, Array]]]:
    """The positions and the inputs of each set of toys whose arrays have the same lengths."""
    which = np.unique(forward.toy_model.lengths(columns), axis=1, return_inverse=True)[1]
    for group in range(which.max() + 1):
        members = np.flatnonzero(which == group)
        yield members, forward.toy_model.inputs(columns[:, members])


def log_likelihoods(forward: Forward, columns: Array, values: Array, nuisances: Values) -> Array:
    """log p(data | parameter, nuisances) at one point of the nuisances, shape (toys, values)."""
    statement, parameter = forward.toy_model.statement, pt.dscalar()
    model, stand_in = statement.model, pt.cast(parameter, statement.parameter.dtype)
    known = {model[name]: pt.constant(nuisances[name], dtype="float64") for name in forward.priors}
    known |= {variable: model.rvs_to_values[variable] for variable in model.observed_RVs}
    terms = [*log_densities(known, statement.parameter, stand_in)[len(forward.priors) :], *model.potentials]
    total = with_values([pt.add(*(term.sum() for term in terms))], known | {statement.parameter: stand_in})
    found = np.empty((columns.shape[1], len(values)))
    for members, inputs in _equally_long(forward, columns):
        examples = {statement.inputs[name]: own[..., 0] for name, own in inputs.items()}
        with resized():
            program = Program({parameter: values[0]} | examples, total)
        step = max(1, _NUMBERS_AT_ONCE // (program.widest * len(values)))
        for own in (slice(start, start + step) for start in range(0, len(members), step)):
            (found[members[own]],) = program(values[None], *(data[..., own, None] for data in inputs.values()))
    return np.where(found < np.inf, found, -np.inf)


def features(forward: Forward, columns: Array) -> Array:
    """The same number of figures for each toy: its data, or the histograms of those that vary in length."""
    toy_model, rows = forward.toy_model, []
    groups = list(_equally_long(forward, columns))
    for name, lengths in zip(toy_model.real, toy_model.lengths(columns), strict=True):
        arrays = [(members, inputs[input_name(name)]) for members, inputs in groups]
        if not np.ptp(lengths):
            order = np.argsort(np.concatenate([members for members, _ in arrays]))
            rows.append(np.concatenate([own for _, own in arrays], axis=-1).reshape(-1, len(order))[:, order])
            continue
        toys = np.concatenate([np.tile(members, len(own)) for members, own in arrays])
        events = np.concatenate([np.moveaxis(own, -1, 1).reshape(-1, *own.shape[1:-1]) for _, own in arrays])
        for observable in events.reshape(len(toys), -1).T:
            bins = np.searchsorted(np.quantile(observable, np.arange(1, _BINS) / _BINS), observable)
            rows.append(np.bincount(bins * len(lengths) + toys, minlength=_BINS * len(lengths)).reshape(_BINS, -1))
        rows.append(lengths[None])
    return np.vstack(rows).astype(float)


def discrepancies(forward: Forward, truth: Values, rng: np.random.Generator) -> tuple[Array, Array]:
    """How badly the real data, and a repeat of them, fit each true point.

    Poisson, binomial and normal data have their deviance. Any other data are compared with all the repeats, by the
    sum of the squares of their standardised `features`.
    """
    columns, toy_model = forward.repeats(truth, rng), forward.toy_model
    observed = forward.model.observed_RVs
    if forward.function or not all(map(_family, observed)):
        found = features(forward, side_by_side([toy_model.column(toy_model.real)[:, None], columns]))
        spreads = found.std(axis=1, keepdims=True)
        squares = (((found - found.mean(axis=1, keepdims=True)) / np.where(spreads > 0, spreads, 1)) ** 2).sum(axis=0)
        return np.full(columns.shape[1], squares[0]), squares[1:]
    inputs, totals = toy_model.inputs(columns), np.zeros((2, columns.shape[1]))
    drawn = {variable.name: inputs[input_name(variable.name)] for variable in observed}
    for total, data in zip(
        totals, ({name: own[..., None] for name, own in toy_model.real.items()}, drawn), strict=True
    ):
        for variable in observed:
            arguments = forward.arguments(variable.name, {**truth, **data})
            each = _deviance(_family(variable), data[variable.name], *arguments)
            total += each.reshape(-1, each.shape[-1]).sum(axis=0)
    return totals[0], totals[1]


def _family(variable: Any) -> Any:
    """The distribution, if its deviance is known."""
    family = pm.Poisson if poisson_mean(variable) is not None else distribution_of(variable.owner.op)
    return family if family in (pm.Poisson, pm.Binomial, pm.Normal) else None


def _deviance(family: Any, data: Array, first: Array, second: Any = None) -> Array:
    if family is pm.Normal:
        return ((data - first) / second) ** 2
    if family is pm.Binomial:
        return _deviance(pm.Poisson, data, first * second) + _deviance(pm.Poisson, first - data, first * (1 - second))
    return 2 * (first - data + xlogy(data, data) - xlogy(data, first))
