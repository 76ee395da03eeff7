"""Priors that are read from a file: `table:FILE.csv` and `result:FILE.nc`."""

from pathlib import Path

from bayeslimits.errors import located
from bayeslimits.formats.curve_table import read_columns
from bayeslimits.models.parameter import Parameter
from bayeslimits.priors import Prior, Tabulated
from bayeslimits.priors.parsing import as_prior


def resolve_prior(text: str, folder: Path, parameter: Parameter) -> str | Prior:
    """The prior that a file holds; any other text is checked and returned as it is."""
    family, _, name = (part.strip() for part in text.partition(":"))
    if family == "table":
        points, densities = read_columns(folder / name)
        with located(name):
            return Tabulated(tuple(points), tuple(densities))
    if family == "result":
        from bayeslimits.formats.saved_result import open_result

        earlier = open_result(folder / name)
        with located(name):
            earlier.model.canonical()  # refuses a result with two parameters
            parameter.require_same_unit(earlier.parameter)
            return earlier.posterior().as_prior(text)
    as_prior(text, parameter.variables, parameter.name)
    return text
