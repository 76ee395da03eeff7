"""Seeded counting experiments with every kind of uncertainty that an analysis file can state."""

import numpy as np

import bayeslimits as bl


def random_experiment(seed, *, channels=3, unit=1.0, prefix="c", systematics=True):
    rng = np.random.default_rng(seed)
    made = []
    for number in range(channels):
        mean, signal = rng.uniform(1, 30), rng.uniform(0.5, 4) * unit
        sd = mean * rng.uniform(0.05, 0.3)
        kinds = bl.LogNormal(mean, sd), bl.Gamma(mean, sd), bl.Normal(mean, sd), bl.Sideband(int(3 * mean), 3.0), mean
        backgrounds = {"main": kinds[rng.integers(len(kinds))], "other": rng.uniform(0.1, 3)}
        made.append(bl.Channel(f"{prefix}{number}", int(rng.poisson(mean + 2)), signal, backgrounds))
    shared = [
        bl.Systematic("efficiency", {"*/signal": rng.uniform(0.03, 0.2)}),
        bl.Systematic("scale", {"*/other": (rng.uniform(0.7, 0.95), rng.uniform(1.1, 1.4)), "*/signal": -0.04}),
    ]
    return bl.Experiment(made, shared if systematics else ())
