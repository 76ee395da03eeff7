"""pyhf's own CLs limit with its bands. It imports nothing of ours, so that it can run in an environment with JAX.

    python pyhf_limits.py WORKSPACE BACKEND OPTIMIZER LOW HIGH MOST_SECONDS

pyhf is told a narrow bracket that holds all six limits, skips its schema checks, and aims at only 0.1%.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

# JAX's idle threads would count as CPU time. They are started by the import, one for each core that it may use.
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

import pyhf


def in_plain_numbers(*arguments, **options):
    """The scan of pyhf 0.7.6 keeps its results in a dict, which JAX's arrays cannot be the keys of."""
    observed, expected = pyhf.infer.hypotest(*arguments, **options)
    return float(observed), [float(each) for each in expected]


def main(path, backend, optimizer, low, high, most_seconds):
    pyhf.set_backend(backend, pyhf.optimize.minuit_optimizer(strategy=0) if optimizer == "minuit" else optimizer)
    pyhf.infer.intervals.upper_limits.hypotest = in_plain_numbers
    # Much is imported on first use, so another, small model goes first.
    in_plain_numbers(1.0, [5, 25], pyhf.simplemodels.uncorrelated_background([1], [5], [1]), return_expected_set=True)

    def give_up(*_):
        print(json.dumps({"seconds": float(most_seconds), "limits": []}), flush=True)
        os._exit(0)

    signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, float(most_seconds))
    start = time.process_time()
    workspace = pyhf.Workspace(json.loads(Path(path).read_text(encoding="utf-8")), validate=False)
    model = workspace.model(validate=False)
    bounds, starts = model.config.suggested_bounds(), model.config.suggested_init()
    bounds[model.config.poi_index] = 0.0, max(bounds[model.config.poi_index][1], 2 * float(high))
    observed, expected = pyhf.infer.intervals.upper_limits.toms748_scan(
        workspace.data(model),
        model,
        float(low),
        float(high),
        atol=1e-12,
        rtol=1e-3,
        par_bounds=bounds,
        init_pars=starts,
    )
    seconds = time.process_time() - start
    signal.setitimer(signal.ITIMER_PROF, 0)
    print(json.dumps({"seconds": seconds, "limits": [float(observed), *map(float, expected)]}))


if __name__ == "__main__":
    main(*sys.argv[1:])
