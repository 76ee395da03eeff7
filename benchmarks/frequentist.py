"""Asymptotic CLs with its bands: on the shape cards, and beside pyhf on the workspaces.

As a script it makes one measurement, in CPU seconds after the imports, and includes reading the file.
"""

import json
import subprocess
import sys
import time

from harness import ENVIRONMENT, HERE, measured_by, table
from inputs import model_named

CARDS = (
    "simple/simple-shapes-TH1.txt",
    "simple/simple-shapes-df.txt",
    "tutorial/datacard-2-template-analysis.txt@200",
    "three_regions/datacard_part3.txt@200",
    "three_regions/edited.txt@200",
    "three_regions/logarithmic.txt@200",
    "three_regions/poisson_statistics.txt@200",
    "three_regions/three_regions.txt@200",
    "hww130/comb_hww.txt",
    "htt_tt/125/htt_tt.txt@125",
    "mssm/template-analysis_shapeInterp.txt@200",
    "ttbar/templ_datacard_largeYields.txt",
)
"""Every shape card that has a signal and is made of histograms."""
_SMALL, _LARGE = [("numpy", "scipy"), ("numpy", "minuit")], [("jax", "scipy")]
WORKSPACES = {
    "histfactory_example": _SMALL,
    "atlas_displaced_leptons": _SMALL,
    "stanhf_all_modifiers": _LARGE,
    "atlas_sbottom_regionA": _LARGE,
    "atlas_3l_erjr_300_100": [("jax", "minuit")],
    "atlas_compressed_ewkino": _LARGE,
    "atlas_ttbar_ljets": _LARGE,
}
"""Every workspace that has a signal, with the settings of pyhf that are tried.

NumPy is the quickest for a small model, where JAX spends its time compiling. With SciPy, the fits of 3l_erjr fail
without a word, and CLs comes out as 1. On ttbar_ljets Minuit raises an error. SciPy does so on some machines, and on
others gets only the observed limit right, so a time there is that of wrong bands.
"""
PATIENCE = 12
"""pyhf is stopped once it has taken this many times as long as we do, and at least `LEAST_WAIT` seconds."""
LEAST_WAIT = 15


def frequentist(options):
    def cards():
        for name in CARDS:
            own = measured_by(__file__, options.data / "shapes" / name)
            yield name.partition("@")[0], str(own["nuisances"]), f"{own['limits'][0]:.4f}", own["seconds"]

    def workspaces():
        for name, settings in WORKSPACES.items():
            own = measured_by(__file__, path := options.data / f"pyhf/{name}.json")
            wait = max(PATIENCE * own["seconds"], LEAST_WAIT)
            peers = {pair: by_pyhf(options.pyhf, path, *pair, own["limits"], wait) for pair in settings}
            if not (peers := {key: found for key, found in peers.items() if found}):
                yield name, own["seconds"], "failed", "-", "-", "-"
                continue
            best = min(peers, key=lambda key: peers[key]["seconds"])
            seconds, limits = peers[best]["seconds"], peers[best]["limits"]
            apart = max((abs(a / b - 1) for a, b in zip(limits, own["limits"], strict=False)), default=None)
            over = "" if limits else "over "
            gain = f"{over}{seconds / own['seconds']:.0f}"
            yield (
                name,
                own["seconds"],
                f"{over}{seconds:.2g}",
                " and ".join(best),
                gain,
                f"{apart:.2%}" if limits else "-",
            )

    table("Asymptotic CLs on shape cards", ["Card", "Nuisances", "95% limit", "Seconds"], cards())
    header = ["Workspace", "Ours, s", "pyhf, s", "Its best settings", "Gain", "Largest difference"]
    table("Asymptotic CLs with its bands, beside pyhf", header, workspaces())


def by_pyhf(python, path, backend, optimizer, limits, wait):
    """pyhf's seconds and limits, without limits if it used up `wait` CPU seconds, or None if it failed."""
    arguments = path, backend, optimizer, 0.9 * min(limits), 1.1 * max(limits), wait
    command = [python or sys.executable, HERE / "pyhf_limits.py", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=ENVIRONMENT, check=False)
    if done.returncode:
        print(f"pyhf with {backend} and {optimizer} failed: {done.stderr.splitlines()[-1:]}", file=sys.stderr)
        return None
    return json.loads(done.stdout.splitlines()[-1])


def ours(name):
    import gc

    import uproot  # noqa: F401

    import bayeslimits as bl
    from bayeslimits.validation import classical

    # Much is imported on first use, so other, small models go first.
    for example in ("workspace.json", "datacard.txt"):
        classical(bl.load(HERE.parent / "examples" / example), "asymptotic-cls", 0.95)
    gc.freeze()
    start = time.process_time()
    (row,) = classical(model := model_named(name), "asymptotic-cls", 0.95)
    seconds = time.process_time() - start
    return {"seconds": seconds, "limits": [row.upper_limit, *row.expected], "nuisances": len(model.floating)}


if __name__ == "__main__":
    print(json.dumps(ours(sys.argv[1])))
