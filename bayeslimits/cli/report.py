"""The command `report`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from bayeslimits.cli.inputs import adjusted, assumed, fit_options, fitted, model_in, read, with_labels
from bayeslimits.cli.pairs import figure_options, fitted_surface, has_two
from bayeslimits.cli.reading import as_typed, for_a_scan
from bayeslimits.cli.scan import exit_status, points_in, scanned
from bayeslimits.cli.show import show
from bayeslimits.cli.streams import progress
from bayeslimits.errors import InputError
from bayeslimits.reporting.look import Look
from bayeslimits.reporting.report.write import check_report, write_report
from bayeslimits.studies.scans.inputs import sound_models

_FOR_A_SCAN = ("method", "toys", "asimov", "no_expected", "save", "store", "no_store")


def report(options: Namespace) -> int:
    look, options.files = Look(options.style, options.label), [options.file, *options.files]
    sections: dict[str, Any] = {"skip": options.skip or (), "full": options.full or ()}
    shared: dict[str, Any] = {"look": look, "command": ["bayeslimits", *options.arguments], **sections}
    if _is_a_scan(options):
        return _of_a_scan(options, sections, shared)
    for name in (name for name in (*_FOR_A_SCAN, *{"threshold"} & options.given) if getattr(options, name)):
        raise InputError(f"--{name.replace('_', '-')} is for the report of a scan, and this input has one signal point")
    found = read(options.file, options)
    check_report(options.out, model_in(found), **sections)
    shared |= figure_options(options) | {"file": options.file, "file_options": as_typed(options)}
    subject: Any
    if options.blind or model_in(found).is_blind:
        model = adjusted(found, options)
        # A saved result holds its data.
        subject, shared = model if model.is_blind else model.blinded(), shared | fit_options(options)
    elif has_two(found, options):
        subject = fitted_surface(found, options, fit_options(options))
    else:
        subject = fitted(found, options)
    written = write_report(
        subject, options.out, nuisances=options.nuisance, assume=assumed(options), progress=progress, **shared
    )
    show(written, options, model=model_in(subject))
    return 0


def _is_a_scan(options: Namespace) -> bool:
    given = for_a_scan(options)
    if options.files[1:] or given.get("mass", [])[1:] or ("patchset" in given and "patch" not in given):
        return True
    # Only an analysis file can list points of its own.
    may_list = Path(options.file).suffix.lower() in (".yaml", ".yml") and "second_poi" not in options
    return may_list and len(points_in(options)) > 1


def _of_a_scan(options: Namespace, sections: dict[str, Any], shared: dict[str, Any]) -> int:
    points = sorted(points_in(options), key=lambda point: point.coordinates)
    if model := next(sound_models(points[:1]), None):
        check_report(options.out, model := with_labels(model, options), **sections)
    result = scanned(points, Namespace(**vars(options), scheduler=None))
    show(write_report(result, options.out, model=model, **shared), options)
    return exit_status(result)
