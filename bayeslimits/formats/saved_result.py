"""Results as netCDF files. Opening one imports no PyMC and runs nothing from the file."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import xarray as xr

from bayeslimits.errors import InputError, NoAnswerError
from bayeslimits.formats.saved_parts import (
    FORMAT_VERSION,
    Stored,
    add_information,
    curve_dataset,
    prior_text,
    read_curve,
    read_information,
    read_prior,
    versions as versions,
    write,
)
from bayeslimits.formats.saved_surface import restored_surface
from bayeslimits.models.serialise import decode, encode
from bayeslimits.results.curve.piecewise import Product
from bayeslimits.results.diagnostics import saved_diagnostics
from bayeslimits.results.draws import variable_name
from bayeslimits.results.likelihood import Likelihood


def save_result(likelihood: Likelihood, path: str | Path) -> None:
    model = likelihood.model
    tree = _first_draws(likelihood)
    for number, factor in enumerate(likelihood.curve.factors):
        tree[f"curve_{number}"] = curve_dataset(factor)
    values = likelihood.grid()
    tree["likelihood"] = xr.Dataset({"log_likelihood": ("value", likelihood.log(values))}, {"value": values})
    add_information(tree, likelihood, model.landmarks())
    texts = [prior_text(likelihood, prior, tree, f"prior_{number}") for number, prior in enumerate(model.priors)]
    attrs = {name: getattr(likelihood, name) for name in ("centre", "width", "log_insensitive")}
    write(tree, likelihood, attrs | {"description": encode(replace(model, priors=tuple(texts)))}, path)


def open_result(path: str | Path) -> Any:
    """Open a result that `Likelihood.save` or `Surface.save` wrote. This needs no fit, and runs no code from the file.

    Parameters
    ----------
    path : str or Path
        The netCDF file.

    Returns
    -------
    Likelihood or Surface
        The saved curve or surface, ready for any prior.

    Raises
    ------
    InputError
        If the file is missing or damaged, or has a newer format.
    """
    if not Path(path).is_file():
        raise InputError(f"{path}: there is no such file")
    try:
        with xr.open_datatree(path, engine="h5netcdf") as opened:
            if "bayeslimits_format" not in opened.attrs:
                raise InputError("this netCDF file is not a bayeslimits result; make one with --save")
            if (found := opened.attrs["bayeslimits_format"]) != FORMAT_VERSION:
                raise InputError(f"the result has format {found}, and this version reads {FORMAT_VERSION}; upgrade")
            return (restored_surface if "second_description" in opened.attrs else _restored)(opened.load())
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (OSError, ValueError, LookupError, TypeError, RuntimeError) as error:
        raise InputError(f"{path}: the result is truncated, damaged or not netCDF ({error}); save it again") from None


def _first_draws(likelihood: Likelihood) -> xr.DataTree:
    for prior in likelihood.model.priors:
        with suppress(NoAnswerError):
            return likelihood.posterior(prior).draws(seed=likelihood.seed)
    return xr.DataTree()


def _restored(tree: xr.DataTree) -> Likelihood:
    attrs, model = tree.attrs, decode(tree.attrs["description"])

    factors = tuple(read_curve(tree[name]) for name in tree.children if name.startswith("curve_"))
    return Likelihood(
        replace(model, priors=tuple(read_prior(tree, text) for text in model.priors)),
        Product(factors) if len(factors) > 1 else factors[0],
        float(attrs["centre"]),
        float(attrs["width"]),
        float(attrs["log_insensitive"]),
        engine=str(attrs["engine"]),
        seed=int(attrs["seed"]),
        diagnostics=saved_diagnostics(str(attrs["engine"]), json.loads(attrs["diagnostics"])),
        joint_source=Stored(read_information(tree), tree, variable_name(model.parameter.name)),
    )
