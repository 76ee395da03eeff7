"""Times every feature, and the peers beside it. Prints the tables of docs/performance.md.

python benchmarks/run.py [--data FOLDER] [--root PYTHON] [--pyhf PYTHON] [--fresh SEED] [SECTION...]
"""

import argparse
import math
import os
import secrets
import statistics
import sys
import tempfile
from pathlib import Path

from frequentist import frequentist
from harness import measure, process, roostats, seconds_to, short, table
from inputs import model_named, two_nuisances
from large_studies import large_studies
from spectra import spectra
from two_parameters import two_parameters

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
COMMAND = Path(sys.executable).with_name("bayeslimits")
SAMPLING_SECONDS = 20
CARDS = (
    "realistic-counting-experiment",
    "datacard-4-abcd",
    "groupnuisA",
    "realistic-multi-channel",
    "hww4ch-1fb-B-mH140",
    "disappearing_tracks_500GeV_10cm",
    "comb_hww_cnt",
)
SHAPE_CARDS = (
    "three_regions/datacard_part3.txt@200",
    "three_regions/poisson_statistics.txt@200",
    "three_regions/three_regions.txt@200",
    "ttbar/templ_datacard_largeYields.txt",
    "hww130/comb_hww.txt",
    "htt_tt/125/htt_tt.txt@125",
    "mssm/template-analysis_shapeInterp.txt@200",
)
WORKSPACES = ("displaced_leptons", "sbottom_regionA", "3l_erjr_300_100", "ttbar_ljets", "compressed_ewkino")


