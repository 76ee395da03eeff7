"""The HEPData tables of two parameters: their limits, their contours and the likelihood surface."""

import math

import numpy as np

from bayeslimits.reporting.figures.regions import view_of_surface
from bayeslimits.reporting.report.hepdata import Document, column, limits_of
from bayeslimits.reporting.text.prose import MISSING
from bayeslimits.reporting.text.rounding import level_text
from bayeslimits.studies.joint_outcome import JointOutcome

_POINTS, _CONTOUR_POINTS = 51, 400
"""The points along each axis of the surface's table, and about the most on one contour."""


def surface_tables(outcome: JointOutcome) -> dict[str, tuple[str, str, Document]]:
    """Each table's name, description and data, by the name of its file."""
    first, second = outcome.surface.parameters
    tables = {}
    for axis, other in enumerate([second, first]):
        beliefs = [(belief.marginals[axis].beliefs[0], belief.posterior.prior.name) for belief in outcome.beliefs]
        _, description, data = limits_of(beliefs)
        description += f" {other.name} is integrated out."
        tables[f"limits_{axis + 1}.yaml"] = f"Limits on parameter {axis + 1}", description, data
    for place, belief in enumerate(outcome.beliefs):
        for number, region in enumerate(belief.regions):
            level = level_text(region.level)
            for part, contour in enumerate(region.contours):
                points = np.vstack([contour[: -1 : -(-len(contour) // _CONTOUR_POINTS)], contour[-1:]])
                qualifiers = {"Credibility level": level, "Prior": region.prior}
                data = {
                    "independent_variables": [column(first.name, first.unit, points[:, 0].tolist())],
                    "dependent_variables": [column(second.name, second.unit, points[:, 1].tolist(), **qualifiers)],
                }
                description = (
                    f"Line {part + 1} of {len(region.contours)} of the densest {level} credible region. An outline "
                    "runs anticlockwise, and a hole clockwise."
                )
                label = f"{place + 1}_{number + 1}_{part + 1}"
                tables[f"contour_{label}.yaml"] = f"Contour {label.replace('_', '.')}", description, data
    return tables | {"likelihood.yaml": _surface(outcome)}


def _surface(outcome: JointOutcome) -> tuple[str, str, Document]:
    surface = outcome.surface
    lines = (np.linspace(*own, _POINTS) for own in view_of_surface(outcome.beliefs[0].posterior))
    points = np.reshape(np.meshgrid(*lines, indexing="ij"), (2, -1))
    heights = {"-2 ln L": -2 * surface.log(*points)}
    if math.isfinite(surface.log_insensitive):
        heights["R"] = surface.r(*points)
    data = {
        "independent_variables": [
            column(p.name, p.unit, x.tolist()) for p, x in zip(surface.parameters, points, strict=True)
        ],
        "dependent_variables": [
            column(name, "", [float(f"{x:.6g}") if math.isfinite(x) else MISSING for x in own])
            for name, own in heights.items()
        ],
    }
    description = (
        f"The likelihood of {' and '.join(surface.model.names)}, which holds no prior on them: as -2 ln L counted from "
        f"its minimum{', and as R, its ratio to the value where the experiment is insensitive' * ('R' in heights)}."
    )
    return "Likelihood", description, data
