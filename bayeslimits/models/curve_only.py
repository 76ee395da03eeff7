"""A model of which only words remain: a user's PyMC model once saved, a published curve, or a combination."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from bayeslimits.errors import NotApplicableError
from bayeslimits.models.base import Model
from bayeslimits.priors.base import Prior

if TYPE_CHECKING:
    from bayeslimits.models.pymc.statement import Statement


@dataclass(frozen=True, repr=False)
class Described(Model):
    """`systematics` are the names that another input might share. A `profiled` curve was maximised over them."""

    lines: tuple[str, ...]
    systematics: tuple[str, ...] = ()
    profiled: bool = False

    def describe(self) -> tuple[str, ...]:
        return self.lines

    def named_systematics(self) -> tuple[str, ...]:
        return self.systematics

    def state(self, prior: Prior) -> Statement:
        raise NotApplicableError(f"this needs the model itself, and only its curve is known ({self.lines[0]})")
