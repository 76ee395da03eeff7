"""Models that are far from Gaussian through their bounds, priors or sizes, and plain ones as controls."""

from dataclasses import replace

import numpy as np

from hard_models import distributions
from hard_models.description import SIGNAL, Response
from hard_models.draft import Draft, rounded

SCALE = Response("scale")
# The library refuses any larger count as bad input.
LARGEST_COUNT = 10**12


def plain(rng):
    draft = Draft(rng)
    draft.crowd(draft.add_searches(draft.whole(1, 4), 0.05, 1e6), draft.scale(0.01, 0.25))
    return draft.case()


def plain_bins(rng):
    """Up to 100 bins, each with an error of its own."""
    draft = Draft(rng)
    size = draft.scale(0.02, 0.3)
    for each in draft.add_searches(draft.whole(5, 100), 0.1, 1e4):
        draft.add_own(each, size * draft.scale(0.5, 1))
    return draft.case()


def huge_counts(rng):
    draft = Draft(rng)
    bins, size = draft.add_searches(draft.whole(1, 3), 2e8, 2e11), draft.between(0.1, 0.25)
    draft.x *= size * np.sqrt(bins[0].backgrounds["bkg"])
    for each, count in zip(bins, draft.split(max(draft.wanted, len(bins)), len(bins)), strict=True):
        # Only lognormals merge into one, which the truth needs at such counts.
        draft.add_ordinary([each], "bkg", size, 1 if draft.format == "workspace" else count)
    draft.observe()
    for each in bins:
        each.observed = min(each.observed, LARGEST_COUNT)
    return draft.case()


def factor_at_bound(rng):
    """A free factor that its control bin pushes against either end of its range."""
    draft = Draft(rng)
    [search], high, pull = draft.add_searches(1, 1, 300), draft.choose(2.0, 5.0, 10.0), draft.between(-1, 8)
    events, other = draft.scale(10, 1e4), draft.scale(100, 1e4)
    search.backgrounds["free"] = rounded(search.backgrounds["bkg"] * draft.scale(0.3, 3) / high)
    control = draft.add_bin(None, other, free=rounded(events / high))
    value = draft.choose(0.0, high)
    at_bound = other + events * value / high
    control.observed = round(at_bound + (pull if value else -pull) * np.sqrt(at_bound))
    # The weight falls steeply from the bound, so the truth's cells shrink towards it.
    marks = np.unique(np.append(np.abs(value - high * 0.5 ** np.arange(12)), value))
    prior = replace(distributions.flat(0.0, high), marks=marks)
    draft.add_nuisance({(search, "free"): SCALE, (control, "free"): SCALE}, prior, value)
    draft.crowd_aside()
    return draft.case()


def tiny_sample(rng):
    """A sample whose error is larger than itself, under a factor that can be large."""
    draft = Draft(rng, ("datacard", "workspace", "pymc"))
    [search], size = draft.add_searches(1, 0.5, 50), draft.scale(0.5, 5)
    noise = np.sqrt(search.backgrounds["bkg"] + 1)
    if draft.format == "workspace":
        draft.add_nuisance({(search, "tiny"): Response("histosys", 1 - size, 1 + size)})
    else:
        bounds = (rounded(1 - 5 * size, 7), rounded(1 + 5 * size, 7)) if draft.format == "datacard" else None
        draft.add_nuisance({(search, "tiny"): SCALE}, distributions.normal(1, size, bounds or (-np.inf, np.inf)))
    if draft.chance(0.5):
        large = draft.choose(10.0, 100.0, 1000.0)
        draft.add_nuisance({(search, "tiny"): SCALE}, distributions.flat(0.0, large))
    else:
        up = draft.between(1.5, 4)
        large = up**2
        draft.add_nuisance({(search, "tiny"): Response("normsys" if draft.form != "lnN" else "lnN", 1 / up, up)})
    search.backgrounds["tiny"] = rounded(noise * draft.scale(0.1, 3) / size / large)
    draft.crowd_aside()
    return draft.case()


