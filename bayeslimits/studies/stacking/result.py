"""What a figure of the data over the stacked samples shows."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType

import numpy as np

from bayeslimits._core.checks import Array
from bayeslimits.models.labels import ChannelLabel, SampleLabel
from bayeslimits.models.parameter import Parameter

BAND = 0.1587, 0.8413
"""The quantiles between which a band lies: the central 68%."""
UNNAMED = "bin"
"""What the readers call the one channel of a simplified likelihood."""
MOST_NAMED = 24
"""The most bins whose names fit under one panel."""


@dataclass(frozen=True, eq=False)
class Stage:
    """The expected events before the fit, or after it.

    Attributes
    ----------
    samples : mapping
        For each layer of the stack, the events in each bin; for a spectrum, those per unit of the observable at `x`.
    lower, upper : numpy.ndarray
        The band of their total: one-sigma variations in quadrature before the fit, and the central 68% after it.
    with_signal : numpy.ndarray or None
        The total with the parameter at `Stack.signal`, unless the stack already holds the fitted signal.
    in_bins : numpy.ndarray
        The total events in each bin.
    """

    samples: Mapping[str, Array]
    lower: Array
    upper: Array
    with_signal: Array | None
    in_bins: Array

    def __post_init__(self) -> None:
        object.__setattr__(self, "samples", MappingProxyType(dict(self.samples)))

    @property
    def total(self) -> Array:
        """The sum of the samples."""
        return sum(self.samples.values(), np.zeros(len(self.lower)))


@dataclass(frozen=True, eq=False, repr=False)
class Stack:
    """The data of one channel or spectrum, with the samples that explain them. Get them from `stacks`.

    Attributes
    ----------
    channel : ChannelLabel
        Its name and its labels.
    parameter : Parameter
        The parameter of interest.
    layers : tuple of SampleLabel
        The samples or groups of the whole model, from the top of the stack down.
    bins : tuple of ChannelLabel
        The name of each bin, unless the bins have an order of their own.
    edges : numpy.ndarray
        Each bin's lower and upper edge, shape (bins, 2). Bins without any lie at 0, 1, 2 and so on.
    has_edges : bool
        Whether those are values of an observable.
    observed : numpy.ndarray
        The counts, which are NaN where they are blind.
    before, after : Stage or None
        A blind model has only the first, and a spectrum that was fitted only the second.
    signal : float or None
        The parameter's value in `Stage.with_signal`.
    signal_role : str
        What that value is, such as `95% limit`.
    caption : str
        What the figure shows, in sentences.
    x, events : numpy.ndarray or None
        For a spectrum, the places of its curves and of its events.
    is_shared : bool
        Whether each bin is a channel of its own.
    axis : str
        The title that the input's histograms give the observable, as it stands there.
    """

    channel: ChannelLabel
    parameter: Parameter
    layers: tuple[SampleLabel, ...]
    bins: tuple[ChannelLabel, ...]
    edges: Array
    has_edges: bool
    observed: Array
    before: Stage | None
    after: Stage | None
    signal: float | None
    signal_role: str
    caption: str
    x: Array | None = None
    events: Array | None = None
    is_shared: bool = False
    axis: str = ""

    @property
    def name(self) -> str:
        """The channel's name; `counts`, or `counts 1` and so on, for the channels of one bin each."""
        return self.channel.name

    @property
    def title(self) -> str:
        """The channel's label, or else its name."""
        return self.channel.label or self.channel.name

    def __repr__(self) -> str:
        return f"<stack of {self.name}: {len(self.edges)} bins>"
