"""The parts that a saved curve and a saved surface share: curves, priors, the information and the file itself."""

import json
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bayeslimits._core.atomic_write import replacing
from bayeslimits._core.checks import Array
from bayeslimits.errors import BayesLimitsError, InputError, NotApplicableError
from bayeslimits.priors import LogDensity, Prior
from bayeslimits.priors.objective import Estimated, error_of
from bayeslimits.results.curve.adaptive_fit import tabulated
from bayeslimits.results.curve.piecewise import Curve, stepped_curve
from bayeslimits.results.draws import Candidates
from bayeslimits.results.likelihood import JointSource, Likelihood
from bayeslimits.results.posterior import Posterior, numerics_of
from bayeslimits.results.univariate.prior_features import landmarks_of

FORMAT_VERSION = 1
_PACKAGES = ("bayeslimits", "pymc", "pytensor", "arviz-stats", "nutpie", "numpy", "scipy")
_CURVE_DIMS = {
    "edges": ("edge",),
    "anchors": ("panel",),
    "spans": ("panel", "end"),
    "coefficients": ("panel", "term"),
    "errors": ("panel",),
    "scatter": ("panel", "replicate", "term"),
}
_INFORMATION = {False: "information_nominal", True: "information_marginal"}
_INTEGER_WIDTHS = 1e3
"""A prior on an integer is stored out to this many widths of the likelihood, since its range may have no end."""
_COVERED = (0.004, 0.996)
"""Saved draws serve a new prior only if they reach these quantiles of its posterior; an empirical choice."""
_SAME_PRIOR = 1e-6
"""Log weights that differ by less than this mean that the prior is the one of the saved draws."""


def versions(likelihood: Likelihood | None = None) -> dict[str, str]:
    """The versions of the installed packages or, for a saved result, of those that made it."""
    if likelihood and isinstance(likelihood.joint_source, Stored):
        return json.loads(likelihood.joint_source.tree.attrs["versions"])
    return {package: version(package) for package in _PACKAGES}


def write(tree: xr.DataTree, likelihood: Likelihood, attrs: dict[str, Any], path: str | Path) -> None:
    """Write the tree with these attributes, and with those that say how the likelihood was made."""
    tree.attrs = attrs | {
        "bayeslimits_format": FORMAT_VERSION,
        "versions": json.dumps(versions(likelihood)),
        "diagnostics": json.dumps(dict(likelihood.diagnostics), default=float),
        "engine": likelihood.engine,
        "seed": likelihood.seed,
    }
    # HDF5 leaves a broken handle behind when a disk fills up, so the file is made in memory first.
    tree.to_netcdf(content := BytesIO(), engine="h5netcdf")
    with replacing(path) as scratch:
        scratch.write_bytes(content.getvalue())


def add_information(tree: xr.DataTree, likelihood: Likelihood, landmarks: tuple[float, ...], suffix: str = "") -> None:
    for marginal, group in _INFORMATION.items():
        try:
            function = likelihood.log_information(marginal=marginal)
        except BayesLimitsError:
            continue
        tree[group + suffix] = curve_dataset(tabulated(function, likelihood.span, landmarks), error=error_of(function))


def read_information(tree: xr.DataTree, suffix: str = "") -> dict[bool, Estimated]:
    groups = {marginal: group + suffix for marginal, group in _INFORMATION.items()}
    found = {marginal: tree[group] for marginal, group in groups.items() if group in tree}
    return {marginal: Estimated(read_curve(own), float(own.attrs.get("error", 0))) for marginal, own in found.items()}


def curve_dataset(curve: Curve, **attrs: Any) -> xr.Dataset:
    arrays = {part.name: getattr(curve, part.name) for part in fields(curve)}
    # netCDF takes a dimension of length zero for an unlimited one.
    return xr.Dataset({name: (_CURVE_DIMS[name], x) for name, x in arrays.items() if x.size}, attrs=attrs)


def read_curve(group: Any) -> Curve:
    panels, terms = group["coefficients"].shape
    arrays = {name: np.array(group[name], dtype=float) for name in _CURVE_DIMS if name != "scatter" or name in group}
    curve = Curve(**{"scatter": np.zeros((panels, 0, terms)), **arrays})
    if len(curve.edges) != panels + 1 or np.any(np.diff(curve.edges) <= 0) or np.isnan(curve.coefficients).any():
        raise ValueError("its curve is inconsistent")
    return curve


def prior_text(likelihood: Likelihood, prior: str | Prior, tree: xr.DataTree, group: str) -> str:
    """The prior's text form, or the name of a group that now holds its log-density."""
    if isinstance(prior, str):
        return prior
    with suppress(InputError):
        if likelihood.model.prior(prior.name).words == prior.words:
            return prior.name
    bound, span = prior.bind(likelihood), likelihood.span
    span = replace(span, lower=max(span.lower, prior.support[0]), upper=min(span.upper, prior.support[1]))
    if likelihood.parameter.integer:
        offsets = _INTEGER_WIDTHS * max(likelihood.width, 1) * np.array([-1, 1])
        reach = np.clip(likelihood.centre + offsets, span.lower, span.upper)
        whole = np.arange(math.ceil(reach[0]), math.floor(reach[1]) + 1.0)
        nothing = np.zeros(len(whole)), np.zeros((len(whole), 0))
        curve = stepped_curve(np.append(whole - 0.5, whole[-1] + 0.5), bound.log_density(whole), *nothing)
    else:
        curve = tabulated(bound.log_density, span, landmarks_of(bound, span))
    tree[group] = curve_dataset(curve, name=prior.name)
    return f"/{group}"


def read_prior(tree: xr.DataTree, text: str) -> str | Prior:
    """The inverse of `prior_text`."""
    if not text.startswith("/"):
        return text
    curve = read_curve(tree[text])
    return LogDensity(curve, curve.edges[0], curve.edges[-1], tuple(curve.edges), tree[text].attrs["name"])


@dataclass(frozen=True)
class Stored(JointSource):
    information: Mapping[bool, Callable[[Array], Array]]
    tree: xr.DataTree
    name: str

    def log_information(self, *, marginal: bool) -> Callable[[Array], Array]:
        if marginal not in self.information:
            prior = "reference" if marginal else "jeffreys"
            raise NotApplicableError(f"the {prior} prior does not exist for the model that this result came from")
        return self.information[marginal]

    def candidates(self, posterior: Posterior, number: int, rng: np.random.Generator) -> Candidates | None:
        """The saved draws, reweighted to the new prior if it lies within their reach."""
        if "posterior" not in self.tree:
            return None
        arrays = {str(key): x.values.reshape(-1, *x.shape[2:]) for key, x in self.tree["posterior"].data_vars.items()}
        values, saved = arrays.pop(self.name), np.ravel(self.tree["log_prior"][self.name])
        edges = numerics_of(posterior).rough_quantile(np.array(_COVERED))
        if not arrays or edges[0] < values.min() or edges[1] > values.max():
            return None
        pool = float(self.tree["posterior"].attrs["effective_pool"])
        log_weights = numerics_of(posterior).log_prior(values) - saved
        whole = Candidates(values, log_weights, lambda chosen: {key: x[chosen] for key, x in arrays.items()}, pool)
        if number == len(values) and np.ptp(log_weights) < _SAME_PRIOR:
            return whole
        return replace(whole, pool=min(pool, len(values) / 2)).resampled(number, rng)
