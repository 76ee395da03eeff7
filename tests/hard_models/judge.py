"""Runs the library on a case as a user would, and compares its figures with the truth."""

import signal
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from scipy import special

import bayeslimits as bl
from bayeslimits.studies.joint_outcome import summarise_surface
from bayeslimits.studies.outcome import summarise
from hard_models.pair_kinds import LEVELS, PairCase

OUTCOMES = ("right", "wrong", "refused", "crashed")
PROBABILITIES = {
    "lower limit": 0.05,
    "central start": float(special.ndtr(-1)),
    "central end": float(special.ndtr(1)),
    "upper limit": 0.95,
}
ALLOWED_ERRORS = 5
CPU_SECONDS = 600
"""This only ends a fit that hangs. The slowest ones that finish take about two minutes."""


@dataclass(frozen=True)
class Verdict:
    outcome: str
    detail: str = ""
    pulls: tuple[float, ...] = ()
    seconds: float = 0.0


class _OutOfTime(BaseException):
    """Not an Exception, so that no handler in the library can swallow it."""


def judge(case, truth, cpu_seconds=CPU_SECONDS):
    start = time.process_time()
    try:
        with _time_limit(cpu_seconds):
            figures = (answer_for_two if isinstance(case, PairCase) else answer)(case)
    except bl.BayesLimitsError as error:
        outcome = "refused", f"{type(error).__name__}: {error}", ()
    except (Exception, _OutOfTime) as error:
        outcome = "crashed", f"{type(error).__name__}: {error}", ()
    else:
        outcome = (compare_two if isinstance(case, PairCase) else compare)(figures, truth)
    return Verdict(*outcome, seconds=time.process_time() - start)


def answer(case):
    """Each figure's value and stated error, after all that `bayeslimits run` does, the cross-check included."""
    return _figures(summarise(_fitted(case, "x")).beliefs[0].posterior)


def answer_for_two(case):
    """The same for each marginal, and the region at each level."""
    posterior = summarise_surface(_fitted(case, ["a", "b"], levels=LEVELS)).beliefs[0].posterior
    return [_figures(posterior.marginal(name)) for name in "ab"], [posterior.region(level) for level in LEVELS]


def _fitted(case, poi, **options):
    if case.format == "pymc":
        return bl.fit(case.source(), poi=poi, priors=[case.prior], **options)
    with tempfile.TemporaryDirectory() as folder:
        return bl.fit(bl.load(case.write(folder)), priors=[case.prior], **options)


def _figures(posterior):
    values = posterior.lower_limit(0.95), *posterior.central("1sigma"), posterior.upper_limit(0.95)
    return {name: (value, posterior.error(p)) for (name, p), value in zip(PROBABILITIES.items(), values, strict=True)}


def compare(figures, truth):
    """The outcome, the wrong figures in words, and each figure's distance from the truth in errors.

    The truth's error is one of probability. So in an empty gap between peaks, any value with the right cdf is right.
    """
    faults, pulls = [], []
    for name, (value, error) in figures.items():
        low, true, high = (truth.quantile(PROBABILITIES[name] + side * truth.error) for side in (-1, 0, 1))
        pulls.append((value - true) / np.hypot(error, high - true if value > true else true - low))
        if not (np.isfinite(error) and low - ALLOWED_ERRORS * error <= value <= high + ALLOWED_ERRORS * error):
            faults.append(f"{name} {value:.7g} ± {error:.2g} for {true:.7g} (true cdf {truth.cdf(value):.6f})")
    return "wrong" if faults else "right", "; ".join(faults), tuple(pulls)


def compare_two(figures, truth):
    faults, pulls = [], []
    for name, own, true in zip("ab", figures[0], truth.marginals, strict=True):
        _, detail, own_pulls = compare(own, true)
        faults += [f"{name}: {detail}"] * bool(detail)
        pulls += own_pulls
    for region, area, error in zip(figures[1], truth.areas, truth.errors, strict=True):
        pulls.append((region.area - area) / np.hypot(region.area_error, error))
        if not abs(region.area - area) <= ALLOWED_ERRORS * region.area_error + error:
            faults.append(f"{region.level:.2f} area {region.area:.6g} ± {region.area_error:.2g} for {area:.6g}")
    return "wrong" if faults else "right", "; ".join(faults), tuple(pulls)


@contextmanager
def _time_limit(cpu_seconds):
    def stop(*_):
        raise _OutOfTime(f"no answer in {cpu_seconds} s of CPU")

    previous = signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, previous)
