"""Where a function that is known at some values last rises through a target, for many data sets at once."""

from dataclasses import dataclass

import numpy as np

from bayeslimits._core.checks import Array

_NARROWEST = 1e-9
"""A bracket this narrow beside its distance from the first value holds a jump."""
_LEAST_SHARE = 0.3
"""A cautious step goes at least this far into the bracket, which then shrinks however bent the function is."""


@dataclass(frozen=True)
class Crossings:
    """Each array has the shape (data sets, targets).

    Attributes
    ----------
    places, errors
        The crossing by interpolation, or infinity if the function ends below the target; and its error.
    nearest, misses
        The known value whose function is nearest to the target, and by how much it misses. Without a crossing that
        is the last value, and it does not miss.
    cautious
        A value to try next if interpolation makes little headway.
    slopes
        The function's mean slope across the bracket.
    """

    places: Array
    errors: Array
    nearest: Array
    misses: Array
    cautious: Array
    slopes: Array


def last_crossings(values: Array, function: Array, targets: Array) -> Crossings:
    """`values` and `function` have a row for each data set, padded with NaN. The function starts below each target."""
    order = np.argsort(values, axis=1)
    values, function = (np.take_along_axis(own, order, axis=1) for own in (values, function))
    last = (~np.isnan(values)).sum(axis=1, keepdims=True) - 1
    low = np.where(function[:, None] < targets[:, None], np.arange(values.shape[1]), 0).max(axis=2)

    def known(places: Array) -> tuple[Array, Array]:
        within = np.clip(places, 0, last)
        gaps = np.take_along_axis(function, within, axis=1) - targets
        return np.take_along_axis(values, within, axis=1), np.where(within == places, gaps, np.inf)

    (a, at_a), (b, at_b), before, after = (known(low + shift) for shift in (0, 1, -1, 2))
    c, at_c = np.where(np.abs(before[1]) < np.abs(after[1]), before, after)
    slopes = (at_b - at_a) / (b - a)
    straight = np.where(np.isfinite(at_b), a - at_a / slopes, (a + b) / 2)
    # The parabola through three points gives the value as a function of the gap.
    curved = straight + at_a * at_b * ((c - b) / (at_c - at_b) - 1 / slopes) / (at_c - at_a)
    places = np.where((curved > a) & (curved < b), curved, straight)
    nearest, misses = np.where(-at_a < at_b, a, b), np.minimum(-at_a, at_b)
    is_open, is_jump = low == last, b - a < _NARROWEST * (b - values[:, :1])
    errors = np.where(is_jump, b - a, np.abs(places - straight) + np.abs(places - nearest) / 10)
    cautious = np.clip(places, a + _LEAST_SHARE * (b - a), b - _LEAST_SHARE * (b - a))
    return Crossings(
        np.where(is_open, np.inf, places),
        np.where(is_open, 0.0, errors),
        np.where(is_open, a, nearest),
        np.where(is_open | is_jump, 0.0, misses),
        cautious,
        np.where(is_open | is_jump, np.inf, slopes),
    )
