"""The size of a systematic as people type it, and the slips that would change its meaning."""

import math
from collections.abc import Iterable

from bayeslimits._core.checks import finite, plain_minus, positive
from bayeslimits._core.messages import ADVICE, some
from bayeslimits.errors import InputError
from bayeslimits.formats.text.quantities import fraction_or_number
from bayeslimits.models.counting.effects import Effect, LogScale

_ERRORS_UP_TO = 0.5
"""Two variations that both leave at most this share of a yield are nearly always errors, typed in place of factors."""
_PER_CENT_FROM = 3.0
"""Two variations that both multiply a yield by this or more are nearly always per cent, typed without the sign."""


def parse_size(text: str) -> float:
    """The relative size of a systematic, from `5%` or `0.05`."""
    size = finite(fraction_or_number(text, "a size (5% or 0.05)"), "a size")
    # A bare 1.05 or 5 nearly always means 5%, and would silently be read as 105% or 500%.
    if abs(size) >= 1 and "%" not in text:
        raise InputError(
            f"a size of {text.strip()} would mean {100 * size:g}%; write it with a per cent sign, as in 5%, "
            "or give down and up factors"
        )
    return size


def parse_factors(down: str, up: str, form: str) -> tuple[float, float]:
    """The factors at -1 and +1 standard deviations, given as such or as signed changes in per cent.

    `form` shows how the file writes such a pair, for the messages.

    >>> parse_factors("-5%", "+8%", "{}/{}")
    (0.95, 1.08)
    """
    texts = [plain_minus(text.strip()) for text in (down, up)]
    given = form.format(*texts)
    first, second = (finite(fraction_or_number(text, "a down or up factor"), "a down or up factor") for text in texts)
    in_per_cent = [text.endswith("%") for text in texts]
    if all(in_per_cent) and (min(first, second) < 0 or all(text.startswith("+") for text in texts)):
        if min(first, second) <= -1:
            raise InputError(f"{given} would leave no yield at all; a change must lie above -100%")
        return 1 + first, 1 + second
    if any(in_per_cent) or min(first, second) < 0:
        raise InputError(
            f"{given} is ambiguous; write two factors, as in {form.format(0.95, 1.08)}, or two changes in per cent "
            f"with their signs, as in {form.format('-5%', '+8%')}"
        )
    factors = positive(first, "the factor 'down'"), positive(second, "the factor 'up'")
    if likely := _likely_meant(*factors):
        meant = form.format(*(f"{factor:.6g}" for factor in likely))
        literal = form.format(*(f"{100 * (factor - 1):+.6g}%" for factor in factors))
        raise InputError(
            f"{given} is ambiguous: these are factors, so both variations would multiply the yield, by {first:g} and "
            f"by {second:g}. You probably mean {meant}. If you do mean these factors, write {literal}"
        )
    return factors


def doubtful_factors(effects: Iterable[Effect]) -> list[str]:
    """A note on the systematics of an imported file whose every factor looks like an error, such as 0.05 for 1.05.

    They are not refused, since the file's own program takes them as they are, and has no other way to state them.
    """
    doubtful = [
        effect.source
        for effect in effects
        if isinstance(effect, LogScale) and all(map(_looks_like_error, effect.down, effect.up))
    ]
    if not doubtful:
        return []
    return [
        f"These systematics look like errors, but are read as factors: {some(doubtful)}. "
        f"{ADVICE}Check them; 0.05 leaves 5% of the yield, and an error of 5% is written 1.05."
    ]


def _looks_like_error(down: float, up: float) -> bool:
    """A datacard's single entry is the factor `up`, with its inverse for `down`."""
    return up < _ERRORS_UP_TO and (down < _ERRORS_UP_TO or math.isclose(down * up, 1))


def _likely_meant(down: float, up: float) -> tuple[float, float] | None:
    if max(down, up) <= _ERRORS_UP_TO:
        return 1 - down, 1 + up
    if min(down, up) < _PER_CENT_FROM:
        return None
    are_errors = down <= 100 * _ERRORS_UP_TO or max(down, up) < 100
    return (1 - down / 100, 1 + up / 100) if are_errors else (down / 100, up / 100)
