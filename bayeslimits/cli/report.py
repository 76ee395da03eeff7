"""The command `report`."""

from argparse import Namespace
from typing import Any

from bayeslimits.cli.inputs import fit_options, fitted, model_in, read
from bayeslimits.cli.pairs import figure_options, fitted_surface, has_two
from bayeslimits.cli.reading import as_typed
from bayeslimits.cli.show import show
from bayeslimits.cli.streams import progress
from bayeslimits.reporting.look import Look
from bayeslimits.reporting.report.write import check_report, write_report


def report(options: Namespace) -> None:
    look, found = Look(options.style, options.label), read(options.file, options)
    sections = {"skip": options.skip or (), "full": options.full or ()}
    check_report(options.out, model_in(found), **sections)
    drawn = figure_options(options)
    likelihood = (
        fitted_surface(found, options, fit_options(options)) if has_two(found, options) else fitted(found, options)
    )
    typed: dict[str, Any] = {"command": ["bayeslimits", *options.arguments], "file_options": as_typed(options)}
    written = write_report(
        likelihood,
        options.out,
        skip=sections["skip"],
        full=sections["full"],
        nuisances=options.nuisance,
        look=look,
        **drawn,
        **typed,
        progress=progress,
    )
    show(written, options, model=likelihood.model)
