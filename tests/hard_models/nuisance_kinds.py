"""Models whose likelihood has several modes in the nuisances."""

import numpy as np

from hard_models import distributions
from hard_models.description import SIGNAL, Response
from hard_models.draft import Draft, rounded
from hard_models.parameter_kinds import SIGNED, WITH_FORMULAS, add_quadratic_bins

WITH_NUISANCE_FORMULAS = ("datacard", "datacard", "pymc")


def _formula(text):
    return Response("formula", formula=text)


def _add_pinned(draft, searches, size, sample="bkg"):
    """A one-sided systematic whose size a control bin measures, and whose sign matters to the searches."""
    control = draft.add_bin(None, draft.scale(300, 1e6))
    effect = draft.choose(draft.two_sided, draft.two_sided, draft.two_sided, draft.one_sided)(size)
    effects = {(control, "bkg"): draft.one_sided(draft.scale(0.03, 0.2))} | {(b, sample): effect for b in searches}
    draft.add_nuisance(effects, value=draft.sign() * draft.between(0.3, 2.5))
    return control


def _crowd_pinned(draft, searches, controls, size):
    """Ordinary nuisances in the searches, and in the control bins small ones that leave the modes apart."""
    for each in controls:
        if draft.missing > 1 and draft.chance(0.5):
            count = 1 if draft.format == "workspace" else draft.whole(1, draft.missing // 2)
            draft.add_ordinary([each], "bkg", draft.scale(5e-4, 1e-2), count)
    if draft.missing:
        draft.add_ordinary(searches, "bkg", size * draft.scale(0.1, 1), draft.missing)


def _pinned(rng, fewest, most):
    draft = Draft(rng)
    count = draft.whole(fewest, most)
    searches = draft.add_searches(draft.choose(1, 1, 2), 1, 3000)
    size = draft.scale(0.05, 0.3) / np.sqrt(count)
    sample = SIGNAL if count == 1 and draft.form != "histosys" and draft.chance(0.15) else "bkg"
    controls = [_add_pinned(draft, searches, size * draft.scale(0.6, 1.2), sample) for _ in range(count)]
    _crowd_pinned(draft, searches, controls, size)
    return draft.case()


def one_sided(rng):
    return _pinned(rng, 1, 1)


def one_sided_few(rng):
    return _pinned(rng, 2, 3)


def one_sided_many(rng):
    return _pinned(rng, 4, 6)


def one_sided_mild(rng):
    """Many small one-sided systematics that nothing pins, as noisy templates give."""
    draft = Draft(rng)
    searches, count = draft.add_searches(draft.whole(1, 3), 1, 1000), draft.whole(3, 100)
    size, share = draft.scale(0.03, 0.25) / np.sqrt(count), draft.between(0.2, 1)
    for index in range(count):
        shape = draft.one_sided if index == 0 or draft.chance(share) else draft.two_sided
        draft.add_nuisance(dict.fromkeys([(b, "bkg") for b in searches], shape(size * draft.scale(0.3, 1.5))))
    return draft.case()


def moving_modes(rng):
    """The signal reaches the bin that pins a one-sided systematic, so the modes move and merge with the parameter."""
    draft = Draft(rng)
    [search], background, shift = draft.add_searches(1, 3, 300), draft.scale(500, 1e5), draft.scale(0.03, 0.15)
    size, rate = draft.scale(0.1, 0.3), search.signal.rate
    reach = 3 * np.hypot(np.sqrt(search.backgrounds["bkg"] + 1), size * search.backgrounds["bkg"]) / rate
    pinning = draft.add_bin(float(shift * background / reach * draft.scale(0.2, 3)), background)
    effects = {(search, "bkg"): draft.two_sided(size), (pinning, "bkg"): draft.one_sided(shift)}
    draft.add_nuisance(effects, value=draft.between(-2, 2))
    draft.crowd_aside()
    return draft.case()


def shared_fold(rng):
    """A pinned one-sided systematic, whose control bin shares ordinary nuisances with the search."""
    draft = Draft(rng)
    searches = draft.add_searches(1, 1, 300)
    control = _add_pinned(draft, searches, draft.scale(0.08, 0.3))
    control.backgrounds["bkg"] = draft.scale(300, 2e4)
    draft.add_ordinary([*searches, control], "bkg", draft.scale(0.003, 0.03), max(draft.missing, 1))
    return draft.case()


def periodic(rng):
    draft = Draft(rng, WITH_NUISANCE_FORMULAS)
    searches, control = draft.add_searches(1, 1, 1000), draft.add_bin(None, draft.scale(100, 1e6))
    frequency, size = draft.whole(1, 20), draft.between(0.05, 0.28)
    wave = _formula(f"1+{draft.between(0.1, 0.8)}*cos({frequency}*t+{draft.between(0, 6)})")
    trend = _formula(draft.choose(f"1+{size}*t", f"1+{2 * size}*sin(t)", f"exp({size}*t)"))
    prior = distributions.flat(-3.14, 3.14, cells=8 * frequency)
    draft.add_nuisance({(control, "bkg"): wave, (searches[0], draft.choose("bkg", "bkg", SIGNAL)): trend}, prior)
    _crowd_pinned(draft, searches, [control], size)
    return draft.case()


def _signed_gaussian(draft):
    mean = draft.choose(0.0, draft.between(-1, 1))
    bounds = (rounded(mean - 5, 7), rounded(mean + 5, 7)) if draft.format == "datacard" else SIGNED
    return distributions.normal(mean, 1.0, bounds)


def squared(rng):
    """A yield that goes as the square of an amplitude, whose sign matters elsewhere."""
    draft = Draft(rng, WITH_NUISANCE_FORMULAS)
    [search], events, size = draft.add_searches(1, 1, 1000), draft.scale(10, 1e5), draft.scale(0.05, 0.3)
    control = draft.add_bin(None, events * draft.scale(0.01, 3), amplitude=events)
    effect = draft.choose(f"exp({size}*t)", f"(1+{size / 2}*t)^2", f"0.5+{size}*t^2")
    effects = {(control, "amplitude"): _formula("t^2"), (search, "bkg"): _formula(effect)}
    draft.add_nuisance(effects, _signed_gaussian(draft), draft.sign() * draft.between(0.2, 2.5))
    _crowd_pinned(draft, [search], [control], size)
    return draft.case()


def product(rng):
    """A control bin measures the product of two signed nuisances, which leaves both branches of a hyperbola."""
    draft = Draft(rng, WITH_NUISANCE_FORMULAS)
    [search], background = draft.add_searches(1, 1, 100), draft.scale(30, 3000)
    control = draft.add_bin(None, background, cross=rounded(background * draft.scale(0.05, 0.25)))
    for _ in range(2):
        effect = _formula(f"exp({draft.sign() * draft.scale(0.03, 0.25)}*t)")
        effects = {(control, "cross"): _formula("t"), (search, "bkg"): effect}
        draft.add_nuisance(effects, _signed_gaussian(draft), draft.sign() * draft.between(0.5, 1.9))
    draft.crowd_aside()
    return draft.case()


def both_folded(rng):
    """Mirror solutions in the parameter, and in one or two pinned nuisances."""
    draft = Draft(rng, WITH_FORMULAS, SIGNED)
    size = draft.scale(0.02, 0.15)
    searches = add_quadratic_bins(draft, draft.whole(1, 3), draft.scale(30, 1e4), size / 3)
    controls = [_add_pinned(draft, searches, size * draft.scale(0.5, 1)) for _ in range(draft.whole(1, 2))]
    _crowd_pinned(draft, searches, controls, size / 3)
    return draft.case()


KINDS = (
    one_sided, one_sided_few, one_sided_many, one_sided_mild, moving_modes, shared_fold, periodic, squared, product,
    both_folded,
)  # fmt: skip
