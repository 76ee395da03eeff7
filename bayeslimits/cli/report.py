"""The command `report`."""

from argparse import Namespace

from bayeslimits.cli.inputs import fitted, read
from bayeslimits.cli.outputs import emit
from bayeslimits.cli.streams import progress
from bayeslimits.reporting.figures import Look
from bayeslimits.reporting.render.terminal import facts
from bayeslimits.reporting.report.write import NOTE, PAGE, check_report, write_report
from bayeslimits.reporting.views.as_json import model_json
from bayeslimits.results.likelihood import Likelihood


def report(options: Namespace) -> None:
    look, found = Look(options.style, options.label), read(options.file, options)
    sections = {"skip": options.skip or (), "full": options.full or ()}
    check_report(options.out, found.model if isinstance(found, Likelihood) else found, **sections)
    likelihood, command = fitted(found, options), ["bayeslimits", *options.arguments]
    written = write_report(
        likelihood, options.out, **sections, nuisances=options.nuisance, look=look, command=command, progress=progress
    )
    lines = [
        ("Result", written.headline),
        *[("Warning", written.warning)] * bool(written.warning),
        ("Page", str(written.folder / PAGE)),
        ("Note", str(written.folder / NOTE)),
        *((f"No {key}", reason) for key, reason in written.missing.items()),
    ]
    content = {"folder": str(written.folder), "files": written.files, "missing": written.missing}
    summary = {"headline": written.headline, "warning": written.warning}
    emit(options, lambda: model_json(likelihood.model) | summary | content, lambda: [facts(lines)])
