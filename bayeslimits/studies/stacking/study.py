"""The data of every channel and spectrum, with the samples that explain them before and after the fit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslimits._core.checks import Array, finite, level
from bayeslimits.errors import NotApplicableError
from bayeslimits.models.base import Model
from bayeslimits.models.constraints import Free
from bayeslimits.models.labels import Labels, SampleLabel
from bayeslimits.models.spectra.description import unbinned
from bayeslimits.parallel.threads import one_blas_thread
from bayeslimits.results.draws import variable_name
from bayeslimits.results.likelihood import Likelihood
from bayeslimits.studies.joint_sample import Fit, joint_sample, single
from bayeslimits.studies.stacking.binned import Counts, counting_part
from bayeslimits.studies.stacking.points import Ensemble, Points, as_stated, free_values
from bayeslimits.studies.stacking.result import UNNAMED, Stack, Stage
from bayeslimits.studies.stacking.unbinned import spectrum_part

if TYPE_CHECKING:
    import xarray as xr

_MOST_LAYERS = 9
"""The eye tells no more colours apart. The smallest samples beyond them share a layer, unless they are labelled."""
_NEGLIGIBLE = 1e-7
"""Imported files write an empty bin as 1e-8 or so. A sample with fewer events than this in every bin is not there."""
_REST = SampleLabel("all others", "All others")


def stacks(
    fitted: Fit | Model,
    draws: xr.DataTree | None = None,
    *,
    cl: float | str | None = None,
    signal: float | None = None,
) -> tuple[Stack, ...]:
    """Work out each sample's events in every channel and spectrum, before and after the fit.

    In a search, the stack leaves out the signal, and a line adds it at its limit. In a measurement, the stack after
    the fit holds the fitted signal.

    Parameters
    ----------
    fitted : Likelihood, Surface or Model
        The result of `fit` or `open_result`. A model, which may be blind, gives only what is expected before the fit.
    draws : xarray.DataTree, optional
        Joint draws from `Posterior.draws`; by default those under the model's first prior.
    cl : float or str, optional
        The level of the limit. The default is the first that the model asks for, or 95%.
    signal : float, optional
        Another value of the parameter for the line, such as an expected limit.

    Returns
    -------
    tuple of Stack
        One for each spectrum and each channel with several bins, and one or a few for all the other channels.

    Raises
    ------
    NotApplicableError
        If the model has no samples, as a Gaussian measurement or a PyMC model has not.

    Examples
    --------
    >>> import bayeslimits as bl
    >>> (stack,) = stacks(bl.fit(bl.Poisson(0, background=1.2)), cl=0.9)
    >>> stack.after.total.round(2), stack.after.with_signal.round(2)
    (array([1.2]), array([3.5]))
    """
    model = single(fitted if isinstance(fitted, Model) else fitted.model)
    spectra, channels, parameter = unbinned(model), counting_part(model), model.parameter
    if not (spectra or channels):
        raise NotApplicableError(f"a stack needs samples in channels or spectra, and this is: {model.describe()[0]}")
    value, role, is_search = None if signal is None else finite(signal, "the signal"), "", False
    if isinstance(fitted, Likelihood):
        # Where the range has two sides, no one value stands for the limit.
        is_search = fitted.kind == "open" and not parameter.lower < parameter.insensitive_value < parameter.upper
        if value is None and is_search:
            cl = level(model.study_levels[0] if cl is None else cl)
            value, role = fitted.posterior().limit(cl)[0], f"{100 * cl:.4g}% limit"
        elif value is None and np.isfinite(fitted.estimate):
            value, role = fitted.estimate, "best fit"
    posterior, after = None if isinstance(fitted, Model) else _posterior_points(model, fitted, draws), None
    if posterior:
        shown = posterior.at(parameter.insensitive_value) if is_search else posterior
        after = Ensemble(shown, value if is_search or signal is not None else None)
    before, free = None, ""
    if channels or not after:
        held, free = free_values(model, posterior)
        before = as_stated(model, held, value)
    with one_blas_thread():
        parts = [spectrum_part(spectra, survey, before, after) for survey in spectra.surveys] if spectra else []
        if channels:
            rows = {name: row for row, name in enumerate(model.constraints)}
            parts += Counts(channels, [rows[name] for name in channels.constraints]).parts(model.labels, before, after)
    layer_of = _layers(parts, model.labels)
    shared = {"parameter": parameter, "layers": tuple(dict.fromkeys(layer_of.values())), "signal": value}
    free_too = [own for own in model.parameters if isinstance(model.constraints.get(own.name), Free)]
    null, found = " and ".join(f"{own.name} = {own.insensitive_value:g}" for own in (parameter, *free_too)), []
    for part in parts:
        part |= {key: part[key] and _grouped(part[key], layer_of) for key in ("before", "after")}
        stack = Stack(**part, **shared, signal_role=role, caption="")  # type: ignore[arg-type]
        found.append(replace(stack, caption=_caption(stack, null, free, has_signal=not is_search)))
    return tuple(found)


def _posterior_points(model: Model, fitted: Fit, draws: xr.DataTree | None) -> Points:
    draws = fitted.posterior().draws(seed=fitted.seed) if draws is None else draws
    values, named = joint_sample(draws, model.parameter)
    rows = [named.get(name, named.get(variable_name(name))) for name in model.constraints]
    if any(row is None for row in rows):
        raise NotApplicableError("the fitted samples need joint draws; fit the original input with this prior")
    return Points(values, np.array(rows, dtype=float).reshape(-1, len(values)))


def _layers(parts: Iterable[dict[str, Any]], labels: Labels) -> dict[str, SampleLabel]:
    """Each sample's layer, from the top down: first those that are labelled, and then the others by their size."""
    sizes: dict[str, float] = defaultdict(float)
    for stage in (part[key] for part in parts for key in ("before", "after") if part[key]):
        # Shares, so that a sample which fills a small signal region is not lost beside a large control region.
        whole = sum(np.abs(own).sum() for own in stage.samples.values())
        for name, own in stage.samples.items():
            if np.abs(own).max() > _NEGLIGIBLE * min(whole, 1.0):
                sizes[name] += np.abs(own).sum() / whole
    order = {layer: place for place, layer in enumerate(labels.samples)}
    names = sorted(sizes, key=lambda name: (order.get(labels.sample(name), len(order)), -sizes[name]))
    layer_of = {name: labels.sample(name) for name in names}
    plain = [name for name in names if layer_of[name] not in order]
    room = max(_MOST_LAYERS - len(order.keys() & layer_of.values()), 1)
    return layer_of | dict.fromkeys(plain[room - 1 :] if len(plain) > room else (), _REST)


