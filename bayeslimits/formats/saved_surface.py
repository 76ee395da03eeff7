"""The saved form of a surface. It shares the attributes, the information and the priors of a saved curve."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bayeslimits._core.checks import Array
from bayeslimits._core.messages import ADVICE
from bayeslimits.errors import NoAnswerError, NotApplicableError
from bayeslimits.formats import saved_parts as parts
from bayeslimits.models.pair import JOINT, Pair
from bayeslimits.models.serialise import decode, encode
from bayeslimits.priors.joint import Joint
from bayeslimits.results.diagnostics import saved_diagnostics
from bayeslimits.results.draws import variable_name
from bayeslimits.results.surface.patches import NODES, Patches, Sheet
from bayeslimits.results.surface.surface import NoModel, Surface, axes_of

_DIMS = {
    "boxes": ("patch", "axis", "end"),
    "anchors": ("patch", "axis"),
    "heights": ("patch", "first_node", "second_node"),
    "is_rough": ("patch",),
    "errors": ("patch",),
    "scatter": ("patch", "first_node", "second_node", "replicate"),
}
_GRID_POINTS = 201
"""The points along each axis of the table of log L, which is for other programs."""


def save_surface(surface: Surface, path: str | Path) -> None:
    pair, tree = surface.model, _first_draws(surface)
    for number, factor in enumerate(surface.sheet.factors):
        arrays = {name: getattr(factor, name).astype(float) for name in _DIMS}
        tree[f"patches_{number}"] = xr.Dataset({name: (_DIMS[name], x) for name, x in arrays.items() if x.size})
    lines = {}
    for axis, (own, reach) in enumerate(zip(surface.axes, surface.reach, strict=True)):
        ends = np.arcsinh((reach - own.centre) / (3 * own.width))
        values = own.centre + 3 * own.width * np.sinh(np.linspace(ends[0], ends[1], _GRID_POINTS))
        lines[variable_name(own.parameter.name)] = values.clip(*reach)
        parts.add_information(tree, own, pair.models[axis].landmarks(), f"_{axis}")
    heights = surface.log(*np.meshgrid(*lines.values(), indexing="ij"))
    tree["likelihood"] = xr.Dataset({"log_likelihood": (tuple(lines), heights)}, lines)
    priors = [_prior_entry(surface, prior, tree, f"prior_{number}") for number, prior in enumerate(pair.priors)]
    own_priors = [
        parts.prior_text(axis, model.priors[0], tree, f"own_prior_{number}")
        for number, (axis, model) in enumerate(zip(surface.axes, pair.models, strict=True))
    ]
    first, second = (
        encode(replace(model, priors=(prior,), levels=pair.levels, notes=pair.notes))
        for model, prior in zip(pair.models, own_priors, strict=True)
    )
    attrs = {
        "first_description": first,
        "second_description": second,
        "priors": json.dumps(priors),
        "places": json.dumps([(own.centre, own.width) for own in surface.axes]),
        "log_insensitive": surface.log_insensitive,
    }
    parts.write(tree, surface.axes[0], attrs, path)


def restored_surface(tree: xr.DataTree) -> Surface:
    attrs = tree.attrs
    models = [decode(attrs[f"{ordinal}_description"]) for ordinal in ("first", "second")]
    pair = Pair.of(*(replace(own, priors=(parts.read_prior(tree, own.priors[0]),)) for own in models))
    pair = replace(pair, priors=tuple(_read_entry(tree, entry) for entry in json.loads(attrs["priors"])))
    sheet = Sheet(tuple(_read_patches(tree[name]) for name in tree.children if name.startswith("patches_")))
    # Reading a point checks that the patches fit together.
    sheet(sheet.reach)
    sources = [parts.Stored(parts.read_information(tree, f"_{axis}"), tree, "") for axis in (0, 1)]
    diagnostics = saved_diagnostics(engine := str(attrs["engine"]), json.loads(attrs["diagnostics"]))
    axes = axes_of(pair, json.loads(attrs["places"]), sources, engine, int(attrs["seed"]), diagnostics)
    return Surface(pair, sheet, axes, NoModel(), float(attrs["log_insensitive"]))


def _first_draws(surface: Surface) -> xr.DataTree:
    for prior in surface.model.priors:
        with suppress(NoAnswerError, NotApplicableError):
            return surface.posterior(prior).draws(seed=surface.seed)
    return xr.DataTree()


def _prior_entry(surface: Surface, prior: Any, tree: xr.DataTree, group: str) -> str | list[str]:
    """The name of a joint prior, or the text of each parameter's."""
    if (chosen := surface.model.pair_prior(prior)).joint:
        return chosen.name
    each = enumerate(zip(surface.axes, chosen.each, strict=True))
    return [parts.prior_text(axis, own, tree, f"{group}_{number}") for number, (axis, own) in each]


def _read_entry(tree: xr.DataTree, entry: str | list[str]) -> Any:
    if isinstance(entry, str):
        return entry if entry.startswith(JOINT) else Joint(_unsaved(entry), label=entry)
    return tuple(parts.read_prior(tree, text) for text in entry)


def _unsaved(name: str) -> Callable[[Array, Array], Array]:
    def refuse(*_: Array) -> Array:
        raise NotApplicableError(f"the prior {name} was code, which a saved result does not hold. {ADVICE}Give a prior")

    return refuse


def _read_patches(group: Any) -> Patches:
    arrays = {name: np.array(group[name], dtype=float) for name in _DIMS if name != "scatter" or name in group}
    count = len(arrays["boxes"])
    arrays = {"scatter": np.zeros((count, NODES.size, NODES.size, 0)), **arrays, "is_rough": arrays["is_rough"] != 0}
    is_shaped = arrays["heights"].shape == (count, NODES.size, NODES.size) and arrays["boxes"].shape == (count, 2, 2)
    if not is_shaped or not (np.diff(arrays["boxes"]) > 0).all() or np.isnan(arrays["heights"]).any():
        raise ValueError("its surface is inconsistent")
    return Patches(**arrays)
