"""Draws hard models, and judges the library's limits against plain grids.

Exits with status 1 if any model is wrong or crashes, or if 1% or more are refused.
"""

import argparse
import secrets
import statistics
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

import numpy as np
from harness import table

# The package has this script's name, so its folder must come first.
sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from hard_models import KINDS, PAIR_KINDS, draw
from hard_models.judge import CPU_SECONDS, OUTCOMES, Verdict, judge
from hard_models.truth import TruthError

MOST_REFUSED = 0.01
ALL_KINDS = [*KINDS, *PAIR_KINDS]


def trial(seed, kind, options):
    case = draw(seed, kind)
    try:
        verdict = judge(case, case.truth(options.cache), options.seconds)
    except TruthError as error:
        verdict = Verdict("crashed", f"the generator found no truth: {error}")
    if verdict.outcome != "right":
        rerun = f"python benchmarks/hard_models.py --kind {case.kind} --seed {seed} --count 1"
        detail = " ".join(verdict.detail.split())
        print(f"{verdict.outcome} {case.name}, prior {case.prior}: {detail} | {rerun}", flush=True)
        if options.keep:
            options.keep.mkdir(parents=True, exist_ok=True)
            case.write(options.keep)
    return case.kind, verdict


def trials(options):
    kinds = options.kind or ALL_KINDS
    jobs = [(seed, kinds[seed % len(kinds)], options) for seed in range(options.seed, options.seed + options.count)]
    if options.workers == 1:
        return [trial(*job) for job in jobs]
    with ProcessPoolExecutor(options.workers) as pool:
        return [future.result() for future in as_completed([pool.submit(trial, *job) for job in jobs])]


def row(name, verdicts):
    counts, seconds = Counter(v.outcome for v in verdicts), [v.seconds for v in verdicts]
    pulls = [pull for verdict in verdicts for pull in verdict.pulls]
    rms = f"{np.sqrt(np.mean(np.square(pulls))):.3g}" if pulls else "-"
    return name, *(str(counts[outcome]) for outcome in OUTCOMES), statistics.median(seconds), max(seconds), rms


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seed", type=int, default=secrets.randbelow(10**9), help="the first model's; by default fresh"
    )
    parser.add_argument("--count", type=int, default=1000, help="the number of models, which take the kinds in turn")
    parser.add_argument("--kind", action="append", choices=ALL_KINDS, help="only this kind; it may be repeated")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--seconds", type=int, default=CPU_SECONDS, help="the CPU time after which a model has crashed")
    parser.add_argument("--cache", type=Path, metavar="DIR", help="where truths are kept between runs")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="where the inputs that failed are written")
    options = parser.parse_args()
    results, by_kind = trials(options), defaultdict(list)
    for kind, verdict in results:
        by_kind[kind].append(verdict)
    verdicts = [verdict for _, verdict in results]
    rows = [*(row(kind, by_kind[kind]) for kind in ALL_KINDS if kind in by_kind), row("all", verdicts)]
    header = ["Kind", *map(str.capitalize, OUTCOMES), "Median CPU s", "Worst CPU s", "RMS pull"]
    table(f"{options.count} hard models from seed {options.seed}", header, rows)
    counts = Counter(verdict.outcome for verdict in verdicts)
    return int(counts["wrong"] + counts["crashed"] > 0 or counts["refused"] >= MOST_REFUSED * len(verdicts))


if __name__ == "__main__":
    sys.exit(main())
