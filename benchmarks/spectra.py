"""The section on spectra. As a script, `spectra.py NAME ARGUMENT...` makes one measurement and prints JSON."""

import json
import math
import resource
import sys

from harness import measure, measured_by, seconds_to, table

_DRAWS, _TOYS = 40_000, 1000
_EVENTS = (100, 1000, 10_000, 100_000)
_PARTITIONS = (10, 100, 1000, 10_000)


def spectra(options):
    if options.data:
        _gerda(options.data / "spectra" / "gerda.yaml")
    found = [measured_by(__file__, "with_events", number, options.fresh) for number in _EVENTS]
    rows = [(f"{n:,}", r["seconds"], r["megabytes"], f"{r['error']:.3%}") for n, r in zip(_EVENTS, found, strict=True)]
    header = ["CPU seconds", "MB beyond the imports", "Error of the limit"]
    table("A peak on a falling spectrum, with four nuisances", ["Events", *header], rows)
    power = math.log10(found[-1]["seconds"] / found[-2]["seconds"])
    print(f"\nOver the last step, the time grows as the events to the power {power:.2f}.")
    found = [measured_by(__file__, "with_partitions", number, options.fresh) for number in _PARTITIONS]
    rows = [
        (f"{n:,}", r["seconds"], r["megabytes"], f"{r['error']:.3%}") for n, r in zip(_PARTITIONS, found, strict=True)
    ]
    table("Ten events, and three nuisances in each partition", ["Partitions", *header], rows)


def _gerda(path):
    """nutpie gets our own PyMC model, which already leaves out the nuisances of the empty partitions."""
    own = sorted((measure("ours", path, seed) for seed in range(3)), key=lambda r: r["fixed"])[1]
    # The first run fills nutpie's cache of compiled code.
    measure("by_nutpie", path, "diag", 10)
    peer, toys = measure("by_nutpie", path, "diag", _DRAWS), measured_by(__file__, "with_toys", path, _TOYS)
    needed = seconds_to(peer, max(1e-3, own["error"] / own["limit"]))
    rows = [
        ("bayeslimits", f"{own['limit']:.4f} ± {own['error']:.4f}", own["fixed"], 1),
        ("nutpie, scaled to 0.1%", f"{peer['limit']:.2f} ± {peer['error']:.2f}", needed, needed / own["fixed"]),
        (
            f"Expected limits from {_TOYS:,} toys",
            f"{toys['median']:.2f}",
            toys["seconds"],
            toys["seconds"] / own["fixed"],
        ),
    ]
    table("GERDA", ["", "95% limit on the rate", "CPU seconds", "In fits"], rows)


def _fitted(build):
    from measure import LEVEL, bl, timed

    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    seconds, (limit, error) = timed(lambda: bl.fit(build(), levels=[LEVEL]).posterior().limit(LEVEL))
    megabytes = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    return {"seconds": seconds, "megabytes": megabytes, "error": error / limit}


def with_events(number, seed):
    from measure import bl, np

    events = np.random.default_rng(int(seed)).exponential(60, 2 * int(number))
    peak = bl.Component("mu * efficiency", {"gaussian": {"mean": "position", "sigma": 1}})
    falling = {"continuum": bl.Component("b", {"exponential": {"slope": "slope"}})}
    nuisances = {"efficiency": bl.LogNormal(1, 0.1), "position": bl.Normal(50, 0.2)}
    nuisances |= {"b": bl.Uniform(0, 3 * int(number)), "slope": bl.Uniform(-0.1, 0.1)}
    return _fitted(
        lambda: bl.Spectra([bl.Spectrum("a", (0, 100), events[events < 100][: int(number)], peak, falling)], nuisances)
    )


def with_partitions(number, seed):
    from measure import bl, np

    rng, names = np.random.default_rng(int(seed)), [f"p{i}" for i in range(int(number))]
    parts = {"partitions": {"partition": names, "share": rng.dirichlet(np.full(len(names), 5))}}
    parts["event_partitions"] = rng.choice(names, 10)
    parts["nuisances"] = {"shift": bl.Normal(0, 0.2), "width": bl.Normal(1, 0.05), "efficiency": bl.Normal(1, 0.1)}
    peak = bl.Component("mu * share * efficiency", {"gaussian": {"mean": "50 + shift", "sigma": "width"}})
    spectrum = bl.Spectrum("a", (0, 100), rng.uniform(0, 100, 10), peak, {"b": bl.Component("b * share")}, **parts)
    return _fitted(lambda: bl.Spectra([spectrum], {"b": bl.Uniform(0, 100)}))


def with_toys(path, toys):
    from measure import LEVEL, bl, studies, timed

    model, options = bl.load(path), {"priors": ["flat"], "levels": [LEVEL], "toys": int(toys), "workers": 1}
    seconds, (found,) = timed(lambda: studies.expected_limits(model, **options))
    return {"seconds": seconds, "median": found.median}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
