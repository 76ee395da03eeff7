"""Finds the peaks that a profile's known values step over, where the means turn round as the parameter grows.

A peak may be a needle. But the means are nearly straight between the values, so log L is nearly a parabola there, and
the peak shows as a local maximum however far down that lies.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bayeslimits._core.checks import Array

_DEEP = 100.0
"""A peak that is surely this far below the top is excluded at any level."""
_LEFT, _BESIDE = 0.01, 0.1
"""The most height that may lie between the values about a peak, and their distance from it in its widths."""
_PIECES = 16
"""The pieces of each step in which peaks are sought with the nuisances held, which is cheap."""
_NARROWEST = 1e-9
"""A peak against a wall is followed until the values about it agree to this share."""


def is_peak(heights: Array) -> Array:
    """Say which of the heights (data sets, rising values) are local maxima, counting those at the ends."""
    sides = np.pad(heights, ((0, 0), (1, 1)), constant_values=-np.inf)
    return (heights > sides[:, :-2]) & (heights >= sides[:, 2:])


def about_peaks(values: Array, heights: Array) -> Array:
    """Give further values (data sets, any) about each peak whose height is still open. NaN pads all three arrays."""
    order = np.argsort(values, axis=1)
    values, heights = (np.take_along_axis(own, order, axis=1) for own in (values, heights))
    middles, gaps, changes = values[:, 1:-1], np.diff(values), np.diff(heights)
    left, right, rise, fall = gaps[:, :-1], gaps[:, 1:], changes[:, :-1] / gaps[:, :-1], -changes[:, 1:] / gaps[:, 1:]
    # A concave function lies below the chord on either side, continued to the other.
    gains = np.maximum(rise * right, fall * left)
    is_open = is_peak(heights)[:, 1:-1] & (gains > _LEFT) & (left + right > _NARROWEST * np.abs(middles))
    is_open &= heights[:, 1:-1] + gains > np.nanmax(heights, axis=1, keepdims=True) - _DEEP
    curvatures = 2 * (rise + fall) / (left + right)
    steps = np.minimum(_BESIDE / np.sqrt(curvatures), np.minimum(left, right) / 3 + np.abs(right - left) / 8)
    vertices = rise / curvatures - left / 2
    offsets = np.stack([vertices - steps, vertices, vertices + steps, -left / 2, right / 2])
    wanted = np.where(is_open & (offsets > -left) & (offsets < right), middles + offsets, np.nan)
    return _packed(np.hstack(list(wanted)))


def subdivided(values: Array) -> Array:
    """Cut up each step between rising values. A peak just past a turn of the means may hide in the whole step."""
    return np.interp(np.arange((len(values) - 1) * _PIECES + 1) / _PIECES, np.arange(len(values)), values)


def at_peaks(values: Array, heights: Array) -> Array:
    """Give for each data set those of the rising values that are at or beside a local maximum, padded with NaN."""
    is_near = sliding_window_view(np.pad(is_peak(heights), ((0, 0), (1, 1))), 3, axis=1).any(axis=2)
    return _packed(np.where(is_near, values, np.nan))


def _packed(values: Array) -> Array:
    return np.sort(values, axis=1)[:, : (~np.isnan(values)).sum(axis=1).max(initial=0)]
