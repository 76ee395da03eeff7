"""Models whose likelihood folds, or ends at a wall, in the parameter itself."""

import numpy as np

from hard_models import distributions
from hard_models.description import SIGNAL, Response, Signal
from hard_models.draft import Draft, rounded

WITH_FORMULAS = ("yaml", "yaml", "pymc")
SIGNED = (-np.inf, np.inf)


def add_quadratic_bins(draft, count, typical, size):
    """Signals that vanish at zero and again near one mirror point, as in a fit of an EFT coefficient."""
    mirror, depth, bins = draft.sign() * draft.scale(1e-2, 1e3), draft.scale(0.02, 0.9), []
    # The bins' mirror points differ by a few widths, which sets the weight of the second peak.
    disagreement = draft.choose(0, draft.between(0, 4)) / np.sqrt(count)
    for _ in range(count):
        background = typical * draft.scale(0.3, 3)
        slope = 4 * depth * draft.between(0.5, 1) * background / abs(mirror)
        width = np.hypot(np.sqrt(background + 1), size * background) / slope
        root = mirror * np.exp(disagreement * draft.rng.normal() * min(width / abs(mirror), 0.2))
        linear, square = rounded(-np.sign(root) * slope, 7), rounded(slope / abs(root), 7)
        marks = (0.0, -linear / square / 2, -linear / square)
        bins.append(draft.add_bin(Signal(formula=f"{linear}*x+{square}*x^2", marks=marks), background))
    draft.x = draft.choose(0, mirror, draft.between(-3, 3) * min(width, abs(mirror)))
    return bins


def _mirror(rng, fewest, most):
    draft = Draft(rng, WITH_FORMULAS, SIGNED)
    size = draft.scale(0.002, 0.2)
    draft.crowd(add_quadratic_bins(draft, draft.whole(fewest, most), draft.scale(2, 1e6), size), size)
    return draft.case()


def mirror(rng):
    return _mirror(rng, 1, 1)


def mirror_bins(rng):
    return _mirror(rng, 2, 8)


def bumps(rng):
    draft = Draft(rng, WITH_FORMULAS)
    low = draft.scale(0.1, 500)
    draft.model.bounds = low, high = low, rounded(low * draft.scale(3, 100))
    background, size, bins = draft.scale(0.5, 1e4), draft.scale(0.01, 0.2), []
    noise = np.hypot(np.sqrt(background + 1), size * background)
    height, narrowness = noise * draft.between(3, 10), draft.scale(1e-4, 1e-2)
    for index in range(draft.whole(2, 6)):
        centre, width = rounded(rng.uniform(low, high), 7), rounded((high - low) * narrowness * draft.scale(0.5, 2))
        peak = rounded(height * draft.between(0.8, 1.2))
        formula, reach = f"{peak}*exp(-0.5*((x-{centre})/{width})^2)", np.arange(-7, 8)
        if draft.chance(0.3):
            formula, reach = f"{peak}/(1+((x-{centre})/{width})^2)", np.sinh(np.arange(-10, 11))
        bins.append(draft.add_bin(Signal(formula=formula, marks=tuple(centre + width * reach)), background))
        # Several bins show an excess, and the parameter can explain only one of them.
        if index == 0 or draft.chance(0.6):
            bins[-1].observed = int(rng.poisson(background + height * draft.between(0.7, 1)))
    draft.x = low
    draft.crowd(bins, size)
    return draft.case()


def oscillation(rng):
    draft = Draft(rng, WITH_FORMULAS)
    high = draft.scale(0.01, 1000)
    draft.model.bounds = (rounded(high * draft.scale(1e-4, 1e-2)), high)
    draft.prior = draft.choose(distributions.FLAT, distributions.LOG_FLAT)
    background, size, periods, bins = draft.scale(1, 1e4), draft.scale(0.01, 0.15), draft.scale(2, 80), []
    amplitude = np.hypot(np.sqrt(background + 1), size * background) * draft.scale(1.5, 15)
    if draft.chance(0.3):
        amplitude = -min(amplitude, 0.6 * background)
    for _ in range(draft.whole(1, 4)):
        frequency = rounded(np.pi * periods / high * draft.between(0.4, 1))
        marks = tuple(np.arange(0, high, np.pi / 4 / frequency))
        signal = Signal(formula=f"{rounded(amplitude)}*sin({frequency}*x)^2", marks=marks)
        bins.append(draft.add_bin(signal, background * draft.between(1, 1.5)))
    draft.x = draft.choose(draft.scale, draft.between)(*draft.model.bounds)
    draft.crowd(bins, size)
    return draft.case()