def _grouped(stage: Stage, layer_of: dict[str, SampleLabel]) -> Stage:
    layers: dict[str, Array] = {}
    for name, layer in layer_of.items():
        if name in stage.samples and stage.samples[name].any():
            layers[layer.name] = layers.get(layer.name, 0.0) + stage.samples[name]
    return replace(stage, samples=layers)


def _caption(stack: Stack, null: str, free: str, *, has_signal: bool) -> str:
    def has_band(stage: Stage) -> bool:
        return bool((stage.upper > stage.lower).any())

    where = "counting channels" if stack.is_shared else "each bin" if stack.name == UNNAMED else stack.name
    sentences = [f"The {'data and the ' * bool(np.isfinite(stack.observed).any())}expected events in {where}."]
    if stack.before:
        sentences += [f"Before the fit, the stack is for {null}."]
        stated = "The nuisances have their stated values, and the band adds their one-sigma variations in quadrature."
        sentences += [stated] * has_band(stack.before) + [free] * bool(free)
    if stack.after:
        signal = "the fitted signal among them" if has_signal else "and the fitted signal is left out"
        sentences += [f"After the fit, the samples are posterior means, {signal}."]
        sentences += ["That band is the central 68% credible interval of the total."] * has_band(stack.after)
    sentences += ["A bar is the 68% Poisson interval of a count."] * bool(np.isfinite(stack.observed).any())
    sentences += ["The likelihood is unbinned: the bins serve only this figure."] * (stack.x is not None)
    sentences += ["The bins without a point are blind."] * bool(np.isnan(stack.observed).any())
    return " ".join(sentences)
