"""Backgrounds from one lognormal population of unknown centre and spread, in the centred form that makes a funnel."""

import numpy as np

from hard_models import distributions, grids
from hard_models.case import Case
from hard_models.draft import Draft
from hard_models.truth import settle, spread_out

# The centre is summed over this many of its approximate widths on each side, which allows for its skew.
_CENTRE_MARKS = np.array([-16, -10, -6, -3, 0, 3, 6, 10.0])


def hierarchy_truth(controls, observed, rate, centre_prior, spread_scale):
    """The control counts leave a distribution for the search's background, and the parameter meets only that."""
    unit, bounds = distributions.normal(), (0, np.inf)
    counts, repeats = np.unique(controls, return_counts=True)
    # The spread's logarithm is known to about 1 / sqrt(2 n) from n members.
    least, step = 0.3 / np.sqrt(controls.max() + 1), min(0.8, grids.CELL / np.sqrt(2 * len(controls)))
    spread_edges = np.append(0, np.exp(np.arange(np.log(least), np.log(7 * spread_scale) + step, step)))
    highest = grids.plausible_means(observed)[1]

    def density_at(fineness):
        terms = []
        for spread, spread_weight in zip(*grids.cell_nodes(spread_edges, fineness), strict=True):
            precisions = np.append(1 / (spread**2 + 1 / (controls + 0.5)), centre_prior.arguments[1] ** -2)
            middle = np.average(np.append(np.log(controls + 0.5), centre_prior.arguments[0]), weights=precisions)
            centres, weights = grids.cell_nodes(middle + _CENTRE_MARKS / np.sqrt(precisions.sum()), fineness)
            weights = weights * spread_weight * centre_prior.density(centres) * unit.density(spread / spread_scale)
            t = np.linspace(-distributions.REACH, distributions.REACH, 2001)
            member = lambda t, spread=spread: np.exp(spread * t)  # noqa: E731
            for count, repeat in zip(counts, repeats, strict=True):
                integral = grids.smeared(count, 0, np.exp(centres), member, unit.density, (member(t), t), fineness)
                weights = weights * integral**repeat
            terms.append((centres, np.full_like(centres, spread), weights))
        centres, spreads, weights = np.concatenate(terms, axis=1)
        kept = grids.matters(weights)
        t, steps = grids.cell_nodes(unit.marks, fineness)
        logs = np.clip(centres[kept, None] + spreads[kept, None] * t, -20, np.log(2 * highest))
        members = logs.ravel(), np.outer(weights[kept], steps * unit.density(t)).ravel()
        logs, shares = grids.lattice_sum([members], 0.4 / np.sqrt(observed + 16) / fineness)
        return lambda x: grids.poisson(observed, rate * x[:, None] + np.exp(logs)) @ shares

    marks = np.arange(0, highest, np.sqrt(observed + 1)) / rate
    return settle(density_at, spread_out(marks, 1 / rate, bounds), bounds)


def hierarchy(rng):
    draft = Draft(rng, ("pymc",))
    members, typical, spread_scale = draft.whole(3, 40), draft.scale(2, 300), draft.scale(0.1, 1)
    backgrounds = typical * rng.lognormal(sigma=spread_scale * draft.choose(0, rng.random()), size=members + 1)
    controls, rate = rng.poisson(backgrounds[1:]), draft.scale(1e-2, 1e2)
    observed = int(rng.poisson(backgrounds[0] + draft.choose(0, draft.between(0, 5)) * np.sqrt(typical)))
    centre_prior = distributions.normal(round(np.log(typical)), draft.choose(1.0, 2.0))

    def build():
        import pymc as pm

        with pm.Model() as model:
            centre, spread = pm.Normal("centre", *centre_prior.arguments), pm.HalfNormal("spread", spread_scale)
            means = pm.LogNormal("backgrounds", centre, spread, shape=members + 1)
            pm.Poisson("controls", means[1:], observed=controls)
            pm.Poisson("search", rate * pm.HalfFlat("x") + means[0], observed=observed)
        return model

    arguments = controls, observed, rate, centre_prior, spread_scale
    return Case("pymc", members + 3, build, "flat", lambda: hierarchy_truth(*arguments))


KINDS = (hierarchy,)
