"""What the studies of large models cost, in single fits of the same model."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import table
from inputs import binned_workspace, model_named
from threadpoolctl import threadpool_limits

import bayeslimits as bl
from bayeslimits.parallel.tasks import using_cores

PUBLISHED = (
    "shapes/hww130/comb_hww.txt",
    "shapes/three_regions/three_regions.txt@200",
    "pyhf/atlas_sbottom_regionA.json",
)
GENERATED = "starved:30", "binned:100:40"
POINTS = 4


def _timed(work):
    start = time.process_time()
    with using_cores(1), threadpool_limits(1):
        return work(), time.process_time() - start


def _row(title, name):
    model = model_named(name)
    likelihood, fit = _timed(lambda: bl.fit(model, levels=[0.95]))
    (bands,), expected = _timed(lambda: bl.studies.expected_limits(model, levels=[0.95]))
    impacts = _timed(lambda: bl.studies.impacts(likelihood))[1]
    with tempfile.TemporaryDirectory() as folder:
        written, report = _timed(lambda: bl.reporting.write_report(likelihood, Path(folder, "report")))
    errors = 100 * np.divide(bands.errors, bands.expected)
    span, missing = f"{errors.min():.2g}% to {errors.max():.2g}%", ", ".join(written.missing) or "none"
    return title, fit, expected / fit, span, impacts / fit, 1 + report / fit, missing


def _scan_row(seed):
    """The points differ only in the place of the signal's peak."""
    workspace = binned_workspace(100, 40, np.random.default_rng(seed))
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"point_{point}.json") for point in range(POINTS)]
        for path in paths:
            for channel in workspace["channels"]:
                channel["samples"][0]["data"] = np.roll(channel["samples"][0]["data"], 1).tolist()
            path.write_text(json.dumps(workspace))
        models = {100.0 + point: bl.load(path) for point, path in enumerate(paths)}
    # The single fits come first, so the scan finds their graphs built, and its figure is a little flattered.
    fits = _timed(lambda: [bl.fit(model, levels=[0.95]) for model in models.values()])[1]
    scan = _timed(lambda: bl.studies.scan(models, expected=False))[1]
    return f"binned:100:40:{seed}", str(POINTS), fits / POINTS, scan / fits


def large_studies(given):
    """A report's cost includes its fit, and drawing its figures, which takes some seconds for any model."""
    bl.fit(model_named("binned:20:10:0"))  # so that no imports are timed
    names = {Path(name.partition("@")[0]).stem: str(given.data / name) for name in PUBLISHED if given.data}
    names |= {name: name for name in (f"{kind}:{given.fresh}" for kind in GENERATED)}
    header = ["Model", "Fit, CPU s", "Expected", "Errors of the bands", "Impacts", "Report", "Sections left out"]
    table("Studies of large models, in fits", header, (_row(*pair) for pair in names.items()))
    header = ["Model", "Points", "Fit, CPU s", "Each point, in fits"]
    table("The observed limits of a scan", header, [_scan_row(given.fresh)])
