"""Models for the benchmark: files, and generated experiments that nothing was tuned on."""

import json
import tempfile
from itertools import product
from pathlib import Path

import numpy as np

import bayeslimits as bl
from bayeslimits.models.counting.data import Sample
from bayeslimits.models.counting.description import Counting
from bayeslimits.models.counting.effects import LogScale, Shift
from bayeslimits.models.structure import Bin, Nuisance


def model_named(name):
    """A path, `PATH@MASS`, or a generator with its sizes and a seed, as in `binned:BINS:SHAPES:SEED`."""
    kind, *numbers = name.split(":")
    if kind in GENERATORS:
        return GENERATORS[kind](*map(int, numbers[:-1]), np.random.default_rng(int(numbers[-1])))
    path, _, mass = name.partition("@")
    return bl.load(path, mass=float(mass) if mass else None)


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


def _workspace(means, samples, effects, rng):
    nuisances = tuple(Nuisance(name, bl.Normal(0, 1)) for name in dict.fromkeys(effect.source for effect in effects))
    counts = rng.poisson(np.bincount([sample.bin for sample in samples], means))
    bins = tuple(Bin(f"c{i}", float(count)) for i, count in enumerate(counts))
    parts = {"bins": bins, "samples": tuple(samples), "nuisances": nuisances, "effects": tuple(effects)}
    return Counting(parameter=bl.Parameter(), **parts)


def _normsys(name, samples, down, up):
    return LogScale(name, samples, *((float(np.exp(log)),) * len(samples) for log in (down, up)), "histfactory")


def precise(count, rng):
    """A measurement in three histograms of up to a million events a bin, with asymmetric systematics."""
    samples, groups, effects, x = [], [], [], np.linspace(-1, 1, 8)
    for channel in range(3):
        for j, total in enumerate(10 ** rng.uniform(4.5, 6) * rng.dirichlet([3, 2, 1, 1])):
            shape = np.exp(rng.normal(0, 0.7) * x + rng.normal(0, 0.5) * x**2)
            groups.append(list(range(len(samples), len(samples) + 8)))
            samples += [Sample(8 * channel + i, f"p{j}", y, not j) for i, y in enumerate(total * shape / shape.mean())]
    means = np.array([sample.nominal for sample in samples])
    nominal = means.copy()
    for i in range(count):
        size, true = 0.03 * rng.lognormal(-1, 1), rng.normal()
        for group in (group for group in groups if rng.random() < 0.5):
            logs = size * rng.normal() * np.array([-rng.normal(1, 0.3), 1])
            shifts = np.outer([-rng.normal(1, 0.3), 1], nominal[group] * size * rng.normal(0, 0.5) * x)
            effects += [_normsys(f"n{i}", tuple(group), *logs), Shift(f"n{i}", tuple(group), *map(tuple, shifts))]
            means[group] = (means[group] + abs(true) * shifts[int(true > 0)]) * np.exp(abs(true) * logs[int(true > 0)])
    return _workspace(means, samples, effects, rng)


def starved(count, rng):
    """A search whose smallest backgrounds have the wild variations that too few simulated events give."""
    samples, effects = [], []
    for i, total in enumerate(10 ** rng.uniform(0, 1.8, rng.integers(2, 7))):
        samples.append(Sample(i, "signal", total**0.5 * 10 ** rng.uniform(-0.7, 0.3), signal=True))
        samples += [Sample(i, f"b{j}", y + 0.01) for j, y in enumerate(total * rng.dirichlet([4, 1, 0.3, 0.15]))]
    for i, (position, sample) in product(range(count), enumerate(samples)):
        if rng.random() < 1.5 / count**0.5:
            is_wild = sample.nominal < 0.5 and not sample.signal
            size = (0.1 if sample.signal else 0.25) * rng.lognormal(*((0.7, 1.1) if is_wild else (-0.3, 0.5)))
            logs = np.clip(size / count**0.25 * rng.normal() * np.array([-rng.normal(1, 0.6), 1]), -4, 2.5)
            if sample.signal or rng.random() < 0.75:
                effects.append(_normsys(f"n{i}", (position,), *logs))
            else:
                effects.append(Shift(f"n{i}", (position,), *((sample.nominal * max(log, -1),) for log in logs)))
    return _workspace([sample.nominal * (not sample.signal) for sample in samples], samples, effects, rng)