def versus_peers(title, names, options, *, draws, all_peers, chains=2, reach=None):
    """Peers are scaled to 0.1%, or to our error where that is larger, and must agree with us to count.

    With `reach`, nutpie is handed a range of that many times the limit, and starts at the median.
    """
    gains = []

    def rows():
        for name in names:
            own = sorted((measure("ours", name, seed) for seed in range(3)), key=lambda r: r["fixed"])
            own = own[len(own) // 2]
            accuracy = max(1e-3, own["error"] / own["limit"])
            hints = [f"{reach * own['limit']:.2g}", own["median"]] if reach else []
            # The first run fills the peers' cache of compiled code, and tells how many draws fit in the time.
            trial = measure("by_nutpie", name, "diag", 10, 2, *hints)
            each = min(draws, int(SAMPLING_SECONDS * 20 / trial["sampling"] / chains))
            peers = [measure("by_nutpie", name, kind, each, chains, *hints) for kind in ("diag", "low_rank")]
            peers += [measure("by_pm_sample", name) if all_peers else None]
            peers += [roostats(options.root, "chain", model_named(name), own["limit"]) if all_peers else None]
            times = [peer and seconds_to(peer, accuracy) for peer in peers]
            agrees = [
                peer and abs(peer["limit"] - own["limit"]) < 4 * math.hypot(peer["error"], own["error"])
                for peer in peers
            ]
            best = min((time for time, right in zip(times, agrees, strict=True) if right), default=None)
            gains.append(best and best / own["fixed"])
            cells = [
                short(time) + " (wrong)" * bool(time and not right) for time, right in zip(times, agrees, strict=True)
            ]
            print(name, own, *peers, sep="\n  ", file=sys.stderr)
            ours = own["engine"], f"{own['error'] / own['limit']:.3%}", own["fixed"], own["megabytes"]
            yield Path(name).stem, str(own["nuisances"]), *ours, *cells[: 4 if all_peers else 2], gains[-1]

    peers = ["nutpie", "nutpie, low rank", *["pm.sample", "RooStats MCMC"] * all_peers]
    table(title, ["Model", "Nuisances", "Engine", "Error", "Seconds", "MB", *peers, "Gain"], rows())
    print(f"\nGeometric mean of the gains: {short(statistics.geometric_mean(filter(None, gains)))}")


def cards(options):
    versus_peers(
        "Datacards",
        [str(options.data / f"datacards/{name}.txt") for name in CARDS],
        options,
        draws=30_000,
        all_peers=True,
    )


def shapes(options):
    names = [str(options.data / "shapes" / name) for name in SHAPE_CARDS]
    versus_peers("Shape datacards", names, options, draws=10_000, all_peers=False, reach=10)


def workspaces(options):
    names = [str(options.data / f"pyhf/atlas_{name}.json") for name in WORKSPACES]
    names.append(str(options.data / "simplified/cms_sus_20_004.json"))
    versus_peers("Published likelihoods", names, options, draws=6000, all_peers=False, chains=8, reach=10)


def generated(options):
    kinds = "tangled:8", "tangled:60", "wide:20", "starved:30", "precise:100", "binned:100:40"
    names = [f"{kind}:{options.fresh}" for kind in kinds]
    versus_peers("Generated experiments", names, options, draws=20_000, all_peers=False, reach=10)


def one_channel(options):
    own = measure("one_channel")
    peer = roostats(options.root, "integrate", two_nuisances(), own["limit"])
    few, many = (measure("coverage_toys", toys) for toys in (10_000, 100_000))
    theirs = [peer and peer["first"], peer and peer["refit"], peer and peer["refit"]]
    ours = {"First fit": own["first"], "Refit with another count": own["refit"], "One coverage toy": 1 / many["rate"]}
    rows = (
        (task, mine, other, other and other / mine) for (task, mine), other in zip(ours.items(), theirs, strict=True)
    )
    table("One channel with two nuisances", ["Task", "Seconds", "RooStats BayesianCalculator", "Gain"], rows)
    print(f"\nLimits: {own['limit']:.5f} and {peer['limit']:.5f}" if peer else "")
    print(f"Peak memory for 10,000 and 100,000 toys: {few['megabytes']:.0f} and {many['megabytes']:.0f} MB")


def scaling(options):
    results = ((size, measure("ours", f"wide:{size}:{options.fresh}")) for size in (20, 200, 2000))
    rows = ((str(size), f"{r['error'] / r['limit']:.3%}", r["fixed"], r["megabytes"]) for size, r in results)
    table("Channels with a nuisance each, and three shared ones", ["Channels", "Error", "Seconds", "MB"], rows)
    sizes = "templates:1200:20", "templates:3600:60", "templates:12000:200", "binned:1200:20"
    results = ((size, measure("ours", f"{size}:{options.fresh}")) for size in sizes)
    rows = ((size, r["engine"], f"{r['error'] / r['limit']:.3%}", r["fixed"], r["megabytes"]) for size, r in results)
    table("Bins with an error each, and shared shapes", ["Model", "Engine", "Error", "Seconds", "MB"], rows)


def studies(options):
    small, large = (str(options.data / f"datacards/{name}.txt") for name in ("hww4ch-1fb-B-mH140", "comb_hww_cnt"))

    def rows():
        for name, tasks in ((large, ["priors"]), (small, ["expected", "impacts", "impacts with channels"])):
            found = measure("against_one_fit", name, *tasks)
            yield from ((task, Path(name).stem, found[task], f"{found[task] / found['fit']:.2f}") for task in tasks)

    table("Studies", ["Study", "Model", "Seconds", "In single fits"], rows())
    one, two = (measure("scan", small, workers)["wall"] for workers in (1, 2))
    print(f"\nA scan of 60 points: {one:.1f} s with one worker, {two:.1f} s with two, a gain of {one / two:.2f}")


def commands(options):
    koto, card = EXAMPLES / "koto.yaml", EXAMPLES / "datacard.txt"
    lines = [
        ["--help"],
        ["poisson", "--observed", "3", "--background", "1.2+-0.3"],
        ["run", card],
        ["run", koto],
        ["run", koto, "--save", "koto.nc", "--plot", "koto.pdf"],
        ["run", "koto.nc", "--prior", "jeffreys"],
        ["run", EXAMPLES / "workspace.json"],
        ["combine", EXAMPLES / "neutrino_troitsk.yaml", EXAMPLES / "katrin.yaml"],
        ["priors", koto],
        ["expected", card],
        ["impacts", card],
        ["coverage", koto, "--interval", "upper", "--true", "0:4e-9:5"],
        ["scan", EXAMPLES / "mass_scan.yaml", "--no-store"],
        ["report", koto, "--out", "report"],
    ]
    if options.data:
        lines += [
            [name, options.data / "datacards/comb_hww_cnt.txt"] for name in ("run", "priors", "expected", "impacts")
        ]
    baseline, _ = process(sys.executable, "-c", "import pymc, arviz_stats", repeats=9)

    def rows():
        yield '`python -c "import pymc, arviz_stats"`', baseline, "1.00"
        with tempfile.TemporaryDirectory() as folder:
            for line in lines:
                wall, _ = process(COMMAND, *line, folder=folder, repeats=3)
                yield (
                    f"`{' '.join(word.name if isinstance(word, Path) else word for word in line)}`",
                    wall,
                    f"{wall / baseline:.2f}",
                )

    table("Whole processes", ["Command", "Wall-clock seconds", "Against the imports"], rows())


def errors(options):
    cases = [(f"datacards/{name}.txt", 50) for name in CARDS[3:]]
    cases += [(f"pyhf/atlas_{name}.json", 10) for name in WORKSPACES]
    cases += [(f"simplified/cms_{name}.json", 10) for name in ("sus_20_004", "sus_20_004_gaussian")]
    cases += [("simplified/cms_note_2017_001.json", 50)]
    cases += [("pyhf/histfactory_example.json", 10), ("pyhf/stanhf_all_modifiers.json", 10)]

    def rows():
        for name, seeds in cases:
            r = measure("over_seeds", options.data / name, seeds)
            shares = (f"{r[key] / r['mean']:.3%}" for key in ("scatter", "error"))
            yield Path(name).stem, str(seeds), f"{r['mean']:.5g}", *shares, r["scatter"] / r["error"]

    table("Scatter over seeds", ["Model", "Seeds", "Mean limit", "Scatter", "Reported error", "Ratio"], rows())


def agreement(options):
    def rows():
        for path in sorted([*options.data.glob("datacards/*.txt"), *options.data.glob("datacards/benchmarks/*.txt")]):
            first, second = (measure("ours", path, 1995, engine) for engine in ("integrate", "nuts"))
            distance = (second["limit"] - first["limit"]) / math.hypot(first["error"], second["error"])
            yield path.stem, *(f"{r['limit']:.5g} ± {r['error']:.1g}" for r in (first, second)), f"{distance:+.1f}"

    table("The two engines on each card", ["Card", "integrate", "nuts", "Difference in errors"], rows())


def wild(options):
    found = [measure("against_prior_draws", f"starved:{(5, 12, 30, 60)[i % 4]}:{options.fresh + i}") for i in range(60)]

    def rows():
        for engine in ("integrate", "ensemble"):
            own = [r for r in found if r and r["engine"] == engine]
            worst, spread = max(abs(r["difference"]) for r in own), math.hypot(*(r["distance"] for r in own))
            yield engine, str(len(own)), f"{worst:.2%}", f"{spread / len(own) ** 0.5:.2f}"

    header = ["Engine", "Models", "Largest difference", "RMS difference in errors"]
    table("Searches with wild systematics, against plain Monte Carlo", header, rows())
    print(f"\nRefused: {found.count(None)}")


NEED_DATA = (frequentist, cards, shapes, workspaces, studies, errors, agreement)
SECTIONS = {
    own.__name__: own
    for own in (
        cards,
        shapes,
        workspaces,
        generated,
        spectra,
        two_parameters,
        frequentist,
        one_channel,
        scaling,
        studies,
        large_studies,
        commands,
        errors,
        agreement,
        wild,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"any of {', '.join(SECTIONS)}; by default all")
    parser.add_argument("--data", type=Path, default=os.environ.get("BAYESLIMITS_DATA"), help="the published inputs")
    parser.add_argument("--root", help="a Python that can import ROOT")
    parser.add_argument("--pyhf", help="a Python that can import pyhf, JAX and iminuit")
    parser.add_argument("--fresh", type=int, default=secrets.randbelow(10_000), help="the generated inputs' seed")
    given = parser.parse_args()
    for section in (SECTIONS[name] for name in given.sections or SECTIONS):
        if section in NEED_DATA and not given.data:
            print(f"\nSkipped {section.__name__}: it needs --data")
        else:
            section(given)
