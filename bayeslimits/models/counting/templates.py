"""The effects that histograms bring: morphing, the errors of their bins, and a floor under the expected counts.

They follow Combine. As in `effects`, `samples` holds positions in `Counting.samples`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslimits._core.checks import Array, non_negative, positive
from bayeslimits.errors import InputError

FLOOR = 1e-9
"""Combine keeps the contents of a template, and with autoMCStats the expected count of a bin, at or above this."""


@dataclass(frozen=True, repr=False)
class Numbers:
    """An array that cannot change, so that a description that holds it can be compared and hashed."""

    shape: tuple[int, ...]
    content: bytes

    def __post_init__(self) -> None:
        if not np.isfinite(self.array).all():
            raise InputError("a template must hold only finite numbers")

    @classmethod
    def of(cls, values: Any) -> Numbers:
        array = np.asarray(values, dtype="<f8")
        return cls(array.shape, array.tobytes())

    @property
    def array(self) -> Array:
        return np.frombuffer(self.content, dtype="<f8").reshape(self.shape)

    def __repr__(self) -> str:
        return f"Numbers({self.array!r})"


@dataclass(frozen=True)
class Morph:
    """The changing shape of one process in one channel: the factor w(sources) / w(0) on the sample of each bin.

    Source k has x = `scales[k]` times its value. Its change to the template is x * `up[k]` above `smooth_within`,
    -x * `down[k]` below minus that, and a polynomial in between. `contents` turns the summed changes into w.

    Attributes
    ----------
    sources : tuple of str
        The nuisances, one for each pair of variations.
    samples, places : tuple of int
        The samples, and the bin of the template that each stands for. The template stays whole when bins are left out.
    scales : tuple of float
        One for each source.
    template : Numbers
        The nominal contents, shape (bins,).
    down, up : Numbers
        The changes at x = -1 and +1, shape (sources, bins): differences, or logarithms of ratios.
    logarithmic : bool
        Whether the changes are to the logarithm of the template. Such a template is always `normalised`.
    normalised : bool
        Whether w is scaled to a sum of one.
    floor : float
        The least content: of a linear template before it is normalised, and of a logarithmic one afterwards.
    """

    sources: tuple[str, ...]
    samples: tuple[int, ...]
    places: tuple[int, ...]
    scales: tuple[float, ...]
    template: Numbers
    down: Numbers
    up: Numbers
    logarithmic: bool = False
    normalised: bool = True
    floor: float = FLOOR

    def __post_init__(self) -> None:
        for source, scale in zip(self.sources, self.scales, strict=True):
            positive(scale, f"the scale of {source!r}")
        if not self.down.shape == self.up.shape == (len(self.sources), *self.template.shape):
            raise InputError("a morphed template needs two variations for each nuisance, with as many bins as its own")
        if not self.logarithmic:
            positive(self.floor, "the floor of a linear template")
        elif not self.normalised or self.template.array.min() < 0 or not self.template.array.any():
            raise InputError("a logarithmic template must be normalised, with some content and no negative bin")

    @property
    def smooth_within(self) -> float:
        """The |x| up to which the two straight lines are joined by a polynomial."""
        return min((1.0, *self.scales))

    def contents(self, changes: Array | float = 0.0) -> Array:
        """The shape w after these summed changes, whose last axis runs over the bins."""
        if self.logarithmic:
            raw = self.template.array * np.exp(changes - np.max(np.atleast_1d(changes), axis=-1, keepdims=True))
            return np.maximum(raw / np.maximum(raw.sum(axis=-1, keepdims=True), math.ulp(0.0)), self.floor)
        raw = np.maximum(self.template.array + changes, self.floor)
        return raw / raw.sum(axis=-1, keepdims=True) if self.normalised else raw

    def factors_at(self, value: float) -> Array:
        """The factors (sources, samples) with each source alone at a value, taking its change as a straight line."""
        changes = abs(value) * np.array(self.scales)[:, None] * (self.up if value > 0 else self.down).array
        start = self.contents()
        factors = np.divide(self.contents(changes), start, out=np.ones(changes.shape), where=start > 0)
        return factors[:, list(self.places)]


@dataclass(frozen=True)
class BinErrors:
    """The uncertainty of templates that were filled with few simulated events.

    All three tuples run in parallel. A sample's error is its entry in `errors` times its nominal yield, times all its
    factors but that of a `Morph`; a signal's is multiplied by the parameter too. The samples that have the same source
    lie in one bin, whose mean gains the source times their errors added in quadrature.
    """

    sources: tuple[str, ...]
    samples: tuple[int, ...]
    errors: tuple[float, ...]

    def __post_init__(self) -> None:
        for source, error in zip(self.sources, self.errors, strict=True):
            non_negative(error, f"the error of {source!r}")


@dataclass(frozen=True)
class Floor:
    """The mean of any bin that holds one of these samples is raised to `FLOOR`, where it would be lower."""

    samples: tuple[int, ...]
    sources = ()