def abcd(rng):
    """A background that is B C / D of three free yields, each measured by a few events or by many."""
    draft = Draft(rng, ("datacard", "pymc"))
    [search] = draft.add_searches(1, 0.5, 100)
    for formula, fewest in (("t", 2), ("t", 2), ("1.0/t", 8)):
        control = draft.add_bin(None, draft.scale(fewest, 1e4))
        effects = {(control, "bkg"): "t", (search, "bkg"): formula}
        effects = {target: Response("formula", formula=text) for target, text in effects.items()}
        high = draft.choose(10.0, 100.0)
        prior = replace(distributions.flat(0.01, high), marks=np.geomspace(0.01, high, 12))
        draft.add_nuisance(effects, prior, 1.0)
    draft.crowd_aside()
    return draft.case()


def kinked_nuisance(rng):
    """A nuisance whose prior has a cusp, corners or sharp ends."""
    draft = Draft(rng, ("datacard", "pymc", "pymc"))
    bins, size, sample = draft.add_searches(draft.whole(1, 2), 0.5, 1000), draft.scale(0.05, 0.2), "bkg"
    if draft.chance(0.3):
        sample = SIGNAL
    if draft.format == "pymc":
        corners = rounded(1 - size * draft.scale(0.3, 3)), 1.0, rounded(1 + size * draft.scale(0.3, 3))
        cusp = Response("formula", formula="exp(t)"), distributions.laplace(size)
        response, prior = draft.choose(cusp, (SCALE, distributions.triangular(*corners)))
    else:
        box = Response("lnN", 1 / rounded(1 + 3 * size), rounded(1 + 3 * size)), distributions.flat(-1, 1)
        split = distributions.split_normal(1.0, size, rounded(size * draft.scale(0.2, 5)), (0.3, 3.0))
        response, prior = draft.choose(box, (SCALE, split))
    draft.add_nuisance({(each, sample): response for each in bins}, prior)
    draft.crowd_aside()
    return draft.case()


def _with_reach(rng):
    """A plain model, and the size of its limit."""
    draft = Draft(rng)
    bins, size = draft.add_searches(draft.whole(1, 2), 0.5, 1e4), draft.scale(0.01, 0.2)
    draft.crowd(bins, size)
    background = bins[0].backgrounds["bkg"]
    return draft, draft.x + 2 * np.hypot(np.sqrt(background + 1), size * background) / bins[0].signal.rate


def kinked_prior(rng):
    """A prior on the parameter that is drawn by hand, and may fall to zero in between."""
    draft, reach = _with_reach(rng)
    places = [0.0, *sorted({rounded(reach * draft.scale(0.02, 3)) for _ in range(draft.whole(2, 8))})]
    heights = [draft.choose(0.0, draft.scale(0.01, 1), draft.scale(0.01, 1)) for _ in places]
    heights[draft.choose(0, 1)] = 1.0
    draft.prior = distributions.joined_points(places, heights)
    return draft.case()


def mixture_prior(rng):
    """A broad prior on the parameter, with narrow spikes at the values that theories predict."""
    draft, reach = _with_reach(rng)
    spikes = draft.whole(1, 3)
    weights = [rounded(draft.between(0.02, 0.8) / spikes, 2) for _ in range(spikes)]
    means = [0.0, *(rounded(reach * draft.between(0, 1.5)) for _ in weights)]
    sds = [rounded(reach * draft.scale(0.3, 10)), *(rounded(reach * draft.scale(1e-4, 0.1)) for _ in weights)]
    draft.prior = distributions.positive_mixture([rounded(1 - sum(weights), 6), *weights], means, sds)
    return draft.case()


def mixture_nuisance(rng):
    """A background of which two or three calculations disagree."""
    draft = Draft(rng, ("pymc",))
    bins, parts = draft.add_searches(draft.whole(1, 2), 3, 3000), draft.whole(2, 3)
    weights = tuple(rng.dirichlet(np.ones(parts)))
    means = tuple(draft.between(-0.5, 0.5) for _ in weights)
    prior = distributions.normal_mixture(weights, means, tuple(draft.scale(0.005, 0.1) for _ in weights))
    draft.add_nuisance({(each, "bkg"): Response("formula", formula="exp(t)") for each in bins}, prior)
    draft.crowd_aside()
    return draft.case()


KINDS = (
    plain, plain_bins, huge_counts, factor_at_bound, tiny_sample, abcd, kinked_nuisance, kinked_prior, mixture_prior,
    mixture_nuisance,
)  # fmt: skip
