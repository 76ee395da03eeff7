"""Holding some numbers of a user's variable at given values, which conditions the model on them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt

from bayeslimits._core.checks import Array
from bayeslimits.errors import NotApplicableError
from bayeslimits.models.pymc.standard_forms import StandardForm, log_unit_normal


def hold(variable: Any, values: Array) -> None:
    """Mark a variable of a private copy of a model. NaN in `values` leaves that number free."""
    variable.tag.bayeslimits_held = values


def held_values(variable: Any) -> Array | None:
    """The values that `hold` gave a variable."""
    return getattr(variable.tag, "bayeslimits_held", None)


@dataclass(frozen=True, eq=False)
class Holding(StandardForm):
    """The form `inner`, or none, for the free numbers. Each held one gives way to a unit normal that moves nothing."""

    values: Array
    inner: StandardForm | None

    @classmethod
    def of(cls, variable: Any, transform: Any) -> "Holding | None":
        """The form that replaces `transform`, if the variable is marked."""
        if (values := held_values(variable)) is None:
            return None
        if not np.isnan(values).any():
            return cls(variable.owner.op, values, None)
        if transform is not None and (not isinstance(transform, StandardForm) or transform.ndim_supp):
            raise NotApplicableError(f"the numbers of {variable.name!r} are tied together, and are fixed only as one")
        return cls(variable.owner.op, values, transform)

    @property
    def is_held(self) -> Array:
        return np.asarray(~np.isnan(self.values))

    def forward(self, value: Any, *inputs: Any) -> Any:
        return pt.switch(self.is_held, 0.0, self.inner.forward(value, *inputs) if self.inner else value)

    def backward(self, value: Any, *inputs: Any) -> Any:
        free = self.inner.backward(value, *inputs) if self.inner else value
        return pt.switch(self.is_held, np.nan_to_num(self.values), free)

    def log_density(self, value: Any, *inputs: Any) -> Any:
        own = self._own_density(self.backward(value, *inputs), inputs)
        if self.inner:
            own = pt.switch(self.is_held, own, self.inner.log_density(value, *inputs))
        return own.sum() + pt.switch(self.is_held, log_unit_normal(value), 0.0).sum()