def binned_workspace(bins, shapes, rng):
    """A pyhf workspace with an error in each bin, lopsided shape and rate systematics, and a free factor."""
    x, sizes, channels, observations = np.linspace(0, 1, bins // 4), rng.lognormal(-3.8, 0.6, shapes), [], []
    for name in ("c0", "c1", "c2", "c3"):
        peak = np.exp(-(((x - rng.uniform(0.3, 0.8)) / 0.1) ** 2))
        signal = {"name": "signal", "data": (40 * peak / peak.sum()).tolist()}
        samples = [signal | {"modifiers": [{"name": "mu", "type": "normfactor", "data": None}]}]
        for j in range(3):
            nominal = rng.uniform(30, 300) * np.exp(-rng.uniform(1, 4) * x)
            modifiers = [{"name": f"errors_{name}", "type": "staterror", "data": (0.3 * nominal**0.5).tolist()}]
            modifiers += [{"name": "free", "type": "normfactor", "data": None}] * (j == 0)
            for i in np.flatnonzero(rng.random(shapes) < 0.5):
                wave, rate = sizes[i] * np.cos(rng.uniform(0, 8) * x + rng.uniform(0, 6)), sizes[i] * rng.normal()
                down = rng.normal(1, 0.3)
                shape = {"lo_data": (nominal * (1 - down * wave)).tolist(), "hi_data": (nominal * (1 + wave)).tolist()}
                modifiers.append({"name": f"n{i}", "type": "histosys", "data": shape})
                modifiers.append({"name": f"n{i}", "type": "normsys", "data": {"lo": 1 - down * rate, "hi": 1 + rate}})
            samples.append({"name": f"b{j}", "data": nominal.tolist(), "modifiers": modifiers})
        channels.append({"name": name, "samples": samples})
        counts = rng.poisson(np.sum([sample["data"] for sample in samples[1:]], axis=0))
        observations.append({"name": name, "data": counts.tolist()})
    measurements = [{"name": "generated", "config": {"poi": "mu", "parameters": []}}]
    return {"channels": channels, "observations": observations, "measurements": measurements, "version": "1.0.0"}


def binned(bins, shapes, rng):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "workspace.json")).write_text(json.dumps(binned_workspace(bins, shapes, rng)))
        return bl.load(path)


def templates(bins, shapes, rng):
    """A datacard of four channels with autoMCStats, whose shape systematics each move half of the backgrounds."""
    import uproot

    x, sizes = np.linspace(0, 1, bins // 4), rng.lognormal(-3.8, 0.6, shapes)
    columns, touched = list(product(range(4), range(4))), rng.random((shapes, 16)) < 0.5
    touched[:, ::4] = False
    with tempfile.TemporaryDirectory() as folder:
        with uproot.recreate(Path(folder, "templates.root")) as file:
            totals, edges = np.zeros((4, len(x))), np.arange(len(x) + 1.0)
            for column, (channel, process) in enumerate(columns):
                peak = np.exp(-(((x - rng.uniform(0.3, 0.8)) / 0.1) ** 2))
                falling = rng.uniform(100, 500) * np.exp(-rng.uniform(1, 3) * x)
                nominal = falling if process else 100 * peak / peak.sum()
                file[f"c{channel}/p{process}"] = nominal, edges
                totals[channel] += nominal * bool(process)
                for i in np.flatnonzero(touched[:, column]):
                    wave = sizes[i] * np.cos(rng.uniform(0, 8) * x + rng.uniform(0, 6))
                    for side, factor in (("Up", 1 + wave), ("Down", 1 - wave)):
                        file[f"c{channel}/p{process}_n{i}{side}"] = nominal * factor, edges
            for channel, total in enumerate(totals):
                file[f"c{channel}/data_obs"] = rng.poisson(total).astype(float), edges
        lines = [
            "imax 4\njmax 3\nkmax *\nshapes * * templates.root $CHANNEL/$PROCESS $CHANNEL/$PROCESS_$SYSTEMATIC",
            "bin c0 c1 c2 c3\nobservation -1 -1 -1 -1",
            "bin " + " ".join(f"c{channel}" for channel, _ in columns),
            "process" + " p0 p1 p2 p3" * 4,
            "process" + " 0 1 2 3" * 4,
            "rate" + " -1" * 16,
            *(f"n{i} shape {' '.join(np.where(row, '1', '-'))}" for i, row in enumerate(touched)),
            "* autoMCStats 10",
        ]
        (path := Path(folder, "card.txt")).write_text("\n".join(lines))
        return bl.load(path)


def two_nuisances(observed=3):
    return bl.Poisson(observed, bl.LogNormal(3.0, 0.9), bl.LogNormal(1.0, 0.2))


GENERATORS = {own.__name__: own for own in (wide, tangled, precise, starved, binned, templates)}
