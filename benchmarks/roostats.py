"""RooStats on a model given as JSON on standard input. Run by a Python that has ROOT, not by the project's."""

import json
import math
import sys
import time

import ROOT

LEVEL = 0.95


def build(spec):
    """A workspace with `model` = counts times nuisance priors, from lognormal and gamma factors on samples."""
    w = ROOT.RooWorkspace()
    w.factory(f"r[{spec['upper'] / 10},0,{spec['upper']}]")
    terms = []
    for i, nuisance in enumerate(spec["nuisances"]):
        if shape := nuisance.get("shape"):
            w.factory(f"x{i}[{shape},0,{shape + 10 * math.sqrt(shape) + 10}]")
            w.factory(f"Gamma::prior{i}(x{i},{shape},1,0)")
        else:
            w.factory(f"Gaussian::prior{i}(x{i}[0,-5,5],0,1)")
        terms.append(f"prior{i}")
    for j, sample in enumerate(spec["samples"]):
        factors = [str(sample["nominal"]), *["r"] * sample["signal"], *(f"x{i}" for i in sample["factors"])]
        if sample["exponents"]:
            exponent = "+".join(f"({size})*@{k}" for k, size in enumerate(sample["exponents"].values()))
            w.factory(f"expr::e{j}('exp({exponent})',{{{','.join(f'x{i}' for i in sample['exponents'])}}})")
            factors.append(f"e{j}")
        w.factory(f"prod::y{j}({','.join(factors)})")
    for b, count in enumerate(spec["observed"]):
        own = ",".join(f"y{j}" for j, sample in enumerate(spec["samples"]) if sample["bin"] == b)
        w.factory(f"Poisson::count{b}(n{b}[{count},0,1e7],sum::mean{b}({own}))")
        terms.append(f"count{b}")
    w.factory(f"PROD::model({','.join(terms)})")
    w.factory("Uniform::flat(r)")
    config = ROOT.RooStats.ModelConfig(w)
    config.SetPdf("model")
    config.SetPriorPdf("flat")
    config.SetParametersOfInterest("r")
    config.SetNuisanceParameters(",".join(f"x{i}" for i in range(len(spec["nuisances"]))))
    config.SetObservables(",".join(f"n{b}" for b in range(len(spec["observed"]))))
    return w, config


def data_of(config):
    data = ROOT.RooDataSet("data", "", config.GetObservables())
    data.add(config.GetObservables())
    return data


def by_integration(w, config):
    data = data_of(config)
    calculator = ROOT.RooStats.BayesianCalculator(data, config)
    calculator.SetConfidenceLevel(LEVEL)
    calculator.SetLeftSideTailFraction(0)
    # Scanning the posterior is several times quicker than its default root search, and good to 0.1%.
    calculator.SetScanOfPosterior(40)
    return calculator.GetInterval().UpperLimit()


def by_chain(w, config, steps):
    data, proposal = data_of(config), ROOT.RooStats.SequentialProposal(10)
    calculator = ROOT.RooStats.MCMCCalculator(data, config)
    calculator.SetConfidenceLevel(LEVEL)
    calculator.SetLeftSideTailFraction(0)
    calculator.SetProposalFunction(proposal)
    calculator.SetNumIters(steps)
    calculator.SetNumBurnInSteps(200)
    return calculator.GetInterval().UpperLimit(w.var("r"))


def main():
    ROOT.RooMsgService.instance().setGlobalKillBelow(ROOT.RooFit.FATAL)
    spec = json.load(sys.stdin)
    # Loads the libraries and the interpreter, which counts as importing.
    by_chain(*build({"upper": 9, "observed": [1], "nuisances": [{}], "samples": [SMALLEST]}), 500)
    start = time.process_time()
    w, config = build(spec)
    built = time.process_time()
    if sys.argv[1] == "integrate":
        limit = by_integration(w, config)
        first = time.process_time()
        for count in (1, 2, 5, 7):
            w.var("n0").setVal(count)
            by_integration(w, config)
        return {"first": first - start, "refit": (time.process_time() - first) / 4, "limit": limit}
    limits = [by_chain(w, config, 20_000) for _ in range(12)]
    mean = sum(limits) / len(limits)
    error = math.sqrt(sum((limit - mean) ** 2 for limit in limits) / (len(limits) * (len(limits) - 1)))
    return {"fixed": built - start, "sampling": time.process_time() - built, "limit": mean, "error": error}


SMALLEST = {"bin": 0, "nominal": 1, "signal": True, "factors": [], "exponents": {"0": 0.1}}

if __name__ == "__main__":
    print(json.dumps(main()))
