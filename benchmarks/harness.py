"""Runs measurements in fresh processes, and prints Markdown tables."""

import json
import math
import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).parent
# Both sides get one BLAS thread, and whichever kernels BLAS itself picks for this processor.
ENVIRONMENT = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS")} | {
    "OPENBLAS_NUM_THREADS": "1"
}


def _last_line(command, given=None):
    done = subprocess.run(command, input=given, capture_output=True, text=True, env=ENVIRONMENT, check=False)
    if done.returncode:
        print(f"failed: {' '.join(map(str, command))}\n{done.stderr[-400:]}", file=sys.stderr)
        return None
    return json.loads(done.stdout.splitlines()[-1])


def measured_by(script, *arguments):
    return _last_line([sys.executable, script, *map(str, arguments)])


def measure(*arguments):
    return measured_by(HERE / "measure.py", *arguments)


def roostats(root_python, method, model, limit):
    """None without ROOT, or for a model with more than symmetric lognormal and gamma factors."""
    from bayeslimits.models.constraints import LogNormal, Normal, Sideband
    from bayeslimits.models.counting.effects import LogScale, Scale

    model = model.canonical()
    stated = {nuisance.name: nuisance.constraint for nuisance in model.floating}
    if (
        not root_python
        or model.derived
        or not all(isinstance(c, LogNormal | Normal | Sideband) for c in stated.values())
    ):
        return None
    index = {name: i for i, name in enumerate(stated)}
    samples = [vars(sample) | {"factors": [], "exponents": {}} for sample in model.samples]
    for effect in (effect for effect in model.effects if effect.source in stated):
        own = stated[effect.source]
        for row, sample in enumerate(samples[position] for position in effect.samples):
            if isinstance(effect, LogScale) and math.isclose(effect.up[row] * effect.down[row], 1):
                sample["exponents"][index[effect.source]] = math.log(effect.up[row])
            elif isinstance(effect, Scale) and isinstance(own, LogNormal):
                sample["exponents"][index[effect.source]] = own.log_sd
                sample["nominal"] *= math.exp(own.log_mean)
            elif isinstance(effect, Scale) and isinstance(own, Sideband):
                sample["factors"].append(index[effect.source])
                sample["nominal"] /= own.tau
            else:
                return None
    spec = {
        "upper": float(f"{4 * limit:.2g}"),
        "observed": model.require_counts(),
        "nuisances": [{"shape": own.shape} if isinstance(own, Sideband) else {} for own in stated.values()],
        "samples": [sample for sample in samples if sample["nominal"]],
    }
    return _last_line([root_python, HERE / "roostats.py", method], json.dumps(spec))


def process(*command, repeats=5, folder=None):
    """Median wall-clock seconds, and CPU seconds, of a whole process."""
    walls, cpus = [], []
    for _ in range(repeats):
        start, before = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(list(map(str, command)), capture_output=True, check=True, cwd=folder)
        walls.append(time.perf_counter() - start)
        cpus.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    return statistics.median(walls), statistics.median(cpus)


def seconds_to(result, relative_error):
    """A sampler's time to an error, which falls as the root of its sampling time."""
    return result["fixed"] + result["sampling"] * (result["error"] / result["limit"] / relative_error) ** 2


def short(number):
    return "-" if number is None else f"{float(f'{number:.2g}'):,g}"


def table(title, header, rows):
    """Prints each row as it comes."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{' --- |' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(cell if isinstance(cell, str) else short(cell) for cell in row)} |", flush=True)
