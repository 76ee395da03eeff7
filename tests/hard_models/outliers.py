"""Measurements of one quantity that disagree, and whose errors have heavy tails."""

import numpy as np
import yaml

from hard_models import distributions, grids
from hard_models.case import Case
from hard_models.draft import Draft, rounded
from hard_models.truth import settle, spread_out

# D'Agostini's sceptical combination gives the square of each stated error over the true one this gamma distribution.
_SCEPTICAL_SHAPE, _SCEPTICAL_RATE = 1.3, 0.6


def student_truth(values, scales, freedom, shifts):
    """Student t measurements. One unit Gaussian nuisance moves each of them by its entry in `shifts`."""
    unit, bounds = distributions.normal(), (-np.inf, np.inf)
    sharpness = np.sqrt(1 + 1 / freedom) / scales

    def density_at(fineness):
        edges = grids.resolve(unit.marks, lambda t: np.outer(shifts * sharpness, t))
        t, weights = grids.cell_nodes(edges, fineness) if shifts.any() else (np.zeros(1), np.ones(1))

        def density(x):
            pulls = (x[:, None, None] + t[:, None] * shifts - values) / scales
            return np.exp(-(freedom + 1) / 2 * np.log1p(pulls**2 / freedom).sum(axis=-1)) @ (weights * unit.density(t))

        return lambda x: grids.in_chunks(density, x, len(t) * len(values))

    def ruler(x):
        return 3 * np.arcsinh((x - values[:, None]) * sharpness[:, None] / 3)

    return settle(density_at, grids.resolve(spread_out(values, scales.max(), bounds), ruler), bounds)


def outliers(rng):
    draft = Draft(rng, ("yaml", "pymc", "pymc"))
    style = draft.choose("offset", "precisions") if draft.format == "pymc" else "sceptical"
    count, unit = draft.whole(2, 8 if style == "offset" else 20), draft.scale(1e-4, 1e3)
    errors = np.array([rounded(unit * draft.scale(0.5, 2)) for _ in range(count)])
    # Two camps of nearly equal size give two peaks of comparable weight.
    centres = unit * (draft.choose(0, draft.scale(1, 1e4)) + draft.scale(4, 100) * (np.arange(count) % 2))
    values = np.array([rounded(value, 9) for value in rng.normal(centres, errors)])
    freedom, scales, shifts = draft.scale(2, 8), errors, np.zeros(count)
    if style == "offset":
        shifts[: draft.whole(1, count - 1)] = rounded(unit * draft.scale(0.3, 3))

    def build():
        import pymc as pm

        with pm.Model() as model:
            x = pm.Flat("x")
            if style == "offset":
                pm.StudentT("values", nu=freedom, mu=x + shifts * pm.Normal("offset"), sigma=errors, observed=values)
            else:
                precisions = pm.Gamma("precisions", freedom / 2, freedom / 2, shape=count)
                pm.Normal("values", x, errors / precisions**0.5, observed=values)
        return model

    source = build
    if style == "sceptical":
        freedom, scales = 2 * _SCEPTICAL_SHAPE, errors * np.sqrt(_SCEPTICAL_RATE / _SCEPTICAL_SHAPE)
        rows = {
            f"group {i}": f"{value} +- {error}" for i, (value, error) in enumerate(zip(values, errors, strict=True))
        }
        source = yaml.safe_dump({"measurements": rows, "sceptical": True})
    nuisances = 1 if style == "offset" else count
    return Case(draft.format, nuisances, source, "flat", lambda: student_truth(values, scales, freedom, shifts))


KINDS = (outliers,)
