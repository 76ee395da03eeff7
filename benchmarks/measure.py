"""One measurement, in a process of its own: `measure.py NAME ARGUMENT...` prints JSON.

Times are CPU seconds of all threads after the imports, so they include building and compiling the model.
"""

import gc
import json
import resource
import sys
import time
import warnings

import arviz_stats
import numpy as np
import nutpie
import pymc as pm
import scipy.stats  # noqa: F401
from inputs import model_named, two_nuisances
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline
from scipy.special import xlogy
from threadpoolctl import threadpool_limits

import bayeslimits as bl
from bayeslimits import studies, validation
from bayeslimits.inference.engines.mcmc import hmc_adaptation  # noqa: F401  (loaded on first use otherwise)
from bayeslimits.inference.logdensity import extract
from bayeslimits.inference.logdensity.density import Density
from bayeslimits.inference.logdensity.outputs import Output

LEVEL = 0.95


def cpu():
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def timed(function):
    start = cpu()
    result = function()
    return cpu() - start, result


def fresh_fit(model, **options):
    extract._shared_graph.cache_clear()
    return bl.fit(model, levels=[LEVEL], **options)


def ours(name, seed="1995", engine="auto"):
    model = model_named(name)

    def run():
        likelihood = fresh_fit(model, seed=int(seed), engine=engine)
        return likelihood, likelihood.posterior().limit(LEVEL)

    seconds, (likelihood, (limit, error)) = timed(run)
    found = {"engine": likelihood.engine, "nuisances": likelihood.diagnostics["nuisances"]}
    found["median"] = likelihood.posterior().median()
    return {"fixed": seconds, "sampling": 0.0, "limit": limit, "error": error} | found


def from_trace(trace, name):
    draws = trace["posterior"][name].values
    error = arviz_stats.base.array_stats.mcse(draws, method="quantile", prob=LEVEL)
    # ArviZ's error cannot see a region that chains seldom enter or leave, but the scatter of many chains can.
    scatter = np.quantile(draws, LEVEL, axis=1).std(ddof=1) / len(draws) ** 0.5
    error = scatter if len(draws) >= 8 and scatter > 1.5 * error else error
    divergent = float(trace["sample_stats"]["diverging"].mean())
    return {"limit": float(np.quantile(draws, LEVEL)), "error": float(error), "divergent": divergent}


def by_nutpie(name, adaptation, draws, chains="2", upper=None, start=None):
    """Only the parameter is stored. `fixed` is compiling, and tuning two chains; `sampling` is all the draws."""
    model = model_named(name).canonical()
    wanted, prior = [model.parameter.name], upper and bl.priors.Flat(0, float(upper))
    # PyMC's jitter starts bounded nuisances far out, where chains get stuck and tune ten times slower.
    starts = {"initial_points": {wanted[0]: float(start)}, "jitter_rvs": set()} if start else {}
    compiling, compiled = timed(lambda: nutpie.compile_pymc_model(model.to_pymc(prior), var_names=wanted, **starts))
    options = {"chains": int(chains), "cores": 1, "seed": 1, "progress_bar": False, "adaptation": adaptation}
    seconds, trace = timed(lambda: nutpie.sample(compiled, draws=int(draws), **options))
    tuning, drawing = (float(trace[group]["n_steps"].sum()) for group in ("warmup_sample_stats", "sample_stats"))
    sampling = seconds * drawing / (tuning + drawing)
    fixed = compiling + (seconds - sampling) * 2 / int(chains)
    return {"fixed": fixed, "sampling": sampling} | from_trace(trace, wanted[0])


def by_pm_sample(name):
    """With its defaults, and again with more draws, to tell the fixed cost from that of sampling."""
    model = model_named(name).canonical()
    options = {"progressbar": False, "random_seed": 1}
    short, _ = timed(lambda: pm.sample(model=model.to_pymc(), **options))
    built = model.to_pymc()
    again, _ = timed(lambda: pm.sample(model=built, **options))
    long, trace = timed(lambda: pm.sample(10_000, model=built, **options))
    sampling = max(long - again, 0) * 10 / 9
    return {"fixed": max(short - sampling / 10, 0), "sampling": sampling} | from_trace(trace, model.parameter.name)


