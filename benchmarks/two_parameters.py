"""The cost of a surface in curves, and the accuracy of its 95% region."""

import tempfile
import time
from pathlib import Path

import numpy as np
from harness import table

SEEDS = 4


def datacard(nuisances, seed=0):
    """Two signals of different shapes over 20 channels, with lnN systematics that each touch about a third of them."""
    rng, places = np.random.default_rng(seed), np.linspace(0, 1, 20)
    rates = np.array([6 * np.exp(-3 * places), 4 * np.exp(-3 * (1 - places)), 60 * np.exp(-2 * places)]).T
    names = [f"c{i}" for i in range(len(places))]
    rows = [
        ["bin", *names],
        ["observation", *rng.poisson(rates.sum(axis=1))],
        ["bin", *np.repeat(names, 3)],
        ["process", *["first", "second", "background"] * len(names)],
        ["process", *[-1, 0, 1] * len(names)],
        ["rate", *rates.ravel().round(4)],
    ]
    for number in range(nuisances):
        touched = (rng.random((len(names), 1)) < 1 / 3) & (np.arange(3) == min(number % 6, 2))
        rows.append([f"s{number}", "lnN", *np.where(touched.ravel(), f"{rng.uniform(1.01, 1.1):.3f}", "-")])
    return "\n".join(["imax *", "jmax *", "kmax *", *(" ".join(map(str, row)) for row in rows)]) + "\n"


def _timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def _row(nuisances):
    import bayeslimits as bl

    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "card.txt")).write_text(datacard(nuisances))
        one, two = (bl.load(path, poi=poi, strengths={"*/first": "a", "*/second": "b"}) for poi in ("a", ["a", "b"]))
    bl.fit(one)
    curves = [_timed(lambda s=s: bl.fit(one, seed=s).posterior().upper_limit())[1] for s in range(SEEDS)]
    found = [_timed(lambda s=s: bl.fit(two, seed=s).posterior().region(0.95)) for s in range(SEEDS)]
    curve, surface = np.median(curves), np.median([seconds for _, seconds in found])
    areas, errors = np.array([(region.area, region.area_error) for region, _ in found]).T
    shares = (f"{100 * share / areas.mean():.2g}%" for share in (errors.max(), areas.std(ddof=1)))
    return str(nuisances), curve, surface, surface / curve, *shares


def two_parameters(_=None, sizes=(5, 50, 150)):
    """The curve is that of one signal strength, with the other integrated out."""
    header = [
        "Nuisances",
        "Curve, CPU s",
        "Surface, CPU s",
        "In curves",
        "Stated error of the area",
        "Scatter over seeds",
    ]
    table("A surface of two parameters, and its 95% region", header, map(_row, sizes))


if __name__ == "__main__":
    two_parameters()
