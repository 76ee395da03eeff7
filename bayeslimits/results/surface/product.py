"""The surface of several independent experiments, which is the product of theirs."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bayeslimits.errors import IntegrationError
from bayeslimits.models.curve_only import Described
from bayeslimits.models.pair import Pair
from bayeslimits.models.parameter import Parameter
from bayeslimits.results.curve.from_table import CurveOnly
from bayeslimits.results.diagnostics import Diagnostics
from bayeslimits.results.surface.patches import Sheet
from bayeslimits.results.surface.surface import NoModel, Surface, axes_of, peak_of


def product_of(parts: Sequence[Surface], labels: Sequence[str], parameters: Sequence[Parameter], seed: int) -> Surface:
    """The parts must have the same parameters, in the same order. The product has the default priors and levels."""
    sheet = Sheet(tuple(factor for part in parts for factor in part.sheet.factors))
    reach = np.array([own.clip(p.lower, p.upper) for own, p in zip(sheet.reach, parameters, strict=True)])
    if (reach[:, 0] >= reach[:, 1]).any():
        raise IntegrationError("the inputs contradict each other: their likelihood surfaces do not even overlap")
    lines = [f"{label}: {part.model.describe()[0]}" for label, part in zip(labels, parts, strict=True)]
    systematics = tuple(dict.fromkeys(name for part in parts for name in part.model.named_systematics()))
    words = Described((f"The product of {len(parts)} independent likelihoods", *lines), systematics)
    model = Pair.of(*(replace(words, parameter=own) for own in parameters))
    widths = np.min([[axis.width for axis in part.axes] for part in parts], axis=0)
    places = list(zip(peak_of(sheet, reach)[0].tolist(), widths.tolist(), strict=True))
    sources = [CurveOnly(tuple(part.axes[axis] for part in parts)) for axis in (0, 1)]
    axes = axes_of(model, places, sources, "product of surfaces", seed, Diagnostics())
    return Surface(model, sheet, axes, NoModel(), math.fsum(part.log_insensitive for part in parts))
