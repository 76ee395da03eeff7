"""One process's templates in one channel, turned into a `Morph` and the factors on its rate as Combine does it.

Without autoMCStats a template is only a shape, which is scaled to the card's rate. With it, the rate is unused.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.errors import InputError
from bayeslimits.formats.combine.shape_lines import Template
from bayeslimits.models.counting.templates import FLOOR, Morph, Numbers

RESCALED, AS_THEY_ARE = 1, 2
"""The hist-modes of autoMCStats: whether the variations are scaled to the nominal sum, which leaves a rate factor."""
_NEGLIGIBLE_RATE = 1e-3
"""Combine drops the rate factor of a pair of variations whose sums are both within this share of the nominal one."""
_DECIMALS = 6
"""Combine passes the rate factors on as text, with this many decimals."""


class Variation(NamedTuple):
    """One entry of a shape row."""

    source: str
    scale: float
    down: Template
    up: Template


def rate_factors(nominal: Template, variation: Variation) -> tuple[float, float]:
    """The factors on the rate with the nuisance at -1 and at +1."""
    for varied in (variation.down, variation.up):
        if varied.total <= 0:
            raise InputError(
                f"{varied.where}: its bins add up to {varied.total:g}, but a variation's sum must be above zero; "
                "fill it, or write - for this entry"
            )
    ratios = np.array([variation.down.total, variation.up.total]) / nominal.total
    if (np.abs(ratios - 1) < _NEGLIGIBLE_RATE).all():
        return 1.0, 1.0
    with np.errstate(over="ignore"):
        down, up = (round(factor, _DECIMALS) for factor in (ratios**variation.scale).tolist())
    return down, up


def morph_of(
    nominal: Template,
    variations: Sequence[Variation],
    samples: tuple[int, ...],
    *,
    logarithmic: bool,
    hist_mode: int | None,
    is_padded: bool,
) -> tuple[Morph, Array]:
    """The morph, and the contents at the nominal point.

    Without a `hist_mode` those add up to one. `is_padded` says that another channel of the card has more bins.
    """
    logarithmic = logarithmic and bool(variations)
    size = 1.0 if hist_mode is None else nominal.contents.sum()
    template = _scaled(nominal.contents, size)

    def changes(varied: list[Template]) -> Numbers:
        contents = np.reshape([own.contents for own in varied], (len(varied), len(template)))
        contents = contents if hist_mode == AS_THEY_ARE else _scaled(contents, size)
        if not logarithmic:
            return Numbers.of(contents - template)
        are_filled = (contents > 0) & (template > 0)
        return Numbers.of(np.log(np.divide(contents, template, out=np.ones(contents.shape), where=are_filled)))

    # Combine floors a template when it cuts the padding off, which is after it has taken the differences.
    least = FLOOR if is_padded and variations and hist_mode is None else 0.0 if logarithmic else -np.inf
    morph = Morph(
        sources=tuple(variation.source for variation in variations),
        samples=samples,
        places=tuple(range(len(samples))),
        scales=tuple(variation.scale for variation in variations),
        template=Numbers.of(np.maximum(template, least)),
        down=changes([variation.down for variation in variations]),
        up=changes([variation.up for variation in variations]),
        logarithmic=logarithmic,
        normalised=logarithmic or hist_mode is None,
        floor=FLOOR if not logarithmic else 0.0 if hist_mode is None else FLOOR / size,
    )
    return morph, morph.contents() * (size if morph.normalised else 1.0)


def _scaled(contents: Array, size: float) -> Array:
    return contents * (size / contents.sum(axis=-1, keepdims=True))
