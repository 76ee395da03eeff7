"""The result of a classical method."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Classical:
    """One method at one confidence level, in the parameter's units. A figure that it does not define is None.

    The limits are one-sided. A method that gives only an upper limit has an `interval` from the parameter's bound.
    `error` is the largest numerical error of any figure.
    """

    method: str
    level: float
    interval: tuple[float, float] | None
    lower_limit: float | None
    upper_limit: float | None
    error: float
    notes: tuple[str, ...]
    interval_pieces: tuple[tuple[float, float], ...] = ()
    """The pieces that `interval` spans. Only `likelihood-ratio` can have more than one."""

    def __post_init__(self) -> None:
        if self.interval and not self.interval_pieces:
            object.__setattr__(self, "interval_pieces", (self.interval,))
