"""Models for the benchmark: files, and generated experiments that nothing was tuned on."""

import numpy as np

import bayeslimits as bl


def model_named(name):
    """A path, `wide:CHANNELS:SEED` or `tangled:NUISANCES:SEED`."""
    kind, *numbers = name.split(":")
    if kind in GENERATORS:
        return GENERATORS[kind](int(numbers[0]), np.random.default_rng(int(numbers[1])))
    return bl.load(name)


def wide(count, rng):
    """Channels with an uncertain background each, and three shared systematics."""
    means, widths = 10 ** rng.uniform(0, 2.5, count), rng.uniform(0.05, 0.3, count)
    signals = rng.uniform(0, 3, count) * np.sqrt(means / count)
    counts = rng.poisson(means * np.exp(widths * rng.normal(size=count)))
    channels = [
        bl.Channel(f"c{i}", int(n), s, {"b": bl.LogNormal(b, b * width)})
        for i, (n, s, b, width) in enumerate(zip(counts, signals, means, widths, strict=True))
    ]
    sizes = {"luminosity": {"*/*": 0.02}, "efficiency": {"*/signal": 0.1}, "scale": {"*1/b": (0.9, 1.15)}}
    return bl.Experiment(channels, [bl.Systematic(*entry) for entry in sizes.items()])


def tangled(count, rng):
    """Six channels of four backgrounds, with asymmetric systematics that each touch a third of the samples."""
    channels, paths = [], []
    for i in range(6):
        backgrounds = {f"b{j}": 10 ** rng.uniform(-0.5, 1.3) for j in range(4)}
        channels.append(
            bl.Channel(f"c{i}", int(rng.poisson(sum(backgrounds.values()))), rng.uniform(0.5, 4), backgrounds)
        )
        paths += [f"c{i}/{name}" for name in ("signal", *backgrounds)]
    systematics = []
    for i in range(count):
        touched, sizes = rng.choice(paths, 10, replace=False), rng.normal(0, 0.4 / count**0.5, 10)
        factors = np.exp(sizes[:, None] * np.column_stack([-rng.uniform(0.6, 1.4, 10), np.ones(10)]))
        systematics.append(
            bl.Systematic(f"s{i}", {str(p): tuple(pair) for p, pair in zip(touched, factors.tolist(), strict=True)})
        )
    return bl.Experiment(channels, systematics)


def two_nuisances(observed=3):
    return bl.Poisson(observed, bl.LogNormal(3.0, 0.9), bl.LogNormal(1.0, 0.2))


GENERATORS = {"wide": wide, "tangled": tangled}