def table(rng):
    """A falling cross section, with resonances and dips that may be only one row wide."""
    draft = Draft(rng, ("yaml",))
    steps = rng.lognormal(sigma=draft.between(0, 2), size=draft.whole(4, 60))
    places = sorted({rounded(place, 7) for place in draft.scale(0.1, 1e3) * (1 + 9 * np.cumsum(steps) / steps.sum())})
    draft.model.bounds, size, bins = (places[0], places[-1]), draft.scale(0.01, 0.2), []
    for _ in range(draft.whole(1, 3)):
        background = draft.scale(0.3, 1e5)
        trend = np.exp(-draft.between(0, 5) * np.linspace(0, 1, len(places)))
        noise = np.hypot(np.sqrt(background + 1), size * background)
        events = noise * draft.scale(3, 40) * trend * rng.lognormal(sigma=draft.between(0.2, 1), size=len(places))
        rows = dict(zip(places, map(rounded, events), strict=True))
        bins.append(draft.add_bin(Signal(table=rows, marks=tuple(places)), background))
    draft.x = draft.choose(*places)
    draft.crowd(bins, size)
    return draft.case()


def signed(rng):
    """A signed parameter with an uncertain sensitivity. With few counts the posterior ends at a wall."""
    draft = Draft(rng, WITH_FORMULAS, SIGNED)
    bins = draft.add_searches(draft.choose(1, 1, 2, 3), 0.2, draft.choose(5, 30, 1e6))
    draft.x *= draft.choose(1, -0.2)
    if draft.chance(0.3) and bins[0].backgrounds["bkg"] < 10:
        bins[0].observed = 0
    size = draft.scale(0.03, 0.4)
    if len(bins) > 1 or draft.wanted > 1:
        for each in bins:
            draft.add_ordinary([each], "bkg", size * draft.scale(0.4, 1))
    draft.add_ordinary(bins, SIGNAL, size, max(draft.missing, 1))
    return draft.case()


def negative_signal(rng):
    """Destructive interference: the signal takes events away from some bins, or from all."""
    draft = Draft(rng)
    bins = draft.add_searches(draft.whole(1, 5), 1, 1e5)
    for each in bins[: draft.whole(1, len(bins))]:
        each.signal = Signal(rate=-each.signal.rate)
        draft.x = min(draft.x, 0.5 * each.backgrounds["bkg"] / -each.signal.rate)
    draft.crowd(bins, draft.scale(0.05, 0.2))
    return draft.case()


def negative_yield(rng):
    """A background of which a large part is subtracted, with an error of its own."""
    draft = Draft(rng)
    bins = draft.add_searches(draft.whole(1, 3), 1, 1e4)
    for each in bins:
        net, subtracted = each.backgrounds["bkg"], each.backgrounds["bkg"] * draft.scale(0.2, 5)
        each.backgrounds = {"bkg": rounded(net + subtracted), "subtracted": -rounded(subtracted)}
        size = min(0.3, draft.scale(0.05, 0.6) * net / subtracted)
        if draft.format == "workspace":
            draft.add_own(each, size, "subtracted")
        else:
            draft.add_nuisance({(each, "subtracted"): Response("lnN", 1 / rounded(1 + size), rounded(1 + size))})
    draft.crowd_aside()
    return draft.case()


def interference(rng):
    """A signal that goes as x and an interference that goes as its root, as for an off-shell Higgs boson."""
    draft = Draft(rng, WITH_FORMULAS)
    turn, typical, bins = draft.scale(1e-2, 1e2), draft.scale(2, 1e5), []
    for _ in range(draft.whole(1, 4)):
        background, lowest = typical * draft.scale(0.3, 3), turn * draft.scale(0.9, 1.1)
        dip = background * draft.scale(0.05, 0.9)
        rate, cross = rounded(dip / lowest), rounded(2 * dip / np.sqrt(lowest))
        marks = (0.0, (cross / rate / 2) ** 2, (cross / rate) ** 2)
        bins.append(draft.add_bin(Signal(formula=f"{rate}*x-{cross}*x^0.5", marks=marks), background))
    draft.x = turn * draft.choose(0, 4, draft.between(0, 5))
    draft.crowd(bins, draft.scale(0.005, 0.15))
    return draft.case()


KINDS = (mirror, mirror_bins, bumps, oscillation, table, signed, negative_signal, negative_yield, interference)
