"""The command `report`."""

from argparse import Namespace

from bayeslimits.cli.inputs import fitted, model_in, read
from bayeslimits.cli.show import show
from bayeslimits.cli.streams import progress
from bayeslimits.reporting.look import Look
from bayeslimits.reporting.report.write import check_report, write_report


def report(options: Namespace) -> None:
    look, found = Look(options.style, options.label), read(options.file, options)
    sections = {"skip": options.skip or (), "full": options.full or ()}
    check_report(options.out, model_in(found), **sections)
    likelihood, command = fitted(found, options), ["bayeslimits", *options.arguments]
    written = write_report(
        likelihood, options.out, **sections, nuisances=options.nuisance, look=look, command=command, progress=progress
    )
    show(written, options, model=likelihood.model)
