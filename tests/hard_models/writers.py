"""A counting model as an analysis file, a Combine datacard, a pyhf workspace or a PyMC model."""

import json

import numpy as np
import yaml

from hard_models.description import SIGNAL, yields


def _named(model):
    return [(f"n{index}", nuisance) for index, nuisance in enumerate(model.nuisances)]


def analysis_file(model):
    channels, sections = {}, {"systematics": {}, "normalisations": {}}
    for each in model.bins:
        channel = channels[each.name] = {"observed": each.observed, "backgrounds": dict(each.backgrounds)}
        if signal := each.signal:
            shape = {"table": signal.table} if signal.table else {"formula": signal.formula}
            channel[SIGNAL] = signal.rate or shape
    for name, nuisance in _named(model):
        affects = {"/".join(target): response for target, response in nuisance.effects.items()}
        if nuisance.prior.family == "flat":
            sections["normalisations"][name] = {"affects": list(affects), "range": list(nuisance.prior.bounds)}
        elif not _write_in_yield(nuisance, channels):
            sizes = {
                target: f"{100 * r.size:.12g}%" if r.form == "lognormal" else {"down": r.down, "up": r.up}
                for target, r in affects.items()
            }
            sections["systematics"][name] = {"affects": sizes}
    document = {"parameter": {"name": "x", "range": [str(bound) for bound in model.bounds]}, "channels": channels}
    document |= {key: section for key, section in sections.items() if section}
    return yaml.safe_dump(document, sort_keys=False, default_flow_style=None, width=120)


def _write_in_yield(nuisance, channels):
    """Write the nuisance as a yield's own error, if it can be."""
    ((name, sample), response), *others = nuisance.effects.items()
    holder = channels[name] if sample == SIGNAL else channels[name]["backgrounds"]
    events = holder[sample]
    if others or response.form == "lnN" or not isinstance(events, float) or events <= 0:
        return False
    if response.form == "lognormal":
        holder[sample] = f"{events} +- {100 * response.size:.12g}%"
    elif nuisance.prior.family == "gamma":
        holder[sample] = {"sideband": nuisance.prior.arguments[0], "tau": nuisance.prior.arguments[0] / events}
    else:
        holder[sample] = {"value": f"{events} +- {events * nuisance.prior.arguments[1]}", "shape": "normal"}
    return True


def datacard(model):
    columns = {(each.name, sample): rate for each in model.bins for sample, rate in yields(each, 1.0).items()}
    numbers = list(dict.fromkeys([SIGNAL, *(sample for _, sample in columns)]))
    rows = [
        ["imax *"],
        ["jmax *"],
        ["kmax *"],
        ["bin", *(each.name for each in model.bins)],
        ["observation", *(each.observed for each in model.bins)],
        ["bin", *(name for name, _ in columns)],
        ["process", *(sample for _, sample in columns)],
        ["process", *(numbers.index(sample) for _, sample in columns)],
        ["rate", *columns.values()],
    ]
    for name, nuisance in _named(model):
        rows += _card_rows(name, nuisance, columns)
    return "".join(" ".join(map(str, row)) + "\n" for row in rows)


def _card_rows(name, nuisance, columns):
    prior, effects = nuisance.prior, nuisance.effects
    form = next(iter(effects.values())).form
    if form == "lnN":
        cells = {target: r.up if r.log_line else f"{r.down}/{r.up}" for target, r in effects.items()}
        return [[name, "lnU" if prior.family == "flat" else "lnN", *(cells.get(target, "-") for target in columns)]]
    if prior.family == "gamma":
        [count] = prior.arguments
        return [[name, "gmN", count, *(rate / count if key in effects else "-" for key, rate in columns.items())]]
    low, high = prior.bounds
    span, start = f"[{low},{high}]", prior.arguments[0] if prior.arguments else (2 * low + high) / 3
    if form == "scale":
        rows = [[name, "rateParam", *target, start, span] for target in effects]
    else:
        rows = [[name, "extArg", start, span]] if prior.family == "flat" else []
        for index, (target, response) in enumerate(effects.items()):
            rows.append([f"{name}_{index}", "rateParam", *target, response.formula.replace("t", "@0"), name])
    if prior.family != "flat":
        mean, *sds = prior.arguments
        rows.append([name, "param", mean, sds[0] if len(sds) == 1 else f"-{sds[0]}/+{sds[1]}", span])
    return rows


