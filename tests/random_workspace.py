"""Seeded pyhf workspaces that use every modifier, shared names, empty bins and a measurement's overrides."""

import numpy as np


def random_workspace(seed):
    """A workspace whose parameter of interest is the normfactor `mu`."""
    rng = np.random.default_rng(seed)
    names = rng.permutation(["SR", "CR", "vr", "b10", "b2"])[: rng.integers(1, 4)].tolist()
    channels = [_channel(rng, name, has_signal=index == 0 or rng.random() < 0.5) for index, name in enumerate(names)]
    observations = []
    for channel in reversed(channels):
        counts = rng.poisson(np.sum([sample["data"] for sample in channel["samples"]], axis=0))
        observations.append({"name": channel["name"], "data": (counts * rng.choice([1, 1.03])).tolist()})
    config = {"poi": "mu", "parameters": _overrides(rng, channels)}
    return {
        "channels": channels,
        "observations": observations,
        "measurements": [{"name": "random", "config": config}],
        "version": "1.0.0",
    }


def _channel(rng, name, has_signal):
    size = int(rng.integers(1, 4))
    samples = [_sample(rng, name, sample, size) for sample in ["top", "fakes", "diboson"][: rng.integers(1, 4)]]
    if has_signal:
        samples.append(_sample(rng, name, "signal", size))
    return {"name": name, "samples": samples}


def _sample(rng, channel, name, size):
    yields = rng.uniform(2, 8 if name == "signal" else 40, size)
    if name == "fakes":
        yields *= rng.random(size) > 0.3

    def errors():
        return (rng.uniform(0.05, 0.3, size) * np.maximum(yields, 1) * (rng.random(size) > 0.15)).tolist()

    def normsys():
        return {"lo": rng.uniform(0.7, 1.1), "hi": rng.uniform(0.9, 1.4)}

    def histosys():
        return {key: (yields * rng.uniform(0.85, 1.15, size)).tolist() for key in ("lo_data", "hi_data")}

    candidates = [
        (1.0 if name == "signal" else 0.0, "normfactor", "mu", None),
        (0.5 if name == "top" else 0.0, "normfactor", "top_scale", None),
        (0.5 if name == "diboson" else 0.0, "shapefactor", f"shape_of_{size}", None),
        (0.5, "lumi", "lumi", None),
        (0.6, "normsys", "jets", normsys()),
        (0.4, "normsys", f"theory_{name}", normsys()),
        (0.5, "histosys", "jets", histosys()),
        (0.4, "histosys", "leptons", histosys()),
        (0.4, "shapesys", f"shapesys_{channel}_{name}", errors()),
        (0.6, "staterror", f"staterror_{channel}", errors()),
    ]
    modifiers = [{"name": n, "type": kind, "data": data} for p, kind, n, data in candidates if rng.random() < p]
    return {"name": name, "data": yields.tolist(), "modifiers": modifiers}


def _overrides(rng, channels):
    used = {m["name"]: (m["type"], len(s["data"])) for c in channels for s in c["samples"] for m in s["modifiers"]}
    overrides = [{"name": "lumi", "auxdata": [1.02], "sigmas": [0.03], "bounds": [[0.8, 1.2]], "inits": [1.0]}]
    for name, (kind, size) in used.items():
        if name in ("mu", "lumi") or rng.random() < 0.5:
            continue
        size = size if kind in ("shapefactor", "shapesys", "staterror") else 1

        def draw(low, high, size=size):
            return rng.uniform(low, high, size).tolist()

        choices = [{"fixed": True, "inits": draw(0.6, 1.4)}, {"fixed": False}]
        if kind in ("normsys", "histosys"):
            choices += [{"auxdata": draw(-1, 1)}, {"bounds": [[-2.0, 3.0]]}]
        else:
            choices += [{"bounds": [[0.3, 2.5]] * size}]
        if kind == "staterror":
            choices += [{"auxdata": draw(0.9, 1.1), "sigmas": draw(0.05, 0.2)}]
        if kind == "shapesys":
            choices += [{"auxdata": draw(15, 25), "factors": draw(15, 25)}]
        overrides.append({"name": name} | choices[rng.integers(len(choices))])
    return overrides
