"""Random hard models, each with its true posterior from plain grids. Only `judge` imports the library."""

import zlib
from dataclasses import replace

import numpy as np

from hard_models import floating_mass, hierarchy, nuisance_kinds, outliers, pair_kinds, parameter_kinds, shape_kinds

KINDS = {
    kind.__name__.replace("_", "-"): kind
    for module in (shape_kinds, parameter_kinds, nuisance_kinds, floating_mass, outliers, hierarchy)
    for kind in module.KINDS
}
PAIR_KINDS = {kind.__name__: kind for kind in pair_kinds.KINDS}
"""The kinds with two parameters."""


def draw(seed, kind=None):
    """The model that a seed and a kind fix. Without a kind, consecutive seeds go through all kinds in turn."""
    kind = kind or list(KINDS)[seed % len(KINDS)]
    return replace(
        (KINDS | PAIR_KINDS)[kind](np.random.default_rng([seed, zlib.crc32(kind.encode())])), kind=kind, seed=seed
    )