def workspace(model):
    samples, parameters = {}, []
    for each in model.bins:
        for sample, events in yields(each, 1.0).items():
            strength = [{"name": "mu", "type": "normfactor", "data": None}] if sample == SIGNAL else []
            samples[each.name, sample] = {"name": sample, "data": [events], "modifiers": strength}
    for name, nuisance in _named(model):
        for target, response in nuisance.effects.items():
            kind, data = _modifier(response, nuisance.prior, samples[target]["data"][0])
            samples[target]["modifiers"].append({"name": name, "type": kind, "data": data})
        if nuisance.prior.family == "flat":
            bounds = nuisance.prior.bounds
            parameters.append({"name": name, "bounds": [bounds], "inits": [float(np.clip(1, *bounds))]})
    channels = [
        {"name": each.name, "samples": [sample for (name, _), sample in samples.items() if name == each.name]}
        for each in model.bins
    ]
    return json.dumps(
        {
            "version": "1.0.0",
            "channels": channels,
            "observations": [{"name": each.name, "data": [each.observed]} for each in model.bins],
            "measurements": [{"name": "search", "config": {"poi": "mu", "parameters": parameters}}],
        }
    )


def _modifier(response, prior, events):
    if response.form == "normsys":
        return "normsys", {"lo": response.down, "hi": response.up}
    if response.form == "histosys":
        return "histosys", {"lo_data": [events * response.down], "hi_data": [events * response.up]}
    if prior.family == "flat":
        return "normfactor", None
    if prior.family == "gamma":
        return "shapesys", [abs(events) / prior.arguments[0] ** 0.5]
    return "staterror", [abs(events) * prior.arguments[1]]


def pymc_model(model):
    """A function that builds the model. Its plain lognormal factors are one vector, as a user would write them."""

    def build():
        import pymc as pm
        import pytensor.tensor as pt

        plain = [n for n in model.nuisances if n.prior.arguments == (0, 1) and _is_log_linear(n)]
        rest = type(model)(model.bins, [n for n in model.nuisances if n not in plain])
        with pm.Model() as built:
            x = flat_variable("x", model.bounds)
            factors = rest.factors([_variable(name, nuisance.prior) for name, nuisance in _named(rest)], pt)
            if plain:
                targets = list(dict.fromkeys(target for nuisance in plain for target in nuisance.effects))
                lines = np.array(
                    [[n.effects[t].log_line if t in n.effects else (0, 0) for n in plain] for t in targets]
                )
                products = pt.exp(lines[..., 0].sum(axis=1) + pt.dot(lines[..., 1], pm.Normal("t", shape=len(plain))))
                factors |= {target: factors.get(target, 1.0) * products[i] for i, target in enumerate(targets)}
            pm.Poisson("counts", pt.stack(model.means(x, factors, pt)), observed=[b.observed for b in model.bins])
        return built

    return build


def _is_log_linear(nuisance):
    return all(response.log_line for response in nuisance.effects.values())


def flat_variable(name, bounds):
    import pymc as pm

    if np.isfinite(bounds[1]):
        return pm.Uniform(name, *bounds)
    return pm.HalfFlat(name) if bounds[0] == 0 else pm.Flat(name)


def _variable(name, prior):
    import pymc as pm

    low, high = prior.bounds
    match prior.family, prior.arguments:
        case "flat", _:
            return flat_variable(name, prior.bounds)
        case "normal", (mean, sd) if np.isinf(low):
            return pm.Normal(name, mean, sd)
        case "normal", (mean, sd):
            return pm.TruncatedNormal(name, mean, sd, lower=low, upper=high if np.isfinite(high) else None)
        case "gamma", (count,):
            return pm.Gamma(name, count + 1, count)
        case "laplace", (scale,):
            return pm.Laplace(name, 0, scale)
        case "triangular", (peak,):
            return pm.Triangular(name, lower=low, c=peak, upper=high)
        case "mixture", (weights, means, sds):
            return pm.NormalMixture(name, w=np.array(weights), mu=np.array(means), sigma=np.array(sds))
    raise ValueError(f"PyMC has no {prior.family} distribution")


WRITERS = {"yaml": analysis_file, "datacard": datacard, "workspace": workspace, "pymc": pymc_model}
