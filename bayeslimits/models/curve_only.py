"""A model of which only words remain: a user's PyMC model once saved, a published curve, or a combination."""

from __future__ import annotations

from dataclasses import dataclass

from bayeslimits.models.base import Model


@dataclass(frozen=True, repr=False)
class Described(Model):
    """The model's `lines`, and the `systematics` that another input might share.

    A `profiled` curve was maximised over some of its nuisances, and not integrated over them.
    """

    lines: tuple[str, ...]
    systematics: tuple[str, ...] = ()
    profiled: bool = False

    def describe(self) -> tuple[str, ...]:
        return self.lines

    def named_systematics(self) -> tuple[str, ...]:
        return self.systematics
