"""The command `scan`."""

import os
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bayeslimits import studies
from bayeslimits.cli.inputs import assumed, fit_options, number, range_of, with_labels, workers
from bayeslimits.cli.reading import for_a_scan
from bayeslimits.cli.show import show
from bayeslimits.cli.streams import progress
from bayeslimits.errors import InputError, located
from bayeslimits.formats import Point, load_points
from bayeslimits.formats.prior_files import resolve_prior
from bayeslimits.studies.scans.inputs import sound_models
from bayeslimits.studies.scans.store import Store


def scan(options: Namespace) -> int:
    """The results are printed even if some points failed, but the exit status is then 2 or 3."""
    result = scanned(points_in(options), options)
    show(result, options)
    return exit_status(result)


def points_in(options: Namespace) -> Sequence[Point]:
    return load_points(options.files, blind=options.blind, **for_a_scan(options))


def scanned(points: Sequence[Point], options: Namespace) -> studies.Scan:
    if options.labels is not None:
        from bayeslimits.formats.labels_file import read_labels

        # A faulty file is found before the long work.
        read_labels(options.labels)
    with located("--range"):
        ends = range_of(options) if options.range else None
    result = studies.scan(
        points,
        method=options.method or "bayes",
        prior=_prior(options, points),
        level=_single(options, "cl"),
        parameter_range=ends,
        threshold=number(options, "threshold"),
        expected=not options.no_expected,
        toys=options.toys,
        asimov=options.asimov,
        assume=assumed(options),
        blind=options.blind,
        store=_store(options),
        workers=workers(options),
        progress=progress,
        **fit_options(options),
    )
    result = with_labels(result, options)
    if options.save:
        result.save(options.save)
    return result


def exit_status(result: studies.Scan) -> int:
    """Report any failed points."""
    for point in result.failed:
        progress(f"{point.status} at {point.name}: {point.reason}")
    if any(point.status == "bad input" for point in result.failed):
        return 2
    return 3 if result.failed else 0


def _single(options: Namespace, name: str) -> str | None:
    if len(given := getattr(options, name) or [None]) > 1:
        raise InputError(f"a scan takes one --{name}; run it once for each")
    return given[0]


def _prior(options: Namespace, points: Sequence[Point]) -> Any:
    """A prior's file is read here, since a worker may not have it."""
    if (text := _single(options, "prior")) is None or (model := next(sound_models(points), None)) is None:
        return text
    return resolve_prior(text, Path(), model.parameter)


def _store(options: Namespace) -> Path | None:
    if options.no_store:
        return None
    if options.store is not None:
        return Path(options.store)
    try:
        return Store(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "bayeslimits", "scans")).folder
    except (InputError, RuntimeError) as error:
        progress(f"{error}. This scan cannot be resumed; name a folder with --store")
        return None