def one_channel():
    def limit(observed):
        return bl.fit(two_nuisances(observed), levels=[LEVEL]).posterior().upper_limit(LEVEL)

    first, found = timed(lambda: limit(3))
    refits, _ = timed(lambda: [limit(observed) for observed in (0, 1, 2, 4, 5, 6, 7, 8)])
    return {"first": first, "refit": refits / 8, "limit": found}


def coverage_toys(toys):
    model = two_nuisances()
    seconds, _ = timed(
        lambda: validation.coverage(model, [3.0], interval="upper", level=LEVEL, toys=int(toys), workers=1)
    )
    return {"rate": int(toys) / seconds}


def against_one_fit(name):
    """Each study with the fit that it needs, as a multiple of a fit and its limit alone; medians of five."""
    model = model_named(name)
    twenty = [f"power:{k:g}" for k in np.linspace(-0.8, 1, 10)] + [f"half-normal:{k}" for k in range(1, 11)]

    def limits(priors):
        likelihood = fresh_fit(model)
        return [likelihood.posterior(prior).limit(LEVEL) for prior in priors]

    tasks = {
        "fit": lambda: limits(["flat"]),
        "priors": lambda: limits(twenty),
        "expected": lambda: studies.expected_limits(model, toys=1000, workers=1),
        "impacts": lambda: studies.impacts(fresh_fit(model), refit=False),
        "impacts with channels": lambda: studies.impacts(fresh_fit(model), workers=1),
    }
    wanted = sys.argv[3:]
    return {key: float(np.median([timed(tasks[key])[0] for _ in range(5)])) for key in ["fit", *wanted]}


def scan(name, workers):
    """Wall-clock seconds for 60 points, each with an observed limit and 1,000 toys."""
    model = model_named(name)
    counts = np.random.default_rng(0).poisson(model.require_counts(), (60, len(model.bins))).tolist()
    points = {float(i): model.with_observed(own) for i, own in enumerate(counts)}
    start = time.perf_counter()
    studies.scan(points, toys=1000, workers=int(workers))
    return {"wall": time.perf_counter() - start}


def over_seeds(name, seeds):
    model = model_named(name)
    limits, errors = np.array([fresh_fit(model, seed=seed).posterior().limit(LEVEL) for seed in range(int(seeds))]).T
    return {"mean": limits.mean(), "scatter": limits.std(ddof=1), "error": float(np.sqrt(np.mean(errors**2)))}


def by_prior_draws(model, scale, rng):
    """The limit and its error from a million draws of unit normal nuisances, with no proposal, mode or chain."""
    density, counts = Density(model), np.array(model.require_counts())[:, None, None]
    values, fine = scale * np.sinh(np.linspace(0, 4, 45)), scale * np.linspace(0, np.sinh(4), 30_001)

    def likelihood():
        draws = rng.standard_normal((density.size, 1, 2500))
        (ends,) = density.evaluate(Output.EXPECTED, np.array([[0.0, 1.0]]), draws)
        means = ends[:, :1] + (ends[:, 1:] - ends[:, :1]) * values[:, None]
        logs = xlogy(counts, np.maximum(means, 0) / np.maximum(counts, 1)) - means + counts
        return (np.exp(logs.sum(axis=0), where=(means >= 0).all(axis=0), out=np.zeros(means.shape[1:]))).mean(axis=1)

    def limit(heights):
        below = cumulative_trapezoid(np.exp(CubicSpline(values, np.log(heights + 1e-9 * heights.max()))(fine)))
        return np.interp(LEVEL, below / below[-1], fine[1:])

    parts = np.array([likelihood() for _ in range(400)]).reshape(20, 20, -1).mean(axis=1)
    return limit(parts.mean(axis=0)), np.std([limit(part) for part in parts], ddof=1) / 20**0.5


def against_prior_draws(name):
    model = model_named(name)
    likelihood = fresh_fit(model)
    limit, error = likelihood.posterior().limit(LEVEL)
    other, other_error = by_prior_draws(model, limit, np.random.default_rng(0))
    distance = (limit - other) / np.hypot(error, other_error)
    return {"engine": likelihood.engine, "difference": limit / other - 1, "distance": distance}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    function = globals()[sys.argv[1]]
    # The imports leave a full collection due, which takes longer than a small fit.
    gc.collect()
    with threadpool_limits(1):
        result = function(*sys.argv[2:3] if function is against_one_fit else sys.argv[2:])
    unit = 1 if sys.platform == "darwin" else 1024
    print(json.dumps(result | {"megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6}))
